"""Quantities that a distribution does not have, although its draws would give a number."""

from collections.abc import Iterable, Mapping

from bayesfin.errors import InputError
from bayesfin.labels import require_choice

_WORDS = {
    "mean": "mean",
    "cov": "variance",
    "coskewness": "skewness",
    "expected_shortfall": "expected shortfall",
    "short_shortfall": "expected shortfall of a short position",
}


def implied(missing: Mapping[str, str]) -> dict[str, str]:
    """Add the higher moments that a missing one rules out."""
    for quantity in missing:
        require_choice(quantity, list(_WORDS), "A key of missing")
    reasons = dict(missing)
    for lower, higher in (("mean", "cov"), ("cov", "coskewness")):
        if lower in reasons:
            reasons.setdefault(higher, reasons[lower])
    return reasons


def require(quantity: str, missing: Mapping[str, str]) -> None:
    """Refuse a quantity that is missing, with its reason."""
    if quantity in missing:
        reason = missing[quantity].rstrip(".")
        raise InputError(f"This distribution has no {_WORDS[quantity]}: {reason}.")


def in_words(quantities: Iterable[str]) -> list[str]:
    """Name quantities as a reader would."""
    return [_WORDS[quantity] for quantity in quantities]
