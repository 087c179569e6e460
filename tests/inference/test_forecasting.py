import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesfin as bf
from bayesfin.models.registry import specs_of
from tests.helpers import assert_mean

Y, MONTHLY = bf.datasets.sp500()[-300:], bf.datasets.industries().iloc[-40:, :2]
GARCH = {"mu": 0.0005, "omega": 2e-6, "alpha": 0.1, "beta": 0.85, "nu": 6}


def garch_at(returns=Y[:250], **options):
    return bf.at_parameters(bf.models.garch(returns, initial_variance=1e-4, **options), GARCH)


def exact(returns=MONTHLY, **options):
    return bf.fit(
        bf.models.mean_covariance(returns, **options), method="exact", random_seed=1, progress=False
    )


def test_new_data_equals_the_longer_series_and_changes_nothing_before_it():
    point, later = garch_at(), Y[250:].mask(Y[250:].index == Y.index[260])
    updated = bf.forecast(point, 5, new_data=later, draws=1000, random_seed=1)
    whole = bf.forecast(garch_at(pd.concat([Y[:250], later])), 5, draws=1000, random_seed=1)
    pd.testing.assert_frame_equal(updated.draws, whole.draws)
    assert updated.as_of == Y.index[-1]
    pd.testing.assert_frame_equal(
        bf.volatility(point, new_data=later * 3)[:250], bf.volatility(point)
    )


@pytest.mark.parametrize("first", [0, 240, 250])
@pytest.mark.parametrize("numbered", [False, True])
def test_rows_that_the_fit_has_are_not_counted_twice(first, numbered):
    y = Y.reset_index(drop=True) if numbered else Y
    found = bf.volatility(garch_at(y[:250]), new_data=y[first:])
    pd.testing.assert_frame_equal(found, bf.volatility(garch_at(y)), check_freq=False)


def test_rows_with_numbers_for_dates_keep_their_regressors():
    y = Y.reset_index(drop=True).mask(np.arange(300) == 0)  # as pct_change leaves it
    x = bf.datasets.nasdaq()[-300:].reset_index(drop=True).rename(None)
    values = {k: v for k, v in GARCH.items() if k != "mu"} | {"intercept": 0.0, "coef": [0.7]}
    point = bf.at_parameters(bf.models.garch(y[:250], exog=x[:250]), values)
    for later in (y[250:260], y[250:260].to_numpy()):
        found = bf.forecast(point, new_data=later, exog=x, draws=10)
        assert found.mean.item() == pytest.approx(0.7 * x[260])
        assert bf.volatility(point, new_data=later, exog=x).index.tolist() == [*range(1, 260)]
    with pytest.raises(bf.InputError, match="each of 10 coming periods, and has 0"):
        bf.forecast(point, 10, new_data=y[250:260], exog=x[250:260])
    with pytest.raises(bf.InputError, match="include the dates between"):
        bf.forecast(point, new_data=y[260:], exog=x)


def test_new_dates_with_no_return_only_let_time_pass():
    point = garch_at()
    variance = bf.forecast(point, draws=10).cov.iloc[0, 0]
    found = bf.forecast(point, new_data=Y[250:251] * np.nan, draws=10)
    assert found.cov.iloc[0, 0] == pytest.approx(2e-6 + 0.95 * variance)


@pytest.mark.parametrize(("unit", "fitted", "later"), [("decimal", 1, 100), ("percent", 100, 1)])
def test_new_data_in_another_unit_is_refused(unit, fitted, later):
    point = garch_at(Y[:250] * fitted, unit=unit, kind="log")
    with pytest.raises(bf.InputError, match="use the same unit"):
        bf.forecast(point, new_data=Y[250:] * later)


def test_no_new_return_is_lost_for_want_of_a_rate():
    rates = pd.Series(1e-4, Y.index)
    with pytest.raises(bf.InputError, match=r"risk_free.* has no value on 2018-12-31"):
        bf.forecast(garch_at(risk_free=rates), new_data=Y[250:], risk_free=rates[:-1])


def test_regressors_that_would_give_a_wrong_variance_are_refused():
    x = bf.datasets.nasdaq()[-300:]
    values = {k: v for k, v in GARCH.items() if k != "mu"}
    values |= {"intercept": 0.0, "coef": [0.7], "delta": [0.01]}
    point = bf.at_parameters(bf.models.garch(Y[:250], exog=x, variance_exog=x**2), values)
    with pytest.raises(bf.InputError, match="to different series"):
        bf.forecast(point, exog=x)
    point = bf.at_parameters(bf.models.garch(Y[:250], exog=x**2, variance_exog=x**2), values)
    assert bf.forecast(point, exog=x**2, draws=10).mean.item() == pytest.approx(
        0.7 * x.iloc[250] ** 2
    )
    with pytest.raises(bf.InputError, match="is negative on 2018-10-18"):
        bf.forecast(point, exog=x)
    with pytest.raises(bf.InputError, match="exog has no effect"):
        bf.volatility(point, exog=x)


def test_a_later_risk_free_rate_or_regressor_changes_nothing():
    bills = bf.datasets.factors()["RF"]
    changed = bills.mask(bills.index > "2016", 0.01)
    first, second = (
        bf.forecast(exact(MONTHLY[:"2015"], risk_free=rate), random_seed=1)
        for rate in (bills, changed)
    )
    pd.testing.assert_frame_equal(first.draws, second.draws)


def test_the_rate_comes_off_new_data_too():
    rates = pd.Series(1e-4, Y.index)
    expected = bf.forecast(garch_at(Y - 1e-4), draws=10).cov
    for rate, again in ((0.0252, {}), (rates, {"risk_free": rates})):
        found = bf.forecast(garch_at(risk_free=rate), new_data=Y[250:], draws=10, **again)
        np.testing.assert_allclose(found.cov, expected)
        assert found.excess


def test_regressors_continue_through_new_data_and_the_horizon():
    x = bf.datasets.nasdaq()[-300:]
    values = {k: v for k, v in GARCH.items() if k != "mu"} | {"intercept": 0.001, "coef": [0.7]}
    point = bf.at_parameters(bf.models.garch(Y[:250], exog=x), values)
    predictive = bf.forecast(point, new_data=Y[250:280], exog=x, draws=10)
    assert predictive.mean.item() == pytest.approx(0.001 + 0.7 * x.iloc[280])
    with pytest.raises(bf.InputError, match="pass their coming values as exog="):
        bf.forecast(point)


def test_log_returns_convert_as_a_lognormal():
    point = bf.at_parameters(
        bf.models.mean_covariance(MONTHLY["NoDur"], kind="log"), {"mu": 0.01, "cov": 0.004}
    )
    predictive = bf.forecast(point, 12, random_seed=1)
    assert predictive.mean.item() == pytest.approx(np.exp(0.12 + 0.024) - 1)
    assert predictive.cov.iloc[0, 0] == pytest.approx(np.exp(0.288) * np.expm1(0.048))
    assert_mean(predictive.draws.to_numpy()[None], predictive.mean)


def test_without_parameter_uncertainty_the_posterior_mean_is_plugged_in():
    idata = exact()
    plugged = bf.forecast(idata, parameter_uncertainty=False)
    np.testing.assert_allclose(plugged.cov, idata.posterior["cov"].mean(("chain", "draw")))
    assert np.all(np.diag(bf.forecast(idata).cov) > np.diag(plugged.cov))


def test_a_ruined_path_stays_ruined_and_is_reported():
    point = bf.at_parameters(bf.models.mean_covariance(MONTHLY["NoDur"]), {"mu": 0.0, "cov": 0.25})
    with pytest.warns(bf.DataWarning, match="lose 100%"):
        predictive = bf.forecast(point, 4, draws=2000, random_seed=1)
    ruined = (predictive.paths == -1).any("step").to_numpy()
    assert predictive.draws.min().item() == -1
    assert (predictive.draws.to_numpy()[ruined] == -1).all()


def test_fixing_a_value_that_is_only_computed_is_refused():
    model = bf.models.garch(Y[:250], initial_variance=1e-4)
    with pytest.raises(bf.InputError, match=r"only to .*'alpha'"):
        bf.forecast(garch_at(), model=pm.do(model, {"persistence": 0.9}))


def test_fixing_a_parameter_of_fixed_length_is_no_edit():
    model = pm.do(bf.models.mixture(Y[:250]), {"weight": np.array([0.7, 0.3])})
    assert not specs_of(model)[0]["likelihood_edited"]


def test_an_edited_likelihood_is_refused():
    model = bf.models.garch(Y[:250], initial_variance=1e-4)
    edited = model.copy()
    (observed,) = edited.observed_RVs
    unobserved = pm.do(edited, {observed: np.zeros(250)})
    with pytest.raises(bf.InputError, match="likelihood was edited"):
        bf.forecast(garch_at(), model=unobserved)
    with pytest.raises(bf.InputError, match="other data"):
        bf.forecast(garch_at(), model=bf.models.garch(Y[50:]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "horizon must be"),
        ({"horizon": 10**5}, "past the limit"),
        ({"horizon": 10**4, "draws": 10**7}, r"needs about [\d,.]+ GB.*shorter horizon"),
        ({"new_data": Y[240:] * 2}, "differs from the fit's data on 2018-10-04"),
        ({"new_data": Y[240:250]}, "no date after 2018-10-17"),
        ({"new_data": Y[280:]}, "include the dates between"),
        ({"new_data": Y[250:] * 100}, "looks like percent"),
        ({"new_data": Y[250:].rename("other")}, "unknown name 'other'"),
        ({"exog": {"x": 1}}, "no effect"),
        ({"risk_free": Y * 0}, "left out"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(bf.InputError, match=message):
        bf.forecast(garch_at(), **options)


def test_what_a_model_lacks_is_refused():
    with pytest.raises(bf.InputError, match="no effect on mean_covariance"):
        bf.forecast(exact(MONTHLY[:30]), new_data=MONTHLY[30:])
    with pytest.raises(bf.InputError, match="models that do: 'switching_garch'"):
        bf.regimes(garch_at())
    with pytest.raises(bf.InputError, match="'beta' is outside the range"):
        bf.at_parameters(bf.models.garch(Y), GARCH | {"beta": 0.95})
    with pytest.raises(bf.InputError, match="own models"):
        bf.register("garch", simulate=print)


def test_a_misspelt_ability_is_refused():
    with pytest.raises(bf.InputError, match="no ability 'simulat'; use simulate"):
        bf.register("misspelt", simulat=print)


@pytest.mark.parametrize(
    ("paths", "mean", "message"),
    [
        ((8, 1, 5, 1), (1, 1), None),
        ((5, 1, 8, 1), (1, 1), r"paths of shape \(5, 1, 8, 1\).*\(repeat, draw, period, asset\)"),
        ((8, 1, 5, 1), (1,), r"mean of shape \(1,\).*\(draw, asset\)"),
    ],
)
def test_a_users_simulation_must_have_its_axes_in_order(paths, mean, message):
    simulation = bf.Simulation(np.full(paths, 0.01), np.full(mean, 0.05), np.zeros((1, 1, 1)))
    family = bf.register("steady", simulate=lambda fit, ahead: simulation)
    with pm.Model(coords={"date": Y.index}) as model:
        pm.Normal("returns", pm.Normal("mu"), 0.01, observed=Y, dims="date")
    point = bf.at_parameters(family.describe(model, bf.check_returns(Y), ["mu"]), {"mu": 0.01})
    if message is None:
        np.testing.assert_allclose(bf.forecast(point, 5, draws=8).draws, 1.01**5 - 1)
    else:
        with pytest.raises(bf.InputError, match=message):
            bf.forecast(point, 5, draws=8)
