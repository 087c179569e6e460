"""Checks of the risk-free rate."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesfin.data.tables import refuse_cells
from bayesfin.errors import InputError

if TYPE_CHECKING:
    from bayesfin.data.returns import Convention

_MOST_ANNUAL_RATE = 0.5


def rate_per_period(annual: float, convention: Convention) -> float:
    """Turn an annual decimal rate into a return per period, in the data's unit and kind."""
    if not abs(annual) <= _MOST_ANNUAL_RATE:
        raise InputError(
            f"risk_free={annual:g} is not an annual decimal rate; write 4% as 0.04. "
            "For a rate over 50%, pass a Series of returns per period."
        )
    if annual == 0:
        return 0.0
    rate = annual / convention.per_year("An annual risk_free")
    return convention.scale * (np.log1p(rate) if convention.kind == "log" else rate)


def check_rates(rates: pd.DataFrame, convention: Convention) -> None:
    """Refuse risk-free returns that have gaps, or are in another unit or for another period."""
    refuse_cells(rates.isna(), "risk_free", "has no value", "fill it in, or drop that date")
    annual = abs(rates.iloc[:, 0].median()) / convention.scale * (convention.periods_per_year or 1)
    # With a stated unit the rate may be that of a high-inflation currency.
    if annual > (_MOST_ANNUAL_RATE if convention.unit else 0.2):
        raise InputError(
            f"risk_free comes to {annual:.0%} a year. A Series must hold the return for each "
            f"period in {convention.unit or 'decimal'}s, like the data, not an annual yield; "
            "convert it, or state unit= if a rate up to 50% is right."
        )
