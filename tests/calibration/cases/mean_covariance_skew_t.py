import numpy as np
from scipy import special

import bayesfin as bf
from tests.calibration.case import Case, monthly
from tests.calibration.cases import mean_covariance as normal

DATES = 60


def prior(rng):
    common = rng.normal(0, 3)
    skews = {"common_skew": common, "skew": (common + 2 * rng.standard_t(4, 3)) / 3}
    return normal.prior(rng) | skews | {"nu": 2 + rng.exponential(10)}


def model(truth, rng):
    cov, nu = truth["cov"], truth["nu"]
    shift = np.sqrt((nu - 2) / np.pi) * special.poch(nu / 2, -0.5)
    slant, room = truth["skew"] / np.diag(cov) ** 0.5, 1 - shift**2
    tilt = cov @ slant / np.sqrt(1 + room * slant @ cov @ slant)
    errors = rng.multivariate_normal(np.zeros(3), cov - room * np.outer(tilt, tilt), DATES)
    errors += np.outer(np.abs(rng.normal(size=DATES)), tilt)
    errors *= np.sqrt((nu - 2) / rng.chisquare(nu, (DATES, 1)))
    return bf.models.mean_covariance(
        monthly(truth["mu"] + errors - shift * tilt),
        "skew_t",
        priors=bf.priors.Conjugate(0, normal.TAU, normal.DF, normal.SCALE),
        kind="log",
        unit="decimal",
    )


CASE = Case(prior, model)
