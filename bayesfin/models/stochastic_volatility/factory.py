"""Returns whose log variance is a hidden autoregression."""

from typing import Any, Unpack

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesfin.data.returns import ReturnsOptions, check_returns
from bayesfin.labels import require_choice
from bayesfin.models.calls import refittable
from bayesfin.models.parts.building import Tensor, declare, new_model, setting
from bayesfin.models.parts.errors import ELLIPTICAL, Elliptical, Normal, by_date, choose_law
from bayesfin.models.parts.priors import Priors, PriorsArgument, as_distribution
from bayesfin.models.parts.series import MEANS, Series, rare_zeros, rounding_tick, without_zeros
from bayesfin.models.registry import register
from bayesfin.models.stochastic_volatility import forward, latent
from bayesfin.models.stochastic_volatility.guide import Guide, rough_fit

_JUMP_NAMES = ("jump_probability", "jump_mean", "jump_sd")
_LEVEL_VARIANCE = 10.0
# The rough fit's degrees of freedom, for thin tails and for fat ones.
_THIN, _FAT = 1e4, 15.0
_SURELY_NO_JUMP = 9.0  # a squared error
_MOST_STORED_DATES = 6000
_SAMPLER = {"tune": 300}


@refittable
def stochastic_volatility(
    returns: Any,
    errors: str = "normal",
    leverage: bool = False,
    jumps: bool = False,
    mean: str = "constant",
    *,
    priors: PriorsArgument = None,
    name: str | None = None,
    **reading: Unpack[ReturnsOptions],
) -> pm.Model:
    """Model a return as mu + exp(h / 2) z, with h' = level + phi (h - level) + sigma u.

    The likelihood is the exact one. `log_variance` is h; past 6000 dates `fit` leaves it out of
    the trace, and `volatility` recovers it from the parameters.

    Parameters
    ----------
    returns : Series or array
        One asset. A NaN is a date that was not observed, and so is an exact zero, unless many
        come from rounding the price.
    errors : {"normal", "t"}
    leverage : bool
        Give u the correlation `rho` with the normal part of z.
    jumps : bool
        Add a normal jump with probability `jump_probability` on each date.
    mean : {"constant", "zero"}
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
    >>> model = bf.models.stochastic_volatility(bf.datasets.sp500()[-250:], leverage=True)
    >>> [variable.name for variable in model.free_RVs]
    ['phi', 'sigma', 'level', 'rho', 'mu', 'log_variance']
    """
    require_choice(mean, MEANS, "mean")
    law = choose_law(errors, ELLIPTICAL)
    names = [*["mu"] * (mean == "constant"), "level", "phi", "sigma", *["rho"] * bool(leverage)]
    given = Priors(priors, [*names, *law.names, *_JUMP_NAMES * bool(jumps)])
    checked = check_returns(returns, **reading)
    tick = rounding_tick(checked)
    moving, stale_zeros = (checked, False) if tick else without_zeros(checked, most_share=0)
    y = moving.single("stochastic_volatility")

    with new_model(name) as model:
        series = Series.add(y, "stochastic_volatility")
        residuals = y.to_numpy() - series.average * (mean == "constant")
        guide = rough_fit(residuals, nu=_FAT if law.names or jumps else _THIN, leverage=leverage)
        level, phi, sigma = _autoregression(given, guide, series)
        rho = _correlation(given, "rho", 4, 4, guide.rho) if leverage else pt.zeros(())
        mu = series.declare_mean(given, "mu") if mean == "constant" else 0.0
        shape = law.declare(given)
        jump = _jump(given, series) if jumps else []
        h = latent.log_variance(level, phi, sigma, rho, guide.sites, series.calendar)

        log_variance, centre = h, pt.zeros(())
        if leverage:
            # Given the next shock u, z has mean rho u and variance 1 - rho^2. The last has no next.
            u = pt.concatenate([latent.shocks(h, level, phi, sigma), [0.0]])
            centre = series.on_dates(rho / pt.sqrt(1 - rho**2) * u)
            log_variance = h + pt.log1p(-(rho**2)) * setting(np.arange(len(y)) < len(y) - 1)
        log_variance = series.on_dates(log_variance)
        if shape and (leverage or jumps):
            # Neither has a closed form with t errors, so the variance multipliers are sampled.
            squares = np.minimum(guide.squared_errors, _SURELY_NO_JUMP if jumps else np.inf)
            log_variance += latent.log_multiplier(shape[0], squares, series.date)
            law, shape = Normal(), []
        blur = checked.zeros.to_numpy()[y.notna(), 0] * tick**2 / 12
        _observe(
            series, law, mu, log_variance, centre, shape + jump, [setting(blur)] if tick else []
        )
    return _FAMILY.describe(
        model,
        checked,
        given.names,
        sampler=_SAMPLER,
        unstored=["log_variance", "variance_multiplier"] * (len(y) > _MOST_STORED_DATES),
        errors=errors,
        stale_zeros=stale_zeros,
        rare_zeros=rare_zeros(checked),
    )


def _correlation(priors: Priors, name: str, a: float, b: float, start: float) -> Tensor:
    default = as_distribution(2 * pm.Beta.dist(a, b) - 1)
    variable = priors.declare(name, default, lower=-1.0, upper=1.0, start=setting(start))
    if name not in priors:  # PyMC can't print a function of a distribution, but prints its name
        variable.owner.inputs[1].name = f"2 Beta({a}, {b}) - 1"
    return variable


def _autoregression(priors: Priors, guide: Guide, series: Series) -> tuple[Tensor, Tensor, Tensor]:
    phi = _correlation(priors, "phi", 5, 1.5, guide.phi)
    # The data tie sigma to phi, and say less about the level the more persistent the path is.
    tied = setting(guide.sigma) * ((1 - phi**2) / setting(1 - guide.phi**2)) ** 0.3
    sigma = priors.declare("sigma", pm.HalfNormal.dist(1), lower=0.0, start=tied, scale=tied)
    dates = setting(series.count)
    error = sigma**2 / (dates * (1 - phi) ** 2 + 1 - phi**2) + 2 / dates
    default = pm.Normal.dist(setting(2 * np.log(series.sd)), _LEVEL_VARIANCE**0.5)
    scale = (1 / error + 1 / _LEVEL_VARIANCE) ** -0.5
    return priors.declare("level", default, start=setting(guide.level), scale=scale), phi, sigma


def _jump(priors: Priors, series: Series) -> list[Tensor]:
    sd = setting(series.sd)
    return [
        priors.declare("jump_probability", pm.Beta.dist(2, 100), lower=0.0, upper=1.0),
        priors.declare("jump_mean", pm.Normal.dist(0, sd), scale=sd),
        priors.declare("jump_sd", pm.LogNormal.dist(pt.log(2.5 * sd), 0.4), lower=0.0, scale=sd),
    ]


def _observe(
    series: Series,
    law: Elliptical,
    mu: Tensor,
    log_variance: Tensor,
    centre: Tensor,
    extras: list[Tensor],
    blur: list[Tensor],
) -> None:
    """Add the likelihood of mu + exp(log_variance / 2) (centre + z), plus any jump.

    `extras` are the law's shape parameters or, with normal errors, those of the jump. `blur` may
    hold each date's variance from rounding: a zero that is not exact can't reward a variance of 0.
    """
    jumps, count = bool(extras) and not law.names, len(extras)

    def logp(value: Tensor, mu: Tensor, h: Tensor, centre: Tensor, *extras: Tensor) -> Tensor:
        root_precision, hidden = pt.exp(-h / 2), extras[count:]
        extras = extras[:count]

        def squared(z: Tensor) -> Tensor:
            return z**2 + hidden[0] * root_precision**2 if hidden else z**2

        if not jumps:
            squares = squared((value - mu) * root_precision - centre)
            return by_date(
                lambda add: law.joint_log_density(add, squares, 1, *extras) - add.each(h) / 2,
                value.shape[0],
            )
        chance, size, sd = extras
        z = (value - mu + chance * size) * root_precision - centre
        widened = 1 / (1 + (sd * root_precision) ** 2)
        jumped = squared(z - size * root_precision) * widened
        # Relative to the jump's own exponent, which is the larger wherever either is extreme.
        both = chance * pt.sqrt(widened) + (1 - chance) * pt.exp((jumped - squared(z)) / 2)
        return by_date(
            lambda add: law.joint_log_density(add, jumped + h, 1) + add.log(both), value.shape[0]
        )

    def draw(mu: Tensor, h: Tensor, centre: Tensor, *extras: Tensor) -> Tensor:
        z = law.random(h.shape, *extras[: len(law.names)])
        return (
            mu
            + pt.exp(h / 2) * (centre + z)
            + (forward.jump(h.shape, *extras[:count]) if jumps else 0)
        )

    declare(
        "returns",
        law.label + "WithJumps" * jumps,
        [mu, log_variance, centre, *extras, *blur],
        logp=logp,
        draw=draw,
        dims=(series.date,),
        observed=series.observed,
    )


_FAMILY = register(
    "stochastic_volatility",
    filters=True,
    simulate=forward.simulate,
    volatility=forward.volatility,
    jumps=forward.jumps,
    log_likelihood=forward.log_likelihood,
    one_step=forward.one_step,
    onwards=forward.onwards,
)
