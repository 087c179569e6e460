"""What the draws of a pricing model say about returns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesfin.errors import InputError
from bayesfin.models.fitted import Ahead, Fitted, Simulation
from bayesfin.models.parts.closed_form import kept_moments, stored_moments
from bayesfin.models.parts.densities import DatedLaw
from bayesfin.models.parts.linear import simulate_independent
from bayesfin.models.pricing.posterior import Belief
from bayesfin.models.pricing.sample import Sample


def belief_of(fit: Fitted) -> Belief:
    """Give the closed form of a fit, or say why it has none."""
    options = fit.options
    if fit.edited or options["inexact_because"]:
        reason = options["inexact_because"] or "the model was edited"
        raise InputError(f"This needs the closed-form posterior, but {reason}.")
    sd, centre = float(options["mispricing_sd"]), np.array(options["centre"])
    return Belief(Sample.of(fit), sd, centre, options["diffuse"], options.get("robust", False))


def implied_moments(draws: Mapping[str, np.ndarray], traded: bool) -> tuple[np.ndarray, np.ndarray]:
    """Give each draw's mean and covariance of the assets and, if they are traded, the factors."""
    loadings, alpha = draws["beta"], draws["alpha"]
    size, factors, assets = loadings.shape
    if traded:
        identity = np.broadcast_to(np.eye(factors), (size, factors, factors))
        loadings = np.concatenate([loadings, identity], axis=2)
    mu = np.einsum("df,dfa->da", draws["factor_mean"], loadings)
    cov = loadings.mT @ draws["factor_cov"] @ loadings
    mu[:, :assets] += alpha
    cov[:, :assets, :assets] += draws["residual_cov"]
    return mu, cov


def exact(fit: Fitted, size: int, rng: np.random.Generator) -> dict[str, Any]:
    """Draw every variable from the closed form."""
    draws, moments = belief_of(fit).draw(size, rng)
    draws["mu"], draws["cov"] = implied_moments(draws, fit.options["traded"])
    return draws | kept_moments(moments)


def log_evidence(fit: Fitted) -> float | None:
    """Give the marginal likelihood of histories with scattered gaps, from their nested dates."""
    if not fit.options["traded"] or not (belief := belief_of(fit)).prior.proper:
        return None
    sample = belief.sample.nested()
    jacobian = sample.joint.count().sum() * np.log(fit.convention.scale)
    return replace(belief, sample=sample).log_evidence() + jacobian


def simulate(fit: Fitted, ahead: Ahead) -> Simulation:
    """Simulate all that can be held."""
    law = law_of_returns(fit)
    simulation = simulate_independent(fit, ahead, law.means, law.cov)
    if not fit.exact:
        return simulation
    moments = (stored_moments(fit) or belief_of(fit).moments()).of(np.arange(len(fit.assets)))
    return replace(simulation, pooled=moments.summed(ahead.horizon))


def law_of_returns(fit: Fitted) -> DatedLaw:
    """Give each date's law of all that can be held, not given that date's factors."""
    mu, cov = implied_moments(fit.draws, fit.options["traded"])
    return DatedLaw(fit.returns.to_numpy(), mu[:, None], cov)
