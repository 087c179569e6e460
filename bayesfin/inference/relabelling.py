"""Sampling interchangeable states, such as regimes, without their ordering, and sorting afterwards.

Where two states are close on what orders them, the ordering cuts one mode into two that no chain
can cross. With a prior that treats the states alike, sorted draws of the unordered posterior are
draws of the ordered one.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.model.transform.conditioning import change_value_transforms


def symmetry(specs: list[dict[str, Any]]) -> Mapping[str, str] | None:
    """Give the dimension of the states and what orders them, for a factory's unedited model."""
    alone = len(specs) == 1 and not specs[0]["name"] and not specs[0]["edited"]
    return specs[0]["interchangeable"] if alone else None


def unordered(model: pm.Model) -> pm.Model:
    """Swap each transform that orders its variable for the one that it names as `unordered`."""
    transforms = model.rvs_to_transforms.items()
    swaps = {v: t.unordered for v, t in transforms if hasattr(t, "unordered")}
    return change_value_transforms(model, swaps)


def sorted_states(posterior: xr.Dataset, dim: str, by: str) -> xr.Dataset:
    """Put the states of each draw in the order of the variable `by`."""
    order = xr.DataArray(np.argsort(posterior[by].to_numpy()), dims=("chain", "draw", "rank"))
    for axis in (name for name in (dim, f"{dim}_b") if name in posterior.dims):
        taken = {
            name: v.drop_vars(axis).isel({axis: order}).rename(rank=axis).transpose(*v.dims)
            for name, v in posterior.items()
            if axis in v.dims
        }
        posterior = posterior.assign(taken)
    return posterior
