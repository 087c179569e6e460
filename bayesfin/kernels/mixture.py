"""The log-likelihood of a mixture of normals, and its gradient, in one pass over the data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.gradient import grad_not_implemented

from bayesfin.kernels.op import Kernel, vectorised


@vectorised
def _log_likelihood(
    y: np.ndarray, weight: np.ndarray, mean: np.ndarray, sd: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    components, count = len(weight), len(y)
    shares, top, sums = np.empty((components, count)), np.full(count, -np.inf), np.zeros(count)
    for k in range(components):
        peak, centre, inverse = np.log(weight[k] / sd[k]), mean[k], 1 / sd[k]
        for t in range(count):
            shares[k, t] = peak - ((y[t] - centre) * inverse) ** 2 / 2
            top[t] = shares[k, t] if shares[k, t] > top[t] else top[t]
    for k in range(components):
        for t in range(count):
            shares[k, t] = np.exp(shares[k, t] - top[t])
            sums[t] += shares[k, t]
    # Each sum is between 1 and the number of components, so many share one logarithm.
    total, product = -count * np.log(2 * np.pi) / 2, 1.0
    for t in range(count):
        total += top[t]
        product *= sums[t]
        if product > 1e250:
            total, product = total + np.log(product), 1.0
    by_weight, by_mean, by_sd = np.empty(components), np.empty(components), np.empty(components)
    for k in range(components):
        members = first = second = 0.0
        centre, inverse = mean[k], 1 / sd[k]
        for t in range(count):
            share, z = shares[k, t] / sums[t], (y[t] - centre) * inverse
            members += share
            first += share * z
            second += share * z * z
        by_weight[k], by_mean[k] = members / weight[k], first * inverse
        by_sd[k] = (second - members) * inverse
    return np.asarray(total + np.log(product)), by_weight, by_mean, by_sd


class MixtureLogLikelihood(Kernel):
    """The sum of the log densities of y; then its derivatives in the weights, means and sds.

    Only the sum has a gradient, and none in y.
    """

    function = _log_likelihood

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [(), *shapes[1:]]

    def gradient(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        in_y = grad_not_implemented(self, 0, inputs[0])
        return [in_y, *(cotangents[0] * slope for slope in outputs[1:])]


mixture_log_likelihood = MixtureLogLikelihood()
