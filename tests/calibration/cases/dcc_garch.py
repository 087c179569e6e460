import numpy as np
import pymc as pm

import bayesfin as bf
from tests.calibration.case import Case, until
from tests.dcc_reference import simulated

START = 1e-4


def prior(rng):
    def rates():
        return until(
            lambda alpha, beta: alpha + beta < 1,
            lambda: {"alpha": rng.beta(1, 4), "beta": rng.beta(2, 1)},
        )

    def correlations():
        upper = np.triu(rng.uniform(-1, 1, (3, 3)), 1)
        return {"corr": np.eye(3) + upper + upper.T}

    margins = [rates() for _ in range(3)]
    return {
        **{name: np.array([x[name] for x in margins]) for name in ("alpha", "beta")},
        **{f"corr_{name}": value for name, value in rates().items()},
        **until(lambda corr: np.linalg.det(corr) > 0, correlations),
        "mu": rng.normal(0, 1e-3, 3),
        "omega": rng.lognormal(-11.5, 0.5, 3),
        "nu": 2 + rng.exponential(10),
    }


def model(truth, rng):
    priors = {"mu": pm.Normal.dist(0, 1e-3), "omega": pm.LogNormal.dist(-11.5, 0.5)}
    returns = simulated(truth, 300, rng, START)
    return bf.models.dcc_garch(
        returns, initial_variance=START, priors=priors, kind="log", unit="decimal"
    )


CASE = Case(prior, model)
