"""The out-of-sample results in docs/backtests.md."""

from functools import partial

import bayesfin as bf
from benchmarks import measuring

QUIET = {"random_seed": 1, "progress": False}
COST = 0.001


def show(table, formats):
    measuring.show(
        {"": name} | {column: format(row[column], spec) for column, spec in formats.items()}
        for name, row in table.items()
    )


def portfolios():
    returns, factors = bf.datasets.industries(), bf.datasets.factors()
    rows = {}
    for name, terms in {"Long only": {}, "Unconstrained": {"bounds": None, "budget": None}}.items():
        utility = partial(bf.portfolio.max_utility, risk_aversion=3, cost=COST, **terms)
        result = bf.backtest(
            returns, portfolio=utility, cost=COST, risk_free=factors["RF"], **QUIET
        )
        rows |= {f"{name}, {key}": row for key, row in result.summary().iterrows()}
    print(result._summary().facts)
    ratios = [
        "Sharpe ratio",
        "its standard error",
        "Sharpe ratio less the model's",
        "error of that",
    ]
    show(
        rows,
        dict.fromkeys(["return", "volatility"], ".1%")
        | dict.fromkeys(ratios, "z.2f")
        | {"worst drawdown": ".0%", "turnover": ".0%", "certainty equivalent": ".1%"},
    )


def risk():
    garch = bf.models.garch
    models = {
        "normal, constant": bf.baselines.sample_moments,
        "t-GARCH": partial(garch, variance="garch", errors="t"),
        "skewed t-GJR": partial(garch, variance="gjr", errors="skew_t"),
    }
    series = {"S&P 500": bf.datasets.sp500(), "Nasdaq": bf.datasets.nasdaq()}
    rows = {
        f"{name}, {label}": bf.backtest_risk(returns, model, **QUIET).summary()
        for name, returns in series.items()
        for label, model in models.items()
    }
    counts = dict.fromkeys(["forecasts", "breaches"], "d")
    tests = dict.fromkeys(["Kupiec p-value", "independence p-value"], ".3f")
    show(rows, counts | tests | {"traffic light": "s", "loss over expected shortfall": ".2f"})


def main(options):
    jobs = {"portfolios": portfolios, "risk": risk}
    for name in options.chosen(jobs):
        jobs[name]()
