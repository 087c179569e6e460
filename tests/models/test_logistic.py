import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import bayesfin as bf
from tests.helpers import assert_mean

RNG = np.random.default_rng(0)
X = pd.DataFrame({"leverage": RNG.normal(40, 10, 120), "size": RNG.normal(size=120)})
DEFAULTED = pd.Series(RNG.random(120) < special.expit((X["leverage"] - 48) / 8))


def quadrature(y, x):
    """A grid of intercepts and slopes, with its posterior weights under the default prior."""
    level, slope = np.meshgrid(np.linspace(-20, 12, 400), np.linspace(-5, 15, 400))
    odds = level[..., None] + slope[..., None] * ((x - x.mean()) / x.std(ddof=0)).to_numpy()
    logs = np.sum(y.to_numpy() * odds - np.logaddexp(0, odds), axis=-1)
    logs += stats.norm.logpdf(level, 0, 5) + stats.norm.logpdf(slope, 0, 2.5)
    slope = slope / x.std(ddof=0)
    return level - slope * x.mean(), slope, special.softmax(logs)


@pytest.mark.slow
@pytest.mark.parametrize("y", [DEFAULTED, X["leverage"] > 45], ids=["overlap", "separated"])
def test_nuts_matches_quadrature(y):
    idata = bf.fit(bf.models.logistic(y, X["leverage"]), random_seed=1, progress=False)
    intercept, slope, weights = quadrature(y, X["leverage"])
    assert_mean(idata.posterior["intercept"], np.sum(weights * intercept))
    assert_mean(idata.posterior["beta"] ** 2, np.sum(weights * slope**2))
    chance = bf.predict(idata, {"leverage": 46}).expected.values.reshape(4, -1)
    assert_mean(chance, np.sum(weights * special.expit(intercept + 46 * slope)))


def test_laplace_agrees_with_nuts():
    model = bf.models.logistic(DEFAULTED, X)
    quick, sampled = (
        bf.fit(model, method=method, random_seed=1, progress=False)
        for method in ("laplace", "nuts")
    )
    verdict = bf.verdict(quick)
    assert verdict.status == "good"
    for name in ("intercept", "beta"):
        draws = quick.posterior[name].to_numpy()
        error = draws.std(axis=(0, 1)) / verdict.ess_bulk**0.5
        assert_mean(sampled.posterior[name], draws.mean(axis=(0, 1)), error)


@pytest.mark.parametrize("priors", [bf.priors.Diffuse(), {"beta": pm.Flat.dist()}])
def test_a_flat_prior_refuses_separation_and_collinearity(priors):
    bf.models.logistic(DEFAULTED, X, priors=priors)
    flagged = X.assign(flag=DEFAULTED & (X["size"] > 1))
    with pytest.raises(bf.InputError, match=r"^'flag' separate"):
        bf.models.logistic(DEFAULTED, flagged, priors=priors)
    with pytest.raises(bf.InputError, match="'size', 'twice' are collinear"):
        bf.models.logistic(DEFAULTED, X.assign(twice=2 * X["size"]), priors=priors)


def test_refusals():
    with pytest.raises(bf.InputError, match="neither 0 nor 1"):
        bf.models.logistic(DEFAULTED + 1, X)
    with pytest.raises(bf.InputError, match="priors must be a dict"):
        bf.models.logistic(DEFAULTED, X, priors=bf.priors.GPrior())
