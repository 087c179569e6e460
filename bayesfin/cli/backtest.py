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
from bayesfin.cli.risk import Model as RiskModel

Model = Literal["mean_covariance", "capm", "apt", "black_litterman", RiskModel]
_FOR_PORTFOLIOS = (
    *("factors", "mispricing_sd", "mandate", "objective", "risk_aversion", "target"),
    *("cost", "method"),
)
_FOR_RISK = ("errors", "level", "horizon")
_WINDOW, _RISK_WINDOW = 120, 1000
_BUNDLED_MONTHS = 240
_MOST_WORKERS = 256
# The others refuse a cost, as it could not change their weights.
_WEIGH_COSTS = ("max_sharpe", "max_utility", "target_return", "target_risk", "min_cvar")


def backtest(
    context: Context,
    files: o.Files = None,
    model: Annotated[
        Model | None,
        Option(help="As in allocate. With a model of volatility, its value at risk is tested."),
    ] = None,
    window: Annotated[
        int | None, Option(help="The periods in each fit. Default: 120, or 1000 for risk.")
    ] = None,
    every: Annotated[
        int | None, Option(help="The periods between fits. Default: 1, or 250 for risk.")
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
    errors: Annotated[
        Literal["t", "normal", "skew_t", "ged"] | None, Option(help="For risk. Default: t.")
    ] = None,
    level: Annotated[float | None, Option(help="For risk. Default: 0.99.")] = None,
    horizon: Annotated[int | None, Option(help="For risk, in periods. Default: 1.")] = None,
    workers: Annotated[int | None, Option(help="Fit windows in so many processes.")] = None,
    folder: Annotated[Path | None, Option(help="Save fits here, and resume from them.")] = None,
    prices: o.Prices = False,
    unit: o.Unit = None,
    kind: o.Kind = "simple",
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

    given, of_risk = SimpleNamespace(**context.params), model in get_args(RiskModel)
    for name in _FOR_PORTFOLIOS if of_risk else _FOR_RISK:
        if context.params[name] not in (None, (), []):
            option = "--factor" if name == "factors" else f"--{name.replace('_', '-')}"
            tested = "value at risk" if of_risk else "portfolios"
            raise bf.InputError(f"{option} has no effect with a --model that tests {tested}.")
    with Progress() as progress:
        progress.stage("Reading the data")
        from bayesfin.cli import output

        output.check_plot(plot)
        run = _of_risk(given) if of_risk else _of_portfolios(given)
    with _processes(workers) as executor:
        result = run(executor=executor, expanding=expanding, folder=folder, random_seed=seed)
    summary = result._summary()
    if output_format != "table" and of_risk:
        figures = result.summary().to_frame(model).T.rename_axis("model")
        summary = replace(summary, facts={"dates": summary.facts["dates"]}, table=figures)
    elif output_format != "table":
        summary = replace(summary, table=result.summary())
    output.show(summary, output_format)
    if plot:
        draw = bf.plots.breaches if of_risk else bf.plots.wealth
        output.save_plot(plot, lambda ax: draw(result, ax=ax))


def _of_portfolios(given: SimpleNamespace) -> Any:
    from bayesfin.cli import investing
    from bayesfin.data.dates import resolve_periods_per_year
    from bayesfin.data.returns import Convention

    plan, window = investing.plan(given), _WINDOW if given.window is None else given.window
    table, terms = _from_start(plan.data.table, given, window), dict(plan.terms)
    if not (given.files or given.start or given.expanding):
        table = table.iloc[-window - _BUNDLED_MONTHS :]
    per_year = resolve_periods_per_year(table.index, given.periods_per_year)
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
    """Leave the assets that do not trade at this date out of the bounds and costs by name."""
    present = {
        key: {asset: terms[key][asset] for asset in predictive.assets}
        for key in ("bounds", "cost")
        if isinstance(terms.get(key), dict)
    }
    return optimiser(predictive, current=current, **terms | present)


def _of_risk(given: SimpleNamespace) -> Any:
    from bayesfin.cli import source
    from bayesfin.labels import listing

    data = source.load(given, source.Source(bf.datasets.sp500().to_frame(), {}))
    data = data.only(list(given.columns or []))
    if data.table.shape[1] != 1:
        names = listing(data.table.columns)
        raise bf.InputError(f"{given.model} takes one series; choose one of {names} with --column.")
    variant = {} if hasattr(bf.models, given.model) else {"variance": given.model}
    factory = getattr(bf.models, given.model, bf.models.garch)
    window = _RISK_WINDOW if given.window is None else given.window
    chosen = {"level": given.level, "horizon": given.horizon, "refit_every": given.every}
    return partial(
        bf.backtest_risk,
        _from_start(data.table, given, window),
        partial(factory, errors=given.errors or "t", **variant, **data.reading),
        window=window,
        **{name: value for name, value in chosen.items() if value is not None},
    )


def _from_start(table: Any, given: SimpleNamespace, window: int) -> Any:
    """Keep the dates from --start on, and one window before it."""
    from bayesfin.data.dates import span
    from bayesfin.data.tables import has_dates

    if given.start is None:
        return table
    row = table.index.searchsorted(given.start) if has_dates(table) else 0
    if not window <= row < len(table):
        raise bf.InputError(
            f"--start needs {window:,} dates before it and one from it on; the data runs from "
            f"{span(table.index)}."
        )
    return table.iloc[row - window :]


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
