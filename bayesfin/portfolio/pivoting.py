"""A short cut for a quadratic program with only bounds and linear constraints.

Once it is known which constraints bind, the free weights solve a linear system. Guessing that set
and correcting the guess usually settles in a few factorisations, and in one or two from a
neighbouring problem's answer.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from bayesfin.predictive.low_rank import Covariance, FactorCovariance

_MOST_GUESSES = 25
_RESIDUAL = 1e-10
# An asset with less of its variance to itself is a mix of others, and the optimum is not unique.
_LEAST_OWN_SHARE = 1e-9


class Sums(NamedTuple):
    """The constraints ``matrix @ x <= totals``, of which those marked `equal` hold exactly."""

    matrix: np.ndarray
    totals: np.ndarray
    equal: np.ndarray


def solve(
    quadratic: Covariance,
    linear: np.ndarray,
    sums: Sums,
    lower: np.ndarray,
    upper: np.ndarray,
    near: np.ndarray | None,
) -> np.ndarray | None:
    """Minimise ``x'Qx/2 + q'x`` from what binds at `near`; None unless proved optimal."""
    low = high = np.zeros(len(linear), dtype=bool)
    binding = sums.equal
    if near is not None:
        low, high = near <= lower, near >= upper
        binding = sums.equal | (sums.matrix @ near > sums.totals - _RESIDUAL)
    for _ in range(_MOST_GUESSES):
        free, matrix, duals = ~(low | high), sums.matrix[binding], np.zeros(len(binding))
        x = np.where(low, lower, np.where(high, upper, 0.0))
        pulls = np.vstack([linear + quadratic @ x, matrix])[:, free].T
        try:
            moves = _solve_among(quadratic, free, pulls)
            effects = matrix[:, free] @ moves
            gaps = matrix @ x - sums.totals[binding] - effects[:, 0]
            duals[binding] = np.linalg.solve(effects[:, 1:], gaps)
        except np.linalg.LinAlgError:
            return None
        x[free] = -moves[:, 0] - moves[:, 1:] @ duals[binding]
        prices, over = quadratic @ x + linear + duals @ sums.matrix, sums.matrix @ x - sums.totals
        before = low, high, binding
        low, high = np.where(low, prices >= 0, x < lower), np.where(high, prices <= 0, x > upper)
        binding = sums.equal | np.where(binding, duals >= 0, over > 0)
        if all(map(np.array_equal, before, (low, high, binding))):
            misses = np.append(prices[free], over[binding])
            return x if np.abs(misses).max() < _RESIDUAL else None
    return None


def _solve_among(quadratic: Covariance, free: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    """Solve with the `free` rows and columns of a matrix, which must be well clear of singular."""
    if not free.any():
        raise np.linalg.LinAlgError
    least = _LEAST_OWN_SHARE * quadratic.diagonal()[free]
    if isinstance(quadratic, FactorCovariance):
        common, specific = quadratic.common[free], quadratic.specific[free, None]
        if (specific[:, 0] > least).all():  # Woodbury's identity
            scaled = common / specific
            inner = np.eye(common.shape[1]) + common.T @ scaled
            return pulls / specific - scaled @ np.linalg.solve(inner, scaled.T @ pulls)
    else:
        factor, moves, failed = dposv(quadratic[free][:, free], pulls)
        if not failed and (factor.diagonal() ** 2 > least).all():
            return moves
    raise np.linalg.LinAlgError
