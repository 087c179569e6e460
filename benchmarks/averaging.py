"""Time model averaging beside R's BMS, in CPU time, and compare the inclusion probabilities.

The growth data come from BMS itself.
"""

import json
import subprocess

import numpy as np
import pandas as pd

import bayesfin as bf
from bayesfin.kernels.subsets import walk
from bayesfin.models.bma.space import Space
from benchmarks.measuring import show, timed

G = 41**2
PEER = """
suppressMessages(library(BMS)); data(datafls); set.seed(1)
run <- function(data, ...) {
  cpu <- system.time(fit <- bms(data, mprior = "uniform", user.int = FALSE, ...))
  pip <- estimates.bma(fit, order.by.pip = FALSE)[, "PIP"]
  list(seconds = cpu[[1]] + cpu[[2]], pip = unname(pip))
}
cat(jsonlite::toJSON(digits = NA, auto_unbox = TRUE, list(
  data = as.list(datafls),
  all = run(datafls[, 1:17], mcmc = "enumerate", g = "UIP"),
  walk = run(datafls, mcmc = "bd", g = "BRIC", burn = 10000, iter = 100000))))
"""


def main(options):
    run = subprocess.run(["Rscript", "-e", PEER], capture_output=True, text=True, check=True)
    peer = json.loads(run.stdout)
    X = pd.DataFrame(peer["data"])
    y = X.pop("y")

    def space(count, g):
        return Space(X.to_numpy()[:, :count], y.to_numpy(), g, np.full(count, 0.5))

    def whole(count, g):
        model = bf.models.bma(y, X.iloc[:, :count], g=g)
        return bf.inclusion(bf.fit(model, random_seed=1, progress=False))

    def steps():
        start, rng = np.zeros(41, dtype=bool), np.random.default_rng(1)
        return walk(*space(41, G).reduced(), start, 11_000, 10, rng)[1000:].mean(axis=0)

    jobs = [
        ("All 2^16 subsets", "all", lambda: space(16, len(y)).inclusion()),
        ("The same, with model and 4000 draws", "all", lambda: whole(16, len(y))),
        ("MC3, 110,000 steps", "walk", steps),
        ("A default MC3 fit, 3.6 million steps", "walk", lambda: whole(41, G)),
    ]
    show(beside(title, peer[key], *timed(job)) for title, key, job in jobs)


def beside(title, theirs, seconds, found):
    times = {"seconds": seconds, "BMS": theirs["seconds"], "x": theirs["seconds"] / seconds}
    return {"job": title, **times, "gap": np.abs(found - theirs["pip"]).max()}
