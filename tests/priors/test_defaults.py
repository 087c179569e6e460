"""What the default prior of means and a covariance gives for assets of mixed kinds."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import bayesfin as bf
from bayesfin import portfolio as pf
from tests.helpers import STANDARD_ERRORS

INDUSTRIES, BILLS = bf.datasets.industries(), bf.datasets.factors()["RF"]


def fit(returns, draws=100, **options):
    model = bf.models.mean_covariance(returns, **options)
    return bf.fit(model, method="exact", draws=draws, random_seed=1, progress=False)


def forecast(returns, **options):
    return bf.forecast(fit(returns, 8, **options), draws=100, random_seed=1)


def intervals(idata, per_year=12):
    """Give the 90% intervals of the annual means and volatilities."""
    mu, cov = (idata.posterior[name].to_numpy() for name in ("mu", "cov"))
    annual = per_year * mu, np.sqrt(per_year * np.linalg.diagonal(cov))
    return np.quantile(annual, [0.05, 0.95], axis=(1, 2))


def stocks(count, days, seed=0, sharpe=0.4):
    """Daily excess returns with a market, ten sectors and fat tails."""
    rng = np.random.default_rng(seed)
    market, sectors = rng.standard_normal((days, 1)), rng.standard_normal((days, 10))
    market += sharpe / 252**0.5 - market.mean()
    Y = 0.01 * rng.uniform(0.6, 1.4, count) * market + 0.007 * sectors[:, np.arange(count) % 10]
    Y += 0.01 * rng.uniform(0.6, 1.6, count) * rng.standard_t(5, (days, count))
    return pd.DataFrame(Y, pd.bdate_range("2020-01-01", periods=days)).add_prefix("s")


def with_fund(returns, per_year, seed):
    noise = np.random.default_rng([seed, 1]).normal(0, 0.04 / per_year**0.5, len(returns))
    return returns.assign(fund=noise - noise.mean())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("risk_free", [0, None])
def test_a_fund_that_earns_the_rate_is_not_given_the_stocks_return(seed, risk_free):
    idata = fit(with_fund(INDUSTRIES.sub(BILLS, axis=0)[-60:], 12, seed), risk_free=risk_free)
    assert abs(12 * bf.forecast(idata, draws=100).mean["fund"]) < 0.0075
    low, high = intervals(idata)[:, 0, -1]
    assert low < 0 < high


def test_three_good_years_of_many_stocks_are_not_the_future():
    predictive = forecast(with_fund(stocks(200, 750, sharpe=1.2), 252, 0), risk_free=0)
    best = pf.max_sharpe(predictive)
    # The prior of 0.4 is worth 11 years, so the market's 1.2 over three comes to 0.57.
    assert 0.5 < best.expected_return / best.volatility < 0.7
    assert abs(252 * predictive.mean["fund"]) < 0.0075


@pytest.mark.parametrize("risk_free", [None, 0])
def test_bills_leave_the_other_means_as_they_are(risk_free):
    Y = INDUSTRIES[-120:]
    alone, beside = (12 * forecast(x, risk_free=risk_free).mean for x in (Y, Y.join(BILLS)))
    np.testing.assert_allclose(beside[Y.columns], alone, atol=0.003)
    assert beside["RF"] == pytest.approx(12 * BILLS[-120:].mean(), abs=0.0005)
    assert alone.std() < 0.8 * 12 * Y.mean().std()


def test_an_asset_with_four_calm_returns_borrows_its_variance():
    Y = INDUSTRIES[-120:].copy()
    Y.iloc[:-4, 1] = np.nan
    assert Y["Durbl"].std() * 12**0.5 < 0.08
    predictive = forecast(Y, risk_free=BILLS)
    assert 0.15 < (12 * predictive.cov.loc["Durbl", "Durbl"]) ** 0.5 < 0.3
    for optimiser in (pf.min_variance, pf.max_sharpe):
        assert optimiser(predictive).weights["Durbl"] < 0.15


@pytest.mark.parametrize("returns", [3, 6, 24])
def test_a_short_historys_interval_covers(returns):
    rng, covered = np.random.default_rng(returns), []
    sd = INDUSTRIES[-120:].std().to_numpy()
    for _ in range(20):
        own = rng.choice(sd)
        Y = rng.multivariate_normal(np.zeros(12), INDUSTRIES[-120:].cov(), 60)
        new = own * (0.7 * Y.mean(axis=1) / Y.mean(axis=1).std() + 0.714 * rng.standard_normal(60))
        Y = np.column_stack([Y, np.where(np.arange(60) >= 60 - returns, new, np.nan)])
        low, high = intervals(fit(Y, 50))[:, 1, -1]
        covered.append(low < own * 12**0.5 < high)
    assert np.mean(covered) > 0.9 - STANDARD_ERRORS * 0.3 / 20**0.5


@pytest.mark.parametrize("change", ["none", "fee", "late", "gaps", "few dates"])
def test_the_spread_of_two_trackers_keeps_its_small_volatility(change):
    Y, rng = INDUSTRIES[-120:].copy(), np.random.default_rng(0)
    index = (bf.datasets.factors()["Mkt-RF"] + BILLS)[-120:]
    Y["a"], Y["b"] = (index + rng.normal(0, 0.0003 / 24**0.5, 120) for _ in "ab")
    if change == "fee":
        Y["b"] -= 0.005 / 12
    elif change == "late":
        Y.iloc[:80, -1] = np.nan
    elif change == "gaps":
        Y.iloc[[5, 50], -1] = Y.iloc[70, -2] = np.nan
    spread = pd.Series({"a": 1, "b": -1}).reindex(Y.columns, fill_value=0)
    cov = forecast(Y[-12:] if change == "few dates" else Y).cov
    assert 0.00015 < (12 * spread @ cov @ spread) ** 0.5 < 0.0006


def test_a_half_life_keeps_share_classes_and_sectors_among_many_stocks():
    Y = stocks(200, 756 + 5000)
    Y["twin"] = Y["s0"] + np.random.default_rng(1).normal(0, 0.002, len(Y))
    cov, later = forecast(Y[:756], half_life=63).cov, Y[756:]
    assert cov.loc["s0", "twin"] / (cov.loc["s0", "s0"] * cov.loc["twin", "twin"]) ** 0.5 > 0.98
    bets = np.eye(10)[np.arange(201) % 10] - 0.1
    truth, theirs = (later @ bets).var(), bf.baselines.ledoit_wolf(Y[:756]).cov
    ours, theirs = (np.mean(np.log(np.diag(bets.T @ x @ bets) / truth)) for x in (cov, theirs))
    assert abs(ours) < abs(theirs)


def test_a_half_life_in_a_crash_moves_the_risk_and_not_the_means():
    Y = bf.datasets.sp500().to_frame().join(bf.datasets.nasdaq())[:"2008-10-10"]
    idata, steady = fit(Y, half_life=21), forecast(Y)
    day, quarter = (bf.forecast(idata, x, draws=100) for x in (1, 63))
    assert 252 * Y.ewm(halflife=21).mean().iloc[-1].max() < -0.8
    errors = 252 * Y.sem()
    assert (252 * (day.mean - steady.mean).abs() < errors).all()
    assert day.cov.iloc[0, 0] > 3 * steady.cov.iloc[0, 0]
    np.testing.assert_allclose(np.diag(quarter.cov) / 63, np.diag(day.cov), rtol=0.1)


def test_the_order_of_the_assets_changes_nothing():
    Y = INDUSTRIES[-10:].assign(twin=lambda x: x["Hlth"] + x["Utils"] / 100)
    ours, theirs = forecast(Y), forecast(Y.iloc[:, ::-1])
    pd.testing.assert_series_equal(ours.mean, theirs.mean[Y.columns], rtol=1e-6)
    pd.testing.assert_frame_equal(ours.cov, theirs.cov.loc[Y.columns, Y.columns], rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.0, 0.03], ids=["excess", "total"])
@pytest.mark.parametrize(
    ("counts", "months"),
    [((10, 4, 1), 60), ((10, 4, 1), 240), ((40, 3, 1), 120), ((3, 3, 2), 120), ((25, 4, 1), 60)],
)
def test_intervals_cover_for_stocks_bonds_and_cash(counts, months, rate):
    rng, kinds, covered = np.random.default_rng(0), np.repeat(range(3), counts), []
    for _ in range(200):
        sd = np.array([0.22, 0.05, 0.004])[kinds] * rng.lognormal(0, 0.25, len(kinds))
        loadings = np.eye(3)[kinds] * np.array([0.65, 0.85, 0.5])
        correlation = loadings @ loadings.T
        np.fill_diagonal(correlation, 1)
        mean = rate + sd * rng.normal(np.array([0.3, 0.3, 0])[kinds], 0.1)
        Y = rng.multivariate_normal(mean / 12, correlation * np.outer(sd, sd) / 12, months)
        low, high = intervals(fit(Y, periods_per_year=12, risk_free=None if rate else 0))
        covered.append((low < [mean, sd]) & ([mean, sd] < high))
    shares = pd.DataFrame(np.mean(covered, axis=0).T).groupby(kinds).mean()
    print(counts, months, rate, shares.round(2).to_numpy().tolist())
    assert shares.min(axis=None) >= 0.8


@pytest.mark.parametrize("half_life", [None, 20])
def test_an_exact_mix_that_is_also_a_near_copy_has_a_posterior(half_life):
    Y = INDUSTRIES.iloc[-300:, :2] * [1, 0.001]
    Y["mix"] = Y.sum(axis=1)
    cov, spread = forecast(Y, half_life=half_life).cov.to_numpy(), np.array([1, 1, -1])
    assert 0 < spread @ cov @ spread < 1e-6 * cov[0, 0]


def test_scattered_gaps_among_many_assets_stay_on_the_exact_route():
    whole = stocks(110, 300)
    ragged = whole.mask(np.random.default_rng(1).random(whole.shape) < 0.002)
    ragged.iloc[:200, 0] = np.nan
    views = [bf.View("s1", 0.1), bf.View({"s2": 1, "s3": -1}, 0.02)]
    market = whole.mean(axis=1).rename("market") + whole["s0"].to_numpy()[::-1] / 10
    for build in (
        partial(bf.models.mean_covariance, risk_free=0),
        partial(bf.models.black_litterman, market_weights=dict.fromkeys(whole, 1), views=views),
        partial(bf.models.capm, market=market, risk_free=0),
    ):
        fits = [bf.fit(build(Y), draws=25, random_seed=1, progress=False) for Y in (whole, ragged)]
        assert "sample_stats" not in fits[1]
        assert bf.verdict(fits[1]).status == "good"
        before, after = (np.diag(bf.forecast(x, draws=100).cov)[1:] ** 0.5 for x in fits)
        np.testing.assert_allclose(after, before, rtol=0.05)


@pytest.mark.parametrize("half_life", [8, 21, "auto"])
def test_a_half_life_may_leave_a_dead_asset_no_weight(half_life):
    Y = stocks(4, 700)
    alive = forecast(Y.iloc[:, 1:], half_life=half_life)
    Y.iloc[-400:, 0] = np.nan
    predictive = forecast(Y, half_life=half_life)
    assert list(predictive.ended) == ["s0"]
    assert 0.5 < predictive.cov.iloc[0, 0] / Y["s0"].var() < 2
    if half_life != "auto":
        np.testing.assert_allclose(predictive.cov.iloc[1:, 1:], alive.cov, rtol=0.02)


def test_capm_keeps_the_spread_of_two_trackers_of_another_index():
    Y, rng = INDUSTRIES[-120:].copy(), np.random.default_rng(0)
    Y["a"], Y["b"] = (
        Y["Hlth"] / 2 + Y["Utils"] / 2 + rng.normal(0, 0.0003 / 24**0.5, 120) for _ in "ab"
    )
    model = bf.models.capm(Y, bf.datasets.factors()["Mkt-RF"], risk_free=BILLS)
    cov = bf.forecast(bf.fit(model, method="exact", draws=8, progress=False), draws=100).cov
    assert 0.00015 < (12 * (cov.a.a + cov.b.b - 2 * cov.a.b)) ** 0.5 < 0.0006
