import bayesfin as bf
from tests.calibration.case import Case


def model(truth, rng):
    trials = rng.integers(1, 20, 6)
    return bf.models.binomial(rng.binomial(trials, truth["p"]), trials)


CASE = Case(lambda rng: {"p": rng.random()}, model, ("nuts", "exact"))
