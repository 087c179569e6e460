"""Markets that close at different hours."""

import numpy as np
import pandas as pd
import pytest

import bayesfin as bf
from bayesfin.data.lead_lag import LeadLag
from bayesfin.inference.trace import read_spec, update_spec
from tests.helpers import STANDARD_ERRORS, assert_moments_of_draws

DAYS, HORIZON, COMMON, OWN = 3000, 21, 0.01, 0.006
# The share of each day's news that comes after a market's close.
LATE = pd.Series([0.7, 0.7, 0.3, 0.3, 0, 0], ["tokyo", "seoul", "paris", "london", "ny", "toronto"])
EVEN = pd.Series(1 / len(LATE), LATE.index)


def world(late=LATE, seed=1):
    rng, tenths = np.random.default_rng(seed), 10
    level = rng.normal(0, COMMON / tenths**0.5, (DAYS + 2) * tenths).cumsum()
    closes = tenths * np.arange(1, DAYS + 2)[:, None] - (tenths * late.to_numpy()).round()
    values = np.diff(level[closes.astype(int)], axis=0) + rng.normal(0, OWN, (DAYS, len(late)))
    return pd.DataFrame(values, pd.bdate_range("2010-01-01", periods=DAYS), late.index)


def true_volatility(days):
    """Two markets' sums share all of the news but that between their closes."""
    shared = days - np.abs(np.subtract.outer(LATE.to_numpy(), LATE.to_numpy()))
    return np.sqrt(COMMON**2 * shared.mean() + days * OWN**2 / len(LATE))


def exact(model):
    return bf.fit(model, method="exact", draws=200, random_seed=1, progress=False)


def book(predictive):
    return np.sqrt(EVEN @ predictive.cov @ EVEN)


FITS = {
    "mean_covariance": lambda x: exact(bf.models.mean_covariance(x)),
    "log, in percent": lambda x: exact(
        bf.models.mean_covariance(100 * x, kind="log", unit="percent")
    ),
    "factor_model": lambda x: exact(bf.models.factor_model(x, 2)),
    "predictive_var": lambda x: exact(bf.models.predictive_var(x)),
    "copula": lambda x: bf.copula(
        {k: exact(bf.models.mean_covariance(x[k])) for k in x}, "gaussian"
    ),
}


@pytest.mark.parametrize("name", FITS)
def test_a_world_book_has_its_true_volatility(name):
    fitted = FITS[name](world())
    day, month = (bf.forecast(fitted, days, draws=10_000, random_seed=1) for days in (1, HORIZON))
    assert true_volatility(HORIZON) > 1.15 * true_volatility(1) * HORIZON**0.5
    # A volatility from n days has a standard error of 1 / root(2 n); one lag doubles its square.
    error = STANDARD_ERRORS / DAYS**0.5
    assert book(month) == pytest.approx(true_volatility(HORIZON), rel=error)
    if name != "predictive_var":  # which knows a part of tomorrow
        assert book(day) == pytest.approx(true_volatility(1), rel=error)
    assert_moments_of_draws(month)


def test_a_fit_without_the_option_forecasts_as_it_was():
    idata = FITS["mean_covariance"](world())
    new, (part,) = bf.forecast(idata, HORIZON, draws=10), read_spec(idata)["parts"]
    del part["options"]["lead_lag"]
    update_spec(idata, parts=[part])
    old, day = bf.forecast(idata, HORIZON, draws=10), bf.forecast(idata, draws=10)
    assert book(old) == pytest.approx(book(day) * HORIZON**0.5, rel=0.02)
    assert book(new) > 1.1 * book(old)
    np.testing.assert_allclose(new.mean, old.mean, atol=1e-5)


def test_a_price_that_takes_two_days_to_move_has_its_true_variance():
    table = world(0 * LATE)
    table["tokyo"] = (table["tokyo"] + table["tokyo"].shift()) / 2
    month = bf.forecast(FITS["mean_covariance"](table), HORIZON, draws=10)
    expected = np.sqrt((HORIZON - 0.5) * (COMMON**2 + OWN**2))
    found = month.cov.loc["tokyo", "tokyo"] ** 0.5
    assert found == pytest.approx(expected, rel=STANDARD_ERRORS / DAYS**0.5)


def test_factors_still_split_the_risk_and_take_shocks():
    month = bf.forecast(FITS["factor_model"](world()), HORIZON, draws=4000, random_seed=1)
    assert month.risk_contributions(EVEN).by_factor.sum() == pytest.approx(book(month))
    crash = month.given({month.factors.names[0]: -5.0})
    error = book(crash) / len(crash.draws) ** 0.5
    assert abs((crash.draws.mean() - crash.mean) @ EVEN) < STANDARD_ERRORS * error


def test_markets_that_close_together_are_left_alone():
    fired = [LeadLag.detect(world(0 * LATE, seed)[:250], 252) is not None for seed in range(100)]
    assert sum(fired) <= 2
    assert LeadLag.detect(world()[:500], 252) is not None
    assert LeadLag.detect(world(), 12) is None
    assert LeadLag.detect(bf.datasets.sp500().to_frame().join(bf.datasets.nasdaq()), 252) is None


def test_many_assets_with_holidays_are_detected_and_a_lagged_regressor_explains_the_lead():
    many = world(pd.Series(np.resize(LATE, 90)))[:750]
    assert LeadLag.detect(many.mask(np.random.default_rng(1).random(many.shape) < 0.05), 252)
    assert LeadLag.detect(many, 252, many.shift().iloc[:, :24]) is None
