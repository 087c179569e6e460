"""Views on any predictive distribution: entropy pooling and copula opinion pooling."""

import warnings
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from bayesfin.errors import DataWarning, InputError
from bayesfin.predictive.distribution import Predictive, require_predictive
from bayesfin.predictive.linalg import transport
from bayesfin.predictive.rates import horizon_rate, require_rate
from bayesfin.predictive.views import View, view_list

_FEWEST_EFFECTIVE_DRAWS = 100
# Resampling to fewer draws than this would round the tilted probabilities too coarsely.
_FEWEST_RESAMPLED = 10_000
_MOST_STEPS, _TOLERANCE = 100, 1e-10


class _Opinions(NamedTuple):
    """Views, as the moves in annual expected return that they come to together."""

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
        cov = predictive.cov.to_numpy()

        def regressed(picks: np.ndarray, moves: np.ndarray) -> np.ndarray:
            return moves @ _spillover(picks, cov)

        shift = regressed(*_linearised(predictive, opinions, regressed))
        return predictive.replace(mean=predictive.mean + shift)
    draws = predictive.draws.to_numpy()
    centred = draws - draws.mean(axis=0)

    def tilted(picks: np.ndarray, moves: np.ndarray) -> np.ndarray:
        return _tilt(centred, picks, moves, opinions, predictive)

    tilt = tilted(*_linearised(predictive, opinions, lambda *x: softmax(tilted(*x)) @ centred))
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
    moved = _mixed_draws(predictive, opinions)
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
    annual = require_predictive(predictive).require_annual("A view")
    rate = horizon_rate(predictive, risk_free)
    weighed = [(view, view.weights(predictive.assets)) for view in view_list(views)]
    stated = [view for view, _ in weighed if view.confidence != 0]
    if not stated:
        return None
    picks = np.array([row for view, row in weighed if view.confidence != 0])
    mean = predictive.mean.to_numpy()
    slopes = picks * annual.slope(mean)
    spread = slopes @ predictive.cov.to_numpy() @ slopes.T
    if (riskless := np.diag(spread) <= 1e-14 * (slopes**2 @ np.diag(predictive.cov))).any():
        raise InputError(f"{stated[riskless.argmax()]} is on a riskless portfolio; drop it.")
    # How unsure the prior is of these expected returns. Confidences need it only up to a factor.
    doubt = spread
    given = predictive.conditional
    means = None if given is None else annual.mean(given.mean) @ picks.T
    if means is not None and _spans(sampled := np.atleast_2d(np.cov(means.T, ddof=0)), spread):
        doubt = sampled
    elif vague := [view for view in stated if view.error_variance(0, 1) > 0]:
        raise InputError(
            f"{vague[0]} has to be weighed against the posterior of the mean, and this Predictive "
            "has none; give the view a confidence= instead."
        )
    prior = np.diag(doubt)
    errors = np.array([v.error_variance(p, 1) for v, p in zip(stated, prior, strict=True)])
    gaps = np.array([view.value for view in stated]) - picks @ annual.mean(mean)
    if np.abs(invested := picks.sum(axis=1)).max() > 1e-9:
        rate = require_rate(rate, "An absolute view, which is on an excess return,")
        gaps += invested * annual.mean(rate)
    total = doubt + np.diag(errors)
    sd = np.sqrt(np.diag(total))
    pull = np.linalg.lstsq(total / np.outer(sd, sd), gaps / sd, rcond=1e-12)[0] / sd
    if (clash := np.abs(total @ pull - gaps) > 1e-8).any():
        named = ", ".join(repr(view) for view, bad in zip(stated, clash, strict=True) if bad)
        raise InputError(f"These exact views contradict each other: {named}. Drop or soften one.")
    return _Opinions(stated, picks, gaps, doubt @ pull, prior / (prior + errors))


def _linearised(
    predictive: Predictive,
    opinions: _Opinions,
    shift: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Restate the views as portfolios, with the moves in their means over the horizon.

    Past a year an annual mean is not linear in the horizon's, so this follows its tangents
    (Gauss-Newton). `shift` gives what such portfolios and moves do to the assets' means.
    """
    annual, mean, picks = predictive.annual, predictive.mean.to_numpy(), opinions.picks
    if not annual.compounds:
        return picks, annual.horizon_mean(opinions.moves)
    targets = picks @ annual.mean(mean) + opinions.moves
    guess = annual.horizon_mean(
        annual.mean(mean) + opinions.moves @ _annual_spillover(predictive, picks)
    )
    for _ in range(_MOST_STEPS):
        slopes = picks * annual.slope(guess)
        moves = targets - picks @ annual.mean(guess) + slopes @ (guess - mean)
        guess = mean + shift(slopes, moves)
        if np.abs(picks @ annual.mean(guess) - targets).max() < 100 * _TOLERANCE:
            return slopes, moves
    raise _too_far(predictive)


def _mixed_draws(predictive: Predictive, opinions: _Opinions) -> np.ndarray:
    """Mix the draws' annual rates, so that over many years a view scales wealth."""
    annual, mean, picks = predictive.annual, predictive.mean.to_numpy(), opinions.picks
    draws, confidences = predictive.draws.to_numpy(), opinions.confidences
    rates, spillover = annual.mean(draws), _annual_spillover(predictive, picks)
    gaps, targets = opinions.gaps, picks @ annual.mean(mean) + confidences * opinions.gaps
    for _ in range(_MOST_STEPS):
        changes = [
            _mixed(outcomes, gap, confidence) - outcomes
            for outcomes, gap, confidence in zip(picks @ rates.T, gaps, confidences, strict=True)
        ]
        moved = annual.horizon_mean(rates + np.transpose(changes) @ spillover)
        # Past a year, the mean's annual rate moves not quite as far as the draws' do.
        misses = targets - picks @ annual.mean(mean + (moved - draws).mean(axis=0))
        if not annual.compounds or np.abs(misses).max() < _TOLERANCE:
            return moved
        gaps = gaps + misses / confidences / 2
    raise _too_far(predictive)


def _too_far(predictive: Predictive) -> InputError:
    return InputError(
        f"The views are too far from the prior to be met over {predictive.horizon:,} periods; "
        "soften them, or use a shorter horizon."
    )


def _annual_spillover(predictive: Predictive, picks: np.ndarray) -> np.ndarray:
    cov = predictive.annual.cov(predictive.mean.to_numpy(), predictive.cov.to_numpy())
    return _spillover(picks, np.asarray(cov))


def _spans(doubt: np.ndarray, spread: np.ndarray) -> bool:
    """Whether the posterior of the mean varies in every direction in which returns do."""
    scale = np.sqrt(np.outer(np.diag(spread), np.diag(spread)))
    ranks = [np.linalg.matrix_rank(matrix / scale, tol=1e-12) for matrix in (doubt, spread)]
    return ranks[0] >= ranks[1]


def _spillover(picks: np.ndarray, cov: np.ndarray) -> np.ndarray:
    """Give the regression of the assets on the viewed portfolios, view by asset."""
    return np.linalg.lstsq(picks @ cov @ picks.T, picks @ cov, rcond=1e-13)[0]


def _tilt(
    centred: np.ndarray,
    picks: np.ndarray,
    moves: np.ndarray,
    opinions: _Opinions,
    predictive: Predictive,
) -> np.ndarray:
    """Give the log probabilities under which portfolios of centred draws have the means `moves`."""
    outcomes = centred @ picks.T
    misses = (outcomes - moves) / np.sqrt(np.mean(outcomes**2, axis=0)).clip(1e-300)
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
    annual, mean = predictive.annual, predictive.mean.to_numpy()
    surprises = (annual.mean(mean + centred) - annual.mean(mean)) @ opinions.picks[view]
    returns = opinions.views[view].value - opinions.gaps[view] + surprises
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
    stretch = transport(old, new)
    cov = stretch @ predictive.cov.to_numpy() @ stretch.T
    return predictive.replace(
        mean=predictive.mean + shift,
        cov=pd.DataFrame(cov, assets, assets),
        draws=pd.DataFrame(draws, columns=assets),
        paths=paths,
    )
