import numpy as np
import pytest
from scipy import special, stats

import bayesfin as bf
from tests.helpers import assert_mean, log_density, without_spans

FACTORS = bf.datasets.factors()[["Mkt-RF", "HML"]][-48:]
MARKET, RETURNS = FACTORS["Mkt-RF"], bf.datasets.industries().iloc[-48:, :6].copy()
RETURNS.iloc[:42, 1] = RETURNS.iloc[10, 3] = np.nan
SEEN = without_spans(RETURNS)


def test_the_likelihood_equals_scipys():
    model, rng = bf.models.hierarchical_betas(RETURNS, FACTORS), np.random.default_rng(0)
    alpha, beta, sigma = rng.normal(0, 0.01, 6), rng.random((2, 6)), rng.uniform(0.02, 0.05, 6)
    expected = np.nansum(stats.norm.logpdf(SEEN, alpha + FACTORS.values @ beta, sigma), axis=1)
    values = {"alpha": alpha, "beta": beta, "sigma": sigma}
    np.testing.assert_allclose(log_density(model, "returns", **values), expected, rtol=1e-10)
    assert log_density(model, "returns", total=True, **values) == pytest.approx(expected.sum())


@pytest.mark.slow
def test_known_errors_match_quadrature():
    model = bf.models.hierarchical_betas(RETURNS, MARKET, priors={"alpha": 0, "sigma": 0.03})
    idata = bf.fit(model, random_seed=1, progress=False)
    squares = (MARKET**2 @ SEEN.notna()).to_numpy(dtype=float)
    own, noise = (MARKET @ SEEN.fillna(0)).to_numpy() / squares, 0.03**2 / squares
    unit = SEEN.std().median() / MARKET.std()
    centre, spread = (
        x[..., None] for x in np.meshgrid(np.linspace(-2, 4, 600), np.arange(0.0025, 4, 0.005))
    )
    logs = stats.norm.logpdf(own, centre, np.sqrt(noise + spread**2)).sum(axis=-1, keepdims=True)
    weights = special.softmax(logs - (centre / (2.5 * unit)) ** 2 / 2 - (spread / unit) ** 2 / 2)
    shrunk = centre + spread**2 / (spread**2 + noise) * (own - centre)
    assert_mean(idata.posterior["beta_sd"], np.sum(weights * spread))
    assert_mean(idata.posterior["beta"], np.sum(weights * shrunk, axis=(0, 1)))


def test_a_short_history_leans_on_the_others_and_the_forecast_holds_market_risk():
    idata = bf.fit(bf.models.hierarchical_betas(RETURNS, MARKET), random_seed=1, progress=False)
    assert bf.verdict(idata).status == "good"
    posterior = idata.posterior.to_dataset().mean(["chain", "draw"])
    own = RETURNS["Durbl"].cov(MARKET) / MARKET[42:].var()
    low, high = sorted([own, posterior["beta_mean"].item()])
    assert low < posterior["beta"].sel(asset="Durbl").item() < high

    beta = idata.posterior["beta"].values[:, :, 0]
    market_variance = (1 + 1 / 48) * 47 * MARKET.var() / (48 - 3)
    means = idata.posterior["alpha"].values + beta * MARKET.mean()
    predictive = bf.forecast(idata, random_seed=1)
    gaps = means - means.mean(axis=(0, 1))
    shared = beta[..., 0] * beta[..., 2] * market_variance + gaps[..., 0] * gaps[..., 2]
    assert_mean(
        shared, predictive.cov.iloc[0, 2], predictive.conditional.cov[:, 0, 2].std() / 4000**0.5
    )
    crash = bf.predict(idata, {"Mkt-RF": -0.2}).mean.iloc[0]
    np.testing.assert_allclose(crash, posterior["alpha"] - 0.2 * posterior["beta"][0])


@pytest.mark.parametrize(
    ("returns", "factors", "priors", "message"),
    [
        (RETURNS.iloc[:, :2], MARKET, None, "at least 3 assets"),
        (RETURNS[:44], MARKET, None, "'Durbl' has fewer"),
        (RETURNS, 100 * MARKET, None, "percent"),
        (RETURNS, MARKET, {"beta_sd": 0}, "must be positive"),
        (RETURNS, MARKET, {"sigma": 0}, "must be positive"),
        (RETURNS, FACTORS.assign(both=FACTORS.sum(axis=1)), None, "collinear"),
    ],
)
def test_refusals(returns, factors, priors, message):
    with pytest.raises(bf.InputError, match=message):
        bf.models.hierarchical_betas(returns, factors, priors=priors)


def test_decimal_factors_beside_percent_returns_are_refused():
    with pytest.raises(bf.InputError, match="both in percent"):
        bf.models.hierarchical_betas(100 * RETURNS, MARKET, unit="percent")
