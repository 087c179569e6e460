"""Matrix products that compile quickly.

PyTensor's own product handles every stride and type without a copy, and costs Numba about 15
seconds for each model. The rewrite `PLAIN_PRODUCTS` hands contiguous doubles to BLAS instead.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from pytensor.compile.mode import optdb
from pytensor.graph import Apply, FunctionGraph, Op, Variable, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot

from bayesfin.kernels.op import source_version

PLAIN_PRODUCTS = "bayesfin_plain_products"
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
def _lower(op: _Product, node: Apply, **kwargs: Any) -> tuple[Callable[..., Any], int]:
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


optdb.register(
    PLAIN_PRODUCTS, dfs_rewriter(_use_plain_product), position=_AFTER_FUSION_BEFORE_INPLACE
)
