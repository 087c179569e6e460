"""A random variable from its log density and a graph that draws it.

`pm.CustomDist` does the same, but builds the graph twice and registers a new class for every
variable, so that each model is slower to build than the last and is never freed.
"""

from collections.abc import Callable, Hashable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import pytensor.tensor as pt
from pymc.distributions.custom import dist_support_point
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import collect_default_updates
from pytensor.graph import Apply, Variable
from pytensor.tensor.random.utils import normalize_size_param


class CustomVariable(SymbolicRandomVariable):
    """An Op whose inputs are an unused size, the parameters, then random generators."""

    default_output = 0
    logp: Callable[..., Variable]
    start: Callable[..., Variable] | None
    count: int
    shown: int | None

    # The inner graph says nothing of the density, so equal graphs are not equal laws.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def dist_params(self, node: Apply) -> tuple[Variable, ...]:
        return tuple(node.inputs[1 : 1 + self.count][: self.shown])


@dataclass(frozen=True)
class Recipe:
    """A `draw` that depends on hashable `options` alone, so that its graph is built only once."""

    function: Callable[..., Variable]
    options: tuple[Hashable, ...]

    def __call__(self, *parameters: Variable) -> Variable:
        return self.function(*self.options, *parameters)


def custom_variable(
    label: str,
    parameters: Sequence[Any],
    rank: int,
    logp: Callable[..., Variable],
    draw: Callable[..., Variable],
    start: Callable[..., Variable] | None,
    shown: int | None,
) -> Variable:
    """Make one variable with `rank` axes, all of them of its support."""
    parameters = [*map(pt.as_tensor, parameters)]
    types = tuple(parameter.type for parameter in parameters)
    op = copy((_shared_op if isinstance(draw, Recipe) else _drawing_op)(label, types, rank, draw))
    op.logp, op.start, op.count, op.shown = logp, start, len(parameters), shown
    generators = [pt.random.shared_rng(seed=None) for _ in op.output_types[1:]]
    return op(normalize_size_param(None), *parameters, *generators)


def _drawing_op(label: str, types: Sequence[Any], rank: int, draw: Callable[..., Variable]) -> Any:
    inner = [kind() for kind in types]
    drawn = draw(*inner)
    updates = collect_default_updates(inputs=inner, outputs=[drawn])
    cores = [_axes(f"p{i}", kind.ndim) for i, kind in enumerate(types)]
    generators = ["[rng]"] * len(updates)
    sides = ["[size]", *cores, *generators], [_axes("out", rank), *generators]
    return _printed_as(label)(
        inputs=[normalize_size_param(None), *inner, *updates],
        outputs=[drawn, *updates.values()],
        extended_signature="->".join(map(",".join, sides)),
    )


_shared_op = lru_cache(maxsize=256)(_drawing_op)


@cache
def _printed_as(label: str) -> type:
    return type(label, (CustomVariable,), {"_print_name": (label, f"\\operatorname{{{label}}}")})


def _axes(tag: str, rank: int) -> str:
    return f"({','.join(f'{tag}_{axis}' for axis in range(rank))})"


@_logprob.register(CustomVariable)
def _density(op: CustomVariable, values: list[Variable], size: Any, *inputs: Any, **_: Any) -> Any:
    return op.logp(*values, *inputs[: op.count])


@_support_point.register(CustomVariable)
def _start(op: CustomVariable, variable: Variable, size: Any, *inputs: Any) -> Variable:
    if op.start is None:
        return dist_support_point(op, variable, size, *inputs)
    point = pt.as_tensor(op.start(*inputs[: op.count])).astype(variable.dtype)
    return variable.type.filter_variable(point, allow_convert=True)
