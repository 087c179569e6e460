"""Moments of the compounded return, from the moments of a sum of returns given each draw."""

import numpy as np

from bayesfin.data.returns import Convention
from bayesfin.models.fitted import Simulation
from bayesfin.predictive import ConditionalMoments

_MOST_KEPT_NUMBERS = 20_000_000
_NUMBERS_AT_ONCE = 2_000_000


def horizon_moments(
    simulation: Simulation, convention: Convention, horizon: int
) -> tuple[np.ndarray, np.ndarray, ConditionalMoments]:
    """Give the predictive mean and covariance of decimal simple returns, and those of each draw.

    Simple returns compound as equal independent periods, which is exact for one period and for
    independent returns. Log moments are pooled over the posterior and converted once, because
    fat-tailed log returns have no finite simple mean to average.
    """
    scale, (draws, assets) = convention.scale, simulation.mean.shape

    def moments(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        mean, cov = simulation.mean[rows] / scale, simulation.cov[rows] / scale**2
        return (mean, cov) if convention.kind == "log" else _compounded(mean, cov, horizon)

    means, average_cov = np.empty((draws, assets)), np.zeros((assets, assets))
    step = max(1, _NUMBERS_AT_ONCE // assets**2)
    for rows in (slice(first, first + step) for first in range(0, draws, step)):
        means[rows], cov = moments(rows)
        average_cov += cov.sum(axis=0) / draws
    deviations = means - means.mean(axis=0)
    pooled = means.mean(axis=0), average_cov + deviations.T @ deviations / draws
    kept = moments(slice(None, None, -(-draws * assets**2 // _MOST_KEPT_NUMBERS)))
    if convention.kind == "log":
        pooled, kept = _lognormal(*pooled), _lognormal(*kept)
    return *pooled, ConditionalMoments(*kept)


def _compounded(mean: np.ndarray, cov: np.ndarray, horizon: int) -> tuple[np.ndarray, np.ndarray]:
    if horizon == 1:
        return mean, cov
    growth = np.maximum(1 + mean / horizon, 1e-12)
    products = _outer(growth)
    return growth**horizon - 1, products**horizon * ((1 + cov / horizon / products) ** horizon - 1)


def _lognormal(mean: np.ndarray, cov: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    simple = np.expm1(mean + np.diagonal(cov, axis1=-2, axis2=-1) / 2)
    return simple, _outer(1 + simple) * np.expm1(cov)


def _outer(x: np.ndarray) -> np.ndarray:
    return x[..., :, None] * x[..., None, :]
