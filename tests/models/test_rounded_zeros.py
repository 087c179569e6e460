"""A calm fund that is priced in cents has true zeros, and leaving them out inflates its risk."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesfin as bf
from tests.helpers import log_density

PRICES = (80 * np.exp(np.random.default_rng(1).normal(0, 3e-4, 3001).cumsum())).round(2)
RETURNS = pd.Series(PRICES, pd.bdate_range("2010", periods=3001)).pct_change().dropna()


@pytest.mark.parametrize("name", ["stochastic_volatility", "mixture", "stable"])
def test_rounded_zeros_count(name):
    assert (RETURNS == 0).mean() > 0.1
    observed = getattr(bf.models, name)(RETURNS)["observed_returns"].get_value()
    np.testing.assert_array_equal(observed, RETURNS)


def test_a_rounded_zero_does_not_reward_a_vanishing_variance():
    model, zeros = bf.models.stochastic_volatility(RETURNS, mean="zero"), RETURNS == 0
    usual, tiny = (
        log_density(model, "returns", log_variance=np.full(3000, 2 * np.log(sd)))
        for sd in (3e-4, 1e-6)
    )
    assert (tiny[zeros] < usual[zeros]).all()
    tick = 0.01 / 80
    chance = 2 * stats.norm.cdf(tick / 2, scale=3e-4) - 1
    np.testing.assert_allclose(usual[zeros], np.log(chance / tick), atol=1e-3)
    np.testing.assert_allclose(usual[~zeros], stats.norm.logpdf(RETURNS[~zeros], scale=3e-4))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["stochastic_volatility", "mixture", "stable"])
def test_the_value_at_risk_is_that_of_all_the_returns(name):
    idata = bf.fit(getattr(bf.models, name)(RETURNS), random_seed=1, progress=False)
    draws = bf.forecast(idata, draws=200_000, random_seed=1).draws.to_numpy()
    spread = np.diff(np.quantile(draws, stats.norm.cdf([-1, 1]))).item() / 2
    # Leaving the zeros out adds 9%.
    assert spread == pytest.approx(RETURNS.std(), rel=0.03)
