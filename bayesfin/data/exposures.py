"""Assets' known exposures to factors, which may change from date to date."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesfin import limits
from bayesfin.data.dates import frequency
from bayesfin.data.tables import as_table, has_dates
from bayesfin.errors import InputError
from bayesfin.labels import listing, require_names, require_unique

MARKET = "market"


@dataclass(frozen=True)
class Exposures:
    """`values` by (period, asset, factor), NaN before an asset's first; the last period is to come.

    `period` gives that of each date of the returns.
    """

    names: pd.Index
    values: np.ndarray
    period: np.ndarray


def check_exposures(exposures: Any, returns: pd.DataFrame) -> Exposures:
    """Match exposures to assets by name, and give each date the latest from before its period.

    Text becomes an indicator for each category. A constant joins unless the others add up to one.
    """
    tables: dict[Hashable, pd.DataFrame] = {}
    grouped = False
    for name, column in _columns(exposures).items():
        parts = _numeric(name, column, drop_one=grouped)
        grouped |= name not in parts
        require_unique(pd.Index([*tables, *parts]), "exposures")
        tables |= {key: _by_date(part, name, returns) for key, part in parts.items()}

    rows = np.array([_rows_in_force(table, returns) for table in tables.values()])
    changes, period = np.unique(rows, axis=1, return_inverse=True)
    limits.require_memory(
        4 * changes.size * returns.shape[1], "These exposures", "update them less often"
    )
    values = np.stack(
        [
            np.vstack([np.full(table.shape[1], np.nan), table.to_numpy()])[at]
            for table, at in zip(tables.values(), changes, strict=True)
        ],
        axis=-1,
    )
    names = pd.Index([name if isinstance(name, str) else str(name) for name in tables])
    if (unknown := np.isnan(values[-1])).any():
        raise InputError(
            f"exposures has no value of {listing(names[unknown.any(axis=0)])} for "
            f"{listing(returns.columns[unknown.any(axis=1)])} by the last date of the returns; "
            "give one, or drop the asset."
        )
    return _with_market(Exposures(names, values, period[:-1]))


def _columns(exposures: Any) -> dict[Hashable, pd.Series | pd.DataFrame]:
    """Give each factor as a Series by asset, or a table of dates by assets."""
    if isinstance(exposures, pd.Series):
        exposures = exposures.to_frame("exposure" if exposures.name is None else exposures.name)
    elif isinstance(exposures, np.ndarray) and exposures.ndim in (1, 2):
        exposures = pd.DataFrame(exposures)
    if isinstance(exposures, pd.DataFrame):
        require_unique(exposures.columns, "exposures")
        require_unique(exposures.index, "The index of exposures")
        if has_dates(exposures) or exposures.index.nlevels > 2:
            raise InputError(
                "exposures needs a row for each asset, or for each (date, asset). Pass tables of "
                'dates by assets in a dict, such as {"size": table}.'
            )
    valid = pd.Series | pd.DataFrame | dict
    if not isinstance(exposures, pd.DataFrame | dict) or not len(exposures.keys()):
        raise InputError("exposures must be a DataFrame of assets by factors, or a dict by factor.")
    columns = {}
    for name, column in exposures.items():
        if not isinstance(column, valid):
            raise InputError(f"exposures: {name!r} must be a Series by asset, or dates by assets.")
        column = pd.Series(column) if isinstance(column, dict) else column
        if isinstance(column, pd.Series) and column.index.nlevels == 2:
            dated = isinstance(column.index.levels[1], pd.DatetimeIndex | pd.PeriodIndex)
            column = column.unstack(0 if dated else 1)
        columns[name] = column
    return columns


def _numeric(name: Hashable, column: Any, drop_one: bool) -> dict[Hashable, Any]:
    """Give a factor as numbers, or else its categories; `drop_one` leaves out the commonest."""
    cells = pd.Series(column.to_numpy().ravel()).dropna()
    numbers = pd.to_numeric(cells, errors="coerce").notna()
    categorical = (pd.DataFrame(column).dtypes == "category").all()
    if numbers.all() and not categorical:
        return {name: column.astype(float)}
    if numbers.any() and not categorical:
        raise InputError(
            f"exposures: {name!r} mixes numbers and text, such as {cells[~numbers].iloc[0]!r}; "
            "correct it, or mark it as missing with NaN."
        )
    counts = cells.value_counts()
    counts = counts[sorted(counts.index, key=str)]
    levels = counts.index.drop(counts.idxmax()) if drop_one else counts.index
    column = column.astype(object)
    return {f"{name}: {x}": column.eq(x).astype(float).where(column.notna()) for x in levels}


def _by_date(part: Any, name: Hashable, returns: pd.DataFrame) -> pd.DataFrame:
    what, fixed = f"exposures: {name!r}", isinstance(part, pd.Series)
    table = as_table(part.to_frame(0).T if fixed else part, what)
    require_names(table.columns, returns.columns, what)
    if not fixed and not (has_dates(table) and has_dates(returns)):
        raise InputError(f"{what} changes over time, so it and the returns both need dates.")
    return table[returns.columns].ffill()


def _rows_in_force(table: pd.DataFrame, returns: pd.DataFrame) -> np.ndarray:
    """Count the table's rows that are known before each date, and then after the last."""
    if not has_dates(table):
        return np.ones(len(returns) + 1, dtype=int)
    known, dates, found = table.index, returns.index, frequency(returns.index)
    if found and found.period:
        known, dates = known.to_period(found.period), dates.to_period(found.period)
    return np.append(known.searchsorted(dates), known.searchsorted(dates[-1], side="right"))


def _with_market(exposures: Exposures) -> Exposures:
    names, values = exposures.names, exposures.values
    rows = values.reshape(-1, len(names))
    rows = rows[np.isfinite(rows).all(axis=1)]
    rows = rows / np.maximum(np.linalg.norm(rows, axis=0), 1e-300)
    sizes, directions = np.linalg.eigh(rows.T @ rows)
    if sizes[0] < 1e-12 and values.shape[1] >= len(names):
        raise InputError(
            f"exposures: {listing(names[np.abs(directions[:, 0]) > 1e-4])} is zero throughout, or "
            "some of these add up to another; drop one."
        )
    if np.abs(rows @ np.linalg.lstsq(rows, np.ones(len(rows)))[0] - 1).max() < 1e-4:
        return exposures
    ones = np.ones((*values.shape[:2], 1))
    label = "constant" if MARKET in names else MARKET
    return Exposures(names.insert(0, label), np.concatenate([ones, values], -1), exposures.period)
