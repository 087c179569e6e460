"""Which rows of a table are periods, and how the other rows are compounded into them."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from bayesfin.data.dates import frequency
from bayesfin.data.stale import run_lengths
from bayesfin.data.tables import has_dates

_WEEKEND = (4, 5, 6)  # Friday is part of it in some markets
# Closures beyond these are taken as gaps, which costs a return each and biases nothing.
_LONGEST_HOLIDAY = 4
MOST_HOLIDAY_SHARE, _MOST_HOLIDAY_SHARE_OF_FEW, _FEW_ASSETS = 0.1, 0.05, 2
SPARE_HOLIDAYS = 3
_CHANCE = 1e-3  # that an asset misses a weekday, or a time of day, throughout by accident
_LEAST_DATES = 4


@dataclass(frozen=True)
class Calendar:
    """When a table's market is shut. A row is idle if the assets that shut have no return in it.

    Attributes
    ----------
    closed : sequence of int
        The weekdays that are no periods, from Monday as 0; in intraday data, seconds of the day.
    always_open : sequence
        The assets that trade then too.
    longest_holiday : int
        The most idle rows on end that are no periods; a longer run is a gap.
    filled : bool
        Whether prices were filled forward, so that any row of zeros is idle.
    intraday : bool
    """

    closed: Sequence[int] = ()
    always_open: Sequence[Hashable] = ()
    longest_holiday: int = 0
    filled: bool = False
    intraday: bool = False

    @classmethod
    def of(cls, table: pd.DataFrame, known: int | None = None) -> Self:
        """Read the calendar off a table. Holidays are judged by its first `known` open rows."""
        if not has_dates(table):
            return cls()
        values, found = table.to_numpy(), frequency(table.index)
        moves = np.nan_to_num(values) != 0
        if _is_slower(table.index, moves.any(axis=1)):
            return cls(longest_holiday=len(table), filled=True)
        intraday = found is not None and found.period is None
        if not intraday and (found is None or found.name != "daily"):
            return cls()
        slots = _slots(table.index, intraday)
        closed = _closed_times(moves, slots) if intraday else _closed_days(moves, slots)
        shut = np.isin(slots, closed)
        goes_on = moves[shut].sum(axis=0) > 0.05 * moves.sum(axis=0)
        calendar = cls(closed, table.columns[goes_on].tolist(), _LONGEST_HOLIDAY, False, intraday)
        if moves.any(axis=1).all() and not shut.any():
            return calendar
        opened = np.flatnonzero(~shut)[:known]
        head = table.iloc[: opened[-1] + 1, ~goes_on]
        calendar = replace(calendar, filled=_is_filled(head, shut[: len(head)]))
        return calendar if calendar._has_holidays(head) else replace(calendar, longest_holiday=0)

    def open_on(self, dates: pd.DatetimeIndex) -> np.ndarray:
        """Mark the dates that are periods unless they turn out to be holidays."""
        return ~np.isin(_slots(dates, self.intraday), self.closed)

    def periods(self, table: pd.DataFrame) -> np.ndarray:
        """Mark the rows that are periods."""
        if not has_dates(table):
            return np.full(len(table), True)
        kept = self.open_on(table.index)
        if self.longest_holiday and not table.columns.isin(self.always_open).all():
            kept[kept] = ~self._holidays(table[kept] if not kept.all() else table)
        return kept

    def _idle(self, table: pd.DataFrame) -> np.ndarray:
        values = table.to_numpy()
        if self.always_open:
            values = values[:, ~table.columns.isin(self.always_open)]
        zeros = (values == 0).sum(axis=1)
        still = zeros + np.isnan(values).sum(axis=1) == values.shape[1]
        return still & (self.filled | (zeros == 0) | (zeros > _FEW_ASSETS))

    def _holidays(self, table: pd.DataFrame) -> np.ndarray:
        idle = self._idle(table)
        day = np.arange(len(table))
        if self.intraday:  # only whole days are holidays
            day = pd.factorize(table.index.normalize())[0]
            idle = np.bincount(day, ~idle) == 0
        short = idle & (run_lengths(idle) <= self.longest_holiday)
        return short[day]

    def _has_holidays(self, table: pd.DataFrame) -> bool:
        """Tell whether the idle rows are few enough for holidays, and not days without a trade."""
        table = table[self.open_on(table.index)]
        if self.intraday or table.empty:
            return True
        share = MOST_HOLIDAY_SHARE if table.shape[1] > _FEW_ASSETS else _MOST_HOLIDAY_SHARE_OF_FEW
        holidays, trading = self._holidays(table).sum(), (~self._idle(table)).sum()
        return bool(holidays <= share * (holidays + trading) + SPARE_HOLIDAYS)


def compounded(table: pd.DataFrame, kept: np.ndarray, kind: str, scale: float) -> pd.DataFrame:
    """Compound each row that is not `kept` into the next that is. Rows after the last are lost."""
    if kept.all():
        return table
    ends = np.flatnonzero(kept)
    if not len(ends):
        return table[kept]
    values, starts = table.to_numpy()[: ends[-1] + 1], np.r_[0, ends[:-1] + 1]
    moves = np.nan_to_num(values)
    total = np.add.reduceat(moves, starts)
    if kind == "simple":  # a lone move keeps its digits
        growth = np.multiply.reduceat(1 + moves / scale, starts)
        total = np.where(np.add.reduceat(moves != 0, starts) > 1, scale * (growth - 1), total)
    total[np.isnan(values[ends]) & (total == 0)] = np.nan
    return pd.DataFrame(total, table.index[kept], table.columns)


def _slots(dates: pd.DatetimeIndex, intraday: bool) -> np.ndarray:
    if intraday:
        return (dates - dates.normalize()).total_seconds().to_numpy().astype(int)
    return dates.day_of_week.to_numpy()


def _is_slower(dates: pd.DatetimeIndex, moving: np.ndarray) -> bool:
    """Tell whether the rows with a move have a frequency of their own, such as monthly."""
    if not _LEAST_DATES <= moving.sum() < 0.55 * len(dates):
        return False
    found = frequency(dates[moving])
    steps = np.diff(dates[moving].to_numpy()) / np.median(np.diff(dates[moving].to_numpy()))
    regular = np.mean(np.abs(steps - 1) < 0.25) > 0.9
    return found is not None and found.period not in (None, "D") and bool(regular)


def _never_trades(moves: np.ndarray, slots: np.ndarray) -> pd.DataFrame:
    """Mark, by slot and asset, where an asset has too few moves for that to be chance."""
    listed = np.logical_or.accumulate(moves) & np.logical_or.accumulate(moves[::-1])[::-1]
    rows, trades = (pd.DataFrame(x).groupby(slots).sum() for x in (listed, moves))
    rate = trades.sum() / (rows[trades > 0].sum() + 1)
    return (trades <= 0.1 * rate * rows) & (rows * np.log1p(-rate) < np.log(_CHANCE))


def _closed_days(moves: np.ndarray, days: np.ndarray) -> list[int]:
    """Give the weekend of the assets with the shortest week; of most of them, if they differ."""
    rows, moving = np.bincount(days, minlength=7), np.bincount(days, moves.any(axis=1), 7)
    unused = {day for day in _WEEKEND if not moving[day] and moving[:4].all()}
    if 4 in unused and 6 in unused:  # a few days of a five-day week that lack a Friday
        unused.remove(4)
    if len(unused) > 1 or not rows[5:].any():
        return sorted(unused)
    never = _never_trades(moves, days).filter(_WEEKEND, axis=0)
    weekends = Counter(tuple(sorted({*never.index[x], *unused})) for x in never.to_numpy().T)
    usual = [weekend for weekend in weekends if len(weekend) <= 2 and weekend != (4, 6)]
    return [int(day) for day in max(usual, key=lambda x: (len(x), weekends[x]), default=())]


def _closed_times(moves: np.ndarray, times: np.ndarray) -> list[int]:
    """Give the times of day at which the asset with the shortest hours never trades."""
    if moves.all():
        return []
    never = _never_trades(moves, times)
    return never.index[never[never.sum().idxmax()]].tolist()


def _is_filled(table: pd.DataFrame, shut: np.ndarray) -> bool:
    """Tell whether there are zeros when nothing trades: at weekends, or each New Year's Day."""
    zeros, dates = (table.to_numpy() == 0).any(axis=1), table.index
    new_year = (dates.month == 1) & (dates.day == 1) & ~shut
    return bool(zeros[shut].sum() > 0.5 * shut.sum() or (new_year.any() and zeros[new_year].all()))
