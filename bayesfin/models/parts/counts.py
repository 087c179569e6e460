"""Counts, and the conjugate priors of their models."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph.traversal import ancestors

from bayesfin.data.dates import align
from bayesfin.data.tables import as_table, refuse_cells, trim
from bayesfin.errors import InputError, report
from bayesfin.kernels.graphs import evaluate
from bayesfin.labels import when
from bayesfin.models.parts.building import Tensor
from bayesfin.models.parts.priors import Priors

_LARGEST_COUNT = 2**53  # past it, floats skip whole numbers


def as_column(values: Any, what: str, *, whole: bool = True) -> pd.DataFrame:
    """Check one number or a series of them, none negative."""
    table = trim(
        as_table([values] if isinstance(values, Real) else values, what, most_columns=1), what
    )
    table.columns = pd.Index([what])
    refuse_cells(table < 0, what, "is negative", "correct it, or mark it as missing with NaN")
    if whole:
        refuse_cells(table % 1 > 0, what, "is not a whole number", "give counts, not rates")
        refuse_cells(table > _LARGEST_COUNT, what, "is too large for a count", "correct it")
    return table


def with_sizes(counts: pd.DataFrame, sizes: Any, what: str, *, whole: bool) -> pd.DataFrame:
    """Put each count beside its size, which may be one number for all, and drop the gaps."""
    if isinstance(sizes, Real):
        sizes = pd.Series(sizes, counts.index)
    tables = {str(counts.columns[0]): counts, what: as_column(sizes, what, whole=whole)}
    both = pd.concat(align(tables), axis=1)
    if (gaps := both.isna().any(axis=1)).any():
        report(
            f"Left out {gaps.sum()} of {len(gaps)} dates for a missing value, "
            f"the first on {when(gaps.idxmax())}."
        )
    return both[~gaps]


def whole_data(name: str, values: pd.Series, date: str) -> Tensor:
    """Add named data of whole numbers."""
    return pm.Data(name, np.array(values, dtype=np.int64), dims=date)


def conjugate_parameters(
    priors: Priors, name: str, default: Tensor, law: Any
) -> list[float] | None:
    """Give the two parameters of a variable's prior, if it is `law` with known ones."""
    if not priors.is_sampled(name):
        return None
    dist = priors.distribution(name, default)
    parameters = dist.owner.op.dist_params(dist.owner) if isinstance(dist.owner.op, law) else []
    if not parameters or any(isinstance(x.owner_op, MeasurableOp) for x in ancestors(parameters)):
        return None
    values = [np.asarray(value, dtype=float).item() for value in evaluate(parameters)]
    if not all(0 < value < np.inf for value in values):
        raise InputError(f"The prior for {name!r} needs positive parameters, and has {values}.")
    return values
