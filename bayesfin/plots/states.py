"""Pictures of what a fit says about past dates."""

from typing import Any

import xarray as xr
from matplotlib.axes import Axes

import bayesfin as bf
from bayesfin.plots.style import BAND, MAIN, axes


def volatility(
    idata: xr.DataTree, *, prob: float = 0.9, ax: Axes | None = None, **options: Any
) -> Axes:
    """Draw volatility over time with its credible band: annualised, where the frequency is known.

    Parameters
    ----------
    idata : DataTree
    prob : float
        The mass of the band.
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
    from bayesfin.inference.trace import as_fitted

    fit = as_fitted(idata, options.get("model"), options.get("name"))
    annualised = options.setdefault("annualised", fit.convention.periods_per_year is not None)
    table = bf.volatility(idata, prob=prob, **options)
    unit = "a year" if annualised else "per period"
    ax = axes(ax, f"Volatility of {fit.assets[0]}, {unit}", percent="y")
    ax.plot(table.index, table["mean"], color=MAIN, linewidth=0.8, label="posterior mean")
    ax.fill_between(
        table.index, table["lower"], table["upper"], color=MAIN, label=f"{prob:.0%} band", **BAND
    )
    ax.set_ylim(bottom=0)
    ax.margins(x=0)
    ax.legend(frameon=False)
    return ax
