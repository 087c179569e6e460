"""The first step of McNeil and Frey (2000): a GARCH(1,1) by normal quasi-maximum likelihood."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from bayesfin.errors import InputError
from bayesfin.kernels import variance as kernel

_MOST_PERSISTENCE = 0.9999
_STARTS = ((0.98, 0.08), (0.7, 0.2))  # of persistence, and of the share of it that is news
_FILTERS, _TRIALS, _ROUNDS, _DF = 100, 400, 2, 5
_STEP, _RANGE_SD, _ROUNDING = 1e-7, 0.3, 1e-12
_PROPORTIONAL = [1, 2, 3, 5]  # scaling these fields scales every variance


class Filter(NamedTuple):
    """A GJR recursion with given parameters."""

    mu: float
    omega: float
    alpha: float
    gamma: float
    beta: float
    initial_variance: float

    @classmethod
    def estimate(cls, returns: np.ndarray, asymmetric: bool) -> "Filter":
        """Maximise the normal likelihood, which is consistent whatever the law of the errors."""
        centre, sd = np.nanmean(returns), np.nanstd(returns)
        standard = (returns - centre) / sd

        def unpacked(x: np.ndarray, centre: float = 0.0, sd: float = 1.0) -> "Filter":
            mu, log_omega, persistence, news, falls = x
            alpha, gamma = (news * persistence * share for share in (1 - falls, 2 * falls))
            omega, beta = np.exp(log_omega) * sd**2, (1 - news) * persistence
            return cls(centre + sd * mu, omega, alpha, gamma, beta, sd**2)

        def cost(x: np.ndarray) -> float:
            sds = unpacked(x).sds(standard)
            return np.nanmean(np.log(sds) + ((standard - x[0]) / sds) ** 2 / 2)

        bounds = [(-1, 1), (-20, 2), (0, _MOST_PERSISTENCE), (0, 1), (-asymmetric, asymmetric)]
        results = [
            optimize.minimize(
                cost, [0, np.log(1 - p), p, news, 0], method="SLSQP", bounds=bounds, tol=1e-12
            )
            for p, news in _STARTS
        ]
        if not (found := [result for result in results if result.success]):
            raise InputError(
                "No GARCH could be fitted to these returns; check them for errors, or leave "
                "variance= out."
            )
        return unpacked(min(found, key=lambda result: result.fun).x, centre, sd)

    def sds(self, returns: np.ndarray) -> np.ndarray:
        """Give each date's standard deviation, given the dates before it. NaN is a gap."""
        return filtered_sds(np.array([self]), returns)[0]

    def plausible(self, returns: np.ndarray, asymmetric: bool) -> np.ndarray:
        """Give filters, as rows, drawn from the quasi-posterior about this estimate.

        The normal likelihood is tempered by the residuals' kurtosis, which gives it the spread of
        the estimate under their own law (Bollerslev and Wooldridge 1992). Each filter is scaled
        to leave the residuals as large as these, whose size is the tails' to doubt.
        """
        seen = np.isfinite(returns)
        squares = (returns[seen] - self.mu) ** 2

        def row(x: np.ndarray) -> "Filter":
            omega, alpha, beta, *gamma = x
            changed = {"alpha": alpha, "beta": beta, "gamma": sum(gamma)}
            return self._replace(omega=omega * self.initial_variance, **changed)

        def log_variances(x: np.ndarray) -> np.ndarray:
            return 2 * np.log(row(x).sds(returns)[seen])

        def log_density(x: np.ndarray) -> float:
            _, omega, alpha, gamma, beta, _ = row(x)
            if min(omega, alpha, alpha + gamma, beta, 1 - alpha - gamma / 2 - beta) < -_ROUNDING:
                return -np.inf
            log_h = log_variances(x)
            # The prior is flat in beta, and in the others over the room that beta leaves them.
            return -np.sum(log_h + squares * np.exp(-log_h)) / spread - (len(x) - 1) * np.log1p(
                -beta
            )

        centre = np.array([self.omega / self.initial_variance, self.alpha, self.beta, self.gamma])
        centre, rng = centre[: 3 + asymmetric], np.random.default_rng(0)  # one model for one sample
        own = log_variances(centre)
        size, spread = np.mean(squares / np.exp(own)), np.var(squares / np.exp(own))
        slopes = np.array([log_variances(centre + h) - own for h in _STEP * np.eye(len(centre))])
        # Without clustering the data say nothing of beta, and only its range does.
        information = slopes @ slopes.T / _STEP**2 / spread + np.eye(len(centre)) / _RANGE_SD**2
        drawn = _importance_draws(log_density, centre, np.linalg.inv(information), rng)
        filters = np.array([row(x) for x in drawn])
        ratios = [np.mean(squares / np.exp(log_variances(x))) / size for x in drawn]
        filters[:, _PROPORTIONAL] *= np.array(ratios)[:, None]
        return filters


def _importance_draws(
    log_density: Callable[[np.ndarray], float],
    centre: np.ndarray,
    cov: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Resample draws from a t, which each round moves towards the density."""
    for _ in range(_ROUNDS):
        white = rng.standard_t(_DF, (_TRIALS, len(cov)))
        draws = centre + white @ np.linalg.cholesky(cov).T
        # The centre itself is always allowed, so some draw has weight.
        white[0], draws[0] = 0, centre
        proposed = -(_DF + 1) / 2 * np.log1p(white**2 / _DF).sum(axis=1)
        weights = special.softmax([*map(log_density, draws)] - proposed)
        centre = weights @ draws
        cov = (cov + 3 * np.cov(draws, rowvar=False, aweights=weights, ddof=0)) / 4
    return draws[np.searchsorted(weights.cumsum(), (np.arange(_FILTERS) + 0.5) / _FILTERS)]


def filtered_sds(filters: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """Give filters by dates."""
    return _run(filters, returns, np.empty((0, len(filters), 0)))[0]


def paths(
    filters: np.ndarray, returns: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give the returns and standard deviations that follow, from errors by path and period.

    The paths take the filters in turn.
    """
    count, periods = errors.shape
    padded = np.resize(errors, (-(-count // len(filters)), len(filters), periods))
    deviations, sds = _run(filters, returns, padded)[2][:, :-1]
    deviations += filters[:, :1]
    return deviations.reshape(-1, periods)[:count], sds.reshape(-1, periods)[:count]


def _run(filters: np.ndarray, returns: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, ...]:
    returns = np.r_[returns, np.full(errors.shape[2], np.nan)]
    mu, omega, alpha, gamma, beta, before = filters.T
    zero = np.zeros(len(filters))
    return kernel.run_many(
        np.nan_to_num(returns - mu[:, None]),
        np.repeat(omega[:, None], len(returns), axis=1),
        np.column_stack([beta, alpha, gamma, zero, zero])[:, None],
        np.column_stack([zero, zero + 1, zero + 0.5, before, before, before / 2]),
        np.isfinite(returns) * 1.0,
        kernel.SQUARED,
        errors,
    )


# What leaves returns as they are.
NO_FILTER = Filter(0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
