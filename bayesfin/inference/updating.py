"""Getting a fit ready for use: refusing a failed one, and adding data that came after it."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesfin.data.dates import frequency, on_dates_of
from bayesfin.data.returns import check_returns
from bayesfin.data.tables import as_table, has_dates, refuse_cells
from bayesfin.errors import ConvergenceError, InputError
from bayesfin.inference.convergence import verdict
from bayesfin.inference.trace import as_fitted
from bayesfin.labels import require_names, when
from bayesfin.models.fitted import Fitted

# The tables that `exog=` continues.
REGRESSOR_TABLES = ("X", "exog", "variance_exog")
# Those that it continues on the dates of new data only, because the model forecasts them too.
_FORECAST_TABLES = ("predictors",)


def trusted(idata: xr.DataTree, model: pm.Model | None, name: str | None, force: bool) -> Fitted:
    """Give one part of a fit, unless sampling plainly failed."""
    fit = as_fitted(idata, model, name)
    if not force and (judged := verdict(idata)).status == "failed":
        raise ConvergenceError(
            f"The fit failed: {'; '.join(judged.problems)}. Pass force=True to use it anyway."
        )
    return fit


def with_new_data(fit: Fitted, new_data: Any, exog: Any, risk_free: pd.Series | None) -> Fitted:
    """Append later returns, and their regressors, to a fit's data."""
    needs_rates = new_data is not None and fit.convention.risk_free == "series"
    if needs_rates != (risk_free is not None) or isinstance(risk_free, Real):
        raise InputError(
            "risk_free= must be a Series on the dates of new_data where the fit was given a "
            "Series, and must be left out otherwise."
        )
    if new_data is None:
        if exog is not None and set(_FORECAST_TABLES) & set(fit.tables):
            raise InputError(
                f"exog has no effect on {fit.family.name} without new_data, as it forecasts its "
                "own predictors; to choose their values now, pass start=."
            )
        return fit
    if not fit.family.filters:
        raise InputError(
            f"new_data has no effect on {fit.family.name}, whose forecast does not depend on the "
            "latest returns; fit it again on the longer data."
        )
    old = fit.returns
    new = _later_rows(old, as_table(new_data, "new_data"))
    convention = fit.convention
    checked = check_returns(
        new,
        "new_data",
        must_vary=False,
        kind=convention.kind,
        unit=convention.unit,
        periods_per_year=convention.periods_per_year,
        risk_free=risk_free if needs_rates else convention.risk_free,
    )
    _require_same_scale(old, checked.table)
    returns = checked.table.mask(checked.zeros & fit.options.get("stale_zeros", False))
    tables = dict(fit.tables) | {fit.response: pd.concat([old, returns.reindex(new.index)])}
    for key in {*REGRESSOR_TABLES, *_FORECAST_TABLES} & set(tables):
        if exog is None or not isinstance(exog, pd.DataFrame | pd.Series):
            raise InputError("new_data needs exog=, with the regressors on its dates.")
        later = on_dates_of(new, as_table(exog, "exog"), ("new_data", "exog"))
        later = later.reindex(columns=tables[key].columns)
        refuse_cells(later.isna(), "exog", "has no value", "give one for each date of new_data")
        tables[key] = pd.concat([tables[key], later])
    return replace(fit, tables=tables)


def with_start(fit: Fitted, start: Any) -> Fitted:
    """Make a fit go forward from a chosen state; None keeps the latest."""
    return fit if start is None else fit.family.ability("start")(fit, start)


def coming_regressors(fit: Fitted, exog: Any, horizon: int) -> pd.DataFrame | None:
    """Give the rows of `exog` for the periods after the fit's data."""
    if exog is None or set(_FORECAST_TABLES) & set(fit.tables):
        return None
    known = [fit.tables[key].columns for key in REGRESSOR_TABLES if key in fit.tables]
    if not known:
        raise InputError(f"exog has no effect on this {fit.family.name}, which has no regressors.")
    names = pd.Index(np.concatenate(known)).unique()
    if isinstance(exog, dict) or (isinstance(exog, pd.Series) and exog.index.isin(names).all()):
        exog = pd.DataFrame(dict(exog), index=range(horizon))
    table = as_table(exog, "exog")
    if len(names) == 1 and not isinstance(exog, pd.DataFrame):
        table.columns = names
    require_names(table.columns, names, "exog")
    if has_dates(table) and has_dates(fit.returns):
        past = (
            on_dates_of(table, fit.returns.notna() * 1.0, ("exog", "the fit")).notna().any(axis=1)
        )
        table = table[~past & (table.index > fit.returns.index[-1])].iloc[:horizon]
    if len(table) != horizon:
        raise InputError(
            f"exog needs a row for each of {horizon} coming periods, and has {len(table)}."
        )
    refuse_cells(table.isna(), "exog", "has no value", "give one for each coming period")
    return table


def _later_rows(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    unnamed = new.columns.equals(pd.Index(["new_data"])) or new.columns.equals(pd.RangeIndex(1))
    if old.shape[1] == 1 == new.shape[1] and (unnamed or old.columns[0] in (0, "returns")):
        new.columns = old.columns
    require_names(new.columns, old.columns, "new_data")
    new = new[old.columns]
    if not (has_dates(old) or has_dates(new)):
        return new.set_axis(pd.RangeIndex(len(old), len(old) + len(new)))
    seen = on_dates_of(new, old, ("new_data", "the fit")).notna().any(axis=1)
    last = old.index[-1]
    if seen.any() or new.index[0] <= last:
        raise InputError(
            f"new_data starts on {when(new.index[0])}, and the fit's data ends on {when(last)}; "
            "pass only the later dates."
        )
    longest = np.diff(old.index.to_numpy()).max()
    if frequency(old.index) and new.index[0] - last > 1.5 * longest:
        raise InputError(
            f"new_data starts on {when(new.index[0])}, long after the fit's data ends on "
            f"{when(last)}; include the dates between, as NaN if their returns are unknown."
        )
    return new


def _require_same_scale(old: pd.DataFrame, new: pd.DataFrame) -> None:
    """Catch decimals after a fit in percent, which no check of the values alone can see."""
    ratio = (new.abs().mean() / old.abs().mean()).min()
    if new.count().min() >= 5 and 0 < ratio < 1 / 30:
        raise InputError(
            f"new_data moves {1 / ratio:.0f} times less than the fit's data; use the same unit."
        )
