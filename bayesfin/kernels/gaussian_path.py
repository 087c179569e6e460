"""A map from standard normals to a Gaussian Markov path that has been shown Gaussian evidence.

The path is h[t] = A[t] h[t-1] + B[t] + sqrt(q) noise, and date t's evidence is
exp(LINEAR h - PRECISION h^2 / 2). A pass backwards gathers the evidence that lies ahead; a pass
forwards then draws each date given the last. That is the tridiagonal Cholesky solve, in a form that
stays accurate as q nears zero.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesfin.kernels.op import Kernel, compiled

# `law` holds these. A[t] = PHI + LEAN * SLOPE[t], and B[t] = DRIFT + LEAN * OFFSET[t].
PHI, DRIFT, LEAN, NOISE, FIRST_MEAN, FIRST_NOISE = range(6)
PRECISION, LINEAR, SLOPE, OFFSET = range(4)  # the rows of `sites`

_fused = compiled(fastmath={"contract"})


@compiled(inline="always")
def _step(law: tuple[float, ...], sites: np.ndarray, t: int) -> tuple[float, float, float]:
    if t == 0:
        return 0.0, law[FIRST_MEAN], law[FIRST_NOISE]
    lean = law[LEAN]
    return law[PHI] + lean * sites[SLOPE, t], law[DRIFT] + lean * sites[OFFSET, t], law[NOISE]


@_fused
def _forward(
    z: np.ndarray, packed: np.ndarray, sites: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    law = packed[0], packed[1], packed[2], packed[3], packed[4], packed[5]
    path, shrink, ahead = np.empty(len(z)), np.empty(len(z)), np.empty((3, len(z)))
    precision, linear = 0.0, 0.0
    for t in range(len(z) - 1, -1, -1):
        a, b, q = _step(law, sites, t)
        precision, linear = precision + sites[PRECISION, t], linear + sites[LINEAR, t]
        g = 1 / (1 + q * precision)
        shrink[t], ahead[0, t], ahead[1, t], ahead[2, t] = g, precision, linear, np.sqrt(q * g)
        precision, linear = a * a * precision * g, a * g * (linear - precision * b)
    last = 0.0
    for t in range(len(z)):
        a, b, q = _step(law, sites, t)
        last = (shrink[t] * a) * last + (shrink[t] * (b + q * ahead[1, t]) + ahead[2, t] * z[t])
        path[t] = last
    return path, shrink, ahead


@_fused
def _backward(
    z: np.ndarray,
    packed: np.ndarray,
    sites: np.ndarray,
    path: np.ndarray,
    shrink: np.ndarray,
    ahead: np.ndarray,
    d_path: np.ndarray,
    d_shrink: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    law = packed[0], packed[1], packed[2], packed[3], packed[4], packed[5]
    d_z, d_law, carried, total = np.empty(len(z)), np.zeros(6), 0.0, 0.0
    for t in range(len(z) - 1, -1, -1):
        total = d_path[t] + carried * total
        d_z[t], carried = total, shrink[t] * _step(law, sites, t)[0]
    d_precision = d_linear = d_phi = d_drift = d_lean = d_noise = last = 0.0
    per_noise = 0.5 / law[FIRST_NOISE]
    for t in range(len(z)):
        a, b, q = _step(law, sites, t)
        g, precision, linear, d_h = shrink[t], ahead[0, t], ahead[1, t], d_z[t]
        d_z[t] = d_h * ahead[2, t]
        pull, d_sd = linear - precision * b, d_z[t] * z[t]
        d_g = d_shrink[t] + d_h * (a * last + b + q * linear) + d_sd * (1 + q * precision) / 2
        d_g += d_linear * a * pull
        d_a = g * (d_h * last + d_precision * 2 * a * precision + d_linear * pull)
        d_b = g * (d_h - d_linear * a * precision)
        d_q = d_h * g * linear + d_sd * per_noise
        d_q -= (d_g + d_precision * a * a * precision) * g * g * precision
        d_precision = d_precision * (a * g) ** 2 - (d_linear * a * g * b + d_g * g * g * q)
        d_linear, last = d_linear * (a * g) + d_h * g * q, path[t]
        if t == 0:
            d_law[FIRST_MEAN], d_law[FIRST_NOISE], per_noise = d_b, d_q, 0.5 / law[NOISE]
        else:
            d_phi, d_drift, d_noise = d_phi + d_a, d_drift + d_b, d_noise + d_q
            d_lean += d_a * sites[SLOPE, t] + d_b * sites[OFFSET, t]
    d_law[PHI], d_law[DRIFT], d_law[LEAN], d_law[NOISE] = d_phi, d_drift, d_lean, d_noise
    return d_z, d_law


class _Adjoint(Kernel):
    function = _backward

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return list(shapes[:2])


class GaussianPath(Kernel):
    """(z, law, sites) -> (path, shrink, workspace). `sites` are constants.

    Date t's variance given the date before is its q times `shrink[t]`.
    """

    function = _forward

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [shapes[0], shapes[0], (3, shapes[0][0])]

    def gradient(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return _Adjoint()(*inputs, *outputs, *cotangents[:2])


gaussian_path = GaussianPath()
run_path = _forward
