import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayesfin as bf
from bayesfin import portfolio as pf
from tests.contract.cases.black_litterman import VIEWS, build
from tests.helpers import STANDARD_ERRORS, assert_mean, assert_same_mean, log_density
from tests.models import published_views as published
from tests.models.published_views import COV, MARKET, he_litterman, idzorek

RETURNS = bf.datasets.industries().iloc[-60:, :4]
WEIGHTS = pd.Series([0.4, 0.1, 0.3, 0.2], RETURNS.columns)


def exact(model, **options):
    return bf.fit(model, method="exact", random_seed=1, progress=False, **options)


def many(model):
    return exact(model, draws=5000)


def nuts(model):
    idata = bf.fit(model, method="nuts", random_seed=1, progress=False, retry=False)
    assert bf.verdict(idata).status == "good"
    return idata


def forecast(idata, **options):
    return bf.forecast(idata, draws=4000, random_seed=1, **options)


def optimum(predictive, risk_aversion=2.5):
    return pf.max_utility(predictive, risk_aversion, bounds=None, budget=None).weights


def assert_printed(found, percent, tolerance):
    np.testing.assert_allclose(100 * np.asarray(found), percent, rtol=0, atol=tolerance)


def textbook(prior_mean, prior_cov, views, assets):
    """The posterior in the precision form, which the package does not use."""
    P = np.array([view.weights(assets) for view in views])
    omega = np.array([v.error_variance(p @ prior_cov @ p) for v, p in zip(views, P, strict=True)])
    V = np.linalg.inv(np.linalg.inv(prior_cov) + P.T / omega @ P)
    return V @ (np.linalg.solve(prior_cov, prior_mean) + P.T / omega @ [v.value for v in views]), V


def assert_normal(draws, mean, cov):
    assert_mean(draws, mean)
    deviations = np.asarray(draws) - np.asarray(mean)
    assert_mean(deviations[..., None] * deviations[..., None, :], cov)


# The papers print rounded inputs too, which adds a little to half of the last printed digit.
@pytest.mark.parametrize("table", published.TABLES)
def test_he_and_litterman(table):
    means, weights, lambdas = published.TABLES[table]
    idata = exact(he_litterman(published.VIEWS[table]))
    predictive, split = forecast(idata), bf.view_portfolios(idata)
    assert_printed(idata.posterior["equilibrium"][0, 0], published.EQUILIBRIUM, 0.05)
    # Table 8 reprints the means of table 7, though its third view moves them.
    assert_printed(predictive.mean, means, 0.08 if table == 8 else 0.06)
    assert_printed(optimum(predictive), weights, 0.06)
    np.testing.assert_allclose(split.weights, optimum(predictive), atol=1e-6)
    np.testing.assert_allclose(1.05 * split.positions, lambdas, atol=0.001)
    np.testing.assert_allclose(split.parts["market"], MARKET / 1.05)


# The most volatile class has an annual sd of 32%, so a rare normal draw loses everything.
@pytest.mark.filterwarnings("ignore:.*floored:bayesfin.DataWarning")
def test_idzorek():
    model = idzorek()
    idata, sure = exact(model), exact(idzorek(confidence=1))
    aversion = model["risk_aversion"].get_value().item()
    assert round(aversion, 2) == 3.07
    assert_printed(idata.posterior["equilibrium"][0, 0], published.CLASS_EQUILIBRIUM, 0.01)
    np.testing.assert_allclose(model["view_sd"].get_value() ** 2, published.CLASS_OMEGA, atol=5e-7)
    assert_printed(forecast(idata).mean, published.CLASS_MEANS, 0.005)
    tilts = []
    for fit, printed in ((idata, published.CLASS_WEIGHTS), (sure, published.CLASS_SURE_WEIGHTS)):
        weights = optimum(forecast(fit, parameter_uncertainty=False), aversion)
        assert_printed(weights, printed, 0.02)
        split = bf.view_portfolios(fit, parameter_uncertainty=False)
        np.testing.assert_allclose(split.weights, weights, atol=1e-6)
        tilts.append((split.weights - published.CLASS_MARKET).iloc[:7])
    assert_printed(tilts[0] / tilts[1], published.CLASS_CONFIDENCE, 0.02)


@pytest.mark.parametrize("sample", [many, pytest.param(nuts, marks=pytest.mark.slow)])
def test_the_draws_themselves_give_the_published_tables(sample):
    for table, views in published.VIEWS.items():
        mu = sample(he_litterman(views)).posterior["mu"]
        assert_normal(mu, *textbook(2.5 * COV @ MARKET, 0.05 * COV, views, COV.columns))
        assert_mean(100 * mu, published.TABLES[table][0], 0.08 / STANDARD_ERRORS)
    mu = sample(idzorek()).posterior["mu"]
    assert_mean(100 * mu, published.CLASS_MEANS, 0.005 / STANDARD_ERRORS)


@pytest.mark.parametrize("sample", [exact, pytest.param(nuts, marks=pytest.mark.slow)])
def test_an_exact_view_is_the_limit_of_a_tight_one(sample):
    def views(sd):
        pair = bf.View({"UK": 1, "USA": -1}, 0.02, sd=sd)
        return [bf.View("Japan", 0.09, sd=sd), pair, pair, bf.View("France", 0.05)]

    idata = sample(he_litterman(views(0)))
    mu = idata.posterior["mu"]
    np.testing.assert_allclose(mu.sel(asset="Japan"), 0.09)
    np.testing.assert_allclose(mu.sel(asset="UK") - mu.sel(asset="USA"), 0.02)
    mean, cov = textbook(2.5 * COV @ MARKET, 0.05 * COV, views(1e-6), COV.columns)
    rest = [0, 1, 2, 3, 5, 6]
    assert_normal(mu[..., rest], mean[rest], cov[rest][:, rest])
    np.testing.assert_allclose(forecast(idata).cov, COV + cov, atol=1e-8)
    known = sample(he_litterman([bf.View(name, 0.05, confidence=1) for name in COV]))
    np.testing.assert_allclose(forecast(known).mean, 0.05)
    np.testing.assert_allclose(forecast(known).cov, COV)


def test_no_views_give_the_market():
    predictive = forecast(exact(he_litterman(bf.View("UK", 0.5, confidence=0))))
    np.testing.assert_allclose(optimum(predictive), MARKET / 1.05, atol=1e-6)
    model = bf.models.black_litterman(RETURNS, market_weights=7 * WEIGHTS[::-1], risk_free=0.04)
    predictive = forecast(exact(model))
    assert predictive.excess
    assert model["tau"].get_value() == 0.05
    # Doubt about the covariance adds a little risk along the market.
    np.testing.assert_allclose(pf.max_sharpe(predictive).weights, WEIGHTS, atol=1e-3)


def test_a_shorter_step_divides_the_same_posterior():
    yearly, monthly = (exact(he_litterman(published.VIEWS[5], periods_per_year=k)) for k in (1, 12))
    np.testing.assert_allclose(yearly.posterior["mu"], monthly.posterior["mu"])
    year, month = forecast(yearly), forecast(monthly)
    np.testing.assert_allclose(month.mean, year.mean / 12)
    np.testing.assert_allclose(month.cov, COV / 12 + (year.cov - COV) / 144)
    np.testing.assert_allclose(bf.view_portfolios(monthly).weights, optimum(month), atol=1e-6)


def test_the_same_view_gives_the_same_posterior_at_any_frequency():
    annual, rng, found = 12 * RETURNS.cov(), np.random.default_rng(0), []
    for per_year in (12, 252):
        white = rng.standard_normal((100 * per_year, 4))
        white = np.linalg.qr(white - white.mean(axis=0))[0] * np.sqrt(len(white) - 1)
        returns = pd.DataFrame(
            white @ np.linalg.cholesky(annual / per_year).T, columns=annual.index
        )
        model = bf.models.black_litterman(
            returns, market_weights=WEIGHTS, views=VIEWS, periods_per_year=per_year
        )
        found.append(forecast(nuts(model)).mean * per_year)
    mean, cov = textbook(2.5 * annual @ WEIGHTS, annual / 100, VIEWS, annual.index)
    # What differs is how well the covariance is known: a tenth of the doubt about the mean at most.
    assert np.all(np.abs(np.array(found) - mean) < 0.1 * np.sqrt(np.diag(cov)))


def weighed_by_views(idata, views):
    """Posterior means by importance sampling from a fit with no views."""
    cov = idata.posterior["cov"].to_numpy().reshape(-1, 4, 4)
    P, Q = np.array([v.weights(RETURNS.columns) for v in views]), np.array([v.value for v in views])
    omega = [
        v.error_variance(p @ RETURNS.cov() @ p * 12 / 5) for v, p in zip(views, P, strict=True)
    ]
    prior, spread = 2.5 * cov @ WEIGHTS.to_numpy(), P @ cov @ P.T / 5 + np.diag(omega)
    pull = np.linalg.solve(spread, (Q - prior @ P.T)[..., None])[..., 0]
    weights = np.exp(-np.vecdot(pull, Q - prior @ P.T) / 2) / np.sqrt(np.linalg.det(spread))
    weights /= weights.sum()
    for values in (prior + np.matvec(cov @ P.T / 5, pull), cov):
        mean = np.tensordot(weights, values, 1)
        yield mean, np.sqrt(np.tensordot(weights**2, (values - mean) ** 2, 1))


@pytest.mark.parametrize("sample", [exact, nuts])
@pytest.mark.parametrize("extra", [[], [bf.View({"Durbl": 1, "Enrgy": -1}, 0.2, confidence=1)]])
def test_an_uncertain_covariance_agrees_with_importance_sampling(extra, sample):
    alone = exact(bf.models.black_litterman(RETURNS, market_weights=WEIGHTS), draws=20_000)
    idata = sample(
        bf.models.black_litterman(RETURNS, market_weights=WEIGHTS, views=VIEWS + extra, tau=0.2)
    )
    mu, cov = weighed_by_views(alone, VIEWS + extra)
    assert_mean(idata.posterior["mu"], *mu)
    assert_mean(idata.posterior["cov"], *cov)
    assert_mean(idata.posterior["mu"], 12 * forecast(idata).mean)


@pytest.mark.parametrize("half_life", [None, 24])
def test_the_history_gives_the_covariance_of_mean_covariance(half_life):
    ours = exact(bf.models.black_litterman(RETURNS, market_weights=WEIGHTS, half_life=half_life))
    theirs = bf.fit(
        bf.models.mean_covariance(RETURNS, half_life=half_life), method="exact", random_seed=2
    )
    assert_same_mean(ours.posterior["cov"], 12 * theirs.posterior["cov"])
    assert_same_mean(ours.posterior["history_mean"], 12 * theirs.posterior["mu"])


def test_the_likelihood_with_t_errors_and_a_shared_mean():
    model = build(1, errors="t", history_informs_mean=True, risk_free=0)
    mu, cov = np.array([0.1, 0.05, 0.0, 0.07]), 12 * RETURNS.cov().to_numpy()
    expected = stats.multivariate_t(mu / 12, cov / 12 * 3 / 5, df=5).logpdf(RETURNS)
    np.testing.assert_allclose(log_density(model, "returns", mu=mu, cov=cov, nu=5), expected)


@pytest.mark.slow
@pytest.mark.parametrize("half_life", [None, 12])
def test_a_history_that_informs_the_mean(half_life):
    cov, options = 12 * RETURNS.cov(), {"risk_free": 0, "tau": 0.2, "half_life": half_life}
    idata = nuts(build(1, history_informs_mean=True, priors={"cov": cov}, **options))
    # With this tau, equilibrium and history weigh the same.
    centre = (2.5 * cov @ WEIGHTS + 12 * RETURNS.mean()) / 2
    recent = RETURNS.ewm(halflife=half_life or 1e12).cov().iloc[-4:].droplevel(0) * 12
    picks = [view.weights(cov.index) for view in VIEWS]
    views = [
        bf.View(dict(v.assets), v.value, sd=v.error_variance(p @ recent @ p / 5) ** 0.5)
        for v, p in zip(VIEWS, picks, strict=True)
    ]
    mean, spread = textbook(centre, cov / 10, views, cov.index)
    assert_normal(idata.posterior["mu"], mean, spread)
    np.testing.assert_allclose(12 * forecast(idata).mean, mean)
    np.testing.assert_allclose(
        bf.view_portfolios(idata).weights, optimum(forecast(idata)), atol=1e-6
    )


@pytest.mark.slow
def test_an_uncertain_tau_and_an_edit_reach_the_forecast():
    idata = nuts(he_litterman(published.VIEWS[5], priors={"tau": pm.Gamma.dist(4, 80)}))
    assert_mean(idata.posterior["mu"], forecast(idata).mean)
    with he_litterman() as model:
        pm.Normal("rumour", model["mu"][4], 0.001, observed=0.2)
    assert forecast(nuts(model)).mean["Japan"] == pytest.approx(0.2, abs=0.001)


def test_risk_aversion_implied_by_the_history():
    model = build(1, risk_aversion="implied", risk_free=0.02)
    market = RETURNS @ WEIGHTS - 0.02 / 12
    assert model["risk_aversion"].get_value() == pytest.approx(market.mean() / market.var())


@pytest.mark.parametrize("sample", [exact, pytest.param(nuts, marks=pytest.mark.slow)])
def test_the_active_form(sample):
    pair = pd.Series({"Canada": 1.0, "USA": -1.0}).reindex(COV.index, fill_value=0)
    risk = np.sqrt(pair @ COV @ pair)
    view = bf.qualitative_view({"Canada": 1, "USA": -1}, COV, 0.1)
    assert view.value == pytest.approx(0.1 * risk)
    idata = sample(he_litterman(view, active=True))
    alpha, predictive = idata.posterior["mu"].to_numpy(), forecast(idata)
    np.testing.assert_allclose(alpha @ MARKET.to_numpy(), 0, atol=1e-12)
    np.testing.assert_allclose(predictive.draws @ MARKET, 0, atol=1e-12)
    beta = (COV @ MARKET / (variance := MARKET @ COV @ MARKET)).to_numpy()
    residual = 0.05 * (COV.to_numpy() - variance * np.outer(beta, beta))
    along = residual @ pair
    mean = along * view.value / (2 * pair @ along)
    assert_normal(alpha, mean, residual - np.outer(along, along) / (2 * pair @ along))
    np.testing.assert_allclose(predictive.mean, mean + (beta - 1) * 2.5 * variance, atol=1e-12)
    assert_mean(idata.posterior["active_mean"], predictive.mean)
    limits = {"bounds": None, "benchmark": MARKET, "constraints": [pf.TrackingError(0.02)]}
    best = pf.max_return(predictive, **limits).weights
    assert (
        best - pf.max_return(forecast(exact(he_litterman(active=True))), **limits).weights
    ) @ pair > 0


def test_with_no_views_the_active_form_is_the_usual_one_less_the_benchmark():
    usual, active = (
        forecast(exact(he_litterman(active=x, risk_aversion=3))).mean for x in (False, True)
    )
    np.testing.assert_allclose(active, usual - usual @ MARKET, atol=1e-12)


@pytest.mark.parametrize("sample", [exact, pytest.param(nuts, marks=pytest.mark.slow)])
def test_active_views_weigh_an_uncertain_covariance(sample):
    terms = {"market_weights": WEIGHTS, "active": True}
    cov = many(bf.models.black_litterman(RETURNS, **terms)).posterior["cov"].to_numpy()
    view, p, b = (
        bf.View({"Durbl": 1, "Enrgy": -1}, 0.1, sd=0),
        np.array([0, 1, 0, -1]),
        WEIGHTS.values,
    )
    doubt = 0.05 * (p @ cov @ p - (p @ cov @ b) ** 2 / (b @ cov @ b))
    weights = stats.norm.pdf(0.1, 0, doubt**0.5).ravel()
    weights, cov = weights / weights.sum(), cov.reshape(-1, 4, 4)
    mean = np.tensordot(weights, cov, 1)
    found = sample(bf.models.black_litterman(RETURNS, views=view, **terms)).posterior["cov"]
    assert_mean(found, mean, np.sqrt(np.tensordot(weights**2, (cov - mean) ** 2, 1)))


def test_a_half_life_leaves_tau_and_the_years_risk_alone():
    daily = bf.datasets.sp500().to_frame().join(bf.datasets.nasdaq())[-750:]
    model = bf.models.black_litterman(daily, market_weights=dict.fromkeys(daily, 1), half_life=36)
    assert model["tau"].get_value() == 0.05
    idata = exact(model)
    year, day = (bf.forecast(idata, x, draws=100) for x in (252, 1))
    # A year's spread grows with its mean, and tau adds the doubt about that mean.
    expected = (1 + year.mean) * np.sqrt(np.expm1(252 * 1.05 * np.diag(day.cov)))
    np.testing.assert_allclose(np.diag(year.cov) ** 0.5, expected, rtol=0.05)
    long = bf.models.black_litterman(
        bf.datasets.industries().iloc[-480:, :4], market_weights=WEIGHTS, half_life=12
    )
    assert long["tau"].get_value() == pytest.approx(1 / 40)


def test_a_monthly_covariance_does_not_pass_as_annual():
    with pytest.raises(bf.InputError, match="cov_periods_per_year=12"):
        bf.models.black_litterman(cov=RETURNS.cov(), market_weights=WEIGHTS)
    with pytest.raises(bf.InputError, match="cov_periods_per_year=12"):
        bf.qualitative_view({"Durbl": 1, "Enrgy": -1}, RETURNS.cov(), 0.1)
    for stated in (1, 12):
        model = bf.models.black_litterman(
            cov=RETURNS.cov(), cov_periods_per_year=stated, market_weights=WEIGHTS
        )
        np.testing.assert_allclose(model["cov"].get_value(), stated * RETURNS.cov())


def test_an_active_view_on_one_asset_is_against_the_benchmark():
    view = bf.qualitative_view("Japan", COV, -0.2, benchmark=MARKET, confidence=1)
    position = (COV.index == "Japan") - MARKET
    assert view.value == pytest.approx(-0.2 * np.sqrt(position @ COV @ position))
    alpha = exact(he_litterman(view, active=True)).posterior["mu"]
    np.testing.assert_allclose(alpha.sel(asset="Japan"), view.value)


def test_distances_follow_their_law_where_the_views_are_sound():
    views = published.VIEWS[5]
    found = bf.view_distances(exact(he_litterman(views)))
    P, rng = np.array([view.weights(COV.index) for view in views]), np.random.default_rng(0)
    prior, sd = 2.5 * COV @ MARKET, np.sqrt(np.diag(0.05 * P @ COV @ P.T))
    gaps = rng.multivariate_normal(np.zeros(7), 0.05 * COV, 200_000) @ P.T + rng.normal(
        0, sd, (200_000, 2)
    )
    seen, precision = [view.value for view in views] - P @ prior, np.linalg.inv(np.cov(gaps.T))
    tolerance = STANDARD_ERRORS * 0.5 / np.sqrt(len(gaps))
    wider = np.mean(np.abs(gaps) > np.abs(seen), axis=0)
    np.testing.assert_allclose(found.table["probability"], wider, atol=tolerance)
    together = np.mean(np.vecdot(gaps @ precision, gaps) > seen @ precision @ seen)
    assert found.probability == pytest.approx(together, abs=tolerance)
    np.testing.assert_allclose(
        found.table["posterior"], P @ textbook(prior, 0.05 * COV, views, COV.index)[0]
    )
    assert "2: Canada - USA" in repr(found)


@pytest.mark.parametrize("late", [0, 70])
@pytest.mark.parametrize("skip", [0, 1])
def test_momentum_against_a_loop(skip, late):
    returns = bf.datasets.industries().iloc[-100:].copy()
    returns.iloc[:late, 0] = np.nan

    def held(end):
        window = np.log1p(returns.iloc[end - skip - 9 : end - skip]).dropna(axis=1)
        order, side = (window.sum() / window.std()).sort_values().index, window.shape[1] // 4
        losers, winners = 1 / window.std()[order[:side]], 1 / window.std()[order[-side:]]
        return pd.concat([winners / winners.sum(), -losers / losers.sum()])

    earned = 12 * pd.Series([(held(t) * returns.iloc[t]).sum() for t in range(9 + skip, 100)])
    view = bf.momentum_view(100 * returns, share=0.25, skip=skip, unit="percent")
    assert dict(view.assets) == pytest.approx(held(100).to_dict())
    assert (view.value, view.sd) == pytest.approx((earned.mean(), earned.sem()))


def test_order_and_storage_change_nothing(tmp_path):
    views = published.VIEWS[5]
    other = bf.models.black_litterman(
        cov=COV.iloc[::-1, [3, 1, 2, 0, 4, 6, 5]], market_weights=MARKET, views=views
    )
    bf.save(exact(other), tmp_path / "fit.nc")
    loaded, usual = bf.load(tmp_path / "fit.nc"), exact(he_litterman(views))
    np.testing.assert_allclose(forecast(loaded).mean[COV.index], forecast(usual).mean)
    np.testing.assert_allclose(
        bf.view_portfolios(loaded).positions, bf.view_portfolios(usual).positions
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"returns": RETURNS}, "give one"),
        ({"cov": None}, "give one"),
        ({"cov": 1e4 * COV}, "looks like percent"),
        ({"cov": 0 * COV + 0.04}, "singular"),
        ({"market_weights": MARKET[1:]}, "no value for 'Australia'"),
        ({"market_weights": MARKET - 0.02}, "none negative.*Australia"),
        ({"views": bf.View("Peru", 0.1, confidence=0)}, "unknown name 'Peru'"),
        ({"views": [bf.View("UK", 0.1, sd=0), bf.View("UK", 0.2, sd=0)]}, "contradict"),
        ({"views": bf.View(MARKET, 0.01), "active": True}, "the benchmark itself"),
        ({"tau": 0}, "tau must be more than 0"),
        ({"risk_aversion": "high"}, "positive number or"),
        ({"risk_aversion": "implied"}, "needs returns, or market_premium"),
        ({"market_premium": 0.03}, 'risk_aversion="implied"'),
        ({"risk_free": 0.04}, "'risk_free' has no effect"),
        ({"half_life": 12, "errors": "t"}, "'errors', 'half_life' has no effect"),
        ({"taus": None}, "taus"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(bf.InputError, match=message):
        bf.models.black_litterman(**{"cov": COV, "market_weights": MARKET} | options)


def test_refusals_with_returns():
    with pytest.raises(bf.InputError, match="pass risk_free="):
        build(1, history_informs_mean=True)
    with pytest.raises(bf.InputError, match="periods_per_year"):
        bf.models.black_litterman(RETURNS.reset_index(drop=True), market_weights=WEIGHTS)
    with pytest.raises(bf.InputError, match="share with the views"):
        exact(build(1, history_informs_mean=True, risk_free=0))


def test_an_asset_that_starts_late_keeps_every_date_of_the_others():
    returns = bf.datasets.industries().iloc[-40:, :3].copy()
    returns.iloc[:15, 0] = np.nan
    model = bf.models.black_litterman(returns, market_weights=dict.fromkeys(returns, 1))
    mean, cov = np.array([0.1, 0.08, 0.06]), 12 * returns.cov().to_numpy() + 0.01 * np.eye(3)
    expected = [
        stats.multivariate_normal.logpdf(row[seen], mean[seen] / 12, cov[seen][:, seen] / 12)
        for row, seen in zip(returns.to_numpy(), returns.notna().to_numpy(), strict=True)
    ]
    np.testing.assert_allclose(log_density(model, "returns", history_mean=mean, cov=cov), expected)


def test_a_tau_fixed_by_priors_scales_the_views_too():
    view = bf.View("Manuf", 0.1, confidence=0.6)
    options = {"cov": 12 * RETURNS.cov(), "market_weights": WEIGHTS, "views": view}
    model = bf.models.black_litterman(**options, priors={"tau": 0.2})
    expected = 0.2 * 12 * RETURNS["Manuf"].var() * 0.4 / 0.6
    assert model["view_sd"].get_value().item() ** 2 == pytest.approx(expected)
    with pytest.raises(bf.InputError, match="'tau' has no effect"):
        bf.models.black_litterman(**options, tau=0.1, priors={"tau": 0.2})


def test_given_means_are_forecast_as_given():
    cov, mu = RETURNS.cov() * 12, WEIGHTS / 10
    model = bf.models.black_litterman(cov=cov, market_weights=WEIGHTS)
    np.testing.assert_allclose(forecast(bf.at_parameters(model, {"mu": mu})).mean, mu)


def test_nuts_takes_over_where_a_view_stalls_the_gibbs_sampler():
    views = [*VIEWS, bf.View({"Durbl": 1, "Enrgy": -1}, 0.9, confidence=1)]
    model = bf.models.black_litterman(RETURNS, market_weights=WEIGHTS, views=views)
    with pytest.warns(bf.ConvergenceWarning, match='failed.*method="nuts"'):
        exact(model, retry=False)
    assert bf.verdict(exact(model)).status == "good"
