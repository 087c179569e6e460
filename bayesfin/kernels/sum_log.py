"""A sum of logarithms for the price of a product: the logarithms are most of a likelihood."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesfin.kernels.op import Kernel, vectorised

_MANTISSA_BITS = 52
_MANTISSA = (1 << _MANTISSA_BITS) - 1
_BIAS = 1023
_ONE = _BIAS << _MANTISSA_BITS
_BLOCK = 1000  # mantissas are below 2, so this many can't overflow


@vectorised
def _sum_log(x: np.ndarray) -> np.ndarray:
    bits = np.ascontiguousarray(x).view(np.int64)
    total, exponents, unusual = 0.0, 0, 0
    for first in range(0, len(x), _BLOCK):
        block, product = bits[first : first + _BLOCK], 1.0
        for t in range(len(block)):
            exponent = block[t] >> _MANTISSA_BITS
            unusual += (exponent <= 0) | (exponent > 2 * _BIAS)
            exponents += exponent - _BIAS
            product *= np.int64((block[t] & _MANTISSA) | _ONE).view(np.float64)
        total += np.log(product)
    total += exponents * np.log(2.0)
    if unusual:  # a value that is not positive, finite and normal
        total = 0.0
        for value in x:
            total += np.log(value)
    return np.asarray(total)


class SumLog(Kernel):
    """The sum of the logarithms of a vector."""

    function = _sum_log

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [()]

    def gradient(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [cotangents[0] / inputs[0]]


sum_log = SumLog()
