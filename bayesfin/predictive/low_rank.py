"""Covariance matrices that are a few factors plus a diagonal, kept in that form."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import linalg

_NUMBERS_AT_ONCE = 2_000_000
_REFINEMENTS = 4
# What `condensed` may change in any portfolio's variance: always, and at most where it is noise.
_NEGLIGIBLE, _MOST_NOISE = 0.001, 0.05


@dataclass(frozen=True, eq=False, repr=False)
class FactorCovariance:
    """B F B' + diag(d): one matrix, or a stack with the posterior draws along the first axis.

    It stands in for the array: it multiplies vectors, scales and is indexed by draw, in time and
    memory linear in the assets. `numpy.asarray` spells it out.

    Examples
    --------
    >>> cov = FactorCovariance(np.ones((2, 1)), np.eye(1), np.array([1.0, 2.0]))
    >>> (cov @ np.array([1.0, 0.0])).tolist()
    [2.0, 1.0]
    """

    loadings: np.ndarray
    factor_cov: np.ndarray
    specific: np.ndarray

    # An array on the left of an operator hands over to this class.
    __array_ufunc__ = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array that this stands for."""
        return *self.specific.shape, self.specific.shape[-1]

    @cached_property
    def factor_root(self) -> np.ndarray:
        """A square R with R R' = F, which may be singular."""
        sd = np.sqrt(np.maximum(np.diagonal(self.factor_cov, axis1=-2, axis2=-1), 0))
        unit = np.where(sd > 0, sd, 1)
        values, vectors = np.linalg.eigh(self.factor_cov / unit[..., None] / unit[..., None, :])
        return sd[..., None] * (vectors * np.sqrt(np.maximum(values, 0))[..., None, :]) @ vectors.mT

    @property
    def common(self) -> np.ndarray:
        """The loadings on uncorrelated factors of unit variance."""
        return self.loadings @ self.factor_root

    def diagonal(self) -> np.ndarray:
        """Give each asset's variance."""
        shared = np.einsum("...k,...k", self.loadings @ self.factor_cov, self.loadings)
        return shared + self.specific

    def mean(self, axis: int = 0) -> np.ndarray:
        """Average a stack over its draws, which gives a dense matrix."""
        if axis:
            return np.asarray(self).mean(axis)
        total, step = np.diag(self.specific.sum(axis=0)), _NUMBERS_AT_ONCE // self.loadings[0].size
        for first in range(0, len(self), step + 1):
            rows = self[first : first + step + 1].common.mT.reshape(-1, len(total))
            total += rows.T @ rows
        return total / len(self)

    def __len__(self) -> int:
        return len(self.specific)

    def __getitem__(self, draws: Any) -> Self:
        return type(self)(self.loadings[draws], self.factor_cov[draws], self.specific[draws])

    def __matmul__(self, vector: np.ndarray) -> np.ndarray:
        if np.ndim(vector) != 1:
            return np.asarray(self) @ vector
        pull = self.factor_cov @ (vector @ self.loadings)[..., None]
        return (self.loadings @ pull)[..., 0] + self.specific * vector

    def __rmatmul__(self, vector: np.ndarray) -> np.ndarray:
        return self @ vector if np.ndim(vector) == 1 else vector @ np.asarray(self)

    def __mul__(self, number: float) -> Self:
        return replace(self, factor_cov=self.factor_cov * number, specific=self.specific * number)

    __rmul__ = __mul__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        common, each = self.common, np.arange(self.shape[-1])
        dense = common @ common.mT
        dense[..., each, each] += self.specific
        return dense

    def __repr__(self) -> str:
        return f"FactorCovariance(shape {self.shape}, {self.loadings.shape[-1]} factors)"


type Covariance = np.ndarray | FactorCovariance


def total_covariance(means: np.ndarray, covs: Covariance) -> np.ndarray:
    """Give the covariance of an even mixture: the mean of `covs`, plus that of the `means`."""
    deviations = means - means.mean(axis=0)
    return covs.mean(axis=0) + deviations.T @ deviations / len(means)


def condensed(cov: np.ndarray, specific: np.ndarray, factors: int) -> FactorCovariance | None:
    """Put an average of factor covariances back into that form; None if it is too far from it.

    Each variance stays exact. In units of specific risk, what is dropped off the diagonal is the
    averaging's Monte Carlo noise, whose size shows in the most negative eigenvalue.
    """
    count, variances = len(cov), cov.diagonal()

    def kept(values: np.ndarray, vectors: np.ndarray, sd: np.ndarray) -> FactorCovariance:
        loadings = sd[:, None] * vectors * np.sqrt(np.maximum(values - 1, 0))
        return FactorCovariance(
            loadings, np.eye(len(values)), variances - (loadings**2).sum(axis=1)
        )

    for _ in range(_REFINEMENTS):
        if not (specific > 0).all():
            return None
        sd = np.sqrt(specific)
        leading = [max(count - factors, 0), count - 1]
        values, vectors = linalg.eigh(cov / np.outer(sd, sd), subset_by_index=leading)
        specific = kept(values, vectors, sd).specific
    values, vectors = np.linalg.eigh(cov / np.outer(sd, sd))
    noise = 1 - values[0]
    large = values > 1 + np.clip(1.25 * noise, _NEGLIGIBLE, _MOST_NOISE)
    large[-1] = True
    form = kept(values[large], vectors[:, large], sd)
    fits = noise < _MOST_NOISE and large.sum() <= count / 3 and (form.specific > 0).all()
    return form if fits else None
