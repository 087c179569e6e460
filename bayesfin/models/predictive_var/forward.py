"""How a vector autoregression goes forward: its start, its paths and its response to shocks."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from bayesfin.errors import InputError, report
from bayesfin.labels import by_name, listing, require_names
from bayesfin.models.fitted import Ahead, Fitted, Simulation
from bayesfin.models.parts.densities import DatedLaw

# A start this many standard deviations from the sample mean is taken to be in another unit.
_FARTHEST_START = 25
# A draw with this many times the typical variance outweighs all the others.
_EXPLOSIVE = 1000


def history(fit: Fitted) -> pd.DataFrame:
    """Give the returns, then the predictors, by date."""
    tables = [fit.tables[key] for key in ("returns", "predictors") if key in fit.tables]
    observed = pd.concat(tables, axis=1).set_axis(fit.labels["series"], axis=1)
    if (latest := fit.tables.get("latest")) is not None:
        observed.iloc[: len(latest)] = observed.iloc[: len(latest)].fillna(latest)
    return observed


def law_of_series(fit: Fitted) -> DatedLaw:
    """Give the law of each observed date's returns and predictors, given the dates before."""
    lagged = fit.tables["lagged"].dropna()
    means = fit.draws["intercept"][:, None] + lagged.to_numpy() @ fit.draws["coef"]
    return DatedLaw(history(fit).loc[lagged.index].to_numpy(), means, fit.draws["cov"])


def law_of_returns(fit: Fitted) -> DatedLaw:
    """Give the same for the returns alone."""
    law, r = law_of_series(fit), slice(len(fit.assets))
    return DatedLaw(law.Y[:, r], law.means[..., r], law.cov[:, r, r])


def started(fit: Fitted, start: Any) -> Fitted:
    """Put a chosen state in place of the latest."""
    past, lags = _lagged_series(fit), fit.options["lags"]
    state, names = np.array(past.iloc[-lags:]), past.columns
    if isinstance(start, str) and start == "mean":
        start = past.mean()
    if isinstance(start, dict | pd.Series):
        start = pd.DataFrame([dict(start)] * lags)
    if not isinstance(start, pd.DataFrame) or len(start) != lags:
        raise InputError(
            f'start must be "mean", a dict or Series with values for some of {listing(names)}, or '
            f"a DataFrame with a row for each of the {lags} lags, oldest first."
        )
    if isinstance(start.index, pd.DatetimeIndex):
        start = start.sort_index()
    if names.inferred_type == "string":
        start = start.rename(columns=str)
    require_names(start.columns, names, "start", complete=False)
    chosen = names.get_indexer(start.columns)
    state[:, chosen] = [by_name(row, start.columns, "start") for _, row in start.iterrows()]
    far = np.abs(state - past.mean().to_numpy()) > _FARTHEST_START * past.std().to_numpy()
    for name in names[chosen][far[:, chosen].any(axis=0)]:
        raise InputError(
            f"start puts {listing([name])} far outside its range in the data, "
            f"{past[name].min():.4g} to {past[name].max():.4g}; give it in the data's unit."
        )
    return replace(fit, constants={**fit.constants, "start": state})


def simulate(fit: Fitted, ahead: Ahead) -> Simulation:
    """Run the recursion forward, and work out the moments of the summed returns exactly."""
    assets, cov = len(fit.assets), fit.draws["cov"]
    root = np.linalg.cholesky(cov).mT
    size = (fit.size, ahead.repeats, cov.shape[-1])
    paths = np.empty((ahead.repeats, fit.size, ahead.horizon, assets))
    shocks = (ahead.rng.standard_normal(size) @ root for _ in range(ahead.horizon))
    with np.errstate(over="ignore", invalid="ignore"):
        for step, values in enumerate(_walk(fit, shocks)):
            paths[:, :, step] = values[..., :assets].swapaxes(0, 1)
        calm = (np.zeros((1, size[-1])) for _ in range(ahead.horizon))
        mean = np.zeros((fit.size, assets))
        for values in _walk(fit, calm):
            mean += values[:, 0, :assets]
        total, own = np.zeros((2, fit.size, assets, assets))
        cumulative = np.zeros((*cov.shape[:2], assets))
        for age, response in enumerate(islice(responses(fit, assets), ahead.horizon)):
            moved = root @ response
            cumulative += moved
            total += cumulative.mT @ cumulative
            own += (ahead.horizon - age) * moved.mT @ moved
        variances = np.diagonal(total, axis1=1, axis2=2)
        if not fit.options["stationary"] and not np.all(
            variances <= _EXPLOSIVE * np.median(variances, axis=0)
        ):
            report(
                f"Some draws explode over {ahead.horizon} periods, and swamp the mean and the "
                "covariance; fit predictive_var with stationary=True."
            )
        return Simulation(paths, mean, total, serial_cov=total - own)


def responses(fit: Fitted, first: int | None = None) -> Iterator[np.ndarray]:
    """Give the effect of a unit shock to each series on the `first` series, from step 0 on.

    Each is draws by shocks by responses.
    """
    coef, series = _by_lag(fit), fit.draws["cov"].shape[-1]
    impact = np.eye(series)[:, :first]
    recent = deque([np.broadcast_to(impact, (fit.size, *impact.shape))], maxlen=len(coef))
    while True:
        yield recent[0]
        following = np.zeros(recent[0].shape)
        for matrix, earlier in zip(coef, recent, strict=False):
            following[:, series - matrix.shape[1] :] += matrix @ earlier
        recent.appendleft(following)


def _walk(fit: Fitted, shocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Give each coming period's values, as draws by repeats by series."""
    coef, state = _by_lag(fit), _state(fit)
    recent = deque(state[::-1, None], maxlen=len(coef))
    for shock in shocks:
        values = shock + fit.draws["intercept"][:, None]
        for matrix, earlier in zip(coef, recent, strict=True):
            values += earlier @ matrix
        recent.appendleft(values[..., -state.shape[1] :])
        yield values


def _by_lag(fit: Fitted) -> np.ndarray:
    """Give the coefficients as lags by draws by lagged series by equations."""
    coef = fit.draws["coef"]
    return coef.reshape(fit.size, fit.options["lags"], -1, coef.shape[-1]).swapaxes(0, 1)


def _lagged_series(fit: Fitted) -> pd.DataFrame:
    return history(fit).iloc[:, 0 if fit.options["lagged_returns"] else len(fit.assets) :]


def _assets(fit: Fitted) -> pd.Index:
    return fit.labels["series"][: len(fit.assets)]


def _state(fit: Fitted) -> np.ndarray:
    past = _lagged_series(fit)
    state = fit.constants.get("start", past.to_numpy()[-fit.options["lags"] :])
    # A return tells little about the next, so its mean stands in for one that is unobserved.
    state = np.where(np.isnan(state) & past.columns.isin(_assets(fit)), past.mean(), state)
    if (unknown := np.isnan(state).any(axis=0)).any():
        raise InputError(
            f"A gap near the end of the data leaves no latest state for "
            f"{listing(past.columns[unknown])}; fill the gap, or give the state as start=."
        )
    return state
