"""The CAPM and the APT, with a prior on how far they misprice assets."""

from functools import partial
from numbers import Real
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesfin.data.regressors import with_constant
from bayesfin.errors import InputError
from bayesfin.labels import by_name
from bayesfin.models.calls import refittable
from bayesfin.models.fitted import Fitted
from bayesfin.models.parts import conjugate
from bayesfin.models.parts.building import Tensor, data, dim, new_model, setting
from bayesfin.models.parts.closed_form import why_inexact
from bayesfin.models.parts.conjugate import Rows
from bayesfin.models.parts.densities import ByDate
from bayesfin.models.parts.errors import Normal
from bayesfin.models.parts.gaps import MOST_ASSETS_FOR_NUTS, quickest_method
from bayesfin.models.parts.linear import LinearPrior, data_with_gaps, observe
from bayesfin.models.parts.priors import Priors, PriorsArgument
from bayesfin.models.pricing import forward
from bayesfin.models.pricing.likelihood import observe_jointly
from bayesfin.models.pricing.posterior import Belief
from bayesfin.models.pricing.sample import Sample, check_sample
from bayesfin.models.registry import register
from bayesfin.priors.joint import Diffuse, require_identified

MISPRICING_SD = 0.02
_MOST_ANNUAL = 1.0
_PREMIUM_SHARPE_SD = 1.0  # annual
_ZERO_BETA_SD = 0.1  # annual


class PricingOptions(TypedDict, total=False):
    """The keywords that `capm` passes on to `apt`."""

    expected_alpha: Any
    priors: PriorsArgument
    name: str | None
    kind: Literal["simple"]
    unit: Literal["decimal", "percent"] | None
    periods_per_year: float | None
    trust: Any


@refittable
def capm(
    returns: Any,
    market: Any,
    *,
    risk_free: float | pd.Series | None = None,
    mispricing_sd: float | None = None,
    **options: Unpack[PricingOptions],
) -> pm.Model:
    """Model excess returns as alpha + beta market + noise, with alphas near zero.

    Parameters
    ----------
    returns : DataFrame, Series or array
        Dates by assets.
    market : Series or array
        The market's **excess** return. `risk_free` is not taken off it.
    risk_free, mispricing_sd, **options
        As in `apt`, of which this is the case of one traded factor.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> factors = bf.datasets.factors()
    >>> model = bf.models.capm(bf.datasets.industries(), factors["Mkt-RF"], risk_free=factors["RF"])
    >>> model.coords["security"][-2:]
    ('Other', 'Mkt-RF')
    """
    if np.ndim(market) == 2 and np.shape(market)[1] != 1:
        raise InputError(f"capm takes one market, and got {np.shape(market)[1]}; use apt for more.")
    if np.ndim(market) == 1 and getattr(market, "name", None) is None:
        market = pd.Series(market, name="market")
    return apt(returns, market, risk_free=risk_free, mispricing_sd=mispricing_sd, **options)


@refittable
def apt(
    returns: Any,
    factors: Any,
    *,
    risk_free: float | pd.Series | None = None,
    mispricing_sd: float | None = None,
    expected_alpha: Any = None,
    traded: bool = True,
    zero_beta: bool = False,
    priors: PriorsArgument = None,
    name: str | None = None,
    **reading: Any,
) -> pm.Model:
    """Model excess returns as alpha + factors beta + noise, with a prior on mispricing.

    `mu`, `cov` and forecasts cover the assets and then, if they are traded, the factors.

    Parameters
    ----------
    returns : DataFrame, Series or array
        Simple returns, dates by assets. One that starts late leaves the others their whole history.
    factors : DataFrame, Series or array
        If traded, **excess** or long-short returns in the unit of `returns`.
    risk_free : Series or float
        Required: returns per period, an annual rate, or 0 where `returns` are excess already.
    mispricing_sd : float
        The prior sd of a typical asset's mispricing, as an annual decimal; 0.02 by default. 0 is
        exact pricing, and infinity leaves the sample to speak.
    expected_alpha : float, Series or dict, optional
        The prior mean of the mispricing, as annual decimals; 0 for assets left out.
    traded : bool
        False for factors that are no returns. Each then earns an unknown `premium`.
    zero_beta : bool
        With factors that are not traded, add an unknown excess return at zero beta.
    priors : Diffuse or dict, optional
        A dict may set `alpha`, `beta`, `residual_cov`, `factor_mean`, `factor_cov` and, where the
        model has them, `premium` and `zero_beta`.
    name : str, optional
        Build inside the enclosing model, with this prefix.
    **reading
        `unit` and `periods_per_year`; see docs/conventions.md.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> factors = bf.datasets.factors()
    >>> three = factors[["Mkt-RF", "SMB", "HML"]]
    >>> model = bf.models.apt(bf.datasets.industries(), three, risk_free=factors["RF"])
    >>> bf.forecast(bf.fit(model, method="exact")).mean.size
    15
    """
    sample, held = check_sample(
        returns, factors, traded=traded, gaps=True, risk_free=risk_free, **reading
    )
    belief = check_belief(sample, mispricing_sd, expected_alpha, isinstance(priors, Diffuse))
    premia = _premia(belief, traded, zero_beta)
    names = ["alpha", "beta", "residual_cov", "factor_mean", "factor_cov"]
    given = Priors(None if belief.diffuse else priors, names + premia)
    if "alpha" in given and (premia or mispricing_sd is not None or expected_alpha is not None):
        raise InputError(
            "A prior for 'alpha' replaces the mispricing prior; leave out mispricing_sd= and "
            "expected_alpha= (with traded=False, pass mispricing_sd=inf), or leave out that prior."
        )
    of_assets = LinearPrior(given, belief.prior, belief.posterior)
    of_factors = LinearPrior(given, belief.factor_prior, belief.factor_posterior)
    assets, securities = (
        names.astype(str) if names.inferred_type == "mixed-integer" else names
        for names in (sample.assets.columns, held.table.columns)
    )
    table = held.table

    with new_model(name) as model:
        date, asset = dim("date", table.index), dim("asset", assets)
        factor, security = dim("factor", sample.factors.columns), dim("security", securities)
        factor_b = dim("factor_b", sample.factors.columns)
        factor_whitener = of_factors.covariance("factor_cov", (factor, factor_b))
        factor_mean = of_factors.intercept("factor_mean", factor_whitener, factor)
        whitener = of_assets.covariance("residual_cov", (asset, dim("asset_b", assets)))
        beta = of_assets.slopes("beta", whitener, factor, asset)
        if premia:
            alpha = _priced_alpha(belief, given, beta, factor_mean, whitener, (factor, asset))
        elif belief.ratio:
            alpha = of_assets.intercept("alpha", whitener, asset, beta)
        else:
            alpha = data("alpha", belief.centre, asset)[None]

        mu, loadings, specific = (alpha + factor_mean @ beta)[0], beta, model["residual_cov"]
        if traded:
            mu = pt.concatenate([mu, factor_mean[0]])
            loadings = pt.concatenate([beta, pt.eye(beta.shape[0])], axis=1)
            specific = pt.zeros((mu.size, mu.size))[: beta.shape[1], : beta.shape[1]].set(specific)
        cov = loadings.T @ model["factor_cov"] @ loadings + specific
        pm.Deterministic("mu", mu * 1, dims=security)
        pm.Deterministic("cov", cov, dims=(security, dim("security_b", securities)))

        observed, dims = data_with_gaps("observed_returns", table, date, security), (date, security)
        normal = partial(observe, law=Normal(), shape=())
        if not traded:
            f = data("observed_factors", sample.factors, date, factor)
            ones, near = pt.ones((f.shape[0], 1)), of_assets.guide.mean
            X, B = pt.concatenate([ones, f], axis=1), pt.concatenate([alpha, beta])
            normal(
                "returns",
                observed,
                dims,
                X=X,
                B=B,
                whitener=whitener,
                near=near,
                gaps=sample.has_gaps,
            )
            dims, near = (date, factor), of_factors.guide.mean
            normal("factors", f, dims, X=ones, B=factor_mean, whitener=factor_whitener, near=near)
        elif sample.has_gaps:
            ones, near = pt.ones((observed.shape[0], 1)), table.mean().to_numpy()[None]
            W = conjugate.whitener(cov)
            normal("returns", observed, dims, X=ones, B=mu[None], whitener=W, near=near, gaps=True)
        else:
            observe_jointly("returns", observed, dims, mu, beta, whitener, factor_whitener)

    inexact = "premia of factors that are not traded have no closed form" if premia else None
    inexact = inexact or why_inexact(given)
    proper = traded and not inexact and belief.prior.proper and sample.is_nested
    large = len(assets) > MOST_ASSETS_FOR_NUTS
    sampler = {"tune": 600} if sample.has_gaps else of_assets.sampler(guide_is_exact=not inexact)
    return _FAMILY.describe(
        model,
        held,
        given.names,
        sampler={"adaptation": "low_rank"} if premia else sampler,
        unstored=["cov"] if large else [],
        inexact=inexact,
        method=quickest_method(sample.assets),
        log_evidence=belief.log_evidence() if proper else None,
        errors="normal",
        traded=bool(traded),
        factors=sample.factors.shape[1],
        mispricing_sd=repr(belief.mispricing_sd),  # JSON has no infinity
        centre=belief.centre.tolist(),
        diffuse=belief.diffuse,
        robust=belief.robust,
        gibbs=not sample.is_nested,
        inexact_because=inexact,
    )


def check_belief(sample: Sample, sd: Any, expected_alpha: Any, diffuse: bool) -> Belief:
    """Check the arguments that state a belief in a pricing model."""
    sd = MISPRICING_SD if sd is None else sd
    if (
        isinstance(sd, bool)
        or not isinstance(sd, Real)
        or not (0 <= float(sd) < _MOST_ANNUAL or sd == np.inf)
    ):
        raise InputError(
            f"mispricing_sd must be an annual decimal from 0 to under {_MOST_ANNUAL:g}, such as "
            f"0.02 for 2%, or infinity; got {sd!r}."
        )
    if expected_alpha is not None and sd == np.inf:
        raise InputError("expected_alpha has no effect with mispricing_sd=inf; leave it out.")
    wanted = 0.0 if expected_alpha is None else expected_alpha
    centre = by_name(wanted, sample.assets.columns, "expected_alpha", fill=0.0)
    if np.abs(centre).max() >= _MOST_ANNUAL:
        raise InputError("expected_alpha must be in annual decimals, such as 0.02 for 2%.")
    if diffuse:
        require_identified(with_constant(sample.factors), sample.assets, "Diffuse()")
        require_identified(with_constant(sample.factors).iloc[:, :1], sample.factors, "Diffuse()")
    return Belief(sample, float(sd), sample.per_period(centre, "expected_alpha"), diffuse)


def _premia(belief: Belief, traded: bool, zero_beta: bool) -> list[str]:
    """Name the prices of risk that the model has to estimate."""
    if traded or belief.ratio == np.inf:
        if zero_beta:
            raise InputError("zero_beta needs traded=False and a finite mispricing_sd.")
        return []
    assets, needed = len(belief.centre), belief.sample.factors.shape[1] + zero_beta
    if assets <= needed:
        raise InputError(
            f"Estimating {needed} premia needs more than {needed} assets, and got {assets}."
        )
    return ["premium", "zero_beta"] if zero_beta else ["premium"]


def _priced_alpha(
    belief: Belief, given: Priors, beta: Tensor, mean: Tensor, W: Tensor, dims: tuple[str, str]
) -> Tensor:
    """Add the premia, and alphas centred on zero_beta + (premium - factor_mean) beta."""
    sample, (factor, asset) = belief.sample, dims
    per_year = sample.convention.per_year("The prior of the premia")
    dates, means = len(sample.design), sample.design.mean(axis=0)[1:]
    sd = sample.factors.std().to_numpy()
    # The data pin down premium - factor_mean, so chains move in that.
    prior = pm.Normal.dist(0, setting(sd * _PREMIUM_SHARPE_SD / per_year**0.5))
    start, scale = mean[0] - setting(means), setting(sd / dates**0.5)
    premium = given.declare("premium", prior, start=start, scale=scale, dims=(factor,))
    centre = setting(belief.centre[None]) + (premium - mean) @ beta
    if "zero_beta" in given.names:
        width = setting(sample.per_period(_ZERO_BETA_SD, "zero_beta"))
        centre += given.declare("zero_beta", pm.Normal.dist(0, width), scale=width / 10)
    if not belief.ratio:
        return pm.Deterministic("alpha", centre[0], dims=asset)[None]
    worth = 1 / belief.ratio
    seen = setting(sample.filled.mean(axis=0)[None]) - setting(means[None]) @ beta
    blend = centre + setting(dates / (dates + worth)) * (seen - centre)
    rows = Rows(centre, np.array([[worth]])), Rows(blend, np.array([[dates + worth]]))
    return conjugate.coefficients("alpha", *rows, W, (asset,), (1,))[None]


def _also_pricing(fit: Fitted, others: pd.DataFrame) -> pm.Model:
    """Build a fit's model again, with these decimal excess returns among its assets."""
    belief = forward.belief_of(fit)
    sample, convention = belief.sample, fit.convention
    annual = belief.centre / sample.per_period(1.0, "Weighing pricing models")
    return apt(
        pd.concat([sample.assets, others.set_axis(sample.assets.index) * convention.scale], axis=1),
        sample.factors,
        risk_free=0,
        mispricing_sd=belief.mispricing_sd,
        expected_alpha=pd.Series(annual, sample.assets.columns) if annual.any() else None,
        priors=Diffuse() if belief.diffuse else None,
        unit=convention.unit,
        periods_per_year=convention.periods_per_year,
    )


_FAMILY = register(
    "apt",
    simulate=forward.simulate,
    exact=forward.exact,
    log_evidence=forward.log_evidence,
    log_likelihood=ByDate(forward.law_of_returns).log_likelihood,
    belief=forward.belief_of,
    also_pricing=_also_pricing,
)
