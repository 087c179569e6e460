"""The columns of a long table that say which asset a row belongs to. They are always text."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesfin.data.prices import plain
from bayesfin.data.reading.cells import Column, matches
from bayesfin.data.reading.numbers import are_numbers

# In order of preference, as `plain` spells them.
TICKER_NAMES = ["ticker", "tickers", "symbol", "symbols", "tic", "permno", "ric", "isin", "cusip"]
TICKER_NAMES += ["asset", "security", "instrument", "stock", "fund", "code", "id", "name"]
# These head codes and nothing else, whereas "Stock" may head prices.
_CODE_NAME = (
    r"\w*(ticker|symbol|cusip|sedol|isin|figi|code|代码|コード|코드)s?|tic|ric|wkn|perm(no|co)|gvkey"
    r"|stkcd|(sec|security|asset|stock|fund|instrument|company|firm|perm)?id|identifier"
)
_FRACTION = r"[.,]\d*[1-9]\d*\s*$|\de-\d+$"  # as text, or as a workbook's number
_CODE = r"^\s*\d[0-9A-Z]*([-.: ][A-Z]+)?\s*$"  # such as 0700.HK or 67066G10


def holds_codes(column: Column) -> bool:
    """Whether a column holds identifiers that start with a digit, and that aren't all numbers."""
    if not pa.types.is_string(column.cells.type) or not (cells := column.cells.drop_null()):
        return False
    if not re.match(_CODE, cells[0].as_py()):  # spares a column of prices the work below
        return False
    labels = cells.unique()
    if not matches(labels, _CODE).all():
        return False
    # One odd cell is more likely a slip in a column of whole numbers.
    return pc.is_in(cells, labels.filter(~are_numbers(labels))).true_count > 1


def is_named_as_codes(column: Column) -> bool:
    """Whether a column has a name such as "CUSIP", and no prices under it."""
    if not re.fullmatch(_CODE_NAME, plain(column.name)):
        return False
    return not matches(_labels(column), rf"^\s*-?\d*({_FRACTION})").any()


def ticker_column(
    columns: list[Column], texts: list[Column], dates: pd.DatetimeIndex
) -> Column | None:
    """The column that names each row's asset, if there is one."""
    named = [column for column in columns if _is_named(column, column in texts)]
    named.sort(key=_preference)
    if not dates.has_duplicates:
        # One whole number under a ticker such as ID may be a price.
        single = (c for c in named if len(_labels(c)) == 1 and (c in texts or len(dates) > 1))
        return next(single, None)
    unnamed = [
        column
        for column in texts
        if column not in named and _recurs(column) and not column.cells.null_count
    ]
    if len(candidates := named + unnamed) > 1:
        candidates = [column for column in candidates if _tells_apart(column, dates)] or candidates
    if candidates:
        return candidates[0]  # any gaps or repeats are refused later
    # Whole numbers are codes if, with the dates, they make up most of a full table.
    for column in columns[:3]:
        labels = _labels(column)
        full = len(labels) * dates.nunique() <= 2 * len(dates) and _recurs(column)
        if full and matches(labels, r"^ *\d+ *$").all() and _tells_apart(column, dates):
            return column
    return None


def _labels(column: Column) -> pa.Array:
    return column.cells.unique().cast(pa.string())


def _recurs(column: Column) -> bool:
    return 2 <= len(column.cells.unique()) <= len(column.cells) / 2


def _is_named(column: Column, is_text: bool) -> bool:
    if is_named_as_codes(column):
        return column.cells.null_count < len(column.cells)
    if plain(column.name) not in TICKER_NAMES:
        return False
    # Numbers under a name such as "Stock" are prices, unless they are whole and recur.
    labels = _labels(column)
    recur = 2 * len(labels) <= len(column.cells)
    return is_text or (recur and bool(matches(labels, r"^ *\d+ *$").all()))


def _preference(column: Column) -> float:
    name = plain(column.name)
    return TICKER_NAMES.index(name if name in TICKER_NAMES else "code")


def _tells_apart(column: Column, dates: pd.DatetimeIndex) -> bool:
    """Whether every row has a label, and no label has a date twice."""
    if column.cells.null_count:
        return False
    owners = np.asarray(column.cells.dictionary_encode().indices, np.int64)
    rows, days = pd.factorize(dates)
    return pd.Index(owners * len(days) + rows).is_unique
