"""Filtering, smoothing and simulating a fitted stochastic volatility, from its parameters alone."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from bayesfin.errors import InputError
from bayesfin.kernels import lattice
from bayesfin.models.fitted import Ahead, Fitted, Simulation
from bayesfin.models.parts.building import Tensor
from bayesfin.models.parts.errors import ELLIPTICAL, sample

# In the order of the kernel's law, each with the value that switches it off.
_LAW = {
    **dict.fromkeys(("level", "phi", "sigma", "rho"), 0.0),
    "nu": np.inf,
    **dict.fromkeys(("jump_probability", "jump_mean", "jump_sd"), 0.0),
}
_KINDS = {
    "predicted": lattice.PREDICTED,
    "filtered": lattice.FILTERED,
    "smoothed": lattice.SMOOTHED,
}
_MULTIPLIER_NODES = 9
_LEAST_SIGMA = 1e-8
# The filter forgets its start by a factor of e in about 1 / (1 - |phi| + sigma / 2) observed dates.
_FORGOTTEN_AFTER = 25


def jump(size: Any, chance: Tensor, mean: Tensor, sd: Tensor) -> Tensor:
    """Give a graph of jumps, less their mean so that `mu` stays the mean return."""
    happens = pm.Uniform.dist(size=size) < chance
    return happens * pm.Normal.dist(mean, sd, size=size) - chance * mean


def _laws(fit: Fitted) -> np.ndarray:
    laws = np.column_stack(
        [fit.draws.get(name, np.full(fit.size, off)) for name, off in _LAW.items()]
    )
    laws[:, lattice.SIGMA] = np.maximum(laws[:, lattice.SIGMA], _LEAST_SIGMA)
    return laws


def _filtered(
    fit: Fitted, kind: int, rng: np.random.Generator, *, recent: bool = False
) -> Iterator[tuple[np.ndarray, ...]]:
    returns = fit.returns.to_numpy()[:, 0]
    seen = np.flatnonzero(np.isfinite(returns))
    for law, mu in zip(_laws(fit), fit.draws.get("mu", np.zeros(fit.size)), strict=True):
        needed = _FORGOTTEN_AFTER / (1 - abs(law[lattice.PHI]) + min(law[lattice.SIGMA], 1) / 2)
        first = seen[-int(needed)] if recent and needed < len(seen) else 0
        uniforms = rng.random(0 if kind == lattice.NO_PATH else len(returns) + 1)
        yield lattice.filter_lattice(returns[first:] - mu, law, _multipliers(law), kind, uniforms)


def _multipliers(law: np.ndarray) -> np.ndarray:
    """Give nodes and weights for a t error's variance multiplier on a date with a jump."""
    nu = law[lattice.NU]
    if np.isinf(nu) or not law[lattice.JUMP_PROBABILITY]:
        return np.ones((2, 1))
    normal, weights = special.roots_hermitenorm(_MULTIPLIER_NODES)
    gamma = special.gammaincinv(nu / 2, special.ndtr(normal))
    return np.array([(nu / 2 - 1) / gamma, weights / weights.sum()])


def _jump_variance(fit: Fitted) -> np.ndarray:
    chance, mean, sd = _laws(fit)[:, lattice.JUMP_PROBABILITY :].T
    return (chance * (sd**2 + (1 - chance) * mean**2))[:, None]


def log_likelihood(fit: Fitted, rng: np.random.Generator) -> np.ndarray:
    """Give each observed date's log density given the past, with the path integrated out."""
    seen = fit.returns.notna().to_numpy()[:, 0]
    return np.array([result[0][seen] for result in _filtered(fit, lattice.NO_PATH, rng)])


def one_step(fit: Fitted, rng: np.random.Generator) -> np.ndarray:
    """Give a draw of each observed date's return, given the dates before it."""
    seen = fit.returns.notna().to_numpy()[:, 0]
    h = np.array([result[1][seen] for result in _filtered(fit, lattice.PREDICTED, rng)])
    return _returns(fit, np.exp(h / 2) * rng.standard_normal(h.shape), rng)


def _returns(fit: Fitted, normal_parts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add the mean, fat tails and jumps to an array that ends in draws by dates."""
    law, size = ELLIPTICAL[fit.options["errors"]], normal_parts.shape
    paths = pt.as_tensor(normal_parts) * law.factor(size, *law.shape_draws(fit.draws, 1))
    if "jump_probability" in fit.draws:
        paths += jump(size, *(x[:, None] for x in _laws(fit)[:, lattice.JUMP_PROBABILITY :].T))
    return (np.reshape(fit.draws.get("mu", 0.0), (-1, 1)) + sample(paths, rng))[..., None]


def volatility(fit: Fitted, kind: str, rng: np.random.Generator) -> np.ndarray:
    """Give a draw of each date's standard deviation, jumps included, for each posterior draw."""
    h = np.array([result[1] for result in _filtered(fit, _KINDS[kind], rng)])
    return np.sqrt(np.exp(h) + _jump_variance(fit))


def jumps(fit: Fitted, kind: str, rng: np.random.Generator) -> np.ndarray:
    """Give each date's probability of a jump, for each posterior draw."""
    if "jump_probability" not in fit.draws:
        raise InputError("This model has no jumps; fit it with jumps=True.")
    return np.array([result[2] for result in _filtered(fit, _KINDS[kind], rng)])


def simulate(fit: Fitted, ahead: Ahead) -> Simulation:
    """Simulate log variances and returns after the last date."""
    rng, steps = ahead.rng, np.arange(ahead.horizon)
    level, phi, sigma, rho, *_ = _laws(fit).T
    size = ahead.repeats, fit.size, ahead.horizon
    h, variance = np.empty(size), np.empty(size[1:])
    for i, (*_, points, weights) in enumerate(_filtered(fit, lattice.NO_PATH, rng, recent=True)):
        chosen = np.searchsorted(weights.cumsum()[:-1], rng.random(ahead.repeats))
        h[:, i, 0] = points[chosen]
        variance[i] = np.exp(np.outer(phi[i] ** steps, points - level[i])) @ weights
    added = (sigma**2 / (1 - phi**2))[:, None] * (1 - phi[:, None] ** (2 * steps))
    variance = variance * np.exp(level[:, None] + added / 2) + _jump_variance(fit)

    normal = rng.standard_normal(size)
    for step in steps[:-1]:
        u = rho * normal[..., step] + np.sqrt(1 - rho**2) * rng.standard_normal(size[:2])
        h[..., step + 1] = level + phi * (h[..., step] - level) + sigma * u
    mu = fit.draws.get("mu", np.zeros(fit.size))[:, None]
    paths = _returns(fit, np.exp(h / 2) * normal, rng)
    sds = np.sqrt(np.exp(h) + _jump_variance(fit))
    total = variance.sum(axis=1)[:, None, None]
    missing = ELLIPTICAL[fit.options["errors"]].missing(fit.draws)
    return Simulation(paths, ahead.horizon * mu, total, {"volatility": sds}, missing=missing)


def onwards(
    fit: Fitted, rows: np.ndarray, repeats: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """For each of these rows, give returns by repeat and draw, given the rows before it."""
    law, size = ELLIPTICAL[fit.options["errors"]], (repeats, fit.size)
    z = sample(law.random(size, *law.shape_draws(fit.draws)), rng)
    rest = _returns(fit, np.zeros((*size, 1)), rng)[..., 0, 0]
    returns, means = fit.returns.to_numpy()[:, 0], fit.draws.get("mu", np.zeros(fit.size))
    # A generator for each draw, so that the number of later dates changes no earlier one.
    uniforms = (own.random(len(returns) + 1) for own in rng.spawn(fit.size))
    paths = [
        lattice.filter_lattice(returns - mu, row, _multipliers(row), lattice.PREDICTED, u)[1][rows]
        for row, mu, u in zip(_laws(fit), means, uniforms, strict=True)
    ]
    return (rest + z * np.exp(h / 2) for h in np.column_stack(paths))
