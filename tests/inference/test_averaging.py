import numpy as np
import pandas as pd
import pytest
from scipy import special

import bayesfin as bf
from tests.helpers import assert_mean

FACTORS, RETURNS = bf.datasets.factors()[-120:], bf.datasets.industries().iloc[-120:, :3]


def exact(model):
    return bf.fit(model, method="exact", random_seed=1, progress=False)


def believing(mean, returns=RETURNS, **options):
    prior = bf.priors.Conjugate(mean=mean, tau=100)
    return exact(bf.models.mean_covariance(returns, priors=prior, **options))


def test_weights_are_posterior_probabilities():
    fits = {"low": believing(0.0), "high": believing(0.01)}
    logs = [bf.log_evidence(idata) for idata in fits.values()] + np.log([0.8, 0.2])
    found = bf.average(fits, prior={"high": 0.2, "low": 0.8})
    np.testing.assert_allclose(found.weights, special.softmax(logs))
    assert "log evidence" in repr(found)


def test_the_forecast_is_the_mixture_whatever_the_order_of_assets():
    fits = {"low": believing(-0.05), "high": believing(0.05, RETURNS.iloc[:, ::-1])}
    mixed = bf.forecast(bf.average(fits, {"low": 0.3, "high": 0.7}), random_seed=1)
    low, high = (bf.forecast(idata) for idata in fits.values())
    names, gap = RETURNS.columns, (high.mean - low.mean)[RETURNS.columns]
    np.testing.assert_allclose(mixed.mean, low.mean + 0.7 * gap)
    expected = 0.3 * low.cov + 0.7 * high.cov.loc[names, names] + 0.21 * np.outer(gap, gap)
    np.testing.assert_allclose(mixed.cov, expected)
    assert_mean((mixed.draws - mixed.mean).to_numpy()[None] ** 2, np.diag(expected))
    np.testing.assert_array_equal(mixed.paths[:, 0], mixed.draws)
    variances = np.diagonal(mixed.conditional.cov, axis1=1, axis2=2)
    assert_mean(
        (variances + (mixed.conditional.mean - mixed.mean.to_numpy()) ** 2)[None], np.diag(expected)
    )


@pytest.mark.parametrize(("premium", "winner"), [(0.0, "one"), (0.01, "two")])
def test_rival_pricing_models_are_judged_on_all_their_factors(premium, winner):
    rng = np.random.default_rng(0)
    factors = pd.DataFrame(rng.normal([0.006, premium], 0.03, (2400, 2)), columns=["m", "v"])
    returns = pd.DataFrame(factors.to_numpy() @ rng.uniform(0, 1, (2, 3)), columns=list("abc"))
    returns += rng.normal(0, 0.02, returns.shape)
    options = {"risk_free": 0, "periods_per_year": 12, "mispricing_sd": 0}
    rivals = {"one": ["m"], "two": ["m", "v"]}
    pooled = bf.average(
        {k: exact(bf.models.apt(returns, factors[f], **options)) for k, f in rivals.items()}
    )
    assert pooled.weights.idxmax() == winner
    assert set(bf.forecast(pooled).assets) == set("abcmv")
    # Test assets drop out of the comparison (Barillas and Shanken 2017).
    fewer = {
        k: exact(bf.models.apt(returns["a"], factors[f], **options)) for k, f in rivals.items()
    }
    odds = [x.log_evidence.diff().iloc[1] for x in (pooled, bf.average(fewer))]
    assert odds[0] == pytest.approx(odds[1], rel=0.01, abs=0.01)


def test_each_regression_gets_its_own_regressors():
    fits = {f: exact(bf.models.regression(RETURNS["Durbl"], FACTORS[[f]])) for f in ("SMB", "HML")}
    x = {"SMB": 0.01, "HML": -0.02}
    found = bf.forecast(bf.average(fits, {"SMB": 0.5, "HML": 0.5}), exog=x).mean
    each = [bf.forecast(idata, exog={f: x[f]}).mean for f, idata in fits.items()]
    np.testing.assert_allclose(found, sum(each) / 2)


def test_refusals():
    base = believing(0.0)
    for other, options, message in (
        (believing(0.0, RETURNS[1:]), {}, "different dates"),
        (believing(0.0, risk_free=0.03), {}, "different observations"),
        (believing(0.0, RETURNS.iloc[:, :2]), {}, "'Manuf'"),
        (
            exact(bf.models.mean_covariance(RETURNS, priors=bf.priors.Diffuse())),
            {},
            "pass weights=",
        ),
        (base, {"weights": {"a": 0.5, "b": 0.2}}, "sum to 1"),
        (believing(0.0, risk_free=0.03), {"weights": {"a": 0.5, "b": 0.5}}, "differ in excess"),
    ):
        with pytest.raises(bf.InputError, match=message):
            bf.forecast(bf.average({"a": base, "b": other}, **options))


def test_a_mixture_lacks_what_one_of_its_models_lacks():
    y = bf.datasets.sp500()[-100:]
    values = {"index": 1.6, "skew": 0, "scale": 0.005, "location": 0}
    fits = {
        "normal": bf.fit(bf.models.mean_covariance(y), method="exact", draws=50, random_seed=1),
        "stable": bf.at_parameters(bf.models.stable(y), values),
    }
    mixed = bf.forecast(bf.average(fits, {"normal": 0.5, "stable": 0.5}), draws=4000, random_seed=1)
    means = [bf.forecast(idata, draws=4000).mean.item() for idata in fits.values()]
    assert mixed.mean.item() == pytest.approx(np.mean(means))
    assert 0.02 < mixed.value_at_risk(0.99) < 0.06
    with pytest.raises(bf.InputError, match="variance"):
        _ = mixed.cov


@pytest.mark.parametrize("share", [0, 0.4])
def test_new_data_reaches_the_models_that_filter(share):
    early, later = RETURNS["Durbl"][:-3], RETURNS["Durbl"][-3:]
    fits = {"AR": exact(bf.models.predictive_var(early)), "still": believing(0.0, early)}
    pooled = bf.average(fits, {"AR": share, "still": 1 - share})
    found = bf.forecast(pooled, draws=100, new_data=later)
    moved = bf.forecast(fits["AR"], draws=100, new_data=later).mean
    still = bf.forecast(fits["still"], draws=100).mean
    np.testing.assert_allclose(found.mean, share * moved + (1 - share) * still)
    assert found.as_of == later.index[-1]
    with pytest.raises(bf.InputError, match="new_data has no effect"):
        bf.forecast(bf.average({"still": fits["still"]}), new_data=later)
