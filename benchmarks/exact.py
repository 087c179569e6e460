"""Time exact draws beside R's bayesm, and measure the memory that 500 assets take.

    OMP_NUM_THREADS=1 uv run python benchmarks/exact.py

`Rscript`, with bayesm and jsonlite, must be on PATH. Both sides draw 4000 times from the same
conjugate posterior of the same data; times are CPU seconds, the median of five runs.
"""

import json
import resource
import subprocess
import sys
import time

import numpy as np

import bayesfin as bf

DRAWS, RUNS = 4000, 5
MEAN, TAU, SPARE_DF, SCALE = 0.005, 10.0, 5, 0.01
BAYESM = """
job <- jsonlite::fromJSON(readLines(file("stdin"), warn = FALSE))
n <- ncol(job$Y); X <- matrix(1, nrow(job$Y)); B <- matrix(job$mean, 1, n)
A <- matrix(job$tau); V <- diag(job$scale, n); draw <- bayesm::rmultireg
mu <- matrix(0, n, job$draws); cov <- matrix(0, n * n, job$draws)
times <- replicate(job$runs, sum(system.time(for (i in seq_len(job$draws)) {
  one <- draw(job$Y, X, B, A, job$df, V); mu[, i] <<- one$B; cov[, i] <<- one$Sigma
})[1:2]))
variance <- diag(matrix(rowMeans(cov), n))
cat(jsonlite::toJSON(list(time = median(times), variance = variance), digits = NA))
"""


def simulate(dates, assets):
    """Monthly returns with one common factor."""
    rng = np.random.default_rng(assets)
    common = rng.normal(0.006, 0.04, (dates, 1)) * rng.normal(1, 0.3, assets)
    return common + rng.normal(0, 0.06, (dates, assets))


def timed(job):
    """Give the median CPU time of a job after a warm-up, and its answer."""
    job()
    times = []
    for _ in range(RUNS):
        started = time.process_time()
        answer = job()
        times.append(time.process_time() - started)
    return np.median(times), answer


def beside_bayesm(dates, assets):
    Y, df = simulate(dates, assets), assets + SPARE_DF
    prior = bf.priors.Conjugate(MEAN, TAU, df, SCALE)
    building, model = timed(lambda: bf.models.mean_covariance(Y, priors=prior))
    ours, idata = timed(lambda: bf.fit(model, method="exact", draws=DRAWS // 4, progress=False))
    job = {"mean": MEAN, "tau": TAU, "df": df, "scale": SCALE, "draws": DRAWS, "runs": RUNS}
    reply = subprocess.check_output(
        ["Rscript", "-e", BAYESM.replace("{\n", "{").strip().replace("\n", ";")],
        input=json.dumps(job | {"Y": Y.tolist()}),
        text=True,
    )
    theirs = json.loads(reply)
    variance = np.diag(idata.posterior["cov"].mean(["chain", "draw"]))
    (peer,), gap = theirs["time"], np.abs(variance / theirs["variance"] - 1).max()
    print(
        f"{assets} assets, {dates} dates: bayesm {peer:.3f} s; fit {ours:.3f} s "
        f"({peer / ours:.1f}x); with the factory {ours + building:.3f} s "
        f"({peer / (ours + building):.1f}x); variances differ by at most {gap:.1%}",
        flush=True,
    )


def many_assets(starts):
    Y = simulate(360, 500)
    for asset in range(500):
        Y[: 300 * (asset % starts) // starts, asset] = np.nan
    factory = bf.models.mean_covariance
    started = time.process_time()
    idata = bf.fit(factory(Y), progress=False)
    fitted = time.process_time()
    bf.forecast(idata)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # bytes on macOS, else kilobytes
    print(
        f"500 assets, 360 dates, {starts} start dates: factory and fit {fitted - started:.1f} s, "
        f"forecast {time.process_time() - fitted:.1f} s, "
        f"peak {peak / (1e9 if sys.platform == 'darwin' else 1e9 / 1024):.2f} GB"
    )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        many_assets(int(sys.argv[1]))
    else:
        for size in ((120, 5), (360, 30), (1000, 60)):
            beside_bayesm(*size)
        for starts in ("1", "50"):  # each in a process of its own, for its peak memory
            subprocess.run([sys.executable, __file__, starts], check=True)
