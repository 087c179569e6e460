"""Machine code for a graph, behind the C signatures that nutpie calls, cached on disk.

The cache key is the graph's fingerprint before any rewrite, so a warm start skips
differentiating, rewriting and compiling alike. Each array reaches the code as an address and a
shape in one table of integers, so the code does not depend on any length.
"""

import hashlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from itertools import batched
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from numba import types
from nutpie.compile_pymc import address_as_void_pointer
from pymc.pytensorf import compile as compile_graph
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import get_mode
from pytensor.link.numba.cache import NUMBA_CACHE_PATH, compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key

from bayesfin.inference.program import Graph
from bayesfin.kernels import substitutes
from bayesfin.kernels.op import compiled, source_version

_LONGEST_TUPLE = 30  # Python builds a longer one in a way that Numba can't compile
_DOUBLES = types.CPointer(types.double)
# nutpie takes a positive code as a point to reject, and a negative one as the end of the run.
_DENSITY = """
def density(size, point, out, logp, table):
{unpack}
    try:
        results = graph(*({arguments}))
    except Exception:
        return 1
    logp[0] = results[0].item()
    end = 0
{write}
    return 0 if np.isfinite(logp[0]) and all_finite(carray(out, end)) else 3
"""
_RECORD = """
def record(size, stored, point, out, table):
{unpack}
    try:
        results = graph(*({arguments}))
    except Exception:
        return -2
    end = 0
{write}
    return 0
"""

_loaded: dict[tuple[Any, ...], Any] = {}
_compiling = threading.Lock()  # PyTensor's settings are global


@dataclass(frozen=True)
class Native:
    """The compiled log density and record of a program, with the table that both read."""

    density: Any
    record: Any
    table: np.ndarray
    data: list[np.ndarray]  # kept alive, as the table holds their addresses


def load_native(density: Graph, record: Graph, shapes: list[tuple[int, ...]]) -> Native:
    """Find or compile the code of both graphs, for parameters of these shapes."""
    offsets = np.cumsum([0, *map(np.prod, shapes)]).astype(int)[:-1]
    data = density.data + record.data
    rows = [(offset, *shape) for offset, shape in zip(offsets, shapes, strict=True)]
    rows += [(array.ctypes.data, *array.shape) for array in data]
    table = np.array([entry for row in rows for entry in row], dtype=np.int64)
    with _compiling, _interruptible():
        return Native(
            _function(density, _DENSITY, skip=0),
            _function(record, _RECORD, skip=sum(1 + array.ndim for array in density.data)),
            table,
            data,
        )


@contextmanager
def _interruptible() -> Iterator[None]:
    """Make sure that Ctrl-C ends as KeyboardInterrupt, which LLVM's callbacks swallow or garble."""
    main = threading.current_thread() is threading.main_thread()
    if not main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    pressed = []

    def note(*_: object) -> None:
        pressed.append(True)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if pressed:
            raise KeyboardInterrupt from None


def _function(graph: Graph, template: str, skip: int) -> Any:
    source = _source(graph, template, skip)
    key = graph.mark, source
    if key not in _loaded:
        _loaded[key] = _compile(graph, template, source)
    return _loaded[key]


def _source(graph: Graph, template: str, skip: int) -> str:
    lines, entry = [], 0
    for position, variable in enumerate(graph.parameters + graph.inputs):
        is_parameter = position < len(graph.parameters)
        entry += skip * (position == len(graph.parameters))
        shape = "".join(f"rows[{entry + 1 + axis}], " for axis in range(variable.ndim))
        address = f"base + 8 * rows[{entry}]" if is_parameter else f"rows[{entry}]"
        dtype = "bool_" if variable.dtype == "bool" else variable.dtype
        lines.append(f"x{position} = carray(pointer({address}), ({shape}), np.{dtype})")
        entry += 1 + variable.ndim
    head = [
        f"rows = carray(table, {entry}, np.int64)",
        "base = np.int64(carray(point, 1).ctypes.data)",
    ]
    written = (
        range(1, 1 + len(graph.parameters)) if template is _DENSITY else range(len(graph.outputs))
    )
    groups = batched(range(len(lines)), _LONGEST_TUPLE)
    return template.format(
        unpack="\n".join(f"    {line}" for line in head + lines),
        arguments=" + ".join(f"({''.join(f'x{i}, ' for i in group)})" for group in groups),
        write="\n".join(f"    end = write(results[{i}], out, end)" for i in written),
    )


def _compile(graph: Graph, template: str, source: str) -> Any:
    is_density = template is _DENSITY
    sizes, pointers = (1, 3) if is_density else (2, 2)
    signature = types.int64(*[types.uint64] * sizes, *[_DOUBLES] * pointers, types.voidptr)
    scope = {
        "__name__": __name__,
        "np": np,
        "carray": numba.carray,
        "pointer": address_as_void_pointer,
        "write": _write,
        "all_finite": _all_finite,
    }
    key = None if graph.mark.opaque else _cache_key(graph.mark.digest, source)
    entry = compile_numba_function_src(
        source, "density" if is_density else "record", scope, cache_key=key
    )
    if key and pytensor.config.numba__cache:
        try:
            return numba.cfunc(signature, cache=True)(entry)
        except numba.TypingError:
            pass  # not in the cache, so Numba looked for `graph`, which is built only now
    writable = pytensor.config.numba__cache and os.access(NUMBA_CACHE_PATH, os.W_OK)
    # Under fast math, cached Ops round differently from fresh ones, and a seed would give other
    # draws once the cache is warm.
    with pytensor.config.change_flags(numba__fastmath=False, numba__cache=writable):
        scope["graph"] = _jit(graph, with_gradient=is_density)
        return numba.cfunc(signature, cache=writable and key is not None)(entry)


def _jit(graph: Graph, *, with_gradient: bool) -> Callable[..., Any]:
    outputs = graph.outputs
    if with_gradient:
        logp = rewrite_pregrad(outputs[0])
        outputs = [logp, *pt.grad(logp, graph.parameters, disconnected_inputs="ignore")]
    inputs = graph.parameters + graph.inputs
    mode = get_mode("NUMBA").including(substitutes.SUBSTITUTES)
    function = compile_graph(inputs, outputs, mode=mode, on_unused_input="ignore")
    # The function's own `jit_fn` wraps this, and Numba optimises everything again at each level.
    return numba_funcify_and_cache_key(function.maker.fgraph)[0]


def _cache_key(digest: str, source: str) -> str:
    return hashlib.sha256(f"{digest}{source}{_versions()}".encode()).hexdigest()


@cache
def _versions() -> tuple[Any, ...]:
    ours = map(source_version, (__name__, substitutes.__name__))
    return *ours, *map(version, ("bayesfin", "pymc", "pytensor", "nutpie"))


@compiled
def _write(values: np.ndarray, out: Any, start: int) -> int:
    for value in values.ravel():  # Numba's .flat skips a strided 0-d array
        out[start] = value
        start += 1
    return start


@compiled
def _all_finite(values: np.ndarray) -> bool:
    finite = True
    for value in values:
        finite &= np.isfinite(value)
    return finite
