"""Returns that a fitted model might have given in place of the observed ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesfin.errors import InputError
from bayesfin.inference.updating import REGRESSOR_TABLES, trusted
from bayesfin.labels import by_name
from bayesfin.models.fitted import Ahead, Fitted

_BURN_IN = 500
_COPIES = 8
_LEAST_DATES = 30
# A family with no `one_step` is simulated anew for each date, so only for so many.
_MOST_DATES_ONE_BY_ONE = 250


@dataclass(frozen=True)
class Replicas:
    """One asset's or portfolio's returns under a fit, in decimals of the input's kind.

    `held` marks the assets with a weight, and `observed` covers the dates that have them all.
    """

    fit: Fitted
    label: str
    held: np.ndarray
    weights: np.ndarray
    observed: pd.Series

    @classmethod
    def of(
        cls, idata: xr.DataTree, weights: Any, model: pm.Model | None, name: str | None, draws: int
    ) -> Self:
        """Take so many draws of a fit, and choose the portfolio; equal weights by default."""
        fit = trusted(idata, model, name, force=False)
        fit.family.ability("simulate")
        if fit.response not in fit.tables:
            raise InputError(f"This fit of {fit.family.name} has no past returns to check it by.")
        count = len(fit.assets)
        given = by_name(1 / count if weights is None else weights, fit.assets, "weights", fill=0.0)
        held = given != 0
        if not held.any():
            raise InputError("weights are all zero; hold at least one asset.")
        returns = fit.returns.iloc[:, held].dropna()
        if len(returns) < _LEAST_DATES:
            raise InputError(
                f"A check needs {_LEAST_DATES} dates on which every asset held has a return, and "
                f"there are {len(returns)}; choose assets with weights=."
            )
        label = "equal weights" if weights is None else "the portfolio"
        label = str(fit.assets[held][0]) if held.sum() == 1 else label
        shares = given[held] / fit.convention.scale
        kept = np.linspace(0, fit.size - 1, draws).round().astype(int)
        fit = replace(fit, draws={k: v[kept] for k, v in fit.draws.items()}, exact=False)
        return cls(fit, label, held, shares, returns @ shares)

    def whole_series(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Give blocks of draws by dates. Each series runs by itself, from the model's long run."""
        fit = self.fit
        if not fit.family.filters and "one_step" in fit.family.abilities:
            yield from self._each_date(rng)
            return
        # The burn-in forgets the state on the last date. Regressors keep their own values.
        rows = np.arange(-_BURN_IN * fit.family.filters, len(fit.returns)) % len(fit.returns)
        exog = _regressors(fit, rows)
        dates = fit.returns.index.get_indexer(self.observed.index) - len(fit.returns)
        for block in fit.in_blocks(_COPIES * len(rows) * len(fit.assets)):
            with np.errstate(over="ignore", invalid="ignore"):
                paths = fit.family.ability("simulate")(block, Ahead(len(rows), 1, rng, exog)).paths
                yield self._portfolio(paths[0][:, dates])

    def given_the_past(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Give blocks of draws by the last dates, each date given the observed ones before it."""
        fit = self.fit
        if not fit.family.filters:
            yield from self.whole_series(rng)
        elif "one_step" in fit.family.abilities:
            yield from self._each_date(rng)
        else:
            count = min(_MOST_DATES_ONE_BY_ONE, len(self.observed) // 2)
            rows = fit.returns.index.get_indexer(self.observed.index[-count:])
            yield np.column_stack([self._next(row, rng) for row in rows])

    def _each_date(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        fit = self.fit
        dates = fit.returns.dropna(how="all").index.get_indexer(self.observed.index)
        for block in fit.in_blocks(_COPIES * fit.returns.size):
            yield self._portfolio(fit.family.ability("one_step")(block, rng)[:, dates])

    def _next(self, row: int, rng: np.random.Generator) -> np.ndarray:
        past = replace(self.fit, tables={k: v.iloc[:row] for k, v in self.fit.tables.items()})
        ahead = Ahead(1, 1, rng, _regressors(self.fit, np.array([row])))
        return self._portfolio(past.family.ability("simulate")(past, ahead).paths[0, :, 0])

    def _portfolio(self, returns: np.ndarray) -> np.ndarray:
        return returns[..., self.held] @ self.weights


def _regressors(fit: Fitted, rows: np.ndarray) -> pd.DataFrame | None:
    tables = [fit.tables[key] for key in REGRESSOR_TABLES if key in fit.tables]
    if not tables:
        return None
    table = pd.concat(tables, axis=1).iloc[rows]
    return table.loc[:, ~table.columns.duplicated()]
