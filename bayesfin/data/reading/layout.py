"""Finding the tables in a grid, among titles, notes and footers."""

import re
import warnings
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from bayesfin.data.reading.cells import Column, Grid, Section, matches, tidy_name, whole
from bayesfin.data.reading.dates import (
    DATE_AND_VALUES,
    DATE_NAME,
    find_date_column,
    look_like_dates,
)
from bayesfin.data.reading.header import Header, Row, read_header
from bayesfin.errors import DataWarning, InputError

_SAMPLE_ROWS = 300


@dataclass
class Block:
    """Where one table lies in its grid."""

    grid: Grid
    date_place: int
    title: str
    header: Header
    rows: list[np.ndarray]
    notes: list[Row]  # the rows above the grid's first table
    summaries: list[Row]

    def section(self) -> Section:
        """Cut the table out."""
        rows, grid = np.concatenate(self.rows), self.grid
        unbroken = rows[-1] - rows[0] + 1 == len(rows)
        cells = grid.cells.slice(rows[0], len(rows)) if unbroken else grid.cells.take(rows)
        names, lines = list(self.header.names), grid.lines[rows]
        names.insert(self.date_place, self.header.date_name or "date")
        needed = max(place for place, name in enumerate(names) if name) + 1
        if (short := grid.widths[rows] < needed).any():
            raise InputError(
                f"line {lines[short.argmax()]} has {grid.widths[rows][short.argmax()]} cells but "
                f"the header has {needed}; complete the line or delete it."
            )
        for row in self.summaries:
            message = f"Left out line {row.line} ({row.text[:40]!r}), which has no date."
            warnings.warn(message, DataWarning, stacklevel=2)
        columns = [
            Column(name, whole(column), lines)
            for name, column in zip(names, cells.columns, strict=True)
        ]
        # A number means "missing" only where the file says so.
        notes = " ".join(row.text for row in self.notes if "missing" in row.text.lower())
        codes = [float(code) for code in re.findall(r"(?<!\w)-9[9.]*9\b", notes)]
        dates = columns.pop(self.date_place)
        return Section(dates, columns, self.header.ticker, codes, grid.separator)


def _rows(grid: Grid, places: np.ndarray, date_place: int) -> list[Row]:
    if not len(places):
        return []
    columns = [column.to_pylist() for column in grid.cells.take(places).columns]
    rows = []
    for line, row in zip(grid.lines[places], zip(*columns, strict=True), strict=True):
        cells = [tidy_name(cell or "") for cell in row]
        rows.append(Row(int(line), cells.pop(date_place), cells))
    return rows


def _sort_rows(grid: Grid, date_place: int) -> tuple[np.ndarray, dict[int, list[Row]]]:
    """The rows of data, and the other rows by how many rows of data precede them."""
    labels = whole(grid.cells.column(date_place))
    has_values = np.zeros(len(labels), bool)
    for place, column in enumerate(grid.cells.columns):
        if place != date_place:
            has_values |= np.asarray(column.is_valid()) if column.null_count else True
    dated = look_like_dates(labels)
    data = dated & has_values
    # Above the header, a date belongs to a title or to the details of the export.
    early = np.flatnonzero(data[: matches(labels[:_SAMPLE_ROWS], DATE_NAME).argmax()])
    if not any(row.has_numbers for row in _rows(grid, early, date_place)):
        data[early] = False
    places = np.flatnonzero(~data & (has_values | (np.asarray(labels.is_valid()) & ~dated)))
    data = np.flatnonzero(data)
    gaps = defaultdict(list)
    for gap, row in zip(data.searchsorted(places), _rows(grid, places, date_place), strict=True):
        if not row.width and re.match(DATE_AND_VALUES, row.label):
            raise InputError(
                f"line {row.line} ({row.label[:60]!r}) does not part its cells as the other "
                "lines do; use one separator throughout."
            )
        if row.text:
            gaps[int(gap)].append(row)
    return data, gaps


def _summaries(rows: list[Row]) -> list[Row]:
    """The labelled rows of figures, such as totals, below a table."""
    figures = [row for row in rows if row.has_numbers]
    for row in figures:
        if not (row.label or row.text)[0].isalpha() and not row.text.startswith(("#", "©", "*")):
            raise row.undated()
    return figures


def find_blocks(grid: Grid) -> list[Block]:
    """The tables of a grid: runs of dated rows, each under its header."""
    depth = _SAMPLE_ROWS if grid.cells.num_columns < 300 else _SAMPLE_ROWS // 6
    head = [whole(column) for column in grid.cells[:depth].columns]
    if (date_place := find_date_column(head)) is None:
        return []
    data, gaps = _sort_rows(grid, date_place)
    if not len(data):
        return []
    starts = sorted({0, *gaps} - {len(data)})
    blocks: list[Block] = []
    for start, rows in zip(starts, np.split(data, starts[1:]), strict=True):
        between = gaps[start]
        if blocks:
            between = [row for row in between if not re.match(r"# ?[^A-Z\d]|# ", row.text)]
        header = read_header(between)
        if not blocks and header is None:
            raise InputError(
                f"line {grid.lines[rows[0]]} has data but no names above it; add a first line "
                "such as 'Date,AAPL,MSFT'."
            )
        if header is None or (blocks and _continues(blocks[-1], header, between)):
            blocks[-1].rows.append(rows)
            continue
        if blocks:
            blocks[-1].summaries = _summaries(header.above)
        own = [
            row.text for row in header.above[-1:] if between[len(header.above)].line - row.line < 3
        ]
        title = ": ".join(filter(None, [grid.title, *own]))
        notes = blocks[0].notes if blocks else header.above
        blocks.append(Block(grid, date_place, title, header, [rows], notes, []))
    blocks[-1].summaries = _summaries(gaps[len(data)])
    return blocks


def _continues(block: Block, header: Header, between: list[Row]) -> bool:
    """Whether a header inside a table only repeats its names, as after two files are pasted."""
    repeats = header.names == block.header.names
    if repeats and [row.text for row in header.above] in ([], [r.text for r in block.header.above]):
        return True
    first = between[len(header.above)]
    set_apart = header.above or first.line > block.grid.lines[block.rows[-1][-1]] + 1
    if (
        not repeats
        and not first.names_dates
        and (first.has_numbers or first.label or not set_apart)
    ):
        raise first.undated()
    return False
