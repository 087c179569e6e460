"""The cvxpy variable for the weights, which matches pandas objects by name."""

import inspect
from collections.abc import Callable
from numbers import Integral
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd

from bayesfin.errors import InputError
from bayesfin.labels import require_names
from bayesfin.predictive.checks import finite_by_name


def _by_name(operator: str) -> Callable:
    def aligned(self: "Weights", other: Any) -> Any:
        if operator.startswith("__r") and isinstance(other, cp.Expression):
            # Python asks a subclass first, and cvxpy's reflected operators would ask right back.
            return NotImplemented
        other = self.align(other) if isinstance(other, pd.Series | dict) else other
        return getattr(cp.Variable, operator)(self, other)

    return aligned


class Weights(cp.Variable):
    """The cvxpy variable that a callable constraint receives. It knows the assets' names.

    A Series or dict beside it in ``@``, ``+``, ``-`` or a comparison is matched by name. cvxpy
    itself goes by position, so anywhere else pass it through `align`.

    Examples
    --------
    >>> w = Weights(pd.Index(["bonds", "gold"]))
    >>> duration = {"gold": 0.0, "bonds": 7.0}
    >>> rules = [w["gold"] <= w["bonds"] / 2, w @ duration <= 3]
    >>> w.align(duration).tolist()
    [7.0, 0.0]
    """

    # Makes a Series on the left of an operator hand over to this class.
    __pandas_priority__ = 5000
    __hash__ = cp.Variable.__hash__
    __matmul__, __rmatmul__ = _by_name("__matmul__"), _by_name("__rmatmul__")
    __add__, __radd__ = _by_name("__add__"), _by_name("__radd__")
    __sub__, __rsub__ = _by_name("__sub__"), _by_name("__rsub__")
    __le__, __ge__, __eq__ = _by_name("__le__"), _by_name("__ge__"), _by_name("__eq__")

    def __init__(self, assets: pd.Index) -> None:
        super().__init__(len(assets), name="weights")
        self.assets = assets

    def __getitem__(self, key: Any) -> cp.Expression:
        """Pick assets by a name or a list of names. A number is a position, unless names are."""
        one = isinstance(key, str | Integral)
        names = [key] if one else key
        if isinstance(names, list | pd.Index | np.ndarray) and any(map(self._is_name, names)):
            require_names(pd.Index(names), self.assets, "A constraint", complete=False)
            places = self.assets.get_indexer(names)
            key = int(places[0]) if one else places
        return super().__getitem__(key)

    def _is_name(self, key: object) -> bool:
        if isinstance(key, Integral) and not isinstance(key, bool):
            names = self.assets
            return names.inferred_type == "integer" and not names.equals(pd.RangeIndex(len(names)))
        return isinstance(key, str)

    def align(self, values: object) -> np.ndarray:
        """Put a Series or dict in the order of the weights."""
        return finite_by_name(values, self.assets, "A Series in a constraint")

    def refuse_positional(self, function: Callable, constants: list, name: str) -> None:
        """Refuse a function that gave cvxpy a Series whose assets are in another order."""
        if not inspect.isfunction(function):
            return
        scope = inspect.getclosurevars(function)
        for label, series in {**scope.globals, **scope.nonlocals}.items():
            if not isinstance(series, pd.Series) or set(series.index) != set(self.assets):
                continue
            used = any(np.array_equal(constant.value, series) for constant in constants)
            if used and not np.array_equal(series, self.align(series)):
                raise InputError(
                    f"In {name}, cvxpy would take {label} by position, and its assets are in "
                    f"another order; write w.align({label})."
                )
