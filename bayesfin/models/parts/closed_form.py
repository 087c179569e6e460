"""What a factory needs to offer ``method="exact"``.

In the model block, call ``store_posterior(prior.update(X, Y))``; pass
``inexact=why_inexact(priors, errors)`` to `describe`; and register an ``exact(fit, size, rng)``
that calls ``stored_posterior(fit).draw(size, rng)`` and names the pieces. It may add
``kept_moments(...)``, so that forecasts owe nothing to the noise in a few draws.
"""

from dataclasses import fields
from typing import Any

from bayesfin.models.fitted import Fitted
from bayesfin.models.parts.building import data
from bayesfin.models.parts.priors import Priors
from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.histories import PosteriorMoments

_FIELDS = [field.name for field in fields(NormalInverseWishart)]


def why_inexact(priors: Priors, errors: str = "normal") -> str | None:
    """Say what keeps a conjugate model from its closed form; None if nothing does."""
    if errors != "normal":
        return f"errors={errors!r} has no closed-form posterior"
    return "priors set by a dict or by Semiconjugate have no closed form" if len(priors) else None


def store_posterior(posterior: NormalInverseWishart, name: str = "conjugate") -> None:
    """Keep a conjugate posterior among the open model's data, and so with each of its fits."""
    for field in _FIELDS:
        data(f"{name}_{field}", getattr(posterior, field))


def stored_posterior(fit: Fitted, name: str = "conjugate") -> NormalInverseWishart:
    """Read what `store_posterior` kept."""
    mean, precision, df, scale = (fit.constants[f"{name}_{field}"] for field in _FIELDS)
    return NormalInverseWishart(mean, precision, df.item(), scale)


def kept_moments(moments: PosteriorMoments) -> dict[str, Any]:
    """Give the entry by which a family's `exact` has these stored with the fit."""
    return {"constant_data": {f"posterior_{key}": x for key, x in moments._asdict().items()}}


def stored_moments(fit: Fitted) -> PosteriorMoments | None:
    """Read what `kept_moments` stored, if the fit has it."""
    if "posterior_cov" not in fit.constants:
        return None
    return PosteriorMoments(*(fit.constants[f"posterior_{x}"] for x in PosteriorMoments._fields))
