"""Gibbs samplers for series that are a few normal factors plus noise of their own.

Each series is in units of its standard deviation, and its noise variance has an exponential prior
with the mean `NOISE_SHARE`.
"""

import numpy as np

from bayesfin.kernels.factor import Runs, end_of_period, infer_factors, invert_root
from bayesfin.kernels.op import compiled, vectorised

NOISE_SHARE = 0.5
_FEW_ROWS = 4  # for which a loop is quicker than a call of BLAS


@compiled
def update_variances(
    variance: np.ndarray, squares: np.ndarray, counts: np.ndarray, rng: np.random.Generator
) -> None:
    """Draw each from its likelihood, and accept by its prior."""
    for i in range(len(variance)):
        proposal = squares[i] / (2 * rng.standard_gamma(counts[i] / 2 - 1))
        if rng.standard_exponential() * NOISE_SHARE > proposal - variance[i]:
            variance[i] = proposal


@compiled
def _bartlett(df: float, size: int, rng: np.random.Generator) -> np.ndarray:
    """Give an upper triangular root of a standard Wishart draw."""
    root = np.zeros((size, size))
    for j in range(size):
        root[j, j] = np.sqrt(2 * rng.standard_gamma((df - size + 1 + j) / 2))
        for k in range(j + 1, size):
            root[j, k] = rng.standard_normal()
    return root


@compiled
def _wishart_root(df: float, inverse_scale: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    root = inverse_scale.copy()
    invert_root(root)
    return np.dot(root, _bartlett(df, len(root), rng))


@compiled
def _add_normal(
    to: np.ndarray, root: np.ndarray, pull: np.ndarray, rng: np.random.Generator
) -> None:
    """Add a normal draw with the covariance C = root root' and the mean C pull."""
    for k in range(len(root)):
        white = rng.standard_normal()
        for j in range(k + 1):
            white += root[j, k] * pull[j]
        for j in range(k + 1):
            to[j] += root[j, k] * white


@compiled
def _draw_factors(
    means: np.ndarray, roots: np.ndarray, runs: Runs, pull: np.ndarray, rng: np.random.Generator
) -> None:
    for run in range(len(roots)):
        for t in range(runs.edges[run], runs.edges[run + 1]):
            _add_normal(means[t], roots[run], pull, rng)


@vectorised
def _regress(
    X: np.ndarray,
    gram: np.ndarray,
    filled: np.ndarray,
    runs: Runs,
    totals: tuple[np.ndarray, np.ndarray],
    prior: np.ndarray,
    coefficients: np.ndarray,
    variance: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Update each series' variance and then its coefficients on X, of which the first is flat."""
    (series, size), (counts, sums) = coefficients.shape, totals
    grams, crossed = np.zeros((series, size, size)), np.dot(filled.T, X)
    own = np.empty((size, size))
    for run in range(1, len(runs.period)):  # the first has no gap
        first, last = runs.edges[run], runs.edges[run + 1]
        if last - first > _FEW_ROWS:
            np.dot(X[first:last].T, X[first:last], own)
        else:
            own[:] = 0.0
            for t in range(first, last):
                for j in range(size):
                    for k in range(size):
                        own[j, k] += X[t, j] * X[t, k]
        for i in runs.gaps[runs.gap_edges[run] : runs.gap_edges[run + 1]]:
            for j in range(size):
                for k in range(size):
                    grams[i, j, k] -= own[j, k]
    squares = sums.copy()
    for i in range(series):
        for j in range(size):
            squares[i] -= 2 * coefficients[i, j] * crossed[i, j]
            for k in range(size):
                grams[i, j, k] += gram[j, k]
                squares[i] += coefficients[i, j] * grams[i, j, k] * coefficients[i, k]
    update_variances(variance, squares, counts, rng)
    for i in range(series):
        for j in range(size):
            crossed[i, j] /= variance[i]
            coefficients[i, j] = 0.0
            for k in range(j + 1):
                grams[i, j, k] = grams[i, j, k] / variance[i] + (prior[j - 1, k - 1] if k else 0.0)
        invert_root(grams[i])
        _add_normal(coefficients[i], grams[i], crossed[i], rng)


@compiled
def _log_likelihood(squares: np.ndarray, log_dets: np.ndarray, runs: Runs, spare: float) -> float:
    total = spare * log_dets[0]
    for run in range(len(log_dets)):
        for t in range(runs.edges[run], runs.edges[run + 1]):
            total += squares[t] + log_dets[run]
    return -total / 2


@compiled
def sweep_latent(
    filled: np.ndarray,
    runs: Runs,
    ones: np.ndarray,
    spare: float,
    totals: tuple[np.ndarray, np.ndarray],
    prior: tuple[float, float],
    nudges: tuple[np.ndarray, np.ndarray],
    coefficients: np.ndarray,
    variance: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Run sweeps for y = mean + B f + noise, with f standard normal and the mean flat.

    The rows of B are N(0, C), with C ~ IW(df, width I) for the `prior` (df, width).

    Parameters
    ----------
    filled, runs, ones, spare
        The first run has no gap. It may be rotated into fewer rows: `ones` is what became of a
        column of ones, and `spare` counts the rows that became zero and were dropped.
    totals
        Each series' count and sum of squares.
    nudges
        For each sweep, a series and a step to try on its variance with the factors summed out. A
        variance near zero would otherwise pin the factors, and they it.
    coefficients, variance
        The state, which is updated: the mean and B side by side, and the noise.
    """
    (count, series), size, (df, width) = filled.shape, coefficients.shape[1] - 1, prior
    unit, none, X = np.eye(size), np.zeros(size), np.empty((count, size + 1))
    rows, B = np.zeros((count, series)), np.empty((1, series, size))
    for sweep, nudged in enumerate(nudges[0]):
        for run in range(len(runs.period)):
            for t in range(runs.edges[run], runs.edges[run + 1]):
                for i in range(series):
                    rows[t, i] = (filled[t, i] - ones[t] * coefficients[i, 0]) * (
                        not runs.missing[run, i]
                    )
        for i in range(series):
            for k in range(size):
                B[0, i, k] = coefficients[i, k + 1]
        F, roots, squares, log_dets = infer_factors(rows, runs, B, variance, unit)
        step = nudges[1][sweep]
        if step and variance[nudged] + step > 0:
            tried = variance.copy()
            tried[nudged] += step
            other = infer_factors(rows, runs, B, tried, unit)
            gain = _log_likelihood(other[2], other[3], runs, spare) - step / NOISE_SHARE
            if rng.standard_exponential() > _log_likelihood(squares, log_dets, runs, spare) - gain:
                F, roots, variance[nudged] = other[0], other[1], tried[nudged]
        _draw_factors(F, roots, runs, none, rng)

        for t in range(count):
            X[t, 0] = ones[t]
            for k in range(size):
                X[t, k + 1] = F[t, k]
        gram, products = np.dot(X.T, X), np.dot(B[0].T, B[0])
        hidden = np.dot(roots[0], _bartlett(spare, size, rng)) if spare else np.zeros((size, size))
        hidden = np.dot(hidden, hidden.T)
        for j in range(size):
            products[j, j] += width
            for k in range(size):
                gram[j + 1, k + 1] += hidden[j, k]
        root = _wishart_root(df + series, products, rng)
        precision = np.dot(root, root.T)
        _regress(X, gram, filled, runs, totals, precision, coefficients, variance, rng)
        _regauge(gram, precision, prior, coefficients, rng)


@compiled
def _regauge(
    gram: np.ndarray,
    precision: np.ndarray,
    prior: tuple[float, float],
    coefficients: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Shift and mix the factors, and undo that in the coefficients, by exact conditional draws.

    Many series fix the factors given the coefficients, so plain sweeps would only creep this way.
    """
    size, dates, (df, width) = len(precision), gram[0, 0], prior
    scatter, shift = np.empty((size, size)), np.empty(size)
    for j in range(size):
        shift[j] = rng.standard_normal() / np.sqrt(dates)
    for j in range(size):
        for k in range(size):
            centred = gram[j + 1, k + 1] - gram[0, j + 1] * gram[0, k + 1] / dates
            scatter[j, k] = centred + dates * shift[j] * shift[k] + width * precision[j, k]
    mixing = _wishart_root(dates + df, scatter, rng)
    for i in range(len(coefficients)):
        for k in range(size):
            coefficients[i, 0] -= coefficients[i, k + 1] * (shift[k] - gram[0, k + 1] / dates)
        for j in range(size - 1, -1, -1):
            for k in range(j + 1, size):
                coefficients[i, j + 1] -= mixing[j, k] * coefficients[i, k + 1]
            coefficients[i, j + 1] /= mixing[j, j]


@vectorised
def _stretch(
    F: np.ndarray,
    misses: np.ndarray,
    runs: Runs,
    B: np.ndarray,
    prior: tuple[np.ndarray, float, np.ndarray],
    u: np.ndarray,
    mean: np.ndarray,
    precision: np.ndarray,
    variance: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Move f by u (c0 + c'(f - mean)), and its law with it: draw c by regression, accept by prior.

    Where the series say little about u, the factors and their law would otherwise pin each other.
    """
    (count, size), (centre, df, scale) = F.shape, prior
    x, gram, pull = np.ones((count, size + 1)), np.zeros((size + 1, size + 1)), np.zeros(size + 1)
    along = np.zeros(len(variance))
    for run, period in enumerate(runs.period):
        if run == 0 or period != runs.period[run - 1]:
            along = np.dot(B[period], u.copy())
        weight = 0.0
        for i in range(len(along)):
            weight += along[i] * along[i] / variance[i] * (not runs.missing[run, i])
        for t in range(runs.edges[run], runs.edges[run + 1]):
            seen = 0.0
            for i in range(len(along)):
                seen += misses[t, i] * along[i] / variance[i]
            for k in range(size):
                x[t, k + 1] = F[t, k] - mean[k]
            for j in range(size + 1):
                pull[j] += seen * x[t, j]
                for k in range(j + 1):
                    gram[j, k] += weight * x[t, j] * x[t, k]
    invert_root(gram)
    c, growth = np.zeros(size + 1), 1.0
    _add_normal(c, gram, pull, rng)
    for k in range(size):
        growth += c[k + 1] * u[k]
    undo, spread, gain = np.eye(size), scale.copy(), -(df + size + 1) * np.log(abs(growth))
    for j in range(size):
        for k in range(size):
            undo[j, k] -= u[j] * c[k + 1] / growth
            spread[j, k] += (mean[j] + u[j] * c[0] - centre[j]) * (
                mean[k] + u[k] * c[0] - centre[k]
            )
    spread = np.dot(np.dot(undo, spread), undo.T)
    for j in range(size):
        for k in range(size):
            before = scale[j, k] + (mean[j] - centre[j]) * (mean[k] - centre[k])
            gain -= precision[j, k] * (spread[j, k] - before) / 2
    if rng.standard_exponential() > -gain:
        for t, move in enumerate(np.dot(x, c)):
            for k in range(size):
                F[t, k] += move * u[k]


@compiled
def sweep_known(
    filled: np.ndarray,
    runs: Runs,
    B: np.ndarray,
    counts: np.ndarray,
    prior: tuple[np.ndarray, float, np.ndarray],
    directions: np.ndarray,
    mean: np.ndarray,
    precision: np.ndarray,
    variance: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Run sweeps for y = B f + noise, with B known and f ~ N(mean, inverse(precision)).

    The `prior` is a normal-inverse-Wishart's centre, which is worth one row, df and scale. The
    state, which is updated, is `mean`, `precision` and the noise `variance`. There is one sweep for
    each row of `directions`, along which `_stretch` moves the factors unless it is zero.
    """
    (count, series), size, (centre, df, scale) = filled.shape, len(mean), prior
    misses = np.empty((count, series))
    for direction in directions:
        F, roots, _squares, _log_dets = infer_factors(filled, runs, B, variance, precision)
        _draw_factors(F, roots, runs, np.dot(precision, mean), rng)
        squares, total = np.zeros(series), np.zeros(size)
        for run, period in enumerate(runs.period):
            first = runs.edges[run]
            if run == 0 or period != runs.period[run - 1]:
                last = end_of_period(runs, run)
                np.dot(F[first:last], B[period].T, misses[first:last])
            for t in range(first, runs.edges[run + 1]):
                for i in range(series):
                    misses[t, i] = (filled[t, i] - misses[t, i]) * (not runs.missing[run, i])
                    squares[i] += misses[t, i] * misses[t, i]
        update_variances(variance, squares, counts, rng)
        if np.any(direction):
            _stretch(F, misses, runs, B, prior, direction, mean, precision, variance, rng)
        for t in range(count):
            for k in range(size):
                F[t, k] -= centre[k]
                total[k] += F[t, k]
        scatter = np.dot(F.T, F)
        for j in range(size):
            for k in range(size):
                scatter[j, k] += scale[j, k] - total[j] * total[k] / (count + 1)
        root = _wishart_root(df + count, scatter, rng)
        np.dot(root, root.T, precision)
        for j in range(size):
            mean[j] = centre[j] + total[j] / (count + 1)
            for k in range(size):
                root[j, k] = precision[j, k] * (count + 1)
        invert_root(root)
        _add_normal(mean, root, np.zeros(size), rng)
