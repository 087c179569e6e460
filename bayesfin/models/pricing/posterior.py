"""A pricing model's two conjugate regressions: assets on factors, and factors on a constant.

With histories of unequal length the first is a chain (Stambaugh 1997), in which each set of assets
that share their dates is regressed on the factors and on the longer histories.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import linalg

from bayesfin.models.pricing.sample import Sample
from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.defaults import weak_regression
from bayesfin.priors.histories import longest_first

_FACTOR_SHARPE_SD = 0.5  # annual, in the prior that rival models share


@dataclass(frozen=True)
class Belief:
    """A sample, and a prior under which alphas lie about `mispricing_sd` a year from `centre`.

    `centre` is per period, in the input's unit.
    """

    sample: Sample
    mispricing_sd: float
    centre: np.ndarray
    diffuse: bool = False

    @cached_property
    def ratio(self) -> float:
        """The prior covariance of the alphas over the residual covariance."""
        sd = self.sample.per_period(self.mispricing_sd, "mispricing_sd")
        return float(sd**2 / self.sample.residual_variances.mean())

    @cached_property
    def prior(self) -> NormalInverseWishart:
        """The prior of the alphas, the betas and the residual covariance."""
        sample = self.sample
        assets = len(self.centre)
        rest = NormalInverseWishart.diffuse(sample.design.shape[1], assets)
        if not self.diffuse:
            variances = sample.residual_variances
            weak = np.min(variances / sample.assets.var().to_numpy()) / 2.5**2
            precision = np.diag(np.r_[0, weak * sample.factors.var().to_numpy()])
            # A full covariance needs more help as the assets approach or pass the dates in number.
            worth = max(1.0, float(np.mean(assets**2 / sample.counts)))
            rest = NormalInverseWishart(
                rest.mean, precision, assets + 1 + worth, worth * np.diag(variances)
            )
        return self._with_alpha(rest)

    @cached_property
    def posterior(self) -> NormalInverseWishart:
        """Their posterior, a rough one where there are gaps.

        Under exact pricing only the mean of the first row has a meaning.
        """
        return self.prior.update(*self._regression(self.sample.filled))

    @cached_property
    def factor_prior(self) -> NormalInverseWishart:
        """The prior of the factors' mean and covariance."""
        if self.diffuse:
            return NormalInverseWishart.diffuse(1, self.sample.factors.shape[1])
        return weak_regression(*self._constant)

    @cached_property
    def factor_posterior(self) -> NormalInverseWishart:
        """Their posterior."""
        return self.factor_prior.update(*self._constant)

    def log_evidence(self) -> float:
        """Give the log marginal likelihood of the assets and the factors."""
        of_factors = self.factor_prior.log_evidence(*self._constant)
        return self._evidence_of_assets(self.prior) + of_factors

    def log_evidence_among_rivals(self) -> float:
        """Give it under nuisance priors that do not depend on which series are the factors.

        All follow from one weak inverse-Wishart prior on the covariance of every series, as Chib,
        Zeng and Zhao (2020) require, so rivals differ only in what they say about means.
        """
        (dates, series), assets = self.sample.joint.shape, len(self.centre)
        scales, df = self.sample.joint.var().to_numpy() * series / dates, series + 2.0
        of_assets, of_factors = np.diag(scales[:assets]), np.diag(scales[assets:])
        first = NormalInverseWishart(
            np.zeros((1 + series - assets, assets)), linalg.block_diag(0, of_factors), df, of_assets
        )
        worth = self.sample.convention.per_year("Weighing pricing models") / _FACTOR_SHARPE_SD**2
        second = NormalInverseWishart(
            np.zeros((1, series - assets)), np.array([[worth]]), df - assets, of_factors
        )
        evidence = self._evidence_of_assets(self._with_alpha(first))
        jacobian = self.sample.joint.count().sum() * np.log(self.sample.convention.scale)
        return evidence + second.log_evidence(*self._constant) + jacobian

    def draw(self, size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Draw each parameter independently from the posterior."""
        draw = self._draw_chain if self.sample.has_gaps else self.posterior.draw
        B, residual_cov = draw(size, rng)
        mean, factor_cov = self.factor_posterior.draw(size, rng)
        return {
            "residual_cov": residual_cov,
            "beta": B[:, 1:],
            "alpha": B[:, 0] if self.ratio else np.tile(self.centre, (size, 1)),
            "factor_cov": factor_cov,
            "factor_mean": mean[:, 0],
        }

    def moments(self, periods: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Give the predictive moments of returns summed over periods: assets, then factors."""
        factors, count = self.factor_posterior, self.sample.factors.shape[1]
        size = count + len(self.centre)
        mean, cov = np.empty(size), np.empty((size, size))
        mean[:count] = periods * factors.mean[0]
        cov[:count, :count] = _mean_cov(factors) * (periods + periods**2 / factors.precision.item())
        for assets, prior, X, Y in self._chain(self.prior):
            law, old = prior.update(X, Y), slice(count + assets.start)
            x, uncertain = np.r_[periods, mean[old]], linalg.inv(law.precision)
            uncertain[0, 0] *= bool(self.ratio)
            leverage = x @ uncertain @ x + np.sum(uncertain[1:, 1:] * cov[old, old])
            new, added = slice(old.stop, count + assets.stop), _mean_cov(law) * (periods + leverage)
            _extend(mean, cov, new, periods * law.mean[0], law.mean[1:], added)
        back = np.r_[count + np.argsort(self._order), :count]
        return mean[back] + periods * np.pad(self.centre, (0, count)), cov[np.ix_(back, back)]

    def _draw_chain(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        rows, assets = self.prior.mean.shape
        B, cov = np.empty((size, rows, assets)), np.empty((size, assets, assets))
        for new, prior, X, Y in self._chain(self.prior):
            own, added = prior.update(X, Y).draw(size, rng)
            _extend(B, cov, new, own[:, :rows], own[:, rows:], added)
        back = np.argsort(self._order)
        return B[..., back] + self.prior.mean, cov[:, back[:, None], back]

    def _evidence_of_assets(self, prior: NormalInverseWishart) -> float:
        return sum(link.log_evidence(X, Y) for _, link, X, Y in self._chain(prior))

    def _chain(self, prior: NormalInverseWishart) -> Iterator[tuple]:
        """Give each link's slice of `_order`, its prior, and its data less the prior mean.

        The scale of `prior` must be diagonal.
        """
        X, Y = self._regression(self.sample.assets.to_numpy())
        Y, scales = (Y - X @ prior.mean)[:, self._order], np.diag(prior.scale)[self._order]
        starts = np.flatnonzero(np.diff(self.sample.counts[self._order], prepend=-1))
        for first, end in pairwise([*starts, len(scales)]):
            precision = linalg.block_diag(prior.precision, np.diag(scales[:first]))
            # `update` takes a degree of freedom for each flat row, which other assets do not owe.
            df = prior.df - len(scales) + end + np.sum(scales[:first] == 0)
            mean, rows = np.zeros((len(precision), end - first)), ~np.isnan(Y[:, first])
            link = NormalInverseWishart(mean, precision, df, np.diag(scales[first:end]))
            yield slice(first, end), link, np.c_[X[rows], Y[rows, :first]], Y[rows, first:end]

    @cached_property
    def _order(self) -> np.ndarray:
        return longest_first(self.sample.assets.notna().to_numpy())

    def _regression(self, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        X = self.sample.design
        if self.ratio:
            return X, Y
        # Under exact pricing the constant is a column of zeros, and so learns nothing.
        return X * (np.arange(X.shape[1]) > 0), Y - self.centre

    @property
    def _constant(self) -> tuple[np.ndarray, np.ndarray]:
        return self.sample.design[:, :1], self.sample.factors.to_numpy()

    def _with_alpha(self, rest: NormalInverseWishart) -> NormalInverseWishart:
        mean, precision = rest.mean.copy(), rest.precision.copy()
        mean[0], precision[0, 0] = self.centre, 1 / self.ratio if self.ratio else 1
        return replace(rest, mean=mean, precision=precision)


def _mean_cov(law: NormalInverseWishart) -> np.ndarray:
    return law.scale / (law.df - len(law.scale) - 1)


def _extend(mean: np.ndarray, cov: np.ndarray, new: slice, *link: np.ndarray) -> None:
    """Fill in the `new` series, which are `own` + those before them @ `slopes` + `added` noise."""
    old, (own, slopes, added) = slice(new.start), link
    mean[..., new], cross = own + mean[..., old] @ slopes, cov[..., old, old] @ slopes
    cov[..., old, new], cov[..., new, old] = cross, cross.mT
    cov[..., new, new] = added + slopes.mT @ cross
