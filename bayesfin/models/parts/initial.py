"""Where a variance recursion starts."""

from collections.abc import Callable, Mapping
from numbers import Real

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesfin.errors import InputError
from bayesfin.models.parts.building import Tensor, data
from bayesfin.models.parts.series import Series
from bayesfin.models.parts.variance import Log, Squared

type InitialVariance = float | str | Callable[[Mapping[str, Tensor]], Tensor] | None


def declare_initial_variance(
    wanted: InitialVariance,
    series: Series,
    parameters: Mapping[str, Tensor],
    long_run: Tensor | None,
    form: Squared,
) -> Tensor:
    """Add the variance before the first date. `long_run` is None where there may be none."""
    if callable(wanted):
        return pm.Deterministic("initial_variance", pt.as_tensor(wanted(parameters)) * 1.0)
    if isinstance(wanted, str) and wanted == "stationary" and long_run is not None:
        return pm.Deterministic("initial_variance", long_run * 1)
    number = series.sd**2 if wanted is None else wanted
    if (
        not isinstance(number, Real)
        or not 0 <= number < np.inf
        or (isinstance(form, Log) and not number)
    ):
        raise InputError(
            "initial_variance must be a positive variance in the data's unit, a function of the "
            f'parameters or, for a stationary process, "stationary"; got {wanted!r}.'
        )
    return data("initial_variance", number)
