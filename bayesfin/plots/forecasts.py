"""Pictures of forecasts."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayesfin.data.returns import earned_returns
from bayesfin.data.tables import has_dates
from bayesfin.errors import InputError
from bayesfin.labels import by_name, listing, require_names, when
from bayesfin.plots import style
from bayesfin.plots.inputs import require_result
from bayesfin.plots.names import titled
from bayesfin.plots.style import MAIN, QUIET
from bayesfin.predictive import Predictive, checks

_SHADES = {0.5: style.PALE, 0.9: "#bdd2e5", 0.98: "#e1eaf3"}
_HORIZONS_OF_HISTORY, _LEAST_HISTORY = 3, 20


def fan(
    predictive: Predictive, *, weights: Any = None, history: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw the median and the 50%, 90% and 98% bands of the return from now to each period.

    Parameters
    ----------
    predictive : Predictive
        From `forecast`.
    weights : Series or dict, optional
        Needed for several assets: what is bought and held, as fractions of wealth or in money.
    history : Series or DataFrame, optional
        Past decimal simple returns, of which the last three horizons lead into the fan. Give
        excess returns if the forecast is of those.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> returns = bf.datasets.factors()["HML"]
    >>> idata = bf.fit(bf.models.mean_covariance(returns), method="exact")
    >>> ax = bf.plots.fan(bf.forecast(idata, 12, draws=4000), history=returns)
    """
    require_result(predictive, isinstance(predictive, Predictive), "fan", "a forecast")
    assets = predictive.assets
    if predictive.paths is None:
        raise InputError("A fan needs simulated paths; pass the result of bayesfin.forecast.")
    if weights is None and len(assets) > 1:
        raise InputError(f"Pass weights= for {listing(assets)}; {{{assets[0]!r}: 1}} is one asset.")
    held = by_name(1 if weights is None else weights, assets, "weights", fill=0.0)
    assets, paths = assets[held != 0], predictive.paths.to_numpy()[..., held != 0]
    held = held[held != 0]
    gains = np.pad((np.cumprod(1 + paths, axis=1) - 1) @ held, [(0, 0), (1, 0)])
    past = None if history is None else _past(history, predictive, assets) @ held

    title = titled("Forecast", assets[0] if held.tolist() == [1] else "the portfolio")
    since = "" if predictive.as_of is None else f" from {when(predictive.as_of)}"
    ax = style.axes(ax, title + since, percent="y")
    in_money = checks.are_money(held)
    what = "gain" if in_money else "return"
    ax.set(xlabel="periods ahead", ylabel=f"cumulative {'excess ' * predictive.excess}{what}")
    if in_money:
        style.in_money(ax.yaxis)
    steps = np.arange(predictive.horizon + 1)
    ax.axhline(0, color=QUIET, linewidth=0.8)
    if past is not None:
        ax.plot(np.arange(1 - len(past), 1), past, color=style.DARK, linewidth=1, label="history")
    ax.plot(steps, np.median(gains, axis=0), color=MAIN, label="median")
    for mass, shade in _SHADES.items():
        ends = np.quantile(gains, [(1 - mass) / 2, (1 + mass) / 2], axis=0)
        ax.fill_between(steps, *ends, color=shade, zorder=2 - mass, label=f"{mass:.0%}")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.margins(x=0)
    style.legend(ax)
    return ax


def _past(history: Any, predictive: Predictive, assets: pd.Index) -> np.ndarray:
    """Give each asset's recent value, relative to that on the forecast's date."""
    table = earned_returns(history, "history")
    if len(predictive.assets) == 1 == table.shape[1]:
        table = table.set_axis(assets, axis=1)
    require_names(table.columns.intersection(assets), assets, "history")
    if predictive.as_of is not None and has_dates(table):
        table = table[: predictive.as_of]
        if predictive.as_of not in table.index:
            raise InputError(f"history must reach the forecast's date, {when(predictive.as_of)}.")
    count = max(_HORIZONS_OF_HISTORY * predictive.horizon, _LEAST_HISTORY) + 1
    values = (1 + table[assets].iloc[-count:]).cumprod()
    return np.array(values / values.ffill().iloc[-1] - 1)
