"""`bayesfin risk`."""

from types import SimpleNamespace
from typing import Annotated, Literal

from typer import Context, Option

import bayesfin as bf
from bayesfin.cli import options as o


def risk(
    context: Context,
    files: o.Files = None,
    prices: o.Prices = False,
    unit: o.Unit = None,
    kind: o.Kind = "simple",
    trust: o.Trust = None,
    risk_free: o.RiskFree = None,
    columns: o.Columns = None,
    weights: o.Weights = None,
    dependence: Annotated[
        Literal["dcc", "constant", "copula"] | None,
        Option(help="How a book's assets move together. Default: dcc; past 12, copula."),
    ] = None,
    model: Annotated[
        o.VolatilityModel | None, Option(help="The model of volatility. Default: gjr.")
    ] = None,
    errors: o.Errors = None,
    leverage: o.Leverage = False,
    horizons: Annotated[
        list[int] | None, Option("--horizon", help="Periods ahead. Default: 1 and 10.")
    ] = None,
    levels: Annotated[list[float] | None, Option("--level", help="Default: 0.95 and 0.99.")] = None,
    seed: o.Seed = None,
    output_format: o.Format = "table",
    plot: o.Plot = None,
    frequency: o.Frequency = None,
    periods_per_year: o.PeriodsPerYear = None,
    section: o.Section = None,
    dayfirst: o.Dayfirst = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
) -> None:
    """Forecast the value at risk and expected shortfall of an asset, or with --weights a book."""
    from bayesfin.progress import Progress

    given = SimpleNamespace(**context.params)
    horizons, levels = horizons or [1, 10], levels or [0.95, 0.99]
    with Progress() as progress:
        progress.stage("Reading the data")
        from bayesfin.cli import output, risk_report, source, volatility

        output.check_plot(plot)
        o.check_forecasts(horizons, levels)
        data = source.load(given, volatility.bundled)
        progress.stage("Building the model")
        plan = volatility.plan(given, data)
    fitted, facts = risk_report.fit(plan, seed)
    if plan.held is None:
        summary = risk_report.of_series(fitted, plan, facts, horizons, levels, seed)
        output.show(summary, output_format)
        output.save_plot(plot, lambda ax: bf.plots.volatility(fitted, ax=ax, random_seed=seed))
    else:
        summary, split = risk_report.of_book(fitted, plan, facts, horizons, levels, seed)
        output.show(summary, output_format)
        height = 2.5 + 0.2 * min(len(plan.held), 30)
        output.save_plot(plot, lambda ax: risk_report.draw_split(split, horizons[-1], ax), height)
