"""Predictive distributions of returns, their risk measures, and views on them."""

from bayesfin.predictive.attribution import RiskContributions
from bayesfin.predictive.conditional import ConditionalMoments
from bayesfin.predictive.distribution import Predictive
from bayesfin.predictive.factors import FactorForm
from bayesfin.predictive.low_rank import FactorCovariance
from bayesfin.predictive.pooling import copula_pooling, entropy_pooling
from bayesfin.predictive.views import View

__all__ = [
    "ConditionalMoments",
    "FactorCovariance",
    "FactorForm",
    "Predictive",
    "RiskContributions",
    "View",
    "copula_pooling",
    "entropy_pooling",
]
