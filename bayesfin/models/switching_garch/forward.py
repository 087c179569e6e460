"""Filtering, smoothing and simulating a fitted switching GARCH."""

from collections.abc import Iterator

import numpy as np
import pytensor.tensor as pt

from bayesfin.kernels import switching as kernel
from bayesfin.kernels.graphs import evaluate
from bayesfin.models.fitted import Ahead, Fitted, Simulation
from bayesfin.models.parts.errors import ELLIPTICAL, sample
from bayesfin.models.switching_garch.packing import pack


def _tables(fit: Fitted) -> np.ndarray:
    return np.ascontiguousarray(evaluate([pack(fit.draws, ELLIPTICAL[fit.options["errors"]])])[0])


def _filtered(fit: Fitted, ahead: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each draw, give the log densities, the filter's state and the transition matrix."""
    returns = np.r_[fit.returns.to_numpy()[:, 0], np.full(ahead, np.nan)]
    values, present = np.nan_to_num(returns), np.isfinite(returns) * 1.0
    depth, transitions = (
        np.array(float(fit.options["depth"])),
        np.array(fit.draws["transition"], order="C"),
    )
    means = fit.draws.get("mu", np.zeros(fit.size))
    for mu, table, transition in zip(means, _tables(fit), transitions, strict=True):
        yield *kernel.run_filter(values - mu, table, transition, present, depth), transition


def _weighed(fit: Fitted, kind: str, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, ...]]:
    """For each draw, give the hypotheses' probabilities and variances, and a path of regimes."""
    for _, state, transition in _filtered(fit):
        smoothed, path = kernel.smooth(state, transition, rng.random(len(state)))
        column = kernel.PREDICTED if kind == "predicted" else kernel.FILTERED
        weights = smoothed if kind == "smoothed" else state[1:, :, column]
        yield weights, state[1:, :, kernel.VARIANCE], path


def log_likelihood(fit: Fitted, rng: np.random.Generator) -> np.ndarray:
    """Give each observed date's log density."""
    seen = fit.returns.notna().to_numpy()[:, 0]
    return np.array([logp[seen] for logp, _, _ in _filtered(fit)])


def one_step(fit: Fitted, rng: np.random.Generator) -> np.ndarray:
    """Give a draw of each observed date's return, given the dates before it."""
    law, seen = ELLIPTICAL[fit.options["errors"]], fit.returns.notna().to_numpy()[:, 0]
    states = np.array([state[1:][seen] for _, state, _ in _filtered(fit)])
    below = states[..., :-1, kernel.PREDICTED].cumsum(axis=-1)
    chosen = (below < rng.random((*below.shape[:2], 1))).sum(axis=-1)
    variances = np.take_along_axis(states[..., kernel.VARIANCE], chosen[..., None], axis=-1)
    powers = _tables(fit)[..., kernel.POWER]
    nu = 2 * np.take_along_axis(powers, chosen % powers.shape[1], axis=1) - 1
    z = sample(law.random(chosen.shape, *(pt.as_tensor(nu) for _ in law.names)), rng)
    return np.reshape(fit.draws.get("mu", 0.0), (-1, 1, 1)) + np.sqrt(variances) * z[..., None]


def volatility(fit: Fitted, kind: str, rng: np.random.Generator) -> np.ndarray:
    """Give each date's standard deviation: the root of the regimes' average variance."""
    return np.sqrt(
        [np.einsum("tj,tj->t", weights, h) for weights, h, _ in _weighed(fit, kind, rng)]
    )


def regimes(fit: Fitted, kind: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Give the probability of each draw, date and regime, and a path of regimes for each draw."""
    count = fit.draws["omega"].shape[1]
    results = [
        (w.reshape(len(w), -1, count).sum(axis=1), path) for w, _, path in _weighed(fit, kind, rng)
    ]
    probabilities, paths = map(np.array, zip(*results, strict=True))
    return probabilities, paths


def simulate(fit: Fitted, ahead: Ahead) -> Simulation:
    """Simulate regimes and returns after the last date."""
    law, parallel = ELLIPTICAL[fit.options["errors"]], not fit.options["depth"]
    first = np.array([state[-1].copy() for _, state, _ in _filtered(fit, ahead=1)])
    chances, variances = first[..., kernel.PREDICTED], first[..., kernel.VARIANCE]
    omega, alpha, gamma, beta, *_ = columns = np.moveaxis(_tables(fit), -1, 0)
    transition, (draws, count) = fit.draws["transition"], omega.shape
    size, draw = (ahead.repeats, draws, ahead.horizon), np.arange(draws)

    def choose(probabilities: np.ndarray) -> np.ndarray:
        return (probabilities.cumsum(-1)[..., :-1] < ahead.rng.random((*size[:2], 1))).sum(-1)

    hypothesis, states = choose(chances), np.empty(size, dtype=int)
    states[..., 0] = hypothesis % count
    for step in range(1, ahead.horizon):
        states[..., step] = choose(transition[draw, states[..., step - 1]])
    shape = [pt.as_tensor(2 * columns[kernel.POWER][draw[:, None], states] - 1) for _ in law.names]
    z, sds = sample(law.random(size, *shape), ahead.rng), np.empty(size)
    # What each regime's variance would be now.
    h = np.broadcast_to(
        variances if parallel else variances[draw, hypothesis][..., None], (*size[:2], count)
    )
    for step in range(ahead.horizon):
        now = np.take_along_axis(h, states[..., [step]], axis=-1)
        sds[..., step], shock = np.sqrt(now[..., 0]), z[..., [step]]
        h = omega + (alpha + gamma * (shock < 0)) * now * shock**2 + beta * (h if parallel else now)

    mu = fit.draws.get("mu", np.zeros(draws))[:, None]
    news = alpha + gamma / 2
    total = _summed_variance(
        chances, variances, omega, news, beta, transition, parallel, ahead.horizon
    )
    paths = (mu + sds * z)[..., None]
    drivers = {"volatility": sds, "regime": states}
    missing = ELLIPTICAL[fit.options["errors"]].missing(fit.draws)
    return Simulation(paths, ahead.horizon * mu, total[:, None, None], drivers, missing=missing)


def _summed_variance(
    chances: np.ndarray,
    variances: np.ndarray,
    omega: np.ndarray,
    news: np.ndarray,
    beta: np.ndarray,
    transition: np.ndarray,
    parallel: bool,
    horizon: int,
) -> np.ndarray:
    """Sum the expected variances exactly, by tracking E[h of regime k; the regime is j]."""
    draws, count = omega.shape
    chance = chances.reshape(draws, -1, count).sum(axis=1)[..., None]
    own = (chances * variances).reshape(draws, -1, count).sum(axis=1)[..., None]
    joint, total = chance * variances[:, None] if parallel else own, np.zeros(draws)
    for _ in range(horizon):
        total += own.sum(axis=(1, 2))
        carried = joint if parallel else own
        joint = transition.mT @ (
            omega[:, None] * chance + news[:, None] * own + beta[:, None] * carried
        )
        chance, own = transition.mT @ chance, np.diagonal(joint, axis1=1, axis2=2)[..., None]
    return total


def onwards(
    fit: Fitted, rows: np.ndarray, repeats: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """For each of these rows, give returns by repeat and draw, given the rows before it."""
    law, powers = ELLIPTICAL[fit.options["errors"]], _tables(fit)[..., kernel.POWER]
    shape = [pt.as_tensor(2 * powers - 1) for _ in law.names]
    z, uniform = (
        sample(law.random((repeats, *powers.shape), *shape), rng),
        rng.random((repeats, fit.size)),
    )
    repeat, draw = np.arange(repeats)[:, None], np.arange(fit.size)
    for states in np.stack([state[1 + rows] for _, state, _ in _filtered(fit)], axis=1):
        chosen = sum(uniform > below for below in states[:, :-1, kernel.PREDICTED].cumsum(axis=1).T)
        sds = np.sqrt(states[..., kernel.VARIANCE])[draw, chosen]
        yield fit.draws.get("mu", 0.0) + sds * z[repeat, draw, chosen % powers.shape[1]]
