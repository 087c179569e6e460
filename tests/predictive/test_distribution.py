import copy
import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

from bayesfin.errors import InputError
from bayesfin.predictive import ConditionalMoments, Predictive

NAMES = ["a", "b"]
MEAN = pd.Series([0.05, 0.08], NAMES)
COV = pd.DataFrame([[0.01, 0.006], [0.006, 0.04]], NAMES, NAMES)


def parts():
    steps = np.random.default_rng(0).normal(0, 0.02, (200, 3, 2))
    return {
        "mean": MEAN.copy(),
        "cov": COV.copy(),
        "draws": pd.DataFrame((1 + steps).prod(axis=1) - 1, columns=NAMES),
        "paths": xr.DataArray(steps, dims=("draw", "step", "asset"), coords={"asset": NAMES}),
        "horizon": 3,
        "periods_per_year": 12,
        "as_of": pd.Timestamp("2020-01-31"),
        "conditional": ConditionalMoments(np.zeros((5, 2)), np.tile(COV, (5, 1, 1))),
    }


def assert_holds_parts(predictive):
    for name in ("mean", "cov", "draws", "paths"):
        np.testing.assert_array_equal(getattr(predictive, name), parts()[name])


def test_normal_risk_is_exact_and_in_money():
    predictive = Predictive.from_moments(MEAN, COV.loc[["b", "a"], ["a", "b"]])
    money = pd.Series({"b": 300.0, "a": -100.0})
    loss = stats.norm(-money @ MEAN, np.sqrt(money @ COV @ money))
    assert predictive.value_at_risk(0.99, money) == pytest.approx(loss.ppf(0.99))
    shortfall = loss.expect(lb=loss.ppf(0.99), conditional=True)
    assert predictive.expected_shortfall(0.99, money) == pytest.approx(shortfall)


def test_normal_draws_have_the_stated_moments():
    draws = Predictive.from_moments(MEAN, COV).draws
    np.testing.assert_allclose(draws.mean(), MEAN)
    np.testing.assert_allclose(draws.cov(ddof=0), COV)


@pytest.mark.parametrize(("level", "expected"), [(0.95, 98), (0.99, 100), (0.975, 248 / 2.5)])
def test_shortfall_is_the_mean_of_the_worst_draws(level, expected):
    predictive = Predictive.from_draws(-np.arange(1, 101) / 1000)
    assert predictive.expected_shortfall(level) == pytest.approx(expected / 1000)
    assert predictive.value_at_risk(level) == pytest.approx((1 + 99 * level) / 1000)


def test_labels_are_matched_by_name():
    given = parts()
    given["draws"] = given["draws"][["b", "a"]]
    given["paths"] = given["paths"].sel(asset=["b", "a"]).transpose("asset", "draw", "step")
    assert_holds_parts(Predictive(**given))


@pytest.mark.parametrize(
    "clone", [lambda p: p, copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))]
)
def test_it_cannot_be_changed(clone):
    given = parts()
    predictive = clone(Predictive(**given))
    given["paths"].values[:] = 9
    for name in ("mean", "cov", "draws"):
        for table in (given[name], getattr(predictive, name)):
            table.iloc[0] = 9.0
            table.index.name = "edited"
        assert getattr(predictive, name).index.name != "edited"
    for array in (predictive.paths.values, predictive.conditional.cov, predictive.mean.values):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 9
    with pytest.raises(FrozenInstanceError):
        predictive.horizon = 2
    assert_holds_parts(predictive)
    assert predictive.horizons_per_year == 4


@pytest.mark.parametrize(
    ("mean", "cov", "message"),
    [
        (MEAN, COV.to_numpy(), "must be a DataFrame"),
        (MEAN.to_numpy(), COV, "unknown name 'a'"),
        (MEAN, COV.loc[["a"], ["a"]], "no value for 'b'"),
        (MEAN.set_axis(["a", "a"]), COV, "repeats the name 'a'"),
        (MEAN * [1, np.inf], COV, "infinite for 'b'"),
        (MEAN, COV * np.array([[1, 2], [1, 1]]), "not symmetric"),
        (MEAN, COV * np.array([[1, 9], [9, 1]]), "not positive semidefinite"),
        (MEAN, -COV, "negative variance"),
        (MEAN * 100, COV * 1e4, "look like percent"),
        (MEAN + 1, COV, "gross returns"),
        ([], [], "empty"),
    ],
)
def test_bad_moments_are_refused(mean, cov, message):
    with pytest.raises(InputError, match=message):
        Predictive.from_moments(mean, cov)


def test_draws_in_percent_are_refused():
    draws = parts()["draws"] * [1, 30]
    with pytest.raises(InputError, match="for 'b' look like percent"):
        Predictive.from_draws(draws)


@pytest.mark.parametrize(
    ("level", "weights", "message"),
    [
        (0.01, MEAN, "like 0.99"),
        (99, MEAN, "like 0.99"),
        (0.999, MEAN, "at least 1,000 draws"),
        (0.99, None, "each of 'a', 'b'"),
        (0.99, 1e6, "each of 'a', 'b'"),
        (0.99, [0.5, 0.5], "no names"),
        (0.99, {"a": 1}, "no value for 'b'"),
    ],
)
def test_bad_risk_arguments_are_refused(level, weights, message):
    predictive = Predictive(**parts())
    for measure in (predictive.value_at_risk, predictive.expected_shortfall):
        with pytest.raises(InputError, match=message):
            measure(level, weights)


def test_it_prints_names_as_text():
    predictive = Predictive.from_moments({"<b>\x1b[2J": 0.01}, 0.05**2, periods_per_year=12)
    assert "12.00%" in repr(predictive)
    assert "\x1b" not in repr(predictive)
    assert "&lt;b&gt;" in predictive._repr_html_()
    assert "<b>" not in predictive._repr_html_()


@pytest.mark.parametrize(("mean", "sd"), [(0.08, 0.2), (0.05, 0.2), (0.03, 0.05), (0.02, 0.0)])
def test_annual_figures_given_as_daily_are_refused(mean, sd):
    years = mean + sd * np.resize([1.0, -1.0], 5000)
    for make in (
        lambda: Predictive.from_moments(mean, sd**2, 252),
        lambda: Predictive.from_factors([mean], [[1.0]], sd**2 / 2, sd / 2**0.5, 252),
        lambda: Predictive.from_draws(years, 252),
    ):
        with pytest.raises(InputError, match=r"look annual.*periods_per_year=252"):
            make()
    assert Predictive.from_moments(mean, sd**2).replace(periods_per_year=252).mean.item() == mean


@pytest.mark.parametrize(
    ("mean", "sd", "per_year"),
    [(2e-4, 1e-6, 252), (0.04, 0.0, 12), (0.016, 0.085, 365), (0.026, 0.25, 365), (0.2, 0.5, 12)],
    ids=["bills", "high inflation", "a coin's boom", "a wild coin", "a coin by month"],
)
def test_bills_and_coins_are_not_taken_for_annual_figures(mean, sd, per_year):
    found = Predictive.from_moments(mean, sd**2, per_year).annual_figures
    assert found["mean"].item() == pytest.approx(mean * per_year)
