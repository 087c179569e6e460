"""The default prior of a covariance matrix, for assets whose histories may differ.

The longest histories get an inverse-Wishart prior. Each later cohort is a regression on those
before it, whose residual variances are borrowed from theirs as far as its own dates say little.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg, special

from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.correlations import are_close, filled, matched, shrinkage_target
from bayesfin.priors.histories import Chain, cohorts, enclosing

_RIDGE = 3  # the slopes' prior adds a third of the residual variance
_SPARE_DATES = 2
_PRIOR_DATES = 10  # the worth of a usual beta or correlation
_TYPICAL_CORRELATION, _MOST_CORRELATION = 0.6, 0.75  # of an asset with the market
_LEAST_RESIDUAL_SHARE, _TINY = 1e-10, 1e-100
# Fat tails and calm spells make the first few returns say little about a variance.
_DOUBTED_RETURNS = 3.5
# An asset's log volatility lies near some other asset's or, seldom, far from all.
_NEAR, _FAR, _FAR_SHARE = 0.3, 2.0, 0.06
_DONORS = np.linspace(0.01, 0.99, 25)
_SCORES = np.linspace(-6, 6, 49)


def worth_in_dates(assets: int, dates: Any) -> Any:
    """Give the prior's worth. More would make the intervals of volatilities too narrow.

    To undo the noise in the eigenvalues it needs up to a date for each asset, as the assets come
    near the dates in number, and to undo their drift a share of the dates.
    """
    return _SPARE_DATES + np.maximum(dates / 6, assets * np.minimum(assets / dates, 1) ** 0.5)


def market_weights(sd: np.ndarray) -> np.ndarray:
    """Give equal weights, less for an asset so volatile that it would be the whole market."""
    weights = 1 / np.maximum(sd, np.median(sd))
    return weights / weights.sum()


def covariance_prior(Y: np.ndarray, weights: np.ndarray) -> tuple[Chain, Chain]:
    """Give the prior, and a rough posterior. NaN is a gap."""
    groups = cohorts(~np.isnan(Y))
    # Cohort by cohort, the returns here turn into deviations from their means, with gaps filled.
    E, priors, posteriors = Y[:, np.concatenate(groups)], [], []
    dates, variances = enclosing(~np.isnan(E)), np.nanvar(E, axis=0, ddof=1)
    for own in Chain(groups, []).slices:
        rows = dates[:, own.start]
        X, counted, size = E[rows, : own.start], weights[rows], own.stop - own.start
        worth, link = worth_in_dates(size, counted.sum()), None
        if own.start:
            worth -= _SPARE_DATES  # leaves a borrowed variance about as doubtful as donors differ
            link = _Regression.of(X, E[rows, own], variances[: own.start])
        fitted = X @ link.fitted_slopes if link else 0
        residuals, hidden = filled(E[rows, own] - fitted)
        target = shrinkage_target(residuals, hidden, counted, worth)
        E[rows, own] = fitted + residuals
        slopes, precision = np.empty((0, size)), np.empty((0, 0))
        if link:
            stretch = np.sqrt(link.prior_variances(counted, worth) / np.diag(target))
            slopes, precision, target = (
                link.slopes,
                link.precision,
                target * np.outer(stretch, stretch),
            )
        priors.append(NormalInverseWishart(slopes, precision, worth + size + 1, worth * target))
        rough = priors[-1].update(X, E[rows, own], counted)
        posteriors.append(rough.with_products(hidden * counted.mean()))
    return Chain(groups, priors), Chain(groups, posteriors)


def borrowed_variances(squares: np.ndarray, df: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """Estimate variances from sums of squares, under a prior made of other assets' variances.

    Each is near the sample's own once there are a dozen dates or so, and leans to the high side
    as far as it is in doubt.
    """
    worth = (df**3 / (df**2 + _DOUBTED_RETURNS**2))[:, None]
    ratios = 2 * special.gammaincinv(worth / 2, special.ndtr(_SCORES)) / worth
    logs = np.log((squares / df)[:, None] / ratios) / 2
    centres = np.quantile(np.log(donors), _DONORS) / 2
    near = np.exp(-(((logs[..., None] - centres) / _NEAR) ** 2) / 2).mean(axis=-1) / _NEAR
    # The wide part falls off slowly below the donors, where bonds and bills lie.
    beyond = 3 * np.maximum(logs - centres[-1], 0) + np.maximum(centres[0] - logs, 0) / _FAR
    chances = np.exp(-(_SCORES**2) / 2) * (near + _FAR_SHARE * np.exp(-beyond))
    chances /= chances.sum(axis=1, keepdims=True)
    centre = np.vecdot(chances, logs)
    doubt = np.minimum(np.vecdot(chances, logs**2) - centre**2, _NEAR**2)
    return np.exp(2 * (centre + doubt))


@dataclass(frozen=True)
class _Regression:
    """The prior of a cohort's regression on the longer histories, and what a ridge fit leaves.

    `squares` has each date's part in the residual sum of squares, and NaN in a gap.
    """

    slopes: np.ndarray
    precision: np.ndarray
    fitted_slopes: np.ndarray
    squares: np.ndarray
    donors: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, Y: np.ndarray, variances: np.ndarray) -> Self:
        """Centre the slopes on a market beta or, for a near copy of one asset, on that asset."""
        present, held = ~np.isnan(Y), market_weights(np.sqrt(variances))
        dates, X, Y = present.sum(axis=0), X - X.mean(axis=0), _centred(Y)
        market, own = X @ held, np.sum(Y**2, axis=0)
        sizes = np.maximum((X**2).T @ present - (X.T @ present) ** 2 / dates, _TINY)
        typical = np.median(market @ X / np.sqrt(np.sum(X**2, axis=0) * (market @ market) + _TINY))
        typical = np.clip(_blend(typical, _TYPICAL_CORRELATION, len(X)), 0, _MOST_CORRELATION)
        market_variance = _blend(market.var(), typical**2 * (held @ variances**0.5) ** 2, len(X))
        usual = typical * np.sqrt(borrowed_variances(own, dates - 1, variances) * market_variance)
        betas = market @ Y + _PRIOR_DATES * usual
        slopes = np.outer(held, betas / (market**2 @ present + _PRIOR_DATES * market_variance))
        correlations = (products := X.T @ Y) / np.sqrt(sizes * own)
        for asset, other in enumerate(np.abs(correlations).argmax(axis=0)):
            if are_close(correlations[other, asset], dates[asset], len(held)):
                slopes[:, asset] = 0
                slopes[other, asset] = products[other, asset] / sizes[other, asset]

        precision = np.diag(_RIDGE * len(held) * variances)
        errors = _centred(np.where(present, Y - X @ slopes, np.nan))
        shift = linalg.solve(precision + X.T @ X, X.T @ errors, assume_a="pos")
        squares = errors * (errors - X @ shift) + _LEAST_RESIDUAL_SHARE * own / dates
        donors = variances * (1 - typical**2)
        return cls(slopes, precision, slopes + shift, np.where(present, squares, np.nan), donors)

    def prior_variances(self, weights: np.ndarray, worth: float) -> np.ndarray:
        """Give the prior's residual variances, so that the posterior's are the borrowed ones."""
        present, squares = ~np.isnan(self.squares), np.nan_to_num(self.squares)
        dates, total = present.sum(axis=0), squares.sum(axis=0)
        borrowed = borrowed_variances(total, dates - 1, self.donors)
        recent = np.maximum(weights @ squares / (weights @ present), total / dates / 100)
        return matched(borrowed * recent * dates / total, recent, weights.sum(), worth)


def _centred(Y: np.ndarray) -> np.ndarray:
    return np.nan_to_num(Y - np.nanmean(Y, axis=0))


def _blend(sample: Any, usual: Any, dates: int) -> Any:
    return (dates * sample + _PRIOR_DATES * usual) / (dates + _PRIOR_DATES)
