"""Checks within Monte Carlo error, and ways to look at a model without compiling it."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pytensor.compile import Mode
from pytensor.graph import graph_replace

import bayesfin as bf
from bayesfin.inference.trace import as_fitted
from bayesfin.kernels.graphs import evaluate
from bayesfin.kernels.shortcuts import take_shortcuts

# A correct value fails one comparison in 150,000.
STANDARD_ERRORS = 4.5
UNCOMPILED = {"mode": "FAST_COMPILE"}


def mcse(draws):
    """The Monte Carlo error of the mean of each entry of a (chain, draw, ...) array."""
    draws = np.asarray(draws, dtype=float)
    flat = draws.reshape(*draws.shape[:2], -1)
    errors = [
        flat[..., i].std() / az.ess(_standard(flat[..., i]), method="mean") ** 0.5
        for i in range(flat.shape[-1])
    ]
    return np.reshape(errors, draws.shape[2:])


def _standard(x):
    return (x - x.mean()) / (x.std() or 1)


def assert_mean(draws, expected, expected_error=0.0):
    """The mean of (chain, draw, ...) draws is `expected`, which may have an error of its own."""
    gap = np.abs(np.asarray(draws).mean(axis=(0, 1)) - np.asarray(expected))
    error = np.hypot(mcse(draws), expected_error)
    assert np.all(gap <= STANDARD_ERRORS * error + 1e-12 * np.abs(expected)), (
        f"{np.max(gap / error):.1f} standard errors from {expected}"
    )


def assert_same_mean(draws, other):
    assert_mean(draws, np.asarray(other).mean(axis=(0, 1)), mcse(other))


def assert_moments_of_draws(predictive):
    """Means and variances are the draws': of each asset, of all together, and of a spread."""
    count = len(predictive.assets)
    books = np.column_stack([np.eye(count), np.ones(count), np.resize([1.0, -1.0], count)])
    deviations = (predictive.draws - predictive.mean).to_numpy()[None] @ books
    assert_mean(deviations, 0)
    assert_mean(deviations**2, np.diag(books.T @ predictive.cov.to_numpy() @ books))


def simulated(point, horizon, repeats):
    """A model's own paths and moments of the sum of returns, before any compounding."""
    fit = as_fitted(point)
    return fit.family.ability("simulate")(fit, bf.Ahead(horizon, repeats, np.random.default_rng(1)))


def at(model, outputs, **values):
    """Evaluate model variables with the free ones set to these values, on their own scale."""
    return evaluate(_given(model, outputs, values))


def _given(model, outputs, values):
    given = {model[name]: _constant(model[name], value) for name, value in values.items()}
    return graph_replace(list(outputs), given, strict=False)


def _constant(like, value):
    return like.type.filter_variable(pt.as_tensor(np.asarray(value, dtype=like.dtype)))


def log_density(model, name, *, total=False, **values):
    """A variable's log density by PyMC, with no Jacobian; `total` takes the sampler's route."""
    variable = model[name]
    value = model.rvs_to_values[variable] if variable in model.observed_RVs else values[name]
    density = pm.logp(variable, value, warn_rvs=False)
    others = {key: value for key, value in values.items() if key != name}
    (density,) = _given(model, [density], others)
    return evaluate(take_shortcuts([density.sum()]) if total else [density])[0]


def uncompiled(model, outputs):
    """A function from an unconstrained point, as a dict, to `outputs`."""
    function = pytensor.function(
        model.value_vars, outputs, mode=Mode("py", None), on_unused_input="ignore"
    )
    return lambda point: function(*(point[value.name] for value in model.value_vars))


def jittered_point(model, seed=0, size=0.3):
    """An unconstrained point near the start."""
    start = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies={},
        return_transformed=True,
    )
    rng = np.random.default_rng(seed)
    return {
        value.name: x + rng.uniform(-size, size, np.shape(x)) if x.dtype.kind == "f" else x
        for value, x in zip(model.value_vars, map(np.asarray, evaluate(start)), strict=True)
    }


def assert_recovers(idata, truth):
    """The fit is good, and no true value is further out than one in a thousand draws."""
    assert bf.verdict(idata).status == "good"
    for name, value in truth.items():
        low, high = idata.posterior[name].quantile([0.001, 0.999], ["chain", "draw"])
        assert np.all((low <= np.array(value)) & (np.array(value) <= high)), name


def assert_jacobian(model, variables=None, step=1e-6):
    """The transforms' log Jacobian equals the one from finite differences."""
    variables = variables or model.free_RVs
    values = pt.concatenate([x.ravel() for x in model.replace_rvs_by_values(variables)])
    stated = model.logp(variables) - model.logp(variables, jacobian=False)
    function, point = uncompiled(model, [values]), jittered_point(model)
    columns = []
    for name in (model.rvs_to_values[variable].name for variable in variables):
        for nudge in step * np.eye(np.size(point[name])):
            up, down = (
                point | {name: point[name] + x.reshape(np.shape(point[name]))}
                for x in (nudge, -nudge)
            )
            columns.append((function(up)[0] - function(down)[0]) / (2 * step))
    found = np.linalg.slogdet(columns)[1]
    np.testing.assert_allclose(uncompiled(model, [stated])(point)[0], found, atol=1e-5)


def assert_gradient(model, step=1e-6):
    """The gradient that the sampler gets equals the one from finite differences."""
    (logp,) = take_shortcuts([model.logp()])
    point, rng = jittered_point(model), np.random.default_rng(0)
    slopes = uncompiled(model, pytensor.grad(logp, model.value_vars))(point)
    density = uncompiled(model, [logp])
    for (name, x), slope in zip(point.items(), slopes, strict=True):
        way = rng.standard_normal(np.shape(x))
        up, down = (density(point | {name: x + s * way})[0] for s in (step, -step))
        np.testing.assert_allclose(np.sum(slope * way), (up - down) / (2 * step), 1e-4, 1e-4)


def without_spans(returns):
    """Blank each return that follows a gap, as the models do; a listing's first one stays."""
    table = pd.DataFrame(returns)
    gaps = table.isna() & table.notna().cummax()
    spans = gaps.shift(fill_value=False).to_numpy().reshape(np.shape(returns))
    return returns * np.where(spans, np.nan, 1)
