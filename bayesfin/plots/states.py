"""Pictures of what a fit says about past dates."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

import bayesfin as bf
from bayesfin.labels import require_names
from bayesfin.plots import style
from bayesfin.plots.inputs import fitted
from bayesfin.plots.names import entries, titled
from bayesfin.plots.style import BAND, COLOURS

_STRIP = 0.26  # of the height, for the probabilities


def volatility(
    idata: xr.DataTree,
    *,
    prob: float = 0.9,
    assets: Any = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw volatility over time with its credible band: annualised, where the frequency is known.

    Parameters
    ----------
    idata : DataTree
    prob : float
        The mass of the band.
    assets : name or list of names, optional
        Which of several assets to draw, 8 at most. The default is the most volatile.
    ax : Axes, optional
    **options
        For `bayesfin.volatility`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = bf.plots.volatility(bf.fit(bf.models.garch(bf.datasets.sp500()), random_seed=1))
    """
    fit = fitted(idata, options)
    annualised = options.setdefault("annualised", fit.convention.periods_per_year is not None)
    table = bf.volatility(idata, prob=prob, **options)
    table = table if table.columns.nlevels > 1 else pd.concat({fit.assets[0]: table}, axis=1)
    means = table.xs("mean", axis=1, level=1)
    if assets is not None:
        wanted = pd.Index(assets if pd.api.types.is_list_like(assets) else [assets])
        require_names(wanted, means.columns, "assets", complete=False)
        means = means[wanted]
    names, cut = style.largest(means.mean(), len(COLOURS))
    several = len(names) > 1
    band = f"{style.share(prob)} band"
    subject = f"Volatility with {band}s" if several else titled("Volatility", names[0])
    ax = style.axes(ax, subject + cut, percent="y")
    ax.set_ylabel(f"standard deviation, {'a year' if annualised else 'per period'}")
    x = style.timeline(ax, table.index)
    for name, entry, colour in zip(names, entries(names), COLOURS, strict=False):
        labels = (entry, None) if several else ("posterior mean", band)
        ax.plot(x, means[name], color=colour, linewidth=0.8, label=labels[0])
        lower, upper = table[name, "lower"], table[name, "upper"]
        ax.fill_between(x, lower, upper, color=colour, label=labels[1], **BAND)
    ax.set_ylim(bottom=0, auto=None)
    style.legend(ax, beside=several)
    return ax


def regimes(
    idata: xr.DataTree, kind: str = "smoothed", *, ax: Axes | None = None, **options: Any
) -> Axes:
    """Draw the returns and, under them, each regime's probability.

    Parameters
    ----------
    idata : DataTree
        A fit of `switching_garch`.
    kind : {"smoothed", "filtered", "predicted"}
    ax : Axes, optional
    **options
        For `bayesfin.regimes`.

    Returns
    -------
    Axes
        Those of the returns; the probabilities are on ``ax.child_axes[0]``.

    Examples
    --------
    >>> returns = bf.datasets.sp500()[-100:]
    >>> model = bf.models.switching_garch(returns, errors="normal", mean="zero")
    >>> values = {"omega": [1e-6, 2e-5], "alpha": 0.08, "beta": 0.85}
    >>> values["transition"] = [[0.99, 0.01], [0.02, 0.98]]
    >>> ax = bf.plots.regimes(bf.at_parameters(model, values))
    """
    from bayesfin.inference.updating import with_new_data

    chances = bf.regimes(idata, kind, **options).probabilities
    fit = with_new_data(
        fitted(idata, options), *(options.get(key) for key in ("new_data", "exog", "risk_free"))
    )
    returns = fit.returns.iloc[:, 0] / fit.convention.scale
    ax = style.axes(ax, titled("Regimes", fit.assets[0]) + f", {kind}", percent="y", height=4.6)
    x = style.timeline(ax, chances.index)
    ax.plot(x, returns, color=style.DARK, linewidth=0.5)
    margin = 0.05 * (returns.max() - returns.min())
    low, high = returns.min() - margin, returns.max() + margin
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
    ax.set_yticks([tick for tick in ticks if low < tick < high])
    ax.set_ylim(low - (high - low) * _STRIP / (1 - _STRIP), high)
    ax.set_ylabel("log return" if fit.convention.kind == "log" else "return", y=(1 + _STRIP) / 2)

    count = chances.shape[1]
    colours = ["#b9d0e6", *COLOURS[2:count], COLOURS[1]]
    strip = ax.inset_axes((0, 0, 1, _STRIP - 0.02), sharex=ax)
    strip.stackplot(x, chances.to_numpy().T[::-1], colors=colours[::-1], linewidth=0)
    strip.set(ylim=(0, 1), yticks=[0, 0.5, 1], xlim=x[[0, -1]])
    strip.yaxis.set_major_formatter(PercentFormatter(1))
    strip.yaxis.tick_right()
    strip.yaxis.set_label_position("right")
    strip.set_ylabel("probability")
    strip.xaxis.set_visible(False)
    strip.spines["top"].set_visible(False)
    for regime, colour in enumerate(colours):
        note = {0: ", calmest", count - 1: ", most volatile"}.get(regime, "")
        ax.fill_between(x[:0], np.empty(0), color=colour, label=f"regime {regime}{note}")
    style.legend(ax)
    return ax
