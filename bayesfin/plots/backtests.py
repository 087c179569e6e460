"""Pictures of backtests."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from bayesfin.plots.inputs import require_result
from bayesfin.plots.style import MAIN, QUIET, SECOND, axes, in_money, legend, share, timeline

_COLOURS = {"model": MAIN, "equal weights": QUIET, "plug-in Markowitz": SECOND}
# Over a wider range than this, a linear scale would flatten the early years.
_MOST_LINEAR_RATIO = 4


def wealth(backtest: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the growth of 1 after costs, beside the baselines; on a log scale if it grows far.

    Parameters
    ----------
    backtest : Backtest
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> result = bf.backtest(bf.datasets.industries()[-132:], model=bf.baselines.ledoit_wolf)
    >>> ax = bf.plots.wealth(result)
    """
    paths = _paths(backtest, "wealth")
    ax = _lines(axes(ax, "Growth of 1, after costs"), paths)
    low, high = paths.min(axis=None), paths.max(axis=None)
    if low > 0 and high / low > _MOST_LINEAR_RATIO:
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 1000 else (1,)))
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        ax.yaxis.set_minor_formatter(NullFormatter())
    ax.yaxis.grid(color="#e4e6ea")
    return ax


def drawdown(backtest: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the fall from the highest wealth so far, beside the baselines.

    Parameters
    ----------
    backtest : Backtest
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> result = bf.backtest(bf.datasets.industries()[-132:], model=bf.baselines.ledoit_wolf)
    >>> ax = bf.plots.drawdown(result)
    """
    paths = -_paths(backtest, "drawdown")
    return _lines(axes(ax, "Drawdown", percent="y"), paths)


def breaches(backtest: Any, *, ax: Axes | None = None) -> Axes:
    """Draw returns against the value at risk that was forecast for them, and mark the breaches.

    Parameters
    ----------
    backtest : RiskBacktest
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> returns = bf.datasets.sp500()[-500:]
    >>> ax = bf.plots.breaches(bf.backtest_risk(returns, bf.baselines.sample_moments, window=250))
    """
    require_result(backtest, hasattr(backtest, "breaches"), "breaches", "a backtest_risk")
    returns, hit = backtest.returns, backtest.breaches
    title = (
        f"{share(backtest.level)} value at risk: {hit.sum():,} breach{'es' * int(hit.sum() != 1)}, "
        f"{len(hit) * (1 - backtest.level):,.1f} expected"
    )
    ax = axes(ax, title, percent="y")
    if backtest.in_money:
        in_money(ax.yaxis)
    x = timeline(ax, returns.index)
    ax.plot(x, returns, ".", color=QUIET, markersize=2, label="return")
    ax.plot(x, -backtest.value_at_risk, color=MAIN, linewidth=0.9, label="value at risk")
    ax.plot(x[hit], returns[hit], "o", color=SECOND, markersize=3.5, label="breach")
    legend(ax)
    return ax


def _paths(backtest: Any, name: str) -> pd.DataFrame:
    require_result(backtest, hasattr(backtest, "strategies"), name, "a backtest")
    return pd.DataFrame({key: getattr(each, name) for key, each in backtest.strategies.items()})


def _lines(ax: Axes, paths: pd.DataFrame) -> Axes:
    x = timeline(ax, paths.index)
    for name, path in paths.items():
        own = name == "model"
        style: dict[str, Any] = {"linewidth": 1.5 if own else 1, "zorder": 3 if own else 2}
        ax.plot(x, path, color=_COLOURS[name], label=name, **style)
    legend(ax)
    return ax
