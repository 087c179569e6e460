"""`mean` and `cov` are those of the draws, also where compounding has no closed form."""

import numpy as np
import pandas as pd
import pytest

import bayesfin as bf
from tests.helpers import assert_moments_of_draws

pytestmark = pytest.mark.filterwarnings("ignore::bayesfin.DataWarning")

PAIR = bf.datasets.sp500().to_frame().join(bf.datasets.nasdaq())[-300:]
Y, MONTHLY = PAIR["SP500"], bf.datasets.industries().iloc[-120:, :3]
GJR = {"mu": 3e-4, "omega": 2e-6, "alpha": 0.01, "gamma": 0.18, "beta": 0.89, "nu": 8}
IN_MEAN = {k: v for k, v in GJR.items() if k != "mu"} | {"intercept": 0.0, "risk_premium": 0.05}
EGARCH = {"mu": 3e-4, "omega": -0.25, "alpha": 0.15, "gamma": -0.17, "beta": 0.973, "nu": 6}
SV = {"mu": 3e-4, "level": -9.3, "phi": 0.98, "sigma": 0.2, "rho": -0.7}


def garch(values=GJR, **options):
    return bf.at_parameters(
        bf.models.garch(Y, errors="t", initial_variance=1e-4, **options), values
    )


def sv(**options):
    model = bf.models.stochastic_volatility(Y, errors="normal", leverage=True, **options)
    return bf.at_parameters(model, SV)


def switching():
    values = {k: np.full(2, GJR[k]) for k in ("alpha", "gamma", "beta")}
    values |= {"mu": 3e-4, "omega": [1e-6, 4e-6], "transition": [[0.99, 0.01], [0.02, 0.98]]}
    model = bf.models.switching_garch(Y, variance="gjr", errors="normal", initial_variance=1e-4)
    return bf.at_parameters(model, values)


def dcc():
    values = {k: pd.Series(GJR[k], PAIR.columns) for k in ("mu", "omega", "alpha", "gamma", "beta")}
    values |= {"corr": pd.DataFrame([[1, 0.9], [0.9, 1]], PAIR.columns, PAIR.columns)}
    values |= {"corr_alpha": 0.04, "corr_beta": 0.94, "nu": 8}
    return bf.at_parameters(bf.models.dcc_garch(PAIR, variance="gjr", errors="t"), values)


FITS = {
    "leverage": garch,
    "log returns": lambda: garch(kind="log"),
    "egarch": lambda: garch(EGARCH, variance="egarch"),
    "in mean": lambda: garch(IN_MEAN, in_mean=True),
    "wild tails": lambda: garch(GJR | {"alpha": 0.12, "gamma": 0.0, "beta": 0.875, "nu": 4}),
    "stochastic volatility": sv,
    "switching": switching,
    "dcc": dcc,
    "average": lambda: bf.average({"a": garch(), "b": sv(kind="log")}, {"a": 0.5, "b": 0.5}),
}


@pytest.mark.parametrize("name", FITS)
def test_a_years_moments_are_those_of_the_draws(name):
    assert_moments_of_draws(bf.forecast(FITS[name](), 252, draws=6000, random_seed=1))


def test_regressors_that_move_compound_as_they_come():
    market = bf.datasets.factors()[["Mkt-RF"]]
    model = bf.models.regression(MONTHLY["Manuf"], market)
    idata = bf.fit(model, method="exact", random_seed=1, progress=False)
    crash = market.loc["2008"].reset_index(drop=True)
    assert_moments_of_draws(bf.forecast(idata, 12, exog=crash, random_seed=1))


def test_paths_that_lose_everything_count_as_they_end():
    point = bf.at_parameters(bf.models.mean_covariance(MONTHLY["NoDur"]), {"mu": 0.0, "cov": 0.4})
    assert_moments_of_draws(bf.forecast(point, 3, random_seed=1))


@pytest.mark.parametrize("kind", ["simple", "log"])
@pytest.mark.parametrize("horizon", [1, 60])
def test_exact_moments_have_no_noise(kind, horizon):
    model = bf.models.mean_covariance(MONTHLY, kind=kind)
    idata = bf.fit(model, method="exact", random_seed=1, progress=False)
    first, second = (bf.forecast(idata, horizon, draws=4000, random_seed=s) for s in (1, 2))
    pd.testing.assert_series_equal(first.mean, second.mean, check_exact=True)
    pd.testing.assert_frame_equal(first.cov, second.cov, check_exact=True)


def test_measured_moments_are_far_steadier_than_the_draws_own():
    point = garch()
    forecasts = [bf.forecast(point, 10, draws=4000, random_seed=seed) for seed in range(12)]
    assert np.ptp([each.mean.item() for each in forecasts]) == 0
    measured = np.std([each.cov.iloc[0, 0] for each in forecasts])
    assert measured < np.std([each.draws.var().item() for each in forecasts]) / 4
    assert forecasts[0].conditional.cov.item() == pytest.approx(forecasts[0].cov.iloc[0, 0])


def test_a_fit_and_its_forecast_may_share_a_seed():
    even = pd.Series(1 / 3, MONTHLY.columns)
    model = bf.models.black_litterman(cov=12 * MONTHLY.cov(), market_weights=even, tau=0.05)
    idata = bf.fit(model, method="exact", random_seed=1, progress=False)
    assert_moments_of_draws(bf.forecast(idata, draws=4000, random_seed=1))
