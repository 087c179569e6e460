"""The calendar layer: one row for each period, and only the returns that cover exactly one."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesfin.data.dates import frequency
from bayesfin.data.periods import MOST_HOLIDAY_SHARE, SPARE_HOLIDAYS, Calendar, compounded
from bayesfin.data.stale import NEVER, stale_cells, stale_lengths
from bayesfin.data.tables import has_dates
from bayesfin.errors import InputError, report
from bayesfin.labels import listing, when

# An asset whose last return is this old has left; a shorter gap is a holiday or a halt.
_STALE = pd.Timedelta(days=6)
_LONGEST_PAUSE = pd.Timedelta(days=30)
_LEAST_SHARE_OF_SINGLE_PERIODS, _LEAST_RETURNS = 0.1, 4
_LONGEST_ABSENCE = 10  # days; no holiday is longer
_LONG_STEP = 1.75  # times the usual one, in weekly or slower data


@dataclass(frozen=True)
class Trading:
    """How a table's assets trade and where they stood at its end, by which later data is read.

    Attributes
    ----------
    calendar : Calendar
    stale_from : sequence of (asset, int)
        The length from which a run of an asset's zeros is a stale price.
    paused : sequence
        The assets with no price in the last period, whose next return therefore spans a gap.
    ended : sequence
        Those of them that have stopped trading.
    as_of : str or None
        The last period's date, even if none of its returns counts.
    """

    calendar: Calendar = field(default_factory=Calendar)
    stale_from: Sequence[tuple[Hashable, int]] = ()
    paused: Sequence[Hashable] = ()
    ended: Sequence[Hashable] = ()
    as_of: str | None = None

    def stored(self) -> dict[str, Any]:
        """Give the JSON values that a fit keeps."""
        return asdict(self)

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> Self:
        """Undo `stored`."""
        return cls(**{**stored, "calendar": Calendar(**stored["calendar"])})


def ended(table: pd.DataFrame) -> pd.Index:
    """Name the assets that stopped trading before the others did.

    An asset may pause for a week, or for as long as it has before, up to a month. `table` must
    still hold the returns that span a gap; for checked returns, see `Trading.ended`.
    """
    present = table.notna().to_numpy()
    last = len(table) - 1 - present.any(axis=1)[::-1].argmax()
    recent = table.index.searchsorted(table.index[last] - _STALE) if has_dates(table) else last
    silent = ~present[recent:].any(axis=0)
    for column in np.flatnonzero(silent & has_dates(table)):
        dates = table.index[present[:, column]]
        if len(dates) > 1 and (usual := (dates[1:] - dates[:-1]).max()) > _STALE:
            pause = table.index[last] - dates[-1]
            silent[column] = recent == last or pause > min(usual, _LONGEST_PAUSE)
    return table.columns[silent]


def by_period(table: pd.DataFrame, kept: np.ndarray, kind: str, scale: float) -> pd.DataFrame:
    """Compound other rows into the `kept` ones, and say so unless they are blank."""
    if kept.all():
        return table
    others = table[~kept]
    if (moved := others.fillna(0).ne(0)).any(axis=None):
        rest = "" if kept[-1] else f" Those after {when(table.index[kept].max())} are left out."
        report(
            f"Returns of {listing(table.columns[moved.any()])} on {moved.any(axis=1).sum():,} "
            "dates when other markets were closed, the first "
            f"{when(moved.any(axis=1).idxmax())}, are compounded into the next trading day: a "
            f"weekend's into Monday.{rest}"
        )
    elif (filled := others.notna().any(axis=1)).any():
        report(
            f"Prices are filled forward on {filled.sum():,} dates when the market was closed, the "
            f"first {when(filled.idxmax())}; those dates are left out."
        )
    return compounded(table, kept, kind, scale)


def priced(table: pd.DataFrame) -> pd.DataFrame:
    """Blank the zeros that come from a stale price."""
    values = table.to_numpy()
    stale = stale_cells(values, stale_lengths(values))
    return table.mask(stale) if stale.any() else table


def single_periods(
    table: pd.DataFrame,
    calendar: Calendar,
    per_year: float | None,
    before: Trading | None = None,
    *,
    what: str | None = None,
) -> tuple[pd.DataFrame, Trading]:
    """Blank the stale zeros and each return after a gap, whose span is unknown, and say so.

    With `before`, the table goes on from an earlier one, and no row's reading needs a later row.
    With `what`, the table's name, an asset that is left with next to nothing is refused.
    """
    values, names = table.to_numpy(), table.columns
    if before is None:
        lengths = stale_lengths(values)
    else:
        known = dict(before.stale_from)
        lengths = np.array([known.get(name, NEVER) for name in names])
    stale = stale_cells(values, lengths, hindsight=before is None)
    present = ~np.isnan(values) & ~stale
    if before is None:  # a listing's first return follows no gap
        gaps = ~present & np.logical_or.accumulate(~np.isnan(values))
        follows = np.vstack([np.full(len(names), False), gaps[:-1]])
        follows |= _after_absence(table.index, per_year)[:, None]
    else:
        follows = np.vstack([names.isin(before.paused), ~present[:-1]])
    spanning, single = present & follows, table
    if (stale | spanning).any():
        single = table.mask(stale | spanning)
        if what is not None:
            _require_one_frequency(table, single, what)
    _report(table, stale, spanning)
    trading = Trading(
        calendar,
        list(zip(names.tolist(), lengths.tolist(), strict=True)),
        names[~present[-1]].tolist(),
        [] if present[-1].all() else ended(table.where(present)).tolist(),
        table.index[-1].isoformat() if has_dates(table) else None,
    )
    return single, trading


def _require_one_frequency(earned: pd.DataFrame, single: pd.DataFrame, what: str) -> None:
    """Refuse an asset nearly all of whose returns span several periods."""
    moves, left = (earned.fillna(0) != 0).sum(), single.count()
    slow = (moves >= _LEAST_RETURNS) & (left - 1 < _LEAST_SHARE_OF_SINGLE_PERIODS * (moves - 1))
    if not slow.any():
        return
    dates = earned.index[earned[slow.idxmax()].fillna(0) != 0]
    found = frequency(dates)
    name = found.name if found and found.name in ("weekly", "quarterly", "annual") else "monthly"
    raise InputError(
        f"{what}: {listing(earned.columns[slow])} is priced less often than the table has rows, as "
        f"on {when(dates[1])} and next on {when(dates[2])}, so its returns span several periods. "
        f'Give all assets one frequency with bayesfin.to_returns(prices, frequency="{name}") '
        f"(--frequency {name} on the command line), or drop the column. Prices can be "
        "(1 + returns).cumprod()."
    )


def _after_absence(dates: pd.Index, per_year: float | None) -> np.ndarray:
    """Mark the rows that follow absent ones, unless those can be holidays."""
    marks, found = np.full(len(dates), False), frequency(dates)
    if found and found.period not in (None, "D"):
        steps = np.diff(dates.to_numpy())
        marks[1:] = steps > _LONG_STEP * np.median(steps)
    elif isinstance(dates, pd.DatetimeIndex) and 240 <= (per_year or 0) <= 366:
        days, counts = (
            dates.to_numpy().astype("datetime64[D]"),
            np.bincount(dates.day_of_week, None, 7),
        )
        absent = np.busday_count(days[:-1], days[1:], weekmask=counts > 0.4 * counts.max()) - 1
        short = absent[(absent > 0) & (absent <= _LONGEST_ABSENCE)].sum()
        too_many = short > MOST_HOLIDAY_SHARE * (short + len(days)) + 2 * SPARE_HOLIDAYS
        marks[1:] = absent > (0 if too_many else _LONGEST_ABSENCE)
    marks[:1] = marks[1:3].sum() == 2  # the first return of a series that starts out slower
    return marks


def _report(table: pd.DataFrame, stale: np.ndarray, spanning: np.ndarray) -> None:
    def cells(marks: np.ndarray) -> tuple[str, str]:
        whose = f" of {listing(table.columns[marks.any(axis=0)])}" if table.shape[1] > 1 else ""
        total = table.count()[marks.any(axis=0)].sum()
        first = when(table.index[marks.any(axis=1).argmax()])
        return f"{marks.sum()} of {total} returns{whose}", f"the first on {first}"

    if stale.any():
        report(
            "{} are exactly zero, {}; they are taken as stale prices and treated as "
            "unobserved.".format(*cells(stale))
        )
    if spanning.any():
        report(
            "After a gap a return may span several periods, so {} are left out of the "
            "estimates, {}.".format(*cells(spanning))
        )
