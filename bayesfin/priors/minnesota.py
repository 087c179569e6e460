"""The Minnesota prior for a vector autoregression."""

from dataclasses import KW_ONLY, dataclass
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
_TIGHTNESS_RANGE = (1e-3, 10.0)
_LEAST_RESIDUAL_SHARE = 1e-10


@dataclass(frozen=True, eq=False)
class Minnesota(JointPrior):
    """Shrink towards returns that cannot be predicted and predictors that persist.

    This is the conjugate form. With s the residual standard deviation of each series' own
    autoregression, the coefficient of series j at lag l in the equation of series i has a prior
    standard deviation of about tightness / l**decay * s_i / s_j.

    Parameters
    ----------
    tightness : float or "auto"
        Smaller shrinks more. "auto" takes the value with the highest marginal likelihood.
    decay : float
        How fast longer lags are shrunk.
    persistence : float, dict or Series, optional
        The prior mean of each predictor's own first lag: 1, a random walk, for those left out.
        Every other coefficient is centred on zero.

    Examples
    --------
    >>> prior = bf.priors.Minnesota(tightness=0.1, persistence={"default_spread": 0.9})
    """

    tightness: float | str = 0.2
    _: KW_ONLY
    decay: float = 1.0
    persistence: Any = None

    def __post_init__(self) -> None:
        tightness, decay = self.tightness, self.decay
        if tightness != "auto" and not (isinstance(tightness, Real) and 1e-8 < tightness < 1e8):
            raise InputError(
                f'Minnesota: tightness must be positive, like 0.2, or "auto"; got {tightness!r}.'
            )
        if not isinstance(decay, Real) or not 0 <= decay <= 10:
            raise InputError(f"Minnesota: decay must be from 0 to 10, not {decay!r}.")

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
        at_centre = np.outer(np.r_[1, centre], np.r_[1, centre]) / _INTERCEPT_WIDTH**2
        worth = np.diag(np.r_[0, variance[origin] * lag ** (2 * self.decay)])

        def prior(tightness: float) -> NormalInverseWishart:
            precision = at_centre + worth / tightness**2
            return NormalInverseWishart(mean, precision, len(variance) + 2.0, np.diag(variance))

        if not isinstance(self.tightness, str):
            return prior(self.tightness)
        best = optimize.minimize_scalar(
            lambda log: -prior(np.exp(log)).log_evidence(x, y), bounds=np.log(_TIGHTNESS_RANGE)
        )
        return prior(np.exp(best.x))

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


def _residual_variance(own_lags: np.ndarray, series: np.ndarray) -> float:
    own_lags, series = own_lags - own_lags.mean(axis=0), series - series.mean()
    residuals = series - own_lags @ np.linalg.lstsq(own_lags, series)[0]
    variance = residuals @ residuals / (len(series) - 1 - own_lags.shape[1])
    return float(max(variance, _LEAST_RESIDUAL_SHARE * series.var()))
