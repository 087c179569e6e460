"""Where a variance recursion starts."""

from collections.abc import Callable, Mapping
from numbers import Real

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesfin.errors import InputError
from bayesfin.models.parts.building import Tensor, data
from bayesfin.models.parts.priors import fixed_array
from bayesfin.models.parts.series import Sample
from bayesfin.models.parts.variance import Log, Squared

type InitialVariance = float | str | Callable[[Mapping[str, Tensor]], Tensor] | None


def declare_initial_variance(
    wanted: InitialVariance,
    series: Sample,
    parameters: Mapping[str, Tensor],
    long_run: Tensor | None,
    form: Squared,
    asset: str | None = None,
) -> Tensor:
    """Add the variance before the first date. `long_run` is None where there may be none.

    With an `asset` dimension there is one for each, which a Series or dict may give.
    """
    if callable(wanted):
        return pm.Deterministic(
            "initial_variance", pt.as_tensor(wanted(parameters)) * 1.0, dims=asset
        )
    if isinstance(wanted, str) and wanted == "stationary" and long_run is not None:
        return pm.Deterministic("initial_variance", long_run * 1, dims=asset)
    number: Tensor = series.sd**2 if wanted is None else wanted
    if asset and wanted is not None and not isinstance(wanted, str):
        number = fixed_array(pm.modelcontext(None), "initial_variance", wanted, [asset])
    if (
        not isinstance(number, np.ndarray if asset else Real)
        or not all(0 <= x < np.inf for x in np.array(number, ndmin=1))
        or (isinstance(form, Log) and not number)
    ):
        raise InputError(
            "initial_variance must be a positive variance in the data's unit, a function of the "
            f'parameters or, for a stationary process, "stationary"; got {wanted!r}.'
        )
    return data("initial_variance", number, *[asset] if asset else [])
