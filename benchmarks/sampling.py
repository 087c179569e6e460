"""Effective samples per CPU-second, beside Stan, stochvol and textbook PyMC.

Each figure is the smallest bulk ESS among the parameters over the CPU time of four chains, warm-up
included and compiling not, as the median over seeds. `gap` is the largest difference between two
posterior means, in posterior standard deviations.
"""

import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import nutpie
import pandas as pd
import pymc as pm

import bayesfin as bf
from benchmarks import series
from benchmarks.measuring import Run, cpu_seconds, show

PEERS = Path(__file__).parent / "peers"
SCRATCH = Path(tempfile.gettempdir()) / "bayesfin-benchmarks"


def with_fit(build, names, seed):
    """Everything that a user waits for counts: building, sampling, the verdict and any retry."""
    started = cpu_seconds()
    idata = bf.fit(build(), random_seed=seed, progress=False)
    return Run.of(idata, names, cpu_seconds() - started)


def with_nutpie(compiled, names, seed, **settings):
    """What plain pm.sample runs once it has compiled."""
    started = cpu_seconds()
    idata = nutpie.sample(compiled(), chains=4, seed=seed, progress_bar=False, **settings)
    return Run.of(idata, names, cpu_seconds() - started)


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


def stan_job(factory, program, y, names, metrics, plain, **settings):
    sides = ours(partial(factory, y, unit="percent"), names, plain)
    return sides | {
        f"Stan {m}": partial(with_stan, program, y, names, m, **settings) for m in metrics
    }


def garch_job(y, plain):
    names = "mu", "omega", "alpha", "beta", "nu"
    factory = partial(bf.models.garch, variance="garch", errors="t")
    return stan_job(factory, "garch_t", y, names, ("dense_e", "diag_e"), plain)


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
    returns, names = 100 * series.panel(360, 30)[0], ("mu", "cov")
    compiled = nutpie.compile_pymc_model(textbook_lkj(returns))
    sides = ours(partial(bf.models.mean_covariance, returns, unit="percent"), names, plain)
    return sides | {"textbook PyMC": partial(with_nutpie, lambda: compiled, names)}


nyse, ibm = 100 * series.nyse(), 100 * series.stocks()["ibm"]
JOBS = {
    "garch-2000": partial(garch_job, nyse[-2000:]),
    "garch-500": partial(garch_job, ibm[-500:]),
    "covariance-30": covariance_job,
    "switching-2500": partial(switching_job, nyse[-2500:]),
    "sv-2000": partial(volatility_job, nyse[-2000:], "basic", 10_000),
    "sv-5000": partial(volatility_job, 100 * bf.datasets.nasdaq()[:5000], "basic", 10_000),
    "sv-t-leverage-2000": partial(volatility_job, nyse[-2000:], "tlx", 25_000),
}


def rows(job, seeds, plain):
    runs = {side: [*map(run, range(1, seeds + 1))] for side, run in JOBS[job](plain).items()}
    medians = {side: pd.DataFrame(map(Run.figures, runs[side])).median() for side in runs}
    best = max(row["ESS/s"] for side, row in medians.items() if side not in ("bf.fit", "pm.sample"))
    for side, row in medians.items():
        gap = Run.pooled(runs["bf.fit"]).gap(Run.pooled(runs[side]))
        yield {"job": job, "side": side, **row, "gap": gap, "x best peer": row["ESS/s"] / best}


def main(options):
    SCRATCH.mkdir(exist_ok=True)
    show(row for job in options.chosen(JOBS) for row in rows(job, options.seeds, options.plain))
