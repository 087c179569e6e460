"""Priors on all the coefficients and the covariance of a linear model at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesfin.errors import InputError
from bayesfin.labels import by_name, listing, require_names
from bayesfin.priors.conjugate import NormalInverseWishart

type DefaultPrior = Callable[[], NormalInverseWishart]


class JointPrior(ABC):
    """A prior that a linear model turns into a `NormalInverseWishart` for its own data."""

    @abstractmethod
    def resolve(
        self, X: pd.DataFrame, Y: pd.DataFrame, default: DefaultPrior
    ) -> NormalInverseWishart:
        """Give the prior for Y = X B + U. The first column of X is the constant."""


@dataclass(frozen=True)
class Diffuse(JointPrior):
    """Flat coefficients, and the prior |cov|^(-(N+1)/2) on the covariance.

    The posterior is then centred on least squares. It is improper, so it has no prior predictive
    draws and no marginal likelihood.

    Examples
    --------
    >>> model = bf.models.mean_covariance(bf.datasets.industries(), priors=bf.priors.Diffuse())
    """

    def resolve(
        self, X: pd.DataFrame, Y: pd.DataFrame, default: DefaultPrior
    ) -> NormalInverseWishart:
        require_identified(X, Y, "Diffuse()")
        return NormalInverseWishart.diffuse(X.shape[1], Y.shape[1])


@dataclass(frozen=True, eq=False)
class Conjugate(JointPrior):
    """cov ~ InverseWishart(df, scale), and coefficients | cov ~ Normal(mean, cov / tau).

    All is in the data's unit, per period. What is left out keeps the model's default.

    Parameters
    ----------
    mean : float, Series, dict or DataFrame
        By asset for means; by regressor, with "intercept", for a regression; regressors by
        responses where there are several of both.
    tau : float, Series, dict or DataFrame
        The prior's worth in observations: one for all, one for each regressor, or a precision
        matrix.
    df : float
        Degrees of freedom, over N - 1 for N responses.
    scale : float, Series, dict or DataFrame
        The scale matrix, or its diagonal. The prior mean of `cov` is scale / (df - N - 1).

    Examples
    --------
    >>> prior = bf.priors.Conjugate(mean=0.008, tau=60, df=30, scale=0.04)
    >>> model = bf.models.mean_covariance(bf.datasets.industries(), priors=prior)
    """

    mean: Any = None
    tau: Any = None
    df: float | None = None
    scale: Any = None

    def resolve(
        self, X: pd.DataFrame, Y: pd.DataFrame, default: DefaultPrior
    ) -> NormalInverseWishart:
        base, responses = default(), Y.shape[1]
        df = base.df if self.df is None else self.df
        least = responses + (1 if self.scale is None else -1)
        if not isinstance(df, Real) or not least < df < np.inf:
            raise InputError(f"Conjugate: df must be over {least} here, not {df!r}.")
        same_mean = base.scale * (df - responses - 1) / (base.df - responses - 1)
        return NormalInverseWishart(
            base.mean if self.mean is None else _coefficients(self.mean, X.columns, Y.columns),
            base.precision if self.tau is None else _matrix(self.tau, X.columns, "tau"),
            float(df),
            same_mean if self.scale is None else _matrix(self.scale, Y.columns, "scale"),
        )


def require_identified(X: pd.DataFrame, Y: pd.DataFrame, prior: str) -> None:
    """Refuse data that leaves an improper prior with no posterior or no predictive covariance."""
    dates, regressors, responses = len(Y), X.shape[1], Y.shape[1]
    remedy = "or use the default prior, which is proper"
    if dates <= regressors + responses + 1:
        raise InputError(
            f"{prior} needs at least {regressors + responses + 2} dates for {responses} series and "
            f"{regressors} coefficients each, and got {dates}; add dates, {remedy}."
        )
    both = pd.concat([X, Y], axis=1)
    _, singular, directions = np.linalg.svd(
        both / np.linalg.norm(both, axis=0), full_matrices=False
    )
    if singular[-1] < 1e-7 * singular[0]:
        collinear = both.columns[np.abs(directions[-1]) > 1e-5]
        raise InputError(
            f"{listing(collinear)} are collinear, so {prior} has no posterior; drop one, {remedy}."
        )


def _coefficients(values: Any, regressors: pd.Index, responses: pd.Index) -> np.ndarray:
    what = "Conjugate: mean"
    if isinstance(values, pd.DataFrame):
        matrix = _labelled(values, regressors, responses, what)
    elif len(regressors) == 1:
        matrix = by_name(values, responses, what)[None, :]
    else:
        matrix = np.repeat(by_name(values, regressors, what)[:, None], len(responses), axis=1)
    if not np.isfinite(matrix).all():
        raise InputError(f"{what} must be finite.")
    return matrix


def _matrix(values: Any, names: pd.Index, argument: str) -> np.ndarray:
    what = f"Conjugate: {argument}"
    if np.ndim(values) == 2:
        matrix = _labelled(pd.DataFrame(values), names, names, what)
    else:
        matrix = np.diag(by_name(values, names, what))
    usable = np.isfinite(matrix).all() and np.allclose(matrix, matrix.T, rtol=1e-8, atol=0)
    if not usable or np.linalg.eigvalsh(matrix)[0] <= 0:
        raise InputError(f"{what} must be positive, or a symmetric positive definite matrix.")
    return matrix


def _labelled(frame: pd.DataFrame, rows: pd.Index, columns: pd.Index, what: str) -> np.ndarray:
    require_names(frame.index, rows, what)
    require_names(frame.columns, columns, what)
    return np.array(frame.loc[rows, columns], dtype=float)
