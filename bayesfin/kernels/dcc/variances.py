"""The variance of each series, and its adjoint."""

import numpy as np

from bayesfin.kernels.op import vectorised

MEAN, OMEGA, ALPHA, GAMMA, BETA, BEFORE = range(6)


@vectorised
def persistence(margins: np.ndarray, i: int) -> float:
    """Give the share of series i's variance that carries over a date with no news."""
    return margins[ALPHA, i] + margins[GAMMA, i] / 2 + margins[BETA, i]


@vectorised
def next_variance(margins: np.ndarray, i: int, h: float, e: float) -> float:
    """Give series i's variance after the residual `e`."""
    news = (margins[ALPHA, i] + margins[GAMMA, i] * (e < 0)) * e * e
    return margins[OMEGA, i] + news + margins[BETA, i] * h


@vectorised
def _first_dates(values: np.ndarray) -> np.ndarray:
    first = np.zeros(values.shape[1], np.int64)
    for i in range(len(first)):
        while first[i] < len(values) and np.isnan(values[first[i], i]):
            first[i] += 1
    return first


@vectorised
def standardise(values: np.ndarray, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the variances, with one more date, and the standardised residuals.

    A series' recursion waits for its first value.
    """
    (dates, size), first = values.shape, _first_dates(values)
    h, z = np.empty((dates + 1, size)), np.empty((dates, size))
    for i in range(size):
        h[0, i] = margins[OMEGA, i] + persistence(margins, i) * margins[BEFORE, i]
    for t in range(dates):
        for i in range(size):
            z[t, i] = e = values[t, i] - margins[MEAN, i]
            if not np.isnan(e):
                h[t + 1, i] = next_variance(margins, i, h[t, i], e)
            elif t < first[i]:
                h[t + 1, i] = h[t, i]
            else:
                h[t + 1, i] = margins[OMEGA, i] + persistence(margins, i) * h[t, i]
    flat_h, flat_z = h.ravel(), z.ravel()
    for k in range(len(flat_z)):
        flat_z[k] /= np.sqrt(flat_h[k])
    return h, z


@vectorised
def standardise_adjoint(
    values: np.ndarray, margins: np.ndarray, h: np.ndarray, d_z: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Give the gradient in `margins` of d_z . z - weights . log(h) / 2, over observed values."""
    (dates, size), first = values.shape, _first_dates(values)
    gradient, inverse_sd = np.zeros(margins.shape), 1 / np.sqrt(h)
    for i in range(size):
        mean, alpha, gamma = margins[MEAN, i], margins[ALPHA, i], margins[GAMMA, i]
        beta, carried = margins[BETA, i], persistence(margins, i)
        d_h = d_mean = d_omega = d_alpha = d_gamma = d_beta = d_carried = 0.0
        for t in range(dates - 1, first[i] - 1, -1):
            e, scale = values[t, i] - mean, inverse_sd[t, i]
            d_omega += d_h
            if np.isnan(e):
                d_carried += d_h * h[t, i]
                d_h *= carried
                continue
            fall = min(e, 0.0)
            d_alpha += d_h * e * e
            d_gamma += d_h * fall * fall
            d_beta += d_h * h[t, i]
            d_mean -= d_z[t, i] * scale + 2 * d_h * (alpha * e + gamma * fall)
            d_h = beta * d_h - (weights[t] + d_z[t, i] * e * scale) * scale * scale / 2
        d_carried += d_h * margins[BEFORE, i]
        gradient[MEAN, i], gradient[OMEGA, i] = d_mean, d_omega + d_h
        gradient[ALPHA, i], gradient[GAMMA, i] = d_alpha + d_carried, d_gamma + d_carried / 2
        gradient[BETA, i], gradient[BEFORE, i] = d_beta + d_carried, d_h * carried
    return gradient
