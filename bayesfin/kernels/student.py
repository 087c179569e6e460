"""The logarithm of Student's t distribution function, and its derivatives."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesfin.kernels.decay import decay_rule
from bayesfin.kernels.op import Kernel, compiled

NORMAL_DF = 1e15  # at which the law is the normal one, to rounding
_S, _WEIGHTS = decay_rule(-3.5, 0.25)
_STEP, _NODES = 0.125, 256  # on each side of zero


@compiled
def _log_constant(df: float) -> float:
    """Give the log density at zero."""
    if df > 300:
        return -np.log(2 * np.pi) / 2 - 1 / (4 * df) + 1 / (24 * df**3)
    return math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - np.log(np.pi * df) / 2


@compiled
def _both_sides(x: float, df: float, constant: float, constant_slope: float) -> np.ndarray:
    """Give log T, its derivatives in x and in df, and the mixed one: at -x, then at x >= 0."""
    stretch, stretch_slope = np.log1p(x**2 / df), -(x**2) / (df * (df + x**2))
    # The incomplete beta integral, in a variable in which it decays as exp(-s).
    total = total_slope = 0.0
    for k in range(len(_S)):
        rest = -np.expm1(-stretch - 2 * _S[k] / df)
        term = _WEIGHTS[k] / np.sqrt(rest)
        total += term
        total_slope -= term * (1 - rest) / rest * (stretch_slope / 2 - _S[k] / df**2)
    log_left = constant - df / 2 * stretch + np.log(total / np.sqrt(df))
    shared = constant_slope - (stretch + df * stretch_slope) / 2
    left_slope = shared + total_slope / total - 1 / (2 * df)
    log_density, density_slope = constant - (df + 1) / 2 * stretch, shared - stretch_slope / 2
    left, sides = np.exp(log_left), np.empty((2, 4))
    sides[0, 0], sides[0, 2] = log_left, left_slope
    sides[1, 0], sides[1, 2] = np.log1p(-left), -left_slope * left / (1 - left)
    for side in range(2):
        sides[side, 1] = np.exp(log_density - sides[side, 0])
        sides[side, 3] = sides[side, 1] * (density_slope - sides[side, 2])
    return sides


@compiled
def _cubic(x: float, low: float, low_slope: float, high: float, high_slope: float) -> tuple:
    """Give Hermite's cubic and its slope, a share x of the way across a step."""
    first, rise = _STEP * low_slope, high - low
    third = first + _STEP * high_slope - 2 * rise
    second = rise - first - third
    slope = (first + x * (2 * second + 3 * x * third)) / _STEP
    return low + x * (first + x * (second + x * third)), slope


@compiled
def _with_one_df(x: np.ndarray, df: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    nudge = 1e-4 * df
    constant = _log_constant(df)
    constant_slope = (_log_constant(df + nudge) - _log_constant(df - nudge)) / (2 * nudge)
    value, by_x, by_df = np.empty(len(x)), np.empty(len(x)), np.empty(len(x))
    table, filled = np.empty((_NODES + 1, 2, 4)), 0
    for t in range(len(x)):
        position, side = abs(x[t]) / _STEP, int(x[t] > 0)
        if not position < _NODES:
            far = _both_sides(abs(x[t]), df, constant, constant_slope)
            value[t], by_x[t], by_df[t] = far[side, 0], far[side, 1], far[side, 2]
            continue
        node, sign = int(position), 2 * side - 1
        while filled < node + 2:
            sides = _both_sides(filled * _STEP, df, constant, constant_slope)
            for column in range(4):
                table[filled, 0, column] = sides[0, column]
                table[filled, 1, column] = sides[1, column]
            filled += 1
        low, high, share = table[node, side], table[node + 1, side], position - node
        value[t], slope = _cubic(share, low[0], sign * low[1], high[0], sign * high[1])
        by_x[t] = sign * slope
        by_df[t] = _cubic(share, low[2], sign * low[3], high[2], sign * high[3])[0]
    return value, by_x, by_df


@compiled
def _log_cdf(x: np.ndarray, df: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if len(df) == 1:
        return _with_one_df(x.copy(), df[0])
    value, by_x, by_df = np.empty(len(x)), np.empty(len(x)), np.empty(len(x))
    rows, done = np.empty(len(x), np.int64), np.zeros(len(x), np.bool_)
    for first in range(len(x)):
        if done[first]:
            continue
        count = 0
        for t in range(first, len(x)):
            if t == first or df[t] == df[first]:
                rows[count], done[t], count = t, True, count + 1
        found = _with_one_df(x[rows[:count]], df[first])
        for i in range(count):
            value[rows[i]], by_x[rows[i]], by_df[rows[i]] = found[0][i], found[1][i], found[2][i]
    return value, by_x, by_df


class StudentLogCdf(Kernel):
    """log T(x; df) for a vector x; then, with no gradient, its derivatives in x and df.

    `df` is a vector of one value, or of one for each x with few that differ: a short table is
    interpolated for each, to within 1e-6.
    """

    function = _log_cdf

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [shapes[0]] * 3

    def gradient(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        by_x, by_df = (cotangents[0] * slope for slope in outputs[1:])
        return [by_x, by_df.sum(keepdims=True) if inputs[1].type.shape == (1,) else by_df]


student_log_cdf = StudentLogCdf()
