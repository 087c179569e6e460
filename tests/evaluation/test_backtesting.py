from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest

import bayesfin as bf
from bayesfin.baselines import sample_moments
from bayesfin.portfolio import equal_weights, max_sharpe, max_utility, min_variance

RETURNS, FACTORS = bf.datasets.industries().iloc[-30:, :3], bf.datasets.factors()
BILLS, DATES = FACTORS["RF"], RETURNS.index
run = partial(bf.backtest, window=24, progress=False)
plug_in = partial(run, model=sample_moments)
utility = partial(max_utility, risk_aversion=30, budget=None, bounds=None)


def test_accounts_match_a_hand_computation():
    table = RETURNS.iloc[:28, :2].set_axis(["a", "b"], axis=1).copy()
    table.iloc[24:] = [[0.10, -0.10], [0.00, 0.20], [-0.50, 0.00], [0.10, 0.10]]
    seen = []

    def fixed(predictive, current):
        seen.append(current.tolist())
        return {"b": 0.3, "a": 0.5}

    cost = {"b": 0.02, "a": 0.01}
    result = plug_in(table, portfolio=fixed, every=2, cost=cost, risk_free=0.12, baselines=False)
    # 1000 pays 5 + 6 to buy, and leaves 494.5 in a, 296.7 in b and 197.8 in cash at 1% a month.
    first = 543.95 + 267.03 + 199.778
    second = 543.95 + 320.436 + 201.77578
    sold, bought = 543.95 - 0.5 * second, 0.3 * second - 320.436
    left = second - 0.01 * abs(sold) - 0.02 * abs(bought)
    third, fourth = left * (0.25 + 0.3 + 0.202), left * (0.275 + 0.33 + 0.20402)
    np.testing.assert_allclose(1000 * result.wealth, [first, second, third, fourth])
    np.testing.assert_allclose(seen, [[0, 0], [543.95 / second, 320.436 / second]])
    np.testing.assert_allclose(result.turnover, [0.8, (abs(sold) + abs(bought)) / second])
    assert result.weights.index.equals(DATES[[24, 26]])
    figures = result.summary(risk_aversion=4).loc["model"]
    monthly = np.array([first / 1000, second / first, third / second, fourth / third]) - 1
    mean, variance = 12 * monthly.mean(), 12 * monthly.var(ddof=1)
    assert figures["worst drawdown"] == pytest.approx(1 - third / second)
    assert figures["compound return"] == pytest.approx((fourth / 1000) ** 3 - 1)
    assert figures["Sharpe ratio"] == pytest.approx((mean - 0.12) / variance**0.5)
    assert figures["certainty equivalent"] == pytest.approx(mean - 2 * variance)
    assert figures["turnover"] == pytest.approx(3 * result.turnover.iloc[1])


def test_later_data_moves_no_earlier_weight_and_nor_does_the_executor():
    changed = RETURNS.copy()
    changed.iloc[27:] = -2 * changed.iloc[27:]
    options = {"portfolio": partial(bf.portfolio.min_cvar, level=0.9), "random_seed": 1}
    result = run(RETURNS, baselines=False, **options)
    with ThreadPoolExecutor(2) as executor:
        other = run(changed[:-1], executor=executor, baselines=False, **options)
    pd.testing.assert_frame_equal(other.weights[:4], result.weights[:4], check_exact=True)
    assert not np.allclose(other.weights.iloc[4], result.weights.iloc[4])


@pytest.mark.parametrize("expanding", [False, True])
def test_a_window_equals_the_four_steps(expanding):
    model = partial(bf.models.mean_covariance, risk_free=BILLS)
    result = run(RETURNS[:26], model, utility, expanding=expanding)
    past = RETURNS[0 if expanding else 1 : 25]
    predictive = bf.forecast(bf.fit(model(past), method="exact", draws=50, progress=False))
    np.testing.assert_allclose(result.weights.iloc[1], utility(predictive).weights, atol=1e-7)
    markowitz = utility(sample_moments(past, risk_free=BILLS)).weights
    np.testing.assert_allclose(result.baselines["plug-in Markowitz"].weights.iloc[1], markowitz)
    np.testing.assert_allclose(
        result.baselines["equal weights"].returns, RETURNS[24:26].mean(axis=1)
    )


def test_units_and_rates_are_found_wherever_they_are_given():
    expected = plug_in(RETURNS, portfolio=utility, risk_free=BILLS)
    np.testing.assert_allclose(expected.risk_free, BILLS[-6:], atol=1e-15)
    percent = {"unit": "percent", "risk_free": 100 * BILLS}
    for result in (
        run(100 * RETURNS[::-1], partial(sample_moments, **percent), utility),
        run(100 * RETURNS, lambda past: sample_moments(past, **percent), utility),
        run(100 * RETURNS, sample_moments, utility, **percent),
        run(RETURNS, lambda past: sample_moments(100 * past, **percent), utility, risk_free=BILLS),
    ):
        np.testing.assert_allclose(result.returns, expected.returns, atol=1e-9)
    logs = run(np.log1p(RETURNS), lambda past: sample_moments(past, kind="log"), equal_weights)
    np.testing.assert_allclose(logs.returns, RETURNS[24:].mean(axis=1))
    np.testing.assert_allclose(
        plug_in(RETURNS, portfolio=partial(utility, risk_free=0.06)).returns,
        plug_in(RETURNS, portfolio=utility, risk_free=0.06).returns,
    )


def test_cash_earns_the_rate_that_the_optimiser_was_given_on_each_date():
    rates = pd.Series(np.linspace(0, 0.29, 30), DATES)

    def timed(predictive, current):
        return utility(predictive, risk_free=rates[predictive.as_of])

    result = plug_in(RETURNS, portfolio=timed)
    cash = rates.shift()[24:] / 12
    np.testing.assert_allclose(result.risk_free, cash)
    earned = (result.weights * RETURNS[24:]).sum(axis=1) + (1 - result.weights.sum(axis=1)) * cash
    np.testing.assert_allclose(result.returns, earned)


def test_markowitz_leaves_out_the_dates_that_have_no_rate():
    with pytest.warns(bf.DataWarning, match="overlap only in part"):
        result = plug_in(RETURNS, portfolio=utility, risk_free=BILLS[DATES[8] :])
    np.testing.assert_allclose(result.baselines["plug-in Markowitz"].weights, result.weights)


def test_a_portfolio_that_needs_the_models_own_forecast_loses_only_the_baseline():
    def by_loading(predictive, current):
        return predictive.factors.loadings.iloc[:, 0]

    with pytest.warns(bf.FailureWarning, match="is left out.*AttributeError"):
        result = run(RETURNS, partial(bf.baselines.pca, n_factors=1), by_loading)
    assert len(result.weights) == 6


def test_a_pricing_model_earns_its_factor_and_the_rate():
    model = partial(bf.models.capm, market=FACTORS["Mkt-RF"], mispricing_sd=0, risk_free=BILLS)
    result = run(RETURNS[:26], model, lambda predictive, current: {"Mkt-RF": 1})
    np.testing.assert_allclose(result.returns, (FACTORS["Mkt-RF"] + BILLS)[DATES[24:26]])


def test_an_average_of_pricing_models_earns_the_factor_of_any():
    def model(past):
        rivals = {"one": ["Mkt-RF"], "two": ["Mkt-RF", "SMB"]}
        fit = partial(bf.fit, method="exact", draws=10, progress=False)
        apt = partial(bf.models.apt, past, risk_free=BILLS)
        return bf.average({key: fit(apt(FACTORS[names])) for key, names in rivals.items()})

    result = run(RETURNS[:25], model, lambda predictive, current: {"SMB": 1})
    np.testing.assert_allclose(result.returns, (FACTORS["SMB"] + BILLS)[DATES[24:25]])


@pytest.mark.parametrize("expanding", [False, True])
def test_rates_without_dates_go_by_position(expanding):
    walk = partial(plug_in, portfolio=utility, expanding=expanding, baselines=False)
    bare = walk(RETURNS.to_numpy(), risk_free=BILLS[DATES].to_numpy(), periods_per_year=12)
    np.testing.assert_allclose(bare.returns, walk(RETURNS, risk_free=BILLS).returns)


def test_assets_enter_and_leave():
    table = RETURNS.copy()
    table.iloc[:14, 1], table.iloc[27:, 2] = np.nan, np.nan
    with pytest.warns(bf.DataWarning) as caught:
        result = plug_in(table, portfolio=equal_weights, cost=0.01)
    assert any(
        "'Manuf' had no return while held, first on 2017-01" in str(w.message) for w in caught
    )
    held = [[1, 0, 1]] * 2 + [[1, 1, 1]] * 2 + [[1, 1, 0]] * 2
    np.testing.assert_allclose(result.weights, held / np.sum(held, axis=1, keepdims=True))
    # The third asset keeps its last price for a month, and its sale then costs like any other.
    values = 1 + table.iloc[27].fillna(0)
    assert result.turnover.iloc[4] == pytest.approx(2 * values.iloc[2] / values.sum())


def test_a_holiday_does_not_sell_an_asset():
    table = pd.concat([bf.datasets.sp500(), bf.datasets.nasdaq()], axis=1)[-28:].copy()
    table.iloc[25, 0] = np.nan
    with pytest.warns(bf.DataWarning):
        assert (plug_in(table, portfolio=equal_weights).weights == 0.5).all(axis=None)


def test_a_failed_window_is_named_and_keeps_the_holdings():
    def model(past):
        return 1 / 0 if past.index[-1] in DATES[[23, 26]] else sample_moments(past)

    with pytest.warns(bf.FailureWarning, match="2 of 6 windows.*2016-10-31.*ZeroDivisionError"):
        result = run(RETURNS, model, min_variance)
    assert list(result.failures) == list(DATES[[24, 27]])
    assert result.returns.index.equals(DATES[25:])
    assert result.turnover[DATES[27]] == 0
    whole = plug_in(RETURNS, portfolio=min_variance).weights
    np.testing.assert_allclose(result.weights[-2:], whole[-2:], atol=1e-8)


def test_an_unreachable_target_names_the_date_or_is_held():
    means = RETURNS.rolling(24).mean().max(axis=1).shift().dropna()
    target = partial(bf.portfolio.target_return, target=12 * means.median())
    missed = means.index[means < means.median()]
    with pytest.raises(bf.InputError, match=f"held from {missed[0].date()}"):
        plug_in(RETURNS, portfolio=target)
    with pytest.warns(bf.FailureWarning):
        assert list(plug_in(RETURNS, portfolio=target, infeasible="hold").failures) == list(missed)


def test_initial_weights_let_a_turnover_limit_start():
    slow = partial(min_variance, constraints=[bf.portfolio.Turnover(0.1)])
    with pytest.raises(bf.InputError, match="initial="):
        plug_in(RETURNS, portfolio=slow)
    assert plug_in(RETURNS, portfolio=slow, initial={"Durbl": 1}).turnover.max() < 0.1 + 1e-6


def test_ruin_ends_the_record():
    with pytest.warns(bf.DataWarning, match="lost everything on 2016-10-31"):
        result = plug_in(RETURNS, portfolio=lambda p, current: {"Durbl": 90}, baselines=False)
    assert result.returns.tolist() == [-1]


def test_more_assets_than_dates_leaves_markowitz_out():
    with pytest.warns(bf.FailureWarning, match="is left out"):
        result = run(bf.datasets.industries()[-12:], bf.baselines.ledoit_wolf, window=10)
    assert list(result.baselines) == ["equal weights"]


def test_sharpe_errors_match_the_spread_of_many_histories():
    base, rng = plug_in(RETURNS), np.random.default_rng(0)
    record = partial(type(base), **vars(base) | {"baselines": {}})
    rows = []
    for _ in range(300):
        own = pd.Series(0.02 + 0.02 * (1 - rng.gamma(4, 1 / 4, 2000)) * 2)
        other = record(returns=own + rng.normal(0, 0.01, 2000))
        rows.append(record(returns=own, baselines={"other": other}).summary().loc["other"])
    table = pd.DataFrame(rows)
    for figure, error in (
        ("Sharpe ratio", "its standard error"),
        ("Sharpe ratio less the model's", "error of that"),
    ):
        assert table[error].mean() == pytest.approx(table[figure].std(), rel=4.5 / 600**0.5)


def test_arrays_and_one_series_work_and_print():
    result = plug_in(RETURNS.to_numpy(), portfolio=min_variance)
    np.testing.assert_allclose(result.returns, plug_in(RETURNS, portfolio=min_variance).returns)
    assert "periods_per_year" in repr(result)
    assert "<table" in plug_in(RETURNS["Durbl"])._repr_html_()


def annual(past):
    return bf.Predictive.from_moments(12 * past.mean(), 12 * past.cov())


def at_the_latest_rate(past):
    return sample_moments(past, risk_free=past.index[-1].month / 100)


def of_the_past_market(past):
    return bf.models.capm(past, FACTORS["Mkt-RF"][: past.index[-1]], risk_free=BILLS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 30}, "none of the 30 dates"),
        ({"cost": 10}, "basis points"),
        ({"model": lambda past: sample_moments(RETURNS)}, "used some up to 2017-03-31"),
        ({"model": lambda past: bf.models.mean_covariance(RETURNS)}, "used some up to 2017-03-31"),
        ({"model": lambda past: past}, "must give a pymc.Model"),
        ({"model": lambda past: sample_moments(past), "kind": "log"}, "pass it to the model too"),
        ({"model": partial(sample_moments, risk_free=BILLS[:-1])}, "no value on 2017-03-31"),
        ({"model": lambda past: sample_moments(np.log1p(past), kind="log")}, "is unclear"),
        ({"model": annual}, "periods_per_year=1, and the returns have 12"),
        ({"model": at_the_latest_rate}, "changes from window to window"),
        ({"model": of_the_past_market}, "'Mkt-RF' ends on 2016-09-30"),
        ({"portfolio": lambda predictive: {}}, "current=weights"),
        ({"draws": 100}, "'draws' has no effect"),
        ({"forecast_options": {"horizon": 3}}, "sets 'horizon'"),
        ({"executor": 2}, "executor must be"),
        ({"portfolio": max_sharpe}, "2016-10-31.*risk_free"),
        ({"returns": 100 * RETURNS}, "None of the windows.*percent"),
        ({"returns": RETURNS.mask(RETURNS.iloc[-1, 0] == RETURNS, -99.99)}, "2017-03-31"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(bf.InputError, match=message):
        plug_in(**{"returns": RETURNS} | options)
