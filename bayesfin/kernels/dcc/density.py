"""The log density as Ops. One pass gives the value and the gradient, which share most work."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesfin.kernels.dcc import news
from bayesfin.kernels.dcc.score import from_lanes, score, to_lanes
from bayesfin.kernels.dcc.variances import standardise, standardise_adjoint
from bayesfin.kernels.gaps import hidden_block
from bayesfin.kernels.op import Kernel, compiled


@compiled
def with_gradient(
    margins: np.ndarray,
    target: np.ndarray,
    shape: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Give each date's log density, their weighted sum, and its gradient in the first three."""
    # Whatever layout comes in, the functions below are compiled for one.
    margins, values, weights = margins.copy(), np.ascontiguousarray(values), weights.copy()
    target, shape = target.copy(), shape.copy()
    (dates, size), missing = values.shape, np.isnan(values)
    h, z = standardise(values, margins)
    precision = hidden_block(target, np.arange(size))[0]
    spread = news.fill(z, missing, precision)
    by_lane, d_lanes, d_spread, d_target, d_shape = score(
        to_lanes(z),
        to_lanes(1.0 - missing),
        spread,
        to_lanes(h[:dates]),
        to_lanes(weights.reshape(dates, 1)),
        target,
        shape,
    )
    logp, d_z = from_lanes(by_lane, dates).ravel(), from_lanes(d_lanes, dates)
    if len(d_spread):
        d_precision = news.fill_adjoint(z, missing, precision, d_z, d_spread)
        d_target -= news.sandwich(precision, d_precision)
    d_margins = standardise_adjoint(values, margins, h, d_z, weights)
    total = np.asarray((logp * weights).sum())
    return logp, total, d_margins, (d_target + d_target.T) / 2, d_shape


class _Total(Kernel):
    """(margins, target, shape, values, weights) -> (by date, weighted sum, its three gradients)."""

    function = with_gradient

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        return [shapes[4], (), *shapes[:3]]

    def gradient(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [cotangents[1] * gradient for gradient in outputs[2:]]


class _ByDate(_Total):
    def gradient(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return _Total()(*inputs[:4], cotangents[0])[2:]


def log_density(margins: Any, target: Any, shape: Any, values: Any) -> tuple[Any, Any]:
    """Give each date's log density, less the constant of the error law, and their sum.

    `shape` is a, b and the degrees of freedom, which are infinite for normal errors.
    """
    inputs = margins, target, shape, values, pt.ones(values.shape[:1])
    return _ByDate()(*inputs)[0], _Total()(*inputs)[1]
