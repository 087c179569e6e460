"""Measure the out-of-sample results in docs/backtests.md, and time backtests and many fits.

    uv run python benchmarks/out_of_sample.py [JOB]...

`portfolios` and `risk`, the default, print the tables of results. `exact`, `nuts`, `daily`, `many`
and `dask` print times, after a warm-up that compiles.
"""

import os
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

import bayesfin as bf

QUIET = {"random_seed": 1, "progress": False}
COST = 0.001


def show(table, formats):
    print(f"| | {' | '.join(formats)} |\n|{'---|' * (len(formats) + 1)}")
    for name, row in table.items():
        cells = (format(row[column], spec) for column, spec in formats.items())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def portfolios():
    returns, factors = bf.datasets.industries(), bf.datasets.factors()
    rows = {}
    for name, terms in {"Long only": {}, "Unconstrained": {"bounds": None, "budget": None}}.items():
        utility = partial(bf.portfolio.max_utility, risk_aversion=3, cost=COST, **terms)
        result = bf.backtest(
            returns, portfolio=utility, cost=COST, risk_free=factors["RF"], **QUIET
        )
        rows |= {f"{name}, {key}": row for key, row in result.summary().iterrows()}
    print(result._summary().facts)
    ratios = [
        "Sharpe ratio",
        "its standard error",
        "Sharpe ratio less the model's",
        "error of that",
    ]
    show(
        rows,
        dict.fromkeys(["return", "volatility"], ".1%")
        | dict.fromkeys(ratios, "z.2f")
        | {"worst drawdown": ".0%", "turnover": ".0%", "certainty equivalent": ".1%"},
    )


def risk():
    garch = bf.models.garch
    models = {
        "normal, constant": bf.baselines.sample_moments,
        "t-GARCH": garch,
        "skewed t-GJR": partial(garch, variance="gjr", errors="skew_t"),
    }
    series = {"S&P 500": bf.datasets.sp500(), "Nasdaq": bf.datasets.nasdaq()}
    rows = {
        f"{name}, {label}": bf.backtest_risk(returns, model, **QUIET).summary()
        for name, returns in series.items()
        for label, model in models.items()
    }
    counts = dict.fromkeys(["forecasts", "breaches"], "d")
    tests = dict.fromkeys(["Kupiec p-value", "independence p-value"], ".3f")
    show(rows, counts | tests | {"traffic light": "s", "loss over expected shortfall": ".2f"})


def timed(label, job):
    wall, cpu = time.perf_counter(), time.process_time()
    result = job()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{label}: {wall:.1f} s; {cpu:.1f} CPU s in this process", flush=True)
    return result


def thirty_assets(method, months=240):
    rng, dates = np.random.default_rng(30), 120 + months
    common = rng.normal(0.006, 0.04, (dates, 1)) * rng.normal(1, 0.3, 30)
    index = pd.date_range("1990-01-31", periods=dates, freq="ME")
    returns = pd.DataFrame(common + rng.normal(0, 0.06, (dates, 30)), index)
    run = partial(bf.backtest, method=method, cost=COST, **QUIET)
    run(returns[:121])
    timed(f"{months} windows of 30 assets, {method}", lambda: run(returns))


def daily():
    returns = bf.datasets.sp500()[-3500:]
    bf.backtest_risk(returns[:1005], **QUIET)
    timed("2500 daily t-GARCH forecasts, with 10 fits", lambda: bf.backtest_risk(returns, **QUIET))


def many(executor=None, factory=bf.models.garch):
    series = [bf.datasets.sp500(), bf.datasets.nasdaq()]
    table = {i: series[i % 2][30 * i :][:2000].rename(i) for i in range(100)}
    bf.fit(bf.models.garch(table[0]), **QUIET)
    with executor or ProcessPoolExecutor(2, get_context("spawn")) as workers:
        fits = timed("100 t-GARCH fits", lambda: bf.fit_many(factory, table, workers, **QUIET))
    print(fits.verdicts()["status"].value_counts().to_dict(), "failed:", len(fits.failures))


def dask():
    """The same fits, with one worker killed half way."""
    from distributed import Client, LocalCluster

    def factory(returns):
        if returns.name == 50 and not mark.exists():
            mark.touch()
            os._exit(1)
        return bf.models.garch(returns)

    local = {"host": "127.0.0.1", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, **local)
    with cluster, tempfile.TemporaryDirectory() as folder:
        mark = Path(folder, "killed")
        many(Client(cluster), factory)


JOBS = {job.__name__: job for job in (portfolios, risk, daily, many, dask)}
JOBS |= {method: partial(thirty_assets, method) for method in ("exact", "nuts")}

if __name__ == "__main__":
    warnings.showwarning = lambda message, *_: print(f"Note: {message}", file=sys.stderr)
    for name in sys.argv[1:] or ["portfolios", "risk"]:
        JOBS[name]()
