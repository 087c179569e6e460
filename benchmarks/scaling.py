"""CPU time and peak memory of a default fit and forecast, at a usual size and at ten times that.

    uv run python -m benchmarks.scaling [JOB ...]

Each size runs in a process of its own, on simulated data, after a small fit that compiles.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import bayesfin as bf

GARCH = {"mu": 3e-4, "omega": 2e-6, "alpha": 0.08, "beta": 0.9, "nu": 7}
VOLATILITY = {"mu": 3e-4, "level": -9.4, "phi": 0.98, "sigma": 0.17}
SWITCHING = GARCH | {
    "omega": [4e-6, 3e-5],
    "alpha": 0.06,
    "beta": 0.85,
    "transition": [[0.99, 0.01], [0.02, 0.98]],
}


def series(name, truth, dates):
    factory = getattr(bf.models, name)
    returns = bf.simulate(factory, truth, dates, random_seed=1)["returns"]
    bf.fit(factory(returns[:200]), progress=False, retry=False, random_seed=1)
    return lambda: bf.forecast(bf.fit(factory(returns), progress=False, random_seed=1))


def allocation(method, size):
    rng = np.random.default_rng(1)
    returns = rng.normal(0.007, 0.04, (size[0], 1)) + rng.normal(0, 0.05, size)

    def job(table):
        model = bf.models.mean_covariance(table, risk_free=0, periods_per_year=12)
        idata = bf.fit(model, method=method, progress=False, random_seed=1)
        return bf.portfolio.max_sharpe(bf.forecast(idata))

    job(returns[:50, :3])
    return partial(job, returns)


JOBS = {
    "allocate-exact": (partial(allocation, "exact"), [(360, 30), (3600, 30), (3600, 300)]),
    "allocate-nuts": (partial(allocation, "nuts"), [(360, 30), (3600, 30)]),
    "garch": (partial(series, "garch", GARCH), [5000, 50_000]),
    "switching_garch": (partial(series, "switching_garch", SWITCHING), [5000, 50_000]),
    "stochastic_volatility": (partial(series, "stochastic_volatility", VOLATILITY), [5000, 50_000]),
}


def measure(name, size):
    job = JOBS[name][0](size)
    started = time.process_time()
    job()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # kilobytes, on Linux
    return f"{name:22} {size!s:12} {time.process_time() - started:7.1f} s {peak:5.2f} GB"


if __name__ == "__main__":
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in sys.argv[1:] or JOBS:
            for size in JOBS[name][1]:
                print(pool.submit(measure, name, size).result(), flush=True)
