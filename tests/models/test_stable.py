import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, stats

import bayesfin as bf
from tests.helpers import STANDARD_ERRORS, assert_gradient, assert_recovers, log_density

RETURNS = bf.datasets.sp500()[-60:]
POINT = {"location": 0.001, "scale": 0.006, "index": 1.5, "skew": -0.4}


def scipys(location, scale, index, skew):
    law = stats.levy_stable(index, skew)
    law.parameterization = "S0"
    law.dist.piecewise_x_tol_near_zeta = 1e-6  # or SciPy rounds nearby points to that one
    return law, lambda x: (x - location) / scale


def forecast(horizon=1, kind="simple", **changes):
    point = bf.at_parameters(bf.models.stable(RETURNS, kind=kind), POINT | changes)
    return bf.forecast(point, horizon, random_seed=1)


def assert_law(draws, **parameters):
    law, standard = scipys(**parameters)
    levels = np.array([0.02, 0.2, 0.5, 0.8, 0.98])
    gaps = law.cdf(standard(np.quantile(draws, levels))) - levels
    assert np.all(np.abs(gaps) < STANDARD_ERRORS * np.sqrt(levels * (1 - levels) / len(draws)))


def test_likelihood_is_scipys_and_has_its_gradient():
    model, (law, standard) = bf.models.stable(RETURNS), scipys(**POINT)
    expected = law.logpdf(standard(RETURNS)) - np.log(POINT["scale"])
    np.testing.assert_allclose(log_density(model, "returns", **POINT), expected, atol=1e-5)
    assert_gradient(model)


@pytest.mark.parametrize("index", [0.7, 1.0, 1.5, 1.95])
def test_draws_follow_scipys_law(index):
    changes = {"index": index, "location": 0.0, "scale": 1e-5}
    assert_law(forecast(**changes).draws, **POINT | changes)


def test_log_returns_sum_to_a_stable_law():
    total = np.log1p(forecast(4, "log").draws.clip(lower=-0.999))
    scale = POINT["scale"] * 4 ** (1 / 1.5)
    drift = POINT["skew"] * np.tan(0.75 * np.pi) * (scale - 4 * POINT["scale"])
    assert_law(total, **POINT | {"scale": scale, "location": 4 * POINT["location"] + drift})


def test_percent_and_saving_change_nothing(tmp_path):
    in_percent = POINT | {key: 100 * POINT[key] for key in ("location", "scale")}
    point = bf.at_parameters(bf.models.stable(100 * RETURNS, unit="percent"), in_percent)
    bf.save(point, tmp_path / "fit.nc")
    found, expected = bf.forecast(bf.load(tmp_path / "fit.nc"), 2, random_seed=1), forecast(2)
    np.testing.assert_allclose(found.draws, expected.draws, atol=1e-12)
    np.testing.assert_allclose(found.mean, expected.mean)


def test_there_is_no_variance():
    predictive = forecast()
    for ask in (lambda: predictive.cov, lambda: bf.portfolio.min_variance(predictive)):
        with pytest.raises(bf.InputError, match=r"no variance.*index below 2"):
            ask()
    assert 0 < predictive.value_at_risk(0.99) < predictive.expected_shortfall(0.99)


@pytest.mark.filterwarnings("ignore:.*floored")
@pytest.mark.parametrize(("index", "scale"), [(1.1, 0.006), (1.5, 0.006), (1.8, 0.12)])
def test_the_mean_is_that_of_returns_which_stop_at_ruin(index, scale):
    point = POINT | {"index": index, "scale": scale}
    ruin, skew = (1 + point["location"]) / scale, point["skew"]
    lean = skew * np.tan(np.pi * index / 2)

    # E|Z + ruin| from the characteristic function.
    def part(t, wave):
        return np.exp(-(t**index)) * wave(lean * (t**index - t)) / t**2

    def near(t):
        return (1 - np.exp(-(t**index)) * np.cos(ruin * t + lean * (t**index - t))) / t**2

    edge = 1 / ruin
    total = integrate.quad(lambda u: near(u**10) * 10 * u**9, 0.1, edge**0.1)[0] + 1 / edge
    total += 1e-10 ** (index - 1) / (index - 1)
    total -= integrate.quad(part, edge, 60, (np.cos,), weight="cos", wvar=ruin, limit=500)[0]
    total += integrate.quad(part, edge, 60, (np.sin,), weight="sin", wvar=ruin, limit=500)[0]
    expected = scale * (2 / np.pi * total + ruin - lean) / 2 - 1
    assert forecast(**point).mean.item() == pytest.approx(expected, abs=2e-6)
    assert forecast(3, **point).mean.item() == pytest.approx((1 + expected) ** 3 - 1, abs=6e-6)


@pytest.mark.filterwarnings("ignore:.*floored")
@pytest.mark.parametrize("index", [0.8, 1.0])
def test_a_tail_with_no_mean_has_no_shortfall(index):
    predictive = forecast(index=index)
    for ask in (lambda: predictive.mean, lambda: predictive.expected_shortfall(0.99)):
        with pytest.raises(bf.InputError, match=r"index is 1 or less in 100\.00%"):
            ask()
    assert predictive.value_at_risk(0.99) > 0


@pytest.mark.filterwarnings("ignore:.*floored")
@pytest.mark.parametrize("index", [0.6, 1.5])
def test_log_returns_leave_only_a_long_position_its_shortfall(index):
    predictive = forecast(20, "log", index=index)
    assert predictive.value_at_risk(0.9) < predictive.expected_shortfall(0.9) <= 1
    assert predictive.value_at_risk(0.9, weights=-1) > 0
    for ask in (lambda: predictive.mean, lambda: predictive.expected_shortfall(0.9, weights=-1)):
        with pytest.raises(bf.InputError, match="upper tail"):
            ask()


@pytest.mark.parametrize(
    "fixed", [{"index": 2}, {"skew": 1}, {"skew": -1}, {"scale": 0}, {"index": 0.3}]
)
def test_a_fixed_value_must_be_inside_its_range(fixed):
    with pytest.raises(bf.InputError, match=f"fixed value of '{next(iter(fixed))}'"):
        bf.models.stable(RETURNS, priors=fixed)


def test_a_value_that_keeps_repeating_is_refused():
    with pytest.raises(bf.InputError, match=r"30 of 60 returns are exactly 0\.0001"):
        bf.models.stable(RETURNS.mask(np.arange(60) % 2 == 0, 0.0001))


@pytest.mark.slow
@pytest.mark.parametrize(("index", "skew"), [(0.9, 0.3), (1.0, -0.5), (1.6, -0.4), (1.95, 0.0)])
def test_recovers_what_scipy_simulated(index, skew):
    truth = {"location": 1e-5, "scale": 1e-5, "index": index, "skew": skew}
    z = scipys(**truth)[0].rvs(2000, random_state=1)
    model = bf.models.stable(pd.Series(1e-5 * (1 + z)))
    assert_recovers(bf.fit(model, random_seed=1, progress=False), truth)


@pytest.mark.slow
def test_a_prior_can_vouch_for_the_mean():
    model = bf.models.stable(bf.datasets.oil()[-2000:], priors={"index": pm.Uniform.dist(1, 2)})
    idata = bf.fit(model, random_seed=1, progress=False)
    assert bf.verdict(idata).status == "good"
    assert abs(bf.forecast(idata, random_seed=1).mean.item()) < 0.005
