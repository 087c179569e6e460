import numpy as np
import pytest
from scipy import optimize

import bayesfin as bf
from bayesfin import portfolio as pf

YIELDS = bf.datasets.predictors()["dividend_yield"]["1952-06":]
FACTORS = bf.datasets.factors().loc[YIELDS.index]
EXCESS = np.log1p(FACTORS["Mkt-RF"] + FACTORS["RF"]) - np.log1p(FACTORS["RF"])


def fitted(returns, **options):
    model = bf.models.predictive_var(returns, YIELDS, priors=bf.priors.Diffuse(), **options)
    return bf.fit(model, method="exact", random_seed=1, progress=False)


@pytest.fixture(scope="module")
def idata():
    return fitted(EXCESS, kind="log", risk_free=0)


def test_the_three_horizon_effects(idata):
    # The bundled yield is a monthly average, so half of a month's price move reaches it only in the
    # next. It takes lagged returns to see that, and with it the whole hedge.
    shares = bf.allocation_by_horizon(idata, 10, [1, 60, 120], start="mean", random_seed=1)
    assert np.ptp(shares["independent, known"]) < 0.01
    assert (shares["independent, uncertain"].diff().dropna() < -0.01).all()
    assert (shares["predictable, known"].diff().dropna() > 0.1).all()
    near, far = shares.loc[1], shares.loc[120]
    assert near["predictable, uncertain"] + 0.05 < far["predictable, uncertain"]
    assert far["predictable, uncertain"] + 0.05 < far["predictable, known"]


def test_from_a_high_yield_the_share_falls(idata):
    high = bf.allocation_by_horizon(
        idata, 20, [1, 120], start={"dividend_yield": 0.06}, random_seed=1
    )
    assert high.loc[1, "predictable, uncertain"] > high.loc[120, "predictable, uncertain"]


def test_shares_agree_with_quadrature():
    idata = fitted(EXCESS, kind="log", risk_free=0, lagged_returns=False)
    shares = bf.allocation_by_horizon(idata, 10, 120, start="mean", random_seed=1)
    draws = idata.posterior.to_dataset().stack(sample=["chain", "draw"])
    (a, c), ((b, phi),), cov = (draws[name].to_numpy() for name in ("intercept", "coef", "cov"))
    x, mean, variance, carried = YIELDS[1:].mean(), 0, 0, 0
    for _ in range(120):
        mean, x = mean + a + b * x, c + phi * x
        variance += cov[0, 0] + 2 * carried * cov[0, 1] + carried**2 * cov[1, 1]
        carried = b + phi * carried
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    gain = np.expm1(mean[:, None] + np.sqrt(variance)[:, None] * nodes)
    best = optimize.minimize_scalar(
        lambda w: np.mean((1 + w * gain) ** -9 @ weights), bounds=(0, 0.99)
    )
    assert shares.loc[120, "predictable, uncertain"] == pytest.approx(best.x, abs=0.01)


def test_several_simple_returns_agree_with_simulated_paths():
    idata = fitted(
        bf.datasets.industries().loc[YIELDS.index, ["NoDur", "Enrgy"]], risk_free=FACTORS["RF"]
    )
    table = bf.allocation_by_horizon(idata, 15, 24, random_seed=1)
    paths = bf.forecast(idata, 24, draws=200_000, random_seed=1)
    expected = pf.expected_utility(paths, 15, budget=None).weights
    np.testing.assert_allclose(table.loc[24, "predictable, uncertain"], expected, atol=0.01)
    bold = bf.allocation_by_horizon(idata, 1, 24, start="mean", random_seed=1)
    assert bold.loc[24, "independent, known"].sum() == pytest.approx(0.99)


def test_refusals(idata):
    with pytest.raises(bf.InputError, match="excess returns"):
        bf.allocation_by_horizon(fitted(EXCESS, kind="log"), 10)
    with pytest.raises(bf.InputError, match="whole number"):
        bf.allocation_by_horizon(idata, 10, [0.5])
    with pytest.raises(bf.InputError, match="most_risky"):
        bf.allocation_by_horizon(idata, 10, most_risky=1)


def test_the_independent_cases_do_not_depend_on_the_draws_of_the_fit(idata):
    model = bf.models.predictive_var(EXCESS, YIELDS, kind="log", risk_free=0)
    names = ["intercept", "coef", "cov"]
    means = {name: idata.posterior[name].mean(["chain", "draw"]).to_pandas() for name in names}
    point, Y = bf.at_parameters(model, means), EXCESS[1:]
    found = bf.allocation_by_horizon(point, 10, 1, random_seed=1).loc[1, "independent, known"]
    variance = Y.var() * (len(Y) - 1) / (len(Y) - 3)
    # Merton's share. The mean of 1,000 draws of the variance is within 0.2% of its own.
    assert found == pytest.approx((Y.mean() + variance / 2) / (10 * variance), rel=0.01)
