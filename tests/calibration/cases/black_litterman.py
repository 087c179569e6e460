import numpy as np
import pandas as pd

import bayesfin as bf
from tests.calibration.case import Case

WEIGHTS = pd.Series({"a": 0.5, "b": 0.3, "c": 0.2})
COV = pd.DataFrame(0.01 + np.diag([0.01, 0.02, 0.04]), WEIGHTS.index, WEIGHTS.index)


def model(truth, rng):
    a, b, c = truth["mu"]
    views = [
        bf.View({"a": 1, "b": -1}, rng.normal(a - b, 0.02), sd=0.02),
        bf.View("c", rng.normal(c, 0.03), sd=0.03),
    ]
    return bf.models.black_litterman(cov=COV, market_weights=WEIGHTS, views=views)


def prior(rng):
    return {"mu": rng.multivariate_normal(2.5 * COV @ WEIGHTS, 0.05 * COV)}


CASE = Case(prior, model, ("nuts", "exact"))
