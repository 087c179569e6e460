"""The default priors of linear models, which scale with the data."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesfin.data.returns import Convention
from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.covariances import covariance_prior, worth_in_dates
from bayesfin.priors.histories import Chain
from bayesfin.priors.means import Normal, market_line, sharpe_worth

_WIDTH = 2.5  # prior sd of a coefficient, in sds of the response for one sd of the regressor
_LEAST_RESIDUAL_SHARE = 1e-10


def weak_regression(X: np.ndarray, Y: np.ndarray) -> NormalInverseWishart:
    """Give a proper prior that the data swamps. The first column of X is the constant."""
    dates, responses = Y.shape
    centre, spread = X[:, 1:].mean(axis=0), X[:, 1:].std(axis=0)
    variance = Y.var(axis=0, ddof=1)
    standard, deviations = (X[:, 1:] - centre) / spread, Y - Y.mean(axis=0)
    slopes, _, rank, _ = np.linalg.lstsq(standard, deviations)
    residual = variance
    if (spare := dates - 1 - rank) > 1:
        residual = np.sum((deviations - standard @ slopes) ** 2, axis=0) / spare
        residual = np.maximum(residual, _LEAST_RESIDUAL_SHARE * variance)
    # The conjugate prior counts in residual sds; this makes its width count in the response's.
    worth = np.min(residual / variance) / _WIDTH**2
    to_standard = np.diag(np.r_[1.0, spread])
    to_standard[0, 1:] = centre
    mean = np.zeros((X.shape[1], responses))
    mean[0] = Y.mean(axis=0)
    return NormalInverseWishart(
        mean, worth * to_standard.T @ to_standard, responses + 2.0, np.diag(residual)
    )


@dataclass(frozen=True)
class DefaultMoments:
    """The default prior of assets' means and covariance, and a rough posterior of each.

    `conjugate` is the nearest conjugate prior, which fills in what a `Conjugate` leaves out.
    """

    means: Normal
    covariance: Chain
    rough_means: Normal
    rough_covariance: Chain
    conjugate: NormalInverseWishart

    @classmethod
    def of(cls, Y: np.ndarray, weights: np.ndarray, convention: Convention) -> Self:
        """Work it out from returns with NaN in their gaps.

        What `weights` takes from a date goes into the means' prior, so they use every date in full.
        """
        ones, assets = np.ones(len(Y)), Y.shape[1]
        prior, rough = covariance_prior(Y, ones)
        cov = recent = rough.mean_cov
        means = line = market_line(cov, Normal.of_averages(Y, ones, cov), len(Y), convention)
        if weights.min() < 1:
            means = line.update(Normal.of_averages(Y, 1 - weights, cov))
            prior, rough = covariance_prior(Y, weights)
            recent = rough.mean_cov
        tau, worth = sharpe_worth(convention, len(Y)), worth_in_dates(assets, weights.sum())
        conjugate = NormalInverseWishart(
            line.mean[None], np.array([[tau]]), worth + assets + 1, worth * recent
        )
        return cls(
            means, prior, means.update(Normal.of_averages(Y, weights, recent)), rough, conjugate
        )
