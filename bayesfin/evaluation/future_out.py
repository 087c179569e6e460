"""One model's log scores by leave-future-out (Buerkner, Gabry and Vehtari 2020).

A posterior is carried from date to date by Pareto-smoothed importance weights, and replaced by a
refit where they become unreliable. `arviz.lfo_cv` does the same in time that grows with the square
of the dates, and can't weigh by other series than those it scores.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesfin.errors import ConvergenceError, ConvergenceWarning, InputError, report
from bayesfin.evaluation.sources import Source
from bayesfin.inference import exact, fitting
from bayesfin.inference.convergence import verdict
from bayesfin.inference.laplace import MOST_PARETO_K, pareto_smoothed
from bayesfin.inference.trace import as_fitted
from bayesfin.labels import listing, when
from bayesfin.models.fitted import Fitted
from bayesfin.models.registry import specs_of
from bayesfin.progress import Progress

_LEAST_EFFECTIVE_SHARE = 0.05
# The tail of weights that are this even does not matter, whatever its shape.
_EVEN_SHARE = 0.9
_FIRST_BLOCK = 8
_CHAINS = 4


@dataclass(frozen=True)
class Scores:
    """Each date's log predictive density, and the dates for which the model was fitted anew.

    `variance` is roughly what the noise of sampling adds to their sum.
    """

    by_date: pd.Series
    refits: list[object]
    variance: float


def forwards(
    source: Source, first: int, draws: int, rng: np.random.Generator, shown: Progress
) -> Scores:
    """Score the dates from position `first` on, starting from a fit of those before it."""
    dates, refits, poor, variance = source.dates, [], [], 0.0
    scores: list[float] = []
    while (position := first + len(scores)) < len(dates):
        shown.advance_to(len(scores), len(dates) - first)
        fit, good = _refit(source, position, draws, rng)
        refits.append(dates[position])
        poor += [] if good else [when(dates[position])]
        stretch, log_ratios = _carried(source, fit, position, rng)
        scores, variance = scores + stretch, variance + _noise(log_ratios)
    if poor:
        report(
            f"{fit.family.name} was fitted poorly to the dates before {listing(poor)}, so its "
            "score is less sure; a later start= gives it more data.",
            ConvergenceWarning,
        )
    return Scores(pd.Series(scores, dates[first:]), refits, variance)


def backwards(source: Source, first: int, rng: np.random.Generator) -> Scores:
    """Take dates out of the whole fit, last first, back to `first` while that is reliable."""
    own, joint = source.own_densities(rng)
    log_ratios, scores, variance = np.zeros(len(own)), [], 0.0
    for position in range(len(source.dates) - 1, first - 1, -1):
        log_ratios -= joint[:, position]
        if (weights := _reliable_weights(log_ratios)) is None:
            break
        scores.append(special.logsumexp(own[:, position], b=weights))
        variance = _noise(log_ratios)
    return Scores(
        pd.Series(scores[::-1], source.dates[len(source.dates) - len(scores) :]), [], variance
    )


def _carried(
    source: Source, fit: Fitted, first: int, rng: np.random.Generator
) -> tuple[list[float], np.ndarray]:
    """Score dates from a fit of those before `first`, while its log weights stay reliable."""
    log_ratios = np.zeros(fit.size)
    scores: list[float] = []
    while (position := first + len(scores)) < len(source.dates):
        own, joint = source.densities(fit, position, position + _FIRST_BLOCK + len(scores), rng)
        for density, whole in zip(own.T, joint.T, strict=True):
            if (weights := _reliable_weights(log_ratios)) is None:
                return scores, log_ratios
            scores.append(special.logsumexp(_possible(density), b=weights))
            log_ratios += _possible(whole)
    return scores, log_ratios


def _noise(log_ratios: np.ndarray) -> float:
    """Give the variance of the log of the mean ratio, to which a stretch's scores add up."""
    return float(np.sum((special.softmax(log_ratios) - 1 / len(log_ratios)) ** 2))


def _possible(log_densities: np.ndarray) -> np.ndarray:
    """A recursion that overflowed on later data gives that data no density."""
    return np.where(np.isnan(log_densities), -np.inf, log_densities)


def _reliable_weights(log_ratios: np.ndarray) -> np.ndarray | None:
    if not np.isfinite(log_ratios.max()):
        return None
    weights = special.softmax(log_ratios)
    share = 1 / (weights @ weights) / len(weights)
    if share > _EVEN_SHARE:
        return weights
    if share < _LEAST_EFFECTIVE_SHARE:
        return None
    weights, pareto_k = pareto_smoothed(log_ratios)
    return weights if pareto_k <= min(MOST_PARETO_K, 1 - 1 / np.log10(len(weights))) else None


def _refit(
    source: Source, position: int, draws: int, rng: np.random.Generator
) -> tuple[Fitted, bool]:
    """Fit the dates before a position. Give the draws with all the data, and if they are good."""
    date, whole = source.dates[position], source.fit
    try:
        model = source.build(before=date)
    except InputError as error:
        raise InputError(
            f"It can't be fitted to the dates before {when(date)}, so pass a later start=: {error}"
        ) from None
    specs = specs_of(model)
    options: dict[str, Any] = {}
    if not exact.obstacle(specs):
        options = {"method": "exact", "draws": None if specs[0]["chained"] else draws // _CHAINS}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        idata = fitting.fit(model, chains=_CHAINS, random_seed=rng, progress=False, **options)
    if (judged := verdict(idata)).status == "failed":
        raise ConvergenceError(
            f"The fit of {whole.family.name} to the dates before {when(date)} failed: "
            f"{'; '.join(judged.problems)}. A later start= gives it more data."
        )
    part = as_fitted(idata)
    _require_past_of(whole, part, date)
    part = part.thinned(draws)
    dates = {dim: whole.labels[dim] for dim in ("date", "calendar") if dim in whole.labels}
    # A refit keeps its own constants, which know no later date, but for data that has no date axis.
    constants = {name: whole.constants[name] for name in whole.options.get("of_all_dates", ())}
    part = replace(part, labels={**part.labels, **dates}, constants={**part.constants, **constants})
    return replace(part, tables=whole.tables), judged.status == "good"


def _require_past_of(whole: Fitted, part: Fitted, date: object) -> None:
    known = whole.returns.iloc[: whole.returns.index.get_loc(date)]
    ours = part.returns.dropna(how="all")
    if (part.family.name, part.convention.scale) != (whole.family.name, whole.convention.scale) or (
        part.convention.kind != whole.convention.kind
        or not ours.index.isin(known.index).all()
        or ours.shape[1] != known.shape[1]
        or (np.abs(ours.to_numpy() - known.loc[ours.index].to_numpy()) > 1e-12).any()
    ):
        raise InputError(
            "Its factory built another model, or one of other observations. A factory in models= "
            "is given the fit's own returns: in their unit and kind, less any risk-free rate."
        )
    for dim in ("group", "factor") if "of_all_dates" in whole.options else ("group",):
        if dim in whole.labels and not whole.labels[dim].equals(part.labels.get(dim)):
            raise InputError(f"Some {dim} has no data before {when(date)}; pass a later start=.")
