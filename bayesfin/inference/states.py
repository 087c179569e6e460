"""What a fit says about each past date."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesfin.errors import InputError
from bayesfin.inference.updating import trusted, with_new_data
from bayesfin.labels import require_choice, seeded
from bayesfin.models.fitted import Fitted

KINDS = ("predicted", "filtered", "smoothed")
_MOST_DRAWS = 1000
_LEAST_DRAWS = 100
_MOST_NUMBERS = 20_000_000


def volatility(
    idata: xr.DataTree,
    kind: str = "smoothed",
    *,
    prob: float = 0.9,
    annualised: bool = False,
    new_data: Any = None,
    exog: Any = None,
    risk_free: pd.Series | None = None,
    model: pm.Model | None = None,
    name: str | None = None,
    force: bool = False,
    random_seed: int | np.random.Generator | None = None,
) -> pd.DataFrame:
    """Give the standard deviation of each date's return, in decimals, with a credible interval.

    Parameters
    ----------
    idata : DataTree
    kind : {"smoothed", "filtered", "predicted"}
        Given all returns, those up to the date, or those before it. They are the same for a GARCH.
        The parameters always come from the whole fit.
    prob : float
        The mass of the equal-tailed interval.
    annualised : bool
        Scale by the root of the periods in a year.
    new_data, exog, risk_free, model, name, force, random_seed
        As in `forecast`.

    Returns
    -------
    DataFrame
        Dates by `mean`, `lower` and `upper`; for several assets, by asset first.

    Examples
    --------
    >>> idata = bf.fit(bf.models.garch(bf.datasets.sp500()), random_seed=1)
    >>> bf.volatility(idata, annualised=True)["mean"].idxmax().year
    2008
    """
    fit = with_new_data(trusted(idata, model, name, force), new_data, exog, risk_free)
    scale = fit.convention.per_year("Annualised volatility") ** 0.5 if annualised else 1
    draws = state_draws(fit, "volatility", kind, prob, random_seed) * (scale / fit.convention.scale)
    return summarise(draws, prob, fit.returns.index, fit.assets)


def state_draws(fit: Fitted, ability: str, kind: str, prob: float, random_seed: Any) -> np.ndarray:
    """Give draws by dates (by whatever else) of a state, from as many draws as fit with ease."""
    compute = fit.family.ability(ability)
    require_choice(kind, KINDS, "kind")
    if not isinstance(prob, float) or not 0 < prob < 1:
        raise InputError(f"prob must be between 0 and 1, such as 0.9; got {prob!r}.")
    most = np.clip(_MOST_NUMBERS // fit.returns.size, _LEAST_DRAWS, _MOST_DRAWS)
    return compute(fit.thinned(int(most)), kind, seeded(random_seed))


def summarise(draws: np.ndarray, prob: float, dates: pd.Index, labels: pd.Index) -> pd.DataFrame:
    """Reduce draws by dates, or by dates by `labels`, to a mean and an interval."""
    ends = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    values = np.stack([draws.mean(axis=0), *ends], axis=-1).reshape(len(dates), -1)
    columns = pd.Index(["mean", "lower", "upper"])
    if draws.ndim == 3:
        columns = pd.MultiIndex.from_product([labels, columns])
    return pd.DataFrame(values, dates, columns)
