"""A PyMC model reduced to what the sampler runs: two graphs, and the numbers that they read.

Whatever depends on the data alone, such as sufficient statistics, is computed here once and
becomes an input. The graphs then hold only the model's structure, so any model of the same
structure shares their machine code, whatever its data, length or prior settings.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Constant, Variable, clone_replace
from pytensor.graph.traversal import graph_inputs, toposort

from bayesfin.kernels.graphs import Fingerprint, evaluate, fingerprint
from bayesfin.kernels.shortcuts import take_shortcuts

# Rewrites recognise these constants, as in log(1 + x) and x ** 2, so they stay in the graph.
_STRUCTURAL = (0, 1, -1, 2, -2, 0.5, -0.5, np.inf, -np.inf)
_LARGEST_INLINE_ARRAY = 16

_rebuilt: dict[Hashable, tuple[list[Variable], list[Variable], list[Variable]]] = {}


@dataclass(frozen=True)
class Graph:
    """Outputs as a function of the unconstrained parameters, then of inputs that hold `data`.

    Graphs with the same `mark` compute the same function.
    """

    parameters: list[Variable]
    inputs: list[Variable]
    outputs: list[Variable]
    mark: Fingerprint
    data: list[np.ndarray]


@dataclass(frozen=True)
class Program:
    """The log density, the values to store for each draw, and where chains start."""

    density: Graph
    record: Graph
    start: list[np.ndarray]
    shapes: dict[str, tuple[int, ...]]


def suits(model: pm.Model) -> bool:
    """Tell whether all that the model reads is dense arrays, and all that it samples is floats."""
    leaves = graph_inputs(model.basic_RVs + model.potentials + model.deterministics)
    return all(
        isinstance(value.type, pt.TensorType) and value.dtype == "float64"
        for value in model.value_vars
    ) and not any(
        isinstance(leaf, SharedVariable) and hasattr(leaf, "ndim") and not _is_dense(leaf)
        for leaf in leaves
    )


def reduce_model(model: pm.Model, stored: Sequence[Variable]) -> Program:
    """Build the program that samples `model` and stores the named variables `stored`."""
    parameters = list(model.value_vars)
    density = take_shortcuts([model.logp()])
    record = take_shortcuts(model.replace_rvs_by_values(list(stored)))
    start = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values,
        return_transformed=True,
    )
    fixed = [_fixed_parts(outputs, parameters) for outputs in (density, record)]
    at_start = clone_replace(
        record, dict(zip(parameters, start, strict=True)), rebuild_strict=False
    )
    groups = [*fixed, start, at_start]
    flat = iter(evaluate([variable for group in groups for variable in group]))
    *data, start_values, stored_values = ([np.asarray(next(flat)) for _ in g] for g in groups)
    graphs = [
        _with_inputs(*parts, parameters)
        for parts in zip((density, record), fixed, data, strict=True)
    ]
    shapes = {v.name: value.shape for v, value in zip(stored, stored_values, strict=True)}
    return Program(graphs[0], graphs[1], start_values, shapes)


def _with_inputs(
    outputs: list[Variable], fixed: list[Variable], data: list[np.ndarray], free: list[Variable]
) -> Graph:
    inputs = [*map(_of_any_length, fixed)]
    parameters = [*map(_of_any_length, free)]
    swaps = dict(zip(fixed + free, inputs + parameters, strict=True))
    mark = fingerprint(outputs, {v: f"{i} {swaps[v].type!r}" for i, v in enumerate(swaps)})
    key = mark, len(fixed), tuple(new.type for new in swaps.values())
    if key not in _rebuilt:
        _rebuilt[key] = parameters, inputs, clone_replace(outputs, swaps, rebuild_strict=False)
    arrays = [np.array(x, dtype=v.dtype, order="C") for x, v in zip(data, fixed, strict=True)]
    return Graph(*_rebuilt[key], mark, arrays)


def _of_any_length(variable: Variable) -> Variable:
    return variable.type.clone(shape=[1 if n == 1 else None for n in variable.type.shape])()


def _fixed_parts(outputs: list[Variable], parameters: list[Variable]) -> list[Variable]:
    """Find the largest subgraphs that read data and no parameter."""
    varying, from_data = set(parameters), set()
    found: dict[Variable, None] = {}

    def is_data(variable: Variable) -> bool:
        return variable in from_data or (variable.owner is None and _is_data_leaf(variable))

    for node in toposort(outputs):
        if varying.isdisjoint(node.inputs) and all(map(_is_dense, node.outputs)):
            if any(map(is_data, node.inputs)):
                from_data.update(node.outputs)
        else:
            varying.update(node.outputs)
            found.update(dict.fromkeys(filter(is_data, node.inputs)))
    return list(found | dict.fromkeys(filter(is_data, outputs)))


def _is_data_leaf(variable: Variable) -> bool:
    if not _is_dense(variable):
        return False
    if isinstance(variable, Constant):
        values = variable.data
        return values.size > _LARGEST_INLINE_ARRAY or (
            values.dtype.kind == "f" and not np.isin(values, _STRUCTURAL).all()
        )
    return isinstance(variable, SharedVariable)


def _is_dense(variable: Variable) -> bool:
    return type(variable.type) is pt.TensorType
