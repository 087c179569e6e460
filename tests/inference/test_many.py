import os
import pickle
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

import bayesfin as bf
from bayesfin.data.returns import check_returns
from bayesfin.inference import resuming
from bayesfin.models.fitted import Simulation

TABLE = bf.datasets.industries().iloc[-40:, :3]
DAILY = pd.DataFrame({i: bf.datasets.sp500().to_numpy()[500 * i :][:500] for i in range(6)})
exactly = partial(bf.fit_many, method="exact", draws=10, random_seed=1, progress=False)
normal = bf.models.mean_covariance


def assert_same(fits, others):
    for name, idata in fits.items():
        assert idata.posterior.to_dataset().equals(others[name].posterior.to_dataset()), name


@pytest.fixture
def fitted(monkeypatch):
    """Grows by one with each model that is really fitted."""
    calls, original = [], resuming.fit
    monkeypatch.setattr(resuming, "fit", lambda *a, **k: calls.append(k) or original(*a, **k))
    return calls


def test_a_bad_series_is_named_and_loses_no_other():
    table = TABLE.assign(flat=0.01, wild=TABLE["Durbl"].mask(TABLE["Durbl"] > 0.05, np.inf))
    with pytest.warns(bf.FailureWarning, match=r"2 of 5 series \('flat', 'wild'\) failed"):
        fits = exactly(normal, table)
    assert list(fits) == list(TABLE)
    assert "infinite" in fits.failures["wild"]
    assert "'flat', 'wild'" in repr(fits)
    assert pickle.loads(pickle.dumps(fits)).failures == fits.failures
    with pytest.raises(KeyError, match="is constant"):
        fits["flat"]
    with pytest.raises(bf.InputError, match=r"None of the series worked.*percent"):
        exactly(normal, 100 * TABLE)


def test_draws_depend_on_the_seed_and_the_name_alone():
    fits = exactly(normal, TABLE.assign(twin=TABLE["Durbl"]))
    with ThreadPoolExecutor(2) as executor:
        assert_same(exactly(normal, TABLE.iloc[:, :0:-1], executor), fits)
    assert not np.allclose(fits["twin"].posterior["mu"], fits["Durbl"].posterior["mu"])


def test_a_run_resumes_and_repairs(tmp_path, fitted):
    first = exactly(normal, TABLE.iloc[:, :2], folder=tmp_path)
    next(tmp_path.glob("Durbl*")).write_bytes(b"cut short")
    assert_same(first, exactly(normal, TABLE, folder=tmp_path))
    assert len(fitted) == 2 + 2


def test_a_saved_fit_serves_no_other_job(tmp_path, fitted):
    one = TABLE.iloc[:, :1].set_axis(["../a/b"], axis=1)
    jobs = [
        (normal, one, {}),
        (normal, one + 1e-9 * np.eye(40, 1), {}),
        (normal, one.shift(1, freq="ME"), {}),
        (partial(normal, kind="log"), one, {}),
        (partial(normal, priors=bf.priors.Diffuse()), one, {}),
        (normal, one, {"draws": 11}),
        (normal, one, {"random_seed": 2}),
    ]
    for count, (factory, table, options) in enumerate(jobs, 1):
        exactly(factory, table, folder=tmp_path, **options)
        assert len(fitted) == len(list(tmp_path.iterdir())) == count


def test_a_models_identity_reaches_into_custom_densities_and_scans():
    def identity(power=2, decay=0.5, wrap=lambda x: x):
        with pm.Model() as model:
            mu = pm.Normal("mu")
            path = pytensor.scan(lambda x: decay * x, None, mu, n_steps=3, return_updates=False)
            pm.CustomDist(
                "y", wrap(path), logp=lambda y, m: -((y - m) ** power), observed=[1, 2, 3]
            )
        return resuming._identity(model)

    assert identity() == identity()
    assert len({identity(), identity(power=4), identity(decay=0.6), None}) == 4
    assert identity(wrap=pytensor.wrap_py([pt.dvector], [pt.dvector])(np.sin)) is None


def in_a_notebook():
    """A family and a factory that no other process can import."""

    def simulate(fit, ahead):
        mu = fit.draws["mu"][:, None]
        paths = ahead.rng.normal(mu, 0.05, (ahead.repeats, fit.size, 1))
        return Simulation(paths[..., None], mu, np.full((fit.size, 1, 1), 0.05**2))

    def exact(fit, size, rng):
        return {"mu": rng.normal(fit.returns.mean(), 0.05 / len(fit.returns) ** 0.5, size)}

    family = bf.register("known_variance", simulate=simulate, exact=exact)

    def factory(returns):
        checked = check_returns(returns, risk_free=0)
        with pm.Model(coords={"date": checked.table.index}) as model:
            pm.Normal("returns", pm.Flat("mu"), 0.05, observed=checked.single(""), dims="date")
        return family.describe(model, checked, ["mu"], inexact=None)

    return factory


def assert_like_no_executor(executor):
    factory = in_a_notebook()
    assert_same(exactly(factory, TABLE, executor), exactly(factory, TABLE))
    walk = partial(bf.backtest, TABLE["Durbl"], factory, window=37, random_seed=1, progress=False)
    timing = partial(bf.portfolio.max_utility, risk_aversion=30, budget=None, bounds=None)
    np.testing.assert_array_equal(walk(timing, executor=executor).weights, walk(timing).weights)
    with pytest.warns(bf.DataWarning, match="1 of 1 series had a note. 'Durbl'"):
        exactly(partial(normal, risk_free=TABLE["Manuf"][5:] / 100), TABLE[["Durbl"]], executor)


def test_processes_take_closures_and_registered_families_and_a_dead_one_is_reported():
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert_like_no_executor(executor)
        with pytest.warns(bf.FailureWarning, match="BrokenProcessPool"):
            fits = exactly(
                lambda r: os._exit(1) if r.name == "Manuf" else normal(r), TABLE, executor
            )
        assert list(fits.failures) == ["Manuf"]
        with pytest.raises(BrokenExecutor, match="broke at 2017-01-31"):
            bf.backtest(TABLE, window=37, executor=executor, progress=False)


@pytest.mark.slow
def test_threads_sample_as_one_does():
    options = {"draws": 500, "random_seed": 1, "progress": False}
    with ThreadPoolExecutor(3) as executor:
        fits = bf.fit_many(bf.models.garch, DAILY, executor, **options)
    assert_same(bf.fit_many(bf.models.garch, DAILY, **options), fits)


@pytest.mark.slow
def test_dask_survives_a_killed_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    options, mark = {"draws": 500, "random_seed": 1, "progress": False}, tmp_path / "killed"

    def factory(returns):
        if returns.name == 3 and not mark.exists():
            mark.touch()
            os._exit(1)
        return bf.models.garch(returns)

    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster) as client:
        fits = bf.fit_many(factory, DAILY, client.get_executor(), **options)
        assert_like_no_executor(client)
    assert mark.exists()
    assert_same(bf.fit_many(bf.models.garch, DAILY, **options), fits)


def test_progress_is_counted_and_a_worker_takes_one_core(capsys, monkeypatch):
    monkeypatch.setattr(resuming, "fit", lambda model, **options: options.get("cores"))
    with ThreadPoolExecutor(1) as executor:
        assert bf.fit_many(normal, TABLE, executor)["Durbl"] == 1
    assert "Fitting: 2 of 3" in capsys.readouterr().err
    assert bf.fit_many(normal, TABLE, progress=False)["Durbl"] is None
    assert not capsys.readouterr().err


def test_ctrl_c_cancels_what_has_not_started():
    started = []

    def factory(returns):
        started.append(returns.name)
        if returns.name == 0:
            raise KeyboardInterrupt
        return normal(returns)

    table = dict.fromkeys(range(200), TABLE["Durbl"]) | {0: TABLE["Durbl"].rename(0)}
    with ThreadPoolExecutor(1) as executor, pytest.raises(KeyboardInterrupt):
        exactly(factory, table, executor)
    assert len(started) < 200
