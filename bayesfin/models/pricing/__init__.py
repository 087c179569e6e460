"""Factor pricing models, believed to a stated degree."""

from bayesfin.models.pricing.factory import apt, capm

__all__ = ["apt", "capm"]
