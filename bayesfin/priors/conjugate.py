"""The conjugate multivariate regression Y = X B + U, which most linear models here are."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, special

_NUMBERS_AT_ONCE = 100_000  # a block of draws that stays in the processor's cache


def blocks(draws: int, numbers_per_draw: int) -> Iterator[slice]:
    """Go through draws a block at a time."""
    step = max(1, _NUMBERS_AT_ONCE // numbers_per_draw)
    return (slice(first, first + step) for first in range(0, draws, step))


@dataclass(frozen=True)
class NormalInverseWishart:
    """cov ~ IW(df, scale), and vec(B) | cov ~ N(vec(mean), cov kron inverse(precision)).

    `mean` is regressors by responses. A zero on the diagonal of `precision` makes that row of B
    flat, and ``df=0`` with a zero `scale` is the prior |cov|^(-(N+1)/2).
    """

    mean: np.ndarray
    precision: np.ndarray
    df: float
    scale: np.ndarray

    @classmethod
    def diffuse(cls, regressors: int, responses: int) -> "NormalInverseWishart":
        """Give Jeffreys' independence prior."""
        square = np.zeros((regressors, regressors))
        return cls(np.zeros((regressors, responses)), square, 0.0, np.zeros((responses,) * 2))

    @property
    def flat(self) -> np.ndarray:
        """Which rows of B have no prior."""
        return np.diag(self.precision) == 0

    @property
    def proper(self) -> bool:
        """Whether the density has a finite integral."""
        return self.df > len(self.scale) - 1 and not self.flat.any()

    @property
    def mean_cov(self) -> np.ndarray:
        """The mean of the covariance."""
        return self.scale / (self.df - len(self.scale) - 1)

    @property
    def spread(self) -> np.ndarray:
        """The inverse of `precision`."""
        return self._spread_root @ self._spread_root.T

    def draw(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Give independent draws of B and of cov, with the draws along the first axis."""
        B, cov = np.empty((size, *self.mean.shape)), np.empty((size, *self.scale.shape))
        for block in blocks(size, max(self.scale.size, self.mean.size)):
            B[block], roots = self.draw_roots(len(B[block]), rng)
            np.matmul(roots, roots.mT, out=cov[block])
        return B, cov

    def draw_roots(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Give independent draws of B and of the Cholesky factor of cov."""
        roots = _inverse_wishart_roots(self.df, self._scale_root, size, rng)
        white = rng.standard_normal((size, *self.mean.shape))
        return self.mean + self._spread_root @ white @ roots.mT, roots

    def of(
        self, responses: np.ndarray, rows: np.ndarray | slice = slice(None)
    ) -> "NormalInverseWishart":
        """Give the marginal law of the responses at these positions; `rows` reorders those of B."""
        df, scale = self.df - len(self.scale) + len(responses), self.scale[responses][:, responses]
        mean, precision = self.mean[rows][:, responses], self.precision[rows][:, rows]
        return NormalInverseWishart(mean, precision, df, scale)

    def given_first(self, count: int) -> "NormalInverseWishart":
        """Give the law of the regression of the later responses on X and the first `count`."""
        if not count:
            return self
        old, new, regressors = slice(count), slice(count, None), len(self.mean)
        point = np.hstack([np.eye(regressors), self.mean[:, old]])
        precision = point.T @ self.precision @ point
        precision[regressors:, regressors:] += self.scale[old, old]
        slopes = np.zeros_like(self.scale[old, new])
        if self.scale[old, new].any():
            slopes = linalg.cho_solve(linalg.cho_factor(self.scale[old, old]), self.scale[old, new])
        mean = np.vstack([self.mean[:, new] - self.mean[:, old] @ slopes, slopes])
        scale = self.scale[new, new] - self.scale[new, old] @ slopes
        # `update` takes a degree of freedom for each flat row, which only those of X owe.
        df = self.df + np.sum(np.diag(precision)[regressors:] == 0)
        return NormalInverseWishart(mean, precision, df, scale)

    def scaled(self, factor: float) -> "NormalInverseWishart":
        """Give the law of `factor` times both B and cov, as in annual figures."""
        mean, precision = factor * self.mean, self.precision / factor
        return NormalInverseWishart(mean, precision, self.df, factor * self.scale)

    def with_products(self, products: np.ndarray) -> "NormalInverseWishart":
        """Add to the residuals' cross-products."""
        return replace(self, scale=self.scale + (products + products.T) / 2)

    def update(
        self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray | None = None
    ) -> "NormalInverseWishart":
        """Give the posterior after these observations, each counted `weights` times."""
        count = len(Y) if weights is None else weights.sum()
        if weights is not None:
            X, Y = X * np.sqrt(weights)[:, None], Y * np.sqrt(weights)[:, None]
        precision = self.precision + X.T @ X
        shift, residuals = self.mean, Y
        if len(precision):
            shift = linalg.cho_solve(linalg.cho_factor(precision), X.T @ (Y - X @ self.mean))
            residuals = Y - X @ (self.mean + shift)
        scale = self.scale + residuals.T @ residuals + shift.T @ self.precision @ shift
        df = self.df + count - self.flat.sum()
        return NormalInverseWishart(self.mean + shift, precision, df, (scale + scale.T) / 2)

    def log_evidence(self, X: np.ndarray, Y: np.ndarray) -> float:
        """Give the log marginal likelihood of Y.

        Any improper part of the prior counts with the constant 1, so that the result compares only
        with those of priors that have the same improper part.
        """
        gained = self.update(X, Y)._log_normaliser() - self._log_normaliser()
        return gained - (len(Y) - self.flat.sum()) * Y.shape[1] / 2 * np.log(np.pi)

    def log_constant(self) -> float:
        """Give the logarithm of the constant factor in the density of B and cov."""
        twos = self.df * len(self.scale) * np.log(2) + self.mean.size * np.log(2 * np.pi)
        return -self._log_normaliser() - twos / 2

    @cached_property
    def _scale_root(self) -> np.ndarray:
        return np.linalg.cholesky(self.scale)

    @cached_property
    def _spread_root(self) -> np.ndarray:
        root = np.linalg.cholesky(self.precision)
        return linalg.lapack.dtrtri(root.T)[0] if len(root) else root

    def _log_normaliser(self) -> float:
        responses, informed = len(self.scale), np.ix_(~self.flat, ~self.flat)
        total = -responses / 2 * np.linalg.slogdet(self.precision[informed])[1]
        if self.scale.any():
            total += special.multigammaln(self.df / 2, responses)
            total -= self.df / 2 * np.linalg.slogdet(self.scale)[1]
        return total


def _inverse_wishart_roots(
    df: float, scale_root: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Give Cholesky factors of inverse-Wishart draws, by Bartlett's decomposition."""
    order = len(scale_root)
    diagonal = np.sqrt(rng.chisquare(df - order + np.arange(1, order + 1), (size, order)))
    if order == 1:
        return scale_root / diagonal[..., None]
    factors, below = np.zeros((size, order * order)), np.flatnonzero(np.tri(order, k=-1))
    factors[:, below] = rng.standard_normal((size, len(below)))
    factors[:, :: order + 1] = diagonal
    roots = np.repeat(scale_root[None], size, axis=0)
    # NumPy has no batched triangular solve. BLAS works in place on the transposes.
    for factor, root in zip(factors.reshape(size, order, order).mT, roots.mT, strict=True):
        linalg.blas.dtrsm(1.0, factor, root, overwrite_b=True)
    return roots
