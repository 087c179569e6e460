"""Returns from a stable law, whose tails are too fat for a variance."""

from typing import Any, Unpack

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from bayesfin.data.returns import ReturnsOptions, check_returns
from bayesfin.errors import InputError
from bayesfin.kernels.stable import LEAST_INDEX, StableLogDensity, stable_log_density
from bayesfin.models.calls import refittable
from bayesfin.models.fitted import Ahead, Fitted, Simulation
from bayesfin.models.parts.building import Tensor, data, declare, dim, new_model, setting
from bayesfin.models.parts.errors import sample
from bayesfin.models.parts.independent import independent_returns, quartile_range
from bayesfin.models.parts.priors import Priors, PriorsArgument
from bayesfin.models.registry import register

_NAMES = ("location", "scale", "index", "skew")
_MOST_LOG_GROWTH = 300.0  # its exponential, and the square of that, are still floats
_NODES_PAST_RUIN = 12


@refittable
def stable(
    returns: Any,
    *,
    priors: PriorsArgument = None,
    name: str | None = None,
    **reading: Unpack[ReturnsOptions],
) -> pm.Model:
    """Model returns as independent draws from a stable law, in Nolan's S0 form.

    The law has no variance, and no mean either where `index` is 1 or less. A forecast gives
    quantiles, and refuses what does not exist.

    Parameters
    ----------
    returns : Series or array
        One asset. A NaN is a date that was not observed.
    priors : dict, optional
        May set `index`, between 0.5 and 2; `skew`, between -1 and 1; `scale` and `location`.
    name : str, optional
        Build inside the enclosing model, with this prefix.
    **reading
        `kind`, `unit`, `periods_per_year` and `risk_free`; see docs/conventions.md.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> [variable.name for variable in bf.models.stable(bf.datasets.sp500()).free_RVs]
    ['location', 'scale', 'index', 'skew']
    """
    given = Priors(priors, _NAMES)
    checked = check_returns(returns, **reading)
    y = independent_returns(checked, "stable")
    width = quartile_range(y)  # near two scales, whatever the index

    with new_model(name) as model:
        date, typical = dim("date", y.index), setting(width / 2)
        location = given.declare(
            "location",
            pm.Normal.dist(0, setting(np.hypot(width, y.median()))),
            start=setting(y.median()),
            scale=setting(width / np.sqrt(len(y))),
        )
        scale = given.declare(
            "scale", pm.LogNormal.dist(pt.log(typical), 1), lower=0.0, start=typical, scale=typical
        )
        index = given.declare(
            "index", pm.Uniform.dist(LEAST_INDEX, 2), lower=LEAST_INDEX, upper=2.0, start=1.6
        )
        skew = given.declare("skew", pm.Uniform.dist(-1, 1), lower=-1.0, upper=1.0, start=0.0)
        for variable, edge in ((scale, 0), (index, 2), (skew, 1)):
            if variable.owner is None and variable.get_value() == edge:
                raise InputError(
                    f"The fixed value of {model.name_of(variable.name)!r} must be inside its "
                    f"range, not {edge}. For index 2, the normal law, use mean_covariance."
                )
        observed = data("observed_returns", y, date)
        declare(
            "returns",
            "Stable",
            [location, scale, index, skew, observed.shape[0]],
            logp=_logp,
            draw=lambda *parameters: _random(parameters[-1:], *parameters[:-1]),
            dims=[date],
            observed=observed,
        )
    return _FAMILY.describe(model, checked, _NAMES)


def _logp(value: Tensor, location: Tensor, scale: Tensor, *shape: Tensor) -> Tensor:
    return stable_log_density((value - location) / scale, *shape[:2])[0] - pt.log(scale)


def _random(size: Any, location: Tensor, scale: Tensor, index: Tensor, skew: Tensor) -> Tensor:
    """Give a graph of draws, by the method of Chambers, Mallows and Stuck (1976)."""
    # The law is smooth through index 1, where the formula is not.
    index = pt.switch(abs(index - 1) < 1e-7, 1 + 1e-7, index)
    angle = pm.Uniform.dist(-np.pi / 2, np.pi / 2, size=size)
    lean, rest = skew * pt.tan(np.pi / 2 * index), (1 - index) * angle
    radius = (pt.cos(rest) + lean * pt.sin(rest)) / pm.Exponential.dist(1, size=size)
    direction = (pt.sin(index * angle) + lean * pt.cos(index * angle)) / pt.cos(angle)
    z = direction * (radius / pt.cos(angle)) ** (1 / index - 1) - lean
    return location + scale * z


def _parameters(fit: Fitted) -> list[np.ndarray]:
    parameters = [np.array(fit.draws[name], dtype=float) for name in _NAMES]
    _, scale, index, skew = parameters
    if not np.all((scale > 0) & (index >= LEAST_INDEX) & (index < 2) & (np.abs(skew) < 1)):
        raise InputError(
            f"stable needs scale > 0, {LEAST_INDEX} <= index < 2 and -1 < skew < 1; "
            "change the fixed values."
        )
    return parameters


def _log_density(z: np.ndarray, index: np.ndarray, skew: np.ndarray) -> np.ndarray:
    """Give the standard law's log density at a row of z for each draw."""
    for row, *shape in zip(result := z.copy(), index, skew, strict=True):
        row[:] = StableLogDensity.function(row, *map(np.asarray, shape))[0]
    return result


def _log_likelihood(fit: Fitted, rng: np.random.Generator) -> np.ndarray:
    location, scale, index, skew = _parameters(fit)
    z = (fit.returns.to_numpy()[:, 0] - location[:, None]) / scale[:, None]
    return _log_density(z, index, skew) - np.log(scale)[:, None]


def _simulate(fit: Fitted, ahead: Ahead) -> Simulation:
    parameters, whole = _parameters(fit), fit.convention.scale
    size = (ahead.repeats, fit.size, ahead.horizon)
    paths = sample(_random(size, *(pt.as_tensor(x[:, None]) for x in parameters)), ahead.rng)
    missing, mean = _missing(parameters[2], fit.convention.kind), np.zeros(fit.size)
    if fit.convention.kind == "log":
        _stop_overflow(paths, _MOST_LOG_GROWTH * whole)
    elif "mean" not in missing:
        mean = ahead.horizon * _floored_mean(-whole, *parameters)
    return Simulation(paths[..., None], mean[:, None], np.zeros((fit.size, 1, 1)), missing=missing)


def _missing(index: np.ndarray, kind: str) -> dict[str, str]:
    missing = {"cov": "a stable law with an index below 2 has none; use value_at_risk"}
    if kind == "log":  # a long position can lose only everything, so its shortfall exists
        reason = "stable log returns make the simple return's upper tail too fat; use value_at_risk"
        missing |= dict.fromkeys(["mean", "short_shortfall"], reason)
    elif (share := np.mean(index <= 1)) > 0:
        reason = (
            f"the index is 1 or less in {share:.2%} of the draws, and such a tail has no mean; "
            "use value_at_risk, or a prior that keeps the index above 1"
        )
        missing |= dict.fromkeys(["mean", "expected_shortfall"], reason)
    return missing


def _floored_mean(
    floor: float, location: np.ndarray, scale: np.ndarray, index: np.ndarray, skew: np.ndarray
) -> np.ndarray:
    """Give E max(return, floor). These tails pass the floor often enough to move the mean."""
    ruin = (location - floor) / scale
    tail = special.gamma(index) * np.sin(np.pi * index / 2) / np.pi * (1 - skew)
    # The tail's leading power has a closed form; what is left decays fast enough for quadrature.
    nodes, weights = special.roots_sh_legendre(_NODES_PAST_RUIN)
    loss = ruin[:, None] / nodes**2
    leading = (index * tail)[:, None] * loss ** (-1 - index[:, None])
    rest = np.exp(_log_density(-loss, index, skew)) - leading
    beyond = tail * ruin ** (1 - index) / (index - 1)
    beyond += ((loss - ruin[:, None]) * rest * 2 * loss / nodes) @ weights
    return location + scale * (beyond - skew * np.tan(np.pi * index / 2))


def _stop_overflow(paths: np.ndarray, most: float) -> None:
    """Hold the few paths whose growth no float could hold at a growth that one can."""
    totals = paths.cumsum(axis=-1)
    wild = (np.abs(totals) > most / 2).any(axis=-1)
    paths[wild] = np.diff(totals[wild].clip(-most / 2, most / 2), prepend=0)


_FAMILY = register("stable", simulate=_simulate, log_likelihood=_log_likelihood)
