"""The general recursion for a conditional variance and an ARMA mean, with its adjoint.

One step serves likelihoods, filtering and simulation. Its state for each date is a row of:
LEVEL (the variance, its root or its logarithm, by `form`), the news SIZE and SIGN, the DEVIATION
from the regression mean, the RESIDUAL, and the standard deviation SD.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesfin.kernels.op import Kernel, compiled

SQUARED, ABSOLUTE, LOG = 0, 1, 2
MISSING, OBSERVED, SIMULATED = 0, 1, 2
LEVEL, SIZE, SIGN, DEVIATION, RESIDUAL, SD = range(6)
# A row of `scalars`: the price of volatility, the news expected of a missing date (per unit of
# LEVEL, except in the LOG form), then LEVEL, SIZE and SIGN before the first date.
PREMIUM, EXPECTED_SIZE, EXPECTED_SIGN, BEFORE = range(4)
NORMAL_MEAN_ABSOLUTE = np.sqrt(2 / np.pi)

_fused = compiled(fastmath={"contract"})


@_fused
def _fresh_state(lags: int, dates: int, scalars: np.ndarray) -> np.ndarray:
    state = np.zeros((lags + dates, 6))
    for row in range(lags):
        for column in range(3):
            state[row, column] = scalars[BEFORE + column]
    return state


@_fused
def _run(
    values: np.ndarray,
    intercepts: np.ndarray,
    weights: np.ndarray,
    scalars: np.ndarray,
    status: np.ndarray,
    form: int,
    state: np.ndarray,
) -> None:
    """Fill in `state` after its first rows. `weights` is lags by the first five state columns.

    A value is the return less its regression mean if OBSERVED, and a standard error if SIMULATED.
    """
    lags = len(weights)
    for t in range(len(values)):
        level, expected = intercepts[t], 0.0
        for lag in range(lags):
            past = t + lags - 1 - lag
            level += weights[lag, LEVEL] * state[past, LEVEL]
            level += weights[lag, SIZE] * state[past, SIZE] + weights[lag, SIGN] * state[past, SIGN]
            expected += weights[lag, DEVIATION] * state[past, DEVIATION]
            expected += weights[lag, RESIDUAL] * state[past, RESIDUAL]
        sd = np.sqrt(level) if form == SQUARED else level if form == ABSOLUTE else np.exp(level / 2)
        if status[t] == MISSING:
            e, unit = 0.0, 1.0 if form == LOG else level
            size, sign = scalars[EXPECTED_SIZE] * unit, scalars[EXPECTED_SIGN] * unit
        else:
            if status[t] == SIMULATED:
                e = sd * values[t]
            elif scalars[PREMIUM] != 0:
                e = values[t] - expected - scalars[PREMIUM] * sd
            else:  # the next date then need not wait for the root
                e = values[t] - expected
            if form == LOG:
                sign = e / sd
                size = abs(sign) - NORMAL_MEAN_ABSOLUTE
            else:
                size = e * e if form == SQUARED else abs(e)
                sign = size * (e < 0)
        now = t + lags
        state[now, LEVEL], state[now, SIZE], state[now, SIGN] = level, size, sign
        state[now, DEVIATION], state[now, RESIDUAL], state[now, SD] = expected + e, e, sd


@_fused
def _forward(
    values: np.ndarray,
    intercepts: np.ndarray,
    weights: np.ndarray,
    scalars: np.ndarray,
    status: np.ndarray,
    form: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    lags = len(weights)
    state = _fresh_state(lags, len(values), scalars)
    _run(values, intercepts, weights, scalars, status, int(form.item()), state)
    residuals, variances = np.empty(len(values)), np.empty(len(values))
    for t in range(len(values)):
        residuals[t], variances[t] = state[t + lags, RESIDUAL], state[t + lags, SD] ** 2
    return residuals, variances, state


@_fused
def _backward(
    weights: np.ndarray,
    scalars: np.ndarray,
    status: np.ndarray,
    form_code: np.ndarray,
    state: np.ndarray,
    d_residuals: np.ndarray,
    d_variances: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    lags, dates, form = len(weights), len(status), int(form_code.item())
    d_state, d_weights = np.zeros((lags + dates, 5)), np.zeros(weights.shape)
    d_values, d_intercepts, d_scalars = np.zeros(dates), np.empty(dates), np.zeros(len(scalars))
    for t in range(dates - 1, -1, -1):
        now = t + lags
        level, e, sd = state[now, LEVEL], state[now, RESIDUAL], state[now, SD]
        d_level, d_size, d_sign = d_state[now, LEVEL], d_state[now, SIZE], d_state[now, SIGN]
        d_expected, d_sd = d_state[now, DEVIATION], 2 * sd * d_variances[t]
        if status[t] == MISSING:
            unit = 1.0 if form == LOG else level
            d_scalars[EXPECTED_SIZE] += d_size * unit
            d_scalars[EXPECTED_SIGN] += d_sign * unit
            if form != LOG:
                d_level += d_size * scalars[EXPECTED_SIZE] + d_sign * scalars[EXPECTED_SIGN]
        else:
            d_e = d_residuals[t] + d_state[now, RESIDUAL] + d_expected
            if form == LOG:
                d_z = (d_sign + d_size * np.sign(e)) * (1 / sd)
                d_e, d_sd = d_e + d_z, d_sd - d_z * state[now, SIGN]
            else:
                d_e += (d_size + d_sign * (e < 0)) * (2 * e if form == SQUARED else np.sign(e))
            d_values[t], d_expected = d_e, d_expected - d_e
            d_scalars[PREMIUM] -= d_e * sd
            d_sd -= d_e * scalars[PREMIUM]
        d_level += d_sd * (0.5 / sd if form == SQUARED else 1.0 if form == ABSOLUTE else sd / 2)
        d_intercepts[t] = d_level
        for lag in range(lags):
            for column in range(5):
                d_sum = d_level if column < DEVIATION else d_expected
                d_weights[lag, column] += d_sum * state[now - 1 - lag, column]
                d_state[now - 1 - lag, column] += d_sum * weights[lag, column]
    for row in range(lags):
        for column in range(3):
            d_scalars[BEFORE + column] += d_state[row, column]
    return d_values, d_intercepts, d_weights, d_scalars


class _Adjoint(Kernel):
    function = _backward

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [shapes[2], shapes[2], shapes[0], shapes[1]]


class VarianceRecursion(Kernel):
    """(values, intercepts, weights, scalars, status, form) -> (residuals, variances, state)."""

    function = _forward

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [shapes[0], shapes[0], (shapes[0][0] + shapes[2][0], 6)]

    def gradient(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return _Adjoint()(*inputs[2:], outputs[2], *cotangents[:2])


variance_recursion = VarianceRecursion()


@_fused
def run_many(
    values: np.ndarray,
    intercepts: np.ndarray,
    weights: np.ndarray,
    scalars: np.ndarray,
    status: np.ndarray,
    form: int,
    errors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Run each draw (the first axis) over all dates, then rerun the last ones on each of `errors`.

    `errors` is repeats by draws by periods. Gives the standard deviation and the residual of each
    date, and the deviation and the standard deviation of each simulated period. The last periods
    should be MISSING, which makes their first run the expected path; its deviations are given as
    one more repeat.
    """
    (repeats, draws, periods), dates, lags = errors.shape, len(status), weights.shape[1]
    sds, residuals = np.empty((draws, dates)), np.empty((draws, dates))
    paths = np.empty((2, repeats + 1, draws, periods))
    simulated, past = np.full(periods, float(SIMULATED)), dates - periods
    for draw in range(draws):
        state = _fresh_state(lags, dates, scalars[draw])
        _run(values[draw], intercepts[draw], weights[draw], scalars[draw], status, form, state)
        for t in range(dates):
            sds[draw, t], residuals[draw, t] = state[t + lags, SD], state[t + lags, RESIDUAL]
        ahead, coming = state[past:], intercepts[draw, past:]
        for repeat in range(repeats, -1, -1):
            if repeat < repeats:
                _run(
                    errors[repeat, draw],
                    coming,
                    weights[draw],
                    scalars[draw],
                    simulated,
                    form,
                    ahead,
                )
            for t in range(periods):
                paths[0, repeat, draw, t] = ahead[t + lags, DEVIATION]
                paths[1, repeat, draw, t] = ahead[t + lags, SD]
    return sds, residuals, paths
