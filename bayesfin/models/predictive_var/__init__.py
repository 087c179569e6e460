"""The predictive vector autoregression."""

from bayesfin.models.predictive_var.factory import predictive_var

__all__ = ["predictive_var"]
