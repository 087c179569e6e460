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


def transport(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Give a linear map T near the identity with T `old` T' = `new`.

    It carries that change over to any other covariance, which stays valid. Directions in which
    `old` has no variance are left alone.
    """
    sd = np.sqrt(np.where(np.diag(old) > 0, np.diag(old), 1))
    old, new = old / np.outer(sd, sd), new / np.outer(sd, sd)
    stretch = np.eye(len(sd)) + (_power(new, 0.5) - _power(old, 0.5)) @ _power(old, -0.5)
    return sd[:, None] * stretch / sd


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-12
    return vectors[:, kept] * values[kept] ** exponent @ vectors[:, kept].T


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
