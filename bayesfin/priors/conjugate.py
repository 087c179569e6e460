"""The conjugate multivariate regression Y = X B + U, which most linear models here are."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

_NUMBERS_AT_ONCE = 100_000  # a block of draws that stays in the processor's cache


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

    def draw(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Give independent draws of B and of cov, with the draws along the first axis."""
        responses = len(self.scale)
        B, cov = np.empty((size, *self.mean.shape)), np.empty((size, responses, responses))
        scale_root = linalg.cholesky(self.scale, lower=True)
        spread = linalg.inv(linalg.cholesky(self.precision))
        step = max(1, _NUMBERS_AT_ONCE // max(responses**2, self.mean.size))
        for first in range(0, size, step):
            block = slice(first, first + step)
            roots = _inverse_wishart_roots(self.df, scale_root, len(B[block]), rng)
            np.matmul(roots, roots.mT, out=cov[block])
            B[block] = self.mean + spread @ rng.standard_normal(B[block].shape) @ roots.mT
        return B, cov

    def of(self, responses: np.ndarray) -> "NormalInverseWishart":
        """Give the marginal law of the responses at these positions."""
        df, scale = self.df - len(self.scale) + len(responses), self.scale[responses][:, responses]
        return NormalInverseWishart(self.mean[:, responses], self.precision, df, scale)

    def update(
        self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray | None = None
    ) -> "NormalInverseWishart":
        """Give the posterior after these observations, each counted `weights` times."""
        count = len(Y) if weights is None else weights.sum()
        if weights is not None:
            X, Y = X * np.sqrt(weights)[:, None], Y * np.sqrt(weights)[:, None]
        precision = self.precision + X.T @ X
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
