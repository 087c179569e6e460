"""Random choices inside compiled loops."""

import numpy as np

from bayesfin.kernels.op import compiled


@compiled
def pick(weights: np.ndarray, uniform: float) -> int:
    """Choose an index in proportion to `weights`, given a uniform number."""
    left = uniform * weights.sum()
    for index in range(len(weights)):
        left -= weights[index]
        if left < 0:
            return index
    return int(weights.argmax())
