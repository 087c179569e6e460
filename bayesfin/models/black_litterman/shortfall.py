"""A market given as scenarios, whose investors weigh expected shortfall in place of variance."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesfin.errors import InputError
from bayesfin.labels import listing, when
from bayesfin.models.black_litterman import market as markets
from bayesfin.predictive import Predictive, risk

_LEAST_TAIL = 5


@dataclass(frozen=True)
class Scenarios:
    """A known law of one step's returns about their mean, as equally likely `shocks`.

    `shocks` is None for a normal law. `years` is the span of a history, and 0 for a `Predictive`.
    """

    market: markets.Market
    shocks: np.ndarray | None
    years: float

    @classmethod
    def read(cls, returns: Any, **reading: Any) -> Self:
        """Take the draws of a `Predictive`, or the dates of a history."""
        if isinstance(returns, Predictive):
            if stated := [key for key, value in reading.items() if value is not None]:
                raise InputError(f"{listing(stated)} has no effect on a Predictive; leave it out.")
            if (annual := returns.require_annual("Black-Litterman")).compounds:
                raise InputError("The Predictive covers over a year; forecast a year or less.")
            per_year = annual.per_year
            mean, cov, years = returns.mean, returns.cov, 0.0
            table = None if returns.is_normal else returns.draws
        else:
            history = markets.from_history(returns, **reading)
            table, per_year, years = history.returns.table, history.per_year, history.years
            _require_whole(table)
            mean = table.mean()
        if table is not None:
            table, cov = table - table.mean(), table.cov(ddof=0)
        market = markets.from_covariance(cov, per_year, per_year)
        market = replace(market, mean=per_year * mean.to_numpy())
        return cls(market, None if table is None else table.to_numpy(), years)

    def exposure(self, weights: np.ndarray, level: float) -> np.ndarray:
        """Give what takes the place of cov @ weights: half the gradient of the squared tail risk.

        Tail risk is the expected shortfall below the mean, over that of a standard normal, so in a
        normal market it is the volatility.
        """
        if self.shocks is None:
            return self.market.cov @ weights
        losses = self.shocks @ -weights
        if (size := round(len(losses) * (1 - level), 8)) < _LEAST_TAIL:
            raise InputError(
                f"The equilibrium at level={level:g} rests on the worst {size:.3g} of "
                f"{len(losses):,} scenarios, and needs {_LEAST_TAIL}; give more, or lower level."
            )
        edge = np.sort(losses)[-int(np.ceil(size))]
        past, on_edge = losses > edge, losses == edge
        shares = (past + on_edge * (size - past.sum()) / on_edge.sum()) / size
        gradient = shares @ -self.shocks / risk.normal_tail_mean(level)
        return self.market.per_year * (gradient @ weights) * gradient


def resampled(shocks: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Give `count` of the scenarios in random order, each as nearly equally often as can be."""
    return shocks[rng.permutation(np.resize(rng.permutation(len(shocks)), count))]


def _require_whole(table: pd.DataFrame) -> None:
    if (gaps := table.isna()).any(axis=None):
        raise InputError(
            'equilibrium="cvar" takes each date as a scenario, and '
            f"{listing(table.columns[gaps.any()])} has a gap, first on "
            f"{when(gaps.any(axis=1).idxmax())}; drop such dates, or pass the forecast of "
            'mean_covariance(returns, errors="skew_t").'
        )
