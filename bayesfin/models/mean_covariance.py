"""The means and the covariance of several assets' returns."""

from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesfin.data.returns import ReturnsOptions, check_returns
from bayesfin.data.tables import refuse_cells, require_dates
from bayesfin.models.fitted import Ahead, Fitted, Simulation
from bayesfin.models.parts.building import data, dim, new_model
from bayesfin.models.parts.closed_form import store_posterior, stored_posterior, why_inexact
from bayesfin.models.parts.errors import ELLIPTICAL, choose_law
from bayesfin.models.parts.linear import LinearPrior, observe, simulate_independent
from bayesfin.models.parts.priors import Priors, PriorsArgument
from bayesfin.models.registry import register
from bayesfin.priors.defaults import shrinkage


def mean_covariance(
    returns: Any,
    errors: str = "normal",
    *,
    priors: PriorsArgument = None,
    name: str | None = None,
    **reading: Unpack[ReturnsOptions],
) -> pm.Model:
    """Model returns as independent draws with mean `mu` and covariance `cov`.

    The default prior shrinks the means to their average and the covariance to constant
    correlation, and works with more assets than dates.

    Parameters
    ----------
    returns : DataFrame, Series or array
        Dates by assets.
    errors : {"normal", "t"}
    priors : Diffuse, Conjugate or dict, optional
        A dict may set `mu`, `cov` and, with t errors, `nu`.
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
    law = choose_law(errors, ELLIPTICAL)
    given = Priors(priors, ["mu", "cov", *law.names], joint=True)
    checked = check_returns(returns, **reading)
    Y = checked.table
    refuse_cells(Y.isna(), "returns", "has no value", "drop the date or the asset")
    require_dates(len(Y), 3, "mean_covariance")
    X = pd.DataFrame({"intercept": np.ones(len(Y))}, index=Y.index)
    default = partial(shrinkage, Y.to_numpy())
    prior = given.joint.resolve(X, Y, default) if given.joint else default()
    linear = LinearPrior(given, prior, guide=prior.update(X.to_numpy(), Y.to_numpy()))

    with new_model(name) as model:
        date, asset = dim("date", Y.index), dim("asset", Y.columns)
        observed = data("observed_returns", Y, date, asset)
        whitener = linear.covariance("cov", (asset, dim("asset_b", Y.columns)))
        mu = linear.intercept("mu", whitener, asset)
        observe(
            "returns",
            observed,
            (date, asset),
            X=pt.ones((observed.shape[0], 1)),
            B=mu,
            whitener=whitener,
            law=law,
            shape=law.declare(given),
            near=linear.guide.mean,
        )
        store_posterior(linear.guide)
    inexact = why_inexact(given, errors)
    known = prior.proper and not inexact
    return _FAMILY.describe(
        model,
        checked,
        given.names,
        sampler=linear.sampler(),
        inexact=inexact,
        log_evidence=prior.log_evidence(X.to_numpy(), Y.to_numpy()) if known else None,
        errors=errors,
    )


def _exact(fit: Fitted, size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    B, cov = stored_posterior(fit).draw(size, rng)
    return {"cov": cov, "mu": B[:, 0]}


def _simulate(fit: Fitted, ahead: Ahead) -> Simulation:
    return simulate_independent(fit, ahead, fit.draws["mu"][:, None], fit.draws["cov"])


_FAMILY = register("mean_covariance", simulate=_simulate, exact=_exact)
