"""A variational fit of the statistical model: a bound on its evidence, and a rough estimate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayesfin.kernels.factor import Runs, split_runs
from bayesfin.kernels.factor_sweeps import NOISE_SHARE
from bayesfin.models.factor_risk.common import LOG_TWO_PI, MOST_FACTORS

# The loadings of standardised returns are N(0, C), with C ~ IW(K + 2, WIDTH I).
WIDTH = 0.1
# Small problems can afford the many steps that a weak factor takes.
_LEAST_STEPS, _MOST_STEPS, _WORK = 300, 3000, 1e8
_TOLERANCE = 1e-3


def loadings_df(factors: int) -> float:
    """Give the degrees of freedom of C, at which its mean is `WIDTH`."""
    return factors + 2.0


def loadings_normaliser(assets: int, factors: int) -> float:
    """Give the log density of the standardised loadings at zero."""
    df = loadings_df(factors)
    gammas = [special.multigammaln(x / 2, factors) for x in (df + assets, df)]
    return gammas[0] - gammas[1] - assets * factors / 2 * np.log(np.pi * WIDTH)


@dataclass(frozen=True)
class Panel:
    """Standardised returns, with dates of the same gaps side by side and complete dates first.

    With `prior_date`, a first row has each asset earn its average, which is a proper prior for
    means that are otherwise flat. Many complete dates are rotated into one row
    for each asset and one more: `ones` is what became of a column of ones, and `dates` counts each
    run's dates from before.
    """

    filled: np.ndarray
    runs: Runs
    ones: np.ndarray
    dates: np.ndarray
    sd: np.ndarray

    @classmethod
    def of(cls, Y: np.ndarray, centre: np.ndarray, sd: np.ndarray, *, prior_date: bool) -> "Panel":
        """Arrange returns, in which NaN is a gap."""
        rows = np.vstack([np.zeros((int(prior_date), len(sd))), (Y - centre) / sd])
        rows = np.ascontiguousarray(rows[np.lexsort(np.packbits(np.isnan(rows), axis=1).T)])
        filled, runs = split_runs(rows, np.zeros(len(rows)))
        rows, dates = np.column_stack([np.ones(len(rows)), filled]), np.diff(runs.edges)
        # The dates that go must outnumber the factors, for their share to be a Wishart draw.
        spare = dates[0] - rows.shape[1]
        if spare > min(len(sd), MOST_FACTORS) and not runs.missing[0].any():
            rows = np.vstack([np.linalg.qr(rows[: dates[0]], mode="r"), rows[dates[0] :]])
            runs = runs._replace(edges=np.maximum(runs.edges - spare, 0))
        return cls(rows[:, 1:].copy(), runs, rows[:, 0].copy(), dates, sd)

    @cached_property
    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        """Each asset's number of dates, and its sum of squares."""
        return self.dates @ (1.0 - self.runs.missing), np.sum(self.filled**2, axis=0)

    @cached_property
    def components(self) -> np.ndarray:
        """Principal components' scores, with each asset in units of what the others leave of it.

        Plain components would make a factor of an asset that goes its own way.
        """
        dates, assets = self.dates.sum(), len(self.sd)
        _, values, axes = np.linalg.svd(self.filled, full_matrices=False)
        variances = values**2 / dates
        precision = 1 - variances / (variances + assets / dates) @ axes**2
        return np.linalg.svd(self.filled * precision**0.5, full_matrices=False).U * dates**0.5


@dataclass(frozen=True)
class Estimate:
    """The evidence in the returns' own unit; the rest is for standardised returns.

    `root` has the cross-products of their covariance, with the gaps filled in.
    """

    log_evidence: float
    coefficients: np.ndarray
    variance: np.ndarray
    root: np.ndarray


def estimate(panel: Panel, factors: int) -> Estimate:
    """Climb the bound, taking factors, coefficients, variances and C as independent."""
    Y, edges, present = panel.filled, panel.runs.edges, 1.0 - panel.runs.missing
    (counts, sums), lengths, ones = panel.totals, np.diff(edges), panel.ones
    dates, assets = panel.dates.sum(), len(sums)
    df, unit, size = loadings_df(factors), np.eye(factors), factors + 1
    F, spread = panel.components[:, :factors], np.tile(unit / assets, (len(lengths), 1, 1))
    variance, precision, bound = np.full(assets, NOISE_SHARE), unit / WIDTH, -np.inf
    for _ in range(int(np.clip(_WORK / Y.size, _LEAST_STEPS, _MOST_STEPS))):
        # Centring and rescaling the factors raises the bound, and saves most of the steps.
        F = F - np.outer(ones, ones @ F / dates)
        scatter = F.T @ F + np.tensordot(panel.dates, spread, 1) + WIDTH * precision
        mixing = np.linalg.cholesky(np.linalg.inv(scatter / (dates + df)))
        F, spread, precision = F @ mixing, mixing.T @ spread @ mixing, mixing.T @ precision @ mixing

        X = np.column_stack([ones, F])
        by_run = np.add.reduceat(X[:, :, None] * X[:, None, :], edges[:-1])
        by_run[:, 1:, 1:] += panel.dates[:, None, None] * spread
        grams, crossed = np.tensordot(present.T, by_run, 1), Y.T @ X
        doubt = np.linalg.inv(grams / variance[:, None, None] + np.pad(precision, (1, 0)))
        coefficients = (doubt @ crossed[..., None])[..., 0] / variance[:, None]
        second = doubt + coefficients[:, :, None] * coefficients[:, None, :]
        squares = sums - 2 * np.sum(coefficients * crossed, 1) + np.sum(grams * second, (1, 2))
        variance, products = squares / counts, WIDTH * unit + second[:, 1:, 1:].sum(axis=0)
        precision = (df + assets) * np.linalg.inv(products)

        of_factors = panel.dates @ np.linalg.slogdet(spread)[1] - np.trace(
            by_run.sum(axis=0)[1:, 1:]
        )
        of_coefficients = np.linalg.slogdet(doubt)[1].sum() + assets * size * (1 + LOG_TWO_PI)
        of_coefficients -= (df + assets) * np.linalg.slogdet(products / WIDTH)[1]
        last, bound = bound, (of_factors + dates * factors + of_coefficients) / 2
        bound += loadings_normaliser(assets, factors) + _of_variances(counts, squares)
        if abs(bound - last) < _TOLERANCE:
            break

        by_run = np.tensordot(present / variance, second, 1)
        spread = np.linalg.inv(unit + by_run[:, 1:, 1:])
        pull = Y @ (coefficients[:, 1:] / variance[:, None])
        pull -= by_run[:, 1:, 0].repeat(lengths, axis=0) * ones[:, None]
        F = (spread.repeat(lengths, axis=0) @ pull[..., None])[..., 0]
    completed = np.where(panel.runs.missing.repeat(lengths, axis=0), X @ coefficients.T, Y)
    root = (completed - np.outer(ones, ones @ completed / dates)) / dates**0.5
    log_evidence = float(bound - (counts - 1) @ np.log(panel.sd))
    return Estimate(log_evidence, coefficients, variance, root)


def _of_variances(counts: np.ndarray, squares: np.ndarray) -> float:
    """Give the likelihood's share of the bound, under inverse-gamma laws for the variances."""
    shape, scale = counts / 2, squares / 2
    entropy = shape + np.log(scale) + special.gammaln(shape) - (1 + shape) * special.psi(shape)
    likelihood = -shape * (LOG_TWO_PI + np.log(scale) - special.psi(shape) + 1)
    prior = -np.log(NOISE_SHARE) - scale / (shape - 1) / NOISE_SHARE
    return float(np.sum(entropy + likelihood + prior))
