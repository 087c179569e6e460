"""Betas of many assets, under a prior that is learnt from their cross-section."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesfin import limits
from bayesfin.data.regressors import check_regressors, new_rows, with_constant
from bayesfin.data.returns import ReturnsOptions, check_returns
from bayesfin.data.tables import refuse_cells, require_dates, require_variation
from bayesfin.errors import InputError
from bayesfin.labels import listing
from bayesfin.models.calls import refittable
from bayesfin.models.fitted import Ahead, Fitted, Outcomes, Simulation
from bayesfin.models.parts import premia
from bayesfin.models.parts.building import data, dim, new_model, setting
from bayesfin.models.parts.closed_form import store_posterior, stored_posterior
from bayesfin.models.parts.linear import data_with_gaps
from bayesfin.models.parts.priors import Priors, PriorsArgument
from bayesfin.models.parts.separate import observe_separately
from bayesfin.models.pricing.sample import require_same_unit
from bayesfin.models.registry import register
from bayesfin.priors.conjugate import NormalInverseWishart
from bayesfin.priors.joint import require_independent

_LEAST_ASSETS = 3
_LEAST_DATES = 3
_POOLING_STEPS = 20
_MOST_COVARIANCE_NUMBERS = 20_000_000


@refittable
def hierarchical_betas(
    returns: Any,
    factors: Any,
    *,
    priors: PriorsArgument = None,
    name: str | None = None,
    **reading: Unpack[ReturnsOptions],
) -> pm.Model:
    """Model r = alpha + factors beta + sigma z, with each beta ~ Normal(beta_mean, beta_sd).

    A beta that its own history pins down poorly moves towards those of the other assets.

    Parameters
    ----------
    returns : DataFrame or array
        Dates by assets. NaN is unobserved, so each asset counts with all of its own history.
    factors : Series, DataFrame or array
        The market's return, or several factors', in the unit of `returns`. No rate is taken off.
    priors : dict, optional
        May set `beta_mean`, `beta_sd`, `alpha` and `sigma`.
    name : str, optional
        Build inside the enclosing model, with this prefix.
    **reading
        `kind`, `unit`, `periods_per_year` and `risk_free`; see docs/conventions.md.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> returns, factors = bf.datasets.industries()[-36:], bf.datasets.factors()
    >>> model = bf.models.hierarchical_betas(returns, factors["Mkt-RF"], risk_free=factors["RF"])
    >>> model.named_vars_to_dims["beta"]
    ('factor', 'asset')
    """
    given = Priors(priors, ["beta_mean", "beta_sd", "alpha", "sigma"])
    checked = check_returns(
        returns, others={"factors": check_regressors(factors, "factors")}, **reading
    )
    Y, F = checked.table, checked.others["factors"]
    checked.convention.require_returns(F, "factors")
    refuse_cells(F.isna(), "factors", "has no value", "fill it in, or drop that date")
    require_dates(len(F), F.shape[1] + 3, "hierarchical_betas")
    require_variation(F, "factors")
    require_same_unit(Y, F, checked.convention)
    require_independent(with_constant(F), "their covariance", "or combine them")
    if Y.shape[1] < _LEAST_ASSETS:
        raise InputError(
            f"hierarchical_betas learns from at least {_LEAST_ASSETS} assets, and got "
            f"{Y.shape[1]}; use regression."
        )
    if len(short := Y.columns[Y.count() < _LEAST_DATES]):
        raise InputError(f"{listing(short)} has fewer than {_LEAST_DATES} dates; drop the asset.")
    if "sigma" not in given:
        premia.require_credible_variances(Y, "hierarchical_betas")
    own, average = _Separate.of(with_constant(F).to_numpy(), Y.to_numpy()), F.mean().to_numpy()
    line, line_sd, luck = premia.intercept_prior(
        checked, F.to_numpy(), *own.pooled(average, Y.count().to_numpy())
    )

    with new_model(name) as model:
        date, asset, factor = (
            dim("date", Y.index),
            dim("asset", Y.columns),
            dim("factor", F.columns),
        )
        unit = setting(
            Y.std().median() / F.std()
        )  # a beta that would explain a typical asset whole
        sigma_prior = pm.LogNormal.dist(setting(np.log(own.sd)), 1)
        sigma = given.declare("sigma", sigma_prior, lower=0.0, start=setting(own.sd), dims=[asset])
        spread = given.declare(
            "beta_sd", pm.HalfNormal.dist(unit), lower=0.0, start=unit / 4, dims=[factor]
        )

        # Each start and scale is the variable's rough posterior given those before it, which keeps
        # the geometry even whether the data or the prior dominates.
        slopes, noise = setting(own.B[1:]), setting(own.noise)
        worth = 1 / (noise + spread[:, None] ** 2)
        centre = given.declare(
            "beta_mean",
            pm.Normal.dist(0, 2.5 * unit),
            start=(worth * slopes).sum(axis=1) / worth.sum(axis=1),
            scale=worth.sum(axis=1) ** -0.5,
            dims=[factor],
        )
        kept = worth * spread[:, None] ** 2
        beta = Priors(None, ["beta"]).declare(
            "beta",
            pm.Normal.dist(centre[:, None], spread[:, None]),
            start=centre[:, None] + kept * (slopes - centre[:, None]),
            scale=pt.sqrt(kept * noise),
            dims=[factor, asset],
        )
        start = setting(own.B[0]) - pt.sum(setting(own.centres) * (beta - slopes), axis=0)
        scale = sigma / setting(np.sqrt(Y.count()))
        usual, width = setting(line) - setting(average) @ beta, setting(line_sd)
        if "alpha" not in given:
            kept = width**2 / (width**2 + scale**2)
            start, scale = usual + kept * (start - usual), scale * pt.sqrt(kept)
            if premia.has_premia(checked.convention):
                prior = NormalInverseWishart.diffuse(1, F.shape[1])
                prior = premia.without_luck(prior, F.to_numpy(), luck, checked.convention)
                store_posterior(prior, "factor_prior")
        alpha = given.declare(
            "alpha", pm.Normal.dist(usual, width), start=start, scale=scale, dims=[asset]
        )
        parts = data("factors", F, date, factor), alpha, beta, sigma, setting(own.B)
        observed = data_with_gaps("observed_returns", Y, date, asset)
        observe_separately("returns", observed, (date, asset), *parts)
    for key, sd in {"beta_sd": spread, "sigma": sigma}.items():
        if sd.owner is None and not sd.get_value().all():
            raise InputError(f"The fixed value of {key!r} must be positive.")
    return _FAMILY.describe(model, checked, [*given.names, "beta"], sampler={"target_accept": 0.9})


@dataclass(frozen=True)
class _Separate:
    """Each asset's own regression: coefficients, residual sd, slopes' variances, factor means."""

    B: np.ndarray
    sd: np.ndarray
    noise: np.ndarray
    centres: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, Y: np.ndarray) -> "_Separate":
        # A weak ridge from all the dates serves an asset that has too few of its own.
        ridge = np.diag(np.r_[0, X[:, 1:].var(axis=0)]) / 100
        parts = []
        for y in Y.T:
            x, y = X[~np.isnan(y)], y[~np.isnan(y)]
            inverse = np.linalg.inv(x.T @ x + ridge)
            B = inverse @ x.T @ y
            spare = len(y) - len(B)
            variance = np.sum((y - x @ B) ** 2) / spare if spare > 1 else y.var(ddof=1)
            parts.append((B, variance**0.5, variance * np.diag(inverse)[1:], x[:, 1:].mean(axis=0)))
        return cls(*(np.array(part).T for part in zip(*parts, strict=True)))

    def pooled(self, average: np.ndarray, dates: np.ndarray) -> tuple[np.ndarray, ...]:
        """Give the means at the factors' `average`, their errors, and Vasicek's betas by asset."""
        slopes, away = self.B[1:], average[:, None] - self.centres
        spread = slopes.var(axis=1)[:, None]
        for _ in range(_POOLING_STEPS):
            worth = 1 / (self.noise + spread)
            centre = np.average(slopes, axis=1, weights=worth, keepdims=True)
            gaps, doubt = spread * worth * (slopes - centre), spread * worth * self.noise
            spread = np.mean(gaps**2 + doubt, axis=1, keepdims=True)
        means = self.B[0] + np.sum(self.centres * slopes + away * (centre + gaps), axis=0)
        errors = np.sqrt(self.sd**2 / dates + np.sum(doubt * away**2, axis=0))
        return means, errors, (centre + gaps).T


def _simulate(fit: Fitted, ahead: Ahead) -> Simulation:
    alpha, beta, sigma = (fit.draws[name] for name in ("alpha", "beta", "sigma"))
    (draws, count, assets), periods, rng = beta.shape, ahead.horizon, ahead.rng
    factor_mean, factor_cov = _factor_moments(fit, rng)
    exposures = np.linalg.cholesky(factor_cov).mT @ beta
    mean = alpha + (factor_mean @ beta)[:, 0]
    paths = rng.standard_normal((ahead.repeats, draws, periods, assets)) * sigma[:, None]
    paths += mean[:, None] + rng.standard_normal((ahead.repeats, draws, periods, count)) @ exposures

    # The pooled moments use every draw; a whole matrix is formed for only as many as fit.
    stacked, deviations = exposures.reshape(-1, assets), mean - mean.mean(axis=0)
    average = stacked.T @ stacked / draws + np.diag(np.mean(sigma**2, axis=0))
    pooled = periods * average + periods**2 * deviations.T @ deviations / draws
    some = slice(None, None, -(-draws * assets**2 // _MOST_COVARIANCE_NUMBERS))
    cov = exposures[some].mT @ exposures[some] + sigma[some, None] ** 2 * np.eye(assets)
    return Simulation(
        paths, periods * mean[some], periods * cov, pooled=(periods * mean.mean(axis=0), pooled)
    )


def _factor_moments(fit: Fitted, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw the factors' means and covariance; one draw gets the posterior mean."""
    F, draws = fit.tables["factors"].to_numpy(), fit.size
    count, prior = F.shape[1], NormalInverseWishart.diffuse(1, F.shape[1])
    if "factor_prior_mean" in fit.constants:
        prior = stored_posterior(fit, "factor_prior")
    posterior = prior.update(np.ones((len(F), 1)), F)
    if draws == 1:
        return posterior.mean[None], posterior.scale[None] / (posterior.df - count - 1)
    return posterior.draw(draws, rng)


def _predict(fit: Fitted, X: Any, rng: np.random.Generator) -> Outcomes:
    rows, sigma = new_rows(X, fit.tables["factors"].columns), fit.draws["sigma"][:, None]
    limits.require_memory(
        3 * sigma.size * len(rows), f"Predicting {len(rows):,} rows", "pass fewer at a time"
    )
    mean = fit.draws["alpha"][:, None] + rows.to_numpy() @ fit.draws["beta"]
    return Outcomes(rows.index, mean, sigma**2, rng.normal(mean, sigma))


_FAMILY = register("hierarchical_betas", simulate=_simulate, predict=_predict)
