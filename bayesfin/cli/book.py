"""The risk of a book of several assets, and each holding's part in it."""

from collections.abc import Callable
from typing import Any

import pandas as pd

import bayesfin as bf
from bayesfin.cli.source import Source
from bayesfin.data.dates import span
from bayesfin.display import PERCENT, Summary
from bayesfin.errors import InputError, report
from bayesfin.predictive import RiskContributions

# Enough for a 99% value at risk steady to about 1%, as for one asset, within bounded memory.
_DRAWS, _LEAST_DRAWS, _MOST_NUMBERS = 100_000, 20_000, 20_000_000
_MOST_QUICK_ASSETS = 12
_MEASURES = ("value_at_risk", "expected_shortfall")
_STATUSES = ("good", "poor", "failed")


def usual_dependence(holdings: int) -> str:
    """Choose DCC for as long as its fit takes a minute or two."""
    return "dcc" if holdings <= _MOST_QUICK_ASSETS else "copula"


def fit_book(
    data: Source,
    single: Callable[[Any], Any],
    model: str,
    errors: str,
    dependence: str,
    seed: int | None,
) -> tuple[Any, dict[str, object]]:
    """Give what `forecast` takes, and facts about it. `single` builds a model of one asset."""
    if data.table.shape[1] == 1:
        joint = bf.fit(single(data.table), random_seed=seed)
        fits = [joint]
    elif dependence == "copula":
        margins = bf.fit_many(single, data.table, random_seed=seed)
        if margins.failures:
            name, cause = next(iter(margins.failures.items()))
            raise InputError(f"The book's risk needs a fit of {name!r}, which failed: {cause}")
        joint, fits = bf.copula(margins, random_seed=seed), list(margins.values())
    else:
        if model not in ("garch", "gjr") or errors not in ("t", "normal"):
            raise InputError(
                f"--dependence {dependence} takes --model garch or gjr, and --errors t or normal; "
                "for others pass --dependence copula."
            )
        if data.table.shape[1] > _MOST_QUICK_ASSETS:
            report("Joint GARCH of this many assets takes minutes; --dependence copula is quicker.")
        correlation = "dynamic" if dependence == "dcc" else "constant"
        built = bf.models.dcc_garch(data.table, model, correlation, errors, **data.reading)
        joint = bf.fit(built, random_seed=seed)
        fits = [joint]
    worst = max((bf.verdict(idata).status for idata in fits), key=_STATUSES.index)
    return joint, {"data": span(data.table.dropna(how="all").index), "convergence": worst}


def report_book(
    joint: Any,
    held: pd.Series,
    title: str,
    facts: dict[str, object],
    horizons: list[int],
    levels: list[float],
    seed: int | None,
) -> tuple[Summary, RiskContributions]:
    """Tabulate the whole book, then each holding. Also give the last shortfall's split, to draw."""
    totals, parts = [], []
    for horizon in horizons:
        draws = max(_LEAST_DRAWS, min(_DRAWS, _MOST_NUMBERS // (horizon * len(held))))
        predictive = bf.forecast(joint, horizon, draws=draws, random_seed=seed)
        volatility = predictive.risk_contributions(held)
        for level in levels:
            splits = [
                volatility,
                *(predictive.risk_contributions(held, x, level) for x in _MEASURES),
            ]
            totals.append([horizon, level, held.sum(), *(split.total for split in splits)])
            parts += [
                [horizon, level, held[x], *(s.by_asset[x] for s in splits)] for x in held.index
            ]
    columns = ["horizon", "level", "weight", "volatility", "value at risk", "expected shortfall"]
    whole = "book"
    while whole in held.index:
        whole = f"({whole})"
    names = pd.Index([whole] * len(totals) + held.index.tolist() * len(totals), name="holding")
    table = pd.DataFrame(totals + parts, names, columns)
    facts = facts | {"returns": "excess" if predictive.excess else "total"}
    amount = ",.0f" if volatility.in_money else PERCENT
    return Summary(title, facts, table, {"level": "g"}, amount), splits[-1]
