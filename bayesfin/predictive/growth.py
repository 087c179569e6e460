"""From the moments of a sum of periods' decimal returns to those of the simple return overall."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesfin.predictive.low_rank import FactorCovariance


def compounded(mean: np.ndarray, cov: np.ndarray, horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """Compound simple returns as equal independent periods."""
    growth = np.maximum(1 + mean / horizon, 1e-12)
    products = _outer(growth)
    spread = np.expm1(horizon * np.log1p(cov / horizon / products))
    return growth**horizon - 1, products**horizon * spread


def compounded_serially(
    mean: np.ndarray, cov: np.ndarray, serial: np.ndarray, horizon: int
) -> tuple[np.ndarray, np.ndarray]:
    """Let the part `serial` of `cov`, which lies between periods, enter as if lognormal."""
    apart_mean, apart_cov = compounded(mean, cov - serial, horizon)
    relative = serial / _outer(np.maximum(1 + mean / horizon, 1e-12))
    lift = np.exp(np.diagonal(relative, axis1=-2, axis2=-1) / 2)
    together = apart_cov * np.exp(relative) + _outer(1 + apart_mean) * np.expm1(relative)
    return (1 + apart_mean) * lift - 1, together * _outer(lift)


def lognormal(mean: np.ndarray, cov: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Convert the moments of normal log returns."""
    simple = np.expm1(mean + np.diagonal(cov, axis1=-2, axis2=-1) / 2)
    return simple, _outer(1 + simple) * np.expm1(cov)


@dataclass(frozen=True, eq=False, repr=False)
class SummedReturns:
    """The sum of `horizon` periods' returns given each posterior draw: linear in its factors."""

    mean: np.ndarray
    cov: FactorCovariance
    horizon: int = 1
    log: bool = False

    @property
    def is_simple(self) -> bool:
        """Whether the sum is itself the simple return overall."""
        return self.horizon == 1 and not self.log

    def simple(self) -> tuple[np.ndarray, FactorCovariance]:
        """Give each draw's moments of the simple return overall, still in factor form.

        Compounding adds products of factors. Here they go into the loadings, which keeps each mean
        and variance exact, and leaves each covariance with an error of the order of its square.
        """
        cov = self.cov
        if self.is_simple:
            return self.mean, cov
        variance = cov.diagonal()
        mean, total = self._each_alone(self.mean, variance)
        shared = variance - cov.specific
        grown = self._each_alone(self.mean + self.log * cov.specific / 2, shared)[1]
        stretch = np.sqrt(np.divide(grown, shared, out=np.ones_like(shared), where=shared > 0))
        specific = np.maximum(total - grown, 0)
        return mean, replace(cov, loadings=cov.loadings * stretch[..., None], specific=specific)

    def shifted(self, moves: np.ndarray, factor_cov: np.ndarray) -> Self:
        """Move the means of the factors' sums, and give those sums a new covariance."""
        cov = replace(self.cov, factor_cov=factor_cov)
        mean = self.mean + (cov.loadings @ moves[..., None])[..., 0]
        if not self.log:
            # A factor whose sum is set still varies between periods, which drags on growth.
            settled = self.cov.diagonal() - cov.diagonal()
            mean -= settled * (1 - 1 / self.horizon) / 2 / np.maximum(1 + mean / self.horizon, 0.01)
        return replace(self, mean=mean, cov=cov)

    def moved(self, draws: np.ndarray, origins: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Give simple returns after `moves` in their factors' sums, spread over the periods."""
        change = (self.cov.loadings[origins] @ moves[..., None])[..., 0]
        if self.log:
            return (1 + draws) * np.exp(change) - 1
        growth = (1 + draws) ** (1 / self.horizon) + change / self.horizon
        return np.maximum(growth, 0) ** self.horizon - 1

    def _each_alone(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moments = mean[..., None], variance[..., None, None]
        found = lognormal(*moments) if self.log else compounded(*moments, self.horizon)
        return found[0][..., 0], found[1][..., 0, 0]


def _outer(x: np.ndarray) -> np.ndarray:
    return x[..., :, None] * x[..., None, :]
