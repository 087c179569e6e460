"""The log density of the standard stable law in Nolan's S0 form, and its derivatives.

For t > 0 the characteristic function is exp(-t^index - i skew t D(t)), where
D(t) = tan(pi index / 2) (1 - t^(index - 1)) is smooth through index 1. In the body it is inverted
on a grid, and interpolated. In the tails the integral is turned onto the imaginary axis, where it
does not oscillate and keeps its relative accuracy however far out.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesfin.kernels.decay import decay_rule
from bayesfin.kernels.op import Kernel, compiled, vectorised

LEAST_INDEX = 0.5  # the grid's cost grows without bound as the index falls
_EDGE = 12.0  # of the body; past it even the normal part of a law near index 2 has died out
_LAST_EXPONENT = 32.0
_ROUNDING = 1e-15
_POINTS = 8  # of each interpolating polynomial
_MARGIN = _POINTS // 2
_TO_POWERS = np.linalg.inv(np.vander(np.arange(_POINTS) - _MARGIN + 0.5, increasing=True))


def _frequencies(step: float = 0.2) -> tuple[np.ndarray, np.ndarray]:
    """Give a rule whose nodes crowd towards the cusp at 0, and are evenly spaced further out."""
    u = np.arange(-3.4, _LAST_EXPONENT ** (1 / LEAST_INDEX) + 1, step)
    v = u - np.exp(-u)
    return np.logaddexp(0, v), step * (1 + np.exp(-u)) / (1 + np.exp(-v)) / np.pi


_T, _T_WEIGHTS = _frequencies()
_S, _S_WEIGHTS = decay_rule(-2.8, 0.25)
_LOG_T, _LOG_S = np.log(_T), np.log(_S)


@compiled
def _cotangent(excess: float) -> tuple[float, float]:
    """Give excess cot(pi excess / 2), and its derivative."""
    y = np.pi * excess / 2
    if abs(y) < 1e-3:
        return 2 / np.pi * (1 - y**2 / 3), -2 * y / 3
    return excess / np.tan(y), 1 / np.tan(y) - y / np.sin(y) ** 2


@compiled
def _drift(log_t: float, excess: float, c: float, c_slope: float) -> tuple[float, float, float]:
    """Give t^excess, D(t) and the derivative of D in the index."""
    x = excess * log_t
    power = np.exp(x)
    if abs(x) < 1e-3:
        ratio, slope = 1 + x / 2 + x**2 / 6 + x**3 / 24, 1 / 2 + x / 3 + x**2 / 8
    else:
        ratio = (power - 1) / x
        slope = (power - ratio) / x
    return power, c * log_t * ratio, log_t * (c_slope * ratio + c * log_t * slope)


@compiled
def _right_tail(z: float, index: float, skew: float) -> tuple[float, float, float, float]:
    """Give the log density past the edge, and its derivatives in z, index and skew."""
    excess, log_z = index - 1, np.log(z)
    c, c_slope = _cotangent(excess)
    y = np.pi * excess / 2
    sin, cos, half = np.sin(y), np.cos(y), np.tan(y / 2)
    total = by_z = by_index = by_skew = 0.0
    for k in range(len(_S)):
        r, log_r = _S[k] / z, _LOG_S[k] - log_z
        power, drift, drift_slope = _drift(log_r, excess, c, c_slope)
        power *= r
        lean = -r * cos * (drift - half)
        lean_slope = r * (
            np.pi / 2 * sin * (drift - half) - cos * (drift_slope - np.pi / 4 * (1 + half**2))
        )
        size, angle = _S_WEIGHTS[k] * np.exp(power * sin + skew * lean), (1 + skew) * power * cos
        real, imaginary = size * np.cos(angle), size * np.sin(angle)
        total += imaginary
        by_z -= r * imaginary
        by_index += imaginary * (power * (log_r * sin + np.pi / 2 * cos) + skew * lean_slope)
        by_index += real * (1 + skew) * power * (log_r * cos - np.pi / 2 * sin)
        by_skew += imaginary * lean + real * power * cos
    return np.log(total / np.pi) - log_z, by_z / total, by_index / total, by_skew / total


@vectorised
def _grid(index: float, skew: float, step: float, reach: int) -> np.ndarray:
    """Give the density and its derivatives in index and skew at -reach, ..., reach steps."""
    count = np.searchsorted(_T, _LAST_EXPONENT ** (1 / index))
    c, c_slope = _cotangent(index - 1)
    terms, turn = np.empty((6, count)), np.empty((2, count))
    for k in range(count):
        t = _T[k]
        power, drift, drift_slope = _drift(_LOG_T[k], index - 1, c, c_slope)
        size, angle = _T_WEIGHTS[k] * np.exp(-t * power), -skew * t * drift
        real, imaginary = size * np.cos(angle), size * np.sin(angle)
        fall, spin = -t * power * _LOG_T[k], -skew * t * drift_slope
        terms[0, k], terms[1, k] = real, imaginary
        terms[2, k], terms[3, k] = real * fall - imaginary * spin, imaginary * fall + real * spin
        terms[4, k], terms[5, k] = imaginary * t * drift, -real * t * drift
        turn[0, k], turn[1, k] = np.cos(step * t), np.sin(step * t)
    grid, cos, sin = np.empty((3, 2 * reach + 1)), np.ones(count), np.zeros(count)
    for j in range(reach + 1):
        for row in range(3):
            even = odd = 0.0
            for k in range(count):
                even += terms[2 * row, k] * cos[k]
                odd += terms[2 * row + 1, k] * sin[k]
            grid[row, reach + j], grid[row, reach - j] = even + odd, even - odd
        for k in range(count):
            before = cos[k]
            cos[k] = before * turn[0, k] - sin[k] * turn[1, k]
            sin[k] = sin[k] * turn[0, k] + before * turn[1, k]
    return grid


@vectorised
def _polynomials(grid: np.ndarray) -> np.ndarray:
    """Give the coefficients for each cell of the grid, about its middle."""
    cells = np.empty((grid.shape[1] - _POINTS + 1, _POINTS, 3))
    for cell in range(len(cells)):
        for power in range(_POINTS):
            for row in range(3):
                total = 0.0
                for point in range(_POINTS):
                    total += _TO_POWERS[power, point] * grid[row, cell + point]
                cells[cell, power, row] = total
    return cells


@compiled
def _log_density(
    z: np.ndarray, index_: np.ndarray, skew_: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    index, skew, count = index_.item(), skew_.item(), len(z)
    value, by_z = np.full(count, -np.inf), np.zeros(count)
    by_index, by_skew = np.zeros(count), np.zeros(count)
    if not (LEAST_INDEX <= index < 2 and abs(skew) < 1):
        return value, by_z, by_index, by_skew
    widest = -1.0
    for t in range(count):
        if abs(z[t]) < _EDGE:
            widest = max(widest, abs(z[t]))
        elif abs(z[t]) < 1e100:
            side = np.sign(z[t])
            value[t], slope, by_index[t], lean = _right_tail(abs(z[t]), index, side * skew)
            by_z[t], by_skew[t] = side * slope, side * lean
    if widest < 0:
        return value, by_z, by_index, by_skew
    # The eighth derivative is at most gamma(9 / index) / (pi index); this holds the error to 1e-8.
    step = min(0.125, (2e-5 * index / math.gamma(9 / index)) ** (1 / _POINTS))
    middle = int(widest / step) + 2
    cells = _polynomials(_grid(index, skew, step, middle + _MARGIN - 1))
    for t in range(count):
        if abs(z[t]) < _EDGE:
            position = z[t] / step + middle
            cell = int(position)
            x = position - cell - 0.5
            density = slope = in_index = in_skew = 0.0
            for power in range(_POINTS - 1, -1, -1):
                slope = slope * x + density
                density = density * x + cells[cell, power, 0]
                in_index = in_index * x + cells[cell, power, 1]
                in_skew = in_skew * x + cells[cell, power, 2]
            if density > _ROUNDING:
                value[t], by_z[t] = np.log(density), slope / (step * density)
                by_index[t], by_skew[t] = in_index / density, in_skew / density
            else:
                value[t] = np.log(_ROUNDING)
    return value, by_z, by_index, by_skew


class StableLogDensity(Kernel):
    """The log density at each z; then, with no gradient, its derivatives in z, index and skew.

    It is -inf unless `LEAST_INDEX` <= index < 2 and -1 < skew < 1.
    """

    function = _log_density

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [shapes[0]] * 4

    def gradient(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        by_z, by_index, by_skew = (cotangents[0] * slope for slope in outputs[1:])
        return [by_z, by_index.sum(), by_skew.sum()]


stable_log_density = StableLogDensity()
