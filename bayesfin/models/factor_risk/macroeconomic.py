"""Observed factors: each asset's regression on them, and their own mean and covariance."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesfin.data.returns import Returns
from bayesfin.data.tables import require_distinct, require_variation
from bayesfin.errors import report
from bayesfin.kernels.factor_sweeps import update_variances
from bayesfin.labels import listing
from bayesfin.models.factor_risk import common
from bayesfin.models.factor_risk.common import LOG_TWO_PI, Structure
from bayesfin.models.fitted import Fitted
from bayesfin.models.parts import premia
from bayesfin.models.parts.building import data, dim, setting
from bayesfin.models.parts.closed_form import store_posterior, stored_posterior
from bayesfin.models.parts.errors import Normal
from bayesfin.models.parts.linear import LinearPrior, data_with_gaps, observe
from bayesfin.models.parts.priors import Priors
from bayesfin.models.parts.separate import observe_separately
from bayesfin.predictive.factors import require_factor_names
from bayesfin.priors.defaults import weak_regression

NAMES = ["intercept", "loadings", "specific_sd", "factor_mean", "factor_cov"]
_SPARE_DATES = 4
_LEAST_SPREAD = 0.3
_MOST_AUTOCORRELATION = 0.8
_LEAST_DATES_TO_JUDGE = 20
_THINNING = 2


def build(checked: Returns, factors: pd.DataFrame, given: Priors) -> None:
    """Add the model to the open one."""
    table, count = checked.table, factors.shape[1]
    common.require_own_dates(table, count + _SPARE_DATES, "factor_model with these factors")
    _check(factors)
    Y, F, ones = table.to_numpy(), factors.to_numpy(), np.ones((len(table), 1))
    centre, sd = np.nanmean(Y, axis=0), np.nanstd(Y, axis=0)
    units = np.outer(sd, np.r_[1, 1 / F.std(axis=0)])

    # A rough fit of the standardised data, whose cross-section gives the loadings' prior.
    X = np.hstack([ones, (F - F.mean(axis=0)) / F.std(axis=0)])
    grams, crossed, _ = _products(X, (Y - centre) / sd)
    doubt = np.linalg.inv(grams + np.eye(count + 1) / 10)
    rough = (doubt @ crossed[..., None])[..., 0]
    variance = np.nansum(((Y - centre) / sd - X @ rough.T) ** 2, axis=0) / (grams[:, 0, 0] - count)
    errors = np.sqrt(variance[:, None] * np.linalg.diagonal(doubt)) * units
    mean = np.r_[0, rough[:, 1:].mean(axis=0)] * units
    spread = np.r_[1, np.hypot(rough[:, 1:].std(axis=0), _LEAST_SPREAD)] * units
    rough *= units
    rough[:, 0] += centre
    mean[:, 0], spread[:, 0], luck = premia.intercept_prior(
        checked, F, rough[:, 0], errors[:, 0], rough[:, 1:]
    )
    if "intercept" not in given:
        kept = spread[:, 0] ** 2 / (spread[:, 0] ** 2 + errors[:, 0] ** 2)
        rough[:, 0] = mean[:, 0] + kept * (rough[:, 0] - mean[:, 0])
        errors[:, 0] *= np.sqrt(kept)

    date, asset = dim("date", table.index), dim("asset", table.columns)
    factor, values = dim("factor", factors.columns), weak_regression(ones, F)
    if premia.has_premia(checked.convention):
        values = premia.without_luck(values, F, luck, checked.convention)
    linear = LinearPrior(given, values, values.update(ones, F))
    whitener = linear.covariance("factor_cov", (factor, dim("factor_b", factors.columns)))
    factor_mean = linear.intercept("factor_mean", whitener, factor)
    store_posterior(linear.guide)
    observed = data("observed_factors", F, date, factor)
    prior_mean, prior_sd = data("prior_mean", mean), data("prior_sd", spread)
    intercept, B = (
        given.declare(
            name,
            pm.Normal.dist(prior_mean[:, part], prior_sd[:, part]),
            start=setting(rough[:, part]),
            scale=setting(errors[:, part]),
            dims=dims,
        )
        for name, part, dims in (
            ("intercept", 0, [asset]),
            ("loadings", slice(1, None), [asset, factor]),
        )
    )
    noise = common.specific_sd(given, sd, sd * np.sqrt(variance), asset)
    average = data("factor_average", F.mean(axis=0), factor)
    pm.Deterministic("mu", intercept + B @ (factor_mean[0] - average), dims=asset)
    returns = data_with_gaps("observed_returns", table, date, asset)
    parts = observed - average, intercept, B.T, noise, setting(rough.T)
    observe_separately("returns", returns, (date, asset), *parts)
    observe(
        "factors",
        observed,
        (date, factor),
        X=pt.ones((observed.shape[0], 1)),
        B=factor_mean,
        whitener=whitener,
        law=Normal(),
        shape=[],
        near=linear.guide.mean,
    )


def structure(fit: Fitted) -> Structure:
    """Read a fit."""
    B, period = fit.draws["loadings"], np.zeros(len(common.observed_returns(fit)), dtype=int)
    intercept = fit.draws["intercept"] - B @ fit.constants["factor_average"]
    moments = fit.draws["factor_mean"], fit.draws["factor_cov"]
    return Structure(intercept, B[:, None], period, *moments, fit.draws["specific_sd"] ** 2)


def gibbs(fit: Fitted, size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Run one chain. The assets are independent, and their two steps nearly so."""
    mean, spread, sd = (fit.constants[name] for name in ("prior_mean", "prior_sd", "sample_sd"))
    F, average = fit.tables["factors"].to_numpy(), fit.constants["factor_average"]
    X = np.column_stack([np.ones(len(F)), F - average])
    grams, crossed, sums = _products(X, (fit.returns.to_numpy() - X @ mean.T) / sd)
    # In this basis the prior is standard normal and each asset's likelihood is diagonal.
    unit = spread / sd[:, None]
    values, basis = np.linalg.eigh(grams * unit[:, :, None] * unit[:, None, :])
    pull, counts = ((crossed * unit)[:, None] @ basis)[:, 0], grams[:, 0, 0].copy()
    variance = rng.uniform(0.2, 1, len(sd))
    kept, variances = np.empty((size, *mean.shape)), np.empty((size, len(sd)))
    for sweep in range(-common.BURN_IN, size * _THINNING):
        precision = 1 + values / variance[:, None]
        z = pull / variance[:, None] / precision + rng.standard_normal(mean.shape) / precision**0.5
        squares = sums + np.einsum("ik,ik->i", z, values * z - 2 * pull)
        update_variances(variance, np.maximum(squares, 1e-14 * sums), counts, rng)
        kept[max(sweep, 0) // _THINNING], variances[max(sweep, 0) // _THINNING] = z, variance
    coefficients = mean + spread * (kept.swapaxes(0, 1) @ basis.mT).swapaxes(0, 1)
    intercept, B = coefficients[..., 0], coefficients[..., 1:]
    factor_mean, factor_cov = stored_posterior(fit).draw(size, rng)
    return {
        "factor_cov": factor_cov,
        "factor_mean": factor_mean[:, 0],
        "intercept": intercept,
        "loadings": B,
        "specific_sd": np.sqrt(variances) * sd,
        "mu": intercept + (B @ (factor_mean - average).mT)[..., 0],
    }


def joint_log_density(fit: Fitted) -> np.ndarray:
    """Give each date's log density of the returns and the factors together."""
    model, Y, F = structure(fit), fit.returns.to_numpy(), fit.tables["factors"].to_numpy()
    root = np.linalg.cholesky(model.factor_cov)
    white = np.linalg.solve(root, (F - model.factor_mean[:, None]).mT)
    total = np.sum(white**2 + 2 * np.log(np.linalg.diagonal(root))[..., None] + LOG_TWO_PI, axis=1)
    for draw, variance in enumerate(model.variance):
        errors = Y - model.intercept[draw] - F @ model.loadings[draw, 0].T
        total[draw] += np.nansum(errors**2 / variance + np.log(variance) + LOG_TWO_PI, axis=1)
    return -total / 2


def _products(X: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give X'X, X'y and y'y on each asset's own dates."""
    filled = np.nan_to_num(Y)
    grams = np.tensordot(np.isfinite(Y).T * 1.0, X[:, :, None] * X[:, None, :], 1)
    return grams, filled.T @ X, np.sum(filled**2, axis=0)


def _check(factors: pd.DataFrame) -> None:
    require_factor_names(factors.columns, "factors")
    require_variation(factors, "factors")
    require_distinct(factors, "factors")
    centred = factors - factors.mean()
    lasting = (centred * centred.shift()).sum() / (centred**2).sum() > _MOST_AUTOCORRELATION
    if lasting.any() and len(factors) >= _LEAST_DATES_TO_JUDGE:
        report(
            f"factors: {listing(factors.columns[lasting])} moves like a level, and the model takes "
            "each date's value as news; pass its changes, with .diff()."
        )
