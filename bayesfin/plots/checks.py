"""Pictures of how well models do: their ranking, and the checks of each."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

import bayesfin as bf
from bayesfin.labels import require_choice, require_count
from bayesfin.plots import style
from bayesfin.plots.inputs import require_result
from bayesfin.plots.names import entries, titled
from bayesfin.plots.style import BAND, COLOURS, MAIN, PALE, QUIET, SECOND

# Half widths of the replicas' interval; what is further out is drawn at the edge.
_EDGE = 2.6


def comparison(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw how far each model's score is behind the best, with two standard errors.

    Parameters
    ----------
    table : DataFrame
        From `bayesfin.compare`.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> idata = bf.fit(bf.models.mean_covariance(bf.datasets.factors()["HML"]), method="exact")
    >>> ax = bf.plots.comparison(bf.compare({"normal": idata}, start="2016"))
    """
    fitting = isinstance(table, pd.DataFrame) and {"elpd_diff", "dse", "dates"} <= set(table)
    require_result(table, fitting, "comparison", "the table of bayesfin.compare")
    title = f"Forecasts one step ahead, on {table['dates'].iloc[0]:,} dates"
    ax = style.axes(ax, title, height=style.height_for(len(table)))
    rows = style.rows(ax, table.index)
    ax.axvline(0, color=QUIET, linewidth=0.8)
    ax.errorbar(table["elpd_diff"], rows, xerr=2 * table["dse"], fmt="o", color=MAIN)
    ax.set_xlabel("log score less the best, with two standard errors")
    _notes(ax, [f"weight {weight:.0%}" for weight in table["weight"]])
    return ax


def log_scores(scores: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw each model's running score less that of the best, which shows when it fell behind.

    Parameters
    ----------
    scores : DataFrame
        From `bayesfin.evaluation.log_scores`.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = bf.plots.log_scores(pd.DataFrame({"a": [2.1, 2.0, 1.2], "b": [2.0, 2.1, 0.3]}))
    """
    fitting = isinstance(scores, pd.DataFrame)
    require_result(scores, fitting, "log_scores", "the table of evaluation.log_scores")
    order = scores.sum().sort_values(ascending=False, kind="stable").index
    ax = style.axes(ax, "Running log score, less that of the best model")
    x = style.timeline(ax, scores.index)
    for name, label, colour in zip(order, entries(order), cycle(COLOURS)):
        gap = (scores[name] - scores[order[0]]).cumsum()
        ax.plot(x, gap, color=colour, linewidth=1.1, label=label)
    ax.set_ylabel("difference in log score")
    style.legend(ax, beside=True)
    return ax


def predictive_check(check: Any, statistic: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw where each observed statistic lies among the replicas' values, or one's histogram.

    Parameters
    ----------
    check : PredictiveCheck or DataTree
        The result of `bayesfin.evaluation.predictive_check`, or a fit to run it on.
    statistic : str, optional
        A row of its table.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> idata = bf.fit(bf.models.mean_covariance(bf.datasets.factors()["HML"]), method="exact")
    >>> ax = bf.plots.predictive_check(idata)
    """
    check = check if hasattr(check, "replicated") else bf.evaluation.predictive_check(check)
    table, title = check.table, titled("Predictive check", check.label)
    if statistic is not None:
        require_choice(statistic, table.index, "statistic")
        ax, values = style.axes(ax, title), check.replicated[statistic]
        # The last bins collect the outliers, of which a kurtosis has wild ones.
        ax.hist(values.clip(*values.quantile([0.01, 0.99])), 30, color=MAIN, label="replicas")
        ax.axvline(table.loc[statistic, "observed"], color=SECOND, linewidth=2, label="observed")
        ax.set(xlabel=statistic, ylabel="count")
        style.legend(ax)
        return ax
    ax = style.axes(ax, title, height=style.height_for(len(table) + 2))
    rows, gaps = style.rows(ax, table.index), table["observed"] - table["median"]
    places = gaps / (table["upper"].where(gaps > 0, table["lower"]) - table["median"]).abs()
    ax.axvspan(-1, 1, color=MAIN, label="95% of replicas", **BAND)
    ax.axvline(0, color=MAIN, linewidth=0.8)
    for row, place, verdict in zip(rows, places, table["verdict"], strict=True):
        marker = "o" if abs(place) <= _EDGE else ">" if place > 0 else "<"
        colour = style.DARK if verdict == "ok" else SECOND
        ax.plot(np.clip(place, -_EDGE, _EDGE), row, marker, color=colour)
    ax.plot([], [], "o", color=style.DARK, label="observed")
    ax.plot([], [], "o", color=SECOND, label="observed, outside them")
    ax.set_xticks([-1, 0, 1], ["2.5%", "median", "97.5%"])
    ax.set_xlim(-_EDGE - 0.2, _EDGE + 0.2)
    _notes(ax, [f"{r.observed:.3g}  ({r.lower:.3g} to {r.upper:.3g})" for r in table.itertuples()])
    style.legend(ax)
    return ax


def pit(transforms: Any, *, bins: int = 20, ax: Axes | None = None) -> Axes:
    """Draw the histogram of probability integral transforms, which a true model makes flat.

    A hump means forecasts that are too wide, and tall ends mean tails that are too thin.

    Parameters
    ----------
    transforms : Transforms or DataTree
        The result of `bayesfin.evaluation.pit`, or a fit to run it on.
    bins : int
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> idata = bf.fit(bf.models.mean_covariance(bf.datasets.factors()["HML"]), method="exact")
    >>> ax = bf.plots.pit(idata)
    """
    from bayesfin.evaluation.transforms import Transforms  # here, so that other plots need no PyMC

    require_count(bins, "bins", least=2, most=1000)
    result = transforms if isinstance(transforms, Transforms) else bf.evaluation.pit(transforms)
    count = len(result.values)
    ax = style.axes(ax, titled("Probability integral transforms", result.label), percent="xy")
    shares = np.histogram(result.values, bins, (0, 1))[0] / count
    ax.bar((np.arange(bins) + 0.5) / bins, shares, 0.92 / bins, color=PALE, label="observed")
    lower, upper = np.divide(stats.binom.interval(0.95, count, 1 / bins), count)
    ax.axhspan(lower, upper, color=SECOND, label="a true model, 95% of the time", **BAND)
    ax.axhline(1 / bins, color=SECOND, linewidth=1)
    ax.set(xlim=(0, 1), xlabel="forecast probability of a lower return", ylabel="share of dates")
    ax.xaxis.grid(False)
    style.legend(ax)
    return ax


def _notes(ax: Axes, notes: list[str]) -> None:
    """Write a note to the right of each row."""
    for row, note in enumerate(notes):
        ax.text(1.02, row, note, transform=ax.get_yaxis_transform(), va="center", fontsize="small")
