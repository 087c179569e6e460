"""Square roots of covariance matrices, which may be singular."""

import numpy as np

from bayesfin.predictive.low_rank import Covariance, FactorCovariance


def root(cov: Covariance) -> np.ndarray:
    """Give R with R'R = `cov`: the Cholesky factor, or one with as many rows as the rank.

    That of a factor form has more rows, but is nearly all zeros, which solvers skip.
    """
    if isinstance(cov, FactorCovariance):
        return np.vstack([cov.common.T, np.diag(np.sqrt(cov.specific))])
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


def standardised_third_moments(draws: np.ndarray) -> np.ndarray:
    """Give E[z_i z_j z_k] as a matrix of shape (N, N * N). A constant column has z = 0."""
    sd = draws.std(axis=0)
    z = (draws - draws.mean(axis=0)) / np.where(np.ptp(draws, axis=0) > 0, sd, np.inf)
    return np.array([((z.T * column) @ z).ravel() for column in z.T]) / len(z)
