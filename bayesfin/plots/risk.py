"""Pictures of where risk comes from."""

import pandas as pd
from matplotlib.axes import Axes

from bayesfin.labels import require_choice
from bayesfin.plots import style
from bayesfin.plots.inputs import require_result
from bayesfin.plots.style import MAIN, QUIET, SECOND
from bayesfin.predictive import RiskContributions


def risk_contributions(
    contributions: RiskContributions, by: str = "asset", *, ax: Axes | None = None
) -> Axes:
    """Draw the parts of a book's risk with their intervals; of many, the 40 largest.

    Parameters
    ----------
    contributions : RiskContributions
        From `Predictive.risk_contributions`.
    by : {"asset", "factor"}
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> predictive = bf.baselines.pca(bf.datasets.industries(), 2)
    >>> parts = predictive.risk_contributions(pd.Series(1 / 12, predictive.assets))
    >>> ax = bf.plots.risk_contributions(parts, by="factor")
    """
    require_choice(by, ("asset", "factor"), "by")
    fitting = isinstance(contributions, RiskContributions)
    require_result(contributions, fitting, "risk_contributions", "a book's risk_contributions")
    parts = contributions.by_asset if by == "asset" else contributions.by_factor
    table = pd.DataFrame(contributions.assets if by == "asset" else contributions.factors)
    names, cut = style.largest(parts.abs(), style.MOST_ROWS)
    table = table.loc[names].sort_values("contribution", ascending=False, kind="stable")
    total = format(contributions.total, ",.0f" if contributions.in_money else ".2%")
    title = f"{contributions.title} of {total}, by {by}{cut}"
    if cut:
        title += f" ({table['share'].sum():.0%} of it)"
    ax = style.axes(ax, title, percent="x", height=style.height_for(len(table)))
    if contributions.in_money:
        style.in_money(ax.xaxis)
    rows = style.rows(ax, table.index)
    ax.barh(rows, table["contribution"], color=MAIN, height=0.6, label="contribution")
    ax.axvline(0, color=QUIET, linewidth=0.8)
    if "lower" in table:
        label = f"{style.share(contributions.prob)} interval"
        ax.hlines(rows, table["lower"], table["upper"], color=SECOND, label=label)
        style.legend(ax)
    return ax
