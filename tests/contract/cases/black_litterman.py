import pymc as pm

import bayesfin as bf
from tests.contract.case import Case

VIEWS = [
    bf.View({"NoDur": 1, "Manuf": -1}, 0.06, sd=0.01),
    bf.View("Enrgy", 0.08, confidence=0.8),
]


def build(scale, **options):
    return bf.models.black_litterman(
        bf.datasets.industries().iloc[-60:, :4] * scale,
        market_weights={"NoDur": 4, "Durbl": 1, "Manuf": 3, "Enrgy": 2},
        views=VIEWS,
        **options,
    )


CASE = Case(build, parameter="mu", fixed=[0.1, 0, 0.05, 0], prior=lambda: pm.Normal.dist(0, 0.2))
