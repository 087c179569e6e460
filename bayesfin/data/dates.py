"""The frequency of a series, and the matching of several series by date."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from bayesfin.data.tables import POSITION, has_dates
from bayesfin.errors import InputError, report
from bayesfin.labels import when


@dataclass(frozen=True)
class Frequency:
    """How often a series is observed. Dates within one `period` count as the same date."""

    name: str
    per_year: float
    period: str | None


# The range of the usual step in days, for each frequency slower than daily.
_CALENDAR = {
    (6, 8): Frequency("weekly", 52, "W"),
    (13, 15): Frequency("fortnightly", 26, "W"),
    (27, 33): Frequency("monthly", 12, "M"),
    (88, 94): Frequency("quarterly", 4, "Q"),
    (179, 186): Frequency("half-yearly", 2, "M"),
    (362, 368): Frequency("annual", 1, "Y"),
}
_TRADING_DAYS = {5: 252, 6: 305, 7: 365}
_WEEK = 7
_LEAST_SHARE_OF_NEXT_DAYS = 0.25


def frequency(index: pd.Index) -> Frequency | None:
    """Read the frequency off the spacing of ascending dates; None where it has no one spacing."""
    if not isinstance(index, pd.DatetimeIndex) or len(index) < 2:
        return None
    steps = np.diff(index.to_numpy()) / np.timedelta64(1, "D")
    step = float(np.quantile(steps, 0.5, method="lower"))
    if np.mean(steps > max(2.5 * step, 6)) > 0.1:
        return None
    if step < 0.9:
        bars = float(np.median(index.normalize().value_counts()))
        return Frequency(f"{step * 1440:.4g}-minute", bars * _days_per_year(index), None)
    # The file of a thinly traded asset has no row for a day without a trade.
    if step < 1.1 or (step < 4 and np.mean(steps < 1.1) > _LEAST_SHARE_OF_NEXT_DAYS):
        return Frequency("daily", _days_per_year(index), "D")
    return next((f for (low, high), f in _CALENDAR.items() if low <= step <= high), None)


def resolve_periods_per_year(
    index: pd.Index, stated: float | None, rows: pd.Index | None = None
) -> float | None:
    """Take the stated periods per year, unless the dates contradict it; else those of the dates.

    `rows` are the dates as given, before those that are no periods were dropped.
    """
    found = frequency(index)
    if stated is None:
        return found.per_year if found else None
    if isinstance(stated, bool) or not isinstance(stated, Real) or not 0 < stated < np.inf:
        raise InputError(f"periods_per_year must be a positive number, not {stated!r}.")
    if found and found.period and not 0.6 < stated / found.per_year < 1 / 0.6:
        raise InputError(
            f"periods_per_year={stated:g} contradicts the dates, which are {found.name} "
            f"({found.per_year:g} a year); leave it out."
        )
    if found and rows is not None and min(len(rows) / len(index), stated / found.per_year) > 1.15:
        raise InputError(
            f"periods_per_year={stated:g} counts rows on which the market is closed, which are no "
            f"periods; leave it out to have {found.per_year:g}."
        )
    return float(stated)


def one_row_a_period(table: pd.DataFrame) -> pd.DataFrame:
    """Join the rows of a week or month that the columns stamp differently, under its last stamp.

    An outer join of calendar and business month ends gives such a table.
    """
    present = table.notna()
    if not has_dates(table) or present.all(axis=None):
        return table
    found = frequency(table.index[present[present.sum().idxmax()]])
    if found is None or found.period in (None, "D"):
        return table
    periods, used = table.index.to_period(found.period), present.any(axis=1).to_numpy()
    repeats = periods[used].duplicated(keep="last")
    if not repeats.any() or present.groupby(periods).sum().max(axis=None) > 1:
        return table
    dates = table.index[used]
    report(
        f"The columns stamp {repeats.sum():,} {found.name} periods differently, the first on "
        f"{when(dates[repeats][0])}; each period's rows are joined into one."
    )
    kept = table.index.isin(dates[~repeats]) | ~periods.isin(periods[used])
    return table.groupby(periods).transform("first")[kept]


def on_dates_of(main: pd.DataFrame, other: pd.DataFrame, names: tuple[str, str]) -> pd.DataFrame:
    """Give `other` the rows of `main`, matched by day, week or month; NaN where it has none."""
    if has_dates(main) != has_dates(other):
        dated, bare = names if has_dates(main) else names[::-1]
        raise InputError(
            f"{dated} has dates and {bare} has none; give both the same kind of index."
        )
    if not has_dates(main):
        _require_matching_rows(main.index, other.index, names)
        return other.reindex(main.index)
    ours, theirs = frequency(main.index), frequency(other.index)
    if ours and theirs and ours.name != theirs.name:
        raise InputError(
            f"{names[0]} is {ours.name} and {names[1]} is {theirs.name}; "
            "resample one so that both have the same frequency."
        )
    known = ours or theirs
    keys, other_keys = main.index, other.index
    if known and known.period:
        periods = keys.to_period(known.period), other_keys.to_period(known.period)
        if periods[0].is_unique and periods[1].is_unique:
            keys, other_keys = periods
    return other.set_axis(other_keys).reindex(keys).set_axis(main.index)


def _require_matching_rows(ours: pd.Index, theirs: pd.Index, names: tuple[str, str]) -> None:
    """Refuse undated rows that matching by label would pair wrongly."""
    if len(ours) != len(theirs) and all(x.equals(pd.RangeIndex(len(x))) for x in (ours, theirs)):
        raise InputError(
            f"{names[0]} has {len(ours)} rows and {names[1]} has {len(theirs)}, with no dates "
            "to match them by; give both dates, or the same length."
        )
    if (ours.name == POSITION) == (theirs.name == POSITION):
        return
    # Labels that are the positions differ from them only by empty rows trimmed off the ends.
    short, long = sorted([ours, theirs], key=len)
    counted = all(x.dtype.kind == "i" and (np.diff(x) == 1).all() for x in (short, long))
    if not counted or not short.isin(long).all():
        bare, labelled = names if ours.name == POSITION else names[::-1]
        raise InputError(
            f"{bare} has no labels, and the rows of {labelled} are not numbered from 0 in order; "
            "pass both as arrays, or give both the same index."
        )


def align(tables: dict[str, pd.DataFrame]) -> list[pd.DataFrame]:
    """Cut tables to the span that all cover, on the dates of the first; report a cut of the first.

    Gaps inside the span stay, as NaN.
    """
    (first, main), *others = tables.items()
    aligned = [main, *(on_dates_of(main, table, (first, name)) for name, table in others)]
    present = [main.notna().any(axis=1), *(table.notna().all(axis=1) for table in aligned[1:])]
    common = np.flatnonzero(np.logical_and.reduce(present))
    if not len(common):
        spans = "; ".join(f"{name}: {span(table.index)}" for name, table in tables.items())
        raise InputError(f"The series have no date in common ({spans}).")
    aligned = [table.iloc[common[0] : common[-1] + 1] for table in aligned]
    if len(aligned[0]) < len(main):
        report(
            f"{' and '.join(tables)} overlap only in part; using {span(aligned[0].index)} "
            f"({len(aligned[0])} of {len(main)} dates)."
        )
    return aligned


def span(index: pd.Index) -> str:
    """Spell the first and last date."""
    return f"{when(index[0])} to {when(index[-1])}"


def _days_per_year(index: pd.DatetimeIndex) -> int:
    counts = np.bincount(index.day_of_week, minlength=_WEEK)
    return _TRADING_DAYS[max(5, int(np.sum(counts > 0.4 * counts.max())))]
