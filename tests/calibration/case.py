"""What a calibration case is, and pieces that several cases share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Case:
    """One factory's calibration. Each is the `CASE` of a file in `cases/`.

    prior(rng): a draw of each variable to be ranked, by name, in plain NumPy or SciPy. Keys that
        start with "_" are for `model` alone.
    model(truth, rng): simulates data from that draw, with none of bayesfin's code, and calls the
        factory with the same prior. Default priors that scale with the data must be replaced.
    methods: those of `fit` to check.
    """

    prior: Callable
    model: Callable
    methods: tuple = ("nuts",)


def until(accept, draw):
    """Draw from a prior that is cut to a region."""
    while not accept(**(values := draw())):
        pass
    return values


def unit_t(rng, nu, size):
    """Student-t errors with variance one."""
    return rng.standard_t(nu, size) * np.sqrt((nu - 2) / nu)


def monthly(values, prefix="x"):
    """Label rows as months, and columns by name."""
    table = pd.DataFrame(values, pd.date_range("1990-01-31", periods=len(values), freq="ME"))
    return table.add_prefix(prefix)
