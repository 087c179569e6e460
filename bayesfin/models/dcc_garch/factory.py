"""Several GARCH series whose correlations move too (Engle 2002)."""

from typing import Any, Unpack

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters

from bayesfin.data.returns import Returns, ReturnsOptions, check_returns
from bayesfin.data.stale import MOST_ZERO_SHARE, NEVER
from bayesfin.data.tables import require_dates
from bayesfin.errors import InputError
from bayesfin.kernels.dcc.density import log_density
from bayesfin.kernels.dcc.paths import covariances
from bayesfin.kernels.shortcuts import SUM, remember
from bayesfin.labels import listing, require_choice
from bayesfin.models.calls import refittable
from bayesfin.models.dcc_garch import forward
from bayesfin.models.dcc_garch.packing import pack
from bayesfin.models.parts.building import Tensor, data, declare, dim, new_model
from bayesfin.models.parts.correlation import declare_correlation
from bayesfin.models.parts.errors import ELLIPTICAL, Elliptical, Terms, choose_law
from bayesfin.models.parts.initial import InitialVariance, declare_initial_variance
from bayesfin.models.parts.linear import data_with_gaps
from bayesfin.models.parts.moments import MomentVariables
from bayesfin.models.parts.premia import default_moments
from bayesfin.models.parts.priors import Priors, PriorsArgument
from bayesfin.models.parts.series import LEAST_DATES, MEANS, Sample, without_flat_spells
from bayesfin.models.parts.variance import FORMS, Dynamics, Moments
from bayesfin.models.registry import register

MOST_ASSETS = 100
# This lies below `fit`'s own cap, as a low-rank metric makes 15 assets take 1.6 times as long. The
# limit on depth cuts the first, blind trajectories short; later ones need 15 steps.
_MOST_ASSETS_FOR_LOW_RANK = 12
_FEW = {"adaptation": "low_rank", "tune": 400, "mass_matrix_eigval_cutoff": 1.5, "maxdepth": 7}
_MANY = {"tune": 250, "maxdepth": 7}
# Where a stock has a second mode, of short memory, a chain that starts there is slow to leave.
_STARTS = {"alpha": 0.03, "gamma": 0.02, "beta": 0.94}
_CORRELATION_STARTS = {"alpha": 0.01, "beta": 0.96}
_ROUGH_HALF_LIFE = 15
_LEAST_EIGENVALUE = 1e-10


@refittable
def dcc_garch(
    returns: Any,
    variance: str = "garch",
    correlation: str = "dynamic",
    errors: str = "t",
    mean: str = "constant",
    *,
    initial_variance: InitialVariance | pd.Series = None,
    priors: PriorsArgument = None,
    name: str | None = None,
    **reading: Unpack[ReturnsOptions],
) -> pm.Model:
    """Model several returns, each a GARCH(1,1), with correlations that follow recent ones.

    The correlations are those of Q = (1 - corr_alpha - corr_beta) corr + corr_alpha z z' +
    corr_beta Q, with the last date's standardised residuals z. All is estimated at once.

    Parameters
    ----------
    returns : DataFrame or array
        Dates by 2 to 100 assets. NaN is unobserved, so each asset counts with its own history.
    variance : {"garch", "gjr"}
    correlation : {"dynamic", "constant"}
        "constant" keeps the correlations at `corr`.
    errors : {"t", "normal"}
        The t is multivariate, with one `nu`, so that large moves come together.
    mean : {"constant", "zero"}
    initial_variance : float, Series, "stationary" or callable, optional
        As in `garch`, for each asset.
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
    >>> returns = pd.concat([bf.datasets.sp500(), bf.datasets.nasdaq()], axis=1)
    >>> sorted(variable.name for variable in bf.models.dcc_garch(returns).free_RVs)
    ['alpha', 'beta', 'corr', 'corr_alpha', 'corr_beta', 'mu', 'nu', 'omega']
    """
    require_choice(variance, ["garch", "gjr"], "variance")
    require_choice(correlation, ["dynamic", "constant"], "correlation")
    require_choice(mean, MEANS, "mean")
    form, law, dynamic = FORMS[variance], choose_law(errors, ELLIPTICAL), correlation == "dynamic"
    own = ["alpha", *["gamma"] * form.asymmetric, "beta"]
    joint = ["corr", *["corr_alpha", "corr_beta"] * dynamic, *law.names]
    given = Priors(priors, [*["mu"] * (mean == "constant"), "omega", *own, *joint])
    checked, stale_zeros = without_flat_spells(check_returns(returns, **reading))
    table = checked.table
    _check_table(table)
    _require_no_resting_rate(checked)
    sample = Sample(*(x.to_numpy() for x in (table.std(ddof=0), table.mean(), table.count())))

    with new_model(name) as model:
        asset, asset_b = dim("asset", table.columns), dim("asset_b", table.columns)
        p = dict(zip(law.names, law.declare(given), strict=True))
        z = Moments.of(law, list(p.values()))
        dynamics = Dynamics(form, z, given, dict.fromkeys(own, ()), True, (asset,), "", _STARTS)
        coefficients = dynamics.declare()
        sums, allowed = dynamics.sums(coefficients), dynamics.allowed(coefficients).all()
        p |= coefficients | {"omega": dynamics.declare_omega(sums, sample)}
        if "mu" in given:
            p["mu"] = sample.declare_mean(given, "mu", dims=(asset,))
        elif mean == "constant":
            p["mu"] = _declare_means(given, checked, asset)
        persistence = pm.Deterministic("persistence", form.persistence(z, **sums), dims=asset)
        long_run = form.long_run(z, p["omega"], **sums)
        pm.Deterministic("long_run_volatility", pt.sqrt(long_run), dims=asset)
        p["initial_variance"] = declare_initial_variance(
            initial_variance, sample, p | {"persistence": persistence}, long_run, form, asset
        )
        guess = _rough_correlations(table)
        p["corr"] = declare_correlation(given, "corr", guess, len(table), (asset, asset_b))
        if dynamic:
            lags: dict[str, tuple[str, ...]] = {"alpha": (), "beta": ()}
            moving = Dynamics(
                FORMS["garch"], z, given, lags, True, (), "corr_", _CORRELATION_STARTS
            )
            rates = moving.declare()
            p |= {f"corr_{key}": value for key, value in rates.items()}
            allowed &= moving.allowed(rates)
            pm.Deterministic("corr_persistence", rates["alpha"] + rates["beta"])
        _observe(table, asset, law, p, allowed)
    return _FAMILY.describe(
        model,
        checked,
        [*given.names, "initial_variance"],
        sampler=_FEW if table.shape[1] <= _MOST_ASSETS_FOR_LOW_RANK else _MANY,
        settings=["initial_variance"],
        errors=errors,
        stale_zeros=stale_zeros,
    )


def _declare_means(given: Priors, checked: Returns, asset: str) -> Tensor:
    """Add `mu`, with the default prior of `mean_covariance`."""
    Y = checked.table.dropna(how="all").to_numpy()
    default = default_moments(checked)
    moments = MomentVariables.choose(given, None, lambda: default, Y, np.ones(len(Y)))
    return moments.means("mu", None, asset)[0]


def _require_no_resting_rate(checked: Returns) -> None:
    """Refuse interest that often rests at zero, on which a conditional variance would collapse."""
    table, lengths = checked.table, dict(checked.trading.stale_from)
    interest = np.array([lengths.get(name) == NEVER for name in table.columns])
    resting = table.columns[(checked.zeros.sum() > MOST_ZERO_SHARE * table.count()) & interest]
    if len(resting):
        raise InputError(
            f"{listing(resting)} looks like interest that rests at zero, which has no GARCH "
            "variance; drop the column, and pass it as risk_free=."
        )


def _check_table(table: pd.DataFrame) -> None:
    assets, counts = table.shape[1], table.count()
    if not 2 <= assets <= MOST_ASSETS:
        remedy = "use garch for one" if assets == 1 else "use factor_model or copula for more"
        raise InputError(f"dcc_garch takes 2 to {MOST_ASSETS} assets, and got {assets}; {remedy}.")
    needed = max(LEAST_DATES, 2 * assets)
    require_dates(counts.min(), needed, f"For {listing([counts.idxmin()])}, dcc_garch")
    whole = table.dropna()
    if len(whole) >= needed and (whole.std() > 0).all():
        values, vectors = np.linalg.eigh(whole.corr())
        if values[0] < _LEAST_EIGENVALUE:
            raise InputError(
                f"returns: one of {listing(table.columns[np.abs(vectors[:, 0]) > 1e-3])} is a "
                "combination of the others, so their correlations are singular; drop one."
            )


def _rough_correlations(table: pd.DataFrame) -> np.ndarray:
    """Give a positive definite guess, which only guides the sampler."""
    deviations = table - table.mean()
    local = (deviations**2).ewm(halflife=_ROUGH_HALF_LIFE).mean() + table.var() / 100
    values, vectors = np.linalg.eigh((deviations / local**0.5).corr(min_periods=5).fillna(0))
    # Pairs with different dates may contradict each other.
    matrix = (vectors * np.maximum(values, max(-values[0], _LEAST_EIGENVALUE))) @ vectors.T
    return matrix / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))


def _observe(
    table: pd.DataFrame, asset: str, law: Elliptical, p: dict[str, Tensor], allowed: Tensor
) -> None:
    """Add the likelihood. The recursions also run over dates on which nothing was observed."""
    seen = table.notna().any(axis=1)
    date = dim("date", table.index[seen])
    observed = data_with_gaps("observed_returns", table[seen], date, asset)
    calendar = [] if seen.all() else [data("present", seen, dim("calendar", table.index))]
    shapes = len(law.names)

    def on_calendar(values: Tensor, present: tuple[Tensor, ...]) -> tuple[Tensor, Any]:
        if not present:
            return values, slice(None)
        rows = present[0].nonzero()[0]
        return pt.full((present[0].shape[0], values.shape[1]), np.nan)[rows].set(values), rows

    def logp(value: Tensor, *parameters: Tensor) -> Tensor:
        margins, target, shape, ok, _, *rest = parameters
        values, rows = on_calendar(value, tuple(rest[shapes:]))
        by_date, total = log_density(margins, target, shape, values)
        # The constant depends only on how many assets a date has.
        counts, possible = (~pt.isnan(value)).sum(axis=1), pt.arange(value.shape[1] + 1)
        constants = law.joint_log_density(Terms(), 0, possible.astype("float64"), *rest[:shapes])
        dates = pt.eq(counts[:, None], possible).sum(axis=0)
        inside = check_parameters(pt.zeros(()), ok, msg="coefficients in their region")
        total += (dates * constants).sum() + inside
        return remember(by_date[rows] + constants[counts] + inside, SUM, total)

    def draw(*parameters: Tensor) -> Tensor:
        margins, target, shape, _, history, *rest = parameters
        values, rows = on_calendar(history, tuple(rest[shapes:]))
        factors = pt.linalg.cholesky(covariances(margins, target, shape, values)[rows])
        errors = law.random_vectors(tuple(history.shape), *rest[:shapes])
        return margins[0] + (factors * errors[:, None, :]).sum(axis=-1)

    parameters = [*pack(p, pt), allowed, observed, *(p[name] for name in law.names), *calendar]
    declare(
        "returns",
        f"Dcc{law.label}",
        parameters,
        logp=logp,
        draw=draw,
        dims=(date, asset),
        observed=observed,
    )


_FAMILY = register(
    "dcc_garch",
    filters=True,
    simulate=forward.simulate,
    volatility=forward.volatility,
    correlations=forward.correlations,
    log_likelihood=forward.log_likelihood,
    one_step=forward.one_step,
)
