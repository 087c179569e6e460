from functools import partial

import numpy as np
import pandas as pd
import pytest

import bayesfin as bf
from bayesfin.baselines import sample_moments
from bayesfin.portfolio import equal_weights, min_variance

pytestmark = pytest.mark.filterwarnings("ignore::bayesfin.DataWarning")

DAYS = bf.datasets.sp500().index[-200:]
run = partial(bf.backtest, model=sample_moments, window=60, every=10, progress=False)
run_risk = partial(bf.backtest_risk, window=150, progress=False, random_seed=1)


def prices(index=DAYS, names="abc", seed=0):
    steps = np.random.default_rng(seed).normal(0, 0.01, (len(index), len(names)))
    return pd.DataFrame(np.exp(steps.cumsum(axis=0)), index, list(names))


MIXED = prices().join(prices(pd.date_range(DAYS[0], DAYS[-1]), ["coin"], 1), how="outer")


@pytest.mark.parametrize("filled", [False, True])
def test_a_coin_beside_stocks_is_booked_on_the_stocks_days(filled):
    rates = pd.Series(1e-4, MIXED.index)
    given = bf.to_returns(MIXED.ffill() if filled else MIXED)
    found = run(given, portfolio=min_variance, risk_free=rates)
    at_closes = bf.to_returns((1 + rates).cumprod()[DAYS])
    expected = run(bf.to_returns(MIXED.dropna()), portfolio=min_variance, risk_free=at_closes)
    np.testing.assert_allclose(found.summary(), expected.summary(), atol=1e-7)
    assert found.returns.index.equals(DAYS[61:])


def test_weekends_are_not_compounded_in_the_wrong_terms():
    logs = bf.to_returns(MIXED, "log")
    with pytest.raises(bf.InputError, match="pass it kind='log'"):
        run(logs, model=lambda past: sample_moments(past, kind="log"))
    found = run(logs, model=partial(sample_moments, kind="log"), portfolio=equal_weights)
    expected = run(bf.to_returns(MIXED), portfolio=equal_weights)
    np.testing.assert_allclose(found.returns, expected.returns)


def test_a_stale_asset_sits_out_and_the_rest_trade_on():
    stale = prices()
    stale.iloc[75:, 0] = stale.iloc[74, 0]
    with pytest.warns(bf.DataWarning, match="'a' stopped trading or had a stale price"):
        found = run(bf.to_returns(stale), portfolio=min_variance)
    assert not found.failures
    assert (found.weights["a"][:2] > 0).all()
    assert (found.weights["a"][2:] == 0).all()
    rest = run(bf.to_returns(stale[["b", "c"]]), portfolio=min_variance)
    np.testing.assert_allclose(found.weights[["b", "c"]][2:], rest.weights[2:], atol=1e-8)


def test_a_loss_during_a_halt_is_booked_and_never_estimated_from():
    halted = pd.DataFrame(1 + 1e-6 * prices(names="ab"))
    halted.iloc[70:95, 0] = np.nan
    halted.iloc[95:, 0] *= 0.6
    seen = []

    def model(past):
        seen.append(sample_moments(past))
        return seen[-1]

    found = run(bf.to_returns(halted), model=model, portfolio=equal_weights)
    assert found.weights["a"].tolist()[2:4] == [0, 0]
    assert (1 + found.returns).prod() == pytest.approx(0.8, abs=1e-5)
    assert max(each.cov.max(axis=None) for each in seen) < 1e-12


@pytest.mark.parametrize(("scale", "unit"), [(1, None), (100, "percent")])
@pytest.mark.parametrize("after", [np.nan, 0.0])
def test_a_total_loss_is_booked(scale, unit, after):
    returns = bf.to_returns(prices())
    returns.iloc[80, 0], returns.iloc[81:, 0] = -1, after
    found = run(scale * returns, portfolio=equal_weights, unit=unit)
    assert found.returns.iloc[20] == pytest.approx(returns.iloc[80].mean())
    assert (found.weights["a"][3:] == 0).all()
    assert not found.failures
    held = {"a": 1, "b": 1, "c": 0}
    risk = run_risk(scale * returns, sample_moments, window=75, weights=held, unit=unit)
    assert risk.returns.iloc[-1] == pytest.approx(returns.iloc[80, :2].sum())


def test_a_last_price_of_zero_is_a_total_loss_and_an_earlier_one_an_error():
    failed = prices()
    failed.iloc[81:, 0] = 0
    with pytest.warns(bf.DataWarning, match="'a' ends at zero"):
        returns = bf.to_returns(failed)
    assert returns["a"].dropna().iloc[-1] == -1
    returns.iloc[90, 0] = 0.01
    with pytest.raises(bf.InputError, match="loses 100%"):
        run(returns)


def test_a_month_end_fund_is_refused():
    table = prices()
    table["a"] = table["a"].groupby(DAYS.to_period("M")).tail(1)
    with pytest.raises(bf.InputError, match="'a' is priced less often"):
        run(bf.to_returns(table), window=120)


def changed_after(table, date, how):
    later = table.index > date
    noise = np.random.default_rng(5).normal(0, 0.02, table.shape)
    changed = {
        "noise": table + noise,
        "stale": table.assign(a=0.0),
        "thin": table.mask((noise[:, :1] > 0) & table.notna()),
    }[how]
    return pd.concat([table[~later], changed[later]])


@pytest.mark.parametrize("how", ["noise", "stale", "thin"])
def test_no_weight_depends_on_later_returns(how):
    ragged = MIXED.copy()
    ragged.loc[DAYS[98:101], "a"] = ragged.loc[DAYS[97], "a"]
    returns = bf.to_returns(ragged)
    before, after = (
        run(x, portfolio=min_variance, baselines=False).weights[: DAYS[101]]
        for x in (returns, changed_after(returns, DAYS[101], how))
    )
    assert len(before) == 5
    pd.testing.assert_frame_equal(before, after, check_exact=True)


def with_regressor(x):
    def model(past):
        return bf.fit(bf.models.regression(past, x), method="exact", random_seed=1, progress=False)

    return model


def filtering(x, averaged=False):
    def model(past):
        values = {"intercept": 0, "coef": 0.5, "omega": 4e-6, "alpha": 0.1, "beta": 0.85}
        point = bf.at_parameters(bf.models.garch(past, "garch", errors="normal", exog=x), values)
        return bf.average({"only": point}, {"only": 1}) if averaged else point

    return model


@pytest.mark.parametrize("model", [with_regressor, filtering, partial(filtering, averaged=True)])
@pytest.mark.parametrize("how", ["noise", "stale"])
def test_no_value_at_risk_depends_on_anything_after_its_first_period(model, how):
    table = bf.to_returns(prices(names="ax"))
    table.iloc[157:160, 0] = 0.0

    def value_at_risk(table):
        options = {"exog": table["x"], "draws": 500}
        found = run_risk(table["a"], model(table["x"]), horizon=10, forecast_options=options)
        return found.value_at_risk

    before, after = value_at_risk(table), value_at_risk(changed_after(table, DAYS[161], how))
    assert before.index[1] == DAYS[161]
    np.testing.assert_array_equal(before[:2], after[:2])
    assert not before.equals(after)


@pytest.mark.parametrize("dated", [True, False])
def test_a_portfolios_forecast_holds_the_first_row_of_exog(dated):
    table = bf.to_returns(prices(names="abx"))[:75]
    table = table if dated else table.reset_index(drop=True)
    x, seen = table["x"], []
    returns = table[["a", "b"]].add(x, axis=0)

    def portfolio(predictive, current):
        seen.append(predictive.mean)
        return current * 0 + 0.5

    def model(past):
        return with_regressor(x[past.index])(past)

    run(returns, model=model, portfolio=portfolio, forecast_options={"exog": x}, baselines=False)
    for found, row in zip(seen, (60, 70), strict=True):
        expected = bf.forecast(model(returns[row - 60 : row]), 10, exog={"x": x.iloc[row]})
        np.testing.assert_allclose(found, expected.mean)


def test_a_function_that_gives_a_predictive_is_called_for_each_forecast():
    returns = bf.to_returns(prices()["a"])
    found = run_risk(returns, sample_moments, refit_every=20).value_at_risk
    past = returns.rolling(150)
    np.testing.assert_allclose(found, (2.326348 * past.std() - past.mean())[149:-1], rtol=1e-6)


@pytest.mark.parametrize("share", [0.5, 0.7])
def test_days_without_a_trade_count_alike_with_blank_rows_or_none(share):
    whole = prices(pd.bdate_range("2015", periods=460), "a")["a"]
    trades = np.random.default_rng(1).random(len(whole)) < share
    trades[[0, 1, -1]] = True
    blank = bf.to_returns(whole.where(trades))
    absent = blank.dropna()
    assert bf.check_returns(absent).convention.periods_per_year == 252
    options = {"window": 400, "portfolio": equal_weights, "baselines": False}
    expected, found = run(blank, **options), run(absent, **options)
    assert not found.failures
    assert len(found.returns) == len(blank) - 400
    pd.testing.assert_series_equal(found.returns, expected.returns, check_freq=False)
    tested = [run_risk(x, model=sample_moments, window=400) for x in (blank, absent)]
    assert str(tested[0]) == str(tested[1])
