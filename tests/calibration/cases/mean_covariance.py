import numpy as np
from scipy import stats

import bayesfin as bf
from tests.calibration.case import Case, monthly

TAU, DF, SCALE = 10.0, 9, 0.01


def prior(rng):
    cov = stats.invwishart.rvs(DF, SCALE * np.eye(3), random_state=rng)
    return {"cov": cov, "mu": rng.multivariate_normal(np.zeros(3), cov / TAU)}


def model(truth, rng):
    returns = monthly(rng.multivariate_normal(truth["mu"], truth["cov"], 24))
    return bf.models.mean_covariance(returns, priors=bf.priors.Conjugate(0, TAU, DF, SCALE))


CASE = Case(prior, model, ("nuts", "exact"))
