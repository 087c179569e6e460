"""Named parameters, as the filter takes them."""

from collections.abc import Mapping

import pytensor.tensor as pt

from bayesfin.kernels.markov import stationary_distribution
from bayesfin.models.parts.building import Tensor
from bayesfin.models.parts.errors import Elliptical, Terms


def pack(p: Mapping[str, Tensor], law: Elliptical) -> Tensor:
    """Give the filter's table of regimes. The parameters may all have a leading axis of draws."""
    zero = pt.zeros_like(p["omega"])

    def by_regime(x: Tensor) -> Tensor:
        x = pt.as_tensor(x)
        return zero + (x[..., None] if x.ndim < zero.ndim else x)

    shape = [by_regime(p[name]) for name in law.names]
    tail = [1 / (shape[0] - 2), (shape[0] + 1) / 2] if shape else [0, 0]
    columns = [
        *(p.get(name, 0) for name in ("omega", "alpha", "gamma", "beta")),
        law.joint_log_density(Terms(), zero, 1, *shape),
        *tail,
        p["initial_variance"],
        stationary_distribution(p["transition"]),
    ]
    return pt.stack([by_regime(column) for column in columns], axis=-1)
