"""How a shock to one series of a vector autoregression spreads to the others."""

from collections.abc import Hashable, Iterable
from itertools import islice

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesfin import limits
from bayesfin.errors import InputError
from bayesfin.inference.updating import trusted
from bayesfin.labels import require_choice, require_count, require_names
from bayesfin.predictive.checks import number

SHOCKS = ("orthogonal", "generalised", "unit")


def impulse_responses(
    idata: xr.DataTree,
    horizon: int = 12,
    *,
    shocks: str = "orthogonal",
    order: Iterable[Hashable] | None = None,
    cumulative: bool = False,
    prob: float = 0.9,
    model: pm.Model | None = None,
    name: str | None = None,
    force: bool = False,
) -> pd.DataFrame:
    """Give each series' response to a shock to each, in its own unit, with a credible interval.

    Parameters
    ----------
    idata : DataTree
        A fit of `predictive_var`.
    horizon : int
        The last step; the shock comes at step 0.
    shocks : {"orthogonal", "generalised", "unit"}
        One standard deviation that leaves the series earlier in `order` unmoved at step 0
        (Cholesky); one standard deviation, with the moves in the others that usually come with it,
        which needs no order; or one unit of that series alone.
    order : list of names, optional
        For orthogonal shocks. The default is the returns, then the predictors.
    cumulative : bool
        Sum the responses up to each step.
    prob : float
        The mass of the equal-tailed interval.
    model, name, force
        As in `forecast`.

    Returns
    -------
    DataFrame
        `mean`, `lower` and `upper`, by shock, response and step.

    Examples
    --------
    >>> market = bf.datasets.factors()["Mkt-RF"][:"1993-06"]
    >>> model = bf.models.predictive_var(market, bf.datasets.predictors()["dividend_yield"])
    >>> table = bf.impulse_responses(bf.fit(model, method="exact"), 24)
    >>> table.loc["Mkt-RF", "dividend_yield"].shape
    (25, 3)
    """
    fit = trusted(idata, model, name, force)
    responses = fit.family.ability("impulse_responses")
    require_count(horizon, "horizon", least=0, most=limits.HORIZON)
    require_choice(shocks, SHOCKS, "shocks")
    if not 0 < number(prob, "prob") < 1:
        raise InputError(f"prob must be between 0 and 1, such as 0.9; got {prob!r}.")
    names = fit.labels["series"]
    impact, total, rows = _impact(fit.draws["cov"], names, shocks, order), 0.0, []
    for unit in islice(responses(fit), horizon + 1):
        total = impact @ unit + (total if cumulative else 0)
        ends = np.quantile(total, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        rows.append(np.stack([np.mean(total, axis=0), *ends], axis=-1))
    index = pd.MultiIndex(
        levels=[names, names, range(horizon + 1)],
        codes=np.indices((len(names), len(names), horizon + 1)).reshape(3, -1),
        names=["shock", "response", "step"],
    )
    return pd.DataFrame(np.stack(rows, axis=2).reshape(-1, 3), index, ["mean", "lower", "upper"])


def _impact(
    cov: np.ndarray, names: pd.Index, shocks: str, order: Iterable[Hashable] | None
) -> np.ndarray:
    """Give what each shock does at once, as draws by shocks by series."""
    if shocks != "orthogonal":
        if order is not None:
            raise InputError(f"order has no effect on {shocks} shocks; leave it out.")
        sd = np.sqrt(np.diagonal(cov, axis1=1, axis2=2))
        return np.eye(len(names)) if shocks == "unit" else cov / sd[..., None]
    ordered = names if order is None else pd.Index([order] if np.isscalar(order) else list(order))
    require_names(ordered, names, "order")
    there, back = names.get_indexer(ordered), ordered.get_indexer(names)
    return np.linalg.cholesky(cov[:, there][:, :, there]).mT[:, back][:, :, back]
