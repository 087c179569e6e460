"""Excel workbooks to grids of cells."""

import io
import warnings
import zipfile
from decimal import Decimal
from typing import Any

import numpy as np

from bayesfin.data.reading.cells import Grid, text_table
from bayesfin.errors import InputError


def _spell(value: object) -> str:
    """A typed cell as text. 1.25 becomes 125e-2, which reads alike under either decimal mark."""
    if isinstance(value, float):
        sign, digits, exponent = Decimal(repr(value)).as_tuple()
        whole = value.is_integer()
        return str(int(value)) if whole else f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
    return "" if value is None else str(value)


def _sheets(raw: bytes, results: bool) -> dict[str, list[tuple[Any, ...]]]:
    import openpyxl

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles
        book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=results)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some writers state too small a range
        shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        return {sheet.title: list(sheet.iter_rows()) for sheet in shown}


def _result(cell: Any, computed: Any) -> object:
    """A formula that was never calculated keeps its text, so it can't pass for a gap."""
    return cell.value if computed.value is None and computed.data_type == "n" else computed.value


def read_sheets(raw: bytes, most_bytes: int) -> list[Grid]:
    """One grid for each visible sheet."""
    try:
        size = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(raw)).infolist())
        sheets = _sheets(raw, results=False) if size <= most_bytes else {}
        formulas = any(c.data_type == "f" for rows in sheets.values() for r in rows for c in r)
        computed = _sheets(raw, results=True) if formulas else sheets
    except Exception as error:  # openpyxl has no error type of its own for a damaged file
        raise InputError(
            f"this is not a readable .xlsx workbook ({error}); unzip it if it is an archive, "
            "or save it again as .xlsx or CSV."
        ) from None
    if size > most_bytes:
        raise InputError(
            f"the workbook unpacks to {size / 1e6:,.0f} MB, past the limit of "
            f"{most_bytes / 1e6:,.0f} MB; save the sheet as CSV."
        )
    grids = []
    for title, cells in sheets.items():
        pairs = zip(cells, computed[title], strict=True)
        rows = [[_spell(value) for value in map(_result, *pair)] for pair in pairs]
        width = max(map(len, rows), default=0)
        lines = np.arange(1, len(rows) + 1)
        grids.append(Grid(text_table(rows, width), lines, np.full(len(rows), width), title))
    return grids
