"""`bayesfin backtest`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, Literal, get_args

from typer import Context, Option

import bayesfin as bf
from bayesfin.cli import options as o

Model = Literal["mean_covariance", "capm", "apt", "black_litterman", o.VolatilityModel]
_FOR_PORTFOLIOS = (
    *("factors", "mispricing_sd", "mandate", "objective", "risk_aversion", "target"),
    *("cost", "method"),
)
_FOR_RISK = ("weights", "dependence", "errors", "leverage", "level", "horizon")
_WINDOW, _RISK_WINDOW = 120, 1000
_BUNDLED_MONTHS, _BUNDLED_BOOK_DAYS = 240, 250
_MOST_WORKERS = 256
# The others refuse a cost, as it could not change their weights.
_WEIGH_COSTS = ("max_sharpe", "max_utility", "target_return", "target_risk", "min_cvar")


def backtest(
    context: Context,
    files: o.Files = None,
    model: Annotated[
        Model | None,
        Option(help="As in allocate or, to test value at risk, as in risk."),
    ] = None,
    window: Annotated[
        int | None, Option(min=2, help="The periods in each fit. Default: 120, or 1000 for risk.")
    ] = None,
    every: Annotated[
        int | None, Option(min=1, help="The periods between fits. Default: 1, or 250 for risk.")
    ] = None,
    expanding: Annotated[bool, Option("--expanding", help="Fit on all the past.")] = False,
    start: Annotated[
        datetime | None, Option(formats=["%Y-%m-%d"], help="The first date to test on.")
    ] = None,
    cost: Annotated[float | None, Option(help="One way; 0.001 is 10 basis points.")] = None,
    objective: o.Objective = None,
    risk_aversion: o.RiskAversion = None,
    target: o.Target = None,
    mandate: o.Mandate = None,
    factors: o.Factors = None,
    mispricing_sd: o.MispricingSd = None,
    method: o.Method = None,
    weights: o.Weights = None,
    dependence: Annotated[
        Literal["dcc", "constant"] | None, Option(help="Of a book's assets. Default: dcc.")
    ] = None,
    errors: o.Errors = None,
    leverage: o.Leverage = False,
    level: Annotated[float | None, Option(help="For risk. Default: 0.99.")] = None,
    horizon: Annotated[int | None, Option(help="For risk, in periods. Default: 1.")] = None,
    workers: Annotated[int | None, Option(help="Fit windows in so many processes.")] = None,
    folder: Annotated[Path | None, Option(help="Save fits here, and resume from them.")] = None,
    prices: o.Prices = False,
    unit: o.Unit = None,
    kind: o.Kind = "simple",
    trust: o.Trust = None,
    frequency: o.Frequency = None,
    risk_free: o.RiskFree = None,
    columns: o.Columns = None,
    seed: o.Seed = None,
    output_format: o.Format = "table",
    plot: o.Plot = None,
    periods_per_year: o.PeriodsPerYear = None,
    section: o.Section = None,
    dayfirst: o.Dayfirst = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
) -> None:
    """Walk a strategy, or a value at risk, through history. Default: 12 US industries."""
    from bayesfin.progress import Progress

    given = SimpleNamespace(**context.params)
    with Progress() as progress:
        progress.stage("Reading the data")
        from bayesfin.cli import investing, output, source, volatility

        output.check_plot(plot)
        of_risk = _asks_for_risk(given)
        data = source.load(given, volatility.bundled if of_risk else investing.bundled)
        if of_risk is None:  # one asset leaves no portfolio to choose
            of_risk = bool(files) and len(data.chosen(columns)) == 1
        if of_risk:
            plan = volatility.plan(given, data)
            run = _of_risk(given, plan)
        else:
            run = _of_portfolios(given, investing.plan(given, data))
    # The factory reads the returns alike, but the backtest compounds weekends before it runs.
    run = partial(run, **{key: data.reading.get(key) for key in ("kind", "unit")})
    with _processes(workers) as executor:
        result = run(executor=executor, expanding=expanding, folder=folder, random_seed=seed)
    summary = result._summary()
    if of_risk:
        figures = result.summary().to_frame(plan.description).T.rename_axis("model")
        facts = {"model": plan.description} | dict(summary.facts)
        summary = replace(summary, facts=facts)
    if output_format != "table":
        table = figures if of_risk else result.summary()
        facts = {name: fact for name, fact in summary.facts.items() if name not in table.columns}
        summary = replace(summary, facts=facts, table=table)
    output.show(summary, output_format)
    output.save_plot(
        plot, lambda ax: (bf.plots.breaches if of_risk else bf.plots.wealth)(result, ax=ax)
    )


def _asks_for_risk(given: SimpleNamespace) -> bool | None:
    """Tell what is tested from the model, or else from the options; None if neither says."""

    def used(names: tuple[str, ...]) -> list[str]:
        values = {name: getattr(given, name) for name in names}
        found = [name for name, x in values.items() if x is not False and x not in (None, (), [])]
        return [
            "--factor" if name == "factors" else f"--{name.replace('_', '-')}" for name in found
        ]

    for_risk, for_portfolios = used(_FOR_RISK), used(_FOR_PORTFOLIOS)
    if not (given.model or for_risk or for_portfolios):
        return None
    of_risk = given.model in get_args(o.VolatilityModel) if given.model else bool(for_risk)
    if idle := for_portfolios if of_risk else for_risk:
        cause = f"--model {given.model}" if given.model else for_risk[0]
        tested = "value at risk" if of_risk else "portfolios"
        raise bf.InputError(f"{idle[0]} has no effect with {cause}, which tests {tested}.")
    return of_risk


def _of_portfolios(given: SimpleNamespace, plan: Any) -> Any:
    from bayesfin.data.dates import resolve_periods_per_year
    from bayesfin.data.returns import Convention

    window = _WINDOW if given.window is None else given.window
    table, terms = _from_start(plan.returns, given, window), dict(plan.terms)
    if not (given.files or given.start or given.expanding):
        table = table.iloc[-window - _BUNDLED_MONTHS :]
    per_year = resolve_periods_per_year(_periods(table), given.periods_per_year)
    Convention(periods_per_year=per_year).per_year("A backtest")
    if given.cost is not None and "cost" in terms:
        raise bf.InputError("--cost and the mandate both give a cost; leave one out.")
    cost, initial = terms.pop("cost", given.cost or 0.0), terms.pop("current", 0)
    if plan.objective in _WEIGH_COSTS:
        terms["cost"] = cost
    return partial(
        bf.backtest,
        table,
        plan.factory,
        partial(_optimise, plan.optimiser, terms),
        window,
        1 if given.every is None else given.every,
        cost,
        initial=initial,
        infeasible="hold",
        method=given.method,
    )


def _optimise(optimiser: Any, terms: dict[str, Any], predictive: Any, current: Any) -> Any:
    """Leave the assets that do not trade at this date out of the mandate."""
    import pandas as pd

    assets = predictive.assets
    present: dict[str, Any] = {
        key: {
            x: value
            for x, value in terms[key].items()
            if x in assets or (key == "benchmark" and value)
        }
        for key in ("bounds", "cost", "benchmark")
        if isinstance(terms.get(key), dict)
    }
    constraints = []
    for limit in terms.get("constraints", []):
        if not isinstance(limit, bf.portfolio.GroupLimit):
            constraints.append(limit)
        elif (members := pd.Series(limit.assets).filter(assets)).any():
            constraints.append(replace(limit, assets=members))
    return optimiser(predictive, current=current, **terms | present | {"constraints": constraints})


def _of_risk(given: SimpleNamespace, plan: Any) -> Any:
    if plan.dependence == "copula":
        raise bf.InputError(
            "The risk of a book this large comes from a copula, which can't be backtested; pass "
            "--dependence dcc or constant to test joint GARCH."
        )
    window = _RISK_WINDOW if given.window is None else given.window
    table = _from_start(plan.returns, given, window)
    if plan.dependence and not (given.files or given.start or given.expanding):
        table = table.iloc[-window - _BUNDLED_BOOK_DAYS :]
    chosen = {"level": given.level, "horizon": given.horizon, "refit_every": given.every}
    return partial(
        bf.backtest_risk,
        table,
        plan.factory,
        window=window,
        weights=plan.held,
        **{name: value for name, value in chosen.items() if value is not None},
    )


def _from_start(table: Any, given: SimpleNamespace, window: int) -> Any:
    """Keep the dates from --start on, and one window before it."""
    from bayesfin.data.dates import span
    from bayesfin.data.tables import has_dates

    if given.start is None:
        return table
    periods = _periods(table)
    row = periods.searchsorted(given.start) if has_dates(table) else 0
    if not window <= row < len(periods):
        raise bf.InputError(
            f"--start needs {window:,} dates before it and one from it on; the data runs from "
            f"{span(periods)}."
        )
    return table[table.index > periods[row - window - 1]] if row > window else table


def _periods(table: Any) -> Any:
    from bayesfin.data.periods import Calendar

    return table.index[Calendar.of(table).periods(table)]


@contextmanager
def _processes(workers: int | None) -> Iterator[Any]:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    from bayesfin.labels import require_count

    if workers is None:
        yield None
        return
    require_count(workers, "--workers", most=_MOST_WORKERS)
    with ProcessPoolExecutor(workers, get_context("spawn")) as executor:
        yield executor
