from functools import partial

import numpy as np
import pandas as pd
import pytest

import bayesfin as bf
from bayesfin.data.completing import completed
from bayesfin.data.returns import check_returns

pytestmark = pytest.mark.filterwarnings("ignore::bayesfin.DataWarning")

PRICES = (1 + pd.concat([bf.datasets.sp500(), bf.datasets.nasdaq()], axis=1)[-750:]).cumprod()
CLEAN = bf.to_returns(PRICES)
DAILY_SD = 0.2 / 252**0.5


def walk(index, seed=0, sd=DAILY_SD, name="x"):
    steps = np.random.default_rng(seed).normal(0, sd, len(index))
    return pd.Series(100 * np.exp(steps.cumsum()), index, name=name)


def garch_at(returns, **options):
    model = bf.models.garch(returns, "garch", errors="normal", **options)
    values = {"mu": 0, "omega": 4e-6, "alpha": 0.15, "beta": 0.8}
    return bf.at_parameters(model, values)


COIN = walk(PRICES.asfreq("D").index, sd=0.03, name="coin")
MIXED = PRICES.join(COIN, how="outer")
AT_CLOSES = bf.to_returns(MIXED.dropna())


@pytest.mark.parametrize("columns", [["SP500"], ["SP500", "NASDAQ"]])
@pytest.mark.parametrize("days", ["D", "B"])
@pytest.mark.parametrize("fill", [False, True])
def test_blank_or_filled_closures_are_no_periods(columns, days, fill):
    expected = CLEAN[columns]
    if fill:  # a true zero can't be told from a filled holiday
        expected = expected[(expected != 0).any(axis=1)]
    prices = PRICES[columns].asfreq(days)
    checked = check_returns(bf.to_returns(prices.ffill() if fill else prices))
    pd.testing.assert_frame_equal(checked.table, expected)
    assert checked.convention.periods_per_year == 252


@pytest.mark.parametrize("filled", [False, True])
@pytest.mark.parametrize(("kind", "scale"), [("simple", 1), ("simple", 100), ("log", 100)])
def test_a_coins_weekend_is_compounded_into_monday(filled, kind, scale):
    returns = scale * bf.to_returns(MIXED.ffill() if filled else MIXED, kind)
    with pytest.warns(bf.DataWarning, match="'coin' on 3\\d\\d dates.*weekend's into Monday"):
        checked = check_returns(returns, kind=kind, unit="percent" if scale > 1 else None)
    expected = scale * bf.to_returns(MIXED.dropna(), kind)
    pd.testing.assert_frame_equal(checked.table, expected, atol=1e-12)
    assert checked.convention.periods_per_year == 252


def test_a_coin_alone_keeps_its_week_and_a_stated_year_must_fit():
    assert check_returns(bf.to_returns(COIN)).convention.periods_per_year == 365
    with pytest.raises(bf.InputError, match="periods_per_year=365 counts rows"):
        check_returns(bf.to_returns(MIXED), periods_per_year=365)


@pytest.mark.parametrize("returns", [MIXED, COIN, PRICES], ids=["mixed", "coin", "stocks"])
@pytest.mark.parametrize("dates", [MIXED.index, PRICES.index], ids=["7 days", "5 days"])
def test_cash_earns_the_same_on_any_calendar(returns, dates):
    rates, returns = pd.Series(1e-4, dates[1:]), bf.to_returns(returns, "log")
    total, excess = (check_returns(returns, kind="log", risk_free=x).table for x in (None, rates))
    assert (total - excess).iloc[:, -1].sum() == pytest.approx(rates.sum())


def test_regressors_that_are_returns_are_compounded_and_levels_are_not():
    X = pd.DataFrame({"coin": bf.to_returns(COIN), "level": COIN})[1:]
    found = check_returns(bf.to_returns(MIXED["SP500"]), "y", {"X": X}, surely_returns=False)
    np.testing.assert_allclose(found.others["X"]["coin"], AT_CLOSES["coin"], atol=1e-12)
    np.testing.assert_array_equal(found.others["X"]["level"], COIN[CLEAN.index])


def test_a_five_day_factor_sets_the_week_of_a_coin():
    found = check_returns(bf.to_returns(COIN), others={"factors": CLEAN[["SP500"]]})
    np.testing.assert_allclose(found.table["coin"], AT_CLOSES["coin"], atol=1e-12)
    assert found.convention.periods_per_year == 252


def test_a_market_that_trades_from_sunday_to_thursday_joins_the_others_week():
    days = pd.bdate_range(*PRICES.index[[0, -1]], freq="C", weekmask="Sun Mon Tue Wed Thu")
    checked = check_returns(bf.to_returns(PRICES.join(walk(days), how="outer")))
    pd.testing.assert_frame_equal(checked.table[CLEAN.columns], CLEAN)
    own = checked.table["x"].dropna()
    assert own.index.day_of_week.isin([1, 2, 3]).mean() > 0.95
    assert own.std() == pytest.approx(DAILY_SD, rel=4.5 / (2 * len(own)) ** 0.5)


def test_the_night_of_an_asset_that_never_closes_is_compounded_into_the_first_bar():
    hours = pd.date_range("2024-01-01 10:00", "2024-02-09 15:00", freq="h")
    stock = walk(hours[(hours.day_of_week < 5) & hours.hour.isin(range(10, 16))], 1, 0.003, "stock")
    prices = pd.concat([stock, walk(hours, sd=0.003)], axis=1, sort=True)
    checked = check_returns(bf.to_returns(prices))
    pd.testing.assert_frame_equal(checked.table, bf.to_returns(prices.dropna()), atol=1e-12)
    assert checked.convention.periods_per_year == 6 * 252


@pytest.mark.parametrize("share", [0.3, 0.5, 0.7, 0.85])
@pytest.mark.parametrize("gaps", ["blank", "filled", "absent", "undated"])
def test_thin_trading_leaves_the_volatility_alone(share, gaps):
    prices = walk(pd.bdate_range("1980", periods=10_000))
    prices = prices.where(np.random.default_rng(1).random(len(prices)) < share)
    given = {"filled": prices.ffill(), "absent": prices.dropna(), "undated": prices.to_numpy()}
    table = check_returns(bf.to_returns(given.get(gaps, prices)), periods_per_year=252).table
    count = table.count().item()
    assert count > 0.9 * share**2 * len(prices)
    assert table.std().item() == pytest.approx(DAILY_SD, rel=4.5 / (2 * count) ** 0.5)


def test_a_local_holiday_or_a_missing_month_costs_one_more_return():
    for returns in (CLEAN.copy(), bf.datasets.industries().iloc[-60:, :1].copy()):
        returns.iloc[:5, 0], returns.iloc[30, 0] = np.nan, np.nan
        with pytest.warns(bf.DataWarning, match="After a gap.* 1 of"):
            table = check_returns(returns).table
        returns.iloc[31, 0] = np.nan
        np.testing.assert_array_equal(table, returns[table.index[0] :])


@pytest.mark.parametrize("ticks", [0.3, 1, 3])
def test_zeros_that_come_from_rounding_stay(ticks):
    """A day's standard deviation is so many ticks of the price."""
    returns = bf.to_returns(walk(PRICES.index, sd=ticks * 1e-4).round(2))
    assert (returns == 0).mean() > 0.1
    np.testing.assert_array_equal(check_returns(returns).table["x"], returns)


@pytest.mark.parametrize("spell", [1, 30])
def test_the_zeros_of_a_strategy_in_cash_count_except_in_a_model_of_volatility(spell):
    invested = np.repeat(np.random.default_rng(0).random(1500 // spell) < 0.5, spell)
    returns = bf.to_returns(walk(pd.bdate_range("2010-01-04", periods=1501))) * invested
    returns = returns.drop(returns.index[returns.index.day_of_year == 1])
    np.testing.assert_array_equal(check_returns(returns).table["x"], returns)
    assert len(bf.models.garch(returns).coords["date"]) == np.count_nonzero(returns)
    returns.iloc[-800:] = 0.0
    assert check_returns(returns).table["x"][-800:].isna().all()


def test_bills_that_rest_at_zero_stay():
    bills = bf.datasets.factors()["RF"]["2005":]
    np.testing.assert_array_equal(check_returns(bills).table["RF"], bills)


@pytest.mark.parametrize("filled", [False, True])
def test_a_month_end_fund_is_named_and_the_remedy_works(filled):
    fund = walk(PRICES.index, name="fund").groupby(PRICES.index.to_period("M")).tail(1)
    prices = PRICES.join(fund).ffill() if filled else PRICES.join(fund)
    with pytest.raises(bf.InputError, match=r"'fund' is priced less.*frequency=\"monthly\""):
        bf.models.mean_covariance(bf.to_returns(prices))
    monthly = check_returns(bf.to_returns(prices, frequency="monthly"))
    np.testing.assert_allclose(monthly.table, prices.loc[fund.index].pct_change()[1:])
    alone = check_returns(bf.to_returns(prices["fund"]))
    np.testing.assert_allclose(alone.table["fund"], monthly.table["fund"])
    assert monthly.convention.periods_per_year == alone.convention.periods_per_year == 12


def test_slower_returns_leave_out_an_unfinished_period():
    with pytest.warns(bf.DataWarning, match="period to 2018-12-31 is left out"):
        assert bf.to_returns(PRICES[:-8], frequency="monthly").index[-1].month == 11
    assert set(bf.to_returns(MIXED, frequency="weekly").index.day_of_week) == {4}
    with pytest.raises(bf.InputError, match="are monthly, so they give no weekly"):
        bf.to_returns(PRICES.resample("ME").last(), frequency="weekly")


def test_a_price_that_is_filled_forward_to_the_end_is_unobserved():
    prices = PRICES[-500:].copy()
    prices.iloc[100:, 0] = prices.iloc[99, 0]
    checked = check_returns(bf.to_returns(prices), risk_free=0.02)
    assert checked.table.count().tolist() == [99, 499]
    assert checked.trading.ended == ["SP500"]


def test_an_asset_whose_latest_returns_span_gaps_still_trades():
    prices = PRICES.copy()
    prices.iloc[-20::2, 0] = np.nan
    for returns in (bf.to_returns(prices), bf.to_returns(prices.to_numpy())):
        checked = check_returns(returns)
        assert checked.table.iloc[-20:, 0].isna().all()
        assert not checked.trading.ended
    prices = walk(PRICES.index).mask(np.arange(750) % 4 == 0)
    returns = bf.to_returns(prices)
    assert np.isnan(check_returns(returns).table.iloc[-1, 0])
    fit = bf.fit(bf.models.mean_covariance(returns), method="exact", draws=10, progress=False)
    for found in (bf.forecast(fit, draws=10), bf.baselines.sample_moments(returns)):
        assert found.as_of == PRICES.index[-1]
        assert found.ended.empty


def test_a_response_that_is_no_return_keeps_its_zeros_and_its_neighbours():
    y = pd.Series(np.arange(749) % 3, CLEAN.index, float, "y").mask(np.arange(749) % 50 == 7)
    pd.testing.assert_series_equal(check_returns(y, surely_returns=False).table["y"], y)
    firms = CLEAN["SP500"].mask(y.isna()).set_axis([f"firm {n}" for n in range(749)])
    assert check_returns(firms, surely_returns=False).table.count().item() == firms.count()


@pytest.mark.parametrize("fill", [False, True])
def test_new_data_is_read_on_the_fits_calendar(fill):
    prices = PRICES["SP500"].asfreq("D")
    returns = bf.to_returns(prices.ffill() if fill else prices)
    point = garch_at(returns[:"2018-10-31"])
    found = bf.forecast(point, new_data=returns["2018-11":], draws=10)
    expected = bf.forecast(garch_at(CLEAN["SP500"]), draws=10)
    np.testing.assert_allclose(found.cov, expected.cov, rtol=1e-8)
    assert found.as_of == expected.as_of


def test_new_data_of_a_thin_stock_is_read_as_the_fits_was():
    prices = PRICES["SP500"].where(np.random.default_rng(0).random(750) < 0.7)
    for returns in (bf.to_returns(prices), bf.to_returns(prices.ffill())):
        whole = bf.forecast(garch_at(returns), draws=10)
        for cut in range(690, 696):
            new = returns[returns[:cut].last_valid_index() :]
            found = bf.forecast(garch_at(returns[:cut]), new_data=new, draws=10)
            np.testing.assert_allclose(found.cov, whole.cov, rtol=1e-6)


def test_filling_gaps_gives_the_closed_form_of_maximum_likelihood():
    """With gaps in one column, that is its regression on the other (Anderson 1957)."""
    x, y = CLEAN.to_numpy().T
    seen = np.arange(len(x)) % 3 < 2
    slope, intercept = np.polyfit(x[seen], y[seen], 1)
    noise = np.var(y[seen] - slope * x[seen])
    found = completed(np.column_stack([x, np.where(seen, y, np.nan)]))
    np.testing.assert_allclose(found.mean, [x.mean(), intercept + slope * x.mean()], rtol=2e-3)
    expected = np.outer([1, slope], [1, slope]) * x.var() + np.diag([0, noise])
    np.testing.assert_allclose(found.cov(0), expected, rtol=2e-3)


@pytest.mark.parametrize(
    "baseline",
    [bf.baselines.sample_moments, bf.baselines.ledoit_wolf, partial(bf.baselines.pca, n_factors=1)],
)
def test_baselines_keep_the_dates_with_scattered_gaps(baseline):
    rng = np.random.default_rng(0)
    whole = pd.DataFrame(0.01 * (rng.normal(size=(500, 1)) + rng.normal(size=(500, 60))))
    ragged = whole.mask((rng.random(whole.shape) < 0.05) & (whole.index > 0)[:, None])
    assert len(check_returns(ragged).table.dropna()) < 10
    # A tenth of the cells is lost, which adds a ninth to the variance of each estimate.
    error = 2e-4 * (2 / 500 / 9) ** 0.5
    np.testing.assert_allclose(baseline(ragged).cov, baseline(whole).cov, atol=4.5 * error)
