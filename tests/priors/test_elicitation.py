import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesfin as bf
from bayesfin.kernels.graphs import evaluate


@pytest.mark.parametrize(
    ("family", "quantiles"),
    [
        ("normal", {0.95: 3e-5, 0.1: -1e-5}),
        ("lognormal", {0.5: 0.02, 0.9: 0.05}),
        ("t", {0.5: 1, 0.75: 1.2, 0.99: 2}),
        ("beta", {0.05: 0.0001, 0.95: 0.05}),
        ("beta", {0.25: 0.02, 0.75: 0.97}),
        ("gamma", {0.05: 3, 0.95: 3000}),
        ("inverse_gamma", {0.05: 1e-4, 0.95: 1.1e-4}),
    ],
)
def test_the_prior_has_the_stated_quantiles(family, quantiles):
    prior = bf.priors.from_quantiles(family, quantiles)
    (logs,) = evaluate([pm.logcdf(prior, np.array(list(quantiles.values()), dtype=float))])
    np.testing.assert_allclose(np.exp(logs), list(quantiles), rtol=1e-5)


@pytest.mark.parametrize(
    ("family", "quantiles", "message"),
    [
        ("normal", {0.05: 0, 0.5: 1, 0.95: 10}, "nearest has"),
        ("normal", {5: 0, 95: 1}, "5% as 0.05"),
        ("normal", {0.05: 1, 0.95: 0}, "must rise"),
        ("beta", {0.05: 1, 0.95: 5}, "between 0 and 1"),
        ("t", {0.05: 0, 0.95: 1}, "at least 3"),
    ],
)
def test_refusals(family, quantiles, message):
    with pytest.raises(bf.InputError, match=message):
        bf.priors.from_quantiles(family, quantiles)


def test_the_worked_update_of_one_beta():
    mean, sd = bf.priors.update_estimates(1.211, 0.021586, mean=0.8, sd=0.1).iloc[0]
    assert (round(mean, 3), round(sd**2, 7)) == (1.193, 0.0004452)


def test_vasiceks_prior_is_the_cross_section():
    betas = pd.Series({"a": 0.5, "b": 1.0, "c": 1.5})
    found = bf.priors.update_estimates(betas, {"c": 0.5, "b": 0.1, "a": 0.25})
    np.testing.assert_allclose(found["mean"], [0.6, 1, 1.25])
