import numpy as np
import pymc as pm
from scipy import stats

import bayesfin as bf
from tests.calibration.case import Case

# The thresholds are values of the sample, so the body stays fixed and only the excesses are drawn.
BODY = np.linspace(-0.015, 0.015, 480)


def prior(rng):
    shapes = {f"{side}xi": rng.normal(0.1, 0.2) for side in ("", "gain_")}
    return shapes | {f"{side}scale": rng.lognormal(-5.5, 0.3) for side in ("", "gain_")}


def model(truth, rng):
    priors, excesses = {}, []
    for side in ("", "gain_"):
        law = stats.genpareto(truth[f"{side}xi"], scale=truth[f"{side}scale"])
        excesses.append(law.rvs(60, random_state=rng))
        priors[f"{side}xi"] = pm.Normal.dist(0.1, 0.2)
        priors[f"{side}scale"] = pm.LogNormal.dist(-5.5, 0.3)
    returns = rng.permutation(np.r_[BODY[0] - excesses[0], BODY, BODY[-1] + excesses[1]])
    return bf.models.extreme_value(returns, 0.9, priors=priors, kind="log", unit="decimal")


CASE = Case(prior, model)
