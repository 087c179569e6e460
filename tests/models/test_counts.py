import numpy as np
import pandas as pd
import preliz as pz
import pymc as pm
import pytest
from scipy import stats

import bayesfin as bf
from tests.helpers import assert_mean


def fit(model, method="exact"):
    return bf.fit(model, method=method, random_seed=1, progress=False)


def assert_law(draws, law):
    assert_mean(draws, law.mean())
    assert_mean((draws - law.mean()) ** 2, law.var())


@pytest.mark.parametrize("method", ["exact", pytest.param("nuts", marks=pytest.mark.slow)])
@pytest.mark.parametrize("prior", [pm.Beta.dist(1.6, 78.4), pz.Beta(1.6, 78.4)])
def test_the_worked_beta_posterior(prior, method):
    idata = fit(bf.models.binomial(176, 55_667, priors={"p": prior}), method)
    np.testing.assert_allclose(idata.constant_data["posterior_shapes"], [177.6, 55569.4])
    assert_law(idata.posterior["p"], stats.beta(177.6, 55569.4))
    assert bf.log_evidence(idata) == pytest.approx(stats.betabinom.logpmf(176, 55_667, 1.6, 78.4))


@pytest.mark.parametrize("method", ["exact", "nuts"])
def test_no_successes(method):
    idata = fit(bf.models.binomial([0, 0, 0], 10), method)
    assert_law(idata.posterior["p"], stats.beta(1, 31))
    prediction = bf.predict(idata, 50, random_seed=1)
    assert_law(prediction.draws.values.reshape(4, -1), stats.betabinom(50, 1, 31))


@pytest.mark.parametrize("method", ["exact", pytest.param("nuts", marks=pytest.mark.slow)])
def test_the_gamma_posterior(method):
    model = bf.models.poisson([3, 0, 5], [1, 0.5, 2], priors={"rate": pm.Gamma.dist(2, 4)})
    idata = fit(model, method)
    assert_law(idata.posterior["rate"], stats.gamma(10, scale=1 / 7.5))
    prediction = bf.predict(idata, 3, random_seed=1)
    assert_law(prediction.draws.values.reshape(4, -1), stats.nbinom(10, 7.5 / 10.5))


def test_the_poisson_evidence_is_negative_binomial():
    idata = fit(bf.models.poisson(7, 2.5, priors={"rate": pm.Gamma.dist(2, 4)}))
    assert bf.log_evidence(idata) == pytest.approx(stats.nbinom.logpmf(7, 2, 4 / 6.5))


def test_the_default_rate_prior_has_no_unit():
    years, days = (fit(bf.models.poisson([3, 0, 5], size)).posterior["rate"] for size in (1, 365))
    np.testing.assert_allclose(years, 365 * days)


def test_trials_are_matched_by_label_and_gaps_left_out():
    successes = pd.Series({"a": 1, "b": None, "c": 9})
    with pytest.warns(bf.DataWarning, match="Left out 1 of 3"):
        model = bf.models.binomial(successes, pd.Series({"c": 10, "b": 5, "a": 2}))
    assert model["trials"].get_value().tolist() == [2, 10]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bf.models.binomial(5, 3), "exceeds trials"),
        (lambda: bf.models.binomial(0.3, 10), "not a whole number"),
        (lambda: bf.models.binomial([1, 2], [3, 4, 5]), "2 rows"),
        (lambda: bf.models.poisson([1, -2]), "negative on row 1"),
        (lambda: bf.models.poisson([1, 2], [1, 0]), "is zero"),
        (lambda: fit(bf.models.binomial(1, 3, priors={"p": pm.Uniform.dist(0, 0.5)})), "Beta"),
        (lambda: fit(bf.models.poisson(3, priors={"rate": pm.HalfNormal.dist(5)})), "Gamma"),
        (lambda: bf.predict(fit(bf.models.binomial(1, 3))), "number of trials"),
        (lambda: bf.predict(fit(bf.models.binomial(1, 3)), 3, groups="a"), "no effect"),
        (lambda: bf.forecast(fit(bf.models.poisson([1, 3]))), "poisson has no"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(bf.InputError, match=message):
        call()
