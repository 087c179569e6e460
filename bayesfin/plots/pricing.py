"""Pictures of pricing models and of Black-Litterman's views."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from scipy import special

import bayesfin as bf
from bayesfin.plots import style
from bayesfin.plots.inputs import fitted, require_result
from bayesfin.plots.names import entries, labels
from bayesfin.plots.style import BAND, COLOURS, MAIN, QUIET, SECOND
from bayesfin.predictive.checks import probability_level

_MOST_INTERVALS = 40
_MOST_ASSETS = 25


def security_market_line(
    idata: xr.DataTree, *, prob: float = 0.9, ax: Axes | None = None, **options: Any
) -> Axes:
    """Draw each asset's expected excess return against its beta; its height over the line is alpha.

    With several factors, the x axis is the return that they account for.

    Parameters
    ----------
    idata : DataTree
        A fit of `capm` or `apt`.
    prob : float
        The mass of each alpha's interval, which is drawn for up to 40 assets.
    ax : Axes, optional
    **options
        `model` and `name`, as in `forecast`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> factors = bf.datasets.factors()
    >>> model = bf.models.capm(bf.datasets.industries(), factors["Mkt-RF"], risk_free=factors["RF"])
    >>> ax = bf.plots.security_market_line(bf.fit(model, method="exact", draws=100))
    """
    table, fit = bf.evaluation.performance(idata, prob, **options).table, fitted(idata, options)
    alpha, required = table.loc["alpha"], table.loc["required_return", "mean"]
    ax = style.axes(
        ax, "Security market line", percent="y" if "beta" in table.index else "xy", height=5
    )
    ax.set_ylabel("expected excess return a year")
    if "beta" in table.index:
        x, annual = table.loc["beta", "mean"], fit.convention.per_year("") / fit.convention.scale
        slope = annual * np.mean(fit.draws.get("premium", fit.draws["factor_mean"]))
        intercept = annual * np.mean(fit.draws.get("zero_beta", 0))
        ax.set_xlabel(f"beta on {labels(fit.labels['factor'])[0]}")
    else:
        x, slope, intercept = required, 1.0, 0.0
        ax.set_xlabel("excess return a year that the factors account for")
    ends = np.array([x.min(), x.max()]) + np.ptp(x) * np.array([-0.1, 0.1])
    ends = ends if np.ptp(x) else np.array([0, 1.2 * x.iloc[0]])
    ax.plot(ends, intercept + slope * ends, color=SECOND, label="exact pricing")
    if len(x) <= _MOST_INTERVALS:
        lower, upper = required + alpha["lower"], required + alpha["upper"]
        label = f"{style.share(prob)} interval of alpha"
        ax.vlines(x, lower, upper, color=MAIN, alpha=BAND["alpha"], linewidth=2.5, label=label)
    y = required + alpha["mean"]
    ax.plot(x, y, "o", color=MAIN, markersize=4, label="posterior mean")
    style.legend(ax)
    style.name_points(ax, x, y, alpha["mean"].abs())
    return ax


def weights_by_belief(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw how weights move as belief in a pricing model weakens; the 8 largest are named.

    Parameters
    ----------
    table : DataFrame
        From `bayesfin.evaluation.weights_by_belief`.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> factors, returns = bf.datasets.factors(), bf.datasets.industries()
    >>> table = bf.evaluation.weights_by_belief(returns, factors["Mkt-RF"], risk_free=factors["RF"])
    >>> ax = bf.plots.weights_by_belief(table)
    """
    fitting = isinstance(table, pd.DataFrame) and table.columns.name == "mispricing_sd"
    require_result(table, fitting, "weights_by_belief", "evaluation.weights_by_belief")
    table = table.sort_index(axis=1)
    names = table.abs().max(axis=1).nlargest(len(COLOURS)).index
    names = table.loc[names].iloc[:, -1].sort_values(ascending=False).index
    ax = style.axes(ax, "Weights as belief in the pricing model weakens", percent="y", height=4.5)
    ax.set(xlabel="prior standard deviation of alpha, a year", ylabel="weight")
    ends = {0: "0\nexact pricing", np.inf: "∞\nthe data alone"}
    x = np.arange(table.shape[1])
    ax.set_xticks(x, [ends.get(sd, f"{100 * sd:.3g}%") for sd in table.columns])
    ax.axhline(0, color=QUIET, linewidth=0.8)
    for name, label, colour in zip(names, entries(names), COLOURS, strict=False):
        ax.plot(x, table.loc[name], marker="o", markersize=3, color=colour, label=label)
    if len(others := table.drop(names)):
        lines = ax.plot(x, others.to_numpy().T, color="#c5c8ce", linewidth=0.8, zorder=1)
        lines[0].set_label(f"{len(others):,} more")
    style.legend(ax, beside=True)
    return ax


def views(idata: xr.DataTree, *, prob: float = 0.9, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw the prior and the posterior of each view's expected return, and then each asset's.

    Of over 25 assets it shows those in the views, then those that moved most. In the prior, an
    uncertain covariance, tau or risk aversion is put at its posterior mean.

    Parameters
    ----------
    idata : DataTree
        A fit of `black_litterman`.
    prob : float
        The mass of each interval.
    ax : Axes, optional
    **options
        `model`, `name` and `force`, as in `forecast`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> model = bf.models.black_litterman(
    ...     cov=12 * bf.datasets.industries()[["Hlth", "Money"]].cov(),
    ...     market_weights={"Hlth": 0.4, "Money": 0.6},
    ...     views=bf.View({"Hlth": 1, "Money": -1}, 0.02),
    ... )
    >>> ax = bf.plots.views(bf.fit(model, method="exact"))
    """
    from bayesfin.inference.updating import trusted  # here, so that other plots need no PyMC
    from bayesfin.inference.views import as_built

    tails = (1 + np.array([-1, 0, 1]) * probability_level(prob)) / 2
    options = {"model": None, "name": None, "force": False} | options
    fit = as_built(idata, **options)
    stated, mean, tau, cov = fit.family.ability("views")(fit)
    mu, z = trusted(idata, **options).draws["mu"], special.ndtri(tails)[:, None]
    interest = np.abs(mu.mean(axis=0) - mean) + np.abs(stated.picks).sum(axis=0)
    shown, cut = style.largest(pd.Series(interest), _MOST_ASSETS)
    picks, count = np.vstack([stated.picks, np.eye(len(mean))[shown]]), len(stated.labels)
    laws = {
        "prior": (QUIET, picks @ mean + z * np.sqrt(tau * np.vecdot(picks @ cov, picks).clip(0))),
        "view": (SECOND, stated.values + z * np.sqrt(stated.variances)),
        "posterior": (MAIN, np.quantile(mu @ picks.T, tails, axis=0)),
    }
    title = f"Prior, views and posterior{cut and f': {len(shown)} of {len(mean):,} assets'}"
    ax = style.axes(ax, title, percent="x", height=style.height_for(round(1.5 * len(picks))))
    rows = style.rows(ax, [*(f"view {label}" for label in stated.labels), *fit.assets[shown]])
    kind = "active" if fit.options["active"] else "excess"
    ax.set_xlabel(f"expected {kind} return a year, with {style.share(prob)} intervals")
    for shift, (label, (colour, (lower, centre, upper))) in enumerate(laws.items(), -1):
        y = rows[: len(centre)] + shift * np.where(rows < count, 0.25, 0.14)[: len(centre)]
        ax.hlines(y, lower, upper, color=colour)
        ax.plot(centre, y, "o", color=colour, markersize=4, label=label if len(y) else None)
    if count:
        ax.axhline(count - 0.45, color=QUIET, linewidth=0.6, linestyle=":")
    style.legend(ax)
    return ax
