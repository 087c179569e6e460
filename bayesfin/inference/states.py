"""What a fit says about each past date."""

from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesfin.display import Displayed, Summary
from bayesfin.errors import InputError
from bayesfin.inference.separation import indistinct_regimes
from bayesfin.inference.updating import REGRESSOR_TABLES, trusted, with_new_data
from bayesfin.labels import require_choice, seeded
from bayesfin.models.fitted import Fitted

KINDS = ("predicted", "filtered", "smoothed")
_MOST_DRAWS = 1000
_LEAST_DRAWS = 100
_MOST_NUMBERS = 20_000_000
_COLUMNS = ("mean", "lower", "upper")


class StateOptions(TypedDict, total=False):
    """The keywords that these functions share with `forecast`."""

    new_data: Any
    exog: Any
    risk_free: pd.Series | None
    model: pm.Model | None
    name: str | None
    force: bool
    random_seed: int | np.random.Generator | None


def volatility(
    idata: xr.DataTree,
    kind: str = "smoothed",
    *,
    prob: float = 0.9,
    annualised: bool = False,
    **options: Unpack[StateOptions],
) -> pd.DataFrame:
    """Give the standard deviation of each date's return, in decimals, with a credible interval.

    Parameters
    ----------
    idata : DataTree
    kind : {"smoothed", "filtered", "predicted"}
        Given all returns, those up to the date, or those before it. They are the same for a GARCH.
        The parameters always come from the whole fit.
    prob : float
        The mass of the equal-tailed interval.
    annualised : bool
        Scale by the root of the periods in a year.
    **options
        `new_data`, `exog`, `risk_free`, `model`, `name`, `force` and `random_seed`, as in
        `forecast`.

    Returns
    -------
    DataFrame
        Dates by `mean`, `lower` and `upper`; for several assets, by asset first.

    Examples
    --------
    >>> idata = bf.fit(bf.models.garch(bf.datasets.sp500()), random_seed=1)
    >>> bf.volatility(idata, annualised=True)["mean"].idxmax().year
    2008
    """
    fit, draws = _states(idata, "volatility", kind, prob, **options)
    scale = fit.convention.per_year("Annualised volatility") ** 0.5 if annualised else 1
    return summarise(draws * (scale / fit.convention.scale), prob, fit.returns.index, fit.assets)


@dataclass(frozen=True, eq=False, repr=False)
class Regimes(Displayed):
    """Which regime each date was in; regime 0 is the calmest.

    Attributes
    ----------
    probabilities, lower, upper : DataFrame
        Dates by regimes: the posterior probability, and its interval over the parameters.
    durations : DataFrame
        Regimes by `median`, `lower` and `upper` of the expected stay, in periods. Its posterior
        mean may not exist.
    paths : DataFrame
        Dates by draws of the whole sequence of regimes, given all returns.
    caution : str or None
        Names two regimes that the data can't tell apart.
    """

    kind: str
    probabilities: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame
    durations: pd.DataFrame
    paths: pd.DataFrame
    caution: str | None = None

    def _summary(self) -> Summary:
        shares = {
            "share of dates": self.probabilities.mean(),
            "last date": self.probabilities.iloc[-1],
        }
        table = pd.DataFrame(shares).join(self.durations.add_prefix("stay, "))
        formats = dict.fromkeys(shares, ".1%")
        facts = {"caution": self.caution}
        return Summary(f"Regimes, {self.kind}", facts, table, formats, default_format=",.0f")


def regimes(
    idata: xr.DataTree,
    kind: str = "smoothed",
    *,
    prob: float = 0.9,
    **options: Unpack[StateOptions],
) -> Regimes:
    """Give each date's probability of each regime, and how long the regimes last.

    Parameters
    ----------
    idata : DataTree
        A fit of `switching_garch`.
    kind, prob, **options
        As in `volatility`.

    Returns
    -------
    Regimes

    Examples
    --------
    >>> idata = bf.fit(bf.models.switching_garch(bf.datasets.sp500()[-1000:]), random_seed=1)
    >>> bf.regimes(idata).probabilities.shape
    (1000, 2)
    """
    fit, (draws, paths) = _states(idata, "regimes", kind, prob, **options)
    names = pd.RangeIndex(draws.shape[-1], name="regime")
    table = summarise(draws, prob, fit.returns.index, names)
    stays = 1 / (1 - np.diagonal(fit.draws["transition"], axis1=1, axis2=2))
    durations = np.quantile(stays, [0.5, *_ends(prob)], axis=0).T
    mean, lower, upper = (table.xs(column, axis=1, level=1) for column in _COLUMNS)
    return Regimes(
        kind,
        mean,
        lower,
        upper,
        pd.DataFrame(durations, names, ["median", "lower", "upper"]),
        pd.DataFrame(paths.T, fit.returns.index).rename_axis(columns="draw"),
        indistinct_regimes(fit),
    )


def jumps(idata: xr.DataTree, kind: str = "smoothed", **options: Unpack[StateOptions]) -> pd.Series:
    """Give each date's posterior probability of a jump.

    Parameters
    ----------
    idata : DataTree
        A fit of `stochastic_volatility` with ``jumps=True``.
    kind, **options
        As in `volatility`.

    Returns
    -------
    Series

    Examples
    --------
    >>> model = bf.models.stochastic_volatility(bf.datasets.sp500()[-400:], jumps=True)
    >>> fixed = {"mu": 0, "level": -9.5, "phi": 0.95, "sigma": 0.2, "jump_mean": 0}
    >>> point = bf.at_parameters(model, fixed | {"jump_probability": 0.01, "jump_sd": 0.03})
    >>> bool(bf.jumps(point).between(0, 1).all())
    True
    """
    fit, draws = _states(idata, "jumps", kind, 0.5, **options)
    return pd.Series(draws.mean(axis=0), fit.returns.index, name="jump probability")


def _states(
    idata: xr.DataTree, ability: str, kind: str, prob: float, **options: Unpack[StateOptions]
) -> tuple[Fitted, Any]:
    """Run one of a family's functions on as many draws as fit in memory with ease."""
    require_choice(kind, KINDS, "kind")
    fit, compute, rng = with_states(idata, ability, prob, **options)
    return fit, compute(fit.resampled(affordable_draws(fit.returns.size)), kind, rng)


def affordable_draws(numbers_per_draw: int) -> int:
    """Give how many draws of a state to summarise."""
    return int(np.clip(_MOST_NUMBERS // numbers_per_draw, _LEAST_DRAWS, _MOST_DRAWS))


def with_states(
    idata: xr.DataTree,
    ability: str,
    prob: float,
    *,
    new_data: Any = None,
    exog: Any = None,
    risk_free: pd.Series | None = None,
    model: pm.Model | None = None,
    name: str | None = None,
    force: bool = False,
    random_seed: int | np.random.Generator | None = None,
) -> tuple[Fitted, Any, np.random.Generator]:
    """Check the options, and give the fit with any new data, its `ability` and a generator."""
    if not isinstance(prob, float) or not 0 < prob < 1:
        raise InputError(f"prob must be between 0 and 1, such as 0.9; got {prob!r}.")
    fit = trusted(idata, model, name, force)
    compute = fit.family.ability(ability)
    if exog is not None and (new_data is None or not set(REGRESSOR_TABLES) & set(fit.tables)):
        raise InputError("exog has no effect here, except on new_data for a model with regressors.")
    return with_new_data(fit, new_data, exog, risk_free), compute, seeded(random_seed)


def _ends(prob: float) -> list[float]:
    return [(1 - prob) / 2, (1 + prob) / 2]


def summarise(draws: np.ndarray, prob: float, dates: pd.Index, labels: pd.Index) -> pd.DataFrame:
    """Reduce draws by dates, or by dates by `labels`, to a mean and an interval."""
    values = np.stack([draws.mean(axis=0), *np.quantile(draws, _ends(prob), axis=0)], axis=-1)
    if draws.ndim == 2:
        return pd.DataFrame(values, dates, list(_COLUMNS))
    tables = [pd.DataFrame(table, dates, list(_COLUMNS)) for table in values.swapaxes(0, 1)]
    return pd.concat(tables, axis=1, keys=labels)
