import pymc as pm

import bayesfin as bf
from tests.contract.case import Case


def build(scale, **options):
    returns, market = bf.datasets.industries().iloc[-48:, :6], bf.datasets.factors()["Mkt-RF"]
    return bf.models.hierarchical_betas(returns * scale, market * scale, **options)


CASE = Case(build, parameter="alpha", fixed=[0] * 6, prior=lambda: pm.Normal.dist(0, 0.002))
