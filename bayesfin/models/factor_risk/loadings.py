"""Latent loadings, of which the data fix only B B': their prior, and the one rotation that is kept.

Fix K portfolios, the leading principal components of the returns over their specific volatilities.
The kept B is the one under which portfolio k loads on no factor after the k-th, and positively on
that one. No asset is special, so the order of the columns plays no part. The prior carries the
Jacobian of that choice, which leaves the law of B B' as it would be with every rotation allowed.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import linalg, special

from bayesfin.models.factor_risk.common import terms
from bayesfin.models.factor_risk.variational import (
    WIDTH,
    Estimate,
    loadings_df,
    loadings_normaliser,
)
from bayesfin.models.parts.building import Reparameterisation, Tensor, declare, setting

_LEAST_STRENGTH = 0.2
_MOST_VARIMAX_STEPS = 1000


@dataclass(frozen=True)
class Anchor:
    """The portfolios' orthonormal `axes`, in units of `noise`, and a `rotation` applied last.

    A rough estimate of the loadings is ``noise * axes * strengths @ rotation``.
    """

    noise: np.ndarray
    axes: np.ndarray
    strengths: np.ndarray
    rotation: np.ndarray

    @classmethod
    def of(cls, rough: Estimate, sd: np.ndarray, rotated: bool) -> "Anchor":
        """Find the axes. Each factor is signed so that most assets rise with it."""
        noise, factors = np.sqrt(rough.variance), rough.coefficients.shape[1] - 1
        _, values, axes = np.linalg.svd(rough.root / noise, full_matrices=False)
        strengths = np.sqrt(np.maximum(values[:factors] ** 2 - 1, _LEAST_STRENGTH**2))
        axes = axes[:factors].T * np.where(axes[:factors] @ noise < 0, -1, 1)
        rotation = varimax(noise[:, None] * axes * strengths) if rotated else np.eye(factors)
        return cls(noise * sd, axes, strengths, rotation)

    @property
    def loadings(self) -> np.ndarray:
        """The rough estimate."""
        return self.noise[:, None] * self.axes * self.strengths @ self.rotation

    def identified(self, B: np.ndarray) -> np.ndarray:
        """Turn each of a stack of loadings to the rotation that is kept."""
        turn, triangle = np.linalg.qr(B.mT @ (self.axes / self.noise[:, None]))
        return B @ (turn * np.sign(np.linalg.diagonal(triangle))[:, None] @ self.rotation)


def varimax(loadings: np.ndarray) -> np.ndarray:
    """Give Kaiser's normalised varimax rotation, with the largest factor first and signs up."""
    unit = loadings / np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), 1e-300)
    rotation = np.eye(loadings.shape[1])
    for _ in range(_MOST_VARIMAX_STEPS):
        turned = unit @ rotation
        slope = unit.T @ (turned**3 - turned * np.mean(turned**2, axis=0))
        # The damping stops a cycle between two equally good rotations.
        last, rotation = rotation, linalg.polar(slope + 0.1 * len(unit) * rotation)[0]
        if np.abs(rotation - last).max() < 1e-10:
            break
    turned = loadings @ rotation
    order = np.argsort(-np.sum(turned**2, axis=0))
    return (rotation * np.where(turned.sum(axis=0) < 0, -1, 1))[:, order]


def latent_loadings(anchor: Anchor, sd: np.ndarray, dates: int, dims: tuple[str, str]) -> Tensor:
    """Add the loadings with their default prior."""
    assets, factors = anchor.axes.shape
    df, powers = loadings_df(factors), np.arange(factors)[::-1] * 1.0
    rotations = factors * np.log(2) + factors**2 / 2 * np.log(np.pi)
    constant = loadings_normaliser(assets, factors) + factors * np.log(anchor.noise / sd).sum()
    constant += rotations - special.multigammaln(factors / 2, factors)

    def logp(
        B: Tensor, sd: Tensor, reading: Tensor, rotation: Tensor, at_zero: Tensor, *_: Any
    ) -> Tensor:
        scaled = B / sd[:, None] / WIDTH**0.5
        log_det = terms(pt.zeros_like(sd)[None], scaled, pt.ones_like(sd))[1][0]
        diagonal = pt.sum((reading.T @ B) * rotation, axis=1)
        return at_zero - (df + sd.shape[0]) / 2 * log_det + pt.sum(powers * pt.log(abs(diagonal)))

    def draw(sd: Tensor, reading: Tensor, rotation: Tensor, *_: Any) -> Tensor:
        rows = pm.Normal.dist(size=(int(df), factors))
        white = pm.Normal.dist(size=(factors, sd.shape[0]))
        B = pt.linalg.solve(pt.linalg.cholesky(rows.T @ rows).T, white).T * sd[:, None] * WIDTH**0.5
        seen = reading.T @ B
        return B @ pt.linalg.solve(seen, pt.linalg.cholesky(seen @ seen.T)) @ rotation

    # Householder's reflections I - V T V' extend the axes to a basis, with no matrix of N by N.
    packed, T, _ = linalg.lapack.dgeqrt(factors, anchor.axes)
    V, signs = np.tril(packed, -1) + np.eye(assets, factors), np.sign(np.diag(packed))
    steps = np.hypot(1, anchor.strengths)[:, None] * np.tri(factors, k=-1) / dates**0.5
    steps += np.diag(np.minimum(np.sqrt((0.5 + anchor.strengths**-2) / dates), 0.5))
    parameters = [sd, anchor.axes / anchor.noise[:, None], anchor.rotation, constant]
    parameters += [anchor.noise, V, np.triu(T), signs, anchor.strengths, steps, dates**-0.5]
    return declare(
        "loadings",
        "MatrixT",
        [*map(setting, parameters)],
        logp=logp,
        draw=draw,
        start=lambda sd, reading, rotation, at_zero, noise, V, T, signs, strengths, *_: (
            (reading * noise[:, None] ** 2 * strengths) @ rotation
        ),
        transform=_OnAxes(factors),
        dims=dims,
    )


class _OnAxes(Reparameterisation):
    """The triangle of loadings on the axes, with a log diagonal, and then the rest of the basis."""

    ndim_supp = 2

    def __init__(self, factors: int) -> None:
        self.factors = factors

    def to_free(
        self, B: Tensor, _: Any, __: Any, rotation: Tensor, ___: Any, *chart: Any
    ) -> Tensor:
        (noise, V, T, signs, strengths, steps, step), size = chart, self.factors
        white = B @ rotation.T / noise[:, None]
        white -= V @ (T.T @ (V.T @ white))
        top = white[:size] * signs[:, None]
        top = pt.where(np.eye(size), pt.log(pt.diagonal(top) / strengths), top)
        lower = np.tril_indices(size)
        return pt.concatenate([top[lower] / steps[lower], white[size:].ravel() / step])

    def from_free(
        self, free: Tensor, _: Any, __: Any, rotation: Tensor, ___: Any, *chart: Any
    ) -> Tensor:
        (noise, V, T, signs, strengths, steps, step), size = chart, self.factors
        top = self._triangle(free, steps)
        top = pt.where(np.eye(size), strengths * pt.exp(top * np.eye(size)), top) * signs[:, None]
        white = pt.concatenate([top, free[size * (size + 1) // 2 :].reshape((-1, size)) * step])
        return ((white - V @ (T @ (V.T @ white))) * noise[:, None]) @ rotation

    def log_jacobian(self, free: Tensor, *parameters: Any) -> Tensor:
        (noise, *_, strengths, steps, step), size = parameters[4:], self.factors
        fixed = pt.log(steps[np.tril_indices(size)]).sum() + pt.log(strengths).sum()
        fixed += (noise.shape[0] - size) * size * pt.log(step)
        return fixed + pt.sum(self._triangle(free, steps) * np.eye(size))

    def _triangle(self, free: Tensor, steps: Tensor) -> Tensor:
        size = self.factors
        places = np.zeros((size, size), dtype=int)
        places[np.tril_indices(size)] = np.arange(size * (size + 1) // 2)
        return free[places.ravel()].reshape((size, size)) * steps
