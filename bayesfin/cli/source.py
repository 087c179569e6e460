"""From files and options to a table of returns and the keywords that describe it."""

from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd

from bayesfin.data.prices import closing_prices
from bayesfin.data.reading import read_table
from bayesfin.data.returns import check_returns, to_returns
from bayesfin.errors import InputError, report
from bayesfin.labels import listing, require_names

_DIALECT = ("section", "dayfirst", "decimal", "encoding")


@dataclass(frozen=True)
class Source:
    """Returns, and the keywords with which a factory should read them."""

    table: pd.DataFrame
    reading: dict[str, Any]

    def take(self, names: list[str], option: str) -> tuple[pd.DataFrame, "Source"]:
        """Split off the columns that an option names."""
        require_names(pd.Index(names), self.table.columns, option, complete=False)
        return self.table[names], Source(self.table.drop(columns=names), self.reading)

    def only(self, names: list[str] | None) -> "Source":
        """Keep the columns that --column names, if any."""
        return Source(self.take(names, "--column")[0], self.reading) if names else self


def load(options: SimpleNamespace, bundled: Source) -> Source:
    """Read the files that a command's options name, or take `bundled` where there are none."""
    files = [Path(file) for file in options.files or []]
    prices, unit, kind, risk_free = options.prices, options.unit, options.kind, options.risk_free
    dialect = {name: getattr(options, name) for name in _DIALECT}
    if files:
        source = _as_read(
            read_table(files if len(files) > 1 else files[0], **dialect), prices, unit, kind
        )
    else:
        given = dialect | {"prices": prices or None, "unit": unit, "kind": kind == "log" or None}
        if useless := [f"--{name}" for name, value in given.items() if value is not None]:
            raise InputError(f"{', '.join(useless)} describes a FILE, and none was given.")
        source = bundled
    table, reading = source.table, source.reading | {"periods_per_year": options.periods_per_year}
    if risk_free in table.columns:  # it holds returns, even in a file of prices
        table, reading["risk_free"] = table.drop(columns=risk_free), table[risk_free].dropna()
    elif risk_free is not None:
        try:
            reading["risk_free"] = float(risk_free)
        except ValueError:
            raise InputError(
                f"--risk-free {risk_free!r} is neither an annual decimal rate, such as 0.04, nor "
                f"one of the columns {listing(table.columns)}."
            ) from None
    if prices:
        closes, note = closing_prices(table.dropna(how="all"))
        if note:
            report(note)
        # Returns made here are decimals, however large.
        table, reading["unit"] = to_returns(closes, kind), "decimal"
    return Source(table, reading)


def excess(total: pd.DataFrame, reading: dict[str, Any]) -> pd.DataFrame:
    """Take the risk-free rate off returns that came from prices, to make factors of them."""
    return check_returns(total, "--factor", **reading).table


def _as_read(table: pd.DataFrame, prices: bool, unit: str | None, kind: str) -> Source:
    if prices and unit:
        raise InputError("--unit describes returns, and has no effect with --prices.")
    signed = table.attrs.get("percent", [])
    if signed and unit == "decimal":
        raise InputError(f"{listing(signed)} has percent signs, which contradicts --unit decimal.")
    if signed and unit is None:
        table = table / table.columns.isin(signed).choose([1, 100])
    return Source(table, {"kind": kind, "unit": unit})
