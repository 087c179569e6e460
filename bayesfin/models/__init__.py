"""The model zoo. Each factory checks its data and returns a plain `pymc.Model`."""

from bayesfin.models.binomial import binomial
from bayesfin.models.black_litterman import black_litterman
from bayesfin.models.bma import bma
from bayesfin.models.dcc_garch import dcc_garch
from bayesfin.models.extreme_value import extreme_value
from bayesfin.models.factor_risk import cross_section, factor_model
from bayesfin.models.garch import garch
from bayesfin.models.hierarchical_betas import hierarchical_betas
from bayesfin.models.logistic import logistic
from bayesfin.models.mean_covariance import mean_covariance
from bayesfin.models.mixture import mixture
from bayesfin.models.poisson import poisson
from bayesfin.models.predictive_var import predictive_var
from bayesfin.models.pricing import apt, capm
from bayesfin.models.regression import regression
from bayesfin.models.stable import stable
from bayesfin.models.stochastic_volatility import stochastic_volatility
from bayesfin.models.switching_garch import switching_garch

__all__ = [
    "apt",
    "binomial",
    "black_litterman",
    "bma",
    "capm",
    "cross_section",
    "dcc_garch",
    "extreme_value",
    "factor_model",
    "garch",
    "hierarchical_betas",
    "logistic",
    "mean_covariance",
    "mixture",
    "poisson",
    "predictive_var",
    "regression",
    "stable",
    "stochastic_volatility",
    "switching_garch",
]
