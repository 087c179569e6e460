"""Checks on the numbers and tables that make up, or are put to, a predictive distribution."""

from numbers import Real

import numpy as np
import pandas as pd

from bayesfin.errors import InputError
from bayesfin.labels import by_name, listing, require_names, require_unique

# Room for a correlation matrix that was stored in single precision.
_ROUNDING = 1e-6
_MOST_LEVERAGE = 50


def number(value: object, what: str, *, least: float = -np.inf, above: float = -np.inf) -> float:
    """Give a finite float that is at least `least` and more than `above`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not np.isfinite(float(value)):
        raise InputError(f"{what} must be a finite number, not {value!r}.")
    result = float(value)
    if result < least:
        raise InputError(f"{what} must be at least {least:g}, not {result:g}.")
    if result <= above:
        raise InputError(f"{what} must be more than {above:g}, not {result:g}.")
    return result


def annual_decimal(value: object, what: str, most: float) -> float:
    """Give an annual rate, refusing one so large that it must be in percent."""
    rate = number(value, what)
    if abs(rate) >= most:
        raise InputError(
            f"{what} is {rate:g}, which is {rate:.0%} a year. It takes annual decimals: "
            f"write {rate:g}% as {rate / 100:g}."
        )
    return rate


def probability_level(level: object, what: str = "level") -> float:
    """Give the level of a risk measure or an interval."""
    value = number(level, what)
    if not 0.5 <= value < 1:
        raise InputError(f"{what} must be at least 0.5 and below 1, like 0.99, not {value:g}.")
    return value


def finite_by_name(
    values: object, names: pd.Index, what: str, fill: float | None = None
) -> np.ndarray:
    """Match values to `names`, refusing infinities."""
    vector = by_name(values, names, what, fill)
    require_finite(vector, names, what)
    return vector


def holdings(weights: object, assets: pd.Index, what: str = "weights") -> np.ndarray:
    """Match holdings to assets. A single asset is held in full unless `weights` says otherwise."""
    if len(assets) > 1 and (weights is None or isinstance(weights, Real)):
        raise InputError(f"{what} must be a Series or dict with each of {listing(assets)}.")
    return finite_by_name(1.0 if weights is None else weights, assets, what)


def are_money(weights: np.ndarray | pd.Series) -> bool:
    """Tell whether holdings are too large to be fractions of wealth, which sets how they print."""
    return bool(np.abs(weights).sum() > _MOST_LEVERAGE)


def require_finite(values: np.ndarray, assets: pd.Index, what: str) -> None:
    """Refuse NaN and infinity in an array whose last axis is the assets."""
    finite = np.isfinite(values)
    if not finite.all():
        bad = ~finite.reshape(-1, len(assets)).all(axis=0)
        raise InputError(f"{what} is NaN or infinite for {listing(assets[bad])}; give numbers.")


def labelled_table(values: object, what: str) -> pd.DataFrame:
    """Give a float DataFrame with unique columns and finite values."""
    try:
        table = pd.DataFrame(values).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a table of numbers: {error}.") from None
    if table.empty:
        raise InputError(f"{what} is empty; give a column for each asset.")
    require_unique(table.columns, what)
    require_finite(table.to_numpy(), table.columns, what)
    return table


def covariance_by_name(cov: object, assets: pd.Index, what: str = "cov") -> np.ndarray:
    """Put a covariance matrix in the order of `assets`, refusing one that is no covariance."""
    if not isinstance(cov, pd.DataFrame | dict) and len(assets) == 1 and np.size(cov) == 1:  # type: ignore[arg-type]
        cov = pd.DataFrame(np.reshape(cov, (1, 1)), index=assets, columns=assets)  # type: ignore[call-overload]
    table = labelled_table(cov, what)
    if not isinstance(cov, pd.DataFrame | dict) and not assets.equals(pd.RangeIndex(len(assets))):
        raise InputError(f"{what} must be a DataFrame with rows and columns {listing(assets)}.")
    require_names(table.columns, assets, f"The header of {what}")
    require_names(table.index, assets, f"The index of {what}")
    matrix = np.array(table.reindex(index=assets, columns=assets), order="C")
    variances = np.diag(matrix)
    if (variances < 0).any():
        raise InputError(f"{what} has a negative variance for {listing(assets[variances < 0])}.")
    sd = np.sqrt(np.where(variances > 0, variances, variances.max() or 1.0))
    correlation = matrix / np.outer(sd, sd)
    gap = np.abs(correlation - correlation.T)
    if gap.max() > _ROUNDING:
        pair = assets[list(np.unravel_index(gap.argmax(), gap.shape))]
        raise InputError(f"{what} is not symmetric: its two entries for {listing(pair)} differ.")
    try:
        np.linalg.cholesky(correlation + _ROUNDING * np.eye(len(assets)))
    except np.linalg.LinAlgError:
        loadings = np.abs(np.linalg.eigh(correlation).eigenvectors[:, 0])
        raise InputError(
            f"{what} is not positive semidefinite: a mix of "
            f"{listing(assets[loadings > loadings.max() / 2])} has a negative variance. "
            "Check their correlations, or estimate them all on the same dates."
        ) from None
    return (matrix + matrix.T) / 2


def read_only(values: object) -> np.ndarray:
    """Give a private copy that cannot be written to."""
    array = np.array(values, dtype=float, order="C")
    array.flags.writeable = False
    return array
