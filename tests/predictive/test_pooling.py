from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

from bayesfin.errors import InputError
from bayesfin.predictive import (
    ConditionalMoments,
    Predictive,
    View,
    copula_pooling,
    entropy_pooling,
)

NAMES = ["a", "b", "c"]
MEAN = pd.Series([0.04, 0.05, 0.07], NAMES)
COV = pd.DataFrame([[4, 2, 1], [2, 5, 2], [1, 2, 6]], NAMES, NAMES) / 400
NORMAL = Predictive.from_moments(MEAN, COV, excess=True)
PICKS = np.array([[1, 0, -1], [0.5, 0.5, 0]])
POOLINGS = pytest.mark.parametrize("pool", [entropy_pooling, copula_pooling])


def forecast(count=20_000):
    """Skewed three-month returns with their paths."""
    shocks = (2 - np.random.default_rng(0).gamma(2, size=(count, 3, 3))) / np.sqrt(2)
    steps = MEAN.to_numpy() / 12 + shocks @ np.linalg.cholesky(COV / 12).T
    draws = pd.DataFrame((1 + steps).prod(axis=1) - 1, columns=NAMES)
    paths = xr.DataArray(steps, dims=("draw", "step", "asset"))
    return Predictive.from_draws(draws, 12, excess=True).replace(paths=paths, horizon=3)


@pytest.mark.parametrize("per_year", [1, 12, 252])
def test_entropy_pooling_of_a_normal_gives_the_black_litterman_mean(per_year):
    tau = 0.05
    means = Predictive.from_moments(MEAN, COV * tau).draws.to_numpy() / per_year
    posterior = ConditionalMoments(means, np.tile(COV / per_year, (len(means), 1, 1)))
    p = Predictive.from_moments(MEAN / per_year, COV / per_year, per_year, excess=True)
    views = [View({"c": -1, "a": 1}, 0.02, sd=0.01), View(["a", "b"], 0.08, confidence=0.25)]
    noise = np.diag([0.01**2, 3 * tau * PICKS[1] @ COV @ PICKS[1]])
    prior, seen = np.linalg.inv(tau * COV), PICKS.T @ np.linalg.inv(noise)
    expected = np.linalg.solve(prior + seen @ PICKS, prior @ MEAN + seen @ [0.02, 0.08])
    pooled = entropy_pooling(p.replace(conditional=posterior), views)
    np.testing.assert_allclose(pooled.mean * per_year, expected)
    np.testing.assert_allclose(pooled.draws.mean(), pooled.mean)


def test_entropy_pooling_against_the_primal_problem():
    p = forecast(60)
    draws = p.draws.to_numpy()
    chance = cp.Variable(60)
    views = [chance.sum() == 1, PICKS @ draws.T @ chance == np.array([0.02, 0.12]) / 4]
    cp.Problem(cp.Maximize(cp.entr(chance).sum()), views).solve(cp.SCS, eps=1e-10)
    pooled = entropy_pooling(p, [View({"a": 1, "c": -1}, 0.02), View(["a", "b"], 0.12)])
    np.testing.assert_allclose(pooled.mean, chance.value @ draws, atol=1e-8)
    expected = np.cov(draws.T, aweights=chance.value, ddof=0) * 60 / 59
    np.testing.assert_allclose(pooled.cov, expected, atol=1e-8)
    shares = pooled.draws["a"].value_counts(normalize=True)[draws[:, 0]]
    np.testing.assert_allclose(shares, chance.value, atol=1 / len(pooled.draws))


def test_copula_pooling_gives_the_mixture_and_keeps_the_ranks():
    pooled = copula_pooling(NORMAL, View("a", -0.3, confidence=0.2))
    prior, view = stats.norm(0.04, 0.1), stats.norm(-0.3, 0.1)
    test = stats.kstest(pooled.draws["a"], lambda x: 0.8 * prior.cdf(x) + 0.2 * view.cdf(x))
    assert test.pvalue > 0.001
    assert stats.spearmanr(pooled.draws["a"], NORMAL.draws["a"]).statistic == pytest.approx(1)
    np.testing.assert_allclose(pooled.mean, MEAN - 0.2 * 0.34 * COV["a"] / 0.01)
    assert pooled.cov.loc["a", "a"] == pytest.approx(0.01 + 0.2 * 0.8 * 0.34**2, rel=1e-5)


@POOLINGS
def test_views_move_draws_paths_and_moments_alike(pool):
    p = forecast()
    pooled = pool(p, View("b", -0.15, confidence=0.75))
    assert pooled.mean["b"] == pytest.approx(0.25 * p.mean["b"] - 0.75 * 0.15 / 4)
    error = np.sqrt(np.diag(pooled.cov) / len(pooled.draws))
    assert (np.abs(pooled.draws.mean() - pooled.mean) < 4 * error).all()
    # Four standard errors of a variance, at a kurtosis of 4.
    allowed = 4 * np.sqrt(3 / len(pooled.draws)) * pooled.cov.max(axis=None)
    np.testing.assert_allclose(pooled.draws.cov(), pooled.cov, rtol=0, atol=allowed)
    np.testing.assert_allclose((1 + pooled.paths).prod("step") - 1, pooled.draws, atol=1e-12)
    held = {"a": 0, "b": 1, "c": 0}
    assert pooled.value_at_risk(0.99, held) > p.value_at_risk(0.99, held) + 0.03


@POOLINGS
def test_a_view_that_agrees_leaves_exact_moments_alone(pool):
    p = forecast(2000).replace(mean=MEAN / 4, cov=COV / 4)
    for view in (View("a", 0.04), View("a", 0.5, confidence=0)):
        pooled = pool(p, view)
        np.testing.assert_allclose(pooled.mean, p.mean)
        np.testing.assert_allclose(pooled.cov, p.cov)


@POOLINGS
def test_an_absolute_view_is_on_the_excess_return(pool):
    total = NORMAL.replace(excess=False)
    assert pool(total, View("a", 0.03), risk_free=0.02).mean["a"] == pytest.approx(0.05)
    assert pool(total, View({"a": 1, "b": -1}, 0.03)).mean @ [1, -1, 0] == pytest.approx(0.03)
    with pytest.raises(InputError, match="needs the risk-free rate"):
        pool(total, View("a", 0.03))
    with pytest.raises(InputError, match="already taken off"):
        pool(NORMAL, View("a", 0.03), risk_free=0.02)


@POOLINGS
def test_the_order_of_assets_changes_nothing(pool):
    p, views = forecast(2000), [View("a", 0.1, confidence=0.5), View({"b": 1, "c": -1}, 0.03)]
    one, other = pool(p, views), pool(p.replace(mean=p.mean[::-1]), views[::-1])
    np.testing.assert_allclose(other.cov.loc[NAMES, NAMES], one.cov)
    np.testing.assert_allclose(other.draws[NAMES], one.draws, atol=1e-10)


@pytest.mark.parametrize(
    ("pool", "views", "message"),
    [
        (entropy_pooling, View("z", 0.1), "unknown name 'z'"),
        (entropy_pooling, [View("a", 0.1), View("a", 0.2)], "contradict"),
        (entropy_pooling, View("a", 0.9), "out of reach: its draws range from"),
        (entropy_pooling, View("a", 0.4), "rest on about"),
        (entropy_pooling, [View("a", 0.4), View("b", -0.6)], "together"),
        (entropy_pooling, View("a", 0.1, sd=0.02), "confidence= instead"),
        (entropy_pooling, {"a": 0.1}, "must be a View"),
        (copula_pooling, [View("a", 0.1), View("a", 0.1)], "mix of the others"),
    ],
)
def test_impossible_views_are_refused(pool, views, message):
    with pytest.raises(InputError, match=message):
        pool(forecast(2000), views)


@pytest.mark.parametrize(
    ("options", "variance"),
    [
        ({}, 0.002),
        ({"sd": 0.03}, 0.03**2),
        ({"confidence": 0.2}, 0.008),
        ({"confidence": 1}, 0),
        ({"confidence": 0}, np.inf),
        ({"interval": (0.03, 0.07)}, (0.02 / 1.959964) ** 2),
        ({"interval": [0.03, 0.07], "prob": 0.8}, (0.02 / 1.281552) ** 2),
    ],
)
def test_a_view_states_its_error(options, variance):
    view = View("a", 0.05, **options)
    assert view.error_variance(0.002) == pytest.approx(variance)
    assert replace(view) == view


@pytest.mark.parametrize(
    ("assets", "value", "options", "message"),
    [
        ("a", 5, {}, "write 5% as 0.05"),
        ("a", 0.05, {"sd": 0.01, "confidence": 0.5}, "only one"),
        ("a", 0.05, {"confidence": 60}, "from 0 to 1"),
        ("a", 0.05, {"sd": -0.01}, "at least 0"),
        ("a", 0.05, {"interval": (0.04, 0.09)}, "centred"),
        ("a", 0.05, {"interval": 0.02}, "a pair"),
        ("a", 0.05, {"prob": 0.9}, "no effect"),
        (["a", "a"], 0.05, {}, "repeats"),
        ({"a": 0}, 0.05, {}, "at least one asset"),
        ({"a": np.nan}, 0.05, {}, "finite"),
    ],
)
def test_a_bad_view_is_refused(assets, value, options, message):
    with pytest.raises(InputError, match=message):
        View(assets, value, **options)
