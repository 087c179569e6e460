import numpy as np
import pandas as pd
import pytest

import bayesfin as bf
from tests.helpers import assert_recovers, assert_same_mean, log_density, without_spans
from tests.models.test_factor_model import assert_covered, fit, scipy_density, with_gaps

RETURNS = bf.datasets.industries()[-48:]
SIZE = pd.Series(np.linspace(-1, 1, 12), RETURNS.columns)
GROUP = pd.Series(["goods"] * 5 + ["services"] * 7, RETURNS.columns)
MOMENTUM = bf.datasets.industries().rolling(12).sum()[-49:]


def exposures_of(model):
    return model["exposures"].get_value()[model["exposure_of_date"].get_value().astype(int)]


def test_the_density_matches_scipy_with_the_previous_dates_exposures():
    returns = with_gaps(RETURNS)
    model = bf.models.cross_section(returns, {"size": SIZE, "momentum": MOMENTUM})
    mean, cov = np.array([0.01, 0.002, -0.003]), (np.eye(3) + 0.3) / 1e3
    sd = np.linspace(0.02, 0.04, 12)
    expected = []
    for t, row in enumerate(without_spans(returns).to_numpy()):
        X = np.column_stack([np.ones(12), SIZE, MOMENTUM.iloc[t]])
        expected += scipy_density(row[None], X @ mean, X @ cov @ X.T + np.diag(sd**2))
    found = log_density(model, "returns", factor_mean=mean, factor_cov=cov, specific_sd=sd)
    np.testing.assert_allclose(found, expected)
    np.testing.assert_array_equal(model["loadings"].get_value()[:, 2], MOMENTUM.iloc[-1])


def test_recovery_and_factor_returns():
    rng, dates = np.random.default_rng(1), pd.date_range("2000", periods=121, freq="ME")
    style, sd = rng.standard_normal((121, 80)), rng.uniform(0.03, 0.08, 80)
    mean, cov = np.array([0.008, 0.002]), np.array([[16, 1], [1, 1]]) / 1e4
    F = rng.multivariate_normal(mean, cov, 120)
    Y = F[:, :1] + F[:, 1:] * style[:-1] + rng.standard_normal((120, 80)) * sd
    exposures = {"style": pd.DataFrame(style, dates)}
    idata = fit(bf.models.cross_section(pd.DataFrame(Y, dates[1:]), exposures))
    assert_recovers(idata, {"factor_mean": mean, "factor_cov": cov})
    assert_covered(idata.posterior["specific_sd"], sd)
    found = idata.posterior["specific_sd"].mean(["chain", "draw"]).to_numpy()
    X = np.column_stack([np.ones(80), style[0]]) / found[:, None]
    np.testing.assert_allclose(bf.factor_scores(idata).iloc[0], np.linalg.lstsq(X, Y[0] / found)[0])


@pytest.mark.slow
def test_nearly_collinear_exposures_converge():
    returns = bf.datasets.industries()[-240:]
    betas = returns.apply(returns.mean(axis=1).cov) / returns.mean(axis=1).var()
    idata = fit(bf.models.cross_section(returns, {"beta": 1 + (betas - 1) / 5, "size": SIZE}), None)
    assert bf.verdict(idata).status == "good"


def test_an_asset_with_a_factor_of_its_own_converges():
    returns = bf.datasets.industries()[-480:]
    groups = GROUP.mask(GROUP.index == "Utils", "utilities")
    assert bf.verdict(fit(bf.models.cross_section(returns, {"g": groups}), 500)).status == "good"


def test_bonds_with_the_exposures_of_stocks_are_refused():
    returns = RETURNS.assign(Other=np.random.default_rng(1).normal(0.002, 0.01, 48))
    with pytest.raises(bf.InputError, match=r"exposures of 'Other' give it .* times its own"):
        bf.models.cross_section(returns, {"g": GROUP})


def test_every_spelling_of_exposures_gives_the_same_model():
    expected = exposures_of(bf.models.cross_section(RETURNS, {"g": GROUP, "m": MOMENTUM}))
    long = MOMENTUM.stack().to_frame("m")
    long.insert(0, "g", GROUP[long.index.get_level_values(1)].to_numpy())
    later = pd.concat([MOMENTUM, MOMENTUM[-1:].shift(2, "ME") + 1])
    spellings = [
        long,
        long.swaplevel().astype({"g": "category"})[::-1],
        {"g": GROUP[::-1].to_dict(), "m": MOMENTUM.to_period("M").iloc[::-1, ::-1]},
        {"g": GROUP, "m": later.set_axis(later.index - pd.Timedelta(days=3))},
    ]
    for exposures in spellings:
        np.testing.assert_array_equal(
            exposures_of(bf.models.cross_section(RETURNS, exposures)), expected
        )


def test_categories_become_factors():
    half = pd.Series(["x", "y", "y"] * 4, RETURNS.columns)
    model = bf.models.cross_section(RETURNS, pd.DataFrame({"g": GROUP, "h": half}))
    assert model.coords["factor"] == ("g: goods", "g: services", "h: x")


def test_returns_before_their_first_exposure_are_left_out():
    with pytest.warns(bf.DataWarning, match="Left out 12 returns"):
        model = bf.models.cross_section(RETURNS, {"m": MOMENTUM[1:]})
    assert len(model.coords["date"]) == 47


@pytest.mark.parametrize(
    ("exposures", "message"),
    [
        ({"a": SIZE, "b": 2 * SIZE}, "'a', 'b' is zero throughout, or some"),
        ({"a": SIZE[1:]}, "no value for 'NoDur'"),
        ({"a": SIZE.mask(SIZE == 1)}, "no value of 'a' for 'Other'"),
        ({"a": SIZE.astype(object).mask(SIZE == 1, "n/a")}, "mixes numbers and text"),
        ({"a": pd.Series(RETURNS.columns, RETURNS.columns)}, "more assets than factors"),
        (MOMENTUM, "in a dict"),
        ([1, 2], "must be a DataFrame"),
    ],
)
def test_refusals(exposures, message):
    with pytest.raises(bf.InputError, match=message):
        bf.models.cross_section(RETURNS, exposures)


@pytest.mark.slow
@pytest.mark.parametrize("other", [MOMENTUM, pd.Series(np.eye(12)[7], RETURNS.columns)])
def test_gibbs_agrees_with_nuts(other):
    exposures = {"size": SIZE, "other": other}
    model = bf.models.cross_section(
        with_gaps(RETURNS), exposures, risk_free=bf.datasets.factors()["RF"]
    )
    gibbs, nuts = fit(model, 2000), fit(model, 2000, method="nuts")
    assert bf.verdict(nuts).status == "good"
    for name, draws in gibbs.posterior.items():
        assert_same_mean(draws, nuts.posterior[name])
        centre = draws.mean(["chain", "draw"])
        assert_same_mean(abs(draws - centre), abs(nuts.posterior[name] - centre))
