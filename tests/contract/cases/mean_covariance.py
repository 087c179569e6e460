import pymc as pm

import bayesfin as bf
from tests.contract.case import Case


def build(scale, **options):
    return bf.models.mean_covariance(bf.datasets.industries().iloc[-60:, :4] * scale, **options)


CASE = Case(build, parameter="mu", fixed=[0.01, 0, 0.005, 0], prior=lambda: pm.Normal.dist(0, 0.02))
