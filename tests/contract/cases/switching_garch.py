import pymc as pm

import bayesfin as bf
from tests.contract.case import Case


def build(scale, **options):
    return bf.models.switching_garch(bf.datasets.nasdaq()[-400:] * scale, **options)


CASE = Case(build, parameter="nu", fixed=6.0, prior=lambda: pm.Gamma.dist(20, 2))
