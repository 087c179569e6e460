"""Walking a model's value at risk and expected shortfall forward through history."""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

from bayesfin import limits
from bayesfin.data.dates import on_dates_of
from bayesfin.data.tables import as_table
from bayesfin.data.watching import Reading
from bayesfin.errors import InputError, report
from bayesfin.evaluation.outcomes import Outcomes
from bayesfin.evaluation.risk_records import RiskBacktest
from bayesfin.evaluation.windows import Modeller, Windows, over_horizon, walk
from bayesfin.inference.forecasting import forecast, predictive_of
from bayesfin.inference.jobs import Log, Misuse
from bayesfin.inference.updating import trusted, with_new_data
from bayesfin.labels import listing, require_count, require_names, when
from bayesfin.models import garch
from bayesfin.models.fitted import Fitted
from bayesfin.predictive import Predictive, checks, risk

# Each forecast has this many draws in its tail, which makes a 99% VaR steady to about 1%.
_TAIL_DRAWS, _LEAST_DRAWS, _MOST_DRAWS = 500, 20_000, 1_000_000
_POSTERIOR_DRAWS = 1000
_FORECAST_OPTIONS = pd.Index(["draws", "exog", "force", "name", "parameter_uncertainty"])
_MOST_FRACTIONS = 20

type Figures = tuple[float, float]


def backtest_risk(
    returns: Any,
    model: Callable[..., Any] = garch,
    level: float = 0.99,
    horizon: int = 1,
    window: int = 1000,
    refit_every: int = 250,
    weights: Any = None,
    executor: Executor | None = None,
    *,
    expanding: bool = False,
    overlapping: bool = False,
    forecast_options: Mapping[str, Any] | None = None,
    folder: str | os.PathLike[str] | None = None,
    random_seed: int | np.random.Generator | None = None,
    progress: bool = True,
    **options: Any,
) -> RiskBacktest:
    """Forecast value at risk and expected shortfall from each date's past, and test them.

    Between refits, each new return is filtered through the last posterior, as by
    ``forecast(new_data=...)``. A horizon in which a return is missing is left out.

    Parameters
    ----------
    returns : Series, DataFrame or array
    model : callable
        From the past returns to a `pymc.Model`, a fit or a `Predictive`.
    level : float
    horizon : int
        The periods in each forecast.
    window : int
        The periods in each fit, or in the first if `expanding`.
    refit_every : int
        The periods between fits.
    weights : Series or dict, optional
        Holdings at the start of each horizon, as fractions or money. Several assets need them.
    executor, folder, random_seed, progress
        As in `fit_many`.
    expanding : bool
    overlapping : bool
        Forecast on every date, not once a horizon. Overlapping losses are not independent, so the
        tests still count only one forecast a horizon.
    forecast_options : dict, optional
        `draws`, `exog`, `force`, `name` or `parameter_uncertainty`, as in `forecast`.
    **options
        As in `backtest`.

    Returns
    -------
    RiskBacktest

    Examples
    --------
    >>> result = bf.backtest_risk(bf.datasets.sp500()[-750:], window=500, random_seed=1)
    >>> result.tests.index.tolist()
    ['Kupiec', 'independence', 'conditional coverage']
    """
    windows = Windows.of(returns, window, expanding, min_history=None)
    table, level = windows.table, checks.probability_level(level)
    require_count(horizon, "horizon", most=limits.HORIZON)
    require_count(refit_every, "refit_every")
    require_names(
        pd.Index(forecast_options or []), _FORECAST_OPTIONS, "forecast_options", complete=False
    )
    if overlapping and horizon == 1:
        raise InputError("overlapping has no effect with horizon=1; leave it out.")
    held = pd.Series(checks.holdings(weights, table.columns), table.columns)
    if (held := held[held != 0]).empty:
        raise InputError("weights are all zero, so there is no risk to forecast.")
    origins = _origins(table[held.index], window, horizon, 1 if overlapping else horizon)
    running = {"random_seed": random_seed, "folder": folder, "on_worker": executor is not None}
    modeller = Modeller.of(model, returns, options, forecast_options, **running)
    refits = origins - (origins - window) % refit_every

    def arguments(row: int) -> tuple:
        past, steps = windows.before(row), origins[refits == row] - row
        return past, table.iloc[row : row + steps[-1]][past.columns], steps

    log, work = Log("windows", spell=when), _Forecaster(modeller, level, horizon, held)
    blocks = walk(work, arguments, np.unique(refits).tolist(), table.index, log, executor, progress)
    outcomes, figures = None, {}
    with closing(blocks):
        for row, block in ((row, block) for row, block in blocks if block):
            outcomes = outcomes or Outcomes.of(table, row, modeller.stated, block.reading)
            if block.excess and outcomes.rates is None:
                raise InputError("The model forecasts excess returns; pass risk_free= here too.")
            figures[row], excess = block.figures, block.excess
    failures = log.close("so their dates are not tested")
    assert outcomes is not None
    rows, (var, shortfall) = (
        origins[np.isin(refits, list(figures))],
        np.vstack([*figures.values()]).T,
    )
    paths = sliding_window_view(outcomes.simple(held.index, excess=excess), horizon, axis=0)[rows]
    realised = paths[..., 0] if horizon == 1 else np.prod(1 + paths, axis=-1) - 1
    dates = table.index[rows]
    return RiskBacktest(
        returns=pd.Series(realised @ held.to_numpy(), dates, name="return"),
        value_at_risk=pd.Series(var, dates, name="value at risk"),
        expected_shortfall=pd.Series(shortfall, dates, name="expected shortfall"),
        tested=pd.Series((rows - rows[0]) % horizon == 0, dates, name="tested"),
        level=level,
        horizon=horizon,
        failures=failures,
        window=f"{windows.describe()}, refitted every {refit_every:,}",
        in_money=bool(held.abs().sum() > _MOST_FRACTIONS),
    )


def _origins(held: pd.DataFrame, window: int, horizon: int, step: int) -> np.ndarray:
    """Give the first row of each horizon whose outcome is known."""
    rows = np.arange(window, len(held) - horizon + 1, step)
    gaps = np.r_[0, held.isna().any(axis=1).cumsum()]
    whole = gaps[rows + horizon] == gaps[rows]
    if not whole.any():
        raise InputError(
            f"No {horizon:,} periods in a row after the first window have all their returns; "
            "shorten window or horizon, or drop the dates with no trading."
        )
    if not whole.all():
        report(
            f"Left out {(~whole).sum():,} of {len(rows):,} forecasts for a missing return, the "
            f"first from {when(held.index[rows[whole.argmin()]])}."
        )
    return rows[whole]


@dataclass(frozen=True)
class _Block:
    figures: list[Figures]
    excess: bool
    reading: Reading | None


@dataclass(frozen=True)
class _Forecaster:
    """The job of one refit: fit `past`, then forecast after each of `steps` rows of `later`."""

    modeller: Modeller
    level: float
    horizon: int
    held: pd.Series

    def __call__(self, past: pd.DataFrame, later: pd.DataFrame, steps: np.ndarray) -> _Block:
        made, reading = self.modeller.run(past)
        if isinstance(made, Predictive):
            figures = self._figures(over_horizon(made, self.horizon))
            return _Block([figures] * len(steps), made.excess, reading)
        options, key = dict(self.modeller.forecast_options), self.modeller.name(past)
        options.setdefault(
            "draws", int(np.clip(round(_TAIL_DRAWS / (1 - self.level)), _LEAST_DRAWS, _MOST_DRAWS))
        )
        # The fit ends at the last return, which may lie before the end of the window.
        empty = int(past.notna().any(axis=1).to_numpy()[::-1].argmax())
        later, steps = pd.concat([past.iloc[len(past) - empty :], later]), steps + empty
        rng = self.modeller.fitter.generator(key, "forecast")
        if not isinstance(made, xr.DataTree):  # an Average
            if not any(trusted(one, None, None, True).family.filters for one in made.fits.values()):
                still = forecast(made, self.horizon, random_seed=rng, **options)
                return _Block([self._figures(still)] * len(steps), still.excess, reading)
            each = [
                forecast(
                    made, self.horizon, random_seed=rng, **_news(later[:n], reading), **options
                )
                for n in steps
            ]
            return _Block([self._figures(p) for p in each], each[0].excess, reading)
        fit = trusted(made, None, options.get("name"), options.get("force", False))
        fit = (
            fit.thinned(_POSTERIOR_DRAWS)
            if options.get("parameter_uncertainty", True)
            else fit.at_mean()
        )
        walked = self._walk(fit, later, steps, reading, options, rng)
        return _Block(list(walked), fit.convention.excess, reading)

    def _walk(
        self,
        fit: Fitted,
        later: pd.DataFrame,
        steps: np.ndarray,
        reading: Reading | None,
        options: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> Iterator[Figures]:
        draws, exog, known = options["draws"], options.get("exog"), len(fit.returns)
        if not fit.family.filters and isinstance(getattr(exog, "index", None), pd.DatetimeIndex):
            for step in steps:
                coming = _after(exog, later[:step])
                yield self._figures(predictive_of(fit, self.horizon, draws, coming, rng))
            return
        if not fit.family.filters:
            yield from [self._figures(predictive_of(fit, self.horizon, draws, exog, rng))] * len(
                steps
            )
            return
        if len(later.columns) > 1:
            later = later[later.columns.intersection(fit.assets)]
        if news := _news(later, reading):
            fit = with_new_data(fit, news["new_data"], exog, news.get("risk_free"))
        if self.horizon == 1 and news and exog is None and "onwards" in fit.family.abilities:
            yield from self._in_one_pass(fit, known + steps, draws, rng)
            return
        for step in steps:
            tables = {name: table.iloc[: known + step] for name, table in fit.tables.items()}
            yield self._figures(
                predictive_of(replace(fit, tables=tables), self.horizon, draws, exog, rng)
            )

    def _in_one_pass(
        self, fit: Fitted, rows: np.ndarray, draws: int, rng: np.random.Generator
    ) -> Iterator[Figures]:
        """Filter once for all dates, where `forecast` would filter from the start for each."""
        (size,) = self._holdings(fit.assets)
        padded = fit.returns.reset_index(drop=True).reindex(range(rows[-1] + 1))
        fit = replace(fit, tables={**fit.tables, fit.response: padded}).resampled(_POSTERIOR_DRAWS)
        for values in fit.family.ability("onwards")(fit, rows, -(-draws // fit.size), rng):
            losses = -size * np.maximum(fit.convention.to_simple(values.ravel()), -1)
            yield risk.loss_quantile(losses, self.level), risk.tail_mean(losses, self.level)

    def _figures(self, predictive: Predictive) -> Figures:
        held = pd.Series(self._holdings(predictive.assets), predictive.assets)
        var = predictive.value_at_risk(self.level, held)
        if "expected_shortfall" in predictive.missing:
            return var, np.nan
        return var, predictive.expected_shortfall(self.level, held)

    def _holdings(self, assets: pd.Index) -> np.ndarray:
        names = self.held.index
        if len(assets) == 1 == len(names) and (self.modeller.takes_series or assets[0] == 0):
            return self.held.to_numpy()
        if len(lacking := names[~names.isin(assets)]):
            raise InputError(f"The model gives no forecast of {listing(lacking)}, which is held.")
        return self.held.reindex(assets, fill_value=0.0).to_numpy()


def _news(later: pd.DataFrame, reading: Reading | None) -> dict[str, Any]:
    """Give the keywords with which `forecast` takes in the returns since the fit."""
    if later.isna().all(axis=None):
        return {}
    if reading is None:
        raise Misuse(
            "The model changes the returns before it fits them, so later returns can't be filtered "
            "through its fit. Change them before the backtest, or pass refit_every=1."
        )
    rate = reading.keywords["risk_free"]
    return {"new_data": later} | ({"risk_free": rate} if np.ndim(rate) else {})


def _after(exog: Any, seen: pd.DataFrame) -> Any:
    """Drop the regressors of dates that have passed since the fit, however they are stamped."""
    if seen.empty:
        return exog
    table = as_table(exog, "exog")
    rows = pd.DataFrame({"row": np.arange(len(table))}, table.index)
    last = on_dates_of(seen, rows, ("returns", "exog"))["row"].iloc[-1]
    if np.isnan(last):
        raise InputError(f"exog has no row for {when(seen.index[-1])}; give one for each date.")
    return table.iloc[int(last) + 1 :]
