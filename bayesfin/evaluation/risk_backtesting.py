"""Walking a model's value at risk and expected shortfall forward through history."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from bayesfin import limits
from bayesfin.errors import InputError, report
from bayesfin.evaluation.history import Windows
from bayesfin.evaluation.outcomes import Outcomes
from bayesfin.evaluation.risk_forecasts import Forecaster
from bayesfin.evaluation.risk_records import RiskBacktest
from bayesfin.evaluation.windows import Modeller, walk
from bayesfin.inference.jobs import Log
from bayesfin.labels import require_count, require_names, when
from bayesfin.models import garch
from bayesfin.predictive import checks

_FORECAST_OPTIONS = pd.Index(["draws", "exog", "force", "name", "parameter_uncertainty"])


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
    ``forecast(new_data=...)``. A `model` that gives a `Predictive` is called for each forecast.
    A horizon in which a return is missing, or spans a gap, is left out.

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
        `draws`, `exog`, `force`, `name` or `parameter_uncertainty`, as in `forecast`. The row of
        `exog` for the first period of a forecast holds for all of it.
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
    windows = Windows.of(returns, window, expanding, None, model, options)
    table, level = windows.table, checks.probability_level(level)
    require_count(horizon, "horizon", most=limits.HORIZON)
    require_count(refit_every, "refit_every")
    asked = pd.Index(list(forecast_options or []))
    require_names(asked, _FORECAST_OPTIONS, "forecast_options", complete=False)
    if overlapping and horizon == 1:
        raise InputError("overlapping has no effect with horizon=1; leave it out.")
    held = pd.Series(checks.holdings(weights, table.columns), table.columns)
    if (held := held[held != 0]).empty:
        raise InputError("weights are all zero, so there is no risk to forecast.")
    origins = _origins(windows.scored(held.index), window, horizon, 1 if overlapping else horizon)
    running = {"random_seed": random_seed, "folder": folder, "on_worker": executor is not None}
    modeller = Modeller.of(model, returns, options, forecast_options, **running).within(windows)
    refits = origins - (origins - window) % refit_every

    def arguments(row: int) -> tuple:
        steps = origins[refits == row] - row
        return windows.before(row), windows.through(row, row + steps[-1]), steps

    log, work = Log("windows", spell=when), Forecaster(modeller, level, horizon, held)
    blocks = walk(work, arguments, np.unique(refits).tolist(), table.index, log, executor, progress)
    outcomes, figures = None, {}
    with closing(blocks):
        for row, block in ((row, block) for row, block in blocks if block):
            outcomes = outcomes or Outcomes.of(windows, row, modeller.stated, block.reading)
            outcomes.require_same_terms(block.periods_per_year, block.reading)
            if block.excess and outcomes.rates is None:
                raise InputError("The model forecasts excess returns; pass risk_free= here too.")
            figures[row], excess = block.figures, block.excess
    failures = log.close("so their dates are not tested")
    assert outcomes is not None
    rows = origins[np.isin(refits, list(figures))]
    var, shortfall = np.vstack([*figures.values()]).T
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
        in_money=checks.are_money(held),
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
