"""Opening a model, and putting labels, data and custom variables into it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.graph.basic import clone_get_equiv

from bayesfin.errors import InputError
from bayesfin.kernels.graphs import untraced
from bayesfin.kernels.variables import custom_variable

type Tensor = Any  # a PyTensor variable, or a number or array that stands for one

_SETTINGS = "settings"


@contextmanager
def new_model(name: str | None) -> Iterator[pm.Model]:
    """Open a model that stands alone or, given a name, is part of the enclosing one."""
    with untraced(), _empty_model(name) as model:
        yield model


def _empty_model(name: str | None) -> pm.Model:
    if name is None:
        return pm.Model(model=None)
    if not isinstance(name, str) or not name or "/" in name or name.strip(":") != name:
        raise InputError(f"name must be text with no slash and no colon at an end, not {name!r}.")
    model = pm.Model(name)
    if any(taken.startswith(f"{model.prefix}::") for taken in model.root.named_vars):
        raise InputError(f"The enclosing model already has a part named {name!r}; choose another.")
    return model


def dim(name: str, labels: Sequence[Any] | pd.Index) -> str:
    """Add a dimension and give its name: prefixed for dates, or where it clashes with another's."""
    model = pm.modelcontext(None)
    clashes = name in model.coords and list(model.coords[name]) != list(labels)
    if name in ("date", "calendar") or clashes:
        name = model.name_for(name)
    model.add_coord(name, labels)
    return name


def data(name: str, values: Any, *dims: str) -> Tensor:
    """Add named data, which a fit stores."""
    return pm.Data(name, np.array(values, dtype=float, order="C"), dims=dims or None)


def setting(value: Any) -> Tensor:
    """Hold numbers that came from the data outside the graph, so new data compiles nothing.

    All go into one `pm.Data`, since PyMC's predictive samplers take unnamed data as changed.
    """
    model, array = pm.modelcontext(None), np.asarray(value, dtype=float)
    store = model.named_vars.get(model.name_for(_SETTINGS))
    if store is None:
        store = pm.Data(_SETTINGS, np.empty(0))
    held = store.get_value(borrow=True)
    store.set_value(np.concatenate([held, array.shape, array.ravel()]), borrow=True)
    blank, reading = _reading(store.type, len(held), array.shape)
    return clone_get_equiv([blank], [reading], False, False, {blank: store})[reading]


@lru_cache(maxsize=1024)
def _reading(kind: Any, start: int, shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Give a blank store and the graph that reads one entry, which is quick to copy."""
    store, first = kind(), start + len(shape)
    if not shape:
        return store, store[first]
    # The lengths are data too, so that other sizes share the graph.
    lengths = [1 if n == 1 else store[start + i].astype("int64") for i, n in enumerate(shape)]
    return store, store[first : first + prod(shape)].reshape(lengths)


def declare(
    name: str,
    label: str,
    parameters: Sequence[Tensor],
    *,
    logp: Callable[..., Tensor],
    draw: Callable[..., Tensor],
    start: Callable[..., Tensor] | None = None,
    transform: Transform | None = None,
    dims: Sequence[str] = (),
    observed: Tensor | None = None,
    shown: int | None = None,
) -> Tensor:
    """Add a variable with its own law, printed as `label`.

    `logp` takes the value and the parameters. `draw` builds a random graph from the parameters, and
    `start` gives the point where chains begin. A printed model has the first `shown` parameters.
    """
    variable = custom_variable(label, parameters, len(dims), logp, draw, start, shown)
    return pm.modelcontext(None).register_rv(
        variable, name, observed=observed, dims=tuple(dims) or None, default_transform=transform
    )


class Reparameterisation(Transform):
    """A transform for a variable from `declare`, which reads that variable's parameters.

    A subclass defines `to_free`, `from_free` and `log_jacobian`, each taking a value and then as
    many parameters as `declare` was given.
    """

    name = "free"
    to_free: Callable[..., Tensor]
    from_free: Callable[..., Tensor]
    log_jacobian: Callable[..., Tensor]

    def forward(self, value: Tensor, *inputs: Any) -> Tensor:
        given = [pt.as_tensor(value), *_parameters(inputs)]
        blanks, free = _forward_graph(self, tuple(x.type for x in given))
        return clone_get_equiv(blanks, [free], False, False, dict(zip(blanks, given, strict=True)))[
            free
        ]

    def backward(self, value: Tensor, *inputs: Any) -> Tensor:
        return self.from_free(value, *_parameters(inputs))

    def log_jac_det(self, value: Tensor, *inputs: Any) -> Tensor:
        return pt.sum(self.log_jacobian(value, *_parameters(inputs)))

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(type(self))


@lru_cache(maxsize=256)
def _forward_graph(
    transform: Reparameterisation, kinds: tuple[Any, ...]
) -> tuple[list[Tensor], Tensor]:
    """Build it once: PyMC asks for it with every variable, and a copy is far quicker."""
    blanks = [kind() for kind in kinds]
    return blanks, transform.to_free(*blanks)


def _parameters(inputs: Sequence[Any]) -> list[Tensor]:
    """Drop the size and the random generators from a variable's inputs."""
    return [x for x in inputs if isinstance(x.type, pt.TensorType)]
