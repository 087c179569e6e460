"""A pricing model's two conjugate regressions: assets on factors, and factors on a constant."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from bayesfin.models.pricing.sample import Sample
from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.defaults import weak_regression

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
        dates, assets = sample.assets.shape
        rest = NormalInverseWishart.diffuse(sample.design.shape[1], assets)
        if not self.diffuse:
            variances = sample.residual_variances
            weak = np.min(variances / sample.assets.var().to_numpy()) / 2.5**2
            precision = np.diag(np.r_[0, weak * sample.factors.var().to_numpy()])
            # A full covariance needs more help as the assets approach or pass the dates in number.
            worth = max(1.0, assets**2 / dates)
            rest = NormalInverseWishart(
                rest.mean, precision, assets + 1 + worth, worth * np.diag(variances)
            )
        return self._with_alpha(rest)

    @cached_property
    def posterior(self) -> NormalInverseWishart:
        """Their posterior. Under exact pricing only the mean of the first row has a meaning."""
        return self.prior.update(*self._regression)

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
        return self.prior.log_evidence(*self._regression) + of_factors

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
        evidence = self._with_alpha(first).log_evidence(*self._regression)
        jacobian = dates * series * np.log(self.sample.convention.scale)
        return evidence + second.log_evidence(*self._constant) + jacobian

    def draw(self, size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Draw each parameter independently from the posterior."""
        B, residual_cov = self.posterior.draw(size, rng)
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
        assets, factors, count = self.posterior, self.factor_posterior, len(self.centre)
        residual, V = (law.scale / (law.df - len(law.scale) - 1) for law in (assets, factors))
        V = V * (periods + periods**2 / factors.precision.item())
        x = periods * np.r_[1.0, factors.mean[0]]
        uncertain = linalg.inv(assets.precision)
        if not self.ratio:
            uncertain[0, 0] = 0
        loadings = np.hstack([assets.mean[1:], np.eye(len(V))])
        cov = loadings.T @ V @ loadings
        cov[:count, :count] += residual * (
            periods + x @ uncertain @ x + np.sum(uncertain[1:, 1:] * V)
        )
        return np.r_[x @ assets.mean, x[1:]], cov

    @property
    def _regression(self) -> tuple[np.ndarray, np.ndarray]:
        X, Y = self.sample.design, self.sample.assets.to_numpy()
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
