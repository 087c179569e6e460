"""From a predictive distribution to portfolio weights."""

from bayesfin.portfolio.constraints import (
    GroupLimit,
    Leverage,
    MaxHoldings,
    MinReturn,
    TrackingError,
    Turnover,
)
from bayesfin.portfolio.mandate import Mandate
from bayesfin.portfolio.optimisers import (
    equal_weights,
    expected_utility,
    frontier,
    max_return,
    max_sharpe,
    max_utility,
    min_cvar,
    min_variance,
    resampled_frontier,
    risk_parity,
    target_return,
    target_risk,
)
from bayesfin.portfolio.results import Frontier, Portfolio
from bayesfin.portfolio.uncertainty import (
    WeightIntervals,
    cost_of_ignoring_uncertainty,
    frontier_bands,
    probability_of_beating,
    weight_intervals,
)
from bayesfin.portfolio.weights import Weights

__all__ = [
    "Frontier",
    "GroupLimit",
    "Leverage",
    "Mandate",
    "MaxHoldings",
    "MinReturn",
    "Portfolio",
    "TrackingError",
    "Turnover",
    "WeightIntervals",
    "Weights",
    "cost_of_ignoring_uncertainty",
    "equal_weights",
    "expected_utility",
    "frontier",
    "frontier_bands",
    "max_return",
    "max_sharpe",
    "max_utility",
    "min_cvar",
    "min_variance",
    "probability_of_beating",
    "resampled_frontier",
    "risk_parity",
    "target_return",
    "target_risk",
    "weight_intervals",
]
