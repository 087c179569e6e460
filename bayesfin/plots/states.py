"""Pictures of what a fit says about past dates."""

from collections.abc import Hashable, Sequence
from itertools import combinations, islice
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

import bayesfin as bf
from bayesfin.errors import InputError
from bayesfin.labels import require_names
from bayesfin.plots import style
from bayesfin.plots.inputs import fitted
from bayesfin.plots.names import entries, labels, titled
from bayesfin.plots.style import BAND, COLOURS

_STRIP = 0.26  # of the height, for the probabilities
_DEFAULT_PAIRS = 6
_LONGEST_LINE = 32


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
        line, area = (entry, None) if several else ("posterior mean", band)
        ax.plot(x, means[name], color=colour, linewidth=0.8, label=line)
        lower, upper = table[name, "lower"], table[name, "upper"]
        ax.fill_between(x, lower, upper, color=colour, label=area, **BAND)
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


def correlations(
    idata: xr.DataTree,
    pairs: Sequence[tuple[Hashable, Hashable]] | None = None,
    *,
    prob: float = 0.9,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw correlations over time, with their credible bands.

    Parameters
    ----------
    idata : DataTree
        A fit of `dcc_garch`.
    pairs : list of pairs of names, optional
        8 at most. The default is the first 6.
    prob : float
        The mass of the bands.
    ax : Axes, optional
    **options
        For `bayesfin.correlations`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> returns = pd.concat([bf.datasets.sp500(), bf.datasets.nasdaq()], axis=1)[-500:]
    >>> values = {"mu": 0, "omega": 2e-6, "alpha": 0.1, "beta": 0.88, "nu": 6}
    >>> values |= {"corr": returns.corr(), "corr_alpha": 0.05, "corr_beta": 0.9}
    >>> ax = bf.plots.correlations(bf.at_parameters(bf.models.dcc_garch(returns), values))
    """
    title = f"Correlations with {style.share(prob)} bands"
    if pairs is None:
        assets = fitted(idata, options).assets
        pairs = list(islice(combinations(assets, 2), _DEFAULT_PAIRS))
        if (count := len(assets) * (len(assets) - 1) // 2) > len(pairs):
            title += f": the first {len(pairs)} of {count:,} pairs"
    if len(pairs) > len(COLOURS):
        raise InputError(f"A plot can tell {len(COLOURS)} pairs apart, and got {len(pairs)}.")
    table = bf.correlations(idata, pairs, prob=prob, **options)
    ax = style.axes(ax, title)
    x = style.timeline(ax, table.index)
    names = list(dict.fromkeys(name for pair in pairs for name in pair))
    spelled = dict(zip(names, labels(names), strict=True))
    for (one, other), colour in zip(pairs, COLOURS, strict=False):
        both = spelled[one], spelled[other]
        label = " " + (", " if sum(map(len, both)) <= _LONGEST_LINE else ",\n").join(both)
        mean, lower, upper = (table[one, other, key] for key in ("mean", "lower", "upper"))
        ax.plot(x, mean, color=colour, linewidth=0.8, label=label)
        ax.fill_between(x, lower, upper, color=colour, **BAND)
    ax.set_ylabel("correlation")
    style.legend(ax, beside=True)
    return ax
