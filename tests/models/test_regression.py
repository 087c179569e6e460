import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import bayesfin as bf
from bayesfin.priors import Conjugate, Diffuse, GPrior, Presample, Semiconjugate
from tests.helpers import assert_mean, assert_same_mean, jittered_point, log_density, uncompiled

RETURNS, FACTORS = bf.datasets.industries(), bf.datasets.factors()[["Mkt-RF", "HML"]]
y, Y, X = RETURNS["Enrgy"][-14:], RETURNS.iloc[-14:, :3], FACTORS[-14:]
DESIGN = np.column_stack([np.ones(14), X])
OLS = np.linalg.lstsq(DESIGN, y)[0]
SQUARES = np.sum((y - DESIGN @ OLS) ** 2)
STATED = Conjugate({"HML": 0, "intercept": 0, "Mkt-RF": 1}, tau=0.01, df=6, scale=0.004)
ERAS = pd.Series(["early"] * 7 + ["late"] * 7, y.index)
slow = pytest.mark.slow


def fit(model, method="exact", **options):
    return bf.fit(model, method=method, random_seed=1, progress=False, **options)


def coefficients(idata):
    return np.concatenate(
        [idata.posterior["intercept"].values[..., None], idata.posterior["beta"]], -1
    )


def textbook(priors):
    """The posterior mean and covariance of the coefficients, and the mean of the variance."""
    if isinstance(priors, Diffuse):
        variance = SQUARES / (14 - 3 - 2)
        return OLS, variance * np.linalg.inv(DESIGN.T @ DESIGN), variance
    if priors is STATED:
        mean, precision, df, scale = np.array([0, 1, 0]), 0.01 * np.eye(3), 6, 0.004
    elif priors is None:
        scale, standard = SQUARES / 11, np.diag([1, *X.std(ddof=0)])
        standard[0, 1:] = X.mean()
        mean, precision, df = [y.mean(), 0, 0], scale / y.var() / 2.5**2 * standard.T @ standard, 3
    else:
        centred = DESIGN - DESIGN.mean(axis=0)
        mean, precision, df, scale = np.zeros(3), centred.T @ centred / 4, -1, 0
    spread = np.linalg.inv(precision + DESIGN.T @ DESIGN)
    centre = spread @ (precision @ mean + DESIGN.T @ y)
    scale += y @ y + mean @ precision @ mean - centre @ np.linalg.solve(spread, centre)
    return centre, scale / (df + 14 - 2) * spread, scale / (df + 14 - 2)


@pytest.mark.parametrize(
    ("priors", "method"),
    [
        *((priors, "exact") for priors in (None, STATED, Diffuse(), GPrior(4))),
        (None, "nuts"),
        (STATED, "nuts"),
        pytest.param(Diffuse(), "nuts", marks=slow),
        pytest.param(GPrior(4), "nuts", marks=slow),
    ],
)
def test_draws_match_the_closed_form_on_a_short_sample(priors, method):
    idata, (mean, cov, variance) = (
        fit(bf.models.regression(y, X, priors=priors), method),
        textbook(priors),
    )
    gaps = coefficients(idata) - mean
    assert_mean(gaps, 0)
    assert_mean(gaps[..., None] * gaps[..., None, :], cov)
    assert_mean(idata.posterior["sigma"] ** 2, variance)


@pytest.mark.parametrize("method", ["exact", pytest.param("nuts", marks=slow)])
def test_several_responses_under_a_diffuse_prior(method):
    idata = fit(bf.models.regression(Y, X, priors=Diffuse()), method)
    B = np.linalg.lstsq(DESIGN, Y)[0]
    cov = (Y - DESIGN @ B).T @ (Y - DESIGN @ B) / (14 - 3 - 3 - 1)
    assert_mean(idata.posterior["intercept"], B[0])
    assert_mean(idata.posterior["cov"], cov)
    spread = np.outer(np.diag(np.linalg.inv(DESIGN.T @ DESIGN))[1:], np.diag(cov))
    assert_mean((idata.posterior["beta"] - B[1:]) ** 2, spread)
    prediction = bf.predict(idata, X[:2], random_seed=1)
    assert prediction.mean.columns.equals(Y.columns)
    assert_mean(prediction.draws.values.reshape(4, -1, 2, 3), DESIGN[:2] @ B)
    assert_mean((prediction.draws.values[None] - prediction.mean.values) ** 2, prediction.sd**2)
    assert "Durbl" in repr(prediction)
    assert bf.forecast(idata, exog={"HML": 0, "Mkt-RF": 0}).assets.equals(Y.columns)


def test_the_sampled_density_is_scipys_times_the_jacobian():
    model = bf.models.regression(y, X, priors=STATED)
    variables = model.replace_rvs_by_values([model[k] for k in ("intercept", "beta", "sigma")])
    both, point = uncompiled(model, [model.logp(), *variables]), jittered_point(model)

    def constrained(x):
        parts = np.array(x[0]), x[1:3], np.array(x[3])
        return np.hstack(both(dict(zip(point, parts, strict=True)))[1:])

    free = np.hstack(list(point.values()))
    jacobian = [(constrained(free + h) - constrained(free - h)) / 2e-5 for h in 1e-5 * np.eye(4)]
    *B, sigma = constrained(free)
    likelihood = stats.norm.logpdf(y, DESIGN @ B, sigma).sum()
    prior = stats.norm.logpdf(B, [0, 1, 0], 10 * sigma).sum()
    prior += stats.invgamma.logpdf(sigma**2, 3, scale=0.002) + np.log(2 * sigma)
    expected = likelihood + prior + np.linalg.slogdet(jacobian)[1]
    assert both(point)[0] == pytest.approx(expected, abs=1e-6)
    values = {"intercept": B[0], "beta": B[1:], "sigma": sigma}
    assert log_density(model, "y", total=True, **values) == pytest.approx(likelihood, rel=1e-12)


def test_a_diffuse_prediction_is_the_classical_t():
    idata = fit(bf.models.regression(y, X, priors=Diffuse()), draws=5000)
    prediction, x = bf.predict(idata, {"HML": 0.1, "Mkt-RF": -0.1}, random_seed=1), [1, -0.1, 0.1]
    leverage = x @ np.linalg.solve(DESIGN.T @ DESIGN, x)
    for draws, share in ((prediction.draws, 1 + leverage), (prediction.expected, leverage)):
        law = stats.t(11, x @ OLS, np.sqrt(share * SQUARES / 11))
        assert stats.kstest(draws[:, 0], law.cdf).pvalue > 1e-4
    lower, upper = prediction.interval(0.8).iloc[0]
    inside = (prediction.draws >= lower) & (prediction.draws <= upper)
    assert inside.mean() == pytest.approx(0.8, abs=1e-3)


def test_a_prediction_is_in_the_responses_unit():
    small, large = (
        bf.predict(fit(bf.models.regression(k * y, X)), X[["HML", "Mkt-RF"]]) for k in (1, 1e6)
    )
    pd.testing.assert_series_equal(1e6 * small.mean, large.mean)
    assert small.mean.index.equals(X.index)


def test_the_evidence_is_a_multivariate_t_density():
    shape = 0.004 / 6 * (np.eye(14) + DESIGN @ DESIGN.T / 0.01)
    expected = stats.multivariate_t(X["Mkt-RF"], shape, df=6).logpdf(y)
    assert bf.log_evidence(fit(bf.models.regression(y, X, priors=STATED))) == pytest.approx(
        expected
    )


def test_a_presample_at_full_weight_is_more_data():
    earlier = Presample(y[:7], X[["HML", "Mkt-RF"]])
    split = fit(bf.models.regression(y[7:], X, priors=earlier))
    whole = fit(bf.models.regression(y, X, priors=Diffuse()))
    np.testing.assert_allclose(coefficients(split), coefficients(whole), rtol=1e-8)


@pytest.mark.parametrize("errors", ["normal", "t"])
def test_the_likelihood_by_group_equals_scipys(errors):
    model, sd = bf.models.regression(y, X, errors, ERAS[::-1]), np.repeat([0.02, 0.05], 7)
    values = {"intercept": OLS[0], "beta": OLS[1:], "sigma": [0.02, 0.05]}
    law = stats.norm(DESIGN @ OLS, sd)
    if errors == "t":
        values["nu"], law = 4, stats.t(4, DESIGN @ OLS, sd / np.sqrt(2))
    np.testing.assert_allclose(log_density(model, "y", **values), law.logpdf(y), rtol=1e-10)


def on_a_grid(sigmas, log_prior, mean, precision):
    """Posterior means of the coefficients and of each date's sigma, by summing over its values."""
    weighted = DESIGN.T / sigmas[:, None] ** 2
    total = precision + weighted @ DESIGN
    pull = weighted @ y.to_numpy() + precision @ mean
    centres = np.linalg.solve(total, pull[..., None])[..., 0]
    squares = np.sum((y.to_numpy() / sigmas) ** 2, axis=1) - np.sum(centres * pull, axis=1)
    logs = log_prior - np.log(sigmas).sum(axis=1) - (np.linalg.slogdet(total)[1] + squares) / 2
    return special.softmax(logs) @ centres, special.softmax(logs) @ sigmas


@slow
def test_groups_match_quadrature():
    idata = fit(bf.models.regression(y, X, groups=ERAS, priors=Diffuse()), "nuts")
    pairs = np.stack(np.meshgrid(*[np.geomspace(0.002, 1, 200)] * 2), axis=-1).reshape(-1, 2)
    mean, sigma = on_a_grid(np.repeat(pairs, 7, axis=1), 0, np.zeros(3), np.zeros((3, 3)))
    assert_mean(coefficients(idata), mean)
    assert_mean(idata.posterior["sigma"], sigma[[0, -1]])


@slow
def test_semiconjugate_matches_quadrature():
    priors = Semiconjugate({"intercept": 0, "Mkt-RF": 1, "HML": 0}, sd=0.2, df=6, scale=0.004)
    idata, grid = (
        fit(bf.models.regression(y, X, priors=priors), "nuts"),
        np.geomspace(0.005, 0.5, 400),
    )
    log_prior = stats.invgamma.logpdf(grid**2, 3, scale=0.002) + 2 * np.log(grid)
    mean, sigma = on_a_grid(np.outer(grid, np.ones(14)), log_prior, [0, 1, 0], np.eye(3) / 0.04)
    assert_mean(coefficients(idata), mean)
    assert_mean(idata.posterior["sigma"], sigma[0])


@slow
def test_a_calm_group_keeps_its_own_variance():
    rng, calm = np.random.default_rng(0), np.arange(200) >= 100
    x = rng.standard_normal(200)
    response = 0.01 * x + np.where(calm, 0.0002, 0.05) * rng.standard_normal(200)
    idata = fit(bf.models.regression(response, x, groups=calm), "nuts")
    # The log of an sd from 100 dates has an error of 0.07.
    found = idata.posterior["sigma"].mean(["chain", "draw"])
    np.testing.assert_allclose(np.log(found), np.log([0.05, 0.0002]), atol=0.3)
    sd = bf.predict(idata, [0.0, 0.0], groups=[False, True]).sd
    np.testing.assert_allclose(sd, found, rtol=0.02)
    assert bf.forecast(idata, exog={0: 0.0}).cov.iloc[0, 0] == pytest.approx(sd[1] ** 2)
    with pytest.raises(bf.InputError, match="groups="):
        bf.predict(idata, [0.0])
    with pytest.raises(bf.InputError, match="unknown name 'calm'"):
        bf.predict(idata, [0.0], groups="calm")


@pytest.mark.parametrize("regressors", [X.assign(both=X.sum(axis=1)), RETURNS.iloc[-8:, 4:]])
def test_a_proper_prior_answers_where_least_squares_cannot(regressors):
    idata = fit(bf.models.regression(y[-len(regressors) :], regressors))
    assert np.isfinite(idata.posterior["beta"]).all()
    assert np.corrcoef(bf.predict(idata, regressors).mean, y[-len(regressors) :])[0, 1] > 0


def test_nuts_and_exact_draws_give_one_forecast():
    model = bf.models.regression(y, X)
    ours, theirs = (
        bf.forecast(fit(model, method), exog={"Mkt-RF": 0.1, "HML": 0}).conditional
        for method in ("exact", "nuts")
    )
    assert_same_mean(ours.mean.reshape(4, -1), theirs.mean.reshape(4, -1))
    assert_same_mean(ours.cov.reshape(4, -1), theirs.cov.reshape(4, -1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *(
            ({"X": X.assign(both=X.sum(axis=1)), "priors": priors}, "'Mkt-RF', 'HML', 'both' are")
            for priors in (Diffuse(), GPrior(), {"beta": pm.Flat.dist()})
        ),
        ({"y": y[:5], "priors": Diffuse()}, "at least 6 dates.*got 5"),
        ({"priors": GPrior(0)}, "g must be more than 0"),
        ({"priors": bf.priors.Jorion()}, "means of two or more"),
        ({"priors": Semiconjugate(0, 0)}, "sd must be positive"),
        ({"priors": {"sigma": 0}}, "must be positive"),
        ({"priors": Presample(RETURNS["Enrgy"][:50])}, "no value for 'Mkt-RF'"),
        ({"y": Y, "priors": {"sigma": 1}}, "unknown name 'sigma'"),
        ({"y": Y, "groups": ERAS}, "one response"),
        ({"groups": ERAS, "priors": STATED}, "Semiconjugate"),
        ({"groups": ERAS.to_numpy()}, "groups has none"),
        ({"groups": ERAS.mask(ERAS.index == ERAS.index[0], "odd")}, "'odd' has only one"),
        (
            {"groups": ERAS.mask(ERAS.index < "2016-05", "few"), "priors": Diffuse()},
            "group 'early'",
        ),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(bf.InputError, match=message):
        bf.models.regression(**{"y": y, "X": X} | arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Pass X"),
        ({"X": {"HML": 0}}, "no value for 'Mkt-RF'"),
        ({"X": X.to_numpy()}, "unknown name 0"),
        ({"X": X.mask(X > 0.05)}, "has no value on 2016"),
        ({"X": X, "groups": "late"}, "only if"),
    ],
)
def test_predict_refuses(arguments, message):
    with pytest.raises(bf.InputError, match=message):
        bf.predict(fit(bf.models.regression(y, X)), **arguments)


@pytest.mark.parametrize("rows", [slice(None, None, -1), slice(10, None), [0, 1, *range(3, 40)]])
def test_an_array_is_never_matched_with_other_labels(rows):
    rng = np.random.default_rng(0)
    whole = pd.DataFrame({"x": rng.normal(size=40), "group": [0, 1] * 20})
    part = whole.assign(y=2 * whole["x"] + rng.normal(0, 0.01, 40)).iloc[rows]
    y, X = part["y"], part[["x"]]
    for mixed in [(y.to_numpy(), X), (y, X.to_numpy())]:
        with pytest.raises(bf.InputError, match="has no labels, and the rows of"):
            bf.models.regression(*mixed)
    with pytest.raises(bf.InputError, match="groups has no labels"):
        bf.models.regression(y, X, groups=part["group"].tolist())
    for alike in [(y, X.sort_index()), (y.to_numpy(), X.reset_index(drop=True))]:
        model = bf.models.regression(*alike)
        idata = bf.fit(model, method="exact", random_seed=1, progress=False)
        assert idata.posterior["beta"].mean() == pytest.approx(2, abs=0.05)


def ragged_responses():
    factors = bf.datasets.factors()[-120:]
    Y = bf.datasets.industries().iloc[-120:, :4]
    gaps = np.random.default_rng(0).random(Y.shape) < [0, 0.1, 0.1, 0.15]
    return Y.mask(gaps), factors[["Mkt-RF"]]


@pytest.mark.filterwarnings("ignore:After a gap")
def test_gaps_in_other_responses_cost_a_whole_one_nothing():
    Y, X = ragged_responses()
    idata = bf.fit(bf.models.regression(Y, X), random_seed=1, progress=False)
    assert idata.observed_data.sizes["date"] == 120
    slope, beta = (
        np.polyfit(X.iloc[:, 0], Y.iloc[:, 0], 1)[0],
        idata.posterior["beta"].values[..., 0, 0],
    )
    # The weak prior moves it by under a thousandth.
    assert beta.mean() == pytest.approx(slope, abs=4.5 * beta.std() / beta.size**0.5 + 1e-3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:After a gap")
def test_imputing_gaps_agrees_with_integrating_them_out():
    model = bf.models.regression(*ragged_responses())
    fits = [bf.fit(model, method=x, random_seed=1, progress=False) for x in ("exact", "nuts")]
    for name in ("beta", "intercept", "cov"):
        means = [fit.posterior[name].mean(["chain", "draw"]) for fit in fits]
        errors = [az.mcse(fit, var_names=name)[name] for fit in fits]
        assert (abs(means[0] - means[1]) < 4.5 * np.hypot(*errors)).all()
