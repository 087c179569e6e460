"""The prior of the means and the covariance of independent returns: its variables and its draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import linalg

from bayesfin.kernels.triangular import log_det
from bayesfin.kernels.variables import Recipe
from bayesfin.models.fitted import Fitted
from bayesfin.models.parts.building import Reparameterisation, Tensor, data, declare, setting
from bayesfin.models.parts.closed_form import store_posterior, stored_posterior
from bayesfin.models.parts.cohorts import chained_covariance
from bayesfin.models.parts.conjugate import colour, whitener
from bayesfin.models.parts.gaps import rough_posterior
from bayesfin.models.parts.linear import LinearPrior
from bayesfin.models.parts.priors import Priors
from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.defaults import DefaultMoments
from bayesfin.priors.gibbs import Draws, Gibbs
from bayesfin.priors.histories import Chain, PosteriorMoments, are_nested
from bayesfin.priors.joint import Conjugate
from bayesfin.priors.means import Normal
from bayesfin.priors.semiconjugate import IndependentPosterior

_MATRICES = "prior_scale", "prior_slopes", "prior_slope_precision"


@dataclass(frozen=True)
class MomentsPrior:
    """Returns `Y`, with NaN in their gaps, and a prior on one period's means and covariance.

    The means are independent of `chain` where there are `means`, and else its first coefficients.
    """

    Y: np.ndarray
    weights: np.ndarray
    chain: Chain
    means: Normal | None = None

    @classmethod
    def of(cls, fit: Fitted) -> Self:
        """Read what `store` kept."""
        Y, stored = fit.returns.to_numpy(), fit.constants
        weighted = fit.options["weighted"]
        weights = fit.tables["weights"].to_numpy()[:, 0] if weighted else np.ones(len(Y))
        if "prior_mean_cov" not in stored:
            return cls(Y, weights, Chain.of(stored_posterior(fit, "prior")))
        cohort = stored.get("prior_cohort", np.zeros(Y.shape[1]))
        groups = [np.flatnonzero(cohort == number) for number in np.unique(cohort)]
        order, zeros = np.concatenate(groups), np.zeros_like(stored["prior_scale"])
        matrices = (stored.get(name, zeros)[np.ix_(order, order)] for name in _MATRICES)
        chain = Chain.from_matrices(groups, np.atleast_1d(stored["prior_df"]), *matrices)
        return cls(Y, weights, chain, Normal(stored["prior_mean"][0], stored["prior_mean_cov"]))

    def store(self) -> None:
        """Keep the prior among the open model's data, and so with each of its fits."""
        chain, cohorts = self.chain, len(self.chain.links)
        if self.means is None:
            store_posterior(chain.links[0], "prior")
            return
        data("prior_mean", self.means.mean[None])
        data("prior_mean_cov", self.means.cov)
        data("prior_df", np.squeeze([link.df for link in chain.links]))
        for name, matrix in zip(
            _MATRICES[: 3 if cohorts > 1 else 1], chain.matrices(), strict=False
        ):
            data(name, matrix[np.ix_(chain.ranks, chain.ranks)])
        if cohorts > 1:
            data("prior_cohort", chain.by_asset(range(cohorts))[chain.ranks])

    @property
    def needs_gibbs(self) -> bool:
        """Whether posterior draws come from a Markov chain."""
        present = ~np.isnan(self.Y)
        return not (present.all() if self.means else are_nested(present))

    def draw(self, size: int, rng: np.random.Generator) -> Draws:
        """Draw from the posterior."""
        if self.means is None or self.needs_gibbs:
            draws = self.gibbs.draw(size, rng, PosteriorMoments.of_constant(self.gibbs.X.shape[1]))
            return draws._replace(moments=draws.moments.of(np.arange(-self.Y.shape[1], 0)))
        posterior = self._independent(self.means)
        mu, cov = posterior.draw(size, rng)
        return Draws(mu[:, None], cov, posterior.moments())

    def log_evidence(self) -> float | None:
        """Give the log marginal likelihood, where it has a closed form."""
        if self.needs_gibbs or self.weights.min() < 1 or not self.chain.links[0].proper:
            return None
        if self.means is None:
            return self.gibbs.chain.log_evidence(self.gibbs.X, self.Y)
        return self._independent(self.means).log_evidence()

    @property
    def gibbs(self) -> Gibbs:
        """The sampler for histories of any shape."""
        X = np.ones((len(self.Y), 0 if self.means else 1))
        return Gibbs(self.chain, X, self.Y, self.weights, self.means)

    def _independent(self, means: Normal) -> IndependentPosterior:
        return IndependentPosterior(means, self.chain.links[0], self.Y, self.weights)


@dataclass(frozen=True)
class MomentVariables:
    """Declares `factor` times a period's means and covariance, with any priors of the user's."""

    given: Priors
    prior: MomentsPrior
    rough_covariance: Chain
    rough_means: Normal | None
    factor: float

    @classmethod
    def choose(
        cls,
        given: Priors,
        stated: NormalInverseWishart | None,
        default: Callable[[], DefaultMoments],
        Y: np.ndarray,
        weights: np.ndarray,
        factor: float = 1.0,
    ) -> Self:
        """Take the `stated` joint prior of one period's figures, or else the default."""
        if stated is None:
            covariance, rough = default().covariance, default().rough_covariance
        else:
            joint, guide = given.joint, rough_posterior(stated, Y, weights)
            if not (isinstance(joint, Conjugate) and joint.mean is None and joint.tau is None):
                prior = MomentsPrior(Y, weights, Chain.of(stated))
                return cls(given, prior, Chain.of(guide), None, factor)
            every = np.arange(Y.shape[1])
            covariance, rough = (Chain.of(x.of(every, slice(0))) for x in (stated, guide))
        prior = MomentsPrior(Y, weights, covariance, default().means)
        return cls(given, prior, rough, default().rough_means, factor)

    @property
    def rough_mean(self) -> np.ndarray:
        """A row near the means' posterior."""
        return (
            self.factor * self.rough_means.mean[None]
            if self.rough_means
            else self._linear.guide.mean
        )

    def covariance(self, name: str, dims: Sequence[str]) -> Tensor:
        """Add the covariance matrix, and give its whitener."""
        if len(self.prior.chain.links) == 1 or name in self.given:
            return self._linear.covariance(name, dims)
        prior, guide = (x.scaled(self.factor) for x in (self.prior.chain, self.rough_covariance))
        return whitener(chained_covariance(name, prior, guide, dims))

    def means(self, name: str, whitener: Tensor, dim: str) -> Tensor:
        """Add the means, and give them as one row."""
        if self.prior.means is None or self.rough_means is None:
            return self._linear.intercept(name, whitener, dim)
        prior, guide = self.prior.means.scaled(self.factor), self.rough_means.scaled(self.factor)
        if name not in self.given:
            return _normal_vector(name, prior, guide, dim)[None]
        # A prior of the user's own may be far wider than the default.
        dates = self.prior.weights @ ~np.isnan(self.prior.Y)
        errors = self.factor * np.sqrt(np.diag(self.rough_covariance.mean_cov) / dates)
        start, scale = setting(guide.mean), setting(errors)
        return self.given.declare(name, start=start, scale=scale, dims=[dim])[None]

    def sampler(self, *, guide_is_exact: bool = False) -> dict[str, Any]:
        """Give settings for NUTS."""
        if np.isnan(self.prior.Y).any():
            return {"tune": 600}
        return self._linear.sampler(guide_is_exact=guide_is_exact)

    @property
    def _linear(self) -> LinearPrior:
        laws = self.prior.chain.links[0], self.rough_covariance.links[0]
        return LinearPrior(self.given, *(law.scaled(self.factor) for law in laws))


def _normal_vector(name: str, prior: Normal, guide: Normal, dim: str) -> Tensor:
    """Declare a multivariate normal, sampled where its `guide` is a standard normal."""

    def logp(value: Tensor, mean: Tensor, whitener: Tensor, *_: Tensor) -> Tensor:
        squares = pt.sum((whitener @ (value - mean)) ** 2)
        return log_det(whitener) - (squares + mean.shape[0] * np.log(2 * np.pi)) / 2

    whitener = linalg.lapack.dtrtri(np.linalg.cholesky(prior.cov), lower=True)[0]
    return declare(
        name,
        "MvNormal",
        [*map(setting, (prior.mean, whitener, guide.mean, np.linalg.cholesky(guide.cov)))],
        logp=logp,
        draw=Recipe(_draw_normal, ()),
        start=lambda mean, whitener, centre, root: centre,
        transform=_Affine(),
        dims=[dim],
        shown=2,
    )


def _draw_normal(mean: Tensor, whitener: Tensor, *_: Tensor) -> Tensor:
    return mean + colour(pm.Normal.dist(size=mean.shape), whitener)


class _Affine(Reparameterisation):
    def to_free(self, value: Tensor, *parameters: Tensor) -> Tensor:
        return pt.linalg.solve_triangular(parameters[3], value - parameters[2], lower=True)

    def from_free(self, free: Tensor, *parameters: Tensor) -> Tensor:
        return parameters[2] + parameters[3] @ free

    def log_jacobian(self, free: Tensor, *parameters: Tensor) -> Tensor:
        return log_det(parameters[3])
