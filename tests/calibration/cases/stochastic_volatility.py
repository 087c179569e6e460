import numpy as np
import pymc as pm

import bayesfin as bf
from tests.calibration.case import Case


def prior(rng):
    return {
        "mu": rng.normal(0, 1e-3),
        "level": rng.normal(-9, 1),
        "phi": 2 * rng.beta(20, 1.5) - 1,
        "sigma": abs(rng.normal(0, 0.4)),
    }


def model(truth, rng):
    h = [rng.normal(0, truth["sigma"] / np.sqrt(1 - truth["phi"] ** 2))]
    for shock in rng.normal(0, truth["sigma"], 199):
        h.append(truth["phi"] * h[-1] + shock)
    returns = rng.normal(truth["mu"], np.exp((truth["level"] + np.array(h)) / 2))
    priors = {
        "mu": pm.Normal.dist(0, 1e-3),
        "level": pm.Normal.dist(-9, 1),
        "phi": 2 * pm.Beta.dist(20, 1.5) - 1,
        "sigma": pm.HalfNormal.dist(0.4),
    }
    return bf.models.stochastic_volatility(returns, priors=priors, kind="log", unit="decimal")


CASE = Case(prior, model)
