"""Between figures over a horizon and figures a year."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesfin.predictive.low_rank import Covariance


@dataclass(frozen=True)
class Annual:
    """Converts the moments of a return over a horizon, of which a year holds `per_year`.

    Up to a year, a mean scales by `per_year` and a volatility by its root. Past a year returns
    compound: the annual moments are those that, drawn independently each year, give the horizon's.

    Examples
    --------
    >>> round(Annual(per_year=12).mean(0.01), 4), round(Annual(per_year=1 / 2).mean(0.21), 4)
    (0.12, 0.1)
    """

    per_year: float

    @property
    def compounds(self) -> bool:
        """Whether the horizon is longer than a year."""
        return self.per_year < 1

    def mean(self, mean: Any) -> Any:
        """Give the annual mean."""
        return _power(1 + mean, self.per_year) - 1 if self.compounds else mean * self.per_year

    def horizon_mean(self, annual: Any) -> Any:
        """Give the mean over the horizon that an annual mean comes to."""
        if not self.compounds:
            return annual / self.per_year
        return _power(1 + annual, 1 / self.per_year) - 1

    def slope(self, mean: np.ndarray) -> np.ndarray:
        """Give the rate at which each annual mean rises with the horizon's."""
        return self.per_year * np.abs(1 + mean) ** min(self.per_year - 1, 0)

    def volatility(self, mean: Any, sd: Any) -> Any:
        """Give the annual standard deviation."""
        if not self.compounds:
            return sd * self.per_year**0.5
        return self._covariance((1 + mean) ** 2, sd**2) ** 0.5

    def cov(self, mean: np.ndarray, cov: Covariance) -> Covariance:
        """Give the annual covariance matrix."""
        if not self.compounds:
            return cov * self.per_year
        return self._covariance(np.outer(1 + mean, 1 + mean), np.asarray(cov))

    def sharpe_ratio(self, mean: Any, sd: Any, risk_free: float) -> Any:
        """Give the annual Sharpe ratio; `risk_free` too is over the horizon."""
        return (self.mean(mean) - self.mean(risk_free)) / self.volatility(mean, sd)

    def _covariance(self, growths: Any, cov: Any) -> Any:
        """Take the root of E[(1 + x)(1 + y)], which multiplies over independent years."""
        return _power(growths + cov, self.per_year) - _power(growths, self.per_year)


def _power(growth: Any, exponent: float) -> Any:
    """Keep the sign: a leveraged portfolio can be expected to lose more than everything."""
    return growth * (abs(growth) + (growth == 0)) ** (exponent - 1)
