"""The default conjugate priors, which scale with the data."""

import numpy as np
from scipy import linalg, optimize, special

from bayesfin.priors.conjugate import NormalInverseWishart

_WIDTH = 2.5  # prior sd of a coefficient, in sds of the response for one sd of the regressor
_LEAST_RESIDUAL_SHARE = 1e-10
_MOST_CORRELATION = 0.999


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


def shrinkage(Y: np.ndarray) -> NormalInverseWishart:
    """Shrink means to their average and the covariance to constant correlation.

    The strength of each maximises the marginal likelihood. The targets come from the same data, so
    neither may outweigh it, and with too few assets to pool they are worth one date.
    """
    dates, assets = Y.shape
    means = Y.mean(axis=0)
    squares = (Y - means).T @ (Y - means)
    target = _constant_correlation(squares / (dates - 1))
    eigenvalues, basis = linalg.eigh(squares, target)
    eigenvalues, gaps = np.maximum(eigenvalues, 0), ((means - means.mean()) @ basis) ** 2

    def cost(logs: np.ndarray) -> float:
        tau, weight = np.exp(logs)
        df = weight + assets + 1
        log_det = np.log(weight + eigenvalues).sum() + np.log1p(
            dates * tau / (dates + tau) * np.sum(gaps / (weight + eigenvalues))
        )
        return -(
            assets / 2 * np.log(tau / (dates + tau))
            + special.multigammaln((df + dates) / 2, assets)
            - special.multigammaln(df / 2, assets)
            + df * assets / 2 * np.log(weight)
            - (df + dates) / 2 * log_det
        )

    most = np.log([dates if assets > 3 else 1, dates + assets if assets > 2 else 1])
    bounds = [(np.log(1e-3), most[0]), (0.0, most[1])]
    best = optimize.minimize(cost, most / 2, bounds=bounds, jac="3-point", tol=1e-12)
    tau, weight = np.exp(best.x)
    return NormalInverseWishart(
        np.full((1, assets), means.mean()), np.array([[tau]]), weight + assets + 1, weight * target
    )


def _constant_correlation(cov: np.ndarray) -> np.ndarray:
    others, sd = max(len(cov) - 1, 1), np.sqrt(np.diag(cov))
    average = ((cov / np.outer(sd, sd)).sum() - len(cov)) / (len(cov) * others)
    correlation = np.full_like(
        cov, np.clip(average, -_MOST_CORRELATION / others, _MOST_CORRELATION)
    )
    np.fill_diagonal(correlation, 1)
    return correlation * np.outer(sd, sd)
