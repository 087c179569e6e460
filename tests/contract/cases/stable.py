import pymc as pm

import bayesfin as bf
from tests.contract.case import Case


def build(scale, **options):
    return bf.models.stable(bf.datasets.sp500()[-400:] * scale, **options)


NEED_A_VARIANCE = [
    "percent_gives_the_same_answers",
    "save_and_load_lose_nothing",
    "forecast_moments_agree_with_its_draws",
]
CASE = Case(
    build,
    parameter="index",
    fixed=1.7,
    prior=lambda: pm.Normal.dist(1.7, 0.2),
    exempt=dict.fromkeys(NEED_A_VARIANCE, "there is no variance; see tests/models/test_stable.py"),
)
