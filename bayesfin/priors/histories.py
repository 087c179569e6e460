"""Linear models of histories of unequal length, as chains of regressions (Stambaugh 1997).

Where each asset's dates lie within those of the next longer one, the likelihood is a chain of
regressions of the shorter series on the longer ones, and a conjugate prior splits the same way.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from bayesfin.priors.conjugate import NormalInverseWishart

_LEAST_SHARE_OF_DATES = 0.9


class PosteriorMoments(NamedTuple):
    """The posterior mean of the means, their covariance, and the mean of the covariance."""

    mean: np.ndarray
    of_mean: np.ndarray
    cov: np.ndarray

    @classmethod
    def of_constant(cls, count: int = 1) -> "PosteriorMoments":
        """Give those of one column of ones, or of none."""
        return cls(np.ones(count), *np.zeros((2, count, count)))

    def summed(self, periods: int) -> tuple[np.ndarray, np.ndarray]:
        """Give the predictive mean and covariance of a sum over periods."""
        return periods * self.mean, periods * self.cov + periods**2 * self.of_mean

    def of(self, series: np.ndarray) -> "PosteriorMoments":
        """Keep the series at these positions."""
        both = np.ix_(series, series)
        return PosteriorMoments(self.mean[series], self.of_mean[both], self.cov[both])


def longest_first(present: np.ndarray) -> np.ndarray:
    """Order the assets by their number of dates."""
    return np.argsort(-present.sum(axis=0), kind="stable")


def are_nested(present: np.ndarray) -> bool:
    """Tell whether each asset's dates lie within those of the next longer one."""
    ordered = present[:, longest_first(present)]
    return bool(np.all(ordered[:, 1:] <= ordered[:, :-1]))


def largest_panel(present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the rows and columns of a large block with no gap, made of the longest histories."""
    order = longest_first(present)
    whole = np.logical_and.accumulate(present[:, order], axis=1)
    count = np.argmax(np.maximum(whole.sum(axis=0) - 2, 0) * np.arange(1, len(order) + 1)) + 1
    return np.flatnonzero(whole[:, count - 1]), np.sort(order[:count])


def enclosing(present: np.ndarray) -> np.ndarray:
    """Give each column its own dates and those of every later column, which makes them nested."""
    return np.logical_or.accumulate(present[:, ::-1], axis=1)[:, ::-1]


def cohorts(present: np.ndarray, least_share: float = _LEAST_SHARE_OF_DATES) -> list[np.ndarray]:
    """Group the assets whose histories are about as long as each other, longest first."""
    order = longest_first(present)
    own, enclosed = present.sum(axis=0)[order], enclosing(present[:, order]).sum(axis=0)
    starts = [0]
    for position in (np.flatnonzero(np.diff(own)) + 1).tolist():
        if enclosed[position] < least_share * enclosed[starts[-1]]:
            starts.append(position)
    return [np.sort(group) for group in np.split(order, starts[1:])]


@dataclass(frozen=True)
class Chain:
    """The law of the coefficients and the covariance of Y = X B + U, as independent regressions.

    Each of `links` is that of one of `groups` of assets, on X and on the groups before it.
    """

    groups: Sequence[np.ndarray]
    links: Sequence[NormalInverseWishart]

    @classmethod
    def of(cls, law: NormalInverseWishart) -> Self:
        """Make the chain that has one link."""
        return cls([np.arange(len(law.scale))], [law])

    @cached_property
    def order(self) -> np.ndarray:
        """The assets' positions, link by link."""
        return np.concatenate(self.groups)

    @cached_property
    def ranks(self) -> np.ndarray:
        """Where each asset comes in `order`."""
        return np.argsort(self.order)

    @cached_property
    def slices(self) -> list[slice]:
        """Each link's part of `order`."""
        ends = np.cumsum([len(group) for group in self.groups])
        return [slice(end - len(group), end) for end, group in zip(ends, self.groups, strict=True)]

    @cached_property
    def mean_cov(self) -> np.ndarray:
        """The mean of the covariance. The chain must have no X."""
        return self.moments(PosteriorMoments.of_constant(0)).cov

    def for_histories(self, present: np.ndarray) -> Self:
        """Give the same law in links that suit these dates.

        The assets of each link share their dates if the histories are nested, and most of them
        otherwise.
        """
        wanted = cohorts(present, 1 if are_nested(present) else _LEAST_SHARE_OF_DATES)
        if len(wanted) == len(self.groups):
            return self
        ranks, links = self.ranks[np.concatenate(wanted)], []
        for new in Chain(wanted, []).slices:
            link, own = next(
                (link, own)
                for link, own in zip(self.links, self.slices, strict=True)
                if own.start <= new.start < own.stop
            )
            regressors = len(link.mean) - own.start
            rows = np.r_[:regressors, regressors + ranks[: own.start]].astype(int)
            link = link.of(ranks[own.start : new.stop] - own.start, rows)
            links.append(link.given_first(new.start - own.start))
        return type(self)(wanted, links)

    def regressions(self, X: np.ndarray, Y: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """Give each link's rows, regressors and responses. `Y` has no gap in those rows."""
        for own, group in zip(self.slices, self.groups, strict=True):
            rows = ~np.isnan(Y[:, group[0]])
            Z = Y[rows][:, self.order[: own.stop]]
            yield rows, np.hstack([X[rows], Z[:, : own.start]]), Z[:, own.start :]

    def update(self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray | None = None) -> Self:
        """Give the posterior after these observations, each counted `weights` times."""
        data = zip(self.links, self.regressions(X, Y), strict=True)
        links = [
            link.update(x, y, None if weights is None else weights[rows])
            for link, (rows, x, y) in data
        ]
        return type(self)(self.groups, links)

    def log_evidence(self, X: np.ndarray, Y: np.ndarray) -> float:
        """Give the log marginal likelihood of nested histories. The law must be proper."""
        data = zip(self.links, self.regressions(X, Y), strict=True)
        return sum(link.log_evidence(x, y) for link, (_, x, y) in data)

    def draw_roots(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Give draws of B and of the covariance's Cholesky factor, with the assets in `order`."""
        if len(self.links) == 1:
            return self.links[0].draw_roots(size, rng)
        regressors, assets = len(self.links[0].mean), len(self.order)
        B, root = np.empty((size, regressors, assets)), np.zeros((size, assets, assets))
        for link, new in zip(self.links, self.slices, strict=True):
            old, (own, root[:, new, new]) = slice(new.start), link.draw_roots(size, rng)
            slopes = own[:, regressors:]
            B[..., new] = own[:, :regressors] + B[..., old] @ slopes
            root[:, new, old] = slopes.mT @ root[:, old, old]
        return B, root

    def moments(
        self, of_regressors: PosteriorMoments, doubt: np.ndarray | float = 0.0
    ) -> PosteriorMoments:
        """Extend the moments of X to the assets, which follow it in their own order.

        `doubt` is a further covariance of the first link's means.
        """
        known = len(of_regressors.mean)
        size = known + len(self.order)
        # The second matrix is the predictive covariance, which also has the errors.
        mean, covs = np.empty(size), np.empty((2, size, size))
        mean[:known], covs[:, :known, :known] = of_regressors.mean, of_regressors.of_mean
        covs[1, :known, :known] += of_regressors.cov
        for link, own in zip(self.links, self.slices, strict=True):
            old, new = slice(known + own.start), slice(known + own.start, known + own.stop)
            spread, cross = link.spread, covs[:, old, old] @ link.mean
            leverage = mean[old] @ spread @ mean[old] + np.sum(spread * covs[:, old, old], (1, 2))
            added = np.multiply.outer(leverage + np.array([0, 1]), link.mean_cov)
            added += link.mean.T @ cross + (0 if own.start else doubt)
            mean[new], covs[:, new, new] = mean[old] @ link.mean, (added + added.mT) / 2
            covs[:, old, new], covs[:, new, old] = cross, cross.mT
        return PosteriorMoments(mean, covs[0], covs[1] - covs[0]).of(
            np.r_[:known, known + self.ranks]
        )

    def scaled(self, factor: float) -> Self:
        """Give the law of `factor` times the covariance. The chain must have no X."""
        links = [
            NormalInverseWishart(x.mean, factor * x.precision, x.df, factor * x.scale)
            for x in self.links
        ]
        return type(self)(self.groups, links)

    def by_asset(self, values: Sequence[float]) -> np.ndarray:
        """Repeat a value of each link for each of its assets, in `order`."""
        return np.repeat(values, [len(group) for group in self.groups])

    def matrices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Lay out a chain with no X and diagonal precisions, with a row for each asset in `order`.

        The three are the scales along the diagonal, the slopes' means, and their precisions.
        """
        slopes, precisions = np.zeros((2, len(self.order), len(self.order)))
        for link, own in zip(self.links, self.slices, strict=True):
            slopes[own, : own.start] = link.mean.T
            precisions[own, : own.start] = np.diag(link.precision)
        return linalg.block_diag(*(link.scale for link in self.links)), slopes, precisions

    @classmethod
    def from_matrices(
        cls, groups: Sequence[np.ndarray], df: np.ndarray, *matrices: np.ndarray
    ) -> Self:
        """Undo `matrices`. `df` has a value for each link."""
        (scale, slopes, precisions), links = matrices, []
        for own, own_df in zip(cls(groups, []).slices, df, strict=True):
            mean, precision = (
                slopes[own, : own.start].T,
                np.diag(precisions[own.start, : own.start]),
            )
            links.append(NormalInverseWishart(mean, precision, float(own_df), scale[own, own]))
        return cls(groups, links)
