"""A conjugate prior whose equations for returns are shrunk harder than those for predictors.

A normal-inverse-Wishart law gives every equation one precision. But it splits into two independent
blocks, the returns given the past and the predictors given both, and each block stays conjugate
with a precision of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import linalg

from bayesfin.kernels.triangular import log_det
from bayesfin.kernels.variables import Recipe
from bayesfin.models.parts.building import Reparameterisation, Tensor, declare, setting
from bayesfin.models.parts.conjugate import Rows, colour
from bayesfin.models.predictive_var import stationarity
from bayesfin.priors.conjugate import NormalInverseWishart


@dataclass(frozen=True)
class Blocks:
    """The law of the returns' equations, and a `joint` one for the predictors given the returns."""

    returns: NormalInverseWishart
    joint: NormalInverseWishart

    @property
    def assets(self) -> int:
        """How many of the series are returns. They come first."""
        return len(self.returns.scale)

    def update(self, X: np.ndarray, Z: np.ndarray) -> "Blocks":
        """Give the posterior after these observations."""
        return Blocks(self.returns.update(X, Z[:, : self.assets]), self.joint.update(X, Z))

    def draw(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Give independent draws of B and of cov, with the draws along the first axis."""
        own_B, own_cov = self.returns.draw(size, rng)
        if self.assets == len(self.joint.scale):
            return own_B, own_cov
        (B, cov), r = self.joint.draw(size, rng), slice(self.assets)
        # Swap the returns' block, and keep the regression of every series on the returns.
        loadings = np.linalg.solve(cov[:, r, r], cov[:, r])
        B += (own_B - B[..., r]) @ loadings
        cov += loadings.mT @ (own_cov - cov[:, r, r]) @ loadings
        return B, (cov + cov.mT) / 2


def slopes(
    prior: Blocks, guide: Blocks, whitener: Tensor, dims: Sequence[str], lags: int, stationary: bool
) -> Tensor:
    """Declare `coef` given the covariance. If `stationary`, explosive values have no density."""
    assets, sources = prior.assets, (len(prior.joint.mean) - 1) // lags

    def logp(value: Tensor, mean: Tensor, roots: Tensor, whitener: Tensor, *_: Tensor) -> Tensor:
        # The whitener is lower triangular, so its first columns here involve the returns alone.
        white = _by_block(roots, (value - mean) @ whitener.T, assets)
        normaliser = _log_det(roots, mean, assets) + mean.shape[0] * log_det(whitener)
        density = normaliser - (pt.sum(white**2) + mean.size * np.log(2 * np.pi)) / 2
        return density + stationarity.log_indicator(value, lags, sources) if stationary else density

    def roots_of(law: Blocks) -> np.ndarray:
        return np.stack(
            [linalg.cholesky(Rows.slopes(x).precision) for x in (law.returns, law.joint)]
        )

    own_centre = guide.joint.mean.copy()
    own_centre[:, :assets] = guide.returns.mean
    centres, guide_roots = np.stack([own_centre, guide.joint.mean])[:, 1:], roots_of(guide)
    guides = centres, guide_roots, np.linalg.inv(guide_roots)
    return declare(
        "coef",
        "MatrixNormal",
        [setting(prior.joint.mean[1:]), setting(roots_of(prior)), whitener, *map(setting, guides)],
        logp=logp,
        draw=Recipe(_draw, (assets,)),
        start=lambda mean, roots, whitener, centres, *_: centres[0],
        transform=_Whitened(assets),
        dims=dims,
        shown=3,
    )


def _by_block(matrices: Tensor, x: Tensor, assets: int) -> Tensor:
    """Multiply the returns' columns by the first matrix, and the others by the second."""
    return pt.where(pt.arange(x.shape[1]) < assets, matrices[0] @ x, matrices[1] @ x)


def _log_det(triangles: Tensor, like: Tensor, assets: int) -> Tensor:
    """Give the log determinant of `_by_block`."""
    return assets * log_det(triangles[0]) + (like.shape[1] - assets) * log_det(triangles[1])


def _draw(assets: int, mean: Tensor, roots: Tensor, whitener: Tensor, *_: Tensor) -> Tensor:
    white = _by_block(pt.linalg.inv(roots), pm.Normal.dist(size=mean.shape), assets)
    return mean + colour(white, whitener)


class _Whitened(Reparameterisation):
    """Under the guide, the free values are independent standard normals."""

    def __init__(self, assets: int) -> None:
        self.assets = assets

    def to_free(self, value: Tensor, *parameters: Tensor) -> Tensor:
        whitener, centres, roots, _ = parameters[2:]
        return _by_block(roots, value @ whitener.T - self._centre(centres, whitener), self.assets)

    def from_free(self, free: Tensor, *parameters: Tensor) -> Tensor:
        whitener, centres, _, spreads = parameters[2:]
        white = self._centre(centres, whitener) + _by_block(spreads, free, self.assets)
        return colour(white, whitener)

    def log_jacobian(self, free: Tensor, *parameters: Tensor) -> Tensor:
        whitener, _, _, spreads = parameters[2:]
        return _log_det(spreads, free, self.assets) - free.shape[0] * log_det(whitener)

    def _centre(self, centres: Tensor, whitener: Tensor) -> Tensor:
        own, joint = centres[0] @ whitener.T, centres[1] @ whitener.T
        return pt.where(pt.arange(own.shape[1]) < self.assets, own, joint)
