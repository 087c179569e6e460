"""Filtering and simulating variances and correlations."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesfin.kernels.dcc import news
from bayesfin.kernels.dcc.variances import MEAN, next_variance, standardise
from bayesfin.kernels.gaps import hidden_block
from bayesfin.kernels.op import Kernel, compiled, vectorised


@vectorised
def _update(q: np.ndarray, target: np.ndarray, a: float, b: float, z: np.ndarray) -> None:
    for i in range(len(z)):
        for j in range(len(z)):
            q[i, j] = (1 - a - b) * target[i, j] + a * z[i] * z[j] + b * q[i, j]


@compiled
def run(
    margins: np.ndarray,
    target: np.ndarray,
    shape: np.ndarray,
    values: np.ndarray,
    pairs: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the variances, with one more date, the correlations of `pairs`, and the next Q."""
    (dates, size), missing, a, b = values.shape, np.isnan(values), shape[0], shape[1]
    h, z = standardise(values, margins)
    spread = news.fill(z, missing, hidden_block(target, np.arange(size))[0])
    q, correlations = target.copy(), np.empty((dates, len(pairs)))
    for t in range(dates):
        for p in range(len(pairs)):
            i, j = pairs[p, 0], pairs[p, 1]
            correlations[t, p] = q[i, j] / np.sqrt(q[i, i] * q[j, j])
        _update(q, target, a, b, z[t])
        for k in range(spread.starts[t], spread.starts[t + 1]):
            i, j = spread.rows[k], spread.columns[k]
            q[i, j] = q[j, i] = q[i, j] + a * spread.values[k]
    return h, correlations, q


@compiled
def simulate(
    margins: np.ndarray,
    target: np.ndarray,
    shape: np.ndarray,
    first_h: np.ndarray,
    first_q: np.ndarray,
    errors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Turn uncorrelated `errors` (repeat, period, series) into values.

    Also gives the sum of the covariances of all those periods, each given its own past.
    """
    repeats, periods, size = errors.shape
    paths, cov = np.empty(errors.shape), np.zeros((size, size))
    z, scale, first_factor = np.empty(size), np.empty(size), np.linalg.cholesky(first_q)
    for repeat in range(repeats):
        h, q = first_h.copy(), first_q.copy()
        for t in range(periods):
            factor = np.linalg.cholesky(q) if t else first_factor
            for i in range(size):
                total = 0.0
                for j in range(i + 1):
                    total += factor[i, j] * errors[repeat, t, j]
                z[i], scale[i] = total / np.sqrt(q[i, i]), np.sqrt(h[i] / q[i, i])
                paths[repeat, t, i] = margins[MEAN, i] + total * scale[i]
                h[i] = next_variance(margins, i, h[i], total * scale[i])
            for i in range(size):
                for j in range(size):
                    cov[i, j] += scale[i] * scale[j] * q[i, j]
            _update(q, target, shape[0], shape[1], z)
    return paths, cov


@compiled
def _covariances(
    margins: np.ndarray, target: np.ndarray, shape: np.ndarray, values: np.ndarray
) -> np.ndarray:
    dates, size = values.shape
    h, correlations, _ = run(margins, target, shape, values, np.argwhere(np.ones((size, size))))
    cov = correlations.reshape(dates, size, size)
    for t, i, j in np.ndindex(cov.shape):
        cov[t, i, j] *= np.sqrt(h[t, i] * h[t, j])
    return cov


class Covariances(Kernel):
    """(margins, target, shape, values) -> each date's covariance, given the dates before."""

    function = _covariances

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [(*shapes[3], shapes[3][1])]


covariances = Covariances()
