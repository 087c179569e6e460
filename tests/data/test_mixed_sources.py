"""Tables that were joined from sources with their own stamps, frequencies and histories."""

import numpy as np
import pandas as pd
import pytest

import bayesfin as bf
from bayesfin.baselines import sample_moments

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
