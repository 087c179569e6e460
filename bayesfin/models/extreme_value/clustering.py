"""How far a sample's tails may lie from the long run's, when extremes come in clusters.

A sample with few storms has both fewer and milder extremes than the long run. So its tails are
the long run's moved by one standard normal, `storminess`, which the data say nothing about. Its
loadings add the sampling variance that serial dependence adds (Newey and West 1987).
"""

import numpy as np
from scipy import signal

from bayesfin.models.extreme_value.laws import SIDES

_WIDTH = 3  # times the root of the dates; volatility has a long memory


def storm_loadings(z: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Give sides by two: the move in a tail's log mass, and in its log scale."""
    loadings = []
    for sign, edge in zip(SIDES.values(), edges[[0, -1]], strict=True):
        excess = sign * (z - edge)
        beyond = excess > 0
        # A logarithm, so that one crash does not decide.
        sizes = np.log1p(excess[beyond] / np.median(excess[beyond]))
        scores = np.zeros(len(z))
        scores[beyond] = sizes - sizes.mean()
        # With independent dates, each logarithm has a variance near 1 over the count.
        loadings.append([np.sqrt(_added_share(x) / beyond.sum()) for x in (beyond * 1.0, scores)])
    return np.array(loadings)


def _added_share(x: np.ndarray) -> float:
    """Give how much serial dependence adds to the variance of a sum, as a share of it."""
    x, width = x - x.mean(), int(_WIDTH * len(x) ** 0.5)
    if not x.any():
        return 0.0
    sums = signal.fftconvolve(x, np.ones(width))
    return max(sums @ sums / width / (x @ x) / (1 - width / len(x)) - 1, 0.0)
