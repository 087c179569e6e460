import pandas as pd
import pymc as pm

import bayesfin as bf
from tests.contract.case import Case


def build(scale, **options):
    returns = bf.datasets.industries().iloc[-60:, :5] * scale
    cyclical = pd.Series([-1, 1, 0.5, 0.5, 0], returns.columns)
    return bf.models.cross_section(returns, {"cyclical": cyclical}, **options)


CASE = Case(build, parameter="factor_mean", fixed=[0.005, 0], prior=lambda: pm.Normal.dist(0, 0.02))
