"""From files and options to a table of returns and the keywords that describe it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd

from bayesfin.cli.book_file import names_a_file
from bayesfin.data.dates import resolve_periods_per_year
from bayesfin.data.prices import closing_prices
from bayesfin.data.rates import check_rates
from bayesfin.data.reading import read_table
from bayesfin.data.returns import Convention, to_returns
from bayesfin.errors import InputError, report
from bayesfin.labels import listing, require_names

_DIALECT = ("section", "dayfirst", "decimal", "encoding")


@dataclass(frozen=True)
class Source:
    """Prices or returns, and the keywords with which a factory should read the returns."""

    table: pd.DataFrame
    reading: dict[str, Any]
    prices: bool = False

    def chosen(self, names: Iterable[str] | None, option: str = "--column") -> pd.Index:
        """Check the columns that an option names; with none, give all."""
        columns = pd.Index(list(names or self.table.columns))
        require_names(columns, self.table.columns, option, complete=False)
        return columns

    def returns(self, columns: pd.Index) -> pd.DataFrame:
        """Give what a file of only these columns would: the others add no dates and no faults."""
        table = self.table[columns]
        if not table.isna().all(axis=None):
            table = table.dropna(how="all")
        return to_returns(table, self.reading["kind"]) if self.prices else table


def load(given: SimpleNamespace, bundled: Callable[[SimpleNamespace], Source]) -> Source:
    """Read the files that a command's options name, or take the bundled data if there are none."""
    source = _read(given) if given.files else _without_file(given, bundled)
    table, reading = source.table, source.reading | {"periods_per_year": given.periods_per_year}
    if given.risk_free in table.columns:
        rates, table = table[given.risk_free].dropna(), table.drop(columns=given.risk_free)
        reading["risk_free"] = _beside_prices(rates, given) if given.prices else rates
    elif given.prices and given.unit:
        raise InputError("--unit describes returns, and has no effect with --prices.")
    elif given.risk_free is not None:
        try:
            reading["risk_free"] = float(given.risk_free)
        except ValueError:
            raise InputError(
                f"--risk-free {given.risk_free!r} is neither an annual decimal rate, such as 0.04, "
                f"nor one of the columns {listing(table.columns)}."
            ) from None
    if given.prices:
        reading["unit"] = "decimal"  # returns made here are decimals, however large
        named = {*(given.columns or []), *(getattr(given, "factors", None) or [])}
        if not (given.columns and named <= {*table.columns}):
            table, note = closing_prices(table)
            if note:
                report(note)
    return Source(table, reading, given.prices)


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


def _beside_prices(rates: pd.Series, given: SimpleNamespace) -> pd.Series:
    """The rate's column holds returns even in a file of prices, so --unit describes it alone."""
    per_year = resolve_periods_per_year(rates.index, given.periods_per_year)
    convention = Convention(given.kind, given.unit, per_year)
    check_rates(rates.to_frame(), convention)
    return rates / convention.scale
