"""Tables of regressors."""

from numbers import Real
from typing import Any

import pandas as pd
from pandas.api.types import is_list_like

from bayesfin import limits
from bayesfin.data.tables import as_table, refuse_cells, trim
from bayesfin.errors import InputError
from bayesfin.labels import listing, require_names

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


def new_rows(X: Any, names: pd.Index) -> pd.DataFrame:
    """Check regressors to predict at, and put them in the order of the fit's `names`.

    A dict of numbers, or a Series by name, is one row.
    """
    if X is None:
        raise InputError(f"Pass X, with a value of {listing(names)} for each row to predict.")
    if isinstance(X, pd.Series) and X.index.dtype.kind == "O" and X.index.isin(names).all():
        X = X.to_dict()
    if isinstance(X, dict) and not any(map(is_list_like, X.values())):
        X = pd.DataFrame([X])
    table = as_table([X] if isinstance(X, Real) else X, "X", most_columns=limits.REGRESSORS)
    if len(names) == 1 and table.columns.tolist() in (["X"], [0]):
        table.columns = names
    require_names(table.columns, names, "X")
    refuse_cells(table.isna(), "X", "has no value", "give one, or drop the row")
    return table[names]
