"""A picture of correlations over time."""

from collections.abc import Hashable, Sequence
from itertools import combinations, islice
from typing import Any

import xarray as xr
from matplotlib.axes import Axes

import bayesfin as bf
from bayesfin.errors import InputError
from bayesfin.plots import style
from bayesfin.plots.inputs import fitted
from bayesfin.plots.names import labels
from bayesfin.plots.style import BAND, COLOURS

_DEFAULT_PAIRS = 6
_LONGEST_LINE = 32


def correlations(
    idata: xr.DataTree,
    pairs: Sequence[tuple[Hashable, Hashable]] | None = None,
    *,
    prob: float = 0.9,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw correlations over time, with their credible bands.

    Parameters
    ----------
    idata : DataTree
        A fit of `dcc_garch`.
    pairs : list of pairs of names, optional
        8 at most. The default is the first 6.
    prob : float
        The mass of the bands.
    ax : Axes, optional
    **options
        For `bayesfin.correlations`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> returns = pd.concat([bf.datasets.sp500(), bf.datasets.nasdaq()], axis=1)[-500:]
    >>> ax = bf.plots.correlations(bf.fit(bf.models.dcc_garch(returns), random_seed=1))
    """
    title = f"Correlations with {style.share(prob)} bands"
    if pairs is None:
        assets = fitted(idata, options).assets
        pairs = list(islice(combinations(assets, 2), _DEFAULT_PAIRS))
        if (count := len(assets) * (len(assets) - 1) // 2) > len(pairs):
            title += f": the first {len(pairs)} of {count:,} pairs"
    if len(pairs) > len(COLOURS):
        raise InputError(f"A plot can tell {len(COLOURS)} pairs apart, and got {len(pairs)}.")
    table = bf.correlations(idata, pairs, prob=prob, **options)
    ax = style.axes(ax, title)
    x = style.timeline(ax, table.index)
    names = list(dict.fromkeys(name for pair in pairs for name in pair))
    spelled = dict(zip(names, labels(names), strict=True))
    for (one, other), colour in zip(pairs, COLOURS, strict=False):
        both = spelled[one], spelled[other]
        label = " " + (", " if sum(map(len, both)) <= _LONGEST_LINE else ",\n").join(both)
        mean, lower, upper = (table[one, other, key] for key in ("mean", "lower", "upper"))
        ax.plot(x, mean, color=colour, linewidth=0.8, label=label)
        ax.fill_between(x, lower, upper, color=colour, **BAND)
    ax.set_ylabel("correlation")
    style.legend(ax, beside=True)
    return ax
