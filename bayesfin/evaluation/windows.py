"""What both backtests share: what a user's model makes of each window of the past."""

from collections.abc import Callable, Generator, Hashable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from inspect import Parameter, signature
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesfin.data.returns import ReturnsOptions
from bayesfin.data.screening import already_screened
from bayesfin.data.tables import as_table, has_dates, refuse_cells
from bayesfin.data.watching import Reading, watched_readings
from bayesfin.errors import InputError
from bayesfin.evaluation.history import Windows
from bayesfin.inference.averaging import Average
from bayesfin.inference.forecasting import forecast
from bayesfin.inference.jobs import MOST_AHEAD, Log, Misuse, check_executor, run_jobs
from bayesfin.inference.resuming import Fitter
from bayesfin.inference.trace import group
from bayesfin.labels import listing, when
from bayesfin.predictive import Predictive
from bayesfin.predictive.growth import compounded
from bayesfin.progress import Progress

_DRAWS = 4000
_SET_BY_BACKTEST = ("horizon", "new_data", "risk_free", "random_seed", "model")


@dataclass(frozen=True)
class Modeller:
    """A user's model function, with all that a worker needs to fit and forecast it."""

    function: Callable[..., Any]
    fitter: Fitter
    stated: Mapping[str, Any]
    passed: Mapping[str, Any]
    forecast_options: Mapping[str, Any]
    takes_series: bool
    # Regressors on the backtest's own rows, where they were given by date.
    exog: pd.DataFrame | pd.Series | None = None
    # Whether the whole table is screened for dirty prices, so that a window need not be.
    screened: bool = False

    @classmethod
    def of(
        cls,
        function: Any,
        returns: Any,
        options: dict[str, Any],
        forecast_options: Mapping[str, Any] | None,
        **running: Any,
    ) -> Self:
        """Split `options` into those that say how to read returns, and those for `fit`."""
        if not callable(function) or isinstance(function, pm.BaseModel):
            raise InputError(
                "model must be a function from past returns to a model, such as "
                "bayesfin.models.mean_covariance, uncalled."
            )
        if taken := [key for key in forecast_options or {} if key in _SET_BY_BACKTEST]:
            raise InputError(f"The backtest sets {listing(taken)}; drop it from forecast_options.")
        stated = {k: options[k] for k in ReturnsOptions.__annotations__ if k in options}
        fitter = Fitter.of({k: v for k, v in options.items() if k not in stated}, **running)
        stated = {key: value for key, value in stated.items() if value is not None}
        accepted = signature(function).parameters
        takes_any = any(p.kind is Parameter.VAR_KEYWORD for p in accepted.values())
        # What a partial has bound stays, and is compared with what was stated.
        bound = getattr(function, "keywords", {})
        passed = {
            k: v for k, v in stated.items() if (takes_any or k in accepted) and k not in bound
        }
        return cls(function, fitter, stated, passed, forecast_options or {}, np.ndim(returns) == 1)

    def within(self, windows: Windows) -> Self:
        """Prepare for a backtest on these windows."""
        exog = windows.regressors(self.forecast_options.get("exog"))
        return replace(self, exog=exog, screened=True)

    def run(self, past: pd.DataFrame) -> tuple[Any, Reading | None]:
        """Give a fit or a `Predictive`, and how the model read `past` if it left it unchanged."""
        if past.empty:
            raise InputError("No asset that still trades has enough returns in the window.")
        with watched_readings() as readings, already_screened() if self.screened else nullcontext():
            given = past.iloc[:, 0] if self.takes_series else past
            made = self.function(given.copy(), **self._passed_with(past))
        reading = _reading_of(past, readings)
        logs = any(each.keywords["kind"] == "log" for each in readings)
        if logs and reading is None and "kind" not in self.stated:
            raise Misuse(
                "The model changes the returns and then reads them as log returns, so what they "
                'were is unclear; pass kind="simple" or kind="log" to the backtest.'
            )
        if isinstance(made, Predictive | xr.DataTree | Average):
            self._refuse_idle_options(made)
        else:
            made = self.fitter.fit(made, self.name(past))
        if has_dates(past):
            _require_past(made, past.index[-1])
        return made, reading

    def forecast(self, horizon: int, past: pd.DataFrame) -> tuple[Predictive, Reading | None]:
        """Give the forecast that follows `past`, with as many draws as an optimiser needs."""
        made, reading = self.run(past)
        if isinstance(made, Predictive):
            return over_horizon(made, horizon), reading
        options = {"draws": _DRAWS, **self.forecast_options}
        options["exog"] = self.coming(past.index[-1], horizon)
        with already_screened():
            return forecast(made, horizon, random_seed=self.generator(past), **options), reading

    def coming(self, last: Hashable, horizon: int, *, with_past: bool = False) -> Any:
        """Give `exog` for the forecast that follows `last`: its first period's row, held.

        Later rows were not known when the forecast was made.
        """
        if self.exog is None:
            return self.forecast_options.get("exog")
        first = self.exog.index.get_loc(last) + 1
        lacking = pd.DataFrame(self.exog.iloc[[first]]).isna()
        refuse_cells(lacking, "exog", "has no value", "give one for each date that is forecast")
        if not with_past:
            return self.exog.iloc[[first] * horizon].reset_index(drop=True)
        rows = np.minimum(np.arange(first + horizon), first)
        return self.exog.iloc[rows].set_axis(self.exog.index[: len(rows)])

    def generator(self, past: pd.DataFrame) -> np.random.Generator:
        """Give the random numbers for the forecasts that follow `past`."""
        return self.fitter.generator(self.name(past), "forecast")

    def name(self, past: pd.DataFrame) -> str:
        """Name a window by its last date, which later data leaves as it is."""
        return when(past.index[-1])

    def _passed_with(self, past: pd.DataFrame) -> Mapping[str, Any]:
        """With no dates, a factory matches rates only if they are as long as the returns."""
        if has_dates(past) or not np.ndim(rates := self.passed.get("risk_free", 0)):
            return self.passed
        rates = as_table(rates, "risk_free")
        return {**self.passed, "risk_free": rates[rates.index.isin(past.index)]}

    def _refuse_idle_options(self, made: Any) -> None:
        idle = [*self.fitter.options, *["folder"] * bool(self.fitter.folder)]
        idle += ["forecast_options"] * (
            isinstance(made, Predictive) and bool(self.forecast_options)
        )
        if idle:
            raise Misuse(f"{listing(idle)} has no effect, as the model gives no pymc.Model to fit.")


def over_horizon(predictive: Predictive, horizon: int) -> Predictive:
    """Stretch a normal forecast of one period, such as a baseline's, over independent periods."""
    if predictive.horizon == horizon:
        return predictive
    if not predictive.is_normal or predictive.horizon != 1:
        raise Misuse(
            f"The model's Predictive has horizon={predictive.horizon}, and the backtest needs "
            f"{horizon}; return the pymc.Model itself, or forecast that horizon."
        )
    mean, cov = predictive.mean * horizon, predictive.cov * horizon
    if horizon > (predictive.periods_per_year or np.inf):  # as annual figures then do
        mean[:], cov[:] = compounded(mean.to_numpy(), cov.to_numpy(), horizon)
    return predictive.replace(horizon=horizon, mean=mean, cov=cov)


def walk(
    work: Callable[..., Any],
    arguments: Callable[[int], tuple],
    rows: Sequence[int],
    dates: pd.Index,
    log: Log,
    executor: Executor | None,
    progress: bool,
    ahead: int = MOST_AHEAD,
) -> Generator[tuple[int, Any]]:
    """Run a job for each row, and give its value in order; None where it failed."""
    jobs = ((row, arguments(row)) for row in rows)
    with (
        Progress(progress) as shown,
        closing(run_jobs(work, jobs, len(rows), check_executor(executor), shown, ahead)) as results,
    ):
        shown.stage("Fitting windows")
        for row, outcome in results:
            if outcome.failure and outcome.failure.kind is BrokenExecutor:
                # Every later window would fail too, which is no test of the model.
                failure = replace(outcome.failure, trace="With folder=, a new run resumes here.")
                raise failure.exception(f"The executor broke at {when(dates[row])}")
            log.add(dates[row], outcome)
            yield row, outcome.value


def _require_past(made: Any, last: pd.Timestamp) -> None:
    """Catch a model that ignores its argument, as ``lambda past: garch(returns)`` does."""
    known = [getattr(made, "as_of", None)]
    if isinstance(made, xr.DataTree):
        indexes = group(made, "observed_data", required=False).indexes.values()
        known = [index[-1] for index in indexes if isinstance(index, pd.DatetimeIndex)]
    for fit in made.fits.values() if isinstance(made, Average) else ():
        _require_past(fit, last)
    if later := [date for date in known if date is not None and date > last]:
        raise Misuse(
            f"Given returns up to {when(last)}, the model used some up to {when(later[0])}. "
            "Build it from its argument, not from the whole table."
        )


def _reading_of(past: pd.DataFrame, readings: list[Reading]) -> Reading | None:
    """Give the first reading of `past` as it is, with the other tables of every such reading."""
    own = [each for each in readings if _is_part_of(each.table, past)]
    others = {f"{key} {i}": x for i, each in enumerate(own) for key, x in each.others.items()}
    return Reading(past.iloc[:0], others, own[0].keywords) if own else None


def _is_part_of(table: pd.DataFrame, past: pd.DataFrame) -> bool:
    if table.shape == past.shape and np.array_equal(table, past, equal_nan=True):
        return True
    if not (table.columns.isin(past.columns).all() and table.index.isin(past.index).all()):
        return False
    return np.array_equal(table, past.loc[table.index, table.columns], equal_nan=True)
