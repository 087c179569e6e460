"""The one way in for returns: their kind, unit, frequency and risk-free rate."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, TypedDict

import numpy as np
import pandas as pd

from bayesfin.data.dates import align, resolve_periods_per_year
from bayesfin.data.plausibility import require_returns
from bayesfin.data.rates import check_rates, rate_per_period
from bayesfin.data.tables import (
    as_table,
    refuse_cells,
    require_distinct,
    require_variation,
    trim,
)
from bayesfin.data.watching import note_reading
from bayesfin.errors import InputError, report
from bayesfin.labels import listing, require_choice, when

KINDS = ("simple", "log")
UNITS = {"decimal": 1.0, "percent": 100.0}


class ReturnsOptions(TypedDict, total=False):
    """How to read returns. Every factory takes these keywords."""

    kind: Literal["simple", "log"]
    unit: Literal["decimal", "percent"] | None
    periods_per_year: float | None
    risk_free: float | pd.Series | None


@dataclass(frozen=True)
class Convention:
    """What the numbers in a table of returns mean.

    `risk_free` is None for total returns, the annual rate that was subtracted, or "series".
    """

    kind: str = "simple"
    unit: str | None = None
    periods_per_year: float | None = None
    risk_free: float | str | None = None

    @property
    def scale(self) -> float:
        """Input units in a decimal return of 1."""
        return UNITS[self.unit or "decimal"]

    @property
    def excess(self) -> bool:
        """Whether the risk-free rate has been taken off."""
        return self.risk_free is not None

    def per_year(self, purpose: str) -> float:
        """Give the periods in a year, or refuse `purpose` where they are unknown."""
        if self.periods_per_year is None:
            raise InputError(
                f"{purpose} needs the frequency, which the index does not show; "
                "pass periods_per_year=, such as 12 for monthly data."
            )
        return self.periods_per_year

    def to_simple(self, values: np.ndarray) -> np.ndarray:
        """Convert to decimal simple returns."""
        decimal = values / self.scale
        return np.expm1(decimal) if self.kind == "log" else decimal

    def log_jacobian(self, values: np.ndarray) -> np.ndarray:
        """What turns a log density of `values` into one of their decimal simple returns."""
        return np.log(self.scale) - values / self.scale * (self.kind == "log")

    def require_returns(self, table: pd.DataFrame, what: str) -> None:
        """Refuse a table that can't hold returns of this convention."""
        require_returns(table, what, kind=self.kind, unit=self.unit, per_year=self.periods_per_year)


@dataclass(frozen=True)
class Returns:
    """Checked returns, oldest first, in the input's own unit and net of any risk-free rate.

    A gap is NaN. `others` holds the tables that came with them, on the same dates. `zeros`
    marks the returns that were exactly zero before the risk-free rate came off.
    """

    table: pd.DataFrame
    convention: Convention
    others: dict[str, pd.DataFrame]
    zeros: pd.DataFrame

    def single(self, model: str) -> pd.Series:
        """Give the only column, or refuse several."""
        if self.table.shape[1] > 1:
            raise InputError(
                f"{model} takes one series, and got {listing(self.table.columns)}; pick a column."
            )
        return self.table.iloc[:, 0]

    def complete_dates(self) -> "Returns":
        """Leave out the dates on which anything is missing, and say so."""
        whole = pd.concat([self.table, *self.others.values()], axis=1).notna().all(axis=1)
        if whole.all():
            return self
        report(
            f"Left out {(~whole).sum()} of {len(whole)} dates for a missing value, "
            f"the first on {when(whole.idxmin())}."
        )
        others = {name: table[whole] for name, table in self.others.items()}
        return Returns(self.table[whole], self.convention, others, self.zeros[whole])


def check_returns(
    data: Any,
    what: str = "returns",
    others: dict[str, pd.DataFrame] | None = None,
    *,
    surely_returns: bool = True,
    must_vary: bool = True,
    kind: str = "simple",
    unit: str | None = None,
    periods_per_year: float | None = None,
    risk_free: float | pd.Series | None = None,
    **unknown: Any,
) -> Returns:
    """Check returns, match them by date with `others`, and subtract the risk-free rate.

    Parameters
    ----------
    data : Series, DataFrame or array
        One row for each date.
    what : str
        The argument's name, for messages.
    others : dict of DataFrame, optional
        Tables from `as_table`, such as regressors, by their argument's name.
    surely_returns : bool
        False for a response that may be anything; a forecast then checks it as returns.
    must_vary : bool
        Whether to refuse constant and copied columns.
    kind, unit, periods_per_year, risk_free
        See `ReturnsOptions` and docs/conventions.md.

    Examples
    --------
    >>> check_returns(bf.datasets.industries()).convention.periods_per_year
    12
    """
    if unknown:
        raise InputError(f"Unknown argument {listing(unknown)}.")
    require_choice(kind, KINDS, "kind")
    if unit is not None:
        require_choice(unit, UNITS, "unit")
    table = trim(as_table(data, what), what)
    stated = {"kind": kind, "unit": unit, "periods_per_year": periods_per_year}
    note_reading(table, others or {}, risk_free=risk_free, **stated)
    convention = Convention(kind, unit, resolve_periods_per_year(table.index, periods_per_year))
    if surely_returns or risk_free is not None:
        convention.require_returns(table, what)

    tables = {what: table, **(others or {})}
    if risk_free is not None and not isinstance(risk_free, Real):
        tables["risk_free"] = as_table(risk_free, "risk_free", most_columns=1)
    aligned = dict(zip(tables, align(tables), strict=True))
    table = aligned.pop(what)
    zeros = table == 0
    if must_vary:
        require_variation(table, what)
        require_distinct(table, what)
    if (rates := aligned.pop("risk_free", None)) is not None:
        check_rates(rates[table.notna().any(axis=1)], convention)
        table, convention = table - rates.to_numpy(), replace(convention, risk_free="series")
    elif risk_free is not None:
        table = table - rate_per_period(float(risk_free), convention)
        convention = replace(convention, risk_free=float(risk_free))
    return Returns(table, convention, aligned, zeros)


def to_returns(prices: Any, kind: str = "simple") -> Any:
    """Turn prices into decimal returns.

    A date with no price has no return, and the next return spans the gap, so no move is lost.

    Parameters
    ----------
    prices : Series, DataFrame or array
        Positive prices, one row for each date.
    kind : {"simple", "log"}

    Returns
    -------
    Series or DataFrame
        Oldest first, without the first date.

    Examples
    --------
    >>> bf.to_returns(pd.Series([100.0, 110.0, None, 99.0])).round(2).tolist()
    [0.1, nan, -0.1]
    """
    require_choice(kind, KINDS, "kind")
    table = trim(as_table(prices, "prices"), "prices")
    refuse_cells(
        table <= 0,
        "prices",
        "is zero or negative",
        "no return exists there, so set it to NaN or cut the series",
    )
    if len(table) < 2:
        raise InputError("prices needs at least 2 dates to give a return.")
    growth = (table / table.ffill().shift()).iloc[1:]
    returns = np.log(growth) if kind == "log" else growth - 1
    if np.ndim(prices) == 1:
        return returns.iloc[:, 0].rename(getattr(prices, "name", None))
    return returns
