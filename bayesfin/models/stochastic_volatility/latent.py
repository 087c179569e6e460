"""The latent variables with one value for each date, each sampled near a standard normal."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesfin.kernels import gaussian_path as kernel
from bayesfin.kernels.recurrence import linear_recurrence
from bayesfin.kernels.shortcuts import recall, remember
from bayesfin.kernels.sum_log import sum_log
from bayesfin.models.parts.building import Reparameterisation, Tensor, declare, setting
from bayesfin.models.stochastic_volatility.guide import chain_law

_LOG = "log"
_KNEE = 3.0


def shocks(h: Tensor, level: Tensor, phi: Tensor, sigma: Tensor) -> Tensor:
    """Give the standard shock that takes each date's log variance to the next one's."""
    return (h[1:] - phi * h[:-1] - level * (1 - phi)) * (1 / sigma)


def log_variance(
    level: Tensor, phi: Tensor, sigma: Tensor, rho: Tensor, sites: np.ndarray, calendar: str
) -> Tensor:
    """Declare a stationary AR(1). `rho` and `sites` serve only its transform."""

    def logp(
        h: Tensor, level: Tensor, phi: Tensor, sigma: Tensor, _: Tensor, sites: Tensor
    ) -> Tensor:
        squares = pt.sum(shocks(h, level, phi, sigma) ** 2) + ((h[0] - level) / sigma) ** 2 * (
            1 - phi**2
        )
        normaliser = sites.shape[1] * pt.log(2 * np.pi * sigma**2) - pt.log1p(-(phi**2))
        return -(squares + normaliser) / 2

    def draw(level: Tensor, phi: Tensor, sigma: Tensor, _: Tensor, sites: Tensor) -> Tensor:
        before = pm.Normal.dist() / pt.sqrt(1 - phi**2)
        return level + sigma * linear_recurrence(pm.Normal.dist(size=sites.shape[1:]), phi, before)

    return declare(
        "log_variance",
        "StationaryAR1",
        [level, phi, sigma, rho, setting(sites)],
        logp=logp,
        draw=draw,
        start=lambda *parameters: _path(pt.zeros_like(parameters[-1][0]), *parameters)[0],
        transform=_Transport(),
        dims=(calendar,),
    )


def _path(z: Tensor, *parameters: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    law = pt.stack(chain_law(*parameters[:-1]))
    return *kernel.gaussian_path(z, law, parameters[-1])[:2], law


class _Transport(Reparameterisation):
    """Standard normals map to a Gaussian approximation of the path given parameters and data."""

    def to_free(self, h: Tensor, *parameters: Tensor) -> Tensor:
        mean, shrink, law = _path(pt.zeros_like(h), *parameters)
        carried = shrink * (law[kernel.PHI] + law[kernel.LEAN] * parameters[-1][kernel.SLOPE])
        gap, noise = h - mean, pt.full_like(h, law[kernel.NOISE])[0].set(law[kernel.FIRST_NOISE])
        return gap[1:].inc(-carried[1:] * gap[:-1]) / pt.sqrt(noise * shrink)

    def from_free(self, z: Tensor, *parameters: Tensor) -> Tensor:
        return _path(z, *parameters)[0]

    def log_jacobian(self, z: Tensor, *parameters: Tensor) -> Tensor:
        _, shrink, _ = _path(z, *parameters)
        law, later = chain_law(*parameters[:-1]), parameters[-1].shape[1] - 1
        noise = pt.log(law[kernel.FIRST_NOISE]) + later * pt.log(law[kernel.NOISE])
        return (sum_log(shrink) + noise) / 2


def log_multiplier(nu: Tensor, squares: np.ndarray, date: str) -> Tensor:
    """Declare the inverse-gamma variances that make a normal error a t, and give their logarithms.

    `squares`, rough squared errors, serve only the transform.
    """

    def logp(value: Tensor, nu: Tensor, squares: Tensor) -> Tensor:
        logs, shape, scale = recall(value, _LOG, pt.log(value)), nu / 2, nu / 2 - 1
        normaliser = squares.size * (shape * pt.log(scale) - pt.gammaln(shape))
        return normaliser - pt.sum((shape + 1) * logs + scale * pt.exp(-logs))

    multiplier = declare(
        "variance_multiplier",
        "InverseGamma",
        [nu, setting(squares)],
        logp=logp,
        draw=lambda nu, squares: (nu - 2) / pm.Gamma.dist(nu / 2, 0.5, size=squares.shape),
        start=lambda nu, squares: (nu - 2 + squares) / nu,
        transform=_NearlyNormal(),
        dims=(date,),
    )
    return recall(multiplier, _LOG, pt.log(multiplier))


class _NearlyNormal(Reparameterisation):
    """Given its error z, a multiplier is (nu - 2 + z^2) over a chi-square with nu + 1 degrees.

    A hyperbola takes the skew out of that one's logarithm, so the free values say little about nu.
    """

    def to_free(self, value: Tensor, nu: Tensor, squares: Tensor) -> Tensor:
        spread, bend = self._spread_and_bend(nu)
        x = pt.log(value * nu / (nu - 2 + squares)) / spread + bend * _KNEE
        return (x - bend * pt.sqrt(x**2 + _KNEE**2 * (1 - bend**2))) / (1 - bend**2)

    def from_free(self, u: Tensor, nu: Tensor, squares: Tensor) -> Tensor:
        logs = pt.log((nu - 2 + squares) / nu) + self._bent(u, nu)
        return remember(pt.exp(logs), _LOG, logs)

    def log_jacobian(self, u: Tensor, nu: Tensor, squares: Tensor) -> Tensor:
        spread, bend = self._spread_and_bend(nu)
        slope = spread * (1 + bend * u / pt.sqrt(u**2 + _KNEE**2))
        return sum_log(slope * (nu - 2 + squares) / nu) + self._bent(u, nu).sum()

    def _bent(self, u: Tensor, nu: Tensor) -> Tensor:
        spread, bend = self._spread_and_bend(nu)
        return spread * (u + bend * (pt.sqrt(u**2 + _KNEE**2) - _KNEE))

    @staticmethod
    def _spread_and_bend(nu: Tensor) -> tuple[Tensor, Tensor]:
        return pt.sqrt(2 / nu), pt.sqrt(2 / (nu + 1))
