"""Linear regression."""

from functools import partial
from typing import Any, Unpack

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesfin.data.regressors import check_regressors, with_constant
from bayesfin.data.returns import ReturnsOptions, check_returns
from bayesfin.data.tables import require_dates, require_variation
from bayesfin.models.fitted import Ahead, Fitted, Simulation
from bayesfin.models.parts.building import data, dim, new_model
from bayesfin.models.parts.closed_form import store_posterior, stored_posterior, why_inexact
from bayesfin.models.parts.errors import ELLIPTICAL, choose_law
from bayesfin.models.parts.linear import LinearPrior, observe, simulate_independent
from bayesfin.models.parts.priors import Priors, PriorsArgument
from bayesfin.models.registry import register
from bayesfin.priors.defaults import weak_regression


def regression(
    y: Any,
    X: Any,
    errors: str = "normal",
    *,
    priors: PriorsArgument = None,
    name: str | None = None,
    **reading: Unpack[ReturnsOptions],
) -> pm.Model:
    """Model y = intercept + X beta + sigma z, where z has variance one.

    Parameters
    ----------
    y : Series or array
        The response. It need not be a return, but only a return can be passed to `forecast`.
    X : DataFrame, Series or array
        Regressors, with no constant, matched with `y` by date.
    errors : {"normal", "t"}
    priors : Diffuse, Conjugate or dict, optional
        A dict may set `intercept`, `beta`, `sigma` and, with t errors, `nu`. The default is
        conjugate, proper and weak.
    name : str, optional
        Build inside the enclosing model, with this prefix.
    **reading
        `kind`, `unit`, `periods_per_year` and `risk_free` of `y`; see docs/conventions.md.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> factors = bf.datasets.factors()
    >>> energy = bf.datasets.industries()["Enrgy"]
    >>> model = bf.models.regression(energy, factors[["Mkt-RF", "HML"]], risk_free=factors["RF"])
    >>> model.coords["regressor"]
    ('Mkt-RF', 'HML')
    """
    law = choose_law(errors, ELLIPTICAL)
    given = Priors(priors, ["intercept", "beta", "sigma", *law.names], joint=True)
    others = {"X": check_regressors(X, "X")}
    checked = check_returns(y, "y", others, surely_returns=False, **reading).complete_dates()
    response, regressors = checked.single("regression"), checked.others["X"]
    require_dates(len(response), 3, "regression")
    require_variation(regressors, "X")
    design = with_constant(regressors)
    arrays = design.to_numpy(), checked.table.to_numpy()
    default = partial(weak_regression, *arrays)
    prior = given.joint.resolve(design, checked.table, default) if given.joint else default()
    linear = LinearPrior(given, prior, guide=prior.update(*arrays))

    with new_model(name) as model:
        date, regressor = dim("date", response.index), dim("regressor", regressors.columns)
        x = data("X", regressors, date, regressor)
        whitener = linear.standard_deviation("sigma")
        beta = linear.slopes("beta", whitener, regressor, None)
        intercept = linear.intercept("intercept", whitener, None, beta)
        observe(
            "y",
            data("observed_y", response, date),
            (date,),
            X=pt.concatenate([pt.ones((x.shape[0], 1)), x], axis=1),
            B=pt.concatenate([intercept, beta]),
            whitener=whitener,
            law=law,
            shape=law.declare(given),
            near=linear.guide.mean,
        )
        store_posterior(linear.guide)
    inexact = why_inexact(given, errors)
    return _FAMILY.describe(
        model,
        checked,
        given.names,
        response="y",
        sampler=linear.sampler(),
        inexact=inexact,
        log_evidence=prior.log_evidence(*arrays) if prior.proper and not inexact else None,
        errors=errors,
    )


def _exact(fit: Fitted, size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    B, cov = stored_posterior(fit).draw(size, rng)
    return {"sigma": np.sqrt(cov[:, 0, 0]), "beta": B[:, 1:, 0], "intercept": B[:, 0, 0]}


def _simulate(fit: Fitted, ahead: Ahead) -> Simulation:
    coming = ahead.regressors(fit.tables["X"].columns)
    means = fit.draws["intercept"][:, None] + fit.draws["beta"] @ coming.T
    variance = np.square(fit.draws["sigma"])[:, None, None]
    return simulate_independent(fit, ahead, means[..., None], variance)


_FAMILY = register("regression", simulate=_simulate, exact=_exact)
