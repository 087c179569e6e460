import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesfin as bf
from tests.helpers import assert_mean

RETURNS = bf.datasets.industries()[["Hlth", "Money", "Enrgy", "Utils"]].iloc[-400:]
MARKET = pd.Series({"Utils": 0.1, "Hlth": 0.35, "Money": 0.4, "Enrgy": 0.15})
W, COV = MARKET[RETURNS.columns].to_numpy(), RETURNS.cov()


def fit(returns=RETURNS, **options):
    options = {"market_weights": MARKET, "equilibrium": "cvar"} | options
    model = bf.models.black_litterman(returns, **options)
    return bf.fit(model, method="exact", random_seed=1, progress=False)


def equilibrium(returns=RETURNS, **options):
    return fit(returns, **options).posterior["equilibrium"].to_numpy()[0, 0]


def normal_shortfall(level):
    return stats.norm.pdf(stats.norm.ppf(level)) / (1 - level)


@pytest.mark.parametrize("level", [0.9, 0.95, 0.9713])
def test_the_market_maximises_mean_less_squared_shortfall(level):
    w, shocks = cp.Variable(4), (RETURNS - RETURNS.mean()).to_numpy()
    risk = cp.pos(cp.cvar(-shocks @ w, level)) / normal_shortfall(level)
    utility = equilibrium(level=level) @ w - 2.5 / 2 * 12 * cp.square(risk)
    best = cp.Problem(cp.Maximize(utility)).solve(solver="CLARABEL")
    w.value = W
    assert utility.value == pytest.approx(best, rel=1e-6)
    # Under the usual equilibrium, such an investor would not hold the market.
    usual = 2.5 * 12 * (COV.to_numpy() @ W @ w - cp.square(risk) / 2)
    at_market, w.value = usual.value, None  # cvxpy 1.9 fails on a CVaR that has a value
    assert cp.Problem(cp.Maximize(usual)).solve(solver="CLARABEL") > at_market * (1 + 1e-3)


def test_the_market_has_the_least_cvar_for_its_return_in_the_forecast():
    predictive = bf.forecast(fit(), parameter_uncertainty=False, random_seed=1)
    w, draws = cp.Variable(4), np.unique(predictive.draws.to_numpy(), axis=0)
    assert len(draws) == len(RETURNS)
    mean = predictive.mean.to_numpy()
    problem = cp.Problem(cp.Minimize(cp.cvar(-draws @ w, 0.95)), [mean @ w >= mean @ W])
    least = problem.solve(solver="CLARABEL")
    assert predictive.expected_shortfall(0.95, MARKET) == pytest.approx(least, rel=1e-4)


def test_a_normal_market_has_the_usual_equilibrium_and_posterior():
    normal = bf.Predictive.from_moments(RETURNS.mean(), COV, 12)
    view = bf.View({"Hlth": 1, "Money": -1}, 0.02, confidence=0.6)
    usual = fit(None, cov=12 * COV, periods_per_year=12, equilibrium="variance", views=view)
    np.testing.assert_allclose(fit(normal, views=view).posterior["mu"], usual.posterior["mu"])


@pytest.mark.parametrize("nu", [np.inf, 6])
def test_elliptical_scenarios_scale_the_usual_equilibrium_by_their_shortfall(nu):
    shrink, ratio = 1.0, 1.0
    if nu < np.inf:
        shrink, edge = 1 - 2 / nu, stats.t.ppf(0.99, nu)
        tail = stats.t.pdf(edge, nu) * (nu + edge**2) / (nu - 1) / 0.01
        ratio = shrink * (tail / normal_shortfall(0.99)) ** 2
    law = stats.multivariate_t(shape=shrink * COV, df=nu, seed=1)
    samples = [pd.DataFrame(law.rvs(20_000), columns=COV.columns) for _ in range(20)]
    markets = [bf.Predictive.from_draws(sample, 12) for sample in samples]
    models = [
        bf.models.black_litterman(x, market_weights=MARKET, equilibrium="cvar", level=0.99)
        for x in markets
    ]
    found = np.array([model["tail_exposure"].get_value() for model in models])
    assert_mean(found[None], ratio * 12 * COV.to_numpy() @ W)


def test_an_implied_aversion_gives_the_market_its_premium():
    implied = {"risk_aversion": "implied"}
    assert equilibrium(**implied, market_premium=0.06) @ W == pytest.approx(0.06)
    assert equilibrium(**implied, risk_free=0) @ W == pytest.approx(12 * RETURNS.mean() @ W)


def test_views_move_the_forecast_and_survive_saving(tmp_path):
    bf.save(fit(views=bf.View("Utils", 0.12, sd=0)), tmp_path / "fit.nc")
    idata = bf.load(tmp_path / "fit.nc")
    predictive = bf.forecast(idata, random_seed=1)
    assert predictive.mean["Utils"] == pytest.approx(0.01)
    np.testing.assert_allclose(predictive.draws.mean(), predictive.mean, atol=1e-9)
    assert predictive.draws["Utils"].skew() == pytest.approx(stats.skew(RETURNS["Utils"]), abs=1e-3)
    assert bf.view_distances(idata).table["prior"].item() == pytest.approx(equilibrium()[3])
    with pytest.raises(bf.InputError, match="min_cvar"):
        bf.view_portfolios(idata)


SCENARIOS = bf.Predictive.from_draws(RETURNS, 12)


@pytest.mark.parametrize(
    ("returns", "options", "message"),
    [
        (None, {"cov": 12 * COV}, "'cov' has no effect"),
        (RETURNS, {"errors": "t"}, "'errors' has no effect"),
        (RETURNS, {"equilibrium": "variance", "level": 0.9}, "'level' has no effect"),
        (RETURNS, {"level": 95}, "level"),
        (RETURNS[:60], {}, "worst 3 of 60"),
        (RETURNS.mask(RETURNS > 0.15), {}, "has a gap"),
        (RETURNS * 100, {}, "percent"),
        (SCENARIOS, {"equilibrium": "variance"}, "needs equilibrium"),
        (SCENARIOS, {"risk_free": 0.02}, "'risk_free' has no effect"),
        (SCENARIOS, {"risk_aversion": "implied"}, "excess return"),
        (SCENARIOS.replace(missing={"cov": "it is stable"}), {}, "no variance"),
    ],
)
def test_refusals(returns, options, message):
    with pytest.raises(bf.InputError, match=message):
        fit(returns, **options)
