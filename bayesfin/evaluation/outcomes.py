"""What really happened to each asset, read in the way that a backtest's model reads it."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesfin.data.dates import resolve_periods_per_year
from bayesfin.data.rates import check_rates, rate_per_period
from bayesfin.data.returns import Convention
from bayesfin.data.screening import parse_trust
from bayesfin.data.tables import as_table
from bayesfin.data.watching import Reading
from bayesfin.errors import InputError
from bayesfin.evaluation.history import Windows
from bayesfin.labels import listing, when

# Conventions such as 252 and 365 days a year differ by less than this factor.
_OTHER_FREQUENCY = 1.6
_EVERY_DAY = 365


@dataclass(frozen=True)
class Outcomes:
    """Total returns and the risk-free return of each date, in the input's own unit and kind.

    `rates` is None where no rate is known. `others` holds the model's other tables, and `assumed`
    an annual rate that was taken from the model.
    """

    windows: Windows
    rates: pd.Series | None
    convention: Convention
    others: Mapping[str, pd.DataFrame]
    assumed: float | None

    @classmethod
    def of(
        cls, windows: Windows, first: int, stated: Mapping[str, Any], seen: Reading | None
    ) -> Self:
        """Read returns as stated, or else as the model did. Rates must exist from row `first`."""
        keywords, table = _merged(stated, seen.keywords if seen else {}), windows.table
        given = windows.given
        convention = Convention(
            keywords.get("kind", "simple"),
            keywords.get("unit"),
            resolve_periods_per_year(table.index, keywords.get("periods_per_year"), given.index),
            trust=parse_trust(keywords.get("trust")),
        )
        windows.require_terms(convention)
        booked = windows.is_loss(given) & (given == -convention.scale)
        convention.require_returns(given.mask(booked), "returns")
        rate, rates = keywords.get("risk_free"), None
        if isinstance(rate, Real):
            rates = pd.Series(rate_per_period(float(rate), convention), table.index)
        elif rate is not None:
            found = windows.beside(as_table(rate, "risk_free", most_columns=1), "risk_free")
            rates, traded = found.iloc[:, 0], table.notna().any(axis=1)
            if (lacking := (rates.isna() & traded).iloc[first:]).any():
                raise InputError(
                    f"risk_free has no value on {when(lacking.idxmax())}, which the backtest "
                    "covers; pass it the whole Series as risk_free=, or cut the returns."
                )
            check_rates(found.dropna(), convention)
            rates = rates.mask(rates.isna() & ~traded, 0.0)
        assumed = float(rate) if isinstance(rate, Real) and "risk_free" not in stated else None
        return cls(windows, rates, convention, seen.others if seen else {}, assumed)

    def require_same_terms(self, periods_per_year: float | None, seen: Reading | None) -> None:
        """Refuse a window's forecast of other periods, or over another rate, than these."""
        ours, theirs = self.convention.periods_per_year, periods_per_year
        if ours and theirs and max(ours / theirs, theirs / ours) > _OTHER_FREQUENCY:
            raise InputError(
                f"The model's forecast has periods_per_year={theirs:g}, and the returns have "
                f"{ours:g}. Forecast the periods of the returns, not annual figures, and say so "
                f"with periods_per_year={ours:g}."
            )
        if seen and seen.others and theirs and ours == _EVERY_DAY > 1.15 * theirs:
            raise InputError(
                "The returns have a seven-day week, and the model's factors have fewer days. Add "
                "a column that trades on the factors' days to the returns, or use weekly returns."
            )
        rate: Any = seen.keywords["risk_free"] if seen else self.assumed
        if self.assumed is not None and not np.array_equal(rate, self.assumed):
            raise InputError(
                "The model's risk_free changes from window to window, so what cash earned is "
                "unknown; pass the backtest the whole Series of returns per period as risk_free=."
            )

    def simple(self, assets: pd.Index, *, excess: bool = False) -> np.ndarray:
        """Give decimal simple returns by date and asset, with NaN for a gap."""
        values = self.windows.table.reindex(columns=assets)
        for name in assets[~assets.isin(self.windows.table.columns)]:
            values[name] = self._factor(name)
        if excess and self.rates is not None:
            values = values.sub(self.rates, axis=0)
        return self.convention.to_simple(values.to_numpy())

    def _factor(self, name: Any) -> pd.Series:
        """A pricing model can also hold its factors, which it was given as excess returns."""
        found = [table[[name]] for table in self.others.values() if name in table.columns]
        if not found or self.rates is None:
            raise InputError(
                f"The model forecasts {listing([name])}, which is no column of returns; keep the "
                "names of the columns, and add any other asset to the table."
            )
        factor = self.windows.beside(found[0], "factors")[name]
        if np.isnan(factor.iloc[-1]):
            raise InputError(
                f"The factor {listing([name])} ends on {when(factor.last_valid_index())}, before "
                "the returns, so what it earned is unknown. Give the model the whole Series, of "
                "which it uses only the window's dates, or cut the returns."
            )
        return factor + self.rates


def _merged(stated: Mapping[str, Any], seen: Mapping[str, Any]) -> dict[str, Any]:
    for key, default in (("kind", "simple"), ("unit", "decimal")):
        if seen and key in stated and stated[key] != (theirs := seen[key] or default):
            raise InputError(
                f"The backtest has {key}={stated[key]!r}, and the model reads the same numbers as "
                f"{theirs!r}; pass it to the model too."
            )
    return {**seen, **stated}
