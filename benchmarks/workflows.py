"""Wall time of comparisons, backtests and many fits, after a small run that compiles."""

import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from distributed import Client, LocalCluster

import bayesfin as bf
from benchmarks import series
from benchmarks.measuring import show

QUIET = {"random_seed": 1, "progress": False}


def backtest(method, windows, **running):
    returns = series.panel(120 + windows, 30)[0]
    result = bf.backtest(returns, risk_free=0, cost=0.001, method=method, **running, **QUIET)
    return len(result.failures)


def backtest_on_workers(windows):
    """Starting the two processes counts."""
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        return backtest("nuts", windows, executor=pool)


def risk_backtest(days):
    model = partial(bf.models.garch, variance="garch", errors="t")
    return len(bf.backtest_risk(series.nyse()[-1000 - days :], model, **QUIET).failures)


def many_fits(count):
    """On two Dask workers, one of which is killed half way. Starting them counts."""

    def factory(returns):
        if returns.name == f"asset {count // 2}" and not killed.exists():
            killed.touch()
            os._exit(1)
        return bf.models.garch(returns, variance="garch", errors="t")

    local = {"host": "127.0.0.1", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, **local)
    with cluster, Client(cluster) as client, tempfile.TemporaryDirectory() as folder:
        killed = Path(folder, "killed")
        fits = bf.fit_many(factory, series.daily_panel(2000, count), client, **QUIET)
        assert killed.exists()
    return count - len(fits)


def compare(days):
    returns = series.nyse()[-days:]
    models = {v: bf.models.garch(returns, variance=v, errors="t") for v in ("garch", "gjr")}
    bf.compare({name: bf.fit(model, **QUIET) for name, model in models.items()}, **QUIET)
    return 0


JOBS = {
    "backtest-exact": ("240 months, 30 assets", lambda n: backtest("exact", n), 2, 240),
    "backtest-nuts": ("240 months, 30 assets", lambda n: backtest("nuts", n), 2, 240),
    "backtest-workers": ("the same by NUTS in two processes", backtest_on_workers, 2, 240),
    "backtest_risk": ("3000 days of t-GARCH, 12 fits", risk_backtest, 250, 3000),
    "fit_many": ("100 t-GARCH fits of 2000 days, a worker killed", many_fits, 2, 100),
    "compare": ("GARCH and GJR, 2000 days, with the fits", compare, 300, 2000),
}


def rows(names):
    for name in names:
        what, job, trial, size = JOBS[name]
        job(trial)
        started = time.perf_counter()
        failures = job(size)
        seconds = time.perf_counter() - started
        yield {"job": name, "size": what, "wall seconds": seconds, "failed": failures}


def main(options):
    show(rows(options.chosen(JOBS)))
