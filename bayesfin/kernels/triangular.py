"""Triangular factors of a covariance: building and inverting one, and what densities need of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesfin.kernels.op import Kernel, compiled, vectorised


@compiled
def _pack(free: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    size = len(centre)
    factor, position = np.zeros((size, size)), size
    for row in range(size):
        for column in range(row):
            factor[row, column] = free[position + column]
        position += row
        factor[row, row] = np.exp(centre[row] + spread[row] * free[row])
    return factor


@compiled
def _unpack(spread: np.ndarray, factor: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
    size = len(spread)
    gradient, position = np.empty(size * (size + 1) // 2), size
    for row in range(size):
        for column in range(row):
            gradient[position + column] = cotangent[row, column]
        position += row
        gradient[row] = cotangent[row, row] * factor[row, row] * spread[row]
    return gradient


class _Adjoint(Kernel):
    function = _unpack

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [(shapes[0][0] * (shapes[0][0] + 1) // 2,)]


class BartlettFactor(Kernel):
    """A lower triangle from free numbers: first its diagonal, then the rest, row by row.

    The diagonal is exp(centre + spread * free); `centre` and `spread` are constants.
    """

    function = _pack

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [(shapes[1][0], shapes[1][0])]

    def gradient(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [_Adjoint()(inputs[2], *outputs, *cotangents)]


bartlett_factor = BartlettFactor()


@compiled
def _invert(lower: np.ndarray) -> np.ndarray:
    inverse = np.zeros(lower.shape)
    for row in range(len(lower)):
        inverse[row, row] = 1.0
        for earlier in range(row):
            entry = lower[row, earlier]
            for column in range(earlier + 1):
                inverse[row, column] -= entry * inverse[earlier, column]
        for column in range(row + 1):
            inverse[row, column] /= lower[row, row]
    return inverse


class LowerInverse(Kernel):
    """The inverse of a lower triangle. What lies above the diagonal is not read."""

    function = _invert

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [shapes[0]]

    def gradient(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [-pt.tril(outputs[0].T @ cotangents[0] @ outputs[0].T)]


lower_inverse = LowerInverse()


@compiled
def _sum_log_diagonal(triangular: np.ndarray) -> np.ndarray:
    total = 0.0
    for row in range(len(triangular)):
        total += np.log(triangular[row, row])
    return np.asarray(total)


@compiled
def _over_diagonal(triangular: np.ndarray, numerator: np.ndarray) -> np.ndarray:
    quotients = np.zeros(triangular.shape)
    for row in range(len(triangular)):
        quotients[row, row] = numerator.item() / triangular[row, row]
    return quotients


class _OverDiagonal(Kernel):
    function = _over_diagonal

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [shapes[0]]


class LogDeterminant(Kernel):
    """The log determinant of a triangular matrix."""

    function = _sum_log_diagonal

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [()]

    def gradient(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [_OverDiagonal()(*inputs, *cotangents)]


log_det = LogDeterminant()


@vectorised
def _trace_and_product(factor: np.ndarray, symmetric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    dense = np.ascontiguousarray(factor)
    product, trace = np.dot(dense, np.ascontiguousarray(symmetric)), 0.0
    for row in range(len(dense)):
        for column in range(dense.shape[1]):
            trace += product[row, column] * dense[row, column]
    return np.asarray(trace), product


class _QuadraticTrace(Kernel):
    """tr(F S F'), and F S, which is half its gradient."""

    function = _trace_and_product

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [(), shapes[0]]

    def gradient(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [2 * cotangents[0] * outputs[1], cotangents[0] * inputs[0].T @ inputs[0]]


def quadratic_trace(factor: Any, symmetric: Any) -> pt.TensorVariable:
    """Give tr(F S F')."""
    return _QuadraticTrace()(factor, symmetric)[0]
