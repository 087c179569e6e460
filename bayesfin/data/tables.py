"""Whatever a user passes as a table, turned into floats with clean labels."""

import datetime
from typing import Any

import numpy as np
import pandas as pd

from bayesfin import limits
from bayesfin.errors import InputError
from bayesfin.labels import listing, require_count, require_unique, when

# Names the index of what came with no labels, so that it is never matched with another's labels.
POSITION = "position"


def as_table(data: Any, what: str, *, most_columns: int = limits.ASSETS) -> pd.DataFrame:
    """Copy a Series, DataFrame or array into a float DataFrame, oldest date first.

    An unnamed Series gets `what` as its column name; an array gets positions as labels.
    """
    frame = _as_frame(data, what)
    if frame.empty:
        raise InputError(f"{what} is empty; it needs at least one date and one column.")
    require_count(len(frame), f"The number of dates in {what}", most=limits.DATES)
    require_count(frame.shape[1], f"The number of columns in {what}", most=most_columns)
    columns = _plain_labels(frame.columns)
    require_unique(columns, what)
    table = pd.DataFrame(_floats(frame, what), _clean_index(frame.index, what), columns)
    if not isinstance(data, pd.DataFrame | pd.Series) and isinstance(frame.index, pd.RangeIndex):
        table.index.name = POSITION
    if table.index.has_duplicates:
        repeated = table.index[table.index.duplicated()][0]
        raise InputError(f"{what} has {when(repeated)} more than once; keep one row for each date.")
    if has_dates(table):
        table = table.sort_index()
    refuse_cells(np.isinf(table), what, "is infinite", "correct it, or mark it as missing with NaN")
    return table


def has_dates(table: pd.DataFrame | pd.Series) -> bool:
    """Tell whether rows are labelled by date."""
    return isinstance(table.index, pd.DatetimeIndex)


def refuse_cells(bad: pd.DataFrame, what: str, fault: str, remedy: str) -> None:
    """Raise for the first cell that is marked bad, naming its column and date."""
    marks = bad.to_numpy()
    if marks.any():
        row, column = np.unravel_index(marks.argmax(), marks.shape)
        others = f" (and {marks.sum() - 1} more)" if marks.sum() > 1 else ""
        raise InputError(
            f"{what}: {listing([bad.columns[column]])} {fault} on "
            f"{when(bad.index[row])}{others}; {remedy}."
        )


def trim(table: pd.DataFrame, what: str) -> pd.DataFrame:
    """Drop empty rows from both ends, such as the one that `pct_change` leaves."""
    present = ~np.isnan(table.to_numpy())
    if len(empty := table.columns[~present.any(axis=0)]):
        raise InputError(f"{what} has no values for {listing(empty)}; drop the column.")
    rows = np.flatnonzero(present.any(axis=1))
    return table.iloc[rows[0] : rows[-1] + 1]


def require_dates(count: int, needed: int, model: str) -> None:
    """Refuse a sample that is too short."""
    if count < needed:
        raise InputError(f"{model} needs at least {needed} dates with data, and got {count}.")


def require_variation(table: pd.DataFrame, what: str) -> None:
    """Refuse a constant column."""
    values = table.to_numpy()
    least, most = (x.reduce(values, initial=np.nan) for x in (np.fmin, np.fmax))
    if len(constant := table.columns[most - least <= 1e-12 * np.maximum(most, -least)]):
        raise InputError(
            f"{what}: {listing(constant)} is constant, so there is no variance to estimate; "
            "drop the column."
        )


def require_distinct(table: pd.DataFrame, what: str) -> None:
    """Refuse a column that copies another, up to a shift and a scale."""
    if len(table) < 5 or table.shape[1] == 1:  # so few values can agree by chance
        return
    standard = ((table - table.mean()) / table.std()).fillna(0.0).to_numpy()
    # Copies have the same projection on any direction, which finds them without every pair.
    probe = np.abs(np.cos(np.arange(len(table)) ** 2.0) @ standard)
    order = np.argsort(probe, kind="stable")
    for rank in np.flatnonzero(np.diff(probe[order]) < 1e-6):
        pair = np.sort(order[rank : rank + 2])
        first, second = standard[:, pair].T
        if min(np.abs(first - second).max(), np.abs(first + second).max()) < 1e-7:
            raise InputError(
                f"{what}: {listing(table.columns[pair])} are copies of each other; drop one."
            )


def _as_frame(data: Any, what: str) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame(what if data.name is None else data.name)
    if isinstance(data, np.ndarray | list | tuple | dict):
        try:
            return pd.DataFrame(data)
        except ValueError as error:
            raise InputError(f"{what} is not a table of dates by columns: {error}.") from None
    raise InputError(
        f"{what} must be a pandas Series, a DataFrame or a NumPy array, not a "
        f"{type(data).__name__}. To read a file, use bayesfin.read_table."
    )


def _floats(frame: pd.DataFrame, what: str) -> np.ndarray:
    numeric = np.array([dtype.kind in "biuf" for dtype in frame.dtypes])
    for position in np.flatnonzero(~numeric):
        column = frame.iloc[:, position].dropna()
        if column.dtype.kind in "mMc" or pd.to_numeric(column, errors="coerce").hasnans:
            raise InputError(
                f"{what}: {listing([frame.columns[position]])} does not hold numbers. Make dates "
                "the index, and drop other text; bayesfin.read_table does this for a file."
            )
    if not numeric.all():
        frame = frame.apply(pd.to_numeric)
    return np.array(frame.to_numpy(dtype=float, na_value=np.nan), order="C")


def _plain_labels(labels: pd.Index) -> pd.Index:
    """Keep whole numbers and text, the two kinds of label that a stored fit can hold."""
    if labels.inferred_type == "integer":
        return pd.Index(labels.tolist())
    return pd.Index([" ".join(map(str, x)) if isinstance(x, tuple) else str(x) for x in labels])


def _clean_index(index: pd.Index, what: str) -> pd.Index:
    if isinstance(index, pd.MultiIndex):
        raise InputError(f"{what} has several index levels; unstack it to one row for each date.")
    if index.hasnans:
        raise InputError(f"{what} has a row with no date, at position {index.isna().argmax()}.")
    if isinstance(index, pd.PeriodIndex):
        ends = index.end_time
        long = ends[0] - index.start_time[0] > pd.Timedelta(hours=23)
        index = ends.normalize() if long else index.start_time
    elif isinstance(index[0], datetime.date) and not isinstance(index, pd.DatetimeIndex):
        index = pd.DatetimeIndex([pd.Timestamp(date).tz_localize(None) for date in index])
    elif index.inferred_type == "string":
        index = _dates_from_text(index, what)
    if not isinstance(index, pd.DatetimeIndex):
        return _plain_labels(index)
    return pd.DatetimeIndex(_local(index).to_numpy(), name="date").as_unit("ns")


def _local(dates: pd.DatetimeIndex) -> pd.DatetimeIndex:
    local = dates.tz_localize(None)
    if local.has_duplicates and not dates.has_duplicates:
        # An hour repeats when the clocks go back, so stay on the first date's offset.
        return dates.tz_convert(None) + dates.min().utcoffset()
    return local


def _dates_from_text(index: pd.Index, what: str) -> pd.Index:
    if not index.str.match(r"\s*(\d{1,4}[-/. ]\w+|\d{6}(\d\d)?$|\w{3,}\.? \d{1,2},? \d{4})").all():
        return index  # names, such as those of firms in a cross-section
    try:
        without_offset = index.str.replace(r"(?<=\d\d:\d\d:\d\d)(Z|[-+]\d\d:\d\d)$", "", regex=True)
        return pd.to_datetime(without_offset, format="ISO8601")
    except ValueError:
        raise InputError(
            f"{what} has dates as text, such as {index[0]!r}, whose order is unknown; convert "
            "them with pandas.to_datetime, or read the file with bayesfin.read_table."
        ) from None
