"""Classical estimates of means and covariances, to set beside the Bayesian ones.

Each gives a normal `Predictive` for one period that treats its estimates as the truth, from the
date on which the last asset starts. Gaps after that are filled by expectation-maximisation.
"""

from typing import Any, Unpack

import numpy as np
import pandas as pd
from scipy import linalg

from bayesfin.data.completing import Completed, completed
from bayesfin.data.returns import Returns, ReturnsOptions, check_returns
from bayesfin.data.tables import as_table, require_dates, require_variation
from bayesfin.errors import InputError, report
from bayesfin.labels import listing, require_count, when
from bayesfin.predictive import FactorForm, Predictive

__all__ = ["james_stein", "ledoit_wolf", "pca", "sample_moments"]


def sample_moments(returns: Any, **reading: Unpack[ReturnsOptions]) -> Predictive:
    """Give the sample means and the sample covariance.

    Parameters
    ----------
    returns : DataFrame, Series or array
        Dates by assets; more dates than assets, or the covariance would be singular.
    **reading
        `kind`, `unit`, `periods_per_year` and `risk_free`; see docs/conventions.md.

    Examples
    --------
    >>> bf.baselines.sample_moments(bf.datasets.industries()).periods_per_year
    12.0
    """
    checked, Y = _simple_returns(returns, {}, reading)
    dates, assets = Y.values.shape
    require_dates(dates, assets + 1, f"sample_moments of {assets} assets")
    return _predictive(checked, Y.mean, Y.cov(ddof=1))


def james_stein(returns: Any, **reading: Unpack[ReturnsOptions]) -> Predictive:
    """Shrink the sample means to that of the minimum-variance portfolio; keep the covariance.

    The weight on that common value is min(1, (N - 3) (T - 1) / ((T - N + 3) T d)), where d is the
    squared Mahalanobis distance of the means from it, in the sample covariance.

    Parameters
    ----------
    returns : DataFrame or array
        At least 4 assets, and more dates than assets.
    **reading
        As in `sample_moments`.

    Examples
    --------
    >>> returns = bf.datasets.industries()
    >>> bool(bf.baselines.james_stein(returns).mean.std() < returns.mean().std())
    True
    """
    checked, Y = _simple_returns(returns, {}, reading)
    dates, assets = Y.values.shape
    if assets < 4:
        raise InputError(f"james_stein needs at least 4 assets, and got {assets}.")
    require_dates(dates, assets + 1, f"james_stein of {assets} assets")
    means, cov = Y.mean, Y.cov(ddof=1)
    inverse = linalg.pinvh(cov)
    gaps = means - np.sum(inverse @ means) / inverse.sum()
    by_chance = (assets - 3) * (dates - 1) / ((dates - assets + 3) * dates)
    return _predictive(
        checked, means - gaps * by_chance / max(gaps @ inverse @ gaps, by_chance), cov
    )


def ledoit_wolf(returns: Any, market: Any = None, **reading: Unpack[ReturnsOptions]) -> Predictive:
    """Shrink the covariance to that of a single-factor model (Ledoit and Wolf 2003).

    The means are the sample's, and moments have the divisor T, as in the paper. It works with more
    assets than dates.

    Parameters
    ----------
    returns : DataFrame or array
    market : Series, optional
        The factor, in the unit and kind of `returns`. The default is the assets' average return.
    **reading
        As in `sample_moments`.

    Examples
    --------
    >>> bf.baselines.ledoit_wolf(bf.datasets.industries()[-10:]).cov.shape
    (12, 12)
    """
    others = {} if market is None else {"market": as_table(market, "market", most_columns=1)}
    checked, Y = _simple_returns(returns, others, reading)
    require_dates(dates := len(Y.values), 3, "ledoit_wolf")
    E = Y.values - Y.mean
    f = E.mean(axis=1)
    if others:
        factor = checked.others["market"][Y.rows]
        checked.convention.require_returns(factor, "market")
        require_variation(factor, "market")
        f = checked.convention.to_simple(factor.to_numpy()[:, 0])
    f = f - f.mean()
    sample, variance = Y.cov(ddof=0), f @ f / dates
    beta = f @ E / (dates * variance)
    target = variance * np.outer(beta, beta)
    np.fill_diagonal(target, np.diag(sample))

    # The noise in each entry of the sample, less what the target shares; the diagonals are equal.
    noise = (E**2).T @ E**2 / dates - sample**2
    scaled = E * f[:, None]
    one_side = (E * scaled).T @ E / dates * beta
    shared = one_side + one_side.T - np.outer(beta, beta) * (scaled.T @ scaled) / dates
    unshared = noise - (shared - target * sample)
    np.fill_diagonal(unshared, 0)
    distance = np.sum((target - sample) ** 2)
    weight = np.clip(unshared.sum() / (dates * distance), 0, 1) if distance else 0
    return _predictive(checked, Y.mean, sample + weight * (target - sample))


def pca(returns: Any, n_factors: int, **reading: Unpack[ReturnsOptions]) -> Predictive:
    """Keep the leading principal components of the sample covariance, and each asset's variance.

    The result's `factors` holds the loadings on components of unit variance. It works with more
    assets than dates.

    Parameters
    ----------
    returns : DataFrame or array
    n_factors : int
        Fewer than the assets.
    **reading
        As in `sample_moments`.

    Examples
    --------
    >>> bf.baselines.pca(bf.datasets.industries(), 3).factors.loadings.shape
    (12, 3)
    """
    checked, Y = _simple_returns(returns, {}, reading)
    dates, count = Y.values.shape
    require_count(n_factors, "n_factors", most=count - 1)
    require_dates(dates, n_factors + 2, f"pca with n_factors={n_factors}")
    if Y.hidden is None:
        _, values, axes = np.linalg.svd((Y.values - Y.mean) / (dates - 1) ** 0.5, False)
    else:
        variances, vectors = np.linalg.eigh(Y.cov(ddof=1))
        values, axes = np.sqrt(np.maximum(variances[::-1], 0)), vectors.T[::-1]
    B, left = np.split(axes.T * values * np.where(axes.sum(axis=1) < 0, -1, 1), [n_factors], axis=1)
    assets, names = checked.table.columns, [f"factor {k + 1}" for k in range(n_factors)]
    form = FactorForm.known(
        pd.Series(Y.mean, assets),
        pd.DataFrame(B, assets, names),
        pd.DataFrame(np.eye(n_factors), names, names),
        pd.Series(np.linalg.norm(left, axis=1), assets),
    )
    return _predictive(checked, Y.mean, np.asarray(form.pooled)).replace(factors=form)


def _simple_returns(
    returns: Any, others: dict[str, pd.DataFrame], reading: ReturnsOptions
) -> tuple[Returns, Completed]:
    checked = check_returns(returns, others=others, **reading)
    values = checked.convention.to_simple(checked.table.to_numpy())
    for other in checked.others.values():
        values = np.where(other.isna(), np.nan, values)
    sample = completed(values)
    if not sample.rows.any():
        _refuse_late_start(checked.table)
    if not sample.rows.all() and (unused := checked.table.notna().any(axis=1) & ~sample.rows).any():
        report(
            f"Left out {unused.sum()} of {len(unused)} dates for a missing value, the first on "
            f"{when(unused.idxmax())}."
        )
    return checked, sample


def _refuse_late_start(table: pd.DataFrame) -> None:
    """Name an asset that starts only after another has ended."""
    starts, ends = (
        table.apply(x) for x in (pd.Series.first_valid_index, pd.Series.last_valid_index)
    )
    if starts.max() > ends.min():
        raise InputError(
            f"{listing([starts.idxmax()])} starts on {when(starts.max())}, after "
            f"{listing([ends.idxmin()])} ends on {when(ends.min())}, so the assets have no date in "
            "common; drop one."
        )


def _predictive(checked: Returns, mean: np.ndarray, cov: np.ndarray) -> Predictive:
    assets, as_of = checked.table.columns, checked.trading.as_of
    return Predictive(
        mean=pd.Series(mean, assets),
        cov=pd.DataFrame(cov, assets, assets),
        draws=None,
        periods_per_year=checked.convention.periods_per_year,
        as_of=pd.Timestamp(as_of) if as_of else None,
        excess=checked.convention.excess,
        ended=checked.trading.ended,
    ).report_ended()
