import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pytensor.compile import Mode
from scipy import stats

import bayesfin as bf
from bayesfin.inference.trace import as_fitted
from bayesfin.models.parts.moments import MomentsPrior
from bayesfin.priors import Conjugate, Diffuse, Jorion, Presample, Semiconjugate
from tests.helpers import assert_mean, assert_same_mean, jittered_point, log_density, uncompiled

RETURNS = bf.datasets.industries()
SHORT = RETURNS.iloc[-16:, :4]
STATED = Conjugate(mean=0.004, tau=5, df=9, scale=0.008)


def fit(model, method="exact", **options):
    return bf.fit(model, method=method, random_seed=1, progress=False, **options)


def prior_of(model):
    parts = [model[f"prior_{key}"].get_value() for key in ("mean", "precision", "df", "scale")]
    return parts[0][0], parts[1].item(), parts[2].item(), parts[3]


def observed(model):
    """The returns that the model keeps, which lack the one after each gap."""
    return model["observed_returns"].get_value()


def textbook(Y, model):
    """The predictive mean and covariance."""
    (eta, tau, v, P), (T, N), m = prior_of(model), Y.shape, Y.mean().to_numpy()
    S = (T - 1) * Y.cov().to_numpy()
    if not tau:
        return m, (1 + 1 / T) * S / (T - N - 2)
    inner = P + S + T * tau / (T + tau) * np.outer(eta - m, eta - m)
    return (tau * eta + T * m) / (T + tau), (T + tau + 1) / ((T + tau) * (v + T - N - 1)) * inner


def assert_predictive(idata, mean, cov):
    mu = idata.posterior["mu"].to_numpy()
    assert_mean(mu, mean)
    assert_mean(idata.posterior["cov"] + (mu - mean)[..., None] * (mu - mean)[..., None, :], cov)


def staggered(dates=40):
    Y = RETURNS.iloc[-dates:, :4].copy()
    Y.iloc[:22, 0] = Y.iloc[:10, 2] = np.nan
    return Y


def scattered():
    return staggered().mask(np.random.default_rng(0).random((40, 4)) < 0.08).dropna(how="all")


@pytest.mark.parametrize(
    ("priors", "method"),
    [
        *((priors, "exact") for priors in (STATED, Diffuse(), Jorion())),
        pytest.param(STATED, "nuts", marks=pytest.mark.slow),
        pytest.param(Diffuse(), "nuts", marks=pytest.mark.slow),
        pytest.param(Jorion(), "nuts", marks=pytest.mark.slow),
    ],
)
def test_draws_match_the_closed_form_on_a_short_sample(priors, method):
    model = bf.models.mean_covariance(SHORT, priors=priors)
    idata, (mean, cov) = fit(model, method), textbook(SHORT, model)
    assert_predictive(idata, mean, cov)
    predictive = bf.forecast(idata, draws=4000, random_seed=1)
    if method == "exact":
        np.testing.assert_allclose(predictive.mean, mean, rtol=1e-10)
        np.testing.assert_allclose(predictive.cov, cov, rtol=1e-10)
    else:
        assert_predictive(idata, predictive.mean.to_numpy(), predictive.cov.to_numpy())


def test_the_diffuse_predictive_is_student_t():
    idata = fit(bf.models.mean_covariance(SHORT, priors=Diffuse()), draws=5000)
    draws, (T, N), x = bf.forecast(idata, random_seed=1).draws.iloc[:, 0], SHORT.shape, SHORT.NoDur
    law = stats.t(T - N, x.mean(), np.sqrt((1 + 1 / T) * (T - 1) * x.var() / (T - N)))
    assert stats.kstest(draws, law.cdf).pvalue > 1e-4


@pytest.mark.parametrize("errors", ["normal", "t"])
@pytest.mark.parametrize("half_life", [None, 20])
@pytest.mark.parametrize("Y", [SHORT, scattered()], ids=["whole", "gaps"])
def test_the_likelihood_equals_scipys(Y, half_life, errors):
    model = bf.models.mean_covariance(Y, errors, half_life)
    mu, cov = RETURNS.iloc[:, :4].mean().to_numpy(), RETURNS.iloc[:, :4].cov().to_numpy()
    values, expected = {"mu": mu, "cov": cov} | ({"nu": 5} if errors == "t" else {}), []
    for row in observed(model):
        seen = ~np.isnan(row)
        part = mu[seen], cov[np.ix_(seen, seen)]
        law = stats.multivariate_normal(*part)
        if errors == "t":
            law = stats.multivariate_t(part[0], part[1] * 3 / 5, df=5)
        expected.append(law.logpdf(row[seen]))
    ages = len(Y) - 1 - Y.index.get_indexer(list(model.coords["date"]))
    expected = expected * 0.5 ** (ages / (half_life or np.inf))
    np.testing.assert_allclose(log_density(model, "returns", **values), expected, rtol=1e-10)
    assert log_density(model, "returns", total=True, **values) == pytest.approx(sum(expected))


def test_the_sampled_density_is_scipys_times_the_jacobian():
    model = bf.models.mean_covariance(SHORT, priors=STATED)
    point = jittered_point(model)
    both = uncompiled(
        model, [model.logp(), *model.replace_rvs_by_values([model["mu"], model["cov"]])]
    )
    (first, second), free = point, np.concatenate(list(point.values()))

    def constrained(x):
        _, mu, cov = both({first: x[:10], second: x[10:]})
        return np.r_[mu, cov[np.tril_indices(4)]]

    jacobian = [(constrained(free + h) - constrained(free - h)) / 2e-5 for h in 1e-5 * np.eye(14)]
    logp, mu, cov = both(point)
    expected = (
        stats.invwishart(9, 0.008 * np.eye(4)).logpdf(cov)
        + stats.multivariate_normal(np.full(4, 0.004), cov / 5).logpdf(mu)
        + stats.multivariate_normal(mu, cov).logpdf(SHORT).sum()
    )
    assert logp == pytest.approx(expected + np.linalg.slogdet(jacobian)[1], abs=1e-6)


def default_laws(model):
    mean, spread, df, scale = (
        model[f"prior_{key}"].get_value() for key in ("mean", "mean_cov", "df", "scale")
    )
    return stats.multivariate_normal(mean[0], spread), stats.invwishart(df.item(), scale)


def test_the_defaults_moments_and_evidence_equal_averages_over_scipys_prior():
    Y = SHORT.iloc[:, :3]
    model = bf.models.mean_covariance(Y, risk_free=0)
    (of_mu, of_cov), cov = default_laws(model), Y.cov().to_numpy()
    assert log_density(model, "mu", mu=Y.mean()) == pytest.approx(of_mu.logpdf(Y.mean()))
    assert log_density(model, "cov", cov=cov) == pytest.approx(of_cov.logpdf(cov))
    rng = np.random.default_rng(0)
    mu, cov = of_mu.rvs(200_000, rng), of_cov.rvs(200_000, rng)
    E = Y.to_numpy() - mu[:, None]
    logs = -np.sum(E @ np.linalg.inv(cov) * E, axis=(1, 2)) / 2
    logs -= len(Y) / 2 * np.linalg.slogdet(2 * np.pi * cov)[1]
    idata = fit(model, draws=5000)
    ratios, predictive = np.exp(logs - bf.log_evidence(idata)), bf.forecast(idata, draws=100)
    mean, cov_ahead = predictive.mean.to_numpy(), predictive.cov.to_numpy()
    assert_mean(ratios[None], 1)
    assert_mean((ratios[:, None] * (mu - mean))[None], 0)
    whole = cov + (mu - mean)[:, None] * (mu - mean)[..., None]
    assert_mean((ratios[:, None, None] * (whole - cov_ahead))[None], 0)
    assert_predictive(idata, mean, cov_ahead)
    assert_predictive(fit(model, "nuts"), mean, cov_ahead)


def test_the_prior_of_late_starters_is_a_chain_of_scipys_regressions():
    model = bf.models.mean_covariance(staggered())
    cohort, df, scale, slopes, precision = (
        model[f"prior_{key}"].get_value()
        for key in ("cohort", "df", "scale", "slopes", "slope_precision")
    )
    assert cohort.tolist() == [2, 0, 1, 0]
    cov = RETURNS.iloc[:, :4].cov().to_numpy()
    long = np.ix_([1, 3], [1, 3])
    expected = stats.invwishart(df[0], scale[long]).logpdf(cov[long])
    for link, own, old in ((1, 2, [1, 3]), (2, 0, [1, 3, 2])):
        b = np.linalg.solve(cov[np.ix_(old, old)], cov[old, own])
        rest = cov[own, own] - b @ cov[old, own]
        expected += stats.invwishart(df[link], scale[own, own]).logpdf(rest)
        expected += stats.norm.logpdf(
            b, slopes[own, old], (rest / precision[own, old]) ** 0.5
        ).sum()
        expected -= np.linalg.slogdet(cov[np.ix_(old, old)])[1]  # the Jacobian
    assert log_density(model, "cov", cov=cov) == pytest.approx(expected)
    drawn = pm.draw(model["cov"], 300, random_seed=1, mode=Mode("py", None))
    assert_mean(drawn[None][:, :, 1::2, 1::2], scale[long] / (df[0] - 3))
    b = np.linalg.solve(drawn[:, 1::2, 1::2], drawn[:, 1::2, 2:3])[..., 0]
    rest = drawn[:, 2, 2] - np.vecdot(b, drawn[:, 1::2, 2])
    assert_mean(scale[2, 2] / rest[None], df[1])
    assert_mean(((b - slopes[2, 1::2]) ** 2 * precision[2, 1::2] / rest[:, None])[None], 1)


def test_stambaughs_results_under_a_diffuse_prior():
    Y = RETURNS.iloc[-60:, :3].copy()
    Y.iloc[:40, 0] = np.nan
    long, common = Y.iloc[:, 1:], Y.dropna()
    idata = fit(bf.models.mean_covariance(Y, priors=Diffuse()), draws=5000)
    assert_mean(idata.posterior["cov"][..., 1:, 1:], 59 * long.cov() / ((60 - 1 - 1) - 2 - 1))
    slopes = np.linalg.solve(common.cov().iloc[1:, 1:], common.cov().iloc[1:, 0])
    moved = common.iloc[:, 0].mean() + slopes @ (long.mean() - common.iloc[:, 1:].mean())
    np.testing.assert_allclose(bf.forecast(idata).mean, [moved, *long.mean()], rtol=1e-10)


@pytest.mark.parametrize("priors", [STATED, Diffuse(), Jorion()])
@pytest.mark.parametrize(
    ("Y", "half_life"), [(staggered(), None), (staggered(), 60), (scattered(), None)]
)
def test_exact_draws_of_unequal_histories_follow_the_models_density(priors, Y, half_life):
    """Under the right posterior the score has mean zero, and each x times its score mean -1."""
    model = bf.models.mean_covariance(Y, half_life=half_life, priors=priors)
    idata, (eta, tau, v, P) = fit(model, draws=5000), prior_of(model)
    mu, cov = (idata.posterior[name].to_numpy() for name in ("mu", "cov"))
    inverse, gap = np.linalg.inv(cov), (mu - eta)[..., None]
    by_mu = -tau * inverse @ gap
    by_cov = inverse @ (P + tau * gap @ gap.mT) @ inverse - (v + 5 + bool(tau)) * inverse
    for age, row in enumerate(observed(model)[::-1]):
        seen, weight = np.flatnonzero(~np.isnan(row)), 0.5 ** (age / (half_life or np.inf))
        block = (..., *np.ix_(seen, seen))
        pull = (own := np.linalg.inv(cov[block])) @ (row - mu)[..., seen, None]
        by_mu[..., seen, :] += weight * pull
        by_cov[block] += weight * (pull @ pull.mT - own)
    assert_mean(by_mu, 0)
    assert_mean(by_mu[..., 0] * mu, -1)
    assert_mean(by_cov @ cov, -5 * np.eye(4))
    predictive = bf.forecast(idata, draws=100)
    assert_predictive(idata, predictive.mean.to_numpy(), predictive.cov.to_numpy())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("Y", "half_life"), [(staggered(), None), (staggered(), 30), (scattered(), None)]
)
def test_nuts_agrees_with_exact_draws_of_unequal_histories(Y, half_life):
    model = bf.models.mean_covariance(Y, half_life=half_life, risk_free=0)
    sampled, exact = fit(model, "nuts"), fit(model)
    assert bf.verdict(sampled).status == bf.verdict(exact).status == "good"
    for name in ("mu", "cov"):
        assert_same_mean(sampled.posterior[name], exact.posterior[name])
        assert_same_mean(sampled.posterior[name] ** 2, exact.posterior[name] ** 2)


@pytest.mark.parametrize("Y", [staggered(), scattered()], ids=["late", "scattered"])
def test_gibbs_draws_of_the_default_follow_the_score_of_the_means(Y):
    model = bf.models.mean_covariance(Y, risk_free=0)
    idata, spread = fit(model), model["prior_mean_cov"].get_value()
    assert bf.verdict(idata).status == "good"
    mu, cov = (idata.posterior[name].to_numpy() for name in ("mu", "cov"))
    score = (model["prior_mean"].get_value() - mu) @ np.linalg.inv(spread)
    for row in observed(model):
        seen = np.flatnonzero(~np.isnan(row))
        score[..., seen] += np.matvec(
            np.linalg.inv(cov[..., seen, :][..., seen]), (row - mu)[..., seen]
        )
    assert_mean(score, 0)
    assert_mean(score * (mu - mu.mean(axis=(0, 1))), -1)
    predictive = bf.forecast(idata, draws=100)
    assert_predictive(idata, predictive.mean.to_numpy(), predictive.cov.to_numpy())


def test_the_defaults_evidence_of_unequal_histories_is_an_average_over_the_means_prior():
    model = bf.models.mean_covariance(staggered(), risk_free=0)
    prior = MomentsPrior.of(as_fitted(idata := fit(model, draws=250)))
    means = stats.multivariate_normal(prior.means.mean, prior.means.cov).rvs(1000, 0)
    logs = np.array([prior.chain.log_evidence(prior.Y[:, :0], prior.Y - mu) for mu in means])
    assert_mean(np.exp(logs - bf.log_evidence(idata))[None], 1)


@pytest.mark.slow
def test_scattered_gaps_go_from_fit_to_forecast(tmp_path):
    decimal, percent = (
        fit(bf.models.mean_covariance(scattered() * k, unit=unit), "nuts", log_likelihood=True)
        for k, unit in ((1, "decimal"), (100, "percent"))
    )
    assert bf.verdict(decimal).status == "good"
    assert_same_mean(decimal.log_likelihood["returns"], percent.log_likelihood["returns"])
    bf.save(decimal, tmp_path / "fit.nc")
    assert np.isfinite(bf.forecast(bf.load(tmp_path / "fit.nc")).mean).all()


def test_the_evidence_of_unequal_histories_is_the_average_likelihood():
    Y = RETURNS.iloc[-6:, :2].copy()
    Y.iloc[:3, 0] = np.nan
    prior = Conjugate(mean=0.01, tau=3, df=10, scale=0.01)
    rng, size = np.random.default_rng(0), 200_000
    cov = stats.invwishart(10, 0.01 * np.eye(2)).rvs(size, rng)
    mu = 0.01 + (np.linalg.cholesky(cov / 3) @ rng.standard_normal((size, 2, 1)))[..., 0]
    logs = stats.norm.logpdf(Y.iloc[:3, 1:], mu[:, 1], cov[:, 1, 1] ** 0.5).sum(axis=0)
    E = Y.to_numpy()[3:] - mu[:, None]
    logs -= np.sum(E @ np.linalg.inv(cov) * E, axis=(1, 2)) / 2
    logs -= 1.5 * np.linalg.slogdet(2 * np.pi * cov)[1]
    found = bf.log_evidence(fit(bf.models.mean_covariance(Y, priors=prior)))
    assert_mean(np.exp(logs - found)[None], 1)


def test_the_default_uses_the_dates_that_only_some_assets_have():
    Y = staggered()
    higher = Y.copy()
    higher.iloc[:10, 1] += 0.1
    before, after = (bf.forecast(fit(bf.models.mean_covariance(y))).mean for y in (Y, higher))
    assert after.iloc[1] > before.iloc[1] + 0.005


def test_an_empty_date_counts_for_nothing():
    holed = SHORT.copy()
    holed.iloc[5] = np.nan
    without = SHORT.drop(SHORT.index[5:7])  # the return after a gap may span it
    ours, theirs = (
        bf.forecast(fit(bf.models.mean_covariance(y, periods_per_year=12)))
        for y in (holed, without.reset_index(drop=True))
    )
    pd.testing.assert_frame_equal(ours.cov, theirs.cov)


def test_many_assets_get_fewer_exact_draws_by_default():
    rng = np.random.default_rng(0)
    Y = 0.04 * rng.standard_normal((60, 1)) + 0.05 * rng.standard_normal((60, 120))
    idata = bf.fit(bf.models.mean_covariance(Y), progress=False)
    assert 39e6 < idata.posterior["cov"].size < 40e6
    assert np.linalg.eigvalsh(bf.forecast(idata, draws=1000).cov)[0] > 0.05**2 / 4
    with pytest.raises(bf.InputError, match=r"123 dates for 120 series.*got 60"):
        bf.models.mean_covariance(Y, priors=Diffuse())


def test_jorions_weight():
    (T, N), m = SHORT.shape, SHORT.mean()
    inverse = np.linalg.inv(SHORT.cov() * (T - 1) / (T - N - 2))
    common = (inverse @ m).sum() / inverse.sum()
    weight = (N + 2) / (N + 2 + T * (m - common) @ inverse @ (m - common))
    found = bf.forecast(fit(bf.models.mean_covariance(SHORT, priors=Jorion()))).mean
    np.testing.assert_allclose(found, m + weight * (common - m), rtol=1e-10)


def test_a_half_life_gives_pandas_weighted_moments():
    Y = RETURNS.iloc[-200:, :3]
    predictive = bf.forecast(fit(bf.models.mean_covariance(Y, half_life=24, priors=Diffuse())))
    T, weighted = np.sum(0.5 ** (np.arange(200) / 24)), Y.ewm(halflife=24)
    np.testing.assert_allclose(predictive.mean, weighted.mean().iloc[-1], rtol=1e-10)
    expected = (1 + 1 / T) * T * weighted.cov(bias=True).iloc[-3:] / (T - 5)
    np.testing.assert_allclose(predictive.cov, expected, rtol=1e-10)


def test_a_chosen_half_life_is_short_only_where_the_past_misleads():
    steady = 0.01 * np.random.default_rng(0).standard_normal((600, 4))
    shifting = steady * np.repeat([1, 4, 1, 4], 150)[:, None]
    long, short = (
        bf.models.mean_covariance(Y, half_life="auto")["half_life"].get_value()
        for Y in (steady, shifting)
    )
    assert short < 75 < long


def test_a_presample_at_full_weight_is_more_data():
    Y = RETURNS.iloc[-60:, :3]
    prior = Presample(Y.iloc[:30, ::-1])
    split = bf.forecast(fit(bf.models.mean_covariance(Y[30:], priors=prior)))
    whole = bf.forecast(fit(bf.models.mean_covariance(Y, priors=Diffuse())))
    pd.testing.assert_frame_equal(split.cov, whole.cov, rtol=1e-9, atol=0)


@pytest.mark.parametrize("kind", ["simple", "log"])
def test_closed_form_moments_over_a_horizon_agree_with_the_paths(kind):
    model = bf.models.mean_covariance(
        staggered() * 100, priors=Diffuse(), unit="percent", kind=kind
    )
    idata = fit(model, draws=5000)
    predictive = bf.forecast(idata, 3, random_seed=1)
    assert_mean(predictive.draws.to_numpy()[None], predictive.mean)
    squares = (predictive.draws - predictive.mean).to_numpy()[None] ** 2
    assert_mean(squares, np.diag(predictive.cov))
    plugged = bf.forecast(idata, 3, parameter_uncertainty=False)
    assert (np.diag(plugged.cov) < np.diag(predictive.cov) * 0.97).all()


def test_semiconjugate_means_do_not_depend_on_the_covariance():
    model = bf.models.mean_covariance(SHORT, priors=Semiconjugate(0.01, 0.002))
    found = log_density(model, "mu", mu=SHORT.mean()).sum()
    assert found == pytest.approx(stats.norm.logpdf(SHORT.mean(), 0.01, 0.002).sum())


@pytest.mark.parametrize(
    ("Y", "options", "message"),
    [
        (SHORT, {"half_life": 0}, "positive number"),
        (SHORT, {"half_life": "soon"}, "positive number"),
        (SHORT, {"half_life": 1}, "after weighting.*raise half_life"),
        (SHORT, {"half_life": 4, "priors": Diffuse()}, "7 dates.*after weighting"),
        (SHORT, {"half_life": "auto"}, "at least 24 dates"),
        (
            SHORT.mask(np.equal.outer(np.arange(16) // 8, range(4))),
            {},
            "'NoDur'.*'Durbl'.*in common",
        ),
        (staggered(24), {}, "got 2 for 'NoDur'"),
        (staggered(27), {"priors": Diffuse()}, "got 5 with no gap"),
        (SHORT.assign(mix=SHORT.iloc[:, :2].sum(axis=1)), {"priors": Diffuse()}, "'Durbl', 'mix'"),
        (SHORT, {"priors": bf.priors.GPrior()}, "slopes"),
        (SHORT.NoDur, {"priors": Jorion()}, "two or more"),
        (SHORT, {"priors": Presample(RETURNS.iloc[-40:, :4])}, "both have 2015-12-31"),
        (SHORT, {"priors": Presample(100 * RETURNS.iloc[:40, :4])}, "same unit"),
        (SHORT, {"priors": Presample(RETURNS.iloc[:40, :4]), "risk_free": 0.02}, "excess=True"),
    ],
)
def test_refusals(Y, options, message):
    with pytest.raises(bf.InputError, match=message):
        bf.models.mean_covariance(Y, **options)


def test_what_gaps_and_weights_rule_out():
    with pytest.raises(bf.InputError, match="scattered gaps"):
        bf.log_evidence(fit(bf.models.mean_covariance(scattered()), draws=50))
    weighted = bf.models.mean_covariance(SHORT, half_life=12)
    with pytest.raises(bf.InputError, match="half_life"):
        fit(weighted, log_likelihood=True)
    with pytest.raises(bf.InputError, match="half_life"):
        bf.log_evidence(fit(weighted))


def test_a_model_with_gaps_can_be_edited():
    model = pm.do(bf.models.mean_covariance(scattered()), {"mu": np.zeros(4)})
    assert np.isfinite(uncompiled(model, [model.logp()])(jittered_point(model))[0])
