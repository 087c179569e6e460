"""Pictures of results. Each takes `ax=` and returns the axes."""

from bayesfin.plots.portfolios import weights
from bayesfin.plots.states import volatility

__all__ = ["volatility", "weights"]
