import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesfin as bf
from bayesfin.inference.trace import as_fitted
from bayesfin.models.stochastic_volatility import forward
from tests.helpers import (
    assert_jacobian,
    assert_mean,
    assert_moments_of_draws,
    assert_recovers,
    assert_same_mean,
    log_density,
    simulated,
    without_spans,
)

Y = bf.datasets.sp500()[-40:].to_numpy() * 100
BASIC = {"mu": 0.05, "level": 0.2, "phi": 0.95, "sigma": 0.25}
PARTS = {
    "errors": {"nu": 6.0},
    "leverage": {"rho": -0.6},
    "jumps": {"jump_probability": 0.03, "jump_mean": -1.0, "jump_sd": 2.5},
}
VARIANTS = ["", "errors", "leverage", "jumps", "errors leverage", "errors leverage jumps"]


def variant(parts):
    options = {part: "t" if part == "errors" else True for part in parts.split()}
    return options, BASIC | {k: v for part in options for k, v in PARTS[part].items()}


def volatility_model(returns=Y, **options):
    return bf.models.stochastic_volatility(returns, unit="percent", **options)


def particle_filter(y, p, rng, count=20_000):
    """A bootstrap filter over every latent variable: each date's density and jump chance."""
    rho, chance = p.get("rho", 0), p.get("jump_probability", 0)
    h = rng.normal(p["level"], p["sigma"] / np.sqrt(1 - p["phi"] ** 2), count)
    results = []
    for value in y - p["mu"] + chance * p.get("jump_mean", 0):
        tau = (p["nu"] - 2) / rng.chisquare(p["nu"], count) if "nu" in p else 1
        jumped = rng.random(count) < chance
        jump = jumped * rng.normal(p.get("jump_mean", 0), p.get("jump_sd", 1), count)
        sd = np.sqrt(tau * np.exp(h))
        normal = rng.normal(size=count) if np.isnan(value) else (value - jump) / sd
        weights = (
            np.ones(count)
            if np.isnan(value)
            else np.exp(-(normal**2) / 2) / sd / np.sqrt(2 * np.pi)
        )
        results.append((weights.mean(), weights @ jumped / weights.sum()))
        kept = np.searchsorted(
            np.cumsum(weights / weights.sum())[:-1], (np.arange(count) + rng.random()) / count
        )
        u = rho * normal[kept] + np.sqrt(1 - rho**2) * rng.normal(size=count)
        h = p["level"] + p["phi"] * (h[kept] - p["level"]) + p["sigma"] * u
    return results


@pytest.mark.parametrize("parts", VARIANTS)
def test_predictive_densities_equal_a_particle_filters(parts):
    options, values = variant(parts)
    y, rng = Y.copy(), np.random.default_rng(0)
    y[12] = np.nan
    point = bf.at_parameters(volatility_model(y, **options), values)
    y = without_spans(y)
    runs = np.array([particle_filter(y, values, rng, 5000) for _ in range(60)])[None][
        :, :, np.isfinite(y)
    ]
    assert_mean(runs[..., 0], np.exp(forward.log_likelihood(as_fitted(point), rng)[0]))
    if "jumps" in parts:
        assert_mean(runs[..., 1], bf.jumps(point, "filtered")[np.isfinite(y)])


@pytest.mark.parametrize("parts", VARIANTS)
def test_density_given_the_path_equals_scipy(parts):
    options, p = variant(parts)
    model, rng = volatility_model(**options), np.random.default_rng(0)
    h, tau = rng.normal(0, 0.3, len(Y)), rng.uniform(0.5, 2, len(Y))
    latent = {"log_variance": h} | (
        {"variance_multiplier": tau} if "variance_multiplier" in model else {}
    )
    u = (h[1:] - p["level"] - p["phi"] * (h[:-1] - p["level"])) / p["sigma"]
    rho, chance = np.r_[np.full(len(u), p.get("rho", 0)), 0], p.get("jump_probability", 0)
    sd = np.exp(h / 2) * np.sqrt(latent.get("variance_multiplier", 1))
    e, sd = (
        Y - p["mu"] + chance * p.get("jump_mean", 0) - sd * rho * np.r_[u, 0],
        sd * np.sqrt(1 - rho**2),
    )
    expected = (1 - chance) * stats.norm.pdf(e, 0, sd)
    expected += chance * stats.norm.pdf(e, p.get("jump_mean", 0), np.hypot(sd, p.get("jump_sd", 0)))
    if parts == "errors":
        expected = stats.t.pdf(e, 6, scale=sd * np.sqrt(4 / 6))
    np.testing.assert_allclose(log_density(model, "returns", **p, **latent), np.log(expected))
    assert log_density(model, "returns", total=True, **p, **latent) == pytest.approx(
        np.log(expected).sum()
    )

    first = stats.norm.logpdf(h[0], p["level"], p["sigma"] / np.sqrt(1 - p["phi"] ** 2))
    prior = first + np.sum(stats.norm.logpdf(u) - np.log(p["sigma"]))
    assert log_density(model, "log_variance", **p, **latent) == pytest.approx(prior)
    if "variance_multiplier" in latent:
        found = log_density(model, "variance_multiplier", **p, **latent)
        assert found == pytest.approx(stats.invgamma.logpdf(tau, 3, scale=2).sum())


def test_the_transforms_have_the_right_jacobian():
    assert_jacobian(volatility_model(Y[:30], **variant(VARIANTS[-1])[0]))


@pytest.mark.parametrize("parts", ["", "errors leverage jumps"])
def test_horizon_moments_match_simulation(parts):
    options, values = variant(parts)
    point = bf.at_parameters(volatility_model(**options, kind="log"), values)
    simulation = simulated(point, 10, 100_000)
    sums = simulation.paths.sum(axis=(2, 3)).T
    assert_mean(sums, simulation.mean.item())
    assert_mean((sums - simulation.mean.item()) ** 2, simulation.cov.item())
    assert_moments_of_draws(bf.forecast(point, 10, random_seed=1))


@pytest.mark.parametrize("kind", ["predicted", "filtered", "smoothed"])
def test_simulating_then_filtering_covers_the_true_variances(kind):
    options, values = variant("leverage jumps")
    model = volatility_model(**options)
    path = bf.simulate(model, values, 1500, random_seed=1)
    new = path["returns"].to_numpy()
    band = (
        bf.volatility(bf.at_parameters(model, values), kind, prob=0.8, new_data=new, random_seed=1)[
            -1500:
        ]
        * 100
    )
    truth = path["volatility"].to_numpy()
    assert_mean(((band["lower"] < truth) & (truth < band["upper"])).to_numpy()[None], 0.8)


def test_a_forecast_from_recent_dates_equals_one_from_all(monkeypatch):
    point = bf.at_parameters(
        volatility_model(bf.datasets.oil()[:900].replace(0, np.nan) * 100), BASIC
    )
    recent = bf.forecast(point, draws=10).cov
    monkeypatch.setattr(forward, "_FORGOTTEN_AFTER", 10**6)
    np.testing.assert_allclose(recent, bf.forecast(point, draws=10).cov, rtol=1e-6)


def test_exact_zeros_are_unobserved_and_counted():
    with pytest.warns(bf.DataWarning, match="2 of 40 returns are exactly zero"):
        model = volatility_model(np.where(np.isin(np.arange(40), [3, 39]), 0, Y))
    assert (len(model.coords["date"]), len(model.coords["calendar"])) == (38, 40)


def test_a_fixed_path_is_not_forecast_as_the_original():
    point = bf.at_parameters(volatility_model(), BASIC)
    with pytest.raises(bf.InputError, match="likelihood was edited"):
        bf.forecast(point, model=pm.do(volatility_model(), {"log_variance": np.zeros(40)}))


@pytest.mark.parametrize(
    "parts", ["", *(pytest.param(v, marks=pytest.mark.slow) for v in VARIANTS[1:])]
)
def test_recovers_simulated_parameters_and_the_smoother_agrees_with_nuts(parts):
    options, truth = variant(parts)
    y = bf.simulate(bf.models.stochastic_volatility, truth, 800, random_seed=1, **options)[
        "returns"
    ]
    idata = bf.fit(volatility_model(y, **options), random_seed=1, progress=False)
    assert_recovers(idata, truth)
    fit, dates = as_fitted(idata).thinned(600), slice(None, None, 40)
    smoothed = forward.volatility(
        fit, "smoothed", np.random.default_rng(1)
    ) ** 2 - forward._jump_variance(fit)
    assert_same_mean(np.log(smoothed)[None, :, dates], idata.posterior["log_variance"][..., dates])
