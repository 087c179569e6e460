"""Rank-normalised R-hat and effective sample sizes (Vehtari et al. 2021) of many variables.

They equal ArviZ's, which takes longer over a large covariance matrix than sampling it does. Every
first fit waits for these loops to compile, so they allocate nothing and NumPy does the rest.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import special

from bayesfin.kernels.op import compiled, vectorised

_TAILS = (0.05, 0.95)
_BLOCK = 16  # variables whose draws fit in the processor's cache
_CONSTANT = 1e-12


def mixing(draws: np.ndarray) -> np.ndarray:
    """Give R-hat, bulk ESS and tail ESS for each variable of a (chain, draw, variable) array."""
    half = draws.shape[1] // 2
    total = 2 * half * len(draws)
    # Ties take the average of their ranks, so scores are needed at every half rank.
    scores = special.ndtri((np.arange(2, 2 * total + 1) / 2 - 3 / 8) / (total + 1 / 4))

    def of_block(first: int) -> np.ndarray:
        block = draws[:, :, first : first + _BLOCK].transpose(2, 0, 1)
        halves = np.ascontiguousarray(np.concatenate([block[..., :half], block[..., -half:]], 1))
        return _diagnose(halves, scores)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.concatenate(list(pool.map(of_block, range(0, draws.shape[2], _BLOCK))))


def _diagnose(halves: np.ndarray, scores: np.ndarray) -> np.ndarray:
    count, chains, length = halves.shape
    values, total = halves.reshape(count, -1), chains * length
    cuts = (np.array(_TAILS) * (total - 1)).astype(np.int64)
    series = np.empty((count, 2 + len(cuts), total))
    scratch = np.empty(total), np.empty(total, np.int64)
    _fill_series(series, values, np.argsort(values), scores, cuts, *scratch)

    by_chain = series.reshape(count, -1, chains, length)
    means = by_chain.mean(axis=-1)
    by_chain -= means[..., None]
    variance = np.vecdot(series, series) / total
    within, whole = variance * length / (length - 1), variance + means.var(axis=-1, ddof=1)
    times = np.empty_like(whole)
    _fill_times(times.ravel(), series.reshape(-1, total), length, within.ravel(), whole.ravel())

    varies = whole > _CONSTANT
    ess = total / np.where(varies, np.maximum(times, 1 / np.log10(total)), 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat = np.where(varies, np.sqrt(whole / within), 1)
    return np.column_stack([r_hat[:, :2].max(axis=1), ess[:, 0], ess[:, 2:].min(axis=1)])


@compiled
def _fill_series(
    series: np.ndarray,
    values: np.ndarray,
    orders: np.ndarray,
    scores: np.ndarray,
    cuts: np.ndarray,
    distances: np.ndarray,
    by_distance: np.ndarray,
) -> None:
    """Score each variable's values and their distances from the median, and mark each tail."""
    total = values.shape[1]
    for variable in range(len(values)):
        x, order = values[variable], orders[variable]
        down, up = total // 2 - 1, total // 2
        median = (x[order[down]] + x[order[up]]) / 2
        for i in range(total):
            distances[i] = abs(x[i] - median)
        for i in range(total):  # merging the two sorted sides spares a second sort
            if up == total or (down >= 0 and distances[order[down]] <= distances[order[up]]):
                by_distance[i], down = order[down], down - 1
            else:
                by_distance[i], up = order[up], up + 1
        _fill_scores(series[variable, 0], x, order, scores)
        _fill_scores(series[variable, 1], distances, by_distance, scores)
        for tail in range(len(cuts)):
            cut, below = x[order[cuts[tail]]], series[variable, 2 + tail]
            for i in range(total):
                below[i] = x[i] <= cut


@compiled
def _fill_scores(out: np.ndarray, x: np.ndarray, order: np.ndarray, scores: np.ndarray) -> None:
    first = 0
    for last in range(len(order)):
        if last + 1 == len(order) or x[order[last + 1]] != x[order[first]]:
            for tied in range(first, last + 1):
                out[order[tied]] = scores[first + last]
            first = last + 1


@vectorised
def _fill_times(
    times: np.ndarray, centred: np.ndarray, length: int, within: np.ndarray, whole: np.ndarray
) -> None:
    """Sum autocorrelations in pairs while they are positive and falling (Geyer 1992)."""
    total = centred.shape[1]
    for row in range(len(centred)):
        pairs, ceiling, even = 0.0, np.inf, 1.0
        for lag in range(1, length):
            products = 0.0
            for chain_start in range(0, total, length):
                early, late = centred[row, chain_start:], centred[row, chain_start + lag :]
                for t in range(length - lag):
                    products += early[t] * late[t]
            correlation = 1 - (within[row] - products / total) / whole[row]
            if lag % 2 == 0:
                even = correlation
            elif even + correlation > 0 and lag + 3 < length:
                ceiling = min(ceiling, even + correlation)
                pairs += ceiling
            else:
                break
        times[row] = 2 * pairs - 1 + max(even, 0.0)
