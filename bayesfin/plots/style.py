"""The look that all plots share."""

from collections.abc import Iterable
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from bayesfin.plots.names import labels, text

MAIN, SECOND, QUIET = "#1f5f99", "#d1701c", "#8a8f98"
PALE, DARK = "#86abce", "#3b3b3b"
BAND: dict[str, Any] = {"alpha": 0.25, "linewidth": 0}
# Told apart under the common kinds of colour blindness too.
COLOURS = (MAIN, SECOND, "#1b9e77", "#a8327d", "#56b4e9", "#b39b00", "#5e3c99", DARK)
MOST_ROWS = 40
_MOST_NAMED_POINTS = 15
_MOST_NAMED_DAYS = 6
_LETTER = 4.9  # a small letter's width, in points


def axes(ax: Axes | None, title: str, *, percent: str = "", height: float = 4.0) -> Axes:
    """Take or make the axes, and style them. `percent` is "x" or "y" if that one holds shares."""
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=(8, height), layout="constrained")
    ax.set_title(text(title), loc="left")
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    for name in percent:
        axis = ax.xaxis if name == "x" else ax.yaxis
        axis.set_major_formatter(PercentFormatter(1))
        axis.grid(color="#e4e6ea")
    return ax


def in_money(axis: Axis) -> None:
    """Label an axis with amounts, which are long and so must be few."""
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(StrMethodFormatter("{x:z,.12g}"))


def share(prob: float) -> str:
    """Spell a probability without rounding 99.5% to 100%."""
    return f"{100 * prob:g}%"


def height_for(count: int) -> float:
    """Give the height of a figure with so many rows."""
    return max(2.4, 1.5 + 0.25 * count)


def rows(ax: Axes, names: Iterable[object]) -> np.ndarray:
    """Name one row for each, from the top down, and give their positions."""
    spelled = labels(names)
    ax.set_yticks(range(len(spelled)), spelled)
    ax.set_ylim(len(spelled) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    return np.arange(len(spelled))


def largest(sizes: pd.Series, most: int) -> tuple[pd.Index, str]:
    """Choose the names to show, in their own order, and give what the title must add."""
    if len(sizes) <= most:
        return sizes.index, ""
    kept = sizes.index.isin(sizes.nlargest(most).index)
    return sizes.index[kept], f": the {most} largest of {len(sizes):,}"


def legend(ax: Axes, *, beside: bool = False) -> None:
    """Put the legend where it hides nothing: under the axes, or beside them if it lists names."""
    handles, texts = ax.get_legend_handles_labels()
    texts = [each.removeprefix(" ") for each in texts]  # see `names.entries`
    if beside:
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)}
        place["borderaxespad"] = 0
    else:
        names = max((len(label.get_text()) for label in ax.get_yticklabels()), default=0)
        # The layout will take in the figure's margins, and make room for the rows' names.
        room = 1.2 * _size(ax)[0] / _LETTER - 1.2 * names
        widths = [len(each) + 8 for each in texts]
        lines = 1 if sum(widths) < room else ceil(len(texts) / max(1, room // max(widths)))
        columns = ceil(len(texts) / lines)
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": columns}
        place["borderaxespad"] = 4 if ax.get_xlabel() else 2.5
    ax.legend(handles, texts, frameon=False, fontsize="small", **place)


def timeline(ax: Axes, index: pd.Index) -> np.ndarray:
    """Prepare the x axis for these dates, and give their positions; row numbers if undated."""
    ax.margins(x=0)
    if not isinstance(index, pd.DatetimeIndex):
        ax.set_xlabel("period")
        return index.to_numpy() if index.dtype.kind == "i" else np.arange(len(index))
    index = index.tz_localize(None)
    days = np.flatnonzero(~index.normalize().duplicated())
    if 1 < len(days) <= len(index) / 2:
        # Bars are set side by side, or nights and weekends would take most of the width.
        named = days[:: ceil(len(days) / _MOST_NAMED_DAYS)]
        ax.set_xticks(named, index[named].strftime("%Y-%m-%d"))
        return np.arange(len(index))
    ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=4, maxticks=10))
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    return index.to_numpy()


def name_points(ax: Axes, x: pd.Series, y: pd.Series, importance: pd.Series) -> None:
    """Name the most important points, each on a side where it covers no other. Call this last."""
    ax.autoscale_view()
    size = _size(ax)
    points = ax.transLimits.transform(np.column_stack([x, y])) * size
    taken = np.hstack([points - 2, points + 2])
    chosen = np.argsort(-importance.to_numpy(), kind="stable")[:_MOST_NAMED_POINTS]
    for i, label in zip(chosen, labels(x.index[chosen]), strict=True):
        box = np.array([_LETTER * len(label), 9])
        for corner in ((4, 2), (4, -11), (-4 - box[0], 2), (-4 - box[0], -11)):
            low = points[i] + corner
            covers = ((low < taken[:, 2:]) & (low + box > taken[:, :2])).all(axis=1).any()
            if not covers and (low > 0).all() and (low + box < size).all():
                place: dict[str, Any] = {
                    "xytext": corner,
                    "textcoords": "offset points",
                    "va": "bottom",
                }
                ax.annotate(label, (x.iloc[i], y.iloc[i]), fontsize=8, color=DARK, **place)
                taken = np.vstack([taken, [*low, *low + box]])
                break


def _size(ax: Axes) -> np.ndarray:
    """Give the width and the height, in points."""
    return np.array(ax.get_window_extent().size) * 72 / ax.figure.dpi
