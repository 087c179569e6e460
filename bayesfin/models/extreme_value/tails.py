"""One tail of a forecast: the Pareto laws of all posterior draws, mixed.

Some draws of xi always lie where a moment is infinite, and one such draw, or one return simulated
from it, would swamp an average. So the mixture is capped at a far quantile of its own, which many
draws settle together.

A *depth* is minus the logarithm of the chance of going further, once past the threshold.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import exprel

_CHANCE_OF_CAP = 1e-6  # in one period
_GRID = 128
_DEEPEST = 30.0
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)


@dataclass(frozen=True)
class Tail:
    """What lies beyond `edge` in the direction `sign`, with `mass`, `xi` and `scale` by draw."""

    edge: float
    sign: int
    mass: np.ndarray
    xi: np.ndarray
    scale: np.ndarray

    def even_out(self, z: np.ndarray) -> None:
        """Move the values in this tail to evenly spaced quantiles, in the order that they have."""
        places = np.flatnonzero(self.sign * (z - self.edge) > 0)
        furthest_first = places[np.argsort(-self.sign * z.flat[places])]
        depths = -np.log((np.arange(len(places)) + 0.5) / len(places))
        z.flat[furthest_first] = self.edge + self.sign * self._quantile(depths)

    def moments(self) -> np.ndarray:
        """Give this tail's part of E z, E z^2 and E[z^2; z < 0], for each draw."""
        end = self._depths(self._quantile(np.inf))
        depths = end * np.r_[(_NODES + 1) / 2, 1]
        chances = np.exp(-depths) * np.c_[end * _WEIGHTS / 2, np.ones_like(end)]
        z = self.edge + self.sign * _excess(depths, self.xi[:, None], self.scale[:, None])
        return self.mass * np.vecdot([z, z**2, np.minimum(z, 0) ** 2], chances)

    def _quantile(self, depths: np.ndarray | float) -> np.ndarray:
        """Give the capped mixture's excess at these depths."""
        own, heaviest = self._table
        capped = np.minimum(depths, heaviest[-1])
        return _excess(np.interp(capped, own, heaviest), self.xi.max(), self.scale.max())

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        """Pair the mixture's depths with those of a law that is heavier than any draw's."""
        heaviest = np.log(self.mass.mean() / _CHANCE_OF_CAP) * np.linspace(0, 1, _GRID) ** 2
        depths = self._depths(_excess(heaviest, self.xi.max(), self.scale.max()))
        return -np.log(self.mass @ np.exp(-depths) / self.mass.sum()), heaviest

    def _depths(self, excess: np.ndarray) -> np.ndarray:
        """Give draws by excesses. Past the end of a bounded tail, the depth is `_DEEPEST`."""
        xi = np.where(self.xi == 0, 1e-100, self.xi)[:, None]
        with np.errstate(divide="ignore"):
            depths = np.log1p(np.maximum(xi * excess / self.scale[:, None], -1)) / xi
        return np.minimum(depths, _DEEPEST)


def _excess(depth: np.ndarray, xi: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return scale * depth * exprel(xi * depth)
