"""An asset that has stopped trading stays in the fit, and is not offered to the optimiser."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import bayesfin as bf
from bayesfin import portfolio as pf
from bayesfin.predictive import View, entropy_pooling

pytestmark = pytest.mark.filterwarnings("ignore::bayesfin.DataWarning")

NAMES, LIVE = pd.Index(["a", "gone", "b", "c"]), ["a", "b", "c"]
EVEN = pd.Series(0.25, NAMES)


def panel():
    """The asset that every optimiser would want has no price for its last 300 days."""
    rng = np.random.default_rng(1)
    values = rng.normal([1e-3, 2e-3, 1e-3, 1e-3], [0.01, 0.003, 0.012, 0.014], (600, 4))
    table = pd.DataFrame(values, pd.bdate_range("2020-01-01", periods=600), NAMES)
    table.iloc[-300:, 1] = np.nan
    return table


def exact(model):
    return bf.fit(model, method="exact", draws=200, random_seed=1, progress=False)


@pytest.fixture(scope="module")
def predictive():
    idata = exact(bf.models.mean_covariance(panel(), risk_free=0))
    return bf.forecast(idata, draws=2000, random_seed=1)


MARKET = panel()[LIVE].mean(axis=1).rename("market") + np.cos(np.arange(600) ** 2.0) / 200
SOURCES = {
    "mean_covariance": lambda x: exact(bf.models.mean_covariance(x)),
    "filled forward": lambda x: exact(bf.models.mean_covariance(x.fillna(0))),
    "factor_model": lambda x: exact(bf.models.factor_model(x, 1)),
    "capm": lambda x: exact(bf.models.capm(x, MARKET, risk_free=0)),
    "predictive_var": lambda x: exact(bf.models.predictive_var(x)),
    "average": lambda x: bf.average(
        {life: exact(bf.models.mean_covariance(x, half_life=life)) for life in (200, 400)},
        {200: 0.5, 400: 0.5},
    ),
    "copula": lambda x: bf.copula(
        {name: exact(bf.models.mean_covariance(x[name])) for name in x}, "gaussian"
    ),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_kind_of_forecast_names_it_once(source):
    fitted = SOURCES[source](panel())
    with pytest.warns(bf.DataWarning, match="'gone' stopped trading") as notes:
        predictive = bf.forecast(fitted, 2, draws=500, random_seed=1)
    assert len(notes) == 1
    assert predictive.cov.loc["gone", "gone"] > 0
    best = pf.min_variance(predictive)
    assert best.weights["gone"] == 0
    assert "stopped trading" in repr(best)
    assert pf.min_variance(predictive.replace(ended=[])).weights["gone"] > 0.3


@pytest.mark.parametrize(
    "optimise",
    [
        pf.max_sharpe,
        partial(pf.max_sharpe, bounds=None),
        partial(pf.min_variance, bounds=None),
        partial(pf.min_variance, bounds=(0.3, 0.5)),
        pf.max_return,
        partial(pf.max_utility, risk_aversion=3, bounds=None, budget=None),
        partial(pf.target_risk, target=0.15),
        pf.min_cvar,
        partial(pf.expected_utility, risk_aversion=3),
        pf.risk_parity,
        pf.equal_weights,
        partial(pf.frontier, points=3, bounds=None),
    ],
)
def test_weights_are_those_without_it(predictive, optimise):
    rest = bf.Predictive(
        mean=predictive.mean[LIVE],
        cov=predictive.cov.loc[LIVE, LIVE],
        draws=predictive.draws[LIVE],
        periods_per_year=252,
        excess=True,
    )
    found = optimise(predictive).weights
    assert np.all(found["gone"] == 0)
    np.testing.assert_allclose(found[LIVE], optimise(rest).weights, rtol=1e-4, atol=1e-4)


def test_it_may_still_be_named(predictive):
    bounds = dict.fromkeys(NAMES, (0, 0.6))
    viewed = entropy_pooling(predictive, View("gone", 0.5, confidence=0.5))
    best = pf.max_utility(viewed, 3, bounds=bounds, current=EVEN, cost=0.001, benchmark=EVEN)
    assert best.trades["gone"] == -0.25
    assert best.tracking_error > 0
    assert predictive.value_at_risk(0.99, EVEN) > 0
    assert pf.min_variance(predictive, bounds=dict.fromkeys(LIVE, (0, 0.6))).weights["gone"] == 0


@pytest.mark.parametrize(
    "terms",
    [
        {"bounds": dict.fromkeys(NAMES, (0.1, 1))},
        {"bounds": (0, 0.3)},
        {"constraints": [pf.GroupLimit("gone", lower=0.1)]},
        {"current": EVEN, "constraints": [pf.Turnover(0.1)]},
    ],
)
def test_terms_that_need_it_say_why_they_fail(predictive, terms):
    with pytest.raises(bf.InputError, match=r"'gone', which (has )?stopped trading"):
        pf.min_variance(predictive, **terms)
