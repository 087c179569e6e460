"""Fitting one of many models: its own seed, one core on a worker, or the fit that was saved."""

import hashlib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from inspect import signature
from pathlib import Path
from typing import Any, Self

import numpy as np
import pymc as pm
import xarray as xr

from bayesfin.errors import ConvergenceWarning, InputError, report
from bayesfin.inference import exact
from bayesfin.inference.convergence import verdict
from bayesfin.inference.fitting import fit
from bayesfin.inference.storage import load, save
from bayesfin.kernels.graphs import fingerprint
from bayesfin.labels import seeded
from bayesfin.models.registry import specs_of

_LONGEST_NAME = 40
_NOT_FOR_NUTPIE = set(signature(fit).parameters)
# Spread over four chains. Their noise adds 0.5% to the posterior variance of a mean, and none
# where the forecast's moments have a closed form.
_QUICK_EXACT_DRAWS = 50


@dataclass(frozen=True)
class Fitter:
    """How each model of a run is fitted.

    A job's random numbers follow from the run's seed and the job's name alone, so neither the
    executor nor the other jobs can change them. `quick` prefers a few hundred exact draws.
    """

    options: Mapping[str, Any]
    entropy: int
    seeded: bool
    folder: Path | None
    on_worker: bool
    quick: bool

    @classmethod
    def of(
        cls,
        options: Mapping[str, Any],
        random_seed: Any,
        folder: str | os.PathLike[str] | None = None,
        *,
        on_worker: bool = False,
        quick: bool = False,
    ) -> Self:
        """Check the arguments of a run."""
        path = None if folder is None else Path(folder).expanduser().resolve()
        if path is not None:
            if path.exists() and not path.is_dir():
                raise InputError(f"folder={str(folder)!r} is a file; name a folder.")
            path.mkdir(parents=True, exist_ok=True)
        entropy = int(seeded(random_seed).integers(2**63))
        return cls(options, entropy, random_seed is not None, path, on_worker, quick)

    def generator(self, name: str, purpose: str) -> np.random.Generator:
        """Give the random numbers for one purpose of one job."""
        return np.random.default_rng([self.entropy, int(_hash(name, purpose), 16)])

    def fit(self, model: pm.Model, name: str) -> xr.DataTree:
        """Fit a model, or load the fit that an earlier run saved of the very same job."""
        if not isinstance(model, pm.BaseModel):
            raise InputError(
                f"The model function must give a pymc.Model, not {type(model).__name__}."
            )
        options = self._options_for(model)
        path = self._path(model, name, options)
        if path and path.exists():
            with suppress(InputError):  # a damaged file is fitted again
                return _judged_again(load(path))
        if self.on_worker and options["method"] == "nuts":
            options = {"cores": 1} | options
        idata = fit(model, random_seed=self.generator(name, "fit"), progress=False, **options)
        if path:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                save(idata, path)
            except (InputError, OSError) as error:
                report(f"The fit could not be saved, so a later run will repeat it: {error}")
        return idata

    def _options_for(self, model: pm.Model) -> dict[str, Any]:
        options, specs = dict(self.options), specs_of(model.root)
        if not options.get("method"):
            quick = self.quick and set(options) <= _NOT_FOR_NUTPIE
            possible = not exact.obstacle(specs)
            options["method"] = ("exact" if quick else specs[0]["method"]) if possible else "nuts"
        independent = options["method"] == "exact" and not any(spec["chained"] for spec in specs)
        if self.quick and independent and options.get("draws") is None:
            stored, chains = model.free_RVs + model.deterministics, options.get("chains", 4)
            options["draws"] = exact.affordable_draws(model, stored, chains, _QUICK_EXACT_DRAWS)
        return options

    def _path(self, model: pm.Model, name: str, options: Mapping[str, Any]) -> Path | None:
        if self.folder is None:
            return None
        if (identity := _identity(model.root)) is None:
            report(
                "The model has an Op whose code can't be compared with that of a saved fit, so it "
                "is neither saved nor resumed."
            )
            return None
        settings = sorted(item for item in options.items() if item[0] != "cores")
        key = _hash(identity, name, settings, self.seeded and self.entropy, _version())
        return self.folder / f"{re.sub(r'[^A-Za-z0-9-]+', '_', name)[:_LONGEST_NAME]}.{key}.nc"


def _identity(model: pm.Model) -> str | None:
    """Hash all that a fit depends on: each density with its data, what is stored, the labels."""
    graphs = model.logp(sum=False) + model.replace_rvs_by_values(model.deterministics)
    mark = fingerprint(graphs + model.data_vars, {v: v.name for v in model.value_vars}, values=True)
    digests, opaque = [mark.digest], list(mark.opaque)
    for op in opaque:  # a scan, say, whose inner graph tells what it does
        if not hasattr(op, "fgraph"):
            return None
        inner = fingerprint(op.fgraph.outputs, {v: str(i) for i, v in enumerate(op.fgraph.inputs)})
        digests += [inner.digest, repr(getattr(op, "info", None))]
        opaque += inner.opaque
    labels = {dim: x for dim, x in model.coords.items() if "bayesfin_" not in dim}
    specs = specs_of(model)
    starts = [np.asarray(x).tolist() for x in model.rvs_to_initial_values.values()]
    return _hash(digests, labels, specs, list(model.named_vars), model.named_vars_to_dims, starts)


def _judged_again(idata: xr.DataTree) -> xr.DataTree:
    if (judged := verdict(idata)).status != "good":
        report(f"The fit is {judged.status}: {'; '.join(judged.problems)}.", ConvergenceWarning)
    return idata


def _hash(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@cache
def _version() -> str:
    return version("bayesfin")
