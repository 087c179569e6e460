from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.compile import Mode
from pytensor.gradient import verify_grad
from scipy import special, stats
from statsmodels.multivariate.factor import Factor
from statsmodels.multivariate.factor_rotation import rotate_factors

import bayesfin as bf
from bayesfin.inference.trace import as_fitted
from bayesfin.kernels.factor import factor_terms
from bayesfin.models.factor_risk.loadings import varimax
from tests.calibration.ranks import FALSE_ALARM, share_below, uniformity
from tests.helpers import (
    assert_jacobian,
    assert_mean,
    assert_same_mean,
    jittered_point,
    log_density,
    mcse,
    uncompiled,
    without_spans,
)

INDUSTRIES = bf.datasets.industries()
FACTORS = bf.datasets.factors()[["Mkt-RF", "HML"]]


def simulated(assets, dates, factors, seed=1):
    rng = np.random.default_rng(seed)
    B, sd = rng.normal(0, 0.007, (assets, factors)), rng.uniform(0.008, 0.02, assets)
    B[:, 0] += 0.012
    F = rng.standard_normal((dates, factors))
    Y = 0.001 + F @ B.T + rng.standard_normal((dates, assets)) * sd
    return pd.DataFrame(Y), B, sd, F


def with_gaps(returns):
    gappy = returns.mask(np.random.default_rng(1).random(returns.shape) < 0.02)
    gappy.iloc[: len(returns) // 3, 1] = np.nan
    return gappy


def fit(model, draws=250, **options):
    return bf.fit(model, draws=draws, random_seed=1, progress=False, **options)


def covariances(idata):
    B, sd = idata.posterior["loadings"].to_numpy(), idata.posterior["specific_sd"].to_numpy()
    return B @ B.mT + sd[..., None] ** 2 * np.eye(sd.shape[-1])


def scipy_density(Y, mean, cov):
    seen = ~np.isnan(Y)
    return [
        stats.multivariate_normal(mean[s], cov[s][:, s]).logpdf(y[s])
        for y, s in zip(Y, seen, strict=True)
    ]


def assert_covered(draws, truth):
    """Half of the true values lie in their 50% intervals, within binomial error."""
    low, high = np.quantile(draws, [0.25, 0.75], axis=(0, 1))
    assert abs(np.mean((low < truth) & (truth < high)) - 0.5) < 4.5 * 0.5 / np.size(truth) ** 0.5


def test_the_kernels_gradient_matches_finite_differences():
    rng = np.random.default_rng(1)
    gaps = np.where(rng.random((7, 4)) < 0.2, np.nan, 0)

    def terms(rows, B, variance):
        return pt.stack(factor_terms(rows + gaps, np.array([0, 0, 0, 1, 1, 0, 1]), B, variance))

    point = [rng.normal(size=(7, 4)), rng.normal(size=(2, 4, 2)), rng.uniform(1, 2, 4)]
    verify_grad(terms, point, rng=rng, mode=Mode("py", None))


@pytest.mark.parametrize(
    "returns", [INDUSTRIES[-40:], with_gaps(INDUSTRIES[-40:]), INDUSTRIES[-9:]]
)
def test_the_density_matches_scipy(returns):
    _, B, sd, _ = simulated(12, 1, 2)
    model, mu = bf.models.factor_model(returns, 2), np.linspace(0, 0.01, 12)
    expected = scipy_density(without_spans(returns).to_numpy(), mu, B @ B.T + np.diag(sd**2))
    point = {"mu": mu, "loadings": B, "specific_sd": sd}
    np.testing.assert_allclose(log_density(model, "returns", **point), expected)
    assert log_density(model, "returns", total=True, **point) == pytest.approx(sum(expected))


def test_the_transforms_have_their_stated_jacobians():
    model = bf.models.factor_model(INDUSTRIES.iloc[-60:, :6], 2, rotation="varimax")
    assert_jacobian(model, [model["mu"]])
    # The loadings lie in a subspace, whose volume counts in units of specific risk.
    B, point = model["loadings"], jittered_point(model)
    stated = model.logp(B) - model.logp(B, jacobian=False)
    function = uncompiled(model, [*model.replace_rvs_by_values([B]), stated])
    name, noise = model.rvs_to_values[B].name, model["anchor_noise"].get_value()[:, None]
    ends = [
        [function(point | {name: point[name] + sign * step})[0] / noise for sign in (1, -1)]
        for step in 1e-6 * np.eye(len(point[name]))
    ]
    J = np.array([(up - down).ravel() / 2e-6 for up, down in ends])
    assert function(point)[1] == pytest.approx(np.linalg.slogdet(J @ J.T)[1] / 2, abs=1e-5)


@pytest.mark.slow
def test_a_long_sample_agrees_with_maximum_likelihood_factor_analysis():
    Y, *_ = simulated(10, 200_000, 3)
    idata = fit(bf.models.factor_model(Y), None)
    theirs, sd = Factor(Y, 3, method="ml").fit(), Y.std(ddof=0).to_numpy()
    expected = np.real(theirs.fitted_cov) * np.outer(sd, sd)
    assert idata.posterior.sizes["factor"] == 3
    # A posterior mean is O(T^-0.5) of its own sd from the maximum, so the sample is very long.
    ours = covariances(idata)
    assert_mean(ours, expected, 0.02 * ours.std(axis=(0, 1)))
    own = idata.posterior["specific_sd"].to_numpy()
    assert_mean(own, theirs.uniqueness**0.5 * sd, 0.02 * own.std(axis=(0, 1)))


@pytest.mark.parametrize("gaps", [False, True])
def test_more_assets_than_dates_recover_the_truth(gaps):
    Y, B, sd, _ = simulated(150, 60, 3)
    idata = fit(bf.models.factor_model(with_gaps(Y) if gaps else Y), draws=400)
    assert bf.verdict(idata).status == "good"
    assert idata.posterior.sizes["factor"] == 3
    assert_covered(idata.posterior["specific_sd"], sd)
    # A fixed prior on the loadings would outvote so few dates on the size of each factor.
    found = np.linalg.svdvals(idata.posterior["loadings"].to_numpy())
    low, high = np.quantile(found, [0.001, 0.999], axis=(0, 1))
    assert np.all((low < np.linalg.svdvals(B)) & (np.linalg.svdvals(B) < high))


@pytest.mark.parametrize("rotation", [pytest.param(None, marks=pytest.mark.slow), "varimax"])
def test_chains_agree_on_the_loadings_whatever_the_order_and_unit(rotation):
    returns = INDUSTRIES[-240:]
    first = fit(bf.models.factor_model(returns, 3, rotation=rotation))
    second = fit(
        bf.models.factor_model(100 * returns.iloc[:, ::-1], 3, rotation=rotation, unit="percent")
    )
    assert bf.verdict(first).status == bf.verdict(second).status == "good"
    assert_same_mean(first.posterior["loadings"], second.posterior["loadings"][:, :, ::-1] / 100)


def share_classes(dates):
    """Two pairs of near copies and an index of the first factor, among 20 assets."""
    Y, _, _, F = simulated(20, dates, 1)
    noise = np.random.default_rng(2).normal(0, 0.001, (dates, 3))
    Y[1], Y[3], Y[4] = Y[0] + noise[:, 0], Y[2] + noise[:, 1], 0.012 * F[:, 0] + noise[:, 2]
    return Y


@pytest.mark.parametrize("gaps", [pytest.param(False, marks=pytest.mark.slow), True])
def test_share_classes_and_an_index_converge(gaps):
    Y = share_classes(1500)
    idata = fit(bf.models.factor_model(with_gaps(Y) if gaps else Y, 3), 500)
    assert bf.verdict(idata).status == "good"


@pytest.mark.slow
def test_share_classes_split_their_specific_variance_evenly_at_random():
    # The data fix only the sum, on which the exponential priors are flat.
    variance = (
        fit(bf.models.factor_model(share_classes(1500), 3), 1000).posterior["specific_sd"] ** 2
    )
    share = (variance[..., 0] / variance[..., :2].sum("asset")).to_numpy()
    assert_mean(np.stack([share, share**2], axis=-1), [1 / 2, 1 / 3], 0.01)


def test_varimax_matches_statsmodels():
    _, B, *_ = simulated(15, 1, 3)
    unit = B / np.linalg.norm(B, axis=1, keepdims=True)
    ours, theirs = unit @ varimax(B), rotate_factors(unit, "varimax", tol=1e-7)[0]
    np.testing.assert_allclose(np.sort(np.abs(ours)), np.sort(np.abs(theirs)), atol=1e-5)


def test_the_evidence_is_a_close_lower_bound():
    Y = simulated(3, 8, 1)[0].to_numpy()
    rng, size, sd = np.random.default_rng(1), 200_000, Y.std(axis=0)
    spread = stats.invgamma(3 / 2, scale=0.1 / 2).rvs((size, 1, 1), random_state=rng) ** 0.5
    B = spread * rng.standard_normal((size, 3, 1)) * sd[:, None]
    cov = B @ B.mT + rng.exponential(0.5, (size, 3, 1)) * np.diag(sd**2)
    # With the mean integrated out, about a prior that is centred on the sample's.
    squares = np.sum(np.linalg.inv(cov) * np.cov(Y.T) * 7, axis=(1, 2))
    each = -(squares + 8 * np.linalg.slogdet(2 * np.pi * cov)[1] + 3 * np.log(9)) / 2
    gap = special.logsumexp(each) - np.log(size) - bf.factor_evidence(Y).loc[1, "log_evidence"]
    assert 0 < gap < 3


def test_scores_follow_their_formulas():
    returns = with_gaps(INDUSTRIES[-60:])
    returns.iloc[5, 1:] = np.nan
    idata = fit(bf.models.factor_model(returns, 2))
    mean = idata.posterior.to_dataset().mean(["chain", "draw"])
    B, sd, mu = (mean[name].to_numpy() for name in ("loadings", "specific_sd", "mu"))
    seen = returns.iloc[0].notna().to_numpy()
    X, y = (B / sd[:, None])[seen], ((returns.iloc[0] - mu) / sd)[seen]
    bartlett, shrunk = bf.factor_scores(idata), bf.factor_scores(idata, "regression")
    np.testing.assert_allclose(bartlett.iloc[0], np.linalg.lstsq(X, y)[0], rtol=1e-6)
    np.testing.assert_allclose(shrunk.iloc[0], np.linalg.solve(X.T @ X + np.eye(2), X.T @ y))
    assert bartlett.iloc[5:7].isna().all(axis=None)
    assert bartlett.drop(returns.index[5:7]).notna().all(axis=None)


def test_observed_factors_recover_the_truth_and_least_squares():
    Y, B, sd, F = simulated(100, 2000, 2)
    idata = fit(bf.models.factor_model(with_gaps(Y), factors=F * [1, 1000]))
    assert bf.verdict(idata).status == "good"
    loadings = idata.posterior["loadings"].to_numpy() * [1, 1000]
    assert_covered(loadings, B)
    assert_covered(idata.posterior["specific_sd"], sd)
    own = with_gaps(Y)[1].dropna()
    slopes = np.linalg.lstsq(np.c_[np.ones(len(own)), F[own.index]], own)[0][1:]
    assert_mean(loadings[:, :, 1], slopes, 0.03 * loadings[:, :, 1].std(axis=(0, 1)))


def test_with_observed_factors_a_dates_density_does_not_know_them():
    returns = with_gaps(INDUSTRIES.iloc[-30:, :4])
    model = bf.models.factor_model(returns, factors=FACTORS)
    idata = fit(model, log_likelihood=True)
    draw = {name: x.to_numpy()[0, 0] for name, x in idata.posterior.items()}
    B = draw["loadings"]
    cov = B @ draw["factor_cov"] @ B.T + np.diag(draw["specific_sd"] ** 2)
    expected = scipy_density(without_spans(returns).to_numpy(), draw["mu"], cov)
    np.testing.assert_allclose(idata.log_likelihood["returns"][0, 0], expected)
    one = as_fitted(idata).thinned(1)
    del draw["mu"]
    both = log_density(model, "returns", **draw) + log_density(model, "factors", **draw)
    np.testing.assert_allclose(one.family.ability("joint_log_likelihood")(one, None)[0], both)
    drawn = one.family.ability("one_step")(one.resampled(500), np.random.default_rng(1))
    centred = drawn - one.draws["mu"]
    assert_mean(centred[..., None] * centred[..., None, :], cov)


def test_a_factor_in_levels_is_reported():
    with pytest.warns(bf.DataWarning, match="'Mkt-RF' moves like a level"):
        bf.models.factor_model(INDUSTRIES, factors=FACTORS["Mkt-RF"].cumsum())


@pytest.mark.parametrize(
    ("returns", "options", "message"),
    [
        (INDUSTRIES.iloc[:, :2], {}, "at least 3 assets"),
        (INDUSTRIES.iloc[:, :5], {"n_factors": 3}, "at least 6 assets"),
        (INDUSTRIES, {"n_factors": 0}, "whole number"),
        (INDUSTRIES[:5], {"n_factors": 3}, "at least 6 dates"),
        (INDUSTRIES.assign(new=INDUSTRIES["Hlth"][-3:] ** 2), {}, "got 3 for 'new'"),
        (INDUSTRIES, {"n_factors": 2, "factors": FACTORS}, "for latent factors"),
        (INDUSTRIES, {"n_factors": 1, "rotation": "varimax"}, "no effect"),
        (INDUSTRIES, {"factors": FACTORS.rename(columns={"HML": "specific"})}, "reserved"),
        (INDUSTRIES, {"factors": FACTORS.drop("1990-06-30")}, "no value on 1990-06-30"),
    ],
)
def test_refusals(returns, options, message):
    with pytest.raises(bf.InputError, match=message):
        bf.models.factor_model(returns, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gaps", "options"),
    [(False, {"n_factors": 2}), (True, {"n_factors": 2}), (True, {"factors": FACTORS})],
)
def test_gibbs_agrees_with_nuts(gaps, options):
    returns = INDUSTRIES.iloc[-48:, :8]
    model = bf.models.factor_model(with_gaps(returns) if gaps else returns, **options)
    gibbs, nuts = fit(model, 2000), fit(model, 2000, method="nuts")
    assert bf.verdict(nuts).status == "good"
    for name, draws in gibbs.posterior.items():
        assert_same_mean(draws, nuts.posterior[name])
        centre = draws.mean(["chain", "draw"])
        assert_same_mean(abs(draws - centre), abs(nuts.posterior[name] - centre))


@pytest.mark.slow
def test_gibbs_is_calibrated_under_the_default_priors():
    def invariants(B, sd, mu):
        shared = (B @ B.mT)[..., [0, 0, 1], [0, 1, 2]]
        return np.concatenate([np.linalg.svdvals(B), shared, sd[..., :2], mu[..., :2]], axis=-1)

    point = {"mu": 0, "loadings": 0.01, "specific_sd": 0.01}
    model = bf.models.factor_model(simulated(6, 30, 2)[0], 2)
    base, shares = as_fitted(bf.at_parameters(model, point)), []
    # The priors scale with the sample, so put known figures in its place.
    constants = {**base.constants, "mu_prior_mean": np.zeros(6), "sample_sd": np.ones(6)}
    constants |= {"mu_prior_loadings": np.full((6, 1), 0.2), "mu_prior_sd": np.full(6, 0.1)}
    constants["anchor_noise"] = np.full(6, 0.5)
    for rng in np.random.default_rng(1).spawn(200):
        root = np.linalg.cholesky(stats.invwishart(4, 0.1 * np.eye(2)).rvs(random_state=rng))
        B, sd = rng.standard_normal((6, 2)) @ root.T, rng.exponential(0.5, 6) ** 0.5
        mu = rng.normal(rng.normal(0, 0.2), 0.1, 6)
        Y = pd.DataFrame(rng.normal(mu + rng.standard_normal((30, 2)) @ B.T, sd))
        Y.iloc[:8, 1] = np.nan
        drawn = base.family.ability("exact")(
            replace(base, constants=constants, tables={"returns": Y}), 100, rng
        )
        found = invariants(drawn["loadings"], drawn["specific_sd"], drawn["mu"])
        shares.append(share_below(found, invariants(B, sd, mu), rng))
    p_values = uniformity(np.array(shares))
    assert p_values.min() * p_values.size > FALSE_ALARM


@pytest.mark.slow
def test_the_loadings_prior_draws_follow_the_stated_law():
    returns = INDUSTRIES.iloc[-60:, :6]
    model = bf.models.factor_model(returns, 2)
    B = pm.draw(model["loadings"], 1000, random_seed=1, mode=Mode("py", None))
    ours = np.log(np.linalg.svdvals(B / returns.std(ddof=0).to_numpy()[:, None]))[None]
    rng = np.random.default_rng(1)
    roots = np.linalg.cholesky(stats.invwishart(4, 0.1 * np.eye(2)).rvs(4000, random_state=rng))
    theirs = np.log(np.linalg.svdvals(roots @ rng.standard_normal((4000, 2, 6))))[None]
    assert_mean(ours, theirs.mean(axis=(0, 1)), mcse(theirs))
