"""The parts that go in ``constraints=[...]``."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import sparse

from bayesfin.errors import InputError
from bayesfin.labels import listing, require_count
from bayesfin.predictive.checks import annual_decimal, finite_by_name, number

if TYPE_CHECKING:
    from bayesfin.portfolio.mandate import Mandate


@dataclass(frozen=True, eq=False)
class Rule:
    """A constraint in cvxpy's terms. `measure`, where it has one, is the `quantity` it limits.

    `stated` gives a value of the measure in the unit of the user's limit.
    """

    name: str
    conditions: list[cp.Constraint]
    quantity: str = ""
    measure: cp.Expression | None = None
    stated: Callable[[Any], float] = float

    @classmethod
    def between(
        cls,
        name: str,
        quantity: str,
        measure: cp.Expression,
        lower: float | None = None,
        upper: float | None = None,
    ) -> "Rule":
        """Hold a measure within limits, either of which may be None."""
        if lower == upper:
            return cls(name, [measure == lower], quantity, measure)
        floor = [] if lower is None else [measure >= lower]
        return cls(name, floor + ([] if upper is None else [measure <= upper]), quantity, measure)


class Constraint(ABC):
    """A convex limit on a portfolio."""

    @abstractmethod
    def rule(self, mandate: "Mandate") -> Rule:
        """State the limit for a mandate's assets."""


@dataclass(frozen=True, eq=False, repr=False)
class GroupLimit(Constraint):
    """Keep the total weight of some assets within limits.

    Parameters
    ----------
    assets : name, list of names, dict or Series
        The group. A dict or Series gives each member a coefficient, such as its beta; a Series of
        True and False picks the members.
    lower, upper : float, optional
    name : str, optional
        What messages call the group.

    Examples
    --------
    >>> GroupLimit(["oil", "gas"], upper=0.25)
    GroupLimit('oil', 'gas', upper=0.25)
    """

    assets: Hashable | Iterable[Hashable] | Mapping[Hashable, float]
    lower: float | None = None
    upper: float | None = None
    _: KW_ONLY
    name: str | None = None

    def __post_init__(self) -> None:
        assets: Any = self.assets
        if isinstance(assets, pd.Series) and not pd.api.types.is_numeric_dtype(assets):
            assets = list(assets)
        if not isinstance(assets, Mapping | pd.Series):
            assets = pd.Series(1.0, list(assets) if pd.api.types.is_list_like(assets) else [assets])
        object.__setattr__(self, "assets", pd.Series(assets, copy=True))
        if not self._members.any():
            raise InputError("GroupLimit has no assets; name at least one.")
        if self.lower is None and self.upper is None:
            raise InputError("GroupLimit needs lower=, upper= or both.")
        floor = -np.inf if self.lower is None else number(self.lower, "GroupLimit's lower")
        if self.upper is not None:
            number(self.upper, "GroupLimit's upper", least=floor)
        if self._members.isin([0, 1]).all():
            _require_fraction(self.upper or 0, "GroupLimit's upper", most=5)

    @property
    def _members(self) -> pd.Series:
        return self.assets

    def __repr__(self) -> str:
        group = repr(self.name) if self.name else listing(self._members.index[self._members != 0])
        limits = {"lower": self.lower, "upper": self.upper}
        stated = ", ".join(f"{key}={value:g}" for key, value in limits.items() if value is not None)
        return f"GroupLimit({group}, {stated})"

    def rule(self, mandate: "Mandate") -> Rule:
        members = finite_by_name(self._members, mandate.assets, "GroupLimit", fill=0.0)
        total = members @ mandate.weights
        return Rule.between(repr(self), "the group's total", total, self.lower, self.upper)


@dataclass(frozen=True)
class Leverage(Constraint):
    """Cap the gross exposure, the sum of the absolute weights.

    Parameters
    ----------
    limit : float
        A multiple of wealth; 1 is a fully invested, long-only portfolio.

    Examples
    --------
    >>> long_130_short_30 = Leverage(1.6)
    """

    limit: float

    def __post_init__(self) -> None:
        _require_fraction(number(self.limit, "Leverage", above=0), "Leverage", most=100)

    def rule(self, mandate: "Mandate") -> Rule:
        gross = cp.norm1(mandate.weights)
        return Rule.between(repr(self), "gross leverage", gross, upper=self.limit)


@dataclass(frozen=True)
class Turnover(Constraint):
    """Cap purchases plus sales, the sum of the absolute changes from ``current=``.

    Parameters
    ----------
    limit : float
        A fraction of wealth, for one rebalance.

    Examples
    --------
    >>> sell_a_tenth_and_buy_a_tenth = Turnover(0.2)
    """

    limit: float

    def __post_init__(self) -> None:
        _require_fraction(number(self.limit, "Turnover", least=0), "Turnover", most=10)

    def rule(self, mandate: "Mandate") -> Rule:
        if mandate.current is None:
            raise InputError("Turnover needs current=, the weights held now (0 for all cash).")
        traded = cp.norm1(mandate.weights - mandate.current)
        return Rule.between(repr(self), "turnover", traded, upper=self.limit)


@dataclass(frozen=True)
class TrackingError(Constraint):
    """Cap the annual volatility of the return relative to ``benchmark=``.

    Parameters
    ----------
    limit : float
        An annual decimal.

    Examples
    --------
    >>> three_percent_a_year = TrackingError(0.03)
    """

    limit: float

    def __post_init__(self) -> None:
        annual_decimal(number(self.limit, "TrackingError", least=0), "TrackingError", most=1)

    def rule(self, mandate: "Mandate") -> Rule:
        if mandate.benchmark is None:
            raise InputError("TrackingError needs benchmark=, the benchmark's weights.")
        mandate.predictive.require_annual("TrackingError")
        active = sparse.csr_array(mandate.annual_root) @ (mandate.weights - mandate.benchmark)
        return Rule.between(repr(self), "tracking error", cp.norm(active), upper=self.limit)


@dataclass(frozen=True)
class MinReturn(Constraint):
    """Put a floor under the annual expected return, net of costs.

    Parameters
    ----------
    limit : float
        An annual decimal.

    Examples
    --------
    >>> six_percent_a_year = MinReturn(0.06)
    """

    limit: float

    def __post_init__(self) -> None:
        annual_decimal(self.limit, "MinReturn", most=1)

    def rule(self, mandate: "Mandate") -> Rule:
        annual = mandate.predictive.require_annual("MinReturn")
        gain = annual.per_year * mandate.gains(mandate.mean) @ mandate.decisions
        # Compounding would not be linear, so the measure only scales, and the limit with it.
        scaled = gain + annual.per_year * mandate.cash_return
        floor = annual.per_year * annual.horizon_mean(self.limit)
        rule = Rule.between(repr(self), "the expected return", scaled, lower=floor)
        return replace(rule, stated=lambda value: annual.mean(value / annual.per_year))


@dataclass(frozen=True)
class MaxHoldings:
    """Cap the number of assets held, long or short. It needs SCIP: install ``bayesfin[scip]``.

    Parameters
    ----------
    count : int
    seconds : float
        How long the search may take. One that has not proved its answer by then is an error.

    Examples
    --------
    >>> at_most_ten_names = MaxHoldings(10)
    """

    count: int
    _: KW_ONLY
    seconds: float = 120

    def __post_init__(self) -> None:
        require_count(self.count, "MaxHoldings' count")
        number(self.seconds, "MaxHoldings' seconds", above=0)


def rule_from(constraint: object, mandate: "Mandate") -> Rule:
    """State a constraint part, or a user's function of the weights."""
    if isinstance(constraint, Constraint):
        return constraint.rule(mandate)
    if not callable(constraint) or isinstance(constraint, type):
        raise InputError(
            f"{constraint!r} is not a constraint; use a part such as GroupLimit(...), "
            "or a function of the weights such as lambda w: w['a'] <= w['b']."
        )
    name = f"the constraint {getattr(constraint, '__name__', type(constraint).__name__)}"
    try:
        stated = constraint(mandate.weights)
    except IndexError as error:
        # pandas never hands `series @ w` over, and fails with this.
        raise InputError(
            f"{name} failed ({error}); check its positions, and write w @ series, not series @ w."
        ) from error
    conditions = list(stated) if isinstance(stated, list | tuple) else [stated]
    if not conditions or not all(isinstance(each, cp.Constraint) for each in conditions):
        raise InputError(
            f"{name} must return a cvxpy constraint or a list of them: got {stated!r}."
        )
    problem = cp.Problem(cp.Minimize(0), conditions)
    if not problem.is_dcp() or problem.is_mixed_integer():
        raise InputError(f"{name} is not convex by cvxpy's rules (DCP); restate it so that it is.")
    mandate.weights.refuse_positional(constraint, problem.constants(), name)
    return Rule(name, conditions)


def _require_fraction(limit: float, what: str, most: float) -> None:
    if limit >= most:
        raise InputError(
            f"{what} is {limit:g} times wealth, which looks like percent; "
            f"write {limit:g}% as {limit / 100:g}."
        )


def conditions_of(rules: Iterable[Rule]) -> list[cp.Constraint]:
    """Gather the cvxpy constraints of some rules."""
    return [condition for rule in rules for condition in rule.conditions]
