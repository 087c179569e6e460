"""From files and options to a table of returns and the keywords that describe it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from bayesfin.cli.assets import assets_of
from bayesfin.cli.book_file import names_a_file
from bayesfin.data.dates import resolve_periods_per_year
from bayesfin.data.rates import check_rates
from bayesfin.data.reading import read_table
from bayesfin.data.returns import Convention, to_returns
from bayesfin.data.screening import parse_trust
from bayesfin.errors import InputError, held_reports
from bayesfin.labels import listing, require_names

_DIALECT = ("section", "dayfirst", "decimal", "encoding")


@dataclass(frozen=True)
class Source:
    """Prices or returns, and the keywords with which a factory should read the returns.

    `convert` turns columns of the table into those returns. `picked` is the field of a long table
    that --column named.
    """

    table: pd.DataFrame
    reading: dict[str, Any]
    convert: Callable[[pd.DataFrame], pd.DataFrame] = pd.DataFrame.copy
    picked: str | None = None

    def chosen(self, names: Iterable[str] | None, option: str = "--column") -> pd.Index:
        """Check the columns that an option names; with none, give all."""
        names = [name for name in names or () if name != self.picked]
        columns = pd.Index(names or list(self.table.columns))
        require_names(columns, self.table.columns, option, complete=False)
        return columns

    def returns(self, columns: pd.Index) -> pd.DataFrame:
        """Give the returns of these columns. Faults in the others don't matter."""
        return self.convert(self.table[columns])


def load(given: SimpleNamespace, bundled: Callable[[SimpleNamespace], Source]) -> Source:
    """Read the files that a command's options name, or take the bundled data if there are none."""
    source = _read(given) if given.files else _without_file(given, bundled)
    table, reading = source.table, source.reading | {"periods_per_year": given.periods_per_year}
    if given.risk_free in table.columns:
        reading["risk_free"], table = table[given.risk_free], table.drop(columns=given.risk_free)
    elif given.prices and given.unit:
        raise InputError("--unit describes returns, and has no effect with --prices.")
    elif given.risk_free is not None:
        reading["risk_free"] = _annual_rate(given.risk_free, table.columns)
    table, picked = assets_of(table, given)
    trust = list(given.trust or [])
    require_names(
        pd.Index(trust).unique(), pd.Index([*table, "risk_free"]), "--trust", complete=False
    )
    stated = Convention(given.kind, given.unit, trust=parse_trust(trust))
    if isinstance(rates := reading.get("risk_free"), pd.Series):
        reading["risk_free"] = _rates(rates.dropna(), stated, given)
    if given.prices or given.frequency:
        # These returns are decimals, however large, and were screened when they were made.
        reading |= {"unit": "decimal", "trust": True}
    elif trust:
        reading["trust"] = trust

    def convert(columns: pd.DataFrame) -> pd.DataFrame:
        if given.prices:
            return to_returns(columns, given.kind, frequency=given.frequency, trust=trust)
        if not given.frequency:
            return columns
        _at_frequency_of(columns, stated).require_returns(columns, "returns")
        return _compounded(columns / stated.scale, given)

    return Source(table, reading, convert, picked)


def _read(given: SimpleNamespace) -> Source:
    table = read_table(map(Path, given.files), **{name: getattr(given, name) for name in _DIALECT})
    signed = table.attrs.get("percent", [])
    if signed and given.unit == "decimal":
        raise InputError(f"{listing(signed)} has percent signs, which contradicts --unit decimal.")
    if signed and given.unit is None:
        table = table / table.columns.isin(signed).choose([1, 100])
    return Source(table, {"kind": given.kind, "unit": given.unit})


def _without_file(given: SimpleNamespace, bundled: Callable[[SimpleNamespace], Source]) -> Source:
    options = {name: getattr(given, name) for name in (*_DIALECT, "unit")}
    options |= {"prices": given.prices or None, "kind": given.kind == "log" or None}
    if names_a_file(list(getattr(given, "weights", None) or [])):
        del options["decimal"], options["encoding"]
    if useless := [f"--{name}" for name, value in options.items() if value is not None]:
        raise InputError(f"{', '.join(useless)} describes a FILE, and none was given.")
    return bundled(given)


def _annual_rate(text: str, columns: pd.Index) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(
            f"--risk-free {text!r} is neither an annual decimal rate, such as 0.04, nor one of the "
            f"columns {listing(columns)}."
        ) from None


def _rates(rates: pd.Series, stated: Convention, given: SimpleNamespace) -> pd.Series:
    """The rate's column holds returns even in a file of prices, so --unit describes it alone."""
    if not given.prices and not given.frequency:
        return rates
    per_year = None if given.frequency else given.periods_per_year
    check_rates(rates.to_frame(), _at_frequency_of(rates, stated, per_year))
    rates = rates / stated.scale
    if given.frequency:
        with held_reports():  # the assets' dates have the same notes
            return _compounded(rates.to_frame(), given).iloc[:, 0]
    return rates


def _compounded(returns: pd.DataFrame, given: SimpleNamespace) -> pd.DataFrame:
    """Give decimal returns at --frequency, by way of prices that start at 1."""
    prices = np.exp(returns.cumsum()) if given.kind == "log" else (1 + returns).cumprod()
    if len(dates := prices.index) > 1:
        prices = prices.reindex(dates.insert(0, dates[0] - dates.diff().median()))
    prices = prices.mask(prices.ffill().isna() & prices.shift(-1).notna(), 1.0)
    return to_returns(prices, given.kind, frequency=given.frequency, trust=True)


def _at_frequency_of(table: Any, stated: Convention, per_year: float | None = None) -> Convention:
    return replace(stated, periods_per_year=resolve_periods_per_year(table.index, per_year))
