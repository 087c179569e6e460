"""What each Black-Litterman view does to the weights, and how far it is from equilibrium."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import stats

from bayesfin.display import PERCENT, Displayed, Summary
from bayesfin.errors import InputError
from bayesfin.inference.updating import trusted
from bayesfin.models.fitted import Fitted


@dataclass(frozen=True, repr=False, eq=False)
class ViewPortfolios(Displayed):
    """The unconstrained optimal weights, as the market plus a position in each view's portfolio.

    Attributes
    ----------
    parts : DataFrame
        Assets by "market", then "history" where it informs the mean, then each view.
    positions : Series
        How much of each view's portfolio is held.
    """

    parts: pd.DataFrame
    positions: pd.Series

    @property
    def weights(self) -> pd.Series:
        """The sum of the parts. What is left of 1 is in the risk-free asset."""
        return self.parts.sum(axis=1).rename("weight")

    def _summary(self) -> Summary:
        table = self.parts.assign(total=self.weights)
        facts = {str(view): position for view, position in self.positions.items()}
        return Summary("Optimal weights by source", facts, table, default_format=PERCENT)


@dataclass(frozen=True, repr=False, eq=False)
class ViewDistances(Displayed):
    """How far the views are from equilibrium, each alone and all together.

    Attributes
    ----------
    table : DataFrame
        By view: its `value` and `sd`; its portfolio's expected return under the `prior` and the
        `posterior`; its `confidence`; the `distance` of the value from the prior, in standard
        deviations of that gap; and the `probability` of a gap as wide, were prior and view sound.
    chi_square, degrees_of_freedom, probability
        The same for all the views together (Theil's compatibility test).
    """

    table: pd.DataFrame
    chi_square: float
    degrees_of_freedom: int
    probability: float

    def _summary(self) -> Summary:
        facts = {
            "chi-square": self.chi_square,
            "degrees of freedom": self.degrees_of_freedom,
            "probability": self.probability,
        }
        formats = {"chi-square": ".2f", "distance": ".2f", "probability": ".3f"}
        return Summary("Views against equilibrium", facts, self.table, formats, PERCENT)


def view_portfolios(
    idata: xr.DataTree,
    *,
    parameter_uncertainty: bool = True,
    model: pm.Model | None = None,
    name: str | None = None,
    force: bool = False,
) -> ViewPortfolios:
    """Split Black-Litterman's weights into the market and the views (He and Litterman 1999).

    The weights are those of an investor with the market's risk aversion and no constraints, for
    one forecast step. An uncertain covariance, tau or risk aversion is put at its posterior mean.

    Parameters
    ----------
    idata : DataTree
        A fit of `black_litterman`.
    parameter_uncertainty : bool
        False leaves the doubt about the mean out of the risk, as Idzorek (2005) does.
    model, name, force
        As in `forecast`.

    Returns
    -------
    ViewPortfolios

    Examples
    --------
    >>> returns = bf.datasets.industries()[["Hlth", "Money"]]
    >>> model = bf.models.black_litterman(
    ...     cov=12 * returns.cov(),
    ...     market_weights={"Hlth": 0.4, "Money": 0.6},
    ...     views=bf.View({"Hlth": 1, "Money": -1}, 0.02),
    ... )
    >>> list(bf.view_portfolios(bf.fit(model, method="exact")).parts)
    ['market', '1: Hlth - Money']
    """
    fit = as_built(idata, model, name, force)
    views, mean, tau, cov = fit.family.ability("views")(fit)
    if fit.options["active"]:
        raise InputError(
            "The active form has no market portfolio to split off; optimise its forecast with "
            "benchmark= and a TrackingError limit."
        )
    if "tail_exposure" in fit.constants:
        raise InputError(
            'These are mean-variance weights, which do not hold the market under equilibrium="cvar"'
            "; optimise the forecast with min_cvar."
        )
    aversion, market = fit.draws["risk_aversion"].item(), np.array(fit.options["market_weights"])
    doubt = tau / fit.convention.per_year("The weights") if parameter_uncertainty else 0.0
    bases = {"market": market}
    if fit.options["history_informs_mean"]:
        bases["history"] = np.linalg.solve(cov, mean) / aversion - market
    P, shrunk = views.picks, tau * doubt / (1 + doubt)
    system = (tau - shrunk) * P @ cov @ P.T + np.diag(views.variances)
    pull = (tau * (views.values - P @ mean) + shrunk * P @ mean) / aversion
    positions = _solved(system, pull)[0] / (1 + doubt)
    parts = pd.DataFrame(bases, fit.assets) / (1 + doubt)
    parts = pd.concat([parts, pd.DataFrame(P.T * positions, fit.assets, views.labels)], axis=1)
    return ViewPortfolios(parts, pd.Series(positions, views.labels, name="position"))


def view_distances(
    idata: xr.DataTree,
    *,
    model: pm.Model | None = None,
    name: str | None = None,
    force: bool = False,
) -> ViewDistances:
    """Measure how far Black-Litterman's views are from what equilibrium expects.

    An uncertain covariance, tau or risk aversion is put at its posterior mean.

    Parameters
    ----------
    idata : DataTree
        A fit of `black_litterman`.
    model, name, force
        As in `forecast`.

    Returns
    -------
    ViewDistances

    Examples
    --------
    >>> returns = bf.datasets.industries()[["Hlth", "Money"]]
    >>> model = bf.models.black_litterman(
    ...     cov=12 * returns.cov(),
    ...     market_weights={"Hlth": 0.4, "Money": 0.6},
    ...     views=bf.View("Hlth", 0.3),
    ... )
    >>> bf.view_distances(bf.fit(model, method="exact")).probability < 0.001
    True
    """
    fit = as_built(idata, model, name, force)
    views, mean, tau, cov = fit.family.ability("views")(fit)
    if views.labels.empty:
        raise InputError("This fit has no views to measure; pass views= to black_litterman.")
    doubt, gaps = tau * views.picks @ cov @ views.picks.T, views.values - views.picks @ mean
    spread = doubt + np.diag(views.variances)
    pull, rank = _solved(spread, gaps)
    distances = gaps / np.sqrt(np.diag(spread))
    table = {
        "value": views.values,
        "sd": np.sqrt(views.variances),
        "prior": views.picks @ mean,
        "posterior": views.picks @ mean + doubt @ pull,
        "confidence": np.diag(doubt) / np.diag(spread),
        "distance": distances,
        "probability": 2 * stats.norm.sf(np.abs(distances)),
    }
    total = float(gaps @ pull)
    return ViewDistances(
        pd.DataFrame(table, views.labels), total, rank, float(stats.chi2.sf(total, rank))
    )


def as_built(idata: xr.DataTree, model: pm.Model | None, name: str | None, force: bool) -> Fitted:
    """Give a Black-Litterman fit at its posterior mean, if the closed form holds for it."""
    fit = trusted(idata, model, name, force)
    fit.family.ability("views")
    if fit.edited or not fit.options["normal_mean"]:
        raise InputError(
            "This rests on Black-Litterman's closed form, which does not hold for a model that was "
            "edited or extended, has its own prior on 'mu', or learns it from t errors."
        )
    return fit.at_mean()


def _solved(system: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, int]:
    """Solve, and give the rank; exact views that repeat each other share their part."""
    sd = np.sqrt(np.diag(system))
    solution, _, rank, _ = np.linalg.lstsq(system / np.outer(sd, sd), right / sd, rcond=1e-12)
    return solution / sd, int(rank)
