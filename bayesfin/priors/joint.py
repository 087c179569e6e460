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

_REMEDY = "or use the default prior, which is proper"

type DefaultPrior = Callable[[], NormalInverseWishart]


class JointPrior(ABC):
    """A prior that a linear model turns into a `NormalInverseWishart` for its own data."""

    @abstractmethod
    def resolve(
        self, X: pd.DataFrame, Y: pd.DataFrame, default: DefaultPrior
    ) -> NormalInverseWishart:
        """Give the prior for Y = X B + U. The first column of X is the constant."""

    def resolve_weighted(
        self, X: pd.DataFrame, Y: pd.DataFrame, default: DefaultPrior, weights: np.ndarray
    ) -> NormalInverseWishart:
        """Give the prior for data whose dates count `weights` times."""
        return self.resolve(X, Y, default)


class WeighedPrior(JointPrior):
    """A prior that depends on how much each date counts, so it defines `resolve_weighted`."""

    def resolve(
        self, X: pd.DataFrame, Y: pd.DataFrame, default: DefaultPrior
    ) -> NormalInverseWishart:
        return self.resolve_weighted(X, Y, default, np.ones(len(Y)))


@dataclass(frozen=True)
class Diffuse(WeighedPrior):
    """Flat coefficients, and the prior |cov|^(-(N+1)/2) on the covariance.

    The posterior is then centred on least squares. It is improper, so it has no prior predictive
    draws and no marginal likelihood.

    Examples
    --------
    >>> model = bf.models.mean_covariance(bf.datasets.industries(), priors=bf.priors.Diffuse())
    """

    def resolve_weighted(
        self, X: pd.DataFrame, Y: pd.DataFrame, default: DefaultPrior, weights: np.ndarray
    ) -> NormalInverseWishart:
        require_identified(X, Y, "Diffuse()", weights)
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
            base.mean if self.mean is None else _coefficients(self.mean, X, Y, "Conjugate: mean"),
            base.precision if self.tau is None else _matrix(self.tau, X.columns, "tau"),
            float(df),
            same_mean if self.scale is None else _matrix(self.scale, Y.columns, "scale"),
        )


@dataclass(frozen=True, eq=False)
class Semiconjugate:
    """Coefficients ~ Normal(mean, sd), independent of cov ~ InverseWishart(df, scale).

    Beliefs about the coefficients then do not scale with the errors. It has no closed form.

    Parameters
    ----------
    mean, sd : float, Series, dict or DataFrame
        Laid out as the `mean` of `Conjugate`, in the data's unit.
    df, scale : optional
        As in `Conjugate`.

    Examples
    --------
    >>> prior = bf.priors.Semiconjugate({"intercept": 0, "Mkt-RF": 1}, sd=0.3)
    >>> energy, market = bf.datasets.industries()["Enrgy"], bf.datasets.factors()["Mkt-RF"]
    >>> model = bf.models.regression(energy, market, priors=prior)
    """

    mean: Any
    sd: Any
    df: float | None = None
    scale: Any = None

    @property
    def states_covariance(self) -> bool:
        """Whether the covariance has another prior than the model's default."""
        return self.df is not None or self.scale is not None

    def moments(self, X: pd.DataFrame, Y: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Give the mean and the sd of each coefficient, as regressors by responses."""
        sd = _coefficients(self.sd, X, Y, "Semiconjugate: sd")
        if (sd <= 0).any():
            raise InputError("Semiconjugate: sd must be positive; a dict of priors can fix values.")
        return _coefficients(self.mean, X, Y, "Semiconjugate: mean"), sd


def require_identified(
    X: pd.DataFrame, Y: pd.DataFrame, prior: str, weights: np.ndarray | None = None
) -> None:
    """Refuse data that leaves an improper prior with no posterior or no predictive covariance."""
    whole, regressors, responses = Y.notna().all(axis=1).to_numpy(), X.shape[1], Y.shape[1]
    dates = whole.sum() if weights is None else weights[whole].sum()
    if dates < regressors + responses + 2:
        counted = "" if whole.all() else " with no gap"
        counted += "" if dates == whole.sum() else " after weighting"
        raise InputError(
            f"{prior} needs at least {regressors + responses + 2} dates for {responses} series and "
            f"{regressors} coefficients each, and got {dates:.4g}{counted}; add dates, {_REMEDY}."
        )
    require_independent(pd.concat([X, Y], axis=1)[whole], prior)


def require_independent(table: pd.DataFrame, prior: str, remedy: str = _REMEDY) -> None:
    """Refuse collinear columns."""
    if len(table) < table.shape[1]:
        raise InputError(
            f"{prior} needs at least {table.shape[1]} dates for as many coefficients, and got "
            f"{len(table)}; add dates, {remedy}."
        )
    lengths = np.maximum(np.linalg.norm(table, axis=0), np.finfo(float).tiny)
    _, singular, directions = np.linalg.svd(table.to_numpy() / lengths, full_matrices=False)
    if singular[-1] < 1e-7 * singular[0]:
        collinear = table.columns[np.abs(directions[-1]) > 1e-5]
        raise InputError(
            f"{listing(collinear)} are collinear, so {prior} has no posterior; drop one, {remedy}."
        )


def _coefficients(values: Any, X: pd.DataFrame, Y: pd.DataFrame, what: str) -> np.ndarray:
    regressors, responses = X.columns, Y.columns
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
