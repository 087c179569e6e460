"""The posterior of a Gaussian or t copula's parameters, from ranks."""

from typing import Any

import numpy as np
from scipy import interpolate, special, stats

from bayesfin.errors import InputError
from bayesfin.predictive.linalg import transport

# As for t errors elsewhere, nu is 2 plus an exponential with this mean.
_PRIOR_MEAN_EXCESS = 10
_KNOTS = np.linspace(np.log(2), np.log(200), 14)
_FINE = np.linspace(_KNOTS[0], _KNOTS[-1], 4000)
_STEP = 0.05  # in log nu, for slopes
_SIMULATIONS = 30
_CENTRING_STEPS = 3
_MOST_ITERATIONS = 200
_TOLERANCE = 1e-7
_LEAST_EIGENVALUE = 1e-8
_ORDERS, _NORMAL_NODES, _SCALE_NODES, _REACH = 10, 400, 32, 8.0


def fixed_stream() -> np.random.Generator:
    """Give the same random numbers each time, for integrals that go into an estimate.

    Their error is far below the estimate's own, but an optimiser would trade on it if it changed.
    """
    return np.random.default_rng(0)


def posterior(
    ranks: np.ndarray, fat_tailed: bool, draws: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw correlations and degrees of freedom, from each column's ranks, which count from 0.

    nu follows its prior times the profile likelihood, corrected for the bias and the noise that
    ranks bring. Given nu, the correlations are those of an inverse Wishart matrix around their
    estimate, with that estimate's large-sample precision.
    """
    (dates, size), normal = ranks.shape, _normal_correlations(ranks)
    if not fat_tailed:
        corr = [_around(normal, dates, rng) for _ in range(draws)]
        return centred(np.array(corr), normal), np.full(draws, np.inf)
    fitted = [_fit_t(ranks, nu, normal) for nu in np.exp(_KNOTS)]
    estimates, likelihoods = map(np.array, zip(*fitted, strict=True))
    log_prior = _FINE - np.exp(_FINE) / _PRIOR_MEAN_EXCESS
    profile = interpolate.CubicSpline(_KNOTS, likelihoods)(_FINE)
    between = interpolate.make_interp_spline(_KNOTS, estimates, k=1)
    centre = special.softmax(profile + log_prior) @ _FINE
    bias, power = _rank_corrections(between(centre), centre, dates, fixed_stream())
    weights = special.softmax(power * (profile - bias * _FINE) + log_prior)
    # Evenly spaced quantiles leave no noise in an average over nu.
    places = (rng.permutation(draws) + 0.5) / draws
    nus = np.exp(_FINE[np.searchsorted(weights.cumsum(), places)])
    corr = [_around(between(np.log(nu)), dates * (1 - 2 / (nu + size + 2)), rng) for nu in nus]
    return centred(np.array(corr), between(weights @ _FINE)), nus


def unexplained(ranks: np.ndarray) -> np.ndarray:
    """Give the share of the variance of each column's normal scores that the others leave."""
    return 1 / np.diag(np.linalg.inv(_normal_correlations(ranks)))


def sample(corr: np.ndarray, nu: np.ndarray, repeats: int, rng: np.random.Generator) -> np.ndarray:
    """Give `repeats` uniform vectors for each draw of the parameters, as rows."""
    x = rng.standard_normal((len(corr), repeats, corr.shape[1])) @ np.linalg.cholesky(corr).mT
    if np.isinf(nu).all():
        return special.ndtr(x).reshape(-1, corr.shape[1])
    nu = nu[:, None, None]
    x /= np.sqrt(rng.chisquare(nu, (len(corr), repeats, 1)) / nu)
    return special.stdtr(nu, x).reshape(-1, corr.shape[1])


def linear_correlations(corr: np.ndarray, nu: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """Give the Pearson correlations that the copula gives margins, which are sorted columns.

    A t vector is a normal one times a common scale. Given that scale, each margin is a series in
    Hermite polynomials of its own normal, and terms of order k covary as corr^k (Mehler's formula).
    """
    rho, inverse_nu = corr.mean(axis=0), np.mean(1 / nu)
    z, weights = _normal_nodes(_NORMAL_NODES)
    places, chances = special.ndtr(z)[None], np.ones(1)
    if inverse_nu:
        normal, chances = _normal_nodes(_SCALE_NODES)
        scales = np.sqrt(special.chdtri(1 / inverse_nu, special.ndtr(normal)) * inverse_nu)
        places = special.stdtr(1 / inverse_nu, z / scales[:, None])
    values = margins[(places * len(margins)).astype(int).clip(max=len(margins) - 1)]
    values -= chances @ (weights @ values)
    orders = np.arange(_ORDERS)[:, None]
    hermite = special.eval_hermitenorm(orders, z) / np.sqrt(special.factorial(orders))
    terms = ((hermite * weights) @ values).swapaxes(0, 1)  # order by scale by margin
    cov: Any = sum((x.T * chances) @ x * rho**k for k, x in enumerate(terms))
    return unit_diagonal(cov)


def _normal_nodes(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Give an even grid and its weights for a mean over a standard normal."""
    z = np.linspace(-_REACH, _REACH, count)
    return z, special.softmax(-(z**2) / 2)


def tail_dependence(corr: np.ndarray, nu: np.ndarray) -> np.ndarray:
    """Give the limit of the chance that one margin is in its far tail, given that another is."""
    if np.isinf(nu).all():
        return np.zeros_like(corr) + np.eye(corr.shape[1])
    df = nu[:, None, None] + 1
    return 2 * special.stdtr(df, -np.sqrt(df * np.maximum(1 - corr, 0) / (1 + corr)))


def unit_diagonal(matrix: np.ndarray) -> np.ndarray:
    """Scale a covariance, or a stack of them, to correlations."""
    variances = np.diagonal(matrix, axis1=-2, axis2=-1)
    return matrix / np.sqrt(variances[..., :, None] * variances[..., None, :])


def centred(draws: np.ndarray, corr: np.ndarray) -> np.ndarray:
    """Move draws of a correlation matrix so that their mean is `corr`, with no noise."""
    for _ in range(_CENTRING_STEPS):  # a shift would not keep them positive definite
        stretch = transport(draws.mean(axis=0), corr)
        draws = unit_diagonal(stretch @ draws @ stretch.T)
    return draws


def _correlations(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return unit_diagonal((x.T * weights) @ x)


def _places(ranks: np.ndarray) -> np.ndarray:
    return np.arange(1, len(ranks) + 1) / (len(ranks) + 1)


def _normal_correlations(ranks: np.ndarray) -> np.ndarray:
    corr = _correlations(special.ndtri(_places(ranks))[ranks], np.ones(len(ranks)))
    if np.linalg.eigvalsh(corr)[0] < _LEAST_EIGENVALUE:
        raise InputError("Some margins move exactly together; leave one of them out.")
    return corr


def _fit_t(ranks: np.ndarray, nu: float, corr: np.ndarray) -> tuple[np.ndarray, float]:
    """Estimate the correlations by reweighting, and give the copula's log-likelihood there."""
    quantiles = special.stdtrit(nu, _places(ranks))
    x = quantiles[ranks]
    for _ in range(_MOST_ITERATIONS):
        squares = np.einsum("ti,ti->t", x @ np.linalg.inv(corr), x)
        corr, before = _correlations(x, 1 / (nu + squares)), corr
        if np.abs(corr - before).max() < _TOLERANCE:
            break
    joint = stats.multivariate_t(shape=corr, df=nu).logpdf(x)
    return corr, joint.sum() - x.shape[1] * stats.t.logpdf(quantiles, nu).sum()


def _rank_corrections(
    corr: np.ndarray, log_nu: float, dates: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Give the slope to take off the profile, and the power that tempers it, by simulation.

    At the truth, a true likelihood's slope has mean zero and a variance equal to its curvature.
    Ranks break both, and more so with each margin.
    """
    law = stats.multivariate_t(shape=corr, df=np.exp(log_nu), seed=rng)
    nus = np.exp(log_nu + _STEP * np.arange(-1, 2))
    samples = (law.rvs(dates).argsort(axis=0).argsort(axis=0) for _ in range(_SIMULATIONS))
    low, middle, high = np.transpose([[_fit_t(x, nu, corr)[1] for nu in nus] for x in samples])
    slopes, curvature = (high - low) / (2 * _STEP), np.mean(2 * middle - low - high) / _STEP**2
    variance = slopes.var(ddof=1) * (1 + 1 / _SIMULATIONS)
    return slopes.mean(), np.clip(curvature / variance, 0, 1)


def _around(corr: np.ndarray, dates: float, rng: np.random.Generator) -> np.ndarray:
    return unit_diagonal(stats.invwishart.rvs(dates + len(corr) - 1, corr, random_state=rng))
