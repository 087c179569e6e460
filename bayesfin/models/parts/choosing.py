"""From a linear model's `priors=` argument to its conjugate prior and its per-variable ones."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayesfin.data.returns import Returns
from bayesfin.errors import InputError
from bayesfin.models.parts.priors import Priors, PriorsArgument
from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.empirical import Presample
from bayesfin.priors.joint import Conjugate, DefaultPrior, Semiconjugate, require_independent

type LinearPriors = PriorsArgument | Semiconjugate


def choose_priors(
    priors: LinearPriors,
    names: Sequence[str],
    coefficients: Mapping[str, Any],
    X: pd.DataFrame,
    returns: Returns,
    default: DefaultPrior,
    weights: np.ndarray | None = None,
) -> tuple[Priors, NormalInverseWishart]:
    """Give the user's priors among `names`, and the conjugate prior that holds for the rest.

    `coefficients` gives the index into B of each variable that is a part of it.
    """
    Y = returns.table
    if isinstance(priors, Semiconjugate):
        mean, sd = priors.moments(X, Y)
        normals = {name: pm.Normal.dist(mean[at], sd[at]) for name, at in coefficients.items()}
        errors = Conjugate(df=priors.df, scale=priors.scale)
        return Priors(normals, names), errors.resolve(X, Y, default)
    given = Priors(priors, names, joint=True)
    if isinstance(priors, Presample) and priors.excess != returns.convention.excess:
        raise InputError(
            "The presample and the data must both be excess returns, or neither. With risk_free=, "
            "subtract the rate from the presample and pass Presample(..., excess=True)."
        )
    if given.joint is None:
        if is_flat(priors, "beta"):
            require_independent(
                X if is_flat(priors, "intercept") else X.iloc[:, 1:], "a flat prior"
            )
        return given, default()
    weights = np.ones(len(Y)) if weights is None else weights
    return given, given.joint.resolve_weighted(X, Y, default, weights)


def is_flat(priors: LinearPriors, name: str) -> bool:
    """Tell whether a dict of priors gives this variable `pm.Flat`."""
    prior = priors.get(name) if isinstance(priors, Mapping) else None
    return isinstance(getattr(prior, "owner_op", None), pm.Flat)
