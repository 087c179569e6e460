"""Telling the zeros of a price that was filled forward from returns that really are zero."""

import numpy as np

NEVER = 10**9
FLAT = NEVER + 1  # for zeros that no return makes up for, such as those of a strategy in cash
# Fewer zeros than this, scattered, hardly move an estimate whatever they are.
MOST_ZERO_SHARE = 0.05
SHORTEST_RUN = 5
_CHANCE = 1e-7  # that a run of true zeros, starting on a given date, is taken as stale
_MOVES_IN_BLOCK = 40  # few enough for the price's tick to stay the same
_LEAST_MOVES = 5
_LEAST_ZEROS = 4
_LEAST_SPELLS, _ERRORS = 3, 3


def stale_lengths(values: np.ndarray) -> np.ndarray:
    """Give, for each column, the length from which a run of zeros is a stale price.

    It is 1 for an asset that trades thinly, `NEVER` for interest, which may rest at zero, and
    `FLAT` where the returns that follow zeros show that no move was put off.
    """
    lengths = np.full(values.shape[1], 2 * SHORTEST_RUN)
    zeros = values == 0
    if not zeros.any():
        return lengths
    common = zeros.sum(axis=0) > MOST_ZERO_SHARE * (~np.isnan(values)).sum(axis=0)
    for column in np.flatnonzero(common | (so_far(zeros) >= SHORTEST_RUN).any(axis=0)):
        lengths[column] = _stale_length(values[~np.isnan(values[:, column]), column])
    return lengths


def stale_cells(values: np.ndarray, lengths: np.ndarray, *, hindsight: bool = True) -> np.ndarray:
    """Mark the stale zeros. Without `hindsight` a run is stale only once it is long enough."""
    stale = values == 0
    suspect = stale.sum(axis=0) >= lengths
    stale[:, ~suspect] = False
    zeros, blank = stale[:, suspect], np.isnan(values[:, suspect])
    run = so_far(zeros, blank)
    if hindsight:
        run += so_far(zeros[::-1], blank[::-1])[::-1] - 1
    stale[:, suspect] = zeros & (run >= lengths[suspect])
    return stale


def so_far(marks: np.ndarray, skipped: np.ndarray | bool = False) -> np.ndarray:
    """Count the marks in a row up to each row. A `skipped` row does not end a run."""
    total = np.cumsum(marks, axis=0, dtype=np.int32)
    return total - np.maximum.accumulate(np.where(marks | skipped, 0, total), axis=0)


def run_lengths(marks: np.ndarray) -> np.ndarray:
    """Give each mark the length of the run that it is part of, and other rows 0."""
    return np.where(marks, so_far(marks) + so_far(marks[::-1])[::-1] - 1, 0)


def _stale_length(returns: np.ndarray) -> int:
    at = np.flatnonzero(returns)
    moves = returns[at]
    if not len(moves) or _is_interest(moves):
        return NEVER
    blocks = np.array_split(np.arange(len(moves)), max(1, len(moves) // _MOVES_IN_BLOCK))
    # How often a move is followed by a zero does not depend on how long the stale runs are.
    pauses = np.diff(at, append=len(returns)) > 1
    chance = max((pauses[block].sum() + 1) / (len(block) + 2) for block in blocks)
    length = max(SHORTEST_RUN, int(np.ceil(np.log(_CHANCE) / np.log(chance))))
    runs = run_lengths(returns == 0)
    scattered = np.count_nonzero((runs > 0) & (runs < length))
    rounded = sum(_zeros_from_rounding(np.abs(moves[block])) for block in blocks)
    allowed = max(MOST_ZERO_SHARE * (scattered + len(moves)), 2 * rounded, _LEAST_ZEROS)
    shortest, spans = 1 if scattered > allowed else length, np.diff(at)
    if not _never_catches_up(moves[1:], spans, shortest):
        return shortest
    # A last run that is far longer than any before it is still a stale price.
    longest = max(length, 3 * int(spans.max()))
    return longest if runs[-1] >= longest else FLAT


def _never_catches_up(moves: np.ndarray, spans: np.ndarray, length: int) -> bool:
    """Tell whether moves after `length` zeros or more are clearly too small to span them."""
    sizes = np.log(np.abs(moves))
    usual, after = sizes[spans == 1], sizes[spans > length]
    if len(after) < _LEAST_SPELLS or len(usual) < _MOVES_IN_BLOCK // 2:
        return False
    expected, found = np.log(spans[spans > length]).mean() / 2, after.mean() - usual.mean()
    error = usual.std() * np.sqrt(1 / len(after) + 1 / len(usual))
    return bool(found < min(expected / 2, expected - _ERRORS * error))


def _is_interest(moves: np.ndarray) -> bool:
    """Tell whether the moves are gains, and too many or too much alike for that to be chance."""
    alike = len(moves) >= max(_LEAST_MOVES, 2 * len(np.unique(moves)))
    return bool(np.mean(moves < 0) < 0.05 and (alike or len(moves) >= _MOVES_IN_BLOCK // 2))


def _zeros_from_rounding(sizes: np.ndarray) -> float:
    """Give the zeros that rounding the price to its tick would leave beside these moves.

    Rounded Laplace returns are zero with probability 1 - sqrt(1 - tick / mean move).
    """
    sizes = np.sort(sizes)
    # The tick is the least move, unless many share a larger size: a dividend can make a tiny one.
    many = max(len(sizes) // 5, _LEAST_MOVES)
    shared = (sizes[many:] < 1.05 * sizes[:-many])[: len(sizes) // 2]
    tick = sizes[shared.argmax() if shared.any() else 0]
    return len(sizes) * (max(1 - tick / sizes[sizes >= tick].mean(), 1e-6) ** -0.5 - 1)
