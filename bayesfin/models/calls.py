"""A factory's own call, kept with its model and its fits, so that it can be repeated."""

import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm

from bayesfin.data.tables import as_table, has_dates
from bayesfin.errors import InputError
from bayesfin.models.arguments import Unstorable, decoded, encoded, rows_of

# An unused coordinate, as the mark of `describe` is. Factories that call each other leave several.
_MARK = "bayesfin_call"
_factories: dict[str, Callable[..., pm.Model]] = {}
# The first stored calls did not record their defaults. These have changed since.
_UNRECORDED_DEFAULTS = {"bayesfin.models.garch.factory.garch": {"variance": "garch", "errors": "t"}}


def refittable[**P](factory: Callable[P, pm.Model]) -> Callable[P, pm.Model]:
    """Let the fits of a factory remember its arguments, so that `compare` can refit them.

    The first argument must be the returns. A saved fit holds the arguments and their defaults as
    plain data, and finds the factory by its name among those that have been decorated; nothing is
    imported.

    Parameters
    ----------
    factory : callable

    Returns
    -------
    callable

    Examples
    --------
    >>> @bf.refittable
    ... def thin_tailed(returns):
    ...     return bf.models.garch(returns, errors="normal")
    >>> "nu" in thin_tailed(bf.datasets.sp500()).named_vars
    False
    """
    key, signature = f"{factory.__module__}.{factory.__qualname__}", inspect.signature(factory)

    @wraps(factory)
    def recording(*args: P.args, **kwargs: P.kwargs) -> pm.Model:
        model = factory(*args, **kwargs)
        if model.parent is None:
            bound = signature.bind(*args, **kwargs)
            try:
                call = {
                    "factory": key,
                    "args": encoded(bound.args),
                    "kwargs": encoded(bound.kwargs),
                    "defaults": _storable_defaults(signature),
                }
            except Unstorable as error:
                call = {"obstacle": f"a fit can't hold one of its factory's arguments, {error}"}
            model.add_coord(f"{_MARK}_{len(model.coords)}", [json.dumps(call)])
        return model

    _factories[key] = recording
    return recording


def _storable_defaults(signature: inspect.Signature) -> dict[str, Any]:
    defaults = {}
    for name, parameter in signature.parameters.items():
        if parameter.default is not parameter.empty:
            with suppress(Unstorable):  # such as a function, which the factory supplies again
                defaults[name] = encoded(parameter.default)
    return defaults


def recorded_call(model: pm.Model) -> str | None:
    """Give the outermost call that built a model, as text."""
    calls = [labels[0] for key, labels in model.coords.items() if key.startswith(_MARK)]
    return calls[-1] if calls else None


@dataclass(frozen=True)
class Call:
    """A factory with its arguments, of which the first is the returns.

    `complete` is False if the call left arguments to defaults that may have changed since.
    """

    factory: Callable[..., pm.Model]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    complete: bool = True

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read what `recorded_call` gave, or say why the call can't be repeated."""
        call = json.loads(text)
        if "obstacle" in call:
            raise InputError(call["obstacle"])
        if call["factory"] not in _factories or not call["args"]["tuple"]:
            raise InputError(f"its factory {call['factory']} has not been defined")
        factory, args = _factories[call["factory"]], decoded(call["args"])
        defaults = call.get("defaults", _UNRECORDED_DEFAULTS.get(call["factory"]))
        # Most defaults are today's too, and are left to the factory.
        signature = inspect.signature(factory)
        by_position = list(signature.parameters)[: len(args)]
        changed = {
            name: decoded(defaults[name])
            for name, today in _storable_defaults(signature).items()
            if name not in by_position and (defaults or {}).get(name, today) != today
        }
        return cls(factory, args, changed | decoded(call["kwargs"]), defaults is not None)

    @property
    def returns(self) -> pd.DataFrame:
        """The first argument, as a table."""
        return as_table(self.args[0], "returns")

    def build(self, before: Any = None) -> pm.Model:
        """Call the factory again; with `before`, on the data before that date of the returns."""
        if before is None:
            return self.factory(*self.args, **self.kwargs)
        dates = self.returns.index
        count = dates.get_loc(before)

        def past(value: Any) -> Any:
            if isinstance(value, pd.Series | pd.DataFrame):
                rows = rows_of(value)
                if has_dates(rows):
                    return value.iloc[rows[rows.index < before].to_numpy()]
                return value.iloc[:count] if rows.index.equals(dates) else value
            if isinstance(value, np.ndarray | list) and np.shape(value)[:1] == dates.shape:
                return value[:count]
            return {k: past(v) for k, v in value.items()} if isinstance(value, dict) else value

        return self.factory(*map(past, self.args), **{k: past(v) for k, v in self.kwargs.items()})
