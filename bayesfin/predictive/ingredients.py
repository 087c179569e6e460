"""Checking what a `Predictive` is made from, and taking private copies in the assets' order."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesfin.errors import InputError
from bayesfin.labels import listing, require_names
from bayesfin.predictive import checks
from bayesfin.predictive.conditional import ConditionalMoments
from bayesfin.predictive.factors import FactorForm

if TYPE_CHECKING:
    import xarray as xr

# Annual figures that no market keeps up. Bills have a higher Sharpe ratio but a low mean; a coin's
# best year has such a mean, but its mean times its Sharpe ratio stayed near 20 even in 2021.
_MOST_MEAN, _MOST_MEAN_TIMES_SHARPE = 3.0, 30.0
_STANDARD_ERRORS_OF_LUCK = 1.5


def asset_names(mean: Any) -> pd.Index:
    """Give the names that everything else is matched to."""
    try:
        names = pd.Series(mean).index
    except (TypeError, ValueError):
        raise InputError(
            "mean must be a Series, dict or vector with one number an asset."
        ) from None
    if names.empty:
        raise InputError("mean is empty; give a number for each asset.")
    return names.copy(deep=True)


def among(names: Any, assets: pd.Index, what: str) -> pd.Index:
    """Give one of the assets' names, or some, in the assets' order."""
    given = pd.Index(list(names) if pd.api.types.is_list_like(names) else [names])
    require_names(given, assets, what, complete=False)
    return assets[assets.isin(given)]


def own_draws(draws: pd.DataFrame, assets: pd.Index) -> pd.DataFrame:
    """Copy the draws, and number them."""
    table = checks.labelled_table(draws, "draws")
    require_names(table.columns, assets, "draws")
    rows = pd.RangeIndex(len(table), name="draw")
    return pd.DataFrame(table.reindex(columns=assets).to_numpy(), rows, assets, copy=True)


def own_paths(paths: "xr.DataArray", draws: pd.DataFrame | None, horizon: int) -> "xr.DataArray":
    """Give a read-only copy of the paths, by (draw, step, asset)."""
    if draws is None:
        raise InputError("paths need the draws that they compound to; give draws= as well.")
    sizes = {"draw": len(draws), "step": horizon, "asset": draws.shape[1]}
    if dict(getattr(paths, "sizes", {})) != sizes:
        raise InputError(f"paths must be an xarray.DataArray with the sizes {sizes}.")
    if "asset" not in paths.indexes:
        paths = paths.assign_coords(asset=draws.columns.to_numpy())
    elif not (names := paths.indexes["asset"]).equals(draws.columns):
        require_names(names, draws.columns, "paths")
        paths = paths.isel(asset=names.get_indexer(draws.columns))
    paths = paths.transpose(*sizes)
    checks.require_finite(paths.to_numpy(), draws.columns, "paths")
    return paths.copy(deep=False, data=checks.read_only(paths.to_numpy()))


def require_matching(
    assets: pd.Index,
    draws: pd.DataFrame | None,
    conditional: ConditionalMoments | None,
    factors: FactorForm | None,
) -> None:
    """Refuse posterior moments or factors that belong to other assets or other draws."""
    if conditional is not None and conditional.mean.shape[1] != len(assets):
        raise InputError(
            f"conditional has {conditional.mean.shape[1]} assets, and mean has {len(assets)}."
        )
    if factors is None:
        return
    if not factors.assets.equals(assets):
        raise InputError("factors must have the assets of mean, in the same order.")
    if draws is not None and (factors.outcomes is None or len(factors.outcomes) != len(draws)):
        raise InputError("factors must hold their outcome in each of the draws; leave one out.")


def require_decimals(mean: pd.Series, cov: pd.DataFrame, draws: pd.DataFrame | None) -> None:
    """Refuse a user's own figures where they can only be percent, prices or gross returns."""
    means, sd = mean.to_numpy(), np.sqrt(np.diag(cov))
    suspect = (np.abs(means) > 3) | (sd > 3) | ((means > 0.9) & (sd < means / 3))
    if draws is not None:
        # Normal scenarios for a volatile asset may pass -100%, but seldom.
        suspect |= (draws.to_numpy() < -1).mean(axis=0) > 0.05
    if suspect.any():
        first = suspect.argmax()
        raise InputError(
            f"The figures for {listing(mean.index[suspect])} look like percent, prices or "
            f"gross returns (mean {means[first]:.3g}, standard deviation {sd[first]:.3g}); "
            "give decimal returns, with 0.05 for 5%."
        )


def require_one_period(
    mean: pd.Series, cov: pd.DataFrame, per_year: float | None, draws: float
) -> None:
    """Refuse a user's own figures where most can only be a year's, given as a shorter period's."""
    if per_year is None or per_year <= 1:
        return
    means, sd = per_year * mean.to_numpy(), np.sqrt(per_year * np.diag(cov))
    earned = means - _STANDARD_ERRORS_OF_LUCK * sd * np.sqrt(per_year / draws)
    suspect = (earned > _MOST_MEAN) & (earned**2 > _MOST_MEAN_TIMES_SHARPE * sd)
    if suspect.mean() >= 0.5:
        first = suspect.argmax()
        raise InputError(
            f"The figures for {listing(mean.index[suspect])} look annual: with periods_per_year="
            f"{per_year:g}, the first has a mean of {means[first]:,.0%} a year at a volatility of "
            f"{sd[first]:,.0%}. For annual figures, leave periods_per_year out. If they are one "
            f"period's, leave it out too, and call replace(periods_per_year={per_year:g}) on the "
            "result."
        )
