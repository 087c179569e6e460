"""A command's result as a table, CSV or JSON, and as a picture."""

import json
import re
from collections.abc import Callable, Mapping
from io import BytesIO
from math import isfinite
from pathlib import Path
from typing import Any

from bayesfin.display import Summary, printable
from bayesfin.errors import InputError
from bayesfin.files import replace_atomically, require_writable

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
# The library's messages name keywords; these are the options that stand for them.
_OPTIONS = {
    r"\b(unit|kind|errors)=[\"'](\w+)[\"']": r"--\1 \2",
    r"(?<!')\bperiods_per_year=?": "--periods-per-year ",
    r"(?<!')\brisk_free\b=?": "--risk-free ",  # in quotes it is a column's name
    r"convert them with bayesfin.to_returns \(--prices on the command line\)": "pass --prices",
    r"\btrust=(?=['\"\d])": "--trust ",
    r"pass (returns as they are,|them) without bayesfin.to_returns": "leave out --prices",
    r"\b(window|horizon|cost|unit|folder)=": r"--\1 ",
    r"^risk_aversion\b": "--risk-aversion",
    r"^mispricing_sd\b": "--mispricing-sd",
    r" or (lower|raise) budget=": "",
    r"\brefit_every=": "--every ",
    r" `failures` has every cause\.": "",
    r" Pass force=True to use it anyway\.": "",
}


def in_command_terms(message: str) -> str:
    """Reword a message for the command line, on one line."""
    for keyword, option in _OPTIONS.items():
        message = re.sub(keyword, option, message)
    return printable(re.sub(r" ([,.;:](?: |$))", r"\1", " ".join(message.split())))


def show(summary: Summary, output_format: str) -> None:
    """Print a result. CSV and JSON hold decimals in full."""
    if output_format == "table" or summary.table is None:
        print(summary.text(whole=True))
    elif output_format == "csv":
        print(summary.table.rename(index=_as_text).to_csv(lineterminator="\n"), end="")
    else:
        rows = [_for_json(row) for row in summary.table.reset_index().to_dict("records")]
        result = {"title": summary.title, **_for_json(summary.facts), "rows": rows}
        print(json.dumps(result, indent=2))


def check_plot(path: Path | None) -> None:
    """Refuse a picture that can't be written, before any time is spent."""
    if path is not None:
        if path.suffix.lower() != ".png":
            raise InputError(f"--plot writes a PNG, so {path} must end in .png.")
        require_writable(path)


def save_plot(path: Path | None, draw: Callable[[Any], object], height: float = 4.0) -> None:
    """Write what `draw` puts on one pair of axes, if a picture is wanted."""
    if path is None:
        return
    from matplotlib.figure import Figure

    figure, picture = Figure(figsize=(8, height), layout="constrained"), BytesIO()
    draw(figure.add_subplot())
    figure.savefig(picture, format="png", dpi=150)
    replace_atomically(path, picture.getvalue())


def _as_text(label: object) -> object:
    """Stop a spreadsheet from running a name as a formula."""
    risky = isinstance(label, str) and (
        label.startswith(_FORMULA_STARTS) or label.lstrip().startswith(_FORMULA_STARTS)
    )
    return f"'{label}" if risky else label


def _for_json(record: Mapping[str, object]) -> dict[str, object]:
    """Spell the keys as identifiers. JSON has no NaN and no infinity."""
    return {
        re.sub(r"\W+", "_", key.lower()): None if isinstance(x, float) and not isfinite(x) else x
        for key, x in record.items()
    }
