import subprocess
import sys
from functools import partial
from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from bayesfin import portfolio as pf
from bayesfin.errors import InputError
from bayesfin.predictive import Predictive

EVEN = pd.Series(1 / 8, [f"a{i}" for i in range(8)])
assert_close = partial(np.testing.assert_allclose, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("constraint", "room"),
    [
        (pf.GroupLimit(["a0", "a3"], lower=0.8), lambda w, v: w[0] + w[3] - 0.8),
        (pf.GroupLimit({"a1": 2, "a0": -1}, upper=-0.5), lambda w, v: w[0] - 2 * w[1] - 0.5),
        (pf.GroupLimit(EVEN.cumsum() < 0.3, 0.9), lambda w, v: w[0] + w[1] - 0.9),
        (pf.TrackingError(0.02), lambda w, v: 1 - (w - 1 / 8) @ v @ (w - 1 / 8) / 0.02**2),
        (lambda w: w["a0"] >= w[["a1", "a2"]].sum() + 0.5, lambda w, v: w[0] - w[1] - w[2] - 0.5),
        (lambda w: cp.sum_squares(w) <= 0.15, lambda w, v: 0.15 - w @ w),
        (
            lambda w: cp.log_sum_exp(5 * w) <= 2.75,
            lambda w, v: 2.75 - np.log(np.exp(5 * w).sum()),
        ),
    ],
)
@pytest.mark.parametrize("objective", ["utility", "sharpe"])
def test_a_binding_constraint_against_scipy(normal, constraint, room, objective):
    p = normal(excess=True)
    m, v = p.mean.to_numpy() * 12, p.cov.to_numpy() * 12
    optimiser, loss = {
        "utility": (partial(pf.max_utility, p, 3), lambda w: 1.5 * w @ v @ w - m @ w),
        "sharpe": (partial(pf.max_sharpe, p), lambda w: -m @ w / np.sqrt(w @ v @ w)),
    }[objective]
    expected = optimize.minimize(
        loss,
        EVEN.to_numpy(),
        jac="3-point",
        bounds=[(0, 1)] * 8,
        constraints=[
            {"type": "eq", "fun": lambda w: w.sum() - 1},
            {"type": "ineq", "fun": room, "args": (v,)},
        ],
        options={"ftol": 1e-15, "maxiter": 1000},
    ).x
    assert room(expected, v) == pytest.approx(0, abs=1e-7)
    assert_close(optimiser(benchmark=EVEN, constraints=[constraint]).weights, expected)


def test_leverage_and_turnover_go_to_the_best_and_worst_assets(normal):
    p = normal()
    best, worst = 1.0 * (p.mean == p.mean.max()), 1.0 * (p.mean == p.mean.min())
    levered = pf.max_return(p, bounds=None, constraints=[pf.Leverage(1.6)])
    assert_close(levered.weights, 1.3 * best - 0.3 * worst)
    traded = pf.max_return(p, current=EVEN, constraints=[pf.Turnover(0.2)])
    assert_close(traded.weights, EVEN + 0.1 * (best - worst))
    assert traded.turnover == pytest.approx(0.2)
    assert_close(traded.trades, 0.1 * (best - worst))
    assert levered.trades is None


def test_a_long_table_keeps_the_assets_that_are_sold_out():
    means = pd.Series(np.linspace(0.01, 0.1, 30)).rename("a{}".format)
    p = Predictive.from_moments(means, pd.DataFrame(np.eye(30) / 25, means.index, means.index))
    shown = pf.max_return(p, current=1.0 * (means == means["a3"]))._summary().table
    assert shown["trade"].to_dict() == pytest.approx({"a3": -1, "a29": 1})


@pytest.mark.parametrize("per_year", [1, 12, 252])
def test_the_most_return_for_a_tracking_error(normal, per_year):
    p = normal(per_year=per_year)
    m, v = p.mean * per_year, p.cov * per_year
    ones = np.linalg.solve(v, np.ones(8))
    tilt = np.linalg.solve(v, m - m @ ones / ones.sum())
    best = pf.max_return(p, bounds=None, benchmark=EVEN, constraints=[pf.TrackingError(0.03)])
    assert_close(best.weights, EVEN + 0.03 * tilt / np.sqrt(tilt @ v @ tilt))
    assert best.tracking_error == pytest.approx(0.03)


@pytest.mark.parametrize(("current", "expected"), [(0.1, 0.4), (0.45, 0.45), (0.9, 0.6)])
def test_costs_make_a_band_of_no_trade(current, expected):
    p = Predictive.from_moments(0.005, 0.0025, 12, excess=True)
    best = pf.max_utility(p, 4, budget=None, current=current, cost=0.001)
    assert_close(best.weights, expected)
    paid = 0.001 * abs(expected - current)
    assert best.expected_return == pytest.approx(12 * (0.005 * expected - paid))


def test_costs_enter_ratios_tails_and_utility():
    p = Predictive.from_draws(
        [[0.2, 0.06], [-0.1, -0.02], [0.1, -0.03], [-0.05, 0.08]], excess=True
    )
    grid = np.linspace([0, 1], [1, 0], 200_001)
    net = grid @ p.draws.to_numpy().T - (np.abs(grid - [0.9, 0.1]) @ [0.002, 0.001])[:, None]
    for optimiser, score in [
        (pf.max_sharpe, net.mean(axis=1) / net.std(axis=1)),
        (partial(pf.min_cvar, level=0.5), np.sort(net)[:, :2].mean(axis=1)),
        (partial(pf.expected_utility, risk_aversion=3), -((1 + net) ** -2).mean(axis=1)),
    ]:
        best = optimiser(p, current=[0.9, 0.1], cost=[0.002, 0.001])
        assert_close(best.weights, grid[score.argmax()])


def test_a_floor_on_return_is_a_target(normal):
    p, terms = normal(), {"current": EVEN, "cost": 0.0002, "budget": None, "risk_free": 0.02}
    floored = pf.min_variance(p, constraints=[pf.MinReturn(0.07)], **terms)
    assert_close(floored.weights, pf.target_return(p, 0.07, **terms).weights)
    assert floored.expected_return == pytest.approx(0.07)


def test_a_series_in_a_callable_is_never_taken_by_position(normal):
    p = normal()
    caps = pd.Series(np.linspace(0.05, 0.3, 8), p.assets)[::-1]
    capped = pf.min_variance(p, bounds=(0, caps)).weights
    for rule in (
        lambda w: w <= caps,
        lambda w: caps >= w,
        lambda w: caps - w >= 0,
        lambda w: cp.abs(w) <= w.align(caps),
    ):
        assert_close(pf.min_variance(p, constraints=[rule]).weights, capped)
    floored = pf.min_variance(p, constraints=[lambda w: w @ caps >= 0.28])
    assert floored.weights @ caps == pytest.approx(0.28)
    with pytest.raises(InputError, match="write w @ series"):
        pf.min_variance(p, constraints=[lambda w: caps @ w >= 0.28])
    with pytest.raises(InputError, match=r"write w.align\(caps\)"):
        pf.min_variance(p, constraints=[lambda w: cp.abs(w) <= caps])


def test_a_callable_may_have_variables_of_its_own(normal):
    def capped(w):
        ceiling = cp.Variable(nonneg=True)
        return [w <= ceiling, ceiling <= 0.15]

    p = normal()
    expected = pf.min_variance(p, bounds=dict.fromkeys(p.assets, (0, 0.15))).weights
    assert_close(pf.min_variance(p, constraints=[capped]).weights, expected)


@pytest.mark.parametrize("bounds", [(0, 0.6), None])
@pytest.mark.parametrize(
    ("optimiser", "score"),
    [
        (pf.min_variance, lambda best: -best.volatility),
        (pf.max_sharpe, lambda best: best.sharpe_ratio),
        (partial(pf.target_risk, target=0.24), lambda best: best.expected_return),
        (pf.min_cvar, lambda best: -best.predictive.expected_shortfall(0.95, best.weights)),
    ],
)
def test_a_cap_on_holdings_against_every_subset(skewed, optimiser, score, bounds):
    pytest.importorskip("pyscipopt")
    p = skewed(7, 200, excess=True)
    subsets = (
        Predictive.from_draws(p.draws[list(s)], 12, excess=True) for s in combinations(p.assets, 3)
    )
    expected = max((optimiser(each, bounds=bounds) for each in subsets), key=score).weights
    best = optimiser(p, bounds=bounds, constraints=[pf.MaxHoldings(3)])
    assert_close(best.weights, expected.reindex(p.assets, fill_value=0))


def test_too_few_holdings_says_how_many_are_needed(normal):
    pytest.importorskip("pyscipopt")
    with pytest.raises(InputError, match=r"MaxHoldings\(3\) conflicts .* at least 5 holdings"):
        pf.min_variance(normal(), bounds=(0, 0.2), constraints=[pf.MaxHoldings(3)])


def test_a_cap_without_scip_says_what_to_install(normal, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyscipopt", None)
    with pytest.raises(InputError, match=r"bayesfin\[scip\]"):
        pf.min_variance(normal(), constraints=[pf.MaxHoldings(3)])


def test_the_layers_import_no_more_than_they_need():
    script = (
        "import sys, bayesfin.predictive; assert 'cvxpy' not in sys.modules; "
        "import bayesfin.portfolio; assert 'pymc' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("key", [1, [1], np.array([1])])
def test_whole_number_names_are_names_in_a_function(key):
    names = [1, 2, 3]
    p = Predictive.from_moments(pd.Series(0.05, names), pd.DataFrame(np.eye(3) / 25, names, names))
    best = pf.min_variance(p, constraints=[lambda w: w[key] >= 0.6])
    assert best.weights.to_dict() == pytest.approx({1: 0.6, 2: 0.2, 3: 0.2})
