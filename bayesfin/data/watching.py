"""Seeing how a function that we did not write, such as a user's lambda, reads its returns."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import pandas as pd


class Reading(NamedTuple):
    """One call of `check_returns`: the returns, the tables beside them, and its keywords."""

    table: pd.DataFrame
    others: dict[str, pd.DataFrame]
    keywords: dict[str, Any]


_seen: ContextVar[list[Reading] | None] = ContextVar("seen", default=None)


def note_reading(table: pd.DataFrame, others: dict[str, pd.DataFrame], **keywords: Any) -> None:
    """Tell whoever is watching."""
    if (seen := _seen.get()) is not None:
        seen.append(Reading(table, others, keywords))


@contextmanager
def watched_readings() -> Iterator[list[Reading]]:
    """Collect each reading of returns in this thread."""
    seen: list[Reading] = []
    token = _seen.set(seen)
    try:
        yield seen
    finally:
        _seen.reset(token)
