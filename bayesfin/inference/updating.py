"""Getting a fit ready for use: refusing a failed one, and adding data that came after it."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesfin.data.calendar import Trading, by_period, ended, single_periods
from bayesfin.data.companions import on_periods
from bayesfin.data.dates import frequency, on_dates_of, one_row_a_period, resolve_periods_per_year
from bayesfin.data.new_data import require_same_scale, screen_new_data
from bayesfin.data.returns import net_of_rate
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
_SAME_SERIES = 0.999  # a correlation
_ROUNDING = 0.01  # of a standard deviation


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
    new = _placed_after(
        old, _with_columns_of(old, one_row_a_period(as_table(new_data, "new_data")))
    )
    kept = _periods(new, fit)
    if not kept.any():  # the market has been closed since
        return fit
    earned = _as_the_fit_reads(new, kept, fit)
    net = _net(earned, fit, risk_free, new.index, kept)
    # A first period may lack the weekend that the fit compounded into it.
    if net.index[0] in old.index and has_dates(net):
        net = net.copy()
        net.iloc[0, net.columns.isin(trading_of(fit).calendar.always_open)] = np.nan
    later = _later_rows(old, net, fit)
    if not later.any():
        if not kept[-1] and new.index[-1] > old.index[-1]:
            return fit
        raise InputError(
            f"new_data has no date after {when(old.index[-1])}, where the fit's data ends."
        )
    observed, fit = _observed(earned[later], fit)
    tables = dict(fit.tables) | {fit.response: pd.concat([old, net[later].where(observed)])}
    if keys := [key for key in (*REGRESSOR_TABLES, *_FORECAST_TABLES) if key in tables]:
        if not isinstance(exog, pd.DataFrame | pd.Series):
            raise InputError("new_data needs exog=, with the regressors on its dates.")
        names = _regressor_names(fit, keys)
        values = on_periods(_regressor_table(exog, names), "exog", new.index, kept, *_terms(fit))
        values = on_dates_of(net, values, ("new_data", "exog"))
        values = values[later].reindex(columns=names)
        refuse_cells(values.isna(), "exog", "has no value", "give one for each date of new_data")
        tables |= {key: pd.concat([tables[key], values[tables[key].columns]]) for key in keys}
    return replace(fit, tables={key: x.rename_axis(old.index.name) for key, x in tables.items()})


def trading_of(fit: Fitted) -> Trading:
    """Give a fit's calendar, its last date and the assets that had stopped trading by then."""
    if "trading" in fit.options:
        return Trading.restored(fit.options["trading"])
    return Trading(ended=ended(fit.returns).tolist() if fit.response in fit.tables else [])


def with_start(fit: Fitted, start: Any) -> Fitted:
    """Make a fit go forward from a chosen state; None keeps the latest."""
    return fit if start is None else fit.family.ability("start")(fit, start)


def coming_regressors(fit: Fitted, exog: Any, horizon: int) -> pd.DataFrame | None:
    """Give the rows of `exog` for the periods after the fit's data."""
    if exog is None or set(_FORECAST_TABLES) & set(fit.tables):
        return None
    if not (keys := [key for key in REGRESSOR_TABLES if key in fit.tables]):
        raise InputError(f"exog has no effect on this {fit.family.name}, which has no regressors.")
    names, rows = _regressor_names(fit, keys), fit.returns.index
    if isinstance(exog, dict) or (isinstance(exog, pd.Series) and exog.index.isin(names).all()):
        exog = pd.DataFrame(dict(exog), index=range(horizon))
    table = _regressor_table(exog, names)
    require_names(table.columns, names, "exog")
    if has_dates(table) and has_dates(fit.returns):
        opened = trading_of(fit).calendar.open_on(table.index)
        table = on_periods(table, "exog", table.index, opened, *_terms(fit))
        table = table[trading_of(fit).calendar.open_on(table.index)]
        past = on_dates_of(table, fit.returns.notna() * 1.0, ("exog", "the fit")).notna()
        table = table[~past.any(axis=1) & (table.index > rows[-1])].iloc[:horizon]
    elif _are_numbered(table.index, rows) and not table.index.equals(pd.RangeIndex(horizon)):
        table = table[table.index > rows[-1]].iloc[:horizon]
    if len(table) != horizon:
        raise InputError(
            f"exog needs a row for each of {horizon} coming periods, and has {len(table)}."
        )
    refuse_cells(table.isna(), "exog", "has no value", "give one for each coming period")
    return table


def _regressor_names(fit: Fitted, keys: list[str]) -> pd.Index:
    """Give the names that `exog` goes by, unless one of them stands for two series."""
    columns = pd.concat([fit.tables[key] for key in keys], axis=1)
    for name in columns.columns[columns.columns.duplicated()]:
        if columns[name].nunique(axis=1).max() > 1:
            raise InputError(
                f"{' and '.join(keys)} give the name {name!r} to different series, so exog= can't "
                "tell them apart; rename one, and fit again."
            )
    return columns.columns.unique()


def _regressor_table(exog: Any, names: pd.Index) -> pd.DataFrame:
    table = as_table(exog, "exog")
    if len(names) == 1 == table.shape[1] and not isinstance(exog, pd.DataFrame):
        table.columns = names
    return table


def _are_numbered(*indexes: pd.Index) -> bool:
    return all(index.dtype.kind == "i" and index.is_monotonic_increasing for index in indexes)


def _with_columns_of(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    unnamed = new.columns.equals(pd.Index(["new_data"])) or new.columns.equals(pd.RangeIndex(1))
    if old.shape[1] == 1 == new.shape[1] and (unnamed or old.columns[0] in (0, "returns")):
        new.columns = old.columns
    require_names(new.columns, old.columns, "new_data")
    return new[old.columns]


def _placed_after(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Number the rows of a bare array on from the fit's; dates and other numbers stay."""
    if has_dates(old) or has_dates(new):
        return new
    if _are_numbered(old.index, new.index):
        whole_series = len(new) > len(old) and old.corrwith(new).min() > _SAME_SERIES
        if new.index[0] != 0 or whole_series:
            return new
    first = old.index.max() + 1 if old.index.dtype.kind == "i" else len(old)
    return new.set_axis(pd.RangeIndex(first, first + len(new)))


def _periods(new: pd.DataFrame, fit: Fitted) -> np.ndarray:
    """Mark the rows that are periods. Blank ones at the end let time pass, and are no holiday."""
    calendar = trading_of(fit).calendar
    kept = calendar.periods(new)
    if has_dates(new) and calendar.longest_holiday < len(fit.returns):
        kept |= new.isna().all(axis=1)[::-1].cummin()[::-1].to_numpy() & calendar.open_on(new.index)
    return kept


def _terms(fit: Fitted) -> tuple[str, float]:
    return fit.convention.kind, fit.convention.scale


def _as_the_fit_reads(new: pd.DataFrame, kept: np.ndarray, fit: Fitted) -> pd.DataFrame:
    """Check later returns, and put them on the fit's kind of period."""
    known, convention = new.dropna(axis="columns", how="all"), fit.convention
    if not known.empty:
        screen_new_data(fit.returns, known, convention)
        resolve_periods_per_year(new.index[kept], convention.periods_per_year)
        stated = replace(convention, unit=convention.unit or "decimal", trust=True)
        stated.require_returns(known, "new_data")
    return by_period(new, kept, *_terms(fit))


def _net(
    earned: pd.DataFrame, fit: Fitted, rates: pd.Series | None, rows: pd.Index, kept: np.ndarray
) -> pd.DataFrame:
    """Take the risk-free rate off, as the fit did."""
    if rates is None:
        return net_of_rate(earned, fit.convention, fit.convention.risk_free)[0]
    rate = on_periods(as_table(rates, "risk_free"), "risk_free", rows, kept, *_terms(fit))
    rate = on_dates_of(earned, rate, ("new_data", "risk_free"))
    lacking = rate[earned.notna().any(axis=1)].isna()
    refuse_cells(lacking, "risk_free", "has no value", "give one for each date of new_data")
    return net_of_rate(earned, fit.convention, rate)[0]


def _observed(later: pd.DataFrame, fit: Fitted) -> tuple[pd.DataFrame, Fitted]:
    """Mark the later returns that count, and note in the fit where each asset now stands."""
    counted = (later != 0) | ~np.array(fit.options.get("stale_zeros", False))
    if "trading" not in fit.options:  # a fit that took every return as one period's
        return counted, fit
    before = trading_of(fit)
    single, now = single_periods(later, before.calendar, None, before)
    history = pd.concat([fit.returns, later.mask(single.isna() & (later == 0))])
    now = replace(now, ended=[name for name in ended(history) if name in now.paused])
    return counted & single.notna(), replace(fit, options={**fit.options, "trading": now.stored()})


def _later_rows(old: pd.DataFrame, new: pd.DataFrame, fit: Fitted) -> np.ndarray:
    """Mark the rows that come after the fit's, once it is clear that they follow straight on.

    Rows that repeat the fit's show that, and that the unit is the same, whatever comes next.
    """
    if not (has_dates(old) or has_dates(new) or _are_numbered(old.index, new.index)):
        require_same_scale(old, new, fit.convention)
        return np.full(len(new), True)
    names, last = ("new_data", "the fit"), old.index[-1]
    if has_dates(old) or has_dates(new):
        rows = on_dates_of(new, pd.DataFrame(np.arange(len(old)), old.index), names)[0]
    else:
        rows = pd.Series(np.arange(len(old)), old.index).reindex(new.index)
    repeated = rows.notna().to_numpy()
    before = old.iloc[rows[repeated].astype(int)].to_numpy()
    differs = (new[repeated] - before).abs() > _ROUNDING * old.std()
    refuse_cells(differs, "new_data", "differs from the fit's data", "pass only the later dates")
    later = ~repeated & (new.index > last)
    if not later.any() or (rows == len(old) - 1).any():
        return later
    first, regular = new.index[later][0], not has_dates(old) or frequency(old.index)
    if regular and first - last > 1.5 * np.diff(old.index.to_numpy()).max():
        raise InputError(
            f"new_data goes on from {when(first)}, long after the fit's data ends on {when(last)}; "
            "include the dates between, as NaN if their returns are unknown. If the market was "
            "closed, start new_data with the fit's last few dates."
        )
    require_same_scale(old, new[later], fit.convention)
    return later
