"""What the three factor models share: specific risk, the density of returns, and forecasts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesfin.data.returns import Returns
from bayesfin.errors import InputError
from bayesfin.kernels.factor import FactorTerms, factor_terms, infer_factors, split_runs
from bayesfin.kernels.factor_sweeps import NOISE_SHARE
from bayesfin.labels import listing
from bayesfin.models.fitted import Ahead, Fitted, SimulatedFactors, Simulation
from bayesfin.models.parts.building import Tensor, data, setting
from bayesfin.models.parts.premia import require_credible_variances
from bayesfin.models.parts.priors import Priors
from bayesfin.predictive import FactorCovariance

MOST_FACTORS = 200
LOG_TWO_PI = float(np.log(2 * np.pi))
BURN_IN = 200
# Sweeps are thinned until each kept draw costs about this many multiplications.
_WORK_FOR_A_DRAW = 400_000
_LEAST_THINNING, _MOST_THINNING = 2, 40
_VAGUE = 1e-9


def with_data(checked: Returns) -> Returns:
    """Leave out the dates on which no asset has a return."""
    seen = checked.table.notna().any(axis=1)
    others = {name: table[seen] for name, table in checked.others.items()}
    return replace(checked, table=checked.table[seen], others=others)


def require_own_dates(table: pd.DataFrame, needed: int, model: str) -> None:
    """Refuse an asset with too few dates of its own."""
    dates = table.count()
    if len(short := dates[dates < needed]):
        raise InputError(
            f"{model} needs at least {needed} dates with data, and got {short.min()} for "
            f"{listing(short.index)}; add dates, or drop the asset."
        )
    require_credible_variances(table, model)


def thinning(work: float) -> int:
    """Give the sweeps for each kept draw: many where they are cheap."""
    return int(np.clip(_WORK_FOR_A_DRAW / work, _LEAST_THINNING, _MOST_THINNING))


def why_no_gibbs(given: Priors) -> str | None:
    """Say what rules the Gibbs sampler out; None if nothing does."""
    return "the Gibbs sampler needs the default priors" if len(given) else None


def specific_sd(given: Priors, sd: np.ndarray, typical: np.ndarray, asset: str) -> Tensor:
    """Add the specific volatilities. `sd` is each asset's own, which scales the default prior."""
    default = pm.Weibull.dist(2, data("sample_sd", sd, asset) * NOISE_SHARE**0.5)
    variable = given.declare(
        "specific_sd", default, lower=0.0, start=setting(typical), dims=[asset]
    )
    if variable.owner is None and not variable.get_value().all():
        raise InputError("The fixed value of 'specific_sd' must be positive.")
    return variable


def terms(rows: Tensor, B: Tensor, sd: Tensor) -> tuple[Tensor, Tensor]:
    """Give each row's quadratic form and log determinant under the covariance B B' + diag(sd^2)."""
    return factor_terms(rows, pt.zeros(rows.shape[:1]), B[None], sd**2)


def log_density(value: Tensor, squares: Tensor, log_dets: Tensor) -> Tensor:
    """Complete a normal log density from its terms."""
    return -(squares + log_dets + (1.0 - pt.isnan(value)).sum(axis=-1) * LOG_TWO_PI) / 2


@dataclass(frozen=True)
class Structure:
    """A fit as r = intercept + B f + specific noise, with f normal, for each posterior draw.

    `loadings` has the axes (draw, period, asset, factor). `period` gives each observed date's, and
    the last period is the coming one.
    """

    intercept: np.ndarray
    loadings: np.ndarray
    period: np.ndarray
    factor_mean: np.ndarray
    factor_cov: np.ndarray
    variance: np.ndarray

    def means(self, draw: int) -> np.ndarray:
        """Give the expected returns of each observed date under one draw."""
        return self.intercept[draw] + (self.loadings[draw] @ self.factor_mean[draw])[self.period]

    def common(self, draw: int) -> np.ndarray:
        """Give the loadings on uncorrelated unit factors under one draw."""
        return self.loadings[draw] @ np.linalg.cholesky(self.factor_cov[draw])


def observed_returns(fit: Fitted) -> pd.DataFrame:
    """Give the dates of the likelihood."""
    return fit.returns.dropna(how="all")


def abilities(structure: Callable[[Fitted], Structure]) -> dict[str, Any]:
    """Give what a family can do, from the function that reads its fits."""

    def simulate(fit: Fitted, ahead: Ahead) -> Simulation:
        return _simulate(structure(fit), fit.labels["factor"], ahead)

    def log_likelihood(fit: Fitted, rng: np.random.Generator) -> np.ndarray:
        model, Y = structure(fit), observed_returns(fit).to_numpy()
        result = np.empty((fit.size, len(Y)))
        for draw in range(fit.size):
            rows, period = np.ascontiguousarray(Y - model.means(draw)), model.period * 1.0
            variance = np.array(model.variance[draw])
            result[draw] = np.add(*FactorTerms.function(rows, period, model.common(draw), variance))
        return -(result + np.isfinite(Y).sum(axis=1) * LOG_TWO_PI) / 2

    def one_step(fit: Fitted, rng: np.random.Generator) -> np.ndarray:
        model = structure(fit)
        result = rng.standard_normal((fit.size, len(model.period), len(fit.assets)))
        for draw, rows in enumerate(result):
            factors = rng.standard_normal((len(rows), model.loadings.shape[-1], 1))
            rows *= np.sqrt(model.variance[draw])
            rows += model.means(draw) + (model.common(draw)[model.period] @ factors)[..., 0]
        return result

    def scores(fit: Fitted, shrunk: bool) -> pd.DataFrame:
        return _scores(
            structure(fit.at_mean()), observed_returns(fit), fit.labels["factor"], shrunk
        )

    return {
        "simulate": simulate,
        "log_likelihood": log_likelihood,
        "one_step": one_step,
        "factor_scores": scores,
    }


def _simulate(model: Structure, names: pd.Index, ahead: Ahead) -> Simulation:
    B, periods, rng = model.loadings[:, -1], ahead.horizon, ahead.rng
    (draws, assets, count), steps = B.shape, ahead.repeats * periods
    factors = rng.standard_normal((draws, steps, count)) @ np.linalg.cholesky(model.factor_cov).mT
    factors += model.factor_mean[:, None]
    factors = factors.reshape(draws, ahead.repeats, periods, count).swapaxes(0, 1)
    paths = rng.standard_normal((ahead.repeats, draws, periods, assets))
    paths *= np.sqrt(model.variance)[:, None]
    paths += model.intercept[:, None]
    for repeat, own in zip(paths, factors, strict=True):
        repeat += own @ B.mT
    mean = model.intercept + (B @ model.factor_mean[..., None])[..., 0]
    return Simulation(
        paths,
        periods * mean,
        FactorCovariance(B, model.factor_cov, model.variance) * periods,
        factors=SimulatedFactors(names, periods * model.factor_mean, factors.sum(axis=2)),
    )


def _scores(model: Structure, table: pd.DataFrame, names: pd.Index, shrunk: bool) -> pd.DataFrame:
    rows = np.ascontiguousarray(table.to_numpy() - model.means(0))
    filled, runs = split_runs(rows, model.period * 1.0)
    root, prior = np.linalg.cholesky(model.factor_cov[0]), np.eye(len(names))
    white, roots, *_ = infer_factors(
        filled, runs, model.common(0), np.array(model.variance[0]), prior * (shrunk or _VAGUE)
    )
    scores = model.factor_mean[0] + white @ root.T
    # A date's own assets may say nothing about a factor.
    unknown = np.sum((root @ roots) ** 2, axis=2) > 1e-3 / _VAGUE * np.sum(root**2, axis=1)
    scores[np.repeat(unknown, np.diff(runs.edges), axis=0)] = np.nan
    return pd.DataFrame(scores, table.index, names)
