import pymc as pm

import bayesfin as bf
from tests.contract.case import Case

CASE = Case(
    build=lambda scale, **options: bf.models.extreme_value(
        bf.datasets.sp500()[-1500:] * scale, 0.9, **options
    ),
    parameter="xi",
    fixed=0.1,
    prior=lambda: pm.Normal.dist(0.1, 0.2),
)
