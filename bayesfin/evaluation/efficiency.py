"""How far a benchmark, or a set of factors, is from mean-variance efficient."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from bayesfin import limits
from bayesfin.errors import InputError
from bayesfin.evaluation.posteriors import Posterior
from bayesfin.labels import by_name, listing, require_choice, require_count, require_names
from bayesfin.portfolio.constraints import Leverage
from bayesfin.portfolio.mandate import Mandate, Moments
from bayesfin.portfolio.objectives import best_sharpe, most_return_risking
from bayesfin.predictive import Predictive, checks
from bayesfin.predictive.distribution import require_predictive
from bayesfin.predictive.rates import horizon_rate, require_rate

# The largest sum of absolute weights that each constraint allows. The weights sum to 1.
MOST_GROSS = {"unconstrained": np.inf, "margin": 2.0, "long_only": 1.0}
_ROUNDING = 1e-6


def inefficiency(
    predictive: Predictive,
    benchmark: Any,
    constraints: str | Iterable[str] = tuple(MOST_GROSS),
    *,
    risk_free: float | None = None,
    prob: float = 0.9,
    draws: int = 1000,
) -> Posterior:
    """Give the posterior of what a benchmark gives up against the best portfolios (Wang 1998).

    For each posterior draw of the mean and covariance, and under each constraint: `return_gap`,
    against the fully invested efficient portfolio of the same variance, and `sharpe_gap`, against
    the best Sharpe ratio. Both are annual. `correlation` is the benchmark's with the unconstrained
    tangency portfolio, the largest that it has with any efficient one.

    Parameters
    ----------
    predictive : Predictive
        Straight from `forecast`.
    benchmark : name, Series or dict
        One of the assets, or weights that sum to 1; those left out are 0.
    constraints : str or list of str
        Of "unconstrained", "margin" (of 50%: a gross exposure of at most 2) and "long_only".
    risk_free : float, optional
        An annual decimal, which total returns need.
    prob : float
    draws : int
        The most posterior draws to use, evenly spaced.

    Returns
    -------
    Posterior

    Examples
    --------
    >>> factors = bf.datasets.factors()
    >>> model = bf.models.capm(bf.datasets.industries(), factors["Mkt-RF"], risk_free=factors["RF"])
    >>> predictive = bf.forecast(bf.fit(model, method="exact"))
    >>> found = bf.evaluation.inefficiency(predictive, "Mkt-RF", "long_only", draws=50)
    >>> bool(found.table.loc[("return_gap", "long_only"), "median"] > 0)
    True
    """
    prob, what = checks.probability_level(prob, "prob"), "inefficiency"
    means, covs = _annual_draws(predictive, risk_free, draws, what)
    chosen = [constraints] if isinstance(constraints, str) else list(constraints)
    for constraint in chosen or [""]:
        require_choice(constraint, MOST_GROSS, "constraints")
    weights = _benchmark(benchmark, predictive.assets, chosen)
    roots = np.linalg.cholesky(covs)
    earned, risk = means @ weights, np.sqrt(covs @ weights @ weights)
    white = linalg.solve_triangular(roots, np.stack([means, np.ones_like(means)], 2), lower=True)
    steepest = np.linalg.norm(white[..., 0], axis=1)

    returns, sharpes = {}, {}
    for constraint in chosen:
        if np.isinf(gross := MOST_GROSS[constraint]):
            best, sharpe = _frontier_return(white[..., 0], white[..., 1], risk), steepest
        else:
            mandate = _mandate(len(weights), gross)
            each = zip(map(Moments, means, covs), risk, strict=True)
            best, sharpe = np.transpose([_best_within(mandate, gross, *x) for x in each])
        # The benchmark is itself allowed, so a gap below zero is only rounding.
        returns["return_gap", constraint] = np.maximum(best - earned, 0)
        sharpes["sharpe_gap", constraint] = np.maximum(sharpe - earned / risk, 0)
    found = returns | sharpes | {("correlation", "unconstrained"): earned / risk / steepest}
    frame = pd.DataFrame(found).rename_axis(index="draw", columns=["measure", "constraint"])
    return Posterior("What the benchmark gives up, a year", frame, prob)


def certainty_equivalent_gain(
    predictive: Predictive,
    factors: Hashable | list[Hashable],
    risk_aversion: float,
    *,
    risk_free: float | None = None,
    prob: float = 0.9,
    draws: int = 4000,
) -> Posterior:
    """Give the sure annual return that dropping exact pricing is worth (McCulloch and Rossi 1990).

    An investor with exponential utility who believes in exact pricing holds only the factors and
    cash. With the other assets too, the certainty equivalent rises by
    alpha' inv(residual_cov) alpha / (2 A). The draws are of that gain if the parameters were known;
    the fact "attainable" is the gain under the predictive distribution, which can really be had.

    Parameters
    ----------
    predictive : Predictive
        Straight from `forecast`, over the assets and the factors.
    factors : name or list of names
    risk_aversion : float
        A, for wealth of 1.
    risk_free, prob, draws
        As in `inefficiency`.

    Returns
    -------
    Posterior

    Examples
    --------
    >>> factors = bf.datasets.factors()
    >>> model = bf.models.capm(bf.datasets.industries(), factors["Mkt-RF"], risk_free=factors["RF"])
    >>> predictive = bf.forecast(bf.fit(model, method="exact"))
    >>> gain = bf.evaluation.certainty_equivalent_gain(predictive, "Mkt-RF", risk_aversion=3)
    >>> gain.facts["attainable"] > 0
    True
    """
    prob, what = checks.probability_level(prob, "prob"), "certainty_equivalent_gain"
    means, covs = _annual_draws(predictive, risk_free, draws, what)
    aversion = checks.number(risk_aversion, "risk_aversion", above=0)
    names = pd.Index(factors if pd.api.types.is_list_like(factors) else [factors])
    require_names(names, predictive.assets, "factors", complete=False)
    own = predictive.assets.get_indexer(names)

    def gain(mean: np.ndarray, cov: np.ndarray) -> np.ndarray:
        whole = _squared_sharpe(mean, cov)
        part = _squared_sharpe(mean[..., own], cov[..., own[:, None], own])
        return np.maximum(whole - part, 0) / (2 * aversion)

    pooled = predictive.mean.to_numpy(), predictive.cov.to_numpy()
    attainable = float(gain(*_annual_excess(predictive, risk_free, what, *pooled)))
    frame = pd.DataFrame({"gain": gain(means, covs)}).rename_axis(index="draw")
    title = "Certainty-equivalent gain from assets beyond the factors, a year"
    return Posterior(title, frame, prob, {"attainable": attainable})


def _annual_draws(
    predictive: Predictive, risk_free: float | None, draws: int, what: str
) -> tuple[np.ndarray, np.ndarray]:
    """Give the annual excess mean and covariance under each of so many posterior draws."""
    require_count(draws, "draws", least=2)
    given = require_predictive(predictive).conditional
    if given is None or len(given.mean) < 2:
        raise InputError(
            f"{what} needs the moments under each posterior draw; use a Predictive straight from "
            "forecast, with parameter uncertainty."
        )
    kept = np.linspace(0, len(given.mean) - 1, min(draws, len(given.mean))).round().astype(int)
    assets = given.mean.shape[1]
    limits.require_memory(3 * len(kept) * assets**2, f"{what} of {assets:,} assets", "lower draws=")
    return _annual_excess(
        predictive, risk_free, what, given.mean[kept], np.asarray(given.cov[kept])
    )


def _annual_excess(
    predictive: Predictive, risk_free: float | None, what: str, mean: np.ndarray, cov: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    rate = require_rate(horizon_rate(predictive, risk_free), what)
    annual, each = predictive.require_annual(what), np.ndindex(mean.shape[:-1])
    covs = np.reshape([annual.cov(mean[i], cov[i]) for i in each], cov.shape)
    return annual.mean(mean) - annual.mean(rate), covs


def _benchmark(benchmark: Any, assets: pd.Index, constraints: list[str]) -> np.ndarray:
    if len(assets) < 2:
        raise InputError("inefficiency needs at least 2 assets to choose among.")
    named = benchmark if pd.api.types.is_list_like(benchmark) else {benchmark: 1.0}
    weights = by_name(named, assets, "benchmark", fill=0.0)
    if not abs(weights.sum() - 1) <= _ROUNDING:
        raise InputError(f"The benchmark's weights sum to {weights.sum():.8g}; make them sum to 1.")
    for constraint in constraints:
        if np.abs(weights).sum() > MOST_GROSS[constraint] + _ROUNDING:
            raise InputError(
                f"The benchmark is short of {listing(assets[weights < 0])} by more than "
                f"{constraint!r} allows; leave that out of constraints=."
            )
    return weights / weights.sum()


def _squared_sharpe(mean: np.ndarray, cov: np.ndarray) -> np.ndarray:
    return np.sum(mean * np.linalg.solve(cov, mean[..., None])[..., 0], axis=-1)


def _frontier_return(mean: np.ndarray, ones: np.ndarray, risk: np.ndarray) -> np.ndarray:
    """Give the unconstrained frontier's return at a volatility, from the whitened mean and ones."""
    least_variance = 1 / np.sum(ones**2, axis=1)
    safest = np.sum(mean * ones, axis=1) * least_variance
    slope = np.linalg.norm(mean - safest[:, None] * ones, axis=1)
    return safest + slope * np.sqrt(np.maximum(risk**2 - least_variance, 0))


def _mandate(count: int, gross: float) -> Mandate:
    """Give the fully invested portfolios within a gross exposure, for annual excess returns."""
    blank = Predictive.from_moments(np.zeros(count), np.eye(count) / 25, periods_per_year=1)
    if gross == 1:
        return Mandate(blank, risk_free=0)
    return Mandate(blank, bounds=None, risk_free=0, constraints=[Leverage(gross)])


def _best_within(mandate: Mandate, gross: float, draw: Moments, risk: float) -> tuple[float, float]:
    """Give the most return at a volatility, and the best Sharpe ratio."""
    mean, cov = draw.mean, np.asarray(draw.cov)
    most = mean @ most_return_risking(mandate, draw, risk)[: len(mean)]
    # A corner of the feasible set is long one asset and short another.
    long, short, variance = (gross + 1) / 2, (gross - 1) / 2, np.diag(cov)
    earned = long * mean[:, None] - short * mean
    if earned.max() <= 0:  # the best of the negative ratios is at a corner
        variances = long**2 * variance[:, None] + short**2 * variance - 2 * long * short * cov
        return most, (earned / np.sqrt(variances)).max()
    weights = best_sharpe(mandate, draw)[: len(mean)]
    return most, mean @ weights / np.sqrt(weights @ cov @ weights)
