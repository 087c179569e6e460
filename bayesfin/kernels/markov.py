"""The stationary distribution of a Markov chain."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesfin.kernels.op import Kernel, compiled


@compiled
def _solve(matrix: np.ndarray, target: np.ndarray) -> np.ndarray:
    if not np.isfinite(matrix).all() or not np.isfinite(target).all():
        return np.full(len(target), np.nan)
    return np.linalg.solve(matrix, target)


class _Solve(Kernel):
    """PyTensor's own solve takes longer to compile than the rest of a switching model."""

    function = _solve

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [shapes[1]]

    def gradient(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        d_target = self(inputs[0].T, cotangents[0])
        return [-d_target[:, None] * outputs[0], d_target]


def stationary_distribution(transition: Any) -> pt.TensorVariable:
    """Give p with p = p @ transition, for one matrix or a stack of them."""
    transition = pt.as_tensor(transition)
    count = transition.shape[-1]
    system, ones = pt.eye(count) - transition.mT + 1, pt.ones(count)
    return _Solve()(system, ones) if system.ndim == 2 else pt.linalg.solve(system, ones, b_ndim=1)
