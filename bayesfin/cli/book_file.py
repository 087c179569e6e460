"""What --weights gives: a word, pairs such as A=0.6,B=0.4, or a file of names and amounts."""

import csv
import io
import os
from itertools import dropwhile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesfin.data.reading import MAX_FILE_BYTES
from bayesfin.data.reading.cells import Column
from bayesfin.data.reading.delimited import to_utf8
from bayesfin.data.reading.files import WORKBOOK, contents
from bayesfin.data.reading.numbers import are_numbers, read_numbers
from bayesfin.data.reading.workbooks import read_sheets
from bayesfin.errors import InputError
from bayesfin.labels import listing, require_names

type Rows = list[tuple[int, list[str]]]


def read_weights(
    given: list[str], assets: pd.Index, decimal: str | None, encoding: str | None
) -> pd.Series:
    """Give the amount of each asset that is held, in the order of `assets`."""
    if given == ["equal"]:
        return pd.Series(1 / len(assets), assets)
    is_file = len(given) == 1 and ("=" not in given[0] or _exists(given[0]))
    if is_file and not _exists(given[0]):
        raise InputError(
            f"--weights {given[0]!r} is no file; give one, or 'equal', or names and amounts as in "
            "A=0.6,B=0.4."
        )
    what = f"--weights {given[0]}" if is_file else "--weights"
    try:
        if is_file:
            held = _amounts(_file_rows(Path(given[0]), assets, encoding), decimal)
        else:
            held = _amounts(_typed_rows(given), ".")
    except InputError as error:
        raise InputError(f"{what}: {error}") from None
    require_names(held.index, assets.astype(str), what, complete=False)
    held = held.reindex(assets.astype(str), fill_value=0.0).set_axis(assets)
    if not held.any():
        raise InputError(f"{what} holds nothing; give an amount that is not zero.")
    return held[held != 0]


def _exists(text: str) -> bool:
    """Unlike `Path.exists`, this takes a list of pairs that is too long for a file's name."""
    return os.access(os.path.expanduser(text), os.F_OK)  # noqa: PTH111


def _typed_rows(given: list[str]) -> Rows:
    """A single pair is taken whole, so that a name may hold a comma."""
    pairs = [x for text in given for x in (text.split(",") if text.count("=") > 1 else [text])]
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise InputError(
            f"{listing(wrong)} is not NAME=AMOUNT; write them as in A=0.6,B=0.4, with a decimal "
            "point and no thousands marks."
        )
    if wrong := [pair for pair in pairs if "," in pair.rpartition("=")[2]]:
        raise InputError(f"{listing(wrong)} has a comma in its amount; write it as 1000.5.")
    return [(1, [part.strip() for part in pair.rsplit("=", 1)]) for pair in pairs]


def _file_rows(path: Path, assets: pd.Index, encoding: str | None) -> Rows:
    raw = contents(path)
    if raw.startswith(WORKBOOK):
        readings = [
            [[*row.values()] for row in read_sheets(raw, MAX_FILE_BYTES)[0].cells.to_pylist()]
        ]
    else:
        text = to_utf8(raw, encoding).decode()
        try:
            readings = [
                list(csv.reader(io.StringIO(text, newline=""), delimiter=x, skipinitialspace=True))
                for x in "\t;,"
            ]
        except csv.Error as error:
            raise InputError(f"can't be read as CSV ({error}).") from None
    known = set(assets.astype(str))
    tables = [_holdings(reading, known) for reading in readings]
    if not (tables := [rows for rows in tables if any(len(row) > 1 for _, row in rows)]):
        raise InputError("needs a row for each holding, with its name and then its amount.")
    return max(tables, key=lambda rows: sum(row[0] in known for _, row in rows))


def _holdings(reading: list[list[str]], known: set[str]) -> Rows:
    """Drop empty cells and whatever titles and headers come first, and put each name first."""

    def is_heading(numbered: tuple[int, list[str]]) -> bool:
        row = numbered[1]
        return known.isdisjoint(row) and (len(row) == 1 or not any(are_numbers(pa.array(row))))

    cells = ([cell.strip() for cell in row if cell and cell.strip()] for row in reading)
    rows = list(dropwhile(is_heading, ((line, row) for line, row in enumerate(cells, 1) if row)))
    names_last = rows and rows[0][1][0] not in known and rows[0][1][-1] in known
    return [(line, row[::-1]) for line, row in rows] if names_last else rows


def _amounts(rows: Rows, decimal: str | None) -> pd.Series:
    for line, row in rows:
        if len(row) != 2:
            raise InputError(f"line {line} has {listing(row)}; it needs a name and an amount.")
    lines, (names, cells) = np.array([x for x, _ in rows]), zip(*(x for _, x in rows), strict=True)
    column = Column("amount", pa.array(cells, pa.string()), lines)
    (values,), (percent,) = read_numbers([column], decimal)
    if np.isnan(values).any():
        raise column.fault(np.isnan(values).argmax(), "is no amount; write 0 for none.")
    return pd.Series(values / (100 if percent else 1), list(names))
