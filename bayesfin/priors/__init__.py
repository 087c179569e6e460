"""Joint priors, for the `priors=` argument of a factory."""

from bayesfin.priors.elicitation import from_quantiles, update_estimates
from bayesfin.priors.empirical import GPrior, Jorion, Presample
from bayesfin.priors.joint import Conjugate, Diffuse, Semiconjugate
from bayesfin.priors.minnesota import Minnesota

__all__ = [
    "Conjugate",
    "Diffuse",
    "GPrior",
    "Jorion",
    "Minnesota",
    "Presample",
    "Semiconjugate",
    "from_quantiles",
    "update_estimates",
]
