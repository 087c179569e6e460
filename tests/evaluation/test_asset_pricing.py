import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats

import bayesfin as bf
from tests.helpers import assert_mean

ALL = bf.datasets.factors()[-240:]
RF, MARKET, TWO = ALL["RF"], ALL["Mkt-RF"], ALL[["Mkt-RF", "HML"]]
TOTAL = bf.datasets.industries().iloc[-240:, :5]
EXCESS = TOTAL.sub(RF, axis=0)


def exact(factors=MARKET, **options):
    model = bf.models.apt(TOTAL, factors, risk_free=RF, **options)
    return bf.fit(model, method="exact", random_seed=1, progress=False)


def squared_sharpe(table):
    return table.mean() @ np.linalg.solve(table.cov(ddof=0), table.mean())


@pytest.fixture(scope="module")
def predictive():
    return bf.forecast(exact(mispricing_sd=0.05), draws=100)


def test_grs_equals_its_form_in_sharpe_ratios():
    found = bf.evaluation.grs(TOTAL, TWO, risk_free=RF)
    expected = 233 / 5 * ((1 + squared_sharpe(EXCESS.join(TWO))) / (1 + squared_sharpe(TWO)) - 1)
    assert (found.statistic, found.df) == (pytest.approx(expected), (5, 233))
    single = bf.evaluation.grs(TOTAL["Enrgy"], MARKET, risk_free=RF)
    line = stats.linregress(MARKET, EXCESS["Enrgy"])
    assert single.p_value == pytest.approx(
        2 * stats.t.sf(abs(line.intercept / line.intercept_stderr), 238)
    )


def test_fama_macbeth_equals_a_regression_for_each_date():
    lines = [stats.linregress(MARKET, EXCESS[asset]) for asset in EXCESS]
    betas = np.array([line.slope for line in lines])
    slopes = np.array([np.polyfit(betas, row, 1)[::-1] for row in EXCESS.to_numpy()])
    found = bf.evaluation.fama_macbeth(TOTAL, MARKET, risk_free=RF)
    np.testing.assert_allclose(found["premium"], 12 * slopes.mean(axis=0))
    np.testing.assert_allclose(found["p_value"], stats.ttest_1samp(slopes, 0).pvalue)
    # Cochrane's Asset Pricing, equation 12.19.
    A = np.linalg.pinv(np.column_stack([np.ones(5), betas]))
    residual = (EXCESS - np.outer(MARKET, betas)).cov().to_numpy()
    inflated = np.diag(A @ residual @ A.T) * (1 + slopes[:, 1].mean() ** 2 / MARKET.var())
    np.testing.assert_allclose(
        found["shanken_error"], 12 * np.sqrt((inflated + np.array([0, MARKET.var()])) / 240)
    )


def test_bootstrap_intervals_are_those_of_scipy():
    found = bf.evaluation.least_squares(TOTAL, MARKET, risk_free=RF, random_seed=1)
    theirs = stats.bootstrap(
        (MARKET, EXCESS["Enrgy"]),
        lambda x, y: 12 * np.polyfit(x, y, 1)[1],
        paired=True,
        n_resamples=2000,
        confidence_level=0.9,
        method="percentile",
        rng=2,
    )
    # A 5% quantile of n normal draws has the error 2.11 sd / sqrt(n).
    error = 2.11 * theirs.standard_error * np.sqrt(2 / 2000)
    ends = found.loc[("alpha", "Enrgy"), ["lower", "upper"]]
    np.testing.assert_allclose(ends, theirs.confidence_interval, atol=4.5 * error)


def test_posterior_odds_equal_the_closed_form():
    X, T = np.column_stack([np.ones(240), TWO]), 240
    B = np.linalg.lstsq(X, EXCESS)[0]
    S = (EXCESS - X @ B).T @ (EXCESS - X @ B)
    c, q = (0.02 / 12) ** 2 / (np.median(np.diag(S)) / 237), (1 + squared_sharpe(TWO)) / T
    W = B[0] @ np.linalg.solve(S, B[0])
    expected = (1 + c / q) ** (5 / 2) * ((1 + W / (q + c)) / (1 + W / q)) ** ((T - 2) / 2)
    found = bf.evaluation.pricing_odds(exact(TWO, priors=bf.priors.Diffuse()))
    assert found.value == pytest.approx(expected, rel=1e-8)
    assert repr(found).startswith("Bayes factor for alpha = 0")
    with pytest.raises(bf.InputError, match="finite"):
        bf.evaluation.pricing_odds(exact(mispricing_sd=np.inf))


def test_performance_is_annual_and_adds_up():
    idata = exact(mispricing_sd=np.inf, priors=bf.priors.Diffuse())
    found = bf.evaluation.performance(idata)
    draws, line = (
        found.draws.xs("Enrgy", axis=1, level="asset"),
        stats.linregress(MARKET, EXCESS["Enrgy"]),
    )
    assert_mean(draws[["alpha", "beta"]].to_numpy()[None], [12 * line.intercept, line.slope])
    mean, variance = (
        12 * x.to_numpy().ravel()
        for x in (idata.posterior["mu"][..., 3], idata.posterior["cov"][..., 3, 3])
    )
    np.testing.assert_allclose(
        draws["systematic_risk"] ** 2 + draws["specific_risk"] ** 2, variance
    )
    np.testing.assert_allclose(draws["sharpe_ratio"], mean / np.sqrt(variance))
    np.testing.assert_allclose(draws["treynor_ratio"] * draws["beta"], mean)
    assert "treynor_ratio" in repr(found)


def test_weights_move_from_the_market_to_the_sample_evidence():
    weights = bf.evaluation.weights_by_belief(TOTAL, MARKET, risk_free=RF)
    active = weights.drop("Mkt-RF").abs().sum()
    assert active[0.0] < 1e-8
    assert (np.diff(active) > 0).all()
    whole = bf.portfolio.max_utility(bf.forecast(exact()), 3, bounds=None, budget=None)
    np.testing.assert_allclose(weights[0.02], whole.weights, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "gross", "shift"),
    [("unconstrained", None, 0), ("margin", 2, 0), ("long_only", 1, 0), ("margin", 2, -0.03)],
)
def test_inefficiency_equals_a_general_solver(predictive, name, gross, shift):
    given = predictive.conditional
    predictive = predictive.replace(conditional=replace(given, mean=given.mean + shift))
    found = bf.evaluation.inefficiency(predictive, "Mkt-RF", name, draws=2).draws.iloc[0]
    mean, cov = 12 * (given.mean[0] + shift), 12 * given.cov[0]
    budget = [{"type": "eq", "fun": lambda w: w.sum() - 1}]
    risk = [{"type": "ineq", "fun": lambda w: cov[-1, -1] - w @ cov @ w}]

    def best(objective, constraints):
        signs = np.array(list(itertools.product([-1, 1], repeat=6)))
        within = [{"type": "ineq", "fun": lambda w: gross - signs @ w}] * (gross == 2)
        options = {"method": "SLSQP", "constraints": constraints + within, "tol": 1e-13}
        options["bounds"] = [(0, 1)] * 6 if gross == 1 else None  # 64 such faces are degenerate
        starts = np.eye(6) if shift else np.eye(6)[-1:]  # negative ratios have several peaks
        return max(-optimize.minimize(lambda w: -objective(w), x, **options).fun for x in starts)

    gap = best(lambda w: w @ mean, budget + risk) - mean[-1]
    sharpe = best(lambda w: w @ mean / np.sqrt(w @ cov @ w), [] if gross is None else budget)
    assert found["return_gap", name] == pytest.approx(gap, abs=1e-6)
    assert found["sharpe_gap", name] == pytest.approx(
        sharpe - mean[-1] / cov[-1, -1] ** 0.5, abs=1e-6
    )


def test_tighter_constraints_leave_less_to_give_up(predictive):
    draws = bf.evaluation.inefficiency(predictive, "Mkt-RF", draws=300).draws
    for measure in ("return_gap", "sharpe_gap"):
        assert (np.diff(draws[measure], axis=1) < 1e-6).all()
    with pytest.raises(bf.InputError, match=r"'Enrgy'.*long_only"):
        bf.evaluation.inefficiency(predictive, {"Mkt-RF": 1.2, "Enrgy": -0.2})
    with pytest.raises(bf.InputError, match="sum to 1"):
        bf.evaluation.inefficiency(predictive, {"Mkt-RF": 100})


def test_the_market_is_efficient_under_exact_pricing():
    predictive = bf.forecast(exact(mispricing_sd=0), draws=100)
    found = bf.evaluation.inefficiency(predictive, "Mkt-RF", "unconstrained").draws
    np.testing.assert_allclose(found["correlation"].abs(), 1)
    assert (
        bf.evaluation.certainty_equivalent_gain(predictive, "Mkt-RF", 3).draws["gain"].max() < 1e-12
    )


def test_certainty_equivalent_gain_is_the_gap_between_two_optima(predictive):
    def utility(bounds):
        w = bf.portfolio.max_utility(predictive, 4, bounds=bounds, budget=None).weights
        return 12 * (w @ predictive.mean - 2 * w @ predictive.cov @ w)

    only_market = dict.fromkeys(TOTAL, (0, 0)) | {"Mkt-RF": (None, None)}
    found = bf.evaluation.certainty_equivalent_gain(predictive, "Mkt-RF", 4)
    assert found.facts["attainable"] == pytest.approx(
        utility(None) - utility(only_market), rel=1e-6
    )
    draw = exact(mispricing_sd=0.05).posterior.isel(chain=0, draw=0)
    alpha = draw["alpha"].to_numpy()
    expected = 12 * alpha @ np.linalg.solve(draw["residual_cov"], alpha) / 8
    assert found.draws["gain"][0] == pytest.approx(expected)
