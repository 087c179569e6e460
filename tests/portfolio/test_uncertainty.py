import numpy as np
import pytest
from scipy import stats

from bayesfin import portfolio as pf
from bayesfin.errors import DataWarning, InputError
from bayesfin.predictive import ConditionalMoments, Predictive

MEAN, COV = np.array([0.006, 0.004]), np.array([[0.004, 0.001], [0.001, 0.002]])
DRAWS, MONTHS = 1000, 120
PRECISION = np.linalg.inv(COV)
# Four standard errors of a 5% or 95% normal quantile, in standard deviations.
QUANTILE_ERROR = 4 * np.sqrt(0.05 * 0.95 / DRAWS) / stats.norm.pdf(stats.norm.ppf(0.95))
SHARE_ERROR = 4 * np.sqrt(0.25 / DRAWS)


@pytest.fixture(scope="module")
def forecast():
    """A known covariance and a flat prior, under which the mean's posterior is normal."""
    means = np.random.default_rng(0).multivariate_normal(MEAN, COV / MONTHS, DRAWS)
    posterior = ConditionalMoments(means, np.tile(COV, (DRAWS, 1, 1)))
    predictive = Predictive.from_moments(MEAN, COV * (1 + 1 / MONTHS), 12, excess=True)
    return predictive.replace(conditional=posterior)


def test_weight_intervals_match_the_normal_posterior(forecast):
    intervals = pf.weight_intervals(pf.max_utility(forecast, 4, bounds=None, budget=None))
    np.testing.assert_allclose(
        intervals.draws, forecast.conditional.mean @ PRECISION / 4, atol=1e-5
    )
    sd = np.sqrt(np.diag(PRECISION) / MONTHS) / 4
    for column, share in [("lower", 0.05), ("median", 0.5), ("upper", 0.95)]:
        expected = stats.norm.ppf(share, PRECISION @ MEAN / 4, sd)
        assert (np.abs(intervals.table[column] - expected) < QUANTILE_ERROR * sd).all()
    assert "90% credible" in repr(intervals)


def test_every_draw_keeps_the_constraints(forecast):
    best = pf.max_utility(forecast, 4, constraints=[pf.GroupLimit(0, upper=0.6)])
    intervals = pf.weight_intervals(best, draws=100)
    spread = np.array([1, -1])
    means = forecast.conditional.mean[intervals.draws.index]
    free = (means @ spread / 4 - spread @ COV[1]) / (spread @ COV @ spread)
    np.testing.assert_allclose(intervals.draws[0], free.clip(0, 0.6), atol=1e-5)
    assert intervals.table.held[0] == (free > 0).mean()


def test_draws_without_an_answer_are_counted(forecast):
    hopeless = (forecast.conditional.mean <= 0).all(axis=1).sum()
    with pytest.warns(DataWarning, match=f"{hopeless} of 1000"):
        assert pf.weight_intervals(pf.max_sharpe(forecast)).unsolved == hopeless


def test_frontier_bands_match_the_normal_posterior(forecast):
    line = pf.frontier(forecast, 4)
    bands = pf.frontier_bands(line)
    sd = np.sqrt(((line.weights @ COV) * line.weights).sum(axis=1))
    error = 12 * sd / np.sqrt(MONTHS)
    for column, share in [("return_lower", 0.05), ("return_upper", 0.95)]:
        expected = stats.norm.ppf(share, line.expected_return, error)
        assert (np.abs(bands[column] - expected) < QUANTILE_ERROR * error).all()
    np.testing.assert_allclose(bands.volatility_upper, sd * np.sqrt(12))


def test_the_probability_of_beating(forecast):
    first, second = np.eye(2)
    scaled = np.array([1, -1]) / np.sqrt(np.diag(COV))
    for by, active, share_of_cov in [
        ("return", first - second, 1 + 1 / MONTHS),
        ("expected_return", first - second, 1 / MONTHS),
        ("sharpe_ratio", scaled, 1 / MONTHS),
    ]:
        expected = stats.norm.cdf(active @ MEAN / np.sqrt(active @ COV @ active * share_of_cov))
        found = pf.probability_of_beating(forecast, first, second, by=by)
        assert found == pytest.approx(expected, abs=1e-12 if by == "return" else SHARE_ERROR)


def test_cash_earns_the_rate_in_a_comparison():
    p = Predictive.from_draws([-0.01, 0.01, 0.03, 0.05])
    assert pf.probability_of_beating(p, 1, 0.5, risk_free=0.04) == 0.25
    with pytest.raises(InputError, match="differ in cash"):
        pf.probability_of_beating(p, 1, 0.5)


def test_the_cost_of_ignoring_uncertainty(forecast):
    # The other investor holds 1 + 1/T times the best weights.
    expected = 12 * MEAN @ PRECISION @ MEAN / (2 * 4) / (1 + 1 / MONTHS) / MONTHS**2
    plug_in = Predictive.from_moments(MEAN, COV, 12, excess=True)
    terms = {"bounds": None, "budget": None}
    given = pf.cost_of_ignoring_uncertainty(forecast, 4, plug_in, **terms)
    assert given == pytest.approx(expected, rel=1e-5)
    # It goes with the square of a variance, whose relative error is sqrt(2 / DRAWS).
    default = pf.cost_of_ignoring_uncertainty(forecast, 4, **terms)
    assert default == pytest.approx(expected, rel=4 * 2 * np.sqrt(2 / DRAWS))


def test_what_the_posterior_cannot_answer_is_refused(normal, skewed, forecast):
    with pytest.raises(InputError, match="each posterior draw"):
        pf.weight_intervals(pf.min_variance(normal()))
    with pytest.raises(InputError, match="only moments"):
        pf.weight_intervals(pf.min_cvar(skewed()))
    with pytest.raises(InputError, match="same horizon"):
        pf.cost_of_ignoring_uncertainty(forecast, 4, Predictive.from_moments(MEAN, COV))


def test_a_plug_in_forecast_does_not_pass_for_certainty(forecast):
    point = forecast.replace(conditional=ConditionalMoments(MEAN[None], COV[None]))
    for ask in (
        lambda: pf.weight_intervals(pf.max_sharpe(point)),
        lambda: pf.frontier_bands(pf.frontier(point, 2)),
        lambda: pf.probability_of_beating(point, [1, 0], [0, 1], by="expected_return"),
    ):
        with pytest.raises(InputError, match="with parameter uncertainty"):
            ask()


def test_new_moments_drop_the_posterior_of_the_old(forecast):
    assert forecast.replace(mean=forecast.mean[::-1]).conditional is None
    assert forecast.replace(horizon=2).conditional is forecast.conditional
