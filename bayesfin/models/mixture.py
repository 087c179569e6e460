"""Returns as a mixture of normal components."""

from typing import Any, Unpack

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesfin import limits
from bayesfin.data.returns import ReturnsOptions, check_returns
from bayesfin.errors import InputError
from bayesfin.kernels.mixture import mixture_log_likelihood
from bayesfin.kernels.shortcuts import SUM, remember
from bayesfin.labels import require_count
from bayesfin.models.calls import refittable
from bayesfin.models.fitted import Ahead, Fitted, Simulation
from bayesfin.models.parts.bounded import RisingMultiples, candidates
from bayesfin.models.parts.building import Tensor, data, declare, dim, new_model, setting
from bayesfin.models.parts.independent import independent_returns, quartile_range
from bayesfin.models.parts.priors import Priors, PriorsArgument
from bayesfin.models.parts.series import rounding_tick
from bayesfin.models.registry import register

_DATES_IN_EACH_COMPONENT = 4.0  # what the prior is worth, which keeps a component from emptying
_LEAST_SIGMA = 0.1  # in quartile ranges, which keeps one from collapsing onto a few returns
_LEAST_TICKS = 0.6  # a narrower component would settle on the zeros of a rounded price
_START_SPREAD = 0.7
_SAMPLER = {"adaptation": "low_rank", "tune": 600, "target_accept": 0.85}


@refittable
def mixture(
    returns: Any,
    components: int = 2,
    *,
    priors: PriorsArgument = None,
    name: str | None = None,
    **reading: Unpack[ReturnsOptions],
) -> pm.Model:
    """Model each return as Normal(mu[k], sigma[k]), where k is drawn with probability weight[k].

    The components are summed out, and are ordered by `sigma`, calmest first.

    Parameters
    ----------
    returns : Series or array
        One asset. A NaN is a date that was not observed.
    components : int
    priors : dict, optional
        May set `weight`, `mu` and `sigma`; see the model's card for the defaults.
    name : str, optional
        Build inside the enclosing model, with this prefix.
    **reading
        `kind`, `unit`, `periods_per_year` and `risk_free`; see docs/conventions.md.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> bf.models.mixture(bf.datasets.sp500(), components=3).coords["component"]
    (0, 1, 2)
    """
    require_count(components, "components", 2, limits.REGIMES)
    given = Priors(priors, ["weight", "mu", "sigma"])
    checked = check_returns(returns, **reading)
    y = independent_returns(checked, "mixture")
    sds = y.std() * np.exp(np.linspace(-1, 1, components) * _START_SPREAD)

    with new_model(name) as model:
        date, component = dim("date", y.index), dim("component", range(components))
        weight = _weight(given, component, components)
        mu = given.declare(
            "mu",
            pm.Normal.dist(0, setting(np.hypot(y.std(), y.mean()))),
            start=setting(y.mean()),
            scale=setting(sds * np.sqrt(components / len(y))),
            dims=[component],
        )
        sigma = _sigma(given, component, y, sds, rounding_tick(checked))
        observed = data("observed_returns", y, date)
        declare(
            "returns",
            "NormalMixture",
            [weight, mu, sigma, observed.shape[0]],
            logp=_logp,
            draw=_draw,
            dims=[date],
            observed=observed,
        )
        pm.Deterministic("mean", mean := weight @ mu)
        pm.Deterministic("volatility", pt.sqrt(weight @ (sigma**2 + (mu - mean) ** 2)))
    return _FAMILY.describe(
        model,
        checked,
        given.names,
        sampler=_SAMPLER,
        interchangeable=None if len(given) else {"dim": component, "by": "sigma"},
    )


def _weight(priors: Priors, component: str, count: int) -> Tensor:
    if not priors.is_sampled("weight"):
        weight = priors.declare("weight", lower=0.0, dims=[component])
        if weight.owner is None and not (
            np.isclose(weight.get_value().sum(), 1) and weight.get_value().all()
        ):
            raise InputError("The fixed values of 'weight' must be positive, and sum to 1.")
        return weight
    default = pm.Dirichlet.dist(np.full(count, _DATES_IN_EACH_COMPONENT))
    if not isinstance(priors.distribution("weight", default, [component]).owner.op, pm.Dirichlet):
        raise InputError("The prior for 'weight' must be a Dirichlet, so that it sums to 1.")
    return priors.declare("weight", default, dims=[component])


def _sigma(priors: Priors, component: str, y: pd.Series, start: np.ndarray, tick: float) -> Tensor:
    """Add standard deviations that rise from component to component."""
    if not priors.is_sampled("sigma"):
        sigma = priors.declare("sigma", lower=0.0, dims=[component])
        if sigma.owner is None and not sigma.get_value().all():
            raise InputError("The fixed values of 'sigma' must be positive.")
        return sigma
    default = pm.LogNormal.dist(setting(np.log(y.std())), 1)
    pool = candidates(priors.distribution("sigma", default, [component]))
    least = 0.0
    if "sigma" not in priors:
        least, pool = (
            setting(max(_LEAST_SIGMA * quartile_range(y), _LEAST_TICKS * tick)),
            pt.sort(pool),
        )
    return priors.declare(
        "sigma",
        default,
        lower=least,
        start=least + setting(start),
        scale=setting(y.std()),
        dims=[component],
        pool=(pool, (pt.diff(pool) > 0).all(axis=-1) & (pool > least).all(axis=-1)),
        transform=RisingMultiples(),
    )


def _logp(value: Tensor, weight: Tensor, mu: Tensor, sigma: Tensor, _: Tensor) -> Tensor:
    each = pm.logp(pm.Normal.dist(mu, sigma), value[:, None]) + pt.log(weight)
    total = mixture_log_likelihood(value, weight, mu, sigma)[0]
    return remember(pt.logsumexp(each, axis=1), SUM, total)


def _draw(weight: Tensor, mu: Tensor, sigma: Tensor, dates: Tensor) -> Tensor:
    chosen = pm.Categorical.dist(weight, size=(dates,))
    return pm.Normal.dist(mu[chosen], sigma[chosen])


def _simulate(fit: Fitted, ahead: Ahead) -> Simulation:
    weight, mu, sigma = (fit.draws[name] for name in ("weight", "mu", "sigma"))
    uniform = ahead.rng.random((ahead.repeats, fit.size, ahead.horizon))
    chosen = (uniform[..., None] > weight.cumsum(axis=1)[:, None, :-1]).sum(axis=-1)
    draw = np.arange(fit.size)[:, None]
    paths = ahead.rng.normal(mu[draw, chosen], sigma[draw, chosen])
    mean = np.vecdot(weight, mu)[:, None]
    variance = np.vecdot(weight, sigma**2 + (mu - mean) ** 2)[:, None, None]
    return Simulation(
        paths[..., None], ahead.horizon * mean, ahead.horizon * variance, {"component": chosen}
    )


def _log_likelihood(fit: Fitted, rng: np.random.Generator) -> np.ndarray:
    y = fit.returns.to_numpy()[:, 0]
    total = np.full((fit.size, len(y)), -np.inf)
    for weight, mu, sigma in zip(
        *(fit.draws[name].T[..., None] for name in ("weight", "mu", "sigma")), strict=True
    ):
        peak = np.log(weight / (sigma * np.sqrt(2 * np.pi)))
        np.logaddexp(total, peak - ((y - mu) / sigma) ** 2 / 2, out=total)
    return total


_FAMILY = register("mixture", simulate=_simulate, log_likelihood=_log_likelihood)
