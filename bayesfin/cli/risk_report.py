"""The figures of `bayesfin risk`: of one series, or of a book and each holding's part in it."""

from typing import Any

import pandas as pd

import bayesfin as bf
from bayesfin.cli.volatility import Plan
from bayesfin.data.calendar import by_period
from bayesfin.data.dates import span
from bayesfin.data.periods import Calendar
from bayesfin.data.returns import UNITS, read_rows
from bayesfin.display import PERCENT, Summary
from bayesfin.errors import InputError
from bayesfin.predictive import RiskContributions

# Enough for a 99% value at risk steady to about 1%, as for one asset, within bounded memory.
_DRAWS, _LEAST_DRAWS, _MOST_NUMBERS = 100_000, 20_000, 20_000_000
_MEASURES = ("value_at_risk", "expected_shortfall")
_FIGURES = ["volatility", "value at risk", "expected shortfall"]


def fit(plan: Plan, seed: int | None) -> tuple[Any, dict[str, object]]:
    """Give what `forecast` takes, and facts about it."""
    from bayesfin.inference.convergence import worst

    if plan.dependence == "copula":
        margins = bf.fit_many(plan.factory, _on_shared_periods(plan), random_seed=seed)
        if margins.failures:
            name, cause = next(iter(margins.failures.items()))
            raise InputError(f"The book's risk needs a fit of {name!r}, which failed: {cause}")
        fitted, fits = bf.copula(margins, random_seed=seed), list(margins.values())
    else:
        fits = [fitted := bf.fit(plan.factory(plan.returns), random_seed=seed)]
    # A column of risk-free returns may cover only a part of the file.
    dates = max((idata.observed_data.indexes["date"] for idata in fits), key=len)
    excess = "risk_free" in getattr(plan.factory, "keywords", {})
    return fitted, {
        "data": span(dates),
        "returns": "excess" if excess else "total",
        "convergence": worst(map(bf.verdict, fits)).status,
    }


def _on_shared_periods(plan: Plan) -> pd.DataFrame:
    """Give the book's returns one calendar, since each margin sees only its own column."""
    table, reading = read_rows(plan.returns, "returns"), getattr(plan.factory, "keywords", {})
    kind, scale = reading.get("kind", "simple"), UNITS[reading.get("unit") or "decimal"]
    return by_period(table, Calendar.of(table).periods(table), kind, scale)


def of_series(
    idata: Any,
    plan: Plan,
    facts: dict[str, object],
    horizons: list[int],
    levels: list[float],
    seed: int | None,
) -> Summary:
    """Tabulate one series."""
    rows = []
    for horizon in horizons:
        predictive = bf.forecast(idata, horizon, random_seed=seed)
        volatility = predictive.cov.to_numpy().item() ** 0.5
        for level in levels:
            losses = predictive.value_at_risk(level), predictive.expected_shortfall(level)
            rows.append((horizon, level, volatility, *losses))
    table = pd.DataFrame(rows, columns=["horizon", "level", *_FIGURES]).set_index("horizon")
    title = f"Risk of {plan.returns.columns[0]}: {plan.description}"
    return Summary(title, facts, table, {"level": "g"}, PERCENT)


def of_book(
    joint: Any,
    plan: Plan,
    facts: dict[str, object],
    horizons: list[int],
    levels: list[float],
    seed: int | None,
) -> tuple[Summary, RiskContributions]:
    """Tabulate the whole book, then each holding. Also give the last shortfall's split, to draw."""
    held, totals, parts = pd.Series(plan.held), [], []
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
    whole = "book"
    while whole in held.index:
        whole = f"({whole})"
    names = pd.Index([whole] * len(totals) + held.index.tolist() * len(totals), name="holding")
    table = pd.DataFrame(totals + parts, names, ["horizon", "level", "weight", *_FIGURES])
    money = ",.0f" if table["volatility"].max() >= 1000 else ",.2f"
    amount = money if volatility.in_money else PERCENT
    title = f"Risk of a book: {plan.description}"
    return Summary(title, facts, table, {"level": "g"}, amount), splits[-1]


def draw_split(split: RiskContributions, horizon: int, ax: Any) -> None:
    """Draw each holding's part, and say over which horizon."""
    bf.plots.risk_contributions(split, ax=ax)
    ax.set_title(f"over {horizon} period{'s' * (horizon > 1)}", loc="right", fontsize="medium")
