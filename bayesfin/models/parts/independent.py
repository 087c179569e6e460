"""What models of one series of independent returns share."""

import numpy as np
import pandas as pd

from bayesfin.data.returns import Returns
from bayesfin.data.stale import MOST_ZERO_SHARE
from bayesfin.data.tables import require_dates
from bayesfin.errors import InputError
from bayesfin.labels import when
from bayesfin.models.parts.series import LEAST_DATES, rounding_tick, without_zeros

# A density with a free peak collapses onto a value that repeats much more often than this.
_MOST_TIED_SHARE = 0.25


def independent_returns(checked: Returns, model: str) -> pd.Series:
    """Give the only series, without its gaps and any excess of zeros not from rounding."""
    most = _MOST_TIED_SHARE if rounding_tick(checked) else MOST_ZERO_SHARE
    y = without_zeros(checked, most)[0].single(model).dropna()
    require_dates(len(y), LEAST_DATES, model)
    ties = y[y == y.mode().iloc[0]]
    if len(ties) > _MOST_TIED_SHARE * len(y):
        raise InputError(
            f"{len(ties)} of {len(y)} returns are exactly {ties.iloc[0]:g}, the first on "
            f"{when(ties.index[0])}, and {model} is for continuous returns; set stale ones to NaN, "
            "or use longer periods."
        )
    return y


def quartile_range(y: pd.Series) -> float:
    """Give a measure of spread that no crash moves."""
    return float(np.diff(y.quantile([0.25, 0.75])).item())
