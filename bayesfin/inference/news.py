"""What later returns mean for a fit that does not filter them: only that time has passed."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesfin.data.dates import on_dates_of
from bayesfin.data.tables import as_table, has_dates
from bayesfin.errors import InputError
from bayesfin.inference.trace import as_fitted
from bayesfin.labels import when
from bayesfin.models.arguments import rows_of

type Options = Mapping[Hashable, dict[str, Any]]


def only_to_filters(fits: Mapping[Hashable, xr.DataTree], options: Options) -> Options:
    """Take `new_data` out of the options for `forecast` of each fit that has no use for it.

    If none has, it stays, so that `forecast` refuses it.
    """
    passed_by = {
        key: own | {"new_data": None, "risk_free": None, "exog": after(own["exog"], news)}
        for key, own in options.items()
        if (news := own.get("new_data")) is not None
        and not as_fitted(fits[key], own.get("model"), own.get("name")).family.filters
    }
    return options if len(passed_by) == len(fits) else {**options, **passed_by}


def is_by_date(exog: Any) -> bool:
    """Tell regressors for each date from values that hold for any."""
    return isinstance(exog, pd.Series | pd.DataFrame) and has_dates(rows_of(exog))


def after(exog: Any, seen: Any) -> Any:
    """Drop the regressors of the dates that have passed, however they are stamped."""
    if not is_by_date(exog) or not len(seen):
        return exog
    rows, seen = rows_of(exog), as_table(seen, "new_data")
    ranks = pd.DataFrame(np.arange(len(rows)), rows.index)
    last = on_dates_of(seen, ranks, ("returns", "exog")).iloc[-1, 0]
    if np.isnan(last):
        raise InputError(f"exog has no row for {when(seen.index[-1])}; give one for each date.")
    return exog.iloc[rows.to_numpy()[int(last) + 1 :]]
