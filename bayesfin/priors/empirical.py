"""Conjugate priors that take their numbers from data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from bayesfin.data.regressors import check_regressors, with_constant
from bayesfin.data.returns import check_returns
from bayesfin.data.tables import has_dates
from bayesfin.errors import InputError
from bayesfin.labels import require_names, when
from bayesfin.predictive.checks import number
from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.joint import (
    DefaultPrior,
    JointPrior,
    WeighedPrior,
    require_identified,
    require_independent,
)

_MOST_SCALE_RATIO = 20


@dataclass(frozen=True)
class GPrior(JointPrior):
    """Zellner's prior: slopes | cov ~ Normal(0, g cov / X'X), for centred regressors.

    The intercept is flat and the covariance has the prior of `Diffuse`. The posterior slopes are
    those of least squares times g / (1 + g).

    Parameters
    ----------
    g : float, optional
        The default is the number of dates, which makes the prior worth one of them.

    Examples
    --------
    >>> energy, factors = bf.datasets.industries()["Enrgy"], bf.datasets.factors()
    >>> model = bf.models.regression(energy, factors[["SMB", "HML"]], priors=bf.priors.GPrior())
    """

    g: float | None = None

    def resolve(
        self, X: pd.DataFrame, Y: pd.DataFrame, default: DefaultPrior
    ) -> NormalInverseWishart:
        if X.shape[1] == 1:
            raise InputError("GPrior is a prior on slopes, and this model has none; use Conjugate.")
        g = len(X) if self.g is None else number(self.g, "GPrior: g", above=0)
        require_independent(X, "GPrior()")
        require_identified(X.iloc[:, :1], Y, "GPrior()")
        centred = (X - X.mean()).to_numpy()
        prior = NormalInverseWishart.diffuse(X.shape[1], Y.shape[1])
        return NormalInverseWishart(prior.mean, centred.T @ centred / g, prior.df, prior.scale)


@dataclass(frozen=True)
class Jorion(WeighedPrior):
    """Jorion's (1986) prior, which shrinks means to that of the minimum-variance portfolio.

    Its worth in dates is (N + 2) / d, where d is the squared Mahalanobis distance of the sample
    means from that value. The covariance has the prior of `Diffuse`.

    Examples
    --------
    >>> model = bf.models.mean_covariance(bf.datasets.industries(), priors=bf.priors.Jorion())
    """

    def resolve_weighted(
        self, X: pd.DataFrame, Y: pd.DataFrame, default: DefaultPrior, weights: np.ndarray
    ) -> NormalInverseWishart:
        assets = Y.shape[1]
        if X.shape[1] > 1 or assets < 2:
            raise InputError("Jorion is a prior on the means of two or more assets; use Conjugate.")
        require_identified(X, Y, "Jorion()", weights)
        whole, diffuse = Y.notna().all(axis=1).to_numpy(), NormalInverseWishart.diffuse(1, assets)
        sample = diffuse.update(X.to_numpy()[whole], Y.to_numpy()[whole], weights[whole])
        means, factor = sample.mean[0], linalg.cho_factor(sample.scale / (sample.df - assets - 1))
        holdings = linalg.cho_solve(factor, np.ones(assets))
        common = holdings @ means / holdings.sum()
        distance = (means - common) @ linalg.cho_solve(factor, means - common)
        tau = (assets + 2) / max(distance, 1e-10)
        return NormalInverseWishart(diffuse.mean + common, np.array([[tau]]), 0.0, diffuse.scale)


@dataclass(frozen=True, eq=False)
class Presample(JointPrior):
    """The posterior of other data under `Diffuse`, as a proper prior.

    Parameters
    ----------
    y : Series or DataFrame
        The responses or returns on other dates, in the unit and kind of the model's own.
    X : DataFrame or Series, optional
        Their regressors.
    weight : float
        What each date is worth, up to 1.
    excess : bool
        Whether `y` is net of the risk-free rate, as it must be for a model given `risk_free=`.

    Examples
    --------
    >>> returns = bf.datasets.industries()
    >>> prior = bf.priors.Presample(returns[:"1999"], weight=0.1)
    >>> model = bf.models.mean_covariance(returns["2000":], priors=prior)
    """

    y: Any
    X: Any = None
    weight: float = 1.0
    excess: bool = False

    def resolve(
        self, X: pd.DataFrame, Y: pd.DataFrame, default: DefaultPrior
    ) -> NormalInverseWishart:
        weight = number(self.weight, "Presample: weight", above=0)
        if weight > 1:
            raise InputError(f"Presample: weight must be at most 1, not {weight:g}.")
        others = {} if self.X is None else {"X": check_regressors(self.X, "Presample: X")}
        checked = check_returns(self.y, "Presample: y", others, surely_returns=False)
        checked = checked.complete_dates()
        regressors = checked.others.get("X", checked.table.iloc[:, :0])
        responses = _matched(checked.table, Y, "Presample: y")
        design = with_constant(_matched(regressors, X.iloc[:, 1:], "Presample: X"))
        if has_dates(Y) and len(shared := responses.index[responses.index.isin(Y.index)]):
            raise InputError(
                f"The presample and the data both have {when(shared[0])}, which would count "
                "twice; give them different dates."
            )
        weights = np.full(len(design), weight)
        require_identified(design, responses, "Presample", weights)
        diffuse = NormalInverseWishart.diffuse(X.shape[1], Y.shape[1])
        return diffuse.update(design.to_numpy(), responses.to_numpy(), weights)


def _matched(table: pd.DataFrame, like: pd.DataFrame, what: str) -> pd.DataFrame:
    if table.shape[1] == 1 == like.shape[1] and table.columns[0] in (what, 0):
        table = table.set_axis(like.columns, axis=1)
    require_names(table.columns, like.columns, what)
    table = table[like.columns]
    ratios = table.std() / like.std()
    far = ratios[(ratios > _MOST_SCALE_RATIO) | (ratios < 1 / _MOST_SCALE_RATIO)]
    if len(far):
        raise InputError(
            f"{what}: {far.index[0]!r} moves {far.iloc[0]:.3g} times as much as in the data; "
            "give both in the same unit."
        )
    return table
