"""From named parameters to the kernels' arrays, for one draw in a model or for many after it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesfin.models.parts.building import Tensor

# In the order of the kernels' rows.
_MARGINS = ("mu", "omega", "alpha", "gamma", "beta", "initial_variance")
_SHAPE = {"corr_alpha": 0.0, "corr_beta": 0.0, "nu": np.inf}


def pack(p: Mapping[str, Tensor], library: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Give the margins, the target and the shape, using NumPy or `pytensor.tensor`."""
    zeros = library.zeros_like(p["omega"])
    margins = library.stack([p.get(name, zeros) for name in _MARGINS], axis=-2)
    shape = [p[name] if name in p else zeros[..., 0] + absent for name, absent in _SHAPE.items()]
    return margins, p["corr"], library.stack(shape, axis=-1)
