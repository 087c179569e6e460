import pymc as pm

import bayesfin as bf
from tests.contract.case import Case


def build(scale, **options):
    returns = bf.datasets.industries().loc["1983":"1992"].iloc[:, :2] * scale
    predictors = bf.datasets.predictors()[["dividend_yield", "bill_rate"]]
    return bf.models.predictive_var(returns, predictors, **options)


CASE = Case(
    build,
    parameter="intercept",
    fixed=[0.01, 0, 0.001, 0.005],
    prior=lambda: pm.Normal.dist(0, 0.05),
    method="exact",
)
