from contextlib import suppress

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import signal, stats

import bayesfin as bf
from bayesfin.models.predictive_var.stationarity import is_stationary
from bayesfin.priors import Diffuse, Minnesota
from tests.contract.cases.predictive_var import build
from tests.helpers import (
    UNCOMPILED,
    assert_mean,
    assert_same_mean,
    jittered_point,
    log_density,
    uncompiled,
)

PREDICTORS = bf.datasets.predictors()[["dividend_yield", "bill_rate"]]
RETURNS = bf.datasets.industries().loc[PREDICTORS.index, ["NoDur", "Enrgy"]]
Z = pd.concat([RETURNS, PREDICTORS], axis=1)


def exact(model, **options):
    return bf.fit(model, method="exact", random_seed=1, progress=False, **options)


def fitted(lags=2, returns=RETURNS, predictors=PREDICTORS, **options):
    return exact(bf.models.predictive_var(returns, predictors, lags, **options))


def design(lags, table=Z):
    return np.column_stack([np.ones(len(table)), *(table.shift(k + 1) for k in range(lags))])[lags:]


def means(idata):
    return [
        idata.posterior[k].mean(["chain", "draw"]).to_numpy() for k in ("intercept", "coef", "cov")
    ]


def companion(coef):
    """The matrix that takes the stacked state, as a column, one period on."""
    return np.vstack([coef.T, np.eye(len(coef) - coef.shape[1], len(coef))])


@pytest.mark.parametrize("lagged_returns", [True, False])
def test_the_diffuse_posterior_is_centred_on_least_squares(lagged_returns):
    posterior = fitted(priors=Diffuse(), lagged_returns=lagged_returns).posterior
    X, Y = design(2, Z if lagged_returns else PREDICTORS), Z.to_numpy()[2:]
    B = np.linalg.lstsq(X, Y)[0]
    assert_mean(posterior["intercept"], B[0])
    assert_mean(posterior["coef"], B[1:])
    assert_mean(posterior["cov"], (Y - X @ B).T @ (Y - X @ B) / (len(X) - X.shape[1] - 5))


def test_the_two_likelihoods_make_up_the_joint_one():
    model = bf.models.predictive_var(RETURNS, PREDICTORS, 2)
    values = dict(zip(("intercept", "coef", "cov"), means(exact(model)), strict=True))
    errors = Z.to_numpy()[2:] - design(2) @ np.vstack([values["intercept"], values["coef"]])
    first, second = (log_density(model, name, **values) for name in ("returns", "predictors"))
    np.testing.assert_allclose(
        first, stats.multivariate_normal(cov=values["cov"][:2, :2]).logpdf(errors[:, :2])
    )
    np.testing.assert_allclose(
        first + second, stats.multivariate_normal(cov=values["cov"]).logpdf(errors)
    )


@pytest.mark.slow
@pytest.mark.parametrize("priors", [None, Minnesota(0.2)])
def test_nuts_agrees_with_exact_draws(priors):
    model = build(1, priors=priors)
    sampled = bf.fit(model, method="nuts", random_seed=2, progress=False)
    drawn = exact(model, log_likelihood=True)
    assert list(drawn.log_likelihood) == ["returns"]
    for name in ("intercept", "coef", "cov"):
        assert_same_mean(sampled.posterior[name], drawn.posterior[name])


def test_minnesota_equals_least_squares_with_dummy_observations():
    X, Y = design(2), Z.to_numpy()[2:]
    own = [np.linalg.lstsq(X[:, [0, 1 + i, 5 + i]], Y[:, i])[1][0] for i in range(4)]
    sd = np.sqrt(np.array(own) / (len(Y) - 3))
    rows = np.diag(np.r_[0, sd, sd * 2**1.5] / 0.05)[1:]
    centre = np.zeros((9, 4))
    centre[3, 2], centre[4, 3] = 1, 0.5
    dummy_X = np.vstack([X, rows, X.mean(axis=0) / 10])
    B = np.linalg.lstsq(dummy_X, np.vstack([Y, rows @ centre, Y.mean(axis=0) / 10]))[0]
    posterior = fitted(priors=Minnesota(0.05, decay=1.5, persistence={"bill_rate": 0.5})).posterior
    assert_mean(posterior["coef"], B[1:])
    assert_mean(posterior["intercept"], B[0])


def test_automatic_tightness_shrinks_noise_and_keeps_a_signal():
    rng = np.random.default_rng(0)
    x, noise = rng.standard_normal((500, 6)), rng.normal(0, 0.02, 500)
    for slope in (0, 0.02):
        returns = noise + slope * np.r_[0, x[:-1, 0]]
        auto, loose = (
            means(fitted(1, returns, x, priors=Minnesota(t, persistence=0)))[1]
            for t in ("auto", 100)
        )
        if slope:
            assert auto[1, 0] == pytest.approx(slope, rel=0.25)
        else:
            assert np.abs(auto).sum() < np.abs(loose).sum() / 2


def prior_r_squared(model, assets):
    """The variance that the regressors explain of each return, over that of its shock."""
    coef, cov = pm.draw([model["coef"], model["cov"]], 400, random_seed=1, **UNCOMPILED)
    explained = (model["lagged"].get_value() @ coef).var(axis=1)
    return (explained / np.diagonal(cov, axis1=1, axis2=2))[:, :assets]


@pytest.mark.parametrize(("assets", "lags"), [(1, 1), (12, 2)])
def test_the_default_prior_expects_returns_to_be_hard_to_predict(assets, lags):
    returns = bf.datasets.industries().loc[PREDICTORS.index].iloc[:, :assets]
    model = bf.models.predictive_var(returns, PREDICTORS, lags)
    assert 0.003 < np.median(prior_r_squared(model, assets)) < 0.05


@pytest.mark.parametrize(("periods", "expected"), [(12, 0.01), (52, 0.01 * 12 / 52)])
def test_the_prior_r_squared_is_the_square_of_predictability_for_a_month(periods, expected):
    model = bf.models.predictive_var(
        RETURNS.to_numpy()[:, 0],
        PREDICTORS.to_numpy()[:, 0],
        lagged_returns=False,
        priors=Minnesota(predictability=0.1),
        periods_per_year=periods,
    )
    assert_mean(prior_r_squared(model, 1).T, expected)


def test_the_default_finds_a_smoothed_return_and_a_predictor_with_no_memory():
    noise = np.random.default_rng(0).standard_normal((2, 360))
    returns = signal.lfilter([0.01], [1, -0.5], noise[0])
    coef = fitted(1, returns, noise[1]).posterior["coef"].to_numpy().reshape(-1, 2, 2)
    assert (np.abs(coef.mean(axis=0) - [[0.5, 0], [0, 0]]) < 3 * coef.std(axis=0)).all()


def test_exact_draws_of_the_default_follow_the_models_own_density():
    # Under any smooth density, each parameter's covariance with its own score is -1.
    model = bf.models.predictive_var(RETURNS[:40], PREDICTORS, stationary=False)
    posterior = exact(model, draws=150).posterior
    names = ("intercept", "coef", "cov")
    values = [model[name].type() for name in names]
    given = dict(zip((model[name] for name in names), values, strict=True))
    terms = [
        pm.logp(v, given.get(v, model.rvs_to_values[v]), warn_rvs=False) for v in model.basic_RVs
    ]
    total = pytensor.graph.graph_replace(sum(term.sum() for term in terms), given)
    score = pytensor.function(values, pytensor.grad(total, values[1]), **UNCOMPILED)
    draws = [posterior[name].to_numpy().reshape(600, *posterior[name].shape[2:]) for name in names]
    scores = np.array([score(*point) for point in zip(*draws, strict=True)])
    assert_mean((scores * (draws[1] - draws[1].mean(axis=0)))[None], -1)


def test_the_predictors_unit_and_level_do_not_matter():
    usual, moved = (
        bf.forecast(fitted(predictors=x), 12, draws=100) for x in (PREDICTORS, 100 * PREDICTORS + 7)
    )
    np.testing.assert_allclose(usual.cov, moved.cov, rtol=0.01)
    assert_mean(
        moved.conditional.mean[None], usual.mean, moved.conditional.mean.std(axis=0) / 4000**0.5
    )


def test_horizon_moments_equal_the_companion_form():
    idata = fitted(returns=np.log1p(RETURNS), kind="log")
    intercept, coef, cov = means(idata)
    A, state, total = companion(coef), Z.assign(**np.log1p(RETURNS)).to_numpy()[:-3:-1].ravel(), 0
    mean, C = 0, np.zeros((8, 8))
    for step in range(24):
        state = A @ state + np.r_[intercept, np.zeros(4)]
        C += np.linalg.matrix_power(A, step)
        mean, total = mean + state[:2], total + C[:2, :4] @ cov @ C[:2, :4].T
    predictive = bf.forecast(idata, 24, draws=100, parameter_uncertainty=False)
    growth = np.exp(mean + np.diag(total) / 2)
    np.testing.assert_allclose(predictive.mean, growth - 1)
    np.testing.assert_allclose(predictive.cov, np.outer(growth, growth) * np.expm1(total))


@pytest.mark.parametrize("kind", ["simple", "log"])
@pytest.mark.parametrize(("horizon", "uncertain"), [(12, True), (120, False)])
def test_horizon_moments_match_simulation(kind, horizon, uncertain):
    idata = fitted(returns=np.log1p(RETURNS) if kind == "log" else RETURNS, kind=kind)
    predictive = bf.forecast(
        idata, horizon, draws=40_000, parameter_uncertainty=uncertain, random_seed=1
    )
    deviations = (predictive.draws - predictive.mean).to_numpy()[None]
    assert_mean(deviations, 0)
    assert_mean(deviations[..., None] * deviations[..., None, :], predictive.cov)


def test_a_chosen_start():
    idata = fitted()
    intercept, coef, _ = means(idata)
    latest, older = Z.iloc[-2:], Z.iloc[100:102]
    starts = [
        (None, latest),
        ({"bill_rate": 0.1}, latest.assign(bill_rate=0.1)),
        (older.iloc[::-1, ::-1], older),
        ("mean", 0 * latest + Z[2:].mean()),
    ]
    for start, state in starts:
        expected = intercept + state.to_numpy()[::-1].ravel() @ coef
        np.testing.assert_allclose(bf.forecast(idata, start=start, draws=10).mean, expected[:2])


def test_new_data_moves_the_state():
    idata = fitted(returns=RETURNS[:-5])
    later = bf.forecast(idata, 3, new_data=RETURNS[-5:], exog=PREDICTORS, draws=10)
    np.testing.assert_allclose(later.mean, bf.forecast(idata, 3, start=Z[-2:], draws=10).mean)
    assert later.as_of == Z.index[-1]


def test_a_gap_is_never_lagged_across():
    # The return after a gap may span it, so it is unobserved too.
    blank = Z.index.to_series() == Z.index[50]
    for gappy in (RETURNS.drop(RETURNS.index[50]), RETURNS.mask(blank, axis=0)):
        with pytest.warns(bf.DataWarning, match="[Ll]eft out"):
            idata = fitted(returns=gappy)
        kept = Z.index[2:].isin(idata.observed_data["date"].to_index())
        assert list(Z.index[2:][~kept]) == list(Z.index[50:54])
        np.testing.assert_allclose(idata.constant_data["lagged"], design(2)[kept, 1:])
        assert bf.forecast(idata, draws=10).as_of == Z.index[-1]


def test_arrays_and_no_predictors():
    labelled = bf.forecast(fitted(), 3, draws=10).mean
    bare = bf.forecast(fitted(2, RETURNS.to_numpy(), PREDICTORS.to_numpy()), 3, draws=10).mean
    np.testing.assert_allclose(bare, labelled)
    assert fitted(predictors=None).posterior["coef"].shape[2:] == (4, 2)


def test_impulse_responses_equal_powers_of_the_companion_matrix():
    idata = fitted().isel(chain=[0], draw=[0], missing_dims="ignore")
    _, coef, cov = means(idata)
    powers = np.array([np.linalg.matrix_power(companion(coef), k)[:4, :4] for k in range(7)])

    def found(**options):
        return bf.impulse_responses(idata, 6, **options)["mean"].to_numpy().reshape(4, 4, 7).T

    np.testing.assert_allclose(found(shocks="unit"), powers, atol=1e-12)
    np.testing.assert_allclose(
        found(cumulative=True), powers.cumsum(0) @ np.linalg.cholesky(cov), atol=1e-12
    )
    # A generalised shock is the orthogonal one with its series put first.
    first = found(order=["dividend_yield", "bill_rate", "NoDur", "Enrgy"])
    np.testing.assert_allclose(found(shocks="generalised")[..., 2], first[..., 2], atol=1e-12)


def test_impulse_intervals_are_posterior_quantiles():
    idata = fitted()
    row = bf.impulse_responses(idata, 1, shocks="unit", prob=0.8).loc["bill_rate", "NoDur", 1]
    draws = idata.posterior["coef"].sel(regressor="bill_rate(-1)", series="NoDur")
    np.testing.assert_allclose(row, [draws.mean(), *np.quantile(draws, [0.1, 0.9])])


def near_a_unit_root(**options):
    return bf.models.predictive_var(RETURNS["1976":"1980"], PREDICTORS, 2, **options)


def test_stationary_draws_are_the_free_ones_that_do_not_explode():
    free = (
        exact(near_a_unit_root(stationary=False), draws=3000)
        .posterior["coef"]
        .to_numpy()
        .reshape(-1, 8, 4)
    )
    stable = np.array([np.abs(np.linalg.eigvals(companion(coef))).max() < 1 for coef in free])
    assert 0.2 < stable.mean() < 0.8
    kept = bf.fit(near_a_unit_root(stationary=True), random_seed=2, progress=False).posterior[
        "coef"
    ]
    assert is_stationary(kept.to_numpy().reshape(-1, 8, 4), 2).all()
    assert_same_mean(kept, free[stable][None])


def test_the_default_does_not_explode_over_decades():
    market = np.log1p(bf.datasets.factors()["Mkt-RF"]["1952":"1980"])
    default, free = (
        fitted(1, market, PREDICTORS["1952":"1980"], kind="log", stationary=s)
        for s in (None, False)
    )
    predictive = bf.forecast(default, 240, draws=4000, random_seed=1)
    assert np.log1p(predictive.draws.to_numpy()).std() < 2 * market.std() * 240**0.5
    assert predictive.cov.iloc[0, 0] ** 0.5 < 3 * (1 + predictive.mean.item())
    with pytest.warns(bf.DataWarning, match="explode over 240"), suppress(bf.InputError):
        bf.forecast(free, 240, draws=4000, random_seed=1)


def test_a_trending_predictor_lifts_the_default_restriction():
    growth = np.exp(np.random.default_rng(0).normal(0.01, 0.002, len(Z)).cumsum())
    with pytest.warns(bf.DataWarning, match="A series trends"):
        idata = fitted(1, predictors=pd.Series(growth, Z.index, name="prices"))
    assert idata.posterior["coef"].sel(regressor="prices(-1)", series="prices").mean() > 1


@pytest.mark.parametrize("lagged_returns", [True, False])
def test_the_stationary_transform_has_the_right_jacobian(lagged_returns):
    model = near_a_unit_root(stationary=True, lagged_returns=lagged_returns)
    coef, point = model["coef"], jittered_point(model, size=1.5)
    free, transform = model.rvs_to_values[coef], model.rvs_to_transforms[coef]
    outputs = [
        coef,
        transform.log_jac_det(free, *coef.owner.inputs),
        transform.forward(coef, *coef.owner.inputs),
    ]
    run = uncompiled(model, model.replace_rvs_by_values([pt.as_tensor(x) for x in outputs]))
    x = point[free.name]
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    slopes = [
        (run(point | {free.name: x + h})[0] - run(point | {free.name: x - h})[0]).ravel() / 2e-6
        for h in steps
    ]
    assert run(point)[1] == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-4)
    np.testing.assert_allclose(run(point)[2], x, atol=1e-6)


@pytest.mark.slow
def test_stationary_nuts_agrees_with_exact_draws():
    model = near_a_unit_root(stationary=True)
    sampled = bf.fit(model, method="nuts", random_seed=2, progress=False)
    assert bf.verdict(sampled).status == "good"
    for name in ("intercept", "coef", "cov"):
        assert_same_mean(sampled.posterior[name], exact(model).posterior[name])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": 0}, "lags must be"),
        ({"returns": RETURNS[:6], "lags": 2}, "at least 7 dates"),
        ({"returns": RETURNS[:10], "priors": Diffuse()}, "Diffuse.* needs at least 11"),
        ({"predictors": None, "lagged_returns": False}, "mean_covariance"),
        ({"predictors": RETURNS["NoDur"] ** 2}, "repeats the name 'NoDur'"),
        ({"predictors": PREDICTORS.assign(flat=1.0)}, "'flat' is constant"),
        ({"predictors": PREDICTORS.resample("QE").last()}, "monthly.*quarterly"),
        ({"priors": Minnesota(persistence={"NoDur": 0.5})}, "unknown name 'NoDur'"),
        ({"stationary": "yes"}, "True or False"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(bf.InputError, match=message):
        bf.models.predictive_var(**{"returns": RETURNS, "predictors": PREDICTORS} | options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": {"dividend_yield": 4.0}}, "data's unit"),
        ({"start": {"yield": 0.04}}, "unknown name 'yield'"),
        ({"start": {"bill_rate": np.nan}}, "NaN"),
        ({"start": Z[-1:]}, "each of the 2 lags"),
        ({"exog": {"bill_rate": 0.04}}, "pass start="),
    ],
)
def test_forecast_refusals(options, message):
    with pytest.raises(bf.InputError, match=message):
        bf.forecast(fitted(), **options)


def test_other_models_refuse_what_is_the_vars_own():
    with pytest.raises(bf.InputError, match="only predictive_var"):
        bf.models.mean_covariance(RETURNS, priors=Minnesota())
    with pytest.raises(bf.InputError, match="models that do: 'predictive_var'"):
        bf.forecast(exact(bf.models.mean_covariance(RETURNS)), start="mean")


@pytest.mark.filterwarnings("ignore::bayesfin.errors.DataWarning")
@pytest.mark.parametrize("dropped", [True, False])
def test_a_forecast_starts_from_the_dates_after_a_late_gap(dropped):
    def with_gap(at):
        gappy = RETURNS.mask(Z.index.to_series() == Z.index[at], axis=0)
        return fitted(returns=gappy.dropna() if dropped else gappy)

    intercept, coef, _ = means(idata := with_gap(-3))
    older = Z.iloc[-2].copy()
    # The return after the gap is unobserved, and stands at its mean.
    older[RETURNS.columns] = pd.concat([RETURNS[2:-3], RETURNS[-1:]]).mean()
    expected = intercept + np.r_[Z.iloc[-1], older] @ coef
    np.testing.assert_allclose(bf.forecast(idata, draws=10).mean, expected[:2])
    if dropped:
        with pytest.raises(bf.InputError, match="no latest state for 'dividend_yield'"):
            bf.forecast(with_gap(-2), draws=10)
