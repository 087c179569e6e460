"""Square roots of covariance matrices, which may be singular."""

import numpy as np


def root(cov: np.ndarray) -> np.ndarray:
    """Give R with R'R = `cov`: the Cholesky factor, or one with as many rows as the rank."""
    try:
        return np.linalg.cholesky(cov).T
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(cov)
        kept = values >= values[-1] * len(cov) * np.finfo(float).eps
        return (vectors[:, kept] * np.sqrt(values[kept])).T


def normal_draws(mean: np.ndarray, cov: np.ndarray, pairs: int) -> np.ndarray:
    """Give mirrored pairs of normal draws, the same each time, with exactly these moments."""
    factor = root(cov)
    shocks = np.random.default_rng(0).standard_normal((max(pairs, 2 * len(mean)), len(factor)))
    spread = np.linalg.cholesky(shocks.T @ shocks / len(shocks))
    moves = shocks @ np.linalg.solve(spread.T, factor)
    return mean + np.concatenate([moves, -moves])
