"""What Black-Litterman knows of the market: a given covariance, or a history of returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesfin import limits
from bayesfin.data.dates import resolve_periods_per_year
from bayesfin.data.returns import Convention, Returns, check_returns
from bayesfin.data.tables import as_table
from bayesfin.errors import InputError
from bayesfin.labels import listing, require_count
from bayesfin.models.parts.gaps import require_histories
from bayesfin.predictive import checks
from bayesfin.priors.defaults import DefaultMoments
from bayesfin.priors.forgetting import decaying_weights, half_life_scores

_MOST_VOLATILITY = 3
_LEAST_EIGENVALUE = 1e-10
# Below both, annual volatilities are those of bonds alone, and more often a month's of stocks.
_LEAST_MEDIAN_VOLATILITY, _LEAST_TOP_VOLATILITY = 0.09, 0.13


@dataclass(frozen=True)
class Market:
    """Annual decimal figures, and the decimal simple returns behind them, which may be no rows.

    `cov` is the given or the sample covariance. Each date counts in it with its entry of `weights`,
    and in `mean` and `years` in full. `default` gives the default prior for the returns.
    """

    returns: Returns
    cov: np.ndarray
    mean: np.ndarray
    years: float
    weights: np.ndarray
    default: Callable[[], DefaultMoments] | None = None

    @property
    def assets(self) -> pd.Index:
        """The names of the assets."""
        return self.returns.table.columns

    @property
    def weighted(self) -> bool:
        """Whether older dates count for less."""
        return bool((self.weights < 1).any())

    @property
    def has_gaps(self) -> bool:
        """Whether some asset lacks some date."""
        return bool(self.returns.table.isna().any(axis=None))

    @property
    def per_year(self) -> float:
        """The number of periods in a year."""
        return self.returns.convention.per_year("Black-Litterman, which works in annual terms,")


def from_covariance(
    cov: Any, periods_per_year: float | None, cov_per_year: float | None, *, invertible: bool = True
) -> Market:
    """Check a covariance of decimal returns: annual, or of periods that number `cov_per_year`."""
    assets = checks.labelled_table(cov, "cov").columns
    require_count(len(assets), "The number of assets in cov", most=limits.ASSETS)
    matrix = checks.covariance_by_name(cov, assets)
    if cov_per_year is not None:
        matrix = matrix * checks.number(cov_per_year, "cov_periods_per_year", above=0)
    sd = np.sqrt(np.diag(matrix))
    if (
        not cov_per_year
        and np.median(sd) < _LEAST_MEDIAN_VOLATILITY
        and sd.max() < _LEAST_TOP_VOLATILITY
    ):
        raise InputError(
            f"cov gives no asset a volatility over {sd.max():.1%}, so it may be of monthly or "
            "daily returns; pass cov_periods_per_year=12 or 252, or 1 if it is annual."
        )
    if (large := sd > _MOST_VOLATILITY).any():
        raise InputError(
            f"cov gives {listing(assets[large])} a volatility over {_MOST_VOLATILITY:.0%} a year, "
            "which looks like percent; give decimals, with 0.04 for a volatility of 20%."
        )
    values, vectors = np.linalg.eigh(matrix / np.outer(*[np.where(sd > 0, sd, 1)] * 2))
    if invertible and values[0] < _LEAST_EIGENVALUE:
        loadings = np.abs(vectors[:, 0])
        raise InputError(
            f"cov is singular: a mix of {listing(assets[loadings > loadings.max() / 2])} has no "
            "risk. Drop one, or pass the returns themselves, which works for any number of assets."
        )
    empty = as_table(pd.DataFrame(matrix, columns=assets), "cov").iloc[:0]
    per_year = resolve_periods_per_year(empty.index, periods_per_year) or 1
    convention = Convention(periods_per_year=per_year, risk_free=0.0)
    return Market(
        Returns(empty, convention, {}, empty), matrix, np.zeros(len(assets)), 0.0, np.empty(0)
    )


def from_history(returns: Any, half_life: Any = None, **reading: Any) -> Market:
    """Check returns, and restate them as decimal simple ones, which views are about."""
    checked = check_returns(returns, **reading)
    checked = replace(checked, table=checked.table.dropna(how="all"))
    per_year = checked.convention.per_year("Black-Litterman, which works in annual terms,")
    Y = checked.convention.to_simple(checked.table.to_numpy())
    table = pd.DataFrame(Y, checked.table.index, checked.table.columns)
    convention = replace(checked.convention, kind="simple", unit="decimal")
    if isinstance(half_life, str) and half_life == "auto":
        half_life = float(half_life_scores(Y).idxmax())
    weights = decaying_weights(len(Y), np.inf if half_life is None else half_life)
    require_histories(checked, weights, "black_litterman")
    default = cache(partial(DefaultMoments.of, Y, weights, convention))
    cov = np.atleast_2d(np.cov(Y, rowvar=False, aweights=weights))
    if np.isnan(Y).any():  # there is no sample covariance, so a rough posterior's stands in
        cov = default().rough_covariance.mean_cov
    return Market(
        replace(
            checked,
            table=table,
            convention=replace(convention, risk_free=convention.risk_free or 0.0),
        ),
        per_year * cov,
        per_year * np.nanmean(Y, axis=0),
        len(Y) / per_year,
        weights,
        default,
    )


def shares(market_weights: Any, assets: pd.Index, what: str = "market_weights") -> np.ndarray:
    """Turn market weights or values into shares of their total."""
    if isinstance(market_weights, dict | pd.Series) and assets.inferred_type == "string":
        market_weights = pd.Series(market_weights).rename(str)
    values = checks.holdings(market_weights, assets, what)
    if (values < 0).any() or not values.any():
        raise InputError(
            f"{what} must be weights or market values, none negative and not all zero; "
            f"check {listing(assets[values <= 0])}."
        )
    return values / values.sum()


def aversion(
    market: Market, weights: np.ndarray, exposure: np.ndarray, stated: Any, premium: float | None
) -> float:
    """Give the market's risk aversion: as stated, or its premium over weights @ exposure."""
    if premium is None and isinstance(stated, Real):
        return checks.number(stated, "risk_aversion", above=0)
    if premium is None and stated != "implied":
        raise InputError(f'risk_aversion must be a positive number or "implied", not {stated!r}.')
    if premium is not None:
        if stated != "implied":
            raise InputError('market_premium has an effect only with risk_aversion="implied".')
        premium = checks.number(premium, "market_premium", above=0)
        premium = checks.annual_decimal(premium, "market_premium", most=1)
    elif not market.mean.any():
        raise InputError(
            'risk_aversion="implied" needs returns, or market_premium=, the annual expected '
            "excess return of the market."
        )
    elif (premium := weights @ market.mean) <= 0:
        raise InputError(
            f"The market earned {premium:.2%} a year over the risk-free rate in these returns, "
            "which implies no risk aversion; pass market_premium=."
        )
    return float(premium / (weights @ exposure))
