"""The errors and warnings that bayesfin raises."""

import warnings
from pathlib import Path


class InputError(ValueError):
    """Input that cannot be answered. The message names the cause and the remedy."""


class ConvergenceError(RuntimeError):
    """A fit failed so plainly that nothing computed from it can be trusted."""


class ConvergenceWarning(UserWarning):
    """A fit is poor even after a retry with more careful settings."""


class DataWarning(UserWarning):
    """Part of the data was left out or adjusted, in the way that the message says."""


def report(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn, pointing at the user's own line."""
    warnings.warn(message, category, stacklevel=2, skip_file_prefixes=(str(Path(__file__).parent),))
