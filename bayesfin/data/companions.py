"""Putting the tables that come with returns, such as factors and rates, on the same periods."""

import numpy as np
import pandas as pd

from bayesfin.data.dates import frequency, on_dates_of
from bayesfin.data.periods import compounded
from bayesfin.data.tables import has_dates
from bayesfin.errors import report
from bayesfin.labels import listing

# The arguments that hold returns, whose weekends count as the assets' own do.
TRADED = ("factors", "market")
_LONGEST_CLOSURE = 6  # days


def on_periods(
    other: pd.DataFrame, name: str, rows: pd.Index, kept: np.ndarray, kind: str, scale: float
) -> pd.DataFrame:
    """Compound the returns of a seven-day table into the `kept` ones of `rows`, if those are fewer.

    A column of levels, such as a yield, keeps the value that it has on each period's own date.
    """
    found = frequency(other.index)
    if not (isinstance(rows, pd.DatetimeIndex) and found and found.name == "daily"):
        return other
    periods, days = rows[kept].normalize(), other.index.normalize()
    if name == "risk_free" and _has_weekends(rows) and not _has_weekends(other.dropna().index):
        other = _with_closed_days(other)
        days = other.index
    if _has_weekends(periods) or not _has_weekends(days):
        return other
    skipped = ~days.isin(periods) & (days > rows[0].normalize() - _weekend_before(rows[0]))
    # A long hole in the returns' dates is no closure.
    following = periods[np.minimum(periods.searchsorted(days), len(periods) - 1)]
    skipped &= (following > days) & (following - days <= pd.Timedelta(days=_LONGEST_CLOSURE))
    if not skipped.any():
        return other
    flows = np.array(
        [name in (*TRADED, "risk_free") or are_returns(other[x], scale) for x in other]
    )
    total = compounded(other.loc[:, flows], ~skipped, kind, scale)
    if len(moved := total.columns[other.loc[skipped, flows].fillna(0).ne(0).any()]):
        report(f"In {name}, {listing(moved)} is compounded over closed days into the next period.")
    result = other[~skipped].copy()
    result.loc[:, flows] = total
    return result


def with_traded(table: pd.DataFrame, others: dict[str, pd.DataFrame], what: str) -> pd.DataFrame:
    """Add the factors to returns of a seven-day week, as their weekends may be closed."""
    traded = [name for name in TRADED if name in others]
    if not (traded and has_dates(table) and _has_weekends(table.index)):
        return table
    beside = [on_dates_of(table, others[x], (what, x)).add_prefix(f"{x}: ") for x in traded]
    return pd.concat([table, *beside], axis=1)


def are_returns(column: pd.Series, scale: float) -> bool:
    """Tell returns from levels, counts and labels: they are small, of both signs, and forgetful."""
    moves = column.to_numpy()[column.fillna(0) != 0] / scale
    if len(moves) < 3 or moves.min() < -1 or not 0.1 < np.mean(moves < 0) < 0.9:
        return False
    return bool(np.median(np.abs(moves)) < 0.25 and np.mean(np.diff(moves) ** 2) > moves.var())


def _has_weekends(dates: pd.DatetimeIndex) -> bool:
    counts = np.bincount(dates.day_of_week, minlength=7)
    return bool(counts.min() > 0.4 * counts.max())


def _weekend_before(date: pd.Timestamp) -> pd.Timedelta:
    return pd.Timedelta(days=3 if date.day_of_week == 0 else 1)


def _with_closed_days(rates: pd.DataFrame) -> pd.DataFrame:
    """A rate for each trading day already holds the interest of weekends and holidays."""
    rates = rates.dropna().set_axis(rates.dropna().index.normalize())
    first, last = rates.index[0], rates.index[-1] + pd.offsets.BDay() - pd.Timedelta(days=1)
    days = pd.date_range(first - _weekend_before(first) + pd.Timedelta(days=1), last, unit="ns")
    known = rates.reindex(days).notna().to_numpy()[:, 0]
    since = np.arange(len(days)) - np.maximum.accumulate(np.where(known, np.arange(len(days)), 0))
    return rates.reindex(days, fill_value=0.0)[since <= _LONGEST_CLOSURE]
