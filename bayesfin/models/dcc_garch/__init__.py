"""Dynamic conditional correlations: the factory, and how a fit goes forward."""

from bayesfin.models.dcc_garch.factory import dcc_garch

__all__ = ["dcc_garch"]
