import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import linalg

import bayesfin as bf
from bayesfin.inference.compounding import horizon_moments
from bayesfin.inference.trace import as_fitted
from bayesfin.models.fitted import Ahead
from bayesfin.predictive import FactorCovariance
from tests.helpers import assert_mean

RNG = np.random.default_rng(1)
NAMES = ["market", "rates"]
B = pd.DataFrame(RNG.normal([1, 0], 0.4, (60, 2)), columns=NAMES).add_prefix("x", axis=0)
F = pd.DataFrame([[16, 3], [3, 4]], NAMES, NAMES) / 1e4
SD, MEAN = (pd.Series(RNG.uniform(*ends, 60), B.index) for ends in ((0.03, 0.08), (0, 0.01)))
BOOK = pd.Series(RNG.normal(1, 1, 60) / 60, B.index)
KNOWN = bf.Predictive.from_factors(MEAN, B, F, SD, 12)


@cache
def fitted(kind="simple"):
    rng = np.random.default_rng(2)
    factors = pd.DataFrame(rng.multivariate_normal([0.005, 0], F, 120), columns=NAMES)
    returns = factors @ B.T + rng.normal(0, SD, (120, 60))
    model = bf.models.factor_model(100 * returns, factors=factors, kind=kind, unit="percent")
    return bf.fit(model, draws=250, random_seed=1, progress=False)


def risk(predictive, measure):
    return predictive.risk_contributions(BOOK, measure)


@pytest.mark.parametrize("measure", ["volatility", "expected_shortfall", "value_at_risk"])
def test_known_factor_parts_match_finite_differences(measure):
    def total(scale):
        loadings, sd, mean = B * scale[:2], SD * scale[2], MEAN * scale[3]
        return risk(bf.Predictive.from_factors(mean, loadings, F, sd), measure).total

    slopes = [(total(1 + step) - total(1 - step)) / 2e-6 for step in 1e-6 * np.eye(4)]
    found = risk(KNOWN, measure)
    np.testing.assert_allclose(found.by_factor, slopes, atol=1e-9)
    assert found.by_factor.index.tolist() == [*NAMES, "specific", "mean"]
    np.testing.assert_allclose(found.factors["exposure"][:2], BOOK @ B)


@pytest.mark.parametrize("horizon", [1, 6])
@pytest.mark.parametrize("measure", ["volatility", "expected_shortfall", "value_at_risk"])
def test_a_forecasts_parts_sum_to_the_total_and_lie_in_their_intervals(measure, horizon):
    found = risk(bf.forecast(fitted(), horizon, draws=4000, random_seed=1), measure)
    assert found.by_factor.sum() == pytest.approx(found.total, rel=1e-10)
    assert found.by_asset.sum() == pytest.approx(found.total, rel=1e-10)
    for table in (found.assets, found.factors.loc[NAMES]):
        assert table["contribution"].between(table["lower"], table["upper"]).all()


def test_a_forecasts_shortfall_by_factor_matches_finite_differences():
    idata = fitted()
    found = risk(bf.forecast(idata, draws=4000, random_seed=1), "expected_shortfall")

    def total(step):
        scaled, posterior = idata.copy(), idata.posterior.to_dataset()
        more = posterior["loadings"] * [step, 0]
        surprise = posterior["factor_mean"] - idata.constant_data["factor_average"]
        scaled["posterior"] = posterior.assign(
            loadings=posterior["loadings"] + more,
            intercept=posterior["intercept"] - (more * surprise).sum("factor"),
        )
        return bf.forecast(scaled, draws=4000, random_seed=1).expected_shortfall(0.95, BOOK)

    assert found.by_factor["market"] == pytest.approx((total(1e-6) - total(-1e-6)) / 2e-6, rel=1e-5)


@pytest.mark.parametrize(("kind", "horizon"), [("simple", 1), ("simple", 12), ("log", 12)])
def test_the_factor_form_agrees_with_dense_matrices(kind, horizon):
    fit = as_fitted(fitted(kind))
    simulation = fit.family.ability("simulate")(fit, Ahead(horizon, 1, np.random.default_rng(1)))
    dense = replace(simulation, cov=np.asarray(simulation.cov))
    mean, cov, given = horizon_moments(dense, fit.convention, horizon)
    found = bf.forecast(fitted(kind), horizon, draws=100)
    assert isinstance(found.conditional.cov, FactorCovariance)
    np.testing.assert_allclose(found.mean, mean)
    np.testing.assert_allclose(np.diag(found.cov), np.diag(cov))
    np.testing.assert_allclose(found.factors.pooled, found.cov)
    # The form drops the Monte Carlo noise in the spread of the means and of the two loadings:
    # (horizon + 2) / dates of the variance, off by Marchenko and Pastur's 2 (assets / draws)^0.5.
    noise = (horizon + 2) / 120 * 2 * (60 / 1000) ** 0.5
    assert np.abs(linalg.eigvalsh(found.cov, cov) - 1).max() < noise
    ours = found.conditional.cov
    np.testing.assert_allclose(ours.diagonal(), np.linalg.diagonal(given.cov))
    variances = [x @ BOOK.to_numpy() @ BOOK.to_numpy() for x in (ours, given.cov)]
    np.testing.assert_allclose(*variances, rtol=1e-10 if horizon == 1 else 0.015)


@pytest.mark.parametrize("others", ["follow", "unchanged"])
def test_a_known_scenario_is_the_normal_conditional(others):
    found = KNOWN.given({"rates": 0.05}, others=others)
    pull, left = (3 / 4, 16 - 9 / 4) if others == "follow" else (0, 16)
    np.testing.assert_allclose(found.mean, MEAN + B @ [0.05 * pull, 0.05])
    expected = np.outer(B["market"], B["market"]) * left / 1e4 + np.diag(SD**2)
    np.testing.assert_allclose(found.cov, expected, atol=1e-15)
    assert risk(found, "volatility").by_factor["rates"] == 0


@pytest.mark.parametrize(
    ("kind", "horizon", "shock"), [("simple", 1, -0.03), ("simple", 6, -0.15), ("log", 6, -0.15)]
)
def test_a_scenarios_draws_agree_with_its_moments_and_with_selecting_draws(kind, horizon, shock):
    predictive = bf.forecast(fitted(kind), horizon, draws=15_000, random_seed=1)
    found = predictive.given({"market": shock})
    outcomes = (found.draws @ BOOK).to_numpy()[None]
    assert_mean(outcomes, found.mean @ BOOK)
    assert_mean((outcomes - found.mean @ BOOK) ** 2, BOOK @ found.cov @ BOOK)
    near = np.abs(predictive.factors.outcomes[:, 0] - shock) < 0.004 * horizon**0.5
    selected = (predictive.draws @ BOOK).to_numpy()[None, near]
    assert_mean(selected, found.mean @ BOOK)
    assert_mean((selected - found.mean @ BOOK) ** 2, BOOK @ found.cov @ BOOK)


def test_a_shock_to_log_returns_is_converted_exactly():
    predictive = bf.forecast(fitted("log"), 3, draws=100, parameter_uncertainty=False)
    worse, better = (predictive.given({"market": x, "rates": 0}) for x in (-0.4, 0.1))
    betas = fitted("log").posterior["loadings"].mean(["chain", "draw"]).sel(factor="market") / 100
    np.testing.assert_allclose((1 + better.mean) / (1 + worse.mean), np.exp(0.5 * betas))
    np.testing.assert_allclose((1 + better.draws) / (1 + worse.draws) / np.exp(0.5 * betas.data), 1)


def test_factors_survive_pickling_and_go_when_they_no_longer_hold():
    assert pickle.loads(pickle.dumps(KNOWN)).factors.loadings.equals(B)
    assert KNOWN.replace(periods_per_year=4).factors is KNOWN.factors
    with pytest.raises(bf.InputError, match="needs factors"):
        _ = risk(KNOWN.replace(cov=2 * KNOWN.cov), "volatility").by_factor
    with pytest.raises(bf.InputError, match="outcome in each of the draws"):
        KNOWN.replace(draws=KNOWN.draws[:9], factors=KNOWN.factors)


@pytest.mark.parametrize(
    ("shocks", "message"),
    [({"oil": 1}, "unknown name 'oil'"), ({"market": -10}, "own unit"), ({}, "must be a dict")],
)
def test_bad_shocks(shocks, message):
    with pytest.raises(bf.InputError, match=message):
        KNOWN.given(shocks)


def test_pca_keeps_the_leading_eigenvectors_and_each_variance():
    returns = bf.datasets.industries()
    found, (values, vectors) = bf.baselines.pca(returns, 2), np.linalg.eigh(returns.cov())
    expected = np.abs(vectors[:, :-3:-1] * values[:-3:-1] ** 0.5)
    np.testing.assert_allclose(found.factors.loadings.abs(), expected)
    np.testing.assert_allclose(np.diag(found.cov), returns.var())


def test_the_plot_draws_each_part():
    found = risk(KNOWN, "expected_shortfall")
    bars = bf.plots.risk_contributions(found, by="factor").patches
    assert [bar.get_width() for bar in bars] == sorted(found.by_factor, reverse=True)
    assert len(bf.plots.risk_contributions(found).patches) == 40
