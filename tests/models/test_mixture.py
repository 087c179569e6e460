import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import bayesfin as bf
from tests.helpers import (
    STANDARD_ERRORS,
    UNCOMPILED,
    assert_gradient,
    assert_jacobian,
    assert_recovers,
    log_density,
)

RETURNS = bf.datasets.sp500()[-2000:]
TWO = {"weight": [0.8, 0.2], "mu": [0.001, -0.003], "sigma": [0.006, 0.02]}
THREE = {"weight": [0.5, 0.4, 0.1], "mu": [0.001, 0, -0.01], "sigma": [0.003, 0.01, 0.04]}


def fit(model):
    return bf.fit(model, random_seed=1, progress=False)


@pytest.mark.parametrize("point", [TWO, THREE])
def test_likelihood_is_scipys_even_at_a_crash(point):
    returns = RETURNS.copy()
    returns.iloc[5] = 1.3
    model = bf.models.mixture(returns, len(point["mu"]))
    each = stats.norm.logpdf(returns.to_numpy()[:, None], point["mu"], point["sigma"])
    expected = special.logsumexp(each, b=point["weight"], axis=1)
    np.testing.assert_allclose(log_density(model, "returns", **point), expected)
    assert log_density(model, "returns", total=True, **point) == pytest.approx(expected.sum())


@pytest.mark.slow
def test_gradient_and_jacobian():
    model = bf.models.mixture(RETURNS[-100:], 3)
    assert_gradient(model)
    assert_jacobian(model, [model["sigma"]])


def test_forecast_has_the_mixtures_volatility_and_quantiles():
    point = {"weight": [0.5, 0.5], "mu": [0, 0], "sigma": [0.01, 0.03]}
    model = bf.models.mixture(RETURNS)
    assert bf.forecast(bf.at_parameters(model, point)).cov.iloc[0, 0] == pytest.approx(0.0005)
    predictive = bf.forecast(bf.at_parameters(model, TWO), random_seed=1)
    share = stats.norm.cdf(-predictive.value_at_risk(0.99), TWO["mu"], TWO["sigma"]) @ TWO["weight"]
    assert abs(share - 0.01) < STANDARD_ERRORS * (0.01 * 0.99 / len(predictive.draws)) ** 0.5


def test_prior_draws_are_ordered_and_never_collapsed():
    model = bf.models.mixture(RETURNS, 8)
    sigma = pm.draw(model["sigma"], 20, random_seed=1, **UNCOMPILED)
    assert (np.diff(sigma) > 0).all()
    assert sigma.min() > 0.1 * stats.iqr(RETURNS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"components": 1}, "components"),
        ({"priors": {"weight": [0.5, 0.6]}}, "sum to 1"),
        ({"priors": {"weight": pm.Beta.dist(2, 2)}}, "Dirichlet"),
        ({"priors": {"sigma": [0, 0.01]}}, "positive"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(bf.InputError, match=message):
        bf.models.mixture(RETURNS, **options)


@pytest.mark.slow
@pytest.mark.parametrize("truth", [TWO, THREE])
def test_recovers_simulated_parameters(truth):
    rng = np.random.default_rng(1)
    chosen = rng.choice(len(truth["mu"]), 3000, p=truth["weight"])
    returns = pd.Series(rng.normal(np.take(truth["mu"], chosen), np.take(truth["sigma"], chosen)))
    assert_recovers(fit(bf.models.mixture(returns, len(truth["mu"]))), truth)


@pytest.mark.slow
@pytest.mark.parametrize("components", [2, 3])
@pytest.mark.parametrize("zeros", [0, 0.045, 0.3])
@pytest.mark.filterwarnings("ignore:.*stale prices")
def test_real_data_gives_one_labelling_and_zeros_collapse_nothing(components, zeros):
    returns = RETURNS.mask(np.random.default_rng(0).permutation(2000) < 2000 * zeros, 0.0)
    idata = fit(bf.models.mixture(returns, components))
    assert bf.verdict(idata).status == "good"
    assert (idata.posterior["sigma"].diff("component") > 0).all()
    assert idata.posterior["sigma"].min() > 0.0005
    assert idata.posterior["volatility"].mean() == pytest.approx(RETURNS.std(), rel=0.05)
