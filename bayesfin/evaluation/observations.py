"""Whether fits are of the same returns, and the dates that all of them explain."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesfin.errors import ConvergenceError, InputError
from bayesfin.evaluation.sources import Source
from bayesfin.labels import listing, require_names, seeded, when


def on_common_dates(fits: Mapping[Hashable, xr.DataTree]) -> dict[Hashable, xr.DataTree]:
    """Give fits of the same returns a log-likelihood on the same dates, for `arviz.compare`.

    ArviZ checks only that the counts of dates agree. Lags and gaps in a regressor make them differ.

    Parameters
    ----------
    fits : dict of DataTree
        With or without a log-likelihood.

    Returns
    -------
    dict of DataTree
        Copies.

    Examples
    --------
    >>> market = bf.datasets.factors()["Mkt-RF"]
    >>> models = {"mean": bf.models.mean_covariance(market), "AR": bf.models.predictive_var(market)}
    >>> fits = {name: bf.fit(model, method="exact") for name, model in models.items()}
    >>> [fit.log_likelihood.sizes["date"] for fit in bf.evaluation.on_common_dates(fits).values()]
    [818, 818]
    """
    sources = sources_of(fits, None)
    dates, copies = common_dates(sources), {}
    for name, source in sources.items():
        with naming(name):
            own = source.own_densities(seeded(0))[0][:, source.dates.get_indexer(dates)]
        copies[name] = source.idata.copy()
        copies[name]["log_likelihood"] = source.by_draw({source.response: own}, dates)
    return copies


@contextmanager
def naming(name: Hashable) -> Iterator[None]:
    """Say which fit an error is about."""
    try:
        yield
    except (InputError, ConvergenceError) as error:
        raise type(error)(f"{listing([name])}: {error}") from None


def sources_of(fits: Any, models: Any) -> dict[Hashable, Source]:
    """Check a dict of fits, and one of the models or factories behind some of them."""
    if not isinstance(fits, Mapping) or not fits:
        raise InputError("Pass a dict from a name to each fit.")
    models = {} if models is None else models
    if not isinstance(models, Mapping):
        raise InputError("models must be a dict from a fit's name to its factory or its model.")
    require_names(pd.Index(list(models)), pd.Index(list(fits)), "models", complete=False)
    sources = {}
    for name, idata in fits.items():
        with naming(name):
            sources[name] = Source(idata, models.get(name))
    return sources


def common_dates(sources: Mapping[Hashable, Source]) -> pd.Index:
    """Give the dates that all fits explain, or refuse fits of different observations."""
    for (name, ours), (other, theirs) in permutations(sources.items(), 2):
        if fault := _difference(ours, theirs, listing([other])):
            raise InputError(
                f"{listing([name, other])} were fitted to different observations: {fault}. Give "
                "both the same returns and risk_free=; their unit and kind may differ."
            )
    return reduce(lambda a, b: a[a.isin(b)], (source.dates for source in sources.values()))


def _difference(ours: Source, theirs: Source, them: str) -> str | None:
    assets, others = ours.fit.assets, theirs.fit.assets
    if len(assets) + len(others) > 2 and len(lacking := assets[~assets.isin(others)]):
        return f"{them} lacks {listing(lacking)}"
    if len(lacking := ours.dates[~ours.dates.isin(theirs.offered_dates)]):
        return f"{them} lacks {len(lacking)} of the dates, first {when(lacking[0])}"
    if len(assets) != len(others):
        return None  # the other order names what is lacking
    dates = ours.dates[ours.dates.isin(theirs.dates)]
    if dates.empty:
        return "they explain no date in common"
    a = ours.fit.convention.to_simple(ours.fit.returns.loc[dates].to_numpy())
    b = theirs.fit.returns.loc[dates, assets if len(assets) > 1 else others]
    b = theirs.fit.convention.to_simple(b.to_numpy())
    differs = ~np.isclose(a, b, 1e-9, 1e-14, equal_nan=True).all(axis=1)
    return f"the returns differ on {when(dates[differs][0])}" if differs.any() else None
