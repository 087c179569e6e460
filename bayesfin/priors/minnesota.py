"""The Minnesota prior for a vector autoregression."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize

from bayesfin.errors import InputError
from bayesfin.labels import by_name, listing
from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.joint import DefaultPrior, JointPrior

_INTERCEPT_WIDTH = 10.0  # in standard deviations of a shock
_TIGHTNESS = 0.2
_PREDICTABILITY = 0.1  # a monthly R-squared of 1%
# The data may move it by these factors, under a lognormal prior with this spread.
_LOG_FACTORS, _LOG_FACTOR_SD = np.arange(-2, 4.1, 0.25), 0.5
_TIGHTNESS_RANGE = (1e-3, 10.0)
_LEAST_RESIDUAL_SHARE = 1e-10


@dataclass(frozen=True, eq=False)
class Minnesota(JointPrior):
    """Shrink towards returns that cannot be predicted and predictors that persist.

    With s the residual standard deviation of each series' own autoregression, the coefficient of
    series j at lag l in the equation of predictor i has a prior standard deviation of about
    tightness / l**decay * s_i / s_j (Litterman 1986).

    A persistent predictor varies far more than its s, so that rule would expect returns to be
    highly predictable. A return's slope on a lone predictor x has the standard deviation
    predictability * s_i / sd(x) instead, which makes the prior R-squared about predictability**2.
    Several predictors and lags share that R-squared, and past returns share as much again.

    Parameters
    ----------
    tightness : float or "auto", optional
        Smaller shrinks more; 0.2 by default. "auto" takes the value with the highest marginal
        likelihood. Given without `predictability`, it holds in the returns' equations too.
    predictability : float, optional
        For a month; the predictors' share of R-squared grows with the length of a period. By
        default it is the posterior mode under a lognormal prior with median 0.1.
    decay : float
        How fast longer lags are shrunk.
    persistence : float, dict or Series, optional
        The prior mean of each predictor's own first lag: 1, a random walk, for those left out.
        Every other coefficient is centred on zero.

    Examples
    --------
    >>> prior = bf.priors.Minnesota(predictability=0.05, persistence={"default_spread": 0.9})
    """

    tightness: float | str | None = None
    _: KW_ONLY
    predictability: float | None = None
    decay: float = 1.0
    persistence: Any = None

    def __post_init__(self) -> None:
        tightness, decay = self.tightness, self.decay
        if tightness not in (None, "auto") and not _is_positive(tightness):
            raise InputError(
                f'Minnesota: tightness must be positive, like 0.2, or "auto"; got {tightness!r}.'
            )
        if (k := self.predictability) is not None and not _is_positive(k):
            raise InputError(f"Minnesota: predictability must be positive, like 0.1; got {k!r}.")
        if not isinstance(decay, Real) or not 0 <= decay <= 10:
            raise InputError(f"Minnesota: decay must be from 0 to 10, not {decay!r}.")

    @property
    def treats_equations_alike(self) -> bool:
        """Whether `tightness` holds for the returns too, as in the textbook's conjugate prior."""
        return self.tightness is not None and self.predictability is None

    def resolve(
        self, X: pd.DataFrame, Y: pd.DataFrame, default: DefaultPrior
    ) -> NormalInverseWishart:
        raise InputError("Minnesota is a prior on lags, so only predictive_var takes it.")

    def for_lags(
        self, X: pd.DataFrame, Y: pd.DataFrame, sources: pd.Index, predictors: pd.Index
    ) -> NormalInverseWishart:
        """Give the prior where X is the constant, then the `sources` in Y at each lag in turn."""
        x, y, source = X.to_numpy(), Y.to_numpy(), Y.columns.get_indexer(sources)
        lags = (x.shape[1] - 1) // len(source)
        origin, lag = np.tile(source, lags), np.repeat(np.arange(1.0, lags + 1), len(source))
        variance = np.array(
            [_residual_variance(x[:, 1:][:, origin == i], y[:, i]) for i in range(y.shape[1])]
        )
        slopes, centre = np.zeros((len(origin), y.shape[1])), x[:, 1:].mean(axis=0)
        own = sources.get_indexer(predictors), Y.columns.get_indexer(predictors)
        slopes[own] = self._persistence(predictors)
        # The intercept's prior holds at the regressors' means, so their levels do not matter.
        mean = np.vstack([y.mean(axis=0) - centre @ slopes, slopes])
        worth = np.diag(np.r_[0, variance[origin] * lag ** (2 * self.decay)])

        def prior(tightness: float) -> NormalInverseWishart:
            precision = _intercept_precision(x) + worth / tightness**2
            return NormalInverseWishart(mean, precision, len(variance) + 2.0, np.diag(variance))

        if not isinstance(self.tightness, str):
            return prior(self.tightness or _TIGHTNESS)
        best = optimize.minimize_scalar(
            lambda log: -prior(np.exp(log)).log_evidence(x, y), bounds=np.log(_TIGHTNESS_RANGE)
        )
        return prior(np.exp(best.x))

    def returns_precision(
        self,
        prior: NormalInverseWishart,
        X: pd.DataFrame,
        Y: pd.DataFrame,
        sources: pd.Index,
        periods_per_year: float | None,
    ) -> np.ndarray:
        """Give the precision that replaces that of `prior`, in the equations of the returns Y."""
        x, y, lags = X.to_numpy(), Y.to_numpy(), (X.shape[1] - 1) // len(sources)
        is_return = np.tile(sources.isin(Y.columns), lags)
        weight = np.repeat(np.arange(1.0, lags + 1), len(sources)) ** (-2 * self.decay)
        share = weight / np.where(is_return, weight[is_return].sum(), weight[~is_return].sum())
        months = np.where(is_return, 1, 12 / (periods_per_year or 12))
        r_squared = (self.predictability or _PREDICTABILITY) ** 2 * months * share
        worth = x[:, 1:].var(axis=0) / r_squared

        def precision(worth: np.ndarray) -> np.ndarray:
            return _intercept_precision(x) + np.diag(np.r_[0, worth])

        # Smoothed returns, such as a fund's or a bill's, do predict themselves.
        for group in (g for g in (is_return, ~is_return) if g.any() and not self.predictability):
            trials = worth * np.exp(-2 * np.outer(_LOG_FACTORS, group))
            evidence = [replace(prior, precision=precision(t)).log_evidence(x, y) for t in trials]
            worth = trials[np.argmax(evidence - (_LOG_FACTORS / _LOG_FACTOR_SD) ** 2 / 2)]
        return precision(worth)

    def _persistence(self, predictors: pd.Index) -> np.ndarray:
        what = "Minnesota: persistence"
        if self.persistence is None:
            return np.ones(len(predictors))
        if predictors.empty:
            raise InputError(f"{what} has no effect without predictors; leave it out.")
        values = by_name(self.persistence, predictors, what, fill=1.0)
        if (wrong := np.abs(values) > 1).any():
            raise InputError(f"{what} must be from -1 to 1 for {listing(predictors[wrong])}.")
        return values


def _is_positive(value: Any) -> bool:
    return isinstance(value, Real) and 1e-8 < float(value) < 1e8


def _intercept_precision(x: np.ndarray) -> np.ndarray:
    return np.outer(x.mean(axis=0), x.mean(axis=0)) / _INTERCEPT_WIDTH**2


def _residual_variance(own_lags: np.ndarray, series: np.ndarray) -> float:
    own_lags, series = own_lags - own_lags.mean(axis=0), series - series.mean()
    residuals = series - own_lags @ np.linalg.lstsq(own_lags, series)[0]
    variance = residuals @ residuals / (len(series) - 1 - own_lags.shape[1])
    return float(max(variance, _LEAST_RESIDUAL_SHARE * series.var()))
