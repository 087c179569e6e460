"""The posterior over subsets of regressors under a g-prior: all of them, or a walk among them.

Both work on `gram`, the cross-products of the centred regressors and, last, the response, each
scaled to length one. Eliminating a subset from it leaves 1 - R^2 in the last corner.
"""

from typing import NamedTuple

import numpy as np

from bayesfin.kernels.op import compiled, vectorised

# A regressor is collinear with others that leave less than this share of its variance.
COLLINEAR = 1e-9
_SMALL_PIVOT = 1e-4
_SWEEPS_BETWEEN_REBUILDS = 2000


class Score(NamedTuple):
    """A subset's log weight: by_size[k] + its log_odds - power log(1 + g (1 - R^2))."""

    by_size: np.ndarray
    log_odds: np.ndarray
    g: float
    power: float


@compiled
def _log_weight(score: Score, size: int, log_odds: float, unexplained: float) -> float:
    return score.by_size[size] + log_odds - score.power * np.log(1 + score.g * max(unexplained, 0))


@compiled
def enumerate_subsets(gram: np.ndarray, score: Score) -> np.ndarray:
    """Give every subset's log weight. Bit K - 1 - j of its position says whether it holds j.

    A depth-first search eliminates a regressor only from the later ones, so the work for each
    subset is constant on average, and rounding errors never pass from one branch to another.
    """
    count = len(gram) - 1
    weights = np.full(1 << count, -np.inf)
    weights[0] = _log_weight(score, 0, 0.0, gram[count, count])
    left = np.empty((count + 1, count + 1, count + 1))
    for row in range(count + 1):
        for column in range(count + 1):
            left[0, row, column] = gram[row, column]
    path, log_odds = np.zeros(count + 1, np.int64), np.zeros(count + 1)
    size = j = position = 0
    while size or j < count:
        if j == count:
            size -= 1
            position ^= 1 << (count - 1 - path[size])
            j = path[size] + 1
            continue
        if left[size, j, j] > COLLINEAR:
            for row in range(j + 1, count + 1):
                slope = left[size, j, row] / left[size, j, j]
                for column in range(row, count + 1):
                    left[size + 1, row, column] = (
                        left[size, row, column] - slope * left[size, j, column]
                    )
            path[size], log_odds[size + 1] = j, log_odds[size] + score.log_odds[j]
            size, position = size + 1, position | 1 << (count - 1 - j)
            weights[position] = _log_weight(score, size, log_odds[size], left[size, count, count])
        j += 1
    return weights


@vectorised
def _sweep(swept: np.ndarray, j: int, sign: float) -> None:
    """Bring regressor j in (sign 1) or take it out (sign -1), in place (Goodnight 1979)."""
    inverse, line = 1 / swept[j, j], swept[j].copy()
    for row in range(len(swept)):
        slope, target = line[row] * inverse, swept[row]
        for column in range(len(line)):
            target[column] -= slope * line[column]
    for row in range(len(swept)):
        swept[row, j] = swept[j, row] = sign * line[row] * inverse
    swept[j, j] = -inverse


@compiled
def _rebuilt(gram: np.ndarray, held: np.ndarray, score: Score) -> np.ndarray:
    """Sweep a subset afresh, dropping from it whatever would make it impossible."""
    swept, size = gram.copy(), 0
    for j in range(len(held)):
        held[j] = held[j] and swept[j, j] > COLLINEAR and score.by_size[size + 1] > -np.inf
        if held[j]:
            _sweep(swept, j, 1.0)
            size += 1
    return swept


@compiled
def _gain(swept: np.ndarray, held: np.ndarray, score: Score, size: int, i: int, j: int) -> float:
    """Give the change in log weight from flipping i and then, unless it is the same, adding j."""
    y, pivot = len(held), swept[i, i]
    if not held[i] and pivot <= COLLINEAR:
        return -np.inf
    change = -1 if held[i] else 1
    log_odds, unexplained = change * score.log_odds[i], swept[y, y] - swept[i, y] ** 2 / pivot
    if j != i:
        second = swept[j, j] - swept[i, j] ** 2 / pivot
        if second <= COLLINEAR:
            return -np.inf
        unexplained -= (swept[j, y] - swept[i, j] * swept[i, y] / pivot) ** 2 / second
        change, log_odds = 0, log_odds + score.log_odds[j]
    before = _log_weight(score, size, 0.0, swept[y, y])
    return _log_weight(score, size + change, log_odds, unexplained) - before


@compiled
def walk(
    gram: np.ndarray, score: Score, held: np.ndarray, kept: int, thin: int, rng: np.random.Generator
) -> np.ndarray:
    """Run MC3 from the subset `held`, which is updated in place, for `kept` times `thin` steps.

    Half of the steps propose to flip one regressor. The others draw two, and propose to swap them
    if one is in and the other out. Gives every `thin`-th subset.
    """
    count, swept = len(held), _rebuilt(gram, held, score)
    subsets = np.empty((kept, count), np.bool_)
    size, sweeps = _count(held), 0
    for step in range(kept * thin):
        i = j = int(rng.random() * count)
        # One step in 2K + 1 stays put, or a walk that accepts everything would be periodic.
        other = int(rng.random() * (2 * count + 1))
        if other < count and other != i:
            i, j = (i, other) if held[i] else (other, i)
        possible = other < 2 * count and (i == j or (held[i] and not held[j]))
        if possible and _gain(swept, held, score, size, i, j) > -rng.standard_exponential():
            for flipped in (i, j):
                pivot = abs(swept[flipped, flipped])
                sweeps += 1 if _SMALL_PIVOT < pivot < 1 / _SMALL_PIVOT else _SWEEPS_BETWEEN_REBUILDS
                sign = -1 if held[flipped] else 1
                _sweep(swept, flipped, float(sign))
                held[flipped], size = sign > 0, size + sign
                if i == j:
                    break
            if sweeps >= _SWEEPS_BETWEEN_REBUILDS:
                swept, sweeps = _rebuilt(gram, held, score), 0
                size = _count(held)
        if step % thin == thin - 1:
            for j in range(count):
                subsets[step // thin, j] = held[j]
    return subsets


@compiled
def _count(held: np.ndarray) -> int:
    size = 0
    for member in held:
        size += member
    return size


@compiled
def regress(
    gram: np.ndarray, subsets: np.ndarray, shocks: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give for each subset 1 - R^2, the least-squares slopes, and `shocks` made N(0, inv(X'X))."""
    draws, count = subsets.shape
    unexplained, slopes = np.empty(draws), np.zeros((draws, count))
    noise, root = np.zeros((draws, count)), np.empty((count + 1, count + 1))
    members = np.empty(count + 1, np.int64)
    for draw in range(draws):
        size = 0
        for j in range(count):
            members[size] = j
            size += subsets[draw, j]
        members[size] = count
        for row in range(size + 1):
            for column in range(row + 1):
                rest = gram[members[row], members[column]]
                for earlier in range(column):
                    rest -= root[row, earlier] * root[column, earlier]
                root[row, column] = (
                    rest / root[column, column] if column < row else np.sqrt(max(rest, 0.0))
                )
        unexplained[draw] = root[size, size] ** 2
        for row in range(size - 1, -1, -1):
            slope, shock = root[size, row], shocks[draw, members[row]]
            for later in range(row + 1, size):
                slope -= root[later, row] * slopes[draw, members[later]]
                shock -= root[later, row] * noise[draw, members[later]]
            slopes[draw, members[row]] = slope / root[row, row]
            noise[draw, members[row]] = shock / root[row, row]
    return unexplained, slopes, noise
