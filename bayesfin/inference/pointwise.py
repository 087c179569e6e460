"""Each date's log-likelihood, on a scale that all models share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import xarray as xr
from pytensor.compile import Mode
from pytensor.graph import graph_replace, vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan

from bayesfin import limits
from bayesfin.data.returns import Convention
from bayesfin.errors import InputError
from bayesfin.inference.trace import as_fitted, group, labelled, read_spec
from bayesfin.labels import listing
from bayesfin.models.fitted import Fitted
from bayesfin.models.registry import family_of, full_name

_DRAWS_AT_ONCE = 250


def require_unweighted(specs: list[dict[str, Any]]) -> None:
    """Refuse a likelihood whose terms are no densities."""
    if any(spec["options"].get("weighted") for spec in specs):
        raise InputError(
            "With half_life= each date's term is a weighted density, which can't be compared with "
            'another model\'s. Use half_life="auto" or a backtest in place of log_likelihood=True.'
        )


def pointwise_log_likelihood(
    idata: xr.DataTree, model: pm.Model, rng: np.random.Generator
) -> xr.Dataset:
    """Give the log density of each date's decimal simple returns, given the past, for each draw."""
    posterior, observed = group(idata, "posterior"), group(idata, "observed_data")
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    limits.require_memory(
        2 * np.prod(shape) * sum(max(v.shape[:1], default=1) for v in observed.values()),
        "The log-likelihood of every draw and date",
        "ask for fewer draws",
    )
    specs = {full_name(s, s["response"]): s for s in (read_spec(idata) or {})["parts"]}
    own, zeros = {}, {}
    for name, spec in specs.items():
        if not spec["likelihood_edited"] and "log_likelihood" in family_of(spec).abilities:
            fit = as_fitted(idata, name=spec["name"])
            own[name] = fit.family.ability("log_likelihood")(fit, rng).reshape(*shape, -1)
            if fit.options.get("rare_zeros"):
                zeros[name] = _at_rare_zeros(fit, shape, rng)
    # Views and predictors are left out, as ArviZ wants one variable and other models lack them.
    aside = {
        full_name(spec, name)
        for spec in specs.values()
        if spec["response"] in spec["observed"]
        for name in set(spec["observed"]) - {spec["response"]}
    }
    if rest := [v.name for v in model.observed_RVs if v.name not in {*own, *aside}]:
        computed = pm.compute_log_likelihood(
            idata, var_names=rest, model=model, extend_inferencedata=False, progressbar=False
        )
        own |= {name: computed[name].to_numpy() for name in rest}
    for name, spec in specs.items():
        if spec["convention"] and name in own:
            jacobian = Convention(**spec["convention"]).log_jacobian(observed[name].to_numpy())
            own[name] = own[name] + np.nansum(jacobian.reshape(*own[name].shape[2:], -1), axis=-1)
    arrays = dict(labelled(model, own, "chain", "draw"))
    for name, (dates, values) in zeros.items():
        date = arrays[name].dims[-1]
        more = xr.DataArray(values, {date: dates.to_numpy()}, arrays[name].dims)
        arrays[name] = xr.concat([arrays[name], more], date, join="override").sortby(date)
    return xr.Dataset(arrays)


def log_densities(
    model: pm.Model, names: Sequence[str], draws: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Give the log density of each named variable, free or observed, for each of the pooled draws.

    Unlike PyMC's functions, this needs only the draws that it uses, and compiles only loops.
    """
    given = {v: v.type(v.name) for v in model.free_RVs}
    values = {v: model.rvs_to_values[v] for v in model.observed_RVs} | given
    terms = [pm.logp(model[name], values[model[name]], warn_rvs=False) for name in names]
    terms = graph_replace(terms, values, strict=False)
    graph = set(ancestors(terms))
    used = [x for x in given.values() if x in graph]
    if lacking := [x.name for x in used if x.name not in draws]:
        raise InputError(f"The fit has no draws of {listing(lacking)}.")
    batched = {x: x.type.clone(shape=(None, *x.type.shape))(x.name) for x in used}
    count = batched[used[0]].shape[0]
    function = pytensor.function(
        list(batched.values()),
        [
            x if x.ndim > term.ndim else x[None].repeat(count, axis=0)  # a flat prior, say
            for x, term in zip(vectorize_graph(terms, batched), terms, strict=True)
        ],
        mode=None if any(isinstance(v.owner_op, Scan) for v in graph) else Mode("py", None),
        allow_input_downcast=True,
    )
    with np.errstate(all="ignore"):
        blocks = [
            function(*(draws[x.name][first : first + _DRAWS_AT_ONCE] for x in used))
            for first in range(0, len(draws[used[0].name]), _DRAWS_AT_ONCE)
        ]
    return dict(zip(names, map(np.concatenate, zip(*blocks, strict=True)), strict=True))


def _at_rare_zeros(
    fit: Fitted, shape: tuple[int, int], rng: np.random.Generator
) -> tuple[pd.Index, np.ndarray]:
    """Score the zeros that a model left out, as ArviZ compares only fits with the same dates."""
    positions, values = map(np.array, zip(*fit.options["rare_zeros"], strict=True))
    returns = fit.returns.iloc[: positions[-1] + 1].copy()
    returns.iloc[positions, 0] = values
    restored = replace(fit, tables={**fit.tables, fit.response: returns})
    dates = returns.index[positions]
    densities = fit.family.ability("log_likelihood")(restored, rng)
    densities = densities[:, returns.dropna().index.get_indexer(dates)]
    return dates, (densities + fit.convention.log_jacobian(values)).reshape(*shape, -1)
