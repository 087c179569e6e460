"""Finding the date column, and reading it under one format."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesfin.data.reading.cells import Column, matches
from bayesfin.labels import when

NO_DATES = (
    "found no rows with a date and a value. Give a table with a column or a row of dates such "
    "as 2024-01-31 (named 'Date' if they are years or serial numbers), and with commas, "
    "semicolons or tabs between the columns."
)
DATE_NAME = (
    r"(?i)^\W*(\w+[ _])?(dates?|datetime|time|timestamp|day|week|month|quarter|year|period|yyyy\w*"
    r"|yr|caldt|data|datum|dato|fecha|tarih|jahr|año|année|дата|日付|日期|날짜)"
    r"([ _]\(.*|[ _]utc)?\W*$"
)
CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?"
_ZONE = r" ?(?:Z|UTC|[A-Z]{1,3}T)?(?:[-+]\d\d(?::?\d\d)?)?"
_DAY_AND_TIME = rf"(?s)^(?P<day>.*?)(?:(?:T|,? +)(?P<time>{CLOCK}){_ZONE})?$"
_GAP = r"[-/., 年月日]+"
_YEAR = r"(1[6-9]|2[01])\d\d"
_MONTH = r"(0[1-9]|1[0-2])"
_IN_DIGITS = (
    rf"\d{{1,4}}(-\d\d?-|/\d\d?/|\. ?\d\d?\. ?|年\d\d?月)\d{{1,4}}[.日]?|{_YEAR}{_MONTH}([0-3]\d)?"
    rf"|{_YEAR}([-/:年]|[- :]?[MmQq])\d\d?月?|(\d\d?[-/]|[Qq]\d[- /]?){_YEAR}"
)
_IN_WORDS = (
    rf"(\pL+, )?(\d{{1,4}}(st|nd|rd|th)?({_GAP})?\pL{{3,}}({_GAP})?|\pL{{3,}}{_GAP}"
    rf"(\d\d?(st|nd|rd|th)?{_GAP})?)\d{{2,4}}"
)
# These could as well be prices, so they count only under a name that says "date".
_COUNTS = rf"({_YEAR}|\d{{5}})(\.0+)?|\d{{9,10}}|\d{{12,13}}|\d\d\.{_YEAR}"
# A year and its month as one number, in text or in a workbook. 1871.1 is October.
_YEAR_DOT_MONTH = rf"{_YEAR}([.,]({_MONTH}|1)|{_MONTH}e-2|1e-1)"


def _whole_cell(shape: str) -> str:
    return rf"^\s*({shape})((T|,? +){CLOCK}[ \w:+-]*)?\s*$"


ANY_DATE = _whole_cell(f"{_IN_DIGITS}|{_IN_WORDS}|{_COUNTS}|{_YEAR_DOT_MONTH}")
PLAIN_DATE = _whole_cell(f"{_IN_DIGITS}|{_IN_WORDS}")  # whatever its column is called
YEAR = rf"^\s*{_YEAR}\s*$"
# A whole row in one cell, because it uses another separator than the rest.
DATE_AND_VALUES = rf"({_IN_DIGITS})([T ]{CLOCK}\S*?)?([;|,] ?| )[-+$(]?\d[^A-Za-z]*$"

# Each format, with the period whose last day it stands for.
_FORMATS = dict.fromkeys(["%Y %m %d", "%Y%m%d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"], "")
_FORMATS |= dict.fromkeys(["%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"], "")
_FORMATS |= dict.fromkeys(["%Y%m", "%Y %m", "%Y m %m", "%m %Y", "%b %Y", "%Y %b", "%b %y"], "M")
_FORMATS |= {"%Y": "Y"}
# strptime lets a field have one digit, and would read 2011 as January of the year 201.
_DIGITS = {"%Y%m%d": 8, "%Y%m": 6, "%Y": 4}
# Digits, unit and origin of Excel's serial numbers and of Unix time.
_COUNTERS = [(r"\d{5}( 0+)?", "D", "1899-12-30"), (r"\d{9,10}", "s", "unix")]
_COUNTERS += [(r"\d{12,13}", "ms", "unix")]
_EDGE = 100  # rows at either end of a file, where titles and footers lie
_ENGLISH = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_LANGUAGES = "en de de_AT fr es it pt nl sv da nb fi pl cs hu ro tr ru uk el id".split()  # noqa: SIM905


def find_date_column(columns: list[pa.Array]) -> int | None:
    """The place of the dates among the first cells of each column, names included."""
    if not columns or not len(columns[0]):
        return None
    has_dates = matches(pa.concat_arrays(columns), ANY_DATE).reshape(len(columns), -1).any(1)
    if not len(places := np.flatnonzero(has_dates)):
        return None
    cells = pa.concat_arrays([columns[place] for place in places])

    def found(pattern: str) -> np.ndarray:
        return matches(cells, pattern).reshape(len(places), -1)

    filled, dated = found(r"\S"), found(ANY_DATE)
    # A lone date in a column of something else is a name, or a note above the table.
    share = dated.sum(1) / ((dated.cumsum(1) > 0) & found(r"\d")).sum(1)
    named = found(DATE_NAME).any(1)
    counts = found(_whole_cell(_IN_DIGITS)).sum(1) + 0.9 * found(_whole_cell(_IN_WORDS)).sum(1)
    years = found(YEAR)[0]
    if (
        places[0] == 0 and years.any() and not filled[0, years.argmax() - 1]
    ):  # under an empty corner cell
        counts[0] += years.sum()
    # Between two named columns, whole dates come before their years.
    scores = np.where(named, 2 * dated.sum(1) + (counts > 0), counts * share * (share >= 0.5))
    return int(places[scores.argmax()]) if scores.any() else None


def _iso_dates(cells: pa.Array) -> pa.Array | None:
    """The quick reading of ISO dates, the usual kind; None if any cell is something else."""
    with suppress(pa.ArrowInvalid):
        cells[:1].cast(pa.timestamp("us"))  # a cast that fails is slow, so try one first
        return cells.cast(pa.timestamp("us"))
    return None


def look_like_dates(cells: pa.Array) -> np.ndarray:
    """Which cells have the shape of a date, valid or not."""
    if len(cells) > 3 * _EDGE and (middle := _iso_dates(cells[_EDGE:-_EDGE])) is not None:
        first, last = matches(cells[:_EDGE], ANY_DATE), matches(cells[-_EDGE:], ANY_DATE)
        return np.concatenate([first, middle.is_valid(), last])
    coded = cells.dictionary_encode(null_encoding="encode")
    return matches(coded.dictionary, ANY_DATE)[coded.indices]


def _english_months(words: set[str]) -> dict[str, str]:
    """Month names in the language that knows most of them."""
    if words <= {*_ENGLISH}:
        return {}
    from babel.dates import get_month_names

    best: dict[str, str] = {}
    for language in _LANGUAGES:
        names = {
            (name.casefold().rstrip("."), _ENGLISH[number - 1])
            for context in ("format", "stand-alone")
            for width in ("wide", "abbreviated")
            for number, name in get_month_names(width, context, language).items()
        } | {("mrz", "mar")}  # Windows' German abbreviation
        fits = {word: {month for name, month in names if name.startswith(word)} for word in words}
        known = {word: months.pop() for word, months in fits.items() if len(months) == 1}
        best = max(best, known, key=len)
        if len(best) == len(words):
            break
    return best


def _tokens(days: pd.Index) -> pd.Index:
    """Dates as fields parted by one space, with months in English and quarters as months."""
    if days.str.fullmatch(_YEAR_DOT_MONTH).all():
        digits = days.str.replace(r"[.,]|e-\d", "", regex=True)
        return digits.str.ljust(6, "0")
    days = days.str.replace(r"^(\d{4})\.0+$", r"\1", regex=True)
    days = days.str.casefold().str.replace(r"^[^\d,]+, |(?<=\d)(st|nd|rd|th)\b", "", regex=True)
    days = pd.Index([" ".join(re.findall(r"\d+|[^\W\d年月日]+", day)) for day in days], dtype=str)
    days = days.str.replace(r"^q (\d) (\d+)$", r"\2 q \1", regex=True)
    days = days.str.replace(r"q ([1-4])$", lambda quarter: str(3 * int(quarter[1])), regex=True)
    months = _english_months({word for day in days for word in re.findall(r"[^\d ]{3,}", day)})
    return days.str.replace(r"[^\d ]{3,}", lambda word: months.get(word[0], word[0]), regex=True)


def _read(days: pd.Index, form: str) -> pd.DatetimeIndex:
    if form in _DIGITS:
        days = days.where(days.str.len() == _DIGITS[form])
    dates = pd.to_datetime(days, format=form, errors="coerce")
    if "%y" in form:  # prices lie in the past
        dates = dates.where(dates.year <= pd.Timestamp.now().year, dates - pd.DateOffset(years=100))
    if period := _FORMATS.get(form):
        dates = dates.to_period(period).to_timestamp(how="end").normalize()
    return dates.where((dates.year >= 1600) & (dates.year < 2200))


def _readings(days: pd.Index, dayfirst: bool | None) -> dict[str, pd.DatetimeIndex]:
    """The dates under each format that fits any of the first few."""
    barred = {None: "none", True: "%m %d", False: "%d %m"}[dayfirst]
    forms = [form for form in _FORMATS if not form.startswith(barred)]
    readings = {form: _read(days, form) for form in forms if _read(days[:20], form).notna().any()}
    for digits, unit, origin in _COUNTERS:
        if (fits := days.str.fullmatch(digits)).any():
            counts = pd.to_numeric(days.where(fits).str.replace(" ", "."))
            readings[unit] = pd.to_datetime(counts, unit=unit, origin=origin)
    return readings


def _read_days(column: Column, texts: pd.Series, dayfirst: bool | None) -> pd.DatetimeIndex:
    codes, distinct = pd.factorize(texts)
    days = _tokens(distinct)
    readings = _readings(days, dayfirst) or {"": pd.DatetimeIndex([pd.NaT] * len(days))}
    form = min(readings, key=lambda form: readings[form].isna().sum())
    dates = readings[form]
    if dates.hasnans:
        order = "" if dayfirst is None else f" with the {'day' if dayfirst else 'month'} first"
        problem = f"is not a date{order} in the form of the rest of the column; correct it."
        raise column.fault(dates.isna()[codes].argmax(), problem)
    options = "dayfirst=True (--dayfirst) or dayfirst=False (--monthfirst)"
    for rival in readings.values():
        if not rival.hasnans and (differs := (rival != dates)[codes]).any():
            row = differs.argmax()
            both = f"{when(dates[codes[row]])} or {when(rival[codes[row]])}"
            raise column.fault(row, f"may be {both}, and no date settles it; give {options}.")
    if "%y" in form:
        if (leaps := abs(np.diff(dates.year)) > 60).any():
            row = (codes == leaps.argmax() + 1).argmax()
            raise column.fault(row, "may lie in either century; write years with four digits.")
        rival = _read(days, "%y %m %d")
        if dayfirst is None and not rival.hasnans and np.ptp(rival) < np.ptp(dates):
            remedy = f"write years with four digits or, if the year is last, give {options}."
            raise column.fault(0, f"may begin or end with its year; {remedy}")
    return dates[codes]


def read_dates(column: Column, dayfirst: bool | None) -> pd.DatetimeIndex:
    """Read every cell under one format. A time is the local time, without its offset."""
    if column.cells.null_count:
        raise column.fault(np.argmax(column.cells.is_null()), "is not a date; fill it in.")
    if (iso := _iso_dates(column.cells)) is not None:
        return pd.DatetimeIndex(np.asarray(iso))
    codes, distinct = pd.factorize(pc.utf8_trim_whitespace(column.cells).to_pandas())
    parts = pc.extract_regex(pa.array(distinct), _DAY_AND_TIME)
    dates = _read_days(column, parts.field("day").take(codes).to_pandas(), dayfirst)
    clocks, distinct = pd.factorize(parts.field("time").to_pandas())
    times = pd.to_datetime("1970-01-01 " + distinct, format="mixed", errors="coerce")[clocks[codes]]
    if times.hasnans:
        raise column.fault(times.isna().argmax(), "has no valid time of day; correct it.")
    return (dates + (times - pd.Timestamp(0))).as_unit("us")
