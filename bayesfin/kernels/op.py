"""A PyTensor Op made from a Numba function and its adjoint."""

import sys
import zlib
from collections.abc import Callable, Sequence
from functools import cache, partial
from inspect import getmodule
from pathlib import Path
from typing import Any, ClassVar

import numba
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op, Variable
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.exceptions import ShapeError

_KERNELS = "bayesfin.kernels."

compiled = partial(numba.njit, cache=True, nogil=True, error_model="numpy")
# Sums may be reordered, which lets loops use vector instructions; NaN and infinity still hold.
vectorised = compiled(fastmath={"reassoc", "contract", "arcp"})


class Kernel(Op):
    """An Op that runs one Numba function on float arrays, under any backend but JAX.

    A subclass sets `function`, which takes arrays (a scalar is a 0-d array) and returns an array
    or a tuple of them, and `shapes`. It sets `gradient` if it has one.
    """

    __props__ = ()
    function: ClassVar[Callable[..., Any]]

    def shapes(self, *shapes: Sequence[Any]) -> list[Sequence[Any]]:
        """Give the shape of each output from those of the inputs; None where that can't tell."""
        raise NotImplementedError

    def gradient(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        """Give the gradient of each input; inputs left off the end have none."""
        raise NotImplementedError(f"{self} has no gradient.")

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(x).astype("float64") for x in inputs]
        ranks = _output_ranks(self, tuple(x.ndim for x in tensors))
        return Apply(self, tensors, [pt.tensor(shape=(None,) * rank) for rank in ranks])

    def perform(self, node: Apply, inputs: list[Any], storage: list[list[Any]]) -> None:
        results = type(self).function(*inputs)
        for cell, result in zip(storage, results if len(storage) > 1 else [results], strict=True):
            cell[0] = result

    def infer_shape(self, node: Apply, input_shapes: list[Any]) -> list[Sequence[Any]]:
        shapes = self.shapes(*input_shapes)
        if any(length is None for shape in shapes for length in shape):
            raise ShapeError(f"{self} must run for its shapes to be known.")
        return shapes

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        dense = [
            pt.zeros_like(out) if isinstance(cotangent.type, DisconnectedType) else cotangent
            for out, cotangent in zip(outputs, cotangents, strict=True)
        ]
        given = list(self.gradient(inputs, outputs, dense))
        given += map(pt.zeros_like, inputs[len(given) :])
        return [_like(gradient, x) for gradient, x in zip(given, inputs, strict=True)]


@cache
def _output_ranks(op: Kernel, ranks: tuple[int, ...]) -> list[int]:
    return [*map(len, op.shapes(*(tuple(pt.lscalar() for _ in range(n)) for n in ranks)))]


def _like(gradient: Variable, x: Variable) -> Variable:
    return pt.specify_shape(gradient, x.type.shape) if 1 in x.type.shape else gradient


@cache
def source_version(module: str) -> int:
    """Hash a module's source and the kernels that it calls, so that no stale code ever runs."""
    version = zlib.crc32(Path(sys.modules[module].__file__ or "").read_bytes())
    if module.startswith(_KERNELS):
        names = {
            str(getattr(getmodule(x), "__name__", "")) for x in vars(sys.modules[module]).values()
        }
        for used in sorted(
            name for name in names - {module, __name__} if name.startswith(_KERNELS)
        ):
            version = zlib.crc32(str(source_version(used)).encode(), version)
    return version


@register_funcify_default_op_cache_key(Kernel)
def _lower(op: Kernel, node: Apply, **kwargs: Any) -> tuple[Callable[..., Any], int]:
    function = type(op).function

    @numba_njit
    def kernel(*inputs: Any) -> Any:
        return function(*inputs)

    return kernel, source_version(type(op).__module__)
