"""Which of a file's columns are assets, and which are other fields or the risk-free rate."""

import re
from types import SimpleNamespace

import pandas as pd

from bayesfin.data.prices import closing_prices, one_field, return_field
from bayesfin.data.rates import is_rate
from bayesfin.errors import InputError, report
from bayesfin.labels import listing

_EXCESS = r"(?i)[-_ .]rf$|^mktrf$"


def assets_of(table: pd.DataFrame, given: SimpleNamespace) -> tuple[pd.DataFrame, str | None]:
    """Give a column for each asset, and the field of a long table if --column picks one."""
    columns, factors = list(given.columns or []), list(getattr(given, "factors", None) or [])
    if columns and {*columns, *factors} <= {*table.columns}:
        return table, None
    fields = table.attrs.get("fields", [])
    if picked := next((name for name in columns if name in fields), None):
        return one_field(table, picked), picked
    assets = _without_rate(table, given) if given.files else table
    if given.prices:
        assets, note = closing_prices(assets)
        if note:
            report(note)
    elif fields:
        assets = _returns_among(assets, fields)
    named = [name for name in [*columns, *factors] if name in table and name not in assets]
    assets = assets.join(table[list(dict.fromkeys(named))])
    excess = [name for name in assets if re.search(_EXCESS, name) and name not in factors]
    if excess and given.risk_free not in (None, "0"):
        report(
            f"{listing(excess)} looks like an excess return, and the rate is taken off it again; "
            "if the returns are excess already, pass --risk-free 0."
        )
    return assets, None


def _without_rate(table: pd.DataFrame, given: SimpleNamespace) -> pd.DataFrame:
    rates = [name for name in table if is_rate(table, name, given.prices)]
    if not rates or len(rates) == table.shape[1]:
        return table
    how = (
        f" Pass --risk-free {rates[0]} to subtract it, or --risk-free 0 if the returns are excess "
        "already."
    )
    report(
        f"{listing(rates)} looks like the risk-free rate, so it is not among the assets unless "
        f"--column names it.{how if given.risk_free is None else ''}"
    )
    return table.drop(columns=rates)


def _returns_among(table: pd.DataFrame, fields: list[str]) -> pd.DataFrame:
    if (field := return_field(fields)) is None:
        raise InputError(
            f"Each asset has the fields {listing(fields)}; pass --prices if they are quotes, or "
            "name the field of returns with --column."
        )
    report(f"Using the returns under {field!r}; --column picks another field.")
    return one_field(table, field)
