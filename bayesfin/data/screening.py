"""The screen for dirty prices: wrong quotes that come straight back, and unadjusted splits.

It works on returns, so it serves prices and returns alike. Each move is judged against the
returns on either side of it, because a real crash rarely comes and goes in a calm market.
"""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayesfin.errors import InputError, report
from bayesfin.labels import listing, when

# The names whose odd values are real, or True for all.
type Trust = bool | tuple[str, ...]

# Sizes of a move, as the logarithm of the factor by which the price changes.
_LEAST_MOVE = np.log(1.75)
_LEAST_SPIKE = np.log(2.8)
_SURE_RISE = np.log(9)
_OTHER_UNIT = np.log(50)  # such as pence for pounds
_LONGEST_RUN = 10  # of wrong prices, unless they are in another unit
_NEIGHBOURS, _FEWEST_NEIGHBOURS = 20, 5
_LEAST_SDS = 8
_MEDIAN_OF_NORMAL_SIZE = 0.6745
_MOST_MARKET_MOVE = 0.6
# A 3-for-2 split is not here: real falls of a third are more common than it is.
_SPLITS = np.array([2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100, 1000])
_SDS_FROM_SPLIT, _LEAST_SD = 4, 0.005
_MOST_FROM_HALVING, _MOST_BESIDE_SPLIT = 0.15, 0.25  # of its size
_MOST_NAMED = 5

_screened: ContextVar[bool] = ContextVar("screened", default=False)


@contextmanager
def already_screened() -> Iterator[None]:
    """Skip the screen in this thread, for a window of a table that is screened as a whole."""
    token = _screened.set(True)
    try:
        yield
    finally:
        _screened.reset(token)


def parse_trust(trust: Any) -> Trust:
    """Check the argument `trust`: a name, several, or True."""
    if isinstance(trust, bool):
        return trust
    names = () if trust is None else trust
    names = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    if not all(isinstance(name, str | Integral) and not isinstance(name, bool) for name in names):
        raise InputError(f"trust must be a column's name, a list of names or True, not {trust!r}.")
    return tuple(map(str, names)) or False


def is_trusted(name: Hashable, trust: Trust) -> bool:
    """Tell whether the user has vouched for this column."""
    return trust if isinstance(trust, bool) else str(name) in trust


def screen_moves(
    table: pd.DataFrame,
    what: str,
    *,
    kind: str = "simple",
    scale: float = 1.0,
    trust: Trust = False,
    known: int = 0,
) -> None:
    """Refuse a huge move that is undone at once, and warn of one that looks like a split.

    Parameters
    ----------
    table : DataFrame
        Returns, oldest first.
    what : str
        The argument's name, for messages.
    kind : {"simple", "log"}
    scale : float
        The table's units in a decimal return of 1.
    trust : bool or tuple of str
        The columns to leave alone.
    known : int
        This many first rows belong to a fit. They only show what is usual.
    """
    if trust is True or _screened.get():
        return
    values = table.to_numpy()
    bounds = np.array([-_LEAST_MOVE, _LEAST_MOVE])
    low, high = scale * (bounds if kind == "log" else np.expm1(bounds))
    splits: list[_Move] = []
    for position in np.flatnonzero(((values < low) | (values > high))[known:].any(axis=0)):
        if is_trusted(table.columns[position], trust):
            continue
        returns = table.iloc[:, position] / scale
        # A total loss has no logarithm, and is no split.
        logs = returns.dropna() if kind == "log" else np.log1p(returns[returns > -1])
        moves = [_beside_market(move, table, scale) for move in _large_moves(logs)]
        start = logs.index.isin(table.index[:known]).sum()
        if fault := _wrong_quote(moves, start, len(logs)):
            raise InputError(
                f"{what}: {listing([logs.name])} {fault}. Correct it, or set it to NaN; among "
                f"returns, each that it enters. {_way_through(logs.name, known)}"
            )
        splits += [move for move in moves if move.row >= start and move.looks_like_split]
    if splits:
        named = "; ".join(move.as_split() for move in splits[:_MOST_NAMED])
        if rest := splits[_MOST_NAMED:]:
            named += f"; and {len(rest)} more, in {listing({move.name: 0 for move in rest})}"
        report(
            f"A split may not have been adjusted for in {what}: {named}. Such a move is used as it "
            f"stands, so give adjusted prices. {_way_through(splits[0].name, known)}"
        )


@dataclass(frozen=True)
class _Move:
    """A large log return, with the standard deviations on its wilder and its calmer side.

    It is `alone` if the few returns next to it are much smaller, or only undo it.
    """

    name: Hashable
    date: Hashable
    row: int
    size: float
    sd: float
    calm_sd: float
    alone: bool

    @property
    def stands_out(self) -> bool:
        return abs(self.size) > _LEAST_SDS * self.sd

    @property
    def ratio(self) -> int:
        """The usual split that is nearest in size."""
        return int(_SPLITS[np.abs(np.log(_SPLITS) - abs(self.size)).argmin()])

    @property
    def looks_like_split(self) -> bool:
        room = _SDS_FROM_SPLIT * max(self.calm_sd, _LEAST_SD)
        if self.ratio == 2:  # where most real crashes lie
            room = min(room, _MOST_FROM_HALVING * np.log(2))
        near = abs(abs(self.size) - np.log(self.ratio)) < room
        return self.stands_out and ((near and self.alone) or self.size > _SURE_RISE)

    def is_undone_by(self, later: "_Move") -> bool:
        size, run = min(abs(self.size), abs(later.size)), later.row - self.row
        left = abs(self.size + later.size)
        if left > max(0.1 * size, min(0.3 * size, 3 * self.sd * np.sqrt(run + 1))):
            return False
        return size > _OTHER_UNIT or (run <= _LONGEST_RUN and self.stands_out)

    def spelled(self) -> str:
        verb = "rises" if self.size > 0 else "falls"
        factor = np.exp(min(abs(self.size), 700))
        return f"{verb} by a factor of {float(f'{factor:.3g}'):,g} on {when(self.date)}"

    def as_split(self) -> str:
        split = f"1-for-{self.ratio} reverse" if self.size > 0 else f"{self.ratio}-for-1"
        unit = " or a change of unit" if self.ratio >= 100 else ""
        return f"{listing([self.name])} {self.spelled()}, as in a {split} split{unit}"


def _large_moves(logs: pd.Series) -> list[_Move]:
    values = logs.to_numpy()
    traded = np.flatnonzero(values)  # stale prices would hide the size of the real moves
    sizes, moves = np.abs(values[traded]), []
    for at in np.flatnonzero(sizes > _LEAST_MOVE):
        sides = sizes[max(at - _NEIGHBOURS, 0) : at], sizes[at + 1 : at + 1 + _NEIGHBOURS]
        usual = [np.median(side) for side in sides if len(side) >= _FEWEST_NEIGHBOURS]
        if not usual:  # of so few, the two that a wrong price makes would move the median
            usual = [np.median(np.sort(sizes)[:-2]) if len(sizes) > 2 else np.inf]
        row, sds = int(traded[at]), np.array(usual) / _MEDIAN_OF_NORMAL_SIZE
        shares = values[traded[np.r_[max(at - 3, 0) : at, at + 1 : min(at + 4, len(traded))]]]
        shares = shares / values[row]
        alone = bool(((abs(shares) < _MOST_BESIDE_SPLIT) | (abs(shares + 1) < 0.1)).all())
        date = logs.index[row]
        moves.append(_Move(logs.name, date, row, values[row], sds.max(), sds.min(), alone))
    return moves


def _beside_market(move: _Move, table: pd.DataFrame, scale: float) -> _Move:
    """Expect more on a date when the other assets moved far too, short of a wrong price."""
    others = table.loc[move.date].drop(move.name).dropna().abs() / scale
    if len(others) < _FEWEST_NEIGHBOURS or (market := others.median()) > _MOST_MARKET_MOVE:
        return move
    return replace(move, sd=max(move.sd, market))


def _wrong_quote(moves: list[_Move], start: int, count: int) -> str | None:
    """Describe the first wrong price that shows in the returns from row `start` on."""
    spikes = [move for move in moves if abs(move.size) > _LEAST_SPIKE]
    for first, second in pairwise(spikes):
        if second.row >= start and first.is_undone_by(second):
            return (
                f"{first.spelled()} and is back on {when(second.date)}, so the price in between "
                "looks wrong"
            )
    # Nothing can undo a wrong price at either end. A last fall may be a real failure.
    for move in spikes:
        if abs(move.size) > _OTHER_UNIT and move.row >= start:
            if move.row == count - 1 and move.size > 0:
                return f"{move.spelled()}, its last date, so that price looks wrong"
            if move.row == 0 < count - 1:
                return f"{move.spelled()}, its first return, so the price before looks wrong"
    return None


def _way_through(name: Hashable, known: int) -> str:
    return f"If it is real, pass trust={listing([name])}{' to the factory' if known else ''}."
