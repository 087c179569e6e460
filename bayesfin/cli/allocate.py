"""`bayesfin allocate`."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Annotated, Any, Literal

from typer import Context, Option

import bayesfin as bf
from bayesfin.cli import options as o

Model = Literal["mean_covariance", "capm", "apt", "black_litterman"]


def allocate(
    context: Context,
    files: o.Files = None,
    prices: o.Prices = False,
    unit: o.Unit = None,
    kind: o.Kind = "simple",
    trust: o.Trust = None,
    risk_free: o.RiskFree = None,
    columns: o.Columns = None,
    model: Annotated[
        Model | None,
        Option(
            help="Default: black_litterman if the mandate has market weights, else mean_covariance."
        ),
    ] = None,
    factors: o.Factors = None,
    mispricing_sd: o.MispricingSd = None,
    mandate: o.Mandate = None,
    objective: o.Objective = None,
    risk_aversion: o.RiskAversion = None,
    target: o.Target = None,
    horizon: Annotated[int, Option(help="Periods for which the portfolio is held.")] = 1,
    method: o.Method = None,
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
    """Fit a model of returns and choose a portfolio. Default: 12 US industries."""
    from bayesfin.progress import Progress

    with Progress() as progress:
        progress.stage("Reading the data")
        from bayesfin.cli import investing, output, source

        output.check_plot(plot)
        o.check_forecasts([horizon], [])
        given = SimpleNamespace(**context.params)
        plan = investing.plan(given, source.load(given, investing.bundled))
        progress.stage("Building the model")
        built = plan.factory(plan.returns)
    idata = bf.fit(built, random_seed=seed, method=method or _quickest_method(built))
    portfolio = plan.optimiser(bf.forecast(idata, horizon, random_seed=seed), **plan.terms)
    output.show(_summary(portfolio, plan.model, idata), output_format)
    height = 1.2 + 0.25 * min(len(portfolio.weights), 40)
    output.save_plot(plot, lambda ax: bf.plots.weights(portfolio, ax=ax), height)


def _quickest_method(model: Any) -> str:
    from bayesfin.inference.exact import obstacle
    from bayesfin.models.registry import specs_of

    return "nuts" if obstacle(specs_of(model)) else "exact"


def _summary(portfolio: Any, model: str, idata: Any) -> Any:
    import numpy as np

    from bayesfin.labels import when

    predictive, summary = portfolio.predictive, portfolio._summary()
    annual, mean, sd = predictive.annual, predictive.mean, np.sqrt(np.diag(predictive.cov))
    unit = "a year" if predictive.horizons_per_year else "per horizon"
    table = portfolio.weights.to_frame().join(portfolio.risk_contributions).rename_axis("asset")
    table[f"mean {unit}"] = annual.mean(mean)
    table[f"volatility {unit}"] = annual.volatility(mean, sd)
    if portfolio.trades is not None:
        table["trade"] = portfolio.trades
    facts = {
        "model": model,
        "as of": predictive.as_of and when(predictive.as_of),
        "convergence": bf.verdict(idata).status,
    }
    return replace(summary, facts=facts | dict(summary.facts), table=table)
