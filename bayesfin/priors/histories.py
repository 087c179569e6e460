"""The posterior of means and a covariance from histories of unequal length (Stambaugh 1997).

Where each asset's dates lie within those of the next longer one, the likelihood is a chain of
regressions of the shorter series on the longer ones, and a conjugate prior splits the same way.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import linalg

from bayesfin.priors.conjugate import NormalInverseWishart

_NUMBERS_AT_ONCE = 2_000_000


def longest_first(present: np.ndarray) -> np.ndarray:
    """Order the assets by their number of dates."""
    return np.argsort(-present.sum(axis=0), kind="stable")


def are_nested(present: np.ndarray) -> bool:
    """Tell whether each asset's dates lie within those of the next longer one."""
    ordered = present[:, longest_first(present)]
    return bool(np.all(ordered[:, 1:] <= ordered[:, :-1]))


def largest_panel(present: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the rows and columns of a large block with no gap, made of the longest histories."""
    order = longest_first(present)
    whole = np.logical_and.accumulate(present[:, order], axis=1)
    count = np.argmax(np.maximum(weights @ whole - 2, 0) * np.arange(1, len(order) + 1)) + 1
    return np.flatnonzero(whole[:, count - 1]), np.sort(order[:count])


def level_portfolio(present: np.ndarray) -> np.ndarray:
    """Give the weights whose mean return is the assets' common level.

    Nested histories keep their closed form only if it holds the longest ones alone.
    """
    dates = present.sum(axis=0)
    held = dates == dates.max() if are_nested(present) else dates
    return held / held.sum()


@dataclass(frozen=True)
class Histories:
    """Returns `Y` with nested histories, NaN elsewhere, under a conjugate prior.

    The prior on the mean of the `level_portfolio` may be worth fewer dates, `level_worth`, if it is
    centred on the sample's own. That widens this one mean's posterior, and changes nothing else:
    the others follow it by their regression on that portfolio.
    """

    prior: NormalInverseWishart
    Y: np.ndarray
    weights: np.ndarray
    level_worth: float | None = None

    def draw(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Give independent draws of the means and of the covariance."""
        mu, cov = self._conjugate_draws(size, rng)
        if widening := self._widening:
            along = cov @ (held := level_portfolio(~np.isnan(self.Y)))
            mu += along * rng.normal(0, np.sqrt(widening / (along @ held)))[:, None]
        return mu, cov

    def _conjugate_draws(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        assets, posteriors = self.Y.shape[1], self._posteriors()
        if not np.isnan(self.Y).any():
            B, cov = next(posteriors)[1].draw(size, rng)
            return B[:, 0], cov
        mu, cov = np.empty((size, assets)), np.empty((size, assets, assets))
        step = max(1, _NUMBERS_AT_ONCE // assets**2)
        batches = [slice(first, first + step) for first in range(0, size, step)]
        for new, posterior in posteriors:
            for batch in batches:
                _extend(mu[batch], cov[batch], new, *posterior.draw(len(mu[batch]), rng))
        back = self._own_order
        for batch in batches:
            cov[batch] = cov[batch][:, back[:, None], back]
        return mu[:, back], cov

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the posterior mean of the means, their covariance, and the mean covariance."""
        assets = self.Y.shape[1]
        # The second of each pair is the predictive distribution, which also has the errors.
        means, covs = np.empty((2, assets)), np.empty((2, assets, assets))
        for new, posterior in self._posteriors():
            old, spread = slice(new.start), linalg.inv(posterior.precision)
            point = np.r_[1, means[0, old]]
            leverage = point @ spread @ point + np.sum(spread[1:, 1:] * covs[:, old, old], (1, 2))
            residual = posterior.scale / (posterior.df - len(posterior.scale) - 1)
            added = np.multiply.outer(leverage + np.array([0, 1]), residual)
            if not new.start and (widening := self._widening):
                added += widening * _explained_by_average(posterior)
            _extend(means, covs, new, posterior.mean[None], added)
        back = self._own_order
        of_means, predictive = covs[:, back[:, None], back]
        return means[0, back], of_means, predictive - of_means

    def log_evidence(self) -> float:
        """Give the log marginal likelihood. The prior must be proper."""
        dates, worths = self._level_dates()
        before, after = np.log(worths / (dates + worths)) / 2
        total = sum(prior.log_evidence(X, Y) for _, prior, X, Y, _ in self._regressions())
        return total + after - before

    def _level_dates(self) -> tuple[float, np.ndarray]:
        """Give the longest history's dates, and the worth of the means' and the level's priors."""
        tau = self.prior.precision.item()
        return (self.weights @ ~np.isnan(self.Y)).max(), np.array([tau, self.level_worth or tau])

    @property
    def _widening(self) -> float:
        """The variance that the level gains, over that of its portfolio's returns."""
        dates, worths = self._level_dates()
        return np.diff(1 / (dates + worths)).item()

    @property
    def _own_order(self) -> np.ndarray:
        return np.argsort(longest_first(~np.isnan(self.Y)))

    def _posteriors(self) -> Iterator[tuple[slice, NormalInverseWishart]]:
        return ((new, prior.update(*data)) for new, prior, *data in self._regressions())

    def _regressions(self) -> Iterator[tuple]:
        """Go through the sets of assets that share their dates, each with its prior and data."""
        present = ~np.isnan(self.Y)
        order = longest_first(present)
        starts = np.flatnonzero(np.diff(present.sum(axis=0)[order], prepend=-1))
        for first, end in pairwise([*starts, len(order)]):
            rows = present[:, order[first]]
            Y = self.Y[np.ix_(rows, order[:end])]
            X = np.column_stack([np.ones(len(Y)), Y[:, :first]])
            prior = _given_first(self.prior.of(order[:end]), first)
            yield slice(first, end), prior, X, Y[:, first:], self.weights[rows]


def _given_first(prior: NormalInverseWishart, count: int) -> NormalInverseWishart:
    """Restate a prior on means as one on the regression of the later assets on the first."""
    if not count:
        return prior
    old, new = slice(count), slice(count, None)
    point = np.r_[1, prior.mean[0, old]]
    precision = prior.precision * np.outer(point, point)
    precision[1:, 1:] += prior.scale[old, old]
    slopes = np.zeros_like(prior.scale[old, new])
    if prior.scale.any():
        slopes = linalg.cho_solve(linalg.cho_factor(prior.scale[old, old]), prior.scale[old, new])
    mean = np.vstack([prior.mean[0, new] - prior.mean[0, old] @ slopes, slopes])
    scale = prior.scale[new, new] - prior.scale[new, old] @ slopes
    # `update` takes a degree of freedom for each flat row, which only the intercept owes here.
    df = prior.df + np.sum(np.diag(precision)[1:] == 0)
    return NormalInverseWishart(mean, precision, df, scale)


def _explained_by_average(law: NormalInverseWishart) -> np.ndarray:
    """Give the mean of the part of the covariance that the assets' average return explains."""
    along, spare = law.scale.sum(axis=1), law.df - len(law.scale)
    explained = np.outer(along, along) / along.sum()
    return (explained + (law.scale - explained) / spare) / (spare - 1)


def _extend(mu: np.ndarray, cov: np.ndarray, new: slice, B: np.ndarray, added: np.ndarray) -> None:
    """Fill in the moments of the `new` assets from their regression on those before them."""
    old, slopes = slice(new.start), B[:, 1:]
    mu[:, new] = B[:, 0] + (mu[:, None, old] @ slopes)[:, 0]
    cross = cov[:, old, old] @ slopes
    own = added + slopes.mT @ cross
    cov[:, old, new], cov[:, new, old], cov[:, new, new] = cross, cross.mT, (own + own.mT) / 2
