"""The subsets of regressors and their posterior, with all other parameters summed out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, special

from bayesfin.errors import InputError
from bayesfin.kernels import subsets as kernels
from bayesfin.models.fitted import Fitted

MOST_ENUMERATED = 25
_STEPS_PER_DRAW_AND_REGRESSOR = 20
_WARM_UP_DRAWS = 100


@dataclass(frozen=True)
class Space:
    """All subsets of the columns of X.

    `chances` holds each regressor's prior probability. `pooled`, if given, holds instead the two
    parameters of a Beta prior on a probability that they share.
    """

    X: np.ndarray
    y: np.ndarray
    g: float
    chances: np.ndarray
    pooled: tuple[float, float] | None = None

    @classmethod
    def of(cls, fit: Fitted) -> "Space":
        """Give the space of a fit of `bma`."""
        X, y, chances = fit.tables["X"], fit.returns.iloc[:, 0], np.array(fit.options["chances"])
        return cls(X.to_numpy(), y.to_numpy(), fit.options["g"], chances, fit.options["pooled"])

    @property
    def free(self) -> np.ndarray:
        """Which regressors the prior leaves in doubt."""
        return (self.chances > 0) & (self.chances < 1)

    @property
    def enumerable(self) -> bool:
        """Whether every subset is visited."""
        return bool(self.free.sum() <= MOST_ENUMERATED)

    @cached_property
    def lengths(self) -> np.ndarray:
        """The length of each centred regressor, and last of the response."""
        return np.append(self.X.std(axis=0), self.y.std()) * np.sqrt(len(self.y))

    @cached_property
    def gram(self) -> np.ndarray:
        """The correlations of the regressors and, last, the response."""
        return np.ascontiguousarray(np.corrcoef(self.X, self.y, rowvar=False))

    def inclusion(self) -> np.ndarray:
        """Give each regressor's exact posterior probability."""
        weights, found = self._probabilities(), []
        while len(weights) > 1:
            without, held = weights.reshape(2, -1)
            found.append(held.sum())
            weights = without + held
        exact = self.chances.copy()
        exact[self.free] = np.minimum(found, 1)
        return exact

    def best(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Give the likeliest subsets and their exact probabilities, in no order."""
        weights = self._probabilities()
        positions = np.argpartition(weights, -min(count, len(weights)))[-count:]
        positions = positions[weights[positions] > 0]
        return self._decode(positions), weights[positions]

    def log_bayes_factors(self, subsets: np.ndarray) -> np.ndarray:
        """Give each subset's log Bayes factor against the intercept alone."""
        unexplained = kernels.regress(self.gram, subsets, np.zeros(subsets.shape))[0]
        spare = len(self.y) - 1
        fit = spare * np.log1p(self.g * unexplained)
        return ((spare - subsets.sum(axis=1)) * np.log1p(self.g) - fit) / 2

    def log_priors(self, subsets: np.ndarray) -> np.ndarray:
        """Give each subset's log prior probability, up to a constant."""
        by_size, log_odds = self._prior()
        return by_size[subsets[:, self.free].sum(axis=1)] + subsets[:, self.free] @ log_odds

    def draw_subsets(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Draw independently where every subset is visited, and otherwise run one chain of MC3."""
        if self.enumerable:
            below = self._probabilities()
            np.cumsum(below, out=below)
            return self._decode(np.searchsorted(below, rng.random(size) * below[-1], side="right"))
        count = self.free.sum()
        start = rng.random(count) < min(0.5, len(self.y) / (4 * count))
        thin = _STEPS_PER_DRAW_AND_REGRESSOR * count
        walked = kernels.walk(*self.reduced(), start, _WARM_UP_DRAWS + size, thin, rng)
        return self._widen(walked[_WARM_UP_DRAWS:])

    def draw(self, size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Draw subsets, and every other variable of `bma` given each."""
        subsets, dates = self.draw_subsets(size, rng), len(self.y)
        shocks, kept = rng.standard_normal(subsets.shape), self.g / (1 + self.g)
        unexplained, slopes, noise = kernels.regress(self.gram, subsets, shocks)
        spread = np.sqrt((1 - kept + kept * unexplained) / rng.chisquare(dates - 1, size))[:, None]
        to_units, sigma = self.lengths[-1] / self.lengths[:-1], spread[:, 0] * self.lengths[-1]
        beta = to_units * (kept * slopes + np.sqrt(kept) * spread * noise)
        centre = self.y.mean() - beta @ self.X.mean(axis=0)
        drawn = {
            "inclusion": subsets.astype("int64"),
            "sigma": sigma,
            "slope": np.where(subsets, beta, to_units * np.sqrt(self.g) * spread * shocks),
            "beta": beta,
            "intercept": centre + sigma / np.sqrt(dates) * rng.standard_normal(size),
        }
        if self.pooled:
            held, (a, b) = subsets.sum(axis=1), self.pooled
            drawn["share"] = rng.beta(a + held, b + subsets.shape[1] - held)
        return drawn

    def reduced(self) -> tuple[np.ndarray, kernels.Score]:
        """Give the kernels' arguments, with the regressors that are always in eliminated."""
        sure, rest = np.append(self.chances == 1, False), np.append(self.free, True)
        gram = self.gram[np.ix_(rest, rest)]
        if sure.any():
            block, cross = self.gram[np.ix_(sure, sure)], self.gram[np.ix_(sure, rest)]
            if np.linalg.eigvalsh(block)[0] <= kernels.COLLINEAR:
                raise InputError(
                    "The regressors with prior_inclusion 1 are collinear; leave one in doubt."
                )
            gram = gram - cross.T @ linalg.solve(block, cross, assume_a="pos")
        by_size, log_odds = self._prior()
        sizes = sure.sum() + np.arange(len(by_size))
        by_size = np.where(sizes < len(self.y), by_size - sizes / 2 * np.log1p(self.g), -np.inf)
        score = kernels.Score(by_size, log_odds, float(self.g), (len(self.y) - 1) / 2)
        return np.ascontiguousarray(gram), score

    def _prior(self) -> tuple[np.ndarray, np.ndarray]:
        count = self.free.sum()
        if not self.pooled:
            return np.zeros(count + 1), special.logit(self.chances[self.free])
        sizes, (a, b) = np.arange(count + 1), self.pooled
        return special.betaln(a + sizes, b + count - sizes), np.zeros(count)

    def _probabilities(self) -> np.ndarray:
        weights = kernels.enumerate_subsets(*self.reduced())
        weights -= weights.max()
        np.exp(weights, out=weights)
        weights /= weights.sum()
        return weights

    def _decode(self, positions: np.ndarray) -> np.ndarray:
        return self._widen((positions[:, None] >> np.arange(self.free.sum())[::-1]) & 1)

    def _widen(self, of_free: np.ndarray) -> np.ndarray:
        subsets = np.tile(self.chances == 1, (len(of_free), 1))
        subsets[:, self.free] = of_free
        return subsets
