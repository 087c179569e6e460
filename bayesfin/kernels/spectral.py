"""The spectral radius of a square matrix: the largest modulus among its eigenvalues."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesfin.kernels.op import Kernel, compiled


@compiled
def _radius(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    slope = np.zeros(matrix.shape)
    if not np.isfinite(matrix).all():
        return np.full(1, np.inf), slope
    values, rights = np.linalg.eig(matrix.astype(np.complex128))
    largest = np.abs(values).argmax()
    value, right = values[largest], rights[:, largest]
    values, lefts = np.linalg.eig(matrix.T.astype(np.complex128))
    left = lefts[:, np.abs(values - value).argmin()]
    # The eigenvalue moves by left' dA right / (left' right).
    divisor = np.sum(left * right) * value
    if divisor != 0:
        slope[:] = (np.outer(left, right) * (abs(value) / divisor)).real
    return np.full(1, abs(value)), slope


class _Radius(Kernel):
    function = _radius

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [(1,), shapes[0]]

    def gradient(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [cotangents[0][0] * outputs[1]]


def spectral_radius(matrix: Any) -> Any:
    """Give the spectral radius, which is infinite if an entry is not finite."""
    return _Radius()(matrix)[0][0]
