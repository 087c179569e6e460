"""The GARCH family, from a mean, a variance and an error law that combine freely."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesfin import limits
from bayesfin.data.regressors import check_regressors
from bayesfin.data.returns import ReturnsOptions, check_returns
from bayesfin.data.tables import refuse_cells, require_distinct, require_variation
from bayesfin.labels import require_choice, require_count
from bayesfin.models.calls import refittable
from bayesfin.models.garch import forward
from bayesfin.models.garch.recursion import Recursion
from bayesfin.models.parts.building import Tensor, data, dim, new_model, setting
from bayesfin.models.parts.errors import LAWS, choose_law
from bayesfin.models.parts.initial import InitialVariance, declare_initial_variance
from bayesfin.models.parts.priors import Priors, PriorsArgument
from bayesfin.models.parts.series import MEANS, Series, without_flat_spells
from bayesfin.models.parts.variance import COEFFICIENTS, FORMS, Dynamics, Log, Moments, Squared
from bayesfin.models.registry import register

# With symmetric news or errors, stock indices breach the 99% VaR too often; see docs/backtests.md.
DEFAULT_VARIANCE, DEFAULT_ERRORS = "gjr", "skew_t"
_SAMPLER = {"adaptation": "low_rank", "tune": 400, "mass_matrix_eigval_cutoff": 1.5}


@refittable
def garch(
    returns: Any,
    variance: str = DEFAULT_VARIANCE,
    p: int = 1,
    q: int = 1,
    errors: str = DEFAULT_ERRORS,
    mean: str = "constant",
    exog: Any = None,
    *,
    ar: int = 0,
    ma: int = 0,
    in_mean: bool = False,
    variance_exog: Any = None,
    stationary: bool = True,
    initial_variance: InitialVariance = None,
    priors: PriorsArgument = None,
    name: str | None = None,
    **reading: Unpack[ReturnsOptions],
) -> pm.Model:
    """Model a return as mean + sqrt(h) z, with h = omega + alpha e^2 + beta h or a relative.

    The default adds gamma e^2 after a fall (Glosten, Jagannathan and Runkle 1993), and has Hansen's
    (1994) skewed t errors. ``variance="garch", errors="t"`` is Bollerslev's (1987) t-GARCH.

    Parameters
    ----------
    returns : Series or array
        One asset. A NaN is a date that was not observed.
    variance : {"gjr", "garch", "egarch", "absolute"}
        All but "garch" have the asymmetry `gamma`.
    p, q : int
        Lags of `alpha` (and `gamma`), and of `beta`. With one lag a coefficient is a scalar.
    errors : {"skew_t", "t", "normal", "ged"}
        Each has variance one.
    mean : {"constant", "zero"}
        The constant is `mu`; with `exog` or `in_mean` it is `intercept`.
    exog, variance_exog : DataFrame, Series or array, optional
        Regressors in the mean (`coef`) and in the variance (`delta`). A row acts on the return of
        its own date, so lag what is not known beforehand.
    ar, ma : int
        ARMA lags, on the deviations from the rest of the mean.
    in_mean : bool
        Add `risk_premium` times sqrt(h) to the mean.
    stationary : bool
        Keep `persistence` below 1.
    initial_variance : float, "stationary" or callable, optional
        h and e^2 before the first date; by default the sample variance. A callable gets the
        parameters by name.
    priors : dict, optional
        By variable name; see the model's card for the defaults.
    name : str, optional
        Build inside the enclosing model, with this prefix.
    **reading
        `kind`, `unit`, `periods_per_year` and `risk_free`; see docs/conventions.md.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> model = bf.models.garch(bf.datasets.sp500())
    >>> sorted(variable.name for variable in model.free_RVs)
    ['alpha', 'beta', 'gamma', 'mu', 'nu', 'omega', 'skew']
    """
    require_choice(variance, FORMS, "variance")
    require_choice(mean, MEANS, "mean")
    for label, order, least in (("p", p, 1), ("q", q, 0), ("ar", ar, 0), ("ma", ma, 0)):
        require_count(order, label, least, limits.LAGS)
    form, law = FORMS[variance], choose_law(errors, LAWS)
    orders = {"alpha": p, "gamma": p * form.asymmetric, "beta": q, "ar": ar, "ma": ma}
    tables = {"exog": exog, "variance_exog": variance_exog}
    others = {key: check_regressors(x, key) for key, x in tables.items() if x is not None}
    checked, stale_zeros = without_flat_spells(check_returns(returns, others=others, **reading))
    y = checked.single("garch")
    _check_regressors(checked.others, form)
    constant = "intercept" if in_mean or exog is not None else "mu"
    present = {constant: mean == "constant", "risk_premium": in_mean, "omega": True, **orders}
    present |= {"coef": exog is not None, "delta": variance_exog is not None}
    given = Priors(priors, [*(key for key, there in present.items() if there), *law.names])

    with new_model(name) as model:
        series = Series.add(y, "garch")
        lags = {key: _lag_dims(key, order) for key, order in orders.items() if order}
        shape = law.declare(given)
        z = Moments.of(law, shape)
        dynamics = Dynamics(
            form, z, given, {k: lags[k] for k in COEFFICIENTS if k in lags}, stationary
        )
        coefficients = dynamics.declare()
        sums = dynamics.sums(coefficients)
        persistence = form.persistence(z, **sums)
        parameters = coefficients | {"omega": dynamics.declare_omega(sums, series)}
        if mean == "constant":
            parameters[constant] = series.declare_mean(
                given, constant, 1 if constant == "mu" else 5
            )
        if in_mean:
            parameters["risk_premium"] = given.declare(
                "risk_premium", pm.Normal.dist(0, 1), scale=0.05
            )
        for key in (k for k in ("ar", "ma") if k in lags):
            default = pm.Normal.dist(0, 0.25)
            parameters[key] = given.declare(key, default, lower=-1.0, upper=1.0, dims=lags[key])
        x, parameters["coef"] = _regressors(given, series, checked.others.get("exog"), None)
        w, parameters["delta"] = _regressors(
            given, series, checked.others.get("variance_exog"), form
        )
        parameters = {key: value for key, value in parameters.items() if value is not None}

        drift = Recursion(form, orders, parameters).intercepts(w).mean()
        long_run = form.long_run(z, drift, **sums)
        parameters["initial_variance"] = declare_initial_variance(
            initial_variance,
            series,
            parameters | {"persistence": persistence},
            long_run if stationary else None,
            form,
        )
        centre, h = Recursion(form, orders, parameters).filter(series, z, x, w)
        centre = series.on_dates(centre + pt.zeros_like(h)) if series.has_gaps else centre
        series.observe(law, centre, series.on_dates(h), shape, dynamics.allowed(coefficients))

        pm.Deterministic("persistence", persistence * 1)
        if stationary:
            pm.Deterministic("half_life", np.log(0.5) / pt.log(abs(persistence)))
            pm.Deterministic("long_run_volatility", pt.sqrt(long_run))
        else:
            pm.Deterministic("stationary", (abs(persistence) < 1).astype("float64"))
    return _FAMILY.describe(
        model,
        checked,
        [*given.names, "initial_variance"],
        sampler=_SAMPLER,
        settings=["initial_variance"],
        zero_by_default=["gamma", "skew"],
        variance=variance,
        errors=errors,
        orders=orders,
        stale_zeros=stale_zeros,
    )


def _lag_dims(coefficient: str, order: int) -> tuple[str, ...]:
    name = "lag" if coefficient in ("alpha", "gamma") else f"{coefficient}_lag"
    return (dim(name, range(1, order + 1)),) if order > 1 else ()


def _check_regressors(tables: Mapping[str, pd.DataFrame], form: Squared) -> None:
    for what, table in tables.items():
        refuse_cells(table.isna(), what, "has no value", "fill it in, or drop that date")
        require_variation(table, what)
        require_distinct(table, what)
    if "variance_exog" in tables:
        form.require_regressors(tables["variance_exog"], "variance_exog")


def _regressors(
    priors: Priors, series: Series, table: pd.DataFrame | None, form: Squared | None
) -> tuple[Tensor | None, Tensor | None]:
    """Add regressors and their coefficients: those of the variance if `form` is given."""
    if table is None:
        return None, None
    names = (
        ("variance_exog", "delta", "variance_regressor") if form else ("exog", "coef", "regressor")
    )
    regressor = dim(names[2], table.columns)
    values = data(names[0], table, series.calendar, regressor)
    if form is None or isinstance(form, Log):
        width = setting((0.25 if form else 2.5 * series.sd) / table.std())
        default, guides = pm.Normal.dist(0, width), {"scale": width / 100}
    else:
        width = form.level(setting(series.sd**2)) / setting(table.mean())
        default, guides = pm.HalfNormal.dist(width), {"lower": 0.0, "start": width / 100}
    return values, priors.declare(names[1], default, dims=(regressor,), **guides)


_FAMILY = register(
    "garch",
    filters=True,
    simulate=forward.simulate,
    volatility=forward.volatility,
    log_likelihood=forward.log_likelihood,
    one_step=forward.one_step,
    onwards=forward.onwards,
)
