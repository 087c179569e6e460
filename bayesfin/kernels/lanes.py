"""A Numba type for LANES floats at once, which does the same arithmetic on that many problems.

Numba vectorises only innermost loops. A small Cholesky factorisation has none that is long enough,
but sixteen of them side by side fill the processor's vector registers, whatever their width.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = _Lanes()


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(builder.bitcast(start, _VECTOR.as_pointer()), [values[1]])


def _is_rows(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C" and array.dtype == types.float64


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@intrinsic
def get(typing: Any, array: Any, row: Any) -> Any:
    """Read a row of an array whose last axis has LANES entries, counting over all other axes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return (_lanes(array, types.intp), build) if _is_rows(array) else None


@intrinsic
def put(typing: Any, array: Any, row: Any, value: Any) -> Any:
    """Write a row."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=8)

    return (types.none(array, types.intp, _lanes), build) if _is_rows(array) else None


@intrinsic
def full(typing: Any, number: Any) -> Any:
    """Give the same number in every lane."""
    return _lanes(types.float64), lambda _, builder, signature, values: _spread(builder, values[0])


@intrinsic
def root(typing: Any, value: Any) -> Any:
    """Give each lane's square root."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        sqrt = get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f64")
        return builder.call(sqrt, values)

    return _lanes(_lanes), build


def _define(instruction: str, *operators: Callable[..., Any]) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = [_spread(builder, value) for value in values]
            return getattr(builder, instruction)(*operands, flags=["contract"])

        return _lanes(*(x if x == _lanes else types.float64 for x in (left, right))), build

    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba compares the signatures
        return (lambda left, right: apply(left, right)) if _lanes in (left, right) else None

    for each in operators:
        overload(each)(choose)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)
