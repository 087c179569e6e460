import numpy as np

import bayesfin as bf
from tests.calibration.case import Case, monthly

TAU, DF, SCALE = 2.0, 8, 0.01


def prior(rng):
    sigma = np.sqrt(SCALE / rng.chisquare(DF))
    intercept, *beta = rng.normal(0, sigma / TAU**0.5, 3)
    return {"intercept": intercept, "beta": np.array(beta), "sigma": sigma}


def model(truth, rng):
    X = monthly(rng.normal(0.5, 1, (25, 2)))
    y = truth["intercept"] + X @ truth["beta"] + rng.normal(0, truth["sigma"], 25)
    return bf.models.regression(y, X, priors=bf.priors.Conjugate(0, TAU, DF, SCALE))


CASE = Case(prior, model, ("nuts", "exact"))
