import pandas as pd
import pymc as pm

import bayesfin as bf
from tests.contract.case import Case

RETURNS = pd.concat([bf.datasets.sp500(), bf.datasets.nasdaq()], axis=1)[-500:]

CASE = Case(
    build=lambda scale, **options: bf.models.dcc_garch(RETURNS * scale, **options),
    parameter="corr_alpha",
    fixed=0.002,
    prior=lambda: pm.Beta.dist(2, 30),
)
