"""The one way in for returns: their kind, unit, frequency and risk-free rate."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal, TypedDict

import numpy as np
import pandas as pd

from bayesfin.data.calendar import Trading, by_period, single_periods
from bayesfin.data.companions import are_returns, on_periods, with_traded
from bayesfin.data.dates import align, one_row_a_period, resolve_periods_per_year
from bayesfin.data.periods import Calendar, compounded
from bayesfin.data.plausibility import require_prices, require_returns
from bayesfin.data.rates import check_rates, rate_per_period
from bayesfin.data.resampling import last_prices
from bayesfin.data.screening import Trust, parse_trust, screen_moves
from bayesfin.data.tables import (
    as_table,
    has_dates,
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
    trust: str | Sequence[str] | bool | None


@dataclass(frozen=True)
class Convention:
    """What the numbers in a table of returns mean.

    `risk_free` is None for total returns, the annual rate that was subtracted, or "series".
    """

    kind: str = "simple"
    unit: str | None = None
    periods_per_year: float | None = None
    risk_free: float | str | None = None
    trust: Trust = False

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
        screen_moves(table, what, kind=self.kind, scale=self.scale, trust=self.trust)


@dataclass(frozen=True)
class Returns:
    """Checked returns, oldest first, in the input's own unit and net of any risk-free rate.

    `table` has a row for each period, and NaN for what is unobserved: a gap, a stale price, or a
    return that spans a gap. `others` holds the tables that came with it, on the same dates.
    `zeros` marks the returns that were exactly zero before the risk-free rate came off.
    """

    table: pd.DataFrame
    convention: Convention
    others: dict[str, pd.DataFrame]
    zeros: pd.DataFrame
    trading: Trading = field(default_factory=Trading)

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
        return replace(self, table=self.table[whole], others=others, zeros=self.zeros[whole])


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
    trust: Any = None,
    **unknown: Any,
) -> Returns:
    """Check returns, put them and `others` on the same periods, and subtract the risk-free rate.

    Parameters
    ----------
    data : Series, DataFrame or array
        One row for each date.
    what : str
        The argument's name, for messages.
    others : dict of DataFrame, optional
        Tables from `as_table`, such as regressors, by their argument's name.
    surely_returns : bool
        False for a response that may be anything; a forecast then checks it as returns. Its
        zeros and gaps are read as those of returns only if it has dates and looks like them.
    must_vary : bool
        Whether to refuse constant and copied columns.
    kind, unit, periods_per_year, risk_free, trust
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
    table, others = read_rows(data, what), dict(others or {})
    stated = {"kind": kind, "unit": unit, "periods_per_year": periods_per_year, "trust": trust}
    note_reading(table, dict(others), risk_free=risk_free, **stated)
    convention = Convention(kind, unit, trust=parse_trust(trust))
    surely_returns = surely_returns or risk_free is not None
    of_prices = surely_returns or (
        has_dates(table) and all(are_returns(table[x], convention.scale) for x in table)
    )
    calendar, kept = Calendar(), np.full(len(table), True)
    if of_prices:
        whole = with_traded(table, others, what)
        kept = (calendar := Calendar.of(whole)).periods(whole)
    dates = table.index[kept] if of_prices else table.dropna(how="all").index
    per_year = resolve_periods_per_year(dates, periods_per_year, table.index)
    convention = replace(convention, periods_per_year=per_year)
    if surely_returns:
        convention.require_returns(table, what)

    if risk_free is not None and not isinstance(risk_free, Real):
        others["risk_free"] = as_table(risk_free, "risk_free", most_columns=1)
    terms = kind, convention.scale
    if of_prices:
        others = {key: on_periods(x, key, table.index, kept, *terms) for key, x in others.items()}
    earned, *aligned = align({what: by_period(table, kept, *terms), **others})
    table, trading, others = earned, Trading(), dict(zip(others, aligned, strict=True))
    if of_prices:
        table, trading = single_periods(
            earned, calendar, per_year, what=what if must_vary else None
        )
    zeros = table == 0
    if must_vary:
        require_variation(earned, what)
        require_distinct(earned, what)
    rates = others.pop("risk_free", None)
    table, convention = net_of_rate(table, convention, risk_free if rates is None else rates)
    if must_vary and rates is not None:
        require_variation(earned - rates.to_numpy(), f"{what} less risk_free")
    return Returns(table, convention, others, zeros, trading)


def read_rows(data: Any, what: str) -> pd.DataFrame:
    """Give prices or returns as a table with no empty rows at its ends, and no period twice."""
    return one_row_a_period(trim(as_table(data, what), what))


def earned_returns(data: Any, what: str) -> pd.DataFrame:
    """Give each period's decimal simple return as an account would book it, gaps spanned."""
    table = read_rows(data, what)
    kept = Calendar.of(table).periods(table)
    per_year = resolve_periods_per_year(table.index[kept], None)
    Convention(periods_per_year=per_year).require_returns(table, what)
    return compounded(table, kept, "simple", 1.0)


def net_of_rate(
    table: pd.DataFrame, convention: Convention, rate: Any
) -> tuple[pd.DataFrame, Convention]:
    """Take off an annual rate, or a table of each row's risk-free return; None takes nothing."""
    if isinstance(rate, pd.DataFrame):
        check_rates(rate[table.notna().any(axis=1)], convention)
        return table - rate.to_numpy(), replace(convention, risk_free="series")
    if rate is None:
        return table, convention
    net = table - rate_per_period(float(rate), convention)
    return net, replace(convention, risk_free=float(rate))


def to_returns(
    prices: Any, kind: str = "simple", *, frequency: str | None = None, trust: Any = None
) -> Any:
    """Turn prices into decimal returns.

    A date with no price has no return, and the next return spans the gap, so no move is lost.

    Parameters
    ----------
    prices : Series, DataFrame or array
        Positive prices, one row for each date. A last price of 0 is a total loss.
    kind : {"simple", "log"}
    frequency : {"weekly", "monthly", "quarterly", "annual"}, optional
        Use each asset's last price in each such period, so that assets that are priced at
        different frequencies can share a table. Weeks end on Friday. An unfinished last period is
        left out.
    trust : str, list of str or bool, optional
        The columns whose huge moves are real, or True for all; see docs/conventions.md.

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
    table = read_rows(prices, "prices")
    worthless = _worthless(table) & (kind == "simple")
    require_prices(table.mask(worthless))
    if len(table) < 2:
        raise InputError("prices needs at least 2 dates to give a return.")
    if worthless.any(axis=None):
        report(
            f"The price of {listing(table.columns[worthless.any()])} ends at zero, first on "
            f"{when(worthless.any(axis=1).idxmax())}, which is a loss of 100%; if it is only "
            "missing, set it to NaN."
        )
        table = table.mask(worthless.cumsum() > 1)
    returns = _changes(table, kind)
    screen_moves(returns, "prices", kind=kind, trust=parse_trust(trust))
    if frequency is not None:
        returns = _changes(last_prices(table, frequency), kind)
    if np.ndim(prices) == 1:
        return returns.iloc[:, 0].rename(getattr(prices, "name", None))
    return returns


def _changes(prices: pd.DataFrame, kind: str) -> pd.DataFrame:
    growth = (prices / prices.ffill().shift()).iloc[1:]
    return np.log(growth) if kind == "log" else growth - 1


def _worthless(prices: pd.DataFrame) -> pd.DataFrame:
    """Mark the zeros that follow an asset's last positive price."""
    positive = prices > 0
    return (prices == 0) & positive.cummax() & ~positive[::-1].cummax()[::-1]
