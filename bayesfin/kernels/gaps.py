"""The pieces of a multivariate density whose missing entries are integrated out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesfin.kernels.op import Kernel, compiled


@compiled
def hidden_block(precision: np.ndarray, hidden: np.ndarray) -> tuple[np.ndarray, float]:
    """Give the inverse and the log determinant of the block of the missing entries."""
    size = len(hidden)
    inverse, log_det = np.empty((size, size)), 0.0
    for i in range(size):
        for j in range(size):
            inverse[i, j] = precision[hidden[i], hidden[j]]
    # Gauss-Jordan in place: most blocks have one or two rows, too few to repay a call to LAPACK.
    for k in range(size):
        pivot = inverse[k, k]
        log_det += np.log(pivot)
        inverse[k, k] = 1.0
        for j in range(size):
            inverse[k, j] /= pivot
        for i in range(size):
            if i != k:
                factor, inverse[i, k] = inverse[i, k], 0.0
                for j in range(size):
                    inverse[i, j] -= factor * inverse[k, j]
    return inverse, log_det


@compiled
def run_end(missing: np.ndarray, first: int) -> int:
    """Find where the rows stop missing the same entries as row `first`."""
    for row in range(first + 1, len(missing)):
        for column in range(missing.shape[1]):
            if missing[row, column] != missing[first, column]:
                return row
    return len(missing)


@compiled
def _complete(
    precision: np.ndarray, residuals: np.ndarray, missing: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    precision = np.ascontiguousarray(precision)
    filled = np.ascontiguousarray(residuals * (1 - missing))
    pull = filled @ precision
    squares, log_dets, first = np.zeros(len(filled)), np.zeros(len(filled)), 0
    while first < len(filled):
        end, hidden = run_end(missing, first), np.flatnonzero(missing[first])
        inverse, log_det = hidden_block(precision, hidden)
        for row in range(first, end):
            for i in range(len(hidden)):
                for j in range(len(hidden)):
                    filled[row, hidden[i]] -= inverse[i, j] * pull[row, hidden[j]]
            for column in range(filled.shape[1]):
                squares[row] += filled[row, column] * pull[row, column]
            log_dets[row] = log_det
        first = end
    return squares, log_dets, filled


@compiled
def _hidden_covariance(
    precision: np.ndarray, missing: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    total, first = np.zeros(precision.shape), 0
    while first < len(missing):
        end, hidden = run_end(missing, first), np.flatnonzero(missing[first])
        inverse, weight = hidden_block(precision, hidden)[0], weights[first:end].sum()
        for i in range(len(hidden)):
            for j in range(len(hidden)):
                total[hidden[i], hidden[j]] += weight * inverse[i, j]
        first = end
    return total


class HiddenCovariance(Kernel):
    """The weighted sum over rows of the covariance of the missing entries given the others."""

    function = _hidden_covariance

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [shapes[0]]


class Complete(Kernel):
    """Integrate the `missing` entries out of each row of `residuals`, given their precision matrix.

    Gives each row's quadratic form in the inverse covariance of its present entries; what to add to
    the whole log determinant of the covariance to get theirs; and, with no gradient, the rows with
    conditional means in their gaps.
    """

    function = _complete

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [shapes[1][:1], shapes[1][:1], shapes[1]]

    def gradient(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        # The conditional means minimise the form, so their own change adds nothing to it.
        precision, _, missing = inputs
        weighted = cotangents[0][:, None] * outputs[2]
        hidden = HiddenCovariance()(precision, missing, cotangents[1])
        return [weighted.T @ outputs[2] + hidden, 2 * weighted @ precision]


complete = Complete()
