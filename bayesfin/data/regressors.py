"""Tables of regressors."""

from typing import Any

import pandas as pd

from bayesfin import limits
from bayesfin.data.tables import as_table, trim
from bayesfin.errors import InputError

CONSTANT = "intercept"


def check_regressors(X: Any, what: str) -> pd.DataFrame:
    """Check regressors, which may be in any unit."""
    table = trim(as_table(X, what, most_columns=limits.REGRESSORS), what)
    if CONSTANT in table:
        raise InputError(f"{what} has a column {CONSTANT!r}; the model adds its own, so drop it.")
    return table


def with_constant(X: pd.DataFrame) -> pd.DataFrame:
    """Put a column of ones first."""
    return pd.concat([pd.Series(1.0, X.index, name=CONSTANT), X], axis=1)
