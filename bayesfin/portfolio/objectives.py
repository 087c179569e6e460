"""Objectives that need only a mean and a covariance.

Each takes a mandate and moments and gives a solution, so that it can be solved again for any
posterior draw of the moments.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from bayesfin.errors import InputError
from bayesfin.portfolio.conflicts import reach
from bayesfin.portfolio.mandate import Mandate, Moments
from bayesfin.portfolio.program import InfeasibleError, Rows, UnboundedError
from bayesfin.predictive.linalg import root

type Objective = Callable[[Mandate, Moments], np.ndarray]

_MOST_GROSS = 1e5


def least_variance(mandate: Mandate, moments: Moments) -> np.ndarray:
    """Minimise w'Vw."""
    # A solver only creeps towards a variance of zero.
    if not mandate.budget and not mandate.broken_by(cash := np.zeros(len(moments.mean))):
        return cash
    return mandate.minimise(moments.cov, None)


def most_return(mandate: Mandate, moments: Moments) -> np.ndarray:
    """Maximise w'm."""
    return mandate.minimise(None, -mandate.centred_gains(moments.mean)[0])


def most_utility(mandate: Mandate, moments: Moments, risk_aversion: float) -> np.ndarray:
    """Maximise w'm - (A/2) w'Vw."""
    return mandate.minimise(risk_aversion * moments.cov, -mandate.gains(moments.mean))


def best_sharpe(mandate: Mandate, moments: Moments) -> np.ndarray:
    """Maximise the Sharpe ratio: fix the gain of a freely scaled portfolio, and minimise risk."""
    gains = mandate.gains(moments.mean)
    unit_gain = Rows.linear("zero", gains, np.abs(gains).max() or 1.0)
    program = mandate.program.scaled_freely().subject_to(unit_gain)
    try:
        solution = mandate.minimise(moments.cov, None, program)
    except InfeasibleError:
        per_year, annual = mandate.predictive.horizons_per_year, mandate.predictive.annual
        best = annual.mean(_return_range(mandate, moments)[1]) - annual.mean(mandate.cash_return)
        raise InputError(
            "No allowed portfolio is expected to beat the risk-free rate (the best excess return "
            f"is {best:z.2%} {'a year' if per_year else 'a horizon'}), "
            "so there is no Sharpe ratio to maximise; use min_variance."
        ) from None
    scaled, scale = solution[: len(moments.mean)], solution[-1]
    if scaled @ moments.cov @ scaled <= 1e-11 * moments.cov.diagonal().mean() * (scaled @ scaled):
        raise InputError(
            "A portfolio with no risk beats the risk-free rate, so the Sharpe ratio is infinite; "
            "drop riskless and duplicate assets, or use a covariance of full rank."
        )
    if scale * _MOST_GROSS <= np.abs(scaled).sum():
        raise InputError(
            "The Sharpe ratio keeps rising as long and short positions grow, as it does when the "
            "minimum-variance portfolio does not beat the risk-free rate; "
            "set bounds= or Leverage(...), or use min_variance."
        )
    return solution / scale


def least_variance_earning(
    mandate: Mandate, moments: Moments, target: float, near: np.ndarray | None = None
) -> np.ndarray:
    """Minimise the variance for an expected return over the horizon of at least `target`."""
    gains, common = mandate.centred_gains(moments.mean)
    floor = Rows.linear("nonnegative", -gains, common - target)
    try:
        return mandate.minimise(moments.cov, None, mandate.program.subject_to(floor), near)
    except InputError:
        least, most = _return_range(mandate, moments)
        if abs(target - most) <= 1e-7 * np.abs(gains).max():
            return most_return(mandate, moments)
        if target < most:
            raise
        annual = mandate.predictive.annual
        raise InputError(
            f"The target return of {annual.mean(target):.6g} a year is out of reach: the expected "
            f"return {reach(least, most, annual.mean)}. "
            "Lower the target or loosen the constraints."
        ) from None


def most_return_risking(mandate: Mandate, moments: Moments, target: float) -> np.ndarray:
    """Maximise the expected return for an annual volatility of at most `target`."""
    annual = mandate.predictive.annual
    if annual.compounds:
        return _search_frontier(mandate, moments, target)
    return _most_return_in_cone(mandate, moments, target / annual.per_year**0.5)


def _search_frontier(mandate: Mandate, moments: Moments, target: float) -> np.ndarray:
    """Find the last efficient portfolio within a volatility that, compounding, takes the mean."""

    def overshoot(mean: float) -> float:
        solution = least_variance_earning(mandate, moments, mean)
        return _annual_volatility(mandate, moments, solution) - target

    bottom = _expected(mandate, moments, least_variance(mandate, moments))
    spread = np.abs(mandate.centred_gains(moments.mean)[0]).max()
    try:
        top = _expected(mandate, moments, most_return(mandate, moments)) - 1e-10 * spread
    except UnboundedError:
        top = bottom + spread
        while overshoot(top) <= 0:
            top += top - bottom
    if overshoot(top) <= 0:
        return least_variance_earning(mandate, moments, top)
    if overshoot(bottom) > 0 and top > bottom:
        # A higher mean makes the same variance a lower volatility, so the frontier bends back.
        bottom = minimize_scalar(overshoot, bounds=(bottom, top)).x
    if (least := overshoot(bottom)) > 1e-7 * target:
        raise _out_of_reach(mandate, moments, target, least + target)
    mean = brentq(overshoot, bottom, top, xtol=1e-10) if least < 0 else bottom
    return least_variance_earning(mandate, moments, mean)


def _most_return_in_cone(mandate: Mandate, moments: Moments, target: float) -> np.ndarray:
    """Maximise the expected return for a volatility over the horizon of at most `target`."""
    factor = root(moments.cov) / target
    ceiling = Rows.dense("norm", np.insert(factor, 0, 0, axis=0), np.eye(1, len(factor) + 1)[0])
    program = mandate.program.subject_to(ceiling)
    gains = mandate.centred_gains(moments.mean)[0]
    try:
        # Where every portfolio earns the same, the safest is the efficient one.
        return mandate.minimise(None if gains.any() else moments.cov, -gains, program)
    except InputError:
        safest = least_variance(mandate, moments)
        least = volatility(safest, moments)
        if target > least * 1.001:
            raise
        if target > least:
            return _just_above_least_risk(mandate, moments, target)
        if target >= least * (1 - 1e-7):
            return safest
        scale = mandate.predictive.annual.per_year**0.5
        raise _out_of_reach(mandate, moments, target * scale, least * scale) from None


def _out_of_reach(mandate: Mandate, moments: Moments, target: float, least: float) -> InputError:
    try:
        most = _annual_volatility(mandate, moments, most_return(mandate, moments))
    except UnboundedError:
        most = np.inf
    return InputError(
        f"The target volatility of {target:.6g} a year is out of reach: on the frontier, "
        f"volatility {reach(least, most)}. Raise the target or loosen the constraints."
    )


def _annual_volatility(mandate: Mandate, moments: Moments, solution: np.ndarray) -> float:
    mean, sd = _expected(mandate, moments, solution), volatility(solution, moments)
    return mandate.predictive.annual.volatility(mean, sd)


def _just_above_least_risk(mandate: Mandate, moments: Moments, target: float) -> np.ndarray:
    """Find the risk tolerance that gives a volatility, where the cone leaves a solver no room."""
    gains = mandate.centred_gains(moments.mean)[0]
    slope = -gains * target**2 / (np.abs(gains).max() or 1.0)

    def solution(tolerance: float) -> np.ndarray:
        return mandate.minimise(moments.cov, tolerance * slope)

    def overshoot(tolerance: float) -> float:
        return volatility(solution(tolerance), moments) - target

    most = 1000.0
    return solution(brentq(overshoot, 0, most, xtol=1e-9) if overshoot(most) > 0 else most)


def frontier_weights(
    mandate: Mandate, moments: Moments, points: int, top: float | None
) -> np.ndarray:
    """Give efficient weights at even steps of return, from the least variance up to `top`."""
    weights = [mandate.checked(least_variance(mandate, moments))]
    bottom, annual = _expected(mandate, moments, weights[0]), mandate.predictive.annual
    spread = np.abs(mandate.centred_gains(moments.mean)[0]).max()
    if top is None:
        try:
            top = _expected(mandate, moments, most_return(mandate, moments))
            # At the very top a single point is feasible, and the solver needs an interior.
            top -= 1e-10 * spread
        except UnboundedError:
            best = moments.mean[mandate.trading].max()
            top = best if best > bottom else bottom + spread
        if top - bottom <= 1e-8 * spread or not spread:
            return np.array(weights * points)
    elif top <= bottom:
        raise InputError(
            f"up_to must be above {annual.mean(bottom):.6g}, the minimum-variance portfolio's "
            "return."
        )
    # The top goes first, so that one out of reach is refused at once.
    last = mandate.checked(least_variance_earning(mandate, moments, top))
    steps = np.linspace(annual.mean(bottom), annual.mean(top), points)
    for target in annual.horizon_mean(steps[1:-1]):
        solution = least_variance_earning(mandate, moments, target, near=weights[-1])
        weights.append(mandate.checked(solution))
    return np.array([*weights, last])


def risk_shares(mandate: Mandate, moments: Moments, shares: np.ndarray) -> np.ndarray:
    """Give the long-only weights whose contributions to risk are in proportion to `shares`."""
    held, weights = mandate.trading, np.zeros(len(shares))
    cov, shares = np.asarray(moments.cov)[np.ix_(held, held)], shares[held]
    sd = np.sqrt(cov.diagonal())
    if (sd > 0).all():
        # Damped Newton steps on y'Cy/2 - b'log(y), which is self-concordant where b >= 1.
        correlation, b = cov / np.outer(sd, sd), shares / shares.min()
        y = np.sqrt(b * b.sum() / max(np.sqrt(b) @ correlation @ np.sqrt(b), 1.0))
        for _ in range(1000):
            gradient = correlation @ y - b / y
            step = np.linalg.solve(correlation + np.diag(b / y**2), gradient)
            size = np.abs(step / y).max()
            y -= step / (1 + size)
            if size < 1e-10:
                weights[held] = y / sd / (y / sd).sum()
                return weights * mandate.require_budget("risk_parity")
            if y.max() > 1e6 * np.sqrt(b.max()):
                break
    raise InputError(
        "A long-only mix of these assets has no risk, so risk cannot be shared out; "
        "drop riskless assets and exact hedges."
    )


def equal_shares(mandate: Mandate, moments: Moments) -> np.ndarray:
    """Split the budget evenly."""
    return mandate.trading * mandate.require_budget("equal_weights") / mandate.trading.sum()


def volatility(solution: np.ndarray, moments: Moments) -> float:
    """Give the standard deviation of a solution's return over the horizon."""
    weights = solution[: len(moments.mean)]
    return float(np.sqrt(max(weights @ moments.cov @ weights, 0)))


def _expected(mandate: Mandate, moments: Moments, solution: np.ndarray) -> float:
    count = len(moments.mean)
    gains, common = mandate.centred_gains(moments.mean)
    return gains[:count] @ solution[:count] + common - mandate.paid(solution[:count])


def _return_range(mandate: Mandate, moments: Moments) -> tuple[float, float]:
    ends = []
    for sign, slope in (
        (-1, moments.mean - mandate.cash_return),
        (1, -mandate.gains(moments.mean)),
    ):
        try:
            ends.append(_expected(mandate, moments, mandate.minimise(None, slope)))
        except UnboundedError:
            ends.append(sign * np.inf)
    return ends[0], ends[1]
