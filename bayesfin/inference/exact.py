"""Drawing from a posterior that has a closed form."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import Variable, vectorize_graph

from bayesfin import limits
from bayesfin.errors import InputError
from bayesfin.inference.convergence import Verdict, judge, judge_summaries
from bayesfin.inference.trace import group, labelled, part_of, with_model
from bayesfin.kernels.graphs import evaluate
from bayesfin.models.registry import family_of, full_name

_MOST_DEFAULT_NUMBERS = 40_000_000
_LEAST_DRAWS = 8


def obstacle(specs: list[dict[str, Any]]) -> str | None:
    """Say why a model has no exact draws; None if it has."""
    if len(specs) != 1:
        return "the model is not the work of one bayesfin factory"
    (spec,) = specs
    if "exact" not in family_of(spec).abilities:
        return f"{spec['model']} has no closed-form posterior"
    if spec["edited"]:
        return f"the model was edited or extended after {spec['model']} built it"
    return spec["inexact"]


def affordable_draws(model: pm.Model, stored: Sequence[Variable], chains: int, wanted: int) -> int:
    """Cut the default number of draws where each holds a large matrix."""
    return max(_LEAST_DRAWS, min(wanted, _MOST_DEFAULT_NUMBERS // (chains * _width(model, stored))))


def draw_exactly(
    model: pm.Model,
    specs: list[dict[str, Any]],
    stored: Sequence[Variable],
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> tuple[xr.DataTree, Verdict]:
    """Give a whole fit of `shape` chains by draws from the family's own `exact`."""
    if reason := obstacle(specs):
        raise InputError(f'method="exact" is not possible: {reason}. Use method="nuts".')
    (spec,), (chains, draws), total = specs, shape, prod(shape)
    width = _width(model, stored)
    limits.require_memory(
        total * width, f"A trace of {total:,} draws of {width:,} values", "ask for fewer draws"
    )
    empty = xr.Dataset(coords={"chain": np.arange(chains), "draw": np.arange(draws)})
    idata = with_model(xr.DataTree.from_dict({"posterior": empty}), model, specs)
    fit = part_of(idata, spec)
    exact = fit.family.ability("exact")
    drawn: dict[str, Any]
    if spec["chained"]:
        runs = [exact(fit, draws, child) for child in rng.spawn(chains)]
        drawn = {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
    else:
        # Its own stream, or a forecast with the same seed would repeat these numbers as shocks.
        drawn = exact(fit, total, rng.spawn(1)[0])
    if kept := {full_name(spec, k): x for k, x in drawn.pop("constant_data", {}).items()}:
        idata["constant_data"] = group(idata, "constant_data").assign(labelled(model, kept))
    values = {full_name(spec, name): array for name, array in drawn.items()}
    values |= _derived(model, [v for v in stored if v.name not in values], values)
    by_chain = {name: array.reshape(*shape, *array.shape[1:]) for name, array in values.items()}
    for name in {full_name(spec, name) for name in spec["unstored"]} & set(by_chain):
        del by_chain[name]
    fixed = dict(group(idata, "posterior"))
    idata["posterior"] = labelled(model, by_chain, "chain", "draw").assign(fixed)
    if spec["options"].get("gibbs"):
        return idata, judge_summaries(idata)
    independent = Verdict("good", 1.0, float(total), float(total), 0, [])
    return idata, judge(idata) if spec["chained"] else independent


def _width(model: pm.Model, stored: Sequence[Variable]) -> int:
    dims = [model.named_vars_to_dims.get(variable.name, ()) for variable in stored]
    return sum(prod(len(model.coords.get(dim) or [0]) for dim in own) for own in dims)


def _derived(
    model: pm.Model, wanted: list[Variable], values: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Work out the Deterministics that `exact` left out, such as those that a user added."""
    if missing := [v.name for v in model.free_RVs if wanted and v.name not in values]:
        raise RuntimeError(f"The model's exact function gave no draws of {missing}.")
    if not wanted:
        return {}
    size = len(next(iter(values.values())))
    batched = {model[k]: pt.as_tensor(v) for k, v in values.items() if k in model.named_vars}
    results = evaluate(vectorize_graph(wanted, batched))
    return {
        v.name: np.broadcast_to(x, (size, *x.shape[x.ndim - v.ndim :]))
        for v, x in zip(wanted, results, strict=True)
    }
