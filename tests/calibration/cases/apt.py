import numpy as np
import pymc as pm
from scipy import stats

import bayesfin as bf
from tests.calibration.case import Case, monthly

DF, SCALE = 10, 1e-4


def prior(rng, factors=2):
    def wishart(size):
        return np.atleast_2d(stats.wishart.rvs(DF, SCALE * np.eye(size), random_state=rng))

    return {
        "alpha": rng.normal(0, 0.005, 2),
        "beta": rng.normal(0.5, 0.5, (factors, 2)),
        "residual_cov": wishart(2),
        "factor_mean": rng.normal(0, 0.01, factors),
        "factor_cov": wishart(factors),
    }


def model(truth, rng, factory=bf.models.apt):
    factors = rng.multivariate_normal(truth["factor_mean"], truth["factor_cov"], 36)
    errors = rng.multivariate_normal(truth["alpha"], truth["residual_cov"], 36)
    priors = {
        "alpha": pm.Normal.dist(0, 0.005),
        "beta": pm.Normal.dist(0.5, 0.5),
        "residual_cov": pm.Wishart.dist(DF, SCALE * np.eye(2)),
        "factor_mean": pm.Normal.dist(0, 0.01),
        "factor_cov": pm.Wishart.dist(DF, SCALE * np.eye(factors.shape[1])),
    }
    returns = monthly(factors @ truth["beta"] + errors)
    return factory(returns, monthly(factors, "f"), risk_free=0, priors=priors)


CASE = Case(prior, model)
