"""Views on any predictive distribution: entropy pooling and copula opinion pooling."""

import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from bayesfin.errors import DataWarning, InputError
from bayesfin.predictive.distribution import Predictive, require_predictive
from bayesfin.predictive.rates import horizon_rate, require_rate
from bayesfin.predictive.views import View, view_list

_FEWEST_EFFECTIVE_DRAWS = 100
# Resampling to fewer draws than this would round the tilted probabilities too coarsely.
_FEWEST_RESAMPLED = 10_000


class _Opinions(NamedTuple):
    """Views over the horizon, as the moves in expected return that they come to together."""

    views: list[View]
    picks: np.ndarray  # view by asset
    gaps: np.ndarray  # each view's value less the prior's
    moves: np.ndarray
    confidences: np.ndarray


def entropy_pooling(
    predictive: Predictive, views: View | Iterable[View], *, risk_free: float | None = None
) -> Predictive:
    """Give the distribution nearest to `predictive` whose expected returns follow the views.

    Nearest is in relative entropy (Meucci 2008): no outcome is invented, but some become likelier.
    Uncertain views are first weighed against the prior, as in Black-Litterman; a view that states
    no uncertainty holds exactly.

    Parameters
    ----------
    predictive : Predictive
    views : View or list of View
        `sd` and `interval` are weighed against the posterior of the mean, so they need a forecast.
    risk_free : float, optional
        An annual decimal. An absolute view is on the excess return, so with total returns it needs
        the rate; 0 makes it a view on the total return.

    Returns
    -------
    Predictive
        Its draws and paths are resampled, without randomness, to be equally likely again.
        It has no `conditional` moments.

    Examples
    --------
    >>> predictive = Predictive.from_moments([0.04, 0.06], [[0.04, 0.02], [0.02, 0.04]])
    >>> entropy_pooling(predictive, View(0, 0.06), risk_free=0.02).mean.round(4).tolist()
    [0.08, 0.08]
    """
    opinions = _opinions(predictive, views, risk_free)
    if opinions is None:
        return predictive
    if predictive.is_normal:
        shift = opinions.moves @ _spillover(opinions.picks, predictive.cov.to_numpy())
        return predictive.replace(mean=predictive.mean + shift)
    draws = predictive.draws.to_numpy()
    outcomes = (draws - draws.mean(axis=0)) @ opinions.picks.T
    tilt = _tilt(outcomes, opinions, predictive)
    probabilities = softmax(tilt)
    effective = 1 / (probabilities @ probabilities)
    if effective < min(_FEWEST_EFFECTIVE_DRAWS, len(draws) / 10):
        raise InputError(
            f"The views are so far from the prior that they rest on about {effective:.0f} of "
            f"{len(draws):,} draws; soften them, use more draws, or use copula_pooling."
        )
    # Systematic resampling in order of the tilt leaves almost no noise in the viewed returns.
    order, count = np.argsort(tilt, kind="stable"), max(len(draws), _FEWEST_RESAMPLED)
    marks = (np.arange(count) + 0.5) / count
    chosen = np.sort(order[np.searchsorted(np.cumsum(probabilities[order]), marks)])
    paths = predictive.paths
    if paths is not None:
        paths = paths.isel(draw=chosen).assign_coords(draw=np.arange(count))
    return _moved(predictive, draws, probabilities, draws[chosen], paths)


def copula_pooling(
    predictive: Predictive, views: View | Iterable[View], *, risk_free: float | None = None
) -> Predictive:
    """Mix each viewed portfolio's distribution with the view's, keeping the copula (Meucci 2006).

    A view's own distribution is the prior's, moved to the view's value. The mixture gives it the
    view's confidence as its weight, so a disagreement widens the distribution. Other assets follow
    by their regression on the viewed portfolios. A view that states no uncertainty holds exactly.

    Parameters
    ----------
    predictive : Predictive
    views : View or list of View
        As in `entropy_pooling`. No view's portfolio may be a mix of the others'.
    risk_free : float, optional
        As in `entropy_pooling`.

    Returns
    -------
    Predictive
        Each draw keeps its rank in each viewed portfolio. It has no `conditional` moments.

    Examples
    --------
    >>> predictive = Predictive.from_moments([0.04, 0.06], [[0.01, 0.005], [0.005, 0.01]])
    >>> view = View(0, 0.06, confidence=0.5)
    >>> copula_pooling(predictive, view, risk_free=0.02).mean.round(4).tolist()
    [0.06, 0.07]
    """
    opinions = _opinions(predictive, views, risk_free)
    if opinions is None:
        return predictive
    if np.linalg.matrix_rank(opinions.picks) < len(opinions.picks):
        raise InputError(
            "copula_pooling gives each view's portfolio its own distribution, so none may be a mix "
            "of the others; drop one, or use entropy_pooling."
        )
    draws = predictive.draws.to_numpy()
    changes = [
        _mixed(outcomes, gap, confidence) - outcomes
        for outcomes, gap, confidence in zip(
            opinions.picks @ draws.T, opinions.gaps, opinions.confidences, strict=True
        )
    ]
    moved = draws + np.transpose(changes) @ _spillover(opinions.picks, predictive.cov.to_numpy())
    # Wealth that is lost stays lost, and a view cannot take more than everything.
    floored = np.where(draws == -1, -1, np.where(draws > -1, np.maximum(moved, -1), moved))
    if (share := (floored != moved).any(axis=1).mean()) > 0.001:
        message = f"{share:.1%} of the draws were held at a return of -100%, against the views."
        warnings.warn(message, DataWarning, stacklevel=2)
    paths = predictive.paths
    if paths is not None:
        growth = np.divide(1 + floored, 1 + draws, out=np.ones_like(draws), where=draws > -1)
        paths = paths.copy(data=(1 + paths.data) * growth[:, None] ** (1 / predictive.horizon) - 1)
    return _moved(predictive, floored, None, floored, paths)


def _opinions(
    predictive: Predictive, views: View | Iterable[View], risk_free: float | None
) -> _Opinions | None:
    per_year = require_predictive(predictive).require_horizons_per_year("A view")
    rate = horizon_rate(predictive, risk_free)
    weighed = [(view, view.weights(predictive.assets)) for view in view_list(views)]
    stated = [view for view, _ in weighed if view.confidence != 0]
    if not stated:
        return None
    picks = np.array([row for view, row in weighed if view.confidence != 0])
    spread = picks @ predictive.cov.to_numpy() @ picks.T
    if (riskless := np.diag(spread) <= 1e-14 * (picks**2 @ np.diag(predictive.cov))).any():
        raise InputError(f"{stated[riskless.argmax()]} is on a riskless portfolio; drop it.")
    # How unsure the prior is of these expected returns. Confidences need it only up to a factor.
    doubt = spread
    means = None if predictive.conditional is None else predictive.conditional.mean @ picks.T
    if means is not None and _spans(sampled := np.atleast_2d(np.cov(means.T, ddof=0)), spread):
        doubt = sampled
    elif vague := [view for view in stated if view.error_variance(0, 1) > 0]:
        raise InputError(
            f"{vague[0]} has to be weighed against the posterior of the mean, and this Predictive "
            "has none; give the view a confidence= instead."
        )
    prior = np.diag(doubt) * per_year**2
    errors = np.array([v.error_variance(p, 1) for v, p in zip(stated, prior, strict=True)])
    gaps = np.array([view.value for view in stated]) / per_year - picks @ predictive.mean.to_numpy()
    if np.abs(invested := picks.sum(axis=1)).max() > 1e-9:
        gaps += invested * require_rate(rate, "An absolute view, which is on an excess return,")
    total = doubt + np.diag(errors) / per_year**2
    sd = np.sqrt(np.diag(total))
    pull = np.linalg.lstsq(total / np.outer(sd, sd), gaps / sd, rcond=1e-12)[0] / sd
    if (clash := np.abs(total @ pull - gaps) * per_year > 1e-8).any():
        named = ", ".join(repr(view) for view, bad in zip(stated, clash, strict=True) if bad)
        raise InputError(f"These exact views contradict each other: {named}. Drop or soften one.")
    return _Opinions(stated, picks, gaps, doubt @ pull, prior / (prior + errors))


def _spans(doubt: np.ndarray, spread: np.ndarray) -> bool:
    """Whether the posterior of the mean varies in every direction in which returns do."""
    scale = np.sqrt(np.outer(np.diag(spread), np.diag(spread)))
    ranks = [np.linalg.matrix_rank(matrix / scale, tol=1e-12) for matrix in (doubt, spread)]
    return ranks[0] >= ranks[1]


def _spillover(picks: np.ndarray, cov: np.ndarray) -> np.ndarray:
    """Give the regression of the assets on the viewed portfolios, view by asset."""
    return np.linalg.lstsq(picks @ cov @ picks.T, picks @ cov, rcond=1e-13)[0]


def _tilt(outcomes: np.ndarray, opinions: _Opinions, predictive: Predictive) -> np.ndarray:
    """Give the log probabilities under which centred outcomes have the means `opinions.moves`."""
    misses = (outcomes - opinions.moves) / np.sqrt(np.mean(outcomes**2, axis=0)).clip(1e-300)
    tilt = np.zeros(len(misses))
    reachable = (misses.min(axis=0) < 0) & (misses.max(axis=0) > 0)
    # Newton's method on the dual, logsumexp(tilt).
    for _ in range(100 if reachable.all() else 0):
        probabilities = softmax(tilt)
        gradient = probabilities @ misses
        if np.abs(gradient).max() < 1e-10:
            return tilt
        curvature = (misses.T * probabilities) @ misses - np.outer(gradient, gradient)
        step = misses @ np.linalg.lstsq(curvature, gradient, rcond=1e-13)[0]
        if not np.abs(step).max() < 1e12:
            break
        while logsumexp(tilt - step) > logsumexp(tilt) + 1e-13:
            step /= 2
        tilt = tilt - step
    if reachable.all():
        raise InputError(
            "No reweighting of the draws meets all the views together; "
            "soften them, use more draws, or use copula_pooling."
        )
    view = reachable.argmin()
    per_year = predictive.require_horizons_per_year("A view")
    returns = opinions.views[view].value + (outcomes[:, view] - opinions.gaps[view]) * per_year
    raise InputError(
        f"{opinions.views[view]} is out of reach: its draws range from {returns.min():.4g} to "
        f"{returns.max():.4g} a year. Soften it, or use copula_pooling."
    )


def _mixed(outcomes: np.ndarray, gap: float, confidence: float) -> np.ndarray:
    """Replace each outcome by the mean of the mixture's slice that has the same rank."""
    count = len(outcomes)
    values = np.concatenate([outcomes, outcomes + gap])
    order = np.argsort(values)
    mass = np.repeat([1 - confidence, confidence], count)[order]
    reached, summed = (np.append(0, np.cumsum(each)) for each in (mass, mass * values[order]))
    mixed = np.empty(count)
    slices = np.diff(np.interp(np.arange(count + 1), reached, summed))
    mixed[np.argsort(outcomes, kind="stable")] = slices
    return mixed


def _moved(
    predictive: Predictive,
    outcomes: np.ndarray,
    probabilities: np.ndarray | None,
    draws: np.ndarray,
    paths: object,
) -> Predictive:
    """Change the moments as the draws' changed, so that they do not take on the draws' noise."""
    before, assets = predictive.draws.to_numpy(), predictive.assets
    shift = np.average(outcomes, axis=0, weights=probabilities) - before.mean(axis=0)
    old = np.atleast_2d(np.cov(before, rowvar=False, ddof=0))
    new = np.atleast_2d(np.cov(outcomes, rowvar=False, ddof=0, aweights=probabilities))
    # A linear map that takes the draws' old covariance to their new keeps any covariance valid.
    sd = np.sqrt(np.where(np.diag(old) > 0, np.diag(old), 1))
    scale = np.outer(sd, sd)
    stretch = np.eye(len(sd)) + (_power(new / scale, 0.5) - _power(old / scale, 0.5)) @ _power(
        old / scale, -0.5
    )
    cov = stretch @ (predictive.cov.to_numpy() / scale) @ stretch.T * scale
    return predictive.replace(
        mean=predictive.mean + shift,
        cov=pd.DataFrame(cov, assets, assets),
        draws=pd.DataFrame(draws, columns=assets),
        paths=paths,
    )


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-12
    return vectors[:, kept] * values[kept] ** exponent @ vectors[:, kept].T
