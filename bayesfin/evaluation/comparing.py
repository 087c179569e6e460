"""Ranking models by how well they forecast each date from the dates before it."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import optimize, special

from bayesfin import limits
from bayesfin.data.tables import has_dates
from bayesfin.errors import InputError, report
from bayesfin.evaluation.future_out import Scores, backwards, forwards
from bayesfin.evaluation.observations import common_dates, naming, sources_of
from bayesfin.evaluation.sources import Source
from bayesfin.inference.averaging import with_rival_factors
from bayesfin.labels import listing, require_count, seeded, when
from bayesfin.progress import Progress

_LEAST_DATES = 10
_LEAST_DRAWS = 400
_GIVE_FACTORY = "pass its factory in models=, or decorate that with bayesfin.refittable"


def compare(
    fits: Mapping[Hashable, xr.DataTree],
    *,
    start: Any = None,
    models: Mapping[Hashable, Any] | None = None,
    draws: int = 2000,
    progress: bool = True,
    random_seed: int | np.random.Generator | None = None,
) -> pd.DataFrame:
    """Score fits of the same returns out of sample, one step ahead, and rank them.

    Each date is scored by its log density under the posterior of the dates before it. Each model
    is fitted again at `start`, with its own options and priors, then carried forward by importance
    sampling, and fitted once more wherever that becomes unreliable.

    Parameters
    ----------
    fits : dict of DataTree
        Of the same returns, in any unit and kind.
    start : date or int, optional
        The first date to score, or the number of dates before it. The default is halfway.
    models : dict, optional
        By name, for a fit that does not remember how it was built: a function from past returns to
        its model. Or the `pymc.Model` of a trace from `pm.sample`.
    draws : int
        The most posterior draws to use from each refit.
    progress : bool
    random_seed : int or Generator, optional

    Returns
    -------
    DataFrame
        By name, best first. `elpd` is the sum of the log densities of decimal simple returns, and
        `elpd_diff` its distance from the best; `se` and `dse` are their standard errors, allowing
        for serial correlation and the noise of sampling. `weight` is by stacking, for `average`.
        `refits` counts the fits.

    Examples
    --------
    >>> energy, market = bf.datasets.industries()["Enrgy"], bf.datasets.factors()["Mkt-RF"]
    >>> models = {"mean": bf.models.mean_covariance(energy)}
    >>> models["market"] = bf.models.regression(energy, market)
    >>> fits = {name: bf.fit(model, method="exact") for name, model in models.items()}
    >>> list(bf.compare(fits, random_seed=1).index)
    ['market', 'mean']
    """
    scores, results = _score(fits, start, models, draws, progress, seeded(random_seed))
    scores = scores[scores.sum().sort_values(ascending=False, kind="stable").index]
    gaps = scores.sub(scores.iloc[:, 0], axis=0)
    noise = pd.Series([results[name].variance for name in scores], scores.columns)
    noise_of_gaps = (noise + noise.iloc[0]) * (np.arange(len(noise)) > 0)
    table = {
        "rank": range(scores.shape[1]),
        "elpd": scores.sum(),
        "se": np.hypot(scores.apply(_error_of_sum), noise**0.5),
        "elpd_diff": gaps.sum(),
        "dse": np.hypot(gaps.apply(_error_of_sum), noise_of_gaps**0.5),
        "weight": _stacking_weights(scores.to_numpy()),
        "refits": [len(results[name].refits) for name in scores],
        "dates": len(scores),
    }
    return pd.DataFrame(table, scores.columns)


def log_scores(
    fits: Mapping[Hashable, xr.DataTree],
    *,
    start: Any = None,
    models: Mapping[Hashable, Any] | None = None,
    draws: int = 2000,
    progress: bool = True,
    random_seed: int | np.random.Generator | None = None,
) -> pd.DataFrame:
    """Give the score of each date that `compare` sums, to see when a model gained.

    Parameters
    ----------
    fits, start, models, draws, progress, random_seed
        As in `compare`.

    Returns
    -------
    DataFrame
        Dates by names.

    Examples
    --------
    >>> idata = bf.fit(bf.models.mean_covariance(bf.datasets.factors()["HML"]), method="exact")
    >>> bf.evaluation.log_scores({"normal": idata}, start="2010")["normal"].index[0].year
    2010
    """
    return _score(fits, start, models, draws, progress, seeded(random_seed))[0]


def _score(
    fits: Any, start: Any, models: Any, draws: int, progress: bool, rng: np.random.Generator
) -> tuple[pd.DataFrame, dict[Hashable, Scores]]:
    require_count(draws, "draws", least=_LEAST_DRAWS, most=limits.DRAWS)
    sources = sources_of(fits, models)
    for name, source in sources.items():
        if "views" in source.fit.family.abilities:
            raise InputError(
                f"{listing([name])} rests on today's market weights and views, which can't be "
                "scored on past dates; use a backtest that gives it those of each date."
            )
    own = {name: source.idata for name, source in sources.items()}
    for name, idata in with_rival_factors(dict(own), rng).items():
        sources[name] = sources[name] if idata is own[name] else Source(idata)
    dates = common_dates(sources)
    dates = dates[_first(dates, start, next(iter(sources.values()))) :]
    scores: dict[Hashable, Scores] = {}
    with Progress(progress) as shown:
        # Those that can't be refitted go first, as they may not reach as far back.
        for name, source in sorted(sources.items(), key=lambda item: not item[1].obstacle):
            shown.stage(f"Scoring {listing([name])}")
            first = source.dates.get_loc(dates[0])
            with naming(name):
                if source.obstacle:
                    scores[name] = _without_refits(source, first, rng)
                    dates = _reached(dates, scores[name], name, source, start)
                else:
                    scores[name] = forwards(source, first, draws, rng, shown)
    table = pd.DataFrame({name: scores[name].by_date.loc[dates] for name in sources})
    for name, column in table.items():
        if len(impossible := dates[~np.isfinite(column)]):
            raise InputError(
                f"{listing([name])} gives no density to the returns of {when(impossible[0])}, so "
                "its score is minus infinity; leave it out."
            )
    return table, scores


def _first(dates: pd.Index, start: Any, source: Source) -> int:
    """Give the position of the first date to score."""
    if start is None:  # halfway through the history of the asset that starts last
        latest = source.fit.returns.loc[dates].notna().to_numpy().argmax(axis=0).max()
        first = (latest + len(dates)) // 2
    elif isinstance(start, int | np.integer):
        require_count(start, "start")
        first = int(start)
    else:
        try:
            if not has_dates(source.fit.returns) or isinstance(start, float):
                raise ValueError
            first = int(np.sum(dates < pd.Timestamp(start).tz_localize(None)))
        except (TypeError, ValueError):
            raise InputError(
                f"start must be a number of dates or, if the returns have dates, a date; got "
                f"{start!r}."
            ) from None
    if not 0 < first <= len(dates) - _LEAST_DATES:
        raise InputError(
            f"start must leave some dates to fit and at least {_LEAST_DATES} to score; there are "
            f"{len(dates)}, from {when(dates[0])} to {when(dates[-1])}."
        )
    return first


def _without_refits(source: Source, first: int, rng: np.random.Generator) -> Scores:
    try:
        if source.fit.size < _LEAST_DRAWS:
            raise InputError(f"Its own {source.fit.size} draws are too few to score it by.")
        return backwards(source, first, rng)
    except InputError as error:
        raise InputError(
            f"{error} Fit it with log_likelihood=True and the default draws, {_GIVE_FACTORY}."
        ) from None


def _reached(dates: pd.Index, scores: Scores, name: Hashable, source: Source, start: Any) -> Any:
    """Keep the dates that a fit could be scored on without refits, if that leaves enough."""
    reached = dates[dates.isin(scores.by_date.index)]
    if len(reached) == len(dates):
        return dates
    fault = (
        f"can't be refitted, as {source.obstacle}, and without refits its score is reliable on "
        f"only the last {len(reached)} of {len(dates)} dates"
    )
    if len(reached) < _LEAST_DATES:
        raise InputError(f"It {fault}; {_GIVE_FACTORY}.")
    if start is not None:
        raise InputError(f"It {fault}; start at {when(reached[0])}, {_GIVE_FACTORY}.")
    report(f"{listing([name])} {fault}, so all are scored on those. For more, {_GIVE_FACTORY}.")
    return reached


def _error_of_sum(values: pd.Series) -> float:
    """Newey and West's standard error, with the lags of Andrews (1991) for an AR(1)."""
    x, count = (values - values.mean()).to_numpy(), len(values)
    if not x.any():
        return 0.0
    rho = np.clip(x[1:] @ x[:-1] / (x @ x), -0.97, 0.97)
    width = 1.1447 * (count * (2 * rho / (1 - rho**2)) ** 2) ** (1 / 3)
    # Scores follow volatility, whose memory is longer than their first correlation shows.
    width = min(max(width, count**0.5), count)
    lags = range(1, int(np.ceil(width)))
    return float(np.sqrt(x @ x + 2 * sum((1 - k / width) * x[k:] @ x[:-k] for k in lags)))


def _stacking_weights(scores: np.ndarray) -> np.ndarray:
    """Maximise the mixture's score. ArviZ's stacking overflows on the densities of many assets."""
    densities, count = special.softmax(scores, axis=1), scores.shape[1]

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        # The second term makes the best weights sum to 1, with no constraint.
        mixed = densities @ weights
        return weights.sum() - np.log(mixed).mean(), 1 - (densities / mixed[:, None]).mean(axis=0)

    best = optimize.minimize(
        cost, np.full(count, 1 / count), jac=True, bounds=[(1e-12, None)] * count, tol=1e-14
    ).x
    best[best < 1e-9] = 0
    return best / best.sum()
