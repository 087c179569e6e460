import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numba.core.caching import IndexDataCacheFile

import bayesfin as bf
from bayesfin.inference import native
from bayesfin.inference.fitting import _suited_settings
from bayesfin.models.registry import specs_of
from tests.helpers import assert_mean, assert_same_mean

Y = bf.datasets.sp500()
pytestmark = pytest.mark.xdist_group("garch")


def fit(model, **options):
    return bf.fit(model, **({"random_seed": 1, "progress": False} | options))


def normal_mean(data=(0.3, 1.2, 0.9)):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("m", 0.25, 3.0), 0.7, observed=np.array(data))
    return model


def two_modes():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("m", 0.0, 3.0) ** 2, 0.01, observed=np.array([4.1]))
    return model


def test_any_pymc_model_is_sampled():
    precision = 1 / 9 + 3 / 0.49
    assert_mean(fit(normal_mean()).posterior["m"], (0.25 / 9 + 2.4 / 0.49) / precision)


@pytest.mark.slow
@pytest.mark.parametrize("mixed", [False, True])
def test_a_model_with_a_discrete_variable_is_sampled(mixed):
    with pm.Model() as model:
        noise, sd = (pm.Normal("noise", 0, 0.6), 0.8) if mixed else (0, 1)
        pm.Normal("y", pm.Bernoulli("k", 0.5) + noise, sd, observed=1.5)
    assert_mean(fit(model).posterior["k"], 1 / (1 + np.exp(-1)))


def test_new_data_of_any_length_or_scale_compiles_nothing_and_is_relabelled():
    ordinary = fit(bf.models.garch(Y[-600:]))
    compiled = dict(native._loaded)
    other, tiny = fit(bf.models.garch(Y[100:400])), fit(bf.models.garch(Y[-600:] / 1000))
    assert native._loaded == compiled
    assert other.observed_data.indexes["date"].equals(Y.index[100:400])
    assert bf.verdict(tiny).status == "good"
    assert_same_mean(tiny.posterior["omega"] * 1e6, ordinary.posterior["omega"])


def test_fits_in_threads_equal_fits_in_turn():
    def job(first):
        return fit(bf.models.garch(Y[first : first + 300]), retry=False).posterior["beta"]

    with ThreadPoolExecutor(3) as pool:
        together, in_turn = list(pool.map(job, [0, 500, 900])), [job(0), job(500), job(900)]
    np.testing.assert_array_equal(together, in_turn)


def test_a_failed_fit_is_retried_warned_of_and_not_forecast():
    with pytest.warns(bf.ConvergenceWarning, match="failed: chains disagree on 'm'.*raise tune="):
        failed = fit(two_modes(), chains=16, draws=50)
    assert bf.verdict(failed).retried

    idata = fit(bf.models.garch(Y[-600:]))
    model, posterior = bf.models.garch(Y[-600:]), idata.posterior.to_dataset()
    plain = idata.copy()
    plain.attrs, plain["posterior"] = (
        {},
        posterior.assign(nu=posterior["nu"] + 9 * posterior["chain"]),
    )
    with pytest.raises(bf.InputError, match="pass model="):
        bf.forecast(plain)
    with pytest.raises(bf.ConvergenceError, match="'nu'"):
        bf.forecast(plain, model=model)
    assert bf.forecast(plain, model=model, force=True, draws=10).horizon == 1


def test_a_retry_keeps_the_shape_that_was_asked_for():
    idata = fit(normal_mean(), draws=150)
    assert bf.verdict(idata).retried
    assert idata.posterior["draw"].to_numpy().tolist() == list(range(150))
    assert idata.sample_stats.sizes["draw"] == 150


@pytest.fixture
def keyboard():
    """A job that runs in the background ignores SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_during_sampling_raises(monkeypatch, keyboard):
    model = bf.models.garch(Y)
    monkeypatch.setattr(
        "bayesfin.progress.Progress.advance_to", lambda *_: signal.raise_signal(signal.SIGINT)
    )
    with pytest.raises(KeyboardInterrupt):
        fit(model, draws=200_000)


def test_ctrl_c_during_compiling_raises_even_if_swallowed(monkeypatch, keyboard):
    def swallow(*_):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise RuntimeError("no compiled object yet") from None

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(native, "_function", lambda *a, **k: swallow())
        fit(normal_mean())
    assert bf.verdict(fit(normal_mean())).status == "good"


def test_a_read_only_cache_is_left_alone(monkeypatch):
    expected = fit(normal_mean()).posterior["m"]
    save = IndexDataCacheFile.save

    def refuse(file, *entry):
        # Kernels have a cache of their own, for which Numba picks a folder that it can write.
        if Path(file._cache_path) == native.NUMBA_CACHE_PATH:
            raise PermissionError("read-only")
        save(file, *entry)

    monkeypatch.setattr(native, "_loaded", {})
    monkeypatch.setattr(native, "_cache_key", lambda *_: "not in the cache")
    monkeypatch.setattr(native.os, "access", lambda *_: False)
    monkeypatch.setattr(IndexDataCacheFile, "save", refuse)
    np.testing.assert_array_equal(fit(normal_mean()).posterior["m"], expected)


@pytest.mark.slow
def test_two_processes_share_a_cold_cache_and_a_warm_one_gives_the_same_draws(tmp_path):
    code = (
        "import bayesfin as bf; "
        "idata = bf.fit(bf.models.garch(bf.datasets.sp500()[-500:]), random_seed=1); "
        "print(idata.posterior['beta'].sum().item().hex())"
    )

    def run(_):
        env = os.environ | {
            "PYTENSOR_FLAGS": f"base_compiledir={tmp_path}",
            "NUMBA_CACHE_DIR": str(tmp_path),
        }
        return subprocess.run(
            [sys.executable, "-c", code], env=env, check=True, capture_output=True
        ).stdout

    with ThreadPoolExecutor(2) as pool:
        cold = list(pool.map(run, range(2)))
    assert cold == [run(None)] * 2


def test_progress_goes_to_standard_error(capsys):
    bf.fit(normal_mean(), random_seed=1)
    assert capsys.readouterr() == ("", "Compiling...\nSampling...\n")


def test_a_hierarchy_of_factories_forecasts_each_part():
    with pm.Model() as model:
        nu = pm.Uniform("nu", 3, 30)
        for name, returns in (("sp", Y[-300:]), ("nq", bf.datasets.nasdaq()[-200:])):
            bf.models.garch(
                returns, name=name, mean="zero", priors={"nu": nu, "alpha": 0.1, "beta": 0.8}
            )
    point = bf.at_parameters(model, {"nu": 5, "sp::omega": 1e-5, "nq::omega": 2e-5})
    alone = bf.at_parameters(
        bf.models.garch(Y[-300:], mean="zero"), {"nu": 5, "omega": 1e-5, "alpha": 0.1, "beta": 0.8}
    )
    pd.testing.assert_frame_equal(
        bf.forecast(point, name="sp", random_seed=1).draws, bf.forecast(alone, random_seed=1).draws
    )
    with pytest.raises(bf.InputError, match="'sp', 'nq'; choose one with name="):
        bf.forecast(point)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draws": 0}, "draws must be"),
        ({"draws": 10**8}, "past the limit"),
        ({"draws": 10**7, "chains": 256}, r"needs about [\d,.]+ GB.*fewer draws"),
        ({"method": "advi"}, "choose from"),
        ({"random_seed": -1}, "random_seed must be"),
        ({"target_acept": 0.9}, "target_acept"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(bf.InputError, match=message):
        fit(bf.models.garch(Y[-600:]), **options)


@pytest.mark.parametrize(("dimensions", "expected"), [(20, "low_rank"), (600, None)])
def test_the_low_rank_metric_is_kept_for_few_dimensions(dimensions, expected):
    specs = specs_of(bf.models.garch(bf.datasets.sp500()[-100:]))
    assert _suited_settings(specs, dimensions).get("adaptation") == expected
