from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from arch import univariate as arch

import bayesfin as bf
from bayesfin.baselines import sample_moments

SP500 = bf.datasets.sp500()
BOTH = pd.concat([SP500, bf.datasets.nasdaq()], axis=1)[-300:]
run = partial(bf.backtest_risk, window=250, progress=False)
# The relative Monte Carlo error of a 99% VaR or shortfall from 50,000 fat-tailed draws, against
# one from 100,000, is under 2.2%.
ERROR = 0.022


@cache
def plain_normal(level):
    frozen = sample_moments(SP500[-1250:-1000])
    return run(SP500[-650:], lambda past: frozen, level)


@pytest.mark.parametrize("level", [0.9, 0.99])
@pytest.mark.parametrize("scale", [0.001, 0.8, 1, 1.3, 1.6, 100])
def test_coverage_tests_agree_with_arch(level, scale):
    result = plain_normal(level)
    result = replace(result, value_at_risk=scale * result.value_at_risk)
    pair, p = (result.returns, result.value_at_risk), 1 - level
    theirs = [
        arch.kupiec_pof(*pair, p),
        arch.christoffersen_independence(*pair),
        arch.christoffersen_conditional_coverage(*pair, p),
    ]
    np.testing.assert_allclose(result.tests, [[t.stat, t.pval] for t in theirs], atol=1e-7)
    light = arch.traffic_light(*pair, p)
    assert result.traffic_light == (light.zone, light.exceptions, 250, light.probability)


def test_the_zones_are_those_of_the_basel_table():
    from bayesfin.evaluation.coverage import traffic_light

    zones = [traffic_light(np.arange(250) < count, 0.99).zone for count in (4, 5, 9, 10)]
    assert zones == ["green", "yellow", "yellow", "red"]


def test_horizons_do_not_overlap_in_the_tests_and_weights_are_money():
    weights = {BOTH.columns[1]: -2e5, BOTH.columns[0]: 1e6}
    options = {"horizon": 10, "refit_every": 1, "weights": weights, "risk_free": 0.0252}
    apart = run(BOTH, sample_moments, **options)
    assert apart.returns.index.equals(BOTH.index[250::10])
    realised = ((1 + BOTH[260:270] - 0.0001).prod() - 1) @ pd.Series(weights)
    assert apart.returns.iloc[1] == pytest.approx(realised)
    book = (BOTH[10:260] - 0.0001) @ pd.Series(weights)
    assert apart.value_at_risk.iloc[1] == pytest.approx(
        2.326348 * book.std() * 10**0.5 - 10 * book.mean()
    )
    every = run(BOTH, sample_moments, overlapping=True, **options)
    assert len(every.returns) == 41
    pd.testing.assert_series_equal(every.summary(), apart.summary())
    assert "36" in repr(every)


def test_gaps_are_left_out_and_a_failed_refit_loses_only_its_dates():
    returns = SP500[-310:].copy()
    returns.iloc[255:260] = np.nan

    def model(past):
        return 1 / 0 if past.index[-1] == returns.index[269] else sample_moments(past.dropna())

    with pytest.warns(bf.FailureWarning), pytest.warns(bf.DataWarning, match="6 of 60 forecasts"):
        result = run(returns, model, refit_every=20)
    assert list(result.failures) == [returns.index[270]]
    assert result.returns.index.equals(returns.index[np.r_[250:255, 261:270, 290:310]])


@pytest.mark.xdist_group("garch")
def test_a_crash_breaches_and_moves_only_later_forecasts():
    calm = bf.datasets.sp500()["2017":][:262]
    crashed = calm.copy()
    crashed.iloc[256:] = -0.08
    before, after = (run(x, random_seed=1, draws=250) for x in (calm, crashed[:-2]))
    for name in ("value_at_risk", "expected_shortfall"):
        np.testing.assert_array_equal(getattr(before, name)[:7], getattr(after, name)[:7])
    assert after.breaches.iloc[6]
    assert after.value_at_risk.iloc[7] > 1.5 * before.value_at_risk.iloc[7]


def assert_like_forecast(factory, returns, horizon=1, rates=None, **fitting):
    idata, later = None, returns[500:]

    def model(past):
        nonlocal idata
        idata = bf.fit(factory(past), random_seed=1, progress=False, **fitting)
        return idata

    result = run(returns, model, horizon=horizon, window=500, random_seed=1)
    for date in result.returns.index[[0, 1, len(result.returns) // 2, -1]]:
        new = later[later.index < date]
        news = {"new_data": new, "risk_free": rates} if len(new) else {}
        expected = bf.forecast(idata, horizon, random_seed=2, **news)
        assert [result.value_at_risk[date], result.expected_shortfall[date]] == pytest.approx(
            [expected.value_at_risk(0.99), expected.expected_shortfall(0.99)], rel=4.5 * ERROR
        )
    return result


@pytest.mark.xdist_group("garch")
@pytest.mark.parametrize("horizon", [1, 10])
def test_forecasts_between_refits_are_those_of_new_data(horizon):
    logs = 100 * np.log1p(SP500[:"2008-10-31"][-540:])
    rates = pd.Series(0.01, SP500.index)
    factory = partial(bf.models.garch, kind="log", unit="percent", risk_free=rates)
    result = assert_like_forecast(factory, logs, horizon, rates)
    first = np.expm1((logs[500 : 500 + horizon] - 0.01).sum() / 100)
    assert result.returns.iloc[0] == pytest.approx(first)


@pytest.mark.parametrize("averaged", [False, True])
def test_regressors_move_with_the_date(averaged):
    factors = bf.datasets.factors()[-64:]
    y, X = factors["SMB"], factors[["Mkt-RF"]].set_axis(factors.index.to_period("M").start_time)
    fit = partial(bf.fit, method="exact", draws=250, random_seed=1, progress=False)
    idata = fit(bf.models.regression(y[:60], X))
    expected = [
        bf.forecast(idata, exog=dict(X.iloc[row])).value_at_risk(0.9) for row in range(60, 64)
    ]
    made, exog = (
        (bf.average({"only": idata}, {"only": 1}), X) if averaged else (idata, X.to_period())
    )
    found = run(
        y, lambda past: made, 0.9, window=60, forecast_options={"exog": exog}, random_seed=1
    )
    # A normal's 90% quantile from 20,000 draws is good to 0.012 standard deviations.
    np.testing.assert_allclose(found.value_at_risk, expected, atol=4.5 * 0.014 * y.std())


def test_an_average_filters_through_the_models_that_can():
    y = SP500[:"2008-10-16"][-253:]
    values = {"mu": 0, "omega": 4e-6, "alpha": 0.15, "beta": 0.8, "nu": 5}
    fits = {
        "GARCH": bf.at_parameters(bf.models.garch(y[:250]), values),
        "normal": bf.fit(bf.models.mean_covariance(y[:250]), method="exact", progress=False),
    }

    def model(past):
        bf.baselines.sample_moments(past)  # shows the backtest how the returns are read
        return bf.average(fits, {"GARCH": 0.5, "normal": 0.5})

    found = run(y, model, random_seed=1).value_at_risk.iloc[-1]
    # The normal's share of such losses is nil, so the mixture's 1% is the other's 2%.
    alone = bf.forecast(fits["GARCH"], new_data=y[250:252], random_seed=2).value_at_risk(0.98)
    assert found == pytest.approx(alone, rel=4.5 * ERROR)


@pytest.mark.parametrize("averaged", [False, True])
def test_a_market_closure_right_after_a_refit_skips_no_date(averaged):
    y = SP500[:"2001-09-19"][-103:]
    values = {"mu": 0, "omega": 4e-6, "alpha": 0.15, "beta": 0.8, "nu": 5}

    def model(past):
        point = bf.at_parameters(bf.models.garch(past), values)
        return bf.average({"only": point}, {"only": 1}) if averaged else point

    found = run(y, model, window=100, random_seed=1).value_at_risk
    expected = [
        bf.forecast(model(y[:n]), random_seed=2).value_at_risk(0.99) for n in (100, 101, 102)
    ]
    np.testing.assert_allclose(found, expected, rtol=4.5 * ERROR)
    with pytest.raises(bf.InputError, match="If the market was closed"):
        bf.forecast(model(y[:100]), new_data=y[100:])


def test_predictors_without_dates_are_refused_between_refits():
    y, x = BOTH.reset_index(drop=True).T.to_numpy()
    y, x = pd.Series(y, name="y"), pd.Series(x, name="x")

    def model(past):
        return bf.models.predictive_var(past, x[past.index])

    with pytest.raises(bf.InputError, match="give both dates"):
        run(y, model, method="exact", draws=10, forecast_options={"exog": x})


@pytest.mark.xdist_group("garch")
def test_rows_without_dates_and_a_window_that_ends_in_a_gap():
    returns = SP500[-262:].mask(np.isin(np.arange(262), [*range(245, 250), *range(253, 258)]))
    with pytest.warns(bf.DataWarning, match="Left out 7 of 12"):
        dated, bare = (run(x, random_seed=1) for x in (returns, returns.to_numpy()))
    assert bare.returns.index.tolist() == [251, 252, 259, 260, 261]
    np.testing.assert_allclose(dated.value_at_risk, bare.value_at_risk, rtol=4.5 * ERROR)


@pytest.mark.slow
@pytest.mark.parametrize(
    "factory",
    [
        partial(bf.models.switching_garch),
        partial(bf.models.stochastic_volatility, leverage=True),
    ],
)
def test_other_filters_agree_with_new_data(factory):
    assert_like_forecast(factory, SP500[:"2008-10-31"][-540:])


@pytest.mark.parametrize("variance", ["gjr", "egarch"])
def test_one_pass_follows_arma_terms_and_gaps_exactly(variance):
    from bayesfin.inference.trace import as_fitted
    from bayesfin.models.fitted import Ahead
    from bayesfin.models.garch import forward

    returns = SP500[-60:].mask(np.arange(60) == 55).to_numpy()
    model = bf.models.garch(returns, variance, errors="normal", ar=2, ma=1, in_mean=True)
    values = {
        "omega": 1e-5 if variance == "gjr" else -1.0,
        "alpha": 0.1,
        "gamma": 0.05,
        "beta": 0.85,
    }
    values |= {"intercept": 0.001, "risk_premium": 0.3, "ar": [0.4, -0.2], "ma": 0.3}
    fit = as_fitted(bf.at_parameters(model, values)).at_mean()
    rows = np.arange(53, 60)
    for row, found in zip(
        rows, forward.onwards(fit, rows, 5, np.random.default_rng(1)), strict=True
    ):
        past = replace(fit, tables={name: table[:row] for name, table in fit.tables.items()})
        expected = forward.simulate(past, Ahead(1, 5, np.random.default_rng(1))).paths
        np.testing.assert_allclose(found, expected[..., 0, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": None}, "must be a Series or dict"),
        ({"weights": dict.fromkeys(BOTH, 0)}, "all zero"),
        ({"level": 99}, "like 0.99"),
        ({"horizon": 60}, "No 60 periods in a row"),
        ({"overlapping": True}, "no effect"),
        ({"model": bf.Predictive.from_draws, "horizon": 5}, "needs 5"),
        ({"model": bf.Predictive.from_draws}, "with periods_per_year=252"),
        ({"model": lambda past: sample_moments(past.iloc[:, :1])}, "no forecast of"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(bf.InputError, match=message):
        run(BOTH, **{"model": sample_moments, "weights": dict.fromkeys(BOTH, 0.5)} | options)
