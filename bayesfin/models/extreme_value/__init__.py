"""Extreme value theory: the factory, its laws, its volatility filter, and how a fit goes on."""

from bayesfin.models.extreme_value.factory import extreme_value

__all__ = ["extreme_value"]
