"""An asset's annual figures do not depend on how ragged its table is, in any model of returns."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

import bayesfin as bf

pytestmark = pytest.mark.filterwarnings("ignore::bayesfin.DataWarning")

DATES, ORIGINAL, COINS = 2500, ["liquid", "abroad", "thin", "filled"], ["coin", "token"]
m = bf.models


@cache
def panels(seed):
    """Give clean returns, the ragged table that a user might hold instead, and the market's."""
    rng = np.random.default_rng(seed)
    weekdays = pd.bdate_range("2010-01-04", periods=round(DATES * 261 / 252))
    days = weekdays[np.sort(rng.choice(len(weekdays), DATES, replace=False))]  # less holidays
    market = pd.Series(rng.normal(3e-4, 0.008, DATES), days, name="market")
    own = rng.normal(0, [0.006, 0.008, 0.01, 0.012, 0.01], (DATES, 5))
    clean = pd.DataFrame(own, days, [*ORIGINAL, "late"]).add(market, axis=0)
    prices = (1 + clean).cumprod()
    trades = rng.random((DATES, 5)) < [1, 0.96, 0.6, 0.7, 1]
    trades[: DATES // 5, 4], trades[-1] = False, True
    prices = prices.where(trades).asfreq("D")
    prices["filled"] = prices["filled"].ffill()
    prices[COINS] = np.exp(rng.normal(0, 0.03, (len(prices), 2)).cumsum(axis=0))
    return clean[ORIGINAL][1:], bf.to_returns(prices), market


def exposures(table):
    return {"tied": pd.Series(~table.columns.isin(COINS), table.columns, float)}


def black_litterman(table, market):
    weights = pd.Series(1 / table.shape[1], table.columns)
    return m.black_litterman(table, market_weights=weights, risk_free=0)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow, id=values[0])


PANEL_MODELS = {
    "sample_moments": lambda table, market: bf.baselines.sample_moments(table),
    "james_stein": lambda table, market: bf.baselines.james_stein(table),
    "ledoit_wolf": lambda table, market: bf.baselines.ledoit_wolf(table, market),
    "pca": lambda table, market: bf.baselines.pca(table, 2),
    "mean_covariance": lambda table, market: m.mean_covariance(table),
    "black_litterman": black_litterman,
    "capm": partial(m.capm, risk_free=0),
    "apt": partial(m.apt, risk_free=0),
    "regression": m.regression,
    "observed_factors": lambda table, market: m.factor_model(table, factors=market),
    "latent_factors": lambda table, market: m.factor_model(table, n_factors=1),
    "cross_section": lambda table, market: m.cross_section(table, exposures(table)),
    "hierarchical_betas": m.hierarchical_betas,
    "predictive_var": lambda table, market: m.predictive_var(table),
    "dcc_garch": lambda table, market: m.dcc_garch(table),
}
BY_NUTS = ["hierarchical_betas", "dcc_garch"]
SERIES_MODELS = ["garch", "switching_garch", "stochastic_volatility", "mixture", "extreme_value"]


def forecast(made, seed, **options):
    if isinstance(made, bf.Predictive):
        return made
    return bf.forecast(bf.fit(made, random_seed=seed, progress=False, **options), random_seed=seed)


def assert_within_sampling_error(mean, sd, clean, ragged, dates=None):
    """Compare annual figures with the clean sample's, by each asset's returns of one period."""
    trades = ragged[clean.columns].reindex(clean.index).fillna(0) != 0
    count = dates or (trades & trades.shift(fill_value=False)).sum()
    clean_mean, clean_sd = 252 * clean.mean(), 252**0.5 * clean.std()
    mean_errors = (mean[clean.columns] - clean_mean) / (clean_sd * np.sqrt(252 / count))
    sd_errors = (sd[clean.columns] / clean_sd - 1) * np.sqrt(2 * count)
    assert mean_errors.abs().max() < 4.5, mean_errors
    assert sd_errors.abs().max() < 4.5, sd_errors


def annual(found):
    sd = pd.Series(np.diag(found.cov), found.assets) ** 0.5
    return found.mean * found.periods_per_year, sd * found.periods_per_year**0.5


@pytest.mark.parametrize("name", [slow(x) if x in BY_NUTS else x for x in PANEL_MODELS])
def test_a_ragged_panel(name):
    seed = list(PANEL_MODELS).index(name) % 3
    clean, ragged, market = panels(seed)
    made = PANEL_MODELS[name](ragged, market)
    options = {} if name in BY_NUTS else {"method": "exact", "draws": 100}
    if name == "regression":  # it explains only what the market leaves
        fit = bf.fit(made, random_seed=seed, progress=False, **options)
        found, clean = bf.forecast(fit, exog={"market": 0.0}), clean.sub(market[1:], axis=0)
    else:
        found = forecast(made, seed, **options)
    assert found.ended.empty
    assert found.as_of == clean.index[-1]
    # A VAR learns only from the dates that are complete, with their lags.
    dates = len(made.coords["date"]) if name == "predictive_var" else None
    assert_within_sampling_error(*annual(found), clean, ragged, dates)


@pytest.mark.slow
@pytest.mark.parametrize("asset", ["thin", "filled"])
@pytest.mark.parametrize("name", SERIES_MODELS)
def test_a_ragged_series(name, asset):
    clean, ragged, _ = panels(0)
    found = forecast(getattr(m, name)(ragged[asset]), 0)
    assert_within_sampling_error(*annual(found), clean[[asset]], ragged)


@pytest.mark.slow
def test_a_ragged_series_in_the_stable_model():
    """It has no variance, so the normal law with its quartiles stands in."""
    clean, ragged, _ = panels(0)
    found = forecast(m.stable(ragged["thin"]), 0)
    low, middle, high = found.draws["thin"].quantile([0.25, 0.5, 0.75])
    per_year = found.periods_per_year
    mean, sd = ({"thin": x} for x in (middle * per_year, (high - low) / 1.349 * per_year**0.5))
    assert_within_sampling_error(pd.Series(mean), pd.Series(sd), clean[["thin"]], ragged)
