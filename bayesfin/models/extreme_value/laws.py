"""The generalised Pareto and extreme value laws, and a histogram spliced between two such tails."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesfin.models.parts.building import Tensor

# The prefix of each tail's variables, and the sign that makes its extremes large.
SIDES = {"": -1, "gain_": 1}
_NEARLY_STRAIGHT = 1e-6


def _over_argument(function: Tensor, x: Tensor, curve: float) -> Tensor:
    """Give function(x) / x, which is 1 + curve x near zero."""
    small = abs(x) < _NEARLY_STRAIGHT
    safe = pt.switch(small, 1.0, x)
    return pt.switch(small, 1 + curve * x, function(safe) / safe)


def _straightened(x: Tensor, xi: Tensor) -> Tensor:
    return x * _over_argument(pt.log1p, xi * x, -0.5)


def bent(x: Tensor, xi: Tensor) -> Tensor:
    """Turn an exponential variable into a generalised Pareto one, and a Gumbel into an extreme."""
    return x * _over_argument(pt.expm1, xi * x, 0.5)


def pareto_log_density(excess: Tensor, xi: Tensor, scale: Tensor) -> Tensor:
    """Give the generalised Pareto log density of an excess that is not negative."""
    x = excess / scale
    return pt.switch(xi * x > -1, -pt.log(scale) - (1 + xi) * _straightened(x, xi), -np.inf)


def maximum_log_density(value: Tensor, location: Tensor, xi: Tensor, scale: Tensor) -> Tensor:
    """Give the generalised extreme value log density."""
    x = (value - location) / scale
    w = _straightened(x, xi)
    return pt.switch(xi * x > -1, -pt.log(scale) - (1 + xi) * w - pt.exp(-w), -np.inf)


def random_maximum(size: Tensor, location: Tensor, xi: Tensor, scale: Tensor) -> Tensor:
    """Give a graph of generalised extreme value draws."""
    return location + scale * bent(pm.Gumbel.dist(0, 1, size=size), xi)


@dataclass(frozen=True)
class Spliced:
    """Uniform between neighbouring `edges`, and generalised Pareto beyond the first and the last.

    `mass` has the probability of each of those bands, the tails included, and `tails` is xi and
    scale for losses, then for gains. For many draws, each of these is draws by one (by bands).
    """

    edges: Tensor
    mass: Tensor
    tails: Sequence[Tensor]

    def in_sample(self, storminess: Tensor, loadings: Tensor) -> "Spliced":
        """Give the law of a sample that was so much stormier; see `clustering.storm_loadings`."""
        band, last = pt.arange(self.edges.shape[0] + 1), self.edges.shape[0]
        by_band = pt.eq(band, 0) * loadings[0, 0] + pt.eq(band, last) * loadings[1, 0]
        mass = self.mass * pt.exp(storminess[..., None] * by_band)
        tails = list(self.tails)
        for side in (0, 1):
            tails[2 * side + 1] = tails[2 * side + 1] * pt.exp(storminess * loadings[side, 1])
        return Spliced(self.edges, mass / mass.sum(axis=-1, keepdims=True), tails)

    def log_density(self, z: Tensor) -> Tensor:
        """Give the log density of each value of a vector."""
        band, inner = self._bands(z)
        density = pt.log(self.mass[..., band].reshape((*self.mass.shape[:-2], -1))) + inner
        for excess, xi, scale in self._excesses(z):
            density += pt.switch(
                excess > 0, pareto_log_density(excess.clip(0, np.inf), xi, scale), 0
            )
        return density

    def total_log_density(self, z: Tensor) -> Tensor:
        """Give their sum, from the count in each band and the few values in the tails."""
        band, inner = self._bands(z)
        counts = pt.eq(band[:, None], pt.arange(self.edges.shape[0] + 1)).sum(axis=0)
        tails = (pareto_log_density(x[x > 0], *tail).sum() for x, *tail in self._excesses(z))
        return (counts * pt.log(self.mass)).sum() + inner.sum() + sum(tails)

    def from_bands(self, band: Tensor, within: Tensor) -> Tensor:
        """Turn a band and a uniform number into a draw."""
        edges, last = self.edges, self.edges.shape[0]
        lower, upper = edges[pt.maximum(band - 1, 0)], edges[pt.minimum(band, last - 1)]
        losing = pt.eq(band, 0)
        xi = pt.switch(losing, self.tails[0], self.tails[2])
        scale = pt.switch(losing, -self.tails[1], self.tails[3] * pt.eq(band, last))
        return lower + (upper - lower) * within + scale * bent(-pt.log1p(-within), xi)

    def _bands(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Give each value's band, and its log density within one that is not a tail."""
        band = (z[:, None] >= self.edges[:-1]).sum(axis=1) + (z > self.edges[-1])
        one = pt.ones(1)
        return band, -pt.log(pt.concatenate([one, self.edges[1:] - self.edges[:-1], one]))[band]

    def _excesses(self, z: Tensor) -> list[tuple[Tensor, ...]]:
        return [(self.edges[0] - z, *self.tails[:2]), (z - self.edges[-1], *self.tails[2:])]
