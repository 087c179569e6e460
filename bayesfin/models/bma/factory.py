"""A regression that is unsure which regressors belong in it."""

from typing import Any, Unpack

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesfin.data.regressors import check_regressors, with_constant
from bayesfin.data.returns import ReturnsOptions, check_returns
from bayesfin.data.tables import require_dates, require_variation
from bayesfin.errors import InputError
from bayesfin.labels import by_name, listing
from bayesfin.models.bma.space import Space
from bayesfin.models.bma.variables import Indicators, g_prior_slopes
from bayesfin.models.calls import refittable
from bayesfin.models.fitted import Fitted
from bayesfin.models.parts.building import data, dim, new_model, setting
from bayesfin.models.parts.closed_form import why_inexact
from bayesfin.models.parts.errors import Normal
from bayesfin.models.parts.linear import LinearPrior, observe
from bayesfin.models.parts.priors import Priors, PriorsArgument
from bayesfin.models.registry import register
from bayesfin.models.regression import _FAMILY as REGRESSION
from bayesfin.predictive.checks import number
from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.defaults import weak_regression


@refittable
def bma(
    y: Any,
    X: Any,
    g: float | None = None,
    prior_inclusion: Any = 0.5,
    *,
    priors: PriorsArgument = None,
    name: str | None = None,
    **reading: Unpack[ReturnsOptions],
) -> pm.Model:
    """Model y = intercept + X beta + sigma z, where each entry of `beta` may be exactly zero.

    `fit` sums the coefficients out and draws subsets from their posterior: from all of them for up
    to 25 regressors, and by MC3 for more. Collinear subsets have probability zero.

    Parameters
    ----------
    y : Series or array
    X : DataFrame or array
        Candidate regressors, with no constant, matched with `y` by date. Lag predictors yourself.
    g : float, optional
        The g-prior's width. The default is the number of dates.
    prior_inclusion : float, Series, dict or (a, b)
        Each regressor's prior probability; 1 keeps it in every subset. A tuple gives all of them
        one unknown probability, `share`, with the prior Beta(a, b).
    priors : dict, optional
        May set `intercept` and `sigma`, whose defaults are flat and 1 / sigma.
    name : str, optional
        Build inside the enclosing model, with this prefix.
    **reading
        `kind`, `unit`, `periods_per_year` and `risk_free` of `y`; see docs/conventions.md.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> factors = bf.datasets.factors().drop(columns="RF")
    >>> idata = bf.fit(bf.models.bma(bf.datasets.industries()["Enrgy"], factors), random_seed=1)
    >>> round(float(bf.inclusion(idata)["HML"]), 2)
    1.0
    """
    given, others = Priors(priors, ["intercept", "sigma"]), {"X": check_regressors(X, "X")}
    checked = check_returns(y, "y", others, surely_returns=False, **reading).complete_dates()
    response, regressors = checked.single("bma"), checked.others["X"]
    require_dates(len(response), 4, "bma")
    require_variation(regressors, "X")
    require_variation(checked.table, "y")
    g = float(len(response)) if g is None else number(g, "g", above=0)
    chances, pooled = _subset_prior(prior_inclusion, regressors.columns)
    space = Space(regressors.to_numpy(), response.to_numpy(), g, chances, pooled)
    space.reduced()  # refuses a prior that leaves no subset possible
    arrays = with_constant(regressors).to_numpy(), checked.table.to_numpy()
    guide = weak_regression(*arrays).update(*arrays)
    linear = LinearPrior(given, NormalInverseWishart.diffuse(len(guide.mean), 1), guide)

    with new_model(name) as model:
        date, regressor = dim("date", response.index), dim("regressor", regressors.columns)
        x = data("X", regressors, date, regressor)
        chance = pm.Beta("share", *pooled) if pooled else setting(chances)
        inclusion = Indicators("inclusion", chance, dims=regressor)
        whitener = linear.standard_deviation("sigma")
        slope = g_prior_slopes("slope", space, inclusion, 1 / whitener[0, 0], regressor)
        beta = pm.Deterministic("beta", inclusion * slope, dims=regressor)[:, None]
        intercept = linear.intercept("intercept", whitener, None, beta)
        observe(
            "y",
            data("observed_y", response, date),
            (date,),
            X=pt.concatenate([pt.ones((x.shape[0], 1)), x], axis=1),
            B=pt.concatenate([intercept, beta]),
            whitener=whitener,
            law=Normal(),
            shape=(),
            near=guide.mean,
        )
    return _FAMILY.describe(
        model,
        checked,
        [*given.names, "beta", "inclusion"],
        response="y",
        inexact=why_inexact(given),
        chained=not space.enumerable,
        method="exact",
        errors="normal",
        g=g,
        chances=chances.tolist(),
        pooled=pooled,
        own_priors=bool(len(given)),
    )


def _subset_prior(given: Any, names: pd.Index) -> tuple[np.ndarray, tuple[float, float] | None]:
    if isinstance(given, tuple):
        if len(given) != 2:
            raise InputError(f"A tuple for prior_inclusion is a Beta's (a, b); got {given!r}.")
        a, b = (number(x, "A parameter of prior_inclusion's Beta", above=0) for x in given)
        return np.full(len(names), 0.5), (a, b)
    chances = by_name(given, names, "prior_inclusion")
    if (outside := (chances < 0) | (chances > 1)).any():
        raise InputError(f"prior_inclusion must be from 0 to 1 for {listing(names[outside])}.")
    if np.isin(chances, (0, 1)).all():
        raise InputError("prior_inclusion leaves no regressor in doubt; use regression.")
    return chances, None


def _exact(fit: Fitted, size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    return Space.of(fit).draw(size, rng)


# Given its draws, this goes forward as any regression does.
_FAMILY = register(
    "bma",
    exact=_exact,
    simulate=REGRESSION.ability("simulate"),
    predict=REGRESSION.ability("predict"),
    log_likelihood=REGRESSION.ability("log_likelihood"),
    one_step=REGRESSION.ability("one_step"),
    subsets=Space.of,
)
