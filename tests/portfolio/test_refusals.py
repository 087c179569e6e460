"""Impossible problems and bad arguments get an error that names the cause."""

from functools import partial
from types import SimpleNamespace

import clarabel
import cvxpy as cp
import numpy as np
import pytest

from bayesfin import portfolio as pf
from bayesfin.errors import InputError
from bayesfin.portfolio.program import Program
from bayesfin.predictive import Predictive

TOTAL = Predictive.from_moments([0.04, 0.06, 0.1], np.diag([0.1, 0.2, 0.2]) ** 2)
EXCESS = TOTAL.replace(excess=True)
UNDATED = TOTAL.replace(periods_per_year=None)
SURE_GAIN = Predictive.from_draws([[0.02, 0.01], [0.0, -0.02], [0.05, 0.01], [-0.01, -0.03]])
FIRST = [1, 0, 0]


def refusal(message, optimiser, *arguments, **terms):
    return pytest.param(partial(optimiser, *arguments, **terms), message, id=message)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        refusal("lower bounds sum to 1.2", pf.min_variance, TOTAL, bounds=(0.4, 1)),
        refusal("upper bounds sum to 0.9", pf.min_variance, TOTAL, bounds=(0, 0.3)),
        refusal("above the upper for 1", pf.min_variance, TOTAL, bounds=([0, 0.5, 0], 0.4)),
        refusal("25 looks like percent", pf.min_variance, TOTAL, bounds=(0, 25)),
        refusal("write 25% as 0.25", pf.GroupLimit, ["a"], upper=25),
        refusal("write 20% as 0.2", pf.Turnover, 20),
        refusal("write 160% as 1.6", pf.Leverage, 160),
        refusal("must be a pair", pf.min_variance, TOTAL, bounds=0.4),
        refusal("no value for 1, 2", pf.min_variance, TOTAL, bounds=(0, {0: 0.5})),
        refusal("from 0.04 to 0.1", pf.target_return, TOTAL, 0.11),
        refusal("from 0.04 to 0.1", pf.frontier, TOTAL, up_to=0.11),
        refusal("up_to must be above", pf.frontier, TOTAL, up_to=0.01),
        refusal("from 0.0816497 to 0.2", pf.target_risk, TOTAL, 0.05),
        refusal("is at least 0.0816497", pf.target_risk, TOTAL, 0.05, bounds=None),
        refusal("write 8% as 0.08", pf.target_return, TOTAL, 8, bounds=None),
        refusal("write 4% as 0.04", pf.max_sharpe, TOTAL, risk_free=4),
        refusal("-2.00% a year.*min_variance", pf.max_sharpe, TOTAL, risk_free=0.12),
        refusal("keeps rising", pf.max_sharpe, TOTAL, risk_free=0.06, bounds=None),
        refusal("no risk beats", pf.max_sharpe, EXCESS.replace(cov=np.diag([0, 0.04, 0.04]))),
        refusal("max_sharpe needs the risk-free", pf.max_sharpe, TOTAL),
        refusal("budget=None needs the risk-free", pf.max_utility, TOTAL, 3, budget=None),
        refusal("already taken off", pf.max_sharpe, EXCESS, risk_free=0.02),
        refusal("positive budget", pf.max_sharpe, EXCESS, budget=None),
        refusal("positive budget", pf.risk_parity, EXCESS, budget=None),
        refusal("without end", pf.max_return, TOTAL, bounds=None),
        refusal("without end", pf.min_cvar, SURE_GAIN, 0.5, bounds=None),
        refusal("grow", pf.expected_utility, SURE_GAIN, 3, bounds=None),
        refusal("grow", pf.expected_utility, SURE_GAIN, 3, "exponential", bounds=None),
        refusal("loses all", pf.expected_utility, Predictive.from_draws([-1, 1]), 3),
        refusal("Normal returns", pf.expected_utility, TOTAL, 3),
        refusal("at least 20 draws", pf.min_cvar, SURE_GAIN),
        refusal("risk_aversion must be at least 0", pf.max_utility, TOTAL, -1),
        refusal("frequency", pf.target_risk, UNDATED, 0.1),
        refusal("frequency", pf.max_sharpe, UNDATED, risk_free=0.02),
        refusal("Expected a Predictive", pf.min_variance, TOTAL.cov),
        refusal("cost= needs current=", pf.max_utility, TOTAL, 3, cost=0.001),
        refusal("basis points", pf.max_utility, TOTAL, 3, cost=10, current=0),
        refusal("percent or money", pf.min_variance, TOTAL, current=[50, 30, 20]),
        refusal("sums to 100 .140 gross", pf.min_variance, TOTAL, current=[60, 60, -20]),
        refusal("sums to 0 .2e.06 gross", pf.max_return, TOTAL, budget=0, current=[1e6, -1e6, 0]),
        refusal("random_seed must be", pf.resampled_frontier, TOTAL, 10, random_seed=-1),
        refusal("no effect on min_variance", pf.min_variance, TOTAL, cost=0.001, current=0),
        refusal(r"breaks the bounds \(0 gets 0.5\)", pf.risk_parity, TOTAL, bounds=(0, 0.4)),
        refusal("has no risk", pf.risk_parity, Predictive.from_draws([[0.1, -0.1], [-0.1, 0.1]])),
        refusal("total is 0.3333", pf.equal_weights, TOTAL, constraints=[pf.GroupLimit(0, 0.5)]),
        refusal("lower=, upper= or both", pf.GroupLimit, ["a"]),
        refusal("upper must be at least 0.5", pf.GroupLimit, ["a"], 0.5, 0.2),
        refusal("write 3% as 0.03", pf.TrackingError, 3),
    ],
)
def test_it_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("constraints", "terms", "message"),
    [
        (
            [pf.GroupLimit([0, 1], lower=0.8), pf.Leverage(2), pf.GroupLimit(2, 0.3, name="gold")],
            {},
            r"GroupLimit\('gold', lower=0.3\) conflicts with budget=1, GroupLimit\(0, 1, "
            r"lower=0.8\); given the rest, the group's total can range from 0 to 0.2\.",
        ),
        ([pf.Turnover(0.5)], {"current": FIRST, "bounds": (0, 0.6)}, "turnover is at least 0.8"),
        ([pf.Leverage(0.5)], {}, "with budget=1; given the rest, gross leverage is at least 1"),
        ([pf.MinReturn(0.2)], {}, "can range from 0.04 to 0.1"),
        ([pf.MinReturn(0.09)], {"current": FIRST, "cost": 0.01}, "is at most 0.08"),
        (
            [pf.TrackingError(0.01)],
            {"benchmark": FIRST, "bounds": (0, 0.5)},
            "tracking error is at least 0.0866",
        ),
        ([lambda w: w[0] >= 2], {}, "<lambda> conflicts with the bounds"),
        ([lambda w: cp.norm(w) >= 0.5], {}, "not convex"),
        ([lambda w: True], {}, "must return a cvxpy constraint"),
        ([lambda w: w["x"] >= 0], {}, "unknown name 'x'"),
        ([pf.GroupLimit("x", upper=0.1)], {}, "unknown name 'x'"),
        ([pf.Turnover(0.1)], {}, "needs current="),
        ([pf.TrackingError(0.1)], {}, "needs benchmark="),
        (["a <= 0.1"], {}, "is not a constraint"),
    ],
)
@pytest.mark.parametrize(
    "optimiser",
    [
        pf.min_variance,
        pf.max_sharpe,
        pf.frontier,
        pf.min_cvar,
        partial(pf.target_risk, target=0.15),
    ],
)
def test_constraints_are_refused(optimiser, constraints, terms, message):
    with pytest.raises(InputError, match=message):
        optimiser(EXCESS, constraints=constraints, **terms)


def test_without_a_frequency_only_annual_figures_are_refused():
    best = pf.min_variance(UNDATED)
    np.testing.assert_allclose(best.weights, [4 / 6, 1 / 6, 1 / 6])
    assert "volatility per horizon" in repr(best)
    with pytest.raises(InputError, match="periods_per_year="):
        _ = best.volatility


@pytest.mark.parametrize("status", ["MaxIterations", "InsufficientProgress", "Solved"])
def test_a_failed_solve_is_never_returned(monkeypatch, status):
    def solver(quadratic, linear, matrix, bound, cones, settings):
        answer = SimpleNamespace(status=status, x=linear + 0.5, s=bound * 0, z=bound * 0)
        return SimpleNamespace(solve=lambda: answer)

    monkeypatch.setattr(clarabel, "DefaultSolver", solver)
    with pytest.raises(InputError, match="no accurate answer"):
        pf.max_return(TOTAL)


@pytest.mark.parametrize(
    ("weights", "broken"),
    [
        ([1.1, -0.1, 0], "the bounds"),
        ([np.nan, 0.5, 0.5], "the bounds"),
        ([0.3, 0.3, 0.3], "budget=1"),
        ([0.6, 0.2, 0.2], "GroupLimit"),
        ([0.2, 0.6, 0.2], "the constraint"),
    ],
)
def test_each_constraint_is_checked_after_solving(monkeypatch, weights, broken):
    monkeypatch.setattr(Program, "minimise", lambda *_: np.array(weights))
    limits = [pf.GroupLimit(0, upper=0.5), lambda w: w[1] <= 0.5]
    with pytest.raises(InputError, match=f"weights break {broken}"):
        pf.min_variance(TOTAL, constraints=limits)
