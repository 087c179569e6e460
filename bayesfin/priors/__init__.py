"""Joint priors, for the `priors=` argument of a factory."""

from bayesfin.priors.joint import Conjugate, Diffuse

__all__ = ["Conjugate", "Diffuse"]
