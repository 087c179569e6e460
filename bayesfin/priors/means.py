"""The default prior of expected returns: a line in market risk, and alphas that stay near it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, special

from bayesfin.data.returns import Convention
from bayesfin.priors.covariances import market_weights

# Sharpe ratios are annual.
_SHARPE, _SHARPE_SD = 0.4, 0.3
# Among assets of one kind the line is flatter than the CAPM's by this much (Black 1972).
_FLATTER, _FLATTER_SD = 0.2, 0.2
# The Sharpe ratio that all alphas together allow is lognormal (MacKinlay 1995).
_ALPHAS_SHARPE, _ITS_LOG_SD = 0.5, 0.6
_SCORES = np.linspace(-2.5, 2.5, 6)
_MOST_ASSETS_APART = 10
_CALM = 0.4  # of the upper quartile of the volatilities, as bonds and bills are beside stocks
_YEARS_IF_UNKNOWN = 10
_CONFLICT = 3.0  # standard deviations


@dataclass(frozen=True)
class Normal:
    """A normal law of the assets' means, or normal evidence on them."""

    mean: np.ndarray
    cov: np.ndarray

    @classmethod
    def of_averages(cls, Y: np.ndarray, weights: np.ndarray, cov: np.ndarray) -> Self:
        """Give each asset's average, and its error if a date has the covariance `cov`."""
        present = ~np.isnan(Y)
        shared = (present.T * weights) @ present if not present.all() else weights.sum()
        dates = weights @ present
        return cls(weights @ np.nan_to_num(Y) / dates, cov * shared / np.outer(dates, dates))

    def update(self, seen: Self) -> Self:
        """Give the posterior after the evidence `seen`."""
        gain = np.linalg.solve(self.cov + seen.cov, self.cov).T
        cov = gain @ seen.cov
        return type(self)(self.mean + gain @ (seen.mean - self.mean), (cov + cov.T) / 2)

    def scaled(self, factor: float) -> Self:
        """Give the law of `factor` times the means."""
        return type(self)(factor * self.mean, factor**2 * self.cov)

    def log_density(self, value: np.ndarray) -> float:
        """Give the log density."""
        root = np.linalg.cholesky(self.cov)
        white = linalg.solve_triangular(root, value - self.mean, lower=True, check_finite=False)
        return -(white @ white + len(root) * np.log(2 * np.pi)) / 2 - np.log(np.diag(root)).sum()


def periods_in_a_year(convention: Convention, dates: int) -> float:
    """Give the frequency. Where it is unknown, priors in years take the sample as a decade."""
    return convention.periods_per_year or dates / _YEARS_IF_UNKNOWN


def sharpe_worth(convention: Convention, dates: int) -> float:
    """Give the number of dates that the prior on a Sharpe ratio is worth."""
    return periods_in_a_year(convention, dates) / _SHARPE_SD**2


def market_line(cov: np.ndarray, seen: Normal, dates: int, convention: Convention) -> Normal:
    """Give the prior of mu = rate + beta premium + alpha, in the unit and kind of the data.

    `seen` sets the size of the alphas, and widens the prior wherever it plainly conflicts.
    """
    per_year, sd = periods_in_a_year(convention, dates), np.sqrt(np.diag(cov))
    held, calm = market_weights(sd), sd < _CALM * np.quantile(sd, 0.75)
    market_sd = np.sqrt(held @ cov @ held)
    exposure = cov @ held / market_sd
    mean = _SHARPE / per_year**0.5 * exposure
    if convention.kind == "log":
        mean -= sd**2 / (2 * convention.scale)
    # How far each asset is of the market's kind, from 0 for a bond among stocks to 1.
    shares = (exposure / sd) ** 2
    kinship = np.minimum(shares / np.median(shares[~calm]), 1)
    # A flatter line turns about the market, and leaves its mean as it is.
    turn = (exposure - market_sd) * (kinship if convention.excess else 1) * ~calm
    turn -= exposure * (held @ turn) / market_sd
    mean -= _FLATTER / per_year**0.5 * turn
    gaps, along = seen.mean - mean, np.outer(exposure, exposure)
    gap, line = (
        held @ gaps,
        (_SHARPE_SD**2 * along + _FLATTER_SD**2 * np.outer(turn, turn)) / per_year,
    )
    if not convention.excess:
        # With no rate, only the data can say what the market earns. Bonds and bills get means of
        # their own, which neither move the others nor follow them.
        mean += np.where(calm, gaps, np.average(gaps, weights=held * ~calm))
        line += along + np.diag(calm * sd**2)
    elif convention.periods_per_year is None:  # a Sharpe ratio has no meaning without it
        mean, line = mean + gap * exposure / market_sd, line + along
    elif gap**2 > _CONFLICT**2 * held @ (line + seen.cov) @ held:
        line += along * (gap / market_sd) ** 2

    alphas = _Alphas(cov - along, (1 - kinship) ** 2, int(np.sum(~calm)), per_year)
    line += np.diag(_conflicts(seen.mean - mean, line + alphas.cov(_ALPHAS_SHARPE) + seen.cov))
    sharpes = _ALPHAS_SHARPE * np.exp(_ITS_LOG_SD * _SCORES)
    fits = [Normal(mean, line + alphas.cov(x) + seen.cov).log_density(seen.mean) for x in sharpes]
    chances = special.softmax(fits - _SCORES**2 / 2)
    return Normal(mean, line + alphas.cov(np.sqrt(chances @ sharpes**2)))


@dataclass(frozen=True)
class _Alphas:
    """Alphas covary as the residuals from the market do, so near copies earn nearly the same."""

    residual: np.ndarray
    apart: np.ndarray
    risky_assets: int
    per_year: float

    def cov(self, sharpe: float) -> np.ndarray:
        """Give their covariance, if together they allow about this Sharpe ratio.

        An asset that hardly moves with the market, such as a bond or gold among stocks, has a
        premium of its own, and its Sharpe ratio is as much in doubt as the market's.
        """
        apart = self.apart / max(1, self.apart.sum() / _MOST_ASSETS_APART)
        each = sharpe**2 / self.risky_assets
        ratios = np.sqrt(each + apart * max(_SHARPE_SD**2 - each, 0))
        return self.residual * np.outer(ratios, ratios) / self.per_year


def _conflicts(gaps: np.ndarray, cov: np.ndarray) -> np.ndarray:
    """Give the squared gaps that the prior can't explain, each alone or given the others."""
    precision, limit = np.linalg.inv(cov), 2 * np.log(len(gaps)) + _CONFLICT**2 - 2
    given_others = precision @ gaps / np.diag(precision)
    alone = gaps**2 * (gaps**2 > limit * np.diag(cov))
    return np.maximum(alone, given_others**2 * (given_others**2 * np.diag(precision) > limit))
