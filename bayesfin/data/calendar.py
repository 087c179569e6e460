"""Which rows of a table are periods, and which of its returns cover exactly one."""

import pandas as pd

from bayesfin.data.tables import has_dates

# An asset whose last return is this old has left; a shorter gap is a holiday or a halt.
_STALE = pd.Timedelta(days=6)


def ended(table: pd.DataFrame) -> pd.Index:
    """Name the assets that stopped trading before the others did."""
    present = table.notna().to_numpy()
    last = len(table) - 1 - present.any(axis=1)[::-1].argmax()
    recent = table.index.searchsorted(table.index[last] - _STALE) if has_dates(table) else last
    return table.columns[~present[recent:].any(axis=0)]
