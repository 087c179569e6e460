"""Column names, from the one or more rows above a table's first date."""

import re
from dataclasses import dataclass
from itertools import takewhile

import pyarrow as pa

from bayesfin.data.prices import is_close, plain
from bayesfin.data.reading.cells import matches
from bayesfin.data.reading.dates import ANY_DATE, DATE_NAME
from bayesfin.data.reading.identifiers import TICKER_NAMES
from bayesfin.data.reading.numbers import are_numbers
from bayesfin.errors import InputError


@dataclass(frozen=True)
class Row:
    """A row without a date: a title, a header, a note, or data whose date is damaged."""

    line: int
    label: str  # the cell in the date column
    cells: list[str]  # the others

    @property
    def text(self) -> str:
        return " ".join(filter(None, [self.label, *self.cells]))

    @property
    def width(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def has_numbers(self) -> bool:
        return bool(are_numbers(pa.array(self.cells, pa.string())).any())

    @property
    def names_dates(self) -> bool:
        return bool(re.match(DATE_NAME, self.label))

    def undated(self) -> InputError:
        """The error for a row of values with no date."""
        return InputError(
            f"line {self.line} has values, but {self.label[:60]!r} in the date column is not a "
            "date; correct the date or delete the line."
        )


@dataclass(frozen=True)
class Header:
    """A table's names, and the rows above them."""

    date_name: str
    names: list[str]
    ticker: str | None
    above: list[Row]


def join_levels(levels: list[list[str]]) -> tuple[list[str], str | None]:
    """One name per column from several rows of names, and the ticker if they all share one."""
    ticker = None
    if len(levels) == 2:
        for shared, fields in (levels[::-1], levels):
            if len(set(shared) - {""}) == 1 and any(map(is_close, fields)):
                levels, ticker = [fields], max(shared)
                break
    return [" ".join(filter(None, parts)) for parts in zip(*levels, strict=True)], ticker


def _spread(groups: list[str], names: list[str]) -> list[str]:
    """A merged cell holds its text in the first of its columns."""
    filled = list(groups)
    for place in range(1, len(filled)):
        filled[place] = filled[place] or filled[place - 1]
    return [group if name else "" for group, name in zip(filled, names, strict=True)]


def _heads(row: Row, lowest: Row) -> bool:
    """Whether a row names the columns, unlike "Export date,2024-01-31" further up."""
    return (
        row.names_dates
        and lowest.line - row.line < 3
        and row.width >= lowest.width
        and (row is lowest or not matches(pa.array(row.cells[:1]), ANY_DATE).any())
    )


def read_header(rows: list[Row]) -> Header | None:
    """Find the names among the rows above a table; None if no row could hold them."""
    wide = [place for place, row in enumerate(rows) if any(row.cells)]
    if not wide:
        return None
    last = next((place for place in wide[::-1] if _heads(rows[place], rows[wide[-1]])), None)
    # pandas writes several levels of names, and the date column's name on a line of its own.
    stacked = wide[-1] < len(rows) - 1 and rows[-1].names_dates
    if last is None or stacked:
        last = wide[-1]
        # Units, or a damaged first row of data, lie below the names.
        while (
            not stacked
            and last - 1 in wide
            and rows[last - 1].line == rows[last].line - 1
            and (rows[last].has_numbers or (rows[last - 1].label and not rows[last].label))
            and rows[last - 1].width >= rows[last].width
            and plain(rows[last].label) not in TICKER_NAMES
        ):
            last -= 1
    main, below = rows[last], [rows[place] for place in wide if place > last]
    for row in below:
        if row.has_numbers and plain(row.label) not in TICKER_NAMES:
            raise row.undated()
    if main.has_numbers and re.search(r"\d", main.label):
        raise main.undated()

    def adjoins(place: int) -> bool:
        return place in wide and rows[place].line == main.line - (last - place)

    above = [rows[place] for place in takewhile(adjoins, range(last - 1, -1, -1))]
    levels = [main.cells]
    levels += [row.cells for row in below if plain(row.label) in TICKER_NAMES]
    # Further rows are groups or units, and join the names only to tell them apart.
    spare = [row for row in below if row.cells not in levels] + above
    for row in spare:
        names = [parts for parts in zip(*levels, strict=True) if any(parts)]
        is_level = stacked and all(map(bool, row.cells[: len(names)])) and len(levels) == 1
        if is_level or len(set(names)) < len(names):
            if row.line < main.line:
                levels.insert(0, _spread(row.cells, main.cells))
                last -= 1
            else:
                levels.append(row.cells)
    return Header(rows[-1].label if stacked else main.label, *join_levels(levels), rows[:last])
