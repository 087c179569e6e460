"""The means and the covariance of several assets' returns."""

from dataclasses import replace
from functools import cache, partial
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesfin.data.returns import ReturnsOptions, check_returns
from bayesfin.models.calls import refittable
from bayesfin.models.fitted import Ahead, Fitted, Simulation
from bayesfin.models.parts.building import data, dim, new_model
from bayesfin.models.parts.choosing import LinearPriors, choose_priors
from bayesfin.models.parts.closed_form import kept_moments, stored_moments, why_inexact
from bayesfin.models.parts.densities import ByDate, DatedLaw
from bayesfin.models.parts.errors import ELLIPTICAL, Elliptical, choose_law
from bayesfin.models.parts.gaps import quickest_method, require_histories
from bayesfin.models.parts.linear import data_with_gaps, observe, simulate_independent
from bayesfin.models.parts.moments import MomentsPrior, MomentVariables
from bayesfin.models.parts.skewed import SKEWED, Skewed
from bayesfin.models.registry import register
from bayesfin.priors.defaults import DefaultMoments
from bayesfin.priors.forgetting import decaying_weights, half_life_scores
from bayesfin.priors.histories import PosteriorMoments, are_nested
from bayesfin.priors.joint import Semiconjugate

_LAWS: dict[str, Elliptical | Skewed] = {**ELLIPTICAL, **SKEWED}


@refittable
def mean_covariance(
    returns: Any,
    errors: str = "normal",
    half_life: float | Literal["auto"] | None = None,
    *,
    priors: LinearPriors = None,
    name: str | None = None,
    **reading: Unpack[ReturnsOptions],
) -> pm.Model:
    """Model returns as independent draws with mean `mu` and covariance `cov`.

    The default prior shrinks the means towards a line in market risk, and takes the noise out of
    the covariance's eigenvalues. It works with more assets than dates.

    Parameters
    ----------
    returns : DataFrame, Series or array
        Dates by assets. NaN is unobserved, so each asset counts with all of its own history.
    errors : {"normal", "t", "skew_normal", "skew_t"}
        Under each, `mu` is the mean and `cov` the covariance.
    half_life : float or "auto", optional
        The periods over which a date's weight in the covariance halves; it weights the means only
        if `priors` sets theirs. "auto" chooses it by one-step predictive likelihood, and
        ``model["half_life"].get_value()`` shows the choice.
    priors : Diffuse, Conjugate, Jorion, Presample, Semiconjugate or dict, optional
        A dict may set `mu`, `cov` and, where the errors have them, `nu` and `skew`.
    name : str, optional
        Build inside the enclosing model, with this prefix.
    **reading
        `kind`, `unit`, `periods_per_year` and `risk_free`; see docs/conventions.md.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> model = bf.models.mean_covariance(bf.datasets.industries())
    >>> [variable.name for variable in model.free_RVs]
    ['cov', 'mu']
    """
    law = choose_law(errors, _LAWS)
    checked = check_returns(returns, **reading)
    if isinstance(half_life, str) and half_life == "auto":
        half_life = float(half_life_scores(checked.table.to_numpy()).idxmax())
    seen = checked.table.notna().any(axis=1).to_numpy()
    weights = decaying_weights(len(seen), np.inf if half_life is None else half_life)[seen]
    checked = replace(checked, table=checked.table[seen])
    table, Y, present = checked.table, checked.table.to_numpy(), checked.table.notna().to_numpy()
    weighted, gaps = bool(weights[0] < 1), not present.all()
    require_histories(checked, weights, "mean_covariance")
    X = pd.DataFrame({"intercept": np.ones(len(Y))}, index=table.index)

    default = cache(partial(DefaultMoments.of, Y, weights, checked.convention))
    names = ["mu", "cov", *law.names]
    given, stated = choose_priors(
        priors, names, {"mu": 0}, X, checked, lambda: default().conjugate, weights
    )
    is_stated = given.joint or (isinstance(priors, Semiconjugate) and priors.states_covariance)
    variables = MomentVariables.choose(given, stated if is_stated else None, default, Y, weights)

    with new_model(name) as model:
        date, asset = dim("date", table.index), dim("asset", table.columns)
        observed = data_with_gaps("observed_returns", table, date, asset)
        whitener = variables.covariance("cov", (asset, dim("asset_b", table.columns)))
        mu = variables.means("mu", whitener, asset)
        by_date = data("weights", weights, date) if weighted else None
        shared: dict[str, Any] = {"whitener": whitener, "weights": by_date, "gaps": gaps}
        if isinstance(law, Skewed):
            law.observe(
                "returns", observed, (date, asset), given, mean=mu[0], cov=model["cov"], **shared
            )
        else:
            observe(
                "returns",
                observed,
                (date, asset),
                X=pt.ones((observed.shape[0], 1)),
                B=mu,
                law=law,
                shape=law.declare(given),
                near=variables.rough_mean,
                **shared,
            )
        variables.prior.store()
        if half_life is not None:
            data("half_life", half_life)

    inexact = why_inexact(given, errors)
    sampler = variables.sampler(guide_is_exact=not inexact)
    return _FAMILY.describe(
        model,
        checked,
        given.names,
        sampler={"tune": 400} if isinstance(law, Skewed) else sampler,
        inexact=inexact,
        method=quickest_method(table),
        log_evidence=None if inexact else variables.prior.log_evidence(),
        errors=errors,
        weighted=weighted,
        gibbs=variables.prior.needs_gibbs,
    )


def _exact(fit: Fitted, size: int, rng: np.random.Generator) -> dict[str, Any]:
    B, cov, moments = MomentsPrior.of(fit).draw(size, rng)
    return {"cov": cov, "mu": B[:, 0]} | kept_moments(moments)


def _log_evidence(fit: Fitted) -> float | None:
    """Estimate it from the draws, for nested histories under the default prior."""
    prior = MomentsPrior.of(fit)
    if prior.means is None or not are_nested(~np.isnan(prior.Y)):
        return None
    jacobian = np.nansum(fit.convention.log_jacobian(prior.Y))
    return prior.gibbs.log_evidence(fit.draws["mu"].mean(axis=0), fit.draws["cov"]) + jacobian


def _moments_in_format_1(fit: Fitted) -> PosteriorMoments:
    """Work out the moments of a fit that holds none, whose prior is conjugate.

    Its prior on the average mean of the longest histories may be worth fewer dates than the rest.
    """
    prior = MomentsPrior.of(fit)
    law = prior.gibbs.chain.update(prior.gibbs.X, prior.Y, prior.weights)
    longest, tau = law.links[0], prior.chain.links[0].precision.item()
    worth = longest.precision.item() - tau + (fit.constants.get("prior_level_precision") or tau)
    along, spare = longest.scale.sum(axis=1), longest.df - len(longest.scale)
    explained = np.outer(along, along) / along.sum()
    explained = (explained + (longest.scale - explained) / spare) / (spare - 1)
    wider = (1 / worth - 1 / longest.precision.item()) * explained
    return law.moments(PosteriorMoments.of_constant(), wider).of(np.arange(-len(fit.assets), 0))


def _simulate(fit: Fitted, ahead: Ahead) -> Simulation:
    if law := SKEWED.get(fit.options["errors"]):
        return law.simulate(fit, ahead, fit.draws["mu"], fit.draws["cov"])
    simulation = simulate_independent(fit, ahead, fit.draws["mu"][:, None], fit.draws["cov"])
    if not fit.exact:
        return simulation
    moments = stored_moments(fit) or _moments_in_format_1(fit)
    return replace(simulation, pooled=moments.summed(ahead.horizon))


def _dated_law(fit: Fitted) -> DatedLaw:
    return DatedLaw(fit.returns.to_numpy(), fit.draws["mu"][:, None], fit.draws["cov"])


def _log_likelihood(fit: Fitted, rng: np.random.Generator) -> np.ndarray:
    if law := SKEWED.get(fit.options["errors"]):
        return law.log_likelihood(fit)
    return ByDate(_dated_law).log_likelihood(fit, rng)


_FAMILY = register(
    "mean_covariance",
    simulate=_simulate,
    exact=_exact,
    log_evidence=_log_evidence,
    log_likelihood=_log_likelihood,
)
