import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesfin as bf

DRAWS = pd.DataFrame(np.random.default_rng(1).gamma(2, 0.01, (500, 2)), columns=["a", "b"])


def without(**missing):
    return bf.Predictive(mean=DRAWS.mean(), cov=None, draws=DRAWS, missing=missing)


def test_a_missing_moment_is_refused_with_those_above_it():
    predictive = pickle.loads(pickle.dumps(without(cov="the index is below 2")))
    pd.testing.assert_series_equal(predictive.mean, DRAWS.mean(), check_names=False)
    for moment, word in (("cov", "variance"), ("coskewness", "skewness")):
        with pytest.raises(bf.InputError, match=f"no {word}: the index is below 2"):
            getattr(predictive, moment)
    assert "volatility" not in repr(predictive)
    assert "variance" in repr(predictive)


def test_quantiles_outlast_every_moment():
    predictive = without(mean="xi is over 1", expected_shortfall="xi is over 1")
    held = {"a": 1, "b": 0}
    assert predictive.value_at_risk(0.9, held) == pytest.approx(-DRAWS["a"].quantile(0.1))
    for ask in (lambda: predictive.mean, lambda: predictive.expected_shortfall(0.9, held)):
        with pytest.raises(bf.InputError, match="xi is over 1"):
            ask()
    assert "mean" in repr(predictive)
    assert "DataFrame" not in repr(predictive)


def test_coskewness_gives_the_skewness_of_any_portfolio():
    third = bf.Predictive.from_draws(DRAWS).coskewness.to_numpy()
    weights = np.array([0.7, -0.4])
    held, scaled = DRAWS.to_numpy() @ weights, weights * DRAWS.std(ddof=0).to_numpy()
    found = scaled @ third @ np.kron(scaled, scaled) / held.std() ** 3
    assert found == pytest.approx(stats.skew(held))
    assert not bf.Predictive.from_moments([0.1], [[0.01]]).coskewness.any(axis=None)


@pytest.mark.parametrize(("errors", "more"), [("t", {}), ("skew_t", {"skew": -0.1})])
def test_a_garch_with_few_degrees_of_freedom_has_no_skewness(errors, more):
    model = bf.models.garch(bf.datasets.sp500()[-100:], errors=errors, mean="zero")
    values = {"omega": 2e-6, "alpha": 0.1, "beta": 0.85, **more}
    fat, thin = (bf.forecast(bf.at_parameters(model, values | {"nu": nu})) for nu in (2.9, 9))
    assert thin.coskewness.shape == (1, 1)
    with pytest.raises(bf.InputError, match="no skewness: nu is 3 or less"):
        _ = fat.coskewness
