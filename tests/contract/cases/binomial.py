import pymc as pm

import bayesfin as bf
from tests.contract.case import Case


def build(scale, **options):
    rises = (bf.datasets.sp500()["2015":] > 0).resample("ME")
    return bf.models.binomial(rises.sum(), rises.count(), **options)


CASE = Case(build, parameter="p", fixed=0.5, prior=lambda: pm.Beta.dist(8, 6), forecast=None)
