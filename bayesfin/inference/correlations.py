"""What a fit says about each past date's correlations."""

from collections.abc import Hashable, Sequence
from itertools import combinations
from typing import Unpack

import numpy as np
import pandas as pd
import xarray as xr

from bayesfin import limits
from bayesfin.errors import InputError
from bayesfin.inference.states import StateOptions, affordable_draws, summarise, with_states
from bayesfin.labels import require_names

_COPIES = 3


def correlations(
    idata: xr.DataTree,
    pairs: Sequence[tuple[Hashable, Hashable]] | None = None,
    *,
    prob: float = 0.9,
    **options: Unpack[StateOptions],
) -> pd.DataFrame:
    """Give each date's correlations, given the dates before it, with credible intervals.

    Parameters
    ----------
    idata : DataTree
        A fit of `dcc_garch`.
    pairs : list of pairs of names, optional
        By default every pair. The result has them in the order of the assets.
    prob, **options
        As in `volatility`.

    Returns
    -------
    DataFrame
        Dates by the two assets, then `mean`, `lower` and `upper`. It is NaN before both have begun.

    Examples
    --------
    >>> returns = pd.concat([bf.datasets.sp500(), bf.datasets.nasdaq()], axis=1)[-500:]
    >>> idata = bf.fit(bf.models.dcc_garch(returns), random_seed=1)
    >>> list(bf.correlations(idata)["SP500", "NASDAQ"])
    ['mean', 'lower', 'upper']
    """
    fit, compute, _ = with_states(idata, "correlations", prob, **options)
    pairs = list(combinations(fit.assets, 2)) if pairs is None else pairs
    if not pairs or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        example = [tuple(fit.assets[:2].tolist())]
        raise InputError(f"pairs must be a list of pairs of names, such as {example}.")
    flat = pd.Index([name for pair in pairs for name in pair])
    require_names(flat.unique(), fit.assets, "pairs", complete=False)
    places = np.unique(fit.assets.get_indexer(flat).reshape(-1, 2), axis=0)
    fit = fit.thinned(affordable_draws(len(fit.returns) * len(places)))
    limits.require_memory(
        _COPIES * fit.size * len(fit.returns) * len(places),
        f"Following {len(places):,} correlations",
        "choose some with pairs=",
    )
    table = summarise(compute(fit, places), prob, fit.returns.index, pd.RangeIndex(len(places)))
    # With codes in order, pandas finds a pair without a warning.
    pair, column = table.columns.codes
    levels = [fit.assets, fit.assets, table.columns.levels[1]]
    return table.set_axis(pd.MultiIndex(levels, [*places[pair].T, column]), axis=1)
