"""Posterior draws of a linear model whose assets have histories of their own.

The Gibbs sampler imputes only the gaps that keep the histories from being nested (Rubin and
Schafer 1990), so a late listing costs nothing. The few imputed values say so little about the
parameters that each set of them serves many draws.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from bayesfin.kernels.gaps import Complete
from bayesfin.priors.conjugate import blocks
from bayesfin.priors.histories import Chain, PosteriorMoments, enclosing
from bayesfin.priors.means import Normal

_LEAST_SWEEPS = 8
_EFFECTIVE_DRAWS = 1000
_START_FORGOTTEN = 1e-5
_MOST_SHARE = 0.8


class Draws(NamedTuple):
    """Draws of B and of the covariance, and moments that are averaged from closed forms."""

    B: np.ndarray
    cov: np.ndarray
    moments: PosteriorMoments


@dataclass(frozen=True)
class Gibbs:
    """Y = X B + U, with NaN in the gaps of `Y`, and each row counted `weights` times.

    With `means`, X has no columns, and B is one row of means with that independent prior.
    """

    prior: Chain
    X: np.ndarray
    Y: np.ndarray
    weights: np.ndarray
    means: Normal | None = None

    @cached_property
    def chain(self) -> Chain:
        """The prior, in links that suit the histories."""
        return self.prior.for_histories(~np.isnan(self.Y))

    def draw(self, size: int, rng: np.random.Generator, of_regressors: PosteriorMoments) -> Draws:
        """Give `size` draws: independent ones, if nothing is imputed and there are no `means`."""
        assets, average = self.Y.shape[1], _Average()
        B = np.empty((size, 1 if self.means else self.X.shape[1], assets))
        cov = np.empty((size, assets, assets))
        mu = self.means.mean if self.means else np.zeros(assets)
        Y = np.where(self._imputed, np.nanmean(self.Y, axis=0), self.Y)
        warm_up, sweeps = self._sweeps(size)
        ends = np.linspace(0, size, sweeps + 1).round().astype(int)
        for sweep in range(-warm_up, sweeps):
            # Warm-up draws go into the first place, and are overwritten.
            batch = slice(*ends[sweep : sweep + 2]) if sweep >= 0 else slice(1)
            law = self.chain.update(self.X, Y - mu, self.weights)
            root, of_means = self._fill(B[batch], cov[batch], law, Y, rng)
            if sweep >= 0:
                mean, of_mean, mean_cov = law.moments(of_regressors)
                given_each = of_means or Normal(np.tile(mean, (len(B[batch]), 1)), of_mean)
                average.add(given_each.mean, given_each.cov, mean_cov)
            last = B[batch][-1]
            mu = last[0] if self.means else mu
            if self._imputed.any():
                Y = self._impute(mu if self.means else self.X @ last, root, rng)
        return Draws(B, cov, average.moments())

    def log_evidence(self, mu: np.ndarray, cov: np.ndarray) -> float:
        """Give the log marginal likelihood of nested histories under `means` (Chib 1995).

        `mu` is a point near the posterior mean, and `cov` holds posterior draws.
        """
        assert self.means is not None
        order, averages, ordinates = self.chain.order, self._averages(self.Y), []
        for each in cov[:, None]:
            seen = self._evidence(np.linalg.cholesky(each[:, order][..., order]), each, averages)
            ordinates.append(self.means.update(Normal(seen.mean[0], seen.cov[0])).log_density(mu))
        posterior = special.logsumexp(ordinates) - np.log(len(cov))
        return self.chain.log_evidence(self.X, self.Y - mu) + self.means.log_density(mu) - posterior

    @cached_property
    def _rows(self) -> np.ndarray:
        """Mark the dates of each asset's link, with the assets in the chain's order."""
        chain = self.chain
        firsts = chain.by_asset([own.start for own in chain.slices])
        return enclosing(~np.isnan(self.Y[:, chain.order]))[:, firsts]

    @cached_property
    def _dates(self) -> np.ndarray:
        return self.weights @ self._rows

    @cached_property
    def _imputed(self) -> np.ndarray:
        return self._rows[:, self.chain.ranks] & np.isnan(self.Y)

    def _sweeps(self, size: int) -> tuple[int, int]:
        """Count the sweeps of the warm-up and after it.

        The share of an asset's dates that is imputed is about the sweeps' autocorrelation.
        """
        if not self._imputed.any() and not self.means:
            return 0, 1
        share = np.max(self.weights @ self._imputed / self._dates[self.chain.ranks])
        share = np.clip(share, 1 / (self._dates.max() + 2), _MOST_SHARE)
        needed = 2 * min(size, _EFFECTIVE_DRAWS) * share * (1 + share) / (1 - share)
        warm_up = int(np.log(_START_FORGOTTEN) / np.log(share)) + 1
        return warm_up, min(size, _LEAST_SWEEPS + int(needed))

    def _fill(
        self, B: np.ndarray, cov: np.ndarray, law: Chain, Y: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, Normal | None]:
        """Fill `B` and `cov` with draws, and give the last Cholesky factor, in the chain's order.

        With `means`, also give their expected value in each draw, and their covariance in the last.
        """
        ranks, centres = self.chain.ranks, np.empty((len(B), B.shape[-1]))
        averages = self._averages(Y) if self.means else []
        for block in blocks(len(B), cov[0].size):
            drawn, root = law.draw_roots(len(B[block]), rng)
            unsorted = root[:, ranks]
            np.matmul(unsorted, unsorted.mT, out=cov[block])
            if self.means:
                seen = self._evidence(root, cov[block], averages)
                noise = np.matvec(unsorted, rng.normal(0, self._dates**-0.5, root.shape[:2]))
                centres[block], B[block, 0] = self._draw_means(seen, noise, rng)
            else:
                B[block] = drawn[..., ranks]
        if not self.means:
            return root[-1], None
        return root[-1], Normal(centres, self.means.update(Normal(seen.mean[-1], seen.cov[-1])).cov)

    def _averages(self, Y: np.ndarray) -> list[np.ndarray]:
        """Give the averages over each link's dates, of its assets and those before them."""
        Y, counted = np.nan_to_num(Y[:, self.chain.order]), self.weights[:, None] * self._rows
        return [
            counted[:, own.start] @ Y[:, : own.stop] / self._dates[own.start]
            for own in self.chain.slices
        ]

    def _evidence(self, root: np.ndarray, cov: np.ndarray, averages: list[np.ndarray]) -> Normal:
        """Give the likelihood of the means for each draw of the covariance and its `root`."""
        ranks, late = self.chain.ranks, slice(self.chain.slices[0].stop, None)
        # Each link's residuals average over its own dates, so it takes its part of one column.
        columns = np.zeros((len(ranks), len(averages)))
        for link, average in enumerate(averages):
            columns[: len(average), link] = average
        white = np.array([linalg.blas.dtrsm(1.0, each.T, columns, trans_a=True) for each in root])
        white = white[:, np.arange(len(ranks)), self.chain.by_asset(range(len(averages)))]
        extra = root[:, ranks, late] * np.sqrt(1 / self._dates[late] - 1 / self._dates[0])
        return Normal(np.matvec(root, white)[:, ranks], cov / self._dates[0] + extra @ extra.mT)

    def _draw_means(self, seen: Normal, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Give the means' expected values and a draw, by moving a draw from their prior."""
        assert self.means is not None
        drawn = self.means.mean + rng.standard_normal(noise.shape) @ self._prior_root.T
        starts = np.stack([np.broadcast_to(self.means.mean, drawn.shape), drawn], axis=-1)
        gaps = np.stack([seen.mean, seen.mean + noise], axis=-1) - starts
        moved = starts + self.means.cov @ np.linalg.solve(self.means.cov + seen.cov, gaps)
        return np.moveaxis(moved, -1, 0)

    @cached_property
    def _prior_root(self) -> np.ndarray:
        assert self.means is not None
        return np.linalg.cholesky(self.means.cov)

    def _impute(self, means: np.ndarray, root: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw the imputed values given the rest of their rows."""
        order, Y = self.chain.order, self.Y.copy()
        errors, hidden = (self.Y - means)[:, order], self._imputed[:, order]
        whitener, depths = linalg.lapack.dtrtri(root, lower=True)[0], self._rows.sum(axis=1)
        precision, drawn = np.zeros_like(root), np.zeros_like(errors)
        for own in self.chain.slices:
            seen = slice(own.stop)
            precision[seen, seen] += whitener[own, seen].T @ whitener[own, seen]
            if len(rows := np.flatnonzero(hidden.any(axis=1) & (depths == own.stop))):
                # A free draw plus the conditional mean of its misses is a conditional draw.
                free = rng.standard_normal((len(rows), own.stop)) @ root[seen, seen].T
                misses, gaps = np.nan_to_num(errors[rows, seen] - free), hidden[rows, seen] * 1.0
                block = np.ascontiguousarray(precision[seen, seen])
                drawn[rows, seen] = (
                    free + Complete.function(block, misses, np.ascontiguousarray(gaps))[2]
                )
        Y[self._imputed] = (means + drawn[:, self.chain.ranks])[self._imputed]
        return Y


class _Average:
    """Pools the moments that hold given each draw."""

    def __init__(self) -> None:
        self.means: list[np.ndarray] = []
        self.of_mean, self.cov = np.zeros((2, 1, 1))

    def add(self, means: np.ndarray, of_mean: np.ndarray, cov: np.ndarray) -> None:
        self.means.append(means)
        self.of_mean, self.cov = self.of_mean + len(means) * of_mean, self.cov + len(means) * cov

    def moments(self) -> PosteriorMoments:
        means = np.vstack(self.means)
        deviations = means - means.mean(axis=0)
        of_mean = (self.of_mean + deviations.T @ deviations) / len(means)
        return PosteriorMoments(means.mean(axis=0), of_mean, self.cov / len(means))
