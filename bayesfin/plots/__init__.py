"""Pictures of results. Each takes `ax=` and returns the axes."""

from bayesfin.plots.backtests import breaches, drawdown, wealth
from bayesfin.plots.checks import comparison, log_scores, pit, predictive_check
from bayesfin.plots.forecasts import fan
from bayesfin.plots.portfolios import allocation_by_horizon, frontier, weights
from bayesfin.plots.pricing import security_market_line, views, weights_by_belief
from bayesfin.plots.risk import risk_contributions
from bayesfin.plots.states import correlations, regimes, volatility
from bayesfin.plots.subsets import inclusion, top_subsets

__all__ = [
    "allocation_by_horizon",
    "breaches",
    "comparison",
    "correlations",
    "drawdown",
    "fan",
    "frontier",
    "inclusion",
    "log_scores",
    "pit",
    "predictive_check",
    "regimes",
    "risk_contributions",
    "security_market_line",
    "top_subsets",
    "views",
    "volatility",
    "wealth",
    "weights",
    "weights_by_belief",
]
