import pymc as pm

import bayesfin as bf
from tests.contract.case import Case


def build(scale, **options):
    y, X = bf.datasets.industries()["Enrgy"][-60:], bf.datasets.factors()[["Mkt-RF", "HML"]]
    return bf.models.regression(y * scale, X, **options)


CASE = Case(
    build,
    parameter="sigma",
    fixed=0.05,
    prior=lambda: pm.HalfNormal.dist(0.1),
    forecast={"exog": {"Mkt-RF": 0.006, "HML": 0.002}},
)
