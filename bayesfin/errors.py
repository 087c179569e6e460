"""The errors and warnings that bayesfin raises."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

type Note = tuple[str, type[Warning]]

_held: ContextVar[list[Note] | None] = ContextVar("held", default=None)


class InputError(ValueError):
    """Input that cannot be answered. The message names the cause and the remedy."""


class ConvergenceError(RuntimeError):
    """A fit failed so plainly that nothing computed from it can be trusted."""


class ConvergenceWarning(UserWarning):
    """A fit is poor even after a retry with more careful settings."""


class DataWarning(UserWarning):
    """Part of the data was left out or adjusted, in the way that the message says."""


class FailureWarning(UserWarning):
    """Some of many series or windows failed. The result's `failures` has each cause."""


def report(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn, pointing at the user's own line."""
    if (held := _held.get()) is not None:
        held.append((message, category))
        return
    warnings.warn(message, category, stacklevel=2, skip_file_prefixes=(str(Path(__file__).parent),))


@contextmanager
def held_reports() -> Iterator[list[Note]]:
    """Collect what this thread reports. `warnings.catch_warnings` would mix threads up."""
    notes: list[Note] = []
    token = _held.set(notes)
    try:
        yield notes
    finally:
        _held.reset(token)
