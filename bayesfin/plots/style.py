"""The look that all plots share."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bayesfin.display import printable

MAIN, SECOND, QUIET = "#1f5f99", "#d1701c", "#8a8f98"
BAND: dict[str, Any] = {"alpha": 0.25, "linewidth": 0}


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
