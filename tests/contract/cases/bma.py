import pymc as pm

import bayesfin as bf
from tests.contract.case import Case


def build(scale, **options):
    y, X = bf.datasets.industries()["Enrgy"][-60:], bf.datasets.factors()[["Mkt-RF", "SMB", "HML"]]
    return bf.models.bma(y * scale, X, **options)


CASE = Case(
    build,
    parameter="sigma",
    fixed=0.05,
    prior=lambda: pm.HalfNormal.dist(0.1),
    forecast={"exog": {"Mkt-RF": 0.006, "SMB": 0.0, "HML": 0.002}},
    exempt={"prior_predictive": "the priors of the intercept and of sigma are improper"},
)
