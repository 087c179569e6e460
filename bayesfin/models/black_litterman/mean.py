"""The variable `mu`: normal, held to the exact views, and sampled where it is a standard normal."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesfin.kernels.triangular import log_det
from bayesfin.models.black_litterman.opinions import Opinions
from bayesfin.models.parts.building import Reparameterisation, Tensor, declare, setting
from bayesfin.models.parts.conjugate import colour


def declare_mean(
    name: str,
    dim: str,
    centre: Tensor,
    whitener: Tensor,
    opinions: Opinions,
    *,
    neutral: np.ndarray | None,
    history: tuple[Tensor, Tensor] | None,
) -> Tensor:
    """Declare mu ~ Normal(centre, inverse(whitener' whitener)) on the plane of the exact views.

    The density is the whole normal one, so exact views bear on the other parameters just as very
    tight ones would. `history` is the precision and the precision-weighted mean of any evidence
    besides the views; like the uncertain views, it shapes only the transform.
    """
    point, _, free = opinions.plane(neutral)
    size, soft = len(point), opinions.uncertain
    basis = np.zeros((size, size))
    basis[:, : len(free)] = free.T
    weighted = soft.picks.T / soft.variances
    precision, pull = setting(weighted @ soft.picks), setting(weighted @ soft.values)
    if history is not None:
        precision, pull = precision + history[0], pull + history[1]

    def logp(value: Tensor, centre: Tensor, whitener: Tensor, *_: Tensor) -> Tensor:
        squares = pt.sum((whitener @ (value - centre)) ** 2)
        return log_det(whitener) - (squares + centre.shape[0] * np.log(2 * np.pi)) / 2

    def draw(centre: Tensor, whitener: Tensor, *plane: Tensor) -> Tensor:
        point, basis, idle, *_ = plane
        unconditional = centre + colour(pm.Normal.dist(size=centre.shape), whitener)
        return _on_plane(unconditional, whitener, point, basis, idle, 0, 0)[0]

    return declare(
        name,
        "MvNormal",
        [
            centre,
            whitener,
            *map(setting, (point, basis, np.arange(size) >= len(free))),
            precision,
            pull,
        ],
        logp=logp,
        draw=draw,
        start=lambda *parameters: _on_plane(*parameters)[0],
        transform=_Standardised(),
        dims=[dim],
    )


def _on_plane(
    centre: Tensor,
    whitener: Tensor,
    point: Tensor,
    basis: Tensor,
    idle: Tensor,
    precision: Tensor,
    pull: Tensor,
) -> tuple[Tensor, Tensor]:
    """Give the mode on the plane, and the Cholesky factor of the precision along `basis`."""
    prior = whitener.T @ whitener
    factor = pt.linalg.cholesky(basis.T @ (prior + precision) @ basis + pt.diag(idle))
    slope = basis.T @ (prior @ centre + pull - (prior + precision) @ point)
    step = pt.linalg.solve_triangular(factor, slope, lower=True)
    return point + basis @ pt.linalg.solve_triangular(factor.T, step, lower=False), factor


class _Standardised(Reparameterisation):
    """Given the other parameters, the free numbers are independent standard normals.

    Each exact view leaves one of them `idle`. It stays, with a standard normal density of its own,
    so that there is something to sample even where every mean is known.
    """

    def to_free(self, value: Tensor, *parameters: Tensor) -> Tensor:
        mode, factor = _on_plane(*parameters)
        return factor.T @ (parameters[3].T @ (value - mode))

    def from_free(self, free: Tensor, *parameters: Tensor) -> Tensor:
        mode, factor = _on_plane(*parameters)
        return mode + parameters[3] @ pt.linalg.solve_triangular(factor.T, free, lower=False)

    def log_jacobian(self, free: Tensor, *parameters: Tensor) -> Tensor:
        idle = parameters[4] @ (free**2 + np.log(2 * np.pi)) / 2
        return -log_det(_on_plane(*parameters)[1]) - idle
