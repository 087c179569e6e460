"""From a section's cells to a DataFrame, whether the table is wide or long."""

import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesfin.data.prices import is_close, is_return, plain
from bayesfin.data.reading.cells import Column, Section, matches
from bayesfin.data.reading.dates import ANY_DATE, CLOCK, YEAR, read_dates
from bayesfin.data.reading.identifiers import holds_codes, is_named_as_codes, ticker_column
from bayesfin.data.reading.numbers import are_numbers, blank_missing, read_numbers
from bayesfin.errors import DataWarning, InputError
from bayesfin.labels import listing, require_unique, when

MAX_CELLS = 250_000_000
# The headings of the parts of a date, as `plain` spells them.
_DATE_PARTS = {
    word: part
    for part, words in {
        "year": "year yr yyyy jahr ano annee 年",
        "quarter": "quarter qtr q quartal trimestre",
        "month": "month mon mo mth mm m monat mes mois mese 月",
        "day": "day dd d tag dia jour giorno 日",
    }.items()
    for word in words.split()
}


def _is_text(column: Column) -> bool:
    """Whether a column holds words or dates and not one number."""
    if not pa.types.is_string(column.cells.type) or not (first := column.cells.drop_null()[:20]):
        return False
    # Both tests only spare a column of numbers the work below.
    if re.fullmatch(r" *-?\d+[.,]?\d*", first[0].as_py()) or are_numbers(first).any():
        return False
    cells = blank_missing(column.cells.unique()).drop_null()
    words = matches(cells, r"^[^\d#=]*\pL") & ~matches(cells, r"^[#=]|\d[.,]\d|(?i)^-?inf$")
    return bool((words | matches(cells, ANY_DATE)).any() and not are_numbers(cells).any())


def _is_filler(column: Column, place: int) -> bool:
    """Whether a column without a name is empty, or only numbers the rows."""
    cells = blank_missing(column.cells.cast(pa.string()))
    if cells.null_count == len(cells):
        return True
    if place == 0 and matches(cells, r"^\d{1,9}$").all():
        numbers = np.asarray(cells.cast(pa.int64()))
        return bool(numbers.min() <= 1 and len(np.unique(numbers)) == len(numbers))
    return False


def _named_columns(section: Section) -> list[Column]:
    columns = []
    for place, column in enumerate(section.columns):
        if column.name not in ("", "Unnamed: 0"):
            columns.append(column)
        elif not _is_filler(column, place):
            raise column.fault(
                np.argmax(blank_missing(column.cells.cast(pa.string())).is_valid()),
                "stands under no name; name the column, or quote numbers that hold the separator.",
            )
    require_unique(pd.Index([column.name for column in columns]), "the header")
    return columns


def _with_time(dates: Column, columns: list[Column]) -> tuple[Column, list[Column]]:
    """Join a column of times of day to the dates."""
    for column in columns[:2]:
        if pa.types.is_string(column.cells.type) and matches(column.cells[:1], f"^ ?{CLOCK}$")[0]:
            cells = pc.binary_join_element_wise(dates.cells, column.cells, " ")
            return Column(dates.name, cells, dates.lines), [c for c in columns if c is not column]
    return dates, columns


def _with_month(dates: Column, columns: list[Column]) -> tuple[Column, list[Column]]:
    """Join columns of months, quarters and days to a column of years."""
    found = {_DATE_PARTS.get(plain(column.name)): column for column in columns[:4][::-1]}
    keys = ["month", "day"] if "month" in found else ["quarter"]
    parts = [found[key] for key in keys if key in found]
    if not parts:
        return dates, columns
    years, *texts = (
        pc.replace_substring_regex(part.cells.cast(pa.string()), r"^\s+|(\.0+)?\s*$", "")
        for part in [dates, *parts]
    )
    if not matches(years, YEAR).all():
        return dates, columns
    if not matches(texts[0][:1], r"^(\d\d?|[Qq]\d|\pL{3,}\.?)$")[0]:  # M is also a ticker
        return dates, columns
    if keys == ["quarter"]:
        texts = [pc.replace_substring_regex(texts[0], r"^(\d)$", r"Q\1")]
    cells = pc.binary_join_element_wise(years, *texts, " ")
    name = " and ".join(column.name for column in [dates, *parts])
    return Column(name, cells, dates.lines), [c for c in columns if c not in parts]


def _repeats_the_dates(column: Column, dates: pd.DatetimeIndex) -> bool:
    """Whether a column such as "Year" only holds a part of each date."""
    if (part := _DATE_PARTS.get(plain(column.name))) is None or column.name in ("M", "D", "Q"):
        return False
    return column.cells.cast(pa.string()).equals(pa.array(getattr(dates, part)).cast(pa.string()))


def _without_letters(column: Column) -> Column:
    """Research databases give the reason for a missing return as one letter."""
    if not is_return(column.name) or not pa.types.is_string(column.cells.type):
        return column
    return replace(column, cells=pc.if_else(matches(column.cells, r"^[A-Z]$"), None, column.cells))


def _refuse_repeats(
    keys: np.ndarray, dates: pd.DatetimeIndex, lines: np.ndarray, tickers: Column | None
) -> None:
    if (repeated := pd.Index(keys).duplicated()).any():
        second = repeated.argmax()
        first = (keys == keys[second]).argmax()
        whose = f" for {tickers.cells[second].as_py()!r}" if tickers else ""
        raise InputError(
            f"the date {when(dates[second])} occurs twice{whose}, on lines {lines[first]} and "
            f"{lines[second]}; keep one of them."
        )


def _widen(
    values: np.ndarray, dates: pd.DatetimeIndex, fields: list[str], tickers: Column
) -> tuple[pd.DataFrame, list[str]]:
    """A long table as a column for each field and ticker, and the tickers."""
    coded = tickers.cells.dictionary_encode(null_encoding="encode")
    labels = pc.utf8_trim_whitespace(coded.dictionary.cast(pa.string())).fill_null("")
    places, names = pd.factorize(labels.to_pandas())
    owners = places[coded.indices]
    if "" in names:
        raise tickers.fault((owners == names.get_loc("")).argmax(), "names no asset; fill it in.")
    rows, days = pd.factorize(dates)
    if (size := len(days) * len(names) * len(fields)) > MAX_CELLS:
        raise InputError(
            f"{len(days):,} dates by {len(names):,} assets make {size:,} values, past the limit "
            f"of {MAX_CELLS:,}; keep fewer in the file."
        )
    if np.bincount(keys := owners * len(days) + rows).max() > 1:
        _refuse_repeats(keys, dates, tickers.lines, tickers)
    wide = np.full((len(fields), len(names) * len(days)), np.nan)
    wide[:, keys] = values
    columns = [f"{field} {name}" for field in fields for name in names]
    # One asset's quotes keep their names, as they would without the column of tickers.
    quotes = len(names) == 1 and (len(fields) > 1 or is_close(fields[0]))
    short = fields if quotes else list(names) if len(fields) == 1 else columns
    return pd.DataFrame(wide.reshape(-1, len(days)).T, days, short, copy=False), list(names)


def build_frame(section: Section, dayfirst: bool | None, decimal: str | None) -> pd.DataFrame:
    """Read a section's dates and numbers."""
    date_column, columns = _with_time(*_with_month(section.dates, _named_columns(section)))
    dates = read_dates(date_column, dayfirst)
    columns = [_without_letters(c) for c in columns if not _repeats_the_dates(c, dates)]
    texts = [column for column in columns if _is_text(column) or holds_codes(column)]
    tickers = ticker_column(columns, texts, dates)
    if tickers:
        texts = [column for column in columns if column in texts or is_named_as_codes(column)]
    unused = [column.name for column in texts if column is not tickers]
    columns = [column for column in columns if column is not tickers and column.name not in unused]
    if not columns:
        names = [column.name for column in section.columns if column.name]
        raise InputError(
            f"no column holds values; beside the dates there is only {listing(names)}."
        )

    english = section.separator == "," and not matches(date_column.cells[:1], r"^\s*\d+\.\d+\.")[0]
    values, percent = read_numbers(columns, decimal, english)
    if section.missing_codes:
        values[np.isin(values, section.missing_codes)] = np.nan
    fields, ticker = [column.name for column in columns], section.ticker
    filled = ~np.isnan(values).all(axis=0)
    if not filled.any():
        raise InputError(f"every value of {listing(fields)} is missing; export the data again.")
    if tickers:
        frame, assets = _widen(values, dates, fields, tickers)
        frame, ticker = frame.dropna(how="all"), assets[0] if len(assets) == 1 else None
        percent = [flag for flag in percent for _ in assets]
    else:
        frame = pd.DataFrame(values.T, dates, fields, copy=False)
        frame = frame if filled.all() else frame[filled]
        if frame.index.has_duplicates:
            _refuse_repeats(frame.index.to_numpy(), frame.index, date_column.lines[filled], None)
    if unused:
        message = f"Left out {listing(unused)}: the cells hold text or codes."
        warnings.warn(message, DataWarning, stacklevel=2)
    frame = frame.sort_index().rename_axis("date")
    frame.attrs = {"percent": list(frame.columns[percent])} | ({"ticker": ticker} if ticker else {})
    if tickers and len(fields) > 1:
        frame.attrs["fields"] = fields
    return frame
