import pymc as pm

import bayesfin as bf
from tests.contract.case import Case


def build(scale, **options):
    falls = (bf.datasets.sp500()["2015":] < -0.005).resample("ME")
    return bf.models.poisson(falls.sum(), falls.count(), **options)


CASE = Case(build, parameter="rate", fixed=0.2, prior=lambda: pm.Gamma.dist(2, 10), forecast=None)
