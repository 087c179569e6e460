"""The short cut for linear constraints, against the conic solver."""

import numpy as np
import pytest

from bayesfin import portfolio as pf
from bayesfin.portfolio import pivoting
from bayesfin.portfolio.program import Program
from bayesfin.predictive import Predictive

RNG = np.random.default_rng(3)
FORM = Predictive.from_factors(
    RNG.uniform(0.02, 0.1, 30),
    RNG.normal([1, 0], 0.3, (30, 2)),
    np.eye(2) / 60,
    RNG.uniform(0.15, 0.3, 30),
    excess=True,
)
GROUPS = [pf.GroupLimit(range(10), 0.1, 0.2), pf.GroupLimit(range(5, 25), upper=0.95)]


@pytest.mark.parametrize("predictive", [FORM, FORM.replace(factors=None)], ids=["form", "dense"])
@pytest.mark.parametrize("terms", [{}, {"bounds": (-0.05, 0.15), "constraints": GROUPS}])
def test_a_frontier_seldom_needs_the_solver_and_agrees_with_it(monkeypatch, predictive, terms):
    calls, solve = [], Program.minimise_over
    monkeypatch.setattr(Program, "minimise_over", lambda *a: calls.append(1) or solve(*a))
    found = pf.frontier(predictive, 25, **terms)
    assert len(calls) < 25 / 2
    monkeypatch.setattr(pivoting, "solve", lambda *_: None)
    expected = pf.frontier(predictive, 25, **terms)
    np.testing.assert_allclose(found.weights, expected.weights, atol=1e-5)


def test_copies_of_an_asset_share_its_weight():
    twins = Predictive.from_factors([0.05] * 3, [[0.7], [0.7], [0.0]], 0.04, [0, 0, 0.14])
    for predictive in (twins, twins.replace(factors=None)):
        found = pf.min_variance(predictive, bounds=None).weights
        np.testing.assert_allclose(found, [0.25, 0.25, 0.5], atol=1e-6)
