"""Rank-normalised R-hat and effective sample sizes (Vehtari et al. 2021) of many variables.

They equal ArviZ's, which takes longer over a large covariance matrix than sampling it does.
"""

import numpy as np
from scipy import special

from bayesfin.kernels.op import compiled, vectorised

_TAILS = (0.05, 0.95)


def mixing(draws: np.ndarray) -> np.ndarray:
    """Give R-hat, bulk ESS and tail ESS for each variable of a (chain, draw, variable) array."""
    half = draws.shape[1] // 2
    total = 2 * half * len(draws)
    # Ties take the average of their ranks, so scores are needed at every half rank.
    scores = special.ndtri((np.arange(2, 2 * total + 1) / 2 - 3 / 8) / (total + 1 / 4))
    results = np.empty((draws.shape[2], 3))
    for first in range(0, len(results), 64):
        block = draws[:, :, first : first + 64].transpose(2, 0, 1)
        halves = np.ascontiguousarray(np.concatenate([block[..., :half], block[..., -half:]], 1))
        order = np.argsort(halves.reshape(len(block), -1))
        results[first : first + 64] = _mixing(halves, order, scores)
    return results


@compiled
def _mixing(halves: np.ndarray, orders: np.ndarray, scores: np.ndarray) -> np.ndarray:
    results = np.empty((len(halves), 3))
    for variable in range(len(halves)):
        chains, order = halves[variable], orders[variable]
        values, shape = chains.ravel(), chains.shape
        bulk = _normal_scores(values, order, scores).reshape(shape)
        distances, by_distance = _folded(values, order)
        spread = _normal_scores(distances, by_distance, scores).reshape(shape)
        results[variable, 0] = max(_r_hat(bulk), _r_hat(spread))
        results[variable, 1] = _ess(bulk)
        results[variable, 2] = np.inf
        for tail in _TAILS:
            cut, below = values[order[int(tail * (len(order) - 1))]], np.empty(len(values))
            for i in range(len(values)):
                below[i] = values[i] <= cut
            results[variable, 2] = min(results[variable, 2], _ess(below.reshape(shape)))
    return results


@compiled
def _normal_scores(values: np.ndarray, order: np.ndarray, scores: np.ndarray) -> np.ndarray:
    normal, first = np.empty(len(values)), 0
    for last in range(len(order)):
        if last + 1 == len(order) or values[order[last + 1]] != values[order[first]]:
            for tied in range(first, last + 1):
                normal[order[tied]] = scores[first + last]
            first = last + 1
    return normal


@compiled
def _folded(values: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give distances from the median, and their order by merging the two sorted sides."""
    up, count = len(order) // 2, len(order)
    down, median = up - 1, (values[order[up - 1]] + values[order[up]]) / 2
    distances, merged = np.empty(count), np.empty_like(order)
    for i in range(count):
        distances[i] = abs(values[i] - median)
    for i in range(count):
        if up == count or (down >= 0 and distances[order[down]] <= distances[order[up]]):
            merged[i], down = order[down], down - 1
        else:
            merged[i], up = order[up], up + 1
    return distances, merged


@vectorised
def _centre(chains: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Give centred chains, the variance within a chain, and the estimate of the whole variance."""
    count, length = chains.shape
    centred, first, second = np.empty_like(chains), 0.0, 0.0
    for chain in range(count):
        mean = 0.0
        for t in range(length):
            mean += chains[chain, t] / length
        for t in range(length):
            centred[chain, t] = chains[chain, t] - mean
        first, second = first + mean, second + mean**2
    within = _autocovariance(centred, 0)
    between = (second - first**2 / count) / (count - 1)
    return centred, within * length / (length - 1), within + between


@vectorised
def _autocovariance(centred: np.ndarray, lag: int) -> float:
    total = 0.0
    for chain in range(len(centred)):
        early, late = centred[chain], centred[chain, lag:]
        for t in range(len(late)):
            total += early[t] * late[t]
    return total / centred.size


@compiled
def _r_hat(chains: np.ndarray) -> float:
    _, within, whole = _centre(chains)
    return np.sqrt(whole / within) if whole > 1e-12 else 1.0


@compiled
def _ess(chains: np.ndarray) -> float:
    """Sum autocorrelations in pairs while they are positive and falling (Geyer 1992)."""
    centred, within, whole = _centre(chains)
    if whole < 1e-12:
        return float(chains.size)
    total, ceiling, lag, even = 0.0, np.inf, 0, 1.0
    while True:
        pair = even + 1 - (within - _autocovariance(centred, lag + 1)) / whole
        if pair <= 0 or lag + 4 >= chains.shape[1]:
            break
        ceiling = min(ceiling, pair)
        total, lag = total + ceiling, lag + 2
        even = 1 - (within - _autocovariance(centred, lag)) / whole
    return chains.size / max(2 * total - 1 + max(even, 0.0), 1 / np.log10(chains.size))
