"""The posterior of a Gaussian or t copula's parameters, from ranks."""

import numpy as np
from scipy import interpolate, special, stats

from bayesfin.errors import InputError

# As for t errors elsewhere, nu is 2 plus an exponential with this mean.
_PRIOR_MEAN_EXCESS = 10
_KNOTS = np.linspace(np.log(2), np.log(200), 14)
_FINE = np.linspace(_KNOTS[0], _KNOTS[-1], 4000)
_MOST_ITERATIONS = 200
_TOLERANCE = 1e-7
_LEAST_EIGENVALUE = 1e-8


def posterior(
    ranks: np.ndarray, fat_tailed: bool, draws: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw correlations and degrees of freedom, from each column's ranks, which count from 0.

    nu follows its prior times the profile likelihood. Given nu, the correlations are those of an
    inverse Wishart matrix around their estimate, with that estimate's large-sample precision.
    """
    dates, size = ranks.shape
    places = np.arange(1, dates + 1) / (dates + 1)
    normal = _correlations(special.ndtri(places)[ranks], np.ones(dates))
    if np.linalg.eigvalsh(normal)[0] < _LEAST_EIGENVALUE:
        raise InputError("Some margins move exactly together; leave one of them out.")
    if not fat_tailed:
        corr = [_around(normal, dates, rng) for _ in range(draws)]
        return np.array(corr), np.full(draws, np.inf)
    fitted = [_fit_t(places, ranks, nu, normal) for nu in np.exp(_KNOTS)]
    estimates, likelihoods = map(np.array, zip(*fitted, strict=True))
    log_prior = _FINE - np.exp(_FINE) / _PRIOR_MEAN_EXCESS
    weights = special.softmax(interpolate.CubicSpline(_KNOTS, likelihoods)(_FINE) + log_prior)
    nus = np.exp(rng.choice(_FINE, draws, p=weights))
    between = interpolate.make_interp_spline(_KNOTS, estimates, k=1)
    corr = [_around(between(np.log(nu)), dates * (1 - 2 / (nu + size + 2)), rng) for nu in nus]
    return np.array(corr), nus


def sample(corr: np.ndarray, nu: np.ndarray, repeats: int, rng: np.random.Generator) -> np.ndarray:
    """Give `repeats` uniform vectors for each draw of the parameters, as rows."""
    x = rng.standard_normal((len(corr), repeats, corr.shape[1])) @ np.linalg.cholesky(corr).mT
    if np.isinf(nu).all():
        return special.ndtr(x).reshape(-1, corr.shape[1])
    nu = nu[:, None, None]
    x /= np.sqrt(rng.chisquare(nu, (len(corr), repeats, 1)) / nu)
    return special.stdtr(nu, x).reshape(-1, corr.shape[1])


def tail_dependence(corr: np.ndarray, nu: np.ndarray) -> np.ndarray:
    """Give the limit of the chance that one margin is in its far tail, given that another is."""
    if np.isinf(nu).all():
        return np.zeros_like(corr) + np.eye(corr.shape[1])
    df = nu[:, None, None] + 1
    return 2 * special.stdtr(df, -np.sqrt(df * np.maximum(1 - corr, 0) / (1 + corr)))


def unit_diagonal(matrix: np.ndarray) -> np.ndarray:
    """Scale a covariance to correlations."""
    return matrix / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))


def _correlations(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return unit_diagonal((x.T * weights) @ x)


def _fit_t(
    places: np.ndarray, ranks: np.ndarray, nu: float, corr: np.ndarray
) -> tuple[np.ndarray, float]:
    """Estimate the correlations by reweighting, and give the copula's log-likelihood there."""
    quantiles, size = special.stdtrit(nu, places), len(corr)
    x = quantiles[ranks]
    for _ in range(_MOST_ITERATIONS):
        squares = np.einsum("ti,ti->t", x @ np.linalg.inv(corr), x)
        corr, before = _correlations(x, 1 / (nu + squares)), corr
        if np.abs(corr - before).max() < _TOLERANCE:
            break
    joint = stats.multivariate_t(shape=corr, df=nu).logpdf(x).sum()
    return corr, joint - size * stats.t.logpdf(quantiles, nu).sum()


def _around(corr: np.ndarray, dates: float, rng: np.random.Generator) -> np.ndarray:
    return unit_diagonal(stats.invwishart.rvs(dates + len(corr) - 1, corr, random_state=rng))
