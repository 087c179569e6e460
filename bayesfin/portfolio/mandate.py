"""The arguments that all optimisers share, checked and compiled into a feasible set."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple, TypedDict

import cvxpy as cp
import numpy as np

from bayesfin.errors import InputError
from bayesfin.labels import listing
from bayesfin.portfolio import arguments, holdings
from bayesfin.portfolio.conflicts import describe_conflict
from bayesfin.portfolio.constraints import (
    Constraint,
    MaxHoldings,
    Rule,
    conditions_of,
    rule_from,
)
from bayesfin.portfolio.program import TOLERANCE, InfeasibleError, Program, Rows
from bayesfin.portfolio.weights import Weights
from bayesfin.predictive import Predictive, checks
from bayesfin.predictive.distribution import require_predictive
from bayesfin.predictive.linalg import root
from bayesfin.predictive.low_rank import Covariance
from bayesfin.predictive.rates import horizon_rate, require_rate


class Moments(NamedTuple):
    """A mean and a covariance over the horizon."""

    mean: np.ndarray
    cov: Covariance


class Terms(TypedDict, total=False):
    """The keywords that every optimiser takes; `Mandate` describes them."""

    bounds: Any
    budget: float | None
    risk_free: float | None
    current: Any
    cost: Any
    benchmark: Any
    constraints: Iterable[Constraint | MaxHoldings | Callable]


class Mandate:
    """What a portfolio may hold. Every optimiser takes these keywords.

    Parameters
    ----------
    bounds : (lower, upper), dict of such pairs by name, or None
        Each side is a number, a Series or dict by name, or None. The default is long only.
        An asset in the predictive's `ended` gets no weight, and one that is held now is sold.
    budget : float or None
        The sum of the weights. None leaves the rest in, or borrows it at, the risk-free rate.
    risk_free : float, optional
        An annual decimal. Only for a `Predictive` of total returns.
    current : Series or dict, optional
        The weights held now; 0 for all cash.
    cost : float, Series or dict, optional
        The one-way cost of trading away from `current`, as a decimal, paid once per horizon.
    benchmark : Series or dict, optional
        The weights that tracking error is measured from.
    constraints : list
        Parts such as `GroupLimit`, and functions from `Weights` to cvxpy constraints.

    Examples
    --------
    >>> predictive = Predictive.from_moments([0.05, 0.08], np.eye(2) / 25)
    >>> Mandate(predictive, bounds=(0, 0.6)).broken_by(np.array([0.3, 0.7]))
    'the bounds (1 gets 0.7)'
    """

    def __init__(
        self,
        predictive: Predictive,
        *,
        bounds: Any = (0, 1),
        budget: float | None = 1,
        risk_free: float | None = None,
        current: Any = None,
        cost: Any = None,
        benchmark: Any = None,
        constraints: Any = (),
    ) -> None:
        self.predictive = require_predictive(predictive)
        self.assets = assets = predictive.assets
        self.budget = None if budget is None else checks.number(budget, "budget")
        self.trading = ~assets.isin(predictive.ended)
        if not self.trading.any():
            raise InputError(f"Every asset has stopped trading. {arguments.TO_HOLD_ENDED}")
        self.lower, self.upper = arguments.parse_bounds(bounds, assets, self.budget, self.trading)
        self.risk_free = horizon_rate(predictive, risk_free)
        if budget is None:
            require_rate(self.risk_free, "budget=None")
        self.current, self.benchmark = (
            None if given is None else arguments.parse_fractions(given, assets, what, self.budget)
            for what, given in (("current", current), ("benchmark", benchmark))
        )
        self.cost = arguments.parse_cost(cost, assets, self.current)
        constraints = () if constraints is None else constraints
        parts = list(constraints) if isinstance(constraints, Iterable) else [constraints]
        caps = [part for part in parts if isinstance(part, MaxHoldings)]
        self.cap = min(caps, key=lambda cap: cap.count, default=None)
        self.rules = [rule_from(part, self) for part in parts if not isinstance(part, MaxHoldings)]

    @cached_property
    def mean(self) -> np.ndarray:
        """The predictive mean."""
        return self.predictive.mean.to_numpy()

    @cached_property
    def moments(self) -> Moments:
        """The predictive moments, with the covariance in factor form where it has one."""
        cov, form = self.predictive.cov.to_numpy(), self.predictive.factors
        return Moments(self.mean, cov if form is None or form.pooled is None else form.pooled)

    @cached_property
    def annual_root(self) -> np.ndarray:
        """R, where R'R is the assets' annual covariance."""
        return root(self.predictive.annual.cov(*self.moments))

    @cached_property
    def guide(self) -> Moments:
        """Moments that give a search over the draws its scale and start, and never its answer."""
        if "cov" not in self.predictive.missing:
            return self.moments
        draws = self.predictive.draws.to_numpy()
        tamed = np.clip(draws, *np.quantile(draws, [0.01, 0.99], axis=0))
        return Moments(tamed.mean(axis=0), np.atleast_2d(np.cov(tamed, rowvar=False)))

    @cached_property
    def weights(self) -> Weights:
        """The weights, as a cvxpy variable."""
        return Weights(self.assets)

    @cached_property
    def decisions(self) -> cp.Expression:
        """The weights and then, where trading costs, the cost in units of the dearest asset's."""
        return self.weights if self.cost is None else cp.hstack([self.weights, self._traded])

    @cached_property
    def _traded(self) -> cp.Variable:
        return cp.Variable(1)

    @property
    def cash_return(self) -> float:
        """What wealth outside the assets earns over the horizon."""
        return self.risk_free or 0.0

    def gains(self, returns: np.ndarray) -> np.ndarray:
        """Give what a unit of each of `decisions` earns over cash, for one or many outcomes."""
        gains = returns - self.cash_return
        if self.cost is None:
            return gains
        return np.insert(gains, len(self.assets), -self.cost.max(), axis=-1)

    def centred_gains(self, mean: np.ndarray) -> tuple[np.ndarray, float]:
        """Split the expected return into `gains` and the part that every portfolio earns.

        Shrunken means can be nearly equal, and a solver would lose their differences in the rest.
        """
        if self.budget is None:
            return self.gains(mean), self.cash_return
        gains, common = self.gains(mean), mean.min()
        gains[: len(mean)] = np.where(mean - common > 1e-13 * abs(common), mean - common, 0)
        return gains, self.budget * common + (1 - self.budget) * self.cash_return

    def paid(self, weights: np.ndarray) -> float:
        """Give the cost of trading to `weights`."""
        return 0.0 if self.cost is None else float(self.cost @ np.abs(weights - self.current))

    def decided(self, solution: np.ndarray) -> np.ndarray:
        """Give the value of `decisions` at a solution's weights."""
        weights = solution[: len(self.assets)]
        if self.cost is None:
            return weights
        return np.append(weights, self.paid(weights) / self.cost.max())

    def net_return(self, weights: np.ndarray, returns: np.ndarray) -> Any:
        """Give the return on wealth over the horizon, with cash and after costs."""
        return returns @ weights + (1 - weights.sum()) * self.cash_return - self.paid(weights)

    @cached_property
    def program(self) -> Program:
        """The feasible set, over `decisions` and then cvxpy's own variables."""
        count, upper = len(self.assets), self.upper
        blocks = []
        if self.budget is not None:
            blocks.append(Rows.linear("zero", np.ones(count), self.budget))
            if np.isfinite(self.lower).all():
                # A cap that the budget already implies only slows the solver.
                implied = self.budget - self.lower.sum() + self.lower
                upper = np.where(upper >= implied, np.inf, upper)
        program = Program(count, self.lower, upper, tuple(blocks))
        if self.cost is not None:
            program = program.extended(np.array([-np.inf]))
        if conditions := conditions_of(self.rules):
            rows, size = _compile(self.decisions, conditions)
            program = program.extended(np.full(size - program.size, -np.inf)).subject_to(rows)
        return self._with_cost(program)

    def _with_cost(self, program: Program) -> Program:
        """Hold the last of `decisions` above the cost, which cvxpy would be slow to compile."""
        if self.cost is None or self.current is None:
            return program
        return program.with_distance(self.current, self.cost / self.cost.max(), len(self.assets))

    def minimise(
        self,
        quadratic: Covariance | None,
        linear: np.ndarray | None,
        program: Program | None = None,
        near: np.ndarray | None = None,
    ) -> np.ndarray:
        """Minimise over the feasible set, or over a `program` made from it."""
        program = program or self.program
        if near is None and (self.rules or self.cost is not None):
            # Limits on trading and tracking keep the optimum among the assets that these hold.
            near = self.benchmark if self.current is None else self.current
        if self.cap is None:
            return program.minimise(quadratic, linear, near)
        dense = None if quadratic is None else np.asarray(quadratic)
        return holdings.minimise(program, dense, linear, self.cap)

    def checked(self, solution: np.ndarray) -> np.ndarray:
        """Give a solution's weights without the solver's dust, once they meet every constraint."""
        weights = solution[: len(self.assets)]
        for mark in (self.current, 0.0, self.lower, self.upper):
            if mark is not None:
                weights = np.where(np.abs(weights - mark) < arguments.DUST, mark, weights)
        if broken := self.broken_by(weights):
            raise InputError(
                f"The solver's weights break {broken}, so they are withheld. Loosen constraints "
                "that leave almost no room, and drop assets that are nearly copies of others."
            )
        return np.clip(weights, self.lower, self.upper)

    def broken_by(self, weights: np.ndarray) -> str | None:
        """Name a constraint that `weights` break, if there is one."""
        outside = ~((weights >= self.lower - TOLERANCE) & (weights <= self.upper + TOLERANCE))
        if outside.any():
            first = outside.argmax()
            return f"the bounds ({listing(self.assets[[first]])} gets {weights[first]:.4g})"
        if self.budget is not None and abs(weights.sum() - self.budget) > TOLERANCE:
            return f"budget={self.budget:g} (they sum to {weights.sum():.8g})"
        if self.cap is not None and np.count_nonzero(weights) > self.cap.count:
            return f"MaxHoldings({self.cap.count})"
        if self.rules:
            self.weights.value = weights
            if self.cost is not None:
                self._traded.value = self.decided(weights)[-1:]
        for rule in self.rules:
            if not self._meets(rule):
                found = (
                    ""
                    if rule.measure is None
                    else f" ({rule.quantity} is {rule.stated(rule.measure.value):.4g})"
                )
                return rule.name + found
        return None

    def require_feasible(self) -> None:
        """Explain which constraints conflict, if no portfolio meets them all."""
        basics = []
        floors, caps = np.isfinite(self.lower), np.isfinite(self.upper)
        limits = [self.weights[floors] >= self.lower[floors]] if floors.any() else []
        limits += [self.weights[caps] <= self.upper[caps]] if caps.any() else []
        if limits:
            basics.append(Rule("the bounds" + arguments.without(self.predictive.ended), limits))
        if self.budget is not None:
            basics.append(Rule(f"budget={self.budget:g}", [cp.sum(self.weights) == self.budget]))
        if self.cost is not None:
            basics.append(self._cost_rule())
        if self.rules and (conflict := describe_conflict(basics + self.rules)):
            raise InfeasibleError(conflict) from None
        if (
            self.cap is not None
            and (fewest := holdings.fewest(self.program, self.cap)) > self.cap.count
        ):
            others = ", ".join(rule.name for rule in basics + self.rules)
            raise InfeasibleError(
                f"MaxHoldings({self.cap.count}) conflicts with {others}: "
                f"they need at least {fewest} holdings. Loosen one of them."
            ) from None

    def refuse_cost(self, what: str) -> None:
        """Refuse a cost that could not change the answer."""
        if self.cost is not None and not any(map(self._counts_cost, self.rules)):
            raise InputError(
                f"cost= has no effect on {what}, which does not weigh returns; "
                "limit trading with Turnover(...), or use max_utility."
            )

    def refuse_cap(self, what: str) -> None:
        """Refuse a cap on holdings."""
        if self.cap is not None:
            raise InputError(f"{what} cannot honour MaxHoldings; choose the assets beforehand.")

    def require_budget(self, what: str) -> float:
        """Give the budget to an objective that sets only the proportions of the weights."""
        if self.budget is None or self.budget <= 0:
            raise InputError(
                f"{what} sets the mix of assets but not its size, so it needs a positive budget, "
                f"not budget={self.budget}; max_utility and target_risk choose the size."
            )
        return self.budget

    def _counts_cost(self, rule: Rule) -> bool:
        return rule.measure is not None and any(v is self._traded for v in rule.measure.variables())

    def _cost_rule(self) -> Rule:
        """Hand the cost's rows to cvxpy, for finding conflicts."""
        unlimited = np.full(self.decisions.size, np.inf)
        program = self._with_cost(Program(len(self.assets), -unlimited, unlimited))
        rows = program.rows()
        x = cp.hstack([self.decisions, cp.Variable(program.size - len(unlimited))])
        return Rule("cost=", [rows.matrix(program.size) @ x <= rows.bound])

    def _meets(self, rule: Rule) -> bool:
        variables = {variable.id for each in rule.conditions for variable in each.variables()}
        if rule.measure is not None or variables <= {self.weights.id}:
            return all(np.max(each.violation()) <= TOLERANCE for each in rule.conditions)
        # The user's constraint has variables of its own, which need values.
        distance = cp.norm_inf(self.weights - self.weights.value)
        held = self.weights.value
        gap = cp.Problem(cp.Minimize(distance), rule.conditions).solve(solver=cp.CLARABEL)
        self.weights.value = held
        return gap <= TOLERANCE


def _compile(decisions: cp.Expression, conditions: list[cp.Constraint]) -> tuple[Rows, int]:
    """Have cvxpy put constraints in conic form; give them and the number of variables."""
    # The objective numbers the decisions, which shows the columns where cvxpy has put them.
    numbered = cp.Minimize(np.arange(1, decisions.size + 1) @ decisions)
    data = cp.Problem(numbered, conditions).get_problem_data(cp.CLARABEL, ignore_dpp=True)[0]
    order = np.argsort(np.where(data["c"] > 0, data["c"], np.inf), kind="stable")
    dims, matrix = data["dims"], data["A"].tocoo()
    cones = [("zero", dims.zero), ("nonnegative", dims.nonneg)]
    cones += [("norm", size) for size in dims.soc] + [("exponential", 3)] * dims.exp
    if sum(size for _, size in cones) != len(data["b"]):
        raise InputError(
            "A constraint needs semidefinite or power cones; state it with linear, "
            "quadratic, norm, exponential or logarithmic terms."
        )
    rows = Rows(cones, matrix.row, np.argsort(order)[matrix.col], matrix.data, data["b"])
    return rows, len(order)
