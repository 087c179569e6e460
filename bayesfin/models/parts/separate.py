"""Regressions of many assets on the same factors, with independent normal errors and gaps."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesfin.kernels.shortcuts import SUM, remember
from bayesfin.models.parts.building import Tensor, declare


def observe_separately(name: str, observed: Tensor, dims: Sequence[str], *parts: Tensor) -> Tensor:
    """Add the likelihood. `parts` are F, alpha, beta by factor and asset, sigma and `near`."""
    return declare(name, "Normal", parts, logp=_logp, draw=_draw, dims=dims, observed=observed)


def _draw(F: Tensor, alpha: Tensor, beta: Tensor, sigma: Tensor, near: Tensor) -> Tensor:
    return pm.Normal.dist(alpha + F @ beta, sigma)


def _logp(Y: Tensor, F: Tensor, alpha: Tensor, beta: Tensor, sigma: Tensor, near: Tensor) -> Tensor:
    """Give each date's log density. Its sum comes from each asset's cross-products about `near`."""
    present, X = 1.0 - pt.isnan(Y), pt.concatenate([pt.ones((F.shape[0], 1)), F], axis=1)
    E = pt.switch(pt.isnan(Y), 0, Y - X @ near)
    shift = pt.concatenate([alpha[None], beta]) - near
    constant = pt.log(sigma) + np.log(2 * np.pi) / 2
    each = -pt.sum(present * (((E - X @ shift) / sigma) ** 2 / 2 + constant), axis=1)
    products = pt.tensordot(X[:, :, None] * X[:, None, :], present, axes=[[0], [0]])
    pulled = pt.sum(products * shift, axis=1) - 2 * X.T @ E
    squares = pt.sum(E**2, axis=0) + pt.sum(pulled * shift, axis=0)
    return remember(each, SUM, -pt.sum(squares / sigma**2 / 2 + present.sum(axis=0) * constant))
