"""Each objective against a closed form or an independent solver."""

import pickle
from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, stats

from bayesfin import portfolio as pf
from bayesfin.predictive import Predictive

SCALES = pytest.mark.parametrize("per_year", [1, 12, 252, 98_280])


def annual(predictive):
    per_year = predictive.horizons_per_year
    return predictive.mean.to_numpy() * per_year, predictive.cov.to_numpy() * per_year


def assert_weights(portfolio, expected, tolerance=1e-5):
    np.testing.assert_allclose(portfolio.weights, expected, rtol=0, atol=tolerance)


def two_funds(m, v):
    """The minimum-variance portfolio, and the self-financing one that adds return."""
    ones = np.linalg.solve(v, np.ones(len(m)))
    safest = ones / ones.sum()
    return safest, np.linalg.solve(v, m - m @ safest)


def slsqp(loss, assets, bounds=(0, 1), budget=True):
    total = [{"type": "eq", "fun": lambda w: w.sum() - 1}] if budget else []
    start, options = np.full(assets, 1 / assets), {"ftol": 1e-14, "maxiter": 1000}
    return optimize.minimize(
        loss, start, jac="3-point", bounds=[bounds] * assets, constraints=total, options=options
    ).x


@SCALES
@pytest.mark.parametrize("seed", range(3))
def test_fully_invested_closed_forms(normal, per_year, seed):
    p = normal(20, per_year, seed)
    m, v = annual(p)
    safest, tilt = two_funds(m, v)
    tangent = np.linalg.solve(v, m - 0.01)
    assert_weights(pf.min_variance(p, bounds=None), safest)
    assert_weights(pf.max_sharpe(p, bounds=None, risk_free=0.01), tangent / tangent.sum())
    assert_weights(pf.max_utility(p, 4, bounds=None), safest + tilt / 4)
    earning = safest + tilt * (0.15 - m @ safest) / (m @ tilt)
    assert_weights(pf.target_return(p, 0.15, bounds=None), earning)
    assert_weights(pf.target_risk(p, np.sqrt(earning @ v @ earning), bounds=None), earning)
    line = pf.frontier(p, 5, up_to=0.15, bounds=None)
    assert_weights(line, np.linspace(safest, earning, 5))


@SCALES
def test_closed_forms_with_cash(normal, per_year):
    p = normal(per_year=per_year)
    m, v = annual(p)
    tangent = np.linalg.solve(v, m - 0.03)
    sharpe = np.sqrt((m - 0.03) @ tangent)
    terms = {"bounds": None, "budget": None, "risk_free": 0.03}
    assert_weights(pf.max_utility(p, 5, **terms), tangent / 5)
    assert_weights(pf.target_return(p, 0.05, **terms), tangent * 0.02 / sharpe**2)
    best = pf.target_risk(p, 0.1, **terms)
    assert_weights(best, tangent * 0.1 / sharpe)
    figures = best.expected_return, best.volatility, best.sharpe_ratio, best.cash
    assert figures == pytest.approx((0.03 + 0.1 * sharpe, 0.1, sharpe, 1 - best.weights.sum()))


@pytest.mark.parametrize("seed", [39, 69, 99])
def test_a_target_just_above_the_least_risk(normal, seed):
    p = normal(5, 1, seed)
    m, v = annual(p)
    safest, tilt = two_funds(m, v)
    expected = safest + tilt / 1000
    assert_weights(pf.target_risk(p, np.sqrt(expected @ v @ expected), bounds=None), expected)


def test_targets_at_the_very_ends_are_in_reach(normal):
    p = normal()
    safest = pf.min_variance(p)
    assert_weights(pf.target_risk(p, safest.volatility), safest.weights, tolerance=1e-4)
    assert_weights(pf.target_return(p, p.mean.max() * 12), p.mean == p.mean.max())


def test_an_asset_like_cash_does_not_spoil_the_scale():
    variances = np.array([0.0004, 0.0005, 0.2, 0.3]) ** 2
    best = pf.min_variance(Predictive.from_moments(np.zeros(4), np.diag(variances)))
    assert_weights(best, 1 / variances / (1 / variances).sum(), tolerance=1e-7)


@pytest.mark.parametrize("bounds", [(0, 0.02), (-0.01, 0.05), (0.003, 1)])
def test_many_bounded_assets_against_bounded_least_squares(normal, bounds):
    p = normal(200, 1, excess=True)
    m, v = annual(p)
    factor = np.linalg.cholesky(3 * v)
    expected = optimize.lsq_linear(factor.T, np.linalg.solve(factor, m), bounds, "bvls", tol=1e-14)
    assert_weights(pf.max_utility(p, 3, bounds=bounds, budget=None), expected.x)


@pytest.mark.parametrize("kept", [1e-3, 1e-7])
def test_means_shrunk_almost_together_give_the_same_frontier(normal, kept):
    p = normal()
    shrunk = p.replace(mean=0.01 + kept * p.mean)
    assert_weights(pf.frontier(shrunk, 6), pf.frontier(p, 6).weights)
    assert_weights(pf.target_risk(shrunk, 0.16), pf.target_risk(p, 0.16).weights)


def test_with_equal_means_only_the_safest_portfolio_is_efficient(normal):
    p = normal()
    p = p.replace(mean=p.mean * 0 + 0.01)
    for best in (pf.target_risk(p, 0.3), *pf.frontier(p, 3)):
        assert_weights(best, pf.min_variance(p).weights)


def test_a_frontier_with_cash_starts_from_cash(normal):
    start = pf.frontier(normal(), 3, budget=None, risk_free=0.02)[0]
    assert (start.cash, start.volatility, start.sharpe_ratio) == (1, 0, None)


def test_the_rate_comes_off_once(normal):
    total = normal()
    excess = total.replace(mean=total.mean - 0.04 / 12, excess=True)
    a, b = pf.max_sharpe(total, risk_free=0.04), pf.max_sharpe(excess)
    assert_weights(a, b.weights)
    assert a.sharpe_ratio == pytest.approx(b.sharpe_ratio)
    assert a.expected_return == pytest.approx(b.expected_return + 0.04)


def test_a_year_holds_periods_over_horizon_horizons(normal):
    quarterly = normal(per_year=4)
    three_months = quarterly.replace(periods_per_year=12, horizon=3)
    assert_weights(pf.target_risk(three_months, 0.17), pf.target_risk(quarterly, 0.17).weights)


@SCALES
@pytest.mark.parametrize("assets", [30, 300])
def test_long_only_against_nonnegative_least_squares(normal, per_year, assets):
    p = normal(assets, per_year)
    m, v = annual(p)
    factor = np.linalg.cholesky(v)
    for best, gains in [(pf.min_variance(p), m * 0 + 1), (pf.max_sharpe(p, risk_free=0), m)]:
        scaled = optimize.nnls(factor.T, np.linalg.solve(factor, gains))[0]
        assert_weights(best, scaled / scaled.sum())


def test_many_assets_under_constraints_match_a_whole_solve(normal):
    p = normal(250, 1)
    m, v = annual(p)
    limits = [pf.GroupLimit(p.assets[200:], lower=0.5), pf.Turnover(1.8)]
    current = pd.Series(1 / 250, p.assets)
    best = pf.max_utility(p, 3, bounds=(0, 0.05), current=current, constraints=limits)
    w = cp.Variable(250)
    rules = [w >= 0, w <= 0.05, w.sum() == 1, w[200:].sum() >= 0.5, cp.norm1(w - 0.004) <= 1.8]
    problem = cp.Problem(cp.Maximize(m @ w - 1.5 * cp.quad_form(w, v)), rules)
    problem.solve(cp.OSQP, eps_abs=1e-10, eps_rel=1e-10, max_iter=200_000)
    assert_weights(best, w.value)


@pytest.mark.parametrize("assets", [8, 150])
def test_the_frontier_runs_from_least_risk_to_the_best_asset(normal, assets):
    p = normal(assets)
    line = pf.frontier(p, 12, risk_free=0.02)
    assert_weights(line[0], pf.min_variance(p).weights)
    assert_weights(line[-1], p.mean == p.mean.max())
    assert_weights(line[5], pf.target_risk(p, line.volatility[5]).weights)
    np.testing.assert_allclose(np.diff(line.expected_return, 2), 0, atol=1e-8)
    assert line.sharpe_ratio.max() <= pf.max_sharpe(p, risk_free=0.02).sharpe_ratio


@pytest.mark.parametrize(("assets", "level"), [(6, 0.95), (6, 0.9937), (120, 0.9)])
@pytest.mark.parametrize("bounds", [(0, 1), (-0.2, 0.6)])
def test_min_cvar_against_a_linear_program(skewed, assets, level, bounds):
    p = skewed(assets)
    returns = p.draws.to_numpy()
    count = len(returns)
    answer = optimize.linprog(
        np.r_[np.zeros(assets), 1, np.full(count, 1 / count / (1 - level))],
        A_ub=sparse.hstack([-returns, -np.ones((count, 1)), -sparse.eye(count)]),
        b_ub=np.zeros(count),
        A_eq=[np.r_[np.ones(assets), np.zeros(count + 1)]],
        b_eq=[1],
        bounds=[bounds] * assets + [(None, None)] + [(0, None)] * count,
    )
    best = pf.min_cvar(p, level, bounds=bounds)
    assert p.expected_shortfall(level, best.weights) == pytest.approx(answer.fun)
    assert_weights(best, answer.x[:assets])


def test_min_cvar_of_a_normal_is_exact(normal):
    p = normal(per_year=1)
    m, v = annual(p)
    safest, tilt = two_funds(m, v)
    multiple = stats.norm.pdf(stats.norm.ppf(0.95)) / 0.05
    size = np.sqrt(safest @ v @ safest / (multiple**2 - m @ tilt))
    assert_weights(pf.min_cvar(p, bounds=None), safest + size * tilt)


@pytest.mark.parametrize(
    ("utility", "aversion", "loss"),
    [
        ("power", 1, lambda wealth: -np.log(wealth).mean()),
        ("power", 0.5, lambda wealth: -np.sqrt(wealth).mean()),
        ("power", 8, lambda wealth: (wealth**-7).mean()),
        ("exponential", 6, lambda wealth: np.exp(-6 * (wealth - 1)).mean()),
    ],
)
@pytest.mark.parametrize("cash", [False, True])
def test_expected_utility_against_scipy(skewed, utility, aversion, loss, cash):
    p = skewed()
    gains = p.draws.to_numpy() - 0.002
    bounds = (-0.2, 0.5) if cash else (0, 1)
    expected = slsqp(lambda w: 1000 * loss(1.002 + gains @ w), 6, bounds, budget=not cash)
    terms = {"budget": None if cash else 1, "risk_free": 0.024, "bounds": bounds}
    assert_weights(pf.expected_utility(p, aversion, utility, **terms), expected)


def test_kelly_stops_short_of_ruin():
    bet = Predictive.from_draws([0.5] * 99 + [-1.0], excess=True)
    assert_weights(pf.expected_utility(bet, 1, budget=None, bounds=None), 0.99 - 0.01 / 0.5)


def test_exponential_utility_of_a_normal_is_mean_variance(normal):
    p = normal()
    assert_weights(pf.expected_utility(p, 4, "exponential"), pf.max_utility(p, 4).weights)


@SCALES
def test_risk_parity_shares_out_risk(normal, per_year):
    p = normal(40, per_year)
    shares = pd.Series(np.geomspace(1, 1000, 40), p.assets)
    for best, wanted in [(pf.risk_parity(p), shares * 0 + 1), (pf.risk_parity(p, shares), shares)]:
        parts = best.weights * (p.cov @ best.weights)
        np.testing.assert_allclose(parts / parts.sum(), wanted / wanted.sum())
        np.testing.assert_allclose(best.risk_contributions, wanted / wanted.sum())
        assert best.weights.sum() == pytest.approx(1)


@pytest.mark.parametrize("horizon", [1, 4])
def test_resampling_picks_an_asset_as_often_as_its_sample_mean_is_best(horizon):
    p = Predictive.from_moments([0.05, 0.1], np.eye(2) * 0.04).replace(horizon=horizon)
    line = pf.resampled_frontier(p, 32 * horizon, points=2, resamples=400, random_seed=0)
    chance = stats.norm.cdf(0.05 / np.sqrt(2 * 0.04 / 32))
    error = np.sqrt(chance * (1 - chance) / 400)
    assert line.weights.iloc[-1, 1] == pytest.approx(chance, abs=4 * error)


@pytest.mark.parametrize(
    "optimiser",
    [
        pf.max_sharpe,
        pf.max_return,
        pf.min_cvar,
        partial(pf.max_utility, risk_aversion=3),
        partial(pf.expected_utility, risk_aversion=3),
        partial(pf.target_return, target=0.07),
        partial(pf.target_risk, target=0.2),
        lambda p, **terms: pf.frontier(p, 4, **terms)[2],
    ],
)
def test_the_order_of_assets_changes_nothing(skewed, optimiser):
    p = skewed()
    even = pd.Series(1 / 6, p.assets)
    terms = {
        "bounds": (0.02, pd.Series(np.linspace(0.25, 0.6, 6), p.assets)),
        "current": pd.Series(np.arange(6) / 15, p.assets),
        "cost": pd.Series(np.linspace(0, 0.001, 6), p.assets),
        "benchmark": even,
        "risk_free": 0.01,
        "constraints": [
            pf.GroupLimit(["a1", "a2"], 0.1, 0.3),
            pf.TrackingError(0.05),
            pf.Turnover(0.7),
            lambda w: w["a0"] >= w["a5"] / 2,
        ],
    }
    shuffled = Predictive.from_draws(p.draws.iloc[:, [3, 5, 0, 2, 4, 1]], 12)
    assert_weights(optimiser(p, **terms), optimiser(shuffled, **terms).weights[p.assets])


def test_results_print_and_pickle(normal):
    best = pf.max_sharpe(normal(), risk_free=0.02, constraints=[lambda w: w["a0"] >= 0.1])
    assert f"{best.volatility:.2%}" in repr(best)
    assert "<td>10.00%</td>" in best._repr_html_()
    assert repr(pickle.loads(pickle.dumps(best))) == repr(best)
    line = pf.frontier(normal(), 3)
    assert f"{line.volatility[2]:.2%}" in repr(line)
