"""Workbooks to grids of cells."""

import io
import re
import zipfile
from decimal import Decimal
from typing import Any

import numpy as np
from python_calamine import (
    CalamineError,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
    load_workbook,
)

from bayesfin.data.reading.cells import Grid, text_table
from bayesfin.errors import InputError

ZIPPED, BINARY = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # how .xlsx and .xls files start
_MOST_CELLS = 50_000_000
# A formula with no result, as scripts write it: its column, its row and its text.
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?: s="\d+")?><f>([^<]*)</f>(?:<v ?/>|<v></v>)?</c>'
)


def read_sheets(raw: bytes, most_bytes: int) -> list[Grid]:
    """One grid for each visible sheet."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(raw)) if raw.startswith(ZIPPED) else None
        if archive and (size := sum(part.file_size for part in archive.infolist())) > most_bytes:
            raise InputError(
                f"the workbook unpacks to {size / 1e6:,.0f} MB, past the limit of "
                f"{most_bytes / 1e6:,.0f} MB; save the sheet as CSV."
            )
        book = load_workbook(io.BytesIO(raw))
        return [
            _grid(
                book.get_sheet_by_index(place, load_merged_cells=False), _formulas(archive, place)
            )
            for place, sheet in enumerate(book.sheets_metadata)
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        ]
    except (CalamineError, zipfile.BadZipFile, OSError) as error:
        raise InputError(
            f"this is not a readable .xlsx or .xls workbook ({error}); unzip it if it is an "
            "archive, or save it again without a password."
        ) from None


def _grid(sheet: Any, formulas: dict[tuple[int, int], str]) -> Grid:
    ends = np.array([sheet.end or (-1, -1), *formulas])
    height, width = map(int, ends.max(axis=0) + 1)
    if height * width > _MOST_CELLS:
        raise InputError(
            f"the sheet {sheet.name!r} has {height:,} rows by {width:,} columns, past the limit of "
            f"{_MOST_CELLS:,} cells; delete any stray cells, or save it as CSV."
        )
    cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [[*map(_spell, row)] for row in cells] + [[] for _ in range(height - len(cells))]
    for (row, column), text in formulas.items():
        rows[row] += [""] * (width - len(rows[row]))
        rows[row][column] = rows[row][column] or text
    lines = np.arange(1, height + 1)
    return Grid(text_table(rows, width), lines, np.full(height, width), sheet.name)


def _formulas(archive: zipfile.ZipFile | None, place: int) -> dict[tuple[int, int], str]:
    """The formulas that were never calculated. They read as empty, and would pass for gaps."""
    if archive is None or (part := f"xl/worksheets/sheet{place + 1}.xml") not in archive.namelist():
        return {}
    found = {}
    for letters, row, text in _UNCALCULATED.findall(archive.read(part)):
        column = sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1]))
        found[int(row) - 1, column - 1] = f"={text.decode()}"
    return found


def _spell(value: object) -> str:
    """A typed cell as text. 1.25 becomes 125e-2, which reads alike under either decimal mark."""
    if isinstance(value, float):
        sign, digits, exponent = Decimal(repr(value)).as_tuple()
        whole = value.is_integer()
        return str(int(value)) if whole else f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
    return value.value if isinstance(value, CellError) else str(value)
