"""Telling returns from what is often passed in their place: percent, prices and gross returns."""

import numpy as np
import pandas as pd

from bayesfin.data.tables import refuse_cells
from bayesfin.errors import InputError
from bayesfin.labels import listing

_MISSING_CODES = (-99.99, -999.0, -9999.0)
_LARGE_MOVE, _LARGE_MOVE_IN_SDS = 0.8, 1.2816  # a quantile of the absolute returns
# Typical moves beyond these are not decimal returns. A crash can't move a quantile.
_MOST_ANNUAL_SD = 2.25
_MOST_SD = 0.75
_MOST_SD_AT_UNKNOWN_FREQUENCY = 0.35
_MOST_STEADY_ANNUAL_GAIN = 1.0
_MOST_STEADY_GAIN = 0.25
_LEAST_LOSSES = 0.1  # a share of the dates
_LEAST_SPANS = 3

_REMEDIES = {
    "prices": "convert them with bayesfin.to_returns (--prices on the command line)",
    "gross returns": "subtract 1",
    "percent": 'pass unit="percent", or unit="decimal" if they really are that large',
}


def require_returns(
    table: pd.DataFrame, what: str, *, kind: str, unit: str | None, per_year: float | None
) -> None:
    """Refuse values that can't be returns of this kind, unit and frequency."""
    # Every code for a missing value, and every total loss, is this low.
    if any_low := bool((table.to_numpy() < -0.999).any()):
        in_decimals = np.isclose(table, -0.9999, rtol=0, atol=1e-12) & (not unit)
        fault = "holds a code for a missing value, such as -99.99,"
        refuse_cells(table.isin(_MISSING_CODES) | in_decimals, what, fault, "replace it with NaN")
    decimal = table / 100 if unit == "percent" else table
    found = [looks_like(x, per_year, stated=unit is not None) for x in decimal.to_numpy().T]
    if any(found):
        looks = pd.Series(found, table.columns).dropna()
        look = looks.iloc[0]
        columns, remedy = looks.index[looks == look], _REMEDIES[look]
        if look == "percent" and len(columns) < table.shape[1]:
            remedy = f"the other columns look like decimals. Put all in one unit: {remedy}"
        raise InputError(f"{what}: {listing(columns)} looks like {look}, not returns; {remedy}.")
    if kind == "simple" and any_low:
        hint = "" if unit else ', or pass unit="percent" if these are percent'
        failed = "If the asset failed, drop the column, though bayesfin.backtest books such a loss"
        refuse_cells(decimal <= -1, what, "loses 100% or more", f"correct it{hint}. {failed}")


def require_prices(table: pd.DataFrame) -> None:
    """Refuse values that can't be prices, and say so if they look like returns."""
    if not (bad := table <= 0).any(axis=None):
        return
    values = table.loc[:, bad.any()].mask(lambda x: (x == 0) | x.isin(_MISSING_CODES))
    losses = (values < 0).sum()
    # A price moves by a small part of its level, even where a vendor flags it with a minus sign.
    sizes = values.abs()
    jumpy = (sizes - sizes.ffill().shift()).abs().median() > 0.25 * sizes.median()
    often = losses > 1 + _LEAST_LOSSES * values.count()
    if len(returns := losses.index[jumpy & often]):
        raise InputError(
            f"prices: {listing(returns)} looks like returns, not prices; pass returns as they "
            "are, without bayesfin.to_returns."
        )
    remedy = "no return exists there, so set it to NaN or cut the series"
    if (values.abs().max() < 1).all() and (losses > 0).any():
        remedy = f"{remedy}. If these are returns already, pass them without bayesfin.to_returns"
    refuse_cells(bad, "prices", "is zero or negative", remedy)


def looks_like(column: np.ndarray, per_year: float | None, *, stated: bool) -> str | None:
    """Say what a column seems to hold, if not decimal returns. A `stated` unit is believed."""
    values = column[~np.isnan(column)]
    if not len(values):
        return None
    moved = np.flatnonzero(np.nan_to_num(column))
    if per_year and _LEAST_SPANS < len(moved) < len(column) / 2:
        # An asset that is priced less often than its table has larger returns.
        per_year /= np.median(np.diff(moved))
    steady_gain = min(_MOST_STEADY_GAIN, _MOST_STEADY_ANNUAL_GAIN / (per_year or 1))
    only_gains = len(values) >= 8 and np.count_nonzero(values > 0) > 0.98 * len(values)
    if only_gains and (level := np.median(values)) > steady_gain:
        wanders = np.mean(np.diff(values) ** 2) < 0.6 * np.var(values)
        if wanders:
            return "prices"
        if abs(level - 1) < 0.15:
            return "gross returns"
        if not stated:
            return "percent" if level < 5 else "prices"
    moves = np.abs(values[values != 0])  # stale prices would hide the size of the real moves
    most = min(_MOST_SD, _MOST_ANNUAL_SD / per_year**0.5) if per_year else None
    most = most or _MOST_SD_AT_UNKNOWN_FREQUENCY
    if stated or not len(moves):
        return None
    rank = int(_LARGE_MOVE * (len(moves) - 1))
    sd = np.partition(moves, rank)[rank] / _LARGE_MOVE_IN_SDS
    return "percent" if sd > most * _slack(len(values)) else None


def _slack(count: int) -> float:
    """A handful of returns may all be a crash, so they must be larger to be refused."""
    return 1 + 8 / count
