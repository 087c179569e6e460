"""Filtering and simulating a fitted GARCH."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayesfin.kernels import variance as kernel
from bayesfin.kernels.graphs import evaluate
from bayesfin.models.fitted import Ahead, Fitted, Simulation
from bayesfin.models.garch.recursion import Recursion
from bayesfin.models.parts.errors import LAWS, Terms, sample
from bayesfin.models.parts.variance import FORMS, Moments

_WINSORISED_AT = 0.999


@dataclass(frozen=True)
class Run:
    """The recursion for each draw (the first axis, after any repeats) over the past and beyond."""

    sds: np.ndarray
    residuals: np.ndarray
    paths: np.ndarray
    path_sds: np.ndarray
    expected_path: np.ndarray
    expected_sds: np.ndarray
    weights: np.ndarray


def run(fit: Fitted, ahead: Ahead | None = None) -> Run:
    """Filter the observed returns, then simulate what `ahead` asks for."""
    law, form = LAWS[fit.options["errors"]], FORMS[fit.options["variance"]]
    recursion = Recursion(form, fit.options["orders"], fit.draws)
    weights, scalars = evaluate(
        recursion.weights_and_scalars(Moments.of(law, law.shape_draws(fit.draws)))
    )
    horizon, errors = 0, np.empty((0, fit.size, 0))
    if ahead:
        horizon, size = ahead.horizon, (ahead.repeats, fit.size, ahead.horizon)
        errors = sample(law.random(size, *law.shape_draws(fit.draws, axes=1)), ahead.rng)

    def regressors(key: str) -> np.ndarray | None:
        if key not in fit.tables:
            return None
        table = fit.tables[key]
        if ahead:
            coming = ahead.regressors(table.columns)
            assert ahead.exog is not None
            table = pd.concat([table, pd.DataFrame(coming, ahead.exog.index, table.columns)])
        if key == "variance_exog":
            form.require_regressors(table, "exog")
        return table.to_numpy()

    returns = np.r_[fit.returns.to_numpy()[:, 0], np.full(horizon, np.nan)]
    everywhere = np.zeros((fit.size, len(returns)))
    known = recursion.regression_mean(regressors("exog")) + everywhere
    sds, residuals, (deviations, path_sds) = kernel.run_many(
        np.nan_to_num(returns) - known,
        recursion.intercepts(regressors("variance_exog")) + everywhere,
        np.ascontiguousarray(weights),
        np.ascontiguousarray(scalars),
        np.isfinite(returns) * 1.0,
        form.code,
        np.ascontiguousarray(errors),
    )
    past = len(returns) - horizon
    paths = known[:, past:] + scalars[:, [kernel.PREMIUM]] * path_sds + deviations
    return Run(
        sds[:, :past],
        residuals[:, :past],
        paths[:-1],
        path_sds[:-1],
        paths[-1],
        path_sds[-1],
        weights,
    )


def simulate(fit: Fitted, ahead: Ahead) -> Simulation:
    """Simulate returns after the last date."""
    blocks = [_simulate(block, ahead) for block in fit.in_blocks(len(fit.returns) + ahead.horizon)]
    paths, sds, means, expected_sds, impulses = (
        np.concatenate(parts, axis=-2) for parts in zip(*blocks, strict=True)
    )
    variances, steady_sds, widening = expected_sds**2, sds, 1.0
    if FORMS[fit.options["variance"]].code != kernel.SQUARED and ahead.horizon > 1:
        # No closed form, and for a fat-tailed EGARCH no finite mean: average over the paths.
        steady_sds = np.minimum(sds, np.quantile(sds, _WINSORISED_AT, axis=(0, 1)))
        variances[:, 1:] = np.mean(steady_sds[..., 1:] ** 2, axis=0)
    if "risk_premium" in fit.draws and ahead.horizon > 1:
        # Nor has the premium on later volatility, whose moves add to the shocks' or offset them.
        premium = fit.draws["risk_premium"][:, None]
        shocks = np.sum(paths - means - premium * (sds - expected_sds), axis=-1)
        earned = np.concatenate([sds[..., :1], steady_sds[..., 1:]], axis=-1)
        average = expected_sds * earned.mean(axis=(0, 1)) / expected_sds.mean(axis=0)
        surprises = np.sum(premium * (earned - average), axis=-1)
        means = means + premium * (average - expected_sds)
        widening = np.mean((shocks + surprises) ** 2) / np.mean(shocks**2)
    # A shock acts on its own period and on those that are left after it.
    total = widening * np.sum(impulses.cumsum(axis=1)[:, ::-1] ** 2 * variances, axis=1)
    within_periods = np.sum(np.cumsum(impulses**2, axis=1)[:, ::-1] * variances, axis=1)
    correlated = "risk_premium" in fit.draws or impulses[:, 1:].any()
    return Simulation(
        paths[..., None],
        means.sum(axis=1)[:, None],
        total[:, None, None],
        {"volatility": sds},
        serial_cov=(total - within_periods)[:, None, None] if correlated else None,
        missing=LAWS[fit.options["errors"]].missing(fit.draws),
    )


def _simulate(fit: Fitted, ahead: Ahead) -> tuple[np.ndarray, ...]:
    result = run(fit, ahead)
    impulses = _impulses(result.weights, ahead.horizon)
    return result.paths, result.path_sds, result.expected_path, result.expected_sds, impulses


def _impulses(weights: np.ndarray, horizon: int) -> np.ndarray:
    """Give what a shock adds to its own return and to each later one, through the ARMA terms."""
    ar, ma = weights[..., kernel.DEVIATION], weights[..., kernel.RESIDUAL]
    impulse = np.zeros((len(weights), horizon + ar.shape[1]))
    impulse[:, 0], impulse[:, 1 : 1 + ma.shape[1]] = 1, ma
    for step in range(horizon if ar.any() else 0):
        impulse[:, step + 1 : step + 1 + ar.shape[1]] += ar * impulse[:, [step]]
    return impulse[:, :horizon]


def volatility(fit: Fitted, kind: str, rng: np.random.Generator) -> np.ndarray:
    """Give each date's standard deviation, which the dates before it settle."""
    return np.concatenate([run(block).sds for block in fit.in_blocks(len(fit.returns))])


def one_step(fit: Fitted, rng: np.random.Generator) -> np.ndarray:
    """Give a draw of each observed date's return, given the dates before it."""
    law, seen = LAWS[fit.options["errors"]], fit.returns.notna().to_numpy()[:, 0]
    result = run(fit)
    z = sample(law.random(result.sds.shape, *law.shape_draws(fit.draws, axes=1)), rng)
    return (fit.returns.to_numpy()[:, 0] - result.residuals + result.sds * z)[:, seen, None]


def log_likelihood(fit: Fitted, rng: np.random.Generator) -> np.ndarray:
    """Give each observed date's log density."""
    law, seen = LAWS[fit.options["errors"]], fit.returns.notna().to_numpy()[:, 0]

    def of(block: Fitted) -> np.ndarray:
        result = run(block)
        e, variance = (pt.as_tensor(x[:, seen]) for x in (result.residuals, result.sds**2))
        shape = law.shape_draws(block.draws, axes=1)
        return evaluate([law.log_density(Terms(), e, variance, *shape)])[0]

    return np.concatenate([of(block) for block in fit.in_blocks(len(fit.returns))])


def onwards(
    fit: Fitted, rows: np.ndarray, repeats: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """For each of these rows, give returns by repeat and draw, given the rows before it."""
    law, result = LAWS[fit.options["errors"]], run(fit)
    z = sample(law.random((repeats, fit.size, 1), *law.shape_draws(fit.draws, axes=1)), rng)[..., 0]
    ar, ma = result.weights[..., kernel.DEVIATION], result.weights[..., kernel.RESIDUAL]
    expected, lags = np.zeros((fit.size, rows[-1] + 1 + ar.shape[1])), ar.shape[1]
    for row in range(rows[-1] if ar.any() or ma.any() else 0):
        e = result.residuals[:, [row]]
        expected[:, row + 1 : row + 1 + lags] += ar * (expected[:, [row]] + e) + ma * e
    constant = fit.draws.get("mu", fit.draws.get("intercept", 0.0))
    z = z + fit.draws.get("risk_premium", 0.0)
    return (constant + expected[:, row] + result.sds[:, row] * z for row in rows)
