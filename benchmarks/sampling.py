"""Effective samples per CPU-second, beside Stan, stochvol and textbook PyMC.

    uv run --group benchmarks python -m benchmarks.sampling [JOB ...] [--seeds 3]

CmdStan (found through CMDSTAN) and R with stochvol (Rscript on PATH) come from conda-forge. Each
figure is the smallest bulk ESS among the parameters over the CPU time of four chains, warm-up
included and compiling not, as the median over seeds. `gap` is the largest difference between two
posterior means, in posterior standard deviations.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import arviz as az
import numpy as np
import nutpie
import pandas as pd
import pymc as pm

import bayesfin as bf

PEERS = Path(__file__).parent / "peers"
SCRATCH = Path(tempfile.gettempdir()) / "bayesfin-benchmarks"


@dataclass
class Run:
    draws: dict[str, np.ndarray]
    seconds: float
    divergences: int = 0

    def entries(self):
        flat = [x.reshape(*x.shape[:2], -1) for x in self.draws.values()]
        values = np.concatenate(flat, axis=-1)
        return values[..., values.std(axis=(0, 1)) > 0]

    def figures(self):
        values = self.entries()
        entries = [values[..., i] / values[..., i].std() for i in range(values.shape[-1])]
        ess = min(float(az.ess(x)) for x in entries)
        return {
            "ESS/s": ess / self.seconds,
            "seconds": self.seconds,
            "R-hat": max(float(az.rhat(x)) for x in entries),
            "divergent %": 100 * self.divergences / values[..., 0].size,
        }


def cpu_seconds():
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def from_trace(idata, names, seconds):
    draws = {name: idata.posterior[name].to_numpy() for name in names}
    return Run(draws, seconds, int(idata.sample_stats["diverging"].sum()))


def with_fit(build, names, seed):
    """Everything that a user waits for counts: building, sampling, the verdict and any retry."""
    started = cpu_seconds()
    idata = bf.fit(build(), random_seed=seed, progress=False)
    return from_trace(idata, names, cpu_seconds() - started)


def with_nutpie(compiled, names, seed, **settings):
    """What plain pm.sample runs once it has compiled."""
    started = cpu_seconds()
    idata = nutpie.sample(compiled(), chains=4, seed=seed, progress_bar=False, **settings)
    return from_trace(idata, names, cpu_seconds() - started)


@cache
def stan_program(name):
    from cmdstanpy import CmdStanModel, disable_logging

    disable_logging()
    source = Path(shutil.copy2(PEERS / f"{name}.stan", SCRATCH))
    return CmdStanModel(stan_file=source, stanc_options={"O1": True})


def with_stan(name, y, names, metric, seed, **settings):
    program, started = stan_program(name), cpu_seconds()
    data = {"T": len(y), "y": y.to_numpy()}
    fit = program.sample(data, seed=seed, metric=metric, show_progress=False, **settings)
    seconds = cpu_seconds() - started
    draws = fit.draws_xr(list(names))
    return Run({n: draws[n].to_numpy() for n in names}, seconds, int(fit.divergences.sum()))


def with_stochvol(y, variant, names, draws, seed):
    np.savetxt(SCRATCH / "returns.csv", y)
    arguments = [
        SCRATCH / "returns.csv",
        SCRATCH / "draws.csv",
        seed,
        variant,
        np.log(y.var(ddof=0)),
        draws,
    ]
    command = ["Rscript", PEERS / "stochvol.R", *arguments]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    table = pd.read_csv(SCRATCH / "draws.csv").rename(columns={"mu": "level"})
    return Run({n: table[n].to_numpy().reshape(4, -1) for n in names}, float(done.stdout))


def textbook_lkj(returns):
    with pm.Model() as model:
        assets = returns.shape[1]
        root, _, _ = pm.LKJCholeskyCov("root", n=assets, eta=2, sd_dist=pm.HalfNormal.dist(10))
        pm.Deterministic("cov", root @ root.T)
        pm.MvNormal("returns", pm.Normal("mu", 0, 5, shape=assets), chol=root, observed=returns)
    return model


def ours(build: Callable, names, plain):
    sides = {"bf.fit": partial(with_fit, build, names)}
    bf.fit(build(), draws=50, tune=50, chains=1, retry=False, progress=False)  # compile
    if plain:
        compiled = nutpie.compile_pymc_model(build())
        sides["pm.sample"] = partial(with_nutpie, lambda: compiled, names)
    return sides


def percent(series, first, count):
    return 100 * series.dropna().iloc[first : first + count]


def stan_job(factory, program, y, names, metrics, plain, **settings):
    sides = ours(partial(factory, y, unit="percent"), names, plain)
    return sides | {
        f"Stan {m}": partial(with_stan, program, y, names, m, **settings) for m in metrics
    }


def garch_job(y, plain):
    names = "mu", "omega", "alpha", "beta", "nu"
    return stan_job(bf.models.garch, "garch_t", y, names, ("dense_e", "diag_e"), plain)


def switching_job(y, plain):
    factory = partial(bf.models.switching_garch, variance="gjr")
    names = "mu", "omega", "alpha", "gamma", "beta", "nu"
    return stan_job(factory, "switching_gjr_t", y, names, ("dense_e",), plain, adapt_delta=0.9)


def volatility_job(y, variant, draws, plain):
    y, fat, leverage = y - y.mean(), "t" in variant, "l" in variant
    names = ("level", "phi", "sigma", *["nu"] * fat, *["rho"] * leverage)
    options = {"errors": "t" if fat else "normal", "leverage": leverage, "mean": "zero"}
    build = partial(bf.models.stochastic_volatility, y, unit="percent", **options)
    return ours(build, names, plain) | {
        "stochvol": partial(with_stochvol, y, variant, names, draws)
    }


def covariance_job(plain):
    returns = 100 * pd.concat([bf.datasets.industries(), bf.datasets.size_portfolios()], axis=1)
    returns, names = returns.iloc[100:460], ("mu", "cov")
    compiled = nutpie.compile_pymc_model(textbook_lkj(returns))
    sides = ours(partial(bf.models.mean_covariance, returns, unit="percent"), names, plain)
    return sides | {"textbook PyMC": partial(with_nutpie, lambda: compiled, names)}


nasdaq, oil = bf.datasets.nasdaq(), bf.datasets.oil()
JOBS = {
    "garch-2000": partial(garch_job, percent(nasdaq, 1500, 2000)),
    "garch-500": partial(garch_job, percent(oil, 3000, 500)),
    "covariance-30": covariance_job,
    "switching-2500": partial(switching_job, percent(oil, 1000, 2500)),
    "sv-2000": partial(volatility_job, percent(nasdaq, 1500, 2000), "basic", 10_000),
    "sv-5000": partial(volatility_job, percent(nasdaq, 0, 5000), "basic", 10_000),
    "sv-t-1000": partial(volatility_job, percent(oil, 1000, 1000), "t", 10_000),
    "sv-leverage-1000": partial(volatility_job, percent(nasdaq, 1500, 1000), "lx", 20_000),
    "sv-t-leverage-2000": partial(volatility_job, percent(nasdaq, 1500, 2000), "tlx", 25_000),
    "sv-t-leverage-2000-uncorrected": partial(
        volatility_job, percent(nasdaq, 1500, 2000), "tl", 10_000
    ),
}


def measure(job, seeds, plain):
    runs = {
        side: [run(seed) for seed in range(1, seeds + 1)] for side, run in JOBS[job](plain).items()
    }
    table = pd.DataFrame(
        {side: pd.DataFrame([r.figures() for r in rs]).median() for side, rs in runs.items()}
    ).T
    pooled = {side: np.concatenate([r.entries() for r in rs]) for side, rs in runs.items()}
    mean, sd = pooled["bf.fit"].mean(axis=(0, 1)), pooled["bf.fit"].std(axis=(0, 1))
    table["gap"] = [np.max(np.abs(x.mean(axis=(0, 1)) - mean) / sd) for x in pooled.values()]
    best_peer = table["ESS/s"].drop(["bf.fit", "pm.sample"], errors="ignore").max()
    table["x best peer"] = table["ESS/s"] / best_peer
    print(f"\n{job}\n{table.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", choices=list(JOBS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-plain", action="store_true", help="leave out plain pm.sample")
    parser.add_argument("--switching-on", metavar="CSV", help="percent returns in its last column")
    arguments = parser.parse_args()
    if arguments.switching_on:
        returns = pd.read_csv(arguments.switching_on).iloc[:2500, -1]
        JOBS["switching-2500"] = partial(switching_job, returns)
    SCRATCH.mkdir(exist_ok=True)
    warnings.simplefilter("ignore", bf.ConvergenceWarning)
    for job in arguments.jobs or JOBS:
        measure(job, arguments.seeds, not arguments.no_plain)
