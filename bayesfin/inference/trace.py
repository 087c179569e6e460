"""The layout of a fit: a DataTree that carries its data and a JSON spec."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc.backends.arviz import find_constants, find_observations

from bayesfin.data.returns import Convention
from bayesfin.errors import InputError
from bayesfin.labels import listing
from bayesfin.models.calls import recorded_call
from bayesfin.models.fitted import Fitted
from bayesfin.models.registry import family_of, full_name, specs_of

FORMAT_VERSION = 1
_ATTRIBUTE = "bayesfin"


def read_spec(idata: xr.DataTree) -> dict[str, Any] | None:
    """Give the spec of a fit; None for a trace that has none."""
    if not isinstance(idata, xr.DataTree):
        raise InputError(f"Expected the DataTree from bayesfin.fit, not a {type(idata).__name__}.")
    if _ATTRIBUTE not in idata.attrs:
        return None
    try:
        spec = json.loads(idata.attrs[_ATTRIBUTE])
        newer = spec["format"] > FORMAT_VERSION
    except (KeyError, TypeError, ValueError):
        raise InputError("This fit's description is damaged; fit the model again.") from None
    if newer:
        raise InputError(
            f"This fit has format version {spec['format']}, and this bayesfin reads up to "
            f"{FORMAT_VERSION}; upgrade bayesfin."
        )
    return spec


def update_spec(idata: xr.DataTree, **entries: Any) -> None:
    """Add entries to the spec of a fit."""
    spec = read_spec(idata) or {"format": FORMAT_VERSION}
    idata.attrs[_ATTRIBUTE] = json.dumps(spec | entries)


def group(idata: xr.DataTree, name: str, *, required: bool = True) -> xr.Dataset:
    """Give one group of a fit."""
    if name in idata.children:
        return idata[name].to_dataset()
    if required:
        raise InputError(f"This DataTree has no {name} group; pass the result of bayesfin.fit.")
    return xr.Dataset()


def labelled(model: pm.Model, arrays: Mapping[str, np.ndarray], *leading: str) -> xr.Dataset:
    """Label arrays with the model's dimensions, after the `leading` ones, which count from 0."""
    variables, coords = {}, {}
    for name, values in arrays.items():
        own = model.named_vars_to_dims.get(name, ())
        rank = np.ndim(values) - len(leading)
        dims = [(i < len(own) and own[i]) or f"{name}_dim_{i}" for i in range(rank)]
        variables[name] = ([*leading, *dims], values)
        for dim, length in zip(variables[name][0], np.shape(values), strict=True):
            if dim not in coords:
                labels = model.coords.get(dim)
                coords[dim] = np.arange(length) if labels is None else pd.Index(list(labels))
    return xr.Dataset(variables, coords)


def with_model(
    idata: xr.DataTree, model: pm.Model, specs: list[dict[str, Any]] | None = None
) -> xr.DataTree:
    """Give a copy of a trace that also holds the model's data, spec and fixed parameters."""
    specs, constants = specs or specs_of(model), find_constants(model)
    posterior = group(idata, "posterior")
    sample_shape = posterior.sizes["chain"], posterior.sizes["draw"]
    fixed = {
        name: np.broadcast_to(constants[name], (*sample_shape, *np.shape(constants[name])))
        for spec in specs
        for name in (full_name(spec, parameter) for parameter in spec["parameters"])
        if name in constants and name not in {full_name(spec, x) for x in spec["settings"]}
    }
    idata = idata.copy()
    if fixed:
        idata["posterior"] = posterior.assign(labelled(model, fixed, "chain", "draw"))
    for name, arrays in (("observed_data", find_observations(model)), ("constant_data", constants)):
        if arrays:
            idata[name] = labelled(model, arrays)
    if call := recorded_call(model):
        idata["factory_call"] = xr.Dataset(
            {"json": ("byte", np.frombuffer(call.encode(), "uint8"))}
        )
    update_spec(idata, parts=specs)
    return idata


def identified(idata: xr.DataTree, model: pm.Model | None) -> xr.DataTree:
    """Give a fit with its spec, taking that from `model` for a trace from `pm.sample`."""
    if model is None:
        if read_spec(idata) is None:
            raise InputError("This trace does not say which model made it; pass model=.")
        return idata
    read_spec(idata)
    model = model.root
    theirs = group(idata, "observed_data", required=False)
    for name, values in find_observations(model).items():
        if theirs and not (name in theirs and np.array_equal(theirs[name], values, equal_nan=True)):
            raise InputError(f"model= has other data for {name!r} than the trace was sampled on.")
    posterior = group(idata, "posterior")
    if extra := [
        v.name for v in model.data_vars if v.name in posterior and _varies(posterior[v.name])
    ]:
        raise InputError(f"model= fixes {listing(extra)}, which the trace sampled.")
    return with_model(idata, model)


def as_fitted(idata: xr.DataTree, model: pm.Model | None = None, name: str | None = None) -> Fitted:
    """Give one factory's part of a fit; `name` says which where there are several."""
    idata = identified(idata, model)
    spec = _choose_part((read_spec(idata) or {}).get("parts", []), name)
    if spec["likelihood_edited"]:
        raise InputError(
            f"The likelihood was edited after {spec['model']} built it, so bayesfin can't tell how "
            f"it goes forward. Give priors or fixed values only to {listing(spec['parameters'])}, "
            "or add the model with register."
        )
    fit = part_of(idata, spec)
    if missing := [p for p in spec["parameters"] if p not in {*fit.draws, *spec["unstored"]}]:
        raise InputError(f"The trace has no draws of {listing(missing)}; is it from this model?")
    return fit


def part_of(idata: xr.DataTree, spec: Mapping[str, Any]) -> Fitted:
    """Gather what a fit holds of the factory that wrote `spec`."""
    prefix, method = full_name(spec, ""), (read_spec(idata) or {}).get("method")

    def own(*groups: str) -> dict[str, xr.DataArray]:
        found = (item for g in groups for item in group(idata, g, required=False).items())
        return {k.removeprefix(prefix): v for k, v in found if k.startswith(prefix)}

    posterior, stored = own("posterior"), own("constant_data", "observed_data")
    draws = {k: _pooled(v) for k, v in posterior.items()}
    size = np.prod([idata.posterior.sizes[dim] for dim in ("chain", "draw")])
    for key in set(spec["settings"]) & set(stored):
        draws[key] = np.broadcast_to(stored[key].to_numpy(), (size, *stored[key].shape))
    labels = {
        dim.removeprefix(prefix): index
        for array in (*posterior.values(), *stored.values())
        for dim, index in array.indexes.items()
    }
    dated = {
        k: v
        for k, v in stored.items()
        if v.dims[:1] in ((f"{prefix}date",), (f"{prefix}calendar",))
    }
    tables = {k: pd.DataFrame(v.to_pandas()) for k, v in dated.items()}
    calendar = labels.get("calendar", labels.get("date"))
    tables = {k: table.reindex(calendar).rename_axis("date") for k, table in tables.items()}
    assets = pd.Index(spec["assets"] or [])
    if spec["response"] in tables and tables[spec["response"]].shape[1] == len(assets):
        tables[spec["response"]].columns = assets
    return Fitted(
        family=family_of(spec),
        options=spec["options"],
        convention=Convention(**spec["convention"] or {}),
        assets=assets,
        response=spec["response"],
        draws=draws,
        tables=tables,
        constants={k: v.to_numpy() for k, v in stored.items() if k not in dated},
        labels=labels,
        exact=method == "exact" and not spec["edited"],
        edited=spec["edited"] or method == "given",
    )


def _pooled(variable: xr.DataArray) -> np.ndarray:
    values = variable.transpose("chain", "draw", ...).to_numpy()
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])


def _varies(variable: xr.DataArray) -> bool:
    return bool((variable != variable.isel(chain=0, draw=0)).any())


def _choose_part(specs: list[dict[str, Any]], name: str | None) -> dict[str, Any]:
    if not specs:
        raise InputError(
            "This model did not come from a bayesfin factory, so bayesfin can't tell how it goes "
            "forward; add it with bayesfin.register."
        )
    chosen = [spec for spec in specs if name in (None, spec["name"])]
    if len(chosen) != 1:
        names = listing(spec["name"] for spec in specs)
        raise InputError(f"This fit has the parts {names}; choose one with name=.")
    return chosen[0]
