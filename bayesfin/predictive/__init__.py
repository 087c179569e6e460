"""Predictive distributions of returns, their risk measures, and views on them."""

from bayesfin.predictive.conditional import ConditionalMoments
from bayesfin.predictive.distribution import Predictive
from bayesfin.predictive.pooling import copula_pooling, entropy_pooling
from bayesfin.predictive.views import View

__all__ = ["ConditionalMoments", "Predictive", "View", "copula_pooling", "entropy_pooling"]
