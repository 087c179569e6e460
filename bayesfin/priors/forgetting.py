"""Exponential weights on the past, and their half-life chosen by predictive likelihood."""

from itertools import pairwise
from numbers import Real

import numpy as np
import pandas as pd
from scipy import special

from bayesfin.errors import InputError
from bayesfin.priors.correlations import shrinkage_target
from bayesfin.priors.covariances import worth_in_dates
from bayesfin.priors.histories import largest_panel

_SHORTEST = 4
_LEAST_WEIGHT = 1e-12  # so that an asset that left long ago still has a posterior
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
    return np.maximum(0.5 ** (np.arange(dates)[::-1] / half_life), _LEAST_WEIGHT)


def half_life_scores(Y: np.ndarray) -> pd.Series:
    """Give the log density of the last three quarters of the dates, each given those before it.

    The candidates double from 4 periods, and end with infinity. Each uses the default prior of the
    dates seen so far. The largest panel with no gap is scored, up to 50 assets of it.
    """
    rows, columns = largest_panel(~np.isnan(Y))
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
    """Score the dates from `start`, with the mean and the target's correlations from before it."""
    E, assets = Y - Y[:start].mean(axis=0), Y.shape[1]
    zeros, worth = np.zeros((assets, assets)), worth_in_dates(assets, start)
    target = shrinkage_target(E[:start], zeros, np.ones(start), worth)
    correlation = target / np.outer(*[np.sqrt(np.diag(target))] * 2)
    weights = np.array([decaying_weights(start, life) for life in lives])
    seen, counts = np.array([(E[:start].T * row) @ E[:start] for row in weights]), weights.sum(1)
    decay, total = 0.5 ** (1 / lives), np.zeros(len(lives))
    for date, e in enumerate(E[start:]):
        if date % stride == 0:
            worths = worth_in_dates(assets, counts)
            sd = np.sqrt(np.linalg.diagonal(seen) * (worths / counts)[:, None])
            scale, df = seen + correlation * sd[:, :, None] * sd[:, None], worths + counts + 2
            total += special.gammaln((df + assets) / 2) - special.gammaln(df / 2)
            total -= (df + assets) / 2 * np.log1p(np.linalg.solve(scale, e) @ e)
            total -= np.linalg.slogdet(np.pi * scale)[1] / 2
        seen, counts = decay[:, None, None] * seen + np.outer(e, e), decay * counts + 1
    return total
