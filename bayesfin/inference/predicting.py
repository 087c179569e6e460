"""Predicting a response at new regressors, in the response's own unit."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesfin.display import Displayed, Summary
from bayesfin.errors import InputError
from bayesfin.inference.updating import trusted
from bayesfin.labels import seeded


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Displayed):
    """The predictive distribution of a response at each row of new regressors.

    Attributes
    ----------
    mean, sd : Series, or DataFrame for several responses
        Moments given the parameters, pooled over the posterior. For `logistic`, the mean is the
        probability.
    draws : xarray.DataArray (draw, row[, asset])
        One outcome for each posterior draw.
    expected : xarray.DataArray (draw, row[, asset])
        The expected outcome given each posterior draw.
    """

    mean: Any
    sd: Any
    draws: xr.DataArray
    expected: xr.DataArray

    def interval(self, prob: float = 0.9, *, expected: bool = False) -> pd.DataFrame:
        """Give the `lower` and `upper` ends of an equal-tailed interval.

        Parameters
        ----------
        prob : float
        expected : bool
            Give the interval of the expected outcome, such as a probability, without the noise.

        Examples
        --------
        >>> idata = bf.fit(bf.models.poisson([3, 5, 4]), method="exact")
        >>> list(bf.predict(idata).interval(0.95))
        ['lower', 'upper']
        """
        if not isinstance(prob, float) or not 0 < prob < 1:
            raise InputError(f"prob must be between 0 and 1, such as 0.9; got {prob!r}.")
        values = self.expected if expected else self.draws
        ends = values.quantile([(1 - prob) / 2, (1 + prob) / 2], "draw", method="inverted_cdf")
        return pd.DataFrame({"lower": ends[0].to_series(), "upper": ends[1].to_series()})

    def _summary(self) -> Summary:
        table = self.interval()
        table.insert(0, "mean", np.ravel(self.mean))
        table.insert(1, "sd", np.ravel(self.sd))
        return Summary("Prediction, with 90% intervals", {}, table)


def predict(
    idata: xr.DataTree,
    X: Any = None,
    *,
    groups: Any = None,
    model: pm.Model | None = None,
    name: str | None = None,
    force: bool = False,
    random_seed: int | np.random.Generator | None = None,
) -> Prediction:
    """Predict the response at new regressors, in its own unit and net of any risk-free rate.

    Parameters
    ----------
    idata : DataTree
    X : DataFrame, Series, dict or array
        Regressors by name; a dict of numbers is one row. For `binomial` it is the trials, and for
        `poisson` the exposure, 1 by default.
    groups : label or Series, optional
        The group of all rows or of each, where the regression had `groups=`.
    model, name, force, random_seed
        As in `forecast`.

    Returns
    -------
    Prediction

    Examples
    --------
    >>> energy, market = bf.datasets.industries()["Enrgy"], bf.datasets.factors()["Mkt-RF"]
    >>> idata = bf.fit(bf.models.regression(energy, market), method="exact")
    >>> bf.predict(idata, {"Mkt-RF": -0.1}).mean.round(2).item()
    -0.08
    """
    fit = trusted(idata, model, name, force)
    ability, options = fit.family.ability("predict"), {} if groups is None else {"groups": groups}
    if options and "groups" not in inspect.signature(ability).parameters:
        raise InputError(f"groups has no effect on {fit.family.name}; leave it out.")
    outcomes = ability(fit, X, seeded(random_seed), **options)
    coords = {"row": outcomes.rows.rename("row")}
    if outcomes.mean.ndim == 3:
        coords["asset"] = fit.assets.rename("asset")
    expected, draws = (
        xr.DataArray(values, coords, ("draw", *coords))
        for values in (outcomes.mean, outcomes.draws)
    )
    variance = expected.var("draw") + np.mean(outcomes.variance, axis=0)
    mean, sd = (
        x.to_pandas().set_axis(outcomes.rows) for x in (expected.mean("draw"), variance**0.5)
    )
    return Prediction(mean, sd, draws, expected)
