"""How sure a portfolio is: what the posterior says about weights, frontiers and rivals."""

import warnings
from dataclasses import dataclass
from typing import Unpack

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bayesfin.display import PERCENT, Displayed, Summary
from bayesfin.errors import DataWarning, InputError
from bayesfin.labels import require_choice, require_count, require_names
from bayesfin.portfolio.mandate import Moments, Terms
from bayesfin.portfolio.objectives import most_utility
from bayesfin.portfolio.optimisers import max_utility
from bayesfin.portfolio.program import TOLERANCE
from bayesfin.portfolio.results import Frontier, Portfolio
from bayesfin.predictive import ConditionalMoments, Predictive, checks
from bayesfin.predictive.distribution import require_predictive
from bayesfin.predictive.rates import horizon_rate, require_rate


@dataclass(frozen=True, eq=False, repr=False)
class WeightIntervals(Displayed):
    """The posterior of the weights that would be best if the parameters were known.

    Attributes
    ----------
    table : DataFrame
        By asset: the portfolio's `weight`; the `lower`, `median` and `upper` of the posterior; and
        `held`, the probability that the weight is not zero.
    draws : DataFrame
        The best weights, posterior draw by asset.
    prob : float
    unsolved : int
        The posterior draws that were left out because the problem has no answer under them.
    """

    table: pd.DataFrame
    draws: pd.DataFrame
    prob: float
    unsolved: int

    def _summary(self) -> Summary:
        facts = {"posterior draws": len(self.draws), "left out, unsolved": self.unsolved or None}
        title = f"Weights with {self.prob * 100:g}% credible intervals"
        return Summary(title, facts, self.table, {"held": ".0%"}, PERCENT)


def weight_intervals(
    portfolio: Portfolio, prob: float = 0.9, *, draws: int = 1000
) -> WeightIntervals:
    """Solve a portfolio's problem again under each posterior draw of the mean and covariance.

    The intervals say how well the data pin the weights down. The portfolio itself remains the one
    to hold. `TrackingError` and `MinReturn` stay measured by the predictive moments.

    Parameters
    ----------
    portfolio : Portfolio
        Chosen for a forecast, by an optimiser that needs only moments.
    prob : float
        The probability inside each equal-tailed interval.
    draws : int
        The most posterior draws to use, evenly spaced.

    Examples
    --------
    >>> means = np.random.default_rng(1).normal(0.06, 0.01, (500, 1))
    >>> posterior = ConditionalMoments(means, np.full((500, 1, 1), 0.04))
    >>> predictive = Predictive.from_moments(0.06, 0.0401, excess=True)
    >>> best = max_utility(predictive.replace(conditional=posterior), 3, budget=None)
    >>> weight_intervals(best).table.loc[0, ["lower", "upper"]].round(1).tolist()
    [0.4, 0.6]
    """
    prob = checks.probability_level(prob, "prob")
    require_count(draws, "draws", least=2)
    if not isinstance(portfolio, Portfolio) or portfolio._objective is None:
        raise InputError(
            "weight_intervals needs the result of an optimiser that uses only moments, such as "
            "max_sharpe, max_utility or target_return; for a frontier, use frontier_bands."
        )
    mandate = portfolio._mandate
    mandate.refuse_cap("weight_intervals")
    posterior = _posterior(portfolio.predictive, "weight_intervals")
    total = len(posterior.mean)
    solved, unsolved, reason = {}, 0, ""
    for draw in np.linspace(0, total - 1, min(draws, total)).round().astype(int):
        moments = Moments(posterior.mean[draw], posterior.cov[draw])
        try:
            solved[draw] = mandate.checked(portfolio._objective(mandate, moments))
        except InputError as error:
            unsolved, reason = unsolved + 1, reason or str(error)
    if unsolved:
        message = (
            f"The problem has no answer under {unsolved} of {unsolved + len(solved)} posterior "
            "draws{}. max_utility has one under every draw. The first said: "
        )
        if unsolved > len(solved):
            raise InputError(message.format("") + reason)
        left_out = message.format(", which the intervals leave out") + reason
        warnings.warn(left_out, DataWarning, stacklevel=2)
    rows = pd.Index(list(solved), name="draw")
    weights = pd.DataFrame(np.array(list(solved.values())), rows, portfolio.predictive.assets)
    lower, median, upper = _quantiles(weights.to_numpy(), prob)
    held = (weights.abs() > TOLERANCE).mean().to_numpy()
    table = portfolio.weights.to_frame().assign(lower=lower, median=median, upper=upper, held=held)
    return WeightIntervals(table, weights, prob, unsolved)


def frontier_bands(frontier: Frontier, prob: float = 0.9) -> pd.DataFrame:
    """Give credible intervals on the true annual return and volatility of each frontier portfolio.

    Parameters
    ----------
    frontier : Frontier
        Traced for a forecast.
    prob : float
        The probability inside each equal-tailed interval.

    Returns
    -------
    DataFrame
        By point: `expected_return`, `return_lower`, `return_upper`, `volatility`,
        `volatility_lower` and `volatility_upper`. `volatility` includes the uncertainty about the
        mean and the interval does not, so it may lie above the interval.

    Examples
    --------
    >>> from bayesfin.portfolio import frontier
    >>> means = np.random.default_rng(1).normal([0.05, 0.1], 0.02, (2000, 2))
    >>> posterior = ConditionalMoments(means, np.tile(np.eye(2) / 25, (2000, 1, 1)))
    >>> predictive = Predictive.from_moments([0.05, 0.1], np.eye(2) * 0.0404)
    >>> bands = frontier_bands(frontier(predictive.replace(conditional=posterior)))
    >>> bands[["return_lower", "return_upper"]].iloc[-1].round(2).tolist()
    [0.07, 0.13]
    """
    prob = checks.probability_level(prob, "prob")
    if not isinstance(frontier, Frontier):
        raise InputError("frontier_bands needs the result of frontier or resampled_frontier.")
    mandate = frontier[0]._mandate
    posterior = _posterior(mandate.predictive, "frontier_bands")
    annual = mandate.predictive.require_annual("frontier_bands")
    weights = frontier.weights.to_numpy()
    means = np.transpose([mandate.net_return(row, posterior.mean) for row in weights])
    sds = np.transpose([_sds(posterior, row) for row in weights])
    returns, risks = (
        _quantiles(x, prob) for x in (annual.mean(means), annual.volatility(means, sds))
    )
    return frontier.expected_return.to_frame().assign(
        return_lower=returns[0],
        return_upper=returns[2],
        volatility=frontier.volatility,
        volatility_lower=risks[0],
        volatility_upper=risks[2],
    )


def probability_of_beating(
    predictive: Predictive,
    first: object,
    second: object,
    *,
    by: str = "return",
    risk_free: float | None = None,
) -> float:
    """Give the probability that one portfolio beats another. A tie is no win.

    Parameters
    ----------
    predictive : Predictive
    first, second : Portfolio, or weights by name
        A `Portfolio` pays its trading cost.
    by : {"return", "expected_return", "sharpe_ratio"}
        The return that comes about over the horizon; or the true expected return or Sharpe ratio,
        whose uncertainty is the posterior's.
    risk_free : float, optional
        An annual decimal. Total returns need it for Sharpe ratios, and where the two portfolios
        hold different amounts of cash.

    Examples
    --------
    >>> predictive = Predictive.from_moments([0.1, 0.0], np.eye(2) / 200)
    >>> round(probability_of_beating(predictive, [1, 0], [0, 1]), 3)
    0.841
    """
    require_choice(by, ("return", "expected_return", "sharpe_ratio"), "by")
    rate = horizon_rate(require_predictive(predictive), risk_free)
    (a, paid_a), (b, paid_b) = (
        _position(rival, predictive, what) for rival, what in ((first, "first"), (second, "second"))
    )
    if by == "sharpe_ratio":
        posterior = _posterior(predictive, "by='sharpe_ratio'")
        gains = posterior.mean - require_rate(rate, "by='sharpe_ratio'")
        sd_a, sd_b = _sds(posterior, a), _sds(posterior, b)
        if not (sd_a.all() and sd_b.all()):
            raise InputError("A portfolio with no risk has no Sharpe ratio; use by='return'.")
        return float(np.mean((gains @ a - paid_a) / sd_a > (gains @ b - paid_b) / sd_b + 1e-12))
    active, lead = a - b, paid_b - paid_a
    if abs(active.sum()) > TOLERANCE:
        lead -= active.sum() * require_rate(rate, "Comparing portfolios that differ in cash")
    if by == "expected_return":
        outcomes = _posterior(predictive, "by='expected_return'").mean
    elif predictive.is_normal:
        lead += predictive.mean.to_numpy() @ active
        variance = active @ predictive.cov.to_numpy() @ active
        return float(ndtr(lead / np.sqrt(variance)) if variance > 0 else lead > 0)
    else:
        outcomes = predictive.draws.to_numpy()
    return float(np.mean(outcomes @ active + lead > 0))


def cost_of_ignoring_uncertainty(
    predictive: Predictive,
    risk_aversion: float,
    plug_in: Predictive | None = None,
    **terms: Unpack[Terms],
) -> float:
    """Give the sure annual return that an investor gives up by taking estimates for the truth.

    It is the gap in w'm - (A/2) w'Vw, under `predictive`, between the weights that `max_utility`
    chooses for `predictive` and those that it chooses for `plug_in`.

    Parameters
    ----------
    predictive : Predictive
    risk_aversion : float
    plug_in : Predictive, optional
        What the other investor believes, such as the sample moments. By default, the posterior
        means of the mean and of the covariance.
    **terms
        bounds, budget, risk_free, current, cost, benchmark and constraints: see `Mandate`.

    Examples
    --------
    >>> predictive = Predictive.from_moments(0.06, 0.05, excess=True)
    >>> plug_in = Predictive.from_moments(0.06, 0.04, excess=True)
    >>> round(cost_of_ignoring_uncertainty(predictive, 3, plug_in, budget=None), 6)
    0.00075
    """
    best = max_utility(predictive, risk_aversion, **terms)
    annual = predictive.require_annual("cost_of_ignoring_uncertainty")
    believed = _point_estimates(predictive) if plug_in is None else _beliefs(plug_in, predictive)
    # The same feasible set for both, or the gap would also price a difference in constraints.
    mandate = best._mandate
    naive = Portfolio("", mandate, mandate.checked(most_utility(mandate, believed, risk_aversion)))
    gap = best._mean - naive._mean - risk_aversion / 2 * (best._sd**2 - naive._sd**2)
    return annual.mean(best._mean) - annual.mean(best._mean - max(gap, 0.0))


def _point_estimates(predictive: Predictive) -> Moments:
    posterior = _posterior(predictive, "Without plug_in=, cost_of_ignoring_uncertainty")
    # The noise in an average of thinned covariance draws would swamp the gap being measured.
    cov = predictive.cov.to_numpy() - np.cov(posterior.mean, rowvar=False, ddof=0)
    if np.linalg.eigvalsh(cov)[0] < 0:
        cov = posterior.cov.mean(axis=0)
    return Moments(predictive.mean.to_numpy(), cov)


def _beliefs(plug_in: Predictive, predictive: Predictive) -> Moments:
    assets = predictive.assets
    require_names(require_predictive(plug_in).assets, assets, "plug_in")
    same_horizon = plug_in.horizons_per_year == predictive.horizons_per_year
    if plug_in.excess != predictive.excess or not same_horizon:
        raise InputError(
            "plug_in must have the same horizon and frequency as the predictive, and hold excess "
            "returns if and only if that does."
        )
    cov = plug_in.cov.reindex(index=assets, columns=assets)
    return Moments(plug_in.mean.reindex(assets).to_numpy(), cov.to_numpy())


def _posterior(predictive: Predictive, what: str) -> ConditionalMoments:
    predictive.require("cov")
    # A single draw is a point estimate, and would make everything look certain.
    if predictive.conditional is None or len(predictive.conditional.mean) < 2:
        raise InputError(
            f"{what} needs the moments under each posterior draw, and this Predictive has none; "
            "use one straight from forecast, with parameter uncertainty."
        )
    return predictive.conditional


def _position(rival: object, predictive: Predictive, what: str) -> tuple[np.ndarray, float]:
    weights, paid = (rival.weights, rival.cost) if isinstance(rival, Portfolio) else (rival, 0.0)
    return checks.holdings(weights, predictive.assets, what), paid


def _sds(posterior: ConditionalMoments, weights: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(posterior.cov @ weights @ weights, 0))


def _quantiles(draws: np.ndarray, prob: float) -> np.ndarray:
    return np.quantile(draws, [(1 - prob) / 2, 0.5, (1 + prob) / 2], axis=0)
