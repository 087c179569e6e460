"""GARCH whose parameters follow a hidden Markov chain."""

from typing import Any, Unpack

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters

from bayesfin import limits
from bayesfin.data.returns import ReturnsOptions, check_returns
from bayesfin.errors import InputError, report
from bayesfin.kernels import switching as kernel
from bayesfin.labels import require_choice, require_count
from bayesfin.models.calls import refittable
from bayesfin.models.parts.bounded import RisingMultiples, candidates
from bayesfin.models.parts.building import Tensor, declare, dim, new_model, setting
from bayesfin.models.parts.errors import ELLIPTICAL, Elliptical, StudentT, choose_law
from bayesfin.models.parts.initial import InitialVariance, declare_initial_variance
from bayesfin.models.parts.priors import Priors, PriorsArgument
from bayesfin.models.parts.series import MEANS, Series, without_zeros
from bayesfin.models.parts.variance import FORMS, Dynamics, Moments
from bayesfin.models.registry import register
from bayesfin.models.switching_garch import forward
from bayesfin.models.switching_garch.packing import pack

_DEFAULT_DEPTH = 2
_MOST_HYPOTHESES = 4096
# The Dirichlet's count for staying, against 1 for each move. In proportion to the periods a year,
# it gives every frequency the same prior in years: a median stay of seven months.
_DAILY_STAY, _DAYS = 100.0, 252
_STAY_RANGE = (1.0, 150.0)  # from a flat prior for annual data, to that of days for intraday data
_START_SPREAD, _LEVEL_SD = 0.7, 0.8
_SAMPLER = {
    "adaptation": "low_rank",
    "tune": 600,
    "mass_matrix_eigval_cutoff": 1.5,
    "target_accept": 0.9,
}


@refittable
def switching_garch(
    returns: Any,
    regimes: int = 2,
    variance: str = "garch",
    errors: str = "t",
    form: str = "parallel",
    *,
    mean: str = "constant",
    depth: int | None = None,
    nu_by_regime: bool = False,
    initial_variance: InitialVariance = None,
    priors: PriorsArgument = None,
    name: str | None = None,
    **reading: Unpack[ReturnsOptions],
) -> pm.Model:
    """Model returns as a GARCH(1,1) whose coefficients switch between hidden regimes.

    The regimes are summed out, and are ordered by their long-run variance, calmest first.

    Parameters
    ----------
    returns : Series or array
        One asset. A NaN is a date that was not observed.
    regimes : int
    variance : {"garch", "gjr"}
    errors : {"t", "normal"}
    form : {"parallel", "path"}
        Each regime runs its own variance, which is exact; or one variance runs through whichever
        regimes occurred, which is approximated by remembering the last `depth`.
    mean : {"constant", "zero"}
        `mu` is common to the regimes.
    depth : int, optional
        For the path form; 2 by default. Time grows as ``regimes ** depth``.
    nu_by_regime : bool
        Give each regime its own degrees of freedom.
    initial_variance : float, "stationary" or callable, optional
        As in `garch`. A callable may give one value for each regime.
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
    >>> model = bf.models.switching_garch(bf.datasets.sp500())
    >>> model.named_vars_to_dims["transition"]
    ('regime', 'regime_b')
    """
    require_count(regimes, "regimes", 2, limits.REGIMES)
    require_choice(variance, ("garch", "gjr"), "variance")
    require_choice(mean, MEANS, "mean")
    depth = _check_depth(form, depth, regimes)
    process, law = FORMS[variance], choose_law(errors, ELLIPTICAL)
    if nu_by_regime and not law.names:
        raise InputError('nu_by_regime has no effect with errors="normal"; leave it out.')
    names = ["alpha", *["gamma"] * process.asymmetric, "beta"]
    given = Priors(
        priors, [*["mu"] * (mean == "constant"), "omega", *names, *law.names, "transition"]
    )
    checked, stale_zeros = without_zeros(check_returns(returns, **reading))
    y = checked.single("switching_garch")

    with new_model(name) as model:
        series = Series.add(y, "switching_garch")
        regime, regime_b = dim("regime", range(regimes)), dim("regime_b", range(regimes))
        shape = StudentT().declare(given, (regime,)) if nu_by_regime else law.declare(given)
        z = Moments.of(law, shape)
        dynamics = Dynamics(process, z, given, dict.fromkeys(names, ()), True, (regime,))
        p = dynamics.declare()
        allowed, persistence = dynamics.allowed(p).all(), process.persistence(z, **dynamics.sums(p))
        p["omega"] = _omega(given, series, 1 - persistence, regime, regimes)
        per_year = checked.convention.periods_per_year
        p["transition"] = _transition(given, (regime, regime_b), regimes, per_year)
        p |= dict(zip(law.names, shape, strict=True))
        if mean == "constant":
            p["mu"] = series.declare_mean(given, "mu")
        long_run = p["omega"] / (1 - persistence)
        # Long-run variances need their dimension, or sorting the regimes would pass them by.
        along = regime if isinstance(initial_variance, str) else None
        p["initial_variance"] = declare_initial_variance(
            initial_variance, series, p | {"persistence": persistence}, long_run, process, along
        )
        _observe(series, law, p, depth, allowed)

        pm.Deterministic("persistence", persistence, dims=regime)
        pm.Deterministic("long_run_volatility", pt.sqrt(long_run), dims=regime)
    by_regime = ["omega", *names, "transition", *["nu"] * nu_by_regime]
    alike = not callable(initial_variance) and not any(key in given for key in by_regime)
    return _FAMILY.describe(
        model,
        checked,
        [*given.names, "initial_variance"],
        sampler=_SAMPLER,
        interchangeable={"dim": "regime", "by": "long_run_volatility"} if alike else None,
        settings=["initial_variance"],
        zero_by_default=["gamma"],
        errors=errors,
        depth=depth,
        stale_zeros=stale_zeros,
    )


def _check_depth(form: str, depth: int | None, regimes: int) -> int:
    """Give the filter's depth, which is 0 for the parallel form."""
    require_choice(form, ("parallel", "path"), "form")
    if form == "parallel":
        if depth is not None:
            raise InputError('depth has no effect with form="parallel", which is exact.')
        return 0
    depth = _DEFAULT_DEPTH if depth is None else depth
    require_count(depth, "depth", most=int(np.log(_MOST_HYPOTHESES + 0.5) / np.log(regimes)))
    return depth


def _omega(priors: Priors, series: Series, room: Tensor, regime: str, count: int) -> Tensor:
    """Add omega, such that the long-run variances omega / room rise from regime to regime."""
    levels = setting(series.sd**2 * np.exp(np.linspace(-1, 1, count) * _START_SPREAD))
    default = pm.LogNormal.dist(pt.log(setting(series.sd**2) * room), _LEVEL_SD)
    if not priors.is_sampled("omega"):
        return priors.declare("omega", lower=0.0, dims=(regime,))
    pool = candidates(priors.distribution("omega", default, (regime,)))
    return priors.declare(
        "omega",
        default,
        lower=0.0,
        start=levels * room,
        scale=room,
        dims=(regime,),
        pool=(pool, (pt.diff(pool / room) > 0).all(axis=-1) & (pool > 0).all(axis=-1)),
        transform=RisingMultiples(),
    )


def _transition(
    priors: Priors, dims: tuple[str, str], count: int, per_year: float | None
) -> Tensor:
    if not priors.is_sampled("transition"):
        given = priors.declare("transition", lower=0.0, dims=dims)
        fixed = given.get_value() if given.owner is None else np.full((count, count), 1 / count)
        if not np.allclose(fixed.sum(axis=1), 1) or (np.diag(fixed) >= 1).any():
            raise InputError("Each row of transition must sum to 1, with some chance of leaving.")
        return given
    if per_year is None and "transition" not in priors:
        report(
            "The index does not show the frequency, so the prior on how long regimes last takes "
            "the returns to be daily; pass periods_per_year=."
        )
    stay = np.clip(_DAILY_STAY * (per_year or _DAYS) / _DAYS, *_STAY_RANGE)
    counts = np.where(np.eye(count), stay, 1.0)
    rows = priors.distribution("transition", pm.Dirichlet.dist(counts), dims)
    if rows.owner.op.ndim_supp != 1:
        raise InputError("The prior for 'transition' must be one on rows, such as a Dirichlet.")
    # Under any prior, chains start with lasting regimes: fleeting ones are a mode of their own.
    return declare(
        "transition",
        "Rows",
        [rows],
        logp=lambda value, rows: pm.logp(rows, value),
        draw=lambda rows: rows * 1,
        start=lambda rows: counts / counts.sum(axis=1, keepdims=True),
        transform=pm.distributions.transforms.simplex,
        dims=dims,
    )


def _observe(
    series: Series, law: Elliptical, p: dict[str, Tensor], depth: int, allowed: Tensor
) -> None:
    def run(
        history: Tensor, mu: Tensor, table: Tensor, transition: Tensor, present: Tensor
    ) -> list[Tensor]:
        return kernel.switching_filter(history - mu, table, transition, present, depth)

    def logp(value: Tensor, history: Tensor, *rest: Tensor) -> Tensor:
        mu, table, transition, present, ok = rest
        seen = present.nonzero()[0] if series.has_gaps else slice(None)
        density = run(history[seen].set(value), mu, table, transition, present)[0][seen]
        return density + check_parameters(pt.zeros(()), ok, msg="coefficients in their region")

    def draw(
        history: Tensor, mu: Tensor, table: Tensor, transition: Tensor, present: Tensor, ok: Tensor
    ) -> Tensor:
        state = run(history, mu, table, transition, present)[1][1:][present.nonzero()[0]]
        dates = pt.arange(state.shape[0])
        below = state[..., kernel.PREDICTED].cumsum(axis=1)[:, :-1]
        chosen = (below < pm.Uniform.dist(size=dates.shape)[:, None]).sum(axis=1)
        shape = [2 * table[chosen % table.shape[0], kernel.POWER] - 1 for _ in law.names]
        return mu + pt.sqrt(state[dates, chosen, kernel.VARIANCE]) * law.random(dates.shape, *shape)

    declare(
        "returns",
        f"Switching{law.label}",
        [series.values, p.get("mu", 0.0), pack(p, law), p["transition"], series.present, allowed],
        logp=logp,
        draw=draw,
        dims=(series.date,),
        observed=series.observed,
    )


_FAMILY = register(
    "switching_garch",
    filters=True,
    simulate=forward.simulate,
    volatility=forward.volatility,
    regimes=forward.regimes,
    log_likelihood=forward.log_likelihood,
    one_step=forward.one_step,
    onwards=forward.onwards,
)
