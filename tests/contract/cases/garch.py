import pymc as pm

import bayesfin as bf
from tests.contract.case import Case

CASE = Case(
    build=lambda scale, **options: bf.models.garch(bf.datasets.sp500()[-500:] * scale, **options),
    parameter="alpha",
    fixed=0.08,
    prior=lambda: pm.Beta.dist(3, 20),
)
