"""A rough fit, for the sampler's geometry and start. It never changes the posterior."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, special

from bayesfin.kernels import gaussian_path as kernel
from bayesfin.kernels.recurrence import run_recurrence

_ROUNDS, _REFRESHES, _DAMPING = 5, 4, 0.6
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(5)


def chain_law(level: Any, phi: Any, sigma: Any, rho: Any) -> list[Any]:
    """Give the kernel's law of the log variance, given the returns' own shocks."""
    noise = sigma**2 * (1 - rho**2)
    return [phi, level * (1 - phi), sigma * rho, noise, level, sigma**2 / (1 - phi**2)]


@dataclass(frozen=True)
class Guide:
    """Rough parameters, and a Gaussian stand-in for each date's likelihood."""

    level: float
    phi: float
    sigma: float
    rho: float
    sites: np.ndarray
    squared_errors: np.ndarray


def rough_fit(residuals: np.ndarray, *, nu: float, leverage: bool) -> Guide:
    """Alternate between the sites and the parameters that they favour. NaN is a gap.

    Each site matches the likelihood's average slope and curvature under the current Gaussian.
    """
    scale = np.nanstd(residuals)
    e, dates = residuals / scale, len(residuals)  # in this unit nothing depends on the data's own
    free = np.array([-0.3, 3.5, -1.6, 0.0][: 3 + leverage])
    sites = _sites(e, np.zeros(dates), np.full(dates, 0.5), nu)
    for round_ in range(_ROUNDS + 1):
        if round_:
            bounds = [(x - 1, x + 1) for x in free]
            options = {"maxiter": 8}
            free = optimize.minimize(_cost, free, args=(sites,), bounds=bounds, options=options).x
        for _ in range(_REFRESHES):
            mean, shrink, a, _, q = _path(free, sites)
            variance = run_recurrence(q * shrink, (a * shrink) ** 2, np.array(0.0))
            sites += _DAMPING * (_sites(e, mean, variance, nu) - sites)
    level, phi, sigma, rho = _parameters(free)
    shift = 2 * np.log(scale)
    sites[kernel.LINEAR] += shift * sites[kernel.PRECISION]
    sites[kernel.OFFSET] -= shift * sites[kernel.SLOPE]
    squares = e**2 * np.exp(variance / 2 - mean)
    return Guide(level + shift, phi, sigma, rho, sites, squares[np.isfinite(e)])


def _parameters(free: np.ndarray) -> tuple[float, float, float, float]:
    return free[0], np.tanh(free[1] / 2), np.exp(free[2]), np.tanh(free[3:].sum())


def _path(free: np.ndarray, sites: np.ndarray) -> tuple[np.ndarray, ...]:
    law = np.array(chain_law(*_parameters(free)))
    mean, shrink, _ = kernel.run_path(np.zeros(sites.shape[1]), law, sites)
    a = law[kernel.PHI] + law[kernel.LEAN] * sites[kernel.SLOPE]
    b = law[kernel.DRIFT] + law[kernel.LEAN] * sites[kernel.OFFSET]
    q = np.full(len(mean), law[kernel.NOISE])
    a[0], b[0], q[0] = 0, law[kernel.FIRST_MEAN], law[kernel.FIRST_NOISE]
    return mean, shrink, a, b, q


def _cost(free: np.ndarray, sites: np.ndarray) -> float:
    mean, shrink, a, b, q = _path(free, sites)
    shocks = mean - a * np.roll(mean, 1) - b
    evidence = mean @ (sites[kernel.LINEAR] - sites[kernel.PRECISION] * mean / 2)
    evidence += (np.log(shrink).sum() - np.sum(shocks**2 / q)) / 2
    # Weak priors keep the estimate inside its range where the data say little.
    stay = special.expit(free[1])
    prior = 5 * np.log(stay) + 1.5 * np.log1p(-stay) + free[2] - np.exp(2 * free[2]) / 2
    return -(evidence + prior - free[0] ** 2 / 20 - 2 * np.sum(free[3:] ** 2))


def _sites(e: np.ndarray, mean: np.ndarray, variance: np.ndarray, nu: float) -> np.ndarray:
    z = np.nan_to_num(e) * np.exp(-(mean + np.sqrt(variance) * _NODES[:, None]) / 2)
    tail = z**2 / (nu - 2 + z**2)
    shock = z * np.sqrt((nu + 1) / (nu - 2 + z**2))

    def average(x: np.ndarray) -> np.ndarray:
        return _WEIGHTS @ x / _WEIGHTS.sum()

    # The cap keeps one wild return from throwing the first rounds off.
    precision = np.minimum(average((nu + 1) / 2 * tail * (1 - tail)), 50)
    gradient = np.minimum(average((nu + 1) / 2 * tail), 50) - np.isfinite(e) / 2
    slope = average(-shock * (1 - tail) / 2)
    offset = average(shock) - slope * mean
    return np.array([precision, gradient + precision * mean, np.roll(slope, 1), np.roll(offset, 1)])
