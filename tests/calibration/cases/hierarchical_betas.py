import numpy as np
import pymc as pm

import bayesfin as bf
from tests.calibration.case import Case, monthly


def prior(rng):
    mean, sd = rng.normal(1, 0.3, 1), np.abs(rng.normal(0, 0.4, 1))
    beta, sigma = rng.normal(mean, sd, (1, 5)), rng.lognormal(-3.5, 0.3, 5)
    return {
        "beta_mean": mean,
        "beta_sd": sd,
        "beta": beta,
        "sigma": sigma,
        "alpha": rng.normal(0, 0.005, 5),
    }


def model(truth, rng):
    market = rng.normal(0.005, 0.04, (36, 1))
    returns = truth["alpha"] + market @ truth["beta"] + rng.normal(0, truth["sigma"], (36, 5))
    priors = {
        "beta_mean": pm.Normal.dist(1, 0.3),
        "beta_sd": pm.HalfNormal.dist(0.4),
        "sigma": pm.LogNormal.dist(-3.5, 0.3),
        "alpha": pm.Normal.dist(0, 0.005),
    }
    return bf.models.hierarchical_betas(monthly(returns), monthly(market, "f"), priors=priors)


CASE = Case(prior, model)
