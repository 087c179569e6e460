import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, special, stats

import bayesfin as bf
from bayesfin.inference.trace import as_fitted
from tests.helpers import assert_gradient, assert_mean, assert_recovers, log_density

RETURNS = bf.datasets.industries().iloc[-40:, :3]
GAPPY = RETURNS.mask(np.random.default_rng(0).random((40, 3)) < 0.15).dropna(how="all")
LAWS = {"skew_normal": {}, "skew_t": {"nu": 9.0}}
# Azzalini's own parameters.
LOCATION, SLANT = np.array([0.03, 0.02, 0.0]), np.array([-80.0, -20.0, 25.0])
SCALE = np.array([[16, 8, 4], [8, 25, 9], [4, 9, 36]]) * 1e-4
DELTA = SCALE @ SLANT / np.sqrt(1 + SLANT @ SCALE @ SLANT)


def point(nu=None):
    """Our parameters for that law, by Azzalini and Capitanio's (2003) moments."""
    shift, inflation = np.sqrt(2 / np.pi), 1.0
    if nu:
        shift = np.sqrt(nu / np.pi) * special.gamma((nu - 1) / 2) / special.gamma(nu / 2)
        inflation = nu / (nu - 2)
    cov = inflation * SCALE - shift**2 * np.outer(DELTA, DELTA)
    dual = np.linalg.solve(cov, DELTA)
    slant = dual * np.sqrt(inflation / (1 - (inflation - shift**2) * DELTA @ dual))
    shape = {"nu": nu} if nu else {}
    return {"mu": LOCATION + shift * DELTA, "cov": cov, "skew": slant * np.diag(cov) ** 0.5} | shape


def azzalini(y, nu=None, mix=None):
    """The log density of `mix` times the returns; by default, of those that are present."""
    mix = np.eye(3)[~np.isnan(y)] if mix is None else mix
    e, scale, delta = y[~np.isnan(y)] - mix @ LOCATION, mix @ SCALE @ mix.T, mix @ DELTA
    dual = np.linalg.solve(scale, delta)
    lean = dual @ e / np.sqrt(1 - dual @ delta)
    if not nu:
        return np.log(2) + stats.multivariate_normal.logpdf(e, cov=scale) + stats.norm.logcdf(lean)
    lean *= np.sqrt((nu + len(e)) / (nu + e @ np.linalg.solve(scale, e)))
    symmetric = stats.multivariate_t.logpdf(e, shape=scale, df=nu)
    return np.log(2) + symmetric + stats.t.logcdf(lean, nu + len(e))


def at_point(returns, errors):
    values, names = point(**LAWS[errors]), returns.columns
    values["cov"] = pd.DataFrame(values["cov"], names, names)
    values |= {key: pd.Series(values[key], names) for key in ("mu", "skew")}
    return bf.at_parameters(bf.models.mean_covariance(returns, errors), values | {"common_skew": 0})


@pytest.mark.parametrize("errors", LAWS)
@pytest.mark.parametrize(("returns", "half_life"), [(RETURNS, None), (RETURNS, 20), (GAPPY, None)])
def test_likelihood_is_azzalinis(errors, returns, half_life):
    model, values = bf.models.mean_covariance(returns, errors, half_life), point(**LAWS[errors])
    expected = np.array(
        [azzalini(y, **LAWS[errors]) for y in bf.check_returns(returns).table.values]
    )
    if half_life:
        expected *= 0.5 ** (np.arange(40)[::-1] / half_life)
    else:
        fit = as_fitted(at_point(returns, errors))
        found = fit.family.ability("log_likelihood")(fit, None)[0]
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)
    np.testing.assert_allclose(log_density(model, "returns", **values), expected, rtol=0, atol=1e-6)
    total = log_density(model, "returns", total=True, **values)
    assert total == pytest.approx(expected.sum(), abs=4e-5)


def test_one_asset_has_scipys_skew_normal():
    law, y = stats.skewnorm(-3, 0.04, 0.05), RETURNS.iloc[:, 0]
    model = bf.models.mean_covariance(y, "skew_normal")
    found = log_density(model, "returns", mu=[law.mean()], cov=[[law.var()]], skew=[-3.0])
    np.testing.assert_allclose(found, law.logpdf(y), atol=1e-6)


@pytest.mark.parametrize("returns", [RETURNS, pytest.param(GAPPY, marks=pytest.mark.slow)])
def test_gradient(returns):
    assert_gradient(bf.models.mean_covariance(returns, "skew_t"))


@pytest.mark.parametrize("errors", LAWS)
def test_forecast_has_the_stated_moments_and_the_laws_tail(errors):
    idata, values = at_point(RETURNS, errors), point(**LAWS[errors])
    own = DELTA / np.sqrt(np.diag(SCALE) - DELTA**2)
    np.testing.assert_allclose(idata.posterior["marginal_skew"][0, 0], own)
    draws = bf.forecast(idata, draws=40_000, random_seed=1).draws.to_numpy()[None]
    assert_mean(draws, values["mu"])
    e, mix = draws - values["mu"], np.array([[0.5, 0.3, 0.2]])
    assert_mean(e[..., None] * e[..., None, :], values["cov"])
    tail = integrate.quad(
        lambda x: np.exp(azzalini(np.array([x]), mix=mix, **LAWS[errors])), -3, -0.06
    )
    assert_mean(draws @ mix[0] < -0.06, tail[0])


@pytest.mark.parametrize("errors", ["t", "skew_t"])
def test_too_few_degrees_of_freedom_leave_no_coskewness(errors):
    priors = {"nu": 3, "cov": RETURNS.cov()} | ({"skew": -1} if errors == "skew_t" else {})
    idata = bf.at_parameters(bf.models.mean_covariance(RETURNS, errors, priors=priors), {"mu": 0})
    with pytest.raises(bf.InputError, match="nu is 3 or less"):
        bf.forecast(idata, draws=100).coskewness  # noqa: B018


def test_priors_are_the_users_and_there_is_no_closed_form():
    model = bf.models.mean_covariance(RETURNS, "skew_t", priors={"skew": pm.Normal.dist(-1, 2)})
    found = log_density(model, "skew", skew=SLANT / 50)
    np.testing.assert_allclose(found, stats.norm.logpdf(SLANT / 50, -1, 2))
    with pytest.raises(bf.InputError, match="no closed-form"):
        bf.fit(model, method="exact")
    with pytest.raises(bf.InputError, match="'nu'"):
        bf.models.mean_covariance(RETURNS, "skew_normal", priors={"nu": 5})


def test_by_default_the_assets_share_a_skew():
    model, skew = bf.models.mean_covariance(RETURNS, "skew_t"), SLANT / 50
    found = log_density(model, "skew", skew=skew, common_skew=-1.5)
    np.testing.assert_allclose(3 * stats.t.pdf(3 * skew, 4, -1.5, 2), np.exp(found))


def simulated(nu=None):
    """Normal vectors, reflected where a hidden correlated number is negative."""
    rng = np.random.default_rng(1)
    joint = rng.multivariate_normal(
        np.zeros(4), np.block([[SCALE, DELTA[:, None]], [DELTA, 1]]), 3000
    )
    factor = np.sqrt(nu / rng.chisquare(nu, (3000, 1))) if nu else 1
    return pd.DataFrame(LOCATION + joint[:, :3] * np.sign(joint[:, 3:]) * factor)


@pytest.mark.slow
@pytest.mark.parametrize("errors", LAWS)
@pytest.mark.parametrize("gaps", [False, True])
def test_recovers_simulated_parameters(errors, gaps):
    returns = simulated(**LAWS[errors])
    returns.iloc[: 500 * gaps, 1] = np.nan
    idata = bf.fit(bf.models.mean_covariance(returns, errors), random_seed=1, progress=False)
    assert_recovers(idata, point(**LAWS[errors]))


@pytest.mark.slow
@pytest.mark.parametrize("errors", ["t", *LAWS])
@pytest.mark.parametrize("months", [360, 819])
def test_converges_on_real_data(errors, months):
    model = bf.models.mean_covariance(bf.datasets.industries()[-months:], errors)
    assert bf.verdict(bf.fit(model, random_seed=1, progress=False)).status == "good"


@pytest.mark.slow
def test_one_skewed_asset_among_many_is_found():
    rng = np.random.default_rng(1)
    returns = rng.normal(0, 0.04, (600, 1)) + rng.normal(0, 0.04, (600, 12))
    returns[:, 0] = stats.skewnorm(-4, 0.04, 0.05).rvs(600, rng)
    idata = bf.fit(bf.models.mean_covariance(returns, "skew_normal"), random_seed=1, progress=False)
    assert_recovers(idata, {"marginal_skew": np.r_[-4, np.zeros(11)]})
