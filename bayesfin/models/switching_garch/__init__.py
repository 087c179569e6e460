"""Markov-switching GARCH: the factory, and how a fit is filtered and goes forward."""

from bayesfin.models.switching_garch.factory import switching_garch

__all__ = ["switching_garch"]
