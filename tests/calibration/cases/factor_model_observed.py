import numpy as np
import pymc as pm

import bayesfin as bf
from tests.calibration.case import Case, monthly


def prior(rng):
    return {
        "loadings": rng.normal(1, 0.5, (3, 2)),
        "specific_sd": rng.lognormal(-3.5, 0.3, 3),
        "intercept": rng.normal(0, 0.01, 3),
    }


def model(truth, rng):
    factors = rng.normal(0.005, 0.03, (30, 2))
    returns = (factors - factors.mean(axis=0)) @ truth["loadings"].T
    returns += rng.normal(truth["intercept"], truth["specific_sd"], (30, 3))
    returns[:10, 0] = np.nan
    priors = {
        "loadings": pm.Normal.dist(1, 0.5),
        "specific_sd": pm.LogNormal.dist(-3.5, 0.3),
        "intercept": pm.Normal.dist(0, 0.01),
    }
    return bf.models.factor_model(monthly(returns), factors=monthly(factors, "f"), priors=priors)


CASE = Case(prior, model)
