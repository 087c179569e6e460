"""Simulating from fitted tails."""

import numpy as np
import pytensor.tensor as pt

from bayesfin.errors import InputError
from bayesfin.kernels.graphs import evaluate
from bayesfin.models.extreme_value.filtering import NO_FILTER, Filter, filtered_sds, paths
from bayesfin.models.extreme_value.laws import SIDES, Spliced
from bayesfin.models.extreme_value.tails import Tail
from bayesfin.models.fitted import Ahead, Fitted, Simulation

# A moment is refused once the usual 90% interval of xi reaches where it does not exist.
_MOST_DOUBT = 0.05
_MOMENTS = [("mean", "mean", 1), ("cov", "variance", 2), ("coskewness", "skewness", 3)]
_SHORTFALLS = ("expected_shortfall", "short_shortfall")
_COPIES = 10
_REMEMBERED = 10_000  # dates, after which a filter has forgotten its start


def _filter(fit: Fitted) -> Filter:
    return Filter(*fit.constants["garch"]) if "garch" in fit.constants else NO_FILTER


def _filters(fit: Fitted) -> np.ndarray:
    """Give the plausible filters; at given parameters, the estimate alone."""
    uncertain = any(np.ptp(values, axis=0).any() for values in fit.draws.values())
    plausible = fit.constants.get("plausible_garch") if uncertain else None
    return np.array([_filter(fit)]) if plausible is None else plausible


def _history(fit: Fitted) -> np.ndarray:
    return fit.returns.to_numpy()[:, 0]


def _tails(fit: Fitted) -> list[Tail]:
    """Give the tail of losses, and then that of gains."""
    tails = []
    for (side, sign), end in zip(SIDES.items(), (0, -1), strict=True):
        edge = fit.constants["edges"][end]
        xi, scale = fit.draws[f"{side}xi"], fit.draws[f"{side}scale"]
        if f"{side}location" in fit.draws:
            scale = scale + xi * (sign * edge - fit.draws[f"{side}location"])
        tails.append(Tail(edge, sign, fit.draws["mass"][:, end], xi, scale))
    return tails


def _law(fit: Fitted) -> Spliced:
    shapes = [x for tail in _tails(fit) for x in (tail.xi, tail.scale)]
    mass, *tails = (pt.as_tensor(x[:, None]) for x in (fit.draws["mass"], *shapes))
    return Spliced(pt.as_tensor(fit.constants["edges"]), mass, tails)


def _law_of_sample(fit: Fitted) -> Spliced:
    if "storminess" not in fit.draws:
        return _law(fit)
    shift = fit.draws["storminess"][:, None], fit.constants["storm_loadings"]
    return _law(fit).in_sample(*map(pt.as_tensor, shift))


def _residuals(fit: Fitted, count: int, rng: np.random.Generator) -> np.ndarray:
    """Give so many for each posterior draw."""

    def of(block: Fitted) -> np.ndarray:
        which, within = rng.random((2, block.size, count))
        band = sum(which > total[:, None] for total in block.draws["mass"].cumsum(axis=1).T[:-1])
        return evaluate([_law(block).from_bands(pt.as_tensor(band), pt.as_tensor(within))])[0]

    return np.concatenate([of(block) for block in fit.in_blocks(_COPIES * count)])


def _residual_moments(fit: Fitted, tails: list[Tail]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give E z, E z^2 and E[z^2; z < 0] for each draw."""
    edges = fit.constants["edges"]
    inner, widths = fit.draws["mass"][:, 1:-1], np.diff(edges)
    moments = np.array(
        [
            inner @ (np.diff(edges**2) / widths / 2),
            inner @ (np.diff(edges**3) / widths / 3),
            inner @ (np.diff(np.minimum(edges, 0) ** 3) / widths / 3),
        ]
    )
    first, second, downside = moments + sum(tail.moments() for tail in tails)
    return first, second, downside


def _missing(fit: Fitted) -> dict[str, str]:
    reasons: dict[str, str] = {}
    for side, tail, shortfall in zip(SIDES, ("losses", "gains"), _SHORTFALLS, strict=True):
        for quantity, moment, order in [(shortfall, "mean", 1), *_MOMENTS]:
            if (share := np.mean(fit.draws[f"{side}xi"] >= 1 / order)) > _MOST_DOUBT:
                reasons.setdefault(
                    quantity,
                    f"the tail of {tail} has no {moment} where {side}xi is {1 / order:.2g} or "
                    f"more, as it is in {share:.0%} of the draws; use value_at_risk, more data, or "
                    "a prior that rules that out",
                )
    if fit.convention.kind == "log" and np.mean(fit.draws["gain_xi"] > 0) > _MOST_DOUBT:
        reasons["short_shortfall"] = (
            "a Pareto tail of log gains leaves the simple gain no mean; use value_at_risk, or fit "
            "simple returns"
        )
    return reasons


def simulate(fit: Fitted, ahead: Ahead) -> Simulation:
    """Simulate returns after the last date."""
    filters, shape = _filters(fit), (fit.size, ahead.repeats, ahead.horizon)
    z = _residuals(fit, ahead.repeats * ahead.horizon, ahead.rng).reshape(-1, ahead.horizon)
    for tail in (tails := _tails(fit)):
        tail.even_out(z)
    past = _history(fit)[-_REMEMBERED:]
    returns, sds = (x.reshape(shape).swapaxes(0, 1) for x in paths(filters, past, z))
    mu, omega, alpha, gamma, beta, _ = filters.T
    first, second, downside = _residual_moments(fit, tails)
    h, (mean, variance) = (
        filtered_sds(filters, np.r_[past, np.nan])[:, -1] ** 2,
        np.zeros((2, fit.size)),
    )
    # A draw's own persistence may be far over 1, and its powers would swamp the other draws.
    persistence = alpha * second.mean() + gamma * downside.mean() + beta
    for _ in range(ahead.horizon):
        shift = first * np.sqrt(h).mean()
        mean, variance = mean + mu[0] + shift, variance + second * h.mean() - shift**2
        h = omega + persistence * h
    return Simulation(
        returns[..., None],
        mean[:, None],
        variance[:, None, None],
        {"volatility": sds * np.sqrt(second - first**2)[:, None]} if fit.family.filters else {},
        missing=_missing(fit),
    )


def volatility(fit: Fitted, kind: str, rng: np.random.Generator) -> np.ndarray:
    """Give each date's standard deviation: the filter's times that of the residuals."""
    if reason := _missing(fit).get("cov"):
        raise InputError(f"This model has no volatility: {reason}.")
    first, second, _ = _residual_moments(fit, _tails(fit))
    sds = filtered_sds(_filters(fit), _history(fit))
    return np.sqrt(second - first**2)[:, None] * sds[np.arange(fit.size) % len(sds)]


def _observed(fit: Fitted) -> tuple[np.ndarray, float, np.ndarray]:
    """Give the observed returns, and the filter's mean and scale for them."""
    garch, returns = _filter(fit), _history(fit)
    seen = np.isfinite(returns)
    return returns[seen], garch.mu, garch.sds(returns)[seen]


def one_step(fit: Fitted, rng: np.random.Generator) -> np.ndarray:
    """Give a draw of each observed date's return, given the dates before it."""
    _, mean, sds = _observed(fit)
    return (mean + sds * _residuals(fit, len(sds), rng))[..., None]


def log_likelihood(fit: Fitted, rng: np.random.Generator) -> np.ndarray:
    """Give each observed date's log density."""
    returns, mean, sds = _observed(fit)
    z, blocks = pt.as_tensor((returns - mean) / sds), fit.in_blocks(len(sds))
    densities = [evaluate([_law_of_sample(block).log_density(z)])[0] for block in blocks]
    return np.concatenate(densities) - np.log(sds)
