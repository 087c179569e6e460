"""From a fit to the predictive distribution of returns."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesfin import limits
from bayesfin.data.lead_lag import LeadLag
from bayesfin.data.screening import already_screened
from bayesfin.data.tables import has_dates
from bayesfin.errors import InputError, report
from bayesfin.inference.compounding import horizon_moments, summed_returns
from bayesfin.inference.path_moments import Paths, agreeing
from bayesfin.inference.synchronising import synchronised
from bayesfin.inference.updating import (
    coming_regressors,
    trading_of,
    trusted,
    with_new_data,
    with_start,
)
from bayesfin.labels import require_count, seeded
from bayesfin.models.fitted import Ahead, Fitted, Simulation
from bayesfin.models.registry import users_families
from bayesfin.predictive import ConditionalMoments, FactorCovariance, FactorForm, Predictive

# Enough for a 99% VaR steady to about 1% for one asset; optimisers over many assets need fewer.
_DRAWS_OF_ONE_ASSET = 100_000
_DRAWS_OF_SEVERAL = 20_000
_LEAST_DEFAULT_DRAWS = 4_000
_DEFAULT_PATH_NUMBERS = 20_000_000
_COPIES_OF_PATHS = 5
_MOST_RUINED_SHARE = 0.001


def forecast(
    idata: xr.DataTree,
    horizon: int = 1,
    *,
    draws: int | None = None,
    new_data: Any = None,
    exog: Any = None,
    risk_free: pd.Series | None = None,
    start: Any = None,
    parameter_uncertainty: bool = True,
    model: pm.Model | None = None,
    name: str | None = None,
    force: bool = False,
    random_seed: int | np.random.Generator | None = None,
) -> Predictive:
    """Give the distribution of returns over the coming periods.

    One posterior draw holds for the whole of each path.

    Parameters
    ----------
    idata : DataTree
        From `fit`, `load` or `average`, or from `pm.sample` with `model=`.
    horizon : int
        Periods ahead.
    draws : int, optional
        Paths to simulate, which may exceed the posterior's draws. The default is 100,000 for one
        asset and 20,000 for several, and fewer where those would hold over 20 million returns.
    new_data : Series or DataFrame, optional
        Later returns, in the fit's unit, to filter through the posterior with no refit. They
        may begin with some of the fit's own last returns, which count once.
    exog : DataFrame, Series or dict, optional
        Regressors for the dates of `new_data`, then for each coming period. A dict or a Series
        by name holds for every coming period.
    risk_free : Series, optional
        The rate on the dates of `new_data`, where the fit was given a Series.
    start : "mean", dict, Series or DataFrame, optional
        The state that a `predictive_var` starts from, in place of the latest: the sample mean,
        values by name, or a row for each lag, oldest first. Names left out keep their last values.
    parameter_uncertainty : bool
        False plugs in the posterior mean.
    model : pymc.Model, optional
        The model of a trace from `pm.sample`.
    name : str, optional
        Which part to forecast, where factories were called with `name=`.
    force : bool
        Forecast even from a failed fit (R-hat over 1.1).
    random_seed : int or Generator, optional

    Returns
    -------
    Predictive
        In decimal simple returns over the whole horizon, whatever went in.

    Examples
    --------
    >>> idata = bf.fit(bf.models.garch(bf.datasets.sp500()), random_seed=1)
    >>> round(bf.forecast(idata, horizon=10, random_seed=1).value_at_risk(0.99), 2)
    0.16
    """
    if hasattr(type(idata), "forecast"):  # an Average, which calls this for each of its fits
        options = {"draws": draws, "new_data": new_data, "exog": exog, "risk_free": risk_free}
        options |= {"start": start, "model": model, "name": name, "force": force}
        return idata.forecast(
            horizon, parameter_uncertainty=parameter_uncertainty, random_seed=random_seed, **options
        )
    fit = prepared(
        idata, new_data, exog, risk_free, start, parameter_uncertainty, model, name, force
    )
    return predictive_of(fit, horizon, draws, exog, seeded(random_seed)).report_ended()


def prepared(
    idata: xr.DataTree,
    new_data: Any = None,
    exog: Any = None,
    risk_free: pd.Series | None = None,
    start: Any = None,
    parameter_uncertainty: bool = True,
    model: pm.Model | None = None,
    name: str | None = None,
    force: bool = False,
) -> Fitted:
    """Give the fit that `forecast` simulates for these arguments."""
    fit = trusted(idata, model, name, force)
    fit.family.ability("simulate")  # before the data is judged as returns
    if fit.response in fit.tables:
        with already_screened():
            fit.convention.require_returns(fit.returns, f"To be forecast, {fit.response}")
    fit = with_start(with_new_data(fit, new_data, exog, risk_free), start)
    return fit if parameter_uncertainty else fit.at_mean()


def predictive_of(
    fit: Fitted, horizon: int, draws: int | None, exog: Any, rng: np.random.Generator
) -> Predictive:
    """Simulate a fit forward, and compound the result."""
    assets, trading = fit.assets, trading_of(fit)
    require_count(horizon, "horizon", most=limits.HORIZON)
    draws = _default_draws(horizon, len(assets)) if draws is None else draws
    require_count(draws, "draws", least=2, most=limits.DRAWS)
    repeats = -(-draws // fit.size)
    limits.require_memory(
        _COPIES_OF_PATHS * repeats * fit.size * horizon * len(assets),
        f"Simulating {draws:,} paths of {horizon:,} periods for {len(assets):,} assets",
        "ask for fewer draws or a shorter horizon",
    )
    ahead = Ahead(horizon, repeats, rng, coming_regressors(fit, exog, horizon))
    simulation = _simulated(fit, ahead)
    raw = simulation.paths.reshape(-1, horizon, len(assets))
    kept = np.linspace(0, len(raw) - 1, draws).round().astype(int)
    if len(raw) > draws:
        raw = raw[kept]
    with np.errstate(over="ignore", invalid="ignore"):
        paths, ruinous = _floored(fit.convention.to_simple(raw))
        totals = paths[:, 0] if horizon == 1 else np.prod(1 + paths, axis=1) - 1
        closed = horizon_moments(simulation, fit.convention, horizon)
        if not (np.isfinite(totals).all() and np.isfinite(closed[1]).all()):
            raise InputError(f"The model explodes within {horizon} periods; use a shorter horizon.")
        steady = ahead.exog is None or not np.ptp(ahead.exog.to_numpy(), axis=0).any()
        drawn = Paths(raw, paths, totals, kept, regular=steady and not ruinous)
        mean, cov, conditional = agreeing(closed, drawn, simulation, fit)
    factors = None
    if simulation.factors is not None:
        factors, cov = _factor_form(fit, simulation, conditional, kept).with_pooled(cov)
    dates = [table.index[-1] for table in fit.tables.values() if has_dates(table)]
    if trading.as_of:  # the last returns may all have been left out
        dates.append(pd.Timestamp(trading.as_of))
    return Predictive(
        mean=pd.Series(mean, assets),
        cov=pd.DataFrame(cov, assets, assets),
        draws=pd.DataFrame(totals, columns=assets),
        paths=xr.DataArray(
            paths,
            dims=("draw", "step", "asset"),
            coords={"step": np.arange(1, horizon + 1), "asset": assets.to_numpy()},
        ),
        horizon=horizon,
        periods_per_year=fit.convention.periods_per_year,
        as_of=max(dates, default=None),
        excess=fit.convention.excess,
        conditional=conditional,
        factors=factors,
        missing=_missing_moments(simulation, fit.convention.kind),
        ended=assets[assets.isin(trading.ended)],
    )


def _simulated(fit: Fitted, ahead: Ahead) -> Simulation:
    """Run the model, and allow for markets that close at different hours."""
    simulation = fit.family.ability("simulate")(fit, ahead)
    if fit.family in users_families():
        _require_shapes(simulation, fit, ahead.repeats, ahead.horizon)
    if lags := fit.options.get("lead_lag"):
        return synchronised(simulation, LeadLag(**lags), ahead.horizon)
    return simulation


def _factor_form(
    fit: Fitted, simulation: Simulation, conditional: ConditionalMoments, kept: np.ndarray
) -> FactorForm:
    """Give the factors behind the paths numbered `kept`."""
    behind = simulation.factors
    assert behind is not None
    summed = summed_returns(simulation, fit.convention, simulation.paths.shape[2])
    factored = isinstance(conditional.cov, FactorCovariance)
    means, given = (conditional.mean, conditional.cov) if factored else summed.simple()
    return FactorForm(
        behind.names,
        fit.assets,
        means,
        behind.mean,
        given,
        outcomes=behind.outcomes.reshape(-1, len(behind.names))[kept],
        origins=kept % fit.size,
        summed=None if summed.is_simple else summed,
    )


def _require_shapes(simulation: Simulation, fit: Fitted, repeats: int, horizon: int) -> None:
    """Refuse axes in another order, which reshaping would turn into plausible paths."""
    sizes = {"repeat": repeats, "draw": fit.size, "period": horizon, "asset": len(fit.assets)}
    wanted = {"paths": tuple(sizes), "mean": ("draw", "asset"), "cov": ("draw", "asset", "asset")}
    for name, axes in wanted.items():
        array, shape = getattr(simulation, name), tuple(sizes[axis] for axis in axes)
        if not isinstance(array, FactorCovariance) and np.shape(array) != shape:
            raise InputError(
                f"The simulate function of {fit.family.name} gave {name} of shape "
                f"{np.shape(array)}; its axes must be ({', '.join(axes)}), here {shape}."
            )


def _missing_moments(simulation: Simulation, kind: str) -> dict[str, str]:
    missing = dict(simulation.missing)
    if kind == "log" and "cov" in missing:  # the simple mean is computed from the log variance
        missing.setdefault("mean", missing["cov"])
    return missing


def _default_draws(horizon: int, assets: int) -> int:
    wanted = _DRAWS_OF_ONE_ASSET if assets == 1 else _DRAWS_OF_SEVERAL
    return max(_LEAST_DEFAULT_DRAWS, min(wanted, _DEFAULT_PATH_NUMBERS // (horizon * assets)))


def _floored(paths: np.ndarray) -> tuple[np.ndarray, bool]:
    """Stop a path that loses everything: its return is -1, and 0 from then on. Tell if many do."""
    if not (paths <= -1).any():
        return paths, False
    ruined = np.logical_or.accumulate(paths <= -1, axis=1)
    if (share := ruined[:, -1].mean(axis=0).max()) > _MOST_RUINED_SHARE:
        report(
            f"{share:.1%} of an asset's simulated paths lose 100% and were floored there; "
            'log returns (kind="log") suit such large moves better.'
        )
    paths = np.maximum(paths, -1)
    paths[:, 1:][ruined[:, :-1]] = 0
    return paths, bool(share > _MOST_RUINED_SHARE)
