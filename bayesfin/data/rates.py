"""Checks of the risk-free rate."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesfin.data.prices import plain
from bayesfin.data.screening import is_trusted
from bayesfin.data.tables import refuse_cells
from bayesfin.errors import InputError
from bayesfin.labels import when

if TYPE_CHECKING:
    from bayesfin.data.returns import Convention

_MOST_ANNUAL_RATE = 0.5
_MOST_USUAL_RATE = 0.2
# Annual rates in the major currencies. US bills peaked at 16% in 1981.
_LEAST_BILL_RATE, _MOST_BILL_RATE, _MOST_BILL_RATE_IN_INFLATION = -0.02, 0.10, 0.17
_YEARS_OF_INFLATION = (1973, 1995)
_RATE_NAME = r"(rf|rfr|rfree|riskfree|riskless)(rate|return|ret|pct)?"  # as `plain` spells it


def rate_per_period(annual: float, convention: Convention) -> float:
    """Turn an annual decimal rate into a return per period, in the data's unit and kind."""
    if not abs(annual) <= _MOST_ANNUAL_RATE:
        raise InputError(
            f"risk_free={annual:g} is not an annual decimal rate; write 4% as 0.04. "
            "For a rate over 50%, pass a Series of returns per period and trust='risk_free'."
        )
    if annual == 0:
        return 0.0
    rate = annual / convention.per_year("An annual risk_free")
    return convention.scale * (np.log1p(rate) if convention.kind == "log" else rate)


def check_rates(rates: pd.DataFrame, convention: Convention) -> None:
    """Refuse risk-free returns that have gaps, or are in another unit or for another period."""
    refuse_cells(rates.isna(), "risk_free", "has no value", "fill it in, or drop that date")
    if is_trusted("risk_free", convention.trust):
        return
    per_year = convention.periods_per_year or 1
    # Yields were near zero for years on end, so each year is judged, not the whole history.
    year = min(max(round(per_year), 1), len(rates))
    annual = (rates.iloc[:, 0] * per_year / convention.scale).rolling(year, center=True).median()
    least, most = _usual_range(rates.index, convention)
    if (excess := np.maximum(annual - most, least - annual)).max() > 0:
        date = excess.idxmax()
        divide = f", which you would divide by {per_year:g}" if per_year > 1 else ""
        raise InputError(
            f"risk_free comes to {annual[date]:.0%} a year around {when(date)}. It must hold the "
            f"return for each period in {convention.unit or 'decimal'}s, like the data, and not an "
            f"annual yield{divide}. If it is right, pass trust='risk_free'."
        )


def is_rate(table: pd.DataFrame, name: Hashable, prices: bool) -> bool:
    """Tell whether a column among returns, or `prices`, is plainly the risk-free rate."""
    if not re.fullmatch(_RATE_NAME, plain(name)):
        return False
    # RF is also a bank's ticker. A rate is smaller than a price, and keeps its sign.
    values = table[name].dropna()
    if prices:
        return bool(values.min() < 1)
    return bool((values * values.shift() < 0).mean() < 0.1)


def _usual_range(dates: pd.Index, convention: Convention) -> tuple[float, Any]:
    """Give the annual rates beyond which a yield is the likelier reading.

    A yield and a period's return have the same shape, and differ only by the periods in a year.
    So only the level can tell them apart, set against what bills have paid at the time.
    """
    if not 1 < (convention.periods_per_year or 1) < 100:
        # A yield is then the return itself, or else hundreds of times too large to miss.
        return -_MOST_USUAL_RATE, _MOST_USUAL_RATE
    first, last = _YEARS_OF_INFLATION
    dated = isinstance(dates, pd.DatetimeIndex)
    inflation = (dates.year >= first) & (dates.year <= last) if dated else True
    return _LEAST_BILL_RATE, np.where(inflation, _MOST_BILL_RATE_IN_INFLATION, _MOST_BILL_RATE)
