"""The first step of McNeil and Frey (2000): a GARCH(1,1) by normal quasi-maximum likelihood."""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from bayesfin.errors import InputError
from bayesfin.kernels import variance as kernel

_MOST_PERSISTENCE = 0.9999
_STARTS = ((0.98, 0.08), (0.7, 0.2))  # of persistence, and of the share of it that is news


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
        return self._run(returns, np.empty((0, 0)))[0][0]

    def paths(self, returns: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the returns and standard deviations that follow, from errors by path and period."""
        deviations, sds = self._run(returns, errors)[2][:, :-1, 0]
        return self.mu + deviations, sds

    def _run(self, returns: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, ...]:
        returns, before = np.r_[returns, np.full(errors.shape[1], np.nan)], self.initial_variance
        return kernel.run_many(
            np.nan_to_num(returns - self.mu)[None],
            np.full((1, len(returns)), self.omega),
            np.array([[[self.beta, self.alpha, self.gamma, 0, 0]]]),
            np.array([[0, 1, 0.5, before, before, before / 2]]),
            np.isfinite(returns) * 1.0,
            kernel.SQUARED,
            np.ascontiguousarray(errors[:, None]),
        )


# What leaves returns as they are.
NO_FILTER = Filter(0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
