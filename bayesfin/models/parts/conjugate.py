"""The variables of a conjugate prior, sampled where their posterior is nearly a standard normal.

Densities are written in the whitener W, the inverse of the covariance's Cholesky factor. The
transforms are centred on a `guide`, such as the conjugate posterior. The guide changes only the
geometry: any likelihood, and any edit, still gets its own exact posterior.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import linalg

from bayesfin.kernels.shortcuts import recall, remember
from bayesfin.kernels.triangular import bartlett_factor, log_det, lower_inverse, quadratic_trace
from bayesfin.kernels.variables import Recipe
from bayesfin.models.parts.building import Reparameterisation, Tensor, declare, setting
from bayesfin.priors.conjugate import NormalInverseWishart

_WHITENER = "whitener"


def whitener(cov: Tensor) -> Tensor:
    """Give the lower triangular W with W cov W' = I."""
    return recall(cov, _WHITENER, lower_inverse(pt.linalg.cholesky(cov)))


def colour(white: Tensor, whitener: Tensor) -> Tensor:
    """Give uncorrelated rows the covariance that `whitener` removes."""
    return pt.linalg.solve_triangular(whitener, white.T, lower=True).T


def covariance(
    name: str, prior: NormalInverseWishart, guide: NormalInverseWishart, dims: Sequence[str]
) -> Tensor:
    """Declare an inverse-Wishart matrix."""
    proper = prior.df > 0

    def logp(value: Tensor, df: Tensor, scale: Tensor, *_: Tensor) -> Tensor:
        return _inverse_wishart_logp(whitener(value), df, scale, proper)

    def start(df: Tensor, scale: Tensor, guide_df: Tensor, guide_whitener: Tensor) -> Tensor:
        root = lower_inverse(guide_whitener)
        return root @ root.T / guide_df

    guide_whitener = linalg.inv(linalg.cholesky(guide.scale, lower=True))
    return declare(
        name,
        "InverseWishart",
        [setting(x) for x in (prior.df, prior.scale, guide.df, np.tril(guide_whitener))],
        logp=logp,
        draw=Recipe(_draw_covariance, (proper,)),
        start=start,
        transform=Bartlett(),
        dims=dims,
        shown=2,
    )


def _draw_covariance(proper: bool, df: Tensor, scale: Tensor, *_: Tensor) -> Tensor:
    if not proper:
        return pm.Flat.dist(size=scale.shape)
    root = pt.linalg.cholesky(scale) @ lower_inverse(draw_bartlett(df, scale.shape[0]))
    return root @ root.T


def draw_bartlett(df: Tensor, size: Tensor) -> Tensor:
    """Draw the triangle A for which A'A is a standard Wishart matrix."""
    diagonal = pt.sqrt(pm.Gamma.dist(bartlett_df(df, size) / 2, 0.5))
    return pt.tril(pm.Normal.dist(size=(size, size)), -1) + pt.diag(diagonal)


def standard_deviation(
    name: str, df: float, scale: np.ndarray, typical: np.ndarray, dims: Sequence[str] = ()
) -> Tensor:
    """Declare roots of one-by-one inverse-Wishart matrices, which start at `typical`."""
    proper = df > 0

    def logp(value: Tensor, df: Tensor, scale: Tensor, _: Tensor) -> Tensor:
        variance_logp = pm.logp(pm.InverseGamma.dist(df / 2, scale / 2), value**2)
        return variance_logp + pt.log(2 * value) if proper else -pt.log(value)

    def draw(df: Tensor, scale: Tensor, _: Tensor) -> Tensor:
        if not proper:
            return pm.HalfFlat.dist(size=scale.shape)
        return pt.sqrt(pm.InverseGamma.dist(df / 2, scale / 2))

    return declare(
        name,
        "RootInverseChiSquared",
        [setting(x) for x in (df, scale, typical)],
        logp=logp,
        draw=draw,
        start=lambda df, scale, typical: typical,
        transform=pm.distributions.transforms.log,
        dims=dims,
    )


@dataclass(frozen=True)
class Rows:
    """Some rows of B given the covariance: normal, with this mean and row precision."""

    mean: Tensor
    precision: np.ndarray

    @classmethod
    def slopes(cls, law: NormalInverseWishart) -> "Rows":
        """Give every row but the first, with the first integrated out."""
        first, cross = law.precision[0, 0], law.precision[1:, :1]
        precision = law.precision[1:, 1:] - (cross @ cross.T / first if first else 0)
        return cls(setting(law.mean[1:]), precision)

    @classmethod
    def intercept(cls, law: NormalInverseWishart, slopes: Tensor | None) -> "Rows":
        """Give the first row, given the others."""
        first, mean = law.precision[:1, :1], setting(law.mean[:1])
        if slopes is not None and first.item():
            mean -= setting(law.precision[:1, 1:] / first) @ (slopes - setting(law.mean[1:]))
        return cls(mean, first)


def coefficients(
    name: str, prior: Rows, guide: Rows, whitener: Tensor, dims: Sequence[str], axes: Sequence[int]
) -> Tensor:
    """Declare matrix-normal rows of B, keeping only those of its two axes that are in `axes`."""
    proper, shape = bool(prior.precision.any()), _Shape(tuple(axes))

    def logp(value: Tensor, mean: Tensor, root: Tensor, whitener: Tensor, *_: Tensor) -> Tensor:
        if not proper:
            return pt.zeros(())
        rows, columns = mean.shape
        white = root @ (shape.matrix(value) - mean) @ whitener.T
        normaliser = columns * log_det(root) + rows * log_det(whitener)
        return normaliser - (pt.sum(white**2) + mean.size * np.log(2 * np.pi)) / 2

    root = linalg.cholesky(prior.precision) if proper else prior.precision
    spread = linalg.inv(linalg.cholesky(guide.precision))
    return declare(
        name,
        "MatrixNormal" if proper else "Flat",
        [prior.mean, setting(root), whitener, guide.mean, setting(spread)],
        logp=logp,
        draw=Recipe(_draw_rows, (proper, shape)),
        start=lambda mean, root, whitener, centre, *_: shape.variable(centre),
        transform=_Whitened(shape),
        dims=dims,
        shown=3,
    )


def _draw_rows(
    proper: bool, shape: "_Shape", mean: Tensor, root: Tensor, whitener: Tensor, *_: Tensor
) -> Tensor:
    if not proper:
        return pm.Flat.dist(size=shape.variable(mean).shape)
    white = pt.linalg.solve_triangular(root, pm.Normal.dist(size=mean.shape), lower=False)
    return shape.variable(mean + colour(white, whitener))


@dataclass(frozen=True)
class _Shape:
    """Moves between a matrix and a variable that has only some of its axes."""

    axes: tuple[int, ...]

    def matrix(self, value: Tensor) -> Tensor:
        return pt.expand_dims(value, [axis for axis in (0, 1) if axis not in self.axes])

    def variable(self, matrix: Tensor) -> Tensor:
        return matrix[tuple(slice(None) if axis in self.axes else 0 for axis in (0, 1))]


class _Whitened(Reparameterisation):
    def __init__(self, shape: _Shape) -> None:
        self.shape = shape

    def to_free(self, value: Tensor, *parameters: Tensor) -> Tensor:
        whitener, centre, spread = parameters[2:5]
        deviation = (self.shape.matrix(value) - centre) @ whitener.T
        return self.shape.variable(pt.linalg.solve_triangular(spread, deviation, lower=False))

    def from_free(self, free: Tensor, *parameters: Tensor) -> Tensor:
        whitener, centre, spread = parameters[2:5]
        return self.shape.variable(centre + colour(spread @ self.shape.matrix(free), whitener))

    def log_jacobian(self, free: Tensor, *parameters: Tensor) -> Tensor:
        whitener, centre, spread = parameters[2:5]
        return centre.shape[1] * log_det(spread) - centre.shape[0] * log_det(whitener)


class Bartlett(Reparameterisation):
    """W = A G for the guide's G. Under the guide, the entries of the triangle A are independent."""

    def to_free(self, cov: Tensor, *parameters: Tensor) -> Tensor:
        guide = parameters[3]
        factor = lower_inverse(pt.linalg.cholesky(cov)) @ lower_inverse(guide)
        centre, spread = self._log_diagonal(*parameters)
        diagonal = (pt.log(pt.diagonal(factor)) - centre) / spread
        return pt.concatenate([diagonal, factor[pt.tril_indices(guide.shape[0], -1)]])

    def from_free(self, free: Tensor, *parameters: Tensor) -> Tensor:
        whitener = self.whitener(free, *parameters)
        root = lower_inverse(whitener)
        return remember(root @ root.T, _WHITENER, whitener)

    def whitener(self, free: Tensor, *parameters: Tensor) -> Tensor:
        """Give W."""
        return bartlett_factor(free, *self._log_diagonal(*parameters)) @ parameters[3]

    def log_jacobian(self, free: Tensor, *parameters: Tensor) -> Tensor:
        guide = parameters[3]
        size, log_guide = guide.shape[0], pt.log(pt.diagonal(guide))
        centre, spread = self._log_diagonal(*parameters)
        log_factor, row = centre + spread * free[:size], pt.arange(1, size + 1)
        to_factor = log_factor + pt.log(spread)
        to_whitener = (size + 1 - row) * log_guide
        to_cov = np.log(2) + (row - 2 * (size + 1)) * (log_factor + log_guide)
        return to_factor + to_whitener + to_cov

    @staticmethod
    def _log_diagonal(*parameters: Tensor) -> tuple[Tensor, Tensor]:
        """Give the mode and the spread of the logarithm of each diagonal entry of A."""
        df = bartlett_df(parameters[2], parameters[3].shape[0])
        return pt.log(df) / 2, (2 * df) ** -0.5


def bartlett_df(df: Tensor, size: Tensor) -> Tensor:
    """Give the degrees of freedom of the squares on the diagonal of Bartlett's triangle."""
    return df - size + pt.arange(1, size + 1)


def _inverse_wishart_logp(whitener: Tensor, df: Tensor, scale: Tensor, proper: bool) -> Tensor:
    size = scale.shape[0]
    kernel = (df + size + 1) * log_det(whitener)
    if not proper:
        return kernel
    normaliser = (
        df * (log_det(pt.linalg.cholesky(scale)) - size * np.log(2) / 2)
        - size * (size - 1) * np.log(np.pi) / 4
        - pt.gammaln(bartlett_df(df, size) / 2).sum()
    )
    return normaliser + kernel - quadratic_trace(whitener, scale) / 2
