import numpy as np
import pymc as pm

import bayesfin as bf
from tests.calibration.case import Case


def prior(rng):
    sigma = np.sort(rng.lognormal(-4.5, 0.7, 2))
    return {"weight": rng.dirichlet([4, 4]), "mu": rng.normal(0, 0.002, 2), "sigma": sigma}


def model(truth, rng):
    chosen = rng.choice(2, 300, p=truth["weight"])
    priors = {"mu": pm.Normal.dist(0, 0.002), "sigma": pm.LogNormal.dist(-4.5, 0.7)}
    return bf.models.mixture(rng.normal(truth["mu"][chosen], truth["sigma"][chosen]), priors=priors)


CASE = Case(prior, model)
