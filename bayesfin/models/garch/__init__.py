"""The GARCH family: the factory, its recursion, and how a fit goes forward."""

from bayesfin.models.garch.factory import garch

__all__ = ["garch"]
