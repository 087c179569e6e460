"""Moments of the compounded return from the paths, where they have no closed form.

Compounding a sum's moments is exact for independent simple returns and for normal log returns. With
moving volatility it is not: a fall raises the variance just when less wealth is left to lose. The
sum's known moments then serve as a control variate, which takes out most of the paths' noise.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesfin.inference.compounding import sum_moments
from bayesfin.models.fitted import Fitted, Simulation
from bayesfin.models.registry import users_families
from bayesfin.predictive import ConditionalMoments, FactorCovariance
from bayesfin.predictive.linalg import transport

_LEAST_PATHS = 100
_NUMBERS_AT_ONCE = 500_000
# The chance that a closed form which is right is given up.
_FALSE_ALARMS = 1e-4
# Fat-tailed log returns give the simple return no mean, so one path could swamp the rest. A gain is
# capped at this many times the distance from the median to this quantile, which no other reaches.
_CAP, _FAR = 3, 0.999

type Moments = tuple[np.ndarray, np.ndarray, ConditionalMoments]


@dataclass(frozen=True)
class Paths:
    """Simulated returns by (path, period, asset), with each path's place in the `Simulation`.

    `raw` are in the input's unit and kind. `simple` are decimal, stop at a total loss, and compound
    to `totals`. `regular` is False if many were stopped, or if regressors move their means.
    """

    raw: np.ndarray
    simple: np.ndarray
    totals: np.ndarray
    numbers: np.ndarray
    regular: bool


class _Squares(NamedTuple):
    """Uncorrelated parts of each path: their squares by (path, asset), and their mean products."""

    by_path: np.ndarray
    products: np.ndarray


def agreeing(closed: Moments, paths: Paths, simulation: Simulation, fit: Fitted) -> Moments:
    """Give the `closed` forms where they hold, and otherwise moments measured on the paths."""
    count, horizon, _ = paths.raw.shape
    if count < _LEAST_PATHS or "cov" in simulation.missing:
        return closed
    simple = fit.convention.kind == "simple"
    linear = simple and paths.regular
    if (simple and horizon == 1) or (linear and not fit.family.filters):
        return closed
    clustered = horizon > 1 and fit.family.filters and "volatility" in fit.family.abilities
    if not clustered and _agrees(*closed[:2], paths.totals, lognormal=True).all():
        return closed
    uncorrelated = simulation.serial_cov is None and fit.family not in users_families()
    scale, mean = fit.convention.scale, closed[0]
    cov = _by_period(paths, simulation, scale) if linear and clustered and uncorrelated else None
    if cov is None or not _agrees(mean, cov, paths.totals).all():
        middle, far = np.quantile(paths.totals, [0.5, _FAR], axis=0)
        capped = np.minimum(paths.totals, middle + _CAP * (far - middle))
        mean, cov = _by_total(capped, paths.raw, simulation, scale)
        if linear:  # the closed mean is then nearly exact, and free of noise
            mean = np.where(_agrees(closed[0], cov, paths.totals), closed[0], mean)
        # Tails so wild that a few paths decide can upset the control variate too.
        wild = ~_agrees(mean, cov, paths.totals)
        ratios = np.divide(capped.var(axis=0), np.diag(cov), out=np.ones(len(cov)), where=wild)
        mean, cov = np.where(wild, capped.mean(axis=0), mean), cov * np.outer(ratios, ratios) ** 0.5
    return mean, cov, _rescaled(closed, mean, cov)


def _agrees(
    mean: np.ndarray, cov: np.ndarray, totals: np.ndarray, *, lognormal: bool = False
) -> np.ndarray:
    """Tell whether each asset's mean and variance are as near to its draws' as chance allows.

    Draws that miss a long right tail understate their own error, so `lognormal` sets it a floor.
    """
    variance, count = np.diag(cov), len(totals)
    most = -special.ndtri(_FALSE_ALARMS / len(mean)) / np.sqrt(count)
    deviations = totals - mean
    squares = deviations**2
    error = squares.std(axis=0)
    if lognormal:
        w = 1 + variance / (1 + mean) ** 2
        error = np.maximum(error, variance * np.sqrt(w**4 + 2 * w**3 + 3 * w**2 - 4))
    wrong = np.abs(deviations.mean(axis=0)) > most * np.sqrt(squares.mean(axis=0))
    wrong |= np.abs(squares.mean(axis=0) - variance) > most * error
    return ~wrong | (variance <= 0)


def _by_period(paths: Paths, simulation: Simulation, scale: float) -> np.ndarray:
    """Give the covariance of returns with a constant mean.

    Each period's surprise moves final wealth by itself times the wealth so far and the growth to
    come. Those moves are uncorrelated, so the noise of their products is left out.
    """
    count, horizon, assets = paths.raw.shape
    means = simulation.mean / scale / horizon
    sds = simulation.states.get("volatility")
    to_come = (1 + means[:, None]) ** np.arange(horizon)[::-1, None]
    by_path, products = np.empty((2, count, assets)), np.zeros((2, assets, assets))
    step = 1 + _NUMBERS_AT_ONCE // (horizon * assets)
    for rows in (slice(first, first + step) for first in range(0, count, step)):
        origins, simple = paths.numbers[rows] % len(means), paths.simple[rows]
        if sds is None:
            shocks, moves = (x - means[origins, None] for x in (paths.raw[rows] / scale, simple))
        else:  # a surprise's expected square is steadier than its square
            shocks = moves = sds[paths.numbers[rows] // len(means), origins, :, None] / scale
        moves = moves * to_come[origins]
        moves[:, 1:] *= np.cumprod(1 + simple[:, :-1], axis=1)
        for k, parts in enumerate((moves, shocks)):
            flat = parts.reshape(-1, assets)
            by_path[k, rows] = np.einsum("pta,pta->pa", parts, parts)
            products[k] += flat.T @ flat / count
    wealth, sums = map(_Squares, by_path, products)
    within = _controlled(wealth, sums, simulation.cov.mean(axis=0) / scale**2)
    return within + np.cov((1 + means) ** horizon, rowvar=False, ddof=0)


def _by_total(
    totals: np.ndarray, raw: np.ndarray, simulation: Simulation, scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """Give the mean and covariance of any returns."""
    count, (sum_mean, sum_cov) = len(totals), sum_moments(simulation)
    sums = (raw.sum(axis=1) - sum_mean) / scale
    mean = totals.mean(axis=0) - _slopes(totals, sums) * sums.mean(axis=0)
    wealth, summed = (_Squares(x**2, x.T @ x / count) for x in (totals - mean, sums))
    return mean, _controlled(wealth, summed, sum_cov / scale**2)


def _controlled(wealth: _Squares, sums: _Squares, known: np.ndarray) -> np.ndarray:
    """Correct the covariance of wealth by the paths' error in that of the sum, which is `known`.

    Over many periods the sum's variance rests on rare paths that hardly matter to wealth. So the
    correction goes only as far as the two sets of squares go together.
    """
    sizes = np.diag(wealth.products)
    shares = _slopes(wealth.by_path, sums.by_path) * np.diag(sums.products)
    weight = np.clip(np.min(shares[sizes > 0] / sizes[sizes > 0], initial=1), 0, 1)
    stretch = transport(sums.products, wealth.products)
    return weight * stretch @ known @ stretch.T + (1 - weight) * wealth.products


def _slopes(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Regress each column on its own."""
    x = x - x.mean(axis=0)
    squares = np.vecdot(x.T, x.T)
    return np.vecdot(x.T, y.T) / np.where(squares > 0, squares, 1)


def _rescaled(closed: Moments, mean: np.ndarray, cov: np.ndarray) -> ConditionalMoments:
    """Move each posterior draw's moments as the pooled ones moved."""
    given, before = closed[2], np.diag(closed[1])
    ratios = np.sqrt(np.divide(np.diag(cov), before, out=np.ones(len(cov)), where=before > 0))
    means = given.mean + mean - closed[0]
    if not isinstance(form := given.cov, FactorCovariance):
        return ConditionalMoments(means, form * np.outer(ratios, ratios))
    loadings, specific = form.loadings * ratios[:, None], form.specific * ratios**2
    return ConditionalMoments(means, replace(form, loadings=loadings, specific=specific))
