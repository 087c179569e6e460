"""Returns on known exposures, date by date, with the factors' returns pooled over the dates."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import linalg

from bayesfin.data.exposures import Exposures, check_exposures
from bayesfin.data.returns import Returns, ReturnsOptions, check_returns
from bayesfin.data.tables import require_variation
from bayesfin.errors import InputError, report
from bayesfin.kernels.factor import factor_terms, infer_factors, split_runs
from bayesfin.kernels.factor_sweeps import sweep_known, trade_variance
from bayesfin.labels import listing, require_count, when
from bayesfin.models.calls import refittable
from bayesfin.models.factor_risk import common
from bayesfin.models.factor_risk.common import Structure
from bayesfin.models.fitted import Fitted
from bayesfin.models.parts import premia
from bayesfin.models.parts.building import Tensor, data, declare, dim, new_model
from bayesfin.models.parts.closed_form import store_posterior, stored_posterior
from bayesfin.models.parts.conjugate import colour
from bayesfin.models.parts.linear import LinearPrior, data_with_gaps
from bayesfin.models.parts.priors import Priors, PriorsArgument
from bayesfin.models.registry import register
from bayesfin.predictive.factors import require_factor_names
from bayesfin.priors.conjugate import NormalInverseWishart

_LEAST_DATES, _DATES_TO_JUDGE = 4, 12
_WORK_OF_A_DATE = 40
_WEAK_SHARE = 0.5
_MOST_EXCESS_VOLATILITY = 2.0
_TRADES = 10


@refittable
def cross_section(
    returns: Any,
    exposures: Any,
    *,
    priors: PriorsArgument = None,
    name: str | None = None,
    **reading: Unpack[ReturnsOptions],
) -> pm.Model:
    """Model each date's returns as known exposures times that date's factor returns, plus noise.

    The factor returns are normal with `factor_mean` and `factor_cov`, and are summed out;
    `factor_scores` gives them. `fit` uses a Gibbs sampler unless the model is given priors or
    edited.

    Parameters
    ----------
    returns : DataFrame or array
        Dates by assets. NaN is unobserved.
    exposures : DataFrame or dict
        Assets by factors; or (date, asset) by factors; or a dict from each factor to a Series by
        asset or a table of dates by assets. A dated value holds for the returns *after* its date.
        Text, such as an industry, gives a factor for each category. A "market" factor of ones is
        added unless the others sum to one.
    priors : dict, optional
        For `factor_mean`, `factor_cov` and `specific_sd`.
    name : str, optional
        Build inside the enclosing model, with this prefix.
    **reading
        `kind`, `unit`, `periods_per_year` and `risk_free`; see docs/conventions.md.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> returns = bf.datasets.industries()
    >>> cyclical = pd.Series(returns.columns.isin(["Durbl", "Manuf"]), returns.columns)
    >>> bf.models.cross_section(returns, {"cyclical": cyclical}).coords["factor"]
    ('market', 'cyclical')
    """
    given = Priors(priors, ["factor_mean", "factor_cov", "specific_sd"])
    checked = common.with_data(check_returns(returns, **reading))
    checked, known = _exposed(checked, check_exposures(exposures, checked.table))
    table, X, period = checked.table, known.values, known.period
    sd = np.nanstd(table.to_numpy(), axis=0)
    _require_fitting_exposures(table, X, period)
    F, variance = _rough_fit(table.to_numpy() / sd, X / sd[:, None], period)
    scale = np.diag(F.var(axis=0, ddof=1))
    prior = NormalInverseWishart(F.mean(axis=0)[None], np.eye(1), len(scale) + 2.0, scale)
    if premia.has_premia(checked.convention):
        line, weights = premia.default_moments(checked).means.mean, 1 / (sd * np.sqrt(variance))
        centre = np.linalg.lstsq(X[-1] * weights[:, None], line * weights)[0]
        prior = premia.with_premia(prior, F, centre, checked.convention)
    linear = LinearPrior(given, prior, prior.update(np.ones((len(F), 1)), F))

    with new_model(name) as model:
        date, asset = dim("date", table.index), dim("asset", table.columns)
        factor = dim("factor", known.names)
        whitener = linear.covariance("factor_cov", (factor, dim("factor_b", known.names)))
        mean = linear.intercept("factor_mean", whitener, factor)[0]
        noise = common.specific_sd(given, sd, sd * np.sqrt(variance), asset)
        store_posterior(prior, "prior")
        pm.Deterministic("mu", data("loadings", X[-1], asset, factor) @ mean, dims=asset)
        declare(
            "returns",
            "FactorNormal",
            [data("exposures", X), data("exposure_of_date", period, date), mean, whitener, noise],
            logp=_logp,
            draw=_draw,
            dims=(date, asset),
            observed=data_with_gaps("observed_returns", table, date, asset),
        )
    inexact = common.why_no_gibbs(given)
    return _FAMILY.describe(
        model,
        checked,
        given.names,
        inexact=inexact,
        chained=True,
        method="exact",
        of_all_dates=["exposures"],
    )


def _exposed(checked: Returns, known: Exposures) -> tuple[Returns, Exposures]:
    """Leave out the returns that come before their asset's exposures, and check what remains."""
    require_factor_names(known.names, "exposures")
    require_count(len(known.names), "The number of factors", most=common.MOST_FACTORS)
    table, unknown = checked.table, np.isnan(known.values).any(axis=2)
    if table.shape[1] <= len(known.names):
        raise InputError(
            f"cross_section needs more assets than factors, and got {table.shape[1]} for "
            f"{listing(known.names)}; use fewer exposures."
        )
    if (early := table.notna() & unknown[known.period]).any(axis=None):
        report(
            f"Left out {early.sum().sum():,} returns, from {when(early.any(axis=1).idxmax())}, "
            "that have no earlier exposures; an exposure holds for the returns after its date."
        )
    table = table.mask(early)
    seen = table.notna().any(axis=1).to_numpy()
    common.require_own_dates(table, _LEAST_DATES, "cross_section")
    require_variation(table, "returns")
    values = np.where(unknown[..., None], 0, known.values)
    return replace(checked, table=table[seen]), Exposures(known.names, values, known.period[seen])


def _require_fitting_exposures(table: pd.DataFrame, X: np.ndarray, period: np.ndarray) -> None:
    """Refuse an asset far calmer than its exposures: it would pin the factors to itself."""
    fitted = _fitted(_rough_fit(table.to_numpy(), X, period, rounds=1)[0], X, period)
    ratios = (
        pd.DataFrame(fitted, table.index, table.columns).where(table.notna()).std() / table.std()
    )
    if len(calm := ratios[(ratios > _MOST_EXCESS_VOLATILITY) & (table.count() >= _DATES_TO_JUDGE)]):
        raise InputError(
            f"The exposures of {listing(calm.index)} give it {calm.max():.1f} times its own "
            "volatility, as those of stocks would give bonds or bills. Give it a category of its "
            "own and no other exposure, drop it, or use factor_model."
        )


def _fitted(F: np.ndarray, X: np.ndarray, period: np.ndarray) -> np.ndarray:
    fitted = np.empty((len(F), X.shape[1]))
    for at in np.unique(period):
        fitted[period == at] = F[period == at] @ X[at].T
    return fitted


def _rough_fit(
    Y: np.ndarray, X: np.ndarray, period: np.ndarray, rounds: int = 2
) -> tuple[np.ndarray, np.ndarray]:
    """Give each date's factor returns by weighted least squares, and each asset's variance."""
    filled, runs = split_runs(np.ascontiguousarray(Y), period * 1.0)
    X, variance = np.ascontiguousarray(X), np.ones(Y.shape[1])
    ridge = np.diag(np.mean(X**2, axis=(0, 1))) / 1000
    for _ in range(rounds):
        F = infer_factors(filled, runs, X, variance, ridge)[0]
        variance = np.maximum(np.nanmean((Y - _fitted(F, X, period)) ** 2, axis=0), 0.01)
    # A factor that no return bears on yet gets the variance at which it would explain a tenth.
    idle = np.cos(np.arange(len(F)))[:, None] / np.sqrt(5000 * np.diag(ridge))
    return np.where(np.ptp(F, axis=0) > 0, F, idle), variance


def _logp(value: Tensor, X: Tensor, period: Tensor, mean: Tensor, W: Tensor, sd: Tensor) -> Tensor:
    flat = X.reshape((-1, X.shape[2]))
    means = (flat @ mean).reshape((X.shape[0], X.shape[1]))[period.astype("int64")]
    B = pt.linalg.solve_triangular(W.T, flat.T, lower=False).T.reshape(X.shape)
    return common.log_density(value, *factor_terms(value - means, period, B, sd**2))


def _draw(X: Tensor, period: Tensor, mean: Tensor, W: Tensor, sd: Tensor) -> Tensor:
    F = mean + colour(pm.Normal.dist(size=(period.shape[0], X.shape[2])), W)
    return pm.Normal.dist(pt.sum(X[period.astype("int64")] * F[:, None], axis=2), sd)


def _structure(fit: Fitted) -> Structure:
    X, variance = fit.constants["exposures"], fit.draws["specific_sd"] ** 2
    return Structure(
        np.zeros_like(variance),
        np.broadcast_to(X, (fit.size, *X.shape)),
        fit.tables["exposure_of_date"].to_numpy(int)[:, 0],
        fit.draws["factor_mean"],
        fit.draws["factor_cov"],
        variance,
    )


def _gibbs(fit: Fitted, size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Run one chain, from a start of its own."""
    table: pd.DataFrame = common.observed_returns(fit)
    sd, law = fit.constants["sample_sd"], stored_posterior(fit, "prior")
    X = np.ascontiguousarray(fit.constants["exposures"] / sd[:, None])
    Y, period = np.ascontiguousarray(table / sd), np.array(fit.tables["exposure_of_date"]).ravel()
    filled, runs = split_runs(Y, period)
    counts, (dates, assets), count = np.array(table.count(), dtype=float), Y.shape, X.shape[2]
    every = common.thinning(dates * (count + 2) * (assets + _WORK_OF_A_DATE))
    prior = np.array(law.mean[0]), law.precision.item(), law.df, np.array(law.scale, order="C")
    mean, precision = prior[0].copy(), np.diag(rng.uniform(0.3, 3, count) / np.diag(law.scale))
    state = mean, precision, rng.uniform(0.2, 1, assets)
    kept = [np.empty((size, *part.shape)) for part in state]
    directions, alone = np.zeros((1, count)), _own_factors(X[np.unique(period).astype(int)])
    for draw in range(-common.BURN_IN, size):
        if draw in (-common.BURN_IN // 2, 0):
            directions = _weak_directions(
                infer_factors(filled, runs, X, state[2], precision)[1], precision
            )
            every = max(every, 2 * len(directions))
        chosen = directions[rng.integers(len(directions), size=every)]
        sweep_known(filled, runs, X, counts, prior, chosen, *state, rng)
        for asset, direction in alone:
            trade_variance(asset, direction, prior, _TRADES, *state, rng)
        for store, part in zip(kept, state, strict=True):
            store[max(draw, 0)] = part
    cov = np.linalg.inv(kept[1])
    return {
        "factor_cov": (cov + cov.mT) / 2,
        "factor_mean": kept[0],
        "specific_sd": np.sqrt(kept[2]) * sd,
        "mu": kept[0] @ fit.constants["loadings"].T,
    }


def _own_factors(X: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Give each asset that alone carries some mix of the factors in every period, and that mix."""
    gram, pulls = np.tensordot(X, X, ([0, 1], [0, 1])), X.sum(axis=0)
    scale = np.sqrt(np.diag(gram)) + 1e-300
    mixes = pulls / scale @ np.linalg.pinv(gram / np.outer(scale, scale)) / scale
    alone = np.flatnonzero(np.vecdot(mixes, pulls) > len(X) * (1 - 1e-10))
    return [(int(asset), mixes[asset].copy()) for asset in alone]


def _weak_directions(roots: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Give the mixes of factors whose variance a date's returns leave largely unexplained."""
    doubt = np.mean(roots @ roots.mT, axis=0)
    shares, directions = linalg.eigh(doubt, precision, type=2)
    weak = directions[:, shares > _WEAK_SHARE].T
    return np.ascontiguousarray(weak if len(weak) else np.zeros((1, len(precision))))


_FAMILY = register("cross_section", exact=_gibbs, **common.abilities(_structure))
