"""What stands in for z z' where some of z is missing: its expectation under the target.

That is the outer product of z filled in by regression, plus the covariance of the filled entries.
It keeps Q positive definite, and its average at the target.
"""

from typing import NamedTuple

import numpy as np

from bayesfin.kernels.gaps import hidden_block, run_end
from bayesfin.kernels.op import compiled


class Spread(NamedTuple):
    """The covariance of filled entries. Date t has those from `starts[t]` to `starts[t + 1]`."""

    starts: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


@compiled
def fill(z: np.ndarray, missing: np.ndarray, precision: np.ndarray) -> Spread:
    """Fill the gaps of `z` in place, and give the lower triangle of their covariance."""
    (dates, size), starts = z.shape, np.zeros(len(z) + 1, np.int64)
    for t in range(dates):
        count = 0
        for i in range(size):
            count += missing[t, i]
        starts[t + 1] = starts[t] + count * (count + 1) // 2
    rows, columns = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int32)
    values, first, entry = np.empty(starts[-1]), 0, 0
    while entry < len(values):
        end, hidden = run_end(missing, first), np.flatnonzero(missing[first])
        cov = hidden_block(precision, hidden)[0]
        for t in range(first, end):
            for m in range(len(hidden)):
                z[t, hidden[m]] = 0.0
            for m in range(len(hidden)):
                pull = 0.0
                for k in range(size):
                    pull += 0.0 if missing[t, k] else precision[hidden[m], k] * z[t, k]
                for n in range(len(hidden)):
                    z[t, hidden[n]] -= cov[n, m] * pull
                for n in range(m + 1):
                    rows[entry], columns[entry], values[entry] = hidden[m], hidden[n], cov[m, n]
                    entry += 1
        first = end
    return Spread(starts, rows, columns, values)


@compiled
def fill_adjoint(
    z: np.ndarray, missing: np.ndarray, precision: np.ndarray, d_z: np.ndarray, d_spread: np.ndarray
) -> np.ndarray:
    """Move the filled entries' part of `d_z` to the others; give the gradient in `precision`."""
    size, first, entry = z.shape[1], 0, 0
    gradient = np.zeros((size, size))
    while entry < len(d_spread):
        end, hidden = run_end(missing, first), np.flatnonzero(missing[first])
        cov = hidden_block(precision, hidden)[0]
        d_cov = np.zeros(cov.shape)
        for t in range(first, end):
            for m in range(len(hidden)):
                push = 0.0
                for n in range(len(hidden)):
                    push += cov[m, n] * d_z[t, hidden[n]]
                for k in range(size):
                    gradient[hidden[m], k] -= push * z[t, k]
                    d_z[t, k] -= 0.0 if missing[t, k] else push * precision[hidden[m], k]
                for n in range(m + 1):
                    d_cov[m, n] += d_spread[entry]
                    entry += 1
        d_block = sandwich(cov, d_cov)
        for m in range(len(hidden)):
            for n in range(len(hidden)):
                gradient[hidden[m], hidden[n]] -= d_block[m, n]
        first = end
    return gradient


@compiled
def sandwich(bread: np.ndarray, filling: np.ndarray) -> np.ndarray:
    """Give B F B. Most are of one or two rows, too few to repay a call to BLAS."""
    size, half, whole = len(bread), np.zeros(bread.shape), np.zeros(bread.shape)
    for left, right, out in ((bread, filling, half), (half, bread, whole)):
        for i, k, j in np.ndindex(size, size, size):
            out[i, j] += left[i, k] * right[k, j]
    return whole
