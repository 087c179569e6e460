"""What every factory promises. A new factory joins by adding a file to `cases/`."""

import importlib
import inspect
from functools import cache
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesfin as bf
from bayesfin.kernels.shortcuts import take_shortcuts
from tests.helpers import (
    STANDARD_ERRORS,
    UNCOMPILED,
    assert_moments_of_draws,
    assert_same_mean,
    jittered_point,
    uncompiled,
)

NAMES = sorted(path.stem for path in (Path(__file__).parent / "cases").glob("*.py"))


@pytest.fixture(params=[pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in NAMES])
def name(request):
    exempt = case_of(request.param).exempt
    if reason := exempt.get(request.node.originalname.removeprefix("test_")):
        pytest.skip(reason)
    return request.param


@pytest.fixture
def case(name):
    return case_of(name)


def case_of(name):
    return importlib.import_module(f"tests.contract.cases.{name}").CASE


@cache
def fitted(name):
    model = case_of(name).build(1)
    return model, fit(case_of(name), model, 1)


def fit(case, model, seed):
    return bf.fit(model, method=case.method, random_seed=seed, log_likelihood=True, progress=False)


def forecast(case, idata, **options):
    if case.forecast is None:
        pytest.skip("not a model of returns")
    return bf.forecast(idata, **({"random_seed": 2} | case.forecast | options))


def few_draws(idata):
    return idata.isel(chain=[0], draw=slice(20), missing_dims="ignore")


def test_every_factory_has_a_case_and_a_card():
    factories = [
        name
        for name in bf.models.__all__
        if inspect.signature(getattr(bf.models, name)).return_annotation in (pm.Model, "pm.Model")
    ]
    cards = [path.stem for path in (Path(__file__).parents[2] / "models").glob("*.md")]
    assert len(factories) >= 3
    assert not set(factories) - set(NAMES)
    assert not set(factories) - set(cards)


def test_is_a_plain_model_that_stands_alone(case):
    with pm.Model() as outer:
        model = case.build(1)
    assert type(model) is pm.Model
    assert not outer.named_vars
    assert model.observed_RVs
    assert not model.potentials
    assert all(value is None for value in model.rvs_to_initial_values.values())
    assert case.parameter in model.str_repr()


def test_fit_converges_and_arviz_takes_it(name):
    _, idata = fitted(name)
    assert bf.verdict(idata).status == "good"
    summary = az.summary(idata, var_names=case_of(name).parameter, kind="stats")
    assert np.isfinite(summary["mean"].astype(float)).all()


def test_the_quick_sum_equals_the_sum_over_dates(case):
    model = case.build(1)
    logp = model.logp()
    slow, quick = uncompiled(model, [logp, *take_shortcuts([logp])])(jittered_point(model))
    assert np.isfinite(slow)
    assert quick == pytest.approx(slow, rel=1e-10)


# In these short samples one date can sway a fit of many parameters, which ArviZ reports.
@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto:UserWarning")
def test_log_likelihood_has_one_value_for_each_date(name):
    model, idata = fitted(name)
    for observed, values in idata.log_likelihood.items():
        assert values.dims == ("chain", "draw", idata.observed_data[observed].dims[0])
        assert np.isfinite(values).all()
    assert np.isfinite(az.loo(idata, var_name=model.observed_RVs[0].name).elpd)


def test_log_likelihood_equals_that_of_pymc(name):
    model, idata = fitted(name)
    theirs = pm.compute_log_likelihood(
        few_draws(idata),
        model=model,
        extend_inferencedata=False,
        progressbar=False,
        compile_kwargs=UNCOMPILED,
    )
    for observed, values in few_draws(idata).log_likelihood.items():
        np.testing.assert_allclose(theirs[observed], values, rtol=1e-8, atol=1e-10)


def test_prior_predictive(case):
    model = case.build(1)
    prior = pm.sample_prior_predictive(5, model=model, random_seed=1, compile_kwargs=UNCOMPILED)
    assert prior.prior[case.parameter].std() > 0
    for observed, values in prior.prior_predictive.items():
        assert values.shape[2:] == prior.observed_data[observed].shape
        assert np.isfinite(values).all()


def test_posterior_predictive_resembles_the_data(name):
    model, idata = fitted(name)
    drawn = pm.sample_posterior_predictive(
        few_draws(idata), model=model, random_seed=1, progressbar=False, compile_kwargs=UNCOMPILED
    )
    for observed, values in drawn.posterior_predictive.items():
        data = idata.observed_data[observed].to_numpy()
        assert values.shape[2:] == data.shape
        assert 0.5 < np.abs(values).mean() / np.abs(data).mean() < 2


def test_a_users_prior_is_the_prior(case):
    model = case.build(1, priors={case.parameter: case.prior()})
    variable = model[case.parameter]
    (value,) = model.replace_rvs_by_values([variable])
    ours = model.logp(variable, jacobian=False)
    theirs = pm.logp(case.prior(), value).sum()
    found, expected, whole = uncompiled(model, [ours, theirs, model.logp()])(jittered_point(model))
    assert found == pytest.approx(expected, rel=1e-10)
    assert np.isfinite(whole)


def test_an_unknown_prior_lists_the_known_ones(case):
    with pytest.raises(bf.InputError, match=f"nonesuch.*{case.parameter}"):
        case.build(1, priors={"nonesuch": 1.0})


def test_do_fixes_a_parameter(name, case):
    model, idata = fitted(name)
    edited = pm.do(model, {case.parameter: np.array(case.fixed, dtype=float)})
    assert case.parameter not in [variable.name for variable in edited.free_RVs]
    assert np.isfinite(uncompiled(edited, [edited.logp()])(jittered_point(edited))[0])

    # The forecast is the one from a trace that holds the fixed value in every draw.
    posterior, without, filled = idata.posterior.to_dataset(), idata.copy(), idata.copy()
    without["posterior"] = posterior.drop_vars(case.parameter)
    filled["posterior"] = posterior.assign(
        {case.parameter: 0 * posterior[case.parameter] + np.array(case.fixed)}
    )
    found = forecast(case, without, model=edited, draws=4000)
    pd.testing.assert_frame_equal(found.draws, forecast(case, filled, draws=4000).draws)
    assert not found.draws.equals(forecast(case, idata, draws=4000).draws)


def test_parts_with_names_share_one_model(case):
    with pm.Model() as model:
        case.build(1, name="a")
        case.build(1, name="b")
    assert {f"a::{case.parameter}", f"b::{case.parameter}"} <= set(model.named_vars)
    assert "date" not in model.coords
    alone = case.build(1)
    logp = [uncompiled(m, [m.logp()])(jittered_point(m, size=0))[0] for m in (model, alone)]
    assert logp[0] == pytest.approx(2 * logp[1])


def test_percent_gives_the_same_answers(name, case):
    _, decimal = fitted(name)
    expected = forecast(case, decimal)
    model = case.build(100, unit="percent")
    percent = fit(case, model, 3)
    for observed, values in percent.log_likelihood.items():
        totals = [x.sum(x.dims[2:]) for x in (values, decimal.log_likelihood[observed])]
        assert_same_mean(*totals)
    found = forecast(case, percent)
    # A good verdict vouches for 400 effective draws in each fit.
    for moment in ("mean", "cov"):
        error = getattr(expected.conditional, moment).std(axis=0) * (2 / 400) ** 0.5
        gap = np.abs(getattr(found, moment) - getattr(expected, moment)).to_numpy()
        assert np.all(gap <= STANDARD_ERRORS * error + 1e-9 * np.abs(getattr(expected, moment)))


def test_percent_without_its_unit_is_refused(case):
    if case.forecast is None:
        pytest.skip("not a model of returns")
    with pytest.raises(bf.InputError, match="percent"):
        forecast(case, fit(case, case.build(100), 1))


def test_save_and_load_lose_nothing(name, case, tmp_path):
    _, idata = fitted(name)
    bf.save(idata, tmp_path / "fit.nc")
    loaded = bf.load(tmp_path / "fit.nc")
    assert loaded.equals(idata)
    assert bf.verdict(loaded) == bf.verdict(idata)
    before, after = (forecast(case, x, draws=4000) for x in (idata, loaded))
    pd.testing.assert_frame_equal(before.draws, after.draws)
    pd.testing.assert_frame_equal(before.cov, after.cov)
    assert before.as_of == after.as_of


@pytest.mark.parametrize(
    ("horizon", "count"),
    [(1, 40_000), (5, 40_000), (60, 8000), pytest.param(252, 20_000, marks=pytest.mark.slow)],
)
def test_forecast_moments_agree_with_its_draws(name, case, horizon, count):
    predictive = forecast(case, fitted(name)[1], horizon=horizon, draws=count)
    draws = predictive.draws.to_numpy()
    assert predictive.paths.shape == (count, horizon, len(predictive.mean))
    np.testing.assert_allclose(
        np.prod(1 + predictive.paths.to_numpy(), axis=1) - 1, draws, atol=1e-12
    )
    assert_moments_of_draws(predictive)


@pytest.mark.slow
def test_plain_pm_sample_agrees_with_fit(name, case):
    model, idata = fitted(name)
    plain = pm.sample(model=model, chains=4, random_seed=4, quiet=True)
    assert_same_mean(plain.posterior[case.parameter], idata.posterior[case.parameter])
    assert forecast(case, plain, model=model).mean.index.equals(forecast(case, idata).mean.index)


def test_plain_pm_sample_runs(case):
    if case.method:
        pytest.skip("left to the slow test above, as its graph is large")
    model = case.build(1)
    with model:
        step = pm.NUTS(
            model.continuous_value_vars,
            max_treedepth=2,
            early_max_treedepth=2,
            compile_kwargs=UNCOMPILED,
        )
        plain = pm.sample(
            2,
            tune=2,
            chains=1,
            step=step,
            random_seed=1,
            quiet=True,
            compute_convergence_checks=False,
            compile_kwargs=UNCOMPILED,
        )
    assert np.isfinite(plain.posterior[case.parameter]).all()


@pytest.mark.slow
def test_fit_and_summary_use_a_fixed_value(case):
    model = pm.do(case.build(1), {case.parameter: np.array(case.fixed, dtype=float)})
    if not model.free_RVs:
        with pytest.raises(bf.InputError, match="nothing to sample"):
            bf.fit(model)
        return
    idata = bf.fit(model, random_seed=1, progress=False)
    summary = az.summary(idata, var_names=case.parameter, kind="stats", round_to="none")
    np.testing.assert_allclose(summary["mean"], np.ravel(case.fixed), atol=1e-12)
    assert bf.verdict(idata).status != "failed"
