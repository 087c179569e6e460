"""Checks of returns that follow a fit's, where the fit's own data shows what is usual."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from bayesfin.data.plausibility import looks_like
from bayesfin.data.screening import is_trusted, screen_moves
from bayesfin.errors import InputError, report
from bayesfin.labels import listing

if TYPE_CHECKING:
    from bayesfin.data.returns import Convention

_RECENT = 60  # returns
# Times the usual move.
_SUSPECT, _OTHER_UNIT = 15, 30
# A failing firm can move this much on a typical day, but not for long.
_CRISIS_MOVES, _LONGEST_CRISIS = (0.1, 0.5), 45


def screen_new_data(old: pd.DataFrame, new: pd.DataFrame, convention: Convention) -> None:
    """Refuse percent after decimals, and screen for dirty prices. A crisis passes."""
    for name in new.columns if convention.unit != "percent" else ():
        returns = new[name].dropna()
        look = looks_like(returns.to_numpy(), convention.periods_per_year, stated=False)
        if look != "percent" or is_trusted(name, convention.trust):
            continue
        # Of a few returns, half may come from one wrong price.
        typical = returns.abs().quantile(0.5, interpolation="lower")
        if (times := typical / _usual_move(old[name])) > _SUSPECT:
            moves = f"new_data: {listing([name])} moves {times:.0f} times more than the fit's data"
            if not _may_be_crisis(returns, convention):
                raise InputError(
                    f"{moves} and looks like percent; use the same unit, decimals. If it is real, "
                    f"pass trust={listing([name])} to the factory."
                )
            report(f"{moves}, which is taken as a crisis. If it is in percent, divide it by 100.")
    if isinstance(new.index, pd.DatetimeIndex) and isinstance(old.index, pd.DatetimeIndex):
        new = new[new.index > old.index[-1]]
    before = old[new.columns].iloc[-_RECENT:]
    before = before[~before.index.isin(new.index)]
    screen_moves(
        pd.concat([before, new]),
        "new_data",
        kind=convention.kind,
        scale=convention.scale,
        trust=convention.trust,
        known=len(before),
    )


def require_same_scale(old: pd.DataFrame, new: pd.DataFrame, convention: Convention) -> None:
    """Catch another unit than the fit's, where the values alone don't show it."""
    for name in new.columns[new.count() >= 5]:
        returns = new[name].dropna()
        # A crash can't lift a median, and stale prices hardly sink a mean.
        share = returns.abs().mean() / old[name].abs().mean()
        times = returns.abs().median() / _usual_move(old[name])
        if times > _OTHER_UNIT and not _may_be_crisis(returns, convention):
            factor = f"{times:.0f} times more"
        elif 0 < share < 1 / _OTHER_UNIT:
            factor = f"{1 / share:.0f} times less"
        else:
            continue
        if not is_trusted(name, convention.trust):
            raise InputError(
                f"new_data: {listing([name])} moves {factor} than the fit's data; use the same "
                f"unit. If it is real, pass trust={listing([name])} to the factory."
            )


def _usual_move(returns: pd.Series) -> float:
    sizes = returns.dropna().abs()
    return max(sizes.mean(), sizes.iloc[-_RECENT:].mean())


def _may_be_crisis(returns: pd.Series, convention: Convention) -> bool:
    decimal, (least, most) = returns / convention.scale, _CRISIS_MOVES
    possible = decimal.max() < 1 and (convention.kind == "log" or decimal.min() >= -1)
    return possible and len(returns) <= _LONGEST_CRISIS and least < decimal.abs().median() <= most
