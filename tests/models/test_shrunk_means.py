"""The default priors of the factor and GARCH models of several assets, on mixed panels."""

import numpy as np
import pandas as pd
import pytest

import bayesfin as bf
from tests.models.test_factor_model import fit

FACTORS, STOCKS = bf.datasets.factors(), bf.datasets.industries()[-60:]
MARKET, RATE = FACTORS["Mkt-RF"], FACTORS["RF"][STOCKS.index]
NOISE = np.random.default_rng(1).standard_normal(60)
NOISE = (NOISE - NOISE.mean()) / NOISE.std()


def by_class(returns):
    classes = ["fund" if name == "fund" else f"stocks {i % 10}" for i, name in enumerate(returns)]
    return {"class": pd.Series(classes, returns.columns)}


BUILDERS = {
    "latent": lambda r, market, **k: bf.models.factor_model(r, 1, **k),
    "observed": lambda r, market, **k: bf.models.factor_model(r, factors=market, **k),
    "cross_section": lambda r, market, **k: bf.models.cross_section(r, by_class(r), **k),
    "hierarchical_betas": bf.models.hierarchical_betas,
    "dcc_garch": lambda r, market, **k: bf.models.dcc_garch(r.iloc[:, -4:], **k),
}
SLOW = {name: pytest.param(name, marks=pytest.mark.slow) for name in BUILDERS}


def excess_moments(model):
    """Give the forecast's annual moments."""
    predictive = bf.forecast(fit(model, 400), random_seed=1)
    return 12 * predictive.mean, 12 * predictive.cov


@pytest.mark.parametrize(
    "name", ["latent", "observed", SLOW["hierarchical_betas"], SLOW["dcc_garch"]]
)
def test_a_calm_fund_keeps_its_own_mean_while_stocks_are_shrunk(name):
    returns = STOCKS.assign(fund=RATE + 0.04 / 12**0.5 * NOISE)
    mean, _ = excess_moments(BUILDERS[name](returns, MARKET, risk_free=RATE))
    own = 12 * STOCKS.sub(RATE, axis=0).mean()[mean.index[:-1]]
    assert abs(mean["fund"]) < 0.0075
    assert 0.03 < mean[:-1].mean() < 0.8 * own.mean()


@pytest.mark.parametrize(
    "name", ["latent", "observed", "cross_section", SLOW["hierarchical_betas"]]
)
def test_three_good_years_promise_no_great_sharpe_ratio(name):
    rng, dates = np.random.default_rng(1), STOCKS.index[-36:]
    market = pd.Series(0.015 + 0.04 * NOISE[:36], dates, name="market")
    sectors = rng.normal(0, 0.02, (36, 10))[:, np.arange(60) % 10] * (name == "cross_section")
    returns = np.outer(market, rng.uniform(0.7, 1.3, 60)) + rng.normal(sectors, 0.06, (36, 60))
    mean, cov = excess_moments(BUILDERS[name](pd.DataFrame(returns, dates), market, risk_free=0.0))
    # Sample means would give about the root of 60 assets over 3 years: 4.5.
    assert 0.3 < np.sqrt(mean @ np.linalg.solve(cov, mean)) < 1


@pytest.mark.parametrize("name", BUILDERS)
def test_a_few_calm_returns_are_refused(name):
    new = pd.Series([0.01, 0.012, 0.004, 0.015, 0.009], STOCKS.index[-5:])
    with pytest.raises(bf.InputError, match="'fund'"):
        BUILDERS[name](STOCKS.assign(fund=new), MARKET)


def test_dcc_garch_refuses_bills_that_rest_at_zero():
    with pytest.raises(bf.InputError, match="'bills' looks like interest"):
        bf.models.dcc_garch(STOCKS.assign(bills=RATE))
