"""Moments of the compounded return, from the moments of a sum of returns given each draw."""

from dataclasses import replace

import numpy as np

from bayesfin.data.returns import Convention
from bayesfin.models.fitted import Simulation
from bayesfin.predictive import ConditionalMoments, FactorCovariance
from bayesfin.predictive.factors import MOST_ASSETS_KEPT_DENSE
from bayesfin.predictive.low_rank import total_covariance

MOST_KEPT_NUMBERS = 20_000_000
_NUMBERS_AT_ONCE = 2_000_000
_DRAWS_COMPOUNDED_IN_FULL = 32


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
    if isinstance(simulation.cov, FactorCovariance):
        if assets > MOST_ASSETS_KEPT_DENSE:
            return _in_factor_form(simulation, convention, horizon)
        simulation = replace(simulation, cov=np.asarray(simulation.cov))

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
    kept = moments(slice(None, None, -(-draws * assets**2 // MOST_KEPT_NUMBERS)))
    if convention.kind == "log":
        pooled, kept = _lognormal(*pooled), _lognormal(*kept)
    return *pooled, ConditionalMoments(*kept)


def factor_moments(
    simulation: Simulation, convention: Convention, horizon: int
) -> tuple[np.ndarray, FactorCovariance]:
    """Give each draw's moments of decimal simple returns, still in factor form.

    Compounding adds products of factors. Here they go into the loadings, which keeps each mean and
    variance exact, and leaves each covariance with an error of the order of its square.
    """
    mean, cov = _in_decimals(simulation, convention.scale)
    if convention.kind != "log" and horizon == 1:
        return mean, cov

    def each_alone(mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moments = mean[..., None], variance[..., None, None]
        found = _lognormal(*moments) if convention.kind == "log" else _compounded(*moments, horizon)
        return found[0][..., 0], found[1][..., 0, 0]

    variance = cov.diagonal()
    simple_mean, total = each_alone(mean, variance)
    shared = variance - cov.specific
    grown = each_alone(mean + (convention.kind == "log") * cov.specific / 2, shared)[1]
    stretch = np.sqrt(np.divide(grown, shared, out=np.ones_like(shared), where=shared > 0))
    specific = np.maximum(total - grown, 0)
    return simple_mean, replace(cov, loadings=cov.loadings * stretch[..., None], specific=specific)


def _in_decimals(simulation: Simulation, scale: float) -> tuple[np.ndarray, FactorCovariance]:
    cov = simulation.cov
    decimal = replace(cov, loadings=cov.loadings / scale, specific=cov.specific / scale**2)
    return simulation.mean / scale, decimal


def _in_factor_form(
    simulation: Simulation, convention: Convention, horizon: int
) -> tuple[np.ndarray, np.ndarray, ConditionalMoments]:
    """Do as `horizon_moments` does, with no matrix for each draw."""
    given = ConditionalMoments(*factor_moments(simulation, convention, horizon))
    if convention.kind == "log":
        means, covs = _in_decimals(simulation, convention.scale)
        return *_lognormal(means.mean(axis=0), total_covariance(means, covs)), given
    cov = total_covariance(given.mean, given.cov)
    if horizon > 1:  # what the form misses hardly varies, so a few draws measure it
        means, covs = _in_decimals(simulation, convention.scale)
        some = range(0, len(means), -(-len(means) // _DRAWS_COMPOUNDED_IN_FULL))
        for draw in some:
            whole = _compounded(means[draw], np.asarray(covs[draw]), horizon)[1]
            cov += (whole - np.asarray(given.cov[draw])) / len(some)
    return given.mean.mean(axis=0), cov, given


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
