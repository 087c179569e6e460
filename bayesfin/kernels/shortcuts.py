"""Cheaper routes to the same number, taken by graph rewrites where they apply.

A likelihood has one value for each date, but a sampler needs only their sum, which sufficient
statistics may give. A covariance is a matrix, but its density needs the triangular factor that a
transform built it from. `remember` attaches such a fact to a value; `recall` uses it if present.
"""

from collections.abc import Callable
from typing import Any

import pytensor.tensor as pt
from pytensor.compile.mode import optdb
from pytensor.compile.ops import ViewOp
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, FunctionGraph, Op, Variable, node_rewriter
from pytensor.graph.rewriting.basic import MergeOptimizer, dfs_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize, register_specialize
from pytensor.tensor.shape import SpecifyShape

SUM = "sum"


class _Marker(Op):
    """The identity on its first input, with a second input along for the ride."""

    __props__ = ("fact",)
    view_map = {0: [0]}  # noqa: RUF012

    def __init__(self, fact: str) -> None:
        self.fact = fact

    def make_node(self, value: Any, rider: Any) -> Apply:
        value = pt.as_tensor(value)
        return Apply(self, [value, pt.as_tensor(rider)], [value.type()])

    def perform(self, node: Apply, inputs: list[Any], storage: list[list[Any]]) -> None:
        storage[0][0] = inputs[0]

    def infer_shape(self, node: Apply, input_shapes: list[Any]) -> list[Any]:
        return input_shapes[:1]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False]]

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [cotangents[0], disconnected_type()]


class _Remember(_Marker):
    pass


class _Recall(_Marker):
    pass


def remember(value: Any, fact: str, answer: Any) -> pt.TensorVariable:
    """Give `value`, noting that `answer` is that fact about it. `SUM` is recalled by `.sum()`."""
    return _Remember(fact)(value, answer)


def recall(value: Any, fact: str, computed: Any) -> pt.TensorVariable:
    """Give the remembered fact about `value`, or else `computed`, which must equal it."""
    return _Recall(fact)(computed, value)


def _remembered(value: Variable, fact: str) -> Variable | None:
    while value.owner and isinstance(value.owner.op, _Remember | ViewOp | SpecifyShape):
        if value.owner.op == _Remember(fact):
            return value.owner.inputs[1]
        value = value.owner.inputs[0]
    return None


@register_canonicalize
@node_rewriter([Sum, _Recall])
def _take_shortcut(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    if isinstance(node.op, _Recall):
        answer = _remembered(node.inputs[1], node.op.fact)
    else:
        answer = None if node.outputs[0].ndim else _remembered(node.inputs[0], SUM)
    return None if answer is None else [node.outputs[0].type.filter_variable(answer)]


@register_specialize
@node_rewriter([_Marker])
def _drop_marker(fgraph: FunctionGraph, node: Apply) -> list[Variable]:
    return node.inputs[:1]


optdb.register("bayesfin_drop_markers", dfs_rewriter(_drop_marker), "fast_compile", position=2.1)


def take_shortcuts(outputs: list[Variable]) -> list[Variable]:
    """Copy a graph with every shortcut taken and repeats merged, and no other rewrite."""
    graph = FunctionGraph(outputs=outputs, clone=True, copy_inputs=False, copy_orphans=False)
    for rewrite in (_take_shortcut, _drop_marker):
        dfs_rewriter(rewrite).rewrite(graph)
    MergeOptimizer().rewrite(graph)
    return list(graph.outputs)


@register_funcify_default_op_cache_key(_Marker)
def _lower(op: _Marker, node: Apply, **kwargs: Any) -> Callable[..., Any]:
    return numba_njit(lambda value, rider: value)
