"""The classical tests of a pricing model, to set beside its posterior."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bayesfin.display import Displayed, Summary
from bayesfin.errors import InputError
from bayesfin.labels import require_count, seeded
from bayesfin.models.pricing.sample import check_sample
from bayesfin.predictive import checks


@dataclass(frozen=True, repr=False)
class GRS(Displayed):
    """The F test that all alphas are zero.

    Attributes
    ----------
    statistic, p_value : float
    df : (int, int)
    """

    statistic: float
    p_value: float
    df: tuple[int, int]

    def _summary(self) -> Summary:
        facts = {f"F{self.df}": self.statistic, "p-value": self.p_value}
        return Summary("Gibbons-Ross-Shanken test that all alphas are zero", facts)


def grs(returns: Any, factors: Any, *, risk_free: Any = None, **reading: Any) -> GRS:
    """Test that all alphas are zero (Gibbons, Ross and Shanken 1989); exact for normal errors.

    Parameters
    ----------
    returns, factors, risk_free, **reading
        As in `apt`, with traded factors.

    Returns
    -------
    GRS

    Examples
    --------
    >>> factors = bf.datasets.factors()
    >>> bf.evaluation.grs(bf.datasets.industries(), factors["Mkt-RF"], risk_free=factors["RF"]).df
    (12, 806)
    """
    sample, _ = check_sample(
        returns, factors, traded=True, gaps=False, risk_free=risk_free, **reading
    )
    (dates, assets), X = sample.assets.shape, sample.design
    spare = dates - assets - sample.factors.shape[1]
    if spare < 1:
        raise InputError(
            f"grs needs at least {dates - spare + 1} dates for {assets} assets, and got {dates}; "
            "use fewer assets, or pricing_odds."
        )
    spread = np.sqrt(sample.residual_variances)
    residuals, alpha = sample.residuals / spread, sample.coefficients[0] / spread
    squares = residuals.T @ residuals
    if np.linalg.eigvalsh(squares)[0] < 1e-10 * dates:
        raise InputError(
            "A mix of the assets equals a mix of the factors, so there is no test; drop one asset."
        )
    wald = alpha @ np.linalg.solve(squares, alpha) / np.linalg.inv(X.T @ X)[0, 0]
    statistic = float(wald * spare / assets)
    return GRS(statistic, float(stats.f.sf(statistic, assets, spare)), (assets, spare))


def fama_macbeth(
    returns: Any, factors: Any, *, risk_free: Any = None, zero_beta: bool = True, **reading: Any
) -> pd.DataFrame:
    """Estimate premia by regressing each date's returns on full-sample betas (Fama, MacBeth 1973).

    Parameters
    ----------
    returns, factors, risk_free, **reading
        As in `apt`. The factors need not be traded.
    zero_beta : bool
        Whether the cross-sections have an intercept.

    Returns
    -------
    DataFrame
        By factor: the annual `premium` (a decimal, for a factor in the unit of the returns), its
        standard `error`, `t` and `p_value`; and `shanken_error`, which allows for the betas
        being estimated (Shanken 1992).

    Examples
    --------
    >>> factors, returns = bf.datasets.factors(), bf.datasets.size_portfolios()
    >>> list(bf.evaluation.fama_macbeth(returns, factors["HML"], risk_free=factors["RF"]).index)
    ['zero_beta', 'HML']
    """
    sample, _ = check_sample(
        returns, factors, traded=False, gaps=False, risk_free=risk_free, **reading
    )
    (dates, assets), own = sample.assets.shape, slice(int(zero_beta), None)
    names = ["zero_beta"] * bool(zero_beta) + list(sample.factors)
    exposures = np.column_stack([np.ones((assets, int(zero_beta))), sample.coefficients[1:].T])
    if assets <= len(names):
        raise InputError(
            f"Estimating {len(names)} premia needs more than {len(names)} assets, and got {assets}."
        )
    lengths = np.linalg.norm(exposures, axis=0)
    slopes, _, rank, _ = np.linalg.lstsq(exposures / lengths, sample.assets.to_numpy().T, 1e-8)
    if rank < len(names):
        raise InputError("The assets' betas are collinear; drop a factor, or add other assets.")
    slopes = slopes.T / lengths
    premium, variance = slopes.mean(axis=0), slopes.var(axis=0, ddof=1)
    V, of_factors = sample.factors.cov().to_numpy(), np.zeros(len(names))
    of_factors[own] = np.diag(V)
    inflation = 1 + premium[own] @ np.linalg.solve(V, premium[own])
    corrected = inflation * (variance - of_factors) + of_factors
    annual, t = 1 / sample.per_period(1.0, "fama_macbeth"), premium / np.sqrt(variance / dates)
    columns = {
        "premium": annual * premium,
        "error": annual * np.sqrt(variance / dates),
        "t": t,
        "p_value": 2 * stats.t.sf(np.abs(t), dates - 1),
        "shanken_error": annual * np.sqrt(corrected / dates),
    }
    return pd.DataFrame(columns, index=pd.Index(names, name="factor"))


def least_squares(
    returns: Any,
    factors: Any,
    *,
    risk_free: Any = None,
    prob: float = 0.9,
    resamples: int = 2000,
    random_seed: int | np.random.Generator | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """Give least-squares alphas (annual) and betas, with percentile intervals from resampled dates.

    Parameters
    ----------
    returns, factors, risk_free, **reading
        As in `apt`, with traded factors.
    prob : float
    resamples : int
    random_seed : int or Generator, optional

    Returns
    -------
    DataFrame
        By measure and asset, as in `performance`: `estimate`, `lower` and `upper`.

    Examples
    --------
    >>> factors, returns = bf.datasets.factors(), bf.datasets.industries()
    >>> table = bf.evaluation.least_squares(returns, factors["Mkt-RF"], risk_free=factors["RF"])
    >>> table.loc["beta", "estimate"].idxmin()
    'Utils'
    """
    prob, rng = checks.probability_level(prob, "prob"), seeded(random_seed)
    require_count(resamples, "resamples", least=100, most=100_000)
    sample, _ = check_sample(
        returns, factors, traded=True, gaps=False, risk_free=risk_free, **reading
    )
    X, Y = sample.design, sample.assets.to_numpy()
    found = [sample.coefficients]
    for _ in range(resamples):
        weighted = X.T * np.bincount(rng.integers(len(X), size=len(X)), minlength=len(X))
        found.append(np.linalg.lstsq(weighted @ X, weighted @ Y)[0])
    estimates = np.array(found)
    estimates[:, 0] /= sample.per_period(1.0, "least_squares")
    lower, upper = np.quantile(estimates[1:], [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    betas = [f"beta {factor}" for factor in sample.factors] if X.shape[1] > 2 else ["beta"]
    rows = pd.MultiIndex.from_product(
        [["alpha", *betas], sample.assets.columns], names=["measure", "asset"]
    )
    columns = {"estimate": estimates[0], "lower": lower, "upper": upper}
    return pd.DataFrame({key: values.ravel() for key, values in columns.items()}, index=rows)
