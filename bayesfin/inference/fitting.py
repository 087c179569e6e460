"""Sampling a model, judging the result, and trying once more where it is poor."""

import time
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bayesfin import limits
from bayesfin.errors import ConvergenceWarning, InputError, report
from bayesfin.inference import program
from bayesfin.inference.convergence import Verdict, judge
from bayesfin.inference.nuts import Sampler
from bayesfin.inference.pointwise import pointwise_log_likelihood
from bayesfin.inference.trace import labelled, update_spec, with_model
from bayesfin.labels import require_choice, require_count, seeded
from bayesfin.models.registry import full_name, specs_of
from bayesfin.progress import Progress

_CAREFUL_TARGET_ACCEPT = 0.95
_CAREFUL_TUNE = 1000
_MOST_DIMENSIONS_FOR_LOW_RANK = 200

type Run = Callable[..., xr.DataTree]


def fit(
    model: pm.Model,
    *,
    draws: int = 1000,
    chains: int = 4,
    random_seed: int | np.random.Generator | None = None,
    method: str | None = None,
    progress: bool = True,
    log_likelihood: bool = False,
    retry: bool = True,
    **settings: Any,
) -> xr.DataTree:
    """Sample a model with NUTS, and judge the result.

    A poor run is repeated once with more careful settings; if that is poor too, a
    `ConvergenceWarning` gives the cause and the remedy. Compiled code is kept on disk, so another
    model of the same structure compiles nothing. Ctrl-C raises, and never gives a short trace.

    Parameters
    ----------
    model : pymc.Model
        From a factory, or any other.
    draws, chains : int
        Draws kept from each chain, and the number of chains.
    random_seed : int or Generator, optional
    method : {"nuts"}, optional
    progress : bool
        Show progress, on standard error or in the notebook.
    log_likelihood : bool
        Add what `arviz.loo` and `arviz.compare` need: each date's log density of decimal simple
        returns given the past, which is comparable between any two models.
    retry : bool
        Whether to repeat a poor run.
    **settings
        For nutpie, such as `tune`, `target_accept`, `maxdepth`, `adaptation` and `cores`.

    Returns
    -------
    xarray.DataTree
        For ArviZ, `forecast` and `save`. `verdict` gives its diagnostics.

    Examples
    --------
    >>> idata = bf.fit(bf.models.mean_covariance(bf.datasets.industries()), random_seed=1)
    >>> idata.posterior["mu"].shape
    (4, 1000, 12)
    """
    if not isinstance(model, pm.BaseModel):
        raise InputError(f"fit takes a pymc.Model, not a {type(model).__name__}; call a factory.")
    require_count(draws, "draws", least=8, most=limits.DRAWS)
    require_count(chains, "chains", most=limits.CHAINS)
    if method is not None:
        require_choice(method, ["nuts"], "method")
    model, rng = model.root, seeded(random_seed)
    if not model.free_RVs:
        raise InputError("Every parameter is fixed, so there is nothing to sample; free one.")
    specs = specs_of(model)
    settings = _suited_settings(specs) | settings | {"draws": draws, "chains": chains}

    with Progress(progress) as shown:
        started = time.perf_counter()
        shown.stage("Compiling")
        run = _prepare(model, specs, draws * chains, shown)
        shown.stage("Sampling")
        idata = run(rng, **settings)
        verdict = judge(idata)
        if verdict.status != "good" and retry:
            shown.stage("Sampling again, more carefully")
            again = run(rng, **_careful(settings, verdict, idata))
            second = replace(judge(again), retried=True)
            if _rank(second) <= _rank(verdict):
                idata, verdict = again, second
        idata.posterior.attrs["sampling_time"] = time.perf_counter() - started
        idata = with_model(idata, model)
        update_spec(idata, method="nuts", verdict=asdict(verdict))
        if log_likelihood:
            shown.stage("Computing the log-likelihood")
            idata["log_likelihood"] = pointwise_log_likelihood(idata, model, rng)
    if verdict.status != "good":
        report(f"The fit is {verdict.status}: {'; '.join(verdict.problems)}.", ConvergenceWarning)
    return idata


def _suited_settings(specs: list[dict[str, Any]]) -> dict[str, Any]:
    """Take a factory's settings for its own model; for a larger one, assume less."""
    if len(specs) == 1 and not specs[0]["name"]:
        return dict(specs[0]["sampler"])
    accept = [spec["sampler"].get("target_accept", 0.8) for spec in specs]
    return {"tune": _CAREFUL_TUNE, "target_accept": max(accept, default=0.8)}


def _careful(settings: dict[str, Any], verdict: Verdict, first: xr.DataTree) -> dict[str, Any]:
    accept = settings.get("target_accept", 0.8)
    careful = settings | {"tune": max(2 * settings.get("tune", 400), _CAREFUL_TUNE)}
    careful["target_accept"] = max(_CAREFUL_TARGET_ACCEPT if verdict.divergences else 0.85, accept)
    if verdict.divergences and accept >= 0.9:
        careful["target_accept"] = max(0.99, accept)
    if first.sample_stats.attrs.get("dimensions", np.inf) <= _MOST_DIMENSIONS_FOR_LOW_RANK:
        careful.setdefault("adaptation", "low_rank")
    return careful


def _rank(verdict: Verdict) -> int:
    return ("good", "poor", "failed").index(verdict.status)


def _prepare(model: pm.Model, specs: list[dict[str, Any]], total: int, shown: Progress) -> Run:
    unstored = {full_name(spec, name) for spec in specs for name in spec["unstored"]}
    stored = [v for v in model.free_RVs + model.deterministics if v.name not in unstored]
    if not program.suits(model):
        return lambda rng, **settings: _sample_with_pymc(model, rng, **settings)
    sampler = Sampler(model, stored, total)

    def run(rng: np.random.Generator, **settings: Any) -> xr.DataTree:
        values, stats = sampler.run(seed=int(rng.integers(2**63)), progress=shown, **settings)
        stats.attrs["dimensions"] = sampler.start.size
        # ArviZ looks for tree depth hits under PyMC's name.
        stats["reached_max_treedepth"] = stats["maxdepth_reached"]
        posterior = labelled(model, values, "chain", "draw")
        return xr.DataTree.from_dict({"posterior": posterior, "sample_stats": stats})

    return run


def _sample_with_pymc(model: pm.Model, rng: np.random.Generator, **settings: Any) -> xr.DataTree:
    """Sample what nutpie alone can't, such as discrete variables."""
    settings.pop("adaptation", None)
    idata = pm.sample(
        model=model, random_seed=rng, quiet=True, compute_convergence_checks=False, **settings
    )
    posterior = idata.posterior.to_dataset()
    short = (posterior.sizes["chain"], posterior.sizes["draw"]) != (
        settings["chains"],
        settings["draws"],
    )
    if short or any(v.isel(draw=-1).isnull().any() for v in posterior.values()):
        raise KeyboardInterrupt  # PyMC answers Ctrl-C with a short trace
    return idata
