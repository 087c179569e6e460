"""Moments of the compounded return, from the moments of a sum of returns given each draw."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesfin.data.returns import Convention
from bayesfin.models.fitted import Simulation
from bayesfin.predictive import ConditionalMoments, FactorCovariance
from bayesfin.predictive.factors import MOST_ASSETS_KEPT_DENSE
from bayesfin.predictive.growth import SummedReturns, compounded, compounded_serially, lognormal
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
        if assets > MOST_ASSETS_KEPT_DENSE or simulation.pooled is not None:
            whole = simulation.pooled and simulation.pooled[1] / scale**2
            return _in_factor_form(summed_returns(simulation, convention, horizon), whole)
        simulation = replace(simulation, cov=np.asarray(simulation.cov))

    def moments(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        mean, cov = simulation.mean[rows], simulation.cov[rows]
        if scale != 1:  # a copy of every matrix is much of a short forecast's time
            mean, cov = mean / scale, cov / scale**2
        if convention.kind == "log" or horizon == 1:
            return mean, cov
        if simulation.serial_cov is None:
            return compounded(mean, cov, horizon)
        return compounded_serially(mean, cov, simulation.serial_cov[rows] / scale**2, horizon)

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
        pooled, kept = lognormal(*pooled), lognormal(*kept)
    return *pooled, ConditionalMoments(*kept)


def sum_moments(simulation: Simulation) -> tuple[np.ndarray, np.ndarray]:
    """Give the mean and covariance of the sum of returns over the whole posterior."""
    return simulation.pooled or (
        simulation.mean.mean(axis=0),
        total_covariance(simulation.mean, simulation.cov),
    )


def summed_returns(simulation: Simulation, convention: Convention, horizon: int) -> SummedReturns:
    """Give a factor model's moments in decimals."""
    cov, scale = simulation.cov, convention.scale
    decimal = replace(cov, loadings=cov.loadings / scale, specific=cov.specific / scale**2)
    return SummedReturns(simulation.mean / scale, decimal, horizon, convention.kind == "log")


def _in_factor_form(
    summed: SummedReturns, whole: Any
) -> tuple[np.ndarray, np.ndarray, ConditionalMoments]:
    """Do as `horizon_moments` does, with no matrix for each draw.

    `whole` is the sum's pooled covariance where the form misses a part of it, or else None.
    """
    given, means, covs = ConditionalMoments(*summed.simple()), summed.mean, summed.cov
    if summed.log:
        whole = total_covariance(means, covs) if whole is None else whole
        return *lognormal(means.mean(axis=0), whole), given
    cov = total_covariance(given.mean, given.cov)
    missed = 0 if whole is None else whole - total_covariance(means, covs)
    if summed.horizon > 1:  # what the form misses hardly varies, so a few draws measure it
        some = range(0, len(means), -(-len(means) // _DRAWS_COMPOUNDED_IN_FULL))
        for draw in some:
            full = compounded(means[draw], np.asarray(covs[draw]) + missed, summed.horizon)[1]
            cov += (full - np.asarray(given.cov[draw])) / len(some)
    return given.mean.mean(axis=0), cov, given
