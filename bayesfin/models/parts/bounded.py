"""Any prior, cut to a parameter's range and sampled on a scale that suits the data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import MeasurableOp
from pymc.logprob.transforms import IntervalTransform, LogOddsTransform, LogTransform
from pytensor.graph import Apply
from pytensor.graph.traversal import ancestors

from bayesfin.kernels.graphs import evaluate
from bayesfin.models.parts.building import Reparameterisation, Tensor, declare

CANDIDATES = 1000  # for each prior predictive draw, of which the first one in range is kept


def support(dist: Tensor) -> tuple[Tensor | None, Tensor | None]:
    """Give the ends of a distribution's range; None where it is open."""
    transform = _default_transform(dist.owner.op, dist)
    if isinstance(transform, LogTransform):
        return 0.0, None
    if isinstance(transform, LogOddsTransform):
        return 0.0, 1.0
    if isinstance(transform, IntervalTransform):
        low, high = (None if _is_infinite(x) else x for x in transform.args_fn(*dist.owner.inputs))
        return low, high
    return None, None


def candidates(dist: Tensor) -> Tensor:
    """Give many independent draws, along a new first axis."""
    return change_dist_size(dist, (CANDIDATES,), expand=True)


def known(bound: Tensor | None, otherwise: float) -> float:
    """Give a bound as one number, or `otherwise` where it is open or random."""
    if isinstance(bound, pt.TensorVariable):
        bound = None if _is_random(bound) else evaluate([bound])[0]
    if bound is None:
        return otherwise
    return float(np.max(bound) if otherwise < 0 else np.min(bound))


def bounded(
    name: str,
    dist: Tensor,
    *,
    lower: Tensor | None,
    upper: Tensor | None,
    start: Tensor | None,
    scale: Tensor | None,
    dims: Sequence[str],
    summed: bool = False,
    pool: tuple[Tensor, Tensor] | None = None,
    transform: Reparameterisation | None = None,
) -> Tensor:
    """Declare a variable with the density of `dist` between `lower` and `upper`.

    The density is not rescaled when a bound depends on other variables, so their joint prior is the
    product of their own priors, cut to the region where all bounds hold. For draws to follow that
    too, `pool` gives `candidates` and whether each fits with candidates for the later variables.

    If `summed`, `upper` bounds the sum of a vector. Chains begin at `start` if it is in range.
    `scale` is the size of the variable's spread, or of its distance from a single bound.
    """
    own_lower, own_upper = support(dist)
    summed = summed and upper is not None
    lower = _tighter(pt.maximum, lower, own_lower)
    upper = upper if summed else _tighter(pt.minimum, upper, own_upper)

    def inside(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return (
            ((x > low).all(-1) & (x.sum(-1) < high))[..., None]
            if summed
            else (x > low) & (x < high)
        )

    def logp(value: Tensor, dist: Tensor, low: Tensor, high: Tensor, *_: Tensor) -> Tensor:
        return pt.switch(inside(value, low, high), pm.logp(dist, value), -np.inf)

    def draw(dist: Tensor, low: Tensor, high: Tensor, *rest: Tensor) -> Tensor:
        *_, options, fits = rest
        fits = pt.shape_padright(fits, options.ndim - fits.ndim) if fits.ndim else fits
        fits = pt.broadcast_to(fits & inside(options, low, high), options.shape)
        first = pt.take_along_axis(options, pt.argmax(fits, axis=0, keepdims=True), axis=0)[0]
        return pt.switch(fits.any(axis=0), first, np.nan)

    def begin(dist: Tensor, low: Tensor, high: Tensor, wanted: Tensor, *_: Tensor) -> Tensor:
        usual = support_point(dist)
        low, wanted = pt.second(usual, low), pt.second(usual, wanted)
        if summed:
            point = low + (high - low.sum()) / (low.size + 1)
        elif lower is None or upper is None:
            point = wanted if lower is upper else low + abs(wanted) if upper is None else high - 1
        else:
            point = (low + high) / 2
        for better in (usual, wanted):
            point = pt.switch(inside(better, low, high), better, point)
        return point

    start = support_point(dist) if start is None else start
    ends = [-np.inf if lower is None else lower, np.inf if upper is None else upper]
    guides = [
        pt.as_tensor(x).astype("float64") for x in (*ends, start, 1 if scale is None else scale)
    ]
    if transform is None and lower is not None and upper is not None:
        transform = _Shares() if summed else _Between()
    elif transform is None:
        transform = _Unbounded() if lower is None and upper is None else OneSided(upper is None)
    variable = declare(
        name,
        "Bounded",
        [dist, *guides, *(pool or (candidates(dist), pt.as_tensor(np.array(True))))],
        logp=logp,
        draw=draw,
        start=begin,
        transform=transform,
        dims=dims,
    )
    variable.owner.op.dist_params = _printed  # what PyMC asks for when it prints a model
    return variable


def _printed(node: Apply) -> list[Tensor]:
    """Give the prior and its bounds, as copies that hold numbers in place of data-scaled terms."""
    _size, dist, low, high, *_ = node.inputs
    return [_with_numbers(x) for x in (dist, low, high)]


def _with_numbers(x: Tensor) -> Tensor:
    if x.name or not x.owner or getattr(x, "dtype", None) != "float64":
        return x
    if isinstance(x.owner_op, MeasurableOp):
        inputs = [*map(_with_numbers, x.owner.inputs)]
        return x.owner.clone_with_new_inputs(inputs).outputs[x.index]
    if not all(x.broadcastable) or _is_random(x):
        return x
    return pt.shape_padleft(pt.constant(evaluate([x])[0].item(), dtype=x.dtype), x.ndim)


def _is_random(x: Tensor) -> bool:
    return any(isinstance(v.owner_op, MeasurableOp) for v in ancestors([x]))


class Range(NamedTuple):
    """The parameters of a bounded variable, as its transform gets them."""

    dist: Tensor
    low: Tensor
    high: Tensor
    start: Tensor
    scale: Tensor
    candidates: Tensor
    fits: Tensor


class _Unbounded(Reparameterisation):
    def to_free(self, x: Tensor, *parameters: Tensor) -> Tensor:
        r = Range(*parameters)
        return (x - r.start) / r.scale

    def from_free(self, u: Tensor, *parameters: Tensor) -> Tensor:
        r = Range(*parameters)
        return r.start + r.scale * u

    def log_jacobian(self, u: Tensor, *parameters: Tensor) -> Tensor:
        return pt.log(Range(*parameters).scale) + pt.zeros_like(u)


class OneSided(Reparameterisation):
    """The logarithm of the distance from a single bound, over the scale."""

    def __init__(self, from_below: bool) -> None:
        self.from_below = from_below

    def to_free(self, x: Tensor, *parameters: Tensor) -> Tensor:
        r = Range(*parameters)
        return pt.log((x - r.low if self.from_below else r.high - x) / r.scale)

    def from_free(self, u: Tensor, *parameters: Tensor) -> Tensor:
        r = Range(*parameters)
        return r.low + r.scale * pt.exp(u) if self.from_below else r.high - r.scale * pt.exp(u)

    def log_jacobian(self, u: Tensor, *parameters: Tensor) -> Tensor:
        return u + pt.log(Range(*parameters).scale)


class RisingMultiples(Reparameterisation):
    """The distance from the lower bound, over the scale, rises along the vector."""

    unordered = OneSided(from_below=True)

    def to_free(self, x: Tensor, *parameters: Tensor) -> Tensor:
        logs = self.unordered.to_free(x, *parameters)
        return pt.concatenate([logs[:1], pt.log(pt.expm1(pt.abs(pt.diff(logs)) + 1e-12))])

    def from_free(self, u: Tensor, *parameters: Tensor) -> Tensor:
        return self.unordered.from_free(self._logs(u), *parameters)

    def log_jacobian(self, u: Tensor, *parameters: Tensor) -> Tensor:
        unordered = self.unordered.log_jacobian(self._logs(u), *parameters)
        return unordered.sum() - pt.softplus(-u[1:]).sum()

    @staticmethod
    def _logs(u: Tensor) -> Tensor:
        return pt.cumsum(pt.concatenate([u[:1], pt.softplus(u[1:])]))


class _Between(Reparameterisation):
    def to_free(self, x: Tensor, *parameters: Tensor) -> Tensor:
        r = Range(*parameters)
        return pt.log(x - r.low) - pt.log(r.high - x)

    def from_free(self, u: Tensor, *parameters: Tensor) -> Tensor:
        r = Range(*parameters)
        return r.low + (r.high - r.low) * pt.sigmoid(u)

    def log_jacobian(self, u: Tensor, *parameters: Tensor) -> Tensor:
        r = Range(*parameters)
        return pt.log(r.high - r.low) + u - 2 * pt.softplus(u)


class _Shares(Reparameterisation):
    """A vector's entries and what they leave unused share the room under the bound on their sum."""

    def to_free(self, x: Tensor, *parameters: Tensor) -> Tensor:
        r = Range(*parameters)
        return pt.log(x - r.low) - pt.log(r.high - x.sum())

    def from_free(self, u: Tensor, *parameters: Tensor) -> Tensor:
        return Range(*parameters).low + pt.exp(u) * self._unused(u, *parameters)

    def log_jacobian(self, u: Tensor, *parameters: Tensor) -> Tensor:
        return u.sum() + u.size * pt.log(self._unused(u, *parameters)) - pt.log1p(pt.exp(u).sum())

    @staticmethod
    def _unused(u: Tensor, *parameters: Tensor) -> Tensor:
        r = Range(*parameters)
        return (r.high - pt.sum(r.low + pt.zeros_like(u))) / (1 + pt.exp(u).sum())


def _tighter(choose: Any, ours: Tensor | None, theirs: Tensor | None) -> Tensor | None:
    if ours is None or theirs is None:
        return theirs if ours is None else ours
    return choose(ours, theirs)


def _is_infinite(end: Tensor | None) -> bool:
    if end is None:
        return True
    while isinstance(end, pt.TensorVariable) and end.owner and len(end.owner.inputs) == 1:
        end = end.owner.inputs[0]  # through casts and added axes
    return isinstance(end, pt.TensorConstant) and bool(np.isinf(end.data).all())
