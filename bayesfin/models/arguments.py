"""A factory's arguments as JSON values, and back. Nothing is pickled, run or imported by name."""

import base64
import io
from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from bayesfin import priors
from bayesfin.data.tables import as_table, has_dates
from bayesfin.errors import InputError
from bayesfin.kernels.graphs import evaluate, shape_of
from bayesfin.models.parts.priors import from_preliz
from bayesfin.predictive import View

_MOST_NUMBERS = 5_000_000
_RECORDS = {
    kind.__name__: kind
    for kind in (View, *vars(priors).values())
    if hasattr(kind, "__dataclass_fields__")
}


class Unstorable(Exception):
    """An argument has no form as data. The message describes it."""


def encoded(value: Any) -> Any:
    """Give a JSON value from which `decoded` makes an equivalent argument."""
    match value:
        case np.number() | np.bool_():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [encoded(item) for item in value]
        case tuple():
            return {"tuple": encoded(list(value))}
        case Mapping():
            return {"dict": encoded(list(value.items()))}
        case np.ndarray():
            return _array(value)
        case pd.MultiIndex():
            levels = [value.get_level_values(i) for i in range(value.nlevels)]
            return {"levels": encoded([levels, list(value.names)])}
        case pd.Index():
            return {"index": _array(value.to_numpy())}
        case pd.Series():
            value = _with_plain_dates(value)
            return {"series": encoded([value.to_numpy(), value.index, value.name])}
        case pd.DataFrame():
            value = _with_plain_dates(value)
            return {"frame": encoded([value.to_numpy(), *value.axes])}
        case pt.TensorVariable():
            return _distribution(value)
    if hasattr(value, "to_pymc"):
        return _distribution(from_preliz("prior", value))
    if _RECORDS.get(name := type(value).__name__) is type(value):
        return {"record": [name, encoded({f.name: getattr(value, f.name) for f in fields(value)})]}
    raise Unstorable(f"a {name}")


def decoded(value: Any) -> Any:
    """Undo `encoded`."""
    if isinstance(value, list):
        return [decoded(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    return _DECODERS[tag](decoded(content))


def rows_of(table: pd.Series | pd.DataFrame) -> pd.Series:
    """Give the position of each row, by its date as a factory reads it if it has one."""
    positions = pd.Series(np.arange(len(table)), table.index)
    if table.index.nlevels > 1:  # a long table, whose first level may hold dates
        codes, firsts = table.index.get_level_values(0).factorize()
        return positions.set_axis(rows_of(pd.Series(0, firsts)).sort_values().index[codes])
    try:
        return as_table(positions, "rows")["rows"].astype(int)
    except InputError:  # labelled by something else, such as assets
        return positions


def _with_plain_dates(table: Any) -> Any:
    plain = table.index.nlevels > 1 or table.index.inferred_type in ("string", "integer")
    if plain or not has_dates(rows := rows_of(table)):
        return table
    return table.iloc[rows.to_numpy()].set_axis(rows.index)


def _array(values: np.ndarray) -> dict[str, Any]:
    if values.size > _MOST_NUMBERS:
        raise Unstorable(f"a table of over {_MOST_NUMBERS:,} values")
    if values.dtype == object:
        return {"objects": encoded(np.where(pd.isna(values), np.nan, values).tolist())}
    np.save(stream := io.BytesIO(), values, allow_pickle=False)
    return {"array": base64.b64encode(stream.getvalue()).decode()}


def _distribution(dist: pt.TensorVariable) -> dict[str, Any]:
    name = type(dist.owner_op).__name__
    if name in _laws():
        parameters = list(dist.owner.op.dist_params(dist.owner))
        if not any(hasattr(v.owner_op, "ndim_supp") for v in ancestors(parameters)):
            values = [*map(np.asarray, evaluate(parameters))]
            size = list(shape_of(dist)[: dist.ndim - dist.owner.op.ndim_supp])
            return {"distribution": encoded([name, values, size])}
    raise Unstorable("a prior that is built from other distributions")


@cache
def _laws() -> dict[str, RandomVariable]:
    ops = (getattr(x, "rv_op", None) for x in vars(pm.distributions).values())
    return {type(op).__name__: op for op in ops if isinstance(op, RandomVariable)}


def _drawn_from(law: str, parameters: list[np.ndarray], size: list[int]) -> pt.TensorVariable:
    rng = pt.random.shared_rng(seed=None)
    return _laws()[law](*parameters, size=size or None, rng=rng, return_next_rng=True)[1]


def _labels(values: np.ndarray) -> pd.Index:
    return pd.Index(list(values) if values.dtype == object else values, tupleize_cols=False)


_DECODERS: dict[str, Any] = {
    "tuple": tuple,
    "dict": dict,
    "array": lambda text: np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False),
    "objects": lambda items: np.array(items, dtype=object),
    "index": _labels,
    "levels": lambda x: pd.MultiIndex.from_arrays(x[0], names=x[1]),
    "series": lambda x: pd.Series(x[0], x[1], name=x[2]).infer_objects(),
    "frame": lambda x: pd.DataFrame(*x).infer_objects(),
    "distribution": lambda x: _drawn_from(*x),
    "record": lambda x: _RECORDS[x[0]](**x[1]),
}
