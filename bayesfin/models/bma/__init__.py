"""Bayesian model averaging over subsets of regressors."""

from bayesfin.models.bma.factory import bma

__all__ = ["bma"]
