import pymc as pm

import bayesfin as bf
from tests.contract.case import Case


def build(scale, **options):
    returns, factors = bf.datasets.industries().iloc[-60:, :3], bf.datasets.factors()
    return bf.models.factor_model(returns * scale, factors=factors[["Mkt-RF", "HML"]], **options)


CASE = Case(
    build,
    parameter="intercept",
    fixed=[0.01, 0, 0.005],
    prior=lambda: pm.Normal.dist(0, 0.02),
    exempt={"log_likelihood_equals_that_of_pymc": "PyMC's is given the same date's factors"},
)
