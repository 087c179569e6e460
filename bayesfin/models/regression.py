"""Linear regression."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesfin.data.regressors import check_regressors, new_rows, with_constant
from bayesfin.data.returns import Returns, ReturnsOptions, check_returns
from bayesfin.data.tables import require_dates, require_variation
from bayesfin.errors import InputError
from bayesfin.models.calls import refittable
from bayesfin.models.fitted import Ahead, Fitted, Outcomes, Simulation
from bayesfin.models.parts.building import data, dim, new_model, setting
from bayesfin.models.parts.choosing import LinearPriors, choose_priors
from bayesfin.models.parts.closed_form import store_posterior, stored_posterior, why_inexact
from bayesfin.models.parts.densities import ByDate, DatedLaw
from bayesfin.models.parts.errors import ELLIPTICAL, choose_law
from bayesfin.models.parts.gaps import quickest_method, require_histories
from bayesfin.models.parts.groups import Groups, coming_group, group_codes, groups_of_rows
from bayesfin.models.parts.linear import (
    LinearPrior,
    data_with_gaps,
    draw_errors,
    expected_responses,
    observe,
    simulate_independent,
)
from bayesfin.models.registry import register
from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.defaults import weak_regression
from bayesfin.priors.empirical import GPrior
from bayesfin.priors.gibbs import Gibbs
from bayesfin.priors.histories import Chain, PosteriorMoments, are_nested


@refittable
def regression(
    y: Any,
    X: Any,
    errors: str = "normal",
    groups: Any = None,
    *,
    priors: LinearPriors = None,
    name: str | None = None,
    **reading: Unpack[ReturnsOptions],
) -> pm.Model:
    """Model y = intercept + X beta + sigma z, where z has variance one.

    Several responses have a full error covariance, `cov`, in place of `sigma`. A gap in one of
    them is integrated out, unless `priors` is a joint prior, which takes the complete dates.

    Parameters
    ----------
    y : Series, DataFrame or array
        The response. It need not be a return, but only a return can be passed to `forecast`.
    X : DataFrame, Series or array
        Regressors, with no constant, matched with `y` by date.
    errors : {"normal", "t"}
    groups : Series, optional
        A label for each date. Each group gets its own `sigma`.
    priors : Diffuse, Conjugate, GPrior, Presample, Semiconjugate or dict, optional
        A dict may set `intercept`, `beta`, `sigma` (or `cov`) and, with t errors, `nu`. The default
        is conjugate, proper and weak.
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
    law, others = choose_law(errors, ELLIPTICAL), {"X": check_regressors(X, "X")}
    if groups is not None:
        others["groups"], labels = group_codes(groups)
    checked = check_returns(y, "y", others, surely_returns=False, **reading)
    checked = _usable(checked, gaps=priors is None or isinstance(priors, Mapping))
    Y, regressors = checked.table, checked.others["X"]
    require_dates(len(Y), 3, "regression")
    require_variation(regressors, "X")
    require_variation(Y, "y")
    design, several = with_constant(regressors), Y.shape[1] > 1
    if gaps := bool(Y.isna().any(axis=None)):
        require_histories(checked, np.ones(len(Y)), "regression")
    arrays = design.to_numpy(), _roughly_filled(design.to_numpy(), Y.to_numpy())
    columns = slice(None) if several else 0
    given, prior = choose_priors(
        priors,
        ["intercept", "beta", "cov" if several else "sigma", *law.names],
        {"intercept": np.s_[0, columns], "beta": np.s_[1:, columns]},
        design,
        checked,
        partial(weak_regression, *arrays),
    )
    grouped = None if groups is None else Groups.checked(labels, checked, design, priors)
    evened = list(arrays)
    if grouped:
        shares = grouped.shares(prior, *arrays)
        evened = [array / np.sqrt(shares[grouped.codes, None]) for array in arrays]
    linear = LinearPrior(given, prior, guide=prior.update(*evened))

    with new_model(name) as model:
        date, regressor = dim("date", Y.index), dim("regressor", regressors.columns)
        asset, sd = dim("asset", Y.columns) if several else None, None
        dims = (date, asset) if asset else (date,)
        x = data("X", regressors, date, regressor)
        if asset:
            whitener = linear.covariance("cov", (asset, dim("asset_b", Y.columns)))
        elif grouped:
            sd = grouped.declare(linear, shares, date)
            whitener = setting((linear.guide.df / linear.guide.scale) ** 0.5)
        else:
            whitener = linear.standard_deviation("sigma")
        beta = linear.slopes("beta", whitener, regressor, asset)
        intercept = linear.intercept("intercept", whitener, asset, beta)
        observe(
            "y",
            (data_with_gaps if gaps else data)("observed_y", Y.iloc[:, columns], *dims),
            dims,
            X=pt.concatenate([pt.ones((x.shape[0], 1)), x], axis=1),
            B=pt.concatenate([intercept, beta]),
            whitener=pt.ones((1, 1)) if grouped else whitener,
            law=law,
            shape=law.declare(given),
            near=linear.guide.mean,
            sd=sd,
            gaps=gaps,
        )
        inexact = "groups= has no closed-form posterior" if grouped else why_inexact(given, errors)
        if not inexact and gaps:
            store_posterior(prior, "prior")
        elif not inexact:
            store_posterior(linear.guide)

    has_g = isinstance(priors, GPrior) and not inexact
    return _FAMILY.describe(
        model,
        checked,
        given.names,
        response="y",
        sampler={"adaptation": "low_rank"} if grouped else linear.sampler(),
        inexact=inexact,
        method=quickest_method(Y),
        log_evidence=_log_evidence(prior, design, Y) if prior.proper and not inexact else None,
        gibbs=not are_nested(Y.notna().to_numpy()),
        errors=errors,
        against_intercept=_against_intercept(prior, *arrays) if has_g else None,
    )


def _usable(checked: Returns, gaps: bool) -> Returns:
    """Keep the dates with every regressor, and every response or, with `gaps`, any."""
    table = checked.table
    if not gaps or table.shape[1] == 1:
        return checked.complete_dates()
    kept = replace(checked, table=table.fillna(0).where(table.notna().any(axis=1), axis=0))
    kept = kept.complete_dates()
    return replace(kept, table=table.loc[kept.table.index])


def _roughly_filled(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Fill gaps well enough to scale a weak prior and to guide the sampler."""
    Y = Y.copy()
    for y in Y.T:
        if (missing := np.isnan(y)).any():
            fitted = X @ np.linalg.lstsq(X[~missing], y[~missing])[0]
            # Reusing the residuals keeps their variance.
            y[missing] = fitted[missing] + np.resize((y - fitted)[~missing], missing.sum())
    return Y


def _log_evidence(prior: NormalInverseWishart, X: pd.DataFrame, Y: pd.DataFrame) -> float | None:
    """Give the log marginal likelihood, which has no closed form with scattered gaps."""
    if not are_nested(present := Y.notna().to_numpy()):
        return None
    return Chain.of(prior).for_histories(present).log_evidence(X.to_numpy(), Y.to_numpy())


def _against_intercept(prior: NormalInverseWishart, X: np.ndarray, Y: np.ndarray) -> float:
    """Give a g-prior's log Bayes factor against no regressors; their improper parts cancel."""
    alone = NormalInverseWishart.diffuse(1, Y.shape[1])
    return prior.log_evidence(X, Y) - alone.log_evidence(X[:, :1], Y)


def _exact(fit: Fitted, size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    if "prior_df" in fit.constants:
        X, Y = with_constant(fit.tables["X"]).to_numpy(), fit.returns.to_numpy()
        gibbs = Gibbs(Chain.of(stored_posterior(fit, "prior")), X, Y, np.ones(len(Y)))
        B, cov, _ = gibbs.draw(size, rng, PosteriorMoments.of_constant(X.shape[1]))
    else:
        B, cov = stored_posterior(fit).draw(size, rng)
    if len(fit.assets) > 1:
        return {"cov": cov, "beta": B[:, 1:], "intercept": B[:, 0]}
    return {"sigma": np.sqrt(cov[:, 0, 0]), "beta": B[:, 1:, 0], "intercept": B[:, 0, 0]}


def _simulate(fit: Fitted, ahead: Ahead) -> Simulation:
    means = expected_responses(fit, ahead.regressors(fit.tables["X"].columns))
    if len(fit.assets) > 1:
        return simulate_independent(fit, ahead, means, fit.draws["cov"])
    sd = (
        fit.draws["sigma"][:, coming_group(fit)] if "group_of" in fit.tables else fit.draws["sigma"]
    )
    return simulate_independent(fit, ahead, means, np.square(sd)[:, None, None])


def _predict(fit: Fitted, X: Any, rng: np.random.Generator, groups: Any = None) -> Outcomes:
    if ("group_of" in fit.tables) != (groups is not None):
        raise InputError("Pass groups= to predict if, and only if, the regression had groups=.")
    rows: pd.DataFrame = new_rows(X, fit.tables["X"].columns)
    means = expected_responses(fit, rows.to_numpy())
    if len(fit.assets) > 1:
        cov = fit.draws["cov"]
        variance = np.diagonal(cov, axis1=1, axis2=2)[:, None]
        return Outcomes(rows.index, means, variance, means + draw_errors(fit, cov, len(rows), rng))
    sd = fit.draws["sigma"][:, None if groups is None else groups_of_rows(fit, groups, rows)]
    errors = sd * draw_errors(fit, np.ones((fit.size, 1, 1)), len(rows), rng)[..., 0]
    return Outcomes(rows.index, means[..., 0], sd**2, means[..., 0] + errors)


def _dated_law(fit: Fitted) -> DatedLaw:
    Y, means = fit.returns.to_numpy(), expected_responses(fit, fit.tables["X"].to_numpy())
    if len(fit.assets) > 1:
        return DatedLaw(Y, means, fit.draws["cov"])
    group = fit.tables["group_of"].iloc[:, 0].astype(int) if "group_of" in fit.tables else None
    return DatedLaw(Y, means, np.ones((fit.size, 1, 1)), fit.draws["sigma"][:, group])


_FAMILY = register(
    "regression",
    simulate=_simulate,
    exact=_exact,
    predict=_predict,
    log_likelihood=ByDate(_dated_law).log_likelihood,
    one_step=ByDate(_dated_law).one_step,
)
