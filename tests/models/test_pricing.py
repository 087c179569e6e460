import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesfin as bf
from bayesfin.inference.trace import as_fitted
from tests.helpers import assert_mean, assert_same_mean, log_density

ALL = bf.datasets.factors()[-120:]
RF, FACTORS = ALL["RF"], ALL[["Mkt-RF", "HML"]]
TOTAL = bf.datasets.industries().iloc[-120:, :4]
EXCESS = TOTAL.sub(RF, axis=0)


def exact(draws=None, returns=TOTAL, **options):
    model = bf.models.apt(returns, FACTORS, **{"risk_free": RF} | options)
    return bf.fit(model, method="exact", draws=draws, random_seed=1, progress=False)


@pytest.mark.parametrize("sd", [0, 0.01, 0.05, np.inf])
def test_alphas_shrink_by_the_stated_fraction(sd):
    X, f = np.column_stack([np.ones(120), FACTORS]), FACTORS.mean().to_numpy()
    B, squares, *_ = np.linalg.lstsq(X, EXCESS)
    q = (1 + f @ np.linalg.solve(FACTORS.cov(ddof=0), f)) / 120
    kept = 1 / (1 + squares.mean() / 117 / (sd / 12) ** 2 * q) if sd else 0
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


@pytest.mark.parametrize("sd", [0, 0.02, np.inf])
def test_closed_form_moments_equal_those_of_the_draws(sd):
    idata = exact(5000, TOTAL[-20:], mispricing_sd=sd)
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
        ({"priors": {"alpha": 0}, "mispricing_sd": 0.01}, "replaces the mispricing prior"),
        ({"expected_alpha": pd.Series({"Gold": 0.01})}, "unknown name 'Gold'"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(bf.InputError, match=message):
        bf.models.apt(**{"returns": TOTAL, "factors": FACTORS, "risk_free": RF} | changes)
