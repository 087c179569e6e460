"""Sampling a model, judging the result, and trying once more where it is poor."""

import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph import Variable

from bayesfin import limits
from bayesfin.errors import ConvergenceWarning, InputError, report
from bayesfin.inference import exact, laplace, program
from bayesfin.inference.convergence import Verdict, judge
from bayesfin.inference.nuts import Sampler
from bayesfin.inference.pointwise import pointwise_log_likelihood, require_unweighted
from bayesfin.inference.relabelling import sorted_states, symmetry, unordered
from bayesfin.inference.retrying import CAREFUL_TUNE, MOST_DIMENSIONS_FOR_LOW_RANK, better_of_two
from bayesfin.inference.separation import report_indistinct_regimes
from bayesfin.inference.trace import labelled, update_spec, with_model
from bayesfin.labels import listing, require_choice, require_count, seeded
from bayesfin.models.parts.gaps import MOST_ASSETS_FOR_NUTS
from bayesfin.models.registry import full_name, specs_of
from bayesfin.progress import Progress

_DRAWS = 1000

type Run = Callable[..., xr.DataTree]


def fit(
    model: pm.Model,
    *,
    draws: int | None = None,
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
        Draws kept from each chain, and the number of chains. The default is 1000 draws; exact
        draws are cut to 40 million numbers in all, which matters from about 100 assets.
    random_seed : int or Generator, optional
    method : {"nuts", "exact", "laplace"}, optional
        "exact" draws from the closed-form posterior of an unedited model that has one, or by
        Gibbs sampling where there are gaps or views. "laplace" is the normal approximation at the
        mode, for any continuous model, corrected by importance resampling; its verdict says when
        it is poor. The default is "nuts", unless the model's card says otherwise and no `settings`
        are given.
    progress : bool
        Show progress, on standard error or in the notebook.
    log_likelihood : bool
        Add what `arviz.loo` and `arviz.compare` need: each date's log density of decimal simple
        returns given the past, which is comparable between any two models.
    retry : bool
        Whether to repeat a poor run, and a failed Gibbs run of up to 100 assets by NUTS.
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
    if draws is not None:
        require_count(draws, "draws", least=8, most=limits.DRAWS)
    require_count(chains, "chains", most=limits.CHAINS)
    if method is not None:
        require_choice(method, ["nuts", "exact", "laplace"], "method")
    model, rng = model.root, seeded(random_seed)
    if not model.free_RVs:
        raise InputError("Every parameter is fixed, so there is nothing to sample; free one.")
    specs = specs_of(model)
    method = method or ("nuts" if settings or exact.obstacle(specs) else specs[0]["method"])
    if settings and method != "nuts":
        raise InputError(
            f'{listing(settings)} has no effect with method="{method}"; leave it out, or pass '
            'method="nuts".'
        )
    if log_likelihood:
        require_unweighted(specs)
    unstored = {full_name(spec, name) for spec in specs for name in spec["unstored"]}
    stored = [v for v in model.free_RVs + model.deterministics if v.name not in unstored]

    with Progress(progress) as shown:
        started = time.perf_counter()
        if method == "exact":
            shown.stage("Drawing")
            draws = draws or exact.affordable_draws(model, stored, chains, _DRAWS)
            idata, verdict = exact.draw_exactly(model, specs, stored, (chains, draws), rng)
            if retry and verdict.status == "failed" and _suits_nuts_too(specs[0]):
                method = "nuts"
        if method == "laplace":
            shape = chains, draws or _DRAWS
            idata, verdict = laplace.approximate(model, stored, shape, rng, shown)
            idata = with_model(idata, model, specs)
        elif method == "nuts":
            settings |= {"draws": draws or _DRAWS, "chains": chains}
            idata, verdict = _nuts(model, stored, specs, settings, retry, rng, shown)
            idata = with_model(idata, model, specs)
        idata.posterior.attrs["sampling_time"] = time.perf_counter() - started
        update_spec(idata, method=method, verdict=asdict(verdict))
        if log_likelihood:
            shown.stage("Computing the log-likelihood")
            idata["log_likelihood"] = pointwise_log_likelihood(idata, model, rng)
    report_indistinct_regimes(idata)
    if verdict.status != "good":
        report(f"The fit is {verdict.status}: {'; '.join(verdict.problems)}.", ConvergenceWarning)
    return idata


def _suits_nuts_too(spec: dict[str, Any]) -> bool:
    """Tell whether NUTS may take over from a Gibbs run, which views far from the data can stall."""
    return bool(spec["options"].get("gibbs")) and len(spec["assets"]) <= MOST_ASSETS_FOR_NUTS


def _nuts(
    model: pm.Model,
    stored: list[Variable],
    specs: list[dict[str, Any]],
    asked: dict[str, Any],
    retry: bool,
    rng: np.random.Generator,
    shown: Progress,
) -> tuple[xr.DataTree, Verdict]:
    shown.stage("Compiling")
    run, size = _prepare(model, stored, symmetry(specs), asked["draws"] * asked["chains"], shown)
    settings = _suited_settings(specs, size) | asked
    shown.stage("Sampling")
    idata = run(rng, **settings)
    verdict = judge(idata)
    if verdict.status != "good" and retry:
        shown.stage("Sampling again, more carefully")
        return better_of_two(partial(run, rng), settings, size, idata, verdict)
    return idata, verdict


def _suited_settings(specs: list[dict[str, Any]], dimensions: float) -> dict[str, Any]:
    """Take a factory's settings for its own model; for a larger one, assume less."""
    if len(specs) == 1 and not specs[0]["name"]:
        suited = dict(specs[0]["sampler"])
        if dimensions > MOST_DIMENSIONS_FOR_LOW_RANK and suited.get("adaptation") == "low_rank":
            del suited["adaptation"]
            suited.pop("mass_matrix_eigval_cutoff", None)
        return suited
    accept = [spec["sampler"].get("target_accept", 0.8) for spec in specs]
    return {"tune": CAREFUL_TUNE, "target_accept": max(accept, default=0.8)}


def _prepare(
    model: pm.Model,
    stored: list[Variable],
    states: Mapping[str, str] | None,
    total: int,
    shown: Progress,
) -> tuple[Run, float]:
    """Give what runs the sampler, and the number of dimensions that it moves in."""
    if not program.suits(model):
        return lambda rng, **settings: _sample_with_pymc(model, rng, **settings), np.inf
    sampled = unordered(model) if states else model
    sampler = Sampler(sampled, [sampled[variable.name] for variable in stored], total)

    def run(rng: np.random.Generator, **settings: Any) -> xr.DataTree:
        values, stats = sampler.run(seed=int(rng.integers(2**63)), progress=shown, **settings)
        # ArviZ looks for tree depth hits under PyMC's name.
        stats["reached_max_treedepth"] = stats["maxdepth_reached"]
        posterior = labelled(model, values, "chain", "draw")
        posterior = sorted_states(posterior, **states) if states else posterior
        return xr.DataTree.from_dict({"posterior": posterior, "sample_stats": stats})

    return run, sampler.start.size


def _sample_with_pymc(model: pm.Model, rng: np.random.Generator, **settings: Any) -> xr.DataTree:
    """Sample what nutpie alone can't, such as discrete variables."""
    settings.pop("adaptation", None)
    if not model.continuous_value_vars:  # NUTS takes no part, and PyMC would refuse its setting
        settings.pop("target_accept", None)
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
