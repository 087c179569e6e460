"""Models at given parameters: filtering, forecasting and simulating with nothing sampled."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc.logprob.utils import ParameterValueError
from pytensor.graph import graph_replace
from pytensor.graph.traversal import ancestors

from bayesfin import limits
from bayesfin.errors import DataWarning, InputError
from bayesfin.inference.convergence import Verdict
from bayesfin.inference.trace import as_fitted, labelled, update_spec, with_model
from bayesfin.inference.updating import coming_regressors
from bayesfin.kernels.graphs import evaluate
from bayesfin.labels import listing, require_count, require_names, seeded
from bayesfin.models.fitted import Ahead
from bayesfin.models.parts.priors import fixed_array
from bayesfin.models.registry import full_name, specs_of

_BURN_IN = 2000
_STAND_IN_DATES = 100


def at_parameters(model: pm.Model, parameters: Mapping[str, Any]) -> xr.DataTree:
    """Give a fit whose one draw is these parameters, for `forecast`, `volatility` and the like.

    Parameters
    ----------
    model : pymc.Model
        From a factory.
    parameters : dict
        A value for each free parameter, in the data's unit. Latent paths need none, and a GARCH's
        `gamma` and `skew` are zero if left out, as is the `storminess` of `extreme_value`.

    Returns
    -------
    xarray.DataTree

    Examples
    --------
    >>> model = bf.models.garch(bf.datasets.sp500(), errors="normal", mean="zero")
    >>> point = bf.at_parameters(model, {"omega": 2e-6, "alpha": 0.1, "beta": 0.88})
    >>> round(float(point.posterior["persistence"][0, 0]), 2)
    0.98
    """
    model = model.root
    specs = specs_of(model)
    named = [full_name(spec, name) for spec in specs for name in spec["parameters"]]
    needed = set(ancestors(model[name] for name in named))
    free = [variable for variable in model.free_RVs if variable in needed]
    optional = {full_name(s, x) for s in specs for x in s["options"].get("zero_by_default", ())}
    parameters = {v.name: 0.0 for v in free if v.name in optional} | dict(parameters)
    require_names(pd.Index(list(parameters)), pd.Index([v.name for v in free]), "parameters")
    values = {
        v.name: fixed_array(
            model, v.name, parameters[v.name], model.named_vars_to_dims.get(v.name, ())
        )
        for v in free
    }
    given = {v: v.type.filter_variable(values[v.name]) for v in free}
    derived = [v for v in model.deterministics if v.name in named or not _needs(v, model, given)]
    densities = [pm.logp(v, given[v], warn_rvs=False).sum() for v in free]
    outputs = graph_replace(derived + densities, given, strict=False)
    try:
        results = evaluate(outputs)
    except ParameterValueError as error:
        raise InputError(
            f"The parameters are outside the model's range: {str(error).splitlines()[0]}."
        ) from None
    values |= {v.name: x for v, x in zip(derived, results, strict=False)}
    # Zero is the edge of a range, and the way to switch a term off.
    outside = [
        v.name
        for v, density in zip(free, results[len(derived) :], strict=True)
        if not np.isfinite(density) and np.any(values[v.name] != 0)
    ]
    if outside:
        raise InputError(f"{listing(outside)} is outside the range that the model allows.")
    posterior = labelled(
        model, {k: np.asarray(x)[None, None] for k, x in values.items()}, "chain", "draw"
    )
    idata = with_model(xr.DataTree.from_dict({"posterior": posterior}), model)
    update_spec(idata, method="given", verdict=asdict(Verdict("good", 1.0, 1.0, 1.0, 0, [])))
    return idata


def simulate(
    model: pm.Model | Callable[..., pm.Model],
    parameters: Mapping[str, Any],
    periods: int,
    *,
    exog: Any = None,
    random_seed: int | np.random.Generator | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Simulate one path of returns from given parameters.

    Parameters
    ----------
    model : factory or pymc.Model
        A factory of one series starts the path in its long-run distribution. A model continues its
        own data.
    parameters : dict
        As in `at_parameters`.
    periods : int
    exog : DataFrame, optional
        For a model with regressors: their values in each period.
    random_seed : int or Generator, optional
    **options
        For the factory, such as ``variance="egarch"``.

    Returns
    -------
    DataFrame
        `returns` (or one column for each of several assets) in the parameters' unit, and what drove
        them, such as `volatility` and `regime`.

    Examples
    --------
    >>> truth = {"mu": 0.0, "omega": 2e-6, "alpha": 0.1, "beta": 0.88, "nu": 6}
    >>> list(bf.simulate(bf.models.garch, truth, 1000, random_seed=1))
    ['returns', 'volatility']
    """
    require_count(periods, "periods", most=limits.DATES)
    rng, burn_in = seeded(random_seed), 0
    if not isinstance(model, pm.BaseModel):
        stand_in = 0.01 * np.cos(np.arange(_STAND_IN_DATES) ** 2.0)
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            model, burn_in = model(stand_in, **options), _BURN_IN
    elif options:
        raise InputError(
            f"{listing(options)} is for a factory, and has no effect on a built model."
        )
    fit, length = as_fitted(at_parameters(model, parameters)), burn_in + periods
    ahead = Ahead(length, 1, rng, coming_regressors(fit, exog, length))
    simulation = fit.family.ability("simulate")(fit, ahead)
    names = fit.assets if len(fit.assets) > 1 else ["returns"]
    table = pd.DataFrame(simulation.paths[0, 0, burn_in:], columns=names)
    return table.assign(**{name: x[0, 0, burn_in:] for name, x in simulation.states.items()})


def _needs(variable: Any, model: pm.Model, given: Mapping[Any, Any]) -> bool:
    """Tell whether a variable depends on a random variable that has no value."""
    return not set(model.basic_RVs).intersection(ancestors([variable], given)) <= set(given)
