"""How much a posterior owes to its priors, by power scaling (Kallioinen et al. 2024)."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pandas as pd
import pymc as pm
import xarray as xr
from pytensor.graph.traversal import ancestors

from bayesfin.errors import InputError
from bayesfin.evaluation.sources import Source
from bayesfin.inference.trace import group
from bayesfin.labels import require_names, seeded
from bayesfin.models.registry import full_name

_MOST_VALUES = 300


def with_log_prior(idata: xr.DataTree, *, model: pm.Model | None = None) -> xr.DataTree:
    """Give a copy of a fit with the groups that `arviz.psense` and its plots need.

    `log_prior` has one term for each parameter. `log_likelihood` has all that is observed on each
    date. Latent paths are integrated out of both.

    Parameters
    ----------
    idata : DataTree
    model : pymc.Model, optional
        Needed only where the fit does not remember how its model was built.

    Returns
    -------
    xarray.DataTree

    Examples
    --------
    >>> model = bf.models.mean_covariance(bf.datasets.factors()["HML"])
    >>> list(bf.evaluation.with_log_prior(bf.fit(model, method="exact", draws=50)).log_prior)
    ['cov', 'mu']
    """
    source = Source(idata, model)
    if model is None and source.obstacle:
        raise InputError(f"The priors are unknown, as {source.obstacle}; pass model=.")
    whole, fit = source.model, source.fit
    needed = set(ancestors(whole[full_name(source.spec, p)] for p in source.spec["parameters"]))
    names = [variable.name for variable in whole.free_RVs if variable in needed]
    terms = source.log_terms(fit, names)
    copy = source.idata.copy()
    copy["log_prior"] = source.by_draw(
        {name: terms[name].reshape(fit.size, -1).sum(axis=1) for name in names}
    )
    joint = source.own_densities(seeded(0))[1]
    copy["log_likelihood"] = source.by_draw({source.response: joint}, source.dates)
    return copy


def prior_sensitivity(
    idata: xr.DataTree,
    var_names: str | Sequence[str] | None = None,
    *,
    model: pm.Model | None = None,
) -> pd.DataFrame:
    """Measure how far each parameter moves when the priors, or the data, count a little more.

    Parameters
    ----------
    idata : DataTree
    var_names : str or list of str, optional
        The default is the parameters that take a prior, but for those of over 300 values.
    model : pymc.Model, optional
        As in `with_log_prior`.

    Returns
    -------
    DataFrame
        ArviZ's `psense_summary`: by parameter, the sensitivity to the `prior` and to the
        `likelihood`, and a `diagnosis`. Over 0.05 counts as sensitive.

    Examples
    --------
    >>> model = bf.models.mean_covariance(bf.datasets.factors()["HML"])
    >>> table = bf.evaluation.prior_sensitivity(bf.fit(model, method="exact", draws=250), "mu")
    >>> bool(table["prior"].max() < 0.05)
    True
    """
    import arviz as az  # slow to import

    scaled = with_log_prior(idata, model=model)
    posterior = group(scaled, "posterior")
    if var_names is None:
        sizes = {name: posterior[name][0, 0].size for name in group(scaled, "log_prior")}
        var_names = [
            k for k, size in sizes.items() if size <= max(_MOST_VALUES, min(sizes.values()))
        ]
    names = [var_names] if isinstance(var_names, str) else list(var_names)
    require_names(pd.Index(names), pd.Index(list(posterior)), "var_names", complete=False)
    if "component" in posterior.dims:  # ArviZ's summary has a dimension of this name
        scaled["posterior"] = posterior.rename(component="mixture_component")
    with _arviz_quiet():
        return az.psense_summary(scaled, var_names=names)


@contextmanager
def _arviz_quiet() -> Iterator[None]:
    """Hold back a notice that repeats the `diagnosis`, and xarray's warnings to ArviZ."""
    logger = logging.getLogger("arviz_stats.psense")
    before, logger.disabled = logger.disabled, True
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            yield
    finally:
        logger.disabled = before
