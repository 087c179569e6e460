"""Tails fitted by themselves, so that the many ordinary returns have no say in them."""

from numbers import Real
from typing import Any, Unpack

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import ndtr, ndtri

from bayesfin.data.returns import ReturnsOptions, check_returns
from bayesfin.errors import InputError
from bayesfin.kernels.shortcuts import SUM, remember
from bayesfin.labels import require_choice, require_count
from bayesfin.models.calls import refittable
from bayesfin.models.extreme_value import forward
from bayesfin.models.extreme_value.clustering import storm_loadings
from bayesfin.models.extreme_value.filtering import NO_FILTER, Filter
from bayesfin.models.extreme_value.laws import (
    SIDES,
    Spliced,
    maximum_log_density,
    random_maximum,
)
from bayesfin.models.parts.building import Tensor, data, declare, dim, new_model, setting
from bayesfin.models.parts.priors import Priors, PriorsArgument
from bayesfin.models.parts.series import Series, without_flat_spells
from bayesfin.models.registry import register

_LEVEL = 0.95
_LEAST_EXTREMES = 10
_LEAST_BLOCK = 5
_MOST_BANDS = 30
_MOST_XI_OF_MAXIMA = 4


@refittable
def extreme_value(
    returns: Any,
    level: float = _LEVEL,
    *,
    block: int | None = None,
    variance: str = "constant",
    priors: PriorsArgument = None,
    name: str | None = None,
    **reading: Unpack[ReturnsOptions],
) -> pm.Model:
    """Model losses past a threshold as generalised Pareto, with shape `xi` and `scale`.

    Gains get a tail of their own (`gain_xi`, `gain_scale`), and a histogram lies between the two.

    Parameters
    ----------
    returns : Series or array
        One asset. A NaN is a date that was not observed.
    level : float
        The threshold is this quantile of the losses, and likewise of the gains.
    block : int, optional
        Learn the tails from the extremes of each `block` periods instead, which follow the
        generalised extreme value law with `location`, `xi` and `scale`.
    variance : {"constant", "garch", "gjr"}
        The last two first take a GARCH out, and model its standardised residuals (McNeil and Frey
        2000), so that the forecast follows today's volatility. With "constant" it is the long
        run's, and the intervals allow for clustered extremes through `storminess`.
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
    >>> model = bf.models.extreme_value(bf.datasets.sp500())
    >>> [variable.name for variable in model.free_RVs]
    ['storminess', 'scale', 'xi', 'gain_scale', 'gain_xi', 'mass']
    """
    require_choice(variance, ["constant", "garch", "gjr"], "variance")
    _check_tail_choice(level, block)
    own = [*["location"] * bool(block), "xi", "scale"]
    clustered = variance == "constant" and not block
    names = [*(side + key for side in SIDES for key in own), *["storminess"] * clustered]
    given = Priors(priors, names)
    checked, stale_zeros = without_flat_spells(check_returns(returns, **reading))
    y, filtered = checked.single("extreme_value"), variance != "constant"
    beyond = _tail_count(y.count(), level, block)
    garch = Filter.estimate(y.to_numpy(), variance == "gjr") if filtered else NO_FILTER
    sds = garch.sds(y.to_numpy())[y.notna()]
    z = (y.dropna() - garch.mu) / sds
    edges = _edges(z.to_numpy(), beyond)
    inner = np.histogram(z, edges)[0]
    shares = np.r_[(z < edges[0]).sum(), inner, (z > edges[-1]).sum()] / len(z)
    width = (edges[-1] - edges[0]) / (2 * ndtri(1 - beyond / len(z)))  # like a standard deviation

    with new_model(name) as model:
        series, band = Series.add(y, "extreme_value"), dim("band", range(len(shares)))
        knots = data("edges", edges, dim("edge", range(len(edges))))
        if filtered:
            data("garch", garch, dim("garch_parameter", Filter._fields))
            data("plausible_garch", garch.plausible(y.to_numpy(), variance == "gjr"))
        if block:
            data("returns", y.dropna(), series.date)
            data("mass", shares, band)
            _observe_maxima(given, z, block, width)
        else:
            if clustered:
                storminess = given.declare("storminess", pm.Normal.dist(0, 1), start=0.0)
                loadings = data("storm_loadings", storm_loadings(z.to_numpy(), edges))
            tails = []
            for i, (side, sign) in enumerate(SIDES.items()):
                furthest = setting((sign * (z - edges[-i])).max())
                if clustered:  # it is the sample's tail that must reach so far
                    furthest /= pm.math.exp(storminess * loadings[i, 1])
                tails += _declare_tail(given, side, width, furthest)
            # As much as one date in each band: a weak prior that leaves the shares as they are.
            mass = pm.Dirichlet("mass", setting(shares * len(shares)), dims=band)
            law = Spliced(knots, mass, tails)
            law = law.in_sample(storminess, loadings) if clustered else law
            _observe_returns(series, setting(garch.mu), setting(sds), law)
    return _FAMILIES[bool(block), filtered].describe(
        model,
        checked,
        [*given.names, "mass"],
        settings=["mass"] * bool(block),
        sampler={"target_accept": 0.85} | ({"adaptation": "low_rank"} if clustered else {}),
        zero_by_default=["storminess"],
        stale_zeros=stale_zeros,
    )


def _check_tail_choice(level: float, block: int | None) -> None:
    if not isinstance(level, Real) or not 0.5 < level < 1:
        raise InputError(f"level must be between 0.5 and 1, such as 0.95; got {level!r}.")
    if block is not None:
        require_count(block, "block", _LEAST_BLOCK)
        if level != _LEVEL:
            raise InputError("level has no effect with block=, which sets the tail; leave it out.")


def _tail_count(dates: int, level: float, block: int | None) -> int:
    """Count the values beyond each threshold. With blocks, a threshold is among their extremes."""
    count = dates // block if block else int(round(dates * (1 - level), 8))
    if count < _LEAST_EXTREMES:
        what, remedy = ("blocks", "block") if block else (f"losses past level={level:g}", "level")
        raise InputError(
            f"extreme_value needs at least {_LEAST_EXTREMES} {what}, and {dates} dates give "
            f"{count}; use more dates or a lower {remedy}."
        )
    return count - bool(block)


def _edges(z: np.ndarray, beyond: int) -> np.ndarray:
    """Cut at values of the sample, into bands that are equally wide if it is normal."""
    ordered, bands = np.sort(z), min(_MOST_BANDS, round(1.5 * len(z) ** (1 / 3)))
    reach = ndtri((beyond + 0.5) / len(z))
    ranks = ndtr(np.linspace(reach, -reach, bands + 1)) * len(z) - 0.5
    edges = np.unique(ordered[ranks.round().astype(int)])
    if len(edges) < 2 or min((z < edges[0]).sum(), (z > edges[-1]).sum()) < _LEAST_EXTREMES / 2:
        raise InputError(
            "Too many returns are exactly equal to leave a tail beyond the threshold, as under a "
            "price limit; extreme_value is for continuous returns."
        )
    return edges


def _declare_tail(
    priors: Priors, side: str, width: float, above: Tensor, below: Tensor | None = None
) -> list[Tensor]:
    """Add xi and scale, where the law covers values so far `above` and `below` its location.

    The likelihood is zero elsewhere, so that cut leaves the posterior as it is.
    """
    usual = setting(width / 2)
    default = pm.LogNormal.dist(setting(np.log(width / 2)), 1.5)
    scale = priors.declare(f"{side}scale", default, lower=0.0, start=usual, scale=usual)
    lower = -scale / pm.math.maximum(above, scale)
    upper = None if below is None else scale / pm.math.maximum(below, scale / _MOST_XI_OF_MAXIMA)
    xi = priors.declare(f"{side}xi", pm.Normal.dist(0, 0.5), lower=lower, upper=upper, start=0.1)
    return [xi, scale]


def _observe_returns(series: Series, mean: Tensor, sds: Tensor, law: Spliced) -> None:
    def logp(value: Tensor, mean: Tensor, sds: Tensor, *rest: Tensor) -> Tensor:
        law, z = Spliced(rest[0], rest[1], rest[2:]), (value - mean) / sds
        stretch = pm.math.log(sds)
        return remember(law.log_density(z) - stretch, SUM, law.total_log_density(z) - stretch.sum())

    def draw(mean: Tensor, sds: Tensor, *rest: Tensor) -> Tensor:
        law, size = Spliced(rest[0], rest[1], rest[2:]), sds.shape
        band = pm.Categorical.dist(law.mass, size=size)
        return mean + sds * law.from_bands(band, pm.Uniform.dist(size=size))

    declare(
        "returns",
        "ParetoTails",
        [mean, sds, law.edges, law.mass, *law.tails],
        logp=logp,
        draw=draw,
        dims=(series.date,),
        observed=series.observed,
    )


def _observe_maxima(priors: Priors, z: pd.Series, block: int, width: float) -> None:
    """Blocks end on the last date, and are labelled by their own last dates."""
    whole = z.iloc[len(z) % block :]
    blocks = dim(pm.modelcontext(None).name_for("block"), whole.index[block - 1 :: block])
    for (side, sign), name in zip(SIDES.items(), ("largest_loss", "largest_gain"), strict=True):
        maxima = (sign * whole.to_numpy()).reshape(-1, block).max(axis=1)
        observed, start = data(f"observed_{name}", maxima, blocks), np.quantile(maxima, np.exp(-1))
        location = priors.declare(
            f"{side}location",
            pm.Normal.dist(setting(sign * z.median()), setting(10 * width)),
            start=setting(start),
            scale=setting(width / np.sqrt(len(maxima))),
        )
        reach = setting(maxima.max()) - location, location - setting(maxima.min())
        declare(
            name,
            "ExtremeValue",
            [observed, location, *_declare_tail(priors, side, width, *reach)],
            logp=lambda value, _, *law: maximum_log_density(value, *law),
            draw=lambda like, *law: random_maximum(like.shape, *law),
            dims=(blocks,),
            observed=observed,
        )


_FAMILIES = {
    (maxima, filtered): register(
        ("block_maxima" if maxima else "extreme_value") + "_on_garch" * filtered,
        filters=filtered,
        simulate=forward.simulate,
        one_step=forward.one_step,
        volatility=forward.volatility if filtered else None,
        log_likelihood=None if maxima else forward.log_likelihood,
    )
    for maxima in (False, True)
    for filtered in (False, True)
}
