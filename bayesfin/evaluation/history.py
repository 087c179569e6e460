"""A backtest's periods, and the part of them that is known before each."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesfin.data.calendar import by_period, ended, priced, single_periods
from bayesfin.data.companions import on_periods
from bayesfin.data.dates import frequency, on_dates_of, resolve_periods_per_year
from bayesfin.data.periods import Calendar
from bayesfin.data.returns import KINDS, UNITS, Convention, read_rows
from bayesfin.data.stale import SHORTEST_RUN, stale_lengths
from bayesfin.data.tables import as_table, has_dates
from bayesfin.errors import InputError, held_reports
from bayesfin.inference.news import is_by_date
from bayesfin.labels import require_choice, require_count

_THIN_SHARE = 0.05  # of the rows, which follow an absent day that is no holiday


@dataclass(frozen=True)
class Windows:
    """Returns by period, as an account books them, and what is known of them before each row.

    `given` has the rows as they came, of which the `kept` ones are periods. `terms` is how the
    others were compounded, and `losses` has the row in which an asset lost everything.
    """

    table: pd.DataFrame
    length: int
    expanding: bool
    min_history: int
    given: pd.DataFrame
    kept: np.ndarray
    terms: Convention
    losses: Mapping[Hashable, int]
    _stale_from: dict[tuple[int, int], int] = field(default_factory=dict, init=False)
    _latest: dict[int, tuple[pd.DataFrame, pd.Index]] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls,
        returns: Any,
        length: int,
        expanding: bool,
        min_history: int | None,
        model: Any,
        options: Mapping[str, Any],
    ) -> Self:
        """Check the arguments that both backtests take. The first window settles the holidays."""
        given = _with_absent_days(read_rows(returns, "returns"))
        require_count(length, "window", least=2)
        stated = {key: value for key, value in options.items() if value is not None}
        reading = {**getattr(model, "keywords", {}), **stated}
        terms = Convention(reading.get("kind", "simple"), reading.get("unit"))
        require_choice(terms.kind, KINDS, "kind")
        require_choice(terms.unit or "decimal", UNITS, "unit")
        kept = Calendar.of(given, known=length).periods(given)
        table = by_period(given, kept, terms.kind, terms.scale)
        if length >= len(table):
            raise InputError(
                f"window={length:,} leaves none of the {len(table):,} dates to test on; shorten it."
            )
        if min_history is None:  # even the fullest column may trade on only some days
            min_history = max(-(-int(priced(table.iloc[:length]).count().max()) // 2), 1)
        require_count(min_history, "min_history", most=None if expanding else length)
        with held_reports():
            single_periods(table.iloc[:length], Calendar(), None, what="returns")
        losses = _total_losses(table)
        if losses:
            last = [losses.get(name, len(table)) for name in table.columns]
            table = table.mask(np.arange(len(table))[:, None] > last)
        return cls(table, length, expanding, min_history, given, kept, terms, losses)

    @classmethod
    def whole(cls, table: pd.DataFrame, min_history: int) -> pd.DataFrame:
        """Give a table as one window, with the assets that can be held after it."""
        kept, losses = np.full(len(table), True), _total_losses(table)
        windows = cls(table, len(table), False, min_history, table, kept, Convention(), losses)
        return windows.before(len(table))

    def before(self, row: int) -> pd.DataFrame:
        """Give the window that ends before `row`, with the assets that can be held from then."""
        return self._window(row)[0]

    def halted(self, row: int) -> pd.Index:
        """Name the assets that traded once, and had stopped before `row`."""
        return self._window(row)[1]

    def through(self, first: int, last: int) -> Self:
        """Give only what the windows before the rows `first` to `last` need."""
        start = 0 if self.expanding else max(0, first - 2 * self.length)
        table = self.table.iloc[start:last]
        losses = {name: row - start for name, row in self.losses.items() if row < last}
        return replace(self, table=table, given=table[:0], kept=self.kept[:0], losses=losses)

    def since(self, row: int, assets: pd.Index) -> pd.DataFrame:
        """Give the returns from `row` on as a model can take them, so without a total loss."""
        later = self.table.iloc[row:][assets]
        for name in assets.intersection(list(self.losses)):
            later.iloc[max(self.losses[name] - row, 0) :, assets.get_loc(name)] = np.nan
        return later

    def scored(self, assets: pd.Index) -> pd.DataFrame:
        """Give the returns that a forecast can be judged by: those of exactly one period."""
        table = self.table[assets]
        per_year = resolve_periods_per_year(table.index, None)
        with held_reports():
            first, trading = single_periods(table.iloc[: self.length], Calendar(), per_year)
            later = single_periods(table.iloc[self.length :], Calendar(), per_year, trading)[0]
        return pd.concat([first, later])

    def beside(self, other: pd.DataFrame, name: str) -> pd.DataFrame:
        """Give a table of rates, factors or regressors these periods' rows."""
        with held_reports():  # the model says what is compounded
            rows, terms = self.given.index, self.terms
            other = on_periods(other, name, rows, self.kept, terms.kind, terms.scale)
        return on_dates_of(self.table, other, ("returns", name))

    def regressors(self, exog: Any) -> pd.DataFrame | pd.Series | None:
        """Give `exog` these periods' rows; None if it is not by date, and so holds for any."""
        if not isinstance(exog, pd.DataFrame | pd.Series):
            return None
        if is_by_date(exog):
            table = self.beside(as_table(exog, "exog"), "exog")
        elif not has_dates(self.table) and self.table.index[self.length] in exog.index:
            table = as_table(exog, "exog").reindex(self.table.index)
        else:
            return None
        return table.iloc[:, 0] if isinstance(exog, pd.Series) else table

    def is_loss(self, table: pd.DataFrame) -> pd.DataFrame:
        """Mark the last move of each asset that may have lost everything."""
        moves = table.fillna(0) != 0
        return moves & (moves[::-1].cumsum()[::-1] == 1) & table.columns.isin(list(self.losses))

    def require_terms(self, convention: Convention) -> None:
        """Refuse a model that reads the returns in other terms than they were compounded in."""
        same = (convention.kind, convention.scale) == (self.terms.kind, self.terms.scale)
        if not same and self.given[~self.kept].fillna(0).ne(0).any(axis=None):
            raise InputError(
                "To compound weekends into Mondays, the backtest must know what the returns are; "
                f"pass it kind={convention.kind!r} and unit={convention.unit or 'decimal'!r}."
            )

    def describe(self) -> str:
        """Spell the window for a summary."""
        return f"{'expanding, from' if self.expanding else 'rolling,'} {self.length:,} periods"

    def _window(self, row: int) -> tuple[pd.DataFrame, pd.Index]:
        if row not in self._latest:
            self._latest.clear()
            self._latest[row] = self._read(0 if self.expanding else row - self.length, row)
        return self._latest[row]

    def _read(self, start: int, row: int) -> tuple[pd.DataFrame, pd.Index]:
        past, names = self.table.iloc[start:row], self.table.columns
        last = self._last_move[row - 1]
        if self._is_whole(start, row):
            return self._without_spanning_start(past, start), names[:0]
        # A window may be too short, or too late, to show by itself that a price is stale.
        stale = np.array([x < 0 or self._is_stale(i, x, row) for i, x in enumerate(last)])
        stale_tail = stale & (np.arange(start, row)[:, None] > last)
        known = priced(past.mask(stale_tail) if stale.any() else past)
        counts = known.count().to_numpy()
        lost = np.array([self.losses.get(name, row) < row for name in names])
        gone = lost | (counts == 0)
        if known.iloc[-1].hasnans:
            gone |= names.isin(ended(known))
        held = ~gone & (counts >= self.min_history)
        past = self._without_spanning_start(past, start)
        return past if held.all() else past.loc[:, held], names[gone & ~lost & (last >= 0)]

    def _is_whole(self, start: int, row: int) -> bool:
        """Tell quickly that every asset can be held."""
        values = self.table.to_numpy()[start:row]
        enough = (np.nan_to_num(values) != 0).sum(axis=0).min() >= self.min_history
        return bool(enough and not self.losses and (self._last_move[row - 1] == row - 1).all())

    def _without_spanning_start(self, past: pd.DataFrame, start: int) -> pd.DataFrame:
        """Blank a first return that ends a gap, where the window alone would show a new listing."""
        if not start:
            return past
        last, values = self._last_move[start - 1], self.table.to_numpy()
        spanning = np.full(past.shape, False)
        for column in np.flatnonzero((last >= 0) & (last < start - 1)).tolist():
            at = start + int(np.argmax(self._last_move[start : start + len(past), column] >= start))
            if np.isnan(values[start - 1 : at, column]).all() or self._is_stale(
                column, last[column], at
            ):
                spanning[at - start, column] = True
        return past.mask(spanning) if spanning.any() else past

    def _is_stale(self, column: int, move: int, row: int) -> bool:
        """Tell whether the rows between a move and `row` are too many to be true zeros."""
        if (run := row - 1 - move) < SHORTEST_RUN:
            return False
        if (column, move) not in self._stale_from:
            rows = slice(max(0, move - self.length), move + 1 + SHORTEST_RUN)
            before = self.table.iloc[rows, [column]].to_numpy()
            self._stale_from[column, move] = stale_lengths(before).item()
        return run >= self._stale_from[column, move]

    @cached_property
    def _last_move(self) -> np.ndarray:
        """The row of each asset's latest return that is not zero, by row; -1 before its first."""
        rows = np.arange(len(self.table), dtype=np.int32)[:, None]
        return np.maximum.accumulate(np.where(np.nan_to_num(self.table) != 0, rows, -1))


def _with_absent_days(table: pd.DataFrame) -> pd.DataFrame:
    """Give a blank row to each day without a trade, if many have none, so that a row is a day."""
    found, dates = frequency(table.index), table.index
    if not found or found.period != "D":
        return table
    with held_reports():
        moving = pd.DataFrame({"": 1.0}, dates)
        follows = single_periods(moving, Calendar(), found.per_year)[0].isna()
    if follows.mean(axis=None) < _THIN_SHARE:
        return table
    days = pd.date_range(dates[0], dates[-1], normalize=True, unit=dates.unit, name=dates.name)
    absent = days.day_of_week.isin(dates.day_of_week) & ~days.isin(dates.normalize())
    return table.reindex(dates.union(days[absent]))


def _total_losses(table: pd.DataFrame) -> dict[Hashable, int]:
    """Give the row of each last move that is a loss of 100%, in decimals or in percent."""
    values, losses = table.to_numpy(), {}
    for column in np.flatnonzero(((values == -1) | (values == -100)).any(axis=0)):
        last = int(np.flatnonzero(np.nan_to_num(values[:, column]))[-1])
        if (
            values[last, column] in (-1, -100)
            and np.nanmin(values[:, column]) == values[last, column]
        ):
            losses[table.columns[column]] = last
    return losses
