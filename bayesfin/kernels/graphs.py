"""Evaluating a graph without compiling it, and recognising a graph that was seen before."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor
from pytensor.compile import Mode
from pytensor.compile.builders import SymbolicOp
from pytensor.compile.ops import ViewOp
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Constant, Op, Variable
from pytensor.graph.traversal import toposort

from bayesfin.kernels.op import Kernel, source_version


def untraced() -> Any:
    """Build graphs without noting each node's call stack, which takes a third of the time."""
    return pytensor.config.change_flags(traceback__limit=0)


def evaluate(outputs: Sequence[Any]) -> list[np.ndarray]:
    """Run a graph once in NumPy, which is far quicker than compiling it."""
    function = pytensor.function([], list(outputs), mode=Mode("py", None), accept_inplace=True)
    with np.errstate(all="ignore"):
        return function()


def shape_of(variable: Variable) -> tuple[int, ...]:
    """Give a shape, without computing the variable where its type tells."""
    known = variable.type.shape
    return tuple(evaluate([variable.shape])[0].tolist()) if None in known else known


@dataclass(frozen=True)
class Fingerprint:
    """A hash of a graph, the same in any process.

    `opaque` lists the Ops, such as a user's own, whose behaviour the hash can't vouch for.
    """

    digest: str
    opaque: tuple[Op, ...]


def fingerprint(
    outputs: Sequence[Variable], names: Mapping[Variable, str], *, values: bool = False
) -> Fingerprint:
    """Hash the graph from `outputs` back to the variables in `names`, which count by name alone.

    Shared variables count by type, and with `values` also by content.
    """
    opaque: list[Op] = []
    return Fingerprint(_digest(outputs, names, values, opaque), tuple(opaque))


def unviewed(variable: Variable) -> Variable:
    """Look through the views that PyMC puts around a Deterministic."""
    while variable.owner and type(variable.owner.op) is ViewOp:
        variable = variable.owner.inputs[0]
    return variable


def _digest(
    outputs: Sequence[Variable], names: Mapping[Variable, str], values: bool, opaque: list[Op]
) -> str:
    seen = dict(names)

    def label(variable: Variable) -> str:
        if variable not in seen:
            content = None
            if isinstance(variable, Constant):
                content = variable.data
            elif values and isinstance(variable, SharedVariable) and hasattr(variable, "ndim"):
                content = variable.get_value(borrow=True)
            seen[variable] = _hash(str(variable.type), _describe(content, opaque))
        return seen[variable]

    for node in toposort(outputs, blockers=names):
        if type(node.op) is ViewOp:
            seen.setdefault(node.outputs[0], label(node.inputs[0]))
            continue
        parts = _describe(node.op, opaque), [label(x) for x in node.inputs]
        for position, output in enumerate(node.outputs):
            seen.setdefault(output, _hash(parts, position, getattr(output, "dtype", None)))
    return _hash([label(x) for x in outputs])


def _describe(thing: Any, opaque: list[Op]) -> Any:
    if isinstance(thing, np.ndarray):
        return thing.dtype.str, thing.shape, hashlib.sha256(thing.tobytes()).hexdigest()
    if isinstance(thing, tuple | list):
        return [_describe(part, opaque) for part in thing]
    if not isinstance(thing, Op):
        return repr(thing)
    kind = type(thing)
    if isinstance(thing, Kernel) and kind.__module__.startswith("bayesfin."):
        return kind.__module__, kind.__qualname__, source_version(kind.__module__)
    properties = [getattr(thing, name) for name in getattr(thing, "__props__", ())]
    if isinstance(thing, SymbolicOp) and kind.__module__.startswith("pytensor."):
        names = {variable: str(i) for i, variable in enumerate(thing.inner_inputs)}
        inner = _digest(thing.inner_outputs, names, False, opaque)
        return kind.__qualname__, _describe([_stable(p) for p in properties], opaque), inner
    library = kind.__module__.split(".")[0] in ("pytensor", "pymc", "bayesfin")
    described = kind.__module__.startswith("pytensor.scalar") or hasattr(thing, "__props__")
    if not library or not described or hasattr(thing, "fgraph"):
        opaque.append(thing)
        return kind.__qualname__
    return kind.__qualname__, _describe([_stable(p) for p in properties], opaque)


def _stable(value: Any) -> Any:
    """Name a function or a bare object, whose own repr holds its address."""
    if isinstance(value, Op) or " at 0x" not in repr(value):
        return value
    return getattr(value, "__qualname__", type(value).__qualname__), getattr(value, "__dict__", "")


def _hash(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
