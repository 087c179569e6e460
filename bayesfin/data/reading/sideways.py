"""Tables with dates across the top, and a row for each asset."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesfin.data.prices import plain
from bayesfin.data.reading.cells import Column, Grid, Section, matches, tidy_name, whole
from bayesfin.data.reading.dates import ANY_DATE, PLAIN_DATE, YEAR
from bayesfin.data.reading.identifiers import TICKER_NAMES
from bayesfin.errors import DataWarning, InputError
from bayesfin.labels import listing

_CORNER = 40  # the rows and columns in which the dates must start


def find_date_row(grid: Grid) -> int | None:
    """The row that holds the dates, unless they run down a column."""
    corner = grid.cells[:_CORNER].columns[:_CORNER]
    if len(corner) < 3 or not grid.cells.num_rows:
        return None
    cells = pa.concat_arrays([whole(column) for column in corner])

    def found(pattern: str) -> np.ndarray:
        return matches(cells, pattern).reshape(len(corner), -1).T

    dated, years, numbers = found(PLAIN_DATE), found(YEAR), found(r"\d")
    for row in map(int, np.flatnonzero(years.sum(axis=1) > 2)):
        texts = [corner[place][row].as_py() for place in np.flatnonzero(years[row])]
        dated[row] |= years[row] & (abs(np.diff([*map(int, texts)])) == 1).all()
    row = int(dated.sum(axis=1).argmax())
    below = numbers[row + 1 :][:, dated[row]].any(axis=1)
    if dated[row].sum() < 2 or not below.any():
        return None
    # Such a row may also be the period of an export, or head a table of contracts by expiry.
    down = dated[row + 1 :][below].mean(axis=0).max() > 0.5
    headed = (found(r"\S") & ~numbers)[row + 1 :][:, dated[row]].all(axis=1)[: below.argmax()].any()
    dates_below = found(ANY_DATE)[row + 1 :][below].all(axis=0).any()
    return None if down or (headed and dates_below) else row


def sideways_section(grid: Grid, row: int) -> Section:
    """Cut out the table under a row of dates, with each asset's row as a column."""
    cells = grid.cells[row:].to_pandas().set_axis(grid.lines[row:])
    heads = cells.iloc[0].fillna("").map(tidy_name)
    dated = matches(pa.array(heads, pa.string()), ANY_DATE)
    # A damaged date between others is refused later, as one.
    dated = np.maximum.accumulate(dated) & np.maximum.accumulate(dated[::-1])[::-1]
    values = cells.iloc[1:, dated]
    filled = values.notna().any(axis=1).to_numpy()
    needed = np.flatnonzero(dated)[-1] + 1
    if (short := filled & (grid.widths[row + 1 :] < needed)).any():
        raise InputError(
            f"line {values.index[short.argmax()]} has fewer cells than the {needed} of the row of "
            "dates; complete the line or delete it."
        )
    values, others = values[filled], cells.iloc[1:, ~dated][filled].dropna(axis=1, how="all")
    labels = others.loc[:, others.columns.isin(cells.columns[: dated.argmax()])]
    names, used = _names(labels.fillna("").map(tidy_name), heads)
    if len(beyond := [x for x in others.columns.difference(labels.columns) if not heads[x]]):
        raise InputError(
            f"line {others[beyond[0]].first_valid_index()} has more cells than there are dates; "
            "quote numbers that hold the separator."
        )
    if unused := [heads[place] for place in others.columns.difference(used) if heads[place]]:
        message = f"Left out the columns {listing(unused)}, which have no date."
        warnings.warn(message, DataWarning, stacklevel=2)
    count = dated.sum()
    columns = [
        Column(name, pa.array(texts, pa.string(), from_pandas=True), np.full(count, line))
        for name, line, texts in zip(names, values.index, values.to_numpy(), strict=True)
    ]
    dates = pa.array(heads[dated].tolist(), pa.string())
    lines = np.full(count, cells.index[0])
    return Section(Column("date", dates, lines), columns, separator=grid.separator)


def _names(labels: pd.DataFrame, heads: pd.Series) -> tuple[list[str], list[str]]:
    """Each row's name, from as few of the columns before the dates as tell the rows apart."""
    if labels.columns.empty:
        raise InputError("the dates run across the top, but the rows have no names; add them.")

    def preference(place: str) -> int:
        word = plain(heads[place])
        # A column with no heading may only number the rows.
        return TICKER_NAMES.index(word) if word in TICKER_NAMES else len(TICKER_NAMES) + (not word)

    places = sorted(labels.columns, key=preference)
    count = next(
        (n for n in range(1, len(places)) if not labels[places[:n]].duplicated().any()), None
    )
    used = places[:count]
    return [" ".join(filter(None, parts)) for parts in labels[used].to_numpy()], used
