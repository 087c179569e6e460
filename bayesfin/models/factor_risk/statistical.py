"""Latent factors: r ~ Normal(mu, B B' + diag(specific_sd^2))."""

from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesfin.errors import InputError, report
from bayesfin.kernels.factor_sweeps import sweep_latent
from bayesfin.kernels.shortcuts import SUM, remember
from bayesfin.labels import require_count
from bayesfin.models.factor_risk import common
from bayesfin.models.factor_risk.common import LOG_TWO_PI, Structure, log_density, terms
from bayesfin.models.factor_risk.loadings import Anchor, latent_loadings
from bayesfin.models.factor_risk.variational import WIDTH, Estimate, Panel, estimate, loadings_df
from bayesfin.models.fitted import Fitted
from bayesfin.models.parts.building import Reparameterisation, Tensor, data, declare, dim, setting
from bayesfin.models.parts.linear import data_with_gaps
from bayesfin.models.parts.priors import Priors

NAMES = ["mu", "loadings", "specific_sd"]
_SPARE_DATES = 3
_MOST_SEARCHED = 40
_FALLS_TO_STOP = 2
_DISPERSION = 0.2
_WORK_OF_AN_ASSET = 100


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
    panel = Panel.of(Y, np.nanmean(Y, axis=0), np.nanstd(Y, axis=0))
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


def build(table: pd.DataFrame, rough: Estimate, rotated: bool, given: Priors) -> None:
    """Add the model to the open one."""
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
    average = data("sample_mean", centre, asset)
    if "mu" in given:
        mu = given.declare("mu", start=setting(start), scale=setting(sd / dates**0.5), dims=[asset])
    else:
        chart = start, anchor.noise / dates**0.5, anchor.axes, np.hypot(1, anchor.strengths)
        mu = declare(
            "mu",
            "FactorNormal",
            [average, B, noise, *map(setting, chart)],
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
    centre, sd = fit.constants["sample_mean"], fit.constants["sample_sd"]
    anchor = Anchor(*(fit.constants[f"anchor_{field.name}"] for field in fields(Anchor)))
    panel = Panel.of(common.observed_returns(fit).to_numpy(), centre, sd)
    assets, count = anchor.axes.shape
    rows = panel.filled, panel.runs, panel.ones, float(panel.dates.sum() - len(panel.ones))
    every = common.thinning(assets * (count + 2) * (len(panel.ones) + _WORK_OF_AN_ASSET))

    # The noise of an asset with a high leverage hides behind the doubt about the factors.
    leverage = np.minimum(anchor.axes**2 @ (1 - 1 / (1 + anchor.strengths**2)), 0.99)
    unexplained = (anchor.noise / sd) ** 2 / (1 - leverage)
    steps = 2 * unexplained * np.sqrt(2 / panel.totals[0]) * (leverage > 0.25)
    chances = leverage**4 / np.sum(leverage**4)

    coefficients = np.column_stack([np.zeros(assets), anchor.loadings / sd[:, None]])
    coefficients += rng.normal(0, _DISPERSION, coefficients.shape)
    variance, prior = rng.uniform(0.2, 1, assets), (loadings_df(count), WIDTH)
    nudged = rng.choice(assets, (common.BURN_IN + size, every), p=chances)
    kept, variances = np.empty((size, *coefficients.shape)), np.empty((size, assets))
    for draw, which in enumerate(nudged, -common.BURN_IN):
        nudges = which, steps[which] * rng.standard_normal(every)
        state = coefficients, variance, rng
        sweep_latent(*rows, panel.totals, prior, nudges, *state)
        kept[max(draw, 0)], variances[max(draw, 0)] = coefficients, variance
    kept *= sd[:, None]
    return {
        "loadings": anchor.identified(kept[..., 1:]),
        "specific_sd": np.sqrt(variances) * sd,
        "mu": centre + kept[..., 0],
    }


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
    """The means, whitened by a rough estimate of the covariance."""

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
