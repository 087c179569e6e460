import pymc as pm

import bayesfin as bf
from tests.contract.case import Case


def build(scale, **options):
    y, X = bf.datasets.industries()["Enrgy"][-200:] < 0, bf.datasets.factors()[["Mkt-RF", "HML"]]
    return bf.models.logistic(y, X, **options)


CASE = Case(
    build, parameter="beta", fixed=[-30, 0], prior=lambda: pm.Normal.dist(0, 50), forecast=None
)
