"""Substitutes for the PyTensor Ops that Numba is slowest to compile, under the tag `SUBSTITUTES`.

PyTensor's matrix product handles every stride and type without a copy, which costs about 15
seconds for each model. Its splits and shape checks format their error messages, which costs 4.
"""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from pytensor.compile.mode import optdb
from pytensor.graph import Apply, Constant, FunctionGraph, Op, Variable, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.basic import Split
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import SpecifyShape

from bayesfin.kernels.op import source_version

SUBSTITUTES = "bayesfin_substitutes"
_AFTER_FUSION_BEFORE_INPLACE = 49.4


class _Product(Op):
    """The product of two matrices, each of which may be transposed first."""

    __props__ = ("transposed", "shape")

    def __init__(self, transposed: tuple[bool, bool], shape: tuple[int | None, ...]) -> None:
        self.transposed, self.shape = transposed, shape

    def make_node(self, left: Any, right: Any) -> Apply:
        return Apply(self, [left, right], [left.type.clone(shape=self.shape)()])

    def perform(self, node: Apply, inputs: list[Any], storage: list[list[Any]]) -> None:
        left, right = (x.T if flip else x for x, flip in zip(inputs, self.transposed, strict=True))
        storage[0][0] = left @ right


@register_funcify_default_op_cache_key(_Product)
def _lower_product(op: _Product, node: Apply, **kwargs: Any) -> tuple[Callable[..., Any], int]:
    first, second = (_flipped if flip else _plain for flip in op.transposed)

    @numba_njit
    def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.dot(first(left), second(right))

    return product, source_version(__name__)


@numba_njit
def _plain(matrix: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(matrix)


@numba_njit
def _flipped(matrix: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(matrix).T


@node_rewriter([Dot])
def _use_plain_product(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    if any(x.dtype != "float64" for x in node.inputs):
        return None
    left, right = (
        isinstance(x.owner_op, DimShuffle) and x.owner_op.is_matrix_transpose for x in node.inputs
    )
    inputs = [
        x.owner.inputs[0] if flip else x for x, flip in zip(node.inputs, (left, right), strict=True)
    ]
    return [_Product((left, right), node.outputs[0].type.shape)(*inputs)]


class _Shaped(Op):
    """The identity on an array that has each length that `shape` states."""

    __props__ = ("shape",)
    view_map = {0: [0]}  # noqa: RUF012

    def __init__(self, shape: tuple[int | None, ...]) -> None:
        self.shape = shape

    def make_node(self, array: Any) -> Apply:
        return Apply(self, [array], [array.type.clone(shape=self.shape)()])

    def perform(self, node: Apply, inputs: list[Any], storage: list[list[Any]]) -> None:
        storage[0][0] = node.outputs[0].type.filter(inputs[0])


@register_funcify_default_op_cache_key(_Shaped)
def _lower_shaped(op: _Shaped, node: Apply, **kwargs: Any) -> tuple[Callable[..., Any], int]:
    lengths = tuple(-1 if length is None else length for length in op.shape)

    @numba_njit
    def shaped(array: np.ndarray) -> np.ndarray:
        for axis in range(array.ndim):
            if lengths[axis] >= 0 and lengths[axis] != array.shape[axis]:
                raise ValueError("An array has another shape than the model states.")
        return array

    return shaped, source_version(__name__)


@node_rewriter([SpecifyShape])
def _use_plain_check(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    array, *lengths = node.inputs
    if not lengths or not all(isinstance(length, Constant) for length in lengths):
        return None
    return [_Shaped(node.outputs[0].type.shape)(array)]


@node_rewriter([Split])
def _use_slices(fgraph: FunctionGraph, node: Apply) -> list[Variable]:
    whole, sizes = node.inputs
    ends = accumulate(sizes[i] for i in range(len(node.outputs) - 1))
    before = (slice(None),) * node.op.axis
    return [whole[(*before, slice(*span))] for span in pairwise([None, *ends, None])]


optdb["specialize"].register("bayesfin_slices", _use_slices, SUBSTITUTES, use_db_name_as_tag=False)
optdb.register(
    SUBSTITUTES,
    dfs_rewriter(_use_plain_product, _use_plain_check),
    position=_AFTER_FUSION_BEFORE_INPLACE,
)
