import numpy as np
import pandas as pd
import pymc as pm

import bayesfin as bf
from tests.calibration.case import Case, monthly

COV = np.array([[9, 1], [1, 4]]) / 1e4
NAMES = ["market", "style"]


def prior(rng):
    return {"factor_mean": rng.normal(0, 0.01, 2), "specific_sd": rng.lognormal(-3.5, 0.4, 6)}


def model(truth, rng):
    style, F = rng.normal(size=(31, 6)), rng.multivariate_normal(truth["factor_mean"], COV, 31)
    returns = rng.normal(F[:, :1] + F[:, 1:] * np.roll(style, 1, axis=0), truth["specific_sd"])
    priors = {
        "factor_mean": pm.Normal.dist(0, 0.01),
        "factor_cov": pd.DataFrame(COV, NAMES, NAMES),
        "specific_sd": pm.LogNormal.dist(-3.5, 0.4),
    }
    return bf.models.cross_section(monthly(returns)[1:], {"style": monthly(style)}, priors=priors)


CASE = Case(prior, model)
