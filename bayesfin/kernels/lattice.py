"""A filter for stochastic volatility whose particles sit on a lattice, so it has no sampling noise.

The lattice is a little finer than the shock to the log variance, which makes sums over it equal
integrals to many digits. Only the window that holds any probability is visited.
"""

import math

import numpy as np

from bayesfin.kernels.op import compiled
from bayesfin.kernels.sampling import pick

# The entries of `law`. NU is infinite for normal errors.
LEVEL, PHI, SIGMA, RHO, NU, JUMP_PROBABILITY, JUMP_MEAN, JUMP_SD = range(8)
PREDICTED, FILTERED, SMOOTHED, NO_PATH = range(4)
_SPACING, _WIDEST_SPACING = 1.2, 0.35  # in sds of the shock; in log variance
_REACH = 8.0  # sds of the shock
_PHASES = 512  # of a shock's mean between two points of the lattice
_MOST_POINTS = 4000  # on each side
_NEGLIGIBLE = 1e-20
# Three-point Gauss-Hermite, over a return's normal part where the return does not settle it.
_NODES, _WEIGHTS = np.array([0.0, -(3**0.5), 3**0.5]), np.array([2 / 3, 1 / 6, 1 / 6])
_PARTS = 6  # three nodes without a jump, then three with one

_fused = compiled(fastmath={"contract", "arcp"})


@_fused
def _lattice(law: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """Give the points, their spacing, and the shock's weights on its neighbours for each phase."""
    shock = law[SIGMA] * np.sqrt(1 - law[RHO] ** 2)
    spacing = min(_SPACING * shock, _WIDEST_SPACING)
    span = min(12 * law[SIGMA] / np.sqrt(1 - law[PHI] ** 2), 40.0)
    reach = int(_REACH * shock / spacing) + 1
    side = int(min(span / spacing, _MOST_POINTS)) + 2 * reach
    table = np.empty((_PHASES + 1, 2 * reach))
    for phase in range(_PHASES + 1):
        for i in range(2 * reach):
            table[phase, i] = np.exp(
                -(((i - reach + 1 - phase / _PHASES) * spacing / shock) ** 2) / 2
            )
        table[phase] /= table[phase].sum()
    return law[LEVEL] + spacing * np.arange(-side, side + 1), spacing, table


@_fused
def _observe(
    e: float,
    law: np.ndarray,
    scales: np.ndarray,
    root_precision: np.ndarray,
    predicted: np.ndarray,
    weight: np.ndarray,
    shock: np.ndarray,
) -> float:
    """Split each point into parts, each with its filtered weight and the return's normal part.

    `scales` holds nodes and weights of a t error's variance multiplier. Gives the log density.
    """
    nu, chance, size = law[NU], law[JUMP_PROBABILITY], len(predicted)
    weight[:, :size] = 0
    if np.isnan(e):  # the normal part is unknown, and the lattice's shock leaves its share out
        for i in range(size):
            _spread(predicted[i], 0.0, 1.0, law[RHO], weight, shock, 0, i)
        return 0.0
    e += chance * law[JUMP_MEAN]
    normal, constant, chi_mean = np.isinf(nu), -np.log(2 * np.pi) / 2, 0.0
    if not normal:
        constant = math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) - np.log(np.pi * (nu - 2)) / 2
        chi_mean = np.sqrt(2) * np.exp(math.lgamma(nu / 2 + 1) - math.lgamma((nu + 1) / 2))
    # Densities are relative to the largest exponent, that of the top point, so none underflows.
    top = -((e * root_precision[size - 1]) ** 2) / 2 if normal and not chance else 0.0
    calm, total = (1 - chance) * np.exp(constant), 0.0
    for i in range(size):
        z = e * root_precision[i]
        if normal:
            density, mean, variance = np.exp(-z * z / 2 - top), z, 0.0
        else:
            density, per_chi = np.exp(-(nu + 1) / 2 * np.log(1 + z * z / (nu - 2))), 0.0
            if law[RHO]:
                per_chi = z / np.sqrt(nu - 2 + z * z)
            mean, variance = per_chi * chi_mean, per_chi**2 * (nu + 1 - chi_mean**2)
        mass = predicted[i] * calm * density * root_precision[i]
        total += mass
        _spread(mass, mean, variance, law[RHO], weight, shock, 0, i)
        if chance:
            mass = first = second = 0.0
            for node in range(scales.shape[1]):
                sd, gap = np.sqrt(scales[0, node]) / root_precision[i], e - law[JUMP_MEAN]
                whole = sd**2 + law[JUMP_SD] ** 2
                part = scales[1, node] * np.exp(-gap * gap / whole / 2) / np.sqrt(2 * np.pi * whole)
                mass, mean = mass + part, gap * sd / whole
                first, second = first + part * mean, second + part * (mean**2 + 1 - sd**2 / whole)
            if mass > 0:
                mean, jumped = first / mass, predicted[i] * chance * mass
                total += jumped
                _spread(jumped, mean, second / mass - mean**2, law[RHO], weight, shock, 3, i)
    for part in range(_PARTS):
        for i in range(size):
            weight[part, i] *= 1 / total
    return top + np.log(total)


@compiled(inline="always")
def _spread(
    mass: float,
    mean: float,
    variance: float,
    rho: float,
    weight: np.ndarray,
    shock: np.ndarray,
    first: int,
    i: int,
) -> None:
    if rho == 0 or variance <= 0:
        weight[first, i], shock[first, i] = mass, mean
        return
    for node in range(3):
        weight[first + node, i] = mass * _WEIGHTS[node]
        shock[first + node, i] = mean + _NODES[node] * np.sqrt(variance)


@compiled(inline="always")
def _landing(point: int, move: float, phi: float, size: int, width: int) -> tuple[int, int]:
    """Give the first point that a shock from here reaches, and its row of the table."""
    centre = size // 2
    mean = min(max(centre + phi * (point - centre) + move, width), size - width - 1.0)
    below = int(mean)
    return below - width // 2 + 1, int((mean - below) * _PHASES + 0.5)


@_fused
def filter_lattice(
    e: np.ndarray, law: np.ndarray, scales: np.ndarray, kind: int, uniforms: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Filter residuals, with NaN for a gap, under one draw of the parameters.

    Gives each date's log density given the past; a draw of its log variance and its chance of a
    jump, of this `kind`; and the points and weights of the log variance after the last date.
    """
    h, spacing, table = _lattice(law)
    size, width, lean = len(h), table.shape[1], law[SIGMA] * law[RHO] / spacing
    root_precision = np.exp(-h / 2)
    weight, shock = np.zeros((_PARTS, size)), np.zeros((_PARTS, size))
    predicted = np.exp(-(((h - law[LEVEL]) / law[SIGMA]) ** 2) * (1 - law[PHI] ** 2) / 2)
    predicted /= predicted.sum()
    logp, path, jumps = np.empty(len(e)), np.empty(len(e)), np.full(len(e), law[JUMP_PROBABILITY])
    windows, low, high = [(0, predicted[:0].copy())], 0, size
    for t in range(len(e)):
        while predicted[low] < _NEGLIGIBLE:
            low += 1
        while predicted[high - 1] < _NEGLIGIBLE:
            high -= 1
        window = predicted[low:high]
        logp[t] = _observe(e[t], law, scales, root_precision[low:high], window, weight, shock)
        if kind == SMOOTHED:
            windows.append((low, window.copy()))
        elif kind == PREDICTED:
            path[t] = h[low + pick(window, uniforms[t])]
        elif kind == FILTERED:
            path[t] = h[low + pick(weight[:, : high - low].sum(axis=0), uniforms[t])]
            jumps[t] = jumps[t] if np.isnan(e[t]) else weight[3:, : high - low].sum()
        sources, source, low, high = high - low, low, size, 0
        predicted[source : source + sources] = 0
        for part in range(_PARTS):
            for i in range(sources):
                mass = weight[part, i]
                if mass > _NEGLIGIBLE:
                    first, phase = _landing(
                        source + i, lean * shock[part, i], law[PHI], size, width
                    )
                    low, high = min(low, first), max(high, first + width)
                    for step in range(width):
                        predicted[np.uint64(first + step)] += mass * table[np.uint64(phase), step]
        if not high:  # the data are impossible under these parameters
            logp[t:], path[t:] = -np.inf, np.nan
            return logp, path, jumps, h[:1], np.full(1, np.nan)

    chosen = low + pick(predicted[low:high], uniforms[-1]) if kind == SMOOTHED else 0
    for t in range(len(windows) - 2, -1, -1):
        source, window = windows[t + 1]
        _observe(e[t], law, scales, root_precision[source:], window, weight, shock)
        for part in range(_PARTS):
            for i in range(len(window)):
                if weight[part, i]:
                    first, phase = _landing(
                        source + i, lean * shock[part, i], law[PHI], size, width
                    )
                    reached = first <= chosen < first + width
                    weight[part, i] *= table[phase, chosen - first] if reached else 0.0
        by_point = weight[:, : len(window)].sum(axis=0)
        chosen = source + pick(by_point, uniforms[t])
        path[t] = h[chosen]
        if not np.isnan(e[t]):
            jumps[t] = weight[3:, : len(window)].sum() / by_point.sum()
    return logp, path, jumps, h[low:high], predicted[low:high]
