"""The one route from a factory's `priors=` argument to its variables."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size, rv_size_is_none
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph import vectorize_graph
from pytensor.graph.traversal import ancestors

from bayesfin.errors import InputError
from bayesfin.kernels.graphs import shape_of
from bayesfin.labels import by_name, listing, require_names
from bayesfin.models.parts.bounded import bounded, known, support
from bayesfin.models.parts.building import Tensor, data
from bayesfin.priors.joint import JointPrior

type PriorsArgument = JointPrior | Mapping[str, Any] | None


class Priors:
    """A user's priors, checked against the variables that this variant of a model has.

    Attributes
    ----------
    names : list of str
        The variables that can take a prior.
    joint : JointPrior or None
    """

    def __init__(self, given: PriorsArgument, names: Iterable[str], *, joint: bool = False) -> None:
        self.names = list(names)
        self.joint = given if joint and isinstance(given, JointPrior) else None
        self._given: dict[str, Any] = {}
        if isinstance(given, Mapping):
            require_names(pd.Index(list(given)), pd.Index(self.names), "priors", complete=False)
            self._given = {key: as_distribution(from_preliz(key, x)) for key, x in given.items()}
        elif given is not None and self.joint is None:
            other = ", or a joint prior such as bayesfin.priors.Diffuse()" if joint else ""
            raise InputError(
                f"priors must be a dict with keys among {listing(self.names)}{other}; "
                f"got {given!r}."
            )

    def __contains__(self, name: str) -> bool:
        return name in self._given

    def __len__(self) -> int:
        return len(self._given)

    def is_sampled(self, name: str) -> bool:
        """Tell whether a variable is free here, rather than fixed or set by an enclosing model."""
        return name not in self or _is_distribution(self._given[name])

    def distribution(self, name: str, default: Tensor, dims: Sequence[str] = ()) -> Tensor:
        """Give a fresh copy of a sampled variable's prior, with the shape of `dims`."""
        model, dist = pm.modelcontext(None), self._given[name] if name in self else default
        shape = tuple(len(model.coords[dim]) for dim in dims)
        core = dist.owner.op.ndim_supp
        if name in self:
            found = shape_of(dist)
            batch = found[: len(found) - core]
            if found != shape[len(shape) - len(found) :] and (set(batch) != {1} or core):
                raise InputError(f"The prior for {name!r} has shape {found}, and needs {shape}.")
            if dist.dtype != "float64":
                raise InputError(f"The prior for {name!r} must be a continuous distribution.")
        return change_dist_size(dist, [model.dim_lengths[d] for d in dims[: len(dims) - core]])

    def declare(
        self,
        name: str,
        default: Tensor = None,
        *,
        lower: Tensor | None = None,
        upper: Tensor | None = None,
        start: Tensor | None = None,
        scale: Tensor | None = None,
        dims: Sequence[str] = (),
        **jointly: Any,
    ) -> Tensor:
        """Add a variable with the user's prior, or else `default`, a ``pm.X.dist(...)``.

        A distribution is cut to the range; see `bounded` for the other arguments.
        """
        model = pm.modelcontext(None)
        if not self.is_sampled(name):
            return _given_value(name, self._given[name], dims, lower, upper)
        dist = self.distribution(name, default, dims)
        if dist.owner.op.ndim_supp:
            return model.register_rv(dist, name, dims=tuple(dims))
        if name in self:
            _require_overlap(name, dist, lower, upper)
        return bounded(
            name, dist, lower=lower, upper=upper, start=start, scale=scale, dims=dims, **jointly
        )


def from_preliz(name: str, prior: Any) -> Any:
    """Turn a PreliZ distribution into PyMC's; anything else passes."""
    if not hasattr(prior, "to_pymc"):
        return prior
    try:
        with pm.Model(model=None):
            dist = prior.to_pymc("prior")  # inside any model, PreliZ needs a name
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"The prior for {name!r} has no PyMC form: {error}.") from None
    dist.name = None
    return dist


def as_distribution(prior: Any) -> Any:
    """Turn a function of one scalar distribution, such as ``2 * Beta - 1``, into a distribution."""
    if not isinstance(prior, pt.TensorVariable) or _is_distribution(prior):
        return prior
    random = [v for v in ancestors([prior]) if isinstance(v.owner_op, MeasurableOp)]
    if len(random) != 1 or not _is_distribution(random[0]) or prior.ndim:
        return prior

    def sized(size: Tensor) -> Tensor:
        base = change_dist_size(random[0], () if rv_size_is_none(size) else size)
        return vectorize_graph(prior, {random[0]: base})

    return pm.CustomDist.dist(dist=sized, class_name="Transformed")


def _is_distribution(prior: Any) -> bool:
    return (
        isinstance(prior, pt.TensorVariable)
        and isinstance(prior.owner_op, MeasurableOp)
        and prior.name is None
    )


def _given_value(
    name: str, value: Any, dims: Sequence[str], lower: Tensor | None, upper: Tensor | None
) -> Tensor:
    model, what = pm.modelcontext(None), f"The fixed value of {name!r}"
    if isinstance(value, pt.TensorVariable):
        _require_enclosing(name, value, model)
        if value.ndim > len(dims):
            raise InputError(
                f"The prior for {name!r} has {value.ndim} axes, and needs {len(dims)}."
            )
        shaped = pt.broadcast_to(value, [model.dim_lengths[d] for d in dims]) if dims else value
        # Times one, so that each parameter is a node of its own even where two share a variable.
        return pm.Deterministic(name, shaped.astype("float64") * 1, dims=tuple(dims) or None)
    array = fixed_array(model, name, value, dims)
    low, high = known(lower, -np.inf), known(upper, np.inf)
    at_bound = low != 0 and np.any(array == low)
    if not np.all(np.isfinite(array) & (array >= low) & (array <= high)) or at_bound:
        raise InputError(f"{what} must be finite and between {low:g} and {high:g}; got {value!r}.")
    return data(name, array, *dims)


def fixed_array(model: pm.Model, name: str, value: Any, dims: Sequence[str]) -> np.ndarray:
    """Put a user's value for a variable in the order of the model's labels."""
    labels, what = [pd.Index(model.coords[dim]) for dim in dims], f"The fixed value of {name!r}"
    try:
        if len(dims) == 1:
            # Lags and regimes have an order of their own, so a bare list will do.
            ordered = isinstance(value, list | tuple | np.ndarray) and labels[0].dtype.kind == "i"
            array = by_name(pd.Series(value, labels[0]) if ordered else value, labels[0], what)
        elif len(dims) == 2 and np.ndim(value):
            frame = pd.DataFrame(value)
            require_names(frame.index, labels[0], what)
            require_names(frame.columns, labels[1], what)
            array = np.array(frame.loc[labels[0], labels[1]], dtype=float)
        else:
            array = np.full([len(x) for x in labels], float(value))
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(
            f"The prior for {name!r} must be a pm.X.dist(...), a PreliZ distribution, a constant "
            f"of the right shape or a variable of the enclosing model; got {value!r}."
        ) from None
    return array


def _require_enclosing(name: str, value: Tensor, model: pm.Model) -> None:
    ours = set(model.root.basic_RVs)
    if any(
        isinstance(v.owner_op, MeasurableOp) and v not in ours for v in ancestors([value], ours)
    ):
        raise InputError(
            f"The prior for {name!r} is built on a random variable that is not in this model. Pass "
            "a plain pm.X.dist(...), or call the factory with name= inside the variable's model."
        )


def _require_overlap(name: str, dist: Tensor, lower: Tensor | None, upper: Tensor | None) -> None:
    own_lower, own_upper = support(dist)
    low, high = known(lower, -np.inf), known(upper, np.inf)
    if max(low, known(own_lower, -np.inf)) >= min(high, known(own_upper, np.inf)):
        raise InputError(f"The prior for {name!r} has no mass between {low:g} and {high:g}.")
