"""Prices at a slower frequency."""

import numpy as np
import pandas as pd

from bayesfin.data.dates import frequency
from bayesfin.data.tables import has_dates
from bayesfin.errors import InputError, report
from bayesfin.labels import require_choice, when

# Each frequency's pandas rule, and its periods in a year.
FREQUENCIES = {
    "weekly": ("W-FRI", 52),
    "monthly": ("ME", 12),
    "quarterly": ("QE", 4),
    "annual": ("YE", 1),
}


def last_prices(prices: pd.DataFrame, name: str) -> pd.DataFrame:
    """Give each asset's last price in each finished period, dated by the period's last day."""
    require_choice(name, FREQUENCIES, "frequency")
    if not has_dates(prices):
        raise InputError("frequency needs prices with dates; make them the index.")
    (rule, per_year), found = FREQUENCIES[name], frequency(prices.index)
    if found and found.per_year < per_year:
        raise InputError(f"The prices are {found.name}, so they give no {name} returns.")
    table = prices.resample(rule).last()
    last, end = prices.index[-1].normalize(), table.index[-1]
    # The period is over if the next price would come after it, give or take a holiday.
    step = pd.Timedelta(np.median(np.diff(prices.index.to_numpy())))
    days_left = len(pd.bdate_range(last + pd.Timedelta(days=1), end))
    if last + 1.1 * step <= end and days_left > (name != "weekly"):
        report(f"The prices stop on {when(last)}, so the period to {when(end)} is left out.")
        table = table.iloc[:-1]
    if len(table) < 2:
        raise InputError(f"prices needs at least 2 {name} dates to give a return.")
    return table
