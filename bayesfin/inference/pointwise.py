"""Each date's log-likelihood, on a scale that all models share."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bayesfin import limits
from bayesfin.data.returns import Convention
from bayesfin.errors import InputError
from bayesfin.inference.trace import as_fitted, group, labelled, read_spec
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
    own = {}
    for name, spec in specs.items():
        if not spec["likelihood_edited"] and "log_likelihood" in family_of(spec).abilities:
            fit = as_fitted(idata, name=spec["name"])
            own[name] = fit.family.ability("log_likelihood")(fit, rng).reshape(*shape, -1)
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
    return labelled(model, own, "chain", "draw")
