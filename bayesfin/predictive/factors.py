"""The factors behind a predictive distribution, and scenarios in which some of them are set."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesfin.display import Displayed, Summary
from bayesfin.errors import InputError
from bayesfin.labels import listing, require_choice, require_names
from bayesfin.predictive import checks
from bayesfin.predictive.growth import SummedReturns
from bayesfin.predictive.low_rank import FactorCovariance, condensed, total_covariance

# The rows that follow the factors in an attribution.
OTHER_SOURCES = ("specific", "mean")
NEEDS_FACTORS = (
    "needs factors, and this Predictive has none; use a forecast straight from factor_model or "
    "cross_section, or Predictive.from_factors."
)
# With fewer assets a dense covariance is as quick, and needs no approximation.
MOST_ASSETS_KEPT_DENSE = 50
_MOST_DEVIATIONS = 50
_NUMBERS_AT_ONCE = 4_000_000


@dataclass(frozen=True, eq=False, repr=False)
class FactorForm(Displayed):
    """Returns over the horizon as mean + B (f - E f) + specific risk, given each posterior draw.

    It is a `Predictive`'s `factors`. Returns are decimal; a factor is the sum of its moves over the
    horizon, in its own unit. The properties are posterior means.

    Attributes
    ----------
    names, assets : Index
    asset_means, factor_means : arrays (posterior draw, asset) and (posterior draw, factor)
    given : FactorCovariance
        B, the factors' covariance and the specific variances, for each posterior draw.
    outcomes, origins : arrays (draw, factor) and (draw), optional
        The factors in each of the `Predictive`'s draws, and the posterior draw that it came from.
    pooled : FactorCovariance, optional
        The `Predictive`'s covariance, in the form that the optimisers use.
    summed : SummedReturns, optional
        The model before compounding, on which shocks act; None where nothing is compounded.
    """

    names: pd.Index
    assets: pd.Index
    asset_means: np.ndarray
    factor_means: np.ndarray
    given: FactorCovariance
    outcomes: np.ndarray | None = None
    origins: np.ndarray | None = None
    pooled: FactorCovariance | None = None
    summed: SummedReturns | None = None

    @classmethod
    def known(cls, mean: pd.Series, loadings: Any, factor_cov: Any, specific_sd: Any) -> Self:
        """Check a risk model whose figures are taken as the truth."""
        table, assets = checks.labelled_table(loadings, "loadings"), mean.index
        require_names(table.index, assets, "The index of loadings")
        require_factor_names(table.columns, "loadings")
        sd = checks.finite_by_name(specific_sd, assets, "specific_sd")
        if (sd < 0).any():
            raise InputError(f"specific_sd is negative for {listing(assets[sd < 0])}.")
        cov = checks.covariance_by_name(factor_cov, table.columns, "factor_cov")
        one = FactorCovariance(checks.read_only(table.reindex(assets)), cov, sd**2)
        means = mean.to_numpy()[None], np.zeros((1, len(cov)))
        return cls(table.columns, assets, *means, one[None], pooled=one)

    @property
    def loadings(self) -> pd.DataFrame:
        """The return of each asset for one unit of each factor."""
        return pd.DataFrame(self.given.loadings.mean(axis=0), self.assets, self.names)

    @property
    def mean(self) -> pd.Series:
        """The expected move of each factor."""
        return pd.Series(self.factor_means.mean(axis=0), self.names, name="mean")

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance of the factors."""
        return pd.DataFrame(self.given.factor_cov.mean(axis=0), self.names, self.names)

    @property
    def specific_sd(self) -> pd.Series:
        """The volatility of what the factors leave of each asset's return."""
        return pd.Series(self.given.specific.mean(axis=0) ** 0.5, self.assets, name="specific sd")

    def with_pooled(self, cov: np.ndarray) -> tuple[Self, np.ndarray]:
        """Put the predictive covariance into factor form where that pays; give it back to match."""
        pooled = None
        if len(self.given) == 1 and np.allclose(self.given[0], cov, rtol=1e-10, atol=0):
            pooled = self.given[0]
        elif len(cov) > MOST_ASSETS_KEPT_DENSE:
            pooled = condensed(cov, self.given.specific.mean(axis=0), len(self.names))
        return replace(self, pooled=pooled), cov if pooled is None else np.asarray(pooled)

    def shocked(
        self, shocks: Any, others: str, draws: np.ndarray | None
    ) -> tuple[Self, np.ndarray, np.ndarray | None]:
        """Set some factors; give the new form, the covariance, and `draws` moved to suit."""
        require_choice(others, ("follow", "unchanged"), "others")
        at, values = self._read(shocks)
        cov, count = self.given.factor_cov, len(self.names)
        # How far every factor moves for a unit of each of those that are set.
        gain = np.broadcast_to(np.eye(count)[:, at], cov[..., at].shape).copy()
        if others == "follow":
            gain = _regression(cov, at, self.names)
        left = np.eye(count) - gain @ np.eye(count)[at]
        moves = (gain @ (values - self.factor_means[:, at])[..., None])[..., 0]
        summed = self.summed or SummedReturns(self.asset_means, self.given)
        summed = summed.shifted(moves, left @ cov @ left.mT)
        means, given = summed.simple()
        form = replace(
            self,
            asset_means=means,
            factor_means=self.factor_means + moves,
            given=given,
            summed=self.summed and summed,
        )
        if draws is not None and self.outcomes is not None and self.origins is not None:
            draws, outcomes = draws.copy(), self.outcomes.copy()
            step = 1 + _NUMBERS_AT_ONCE // self.given.loadings[0].size
            for rows in (slice(first, first + step) for first in range(0, len(draws), step)):
                origins = self.origins[rows]
                moved = (gain[origins] @ (values - outcomes[rows, at])[..., None])[..., 0]
                draws[rows] = summed.moved(draws[rows], origins, moved)
                outcomes[rows] += moved
            form = replace(form, outcomes=outcomes)
        if len(ruined := self.assets[means.mean(axis=0) < -0.99]):
            raise InputError(
                f"Under these shocks {listing(ruined)} would lose over 99%; give each in its "
                "factor's own unit, such as -0.1 for 10% of a decimal return."
            )
        return *form.with_pooled(total_covariance(form.asset_means, form.given)), draws

    def _read(self, shocks: Any) -> tuple[np.ndarray, np.ndarray]:
        if not isinstance(shocks, dict | pd.Series) or not len(shocks):
            raise InputError(
                f"shocks must be a dict with a value for some of {listing(self.names)}."
            )
        named = pd.Index(list(shocks.keys()))
        require_names(named, self.names, "shocks", complete=False)
        at, values = self.names.get_indexer(named), checks.finite_by_name(shocks, named, "shocks")
        sd = np.sqrt(np.diag(self.cov))[at]
        if not sd.all():
            raise InputError(f"{listing(named[sd == 0])} is set already; give all shocks at once.")
        if (far := np.abs(values - self.mean.to_numpy()[at]) > _MOST_DEVIATIONS * sd).any():
            raise InputError(
                f"The shock to {listing(named[far])} is over {_MOST_DEVIATIONS} standard "
                f"deviations, of {sd[far][0]:.3g} each; give it in the factor's own unit."
            )
        return at, values

    def _summary(self) -> Summary:
        facts = {f"sd of {name}": row[name] ** 0.5 for name, row in self.cov.items()}
        table = pd.concat([self.loadings, self.specific_sd], axis=1)
        return Summary("Loadings over the horizon", facts, table, {"specific sd": ".2%"}, ".3g")


def require_factor_names(names: pd.Index, what: str) -> None:
    """Refuse a factor whose name an attribution uses for something else."""
    if taken := [name for name in OTHER_SOURCES if name in names]:
        raise InputError(
            f"{what} has a factor named {listing(taken)}, which is reserved; rename it."
        )


def _regression(cov: np.ndarray, at: np.ndarray, names: pd.Index) -> np.ndarray:
    block = cov[:, at][:, :, at]
    sd = np.sqrt(np.diagonal(block, axis1=1, axis2=2))
    if np.linalg.eigvalsh(block / sd[:, None] / sd[..., None]).min() < 1e-10:
        raise InputError(f"The factors {listing(names[at])} move as one; shock fewer of them.")
    gain = np.linalg.solve(block, cov[:, at]).mT
    gain[:, at] = np.eye(len(at))
    return gain
