"""Exact draws beside R's bayesm: 4000 from the same conjugate posterior, in CPU seconds."""

import json
import subprocess

import numpy as np

import bayesfin as bf
from benchmarks import series
from benchmarks.measuring import show, timed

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


def beside_bayesm(dates, assets):
    Y, df = series.panel(dates, assets)[0].to_numpy(), assets + SPARE_DF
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
    row = {"assets": assets, "dates": dates, "bayesm": peer, "fit": ours, "x": peer / ours}
    return row | {"x with the factory": peer / (ours + building), "variances differ": gap}


def main(options):
    show(beside_bayesm(*size) for size in ((120, 5), (360, 30), (1000, 60)))
