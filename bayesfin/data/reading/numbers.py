"""Reading numbers, under one decimal mark for the whole table."""

import string
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesfin.data.reading.cells import Column, matches

_MARKS = ["", ".", "..", "-", "--", "\u2013", "\u2014", "NA", "N/A", "N.A.", "ND", "NaN", "Null"]
_MARKS += ["None", "<NA>", "#N/A", "#N/A N/A", "#NV", "#N/D", "#N/B", "#\u041d/\u0414"]
_MISSING = pa.array({form for mark in _MARKS for form in (mark, mark.lower(), mark.upper())})
_SYMBOLS = "$€£¥₹₩₽₺₪₫฿"
_CODES = "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|HKD|SGD|INR|SEK|NOK|DKK|PLN|BRL|ZAR|zł|kr|Kč|Ft"
_CODES += "|Kc\u030c"  # older Arrow leaves accents apart when it normalises
CURRENCY = f"[A-Z]{{0,2}}[{_SYMBOLS}]|{_CODES}"
_CURRENCY = f"( ?({CURRENCY}) ?)?"
_AFFIXES = f"{string.ascii_letters}{_SYMBOLS}łč\u030c%()+- "
_SCALES = {"[Kk]": "e3", "M": "e6", "B": "e9", "T": "e12"}
_GROUPERS = {".": ", '\u2019", ",": ". '\u2019"}
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 50, 200


def _pattern(decimal: str) -> str:
    group = f"[{_GROUPERS[decimal]}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}})"
    digits = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"
    # A scale follows a digit, so the ticker 7203.T is not 7203 trillion.
    digits = rf"({digits}|({whole}([{decimal}]\d+)?|[{decimal}]\d+) ?[KkMBT])"
    after = f"( ?%|{_CURRENCY})"
    signed = f"([-+] ?{_CURRENCY}|{_CURRENCY}[-+]?){digits}{after}"
    negative = rf"{_CURRENCY}\({_CURRENCY}{digits}{after}\){after}|{_CURRENCY}{digits}-"
    return f"^({signed}|{negative})$"


_NUMBER = {decimal: _pattern(decimal) for decimal in ".,"}


def blank_missing(cells: pa.Array) -> pa.Array:
    """Trim the cells, and turn the marks for a missing value into nulls."""
    cells = pc.utf8_trim_whitespace(cells)
    missing = pc.is_in(cells, _MISSING)
    return pc.if_else(missing, None, cells) if missing.true_count else cells


def _tidy(cells: pa.Array) -> pa.Array:
    """Plain spaces, digits and minus signs in place of typographic ones."""
    if pc.string_is_ascii(cells).false_count:
        cells = pc.replace_substring_regex(pc.utf8_normalize(cells, "NFKC"), "[\u2212\u2013]", "-")
    return blank_missing(cells)


def are_numbers(cells: pa.Array) -> np.ndarray:
    """Which cells are numbers under either decimal mark."""
    return matches(_tidy(cells), "|".join(_NUMBER.values()))


def _faults(cells: pa.Array, decimal: str) -> np.ndarray:
    return ~matches(cells, _NUMBER[decimal]) & np.asarray(cells.is_valid())


def decimal_marks(cells: pa.Array) -> list[str]:
    """The decimal mark under which most cells are numbers, or both."""
    cells = _tidy(cells)
    faults = {mark: _faults(cells, mark).sum() for mark in ".,"}
    return [mark for mark in faults if faults[mark] == min(faults.values())]


def _floats(cells: pa.Array) -> np.ndarray:
    if pa.types.is_string(cells.type):
        cells[:_SAMPLE_ROWS].cast(pa.float64())  # a cast that fails is slow, so try a few first
    return np.asarray(cells.cast(pa.float64()))


def _contains(cells: pa.Array, text: str) -> bool:
    """Search the raw bytes, which is quick; it may find text in cells since blanked."""
    data = cells.buffers()[2]
    return data is not None and text.encode() in data.to_pybytes()


def _commas_to_points(cells: pa.Array) -> pa.Array:
    """Swap the raw bytes: no cell changes length, and Arrow's own replace is slower."""
    valid, offsets, data = cells.buffers()
    swapped = pa.py_buffer(data.to_pybytes().replace(b",", b"."))
    return pa.Array.from_buffers(
        cells.type, len(cells), [valid, offsets, swapped], offset=cells.offset
    )


def _read(column: Column, decimal: str) -> tuple[np.ndarray, bool] | None:
    """A column's values and whether they carry percent signs; None if a cell is no number."""
    cells = column.cells
    if decimal == "." or not pa.types.is_string(cells.type):
        with suppress(pa.ArrowInvalid):
            return _floats(cells), False
    elif not _contains(cells, "."):
        with suppress(pa.ArrowInvalid):
            return _floats(_commas_to_points(cells)), False
    if decimal == ".":
        with suppress(pa.ArrowInvalid):
            return _floats(blank_missing(cells)), False
    cells = _tidy(cells)
    if _faults(cells, decimal).any():
        return None
    digits = pc.utf8_trim(cells, _AFFIXES)
    for old, new in {**dict.fromkeys(_GROUPERS[decimal], ""), decimal: "."}.items():
        if old != new and _contains(digits, old):
            digits = pc.replace_substring(digits, old, new)
    for letter, power in _SCALES.items():
        if any(_contains(cells, form) for form in letter):
            scaled = matches(cells, rf"[\d.,] ?{letter}(%|{_CURRENCY})[-)]?{_CURRENCY}$")
            digits = pc.if_else(scaled, pc.binary_join_element_wise(digits, power, ""), digits)
    values = _floats(digits)
    if _contains(cells, "-") or _contains(cells, "("):
        values = np.where(matches(cells, r"^\D*[-(]|-$"), -values, values)
    if not _contains(cells, "%"):
        return values, False
    if (bare := ~matches(cells, "%") & (abs(values) > 0)).any():
        problem = "has no percent sign, though others in its column do; write them all alike."
        raise column.fault(bare.argmax(), problem)
    return values, True


def _are_padded(cells: pa.Array) -> bool:
    """Whether many numbers all end as 12.470 does, which whole thousands would not by chance."""
    distinct = _tidy(cells).drop_null().unique()
    pointed = distinct.filter(matches(distinct, "[.,]"))
    return len(pointed) >= 10 and bool(matches(pointed, r"\.\d\d0$").all())


def read_numbers(
    columns: list[Column], decimal: str | None, english: bool = False
) -> tuple[np.ndarray, list[bool]]:
    """The values, a row for each column, and which columns carry percent signs.

    `english` says that the file has commas between its cells, and no points in its dates.
    """
    texts = [column for column in columns if pa.types.is_string(column.cells.type)]
    heads = [column.cells[:_SAMPLE_ROWS] for column in texts[:_SAMPLE_COLUMNS]]
    marks = decimal_marks(pa.concat_arrays(heads)) if texts and not decimal else [decimal or "."]
    if english and len(marks) > 1 and _are_padded(pa.concat_arrays(heads)):
        marks = ["."]

    readings = []
    for mark in marks:
        reading = list(filter(None, (_read(column, mark) for column in columns)))
        if len(reading) == len(columns):
            readings.append(reading)
    if not readings:
        found = {mark: [_faults(_tidy(column.cells), mark) for column in texts] for mark in marks}
        mark = min(found, key=lambda mark: np.sum(found[mark]))
        row, place = np.argwhere(np.transpose(found[mark]))[0]
        problem = f"is not a number with {mark!r} as the decimal mark; correct or empty the cell."
        raise texts[place].fault(row, problem)

    values, *rivals = (np.array([values for values, _ in reading]) for reading in readings)
    if np.isinf(values).any():
        place, row = np.argwhere(np.isinf(values))[0]
        raise columns[place].fault(row, "is not a finite number; correct or empty the cell.")
    if rivals and (differs := abs(values - rivals[0]) > 0).any():
        place, row = np.argwhere(differs)[0]
        raise columns[place].fault(
            row,
            f"may be {values[place, row]:g} or {rivals[0][place, row]:g}, and no number settles "
            "it; give decimal='.' or decimal=',' (--decimal).",
        )
    return values, [percent for _, percent in readings[0]]
