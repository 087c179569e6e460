"""What a factor model says that its factors did on each past date."""

import pandas as pd
import pymc as pm
import xarray as xr

from bayesfin.inference.updating import trusted
from bayesfin.labels import require_choice


def factor_scores(
    idata: xr.DataTree,
    method: str = "bartlett",
    *,
    model: pm.Model | None = None,
    name: str | None = None,
    force: bool = False,
) -> pd.DataFrame:
    """Estimate each date's factors from that date's returns, at the posterior mean.

    Parameters
    ----------
    idata : DataTree
        A fit of `factor_model` or `cross_section`.
    method : {"bartlett", "regression"}
        Weighted least squares, which is unbiased, and NaN where the date's assets say nothing about
        a factor; or the conditional mean, which shrinks to the factors' own mean.
    model, name, force
        As in `forecast`.

    Returns
    -------
    DataFrame
        Dates by factors. Latent factors have unit variance; others are in their own unit.

    Examples
    --------
    >>> model = bf.models.factor_model(bf.datasets.industries()[-60:], n_factors=1)
    >>> bf.factor_scores(bf.fit(model, draws=250, random_seed=1)).shape
    (60, 1)
    """
    require_choice(method, ("bartlett", "regression"), "method")
    fit = trusted(idata, model, name, force)
    return fit.family.ability("factor_scores")(fit, method == "regression")
