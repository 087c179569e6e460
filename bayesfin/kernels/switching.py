"""The forward filter of a Markov-switching GARCH, its adjoint, and the smoother.

The filter tracks hypotheses about the last few regimes, the current one as the last digit in base
K. Each has a probability and a variance. In the parallel form there are K, and each keeps its own
variance. In the path form a hypothesis takes the average variance of those that lead to it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesfin.kernels.op import Kernel, compiled
from bayesfin.kernels.sampling import pick

# Columns of `regimes`. The density of e with variance h is exp(CONSTANT) / sqrt(h) times
# (1 + SHRINK e^2 / h)^-POWER, or times exp(-e^2 / 2h) where POWER is 0.
OMEGA, ALPHA, GAMMA, BETA, CONSTANT, SHRINK, POWER, BEFORE, INITIAL = range(9)
# The last axis of `state`, which is dates by hypotheses; its first row comes before the first date.
PREDICTED, FILTERED, VARIANCE, INHERITED, LOG_TAIL, RATIO = range(6)
_TINY = 1e-300

_fused = compiled(fastmath={"contract", "arcp"})


@compiled(inline="always")
def _filter(
    e: np.ndarray,
    regimes: np.ndarray,
    transition: np.ndarray,
    present: np.ndarray,
    count: int,
    stride: int,
    parallel: bool,
) -> tuple[np.ndarray, np.ndarray]:
    state, logp = np.empty((len(e) + 1, stride * count, 6)), np.zeros(len(e))
    for j in range(stride * count):
        state[0, j, FILTERED] = regimes[j % count, INITIAL] / stride
        state[0, j, VARIANCE] = regimes[j % count, BEFORE]
    for t in range(len(e)):
        known, last, top = t > 0 and present[t - 1] != 0, e[t - 1], -np.inf
        for stem in range(stride):
            for k in range(count):
                j, mass, moment = stem * count + k, _TINY, 0.0
                for oldest in range(count):
                    i, older = oldest * stride + stem, oldest if stride == 1 else stem % count
                    flow = state[t, i, FILTERED] * transition[older, k]
                    mass, moment = mass + flow, moment + flow * state[t, i, VARIANCE]
                inherited = state[t, j, VARIANCE] if parallel else moment / mass
                square, downside = (last * last, 1.0 * (last < 0)) if known else (inherited, 0.5)
                h = regimes[k, OMEGA] + (regimes[k, ALPHA] + regimes[k, GAMMA] * downside) * square
                h += regimes[k, BETA] * inherited
                squared = e[t] * e[t] / h
                tail = np.log(1 + regimes[k, SHRINK] * squared) if regimes[k, POWER] else 0.0
                exponent = -regimes[k, POWER] * tail if regimes[k, POWER] else -squared / 2
                exponent += regimes[k, CONSTANT]
                top = max(top, exponent)
                state[t + 1, j, PREDICTED], state[t + 1, j, VARIANCE] = mass, h
                state[t + 1, j, INHERITED], state[t + 1, j, LOG_TAIL] = inherited, tail
                state[t + 1, j, RATIO] = exponent
        total = 0.0
        for j in range(stride * count):
            gap, density = state[t + 1, j, RATIO] - top, 1.0
            if present[t]:
                density = (np.exp(gap) if gap else 1.0) / np.sqrt(state[t + 1, j, VARIANCE])
            state[t + 1, j, RATIO] = density
            total += density * state[t + 1, j, PREDICTED]
        for j in range(stride * count):
            state[t + 1, j, RATIO] *= 1 / total
            state[t + 1, j, FILTERED] = state[t + 1, j, RATIO] * state[t + 1, j, PREDICTED]
        if present[t]:
            logp[t] = top + np.log(total)
    return logp, state


@compiled(inline="always")
def _adjoint(
    e: np.ndarray,
    regimes: np.ndarray,
    transition: np.ndarray,
    present: np.ndarray,
    state: np.ndarray,
    d_logp: np.ndarray,
    count: int,
    stride: int,
    parallel: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    size = count * stride
    d_e, d_regimes, d_transition = (
        np.zeros(len(e)),
        np.zeros(regimes.shape),
        np.zeros((count, count)),
    )
    # Gradients of the filtered probabilities and the variances, for this date and the one before.
    d = np.zeros((2, 2, size))
    for t in range(len(e) - 1, -1, -1):
        now, before = (t + 1) % 2, t % 2
        known, last = t > 0 and present[t - 1] != 0, e[t - 1]
        common = d_logp[t] if present[t] else 0.0
        for j in range(size):
            common -= d[now, 0, j] * state[t + 1, j, FILTERED]
            d[before, 0, j] = d[before, 1, j] = 0.0
        for stem in range(stride):
            for k in range(count):
                j = stem * count + k
                h, inherited = state[t + 1, j, VARIANCE], state[t + 1, j, INHERITED]
                d_mass, d_h = (d[now, 0, j] + common) * state[t + 1, j, RATIO], d[now, 1, j]
                if present[t]:
                    d_log, precision, slope = d_mass * state[t + 1, j, PREDICTED], 1 / h, 0.5
                    squared = e[t] * e[t] * precision
                    if regimes[k, POWER]:
                        damped = regimes[k, POWER] / (1 + regimes[k, SHRINK] * squared)
                        slope = damped * regimes[k, SHRINK]
                        d_regimes[k, SHRINK] -= d_log * damped * squared
                        d_regimes[k, POWER] -= d_log * state[t + 1, j, LOG_TAIL]
                    d_regimes[k, CONSTANT] += d_log
                    d_h += d_log * (slope * squared - 0.5) * precision
                    d_e[t] -= d_log * slope * 2 * e[t] * precision
                square, downside = (last * last, 1.0 * (last < 0)) if known else (inherited, 0.5)
                d_regimes[k, OMEGA] += d_h
                d_regimes[k, ALPHA] += d_h * square
                d_regimes[k, GAMMA] += d_h * square * downside
                d_regimes[k, BETA] += d_h * inherited
                d_square = d_h * (regimes[k, ALPHA] + regimes[k, GAMMA] * downside)
                d_inherited, d_moment = d_h * regimes[k, BETA], 0.0
                if known:
                    d_e[t - 1] += d_square * 2 * last
                else:
                    d_inherited += d_square
                if parallel:
                    d[before, 1, j] += d_inherited
                else:
                    d_moment = d_inherited / state[t + 1, j, PREDICTED]
                for oldest in range(count):
                    i, older = oldest * stride + stem, oldest if stride == 1 else stem % count
                    chance, filtered = transition[older, k], state[t, i, FILTERED]
                    d_flow = d_mass + d_moment * (state[t, i, VARIANCE] - inherited)
                    d[before, 0, i] += d_flow * chance
                    d[before, 1, i] += d_moment * filtered * chance
                    d_transition[older, k] += d_flow * filtered
    for j in range(size):
        d_regimes[j % count, INITIAL] += d[0, 0, j] / stride
        d_regimes[j % count, BEFORE] += d[0, 1, j]
    return d_e, d_regimes, d_transition


# With its loop lengths written out, the usual case compiles to code that is twice as fast.
@_fused
def _forward(
    e: np.ndarray,
    regimes: np.ndarray,
    transition: np.ndarray,
    present: np.ndarray,
    depth: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    count, remembered = len(regimes), int(depth.item())
    if count == 2 and not remembered:
        return _filter(e, regimes, transition, present, 2, 1, True)
    stride = count ** max(remembered - 1, 0)
    return _filter(e, regimes, transition, present, count, stride, not remembered)


@_fused
def _backward(
    e: np.ndarray,
    regimes: np.ndarray,
    transition: np.ndarray,
    present: np.ndarray,
    depth: np.ndarray,
    state: np.ndarray,
    d_logp: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count, parallel = len(regimes), depth.item() == 0
    if count == 2 and parallel:
        return _adjoint(e, regimes, transition, present, state, d_logp, 2, 1, True)
    stride = state.shape[1] // count
    return _adjoint(e, regimes, transition, present, state, d_logp, count, stride, parallel)


class _Adjoint(Kernel):
    function = _backward

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return list(shapes[:3])


class SwitchingFilter(Kernel):
    """(e, regimes, transition, present, depth) -> (each date's log density, state).

    A `depth` of 0 is the parallel form. The state has no gradient.
    """

    function = _forward

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [shapes[0], (None, None, None)]

    def gradient(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return _Adjoint()(*inputs, outputs[1], cotangents[0])


switching_filter = SwitchingFilter()
run_filter = _forward


@_fused
def smooth(
    state: np.ndarray, transition: np.ndarray, uniforms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give each hypothesis's probability given all dates, and one draw of the path of regimes."""
    count, dates, size = len(transition), len(state) - 1, state.shape[1]
    stride, smoothed, path = size // count, np.zeros((dates, size)), np.empty(dates, np.int8)
    weights, chosen = np.empty(size), 0
    for t in range(dates - 1, -1, -1):
        for i in range(size):
            filtered, stem = state[t + 1, i, FILTERED], i % stride
            if t == dates - 1:
                smoothed[t, i] = weights[i] = filtered
                continue
            for k in range(count):
                j = stem * count + k
                share = filtered * transition[i % count, k] / state[t + 2, j, PREDICTED]
                smoothed[t, i] += share * smoothed[t + 1, j]
            weights[i] = (
                filtered * transition[i % count, chosen % count] * (stem == chosen // count)
            )
        chosen = pick(weights, uniforms[t])
        path[t] = chosen % count
    return smoothed, path
