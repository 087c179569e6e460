"""The optimisers: each pairs an objective with a `Mandate`, whose keywords they all take."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Unpack

import numpy as np

from bayesfin.errors import InputError
from bayesfin.labels import listing, require_choice, require_count, seeded
from bayesfin.portfolio import objectives, scenarios
from bayesfin.portfolio.mandate import Mandate, Moments, Terms
from bayesfin.portfolio.objectives import Objective
from bayesfin.portfolio.program import TOLERANCE, UnboundedError
from bayesfin.portfolio.results import Frontier, Portfolio
from bayesfin.predictive import Predictive, checks
from bayesfin.predictive.linalg import root
from bayesfin.predictive.rates import require_rate
from bayesfin.predictive.risk import tail_size

_MOST_POINTS = 10_000


def max_sharpe(predictive: Predictive, **terms: Unpack[Terms]) -> Portfolio:
    """Maximise the expected excess return per unit of volatility.

    Total returns need ``risk_free=``; excess returns refuse it.

    Parameters
    ----------
    predictive : Predictive
    **terms
        bounds, budget, risk_free, current, cost, benchmark and constraints: see `Mandate`.

    Examples
    --------
    >>> predictive = Predictive.from_moments([0.05, 0.11], np.eye(2) / 25)
    >>> max_sharpe(predictive, risk_free=0.02).weights.round(4).tolist()
    [0.25, 0.75]
    """
    mandate = Mandate(predictive, **terms)
    require_rate(mandate.risk_free, "max_sharpe")
    mandate.require_budget("max_sharpe")
    return _optimise("Maximum Sharpe ratio", mandate, objectives.best_sharpe)


def min_variance(predictive: Predictive, **terms: Unpack[Terms]) -> Portfolio:
    """Minimise the variance of the return.

    Parameters
    ----------
    predictive : Predictive
    **terms
        bounds, budget, risk_free, current, cost, benchmark and constraints: see `Mandate`.

    Examples
    --------
    >>> predictive = Predictive.from_moments([0.05, 0.11], np.diag([0.01, 0.04]))
    >>> min_variance(predictive).weights.round(4).tolist()
    [0.8, 0.2]
    """
    mandate = Mandate(predictive, **terms)
    mandate.refuse_cost("min_variance")
    return _optimise("Minimum variance", mandate, objectives.least_variance)


def max_return(predictive: Predictive, **terms: Unpack[Terms]) -> Portfolio:
    """Maximise the expected return, leaving risk to constraints such as `TrackingError`.

    Parameters
    ----------
    predictive : Predictive
    **terms
        bounds, budget, risk_free, current, cost, benchmark and constraints: see `Mandate`.

    Examples
    --------
    >>> predictive = Predictive.from_moments([0.05, 0.11], np.eye(2) / 25)
    >>> max_return(predictive, bounds=(0, 0.7)).weights.round(4).tolist()
    [0.3, 0.7]
    """
    return _optimise("Maximum return", Mandate(predictive, **terms), objectives.most_return)


def max_utility(predictive: Predictive, risk_aversion: float, **terms: Unpack[Terms]) -> Portfolio:
    """Maximise w'm - (A/2) w'Vw, less costs.

    Parameters
    ----------
    predictive : Predictive
    risk_aversion : float
        A; most investors lie between 2 and 10.
    **terms
        bounds, budget, risk_free, current, cost, benchmark and constraints: see `Mandate`.

    Examples
    --------
    >>> predictive = Predictive.from_moments(0.06, 0.04, excess=True)
    >>> max_utility(predictive, risk_aversion=3, budget=None).weights.round(4).tolist()
    [0.5]
    """
    aversion = checks.number(risk_aversion, "risk_aversion", least=0)
    objective = partial(objectives.most_utility, risk_aversion=aversion)
    title = f"Maximum utility at risk aversion {aversion:g}"
    return _optimise(title, Mandate(predictive, **terms), objective)


def target_return(predictive: Predictive, target: float, **terms: Unpack[Terms]) -> Portfolio:
    """Minimise the variance for an expected return of at least `target`.

    Parameters
    ----------
    predictive : Predictive
    target : float
        An annual decimal, after costs; an excess return if the predictive's returns are.
    **terms
        bounds, budget, risk_free, current, cost, benchmark and constraints: see `Mandate`.

    Examples
    --------
    >>> predictive = Predictive.from_moments([0.05, 0.15], np.eye(2) / 25)
    >>> target_return(predictive, 0.12).weights.round(4).tolist()
    [0.3, 0.7]
    """
    mandate = Mandate(predictive, **terms)
    floor = _over_horizon(predictive, target, "The target return")
    objective = partial(objectives.least_variance_earning, target=floor)
    return _optimise(f"Least risk for a return of {target:.2%}", mandate, objective)


def target_risk(predictive: Predictive, target: float, **terms: Unpack[Terms]) -> Portfolio:
    """Maximise the expected return for a volatility of at most `target`.

    Parameters
    ----------
    predictive : Predictive
    target : float
        An annual decimal.
    **terms
        bounds, budget, risk_free, current, cost, benchmark and constraints: see `Mandate`.

    Examples
    --------
    >>> predictive = Predictive.from_moments(0.06, 0.2**2, excess=True)
    >>> target_risk(predictive, 0.05, budget=None).weights.round(4).tolist()
    [0.25]
    """
    mandate, what = Mandate(predictive, **terms), "The target volatility"
    annual = checks.annual_decimal(checks.number(target, what, above=0), what, most=2)
    predictive.require_annual(what)
    objective = partial(objectives.most_return_risking, target=annual)
    return _optimise(f"Most return for a volatility of {annual:.2%}", mandate, objective)


def min_cvar(predictive: Predictive, level: float = 0.95, **terms: Unpack[Terms]) -> Portfolio:
    """Minimise what ``predictive.expected_shortfall(level, weights)`` reports, plus costs.

    Parameters
    ----------
    predictive : Predictive
    level : float
        0.95 minimises the mean of the worst 5% of losses.
    **terms
        bounds, budget, risk_free, current, cost, benchmark and constraints: see `Mandate`.

    Examples
    --------
    >>> predictive = Predictive.from_draws([[-0.1, 0.1], [0.3, -0.1]])
    >>> min_cvar(predictive, level=0.5).weights.round(4).tolist()
    [0.3333, 0.6667]
    """
    mandate, level = Mandate(predictive, **terms), checks.probability_level(level)
    predictive.require("expected_shortfall")
    title = f"Minimum expected shortfall at {level * 100:g}%"
    if predictive.is_normal:
        return _optimise(title, mandate, partial(scenarios.least_normal_shortfall, level=level))
    objective = partial(scenarios.least_shortfall, tail=tail_size(len(predictive.draws), level))
    return _optimise_over_draws(title, mandate, objective)


def expected_utility(
    predictive: Predictive, risk_aversion: float, utility: str = "power", **terms: Unpack[Terms]
) -> Portfolio:
    """Maximise the mean utility of wealth over the draws, which sees skewness and fat tails.

    Wealth is 1 plus the portfolio's return (its excess return, if the predictive's are).

    Parameters
    ----------
    predictive : Predictive
    risk_aversion : float
        A, below.
    utility : {"power", "exponential"}
        W^(1-A)/(1-A), which is log W at A = 1; or -exp(-A W).
    **terms
        bounds, budget, risk_free, current, cost, benchmark and constraints: see `Mandate`.

    Examples
    --------
    >>> bet = Predictive.from_draws([0.5, -0.4], excess=True)
    >>> expected_utility(bet, risk_aversion=1, budget=None).weights.round(4).tolist()
    [0.25]
    """
    mandate = Mandate(predictive, **terms)
    require_choice(utility, ("power", "exponential"), "utility")
    aversion = checks.number(risk_aversion, "risk_aversion", above=0)
    title = f"Maximum expected {utility} utility at risk aversion {aversion:g}"
    if predictive.is_normal:
        if utility == "power":
            raise InputError(
                "Normal returns can lose more than everything, where power utility has no value; "
                "use utility='exponential', or a Predictive made from draws."
            )
        return _optimise(title, mandate, partial(objectives.most_utility, risk_aversion=aversion))
    mandate.refuse_cap("expected_utility")
    preference = scenarios.Utility(utility == "power", aversion)
    objective = partial(scenarios.most_expected_utility, utility=preference)
    return _optimise_over_draws(title, mandate, objective)


def risk_parity(predictive: Predictive, shares: object = None, **terms: Unpack[Terms]) -> Portfolio:
    """Give the long-only weights under which each asset contributes the same share of risk.

    Only one portfolio does, so bounds and constraints are checked, and one that it breaks is an
    error.

    Parameters
    ----------
    predictive : Predictive
    shares : Series or dict, optional
        Unequal shares of risk, in proportion to these positive numbers.
    **terms
        bounds, budget, risk_free, current, cost, benchmark and constraints: see `Mandate`.

    Examples
    --------
    >>> predictive = Predictive.from_moments([0.05, 0.11], np.diag([0.1, 0.3]) ** 2)
    >>> risk_parity(predictive).weights.round(4).tolist()
    [0.75, 0.25]
    """
    mandate = Mandate(predictive, **terms)
    wanted = checks.finite_by_name(1 if shares is None else shares, mandate.assets, "shares")
    if (wanted <= 0).any():
        raise InputError(f"shares must be positive for {listing(mandate.assets[wanted <= 0])}.")
    objective = partial(objectives.risk_shares, shares=wanted)
    return _prescribe("Risk parity", "risk_parity", mandate, objective)


def equal_weights(predictive: Predictive, **terms: Unpack[Terms]) -> Portfolio:
    """Split the budget evenly, as a baseline. A bound or constraint that this breaks is an error.

    Parameters
    ----------
    predictive : Predictive
    **terms
        bounds, budget, risk_free, current, cost, benchmark and constraints: see `Mandate`.

    Examples
    --------
    >>> equal_weights(Predictive.from_moments([0.05, 0.11], np.eye(2) / 25)).weights.tolist()
    [0.5, 0.5]
    """
    mandate = Mandate(predictive, **terms)
    return _prescribe("Equal weights", "equal_weights", mandate, objectives.equal_shares)


def frontier(
    predictive: Predictive, points: int = 50, *, up_to: float | None = None, **terms: Unpack[Terms]
) -> Frontier:
    """Trace the efficient frontier in even steps of expected return, from the least variance.

    Parameters
    ----------
    predictive : Predictive
    points : int
    up_to : float, optional
        The annual return of the last point. By default the highest in reach or, where there is no
        highest, the best asset's.
    **terms
        bounds, budget, risk_free, current, cost, benchmark and constraints: see `Mandate`.

    Examples
    --------
    >>> predictive = Predictive.from_moments([0.05, 0.11], np.eye(2) / 25)
    >>> frontier(predictive, points=3).weights[1].round(4).tolist()
    [0.5, 0.75, 1.0]
    """
    mandate = Mandate(predictive, **terms)
    require_count(points, "points", least=2, most=_MOST_POINTS)
    top = None if up_to is None else _over_horizon(predictive, up_to, "up_to")
    with _explained(mandate):
        weights = objectives.frontier_weights(mandate, mandate.moments, points, top)
    return _frontier("Efficient frontier", mandate, weights)


def resampled_frontier(
    predictive: Predictive,
    observations: int,
    points: int = 20,
    *,
    resamples: int = 200,
    random_seed: int | np.random.Generator | None = None,
    **terms: Unpack[Terms],
) -> Frontier:
    """Give Michaud's resampled frontier, as a baseline.

    It simulates normal histories from the predictive moments, traces the frontier of each one's
    sample moments, and averages the weights point by point.

    Parameters
    ----------
    predictive : Predictive
    observations : int
        The periods in each simulated history; usually the length of the real one.
    points, resamples : int
    random_seed : int or Generator, optional
    **terms
        bounds, budget, risk_free, current, cost, benchmark and constraints: see `Mandate`.

    Examples
    --------
    >>> predictive = Predictive.from_moments([0.05, 0.11], np.eye(2) / 25)
    >>> line = resampled_frontier(predictive, 10, points=3, resamples=50, random_seed=1)
    >>> bool(0.5 < line.weights.iloc[-1, 1] < 1)
    True
    """
    mandate = Mandate(predictive, **terms)
    mandate.refuse_cap("resampled_frontier")
    require_count(observations, "observations", least=2, most=1_000_000)
    require_count(points, "points", least=2, most=_MOST_POINTS)
    require_count(resamples, "resamples", most=100_000)
    rng, factor = seeded(random_seed), root(mandate.moments.cov)
    total = np.zeros((points, len(mandate.assets)))
    with _explained(mandate):
        for _ in range(resamples):
            shocks = rng.standard_normal((observations, len(factor))) @ factor
            # A horizon's mean is `horizon` periods' means, each with 1/horizon of the variance.
            mean = mandate.moments.mean + shocks.mean(axis=0) * predictive.horizon**0.5
            sample = Moments(mean, np.atleast_2d(np.cov(shocks, rowvar=False)))
            total += objectives.frontier_weights(mandate, sample, points, None)
    weights = np.array([mandate.checked(row) for row in total / resamples])
    return _frontier("Resampled frontier", mandate, weights)


@contextmanager
def _explained(mandate: Mandate) -> Iterator[None]:
    """Blame a failure on the constraints that conflict, if any do."""
    try:
        yield
    except UnboundedError:
        raise
    except InputError:
        mandate.require_feasible()
        raise


def _optimise(title: str, mandate: Mandate, objective: Objective) -> Portfolio:
    return Portfolio(title, mandate, _solved(mandate, objective, mandate.moments), objective)


def _optimise_over_draws(title: str, mandate: Mandate, objective: Objective) -> Portfolio:
    weights = _solved(mandate, objective, mandate.guide)
    if weights.min() < -TOLERANCE:
        # A short position's loss has no floor, so its mean over the draws may stand for nothing.
        mandate.predictive.require("expected_shortfall")
        mandate.predictive.require("short_shortfall")
    return Portfolio(title, mandate, weights)


def _solved(mandate: Mandate, objective: Objective, moments: Moments) -> np.ndarray:
    with _explained(mandate):
        return mandate.checked(objective(mandate, moments))


def _prescribe(title: str, name: str, mandate: Mandate, objective: Objective) -> Portfolio:
    """Make a portfolio whose weights leave no freedom to meet constraints."""
    mandate.refuse_cost(name)
    # Equal weights use no moment, so they exist where the moments do not.
    weights = objective(mandate, mandate.guide if name == "equal_weights" else mandate.moments)
    if broken := mandate.broken_by(weights):
        raise InputError(
            f"{name} has only one answer, and it breaks {broken}; "
            "loosen that, or use an optimiser such as min_variance."
        )
    return Portfolio(title, mandate, weights, objective)


def _frontier(title: str, mandate: Mandate, weights: np.ndarray) -> Frontier:
    points = (Portfolio(f"{title}, point {i}", mandate, row) for i, row in enumerate(weights))
    return Frontier(title, tuple(points))


def _over_horizon(predictive: Predictive, annual: float, what: str) -> float:
    rate = checks.annual_decimal(annual, what, most=3)
    return predictive.require_annual(what).horizon_mean(rate)
