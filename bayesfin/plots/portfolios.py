"""Pictures of portfolios."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesfin.plots.style import MAIN, SECOND, axes, text

_MOST_BARS = 40


def weights(portfolio: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a portfolio's weights beside its shares of risk; of many assets, the 40 largest.

    Parameters
    ----------
    portfolio : Portfolio
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> predictive = bf.Predictive.from_draws(bf.datasets.industries(), periods_per_year=12)
    >>> ax = bf.plots.weights(bf.portfolio.min_variance(predictive))
    """
    held = portfolio.weights
    shown = held[held.abs().nlargest(_MOST_BARS).index].sort_values()
    title = portfolio.title + (
        f": the {len(shown)} largest of {len(held)}" if len(held) > len(shown) else ""
    )
    ax = axes(ax, title, percent="x", height=1.2 + 0.25 * len(shown))
    rows = np.arange(len(shown))
    ax.barh(rows, shown, color=MAIN, height=0.6, label="weight")
    ax.plot(
        portfolio.risk_contributions[shown.index],
        rows,
        "D",
        color=SECOND,
        markersize=4,
        label="share of risk",
        clip_on=False,
    )
    ax.set_yticks(rows, [text(name) for name in shown.index])
    ax.legend(frameon=False, loc="lower right")
    return ax
