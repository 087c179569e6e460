"""Markets that close at different hours, so that one's news reaches another a day later."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.sparse.linalg import svds

# Regions show among the first few principal components, and the rest would add only noise.
_COMPONENTS = 6
_LEAST_DATES, _LEAST_PERIODS_PER_YEAR = 30, 200
# In standard deviations, so that no crash decides.
_WINSORISED_AT = 3.0
# A lead must be this many times its noise, in squares, and this large a correlation. World stock
# indices lead each other by 0.2; small stocks trail large ones by half of that at most.
_LEAST_SIGNAL, _LEAST_LEAD = 7.0, 0.1
# No such average has an autocorrelation past one half, where a hedge would have no risk left.
_MOST_CORRELATED = 0.45


@dataclass(frozen=True)
class LeadLag:
    """How the principal components of standardised returns covary, with and without a day's lag.

    Returns are then a moving average of order one (Burns, Engle and Mezrich 1998).

    Attributes
    ----------
    axes : list, assets by components
    same_day, next_day : lists, components by components
    """

    axes: list[list[float]]
    same_day: list[list[float]]
    next_day: list[list[float]]

    @classmethod
    def detect(
        cls, table: pd.DataFrame, per_year: float | None, regressors: pd.DataFrame | None = None
    ) -> Self | None:
        """Give the estimates if some assets plainly lead others, in what `regressors` leave.

        A lead is the correlation of i today with j yesterday, less that of j today with i
        yesterday. An autocorrelation that all assets share cancels out of it.
        """
        (dates, assets), daily = table.shape, (per_year or np.inf) >= _LEAST_PERIODS_PER_YEAR
        if assets < 2 or dates < _LEAST_DATES or not daily:
            return None
        z = _standardised(table.to_numpy())
        if regressors is not None:
            X = _standardised(regressors.to_numpy())
            z = _standardised(z - X @ np.linalg.lstsq(X, z)[0])
        z = _standardised(z.clip(-_WINSORISED_AT, _WINSORISED_AT))
        if not z.any():
            return None
        axes = _principal_axes(z)
        scores = z @ axes
        today, before = scores[1:], scores[:-1]
        lagged = today.T @ before
        signal = np.sum((lagged - lagged.T) ** 2)
        # The sum of each date's own square, which holds however volatility moves.
        sizes = np.vecdot(today, today) * np.vecdot(before, before)
        noise = 2 * np.sum(sizes - np.vecdot(today, before) ** 2)
        lead = np.sqrt(max(signal - noise, 0) / (assets * (assets - 1))) / dates
        if signal <= _LEAST_SIGNAL * noise or lead <= _LEAST_LEAD:
            return None
        return cls(axes.tolist(), (scores.T @ scores / dates).tolist(), (lagged / dates).tolist())

    def over(self, horizon: int) -> np.ndarray:
        """Give the covariance of the components' sums over a horizon, for each of its periods."""
        same_day, lagged = np.array(self.same_day), np.array(self.next_day)
        autocorrelations, vectors = linalg.eigh((lagged + lagged.T) / 2, same_day)
        gains = 2 * (1 - 1 / horizon) * autocorrelations.clip(-_MOST_CORRELATED, _MOST_CORRELATED)
        return same_day + (same_day @ vectors * gains) @ vectors.T @ same_day


def _standardised(values: np.ndarray) -> np.ndarray:
    """Give columns of mean 0 and variance 1, with a gap at the mean."""
    present = np.isfinite(values)
    filled = np.where(present, values, 0)
    centred = (filled - filled.sum(axis=0) / present.sum(axis=0).clip(1)) * present
    sd = centred.std(axis=0)
    return centred / np.where(sd > 0, sd, 1)


def _principal_axes(z: np.ndarray) -> np.ndarray:
    if min(z.shape) > 10 * _COMPONENTS:
        _, sizes, axes = svds(z, _COMPONENTS, rng=0)
    else:
        _, sizes, axes = (x[:_COMPONENTS] for x in np.linalg.svd(z, full_matrices=False))
    return axes[sizes > 1e-4 * sizes.max()].T
