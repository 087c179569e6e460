import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesfin as bf
from tests.helpers import STANDARD_ERRORS


def fit(model, **options):
    return bf.fit(model, method="laplace", random_seed=1, progress=False, **options)


def assert_within_error(idata, draws, expected):
    error = np.std(draws, axis=(0, 1)) / bf.verdict(idata).ess_bulk ** 0.5
    assert np.all(np.abs(np.mean(draws, axis=(0, 1)) - expected) < STANDARD_ERRORS * error)


def test_resampling_corrects_a_skewed_posterior():
    """With no Jacobian the mean would be 8/60, and with no resampling 0.150."""
    idata, law = fit(bf.models.binomial([3, 5], 30), draws=10_000), stats.beta(9, 53)
    draws = idata.posterior["p"].to_numpy()
    assert_within_error(idata, draws, law.mean())
    assert_within_error(idata, (draws - law.mean()) ** 2, law.var())
    assert bf.verdict(idata).pareto_k < 0.7


def test_a_far_from_normal_posterior_is_reported():
    """Each of 100 variances rests on 4 dates, so each has a long tail."""
    rng = np.random.default_rng(0)
    returns, market = rng.normal(0, 0.05, (4, 100)), rng.normal(0, 0.05, 4)
    with pytest.warns(bf.ConvergenceWarning, match="far from normal"):
        idata = fit(bf.models.hierarchical_betas(returns, market))
    assert "Pareto k" in repr(bf.verdict(idata))


@pytest.mark.slow
def test_a_normal_posterior_of_any_scale():
    mean, sd = np.array([1e-5, 3e4, -2]), np.array([1e-7, 1e4, 1])
    with pm.Model() as model:
        x = pm.Normal("x", mean, sd, initval=np.zeros(3))
        pm.Deterministic("twice", 2 * x)
    idata = fit(model)
    white = (idata.posterior["twice"].to_numpy() / 2 - mean) / sd
    assert_within_error(idata, white, 0)
    assert_within_error(idata, white**2, 1)
    assert bf.verdict(idata).status == "good"


@pytest.mark.slow
def test_a_posterior_with_no_peak_is_refused():
    with pm.Model() as model:
        pm.Flat("x")
    with pytest.raises(bf.InputError, match="no smooth peak"):
        fit(model)


def test_discrete_variables_are_refused():
    with pm.Model() as model:
        pm.Bernoulli("x", 0.5)
    with pytest.raises(bf.InputError, match="continuous"):
        fit(model)
