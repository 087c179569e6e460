"""The conjugate multivariate regression Y = X B + U, which most linear models here are."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special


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

    def update(self, X: np.ndarray, Y: np.ndarray) -> "NormalInverseWishart":
        """Give the posterior after these observations."""
        precision = self.precision + X.T @ X
        shift = linalg.cho_solve(linalg.cho_factor(precision), X.T @ (Y - X @ self.mean))
        residuals = Y - X @ (self.mean + shift)
        scale = self.scale + residuals.T @ residuals + shift.T @ self.precision @ shift
        df = self.df + len(Y) - self.flat.sum()
        return NormalInverseWishart(self.mean + shift, precision, df, (scale + scale.T) / 2)

    def log_evidence(self, X: np.ndarray, Y: np.ndarray) -> float:
        """Give the log marginal likelihood of Y. The prior must be proper."""
        gained = self.update(X, Y)._log_normaliser() - self._log_normaliser()
        return gained - Y.size / 2 * np.log(np.pi)

    def _log_normaliser(self) -> float:
        responses = len(self.scale)
        return (
            special.multigammaln(self.df / 2, responses)
            - self.df / 2 * np.linalg.slogdet(self.scale)[1]
            - responses / 2 * np.linalg.slogdet(self.precision)[1]
        )
