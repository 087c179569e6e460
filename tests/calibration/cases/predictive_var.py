import numpy as np
from scipy import stats

import bayesfin as bf
from tests.calibration.case import Case, monthly

TAU, DF, SCALE = {"intercept": 10.0, "r0(-1)": 0.03, "x0(-1)": 0.03}, 12, 0.01


def prior(rng):
    cov = stats.invwishart.rvs(DF, SCALE * np.eye(2), random_state=rng)
    rows = rng.multivariate_normal(np.zeros(2), cov, 3) / np.sqrt([*TAU.values()])[:, None]
    return {"intercept": rows[0], "coef": rows[1:], "cov": cov}


def model(truth, rng):
    z = [np.array([0.01, -0.01])]
    for shock in rng.multivariate_normal(truth["intercept"], truth["cov"], 60):
        z.append(z[-1] @ truth["coef"] + shock)
    returns, predictor = np.transpose(z)
    priors = bf.priors.Conjugate(0, TAU, DF, SCALE)
    return bf.models.predictive_var(monthly(returns, "r"), monthly(predictor), priors=priors)


CASE = Case(prior, model, ("nuts", "exact"))
