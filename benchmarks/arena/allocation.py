"""What a model's long-only portfolios promise and earn, net of costs, beside equal weights."""

from dataclasses import replace
from functools import partial

import numpy as np

import bayesfin as bf
from benchmarks.arena import panels

WINDOW, COST = 120, 0.001
# The defaults of `bayesfin allocate` and of `bayesfin.backtest`.
RULES = {
    "max_sharpe": bf.portfolio.max_sharpe,
    "max_utility": partial(bf.portfolio.max_utility, risk_aversion=3),
}


def rows(panel, table, rates, models):
    table = table[: rates.index[-1]]
    for name, model in models.items():
        forecasts = {}

        def forecast(past, model=model, forecasts=forecasts):
            if (date := past.index[-1]) not in forecasts:
                forecasts[date] = panels.forecast(model, past, risk_free=rates)
            return forecasts[date]

        for rule in RULES:
            yield {"panel": panel, "model": name, "rule": rule} | run(table, rates, forecast, rule)


def run(table, rates, forecast, rule):
    promises = []

    def choose(predictive, current):
        chosen = RULES[rule](predictive, current=current, cost=COST)
        promises.append(12 * chosen.weights @ predictive.mean)
        return chosen

    def equal(predictive, current):
        return dict.fromkeys(predictive.assets, 1 / len(predictive.assets))

    terms = {"window": WINDOW, "cost": COST, "risk_free": rates, "infeasible": "hold"}
    ours, theirs = (
        bf.backtest(table, forecast, x, baselines=False, progress=False, **terms)
        for x in (choose, equal)
    )
    summary = replace(ours, baselines={"equal": theirs}).summary()
    excess = 12 * (ours.returns - ours.risk_free)
    return {
        "months": len(excess),
        "Sharpe ratio": f"{summary.loc['model', 'Sharpe ratio']:.3f}",
        "equal weights'": f"{summary.loc['equal', 'Sharpe ratio']:.3f}",
        "error of the difference": f"{summary.loc['equal', 'error of that']:.3f}",
        "promised excess return": f"{np.mean(promises):.1%}",
        "realised": f"{excess.mean():.1%}",
        "its error": f"{excess.sem():.1%}",
    }
