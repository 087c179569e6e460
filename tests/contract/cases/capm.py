import pymc as pm

import bayesfin as bf
from tests.contract.case import Case


def build(scale, **options):
    returns, factors = bf.datasets.industries().iloc[-60:, :3], bf.datasets.factors() * scale
    return bf.models.capm(returns * scale, factors["Mkt-RF"], risk_free=factors["RF"], **options)


CASE = Case(
    build,
    parameter="alpha",
    fixed=[0.002, 0, 0],
    prior=lambda: pm.Normal.dist(0, 0.002),
    method="exact",
)
