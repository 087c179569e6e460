"""What plots are given."""

from typing import Any

import xarray as xr

from bayesfin.errors import InputError


def require_result(value: object, fitting: bool, plot: str, source: str) -> None:
    """Refuse anything but the result that a plot draws."""
    if not fitting:
        raise InputError(f"plots.{plot} draws {source}, and got a {type(value).__name__}.")


def fitted(idata: xr.DataTree, options: dict[str, Any]) -> Any:
    """Give the part of a fit that a plot's `model=` and `name=` choose."""
    from bayesfin.inference.trace import as_fitted  # here, so that other plots need no PyMC

    return as_fitted(idata, options.get("model"), options.get("name"))
