"""Returns and their predictors as one vector autoregression."""

from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesfin import limits
from bayesfin.data.dates import frequency
from bayesfin.data.regressors import check_regressors, with_constant
from bayesfin.data.returns import Returns, ReturnsOptions, check_returns
from bayesfin.data.tables import require_dates, require_distinct, require_variation
from bayesfin.errors import InputError, report
from bayesfin.labels import require_count, require_unique
from bayesfin.models.calls import refittable
from bayesfin.models.fitted import Fitted
from bayesfin.models.parts.building import data, dim, new_model
from bayesfin.models.parts.closed_form import store_posterior, stored_posterior, why_inexact
from bayesfin.models.parts.densities import ByDate
from bayesfin.models.parts.errors import ELLIPTICAL
from bayesfin.models.parts.linear import LinearPrior, data_with_gaps, observe
from bayesfin.models.parts.priors import Priors, PriorsArgument
from bayesfin.models.predictive_var import blocks, forward, stationarity
from bayesfin.models.registry import register
from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.joint import Conjugate, JointPrior
from bayesfin.priors.minnesota import Minnesota


@refittable
def predictive_var(
    returns: Any,
    predictors: Any = None,
    lags: int = 1,
    *,
    lagged_returns: bool = True,
    stationary: bool | None = None,
    priors: PriorsArgument = None,
    name: str | None = None,
    **reading: Unpack[ReturnsOptions],
) -> pm.Model:
    """Model z = (returns, predictors) as z_t = intercept + (z_(t-1), ..., z_(t-lags)) coef + e_t.

    The shocks e are normal, with covariance `cov`.

    Parameters
    ----------
    returns : DataFrame, Series or array
        Dates by assets.
    predictors : DataFrame, Series or array, optional
        In any unit, each on the date at whose end it is known. Do not lag them; the factory does.
    lags : int
    lagged_returns : bool
        Whether past returns are regressors too. Barberis (2000) leaves them out.
    stationary : bool, optional
        Keep only coefficients under which shocks die out. `fit` then draws exactly by default.
        The default prior on `coef` does so unless the data contradict it; others do not.
    priors : Minnesota, Diffuse, Conjugate or dict, optional
        A dict may set `intercept`, `coef` and `cov`. The default is ``Minnesota()``.
    name : str, optional
        Build inside the enclosing model, with this prefix.
    **reading
        `kind`, `unit`, `periods_per_year` and `risk_free` of `returns`; see docs/conventions.md.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> market = bf.datasets.factors()["Mkt-RF"][:"1993-06"]
    >>> model = bf.models.predictive_var(market, bf.datasets.predictors()["dividend_yield"])
    >>> model.coords["regressor"]
    ('Mkt-RF(-1)', 'dividend_yield(-1)')
    """
    require_count(lags, "lags", most=limits.LAGS)
    flags = {"lagged_returns": lagged_returns} | (
        {} if stationary is None else {"stationary": stationary}
    )
    for option, value in flags.items():
        if not isinstance(value, bool):
            raise InputError(f"{option} must be True or False, not {value!r}.")
    if predictors is None and not lagged_returns:
        raise InputError(
            "Nothing is left to predict with; pass predictors, or use mean_covariance."
        )
    given = Priors(priors, ["intercept", "coef", "cov"], joint=True)
    others = (
        {} if predictors is None else {"predictors": check_regressors(predictors, "predictors")}
    )
    whole = check_returns(returns, "returns", others, **reading)
    assets, series = whole.table.shape[1], _side_by_side(whole)
    sources, predictor_names = (
        series.columns[0 if lagged_returns else assets :],
        series.columns[assets:],
    )
    require_count(lags * len(sources), "The number of lagged series", most=limits.REGRESSORS)
    needed = 2 * lags + 3
    require_dates(len(series), needed, f"predictive_var with lags={lags}")
    tables = {"lagged": _lagged(series[sources], lags)[lags:], "series": series[lags:]}
    checked = replace(whole, table=whole.table[lags:], others=tables, zeros=whole.zeros[lags:])
    checked = checked.complete_dates()
    X, Z = with_constant(checked.others["lagged"]), checked.others["series"]
    require_dates(len(Z) + lags, needed, f"predictive_var with lags={lags}")
    require_variation(Z, "returns and predictors")
    require_distinct(Z, "returns and predictors")
    joint = given.joint or Minnesota()
    if isinstance(joint, Minnesota):
        prior = joint.for_lags(X, Z, sources, predictor_names)
    else:
        prior = joint.resolve(X, Z, partial(Minnesota().for_lags, X, Z, sources, predictor_names))
    linear = LinearPrior(given, prior, guide=prior.update(X.to_numpy(), Z.to_numpy()))
    split = None if "coef" in given else _split_prior(joint, prior, X, Z, sources, whole)
    posterior = split and split.update(X.to_numpy(), Z.to_numpy())
    if stationary is None:
        stationary = posterior is not None and _may_be_stationary(posterior, lags)
    near, likelihood = linear.guide.mean, partial(observe, law=ELLIPTICAL["normal"], shape=[])

    with new_model(name) as model:
        date, asset = dim("date", Z.index), dim("asset", checked.table.columns)
        both, regressor = dim("series", Z.columns), dim("regressor", X.columns[1:])
        W = linear.covariance("cov", (both, dim("series_b", Z.columns)))
        if split and posterior:
            coef = blocks.slopes(split, posterior, W, (regressor, both), lags, stationary)
        else:
            coef = linear.slopes("coef", W, regressor, both)
        B = pt.concatenate([linear.intercept("intercept", W, both, coef), coef])
        if stationary and not split:
            pm.Potential("stationary", stationarity.log_indicator(coef, lags, len(sources)))
        if stationary and "coef" not in given:
            stationarity.keep_inside(model["coef"], lags, len(sources), len(Z))
        lagged = data("lagged", X.iloc[:, 1:], date, regressor)
        x = pt.concatenate([pt.ones((lagged.shape[0], 1)), lagged], axis=1)

        # Returns, then predictors given returns: the first is comparable with any other model's.
        r, p = slice(assets), slice(assets, None)
        y = data("observed_returns", checked.table, date, asset)
        likelihood("returns", y, (date, asset), X=x, B=B[:, r], whitener=W[r, r], near=near[:, r])
        if len(predictor_names):
            predictor = dim("predictor", whole.others["predictors"].columns)
            on_returns = -pt.linalg.solve_triangular(W[p, p], W[p, r], lower=True).T
            likelihood(
                "predictors",
                data("observed_predictors", Z.iloc[:, p], date, predictor),
                (date, predictor),
                X=pt.concatenate([x, y], axis=1),
                B=pt.concatenate([B[:, p] - B[:, r] @ on_returns, on_returns]),
                whitener=W[p, p],
                near=np.vstack([near[:, p], np.zeros((assets, len(predictor_names)))]),
            )
        if len(Z) < len(calendar := series.index[lags:]):
            # A date that lacks a lag is left out, yet a forecast may have to start from it.
            unbroken = _stretches(series).iloc[-lags:].nunique() == 1
            latest = series.iloc[-lags:] if unbroken else series.iloc[:0]
            data_with_gaps("latest", latest.reindex(calendar), dim("calendar", calendar), both)
        store_posterior(linear.guide)
        if posterior:
            store_posterior(posterior.returns, "returns_block")
    return _FAMILY.describe(
        model,
        checked,
        given.names,
        sampler=linear.sampler(),
        inexact=why_inexact(given, "normal"),
        method="exact" if stationary else "nuts",
        lead_lag=not lagged_returns,
        lags=lags,
        lagged_returns=lagged_returns,
        stationary=stationary,
    )


def _split_prior(
    joint: JointPrior,
    prior: NormalInverseWishart,
    X: pd.DataFrame,
    Z: pd.DataFrame,
    sources: pd.Index,
    returns: Returns,
) -> blocks.Blocks | None:
    """Give the returns' equations their own precision, unless the user set one for all."""
    minnesota = Minnesota() if isinstance(joint, Conjugate) and joint.tau is None else joint
    if not isinstance(minnesota, Minnesota) or minnesota.treats_equations_alike:
        return None
    own, Y = prior.of(np.arange(returns.table.shape[1])), Z.iloc[:, : returns.table.shape[1]]
    precision = minnesota.returns_precision(own, X, Y, sources, returns.convention.periods_per_year)
    return blocks.Blocks(replace(own, precision=precision), prior)


def _may_be_stationary(posterior: blocks.Blocks, lags: int) -> bool:
    if not (plausible := stationarity.is_plausible(posterior.draw, lags)):
        report(
            "A series trends, so predictive_var allows explosive coefficients, and long forecasts "
            "are unreliable; take differences of a trending predictor, or pass stationary=False."
        )
    return plausible


def _side_by_side(checked: Returns) -> pd.DataFrame:
    series = pd.concat([checked.table, *checked.others.values()], axis=1)
    if series.columns.inferred_type == "integer" and series.columns.has_duplicates:
        # Two arrays both count their columns from 0.
        names = (f"predictor {label}" for label in checked.others["predictors"])
        series.columns = pd.Index([*checked.table.columns, *names])
    if series.columns.inferred_type != "integer":
        series.columns = series.columns.astype(str)
    require_unique(series.columns, "returns with predictors")
    return series


def _stretches(series: pd.DataFrame) -> pd.Series:
    """Number the runs of dates that have no row missing between them."""
    skips = np.zeros(len(series))
    if (found := frequency(series.index)) and found.period not in (None, "D"):
        steps = np.diff(series.index.to_numpy()) / np.timedelta64(1, "D")
        skips[1:] = steps > 1.6 * np.median(steps)
    return pd.Series(skips.cumsum(), series.index)


def _lagged(series: pd.DataFrame, lags: int) -> pd.DataFrame:
    """Give each series at each lag; NaN where a missing row would pass for a shorter lag."""
    stretch = _stretches(series)
    parts = [
        series.shift(lag).where(stretch == stretch.shift(lag), axis=0).add_suffix(f"(-{lag})")
        for lag in range(1, lags + 1)
    ]
    return pd.concat(parts, axis=1)


def _exact(fit: Fitted, size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    draw = (joint := stored_posterior(fit)).draw
    if "returns_block_mean" in fit.constants:
        draw = blocks.Blocks(stored_posterior(fit, "returns_block"), joint).draw
    if fit.options["stationary"]:
        B, cov = stationarity.stationary_draws(draw, fit.options["lags"], size, rng)
    else:
        B, cov = draw(size, rng)
    return {"cov": cov, "coef": B[:, 1:], "intercept": B[:, 0]}


_FAMILY = register(
    "predictive_var",
    filters=True,
    simulate=forward.simulate,
    exact=_exact,
    log_likelihood=ByDate(forward.law_of_returns).log_likelihood,
    joint_log_likelihood=ByDate(forward.law_of_series).log_likelihood,
    one_step=ByDate(forward.law_of_returns).one_step,
    start=forward.started,
    impulse_responses=forward.responses,
)
