"""`bayesfin risk`."""

from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, Literal

from typer import Context, Option

import bayesfin as bf
from bayesfin.cli import options as o

Model = Literal["garch", "gjr", "egarch", "absolute", "switching_garch", "stochastic_volatility"]
_JOINS = {"dcc": "DCC", "constant": "constant correlations", "copula": "a t copula"}


def risk(
    context: Context,
    files: o.Files = None,
    prices: o.Prices = False,
    unit: o.Unit = None,
    kind: o.Kind = "simple",
    risk_free: o.RiskFree = None,
    columns: o.Columns = None,
    weights: Annotated[
        list[str] | None,
        Option(
            metavar="A=0.6,B=0.4|FILE|equal",
            help="A book, in fractions or money. A file has a name and an amount on each row.",
        ),
    ] = None,
    dependence: Annotated[
        Literal["dcc", "constant", "copula"] | None,
        Option(help="How a book's assets move together. Default: dcc; past 12, copula."),
    ] = None,
    model: Annotated[Model, Option(help="The model of volatility.")] = "garch",
    errors: Annotated[Literal["t", "normal", "skew_t", "ged"], Option(help="Their law.")] = "t",
    leverage: Annotated[bool, Option("--leverage", help="For stochastic_volatility.")] = False,
    horizons: Annotated[
        list[int] | None, Option("--horizon", help="Periods ahead. Default: 1 and 10.")
    ] = None,
    levels: Annotated[list[float] | None, Option("--level", help="Default: 0.95 and 0.99.")] = None,
    seed: o.Seed = None,
    output_format: o.Format = "table",
    plot: o.Plot = None,
    periods_per_year: o.PeriodsPerYear = None,
    section: o.Section = None,
    dayfirst: o.Dayfirst = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
) -> None:
    """Forecast the value at risk and expected shortfall of an asset, or with --weights a book."""
    from bayesfin.progress import Progress

    horizons, levels = horizons or [1, 10], levels or [0.95, 0.99]
    with Progress() as progress:
        progress.stage("Reading the data")
        from bayesfin.cli import output, source

        output.check_plot(plot)
        _check(model, leverage, horizons, levels)
        if dependence and not weights:
            raise bf.InputError("--dependence is for a book; pass --weights too.")
        bundled = source.Source(_bundled(book=bool(weights)), {})
        data = source.load(SimpleNamespace(**context.params), bundled).only(columns)
        if weights:
            from bayesfin.cli.book_file import read_weights

            held = read_weights(weights, data.table.columns, decimal, encoding)
            data = data.only(held.index.tolist())
            if dependence and len(held) == 1:
                raise bf.InputError("--dependence has no effect on a single holding; leave it out.")
        elif data.table.shape[1] != 1:
            from bayesfin.labels import listing

            names = listing(data.table.columns)
            quotes = "" if prices else ", or pass --prices if they are one asset's quotes"
            raise bf.InputError(
                f"risk takes one series or a book; choose one of {names} with --column, or give "
                f"--weights{quotes}."
            )
        progress.stage("Building the model")
        variant: dict[str, Any] = {"leverage": True} if leverage else {}
        if not hasattr(bf.models, model):
            variant = {"variance": model}
        factory = getattr(bf.models, model, bf.models.garch)
        single = partial(factory, errors=errors, **variant, **data.reading)
    title = (
        f"Risk of {'a book' if weights else data.table.columns[0]}: {model} with {errors} errors"
    )
    if weights:
        from bayesfin.cli.book import fit_book, report_book, usual_dependence

        join = dependence or usual_dependence(len(held))
        joint, facts = fit_book(data, single, model, errors, join, seed)
        title += f", joined by {_JOINS[join]}" * (len(held) > 1)
        summary, split = report_book(joint, held, title, facts, horizons, levels, seed)
        output.show(summary, output_format)
        if plot:
            height = 2.5 + 0.2 * min(len(held), 30)
            output.save_plot(plot, lambda ax: _draw_split(split, horizons[-1], ax), height)
        return
    idata = bf.fit(single(data.table), random_seed=seed)
    output.show(_summary(idata, title, horizons, levels, seed), output_format)
    if plot:
        output.save_plot(plot, lambda ax: bf.plots.volatility(idata, ax=ax, random_seed=seed))


def _bundled(book: bool) -> Any:
    table = bf.datasets.sp500().to_frame()
    return table.join(bf.datasets.nasdaq()).join(bf.datasets.oil()) if book else table


def _draw_split(split: Any, horizon: int, ax: Any) -> None:
    bf.plots.risk_contributions(split, ax=ax)
    ax.set_title(f"over {horizon} period{'s' * (horizon > 1)}", loc="right", fontsize="medium")


def _check(model: str, leverage: bool, horizons: list[int], levels: list[float]) -> None:
    from bayesfin import limits
    from bayesfin.labels import require_count

    if leverage and model != "stochastic_volatility":
        raise bf.InputError(
            "--leverage is for stochastic_volatility; a GARCH has it as --model gjr."
        )
    for horizon in horizons:
        require_count(horizon, "--horizon", most=limits.HORIZON)
    if wrong := [level for level in levels if not 0.5 <= level < 1]:
        raise bf.InputError(f"--level must be from 0.5 to below 1, such as 0.99; got {wrong[0]:g}.")


def _summary(
    idata: Any, title: str, horizons: list[int], levels: list[float], seed: int | None
) -> Any:
    import pandas as pd

    from bayesfin.data.dates import span
    from bayesfin.display import PERCENT, Summary

    rows = []
    for horizon in horizons:
        predictive = bf.forecast(idata, horizon, random_seed=seed)
        volatility = float(predictive.cov.iloc[0, 0]) ** 0.5
        for level in levels:
            losses = predictive.value_at_risk(level), predictive.expected_shortfall(level)
            rows.append((horizon, level, volatility, *losses))
    columns = ["horizon", "level", "volatility", "value at risk", "expected shortfall"]
    facts = {
        "data": span(idata.observed_data.indexes["date"]),
        "returns": "excess" if predictive.excess else "total",
        "convergence": bf.verdict(idata).status,
    }
    table = pd.DataFrame(rows, columns=columns).set_index("horizon")
    return Summary(title, facts, table, formats={"level": "g"}, default_format=PERCENT)
