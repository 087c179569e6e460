"""Objectives over the draws, which see skewness and fat tails."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from bayesfin.errors import InputError
from bayesfin.portfolio.mandate import Mandate, Moments
from bayesfin.portfolio.objectives import least_variance
from bayesfin.portfolio.program import InfeasibleError, Program, Rows, UnboundedError
from bayesfin.predictive.linalg import root
from bayesfin.predictive.risk import normal_tail_mean


def least_normal_shortfall(mandate: Mandate, moments: Moments, level: float) -> np.ndarray:
    """Minimise a normal distribution's expected shortfall: a multiple of its sd, less its mean."""
    size, scale = mandate.program.size, _typical_sd(moments)
    factor, gains = root(moments.cov) / scale, mandate.gains(moments.mean) / scale
    matrix = np.zeros((len(factor) + 1, size + 1))
    matrix[0, size], matrix[1:, : factor.shape[1]] = -1, factor
    program = mandate.program.extended(np.array([-np.inf]))
    program = program.subject_to(Rows.dense("norm", matrix, np.zeros(len(matrix))))
    slope = np.concatenate([-gains, np.zeros(size - len(gains)), [normal_tail_mean(level)]])
    return mandate.minimise(None, slope, program)


def least_shortfall(mandate: Mandate, moments: Moments, tail: float) -> np.ndarray:
    """Minimise the mean of the worst `tail` losses (Rockafellar and Uryasev 2000).

    Only the draws in the tail matter. So solve with those that are bad for a first guess, and add
    any other that the solution puts in its tail, until there is none.
    """
    losses = mandate.gains(mandate.predictive.draws.to_numpy()) / -_typical_sd(moments)
    size, decisions = mandate.program.size, losses.shape[1]
    batch = int(1.5 * tail) + 2 * min(decisions, 100)
    solution = mandate.program.minimise(moments.cov, None)
    included = np.zeros(len(losses), dtype=bool)
    outcome = losses[:, : len(moments.mean)] @ solution[: len(moments.mean)]
    while True:
        included[np.argsort(outcome)[-batch:]] = True
        program = _with_tail(mandate.program, losses[included])
        slope = np.concatenate([np.zeros(size), [1], np.full(included.sum(), 1 / tail)])
        try:
            solution = mandate.minimise(None, slope, program, near=solution)
        except InputError as error:
            # With too few draws, some long-short portfolio gains in nearly all of them.
            if included.all() or isinstance(error, InfeasibleError) or mandate.cap is not None:
                raise
            batch *= 2
            continue
        outcome = losses @ solution[:decisions]
        if (outcome[~included] <= solution[size] + 1e-9).all():
            return solution
        included[np.argmax(np.where(included, -np.inf, outcome))] = True


def _with_tail(program: Program, losses: np.ndarray) -> Program:
    """Add a threshold, and for each draw a variable that is at least its loss past that."""
    count, size = len(losses), program.size
    rows, each = Rows.dense("nonnegative", losses, np.zeros(count)), np.arange(count)
    rows = rows._replace(
        row=np.concatenate([rows.row, each, each]),
        column=np.concatenate([rows.column, np.full(count, size), size + 1 + each]),
        value=np.append(rows.value, np.full(2 * count, -1.0)),
    )
    return program.extended(np.append(-np.inf, np.zeros(count))).subject_to(rows)


@dataclass(frozen=True)
class Utility:
    """Power or exponential utility. Both have a marginal utility of exp(-A u), for a `felt` u."""

    power: bool
    risk_aversion: float

    def felt(self, returns: np.ndarray) -> np.ndarray:
        """Give log wealth for power utility, and the return for exponential."""
        return np.log1p(returns) if self.power else returns

    def score(self, returns: np.ndarray) -> float:
        """Give the felt certainty equivalent, which is minus infinity if a draw is ruinous."""
        if self.power and returns.min() <= -1:
            return -np.inf
        exponent, felt = self.power - self.risk_aversion, self.felt(returns)
        if abs(exponent) < 1e-6:
            return float(felt.mean() + exponent * felt.var() / 2)
        return float((logsumexp(exponent * felt) - np.log(len(felt))) / exponent)


def most_expected_utility(mandate: Mandate, moments: Moments, utility: Utility) -> np.ndarray:
    """Maximise mean utility by Newton's method; each step is a quadratic program in the weights.

    That is far quicker and steadier than a conic program with a cone for every draw.
    """
    gains = mandate.gains(mandate.predictive.draws.to_numpy())
    count = gains.shape[1]

    def score(x: np.ndarray) -> float:
        return utility.score(gains @ x + mandate.cash_return)

    x = mandate.decided(least_variance(mandate, moments))
    if score(x) == -np.inf:
        x = mandate.decided(least_shortfall(mandate, moments, tail=1))
    if score(x) == -np.inf:
        raise InputError(
            "Every allowed portfolio loses all its wealth in some draw, where power utility has "
            "no value; allow cash with budget=None, or use utility='exponential'."
        )
    for _ in range(200):
        returns = gains @ x + mandate.cash_return
        marginal = softmax(-utility.risk_aversion * utility.felt(returns))
        bend = utility.risk_aversion * marginal / (1 + returns * utility.power)
        gradient, curvature = marginal @ gains, (gains.T * bend) @ gains
        aim = mandate.minimise(curvature, -gradient - curvature @ x, near=x)[:count]
        step, before = mandate.decided(aim) - x, score(x)
        while np.abs(step).max() > 1e-9 and score(x + step) <= before:
            step /= 2
        if np.abs(step).max() <= 1e-9:
            # Rounding hides the last gains; the full step is the more exact where it is small.
            return aim if np.abs(aim - x).max() < 1e-5 and score(aim) > -np.inf else x
        x = x + step
        if np.abs(x).max() > 1e4:
            break
    raise UnboundedError(
        "Expected utility keeps rising as positions grow, as it does when some portfolio gains in "
        "every draw; limit them with bounds= or Leverage(...), or use more draws."
    )


def _typical_sd(moments: Moments) -> float:
    return float(np.sqrt(moments.cov.diagonal().mean())) or 1.0
