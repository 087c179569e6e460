import pymc as pm

import bayesfin as bf
from tests.contract.case import Case


def build(scale, **options):
    return bf.models.stochastic_volatility(bf.datasets.sp500()[-250:] * scale, **options)


CASE = Case(
    build,
    parameter="sigma",
    fixed=0.2,
    prior=lambda: pm.Gamma.dist(4, 16),
    exempt={
        "log_likelihood_equals_that_of_pymc": "PyMC's is given the path; ours integrates it out"
    },
)
