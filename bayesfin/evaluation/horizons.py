"""How a buy-and-hold investor's weights depend on the horizon (Barberis 2000)."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import special
from scipy.stats import qmc

from bayesfin import limits
from bayesfin.errors import InputError
from bayesfin.inference.compounding import horizon_moments
from bayesfin.inference.updating import trusted, with_start
from bayesfin.labels import require_count, seeded
from bayesfin.models.fitted import Ahead, Fitted, Simulation
from bayesfin.portfolio import GroupLimit, expected_utility
from bayesfin.predictive import ConditionalMoments, Predictive
from bayesfin.predictive.checks import number
from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.joint import require_identified

_YEARS = (1, 2, 3, 5, 7, 10)
_LOG2_POINTS = 16
_LEAST_PAIRS = 1000


def allocation_by_horizon(
    idata: xr.DataTree,
    risk_aversion: float,
    horizons: int | Iterable[int] | None = None,
    *,
    start: Any = None,
    most_risky: float = 0.99,
    model: pm.Model | None = None,
    name: str | None = None,
    force: bool = False,
    random_seed: int | np.random.Generator | None = None,
) -> pd.DataFrame:
    """Give the long-only weights that maximise power utility of wealth at each horizon.

    There are four cases. Returns are "independent", with a diffuse prior on their mean and
    covariance, or "predictable" as in the fit. Parameters are "known" to be their posterior means,
    or "uncertain". The rest of wealth earns the risk-free rate.

    Parameters
    ----------
    idata : DataTree
        A fit of `predictive_var` to excess returns.
    risk_aversion : float
        A, in W^(1-A)/(1-A).
    horizons : int or list of int, optional
        In periods. The default is one period, and 1, 2, 3, 5, 7 and 10 years.
    start : "mean", dict, Series or DataFrame, optional
        As in `forecast`; the latest state by default. "mean" shows the horizon's own effect.
    most_risky : float
        The cap on the sum of the weights. It is below 1, where expected utility can be unbounded.
    model, name, force, random_seed
        As in `forecast`.

    Returns
    -------
    DataFrame
        Horizons by case; for several assets, by case and then asset.

    Examples
    --------
    >>> market = bf.datasets.factors()["Mkt-RF"][:"1993-06"]
    >>> yields = bf.datasets.predictors()["dividend_yield"]
    >>> idata = bf.fit(bf.models.predictive_var(market, yields, risk_free=0), method="exact")
    >>> list(bf.allocation_by_horizon(idata, 10, [12, 120], start="mean"))
    ['independent, known', 'independent, uncertain', 'predictable, known', 'predictable, uncertain']
    """
    fit, rng = trusted(idata, model, name, force), seeded(random_seed)
    fit.family.ability("start")
    fit = with_start(fit, start)
    if not fit.convention.excess:
        raise InputError(
            "An allocation against cash needs excess returns; pass risk_free= to the factory, or "
            "risk_free=0 if they are excess returns already."
        )
    if not 0 < number(most_risky, "most_risky") < 1:
        raise InputError(f"most_risky must be between 0 and 1, like 0.99, not {most_risky!r}.")
    periods, assets = _horizons(fit, horizons), fit.assets
    mean, cov = _independent_posterior(fit, rng)
    # The same well-spread points serve every case and horizon, so differences are not noise.
    points = qmc.Sobol(len(assets) + 1, rng=rng).random_base2(_LOG2_POINTS)
    pick, white = points[:, 0], special.ndtri(points[:, 1:].clip(1e-12, 1 - 1e-12))
    cap = GroupLimit(list(assets), upper=most_risky, name="the risky assets")
    simulate, known, rows = fit.family.ability("simulate"), fit.at_mean(), []
    for horizon in periods:
        ahead, no_paths = Ahead(horizon, 0, rng), np.empty(0)
        summed = horizon * mean, horizon * cov
        cases = {
            "independent, known": Simulation(
                no_paths, summed[0].mean(0)[None], summed[1].mean(0)[None]
            ),
            "independent, uncertain": Simulation(no_paths, *summed),
            "predictable, known": simulate(known, ahead),
            "predictable, uncertain": simulate(fit, ahead),
        }
        weights = {}
        for case, simulation in cases.items():
            outcomes = _outcomes(simulation, fit, horizon, pick, white)
            best = expected_utility(outcomes, risk_aversion, budget=None, constraints=[cap])
            weights[case] = best.weights
        rows.append(pd.concat(weights, names=["case", "asset"]))
    table = pd.DataFrame(rows, pd.Index(periods, name="horizon"))
    return table.droplevel("asset", axis=1) if len(assets) == 1 else table


def _horizons(fit: Fitted, horizons: int | Iterable[int] | None) -> list[int]:
    if horizons is None:
        per_year = fit.convention.per_year("The default for horizons")
        horizons = sorted({1, *(max(1, round(years * per_year)) for years in _YEARS)})
    listed = list(horizons) if isinstance(horizons, Iterable) else [horizons]
    if not listed:
        raise InputError("horizons is empty; give at least one, in periods.")
    for horizon in listed:
        require_count(horizon, "A horizon", most=limits.HORIZON)
    return listed


def _independent_posterior(fit: Fitted, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    Y = fit.returns.dropna()
    X = pd.DataFrame({"intercept": 1.0}, index=Y.index)
    require_identified(X, Y, "The diffuse prior of the independent cases")
    posterior = NormalInverseWishart.diffuse(1, Y.shape[1]).update(X.to_numpy(), Y.to_numpy())
    B, cov = posterior.draw(max(fit.size // 2, _LEAST_PAIRS), rng)
    # Mirrored means leave no noise in the premium.
    return np.concatenate([B, 2 * posterior.mean - B])[:, 0], np.concatenate([cov, cov])


def _outcomes(
    simulation: Simulation, fit: Fitted, horizon: int, pick: np.ndarray, white: np.ndarray
) -> Predictive:
    """Give equally likely returns over the horizon: lognormal given each draw, with its moments."""
    with np.errstate(over="ignore", invalid="ignore"):
        moments: ConditionalMoments = horizon_moments(simulation, fit.convention, horizon)[2]
    growth = 1 + moments.mean
    cov = np.log1p(moments.cov / (growth[:, :, None] * growth[:, None, :]))
    mean = np.log(growth) - np.diagonal(cov, axis1=1, axis2=2) / 2
    chosen = np.argsort(mean.sum(axis=1))[(pick * len(mean)).astype(int)]
    logs, roots = mean[chosen], np.linalg.cholesky(cov)
    for column, shock in enumerate(white.T):
        logs += roots[chosen, :, column] * shock[:, None]
    draws = pd.DataFrame(np.expm1(logs), columns=fit.assets)
    return Predictive(mean=draws.mean(), cov=draws.cov(), draws=draws, horizon=horizon, excess=True)
