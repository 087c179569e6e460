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
    """Update each series' variance and then its coefficients on X."""
    (series, size), (counts, sums) = coefficients.shape, totals
    grams, crossed = np.zeros((series, size, size)), np.dot(filled.T, X)
    own = np.empty((size, size))
    for run in range(len(runs.period)):
        if runs.gap_edges[run] == runs.gap_edges[run + 1]:
            continue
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
                grams[i, j, k] = grams[i, j, k] / variance[i] + prior[j, k]
        invert_root(grams[i])
        _add_normal(coefficients[i], grams[i], crossed[i], rng)


@compiled
def sweep_latent(
    filled: np.ndarray,
    runs: Runs,
    spare: float,
    counts: np.ndarray,
    prior: tuple[float, float],
    sweeps: int,
    B: np.ndarray,
    variance: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Run sweeps for y = B f + noise, with f standard normal, and give a last draw of f.

    The rows of B are N(0, C), with C ~ IW(df, width I) for the `prior` (df, width). The state,
    which is updated, is `B` and the noise `variance`. A first run with no gap may be rotated into
    fewer rows: `spare` counts those that became zero and were dropped.
    """
    (series, size), (df, width) = B.shape, prior
    unit, none, sums = np.eye(size), np.zeros(size), np.zeros(series)
    for t in range(len(filled)):
        for i in range(series):
            sums[i] += filled[t, i] * filled[t, i]
    while True:
        F, roots, _, _ = infer_factors(filled, runs, B.reshape(1, series, size), variance, unit)
        _draw_factors(F, roots, runs, none, rng)
        if sweeps == 0:
            return F
        sweeps -= 1
        gram, products = np.dot(F.T, F), np.dot(B.T, B)
        hidden = np.dot(roots[0], _bartlett(spare, size, rng)) if spare else np.zeros((size, size))
        hidden = np.dot(hidden, hidden.T)
        for j in range(size):
            products[j, j] += width
            for k in range(size):
                gram[j, k] += hidden[j, k]
        root = _wishart_root(df + series, products, rng)
        precision = np.dot(root, root.T)
        _regress(F, gram, filled, runs, (counts, sums), precision, B, variance, rng)

        # Many series fix the factors given B, so plain sweeps would only creep in their size.
        # So mix the factors, and undo that in B, by an exact conditional draw.
        for j in range(size):
            for k in range(size):
                gram[j, k] += width * precision[j, k]
        mixing = _wishart_root(len(filled) + spare + df, gram, rng)
        for i in range(series):
            for j in range(size - 1, -1, -1):
                for k in range(j + 1, size):
                    B[i, j] -= mixing[j, k] * B[i, k]
                B[i, j] /= mixing[j, j]


@vectorised
def _log_posterior(
    rows: np.ndarray,
    sums: np.ndarray,
    dates: float,
    prior: tuple[float, float],
    B: np.ndarray,
    variance: np.ndarray,
) -> float:
    """Give it with the factors and C summed out, for complete rows with these sums of squares."""
    (series, size), (df, width) = B.shape, prior
    weighted, total = np.empty((series, size)), 0.0
    for i in range(series):
        total += dates * np.log(variance[i]) + sums[i] / variance[i] + 2 * variance[i] / NOISE_SHARE
        for k in range(size):
            weighted[i, k] = B[i, k] / variance[i]
    root, products = np.dot(weighted.T, B), np.dot(B.T, B)
    for k in range(size):
        root[k, k] += 1.0
        products[k, k] += width
    total += dates * invert_root(root) + (df + series) * invert_root(products)
    white = np.dot(rows, np.dot(weighted, root)).ravel()
    return (np.dot(white, white) - total) / 2


@compiled
def walk_ridges(
    rows: np.ndarray,
    sums: np.ndarray,
    dates: float,
    prior: tuple[float, float],
    moves: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    chosen: np.ndarray,
    B: np.ndarray,
    variance: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Try the `chosen` Metropolis moves of `sweep_latent`'s state; see `Ridges` for their form."""
    (series, size), (steps, pushes, reader, log_jacobians) = B.shape, moves
    now, tried = _log_posterior(rows, sums, dates, prior, B, variance), np.empty(series)
    for move in chosen:
        moved, possible = np.dot(pushes[move], np.dot(reader, B)), True
        for i in range(series):
            tried[i] = variance[i] + steps[move, i]
            possible = possible and tried[i] > 0
            for k in range(size):
                moved[i, k] += B[i, k]
        if not possible:
            continue
        then = _log_posterior(rows, sums, dates, prior, moved, tried)
        if rng.standard_exponential() > now - then - log_jacobians[move]:
            now = then
            for i in range(series):
                variance[i] = tried[i]
                for k in range(size):
                    B[i, k] = moved[i, k]


@vectorised
def _stretch(
    F: np.ndarray,
    misses: np.ndarray,
    runs: Runs,
    B: np.ndarray,
    prior: tuple[np.ndarray, float, float, np.ndarray],
    u: np.ndarray,
    mean: np.ndarray,
    precision: np.ndarray,
    variance: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Move f by u (c0 + c'(f - mean)), and its law with it: draw c by regression, accept by prior.

    Where the series say little about u, the factors and their law would otherwise pin each other.
    """
    (count, size), (centre, worth, df, scale) = F.shape, prior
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
            spread[j, k] += (
                worth * (mean[j] + u[j] * c[0] - centre[j]) * (mean[k] + u[k] * c[0] - centre[k])
            )
    spread = np.dot(np.dot(undo, spread), undo.T)
    for j in range(size):
        for k in range(size):
            before = scale[j, k] + worth * (mean[j] - centre[j]) * (mean[k] - centre[k])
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
    prior: tuple[np.ndarray, float, float, np.ndarray],
    directions: np.ndarray,
    mean: np.ndarray,
    precision: np.ndarray,
    variance: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Run sweeps for y = B f + noise, with B known and f ~ N(mean, inverse(precision)).

    The `prior` is a normal-inverse-Wishart's centre, its worth in rows, df and scale. The
    state, which is updated, is `mean`, `precision` and the noise `variance`. There is one sweep for
    each row of `directions`, along which `_stretch` moves the factors unless it is zero.
    """
    (count, series), size, (centre, worth, df, scale) = filled.shape, len(mean), prior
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
                scatter[j, k] += scale[j, k] - total[j] * total[k] / (count + worth)
        root = _wishart_root(df + count, scatter, rng)
        np.dot(root, root.T, precision)
        for j in range(size):
            mean[j] = centre[j] + total[j] / (count + worth)
            for k in range(size):
                root[j, k] = precision[j, k] * (count + worth)
        invert_root(root)
        _add_normal(mean, root, np.zeros(size), rng)


@compiled
def trade_variance(
    series: int,
    u: np.ndarray,
    prior: tuple[np.ndarray, float, float, np.ndarray],
    tries: int,
    mean: np.ndarray,
    precision: np.ndarray,
    variance: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Move variance between a series' noise and the mix `u` of factors that it alone carries.

    The likelihood knows only their sum, so the prior decides. See `sweep_known` for the rest.
    """
    size, (centre, worth, df, scale) = len(mean), prior
    for _ in range(tries):
        along = np.dot(precision, u)
        weight, spread, gap = np.dot(u, along), np.dot(along, np.dot(scale, along)), 0.0
        step = variance[series] - rng.random() * (variance[series] + 1 / weight)
        growth = 1 + step * weight
        for k in range(size):
            gap += along[k] * (mean[k] - centre[k])
        gain = (spread + worth * gap**2) * step / growth - (df + size + 2) * np.log(growth)
        if rng.standard_exponential() > -gain / 2 - step / NOISE_SHARE:
            variance[series] -= step
            for j in range(size):
                for k in range(size):
                    precision[j, k] -= along[j] * along[k] * step / growth
