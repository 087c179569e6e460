"""The risk-free rate, which comes off returns exactly once."""

from bayesfin.errors import InputError
from bayesfin.predictive import checks
from bayesfin.predictive.distribution import Predictive


def horizon_rate(predictive: Predictive, risk_free: float | None) -> float | None:
    """Give the risk-free return to take off a horizon's returns, or None where it is unknown."""
    if predictive.excess:
        if risk_free is not None:
            raise InputError(
                "These are excess returns, so the risk-free rate is already taken off; "
                "leave out risk_free=."
            )
        return 0.0
    if risk_free is None:
        return None
    rate = checks.annual_decimal(risk_free, "risk_free", most=1)
    return rate and predictive.require_annual("risk_free").horizon_mean(rate)


def require_rate(rate: float | None, what: str) -> float:
    """Give a `horizon_rate` that `what` cannot do without."""
    if rate is None:
        raise InputError(
            f"{what} needs the risk-free rate, as these are total returns; pass risk_free= as an "
            "annual decimal such as 0.03, or risk_free=0 if they are excess returns already."
        )
    return rate
