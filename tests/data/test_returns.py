import numpy as np
import pandas as pd
import pytest

import bayesfin as bf
from bayesfin.data.returns import check_returns

MONTHLY, BILLS = bf.datasets.industries().iloc[-120:, :3], bf.datasets.factors()["RF"]
DAILY = bf.datasets.sp500()[-300:]


def noise(index, sd=0.01):
    return pd.Series(np.random.default_rng(0).normal(0, sd, len(index)), index)


def bars(days, each):
    return pd.DatetimeIndex(
        np.concatenate([day + pd.timedelta_range("9h", periods=each, freq="5min") for day in days])
    )


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (DAILY.index, 252),
        (pd.date_range("2020-01-01", periods=100), 365),
        (pd.bdate_range("2020-01-05", periods=100, freq="C", weekmask="Sun Mon Tue Wed Thu"), 252),
        (pd.date_range("2020-01-01", periods=100, freq="W-FRI"), 52),
        (pd.date_range("2020-01-01", periods=100, freq="BME"), 12),
        (pd.period_range("2000Q1", periods=40, freq="Q"), 4),
        (pd.date_range("1980", periods=40, freq="YS"), 1),
        (bars(pd.bdate_range("2024-01-01", periods=10), 78), 78 * 252),
        (pd.date_range("2024-01-01", periods=24 * 21, freq="h"), 24 * 365),
        (pd.RangeIndex(100), None),
        (MONTHLY.index[:60].append(DAILY.index[-100:]), None),
    ],
)
def test_frequency_comes_from_the_dates(index, expected):
    assert check_returns(noise(index, 0.001)).convention.periods_per_year == expected


@pytest.mark.parametrize(
    "restamp",
    [
        lambda i: i.to_period("M").start_time,
        lambda i: i - pd.offsets.MonthBegin() + pd.offsets.BMonthEnd(),
        lambda i: i.to_period("M"),
    ],
)
def test_months_align_however_they_are_stamped(restamp):
    found = check_returns(MONTHLY, risk_free=BILLS.set_axis(restamp(BILLS.index))).table
    np.testing.assert_array_equal(found, MONTHLY.sub(BILLS[-120:], axis=0))


@pytest.mark.parametrize(
    "restamp",
    [
        lambda i: i.tz_localize("Asia/Tokyo"),
        lambda i: i.tz_localize("America/New_York").astype(str),
        lambda i: i.to_period("D"),
        lambda i: pd.Index(i.date),
        lambda i: i.strftime("%Y-%m-%d"),
    ],
)
def test_a_date_is_the_local_date(restamp):
    table = check_returns(DAILY.set_axis(restamp(DAILY.index))[::-1]).table
    assert table.index.equals(DAILY.index)
    np.testing.assert_array_equal(table.iloc[:, 0], DAILY)


def test_the_hour_that_repeats_in_autumn_is_kept():
    index = pd.date_range("2024-11-02", periods=72, freq="h", tz="America/New_York")
    assert len(check_returns(noise(index, 0.001)).table) == 72


def test_an_annual_rate_is_taken_off_in_the_datas_own_terms():
    simple = check_returns(MONTHLY * 100, unit="percent", risk_free=0.06)
    np.testing.assert_allclose(simple.table, MONTHLY * 100 - 0.5)
    np.testing.assert_allclose(
        check_returns(MONTHLY, kind="log", risk_free=0.06).table, MONTHLY - np.log(1.005)
    )
    assert simple.convention.excess
    assert check_returns(MONTHLY.to_numpy(), risk_free=0).convention.excess
    assert not check_returns(MONTHLY).convention.excess


def test_partial_overlap_is_reported():
    with pytest.warns(bf.DataWarning, match=r"using 2012-04-30 to 2017-03-31 \(60 of 120"):
        assert len(check_returns(MONTHLY, risk_free=BILLS[-60:]).table) == 60


@pytest.mark.parametrize(
    "returns",
    [
        DAILY.mask(DAILY.index == DAILY.index[5], -0.6).mask(DAILY.index == DAILY.index[9], 1.3),
        noise(pd.date_range("2020", periods=200), 0.09),
        noise(pd.date_range("1980", periods=40, freq="YE"), 0.3),
        noise(DAILY.index, 1e-5),
        BILLS["1979":"1982"],
    ],
)
def test_real_returns_are_accepted(returns):
    np.testing.assert_array_equal(check_returns(returns).table.iloc[:, 0], returns)


@pytest.mark.parametrize(
    ("returns", "options", "message"),
    [
        (DAILY * 100 / 4, {}, "looks like percent"),
        (BILLS["1970":"1999"] * 100, {}, "looks like"),
        (DAILY.to_numpy() * 100, {}, "looks like percent"),
        ((1 + DAILY).cumprod() * 0.5, {}, "looks like prices"),
        ((1 + DAILY).cumprod() * 30, {"unit": "percent"}, "looks like prices"),
        (MONTHLY, {"unit": "bps"}, "choose from"),
        (MONTHLY, {"periods_per_year": 252}, "contradicts the dates, which are monthly"),
        (MONTHLY.to_numpy(), {"risk_free": 0.04}, "pass periods_per_year="),
        (MONTHLY, {"risk_free": 4}, "write 4% as 0.04"),
        (MONTHLY, {"risk_free": BILLS * 0 + 0.04}, "not an annual yield"),
        (DAILY, {"risk_free": BILLS}, "returns is daily and risk_free is monthly"),
        (MONTHLY, {"risk_free": BILLS[:"1990"]}, "no date in common"),
        (MONTHLY, {"risk_free": BILLS.drop("2015-06-30")}, "no value on 2015-06-30"),
        (MONTHLY, {"risk_free": BILLS.to_numpy()[-120:]}, "risk_free has none"),
        (MONTHLY.reset_index(), {}, "'date' does not hold numbers"),
        (DAILY.set_axis(DAILY.index.strftime("%d/%m/%Y")), {}, "dates as text"),
        (MONTHLY.stack(), {}, "several index levels"),
        (MONTHLY.assign(empty=np.nan), {}, "no values for 'empty'"),
        (MONTHLY[:0], {}, "is empty"),
        ("returns.csv", {}, "use bayesfin.read_table"),
        (np.zeros((3, 6000)), {}, "past the limit of 5,000"),
    ],
)
def test_refusals(returns, options, message):
    with pytest.raises(bf.InputError, match=message):
        check_returns(returns, **options)


def test_no_move_is_lost_across_a_missing_price():
    prices = pd.DataFrame(
        {"a": [100, 110, np.nan, 99, 90], "b": [np.nan, np.nan, 50, 55, 44]}, DAILY.index[:5]
    )
    expected = [[0.1, np.nan], [np.nan, np.nan], [-0.1, 0.1], [-1 / 11, -0.2]]
    np.testing.assert_allclose(bf.to_returns(prices[::-1]), expected)
    assert bf.to_returns(prices["a"], kind="log").sum() == pytest.approx(np.log(0.9))


@pytest.mark.parametrize("price", [0, -37.6])
def test_a_price_that_is_not_positive_is_named(price):
    with pytest.raises(bf.InputError, match="'oil' is zero or negative on 2020-04-20"):
        bf.to_returns(
            pd.Series([18, price, 10], pd.date_range("2020-04-19", periods=3), name="oil")
        )
