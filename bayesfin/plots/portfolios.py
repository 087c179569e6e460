"""Pictures of portfolios."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

import bayesfin as bf
from bayesfin.errors import InputError
from bayesfin.labels import require_names
from bayesfin.plots import style
from bayesfin.plots.inputs import require_result
from bayesfin.plots.names import entries, labels
from bayesfin.plots.style import BAND, COLOURS, MAIN, QUIET, SECOND

_NOT_HELD = 5e-5
_ALWAYS_SHOWN = 20


def weights(portfolio: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a portfolio's weights, beside its shares of risk or with credible intervals.

    Of over 20 assets it shows those that are held, and of those the 40 largest.

    Parameters
    ----------
    portfolio : Portfolio, or the result of `weight_intervals`
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> predictive = bf.Predictive.from_draws(bf.datasets.industries(), periods_per_year=12)
    >>> ax = bf.plots.weights(bf.portfolio.min_variance(predictive))
    """
    from bayesfin.portfolio.uncertainty import WeightIntervals

    if isinstance(portfolio, WeightIntervals):
        table, title = portfolio.table[["weight", "lower", "median", "upper"]], "Weights"
    else:
        fitting = isinstance(portfolio, bf.portfolio.Portfolio)
        require_result(portfolio, fitting, "weights", "a Portfolio or its weight_intervals")
        table, title = portfolio.weights.to_frame(), portfolio.title
    sizes = table.abs().max(axis=1)
    held = sizes[sizes > _NOT_HELD] if len(sizes) > _ALWAYS_SHOWN else sizes
    names, cut = style.largest(held, style.MOST_ROWS)
    if not cut and len(held) < len(sizes):
        cut = f": {len(held)} of {len(sizes):,} assets"
    table = table.loc[names].sort_values("weight", ascending=False, kind="stable")
    ax = style.axes(ax, title + cut, percent="x", height=style.height_for(len(table)))
    rows = style.rows(ax, table.index)
    ax.barh(rows, table["weight"], color=MAIN, height=0.6, label="weight")
    ax.axvline(0, color=QUIET, linewidth=0.8)
    marks: dict[str, Any] = {"color": SECOND, "markersize": 4, "clip_on": False, "zorder": 3}
    if isinstance(portfolio, WeightIntervals):
        ax.plot(table["median"], rows, "o", label="best for known parameters: median", **marks)
        label = f"{style.share(portfolio.prob)} interval"
        ax.hlines(rows, table["lower"], table["upper"], color=SECOND, label=label)
    elif "cov" not in portfolio.predictive.missing:
        shares = portfolio.risk_contributions[table.index]
        ax.plot(shares, rows, "D", label="share of risk", **marks)
    style.legend(ax)
    return ax


def frontier(
    frontier: Any,
    *,
    prob: float = 0.9,
    portfolios: Mapping[Any, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a frontier and its assets, with a credible band on the true expected return.

    Parameters
    ----------
    frontier : Frontier
        The band needs one that was traced for a forecast.
    prob : float
        The mass of the band.
    portfolios : dict of Portfolio, optional
        Others to mark, by name.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> predictive = bf.Predictive.from_draws(bf.datasets.industries(), periods_per_year=12)
    >>> equal = {"equal weights": bf.portfolio.equal_weights(predictive)}
    >>> ax = bf.plots.frontier(bf.portfolio.frontier(predictive), portfolios=equal)
    """
    fitting = isinstance(frontier, bf.portfolio.Frontier)
    require_result(frontier, fitting, "frontier", "the result of portfolio.frontier")
    # Past a year the first points bend back in annual terms, where they are not efficient.
    predictive, first = frontier[0].predictive, frontier.volatility.idxmin()
    shown = slice(first if predictive.annual.compounds else 0, None)
    risks, returns = frontier.volatility[shown], frontier.expected_return[shown]
    ax = style.axes(ax, frontier.title, percent="xy", height=5)
    ax.set_xlabel("volatility a year")
    ax.set_ylabel(f"expected {'excess ' * predictive.excess}return a year")
    ax.plot(risks, returns, color=MAIN, linewidth=2, label="frontier")
    if predictive.conditional is not None and len(predictive.conditional.mean) > 1:
        bands = bf.portfolio.frontier_bands(frontier, prob)[shown]
        label = f"{style.share(prob)} band on the mean"
        lower, upper = bands["return_lower"], bands["return_upper"]
        ax.fill_between(risks, lower, upper, color=MAIN, label=label, **BAND)
    figures = predictive.annual_figures
    means, sds = figures["mean"], figures["volatility"]
    ax.plot(sds, means, "o", color=QUIET, markersize=4 if len(sds) < 100 else 2, label="assets")
    portfolios = portfolios or {}
    for label, other, colour in zip(entries(portfolios), portfolios.values(), cycle(COLOURS[1:])):
        require_result(other, isinstance(other, bf.portfolio.Portfolio), "frontier", "Portfolios")
        point = other.volatility, other.expected_return
        ax.plot(*point, "D", color=colour, label=label, zorder=3)
    style.legend(ax)
    style.name_points(ax, sds, means, frontier.weights.abs().max())
    return ax


def allocation_by_horizon(
    table: pd.DataFrame, *, asset: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw how the weight on risky assets depends on the horizon, in each of the four cases.

    Parameters
    ----------
    table : DataFrame
        From `bayesfin.allocation_by_horizon`.
    asset : name, optional
        One of several assets; the default is their sum.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> market = bf.datasets.factors()["Mkt-RF"][:"1993-06"]
    >>> yields = bf.datasets.predictors()["dividend_yield"]
    >>> model = bf.models.predictive_var(market, yields, risk_free=0)
    >>> table = bf.allocation_by_horizon(bf.fit(model, method="exact", draws=50), 10, [1, 60])
    >>> ax = bf.plots.allocation_by_horizon(table)
    """
    fitting = isinstance(table, pd.DataFrame) and table.index.name == "horizon"
    require_result(table, fitting, "allocation_by_horizon", "bayesfin.allocation_by_horizon")
    if table.columns.nlevels > 1 and asset is None:
        table = table.T.groupby(level="case", sort=False).sum().T
    elif table.columns.nlevels > 1:
        require_names(pd.Index([asset]), table.columns.unique("asset"), "asset", complete=False)
        table = table.xs(asset, axis=1, level="asset")
    elif asset is not None:
        raise InputError("asset has no effect, as this allocation is of one asset; leave it out.")
    ax = style.axes(ax, "Buy-and-hold allocation by horizon", percent="y")
    ax.set_xlabel("horizon, in periods")
    ax.set_ylabel(f"weight on {'risky assets' if asset is None else labels([asset])[0]}")
    for case, column in table.sort_index().items():
        colour = SECOND if str(case).startswith("predictable") else MAIN
        line = "--" if str(case).endswith("known") else "-"
        ax.plot(column.index, column, line, marker="o", markersize=3, color=colour, label=case)
    ax.set_ylim(bottom=0, auto=None)
    ax.set_xlim(left=0, auto=None)
    style.legend(ax)
    return ax
