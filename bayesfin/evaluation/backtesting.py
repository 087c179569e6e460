"""Walking a model and an optimiser forward through history."""

import os
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from inspect import signature
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesfin.data.calendar import single_periods
from bayesfin.data.completing import completed
from bayesfin.data.periods import Calendar
from bayesfin.errors import FailureWarning, InputError, held_reports, report
from bayesfin.evaluation.history import Windows
from bayesfin.evaluation.ledger import Ledger
from bayesfin.evaluation.outcomes import Outcomes
from bayesfin.evaluation.track_records import RISK_AVERSION, Backtest
from bayesfin.evaluation.windows import Modeller, over_horizon, walk
from bayesfin.inference.jobs import MOST_AHEAD, Failure, Log
from bayesfin.labels import listing, require_choice, require_count, when
from bayesfin.models import mean_covariance
from bayesfin.portfolio import Portfolio, max_utility
from bayesfin.portfolio.arguments import parse_cost, parse_fractions
from bayesfin.predictive import Predictive, checks

_MODEL, _EQUAL, _MARKOWITZ = "model", "equal weights", "plug-in Markowitz"
# Forecasts that wait their turn hold about this many numbers at most.
_NUMBERS_AHEAD, _MATRICES_IN_FORECAST, _LEAST_AHEAD = 200_000_000, 1000, 16


def backtest(
    returns: Any,
    model: Callable[..., Any] = mean_covariance,
    portfolio: Callable[..., Any] | None = None,
    window: int = 120,
    every: int = 1,
    cost: Any = 0.0,
    executor: Executor | None = None,
    *,
    expanding: bool = False,
    min_history: int | None = None,
    initial: Any = 0,
    infeasible: Literal["raise", "hold"] = "raise",
    baselines: bool = True,
    forecast_options: Mapping[str, Any] | None = None,
    folder: str | os.PathLike[str] | None = None,
    random_seed: int | np.random.Generator | None = None,
    progress: bool = True,
    **options: Any,
) -> Backtest:
    """Fit on the past, choose weights, hold them, and move on.

    A window whose fit fails is skipped, so the old holdings stay; a `FailureWarning` and
    `failures` name its date.

    Parameters
    ----------
    returns : DataFrame, Series or array
        Dates by assets, with NaN where an asset does not trade.
    model : callable
        From the past returns to a `pymc.Model`, a fit or a `Predictive`.
    portfolio : callable, optional
        Called as ``portfolio(predictive, current=weights)``; gives a `Portfolio`, or weights by
        name. The default is `max_utility` at a risk aversion of 3, long only, aware of `cost`.
    window : int
        The periods in each fit, or in the first if `expanding`.
    every : int
        The periods between rebalancings, which is also the horizon of each forecast.
    cost : float, Series or dict
        One way, as a decimal of the amount traded. Your own `portfolio` is charged it, and avoids
        it only if you bind ``cost=`` there too.
    executor, folder, random_seed, progress
        As in `fit_many`. Fits run on the executor, and optimisations here.
    expanding : bool
    min_history : int, optional
        The returns that an asset needs in a window to be held. By default half of `window`, or
        half as many as the fullest column has in the first window.
    initial : Series or dict
        The weights held before the first date; 0 is all cash.
    infeasible : {"raise", "hold"}
        What to do on a date on which `portfolio` raises `InputError`.
    baselines : bool
        Also run equal weights, and `portfolio` on each window's sample moments.
    forecast_options : dict, optional
        For `forecast`, such as `draws` (4000 by default) or `exog`, whose row for the first
        period of a forecast holds for all of it.
    **options
        `kind`, `unit`, `periods_per_year`, `risk_free` and `trust` describe `returns`, and go to a
        model that takes them; by default they are what the model itself uses. The rest go to `fit`.
        Draws are exact where the model allows, and then 200 in all by default.

    Returns
    -------
    Backtest

    Examples
    --------
    >>> returns, bills = bf.datasets.industries()[-126:], bf.datasets.factors()["RF"]
    >>> result = bf.backtest(returns, portfolio=bf.portfolio.min_variance, risk_free=bills)
    >>> result.weights.shape
    (6, 12)
    """
    windows = Windows.of(returns, window, expanding, min_history, model, options)
    table = windows.table
    require_count(every, "every")
    require_choice(infeasible, ("raise", "hold"), "infeasible")
    if portfolio is not None:
        _require_optimiser(portfolio)
    running = {"random_seed": random_seed, "folder": folder, "on_worker": executor is not None}
    modeller = Modeller.of(model, returns, options, forecast_options, quick=True, **running)
    modeller = modeller.within(windows)
    rows, log, desk = range(window, len(table), every), Log("windows", spell=when), None
    ahead = _NUMBERS_AHEAD // (_MATRICES_IN_FORECAST * table.shape[1] ** 2)
    forecasts = walk(
        partial(modeller.forecast, every),
        lambda row: (windows.before(row),),
        rows,
        table.index,
        log,
        executor,
        progress,
        min(max(ahead, _LEAST_AHEAD), MOST_AHEAD),
    )
    with closing(forecasts):
        for row, result in forecasts:
            predictive, reading = result or (None, None)
            if desk is None and predictive is not None:
                outcomes = Outcomes.of(windows, row, modeller.stated, reading)
                desk = _Desk(windows, outcomes, row, every, portfolio, infeasible == "raise")
                desk.open(predictive, initial, cost, baselines)
            if predictive is not None:
                outcomes.require_same_terms(predictive.periods_per_year, reading)
            if desk is not None and (refusal := desk.rebalance(row, predictive)):
                log.failures[table.index[row]] = refusal
    failures = log.close("so nothing was traded then")
    assert desk is not None
    return desk.close(failures)


def _per_period(rate: float, predictive: Predictive) -> float:
    """Give one period's part of a rate over the forecast's horizon."""
    per_year = predictive.periods_per_year
    return predictive.annual.mean(rate) / per_year if per_year else rate / predictive.horizon


def _require_optimiser(portfolio: Any) -> None:
    try:
        signature(portfolio).bind(None, current=None)
    except TypeError as error:
        raise InputError(
            "portfolio must be a function such as bayesfin.portfolio.min_variance, to be called as "
            f"portfolio(predictive, current=weights); bind its other arguments first: {error}."
        ) from None


@dataclass
class _Desk:
    """The ledgers of the model and its baselines, from the row `first` on."""

    windows: Windows
    outcomes: Outcomes
    first: int
    every: int
    portfolio: Callable[..., Any] | None
    strict: bool
    refusals: dict[Hashable, str] = field(default_factory=dict)
    # The assets that stopped trading, with the first date on which each sat out.
    stopped: dict[Hashable, Hashable] = field(default_factory=dict)

    def open(self, first: Predictive, initial: Any, cost: Any, baselines: bool) -> None:
        """Start the accounts, over the table's assets and any factors that the model can hold."""
        table, convention = self.windows.table, self.outcomes.convention
        self.assets = table.columns.append(first.assets[~first.assets.isin(table.columns)])
        self.like = first  # the plug-in forecasts take its frequency and its kind of return
        self.realised = self.outcomes.simple(self.assets)
        self.rates = self.outcomes.rates
        if self.rates is not None:
            self.rates = convention.to_simple(self.rates.to_numpy())
        if isinstance(initial, dict | pd.Series):
            initial = pd.Series(
                checks.finite_by_name(initial, self.assets, "initial", 0), self.assets
            )
        held = parse_fractions(initial, self.assets, "initial")
        rates = parse_cost(cost, self.assets, held)
        self.cost = np.zeros(len(held)) if rates is None else rates
        names = [_MODEL, *[_EQUAL, _MARKOWITZ] * baselines]
        self.ledgers = {name: Ledger(held, self.cost) for name in names}

    def rebalance(self, row: int, predictive: Predictive | None) -> Failure | None:
        """Trade on one date, and hold until the next. Give the optimiser's refusal, if any."""
        date, past = self.windows.table.index[row], self.windows.before(row)
        targets, refusal = {}, None
        if predictive is not None and not self.ledgers[_MODEL].ruined:
            try:
                targets[_MODEL] = self._choose(predictive, _MODEL, row)
            except InputError as error:
                if self.strict:
                    raise InputError(self._explained(error, row)) from error
                refusal = Failure.of(error)
        if _EQUAL in self.ledgers and not past.empty:
            targets[_EQUAL] = self.assets.isin(past.columns) / past.shape[1]
            try:
                targets[_MARKOWITZ] = self._choose(self._plug_in(row, past), _MARKOWITZ, row)
            except Exception as error:  # `portfolio` may need what only the model's forecasts have
                self.refusals[date] = Failure.of(error).message
        held = slice(row, row + self.every)
        rates = np.zeros(len(self.realised)) if self.rates is None else self.rates
        # Without new weights the old ones stay, less the assets that have left.
        stays = self.assets.isin(past.columns) | ~self.assets.isin(self.windows.table.columns)
        halted = self.assets.isin(self.windows.halted(row))
        self.stopped |= {name: date for name in self.assets[halted] if name not in self.stopped}
        for name, ledger in self.ledgers.items():
            target = targets.get(name, ledger.held * stays)
            ledger.hold(target, self.realised[held], rates[held], halted)
        return refusal

    def close(self, failures: Mapping[Hashable, str]) -> Backtest:
        """Give the records, and say what the reader must know of them."""
        records = {name: self._record(name) for name in self.ledgers}
        model = records.pop(_MODEL)
        if self.refusals:
            date, cause = next(iter(self.refusals.items()))
            dates = len(self.windows.table.index[self.first :: self.every])
            records[_MARKOWITZ] = replace(records[_MARKOWITZ], failures=self.refusals)
            # A baseline that mostly stands still is not the strategy that its name says.
            fate = "is left out" if len(self.refusals) > dates / 2 else "did not trade then"
            if fate == "is left out":
                del records[_MARKOWITZ]
            report(
                f"The {_MARKOWITZ} baseline has no answer on {len(self.refusals):,} of {dates:,} "
                f"dates, and {fate}. {when(date)}: {cause}",
                FailureWarning,
            )
        if self.stopped:
            report(
                f"{listing(self.stopped)} stopped trading or had a stale price, and sat out "
                f"meanwhile, first on {when(next(iter(self.stopped.values())))}."
            )
        if gaps := self.ledgers[_MODEL].gaps:
            names = self.assets[sorted({asset for _, asset in gaps})]
            report(
                f"{listing(names)} had no return while held, first on "
                f"{when(model.returns.index[gaps[0][0]])}. An asset keeps its last price until its "
                "next return, or is sold at it; put a loss on delisting into the last return."
            )
        return replace(model, baselines=records, failures=failures)

    def _choose(self, predictive: Predictive, name: str, row: int) -> np.ndarray:
        assets = predictive.assets
        if ((at := self.assets.get_indexer(assets)) < 0).any():
            raise InputError(
                f"The model forecasts {listing(assets[at < 0])}, which has no returns."
            )
        current = pd.Series(self.ledgers[name].held[at], assets, name="weight")
        if self.portfolio is None:
            cost = pd.Series(self.cost[at], assets)
            chosen = max_utility(predictive, RISK_AVERSION, current=current, cost=cost)
        else:
            chosen = self.portfolio(predictive, current=current)
        if isinstance(chosen, Portfolio):
            self._learn_rate(chosen, row)
            chosen = chosen.weights
        target = np.zeros(len(self.assets))
        target[at] = checks.finite_by_name(chosen, assets, "The result of portfolio", 0)
        if predictive.excess and self.rates is None and abs(1 - target.sum()) > 1e-6:
            raise InputError(
                "The weights leave cash, whose return is unknown; pass risk_free= to the backtest."
            )
        return target

    def _learn_rate(self, chosen: Portfolio, row: int) -> None:
        """With total returns the rate may have gone to the optimiser alone, anew on each date."""
        rate, predictive = chosen._mandate.risk_free, chosen.predictive
        if self.outcomes.rates is None and rate is not None and not predictive.excess:
            since = 0 if self.rates is None else row
            self.rates = np.empty(len(self.realised)) if self.rates is None else self.rates
            self.rates[since:] = _per_period(rate, predictive)

    def _plug_in(self, row: int, past: pd.DataFrame) -> Predictive:
        """Give the sample moments of the window, in the terms of the model's own forecasts."""
        factors = ~self.assets.isin(self.windows.table.columns)
        wanted, rows = self.assets.isin(past.columns) | factors, slice(row - len(past), row)
        assets = self.assets[wanted]
        with held_reports():  # the model has said what is left out
            earned = pd.DataFrame(self.realised[rows, wanted], past.index, assets)
            earned = earned.mask(past.isna().reindex(columns=assets, fill_value=False))
            sample = single_periods(earned, Calendar(), self.like.periods_per_year)[0].to_numpy()
        if self.like.excess and self.rates is not None:
            sample = sample - self.rates[rows, None]
        filled = completed(sample)
        if len(filled.values) <= len(assets):
            raise InputError(
                f"{len(assets):,} assets have {len(filled.values):,} dates in common, so their "
                "sample covariance is singular."
            )
        one_period = Predictive(
            mean=pd.Series(filled.mean, assets),
            cov=pd.DataFrame(filled.cov(ddof=1), assets, assets),
            draws=None,
            periods_per_year=self.like.periods_per_year,
            as_of=past.index[-1] if self.like.as_of else None,
            excess=self.like.excess,
        )
        return over_horizon(one_period, self.every)

    def _explained(self, error: InputError, row: int) -> str:
        from_cash = row == self.first and not self.ledgers[_MODEL].held.any()
        start = " The first trade starts from cash, unless you pass initial=."
        return (
            f"For the weights held from {when(self.windows.table.index[row])}: {error}"
            f"{start if from_cash and 'Turnover' in str(error) else ''} "
            'Pass infeasible="hold" to keep the old weights on such dates.'
        )

    def _record(self, name: str) -> Backtest:
        ledger = self.ledgers[name]
        dates = self.windows.table.index[self.first :][: len(ledger.returns)]
        traded, held = dates[:: self.every], slice(self.first, self.first + len(dates))
        if ledger.ruined:
            report(f"The strategy {name!r} lost everything on {when(dates[-1])}, and ends there.")
        return Backtest(
            weights=pd.DataFrame(np.array(ledger.weights), traded, self.assets),
            returns=pd.Series(ledger.returns, dates, name="return"),
            turnover=pd.Series(ledger.turnover, traded, name="turnover"),
            costs=pd.Series(ledger.costs, dates, name="cost"),
            risk_free=None if self.rates is None else pd.Series(self.rates[held], dates),
            baselines={},
            failures={},
            periods_per_year=self.outcomes.convention.periods_per_year,
            window=self.windows.describe(),
        )
