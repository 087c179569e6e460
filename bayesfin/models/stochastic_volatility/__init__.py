"""Stochastic volatility: the factory, its latent path, and how a fit goes forward."""

from bayesfin.models.stochastic_volatility.factory import stochastic_volatility

__all__ = ["stochastic_volatility"]
