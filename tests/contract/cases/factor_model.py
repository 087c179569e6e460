import pymc as pm

import bayesfin as bf
from tests.contract.case import Case


def build(scale, **options):
    returns = bf.datasets.industries().iloc[-60:, :6] * scale
    return bf.models.factor_model(returns, n_factors=2, **options)


CASE = Case(
    build, parameter="mu", fixed=[0.01, 0, 0.005, 0, 0, 0], prior=lambda: pm.Normal.dist(0, 0.02)
)
