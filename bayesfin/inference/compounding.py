"""Moments of the compounded return, from the moments of a sum of returns given each draw."""

from dataclasses import replace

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
    independent returns; correlation between periods then enters as it would for lognormal ones.
    Log moments are pooled over the posterior and converted once, because fat-tailed log returns
    have no finite simple mean to average.
    """
    scale, (draws, assets) = convention.scale, simulation.mean.shape
    if {"mean", "cov"} & set(simulation.missing):  # then zeros stand in, and are never shown
        mean = np.zeros((draws, assets)) if "mean" in simulation.missing else simulation.mean
        no_cov = np.broadcast_to(0.0, (draws, assets, assets))
        simulation = replace(simulation, mean=mean, cov=no_cov, pooled=None, serial_cov=None)

    def moments(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        mean, cov = simulation.mean[rows] / scale, simulation.cov[rows] / scale**2
        if convention.kind == "log" or horizon == 1:
            return mean, cov
        if simulation.serial_cov is None:
            return _compounded(mean, cov, horizon)
        return _compounded_serially(mean, cov, simulation.serial_cov[rows] / scale**2, horizon)

    means, average_cov = np.empty((draws, assets)), np.zeros((assets, assets))
    step = max(1, _NUMBERS_AT_ONCE // assets**2)
    for rows in (slice(first, first + step) for first in range(0, draws, step)):
        means[rows], cov = moments(rows)
        average_cov += cov.sum(axis=0) / draws
    deviations = means - means.mean(axis=0)
    pooled = means.mean(axis=0), average_cov + deviations.T @ deviations / draws
    if simulation.pooled is not None:
        mean, cov = simulation.pooled[0] / scale, simulation.pooled[1] / scale**2
        if convention.kind == "log" or horizon == 1:
            pooled = mean, cov
        else:  # most of the compounded mean's Monte Carlo error is that of the sum
            pooled = pooled[0] + mean - simulation.mean.mean(axis=0) / scale, pooled[1]
    kept = moments(slice(None, None, -(-draws * assets**2 // _MOST_KEPT_NUMBERS)))
    if convention.kind == "log":
        pooled, kept = _lognormal(*pooled), _lognormal(*kept)
    return *pooled, ConditionalMoments(*kept)


def _compounded(mean: np.ndarray, cov: np.ndarray, horizon: int) -> tuple[np.ndarray, np.ndarray]:
    growth = np.maximum(1 + mean / horizon, 1e-12)
    products = _outer(growth)
    return growth**horizon - 1, products**horizon * ((1 + cov / horizon / products) ** horizon - 1)


def _compounded_serially(
    mean: np.ndarray, cov: np.ndarray, serial: np.ndarray, horizon: int
) -> tuple[np.ndarray, np.ndarray]:
    apart_mean, apart_cov = _compounded(mean, cov - serial, horizon)
    relative = serial / _outer(np.maximum(1 + mean / horizon, 1e-12))
    lift = np.exp(np.diagonal(relative, axis1=-2, axis2=-1) / 2)
    together = apart_cov * np.exp(relative) + _outer(1 + apart_mean) * np.expm1(relative)
    return (1 + apart_mean) * lift - 1, together * _outer(lift)


def _lognormal(mean: np.ndarray, cov: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    simple = np.expm1(mean + np.diagonal(cov, axis1=-2, axis2=-1) / 2)
    return simple, _outer(1 + simple) * np.expm1(cov)


def _outer(x: np.ndarray) -> np.ndarray:
    return x[..., :, None] * x[..., None, :]
