"""A pricing model's two conjugate regressions: assets on factors, and factors on a constant.

With histories of unequal length the first is a `Chain`.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from bayesfin.models.pricing.sample import Sample
from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.covariances import covariance_prior
from bayesfin.priors.defaults import weak_regression
from bayesfin.priors.gibbs import Draws, Gibbs
from bayesfin.priors.histories import Chain, PosteriorMoments

_FACTOR_SHARPE_SD = 0.5  # annual, in the prior that rival models share
_DRAWS_FOR_MOMENTS = 200


@dataclass(frozen=True)
class Belief:
    """A sample, and a prior under which alphas lie about `mispricing_sd` a year from `centre`.

    `centre` is per period, in the input's unit. `robust` takes the median asset as typical, and
    shrinks the residual covariance; a stored fit without it took the average, and the diagonal.
    """

    sample: Sample
    mispricing_sd: float
    centre: np.ndarray
    diffuse: bool = False
    robust: bool = True

    @cached_property
    def ratio(self) -> float:
        """The prior covariance of the alphas over the residual covariance."""
        sd = self.sample.per_period(self.mispricing_sd, "mispricing_sd")
        typical = np.median if self.robust else np.mean
        return float(sd**2 / typical(self.sample.residual_variances))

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
                rest.mean, precision, assets + 1 + worth, worth * self._target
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
        if not self.sample.is_nested:
            return replace(self, sample=self.sample.nested()).log_evidence()
        of_factors = self.factor_prior.log_evidence(*self._constant)
        return self._evidence_of_assets(self.prior) + of_factors

    def log_evidence_among_rivals(self) -> float:
        """Give it under nuisance priors that do not depend on which series are the factors.

        All follow from one weak inverse-Wishart prior on the covariance of every series, as Chib,
        Zeng and Zhao (2020) require, so rivals differ only in what they say about means.
        """
        if not self.sample.is_nested:
            return replace(self, sample=self.sample.nested()).log_evidence_among_rivals()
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

    def draw(
        self, size: int, rng: np.random.Generator
    ) -> tuple[dict[str, np.ndarray], PosteriorMoments]:
        """Draw each parameter; also give the moments of the assets, then the factors."""
        B, residual_cov, moments = self._draw_assets(size, rng)
        mean, factor_cov = self.factor_posterior.draw(size, rng)
        return {
            "residual_cov": residual_cov,
            "beta": B[:, 1:],
            "alpha": B[:, 0] if self.ratio else np.tile(self.centre, (size, 1)),
            "factor_cov": factor_cov,
            "factor_mean": mean[:, 0],
        }, moments

    def moments(self) -> PosteriorMoments:
        """Give the moments of the assets, then the factors. Only scattered gaps add any noise."""
        size = 1 if self.sample.is_nested else _DRAWS_FOR_MOMENTS
        return self._draw_assets(size, np.random.default_rng(0)).moments

    def _draw_assets(self, size: int, rng: np.random.Generator) -> Draws:
        of_factors = Chain.of(self.factor_posterior).moments(PosteriorMoments.of_constant())
        of_factors.mean[0], known = bool(self.ratio), len(of_factors.mean)
        draws = self._gibbs(self.prior).draw(size, rng, of_factors)
        moments = draws.moments.of(np.r_[known : len(draws.moments.mean), 1:known])
        if not self.ratio:
            moments.mean[: len(self.centre)] += self.centre
        return draws._replace(moments=moments)

    def _evidence_of_assets(self, prior: NormalInverseWishart) -> float:
        gibbs = self._gibbs(prior)
        return gibbs.chain.log_evidence(gibbs.X, gibbs.Y)

    def _gibbs(self, prior: NormalInverseWishart) -> Gibbs:
        X, Y = self._regression(self.sample.assets.to_numpy())
        return Gibbs(Chain.of(prior), X, Y, np.ones(len(Y)))

    @property
    def _target(self) -> np.ndarray:
        """The residual covariance that the prior centres on."""
        sample = self.sample
        if not self.robust:
            return np.diag(sample.residual_variances)
        stretch = np.sqrt((sample.counts - 1) / (sample.counts - sample.design.shape[1]))
        return covariance_prior(sample.residuals * stretch, np.ones(len(sample.design)))[1].mean_cov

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
