"""Predictive distributions of returns, their risk measures, and views on them."""

from bayesfin.predictive.conditional import ConditionalMoments
from bayesfin.predictive.distribution import Predictive

__all__ = ["ConditionalMoments", "Predictive"]
