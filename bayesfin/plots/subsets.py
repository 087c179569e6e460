"""Pictures of which regressors belong in a model."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

import bayesfin as bf
from bayesfin.plots import style
from bayesfin.plots.inputs import fitted
from bayesfin.plots.style import MAIN, QUIET, SECOND


def inclusion(idata: xr.DataTree, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw each regressor's probability of being in the model, beside its prior; the 40 likeliest.

    Parameters
    ----------
    idata : DataTree
        A fit of `bma`.
    ax : Axes, optional
    **options
        `model` and `name`, as in `forecast`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> model = bf.models.bma(bf.datasets.industries()["Enrgy"], bf.datasets.factors())
    >>> ax = bf.plots.inclusion(bf.fit(model, draws=100))
    """
    chances, fit = bf.inclusion(idata, **options), fitted(idata, options)
    names, cut = style.largest(chances, style.MOST_ROWS)
    shown = chances[names].sort_values(ascending=False, kind="stable")
    title = "Probability of inclusion" + cut
    ax = style.axes(ax, title, percent="x", height=style.height_for(len(shown)))
    rows = style.rows(ax, shown.index)
    ax.barh(rows, shown, color=MAIN, height=0.6, label="posterior")
    if not fit.edited:
        pooled, prior = fit.options["pooled"], np.array(fit.options["chances"])
        prior = np.full(len(prior), pooled[0] / sum(pooled)) if pooled else prior
        prior = prior[chances.index.get_indexer(shown.index)]
        ax.plot(prior, rows, "D", color=SECOND, markersize=4, label="prior", clip_on=False)
    ax.set_xlim(0, 1)
    style.legend(ax)
    return ax


def top_subsets(
    idata: xr.DataTree, count: int = 10, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """Draw which regressors the likeliest subsets hold: a column for each, over its probability.

    Parameters
    ----------
    idata : DataTree
        A fit of `bma`.
    count : int
    ax : Axes, optional
    **options
        `model` and `name`, as in `forecast`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> model = bf.models.bma(bf.datasets.industries()["Enrgy"], bf.datasets.factors())
    >>> ax = bf.plots.top_subsets(bf.fit(model, draws=100), 5)
    """
    best, chances = bf.top_subsets(idata, count, **options), bf.inclusion(idata, **options)
    used = chances[chances.index.isin([name for names in best["regressors"] for name in names])]
    used = used.sort_values(ascending=False, kind="stable")
    title = f"The {len(best)} likeliest subsets, with {best['probability'].sum():.0%} in all"
    ax = style.axes(ax, title, height=style.height_for(len(used)))
    rows, columns = style.rows(ax, used.index), np.arange(len(best))
    held = np.array([used.index.isin(names) for names in best["regressors"]])
    x, y = np.meshgrid(columns, rows, indexing="ij")
    ax.plot(x[held], y[held], "s", color=MAIN, markersize=9)
    ax.plot(x[~held], y[~held], ".", color=QUIET, markersize=3)
    labels = [f"{p:.1%}" if p >= 0.0005 else "<0.1%" for p in best["probability"]]
    ax.set_xticks(columns, labels, rotation=90 * (len(best) > 12), fontsize="small")
    ax.set(xlim=(-0.5, len(best) - 0.5), xlabel="posterior probability of the subset")
    return ax
