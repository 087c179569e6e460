"""The means and the covariance of several assets' returns."""

from dataclasses import replace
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
from bayesfin.models.parts.closed_form import store_posterior, stored_posterior, why_inexact
from bayesfin.models.parts.densities import ByDate, DatedLaw
from bayesfin.models.parts.errors import ELLIPTICAL, Elliptical, choose_law
from bayesfin.models.parts.gaps import MOST_ASSETS_FOR_NUTS, require_histories, rough_posterior
from bayesfin.models.parts.linear import LinearPrior, data_with_gaps, observe, simulate_independent
from bayesfin.models.parts.priors import Priors
from bayesfin.models.parts.skewed import SKEWED, Skewed
from bayesfin.models.registry import register
from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.defaults import centred_on_level, shrinkage
from bayesfin.priors.forgetting import decaying_weights, half_life_scores
from bayesfin.priors.histories import Histories, are_nested, level_portfolio
from bayesfin.priors.joint import Conjugate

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

    The default prior shrinks the means to their average and the covariance to constant
    correlation, and works with more assets than dates.

    Parameters
    ----------
    returns : DataFrame, Series or array
        Dates by assets. NaN is unobserved, so each asset counts with all of its own history.
    errors : {"normal", "t", "skew_normal", "skew_t"}
        Under each, `mu` is the mean and `cov` the covariance.
    half_life : float or "auto", optional
        The periods over which a date's weight halves. "auto" chooses it by one-step predictive
        likelihood; ``model["half_life"].get_value()`` shows the choice.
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
    require_histories(table, weights, "mean_covariance")
    X = pd.DataFrame({"intercept": np.ones(len(Y))}, index=table.index)

    def default() -> NormalInverseWishart:
        return centred_on_level(shrinkage(Y, weights), Y, weights)

    names = ["mu", "cov", *law.names]
    given, prior = choose_priors(priors, names, {"mu": 0}, X, checked, default, weights)
    tau = prior.precision.item()
    level_worth = min(tau, 1.0) if _leaves_means_alone(given) else tau
    guide = rough_posterior(prior, Y, weights) if gaps else prior.update(X.to_numpy(), Y, weights)
    linear = LinearPrior(given, prior, guide)
    if tau:
        linear = replace(linear, looser=(level_portfolio(present), np.sqrt(tau / level_worth)))

    with new_model(name) as model:
        date, asset = dim("date", table.index), dim("asset", table.columns)
        observed = data_with_gaps("observed_returns", table, date, asset)
        whitener = linear.covariance("cov", (asset, dim("asset_b", table.columns)))
        mu = linear.intercept("mu", whitener, asset)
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
                near=guide.mean,
                **shared,
            )
        store_posterior(prior, "prior")
        data("prior_level_precision", level_worth)
        if half_life is not None:
            data("half_life", half_life)

    inexact = why_inexact(given, errors)
    if not are_nested(present):
        inexact = "the histories have scattered gaps, or do not lie one within another"
    sampler = {"tune": 600} if gaps else linear.sampler(guide_is_exact=not inexact)
    if isinstance(law, Skewed):
        sampler = {"tune": 400}
    histories = Histories(prior, Y, weights, level_worth)
    has_evidence = prior.proper and not inexact and not weighted
    return _FAMILY.describe(
        model,
        checked,
        given.names,
        sampler=sampler,
        inexact=inexact,
        method="exact" if table.shape[1] > MOST_ASSETS_FOR_NUTS else "nuts",
        log_evidence=histories.log_evidence() if has_evidence else None,
        errors=errors,
        weighted=weighted,
    )


def _leaves_means_alone(given: Priors) -> bool:
    """Tell whether the means' prior is the default, whose centre the data would vouch for twice."""
    if isinstance(given.joint, Conjugate):
        return given.joint.mean is None and given.joint.tau is None
    return given.joint is None


def _histories(fit: Fitted) -> Histories:
    Y = fit.returns.to_numpy()
    weights = fit.tables["weights"].to_numpy()[:, 0] if fit.options["weighted"] else np.ones(len(Y))
    level_worth = float(fit.constants.get("prior_level_precision", 0))
    return Histories(stored_posterior(fit, "prior"), Y, weights, level_worth)


def _exact(fit: Fitted, size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    mu, cov = _histories(fit).draw(size, rng)
    return {"cov": cov, "mu": mu}


def _simulate(fit: Fitted, ahead: Ahead) -> Simulation:
    if law := SKEWED.get(fit.options["errors"]):
        return law.simulate(fit, ahead, fit.draws["mu"], fit.draws["cov"])
    simulation = simulate_independent(fit, ahead, fit.draws["mu"][:, None], fit.draws["cov"])
    if not fit.exact:
        return simulation
    (mean, of_mean, cov), periods = _histories(fit).moments(), ahead.horizon
    return replace(simulation, pooled=(periods * mean, periods * cov + periods**2 * of_mean))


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
    log_likelihood=_log_likelihood,
)
