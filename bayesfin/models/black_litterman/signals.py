"""Views that come from a signal: a backtest, momentum, or a direction with no figure."""

from typing import Any, Unpack

import numpy as np
import pandas as pd

from bayesfin.data.returns import ReturnsOptions, check_returns
from bayesfin.data.tables import require_dates
from bayesfin.errors import InputError
from bayesfin.labels import require_count
from bayesfin.models.black_litterman import market as markets
from bayesfin.predictive import checks
from bayesfin.predictive.views import View

_LEAST_TESTS = 12
_LEAST_LOOKBACK = 3


def backtested_view(assets: Any, returns: Any, **reading: Unpack[ReturnsOptions]) -> View:
    """Expect a strategy to earn what it did in a backtest, give or take that mean's standard error.

    Parameters
    ----------
    assets : name, list, dict or Series
        What the strategy holds now, as in `View`.
    returns : Series or array
        Its past excess returns, which those of a long-short strategy are as they stand.
    **reading
        `kind`, `unit`, `periods_per_year` and `risk_free`; see docs/conventions.md.

    Returns
    -------
    View

    Examples
    --------
    >>> view = bf.backtested_view({"value": 1, "growth": -1}, bf.datasets.factors()["HML"])
    >>> round(view.value, 2), round(view.sd, 2)
    (0.04, 0.01)
    """
    checked = check_returns(returns, **reading).complete_dates()
    earned = checked.convention.to_simple(checked.single("backtested_view").to_numpy())
    require_dates(len(earned), _LEAST_TESTS, "backtested_view")
    annual = earned * checked.convention.per_year("A view, which is annual,")
    value, sd = float(annual.mean()), float(annual.std(ddof=1) / np.sqrt(len(annual)))
    if max(abs(value), sd) >= 1:
        raise InputError(
            f"The backtest earned {value:.0%} a year, give or take {sd:.0%}, which is no usable "
            "view; test it on a longer history."
        )
    return View(assets, value, sd=sd)


def momentum_view(
    returns: Any,
    lookback: int | None = None,
    *,
    skip: int = 0,
    share: float = 0.5,
    **reading: Unpack[ReturnsOptions],
) -> View:
    """Expect past winners to beat past losers by what that rule earned in a backtest.

    Assets are ranked by their past return over its volatility. Each side is weighted by inverse
    volatility and sums to one. The backtest forms the portfolio in each period from earlier
    returns alone, and `backtested_view` turns its record into a value and an uncertainty.

    Parameters
    ----------
    returns : DataFrame or array
        Dates by assets.
    lookback : int, optional
        The periods that a ranking covers; nine months' worth by default.
    skip : int
        The latest periods to leave out of a ranking.
    share : float
        The fraction of the assets on each side, at most a half.
    **reading
        `kind`, `unit`, `periods_per_year` and `risk_free`; see docs/conventions.md.

    Returns
    -------
    View

    Examples
    --------
    >>> view = bf.momentum_view(bf.datasets.industries(), share=0.25)
    >>> len(view.assets), view.value > 2 * view.sd
    (6, True)
    """
    market = markets.from_history(returns, None, **reading)
    table, assets = market.returns.table, len(market.assets)
    lookback = max(_LEAST_LOOKBACK, round(0.75 * market.per_year)) if lookback is None else lookback
    require_count(lookback, "lookback", least=_LEAST_LOOKBACK)
    require_count(skip, "skip", least=0)
    if assets < 2:
        raise InputError("momentum_view needs at least 2 assets to rank.")
    if not 0 < checks.number(share, "share") <= 0.5:
        raise InputError(f"share must be over 0 and at most 0.5, not {share!r}.")
    require_dates(len(table), lookback + skip + _LEAST_TESTS, "momentum_view")
    # Excess returns can pass -100%, where there is no logarithm.
    window, formed = (
        np.log1p(table.clip(lower=-0.9999)).rolling(lookback),
        slice(lookback - 1, len(table) - skip),
    )
    growth, sd = window.sum().iloc[formed], window.std().iloc[formed]
    # A price that stood still has no momentum to rank.
    sd = sd.where(sd > 1e-6 * table.std())
    score, count = growth / sd, sd.count(axis=1)
    side = np.minimum(np.floor(share * count + 1e-9).clip(lower=1), count // 2)
    ranks = (score.rank(axis=1, ascending=low, method="max") for low in (False, True))
    winners, losers = ((1 / sd).where(rank.le(side, axis=0), 0) for rank in ranks)
    weights = winners.div(winners.sum(axis=1), axis=0) - losers.div(losers.sum(axis=1), axis=0)
    held = weights.fillna(0.0).to_numpy()
    # Only a gap in an asset that is held loses a period; one with no portfolio is no test.
    parts = (table.iloc[lookback + skip :] * held[:-1]).where(held[:-1] != 0, 0.0)
    earned = parts.sum(axis=1, skipna=False)[held[:-1].any(axis=1)].rename("momentum")
    now = pd.Series(held[-1], market.assets)
    if not now.any():
        raise InputError("The latest returns show no winner and loser; use a longer lookback.")
    require_dates(earned.count(), _LEAST_TESTS, "The backtest of momentum_view")
    return backtested_view(now[now != 0], earned, unit="decimal", periods_per_year=market.per_year)


def qualitative_view(
    assets: Any,
    cov: Any,
    information_coefficient: float,
    *,
    benchmark: Any = None,
    cov_periods_per_year: float | None = None,
    **uncertainty: Any,
) -> View:
    """Put a figure on "this will do well": the information coefficient times its tracking error.

    Parameters
    ----------
    assets : name, list, dict or Series
        As in `View`: ``{"CH": 1, "US": -1}`` says that CH will beat US.
    cov : DataFrame
        The annual covariance of decimal returns.
    information_coefficient : float
        The correlation between such calls and what follows, like 0.1. Negative for "will do badly".
    benchmark : Series or dict, optional
        Its weights or market values. A view whose weights do not sum to zero needs it.
    cov_periods_per_year : float, optional
        As in `black_litterman`.
    **uncertainty
        `sd`, `confidence` or `interval`, as in `View`.

    Returns
    -------
    View
        For `black_litterman` with ``active=True``.

    Examples
    --------
    >>> cov = 12 * bf.datasets.industries().cov()
    >>> round(bf.qualitative_view({"Hlth": 1, "Money": -1}, cov, 0.1).value, 3)
    0.014
    """
    if abs(checks.number(information_coefficient, "information_coefficient")) > 1:
        raise InputError(
            "information_coefficient is a correlation, from -1 to 1; "
            f"got {information_coefficient:g}."
        )
    market = markets.from_covariance(cov, None, cov_periods_per_year, invertible=False)
    position = View(assets, 0.0).weights(market.assets)
    if benchmark is not None:
        position = position - position.sum() * markets.shares(benchmark, market.assets, "benchmark")
    elif abs(position.sum()) > 1e-9:
        raise InputError(
            "The tracking error of this view needs benchmark=, as it is not long-short."
        )
    tracking_error = np.sqrt(max(position @ market.cov @ position, 0.0))
    return View(assets, float(information_coefficient * tracking_error), **uncertainty)
