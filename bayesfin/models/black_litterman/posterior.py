"""The posterior of `mu` given the other parameters, which is normal, and forecasts from it."""

import numpy as np

from bayesfin.models.black_litterman.opinions import Opinions
from bayesfin.models.black_litterman.shortfall import resampled
from bayesfin.models.fitted import Ahead, Fitted, Simulation
from bayesfin.models.parts.building import Tensor
from bayesfin.models.parts.closed_form import stored_posterior
from bayesfin.models.parts.errors import ELLIPTICAL
from bayesfin.models.parts.linear import draw_errors
from bayesfin.predictive.linalg import root


def opinions_of(fit: Fitted) -> Opinions:
    """Give the views of a fit."""
    return Opinions.from_json(fit.options["views"], len(fit.assets))


def active_covariance(cov: Tensor, benchmark: Tensor) -> Tensor:
    """Give the covariance of returns less the benchmark's, from one covariance or a stack."""
    shared = cov @ benchmark
    return cov - shared[..., :, None] - shared[..., None, :] + (shared @ benchmark)[..., None, None]


def prior_of(fit: Fitted) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the mean of `mu` before the views, and its covariance as a multiple and a matrix.

    Each has a first axis of draws, which has length one where it is the same in all.
    """
    cov, tau = _once(fit.draws["cov"]), _once(fit.draws["tau"])
    weights = np.array(fit.options["market_weights"])
    if fit.options["active"]:
        return np.zeros((1, len(weights))), tau, active_covariance(cov, weights)
    mean = _once(fit.draws["risk_aversion"])[:, None] * _exposure(fit, cov, weights)
    if fit.options["history_informs_mean"]:
        sample, worth = np.array(fit.options["history_mean"]), 1 / tau + fit.options["years"]
        mean, tau = sample + (mean - sample) / (tau * worth)[:, None], 1 / worth
    return mean, tau, cov


def views_and_prior(fit: Fitted) -> tuple[Opinions, np.ndarray, float, np.ndarray]:
    """Give the views, then the parts of `prior_of` for the first draw."""
    mean, tau, cov = prior_of(fit)
    return opinions_of(fit), mean[0], tau[0], cov[0]


def mean_moments(fit: Fitted) -> tuple[np.ndarray, np.ndarray]:
    """Give the posterior mean and covariance of `mu`, with no noise from its own draws."""
    opinions, assets = opinions_of(fit), len(fit.assets)
    varies = any(
        len(_once(fit.draws[k])) > 1 for k in {"cov", "tau", "risk_aversion"} & {*fit.draws}
    )
    means, average = [], np.zeros((assets, assets))
    for block in fit.in_blocks(assets**2) if varies else [fit]:
        centre, tau, cov = prior_of(block)
        mean, cov = opinions.update(centre, tau[:, None, None] * cov)
        means.append(mean)
        average += cov.mean(axis=0) * block.size / fit.size
    stacked = np.concatenate(means)
    deviations = stacked - stacked.mean(axis=0)
    return stacked.mean(axis=0), average + deviations.T @ deviations / len(stacked)


def exact(fit: Fitted, size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Draw from the prior, and move each draw as the views would move a mean."""
    weights, constants, drawn = np.array(fit.options["market_weights"]), fit.constants, {}
    if "cov" in constants:
        cov = constants["cov"]
        white = rng.standard_normal((size, len(weights))) @ root(cov)
    else:
        B, cov = stored_posterior(fit).draw(size, rng)
        drawn = {"cov": cov, "history_mean": B[:, 0]}
        white = np.matvec(np.linalg.cholesky(cov), rng.standard_normal((size, len(weights))))
    if fit.options["active"]:
        white, centre = white - (white @ weights)[:, None], np.zeros(len(weights))
        cov = active_covariance(cov, weights)
    else:
        centre = constants["risk_aversion"] * _exposure(fit, cov, weights)
    mu, opinions = centre + np.sqrt(constants["tau"]) * white, opinions_of(fit)
    if len(opinions.values):
        mu = opinions.update(mu, constants["tau"] * cov, rng)[0]
    return drawn | {"mu": mu, "equilibrium": np.broadcast_to(centre, mu.shape)}


def simulate(fit: Fitted, ahead: Ahead) -> Simulation:
    """Simulate independent periods, each with a share of the annual mean and covariance."""
    mu, per_year = fit.draws["mu"], fit.convention.per_year("A forecast")
    if fit.options["normal_mean"] and not fit.edited and (len(mu) == 1 or np.ptp(mu, axis=0).any()):
        mu = _with_moments(mu, *mean_moments(fit))
    cov = (
        _once(fit.draws["cov"]) if fit.options["errors"] == "normal" else fit.draws["cov"]
    ) / per_year
    # A known covariance is factored once, as that of a single draw with more repeats.
    count = ahead.repeats * ahead.horizon * fit.size // len(cov)
    if "shocks" in fit.constants:
        shocks = resampled(fit.constants["shocks"], count, ahead.rng)
    else:
        shocks = draw_errors(fit, cov, count, ahead.rng)
    shocks = shocks.reshape(fit.size, ahead.repeats, ahead.horizon, -1).swapaxes(0, 1)
    if fit.options["active"]:
        benchmark = np.array(fit.options["market_weights"])
        shocks, cov = shocks - (shocks @ benchmark)[..., None], active_covariance(cov, benchmark)
    cov = np.broadcast_to(ahead.horizon * cov, (fit.size, *cov.shape[1:]))
    paths, missing = shocks + mu[:, None] / per_year, ELLIPTICAL[fit.options["errors"]].missing
    return Simulation(paths, ahead.horizon * mu / per_year, cov, missing=missing(fit.draws))


def _exposure(fit: Fitted, cov: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give the equilibrium for a risk aversion of one."""
    return fit.constants["tail_exposure"] if "tail_exposure" in fit.constants else cov @ weights


def _with_moments(draws: np.ndarray, mean: np.ndarray, cov: np.ndarray) -> np.ndarray:
    """Nudge draws to exactly these moments, as an optimiser would magnify their noise."""
    deviations = draws - draws.mean(axis=0)
    values, vectors = np.linalg.eigh(cov)
    kept = values > 1e-12 * max(values[-1], 1e-6)
    if len(draws) <= 2 * kept.sum():  # too few to span the covariance well
        return mean + deviations
    sd, vectors = np.sqrt(values[kept]), vectors[:, kept]
    left, _, right = np.linalg.svd(deviations @ vectors / sd, full_matrices=False)
    return mean + np.sqrt(len(draws)) * (left @ right * sd) @ vectors.T


def _once(draws: np.ndarray) -> np.ndarray:
    """Keep one draw of a constant that is only repeated."""
    return draws[:1] if draws.strides[0] == 0 else draws
