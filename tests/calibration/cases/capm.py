from functools import partial

import bayesfin as bf
from tests.calibration.case import Case
from tests.calibration.cases.apt import model, prior

CASE = Case(partial(prior, factors=1), partial(model, factory=bf.models.capm))
