import numpy as np
import pymc as pm

import bayesfin as bf
from tests.calibration.case import Case, unit_t, until

START = 1e-4


def prior(rng):
    values = until(
        lambda omega, alpha, beta: (
            (alpha + beta < 1).all() and np.diff(omega / (1 - alpha - beta)) > 0
        ),
        lambda: {
            "omega": rng.lognormal(-11, 1, 2),
            "alpha": rng.beta(1, 4, 2),
            "beta": rng.beta(2, 1, 2),
        },
    )
    leave = rng.beta(1, 100, 2)
    transition = np.array([[1 - leave[0], leave[0]], [leave[1], 1 - leave[1]]])
    return values | {
        "transition": transition,
        "mu": rng.normal(0, 1e-3),
        "nu": 2 + rng.exponential(10),
    }


def model(truth, rng):
    (_, up), (down, _) = truth["transition"]
    shocks, square, h, state = [], START, START, int(rng.random() < up / (up + down))
    for z in unit_t(rng, truth["nu"], 400):
        h = truth["omega"] + truth["alpha"] * square + truth["beta"] * h
        shocks.append(h[state] ** 0.5 * z)
        square, state = shocks[-1] ** 2, int(rng.random() < truth["transition"][state, 1])
    priors = {"mu": pm.Normal.dist(0, 1e-3), "omega": pm.LogNormal.dist(-11, 1)}
    return bf.models.switching_garch(
        truth["mu"] + np.array(shocks),
        initial_variance=START,
        priors=priors,
        kind="log",
        unit="decimal",
        periods_per_year=252,
    )


CASE = Case(prior, model)
