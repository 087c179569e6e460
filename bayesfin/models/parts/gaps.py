"""Tables of returns whose assets have histories of their own."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesfin.data.dates import span
from bayesfin.data.returns import Returns
from bayesfin.errors import InputError
from bayesfin.kernels.gaps import Complete, HiddenCovariance
from bayesfin.labels import listing
from bayesfin.priors.conjugate import NormalInverseWishart

MOST_ASSETS_FOR_NUTS = 100
_LEAST_DATES = 3
_STEPS = 30


def require_histories(checked: Returns, weights: np.ndarray, model: str) -> None:
    """Refuse an asset with too few dates of its own, and a pair with none in common."""
    table, weighted = checked.table, weights[0] < 1
    # An asset that has stopped trading is not held, so its dates may all have faded.
    dates = table.count().where(table.columns.isin(checked.trading.ended), weights @ table.notna())
    if len(short := dates[dates < _LEAST_DATES]):
        after, remedy = (" after weighting", "raise half_life") if weighted else ("", "add dates")
        raise InputError(
            f"{model} needs at least {_LEAST_DATES} dates with data{after}, and got "
            f"{short.min():.3g} for {listing(short.index)}; {remedy}, or drop the asset."
        )
    require_overlap(table)


def require_overlap(table: pd.DataFrame) -> None:
    """Refuse two assets that never have a return on the same date."""
    present = table.notna()
    ragged = present.loc[:, present.sum() <= len(table) - present.sum().min()]
    marks = ragged.to_numpy(dtype="float32")
    if len(apart := np.argwhere(np.triu(marks.T @ marks == 0))):
        first, second = (
            f"{listing([name])} ({span(table[name].dropna().index)})"
            for name in ragged.columns[apart[0]]
        )
        more = f", nor have {len(apart) - 1:,} more pairs" if len(apart) > 1 else ""
        raise InputError(
            f"{first} and {second} have no date in common{more}, so nothing shows how they move "
            "together; drop one, or keep only the dates of one."
        )


def quickest_method(table: pd.DataFrame) -> str:
    """Give the default of `fit`. With gaps, each gradient of NUTS would read every date."""
    large = table.shape[1] > MOST_ASSETS_FOR_NUTS
    return "exact" if large or table.isna().any(axis=None) else "nuts"


def rough_posterior(
    prior: NormalInverseWishart, Y: np.ndarray, weights: np.ndarray
) -> NormalInverseWishart:
    """Give the posterior or, for data with gaps, a rough one by expectation-maximisation."""
    missing, ones = np.isnan(Y) * 1.0, np.ones((len(Y), 1))
    if not missing.any():
        return prior.update(ones, Y, weights)
    mean, precision = np.nanmean(Y, axis=0), np.diag(1 / np.nanvar(Y, axis=0))
    # Only the geometry of NUTS gains from more steps.
    for _ in range(_STEPS if Y.shape[1] <= MOST_ASSETS_FOR_NUTS else 1):
        filled = mean + Complete.function(precision, np.nan_to_num(Y - mean), missing)[2]
        guide = prior.update(ones, filled, weights)
        scale = guide.scale + HiddenCovariance.function(precision, missing, weights)
        mean, precision = guide.mean[0], np.linalg.inv(scale / guide.df)
    return replace(guide, scale=(scale + scale.T) / 2)
