"""The normal approximation at the mode, corrected by importance resampling.

All is in the sampler's unconstrained space, and the density includes the transforms' Jacobians.
"""

import ctypes
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph import Variable
from scipy import optimize, special
from threadpoolctl import threadpool_limits

from bayesfin.errors import InputError
from bayesfin.inference import program
from bayesfin.inference.convergence import LEAST_ESS_PER_CHAIN, Verdict
from bayesfin.inference.nuts import Sampler
from bayesfin.inference.trace import labelled
from bayesfin.progress import Progress

MOST_PARETO_K = 0.7
_FAILED_ESS = 25
_MOST_DIMENSIONS = 3000
_PROPOSALS_PER_DRAW = 5
_LEAST_PROPOSALS = 4000
_NEWTON_STEPS = 50
_DIFFERENCE = 1e-4
_USE_NUTS = 'use method="nuts"'


def approximate(
    model: pm.Model,
    stored: Sequence[Variable],
    shape: tuple[int, int],
    rng: np.random.Generator,
    shown: Progress,
) -> tuple[xr.DataTree, Verdict]:
    """Give `shape` chains by draws from the approximation, and a verdict on it."""
    if not program.suits(model):
        raise InputError(f'method="laplace" needs a model of continuous variables; {_USE_NUTS}.')
    total = prod(shape)
    shown.stage("Compiling")
    sampler = Sampler(model, stored, total)
    if sampler.start.size > _MOST_DIMENSIONS:
        raise InputError(
            f'method="laplace" takes up to {_MOST_DIMENSIONS:,} free values, and this model has '
            f"{sampler.start.size:,}; {_USE_NUTS}."
        )
    compiled = _Compiled(sampler)
    with threadpool_limits(1):
        shown.stage("Finding the mode")
        mode, root = _mode(compiled, sampler.start)
        shown.stage("Resampling")
        rng = rng.spawn(1)[0]  # or a forecast with the same seed would repeat these numbers
        white = rng.standard_normal((max(_PROPOSALS_PER_DRAW * total, _LEAST_PROPOSALS), len(mode)))
        log_ratios = np.array([compiled.density(mode + root @ z)[0] + z @ z / 2 for z in white])
        weights, pareto_k = pareto_smoothed(log_ratios)
        # Systematic resampling repeats the fewest draws.
        chosen = np.searchsorted(np.cumsum(weights), (np.arange(total) + rng.random()) / total)
        points = mode + white[rng.permutation(np.minimum(chosen, len(white) - 1))] @ root.T
        values = np.array([compiled.record(point) for point in points])
    parts = np.split(values, np.cumsum(sampler.sizes)[:-1], axis=-1)
    draws = {
        name: part.reshape(*shape, *own)
        for (name, own), part in zip(sampler.shapes.items(), parts, strict=True)
    }
    idata = xr.DataTree.from_dict({"posterior": labelled(model, draws, "chain", "draw")})
    return idata, _judge(pareto_k, 1 / (weights @ weights + 1 / total), shape)


class _Compiled:
    """Calls a sampler's machine code from Python."""

    def __init__(self, sampler: Sampler) -> None:
        self._native = sampler.native
        self._point, self._gradient = np.empty((2, sampler.start.size))
        self._logp, self._values = np.empty(1), np.empty(sum(sampler.sizes))
        size, point, table = len(self._point), _pointer(self._point), self._native.table.ctypes.data
        self._for_density = size, point, _pointer(self._gradient), _pointer(self._logp), table
        self._for_record = size, len(self._values), point, _pointer(self._values), table

    def density(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """Give the log density and its gradient; minus infinity where either is not finite."""
        self._point[:] = point
        if self._native.density.ctypes(*self._for_density):
            return -np.inf, np.zeros(len(point))
        return self._logp[0], self._gradient.copy()

    def record(self, point: np.ndarray) -> np.ndarray:
        """Give the stored variables, end to end."""
        self._point[:] = point
        if self._native.record.ctypes(*self._for_record):
            raise RuntimeError("A Deterministic of the model failed at a point of the posterior.")
        return self._values.copy()


def _pointer(array: np.ndarray) -> Any:
    return array.ctypes.data_as(ctypes.POINTER(ctypes.c_double))


def _mode(compiled: _Compiled, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the mode, and a square root of the inverse of the curvature there."""

    def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
        logp, gradient = compiled.density(point)
        return -logp, -gradient

    if np.isinf(cost(start)[0]):
        raise InputError(
            "The model has no finite density at its starting point; model.debug() shows which "
            "term fails."
        )
    with np.errstate(all="ignore"):
        rough = optimize.minimize(cost, start, jac=True, method="L-BFGS-B").x
    mode, root = rough if cost(rough)[0] <= cost(start)[0] else start, np.eye(len(start))
    # Each Newton step takes its differences along the last one's axes, so scale does not matter.
    for _ in range(_NEWTON_STEPS):
        steps = _DIFFERENCE * root.T
        changes = np.array([cost(mode + step)[1] - cost(mode - step)[1] for step in steps])
        curvature = changes @ root / (2 * _DIFFERENCE)
        values, axes = np.linalg.eigh((curvature + curvature.T) / 2)
        root = root @ axes / np.sqrt(np.maximum(np.abs(values), 1e-4))
        height, gradient = cost(mode)
        white = root.T @ gradient
        if white @ white < 1e-6 and values[0] > 0.5 and values[-1] < 2:
            return mode, root
        tries = (mode - root @ white / 2**halvings for halvings in range(30))
        mode = next((point for point in tries if cost(point)[0] < height), mode)
    raise InputError(
        f"The posterior has no smooth peak for a normal approximation to fit; {_USE_NUTS}."
    )


def pareto_smoothed(log_ratios: np.ndarray) -> tuple[np.ndarray, float]:
    """Give Pareto-smoothed importance weights (Vehtari et al. 2024) and their tail index."""
    from arviz_stats.base import array_stats  # slow to import, and needed only here

    if np.ptp(log_ratios[np.isfinite(log_ratios)]) < 0.01:  # a normal posterior leaves no tail
        return special.softmax(log_ratios), 0.0
    with np.errstate(all="ignore"):
        log_weights, pareto_k = array_stats.psislw(-log_ratios)  # it takes log-likelihoods
    return special.softmax(log_weights), float(np.nan_to_num(pareto_k, nan=np.inf, posinf=np.inf))


def _judge(pareto_k: float, effective: float, shape: tuple[int, int]) -> Verdict:
    problems = []
    if pareto_k > MOST_PARETO_K:
        problems.append(f"the posterior is far from normal (Pareto k {pareto_k:.2f}): {_USE_NUTS}")
    if effective < LEAST_ESS_PER_CHAIN * shape[0]:
        problems.append(f"there are only {effective:.0f} effective draws: raise draws=")
    status = "failed" if effective < _FAILED_ESS else "poor" if problems else "good"
    return Verdict(status, 1.0, float(effective), float(effective), 0, problems, pareto_k=pareto_k)
