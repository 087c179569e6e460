"""Matching by name, and naming things in messages."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesfin.errors import InputError

_MOST_LISTED = 12


def listing(labels: Iterable[Hashable]) -> str:
    """Quote labels for a message, cutting a long list short."""
    quoted = [repr(label.item() if isinstance(label, np.generic) else label) for label in labels]
    more = len(quoted) - _MOST_LISTED
    return ", ".join(quoted[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def when(date: Hashable) -> str:
    """Spell a date for a message: ISO, or the row label where there are no dates."""
    if isinstance(date, pd.Timestamp):
        return date.date().isoformat() if date == date.normalize() else date.isoformat()
    return f"row {date}"


def require_unique(labels: pd.Index, what: str) -> None:
    """Refuse repeated names."""
    if labels.has_duplicates:
        repeated = labels[labels.duplicated()].unique()
        raise InputError(f"{what} repeats the name {listing(repeated)}; give each its own name.")


def require_names(given: pd.Index, known: pd.Index, what: str, *, complete: bool = True) -> None:
    """Refuse repeated and unknown names and, if `complete`, missing ones."""
    require_unique(given, what)
    if given.equals(known):
        return
    if len(unknown := given[~given.isin(known)]):
        raise InputError(
            f"{what} has the unknown name {listing(unknown)}; known are {listing(known)}."
        )
    if complete and len(missing := known[~known.isin(given)]):
        raise InputError(f"{what} has no value for {listing(missing)}; give one for each.")


def by_name(values: Any, names: pd.Index, what: str, fill: float | None = None) -> np.ndarray:
    """Put a Series or dict in the order of `names`; `fill` stands in for names left out.

    A scalar holds for every name. A bare list or array has no names to match, so it is taken
    only where the names are themselves positions (0, 1, ...), or there is just one.
    """
    try:
        if isinstance(values, dict | pd.Series):
            series = pd.Series(values, dtype=float)
        elif np.ndim(values) == 0:
            series = pd.Series(values, index=names, dtype=float)
        elif len(names) == 1 or names.equals(pd.RangeIndex(len(names))):
            series = pd.Series(np.asarray(values, dtype=float), index=names)
        else:
            raise ValueError("a bare sequence has no names to match")
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{what} must be a Series or dict with a number for each of {listing(names)}: {error}."
        ) from None
    require_names(series.index, names, what, complete=fill is None)
    if series.hasnans:
        raise InputError(f"{what} is NaN for {listing(series.index[series.isna()])}.")
    return np.array(series.reindex(names, fill_value=fill), dtype=float)


def require_choice(value: object, choices: Iterable[str], what: str) -> None:
    """Refuse an option that is not one of `choices`."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{what}={value!r} is unknown; choose from {listing(choices)}.")


def require_count(value: object, what: str, least: int = 1, most: int | None = None) -> None:
    """Refuse anything but a whole number in range."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{what} must be a whole number of at least {least}, not {value!r}.")
    if most is not None and value > most:
        raise InputError(f"{what} is {value:,}, past the limit of {most:,}; use less.")


def seeded(random_seed: Any) -> np.random.Generator:
    """Turn a `random_seed` argument into a generator."""
    try:
        return np.random.default_rng(random_seed)
    except (TypeError, ValueError):
        raise InputError(
            f"random_seed must be a whole number from 0 or a NumPy Generator, not {random_seed!r}."
        ) from None
