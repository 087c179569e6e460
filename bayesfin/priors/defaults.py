"""The default conjugate priors, which scale with the data."""

from dataclasses import replace

import numpy as np
from scipy import linalg, optimize, special

from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.histories import largest_panel, level_portfolio

_WIDTH = 2.5  # prior sd of a coefficient, in sds of the response for one sd of the regressor
_LEAST_RESIDUAL_SHARE = 1e-10
_MOST_CORRELATION = 0.999


def weak_regression(X: np.ndarray, Y: np.ndarray) -> NormalInverseWishart:
    """Give a proper prior that the data swamps. The first column of X is the constant."""
    dates, responses = Y.shape
    centre, spread = X[:, 1:].mean(axis=0), X[:, 1:].std(axis=0)
    variance = Y.var(axis=0, ddof=1)
    standard, deviations = (X[:, 1:] - centre) / spread, Y - Y.mean(axis=0)
    slopes, _, rank, _ = np.linalg.lstsq(standard, deviations)
    residual = variance
    if (spare := dates - 1 - rank) > 1:
        residual = np.sum((deviations - standard @ slopes) ** 2, axis=0) / spare
        residual = np.maximum(residual, _LEAST_RESIDUAL_SHARE * variance)
    # The conjugate prior counts in residual sds; this makes its width count in the response's.
    worth = np.min(residual / variance) / _WIDTH**2
    to_standard = np.diag(np.r_[1.0, spread])
    to_standard[0, 1:] = centre
    mean = np.zeros((X.shape[1], responses))
    mean[0] = Y.mean(axis=0)
    return NormalInverseWishart(
        mean, worth * to_standard.T @ to_standard, responses + 2.0, np.diag(residual)
    )


def shrinkage(Y: np.ndarray, weights: np.ndarray | None = None) -> NormalInverseWishart:
    """Shrink means to their average and the covariance to constant correlation.

    The strength of each maximises the marginal likelihood. The targets come from the same data, so
    neither may outweigh it, and with too few assets to pool they are worth one date. Where
    `Y` has gaps, the targets use each asset's own dates, and the strengths its largest full panel.
    """
    weights, present = np.ones(len(Y)) if weights is None else weights, ~np.isnan(Y)
    counted = present * weights[:, None]
    sums, counts = np.nansum(counted * Y, axis=0), counted.sum(axis=0)
    common = sums.sum() / counts.sum()
    target = _constant_correlation(np.nan_to_num(Y - sums / counts), counted)
    rows, columns = largest_panel(present, weights)
    panel = Y[np.ix_(rows, columns)] - common
    tau, weight = _strengths(panel, weights[rows], target[np.ix_(columns, columns)])
    mean, df = np.full((1, len(target)), common), weight + len(target) + 1
    return NormalInverseWishart(mean, np.array([[tau]]), df, weight * target)


def centred_on_level(
    prior: NormalInverseWishart, Y: np.ndarray, weights: np.ndarray
) -> NormalInverseWishart:
    """Move the prior means of the `level_portfolio` to its own sample mean."""
    present = ~np.isnan(Y)
    held = level_portfolio(present)
    level = held @ (weights @ np.nan_to_num(Y) / (weights @ present))
    return replace(prior, mean=np.where(held > 0, level, prior.mean))


def _strengths(Y: np.ndarray, weights: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Give what a prior mean of zero and the `target` covariance are each worth, in dates."""
    dates, assets = weights.sum(), Y.shape[1]
    means = weights @ Y / dates
    eigenvalues, basis = linalg.eigh(((Y - means).T * weights) @ (Y - means), target)
    eigenvalues, gaps = np.maximum(eigenvalues, 0), (means @ basis) ** 2
    halves = np.arange(assets) / 2

    def cost(logs: np.ndarray) -> tuple[float, np.ndarray]:
        """Give minus the log marginal likelihood, and its gradient."""
        tau, weight = np.exp(logs)
        df, spread, kept = weight + assets + 1, weight + eigenvalues, tau / (dates + tau)
        distance = dates * kept * np.sum(gaps / spread)
        log_det = np.log(spread).sum() + np.log1p(distance)
        after, before = (df + dates) / 2 - halves, df / 2 - halves
        evidence = (
            assets / 2 * np.log(kept)
            + np.sum(special.gammaln(after) - special.gammaln(before))
            + df * assets / 2 * np.log(weight)
            - (df + dates) / 2 * log_det
        )
        by_tau = (1 - kept) * (assets - (df + dates) * distance / (1 + distance))
        det_slope = np.sum((1 - dates * kept * gaps / spread / (1 + distance)) / spread)
        by_weight = np.sum(special.digamma(after) - special.digamma(before)) - log_det
        by_weight += assets * (np.log(weight) + df / weight) - (df + dates) * det_slope
        return -evidence, -np.array([by_tau, weight * by_weight]) / 2

    most = np.log([dates if assets > 3 else 1, dates + assets if assets > 2 else 1])
    bounds = [(np.log(1e-3), most[0]), (0.0, most[1])]
    best = optimize.minimize(cost, most / 2, bounds=bounds, jac=True, tol=1e-12)
    return np.exp(best.x)


def _constant_correlation(deviations: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Give each asset its own variance, and each pair the average correlation."""
    others, squares = max(deviations.shape[1] - 1, 1), counted * deviations**2
    sd = np.sqrt(squares.sum(axis=0) / (counted.sum(axis=0) - 1))
    # An asset that stood still for many half-lives still needs a positive variance.
    sd = np.maximum(sd, _LEAST_RESIDUAL_SHARE**0.5 * np.abs(deviations).max(axis=0))
    standard, shared = np.sqrt(counted) * deviations / sd, (squares / sd**2).T @ (counted > 0)
    products, sizes = standard.T @ standard, np.sqrt(shared * shared.T)
    pairs = ~np.eye(len(sd), dtype=bool)
    average = products[pairs].sum() / (sizes[pairs].sum() or 1)
    average = np.clip(average, -_MOST_CORRELATION / others, _MOST_CORRELATION)
    return np.where(pairs, average, 1) * np.outer(sd, sd)
