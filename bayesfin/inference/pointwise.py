"""Each date's log-likelihood, on a scale that all models share."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesfin import limits
from bayesfin.data.returns import Convention
from bayesfin.errors import InputError
from bayesfin.inference.trace import as_fitted, group, labelled, read_spec
from bayesfin.models.fitted import Fitted
from bayesfin.models.registry import family_of, full_name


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
