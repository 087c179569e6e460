"""The model zoo. Each factory checks its data and returns a plain `pymc.Model`."""

from bayesfin.models.black_litterman import black_litterman
from bayesfin.models.garch import garch
from bayesfin.models.mean_covariance import mean_covariance
from bayesfin.models.predictive_var import predictive_var
from bayesfin.models.regression import regression
from bayesfin.models.stochastic_volatility import stochastic_volatility
from bayesfin.models.switching_garch import switching_garch

__all__ = [
    "black_litterman",
    "garch",
    "mean_covariance",
    "predictive_var",
    "regression",
    "stochastic_volatility",
    "switching_garch",
]
