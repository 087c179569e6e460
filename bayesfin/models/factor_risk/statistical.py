"""Latent factors: r ~ Normal(mu, B B' + diag(specific_sd^2))."""

from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesfin.data.returns import Returns
from bayesfin.errors import InputError, report
from bayesfin.kernels.factor import split_runs
from bayesfin.kernels.factor_sweeps import sweep_latent, walk_ridges
from bayesfin.kernels.shortcuts import SUM, remember
from bayesfin.labels import require_count
from bayesfin.models.factor_risk import common
from bayesfin.models.factor_risk.common import LOG_TWO_PI, Structure, log_density, terms
from bayesfin.models.factor_risk.loadings import Anchor, latent_loadings
from bayesfin.models.factor_risk.means import FactorNormal
from bayesfin.models.factor_risk.ridges import Ridges
from bayesfin.models.factor_risk.variational import WIDTH, Estimate, Panel, estimate, loadings_df
from bayesfin.models.fitted import Fitted
from bayesfin.models.parts.building import Reparameterisation, Tensor, data, declare, dim, setting
from bayesfin.models.parts.linear import data_with_gaps
from bayesfin.models.parts.premia import line_for
from bayesfin.models.parts.priors import Priors

NAMES = ["mu", "loadings", "specific_sd"]
_SPARE_DATES = 3
_MOST_SEARCHED = 40
_FALLS_TO_STOP = 2
_DISPERSION = 3.0  # standard errors
_DRAWS_BETWEEN_TUNINGS = 50
_WORK_OF_AN_ASSET = 100
_MOST_ROUNDS = 10
_ROWS_FOR_A_ROOT = 4  # for each asset


def estimates(table: pd.DataFrame, least: int | None, most: int | None) -> dict[int, Estimate]:
    """Fit each number of factors in a range; with no `most`, until the evidence has turned down."""
    assets, Y = table.shape[1], table.to_numpy()
    # Ledermann's bound: past it, there are more parameters than covariances.
    possible = int((2 * assets + 1 - np.sqrt(8 * assets + 1)) / 2)
    if most is not None:
        require_count(most, "n_factors", most=common.MOST_FACTORS)
    if (wanted := most or 1) > possible:
        needed = int(np.ceil(wanted + (1 + np.sqrt(1 + 8 * wanted)) / 2))
        raise InputError(
            f"{_spelled(wanted)} can be told apart from specific risk only with at least {needed} "
            f"assets, and there are {assets}; use fewer factors, or mean_covariance."
        )
    common.require_own_dates(table, wanted + _SPARE_DATES, f"factor_model with {_spelled(wanted)}")
    panel = Panel.of(Y, np.nanmean(Y, axis=0), np.nanstd(Y, axis=0), prior_date=True)
    found: dict[int, Estimate] = {}
    for count in range(least or 1, (most or min(possible, len(Y) // 2, _MOST_SEARCHED)) + 1):
        found[count] = estimate(panel, count)
        if most is None and count - best(found) >= _FALLS_TO_STOP:
            break
    if most is None and best(found) == _MOST_SEARCHED:
        report(f"The evidence still rises at {_MOST_SEARCHED} factors; pass n_factors= for more.")
    return found


def best(found: dict[int, Estimate]) -> int:
    """Give the number of factors with the most evidence."""
    return max(found, key=lambda count: found[count].log_evidence)


def build(checked: Returns, rough: Estimate, rotated: bool, given: Priors) -> None:
    """Add the model to the open one."""
    table = checked.table
    Y, count = table.to_numpy(), rough.coefficients.shape[1] - 1
    common.require_own_dates(table, count + _SPARE_DATES, f"factor_model with {_spelled(count)}")
    centre, sd, dates = np.nanmean(Y, axis=0), np.nanstd(Y, axis=0), table.count().to_numpy()
    anchor, start = Anchor.of(rough, sd, rotated), centre + sd * rough.coefficients[:, 0]
    date, asset = dim("date", table.index), dim("asset", table.columns)
    factor = dim("factor", [f"factor {k + 1}" for k in range(count)])
    for field in fields(Anchor):
        data(f"anchor_{field.name}", getattr(anchor, field.name))

    if "loadings" in given:
        step = np.outer(anchor.noise / dates**0.5, np.ones(count))
        near = {"start": setting(anchor.loadings), "scale": setting(step)}
        B = given.declare("loadings", dims=[asset, factor], **near)
    else:
        B = latent_loadings(anchor, sd, len(Y), (asset, factor))
    noise = common.specific_sd(given, sd, anchor.noise, asset)
    if "mu" in given:
        mu = given.declare("mu", start=setting(start), scale=setting(sd / dates**0.5), dims=[asset])
    else:
        cov = anchor.loadings @ anchor.loadings.T + np.diag(anchor.noise**2)
        prior, guide = map(FactorNormal.near, line_for(checked, start, cov))
        axes, strengths, _ = np.linalg.svd(guide.loadings / guide.sd[:, None], full_matrices=False)
        chart = guide.mean, guide.sd, axes, np.hypot(1, strengths)
        stored = [data(f"mu_prior_{x.name}", getattr(prior, x.name)) for x in fields(prior)]
        mu = declare(
            "mu",
            "FactorNormal",
            [*stored, *map(setting, chart)],
            logp=lambda x, mean, B, sd, *_: log_density(x, *terms((x - mean)[None], B, sd))[0],
            draw=lambda mean, B, sd, *_: _draw(mean, B, sd, 1)[0],
            start=lambda mean, B, sd, start, *_: start,
            transform=_WhiteMean(),
            dims=[asset],
        )
    observed = data_with_gaps("observed_returns", table, date, asset)
    declare(
        "returns",
        "FactorNormal",
        [mu, B, noise, observed.shape[0]],
        logp=_logp_by_date if np.isnan(Y).any() else _logp,
        draw=_draw,
        dims=(date, asset),
        observed=observed,
    )


def structure(fit: Fitted) -> Structure:
    """Read a fit."""
    B, period = fit.draws["loadings"], np.zeros(len(common.observed_returns(fit)), dtype=int)
    draws, _, count = B.shape
    unit = np.broadcast_to(np.eye(count), (draws, count, count))
    variance = fit.draws["specific_sd"] ** 2
    return Structure(fit.draws["mu"], B[:, None], period, np.zeros((draws, count)), unit, variance)


def gibbs(fit: Fitted, size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Run one chain, from a start of its own."""
    sd, Y = fit.constants["sample_sd"], common.observed_returns(fit).to_numpy()
    anchor = Anchor(*(fit.constants[f"anchor_{field.name}"] for field in fields(Anchor)))
    centre, *spread = (fit.constants[f"mu_prior_{field.name}"] for field in fields(FactorNormal))
    means = FactorNormal(np.zeros(len(sd)), spread[0] / sd[:, None], spread[1] / sd)
    panel = Panel.of(Y, centre, sd, prior_date=False)
    (assets, count), ones, counts, dates = anchor.axes.shape, panel.ones, panel.totals[0], len(Y)
    missing = panel.runs.missing.repeat(np.diff(panel.runs.edges), axis=0)
    present, gaps = ones[:, None] * ~missing, np.nonzero(missing)
    totals, prior = ones @ panel.filled, (loadings_df(count), WIDTH)
    every = common.thinning(assets * (count + 2) * (len(ones) + _WORK_OF_AN_ASSET))
    is_long = len(ones) > _ROWS_FOR_A_ROOT * assets and missing.any()
    # The more assets there are for each date, the more the loadings and the means pin each other.
    rounds = min(1 + assets // dates, _MOST_ROUNDS)
    fixed = panel.runs, float(dates - len(ones)), counts, prior, -(-every // rounds)

    # From further off, a chain may settle on a poorer set of weak factors, and never leave it.
    noise, errors = anchor.noise / sd, np.minimum(_DISPERSION / np.sqrt(counts), 0.5)
    B = anchor.loadings / sd[:, None] + rng.normal(0, (errors * noise)[:, None], (assets, count))
    variance, ridges = noise**2 * rng.lognormal(0, 2**0.5 * errors), None
    rows = panel.filled - present * totals / counts
    kept = [np.empty((size, *shape)) for shape in (B.shape, (assets,), (assets,))]
    for draw in range(-common.BURN_IN, size):
        for _ in range(rounds):
            F = sweep_latent(rows, *fixed, B, variance, rng)
            # The factors' average is drawn with the means, as each would pin the other.
            F -= np.outer(ones, ones @ F / dates)
            averages = (totals - np.vecdot(B, present.T @ F)) / counts
            mu, w = means.draw_given(averages, np.sqrt(variance / counts), B / dates**0.5, rng)
            rows = panel.filled - present * mu
        if ridges is not None or is_long:
            whole = rows.copy()
            whole[gaps] = np.vecdot(F[gaps[0]] + w / dates**0.5, B[gaps[1]])
            whole[gaps] += np.sqrt(variance)[gaps[1]] * rng.standard_normal(len(gaps[1]))
            _mix(whole, dates, ridges, B, variance, rng)
        if -common.BURN_IN < draw <= 0 and draw % _DRAWS_BETWEEN_TUNINGS == 0:
            ridges = Ridges.at(B, variance, counts)
        for store, part in zip(kept, (B, variance, mu), strict=True):
            store[max(draw, 0)] = part
    return {
        "loadings": anchor.identified(kept[0] * sd[:, None]),
        "specific_sd": np.sqrt(kept[1]) * sd,
        "mu": centre + kept[2] * sd,
    }


def _mix(
    rows: np.ndarray,
    dates: int,
    ridges: Ridges | None,
    B: np.ndarray,
    variance: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Make the moves that need rows without gaps.

    Many rows give way to their triangular root, on which the many sweeps that a weak factor needs
    cost about as much as one did.
    """
    assets, prior = len(B), (loadings_df(B.shape[1]), WIDTH)
    if len(rows) > _ROWS_FOR_A_ROOT * assets:
        sweeps, products = 2 * len(rows) // (assets + _WORK_OF_AN_ASSET), rows.T @ rows
        products.flat[:: assets + 1] *= 1 + 1e-13  # an asset may be a copy of another
        rows, runs = split_runs(np.linalg.cholesky(products).T.copy(), np.zeros(assets))
        spare, counts = float(dates - assets), np.full(assets, float(dates))
        sweep_latent(rows, runs, spare, counts, prior, sweeps, B, variance, rng)
    if ridges is not None:
        sums, chosen = np.vecdot(rows.T, rows.T), ridges.choose(len(rows), rng)
        walk_ridges(rows, sums, float(dates), prior, ridges[:4], chosen, B, variance, rng)


def _logp_by_date(value: Tensor, mu: Tensor, B: Tensor, sd: Tensor, _: Tensor) -> Tensor:
    return log_density(value, *terms(value - mu, B, sd))


def _logp(value: Tensor, mu: Tensor, B: Tensor, sd: Tensor, dates: Tensor) -> Tensor:
    """Give each date's log density. Its sum needs no more rows than there are assets."""
    centre, count = value.mean(axis=0), value.shape[0].astype("float64")
    # With mode="r", PyTensor gives a row for each date, though it infers one for each asset.
    rows = [pt.linalg.qr(value - centre, mode="economic")[1], pt.sqrt(count) * (centre - mu)[None]]
    squares, log_dets = terms(pt.concatenate(rows), B, sd)
    total = -(squares.sum() + count * log_dets[0] + count * value.shape[1] * LOG_TWO_PI) / 2
    return remember(_logp_by_date(value, mu, B, sd, dates), SUM, total)


def _draw(mu: Tensor, B: Tensor, sd: Tensor, dates: Tensor) -> Tensor:
    return pm.Normal.dist(mu + pm.Normal.dist(size=(dates, B.shape[1])) @ B.T, sd)


class _WhiteMean(Reparameterisation):
    """The means, whitened by a rough estimate of their posterior."""

    ndim_supp = 1

    def to_free(self, mu: Tensor, *parameters: Any) -> Tensor:
        start, step, axes, stretch = parameters[3:]
        scaled = (mu - start) / step
        return scaled + axes @ ((1 / stretch - 1) * (scaled @ axes))

    def from_free(self, free: Tensor, *parameters: Any) -> Tensor:
        start, step, axes, stretch = parameters[3:]
        return start + step * (free + axes @ ((stretch - 1) * (free @ axes)))

    def log_jacobian(self, free: Tensor, *parameters: Any) -> Tensor:
        _, step, _, stretch = parameters[3:]
        return pt.log(step).sum() + pt.log(stretch).sum()


def _spelled(count: int) -> str:
    return f"{count} factor{'s' * (count > 1)}"
