"""Time the optimisers beside PyPortfolioOpt and skfolio, in CPU time, and compare the answers.

skfolio runs in a process and an environment of its own, as its users would have it.
Every side starts from the same table of returns or the same moments, and builds its own problem.
"""

import json
import subprocess
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import measuring

DRAWS = 2000
ISOLATED = ["uv", "run", "--isolated", "--no-project", "--with", "skfolio", "python"]


def simulate(assets):
    """Monthly returns with fat tails, a market factor and three others."""
    rng = np.random.default_rng(7)
    loadings = rng.normal([1, 0, 0, 0], 0.35, (assets, 4))
    factors = rng.standard_t(6, (DRAWS, 4)) * [0.035, 0.02, 0.02, 0.02]
    specific = rng.standard_t(6, (DRAWS, assets)) * rng.uniform(0.03, 0.08, assets)
    returns = rng.normal(0.008, 0.002, assets) + factors @ loadings.T + specific
    return pd.DataFrame(returns.clip(-0.95)).add_prefix("asset ")


def timed(job):
    seconds, answer = measuring.timed(job)
    return seconds, np.asarray(answer).tolist()


def skfolio_results(returns):
    from skfolio import RiskMeasure
    from skfolio.optimization import MeanRisk, RiskBudgeting

    models = {
        "min_variance": MeanRisk(),
        "frontier": MeanRisk(efficient_frontier_size=50),
        "min_cvar": MeanRisk(risk_measure=RiskMeasure.CVAR),
        "risk_parity": RiskBudgeting(),
    }
    return {name: timed(lambda m=model: m.fit(returns).weights_) for name, model in models.items()}


def against_skfolio(returns, command):
    from bayesfin import portfolio
    from bayesfin.predictive import Predictive

    def solve(name):
        return getattr(portfolio, name)(Predictive.from_draws(returns, 12)).weights

    peer = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    for name, theirs in peer.items():
        yield report(name, returns, "skfolio", timed(partial(solve, name)), theirs)


def against_pyportfolioopt(returns):
    from pypfopt import EfficientFrontier
    from pypfopt.exceptions import OptimizationError

    from bayesfin import portfolio
    from bayesfin.predictive import Predictive

    mean, cov = returns.mean() * 12, returns.cov() * 12
    predictive = Predictive.from_moments(mean, cov, excess=True)

    def ours(name, arguments):
        return getattr(portfolio, name)(predictive, *arguments).weights

    def theirs(name, arguments, solver):
        return list(getattr(EfficientFrontier(mean, cov, solver=solver), name)(*arguments).values())

    for name, peer_name, arguments in [
        ("min_variance", "min_volatility", ()),
        ("max_sharpe", "max_sharpe", ()),
        ("max_utility", "max_quadratic_utility", (4,)),
        ("target_return", "efficient_return", (mean.quantile(0.8),)),
        ("target_risk", "efficient_risk", (0.15,)),
    ]:
        runs = []
        for solver in (None, "CLARABEL"):
            try:
                with warnings.catch_warnings(action="ignore"):
                    runs.append(timed(partial(theirs, peer_name, arguments, solver)))
            except OptimizationError:
                print(f"PyPortfolioOpt failed on {name} with solver={solver}")
        if runs:
            yield report(
                name, returns, "PyPortfolioOpt", timed(partial(ours, name, arguments)), min(runs)
            )


def intervals(returns):
    from scipy import stats

    from bayesfin import portfolio
    from bayesfin.predictive import ConditionalMoments, Predictive

    history, rng = returns[:360], np.random.default_rng(0)
    covs = stats.invwishart(359, history.cov() * 359).rvs(1000, rng)
    means = [rng.multivariate_normal(history.mean(), cov / 360) for cov in covs]
    predictive = Predictive.from_draws(history, 12, excess=True)
    predictive = predictive.replace(conditional=ConditionalMoments(means, covs))
    even = pd.Series(1 / returns.shape[1], returns.columns)
    limits = [portfolio.GroupLimit(even.index[:10], 0.2, 0.4), portfolio.Turnover(0.8)]
    for name, extra in [("", []), (", tracking error", [portfolio.TrackingError(0.04)])]:
        best = portfolio.max_sharpe(
            predictive, bounds=(0, 0.15), current=even, benchmark=even, constraints=limits + extra
        )
        seconds, _ = timed(lambda best=best: portfolio.weight_intervals(best).table)
        print(f"Intervals from 1000 draws (bounds, group, turnover{name}): {seconds:.2f} s")


def factor_form(assets=500, factors=5):
    from bayesfin import portfolio
    from bayesfin.predictive import Predictive

    rng = np.random.default_rng(7)
    loadings = rng.normal(np.eye(factors)[0], 0.35, (assets, factors))
    mean, specific_sd = rng.normal(0.06, 0.02, assets), rng.uniform(0.15, 0.35, assets)
    form = Predictive.from_factors(mean, loadings, np.eye(factors) / 50, specific_sd, excess=True)
    tracking = {
        "benchmark": np.full(assets, 1 / assets),
        "constraints": [portfolio.TrackingError(0.03)],
    }
    jobs = {
        "min_variance": portfolio.min_variance,
        "max_sharpe": portfolio.max_sharpe,
        "target_risk": partial(portfolio.target_risk, target=0.15),
        "min_variance, Leverage": partial(
            portfolio.min_variance, bounds=None, constraints=[portfolio.Leverage(1.6)]
        ),
        "max_utility, TrackingError": partial(portfolio.max_utility, risk_aversion=4, **tracking),
        "frontier of 20 points": partial(portfolio.frontier, points=20),
    }
    for name, job in jobs.items():
        ms = [
            1000 * measuring.timed(partial(job, p))[0] for p in (form, form.replace(factors=None))
        ]
        yield {"job": name, "factor form ms": ms[0], "dense ms": ms[1]}


def report(name, returns, peer, ours, theirs):
    row = {"job": name, "assets": returns.shape[1], "ms": 1000 * ours[0], "peer": peer}
    gap = np.abs(np.subtract(ours[1], theirs[1])).max()
    return row | {"its ms": 1000 * theirs[0], "x": theirs[0] / ours[0], "gap in weights": gap}


def rows(options):
    python = [options.skfolio_python] if options.skfolio_python else ISOLATED
    for assets in options.chosen(["30", "500"]):
        returns = simulate(int(assets))
        yield from against_pyportfolioopt(returns)
        yield from against_skfolio(returns, [*python, "-m", __name__, assets])


def main(options):
    measuring.show(rows(options))
    if options.chosen(["factors"]):
        measuring.show(factor_form())
    if options.chosen(["intervals"]):
        intervals(simulate(30))


if __name__ == "__main__":  # in skfolio's environment
    json.dump(skfolio_results(simulate(int(sys.argv[1]))), sys.stdout)
