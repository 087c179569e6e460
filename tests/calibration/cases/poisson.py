import pymc as pm

import bayesfin as bf
from tests.calibration.case import Case


def model(truth, rng):
    exposure = rng.uniform(0.5, 2, 8)
    counts = rng.poisson(truth["rate"] * exposure)
    return bf.models.poisson(counts, exposure, priors={"rate": pm.Gamma.dist(3, 2)})


CASE = Case(lambda rng: {"rate": rng.gamma(3, 1 / 2)}, model, ("nuts", "exact"))
