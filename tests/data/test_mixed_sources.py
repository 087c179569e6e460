"""Tables that were joined from sources with their own stamps, frequencies and histories."""

import numpy as np
import pandas as pd
import pytest

import bayesfin as bf
from bayesfin.baselines import sample_moments
from bayesfin.data.prices import closing_prices

RETURNS = bf.datasets.industries().iloc[-48:, :4]
BILLS = bf.datasets.factors()["RF"]
STAMPS = {
    "business month ends": RETURNS.index.map(pd.offsets.BMonthEnd().rollback),
    "month starts": RETURNS.index.to_period("M").to_timestamp(),
}


def joined(table, stamps):
    return table.iloc[:, :2].join(table.iloc[:, 2:].set_axis(stamps), how="outer")


@pytest.mark.parametrize("stamps", STAMPS.values(), ids=STAMPS)
def test_a_month_is_one_period_however_its_columns_stamp_it(stamps):
    prices = (1 + RETURNS).cumprod()
    with pytest.warns(bf.DataWarning, match="stamp .* monthly periods differently"):
        checked = bf.check_returns(joined(RETURNS, stamps))
    with pytest.warns(bf.DataWarning, match="stamp .* monthly periods differently"):
        changes = bf.to_returns(joined(prices, stamps))
    np.testing.assert_array_equal(checked.table, RETURNS)
    assert checked.convention.periods_per_year == 12
    np.testing.assert_allclose(changes, RETURNS[1:])


def test_a_backtest_trades_once_in_a_month_that_has_two_stamps():
    options = {"window": 44, "baselines": False, "progress": False}
    with pytest.warns(bf.DataWarning, match="periods differently"):
        found = bf.backtest(joined(RETURNS, STAMPS["month starts"]), sample_moments, **options)
    np.testing.assert_allclose(
        found.returns, bf.backtest(RETURNS, sample_moments, **options).returns
    )


@pytest.mark.parametrize("filled", [False, True])
def test_a_volatile_month_end_fund_is_not_mistaken_for_percent(filled):
    dates, rng = pd.bdate_range("2018", periods=1000), np.random.default_rng(1)
    steps = rng.normal(0, [0.01, 0.05], (len(dates), 2))
    prices = pd.DataFrame(np.exp(steps.cumsum(axis=0)), dates, ["stock", "fund"])
    prices["fund"] = prices["fund"].groupby(dates.to_period("M")).tail(1)
    returns = bf.to_returns(prices.ffill() if filled else prices)
    with pytest.raises(bf.InputError, match="'fund' is priced less often"):
        bf.check_returns(returns)
    with pytest.raises(bf.InputError, match="'stock', 'fund' looks like percent"):
        bf.check_returns(100 * returns)


@pytest.mark.parametrize("spread", [0, 0.001])
def test_the_rate_itself_is_no_risky_asset(spread):
    with pytest.raises(bf.InputError, match="less risk_free: 'bills' is constant"):
        bf.check_returns(RETURNS.assign(bills=BILLS + spread), risk_free=BILLS)


def test_a_baseline_names_histories_that_never_overlap():
    apart = RETURNS.copy()
    apart.iloc[20:, 0] = apart.iloc[:24, 1] = np.nan
    with pytest.raises(bf.InputError, match="'Durbl' starts on 2015-04-30, after 'NoDur' ends"):
        sample_moments(apart)


@pytest.mark.parametrize("hole", ["suspension", "month ends first", "absent months"])
def test_a_return_over_absent_rows_is_not_one_periods(hole):
    returns = RETURNS["Durbl"] if hole == "absent months" else bf.datasets.nasdaq()[:"2003"]
    prices = (1 + returns).cumprod()
    if hole == "suspension":
        prices = prices.drop(prices["2000-04":"2001-03"].index)
    elif hole == "month ends first":
        prices = pd.concat(
            [prices[:"2000"].groupby(lambda x: (x.year, x.month)).tail(1), prices["2001":]]
        )
    else:
        prices = prices.drop(prices.index[[5, 20, 21]])
    with pytest.warns(bf.DataWarning, match="may span several periods"):
        kept = bf.check_returns(bf.to_returns(prices)).table.iloc[:, 0].dropna()
    np.testing.assert_allclose(kept, returns[kept.index], atol=1e-12)
    assert len(kept) >= len(prices) - 25


def test_fields_in_camel_case_are_one_assets():
    quotes = pd.DataFrame({"priceOpen": [9.0, 10.0], "priceClose": [10.0, 11.0]})
    assert closing_prices(quotes)[0].to_numpy().tolist() == [[10.0], [11.0]]
