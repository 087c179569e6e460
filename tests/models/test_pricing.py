import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayesfin as bf
from bayesfin.inference.trace import as_fitted
from tests.helpers import assert_mean, assert_same_mean, log_density

ALL = bf.datasets.factors()[-120:]
RF, FACTORS = ALL["RF"], ALL[["Mkt-RF", "HML"]]
TOTAL = bf.datasets.industries().iloc[-120:, :4]
EXCESS = TOTAL.sub(RF, axis=0)


def with_late_starters():
    late = TOTAL.copy()
    late.iloc[:90, 0] = late.iloc[:40, 2] = np.nan
    return late


def exact(draws=None, returns=TOTAL, **options):
    model = bf.models.apt(returns, FACTORS, **{"risk_free": RF} | options)
    return bf.fit(model, method="exact", draws=draws, random_seed=1, progress=False)


@pytest.mark.parametrize("sd", [0, 0.01, 0.05, np.inf])
def test_alphas_shrink_by_the_stated_fraction(sd):
    X, f = np.column_stack([np.ones(120), FACTORS]), FACTORS.mean().to_numpy()
    B, squares, *_ = np.linalg.lstsq(X, EXCESS)
    q = (1 + f @ np.linalg.solve(FACTORS.cov(ddof=0), f)) / 120
    kept = 1 / (1 + np.median(squares) / 117 / (sd / 12) ** 2 * q) if sd else 0
    assert_mean(exact(mispricing_sd=sd, priors=bf.priors.Diffuse()).posterior["alpha"], kept * B[0])
    assert_mean(exact(mispricing_sd=sd).posterior["alpha"], kept * B[0])


def test_exact_pricing_holds_only_the_factors():
    predictive = bf.forecast(exact(mispricing_sd=0))
    assert list(predictive.assets) == [*TOTAL, *FACTORS]
    weights = bf.portfolio.max_utility(predictive, 3, bounds=None, budget=None).weights
    np.testing.assert_allclose(weights[TOTAL.columns], 0, atol=1e-8)
    assert weights["Mkt-RF"] > 0.5


def test_no_belief_gives_the_sample_means():
    predictive = bf.forecast(exact(mispricing_sd=np.inf, priors=bf.priors.Diffuse()))
    np.testing.assert_allclose(predictive.mean, EXCESS.join(FACTORS).mean(), rtol=1e-9)


@pytest.mark.parametrize("returns", [TOTAL[-20:], with_late_starters()], ids=["whole", "late"])
@pytest.mark.parametrize("sd", [0, 0.02, np.inf])
def test_closed_form_moments_equal_those_of_the_draws(sd, returns):
    idata = exact(5000, returns, mispricing_sd=sd, expected_alpha=None if sd else 0.03)
    predictive, draws = bf.forecast(idata, draws=100), idata.posterior
    gaps = draws["mu"].to_numpy() - predictive.mean.to_numpy()
    assert_mean(draws["mu"], predictive.mean)
    assert_mean(draws["cov"].to_numpy() + gaps[..., None] * gaps[..., None, :], predictive.cov)


def test_expected_alpha_is_annual_and_matched_by_name():
    alpha = exact(mispricing_sd=0, expected_alpha={"Manuf": 0.024}).posterior["alpha"]
    np.testing.assert_allclose(alpha[0, 0], [0, 0, 0.002, 0])


def test_likelihood_is_the_joint_normal_density():
    draw = {k: v.to_numpy()[0, 0] for k, v in exact(8).posterior.items()}
    normal = stats.multivariate_normal(draw.pop("mu"), draw.pop("cov"))
    model, expected = (
        bf.models.apt(TOTAL, FACTORS, risk_free=RF),
        normal.logpdf(EXCESS.join(FACTORS)),
    )
    np.testing.assert_allclose(log_density(model, "returns", **draw), expected, rtol=1e-9)


def test_evidence_is_likelihood_times_prior_over_posterior():
    idata, model = exact(8), bf.models.apt(TOTAL, FACTORS, risk_free=RF)
    draw = {v.name: idata.posterior[v.name].to_numpy()[0, 0] for v in model.free_RVs}
    joint = sum(log_density(model, name, total=True, **draw) for name in [*draw, "returns"])
    belief = (fit := as_fitted(idata)).family.ability("belief")(fit)
    for law, B, cov in (
        (belief.posterior, np.vstack([draw["alpha"], draw["beta"]]), draw["residual_cov"]),
        (belief.factor_posterior, draw["factor_mean"][None], draw["factor_cov"]),
    ):
        joint -= stats.matrix_normal(law.mean, np.linalg.inv(law.precision), cov).logpdf(B)
        joint -= stats.invwishart(law.df, law.scale).logpdf(cov)
    assert bf.log_evidence(idata) == pytest.approx(joint, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("sd", [0.02, 0, np.inf])
def test_nuts_agrees_with_exact_draws(sd):
    model = bf.models.apt(TOTAL, FACTORS, risk_free=RF, mispricing_sd=sd)
    sampled, drawn = bf.fit(model, random_seed=1, progress=False), exact(mispricing_sd=sd)
    for name in ("beta", "residual_cov", "factor_cov", "mu", "cov"):
        assert_same_mean(sampled.posterior[name], drawn.posterior[name])


def test_more_assets_than_dates_and_bare_arrays(tmp_path):
    rng = np.random.default_rng(0)
    market = rng.normal(0.005, 0.04, 24)
    returns = market[:, None] + rng.normal(0, 0.05, (24, 40))
    model = bf.models.capm(returns, market, risk_free=0, periods_per_year=12)
    bf.save(bf.fit(model, method="exact", draws=20, progress=False), tmp_path / "fit.nc")
    predictive = bf.forecast(bf.load(tmp_path / "fit.nc"), draws=100)
    assert list(predictive.assets) == [*range(40), "market"]
    assert np.linalg.eigvalsh(predictive.cov)[0] > 0


def test_factors_that_are_not_traded_stay_out_of_the_forecast():
    assert bf.forecast(exact(traded=False, mispricing_sd=np.inf)).assets.equals(TOTAL.columns)


@pytest.mark.slow
@pytest.mark.parametrize("sd", [0, 0.01])
def test_premia_of_factors_that_are_not_traded_are_recovered(sd):
    rng = np.random.default_rng(1)
    factor, beta = 3 + rng.normal(0, 1, 600), np.linspace(-0.02, 0.04, 8)
    returns = 0.002 + np.outer(factor - 3 + 0.2, beta) + rng.normal(0, 0.01, (600, 8))
    options = {"risk_free": 0, "periods_per_year": 12, "traded": False, "zero_beta": True}
    model = bf.models.apt(returns, factor, mispricing_sd=sd, **options)
    idata = bf.fit(model, random_seed=1, progress=False)
    assert bf.verdict(idata).status == "good"
    for name, truth, most_sd in (("premium", 0.2, 0.06), ("zero_beta", 0.002, 0.0006)):
        draws = idata.posterior[name]
        assert abs(draws.mean() - truth) < 4 * draws.std() < 4 * most_sd
    assert bf.evaluation.performance(idata).table.loc["alpha", "mean"].abs().max() <= 3 * sd + 1e-12
    assert len(bf.forecast(idata).assets) == 8


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"risk_free": None}, "needs risk_free"),
        ({"mispricing_sd": 2}, "annual decimal"),
        ({"mispricing_sd": np.nan}, "annual decimal"),
        ({"kind": "log"}, "simple returns"),
        ({"zero_beta": True}, "traded=False"),
        ({"factors": ALL}, "'RF' hardly ever loses"),
        ({"factors": FACTORS * 100}, "percent"),
        ({"returns": TOTAL * 100, "risk_free": RF * 100, "unit": "percent"}, "both in percent"),
        ({"factors": FACTORS.assign(both=FACTORS.sum(axis=1))}, "'both' are collinear"),
        ({"returns": TOTAL.assign(fund=FACTORS["Mkt-RF"] + RF)}, "'fund' is only a mix"),
        ({"returns": TOTAL.assign(HML=TOTAL.sum(axis=1) / 4)}, "both an asset and a factor"),
        ({"returns": TOTAL.iloc[:, :2], "traded": False}, "more than 2 assets"),
        ({"returns": TOTAL[-5:]}, "at least 6 dates"),
        ({"returns": TOTAL.assign(new=ALL["SMB"][-5:])}, "'new' has under 6 dates"),
        ({"priors": {"alpha": 0}, "mispricing_sd": 0.01}, "replaces the mispricing prior"),
        ({"expected_alpha": pd.Series({"Gold": 0.01})}, "unknown name 'Gold'"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(bf.InputError, match=message):
        bf.models.apt(**{"returns": TOTAL, "factors": FACTORS, "risk_free": RF} | changes)


@pytest.mark.parametrize("traded", [True, False])
def test_a_gap_is_integrated_out_of_the_likelihood(traded):
    options = {"returns": with_late_starters(), "traded": traded, "mispricing_sd": np.inf}
    fit = as_fitted(idata := exact(8, **options))
    draw = {k: v.to_numpy()[0, 0] for k, v in idata.posterior.items()}
    mu, cov, rows = draw.pop("mu"), draw.pop("cov"), fit.returns.to_numpy()

    def marginal(rows, mu, cov):
        return [
            stats.multivariate_normal(mu[seen], cov[np.ix_(seen, seen)]).logpdf(row[seen])
            for row, seen in zip(rows, ~np.isnan(rows), strict=True)
        ]

    expected = marginal(rows, mu, cov)
    assert len(expected) == 120
    np.testing.assert_allclose(fit.family.ability("log_likelihood")(fit, None)[0], expected)
    if not traded:
        expected = marginal(
            rows - FACTORS.values @ draw["beta"], draw["alpha"], draw["residual_cov"]
        )
    model = bf.models.apt(factors=FACTORS, risk_free=RF, **options)
    np.testing.assert_allclose(log_density(model, "returns", **draw), expected, rtol=1e-9)


@pytest.mark.parametrize("sd", [0, 0.02])
def test_evidence_with_late_starters_is_a_ratio_of_matrix_t_densities(sd):
    fit = as_fitted(exact(8, with_late_starters(), mispricing_sd=sd, expected_alpha=0.03))
    belief = fit.family.ability("belief")(fit)
    prior, Y, expected = belief.prior, fit.returns.to_numpy()[:, :4] - 0.03 / 12, 0.0
    # Given the factors, any assets are matrix t on their shared dates, and each newcomer adds the
    # density of its dates with it over that of the same dates without it.
    X = belief.sample.design * [bool(sd), 1, 1]
    order = [1, 3, 2, 0]
    for first, count, sign in [(0, 2, 1), (40, 3, 1), (40, 2, -1), (90, 4, 1), (90, 3, -1)]:
        assets = order[:count]
        rows = np.eye(120 - first) + X[first:] @ np.linalg.solve(prior.precision, X[first:].T)
        law = stats.matrix_t(None, rows, prior.scale[np.ix_(assets, assets)], prior.df - 3)
        expected += sign * law.logpdf(Y[first:, assets])
    expected += belief.factor_prior.log_evidence(np.ones((120, 1)), FACTORS.to_numpy())
    assert belief.log_evidence() == pytest.approx(expected, abs=1e-6)


def test_with_no_belief_late_starters_follow_stambaugh():
    late = with_late_starters()
    found = bf.forecast(exact(8, late, mispricing_sd=np.inf, priors=bf.priors.Diffuse()), draws=2)
    mean = EXCESS.join(FACTORS).mean()
    for young, longer in (("Manuf", ["Durbl", "Enrgy"]), ("NoDur", ["Durbl", "Enrgy", "Manuf"])):
        X = EXCESS[longer].join(FACTORS)[late[young].notna()]
        B = np.linalg.lstsq(np.c_[np.ones(len(X)), X], EXCESS[young][X.index])[0]
        mean[young] = B[0] + mean[X.columns] @ B[1:]
    np.testing.assert_allclose(found.mean, mean)
    # The long histories' residual covariance is IW(T - K - 1 - 2 short ones, S).
    X, long = np.c_[np.ones(120), FACTORS], EXCESS[["Durbl", "Enrgy"]].to_numpy()
    residuals = long - X @ np.linalg.lstsq(X, long)[0]
    idata = exact(5000, late, mispricing_sd=np.inf, priors=bf.priors.Diffuse())
    drawn = idata.posterior["residual_cov"].to_numpy()[..., 1::2, 1::2]
    assert_mean(drawn, stats.invwishart(120 - 3 - 2, residuals.T @ residuals).mean())


def test_scattered_gaps_cost_only_their_own_dates():
    returns = with_late_starters()
    returns.iloc[100, 1] = np.nan
    idata = exact(returns=returns)
    assert as_fitted(idata).returns.count().tolist() == [30, 118, 80, *[120] * 3]
    assert bf.verdict(idata).status == "good"
    assert_mean(idata.posterior["mu"], bf.forecast(idata, draws=100).mean)
    with pytest.warns(bf.DataWarning, match="marginal likelihood leaves out 2 of 120"):
        evidence = bf.log_evidence(idata)
    nested = returns.drop(returns.index[100:102]).reset_index(drop=True)
    others = {"factors": FACTORS, "risk_free": RF}
    others = {key: x.drop(x.index[100:102]).reset_index(drop=True) for key, x in others.items()}
    model = bf.models.apt(nested, **others, periods_per_year=12)
    assert evidence == pytest.approx(bf.log_evidence(bf.fit(model, draws=8, progress=False)))
    with pytest.warns(bf.DataWarning, match="Left out 92 of 120"):
        assert bf.evaluation.grs(returns, FACTORS, risk_free=RF).df == (4, 22)


def test_one_wild_asset_leaves_the_other_alphas_alone():
    wild = EXCESS.assign(wild=np.random.default_rng(0).normal(0, 0.77 / 12**0.5, 120))
    calm = EXCESS.assign(calm=np.random.default_rng(0).normal(0, 0.2 / 12**0.5, 120))

    def alphas(returns):
        mean = bf.forecast(exact(8, returns, risk_free=0), draws=2).mean
        return mean - bf.forecast(exact(8, returns, risk_free=0, mispricing_sd=0), draws=2).mean

    np.testing.assert_allclose(alphas(wild)[:4], alphas(calm)[:4], rtol=0.02)
    every = bf.datasets.industries()[-120:].sub(RF, axis=0)
    np.testing.assert_allclose(alphas(every.join(wild.wild))[:12], alphas(every)[:12], rtol=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("gaps", [0, 0.05])
def test_nuts_agrees_with_exact_draws_for_late_starters(gaps):
    returns = with_late_starters().mask(np.random.default_rng(0).random(TOTAL.shape) < gaps)
    options = {"returns": returns, "expected_alpha": {"NoDur": 0.03}}
    model = bf.models.apt(factors=FACTORS, risk_free=RF, **options)
    sampled, drawn = bf.fit(model, method="nuts", random_seed=1, progress=False), exact(**options)
    for name in ("alpha", "beta", "residual_cov", "mu", "cov"):
        assert_same_mean(sampled.posterior[name], drawn.posterior[name])


def test_fixing_a_computed_variable_is_refused():
    model = pm.do(bf.models.apt(TOTAL, FACTORS, risk_free=RF), {"mu": np.zeros(6)})
    draw = exact(8).posterior.isel(chain=[0]).to_dataset().drop_vars("mu")
    with pytest.raises(bf.InputError, match="fixed values only to 'alpha'"):
        bf.forecast(xr.DataTree.from_dict({"posterior": draw}), model=model, force=True)


def test_rival_models_of_numbered_assets_are_averaged():
    def weights(returns):
        options = {"risk_free": RF, "expected_alpha": {returns.columns[0]: 0.01}}
        models = {n: bf.models.apt(returns, FACTORS.iloc[:, :n], **options) for n in (1, 2)}
        fits = {n: bf.fit(m, method="exact", draws=8, progress=False) for n, m in models.items()}
        pooled = bf.average(fits)
        assert set(bf.forecast(pooled, draws=10).assets) == {*returns, *FACTORS}
        return pooled.weights

    np.testing.assert_allclose(weights(TOTAL.set_axis([14, 13, 12, 11], axis=1)), weights(TOTAL))
