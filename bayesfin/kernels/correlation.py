"""A correlation matrix from free numbers, by a map that is nearly linear around a chosen one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesfin.kernels.op import Kernel, compiled


@compiled
def _build(free: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    size, position = len(centre), 0
    mixer, factor, log_diagonal = np.eye(size), np.zeros((size, size)), 0.0
    for i in range(size):
        for j in range(i):
            mixer[i, j] = free[position]
            position += 1
        for k in range(i + 1):
            for j in range(k + 1):
                factor[i, j] += centre[i, k] * mixer[k, j]
        length = 0.0
        for j in range(i + 1):
            length += factor[i, j] ** 2
        for j in range(i + 1):
            factor[i, j] /= np.sqrt(length)
        log_diagonal += np.log(factor[i, i])
    matrix = np.eye(size)
    for i in range(size):
        for j in range(i):
            for k in range(j + 1):
                matrix[i, j] += factor[i, k] * factor[j, k]
            matrix[j, i] = matrix[i, j]
    return matrix, np.asarray(2 * log_diagonal), factor


@compiled
def _build_adjoint(
    centre: np.ndarray, factor: np.ndarray, d_matrix: np.ndarray, d_log_det: np.ndarray
) -> np.ndarray:
    size = len(centre)
    gradient, d_row = np.zeros(size * (size - 1) // 2), np.empty(size)
    for i in range(size):
        along = 0.0
        for k in range(i + 1):
            d_row[k] = 2 * d_log_det.item() / factor[i, i] if k == i else 0.0
            for j in range(k, size):
                d_row[k] += (d_matrix[i, j] + d_matrix[j, i]) * factor[j, k]
            along += d_row[k] * factor[i, k]
        for k in range(i + 1):
            d_row[k] = (d_row[k] - along * factor[i, k]) * factor[i, i] / centre[i, i]
        for k in range(i + 1):
            for j in range(k):
                gradient[k * (k - 1) // 2 + j] += centre[i, k] * d_row[j]
    return gradient


class _Adjoint(Kernel):
    function = _build_adjoint

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [(shapes[0][0] * (shapes[0][0] - 1) // 2,)]


class CorrelationMatrix(Kernel):
    """(free, centre) -> (matrix, its log determinant, its Cholesky factor).

    The factor is `centre`, a constant lower triangle, times a unit lower triangle that holds `free`
    row by row, with each row then scaled to length one. The factor has no gradient.
    """

    function = _build

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [shapes[1], (), shapes[1]]

    def gradient(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [_Adjoint()(inputs[1], outputs[2], *cotangents[:2])]


correlation_matrix = CorrelationMatrix()
