"""Wrong quotes, unadjusted splits, yields in place of returns, and crises in new data."""

import warnings

import numpy as np
import pandas as pd
import pytest

import bayesfin as bf
from bayesfin.data.returns import check_returns

pytestmark = pytest.mark.filterwarnings("error::bayesfin.errors.DataWarning")
DAYS = pd.bdate_range("2021-01-04", periods=300)
SHOCKS = np.random.default_rng(0).normal(0, 0.012, (300, 3))
PRICES = pd.DataFrame(50 * np.exp(SHOCKS.cumsum(axis=0)), DAYS, ["A", "B", "C"])
DAY = "2021-08-02"  # row 150
MONTHLY, BILLS = bf.datasets.industries(), bf.datasets.factors()["RF"]
# Like those of an insurer that failed in September 2008.
CRISIS = [-0.3, -0.6, -0.2, -0.45, 0.3, 0.45, 0.25, 0.05, -0.35]
GARCH = {"mu": 0.0, "omega": 3e-6, "alpha": 0.08, "beta": 0.9}


def scaled(rows, factor):
    prices = PRICES.copy()
    prices.iloc[rows, 1] *= factor
    return prices


def changes(prices):
    return prices.pct_change().iloc[1:]


@pytest.mark.parametrize("factor", [100, 0.01, 10, 0.1, 1000])
@pytest.mark.parametrize("run", [1, 4])
def test_a_wrong_price_is_named_in_prices_and_in_returns_of_each_kind(factor, run):
    prices = scaled(slice(150, 150 + run), factor)
    back = DAYS[150 + run].date()
    for read in (
        lambda **x: bf.to_returns(prices, **x),
        lambda **x: bf.to_returns(prices, "log", frequency="monthly", **x),
        lambda **x: check_returns(changes(prices), **x),
        lambda **x: check_returns(100 * np.log1p(changes(prices)), kind="log", unit="percent", **x),
    ):
        with pytest.raises(
            bf.InputError, match=f"'B' .* on {DAY} and is back on {back}.*trust='B'"
        ):
            read(trust="A")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The prices stop")
            read(trust="B")


@pytest.mark.parametrize(
    ("rows", "factor", "message"),
    [
        (slice(150, 220), 100, f"on {DAY} and is back"),  # pence for pounds
        (0, 100, "2021-01-05, its first return"),
        (0, 0.01, "2021-01-05, its first return"),
        (-1, 100, "2022-02-25, its last date"),
        (slice(150, None, 7), 100, f"on {DAY} and is back"),
    ],
)
def test_prices_in_another_unit_are_found_anywhere(rows, factor, message):
    with pytest.raises(bf.InputError, match=message):
        bf.to_returns(scaled(rows, factor))


def test_a_wrong_price_is_found_across_a_gap_and_the_remedy_works():
    prices = scaled(150, 100)
    prices.iloc[151:153, 1] = np.nan
    with pytest.raises(bf.InputError, match=f"on {DAY} and is back on 2021-08-05"):
        bf.to_returns(prices)
    prices.loc[DAY, "B"] = np.nan
    growth = (1 + bf.to_returns(prices)).prod()
    np.testing.assert_allclose(growth, PRICES.iloc[-1] / PRICES.iloc[0])


@pytest.mark.parametrize(
    ("factor", "split"),
    [(1 / 4, "4-for-1"), (1 / 2, "2-for-1"), (1 / 20, "20-for-1"), (10, "1-for-10 reverse")],
)
def test_a_split_is_named_and_left_as_it_is(factor, split):
    prices = scaled(slice(150, None), factor)
    with pytest.warns(bf.DataWarning, match=f"'B' .* on {DAY}, as in a {split} split"):
        returns = bf.to_returns(prices)
    np.testing.assert_allclose(returns, changes(prices))
    with pytest.warns(bf.DataWarning, match=f"{split} split"):
        bf.baselines.sample_moments(returns)
    bf.baselines.sample_moments(returns, trust=["B"])


@pytest.mark.parametrize(
    "moves", [[-0.22], [-0.35], [-0.6], [-0.45, 0.6], [0.7], [-0.3, -0.66], CRISIS]
)
def test_real_crashes_pass_in_silence(moves):
    returns = changes(PRICES)
    returns.iloc[150 : 150 + len(moves), 1] = moves
    np.testing.assert_array_equal(check_returns(returns).table, returns)


def test_a_halving_in_a_market_crash_is_no_split():
    returns = pd.DataFrame(np.random.default_rng(1).normal(0, 0.02, (100, 8)), DAYS[:100])
    returns.iloc[50, 0] = -0.5
    with pytest.warns(bf.DataWarning, match="2-for-1"):
        check_returns(returns)
    returns.iloc[50, 1:] = -0.2
    check_returns(returns)


def test_a_penny_stock_may_bounce_between_ticks():
    ticks = np.random.default_rng(2).choice([0.01, 0.03], 300)
    assert bf.to_returns(pd.Series(ticks, DAYS)).max() == pytest.approx(2)


def test_trust_takes_only_names():
    with pytest.raises(bf.InputError, match="trust must be a column's name"):
        bf.to_returns(PRICES, trust=0.5)


BACKTESTS = {
    "portfolio": lambda r, **x: bf.backtest(r, bf.baselines.sample_moments, every=40, **x),
    "risk": lambda r, **x: bf.backtest_risk(r["B"], bf.baselines.sample_moments, **x),
}


@pytest.mark.parametrize("kind", BACKTESTS)
def test_a_backtest_refuses_a_wrong_price_and_warns_once_of_a_split(kind):
    def run(prices, **options):
        return BACKTESTS[kind](changes(prices)[60:200], window=100, progress=False, **options)

    with pytest.raises(bf.InputError, match=f"'B' rises .* on {DAY}"):
        run(scaled(150, 100))
    with pytest.warns(bf.DataWarning) as notes:
        run(scaled(slice(150, None), 1 / 4))
    assert sum("4-for-1" in str(note.message) for note in notes) == 1
    assert not any("windows" in str(note.message) for note in notes)
    assert not run(scaled(150, 100), trust="B").failures


@pytest.mark.parametrize("scale", [1, 100])
def test_returns_in_place_of_prices_are_named(scale):
    with pytest.raises(bf.InputError, match=r"looks like returns, not prices.*as they are"):
        bf.to_returns(scale * MONTHLY)


@pytest.mark.parametrize(
    "years", [slice("1950", "1959"), slice("1979", "1982"), slice("2005", None)]
)
@pytest.mark.parametrize(("unit", "scale"), [(None, 1), ("decimal", 1), ("percent", 100)])
def test_a_low_yield_is_refused_unless_it_is_confirmed(years, unit, scale):
    returns = scale * MONTHLY[years]
    options = {"risk_free": pd.Series(0.015 * scale, returns.index), "unit": unit}
    with pytest.raises(bf.InputError, match=r"18% a year.*divide by 12.*trust='risk_free'"):
        check_returns(returns, **options)
    net = check_returns(returns, **options, trust="risk_free").table
    np.testing.assert_allclose(net, returns - 0.015 * scale)


def test_yields_are_refused_though_they_were_mostly_near_zero_or_below():
    returns = MONTHLY["2008":"2016"]
    assert 12 * (12 * BILLS[returns.index]).median() < 0.02
    for yields in (12 * BILLS, 0 * BILLS - 0.005):
        with pytest.raises(bf.InputError, match="not an annual yield"):
            check_returns(returns, risk_free=yields)


def test_true_bill_returns_pass_in_every_period():
    check_returns(MONTHLY, risk_free=BILLS)
    for start in MONTHLY["1979":"1982"].index[::3]:
        returns = MONTHLY[start:].iloc[:6]
        check_returns(returns, risk_free=BILLS)
        rates = BILLS[returns.index].to_numpy()
        check_returns(returns.to_numpy(), risk_free=rates, periods_per_year=12)


def garch_of_b(**options):
    model = bf.models.garch(changes(PRICES)["B"], variance="garch", errors="normal", **options)
    return bf.at_parameters(model, GARCH)


def following(values):
    return pd.Series(values, pd.bdate_range(DAYS[-1], periods=len(values) + 1)[1:])


@pytest.mark.parametrize("count", [1, 2, 3, 5, 9])
def test_a_crisis_updates_a_forecast(count):
    point = garch_of_b()
    variance = bf.forecast(point, draws=10).cov.iloc[0, 0]
    for shock in CRISIS[:count]:
        variance = GARCH["omega"] + GARCH["alpha"] * shock**2 + GARCH["beta"] * variance
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*taken as a crisis")
        updated = bf.forecast(point, new_data=following(CRISIS[:count]), draws=10)
    assert updated.cov.iloc[0, 0] == pytest.approx(variance)


def test_new_data_is_screened_as_the_fit_was():
    point, spike = garch_of_b(), following([0.01, 99, -0.99, 0.01])
    with pytest.raises(bf.InputError, match="looks like percent; use the same unit"):
        bf.forecast(point, new_data=following(100 * SHOCKS[:10, 0]))
    with pytest.raises(bf.InputError, match=r"is back on 2022-03-02.*trust='B' to the factory"):
        bf.forecast(point, new_data=spike)
    with pytest.warns(bf.DataWarning, match="4-for-1"):
        bf.forecast(point, new_data=following([-0.75]), draws=10)
    with warnings.catch_warnings(action="ignore"):  # that paths lose everything
        assert bf.forecast(garch_of_b(trust="B"), new_data=spike, draws=10).cov.iloc[0, 0] > 1
