"""The means of the latent model: their normal prior, held as a few factors, and its Gibbs step."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from bayesfin.priors.means import Normal

_LEAST_EIGENVALUE, _MOST_AXES = 1.5, 50


@dataclass(frozen=True)
class FactorNormal:
    """A normal law with the covariance loadings loadings' + diag(sd^2)."""

    mean: np.ndarray
    loadings: np.ndarray
    sd: np.ndarray

    @classmethod
    def near(cls, law: Normal) -> Self:
        """Keep each variance given all the others, and the axes that stand well above those."""
        scale = np.sqrt(np.diag(law.cov))
        corr, count = law.cov / np.outer(scale, scale), len(scale)
        own = np.diag(np.linalg.inv(corr)) ** -0.5
        top = max(count - _MOST_AXES, 0), count - 1
        values, axes = linalg.eigh(corr / np.outer(own, own), subset_by_index=top)
        kept = values >= min(_LEAST_EIGENVALUE, values[-1])
        loadings = own[:, None] * axes[:, kept] * np.sqrt(np.maximum(values[kept] - 1, 1e-6))
        return cls(law.mean, loadings * scale[:, None], own * scale)

    def draw_given(
        self, averages: np.ndarray, errors: np.ndarray, B: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw the means and a standard normal w, given averages ~ N(means + B w, errors^2)."""
        X, total = np.hstack([self.loadings, B]), np.hypot(self.sd, errors)
        white, gaps = X / total[:, None], averages - self.mean
        pull = white.T @ (gaps / total + rng.standard_normal(len(X)))
        w = np.linalg.solve(
            white.T @ white + np.eye(len(pull)), pull + rng.standard_normal(len(pull))
        )
        own, share = self.loadings.shape[1], self.sd / total
        alphas = share**2 * (gaps - X @ w) + share * errors * rng.standard_normal(len(X))
        return self.mean + self.loadings @ w[:own] + alphas, w[own:]
