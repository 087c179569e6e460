"""The records that pass between the stages of reading."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesfin.errors import InputError

type CellTest = Callable[[pa.Array], np.ndarray]


@dataclass(frozen=True)
class Grid:
    """Every cell of a text file or a sheet, as text; an empty cell is null."""

    cells: pa.Table
    lines: np.ndarray
    widths: np.ndarray  # how many fields each row had before it was padded
    title: str = ""
    separator: str = ""


@dataclass(frozen=True, eq=False)
class Column:
    """The cells under one name."""

    name: str
    cells: pa.Array
    lines: np.ndarray

    def fault(self, row: int | np.integer, problem: str) -> InputError:
        """An error that points at one cell."""
        value = str(self.cells[int(row)].as_py() or "").strip()[:60]
        return InputError(f"line {self.lines[row]}, column {self.name!r}: {value!r} {problem}")


@dataclass(frozen=True)
class Section:
    """One table of a file, with its cells not yet read."""

    dates: Column
    columns: list[Column]
    ticker: str | None = None
    missing_codes: list[float] = field(default_factory=list)
    separator: str = ""


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """Which cells contain `pattern`, in RE2's syntax."""
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))


def tidy_name(cell: str) -> str:
    """A cell's text as it would be typed: with plain spaces, and accents joined to letters."""
    return unicodedata.normalize("NFC", " ".join(cell.split()).strip('"'))


def whole(column: pa.ChunkedArray) -> pa.Array:
    """A column as one array; Arrow's own method would copy even a single piece."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def text_table(rows: list[list[str]], width: int) -> pa.Table:
    """Rows of any length as a table, padded with nulls."""
    columns = [[(row[j] or None) if j < len(row) else None for row in rows] for j in range(width)]
    return pa.table({str(j): pa.array(cells, pa.string()) for j, cells in enumerate(columns)})
