"""The look that all plots share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import PercentFormatter

from bayesfin.display import printable
from bayesfin.errors import InputError

MAIN, SECOND, QUIET = "#1f5f99", "#d1701c", "#8a8f98"
PALE, DARK = "#86abce", "#3b3b3b"
BAND: dict[str, Any] = {"alpha": 0.25, "linewidth": 0}
# Told apart under the common kinds of colour blindness too.
COLOURS = (MAIN, SECOND, "#1b9e77", "#a8327d", "#56b4e9", "#b39b00", "#5e3c99", DARK)
MOST_ROWS = 40
_LONGEST_NAME = 32
_MOST_NAMED_POINTS = 15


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


def text(label: object) -> str:
    """Keep a name as text: Matplotlib reads dollar signs as a formula."""
    return printable(label).replace("$", r"\$")


def short(label: object) -> str:
    """Give a name as text that leaves room for the picture; a long one loses its middle."""
    name = str(label)
    return text(
        name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 11]}…{name[-10:]}"
    )


def height_for(count: int) -> float:
    """Give the height of a figure with so many rows."""
    return max(2.4, 1.5 + 0.25 * count)


def rows(ax: Axes, names: Iterable[object]) -> np.ndarray:
    """Name one row for each, from the top down, and give their positions."""
    labels = [short(name) for name in names]
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    return np.arange(len(labels))


def largest(sizes: pd.Series, most: int) -> tuple[pd.Index, str]:
    """Choose the names to show, in their own order, and give what the title must add."""
    if len(sizes) <= most:
        return sizes.index, ""
    kept = sizes.index.isin(sizes.nlargest(most).index)
    return sizes.index[kept], f": the {most} largest of {len(sizes):,}"


def legend(ax: Axes, *, beside: bool = False) -> None:
    """Put the legend where it hides nothing: under the axes, or beside them if it lists names."""
    # Matplotlib would leave out a name that starts with an underscore.
    handles, labels = ax.get_legend_handles_labels()
    labels = [label.removeprefix(" ") for label in labels]
    if beside:
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)}
        place["borderaxespad"] = 0
    else:
        columns = len(labels) if sum(len(label) + 6 for label in labels) < 110 else 3
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": columns}
        place["borderaxespad"] = 4 if ax.get_xlabel() else 2.5
    ax.legend(handles, labels, frameon=False, fontsize="small", **place)


def entry(name: object) -> str:
    """Give a user's name as a label for `legend`."""
    return f" {short(name)}"


def timeline(ax: Axes, index: pd.Index) -> np.ndarray:
    """Prepare the x axis for these dates, and give their positions; row numbers if undated."""
    ax.margins(x=0)
    if isinstance(index, pd.DatetimeIndex):
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=4, maxticks=10))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        return index.to_numpy()
    ax.set_xlabel("period")
    return index.to_numpy() if index.dtype.kind == "i" else np.arange(len(index))


def name_points(ax: Axes, x: pd.Series, y: pd.Series, importance: pd.Series) -> None:
    """Name the most important points, each on a side where it covers no other. Call this last."""
    ax.autoscale_view()
    size = np.array(ax.get_window_extent().size) * 72 / ax.figure.dpi
    points = ax.transLimits.transform(np.column_stack([x, y])) * size
    taken = np.hstack([points - 2, points + 2])
    for i in np.argsort(-importance.to_numpy(), kind="stable")[:_MOST_NAMED_POINTS]:
        label = short(x.index[i])
        box = np.array([4.9 * len(label), 9])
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


def require_result(value: object, fitting: bool, plot: str, source: str) -> None:
    """Refuse anything but the result that a plot draws."""
    if not fitting:
        raise InputError(f"plots.{plot} draws {source}, and got a {type(value).__name__}.")
