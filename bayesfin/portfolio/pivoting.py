"""A short cut for a large quadratic program with only bounds and equalities.

Once it is known which weights sit at a bound, the rest solve a linear system. Guessing that set and
correcting the guess usually settles in a few factorisations, each far cheaper than a solver's step.
"""

import numpy as np
from scipy import linalg

_MOST_GUESSES = 25
_RESIDUAL = 1e-10


def solve(
    quadratic: np.ndarray,
    linear: np.ndarray,
    sums: tuple[np.ndarray, np.ndarray],
    lower: np.ndarray,
    upper: np.ndarray,
) -> np.ndarray | None:
    """Minimise ``x'Qx/2 + q'x`` where Ax = b for `sums` (A, b); None unless proved optimal."""
    matrix, totals = sums
    low = high = np.zeros(len(linear), dtype=bool)
    for _ in range(_MOST_GUESSES):
        free = ~(low | high)
        x = np.select([low, high], [lower, upper], 0.0)
        try:
            factor = linalg.cho_factor(quadratic[np.ix_(free, free)], check_finite=False)
            pulls = np.column_stack([(linear + quadratic @ x)[free], matrix[:, free].T])
            moves = linalg.cho_solve(factor, pulls, check_finite=False)
            effects = matrix[:, free] @ moves
            duals = np.linalg.solve(effects[:, 1:], matrix @ x - totals - effects[:, 0])
        except np.linalg.LinAlgError:
            return None
        x[free] = -moves[:, 0] - moves[:, 1:] @ duals
        prices = quadratic @ x + linear + duals @ matrix
        guess = np.where(low, prices >= 0, x < lower), np.where(high, prices <= 0, x > upper)
        if (guess[0] == low).all() and (guess[1] == high).all():
            misses = np.append(prices[free], matrix @ x - totals)
            return x if np.abs(misses).max(initial=0) < _RESIDUAL else None
        low, high = guess
    return None
