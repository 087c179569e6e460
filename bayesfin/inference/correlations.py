"""What a fit says about each past date's correlations."""

from collections.abc import Hashable, Sequence
from itertools import combinations
from typing import Unpack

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
        By default every pair, in the order of the assets.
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
    names = pd.MultiIndex.from_tuples(list(map(tuple, pairs))).unique()
    flat = pd.Index([name for pair in names for name in pair])
    require_names(flat.unique(), fit.assets, "pairs", complete=False)
    fit = fit.thinned(affordable_draws(len(fit.returns) * len(names)))
    limits.require_memory(
        _COPIES * fit.size * len(fit.returns) * len(names),
        f"Following {len(names):,} correlations",
        "choose some with pairs=",
    )
    draws = compute(fit, fit.assets.get_indexer(flat).reshape(-1, 2))
    return summarise(draws, prob, fit.returns.index, names)
