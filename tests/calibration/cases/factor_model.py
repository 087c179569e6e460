"""A prior that keeps the loadings positive identifies one factor.

The Gibbs sampler needs the default priors, and is calibrated in tests/models/test_factor_model.py.
"""

import numpy as np
import pymc as pm

import bayesfin as bf
from tests.calibration.case import Case, monthly


def prior(rng):
    return {
        "loadings": rng.lognormal(-3.3, 0.3, (5, 1)),
        "specific_sd": rng.lognormal(-3.5, 0.3, 5),
        "mu": rng.normal(0, 0.01, 5),
    }


def model(truth, rng):
    returns = rng.normal(size=(40, 1)) @ truth["loadings"].T
    returns += rng.normal(truth["mu"], truth["specific_sd"], (40, 5))
    returns[:10, 0] = np.nan
    priors = {
        "loadings": pm.LogNormal.dist(-3.3, 0.3),
        "specific_sd": pm.LogNormal.dist(-3.5, 0.3),
        "mu": pm.Normal.dist(0, 0.01),
    }
    return bf.models.factor_model(monthly(returns), 1, priors=priors)


CASE = Case(prior, model)
