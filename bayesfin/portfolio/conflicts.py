"""Finding which constraints make a problem impossible."""

import warnings
from collections.abc import Callable

import cvxpy as cp
import numpy as np

from bayesfin.portfolio.constraints import Rule, conditions_of


def describe_conflict(rules: list[Rule]) -> str | None:
    """Name some rules that conflict, none of them spare, and the range that one could reach."""
    if _least(0, rules) != np.inf:
        return None
    everything = rules
    for rule in reversed(rules):
        others = [other for other in rules if other is not rule]
        if _least(0, others) == np.inf:
            rules = others
    blamed = next((rule for rule in reversed(rules) if rule.measure is not None), rules[-1])
    others = [rule for rule in rules if rule is not blamed]
    if not others:
        return f"No portfolio can meet {blamed.name}; restate it."
    message = f"{blamed.name} conflicts with {', '.join(rule.name for rule in others)}"
    if (measure := blamed.measure) is not None:
        # Keep the blameless rules too where they can be met, so that the range is truly in reach.
        rest = [rule for rule in everything if rule is not blamed]
        others = rest if _least(0, rest) == 0 else others
        least = _least(measure, others)
        most = -_least(-measure, others) if measure.is_affine() else np.inf
        message += f"; given the rest, {blamed.quantity} {reach(least, most, blamed.stated)}"
    return f"No portfolio meets all the constraints. {message}. Loosen one of them."


def reach(least: float, most: float, stated: Callable[[float], float] = float) -> str:
    """Spell a range, either end of which may be unknown or infinite."""
    low, high = (f"{round(stated(end), 8):z.6g}" for end in (least, most))
    if not np.isfinite(most):
        return f"is at least {low}"
    return f"can range from {low} to {high}" if np.isfinite(least) else f"is at most {high}"


def _least(measure: cp.Expression | float, rules: list[Rule]) -> float:
    """Give the least value of a measure: infinite if the rules conflict, NaN if unknown."""
    with warnings.catch_warnings(action="ignore"):
        try:
            problem = cp.Problem(cp.Minimize(measure), conditions_of(rules))
            return float(problem.solve(solver=cp.CLARABEL))
        except cp.SolverError:
            return np.nan
