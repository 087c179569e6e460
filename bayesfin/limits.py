"""Stated limits, set above real use, and the check that a request fits in memory."""

import psutil

from bayesfin.errors import InputError

DATES = 5_000_000
ASSETS = 5_000
REGRESSORS = 2_000
REGIMES = 8
LAGS = 60
HORIZON = 10_000
DRAWS = 10_000_000
CHAINS = 256

_BYTES_PER_NUMBER = 8


def require_memory(numbers: float, what: str, remedy: str) -> None:
    """Refuse at once a job that must hold more floats than the free memory can."""
    needed, free = numbers * _BYTES_PER_NUMBER, psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB is free; {remedy}."
        )
