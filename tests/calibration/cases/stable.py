import pymc as pm
from scipy import stats

import bayesfin as bf
from tests.calibration.case import Case


def prior(rng):
    return {
        "location": rng.normal(0, 1e-5),
        "scale": rng.lognormal(-11, 0.5),
        "index": rng.uniform(0.9, 2),
        "skew": rng.uniform(-1, 1),
    }


def model(truth, rng):
    law = stats.levy_stable(truth["index"], truth["skew"])
    law.parameterization = "S0"
    priors = {
        "location": pm.Normal.dist(0, 1e-5),
        "scale": pm.LogNormal.dist(-11, 0.5),
        "index": pm.Uniform.dist(0.9, 2),
    }
    returns = truth["location"] + truth["scale"] * law.rvs(200, random_state=rng)
    return bf.models.stable(returns, priors=priors, kind="log", unit="decimal")


CASE = Case(prior, model)
