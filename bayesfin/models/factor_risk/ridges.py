"""Moves that trade specific variance against loadings, and leave the covariance nearly as it is.

Two share classes fix only the sum of their specific variances, and an index that is almost a factor
fixes only a bound on its own. Given the factors, a Gibbs sweep barely moves along such a ridge.
"""

from typing import NamedTuple, Self

import numpy as np

_LEAST_LEVERAGE, _LEAST_COUPLING = 0.25, 0.05
_ROOM = 0.5  # of a variance
_LEAST_SLOWNESS, _MOST_SLOWNESS = 3.0, 20.0  # a ridge's variance over that of a Gibbs step
_STEPS = np.array([-2.5, -1.0, -0.3, 0.3, 1.0, 2.5])  # in posterior standard deviations
_TRIES_FOR_EACH, _LEAST_TRIES, _WORK_FOR_A_DRAW = 24, 6, 10_000_000


class Ridges(NamedTuple):
    """Each move adds `steps` to the variances and ``pushes @ reader @ B`` to the loadings.

    Its inverse is among the moves too, with the same chance.
    """

    steps: np.ndarray
    pushes: np.ndarray
    reader: np.ndarray
    log_jacobians: np.ndarray
    chances: np.ndarray

    @classmethod
    def at(cls, B: np.ndarray, variance: np.ndarray, dates: np.ndarray) -> Self | None:
        """Find the slow directions of the variances' profile information (Lawley 1967)."""
        (assets, count), weighted = B.shape, B / variance[:, None]
        gram, unit = B.T @ weighted, np.eye(count)
        white = np.linalg.solve(np.linalg.cholesky(gram + unit), B.T / np.sqrt(variance)).T
        leverage = np.sum(white**2, axis=1)
        white /= np.sqrt(1 - leverage)[:, None]
        # A twin has no leverage while the other has it all, so partial correlations find it.
        heavy = leverage > _LEAST_LEVERAGE
        high = np.flatnonzero(heavy | ((white @ white[heavy].T) ** 2 > _LEAST_COUPLING).any(axis=1))
        # A factor that is no stronger than noise can't take up any variance.
        reader = np.linalg.solve(gram + unit * assets / dates.max(), weighted.T)
        unexplained = (np.eye(len(high)) - B[high] @ reader[:, high]) / variance[high, None]
        # In relative steps: each asset's direction has the others follow it, as far as they have
        # room above zero. No variance can pass what the other assets leave unexplained.
        own, scale = variance[high], variance[high] * np.sqrt(dates[high] / 2)
        information = unexplained**2 * np.outer(scale, scale)
        vectors = np.linalg.inv(information + _ROOM**-2 * np.eye(len(high)))
        vectors /= np.diag(vectors).copy()
        flat = 12 * (1 - leverage[high]) ** 2
        vectors /= np.sqrt(np.sum(vectors * (information @ vectors), axis=0) + flat)
        slowness = dates[high] / 2 @ vectors**2
        if not (slow := slowness > _LEAST_SLOWNESS).any():
            return None

        steps = np.zeros((slow.sum() * len(_STEPS), assets))
        steps[:, high] = np.kron(vectors[:, slow].T * own, _STEPS[:, None])
        pushes = -steps[:, :, None] * reader.T
        pushes -= B @ (reader @ pushes) / 2
        # Cayley's transform makes the opposite step an exact inverse.
        half = reader @ pushes / 2
        logs = np.linalg.slogdet(unit + half)[1] - np.linalg.slogdet(unit - half)[1]
        chances = np.minimum(slowness[slow], _MOST_SLOWNESS).repeat(len(_STEPS))
        pushes = pushes @ np.linalg.inv(unit - half)
        return cls(
            steps, pushes, np.ascontiguousarray(reader), count * logs, chances / chances.sum()
        )

    def choose(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        """Choose the moves to try for one draw."""
        affordable = max(_WORK_FOR_A_DRAW // (rows * self.reader.size), _LEAST_TRIES)
        tries = min(_TRIES_FOR_EACH * len(self.steps) // len(_STEPS), affordable)
        return rng.choice(len(self.steps), tries, p=self.chances)
