"""Expected returns from market equilibrium, with an investor's views as observations."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, Unpack

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesfin.data.returns import ReturnsOptions
from bayesfin.errors import InputError
from bayesfin.labels import listing, require_choice
from bayesfin.models.black_litterman import market as markets
from bayesfin.models.black_litterman import posterior
from bayesfin.models.black_litterman.mean import declare_mean
from bayesfin.models.black_litterman.opinions import Opinions
from bayesfin.models.black_litterman.shortfall import Scenarios
from bayesfin.models.calls import refittable
from bayesfin.models.parts.building import Tensor, data, dim, new_model, setting
from bayesfin.models.parts.closed_form import why_inexact
from bayesfin.models.parts.conjugate import whitener
from bayesfin.models.parts.errors import ELLIPTICAL, choose_law
from bayesfin.models.parts.gaps import quickest_method
from bayesfin.models.parts.linear import data_with_gaps, observe
from bayesfin.models.parts.moments import MomentVariables
from bayesfin.models.parts.priors import Priors, PriorsArgument
from bayesfin.models.registry import register
from bayesfin.predictive import Predictive
from bayesfin.predictive.checks import number, probability_level
from bayesfin.predictive.views import View
from bayesfin.priors.joint import Conjugate, Diffuse

_TAU = 0.05
_RISK_AVERSION = 2.5
_LEVEL = 0.95


@refittable
def black_litterman(
    returns: Any = None,
    *,
    cov: Any = None,
    cov_periods_per_year: float | None = None,
    market_weights: Any,
    views: View | Iterable[View] = (),
    tau: float | None = None,
    risk_aversion: float | str = _RISK_AVERSION,
    market_premium: float | None = None,
    equilibrium: str = "variance",
    level: float | None = None,
    active: bool = False,
    history_informs_mean: bool = False,
    errors: str = "normal",
    half_life: float | str | None = None,
    priors: PriorsArgument = None,
    name: str | None = None,
    **reading: Unpack[ReturnsOptions],
) -> pm.Model:
    """Model mu ~ Normal(equilibrium, tau cov), and observe views ~ Normal(P mu, Omega).

    The equilibrium is risk_aversion * cov @ market_weights. Every variable is an annual decimal,
    whatever the data's unit and frequency, and means and forecasts are of excess returns.

    Parameters
    ----------
    returns : DataFrame, Series or array, optional
        Dates by assets. The covariance is then uncertain, and a forecast step is one period.
        With ``equilibrium="cvar"`` it may be a `Predictive`.
    cov : DataFrame or array, optional
        In place of `returns`: a known annual covariance of decimal returns. A forecast step is a
        year, unless `periods_per_year` is given.
    cov_periods_per_year : float, optional
        12 for a `cov` of monthly returns. A `cov` so small that it may be one is refused without
        this; 1 says that it is annual.
    market_weights : Series or dict
        Weights or market values by name; they are divided by their sum.
    views : View or list of View
        One that states no uncertainty is as uncertain as the prior (He and Litterman 1999).
    tau : float, optional
        0.05 by default, or one over the years of `returns` where that is less.
    risk_aversion : float or "implied"
        "implied" is the market's premium over its variance.
    market_premium : float, optional
        The annual premium for "implied". The default is the market's mean in `returns`.
    equilibrium : {"variance", "cvar"}
        The risk that the market weighs. "cvar" takes the dates of `returns`, or the draws of a
        `Predictive`, as the known shape of the market, in the equilibrium and in forecasts.
    level : float, optional
        Of the CVaR; 0.95 by default.
    active : bool
        Forecast returns in excess of the benchmark `market_weights`. `mu` is then alpha, with a
        prior mean of zero, and `active_mean` adds (beta - 1) times the benchmark's premium.
    history_informs_mean : bool
        Let the mean of `returns` bear on `mu`. By default they inform only the covariance.
    errors : {"normal", "t"}
    half_life : float or "auto", optional
        As in `mean_covariance`.
    priors : dict, Diffuse or Conjugate, optional
        A dict may set `mu`, `tau` and `risk_aversion`; with `returns`, also `cov`, `history_mean`
        and `nu`.
    name : str, optional
        Build inside the enclosing model, with this prefix.
    **reading
        `kind`, `unit`, `periods_per_year` and `risk_free`; see docs/conventions.md.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> returns = bf.datasets.industries()[["Hlth", "Money", "Utils"]]
    >>> model = bf.models.black_litterman(
    ...     cov=12 * returns.cov(),
    ...     market_weights={"Hlth": 5, "Money": 4, "Utils": 1},
    ...     views=bf.View({"Hlth": 1, "Money": -1}, 0.02, confidence=0.6),
    ... )
    >>> model.coords["view"]
    ('1: Hlth - Money',)
    """
    law = choose_law(errors, ELLIPTICAL)
    if (returns is None) == (cov is None):
        raise InputError("black_litterman takes returns or cov=, an annual covariance: give one.")
    for option, value in (("active", active), ("history_informs_mean", history_informs_mean)):
        if not isinstance(value, bool):
            raise InputError(f"{option} must be True or False, not {value!r}.")
    require_choice(equilibrium, ("variance", "cvar"), "equilibrium")
    _refuse("without cov=", cov_periods_per_year=cov is None and cov_periods_per_year is not None)
    scenarios, excess = None, reading.get("risk_free") is not None
    if equilibrium == "variance":
        _refuse('unless equilibrium="cvar"', level=level is not None)
        if isinstance(returns, Predictive):
            raise InputError('A Predictive needs equilibrium="cvar"; or pass its annual cov=.')
    if equilibrium == "cvar":
        _refuse(
            'with equilibrium="cvar", which takes returns or a Predictive as known scenarios',
            cov=cov is not None,
            errors=errors != "normal",
            half_life=half_life is not None,
            history_informs_mean=history_informs_mean,
            active=active,
        )
        scenarios = Scenarios.read(returns, **reading)
        market, excess = scenarios.market, returns.excess if not scenarios.years else excess
    elif returns is None:
        if unknown := set(reading) - set(ReturnsOptions.__annotations__):
            raise InputError(f"Unknown argument {listing(sorted(unknown))}.")
        _refuse(
            "with cov=, which is in annual decimals and gives excess returns",
            **{
                key: value is not None
                for key, value in reading.items()
                if key != "periods_per_year"
            },
            errors=errors != "normal",
            half_life=half_life is not None,
            history_informs_mean=history_informs_mean,
        )
        market = markets.from_covariance(cov, reading.get("periods_per_year"), cov_periods_per_year)
    else:
        market = markets.from_history(returns, half_life, **reading)
    sets_aversion = risk_aversion != _RISK_AVERSION or market_premium is not None
    if active:
        _refuse(
            "with active=True, where alpha is centred on zero",
            history_informs_mean=history_informs_mean,
        )
    reads_mean = history_informs_mean or (risk_aversion == "implied" and market_premium is None)
    if returns is not None and reads_mean and not excess:
        raise InputError(
            "The mean of returns is used here, so it must be an excess return; pass risk_free=, "
            "or risk_free=0 if they are excess returns already."
        )
    assets, weights = market.assets, markets.shares(market_weights, market.assets)
    names = ["mu", "tau", "risk_aversion"]
    if market.years:
        names += ["cov", *([] if history_informs_mean else ["history_mean"]), *law.names]
    given = Priors(priors, names, joint=bool(market.years))
    _refuse("with a prior on it", risk_aversion=sets_aversion and "risk_aversion" in given)
    years = scenarios.years if scenarios else market.years
    if isinstance(priors, Mapping) and isinstance(priors.get("tau"), Real):
        _refuse("where priors fixes it", tau=tau is not None)
        tau = priors["tau"]  # so that it scales the views' errors too
    default_tau = min(_TAU, 1 / years) if years else _TAU
    tau = default_tau if tau is None else number(tau, "tau", above=0)
    level = _LEVEL if level is None else probability_level(level)
    exposure = scenarios.exposure(weights, level) if scenarios else market.cov @ weights
    risk_aversion = markets.aversion(market, weights, exposure, risk_aversion, market_premium)
    benchmark = weights if active else None
    doubted = posterior.residual_covariance(market.cov, weights) if active else market.cov
    opinions = Opinions.read(views, assets, tau * doubted, benchmark)
    soft = opinions.uncertain
    if "mu" in given and (active or len(soft.values) < len(opinions.values)):
        raise InputError("A prior on 'mu' does not combine with exact views or with active=True.")
    history = _history_prior(market, given) if market.years else None

    with new_model(name) as model:
        asset, asset_b = dim("asset", assets), dim("asset_b", assets)
        if history is None:
            Sigma = data("cov", market.cov, asset, asset_b)
            W = whitener(Sigma)
        else:
            W = history.covariance("cov", (asset, asset_b))
            Sigma = model["cov"]
        w, scale = setting(weights), _positive("tau", tau, given)
        aversion = _positive("risk_aversion", risk_aversion, given)
        risk = data("tail_exposure", exposure, asset) if scenarios else Sigma @ w
        centre, prior_W = aversion * risk, W
        if active:
            # The benchmark's own alpha is given a variance here, and then held at zero.
            own = setting(market.cov.diagonal().mean()) * pt.outer(*[risk / (risk @ w)] * 2)
            centre, prior_W = 0 * w, whitener(posterior.residual_covariance(Sigma, w) + own)
        if scenarios and scenarios.shocks is not None:
            data("shocks", scenarios.shocks)
        centre = pm.Deterministic("equilibrium", centre, dims=asset)
        if "mu" in given:
            mu = given.declare("mu", dims=[asset])
        else:
            evidence = setting(market.years) * (W.T @ W)
            seen = (evidence, evidence @ setting(market.mean)) if history_informs_mean else None
            mu = declare_mean(
                "mu",
                asset,
                centre,
                prior_W / pt.sqrt(scale),
                opinions,
                neutral=benchmark,
                history=seen,
            )
        if active:
            pm.Deterministic("active_mean", mu + aversion * (risk - risk @ w), dims=asset)
        if history_informs_mean and market.weighted:
            _add_faded_history(market, mu, W)
        if history is not None:
            date, per_year = dim("date", market.returns.table.index), setting(market.per_year)
            observed = data_with_gaps("observed_returns", market.returns.table, date, asset)
            observe(
                "returns",
                observed,
                (date, asset),
                X=pt.ones((observed.shape[0], 1)) / per_year,
                B=mu[None] if history_informs_mean else history.means("history_mean", W, asset),
                whitener=W * pt.sqrt(per_year),
                law=law,
                shape=law.declare(given),
                near=history.rough_mean,
                weights=data("weights", market.weights, date) if market.weighted else None,
                gaps=market.has_gaps,
            )
            history.prior.store()
        if len(soft.values):
            view = dim("view", soft.labels)
            pm.Normal(
                "views",
                data("view_weights", soft.picks, view, asset) @ mu,
                data("view_sd", np.sqrt(soft.variances), view),
                observed=data("observed_views", soft.values, view),
                dims=view,
            )
    inexact = why_inexact(given, errors)
    if history_informs_mean:
        inexact = "a mean that the returns share with the views has no closed form"
    return _FAMILY.describe(
        model,
        market.returns,
        dict.fromkeys([*names, "cov"]),
        sampler=history.sampler() if history else {},
        settings=["tau", "risk_aversion", *([] if history else ["cov"])],
        inexact=inexact,
        method=quickest_method(market.returns.table) if history else "nuts",
        gibbs=bool(history and (history.prior.needs_gibbs or len(opinions.values))),
        errors=errors,
        views=opinions.to_json(),
        market_weights=weights.tolist(),
        active=active,
        by_beta=active,
        lead_lag=bool(history) and not active,
        history_informs_mean=history_informs_mean,
        years=market.years,
        weighted=market.weighted,
        history_mean=market.mean.tolist(),
        normal_mean="mu" not in given
        and not (history_informs_mean and (errors != "normal" or market.has_gaps)),
    )


def _history_prior(market: markets.Market, given: Priors) -> MomentVariables:
    """Give the prior of the returns' annual means and covariance."""
    if not isinstance(given.joint, Diffuse | Conjugate | None):
        raise InputError(
            "The only joint priors that black_litterman takes are Diffuse and Conjugate."
        )
    Y, per_year, default, stated = market.returns.table, market.per_year, market.default, None
    assert default is not None
    if given.joint:
        X, annual = pd.DataFrame({"intercept": 1.0}, Y.index), default().conjugate.scaled(per_year)
        stated = given.joint.resolve_weighted(X, Y, lambda: annual, market.weights)
        stated = stated.scaled(1 / per_year)
    return MomentVariables.choose(given, stated, default, Y.to_numpy(), market.weights, per_year)


def _add_faded_history(market: markets.Market, mu: Tensor, W: Tensor) -> None:
    """Give the mean back the weight that a half-life takes from each date."""
    Y, faded = market.returns.table.to_numpy(), 1 - market.weights
    years = faded @ ~np.isnan(Y) / market.per_year
    gaps = setting(years**0.5) * (mu - setting(faded @ np.nan_to_num(Y) / years))
    pm.Potential("faded_history", -pt.sum((W @ gaps) ** 2) / 2)


def _positive(name: str, value: float, given: Priors) -> Tensor:
    return given.declare(name, lower=0.0) if name in given else data(name, value)


def _refuse(where: str, **stated: bool) -> None:
    if unused := [name for name, is_stated in stated.items() if is_stated]:
        raise InputError(f"{listing(unused)} has no effect {where}; leave it out.")


_FAMILY = register(
    "black_litterman",
    simulate=posterior.simulate,
    exact=posterior.exact,
    views=posterior.views_and_prior,
)
