import numpy as np
import pymc as pm

import bayesfin as bf
from tests.calibration.case import Case, unit_t, until

START = 1e-4


def prior(rng):
    values = until(
        lambda alpha, beta: alpha + beta < 1,
        lambda: {"alpha": rng.beta(1, 4), "beta": rng.beta(2, 1)},
    )
    scales = {"mu": rng.normal(0, 1e-3), "omega": rng.lognormal(-11.5, 0.5)}
    return values | scales | {"nu": 2 + rng.exponential(10)}


def model(truth, rng):
    shocks, square, h = [], START, START
    for z in unit_t(rng, truth["nu"], 400):
        h = truth["omega"] + truth["alpha"] * square + truth["beta"] * h
        shocks.append(h**0.5 * z)
        square = shocks[-1] ** 2
    priors = {"mu": pm.Normal.dist(0, 1e-3), "omega": pm.LogNormal.dist(-11.5, 0.5)}
    returns = truth["mu"] + np.array(shocks)
    return bf.models.garch(
        returns,
        "garch",
        errors="t",
        initial_variance=START,
        priors=priors,
        kind="log",
        unit="decimal",
    )


CASE = Case(prior, model)
