import pymc as pm

import bayesfin as bf
from tests.contract.case import Case


def build(scale, **options):
    return bf.models.mixture(bf.datasets.sp500()[-400:] * scale, **options)


CASE = Case(build, parameter="mu", fixed=[0.001, -0.002], prior=lambda: pm.Normal.dist(0, 0.01))
