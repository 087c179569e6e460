"""The linear recurrence y[t] = x[t] + a[t] y[t-1], whose adjoint is itself run backwards."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesfin.kernels.op import Kernel, compiled

_fused = compiled(fastmath={"contract"})


@_fused
def _forward(x: np.ndarray, a: np.ndarray, start: np.ndarray) -> np.ndarray:
    y, last, stride = np.empty(len(x)), start.item(), int(len(a) > 1)
    for t in range(len(x)):
        last = x[t] + a[t * stride] * last
        y[t] = last
    return y


@_fused
def _backward(
    a: np.ndarray, start: np.ndarray, y: np.ndarray, d_y: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    d_x, d_a, varies = np.empty(len(y)), np.empty(len(a)), len(a) > 1
    later, coefficient, total = 0.0, 0.0, 0.0
    for t in range(len(y) - 1, -1, -1):
        later = d_y[t] + coefficient * later
        coefficient = a[t if varies else 0]
        d_x[t] = later
        term = later * (y[t - 1] if t else start.item())
        total += term
        if varies:
            d_a[t] = term
    if not varies:
        d_a[0] = total
    return d_x, d_a, np.asarray(coefficient * later)


class _Adjoint(Kernel):
    function = _backward

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [shapes[2], shapes[0], ()]


class LinearRecurrence(Kernel):
    """The Op behind `linear_recurrence`."""

    function = _forward

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [shapes[0]]

    def gradient(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return _Adjoint()(*inputs[1:], *outputs, *cotangents)


run_recurrence = _forward


def linear_recurrence(x: Any, a: Any, start: Any = 0.0) -> pt.TensorVariable:
    """Compute y[t] = x[t] + a[t] y[t-1], from y[-1] = start.

    Parameters
    ----------
    x : vector
    a : scalar, or vector as long as `x`
    start : scalar

    Examples
    --------
    >>> linear_recurrence(np.ones(3), 0.5).eval(mode="FAST_COMPILE")
    array([1.  , 1.5 , 1.75])
    """
    return LinearRecurrence()(x, pt.atleast_1d(pt.as_tensor(a)), start)
