import numpy as np
import pymc as pm
from arch.univariate import SkewStudent

import bayesfin as bf
from tests.calibration.case import Case, until

START = 1e-4


def allowed(alpha, gamma, beta, nu, skew):
    if abs(skew) >= 1 or alpha + gamma < 0:
        return False
    return alpha + gamma * SkewStudent().partial_moment(2, 0.0, [nu, skew]) + beta < 1


def prior(rng):
    values = until(
        allowed,
        lambda: {
            "alpha": rng.beta(1, 4),
            "gamma": rng.normal(0, 0.25),
            "beta": rng.beta(2, 1),
            "nu": 2.05 + rng.exponential(10),  # arch's law starts there
            "skew": rng.normal(0, 0.3),
        },
    )
    return values | {"mu": rng.normal(0, 1e-3), "omega": rng.lognormal(-11.5, 0.5)}


def model(truth, rng):
    shocks, square, fall, h = [], START, START / 2, START
    for z in SkewStudent().ppf(rng.uniform(size=400), [truth["nu"], truth["skew"]]):
        h = truth["omega"] + truth["alpha"] * square + truth["gamma"] * fall + truth["beta"] * h
        shocks.append(h**0.5 * z)
        square, fall = shocks[-1] ** 2, min(shocks[-1], 0) ** 2
    priors = {
        "mu": pm.Normal.dist(0, 1e-3),
        "omega": pm.LogNormal.dist(-11.5, 0.5),
        "nu": 2.05 + pm.Exponential.dist(0.1),
    }
    returns = truth["mu"] + np.array(shocks)
    return bf.models.garch(
        returns, initial_variance=START, priors=priors, kind="log", unit="decimal"
    )


CASE = Case(prior, model)
