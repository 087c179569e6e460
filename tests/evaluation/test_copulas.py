import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesfin as bf
from bayesfin.evaluation import dependence
from tests.helpers import STANDARD_ERRORS, assert_moments_of_draws

CORR = np.array([[1, 0.7, -0.3], [0.7, 1, 0], [-0.3, 0, 1]])
PAIR = bf.datasets.sp500().to_frame().join(bf.datasets.nasdaq())[-600:]
GARCH = {"mu": 5e-4, "omega": 4e-6, "alpha": 0.15, "beta": 0.8, "nu": 5}


def normal(returns, **options):
    model = bf.models.mean_covariance(returns, **options)
    return bf.fit(model, method="exact", draws=100, random_seed=1, progress=False)


def garch(returns, values=GARCH):
    return bf.at_parameters(bf.models.garch(returns), values)


def ranks(nu, dates, rng, corr=CORR):
    x = stats.multivariate_t(shape=corr, df=nu).rvs(dates, random_state=rng)
    return x.argsort(axis=0).argsort(axis=0)


@pytest.fixture(scope="module")
def joined():
    fits = {"stocks": garch(PAIR["SP500"]), "tech": normal(100 * PAIR["NASDAQ"], unit="percent")}
    return bf.copula(fits, random_seed=1)


def test_the_t_likelihood_equals_that_of_statsmodels():
    from statsmodels.distributions.copula.api import StudentTCopula

    places, order = np.arange(1, 301) / 301, ranks(4, 300, np.random.default_rng(0))
    corr, found = dependence._fit_t(order, 4.0, np.eye(3))
    assert found == pytest.approx(StudentTCopula(corr, 4, k_dim=3).logpdf(places[order]).sum())


@pytest.mark.parametrize("nu", [4, np.inf])
def test_recovers_the_dependence(nu):
    rng = np.random.default_rng(1)
    corr, nus = dependence.posterior(ranks(nu, 3000, rng), nu < np.inf, 300, rng)
    assert np.all(np.abs(corr.mean(axis=0) - CORR) <= STANDARD_ERRORS * corr.std(axis=0) + 1e-12)
    assert corr.std(axis=0).max() < 0.025
    if nu < np.inf:
        assert abs(nus.mean() - nu) < STANDARD_ERRORS * nus.std() < 2


def coverage(nu, truth):
    """How often 90% intervals hold two of the correlations, and nu."""
    rng, covered, values = np.random.default_rng(1), [], np.array([*truth[0, 1:3], nu])
    for _ in range(200):
        corr, nus = dependence.posterior(ranks(nu, 500, rng, truth), nu < np.inf, 200, rng)
        draws = np.column_stack([corr[:, 0, 1], corr[:, 0, 2], np.minimum(nus, 1e9)])
        low, high = np.quantile(draws, [0.05, 0.95], axis=0)
        covered.append((low <= values) & (values <= high))
    return np.mean(covered, axis=0)


@pytest.mark.slow
@pytest.mark.parametrize(("nu", "corr"), [(5, CORR), (np.inf, CORR), (5, (1 + np.eye(40)) / 2)])
def test_intervals_cover_the_truth(nu, corr):
    held = coverage(nu, corr)[: 3 if nu < np.inf else 2]
    assert np.all(np.abs(held - 0.9) < STANDARD_ERRORS * np.sqrt(0.09 / 200))


@pytest.mark.parametrize("horizon", [1, 5])
def test_each_asset_keeps_its_own_forecast(joined, horizon):
    predictive = bf.forecast(joined, horizon, random_seed=3)
    alone = bf.forecast(joined.fits["stocks"], horizon, draws=20_000, random_seed=3)
    np.testing.assert_array_equal(
        np.sort(predictive.draws["stocks"]), np.sort(alone.draws["SP500"])
    )
    assert predictive.cov.iloc[0, 0] == pytest.approx(alone.cov.iloc[0, 0])
    assert (predictive.as_of, predictive.horizon) == (PAIR.index[-1], horizon)
    assert bf.portfolio.min_cvar(predictive).weights.sum() == pytest.approx(1)


def test_draws_have_the_copulas_dependence(joined):
    draws, rho = joined.forecast(random_seed=1).draws, joined.correlation.iloc[0, 1]
    # Kendall's tau of any elliptical copula; its standard error is at most root(2 (1 - tau^2) / n).
    tau = 2 / np.pi * np.arcsin(rho)
    error = np.sqrt(2 * (1 - tau**2) / len(draws))
    assert abs(draws.corr("kendall").iloc[0, 1] - tau) < STANDARD_ERRORS * error
    assert 0 < joined.tail_dependence.iloc[0, 1] < rho
    assert "90% interval" in repr(joined)


def test_extremes_come_together_as_in_a_multivariate_t():
    uniform = dependence.sample(CORR[None], np.array([3.0]), 200_000, np.random.default_rng(1))
    edge = stats.t(3).ppf(0.01)
    expected = stats.multivariate_t(shape=CORR[:2, :2], df=3, seed=1).cdf([edge] * 2, maxpts=10**5)
    found = (uniform[:, :2] < 0.01).all(axis=1).mean()
    assert abs(found - expected) < STANDARD_ERRORS * np.sqrt(expected / len(uniform))


def test_new_data_reaches_the_margins_that_filter():
    early = PAIR[:-5]
    both = bf.copula({"a": garch(early["SP500"]), "b": normal(early["NASDAQ"])}, "gaussian")
    found = bf.forecast(both, draws=200, new_data=PAIR[-5:].set_axis(["a", "b"], axis=1))
    alone = bf.forecast(both.fits["a"], draws=200, new_data=PAIR["SP500"][-5:])
    assert found.cov.iloc[0, 0] == pytest.approx(alone.cov.iloc[0, 0])
    assert found.as_of == PAIR.index[-1]
    assert both.tail_dependence.iloc[0, 1] == 0


def test_what_a_margin_lacks_the_book_lacks():
    model = bf.models.extreme_value(PAIR["NASDAQ"], block=20)
    tails = {"location": 0.01, "scale": 0.005, "xi": 0.6}
    wild = bf.at_parameters(model, tails | {f"gain_{key}": x for key, x in tails.items()})
    predictive = bf.copula({"a": garch(PAIR["SP500"]), "b": wild}).forecast(random_seed=1)
    with pytest.raises(bf.InputError, match="no variance: for 'b', the tail of losses"):
        predictive.require("cov")
    assert predictive.expected_shortfall(0.99, {"a": 1, "b": 1}) > 0


def test_dates_are_matched_and_a_short_history_is_named():
    months = bf.datasets.industries()[["Enrgy", "Utils"]]
    starts = months["Utils"].set_axis(months.index.to_period("M").start_time)[-200:]
    with pytest.warns(bf.DataWarning, match="200 dates that all margins share.*'b'"):
        both = bf.copula({"a": normal(months["Enrgy"]), "b": normal(starts)}, random_seed=1)
    assert both.transforms.corr("spearman").iloc[0, 1] == pytest.approx(
        months[-200:].corr("spearman").iloc[0, 1], abs=0.02
    )


@pytest.mark.parametrize(
    ("returns", "options", "message"),
    [
        (PAIR["NASDAQ"][:-1], {}, "end on 2018-12-31 and 2018-12-28"),
        (pd.concat([PAIR["NASDAQ"], pd.Series({pd.Timestamp("2019-01-02"): 0.01})]), {}, "end on"),
        (PAIR["NASDAQ"], {"risk_free": 0.01}, "excess"),
        (PAIR, {}, "'b': a margin must be a fit of one asset"),
        (PAIR["NASDAQ"][-20:], {}, "30 dates"),
        (bf.datasets.industries()["Utils"], {}, "daily and .* monthly"),
    ],
)
def test_margins_that_do_not_go_together_are_refused(returns, options, message):
    with pytest.raises(bf.InputError, match=message):
        bf.copula({"a": normal(PAIR["SP500"]), "b": normal(returns, **options)})


def test_a_close_hedge_keeps_its_correlation():
    x = stats.multivariate_normal(cov=[[1, 0.99], [0.99, 1]]).rvs(400, random_state=1) / 100
    fits = {name: normal(x[:, i]) for i, name in enumerate("ab")}
    scores = stats.norm.ppf(stats.rankdata(x, axis=0) / 401)
    found = bf.copula(fits, "gaussian", random_seed=1).correlation.loc["a", "b"]
    # The noise is held to 2% of 1 - rho^2, or 4% of 1 - rho; 1000 draws would leave 35%.
    assert 1 - found == pytest.approx(1 - np.corrcoef(scores.T)[0, 1], rel=0.12)


def test_a_regression_margin_takes_the_regressors_that_follow_new_data():
    early = PAIR[:-5]
    model = bf.models.regression(early["NASDAQ"], early["SP500"])
    fits = {"a": garch(early["SP500"]), "b": bf.fit(model, method="exact", progress=False)}
    news = PAIR[-5:-1].set_axis(["a", "b"], axis=1)
    found = bf.copula(fits).forecast(draws=200, new_data=news, exog={"b": PAIR["SP500"]})
    alone = bf.forecast(fits["b"], draws=200, exog=dict(PAIR[["SP500"]].iloc[-1]))
    assert found.mean["b"] == pytest.approx(alone.mean.item())


@pytest.mark.parametrize("horizon", [1, 21])
def test_the_covariance_is_that_of_the_draws(joined, horizon):
    assert_moments_of_draws(bf.forecast(joined, horizon, random_seed=1))


def test_lognormal_margins_have_their_known_correlation():
    sigma = np.array([0.2, 0.5, 0.8])
    margins = np.exp(np.outer(stats.norm.ppf((np.arange(200_000) + 0.5) / 200_000), sigma))
    found = dependence.linear_correlations(CORR[None], np.array([np.inf]), margins)
    expected = dependence.unit_diagonal(np.expm1(CORR * np.outer(sigma, sigma)))
    np.testing.assert_allclose(found, expected, atol=0.002)


def test_another_seed_trades_under_one_percent_of_fifty_assets():
    rng = np.random.default_rng(1)
    values = rng.normal(size=(300, 1)) * rng.uniform(0.5, 1.5, 50) + rng.normal(size=(300, 50))
    table = pd.DataFrame(values / 100, PAIR.index[:300]).add_prefix("stock ")
    fits = {name: normal(table[name]) for name in table}
    first, second = (
        bf.portfolio.min_variance(bf.copula(fits, random_seed=s).forecast(random_seed=s)).weights
        for s in (1, 2)
    )
    assert (first - second).abs().sum() < 0.01


def test_a_margin_that_stopped_trading_takes_no_new_data():
    fits = {"gone": garch(PAIR["NASDAQ"][:-100]), "live": garch(PAIR["SP500"][:-5])}
    later = PAIR["SP500"][-5:].to_frame("live").assign(gone=np.nan)
    with pytest.warns(bf.DataWarning):
        both = bf.copula(fits, "gaussian")
    with pytest.warns(bf.DataWarning, match="'gone' stopped trading"):
        predictive = bf.forecast(both, draws=200, new_data=later)
    assert (predictive.ended.tolist(), predictive.as_of) == (["gone"], PAIR.index[-1])
