"""`bayesfin allocate`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

import bayesfin as bf
from bayesfin.cli import options as o

Model = Literal["mean_covariance", "capm", "apt", "black_litterman"]
Objective = Literal[
    "max_sharpe",
    "min_variance",
    "max_utility",
    "target_return",
    "target_risk",
    "min_cvar",
    "risk_parity",
]
_BUNDLED_FACTORS = {"capm": ["Mkt-RF"], "apt": ["Mkt-RF", "SMB", "HML"]}
_RISK_AVERSION = 3.0


def allocate(
    files: o.Files = None,
    prices: o.Prices = False,
    unit: o.Unit = None,
    kind: o.Kind = "simple",
    risk_free: o.RiskFree = None,
    columns: o.Columns = None,
    model: Annotated[
        Model | None,
        Option(
            help="Default: black_litterman if the mandate has market weights, else mean_covariance."
        ),
    ] = None,
    factors: Annotated[
        list[str] | None,
        Option(
            "--factor",
            help="For capm and apt: a column of excess returns (or prices). Repeatable.",
        ),
    ] = None,
    mispricing_sd: Annotated[
        float | None, Option(help="For capm and apt: the annual prior sd of alpha. Default: 0.02.")
    ] = None,
    mandate: Annotated[
        Path | None, Option(metavar="TOML", help="Views, market weights and limits.")
    ] = None,
    objective: Annotated[
        Objective | None,
        Option(help="Default: max_sharpe if the risk-free rate is known, else max_utility."),
    ] = None,
    risk_aversion: Annotated[float | None, Option(help="For max_utility. Default: 3.")] = None,
    target: Annotated[
        float | None, Option(help="For target_return and target_risk: an annual decimal.")
    ] = None,
    horizon: Annotated[int, Option(help="Periods for which the portfolio is held.")] = 1,
    method: Annotated[
        Literal["exact", "nuts"] | None, Option(help="Default: exact where the model allows.")
    ] = None,
    seed: o.Seed = None,
    output_format: o.Format = "table",
    plot: o.Plot = None,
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
        from bayesfin.cli import output, source
        from bayesfin.cli.mandate_file import MandateFile, read_mandate

        output.check_plot(plot)
        if not files:
            factors = factors or _BUNDLED_FACTORS.get(model or "")
        data = source.load(
            files,
            _bundled(factors or []),
            prices=prices,
            unit=unit,
            kind=kind,
            risk_free=risk_free,
            periods_per_year=periods_per_year,
            section=section,
            dayfirst=dayfirst,
            decimal=decimal,
            encoding=encoding,
        )
        factor_returns, data = data.take(factors or [], "--factor")
        data = data.only(columns)
        if prices and factors:
            factor_returns = source.excess(factor_returns, data.reading)
        assets = [*data.table.columns, *factor_returns.columns]
        terms = read_mandate(mandate, assets) if mandate else MandateFile({}, {})
        model = model or ("black_litterman" if terms.model else "mean_covariance")
        optimise = _optimiser(objective, risk_aversion, target, "risk_free" in data.reading)
        progress.stage("Building the model")
        built = _build(model, data, factor_returns, mispricing_sd, terms.model)
    idata = bf.fit(built, random_seed=seed, method=method or _quickest_method(built))
    predictive = bf.forecast(idata, horizon, random_seed=seed)
    portfolio = optimise(predictive, **terms.portfolio)
    output.show(_summary(portfolio, model, idata), output_format)
    if plot:
        height = 1.2 + 0.25 * min(len(assets), 40)
        output.save_plot(plot, lambda ax: bf.plots.weights(portfolio, ax=ax), height)


def _bundled(factors: list[str]) -> Any:
    from bayesfin.cli.source import Source

    known = bf.datasets.factors()
    table = bf.datasets.industries().join(known[known.columns.intersection(factors)])
    return Source(table, {"risk_free": known["RF"]})


def _optimiser(
    objective: str | None, risk_aversion: float | None, target: float | None, excess: bool
) -> Any:
    """Check the objective's options before anything is fitted, and bind them."""
    objective = objective or ("max_sharpe" if excess and risk_aversion is None else "max_utility")
    if objective == "max_sharpe" and not excess:
        raise bf.InputError(
            "max_sharpe needs --risk-free; give 0 if the returns are excess already."
        )
    if risk_aversion is not None and objective != "max_utility":
        raise bf.InputError(f"--risk-aversion has no effect with {objective}; leave it out.")
    if (target is not None) != objective.startswith("target"):
        raise bf.InputError("--target goes with --objective target_return or target_risk.")
    if objective == "max_utility":
        target = _RISK_AVERSION if risk_aversion is None else risk_aversion
    arguments = [] if target is None else [target]
    return lambda predictive, **terms: getattr(bf.portfolio, objective)(
        predictive, *arguments, **terms
    )


def _build(
    model: str, data: Any, factors: Any, mispricing_sd: float | None, market: dict[str, Any]
) -> Any:
    pricing = model in _BUNDLED_FACTORS
    if bool(market) != (model == "black_litterman"):
        raise bf.InputError(
            "--model black_litterman goes with a --mandate that has market_weights."
        )
    if pricing != bool(factors.shape[1]) or (mispricing_sd is not None and not pricing):
        raise bf.InputError(
            "--model capm and apt need --factor; it and --mispricing-sd serve no other."
        )
    if model != "mean_covariance" and "risk_free" not in data.reading:
        raise bf.InputError(f"{model} needs --risk-free; give 0 if the returns are excess already.")
    belief = {} if mispricing_sd is None else {"mispricing_sd": mispricing_sd}
    tables = [data.table, factors] if pricing else [data.table]
    return getattr(bf.models, model)(*tables, **market, **belief, **data.reading)


def _quickest_method(model: Any) -> str:
    from bayesfin.inference.exact import obstacle
    from bayesfin.models.registry import specs_of

    return "nuts" if obstacle(specs_of(model)) else "exact"


def _summary(portfolio: Any, model: str, idata: Any) -> Any:
    import numpy as np

    from bayesfin.labels import when

    predictive, summary = portfolio.predictive, portfolio._summary()
    per_year = predictive.horizons_per_year
    unit = "a year" if per_year else "per horizon"
    table = portfolio.weights.to_frame().join(portfolio.risk_contributions).rename_axis("asset")
    table[f"mean {unit}"] = predictive.mean * (per_year or 1)
    table[f"volatility {unit}"] = np.sqrt(np.diag(predictive.cov) * (per_year or 1))
    facts = {
        "model": model,
        "as of": predictive.as_of and when(predictive.as_of),
        "convergence": bf.verdict(idata).status,
    }
    return replace(summary, facts=facts | dict(summary.facts), table=table)
