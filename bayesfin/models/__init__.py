"""The model zoo. Each factory checks its data and returns a plain `pymc.Model`."""

from bayesfin.models.garch import garch
from bayesfin.models.mean_covariance import mean_covariance
from bayesfin.models.regression import regression

__all__ = ["garch", "mean_covariance", "regression"]
