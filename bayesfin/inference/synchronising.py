"""Giving a forecast of several periods the covariance that different closing hours hide."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesfin.data.lead_lag import LeadLag
from bayesfin.inference.compounding import sum_moments
from bayesfin.models.fitted import Simulation
from bayesfin.predictive import FactorCovariance
from bayesfin.predictive.linalg import transport

_NUMBERS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Synchroniser:
    """A linear map from one period's covariance to that of the periods of a horizon.

    It is the identity plus `left` `right`', so its cost is linear in the assets.
    """

    left: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, lags: LeadLag, horizon: int, variances: np.ndarray) -> Self:
        """Make the map for returns that a model gives these variances."""
        axes, sd = np.array(lags.axes), np.sqrt(variances)[:, None]
        change = transport(np.array(lags.same_day), lags.over(horizon)) - np.eye(axes.shape[1])
        return cls(sd * axes @ change, np.divide(axes, sd, out=np.zeros_like(axes), where=sd > 0))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Map an array whose last axis is the assets."""
        return x + (x.reshape(-1, x.shape[-1]) @ self.right @ self.left.T).reshape(x.shape)

    def cov(self, cov: np.ndarray) -> np.ndarray:
        """Map a covariance, or a stack of them."""
        if cov.ndim == 2:
            return self(self(cov).T)
        mapped, step = np.empty(cov.shape), 1 + _NUMBERS_AT_ONCE // cov[0].size
        for rows in (slice(first, first + step) for first in range(0, len(cov), step)):
            mapped[rows] = self(self(cov[rows]).mT)
        return mapped

    def factors(self, cov: FactorCovariance) -> FactorCovariance:
        """Map the loadings, and leave the rest of each asset's variance specific."""
        loadings = self(cov.loadings.mT).mT
        spilt = self.left @ ((self.right.T * cov.specific[:, None]) @ self.right)
        own = (1 + 2 * np.vecdot(self.left, self.right)) * cov.specific
        return replace(cov, loadings=loadings, specific=own + np.vecdot(spilt, self.left))


def synchronised(simulation: Simulation, lags: LeadLag, horizon: int) -> Simulation:
    """Mix the assets' surprises, in the paths and in the moments alike."""
    if horizon == 1 or {"mean", "cov"} & set(simulation.missing):
        return simulation
    mean, cov = sum_moments(simulation)
    mix, paths = Synchroniser.of(lags, horizon, np.diag(cov)), np.empty(simulation.paths.shape)
    for repeat, own in enumerate(simulation.paths):
        paths[repeat] = mean / horizon + mix(own - mean / horizon)
    # A factor form misses the specific risk that is now shared, so `pooled` holds the whole.
    factored = isinstance(simulation.cov, FactorCovariance)
    return replace(
        simulation,
        paths=paths,
        mean=mean + mix(simulation.mean - mean),
        cov=mix.factors(simulation.cov) if factored else mix.cov(simulation.cov),
        pooled=(mean, mix.cov(cov)) if factored or simulation.pooled else None,
        serial_cov=None if simulation.serial_cov is None else mix.cov(simulation.serial_cov),
    )
