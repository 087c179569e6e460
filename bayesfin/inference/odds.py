"""Bayes factors: between two fits, and for one value of a parameter."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from scipy import special, stats

from bayesfin.display import Displayed, Summary
from bayesfin.errors import ConvergenceError, InputError
from bayesfin.inference.convergence import verdict
from bayesfin.inference.evidence import log_evidence
from bayesfin.inference.trace import as_fitted, group, identified, read_spec
from bayesfin.kernels.graphs import evaluate
from bayesfin.labels import listing, require_choice, require_names
from bayesfin.models.parts.bounded import Range, support
from bayesfin.predictive.checks import number

_BANDWIDTH = 0.5  # in posterior sds; the estimate is exact for a normal at any width
_LEAST_NEARBY_DRAWS = 50
_BATCHES = 10


@dataclass(frozen=True, repr=False)
class BayesFactor(Displayed):
    """How much likelier the data are under the first hypothesis than under the second.

    Attributes
    ----------
    log : float
        The natural logarithm of the factor.
    error : float
        Its Monte Carlo error; 0 for a closed form.
    hypothesis : str
        What a factor over 1 favours.
    """

    log: float
    error: float = 0.0
    hypothesis: str = "the first model"

    @property
    def value(self) -> float:
        """The factor itself."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log))

    def probability(self, prior: float = 0.5) -> float:
        """Give the posterior probability of the first hypothesis, from its `prior` one.

        Examples
        --------
        >>> round(BayesFactor(np.log(3)).probability(), 2)
        0.75
        """
        if not 0 < number(prior, "prior") < 1:
            raise InputError(f"prior must be a probability between 0 and 1, not {prior:g}.")
        return float(special.expit(self.log + special.logit(prior)))

    def _summary(self) -> Summary:
        facts = {
            "factor": self.value,
            "logarithm": self.log,
            "Monte Carlo error of that": self.error or None,
            "probability at even odds": self.probability(),
        }
        return Summary(f"Bayes factor for {self.hypothesis}", facts)


def bayes_factor(first: xr.DataTree, second: xr.DataTree) -> BayesFactor:
    """Compare two fits of the same observations by their closed-form marginal likelihoods.

    Both need proper conjugate priors, or both `GPrior`, whose improper parts cancel.

    Parameters
    ----------
    first, second : DataTree

    Returns
    -------
    BayesFactor
        For `first` against `second`.

    Examples
    --------
    >>> energy, factors = bf.datasets.industries()["Enrgy"], bf.datasets.factors()
    >>> two, one = (
    ...     bf.fit(bf.models.regression(energy, factors[names]), method="exact")
    ...     for names in (["Mkt-RF", "HML"], ["Mkt-RF"])
    ... )
    >>> bf.bayes_factor(two, one).probability() > 0.99
    True
    """
    shared = _against_intercept(first), _against_intercept(second)
    if shared[0] is None or shared[1] is None:
        difference = log_evidence(first) - log_evidence(second)
    else:
        difference = shared[0] - shared[1]
        if as_fitted(first).convention.kind != as_fitted(second).convention.kind:
            raise InputError("Fits under GPrior compare only with the same kind=; refit one.")
    ours, theirs = _observations(first), _observations(second)
    if ours.shape != theirs.shape or not np.allclose(ours, theirs, 1e-9, 1e-14, equal_nan=True):
        raise InputError(
            f"The fits are of different observations ({ours.shape[0]} dates of {ours.shape[1]} "
            f"series, and {theirs.shape[0]} of {theirs.shape[1]}); give both the same dates, "
            "series and risk_free=."
        )
    return BayesFactor(float(difference))


def savage_dickey(
    idata: xr.DataTree,
    model: pm.Model,
    variable: str,
    value: float = 0.0,
    *,
    label: Hashable = None,
) -> BayesFactor:
    """Give the Bayes factor for one parameter having `value`, against the model as it is.

    It is the posterior density there over the prior's. That holds only for a proper prior that is
    independent of the others, so anything else is refused.

    Parameters
    ----------
    idata : DataTree
    model : pymc.Model
        The model that was fitted.
    variable : str
    value : float
        Strictly inside the variable's range.
    label : optional
        The entry of a vector, such as a regressor's name; a tuple for a matrix.

    Returns
    -------
    BayesFactor
        Over 1 favours the value.

    Examples
    --------
    >>> model = bf.models.binomial(53, 100)
    >>> round(bf.savage_dickey(bf.fit(model, method="exact"), model, "p", 0.5).probability(), 1)
    0.9
    """
    model, value = model.root, number(value, "value")
    if (judged := verdict(idata)).status == "failed":
        raise ConvergenceError(f"The fit failed: {'; '.join(judged.problems)}.")
    require_choice(variable, [v.name for v in model.free_RVs], "variable")
    _require_same_model(idata, model)
    draws = group(idata, "posterior")[variable].transpose("chain", "draw", ...)
    entry = _entry(draws, label)
    prior, ends = _log_prior(model, model[variable], value, entry)
    sample = draws.to_numpy()[(..., *entry)].ravel()
    # A kernel that reaches past the end of the range would underestimate the density.
    (sample, _), (point, stretch) = _unbounded(sample, *ends), _unbounded(value, *ends)
    gaps = (sample - point) / (width := _BANDWIDTH * sample.std())
    if np.sum(np.abs(gaps) < 2) < _LEAST_NEARBY_DRAWS:
        raise InputError(
            f"Too few draws of {variable!r} lie near {value:g} to give its posterior density "
            f"there: it is {abs(gaps.mean()) * _BANDWIDTH:.1f} sds from their mean, which speaks "
            "against it. Raise draws=, or compare two conjugate fits with bayes_factor."
        )
    batches = np.array_split(np.arange(len(gaps)), _BATCHES)
    jackknife = [_log_density_at_zero(np.delete(gaps, batch)) for batch in batches]
    error = np.std(jackknife) * np.sqrt(_BATCHES - 1)
    log = _log_density_at_zero(gaps) + np.log(stretch / width) - prior
    tested = variable if label is None else f"{variable}[{label}]"
    return BayesFactor(float(log), float(error), f"{tested} = {value:g}")


def _against_intercept(idata: xr.DataTree) -> float | None:
    parts = (read_spec(idata) or {}).get("parts", [])
    usable = len(parts) == 1 and not parts[0]["edited"]
    return parts[0]["options"].get("against_intercept") if usable else None


def _observations(idata: xr.DataTree) -> np.ndarray:
    """Give all that a fit observed, as dates by series, whatever their unit and order."""
    arrays = [x.to_numpy().reshape(len(x), -1) for x in group(idata, "observed_data").values()]
    return np.sort(as_fitted(idata).convention.to_simple(np.hstack(arrays)), axis=1)


def _require_same_model(idata: xr.DataTree, model: pm.Model) -> None:
    """Refuse a model with other data or other priors than the fit's, as far as a fit shows them."""
    ours, theirs = (
        [part["digest"] for part in (read_spec(x) or {}).get("parts", [])]
        for x in (idata, identified(idata, model))
    )
    if ours and ours != theirs:
        raise InputError("model has other priors or data than the one that was fitted; pass that.")


def _entry(draws: xr.DataArray, label: Hashable) -> tuple[int, ...]:
    axes = [draws.get_index(dim) for dim in draws.dims[2:]]
    labels = () if label is None else label if isinstance(label, tuple) else (label,)
    if not labels and all(len(axis) == 1 for axis in axes):
        return (0,) * len(axes)
    if len(labels) != len(axes):
        needs = " and one of ".join(map(listing, axes))
        raise InputError(f"label must be one of {needs}." if axes else "label has no effect here.")
    for one, axis in zip(labels, axes, strict=True):
        require_names(pd.Index([one]), axis, "label", complete=False)
    return tuple(axis.get_loc(one) for one, axis in zip(labels, axes, strict=True))


def _log_prior(
    model: pm.Model, variable: Variable, value: float, entry: tuple[int, ...]
) -> tuple[float, list[float]]:
    """Give the log prior density and the range of one entry, which must be independent of all."""
    others = [v for v in model.free_RVs if v is not variable]
    tied = set(ancestors(variable.owner.inputs)) & set(others) or variable in ancestors(
        others + model.potentials
    )
    dist, (low, high) = variable, support(variable)
    if is_cut := type(variable.owner.op).__name__ == "Bounded":
        dist, low, high, *_ = Range(*(x for x in variable.owner.inputs if hasattr(x, "ndim")))
    if isinstance(dist.owner.op, pm.Flat | pm.HalfFlat) or type(dist.owner.op).__name__ == "Flat":
        raise InputError(f"The prior of {variable.name!r} is improper, so it has no Bayes factor.")
    if tied or dist.owner.op.ndim_supp:
        raise InputError(
            f"The prior of {variable.name!r} is tied to other parameters, so the Savage-Dickey "
            "ratio is not its Bayes factor. Use independent priors, such as Semiconjugate, or "
            "compare two conjugate fits with bayes_factor."
        )

    def of_entry(graph: Variable) -> float:
        values, shape = evaluate([pt.as_tensor(graph), dist.shape])
        return np.broadcast_to(values, shape)[entry]

    ends = [
        of_entry(end if end is not None else way) for end, way in ((low, -np.inf), (high, np.inf))
    ]
    if not ends[0] < value < ends[1]:
        raise InputError(f"value must lie strictly between {ends[0]:g} and {ends[1]:g}.")
    below = [
        np.exp(of_entry(pm.logcdf(dist, end))) if is_cut and np.isfinite(end) else whole
        for end, whole in zip(ends, (0, 1), strict=True)
    ]
    return of_entry(pm.logp(dist, value)) - np.log(below[1] - below[0]), ends


def _unbounded(x: Any, low: float, high: float) -> tuple[Any, Any]:
    """Map a range onto the whole line; give the image of `x` and the slope there."""
    sides = [(s, s * (x - end)) for s, end in ((1, low), (-1, high)) if np.isfinite(end)]
    if not sides:
        return x, 1.0
    sides = [(sign, np.maximum(room, np.finfo(float).tiny)) for sign, room in sides]
    return sum(sign * np.log(room) for sign, room in sides), sum(1 / room for _, room in sides)


def _log_density_at_zero(gaps: np.ndarray) -> float:
    """Fit a quadratic log density near zero, with a standard normal kernel (Loader 1996)."""
    kernel = stats.norm.pdf(gaps)
    mean = np.average(gaps, weights=kernel)
    sd = np.sqrt(np.average((gaps - mean) ** 2, weights=kernel))
    return np.log(kernel.mean()) + stats.norm.logpdf(0, mean, sd) - stats.norm.logpdf(0)
