"""Optimisers on a factor form, and on a distribution that has no variance."""

import numpy as np
import pandas as pd
import pytest

import bayesfin as bf
from bayesfin import portfolio as pf
from bayesfin.predictive import ConditionalMoments

RNG = np.random.default_rng(1)
FORM = bf.Predictive.from_factors(
    RNG.uniform(0.02, 0.1, 40),
    RNG.normal([1, 0, 0], 0.4, (40, 3)),
    (np.eye(3) + 0.3) / 60,
    RNG.uniform(0.1, 0.3, 40),
    excess=True,
)
DENSE = FORM.replace(factors=None)
EVEN = pd.Series(1 / 40, FORM.assets)
LIMITED = {"benchmark": EVEN, "constraints": [pf.TrackingError(0.03), pf.GroupLimit([0, 1], 0.1)]}


@pytest.mark.parametrize("terms", [{}, {"bounds": None}, LIMITED])
@pytest.mark.parametrize(
    "optimise",
    [
        pf.min_variance,
        pf.max_sharpe,
        pf.min_cvar,
        lambda p, **terms: pf.max_utility(p, 3, current=EVEN, cost=0.002, **terms),
        lambda p, **terms: pf.target_return(p, 0.07, **terms),
        lambda p, **terms: pf.target_risk(p, 0.15, **terms),
        lambda p, **terms: pf.frontier(p, 3, **terms),
    ],
)
def test_the_factor_form_gives_the_dense_answer(optimise, terms):
    found, expected = optimise(FORM, **terms), optimise(DENSE, **terms)
    np.testing.assert_allclose(found.weights, expected.weights, atol=1e-4)
    np.testing.assert_allclose(found.volatility, expected.volatility, rtol=1e-5)


def test_what_needs_a_dense_matrix_or_each_draw_works_too():
    np.testing.assert_allclose(pf.risk_parity(FORM).weights, pf.risk_parity(DENSE).weights)
    means, covs = RNG.normal(FORM.mean, 0.01, (5, 40)), FORM.factors.given[[0] * 5]
    found, expected = (
        pf.weight_intervals(pf.max_sharpe(FORM.replace(conditional=ConditionalMoments(means, x))))
        for x in (covs, np.asarray(covs))
    )
    np.testing.assert_allclose(found.draws, expected.draws, atol=1e-5)


@pytest.mark.parametrize("absent", ["cov", "mean"])
def test_optimisers_over_draws_need_no_variance_and_report_none(absent):
    draws = np.maximum(0.005 + 0.01 * np.random.default_rng(1).standard_t(1.6, (2000, 3)), -0.9)
    whole = bf.Predictive.from_draws(draws, 12)
    wild = whole.replace(missing={absent: "its tails are too fat"})
    for optimise in (pf.min_cvar, lambda p: pf.expected_utility(p, 3), pf.equal_weights):
        found = optimise(wild)
        np.testing.assert_allclose(found.weights, optimise(whole).weights, atol=1e-5)
        assert "volatility" not in repr(found)
        assert ("expected return" in repr(found)) == (absent == "cov")
        with pytest.raises(bf.InputError, match="too fat"):
            _ = found.volatility
    with pytest.raises(bf.InputError, match="too fat"):
        pf.min_variance(wild)
    with pytest.raises(bf.InputError, match="no expected shortfall"):
        pf.min_cvar(whole.replace(missing={"expected_shortfall": "no mean"}))


@pytest.mark.parametrize("optimise", [pf.min_cvar, lambda p, **t: pf.expected_utility(p, 3, **t)])
def test_a_short_position_whose_loss_has_no_mean_is_not_chosen(optimise):
    shocks = np.random.default_rng(1).normal(0, 0.02, (500, 2))
    whole = bf.Predictive.from_draws(shocks @ [[1, 2], [0, 0.2]])
    wild = whole.replace(missing=dict.fromkeys(["mean", "short_shortfall"], "gains are too fat"))
    np.testing.assert_allclose(optimise(wild).weights, [1, 0], atol=1e-6)
    assert optimise(whole, bounds=(-1, 2)).weights[1] < 0
    with pytest.raises(bf.InputError, match="short position: gains are too fat"):
        optimise(wild, bounds=(-1, 2))
