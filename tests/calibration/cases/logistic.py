import pymc as pm
from scipy import special

import bayesfin as bf
from tests.calibration.case import Case, monthly


def model(truth, rng):
    X = monthly(rng.normal(size=(80, 2)))
    y = special.expit(truth["intercept"] + X @ truth["beta"]) > rng.random(80)
    priors = {"intercept": pm.Normal.dist(0, 0.5), "beta": pm.Normal.dist(0, 1)}
    return bf.models.logistic(y, X, priors=priors)


CASE = Case(lambda rng: {"intercept": rng.normal(0, 0.5), "beta": rng.normal(size=2)}, model)
