"""Fitting one model to each of many series."""

import os
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Executor
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesfin.display import Displayed, Summary
from bayesfin.errors import InputError
from bayesfin.inference.convergence import verdict
from bayesfin.inference.jobs import Log, check_executor, run_jobs
from bayesfin.inference.resuming import Fitter
from bayesfin.labels import listing, require_unique
from bayesfin.progress import Progress

_VERDICT_COLUMNS = {
    "status": "status",
    "r_hat": "R-hat",
    "ess_bulk": "bulk ESS",
    "divergences": "divergences",
}


class Fits(Displayed, dict[Hashable, xr.DataTree]):
    """A dict of fits by name. `failures` gives the cause for each name that has none."""

    failures: Mapping[Hashable, str]

    def __missing__(self, name: Hashable) -> xr.DataTree:
        cause = self.failures.get(name)
        raise KeyError(name if cause is None else f"{listing([name])} failed: {cause}")

    def verdicts(self) -> pd.DataFrame:
        """Give the convergence diagnostics, a row for each fit."""
        rows = [asdict(verdict(idata)) for idata in self.values()]
        table = pd.DataFrame(rows, pd.Index(list(self)), list(_VERDICT_COLUMNS))
        return table.rename(columns=_VERDICT_COLUMNS)

    def _summary(self) -> Summary:
        title = f"Fits of {len(self):,} of {len(self) + len(self.failures):,} series"
        failed = {"failed": listing(self.failures) or None}
        return Summary(title, failed, self.verdicts(), {"R-hat": ".3f"}, ",.0f")


def fit_many(
    factory: Callable[[Any], pm.Model],
    table: Any,
    executor: Executor | None = None,
    *,
    folder: str | os.PathLike[str] | None = None,
    random_seed: int | np.random.Generator | None = None,
    progress: bool = True,
    **options: Any,
) -> Fits:
    """Fit a model to each column of a table.

    A column that fails is named in a `FailureWarning` and in `failures`, and loses none of the
    others. If all fail, the first one's error is raised.

    Parameters
    ----------
    factory : callable
        From one column to a model. Bind its options with `functools.partial` or a lambda.
    table : DataFrame, array or dict
        A dict's values go to the factory as they are, so they may be tables too.
    executor : concurrent.futures.Executor or dask.distributed.Client, optional
        Each fit then takes one core. Without one, the fits take turns and their chains run in
        parallel.
    folder : str or Path, optional
        Save each fit there as it ends. A later run loads those of the same data, model, options and
        seed, and fits the rest.
    random_seed : int or Generator, optional
        A column's draws depend on this and on its name, not on the executor or the other columns.
    progress : bool
    **options
        For `fit`.

    Returns
    -------
    Fits
        A dict of fits, with `failures` and `verdicts()`.

    Examples
    --------
    >>> table = bf.datasets.industries()[["Enrgy", "Utils"]]
    >>> list(bf.fit_many(bf.models.mean_covariance, table, method="exact"))
    ['Enrgy', 'Utils']
    """
    if not callable(factory) or isinstance(factory, pm.BaseModel):
        raise InputError("fit_many takes a factory first, such as bayesfin.models.garch, uncalled.")
    series, executor = _by_name(table), check_executor(executor)
    fitter = Fitter.of(options, random_seed, folder, on_worker=executor is not None)
    fits, log = Fits(), Log("series")
    jobs = ((name, (str(name), data)) for name, data in series.items())
    with Progress(progress) as shown:
        shown.stage("Fitting")
        work = partial(_fit_one, factory, fitter)
        for name, outcome in run_jobs(work, jobs, len(series), executor, shown):
            log.add(name, outcome)
            if not outcome.failure:
                fits[name] = outcome.value
    fits.failures = log.close("and the rest are kept")
    return fits


def _fit_one(factory: Callable[[Any], pm.Model], fitter: Fitter, name: str, data: Any) -> Any:
    return fitter.fit(factory(data), name)


def _by_name(table: Any) -> Mapping[Hashable, Any]:
    """Split the table. Values are left to the factory, so that a bad column fails alone."""
    if isinstance(table, pd.Series) or (isinstance(table, np.ndarray) and table.ndim in (1, 2)):
        table = pd.DataFrame(table)
    if isinstance(table, pd.DataFrame):
        require_unique(table.columns, "table")
        table = dict(table.items())
    if not isinstance(table, Mapping) or not table:
        raise InputError("fit_many takes a DataFrame, an array or a dict with at least one series.")
    return table
