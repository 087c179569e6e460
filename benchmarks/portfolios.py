"""Time the optimisers beside PyPortfolioOpt and skfolio, in CPU time, and compare the answers.

    OMP_NUM_THREADS=1 uv run --group benchmarks python benchmarks/portfolios.py

skfolio's `cvxpy-base` overwrites the files of `cvxpy`, so never install it beside bayesfin. It runs
in a process and an environment of its own, which `uv run --isolated --with skfolio` makes; pass
`--skfolio-python PATH` to use one that you already have.

Every side starts from the same table of returns or the same moments, and builds its own problem.
"""

import argparse
import json
import subprocess
import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd

DRAWS = 2000
ISOLATED = ["uv", "run", "--isolated", "--no-project", "--with", "skfolio", "python"]


def simulate(assets, seed):
    """Monthly returns with fat tails, a market factor and three others."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal([1, 0, 0, 0], 0.35, (assets, 4))
    factors = rng.standard_t(6, (DRAWS, 4)) * [0.035, 0.02, 0.02, 0.02]
    specific = rng.standard_t(6, (DRAWS, assets)) * rng.uniform(0.03, 0.08, assets)
    returns = rng.normal(0.008, 0.002, assets) + factors @ loadings.T + specific
    return pd.DataFrame(returns.clip(-0.95)).add_prefix("asset ")


def timed(job):
    """Give the median CPU time of a job after a warm-up (of one run, if slow), and its answer."""
    times = []
    while len(times) < 30 and sum(times) < 2:
        start = time.process_time()
        answer = job()
        times.append(time.process_time() - start)
    return float(np.median(times[1:] or times)), np.asarray(answer).tolist()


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
        report(name, returns, "skfolio", timed(partial(solve, name)), theirs)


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
            report(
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


def report(name, returns, peer, ours, theirs):
    gap = np.abs(np.subtract(ours[1], theirs[1])).max()
    print(
        f"{name:<14}{returns.shape[1]:>4} assets {ours[0] * 1000:>8.1f} ms   {peer:<15}"
        f"{theirs[0] * 1000:>8.1f} ms {theirs[0] / ours[0]:>6.1f}x   weights within {gap:.0e}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--assets", type=int, nargs="+", default=[30, 500])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--skfolio-python", help="a Python that has skfolio")
    parser.add_argument("--as-skfolio", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for assets in options.assets:
        returns = simulate(assets, options.seed)
        if options.as_skfolio:
            json.dump(skfolio_results(returns), sys.stdout)
            return
        python = [options.skfolio_python] if options.skfolio_python else ISOLATED
        arguments = ["--as-skfolio", f"--assets={assets}", f"--seed={options.seed}"]
        against_pyportfolioopt(returns)
        against_skfolio(returns, [*python, __file__, *arguments])
    intervals(simulate(30, options.seed))


if __name__ == "__main__":
    main()
