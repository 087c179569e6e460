"""The posterior of normal means and an independent inverse-Wishart covariance, with no gaps.

With the covariance integrated out, the likelihood of the means is a Student t: a normal whose
precision is scaled by one chi-square number. So their posterior is a mixture of normals over that
number alone, which a grid integrates.
"""

from functools import cached_property

import numpy as np
from scipy import linalg, special

from bayesfin.priors.conjugate import NormalInverseWishart, blocks
from bayesfin.priors.histories import PosteriorMoments
from bayesfin.priors.means import Normal

_COARSE, _FINE = 128, 256
_LOG_RANGE = -25.0, 4.0  # about the chi-square's mean
_NEGLIGIBLE = 30.0  # below the largest log density


class IndependentPosterior:
    """The posterior after the rows `Y`, each counted `weights` times."""

    def __init__(
        self, means: Normal, covariance: NormalInverseWishart, Y: np.ndarray, weights: np.ndarray
    ) -> None:
        self.prior_mean, self.prior, self.dates = means.mean, covariance, weights.sum()
        self.average = weights @ Y / self.dates
        self.deviations = Y - self.average
        self.law = covariance.update(Y[:, :0], self.deviations, weights)
        # In these coordinates the prior is diagonal, and the likelihood is spherical.
        self.root = np.linalg.cholesky(self.law.scale / self.dates)
        self.whitener = linalg.lapack.dtrtri(self.root, lower=True)[0]
        variances, self.vectors = np.linalg.eigh(self.whitener @ means.cov @ self.whitener.T)
        self.variances, self.basis = np.maximum(variances, 0), self.root @ self.vectors
        self.gaps = self.whitener @ (self.average - means.mean) @ self.vectors

    def draw(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Give independent draws of the means and of the covariance."""
        precisions, chances, _ = self._mixture
        centres, variances = self._given(rng.choice(precisions, size, p=chances))
        white = rng.normal(centres, np.sqrt(variances))
        cov, errors = np.empty((size, *self.root.shape)), white - self.gaps
        # The means' errors add one term to the scale, which stretches each root along one axis.
        stretch = 1 / (1 + np.sqrt(1 + np.sum(errors**2, axis=1, keepdims=True)))
        along, across = stretch * errors @ self.basis.T, errors @ self.vectors.T @ self.whitener
        for block in blocks(size, self.root.size):
            roots = self.law.draw_roots(len(cov[block]), rng)[1]
            roots += along[block, :, None] * (across[block, None] @ roots)
            np.matmul(roots, roots.mT, out=cov[block])
        return self.prior_mean + white @ self.basis.T, cov

    def moments(self) -> PosteriorMoments:
        """Give the posterior moments, with no Monte Carlo error."""
        precisions, chances, _ = self._mixture
        centres, variances = self._given(precisions)
        centre = chances @ centres
        spread = (np.sqrt(chances)[:, None] * (centres - centre)) @ self.basis.T
        of_mean = self.basis * (chances @ variances) @ self.basis.T + spread.T @ spread
        mean, of_mean = self.prior_mean + self.basis @ centre, (of_mean + of_mean.T) / 2
        errors = self.dates * (of_mean + np.outer(*[mean - self.average] * 2))
        return PosteriorMoments(mean, of_mean, self.law.with_products(errors).mean_cov)

    def log_evidence(self) -> float:
        """Give the log marginal likelihood of rows that each count once."""
        return self.prior.log_evidence(self.deviations[:, :0], self.deviations) + self._mixture[2]

    @cached_property
    def _mixture(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Give the chi-square's values, their posterior chances, and the log of their total."""
        logs = np.log(self.law.df) + np.linspace(*_LOG_RANGE, _COARSE)
        for _ in range(2):
            density = self._log_density(logs)
            kept = np.flatnonzero(density > density.max() - _NEGLIGIBLE)
            logs = np.linspace(
                logs[max(kept[0] - 1, 0)], logs[min(kept[-1] + 1, len(logs) - 1)], _FINE
            )
        density = self._log_density(logs)
        total = special.logsumexp(density)
        return np.exp(logs), np.exp(density - total), total + np.log(logs[1] - logs[0])

    def _log_density(self, logs: np.ndarray) -> np.ndarray:
        precisions, half = np.exp(logs)[:, None], self.law.df / 2
        spread = 1 + precisions * self.variances
        misfit = np.sum(np.log(spread) + precisions * self.gaps**2 / spread, axis=1)
        return half * (logs - np.log(2)) - special.gammaln(half) - (np.exp(logs) + misfit) / 2

    def _given(self, precisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        variances = self.variances / (1 + precisions[:, None] * self.variances)
        return precisions[:, None] * variances * self.gaps, variances
