"""Past a year, annual figures compound, wherever one is shown or taken."""

import numpy as np
import pandas as pd
import pytest

import bayesfin as bf
from bayesfin import portfolio as pf
from bayesfin.predictive import Predictive, View, copula_pooling, entropy_pooling
from tests.helpers import STANDARD_ERRORS

NAMES = pd.Index(["bonds", "stocks", "growth"])
MEAN, SD = pd.Series([0.04, 0.08, 0.11], NAMES), pd.Series([0.06, 0.16, 0.22], NAMES)
COV = pd.DataFrame(
    np.array([[1, 0.1, 0], [0.1, 1, 0.7], [0, 0.7, 1]]) * np.outer(SD, SD), NAMES, NAMES
)
EVEN, YEARS = pd.Series(1 / 3, NAMES), 10


def decade(draws=False):
    """The product of ten independent years, each with MEAN and COV."""
    growth = np.outer(1 + MEAN, 1 + MEAN)
    mean, cov = (1 + MEAN) ** YEARS - 1, (growth + COV) ** YEARS - growth**YEARS
    sample = None
    if draws:
        logs = YEARS * np.log1p(COV / growth).to_numpy()
        centre = np.log1p(mean) - np.diag(logs) / 2
        normal = np.random.default_rng(1).multivariate_normal(centre, logs, 20_000)
        sample = pd.DataFrame(np.expm1(normal), columns=NAMES)
    return Predictive(mean=mean, cov=cov, draws=sample, horizon=12 * YEARS, periods_per_year=12)


def test_the_annual_moments_are_those_of_the_independent_years():
    predictive = decade()
    np.testing.assert_allclose(predictive.annual_figures, np.column_stack([MEAN, SD]))
    assert "11.00%" in repr(predictive)
    alone = pf.max_return(predictive, risk_free=0.02, benchmark=EVEN)
    active = alone.weights - EVEN
    assert (alone.expected_return, alone.volatility) == pytest.approx((0.11, 0.22))
    assert alone.sharpe_ratio == pytest.approx(0.09 / 0.22)
    assert alone.tracking_error == pytest.approx(np.sqrt(active @ COV @ active))


@pytest.mark.parametrize("horizon", [1, 6, 12])
def test_up_to_a_year_figures_scale(horizon):
    predictive = Predictive.from_moments(MEAN, COV, 12).replace(horizon=horizon)
    expected = np.column_stack([MEAN * 12 / horizon, SD * np.sqrt(12 / horizon)])
    np.testing.assert_allclose(predictive.annual_figures, expected)


def test_ten_years_of_the_industries_look_like_one():
    idata = bf.fit(
        bf.models.mean_covariance(bf.datasets.industries()),
        method="exact",
        random_seed=1,
        progress=False,
    )
    year, ten = (bf.forecast(idata, months, draws=100, random_seed=1) for months in (12, 120))
    short, long = pf.equal_weights(year), pf.equal_weights(ten)
    assert long.expected_return == pytest.approx(short.expected_return, abs=0.005)
    # Doubt about the mean adds variance that grows with the years.
    assert short.volatility < long.volatility < 1.15 * short.volatility
    bands = pf.frontier_bands(pf.frontier(ten, 3))
    assert (bands["return_lower"] < bands["expected_return"]).all()
    assert (bands["expected_return"] < bands["return_upper"]).all()
    assert bands["volatility_upper"].max() < 0.3


def test_targets_and_limits_compound():
    predictive = decade()
    for best in (
        pf.target_return(predictive, 0.08),
        pf.min_variance(predictive, constraints=[pf.MinReturn(0.08)]),
        pf.frontier(predictive, 3, up_to=0.08)[-1],
    ):
        assert 1 + predictive.mean @ best.weights == pytest.approx(1.08**YEARS)
    steps = pf.frontier(predictive, 4).expected_return.diff()
    assert steps[1] == pytest.approx(steps[3], rel=1e-5)
    tracking = pf.max_return(predictive, benchmark=EVEN, constraints=[pf.TrackingError(0.03)])
    active = tracking.weights - EVEN
    assert active @ COV @ active == pytest.approx(0.03**2, rel=1e-5)
    cash = pf.min_variance(predictive, budget=None, risk_free=0.03)
    assert cash.expected_return == pytest.approx(0.03)


@pytest.mark.parametrize("bounds", [(0, 1), None])
def test_target_risk_earns_the_most_within_the_annual_volatility(bounds):
    best = pf.target_risk(decade(), 0.12, bounds=bounds)
    line = pf.frontier(decade(), 30, bounds=bounds)
    assert best.volatility == pytest.approx(0.12)
    assert best.expected_return >= line.expected_return[line.volatility <= 0.12].max()
    lowest = line.volatility.min()
    assert pf.target_risk(decade(), lowest, bounds=bounds).volatility == pytest.approx(lowest)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda p: pf.target_return(p, 0.12), r"of 0.12 a year.*from 0.04 to 0.11\."),
        (lambda p: pf.min_variance(p, constraints=[pf.MinReturn(0.12)]), r"from 0.04 to 0.11\."),
        (lambda p: pf.target_risk(p, 0.02), r"of 0.02 a year.*from 0.05\d+ to 0.22\."),
        (lambda p: pf.max_sharpe(p, risk_free=0.12), "-1.00% a year"),
    ],
)
def test_refusals_speak_in_annual_figures(ask, message):
    with pytest.raises(bf.InputError, match=message):
        ask(decade())


@pytest.mark.parametrize(
    ("pool", "draws"), [(entropy_pooling, False), (entropy_pooling, True), (copula_pooling, True)]
)
def test_views_compound(pool, draws):
    views = [View("stocks", 0.03), View({"growth": 1, "bonds": -1}, 0.02)]
    pooled = pool(decade(draws), views, risk_free=0.02)
    annual = (1 + pooled.mean) ** (1 / YEARS) - 1
    assert annual["stocks"] == pytest.approx(0.05)
    assert annual["growth"] - annual["bonds"] == pytest.approx(0.02)
    error = decade().cov.loc["stocks", "stocks"] ** 0.5 / len(pooled.draws) ** 0.5
    assert abs(pooled.draws["stocks"].mean() - (1.05**YEARS - 1)) < STANDARD_ERRORS * error
    halfway = pool(decade(draws), View("growth", 0.03, confidence=0.5), risk_free=0)
    assert 1 + halfway.mean["growth"] == pytest.approx(1.07**YEARS)
