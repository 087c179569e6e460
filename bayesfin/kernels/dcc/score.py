"""The log density of standardised residuals with its gradient, on LANES dates at a time.

The dates are cut into LANES stretches, and arrays are (step, entry, lane). The recursion is linear,
so a cheap first run from zero tells where each stretch starts. It runs in `excess`, which is
(Q - target) / a, beside `slope`, the derivative of that in b.
"""

import numpy as np

from bayesfin.kernels.dcc.news import Spread
from bayesfin.kernels.lanes import LANES, full, get, put, root
from bayesfin.kernels.op import compiled

_FACTORS_PER_LOG = 16  # so that their product stays within a float's range
_CACHE_LINE = 64


@compiled
def packed(i: int, j: int) -> int:
    """Give the place of entry (i, j <= i) in a lower triangle that is stored row by row."""
    return (i * (i + 1) >> 1) + j


@compiled
def _entries(spread: Spread, t: int) -> range:
    last = len(spread.starts) - 1
    return range(spread.starts[min(t, last)], spread.starts[min(t + 1, last)])


@compiled
def _rows(count: int) -> np.ndarray:
    """Give uninitialised rows of lanes, none of which straddles more cache lines than it must."""
    store = np.empty(count * LANES + _CACHE_LINE // 8)
    skip = (_CACHE_LINE - np.int64(store.ctypes.data) % _CACHE_LINE) // 8
    return store[skip : skip + count * LANES].reshape(count, LANES)


@compiled
def _zero_rows(count: int) -> np.ndarray:
    rows = _rows(count)
    for row in range(count):
        put(rows, row, full(0.0))
    return rows


@compiled
def to_lanes(table: np.ndarray) -> np.ndarray:
    """Lay dates by entries out as (step, entry, lane), padded with zeros."""
    (dates, width), steps = table.shape, -(-len(table) // LANES)
    out = _rows(steps * width).reshape(steps, width, LANES)
    for step in range(steps):
        for lane in range(LANES):
            t = lane * steps + step
            for k in range(width):
                out[step, k, lane] = table[t, k] if t < dates else 0.0
    return out


@compiled
def from_lanes(lanes: np.ndarray, dates: int) -> np.ndarray:
    """Undo `to_lanes`."""
    steps, width, _ = lanes.shape
    out = np.empty((dates, width))
    for step in range(steps):
        for t in range(step, dates, steps):
            lane = t // steps
            for k in range(width):
                out[t, k] = lanes[step, k, lane]
    return out


@compiled
def _advance(
    z: np.ndarray,
    spread: Spread,
    step: int,
    target: np.ndarray,
    b: float,
    excess: np.ndarray,
    slope: np.ndarray,
) -> None:
    size, p = z.shape[1], 0
    for i in range(size):
        z_i = get(z, step * size + i)
        for j in range(i + 1):
            old, news = get(excess, p), z_i * get(z, step * size + j) - target[i, j]
            put(slope, p, b * get(slope, p) + old)
            put(excess, p, b * old + news)
            p += 1
    for lane in range(LANES if len(spread.values) else 0):
        for k in _entries(spread, lane * len(z) + step):
            excess[packed(spread.rows[k], spread.columns[k]), lane] += spread.values[k]


@compiled
def _starts(
    z: np.ndarray, spread: Spread, target: np.ndarray, b: float
) -> tuple[np.ndarray, np.ndarray]:
    steps, pairs = len(z), packed(z.shape[1], 0)
    excess, slope = _zero_rows(pairs), _zero_rows(pairs)
    for step in range(steps):
        _advance(z, spread, step, target, b, excess, slope)
    decay, d_decay = b**steps, steps * b ** (steps - 1)
    for p in range(pairs):
        level = rate = 0.0
        for lane in range(LANES):
            own_level, own_rate = excess[p, lane], slope[p, lane]
            excess[p, lane], slope[p, lane] = level, rate
            level, rate = decay * level + own_level, decay * rate + d_decay * level + own_rate
    return excess, slope


@compiled
def _factorise(work: np.ndarray, size: int) -> None:
    """From Q in the lower triangle, put the transposed inverse of its Cholesky factor above.

    Column by column, so that neighbouring sums never wait for each other.
    """
    for j in range(size):
        inverse = full(0.0)
        for i in range(j, size):
            total = get(work, i * size + j)
            for k in range(j):
                total -= get(work, i * size + k) * get(work, j * size + k)
            if i == j:
                inverse = 1.0 / root(total)
            put(work, i * size + j, inverse if i == j else total * inverse)
        for i in range(j):
            total = full(0.0)
            for k in range(i, j):
                total -= get(work, j * size + k) * get(work, i * size + k)
            put(work, i * size + j, total * inverse)


@compiled
def _radial(squares: float, count: float, nu: float) -> tuple[float, float, float]:
    """Give the log density up to its constant, -2 times its slope, and its derivative in nu."""
    if nu == np.inf:
        return -squares / 2, 1.0, 0.0
    log, pull = np.log(1 + squares / (nu - 2)), (nu + count) / (nu - 2 + squares)
    return -(nu + count) * log / 2, pull, (pull * squares / (nu - 2) - log) / 2


@compiled
def score(
    z: np.ndarray,
    seen: np.ndarray,
    spread: Spread,
    variances: np.ndarray,
    weights: np.ndarray,
    target: np.ndarray,
    shape: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Give each date's log density, and the gradient of their weighted sum.

    `shape` is a, b and nu, which is infinite for the normal. The gradients are in z, the values of
    `spread`, the lower triangle of `target`, and `shape`.
    """
    (steps, size, _), a, b, nu = z.shape, shape[0], shape[1], shape[2]
    pairs = packed(size, 0)
    excess, slope = _starts(z, spread, target, b)
    logp, d_z = np.zeros((steps, 1, LANES)), _rows(steps * size).reshape(steps, size, LANES)
    d_q, ahead = _rows(steps * pairs).reshape(steps, pairs, LANES), _zero_rows(pairs)
    work, scales, x, y = _rows(size * size), _rows(size), _rows(size), _rows(size)
    scratch, d_shape, decay = _rows(3), _zero_rows(3), 1.0
    for step in range(steps):
        row, count = step * size, full(0.0)
        for i in range(size):  # a missing series gets a row and a column of the identity
            here = get(seen, row + i)
            for j in range(i + 1):
                q = (target[i, j] + a * get(excess, packed(i, j))) * here
                put(work, i * size + j, q * get(seen, row + j) if j < i else q + (1.0 - here))
            put(scales, i, root(get(work, i * size + i)))
            put(x, i, get(z, row + i) * here * get(scales, i))
            count += here
        _factorise(work, size)

        squares, product = full(0.0), full(1.0)
        for i in range(size):
            total, here = full(0.0), get(seen, row + i)
            for k in range(i + 1):
                total += get(work, k * size + i) * get(x, k)
            put(y, i, total)
            squares += total * total
            ratio = get(work, i * size + i) * get(scales, i)
            product *= ratio * ratio / (get(variances, row + i) * here + (1.0 - here))
            if (i + 1) % _FACTORS_PER_LOG == 0 or i + 1 == size:
                put(scratch, 0, product)
                for lane in range(LANES):
                    logp[step, 0, lane] += np.log(scratch[0, lane]) / 2
                product = full(1.0)
        put(scratch, 0, squares)
        put(scratch, 1, count)
        for lane in range(LANES):
            radial, scratch[2, lane], d_nu = _radial(scratch[0, lane], scratch[1, lane], nu)
            logp[step, 0, lane] += radial
            d_shape[2, lane] += weights[step, 0, lane] * d_nu

        d_a, d_b = get(d_shape, 0), get(d_shape, 1)
        for i in range(size):
            total = full(0.0)
            for k in range(i, size):
                total += get(work, i * size + k) * get(y, k)
            put(y, i, total)  # now of the inverse of Q times x
            weight, pull = get(weights, step) * get(seen, row + i), get(scratch, 2) * total
            scale = get(scales, i)
            put(d_z, row + i, 0.0 - weight * pull * scale)
            for j in range(i + 1):
                total = pull * get(y, j)
                for k in range(i, size):
                    total -= get(work, i * size + k) * get(work, j * size + k)
                if j == i:
                    total = (total + (1.0 - pull * get(x, i)) / (scale * scale)) * 0.5
                total *= weight
                p = packed(i, j)
                put(d_q, step * pairs + p, total)
                put(ahead, p, get(ahead, p) + decay * total)
                d_a += total * get(excess, p)
                d_b += total * get(slope, p)
        put(d_shape, 0, d_a)
        put(d_shape, 1, d_b)
        decay *= b
        _advance(z, spread, step, target, b, excess, slope)

    d_spread, d_target = _backward(z, spread, a, b, ahead, d_q, d_z)
    totals = np.array([d_shape[0].sum(), a * d_shape[1].sum(), d_shape[2].sum()])
    return logp, d_z, d_spread, d_target, totals


@compiled
def _backward(
    z: np.ndarray,
    spread: Spread,
    a: float,
    b: float,
    ahead: np.ndarray,
    d_q: np.ndarray,
    d_z: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Carry `d_q` back through the recursion into `d_z`; give the gradients in spread and target.

    `ahead` is each stretch's discounted sum of `d_q`.
    """
    (steps, size, _), pairs = z.shape, len(ahead)
    sums, decay, d_spread = _zero_rows(pairs), b**steps, np.empty(len(spread.values))
    for p in range(pairs):
        later = 0.0
        for lane in range(LANES - 1, -1, -1):
            ahead[p, lane], later = later, a * ahead[p, lane] + decay * later
    for step in range(steps - 1, -1, -1):
        for lane in range(LANES if len(d_spread) else 0):
            for k in _entries(spread, lane * steps + step):
                d_spread[k] = ahead[packed(spread.rows[k], spread.columns[k]), lane]
        row, p = step * size, 0
        for i in range(size):
            z_i, total = get(z, row + i), full(0.0)
            for j in range(i + 1):
                d_news, own = get(ahead, p), get(d_q, step * pairs + p)
                total += d_news * get(z, row + j)
                put(d_z, row + j, get(d_z, row + j) + d_news * z_i)
                put(sums, p, get(sums, p) + own - d_news)
                put(ahead, p, a * own + b * d_news)
                p += 1
            put(d_z, row + i, get(d_z, row + i) + total)
    d_target = np.zeros((size, size))
    for i in range(size):
        for j in range(i + 1):
            d_target[i, j] = sums[packed(i, j)].sum()
    return d_spread, d_target
