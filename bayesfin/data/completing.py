"""Sample moments of returns with scattered gaps, by expectation-maximisation."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

_LEFT = 1e-3  # of the error that filling in the means would make
_MOST_STEPS = 50
_LEAST_DATES = 3  # of a column, to say anything about its gaps


@dataclass(frozen=True)
class Completed:
    """The `rows` of a table, with each gap's expected value given the rest of its row.

    `hidden` is the sum over rows of the covariance of what was filled in; None with no gaps.
    """

    rows: np.ndarray
    values: np.ndarray
    hidden: np.ndarray | None = None

    @property
    def mean(self) -> np.ndarray:
        """Each column's mean."""
        return self.values.mean(axis=0)

    def cov(self, ddof: int) -> np.ndarray:
        """Give the covariance matrix, with the divisor rows - `ddof`."""
        deviations = self.values - self.mean
        squares = deviations.T @ deviations
        return (squares if self.hidden is None else squares + self.hidden) / (
            len(self.values) - ddof
        )


def completed(values: np.ndarray) -> Completed:
    """Keep the rows from the first on which every column has begun, and fill their gaps.

    The moments are then those of maximum likelihood under a normal law (Dempster, Laird and Rubin
    1977), but for a ridge in the regressions that lets columns outnumber rows.
    """
    present = ~np.isnan(values)
    rows = np.logical_or.accumulate(present).all(axis=1) & present.any(axis=1)
    values, missing = values[rows], ~present[rows]
    if not missing.any():
        return Completed(rows, values)
    if (present[rows].sum(axis=0) < _LEAST_DATES).any():
        return Completed(present.all(axis=1), values[~missing.any(axis=1)])
    (dates, assets), counts = values.shape, missing.sum(axis=1)
    # Rows with equally many gaps are solved for together.
    groups = [np.flatnonzero(counts == count) for count in np.unique(counts[counts > 0])]
    gaps = [missing[group].nonzero()[1].reshape(len(group), -1) for group in groups]
    variances = np.maximum(np.nanvar(values, axis=0), 1e-300)
    ridge = np.diag(variances * max(min(1.0, assets / dates) ** 2 / 2, 1e-9))
    filled = np.where(missing, np.nanmean(values, axis=0), values)
    result = Completed(rows, filled, np.diag(variances * missing.sum(axis=0)))
    for _ in range(
        min(int(np.ceil(np.log(_LEFT) / np.log(missing.mean(axis=0).max()))), _MOST_STEPS)
    ):
        mean, precision = result.mean, linalg.inv(result.cov(0) + ridge, assume_a="pos")
        pulls, hidden = np.where(missing, 0, values - mean) @ precision, np.zeros_like(precision)
        for group, gap in zip(groups, gaps, strict=True):
            block, cells = (gap[:, :, None], gap[:, None, :]), (group[:, None], gap)
            spread = np.linalg.inv(precision[block])
            filled[cells] = mean[gap] - (spread @ pulls[cells][..., None])[..., 0]
            np.add.at(hidden, block, spread)
        result = Completed(rows, filled, (hidden + hidden.T) / 2)
    return result
