"""What a fit of `bma` says about which regressors belong."""

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesfin.errors import InputError
from bayesfin.inference.updating import trusted
from bayesfin.labels import require_count
from bayesfin.models.bma.space import Space
from bayesfin.models.fitted import Fitted


def inclusion(
    idata: xr.DataTree, *, model: pm.Model | None = None, name: str | None = None
) -> pd.Series:
    """Give each regressor's posterior probability of being in the model.

    It is exact for an unedited model of up to 25 regressors, and otherwise the share of draws.

    Parameters
    ----------
    idata : DataTree
        A fit of `bma`.
    model, name
        As in `forecast`.

    Returns
    -------
    Series
        In the order of the regressors.

    Examples
    --------
    >>> model = bf.models.bma(bf.datasets.industries()["Enrgy"], bf.datasets.factors())
    >>> bf.inclusion(bf.fit(model)).idxmax()
    'Mkt-RF'
    """
    fit, space = _space(idata, model, name)
    chances = space.inclusion() if space and space.enumerable else fit.draws["inclusion"].mean(0)
    return pd.Series(chances, fit.tables["X"].columns, name="inclusion")


def top_subsets(
    idata: xr.DataTree, count: int = 10, *, model: pm.Model | None = None, name: str | None = None
) -> pd.DataFrame:
    """Give the likeliest subsets of regressors, best first.

    Probabilities are exact for up to 25 regressors. With more, the subsets are the best of those
    drawn; their ratios are exact and their level is estimated. An edited model gives the shares
    of its draws.

    Parameters
    ----------
    idata : DataTree
        A fit of `bma`.
    count : int
    model, name
        As in `forecast`.

    Returns
    -------
    DataFrame
        By rank: `regressors` (a tuple), `probability` and, for an unedited model,
        `log_bayes_factor` against the intercept alone.

    Examples
    --------
    >>> model = bf.models.bma(bf.datasets.industries()["Enrgy"], bf.datasets.factors())
    >>> "HML" in bf.top_subsets(bf.fit(model)).loc[1, "regressors"]
    True
    """
    require_count(count, "count")
    fit, space = _space(idata, model, name)
    if space and space.enumerable:
        subsets, chances = space.best(count)
    else:
        subsets, chances = _among_draws(fit.draws["inclusion"].astype(bool), space)
    order, names = np.argsort(-chances, kind="stable")[:count], fit.tables["X"].columns
    table = pd.DataFrame(
        {
            "regressors": [tuple(names[row]) for row in subsets[order]],
            "probability": chances[order],
        },
        index=pd.RangeIndex(1, len(order) + 1, name="rank"),
    )
    return (
        table.assign(log_bayes_factor=space.log_bayes_factors(subsets[order])) if space else table
    )


def _space(
    idata: xr.DataTree, model: pm.Model | None, name: str | None
) -> tuple[Fitted, Space | None]:
    fit = trusted(idata, model, name, force=False)
    space = fit.family.ability("subsets")(fit)
    if "beta" in fit.constants:
        raise InputError("beta is fixed, so the data say nothing about inclusion; free it.")
    return fit, None if fit.edited or fit.options["own_priors"] else space


def _among_draws(drawn: np.ndarray, space: Space | None) -> tuple[np.ndarray, np.ndarray]:
    subsets, which, visits = np.unique(drawn, axis=0, return_inverse=True, return_counts=True)
    early, late = np.array_split(which.ravel(), 2)
    recaptured = np.isin(late, early).mean()
    if space is None or not recaptured:
        return subsets, visits / len(drawn)
    # The share of later draws among the earlier subsets is their mass (George and McCulloch 1997).
    logs = space.log_bayes_factors(subsets) + space.log_priors(subsets)
    weights = np.exp(logs - logs.max())
    return subsets, weights * min(recaptured / weights[np.unique(early)].sum(), 1 / weights.sum())
