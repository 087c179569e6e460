"""The likelihood of assets and traded factors together, with one value for each date."""

from collections.abc import Sequence

import pymc as pm
import pytensor.tensor as pt

from bayesfin.kernels.shortcuts import SUM, remember
from bayesfin.kernels.triangular import log_det, quadratic_trace
from bayesfin.models.parts.building import Tensor, declare
from bayesfin.models.parts.conjugate import colour
from bayesfin.models.parts.errors import Normal, Terms


def observe_jointly(name: str, observed: Tensor, dims: Sequence[str], *parameters: Tensor) -> None:
    """Add returns ~ N(mu, cov), without ever factorising cov.

    The parameters are `mu`, `beta`, and the whiteners of the residuals and of the factors.
    """
    parameters = (*parameters, observed.shape[0])
    declare(name, "Normal", parameters, logp=_logp, draw=_draw, dims=dims, observed=observed)


def _logp(
    value: Tensor, mu: Tensor, beta: Tensor, W: Tensor, of_factors: Tensor, _: Tensor
) -> Tensor:
    def whiten(x: Tensor) -> Tensor:
        R, F = x[:, :assets], x[:, assets:]
        return pt.concatenate([(R - F @ beta) @ W.T, F @ of_factors.T], axis=1)

    (dates, series), assets, law = value.shape, W.shape[0], Normal()
    scale = log_det(W) + log_det(of_factors)
    each = law.joint_log_density(Terms(), pt.sum(whiten(value - mu) ** 2, axis=1), series) + scale
    centre = value.mean(axis=0, keepdims=True)
    R, F = (value - centre)[:, :assets], (value - centre)[:, assets:]
    slopes = beta @ W.T
    squares = (
        quadratic_trace(W, R.T @ R)
        + pt.sum(((F.T @ F) @ slopes - 2 * (F.T @ R) @ W.T) * slopes)
        + quadratic_trace(of_factors, F.T @ F)
        + dates * pt.sum(whiten(centre - mu) ** 2)
    )
    return remember(each, SUM, law.joint_log_density(Terms(dates), squares, series) + dates * scale)


def _draw(mu: Tensor, beta: Tensor, W: Tensor, of_factors: Tensor, dates: Tensor) -> Tensor:
    F = colour(pm.Normal.dist(size=(dates, beta.shape[0])), of_factors)
    R = F @ beta + colour(pm.Normal.dist(size=(dates, W.shape[0])), W)
    return mu + pt.concatenate([R, F], axis=1)
