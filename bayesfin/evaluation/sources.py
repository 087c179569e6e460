"""A stored fit, with as much as can be recovered of the model behind it."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesfin.errors import DataWarning, InputError
from bayesfin.inference.pointwise import log_densities, require_unweighted
from bayesfin.inference.trace import group, identified, read_spec
from bayesfin.inference.updating import trusted
from bayesfin.labels import listing
from bayesfin.models.calls import Call
from bayesfin.models.fitted import Fitted
from bayesfin.models.registry import full_name, specs_of


class Source:
    """A fit of one factory. `model` is its `pymc.Model` or its factory, if the user has it.

    Attributes
    ----------
    dates : Index
        Those that the likelihood covers.
    """

    def __init__(self, idata: xr.DataTree, model: pm.Model | Callable[..., Any] | None = None):
        self._model = model if isinstance(model, pm.BaseModel) else None
        self._factory = None if self._model is not None else model
        if self._factory is not None and not callable(self._factory):
            raise InputError(f"Expected a pymc.Model or a factory, not a {type(model).__name__}.")
        self.idata = identified(idata, self._model)
        self.stored = read_spec(self.idata) or {}
        if len(parts := self.stored.get("parts", [])) > 1:
            raise InputError(
                f"This fit has the parts {listing(part['name'] for part in parts)}, and only a fit "
                "of one is taken here. To compare it, use log_likelihood=True and arviz.compare "
                f"with a var_name=, such as {full_name(parts[0], parts[0]['response'])!r}."
            )
        self.fit = trusted(self.idata, None, None, force=False)
        (self.spec,) = self.stored["parts"]
        require_unweighted([self.spec])
        self.response = full_name(self.spec, self.fit.response)
        observed = group(self.idata, "observed_data")
        if self.response not in observed or self.fit.response not in self.fit.tables:
            raise InputError(f"This fit of {self.fit.family.name} has no dated observations.")
        self.date = observed[self.response].dims[0]
        self.dates = observed.indexes[self.date]
        self._dated = [str(k) for k, v in observed.items() if v.dims[:1] == (self.date,)]

    @cached_property
    def call(self) -> Call:
        """What builds the model; an `InputError` says why nothing does."""
        if self._factory is not None:
            return Call(self._factory, (self.fit.returns.squeeze(axis="columns"),), {})
        if "factory_call" not in self.idata.children:
            raise InputError("it does not hold the arguments of a @bayesfin.refittable factory")
        call = Call.parse(self.idata["factory_call"]["json"].to_numpy().tobytes().decode())
        if self.spec["edited"]:
            return self._as_edited(call)
        if not call.complete and not self._is_built_by(call):
            raise InputError(
                "it was fitted by an earlier bayesfin, and today the same call builds another model"
            )
        return call

    @cached_property
    def obstacle(self) -> str | None:
        """Why the model can't be built again; None if it can."""
        try:
            _ = self.call
        except InputError as error:
            return str(error)
        return None

    @cached_property
    def offered_dates(self) -> pd.Index:
        """The dates of the returns that the factory was given, before lags or gaps took any."""
        if self.obstacle or self._factory is not None:
            return self.dates
        return self.dates.union(self.call.returns.dropna(how="all").index)

    @cached_property
    def model(self) -> pm.Model:
        """The model of all dates."""
        if self._model is not None:
            return self._model.root
        if self.obstacle:
            raise InputError(f"Its model is needed, and can't be built again: {self.obstacle}.")
        model = self.build()
        identified(self.idata, model)  # refuses other data
        return model

    def build(self, before: Any = None) -> pm.Model:
        """Build the model again, on the data before a date if one is given."""
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # said once already
            return self.call.build(before)

    def densities(
        self, fit: Fitted, first: int, last: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give draws by dates of two log densities given the past, from position `first` on.

        One is of the decimal simple returns. The other is of all that is observed on the date, up
        to a constant. They reach `last` at least, and further where that costs nothing.
        """
        abilities, alone = fit.family.abilities, len(self._dated) == 1
        if "log_likelihood" not in abilities or not (alone or "joint_log_likelihood" in abilities):
            terms = self._from_model(fit)
            own = abilities["log_likelihood"](fit, rng) if "log_likelihood" in abilities else None
            own, joint = terms[self.response] if own is None else own, sum(terms.values())
            offset = first
        else:
            offset = first if fit.family.filters else 0
            if not fit.family.filters:
                dates = self.dates[first:last]
                fit = replace(fit, tables={k: v.loc[dates] for k, v in fit.tables.items()})
            own = abilities["log_likelihood"](fit, rng)
            joint = own if alone else abilities["joint_log_likelihood"](fit, rng)
        own, joint = own[:, offset:], np.asarray(joint)[:, offset:]
        return own + self._log_jacobian[first : first + own.shape[1]], joint

    def own_densities(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Give `densities` for all dates under the fit's own draws, stored ones if they serve."""
        stored = group(self.idata, "log_likelihood", required=False)
        if self.response in stored and len(self._dated) == 1:
            values = stored[self.response].sel({self.date: self.dates}).to_numpy()
            own = values.reshape(self.fit.size, len(self.dates), -1).sum(axis=2)
            return own, own
        return self.densities(self.fit, 0, len(self.dates), rng)

    def log_terms(self, fit: Fitted, names: list[str]) -> dict[str, np.ndarray]:
        """Give the model's own log density of these variables, for each of these draws."""
        model, draws = self.model, {full_name(self.spec, k): v for k, v in fit.draws.items()}
        if fit is self.fit:  # what an enclosing model adds has no prefix
            posterior = group(self.idata, "posterior").items()
            draws = {k: v.values.reshape(fit.size, *v.shape[2:]) for k, v in posterior} | draws
        return log_densities(model, names, draws)

    def by_draw(self, arrays: dict[str, np.ndarray], dates: pd.Index | None = None) -> xr.Dataset:
        """Label pooled draws, and any `dates` after them, as the posterior is labelled."""
        posterior = group(self.idata, "posterior")
        coords = {dim: posterior.indexes[dim] for dim in ("chain", "draw")}
        coords |= {} if dates is None else {self.date: dates}
        shape = [len(labels) for labels in coords.values()]
        return xr.Dataset({k: (list(coords), v.reshape(shape)) for k, v in arrays.items()}, coords)

    @cached_property
    def _log_jacobian(self) -> np.ndarray:
        returns = self.fit.returns.loc[self.dates].to_numpy()
        return np.nansum(self.fit.convention.log_jacobian(returns) + 0 * returns, axis=1)

    def _from_model(self, fit: Fitted) -> dict[str, np.ndarray]:
        dims = self.model.named_vars_to_dims
        if latent := [v.name for v in self.model.free_RVs if self.date in dims.get(v.name, ())]:
            raise InputError(
                f"{fit.family.name} has a hidden {latent[0]!r} for each date; register a "
                "log_likelihood for it that integrates this out."
            )
        terms = self.log_terms(fit, self._dated)
        shape = fit.size, len(self.dates), -1
        return {name: terms[name].reshape(shape).sum(axis=2) for name in self._dated}

    def _as_edited(self, call: Call) -> Call:
        """Repeat `pm.do` with constants, the one edit that a fit remembers."""
        constants = group(self.idata, "constant_data", required=False)

        def factory(*args: Any, **kwargs: Any) -> pm.Model:
            model = call.factory(*args, **kwargs)
            fixed = {v: constants[v.name].to_numpy() for v in model.free_RVs if v.name in constants}
            return pm.do(model, fixed) if fixed else model

        edited = Call(factory, call.args, call.kwargs)
        if not self._is_built_by(edited):
            raise InputError("its model was edited after the factory built it")
        return edited

    def _is_built_by(self, call: Call) -> bool:
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            return specs_of(call.build())[0]["digest"] == self.spec["digest"]
