"""Exponential weights on the past, and their half-life chosen by predictive likelihood."""

from itertools import pairwise
from numbers import Real

import numpy as np
import pandas as pd
from scipy import special

from bayesfin.errors import InputError
from bayesfin.priors.defaults import shrinkage
from bayesfin.priors.histories import largest_panel

_SHORTEST = 4
_LEAST_DATES = 24
_PRIOR_REFRESHES = 8
_MOST_SCORED_DATES = 2000
_MOST_ASSETS = 50


def decaying_weights(dates: int, half_life: float) -> np.ndarray:
    """Give each date's weight, which is 1 for the newest."""
    if isinstance(half_life, bool) or not isinstance(half_life, Real) or not half_life > 0:
        raise InputError(
            f'half_life must be a positive number of periods, or "auto"; got {half_life!r}.'
        )
    return 0.5 ** (np.arange(dates)[::-1] / half_life)


def half_life_scores(Y: np.ndarray) -> pd.Series:
    """Give the log density of the last three quarters of the dates, each given those before it.

    The candidates double from 4 periods, and end with infinity. Each uses the default prior of the
    dates seen so far. The largest panel with no gap is scored, up to 50 assets of it.
    """
    rows, columns = largest_panel(~np.isnan(Y), np.ones(len(Y)))
    if len(rows) < _LEAST_DATES:
        raise InputError(
            f'half_life="auto" needs at least {_LEAST_DATES} dates with no gap, and got '
            f"{len(rows)}; state a half_life, or leave it out."
        )
    columns = columns[np.linspace(0, len(columns) - 1, min(len(columns), _MOST_ASSETS), dtype=int)]
    Y = Y[np.ix_(rows, columns)]
    first = max(len(Y) // 4, _LEAST_DATES // 2)
    Y = Y[:, np.ptp(Y[:first], axis=0) > 0]
    lives = np.r_[_SHORTEST * 2.0 ** np.arange(np.log2(len(Y) / _SHORTEST)), np.inf]
    ends = np.linspace(first, len(Y), _PRIOR_REFRESHES + 1, dtype=int)
    stride = -(-len(Y) // _MOST_SCORED_DATES)
    scores = sum(_scores(Y[:end], start, stride, lives) for start, end in pairwise(ends))
    return pd.Series(scores, pd.Index(lives, name="half_life"))


def _scores(Y: np.ndarray, start: int, stride: int, lives: np.ndarray) -> np.ndarray:
    """Score the dates from `start`, under the priors that the dates before it give."""
    assets, Z = Y.shape[1], np.column_stack([np.ones(len(Y)), Y])
    weights = np.array([decaying_weights(start, life) for life in lives])
    priors = [shrinkage(Y[:start], row) for row in weights]
    # A conjugate prior is worth these cross-products of the constant and the returns.
    points = np.array([np.r_[1, prior.mean[0]] for prior in priors])
    base = np.array([p.precision * np.outer(x, x) for p, x in zip(priors, points, strict=True)])
    base[:, 1:, 1:] += [prior.scale for prior in priors]
    prior_df = np.array([prior.df for prior in priors])
    seen = np.array([(Z[:start].T * row) @ Z[:start] for row in weights])
    decay, total = 0.5 ** (1 / lives)[:, None, None], np.zeros(len(lives))
    for date, z in enumerate(Z[start:]):
        news = np.outer(z, z)
        if date % stride == 0:
            both, df = base + seen, prior_df + seen[:, 0, 0]
            total += _log_normaliser(both + news, df + 1) - _log_normaliser(both, df)
            total += special.gammaln((df + 1) / 2) - special.gammaln((df + 1 - assets) / 2)
            total -= assets / 2 * np.log(np.pi)
        seen = decay * seen + news
    return total


def _log_normaliser(products: np.ndarray, df: np.ndarray) -> np.ndarray:
    assets, log_count = products.shape[-1] - 1, np.log(products[:, 0, 0])
    return -(df * (np.linalg.slogdet(products)[1] - log_count) + assets * log_count) / 2
