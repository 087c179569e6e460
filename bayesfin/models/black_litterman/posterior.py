"""The posterior of `mu` given the other parameters, which is normal, and forecasts from it."""

import numpy as np

from bayesfin.models.black_litterman.opinions import Opinions
from bayesfin.models.black_litterman.shortfall import resampled
from bayesfin.models.fitted import Ahead, Fitted, Simulation
from bayesfin.models.parts.building import Tensor
from bayesfin.models.parts.errors import ELLIPTICAL
from bayesfin.models.parts.linear import draw_errors
from bayesfin.models.parts.moments import MomentsPrior
from bayesfin.predictive.linalg import root


def opinions_of(fit: Fitted) -> Opinions:
    """Give the views of a fit."""
    return Opinions.from_json(fit.options["views"], len(fit.assets))


def active_covariance(cov: Tensor, benchmark: Tensor) -> Tensor:
    """Give the covariance of returns less the benchmark's, from one covariance or a stack."""
    shared = cov @ benchmark
    return cov - shared[..., :, None] - shared[..., None, :] + (shared @ benchmark)[..., None, None]


def residual_covariance(cov: Tensor, benchmark: Tensor) -> Tensor:
    """Give the covariance of returns less beta times the benchmark's."""
    shared = cov @ benchmark
    return cov - shared[..., :, None] * shared[..., None, :] / (shared @ benchmark)[..., None, None]


def prior_of(fit: Fitted) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the mean of `mu` before the views, and its covariance as a multiple and a matrix.

    Each has a first axis of draws, which has length one where it is the same in all.
    """
    cov, tau = _once(fit.draws["cov"]), _once(fit.draws["tau"])
    weights = np.array(fit.options["market_weights"])
    if fit.options["active"]:
        of_alpha = residual_covariance if fit.options.get("by_beta") else active_covariance
        return np.zeros((1, len(weights))), tau, of_alpha(cov, weights)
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
    opinions, tau, active = opinions_of(fit), constants["tau"].item(), fit.options["active"]
    if "cov" in constants:
        cov = constants["cov"]
        white = rng.standard_normal((size, len(weights))) @ root(cov)
    else:
        B, cov, _ = MomentsPrior.of(fit).draw(size, rng)
        B *= fit.convention.periods_per_year
        cov *= fit.convention.periods_per_year
        if len(opinions.values):
            _metropolis(_log_density_of_views(fit, cov), rng, B, cov)
        drawn = {"cov": cov, "history_mean": B[:, 0]}
        white = np.matvec(np.linalg.cholesky(cov), rng.standard_normal((size, len(weights))))
    centre = constants["risk_aversion"] * _exposure(fit, cov, weights)
    if active:
        beta = centre / (centre @ weights)[..., None]
        white, centre = white - beta * (white @ weights)[:, None], np.zeros(len(weights))
    mu = centre + np.sqrt(tau) * white
    if len(opinions.values):
        doubt = residual_covariance(cov, weights) if active else cov
        mu = opinions.update_draws(mu, tau, doubt, rng)
    if active:
        drawn["active_mean"] = mu + _beta_premium(fit, cov, constants["risk_aversion"])
    return drawn | {"mu": mu, "equilibrium": np.broadcast_to(centre, mu.shape)}


def _log_density_of_views(fit: Fitted, cov: np.ndarray) -> np.ndarray:
    """Give how well each draw of the covariance explains the views, up to a constant."""
    picks, gaps, variances = opinions_of(fit).independent()
    both = np.vstack([picks, fit.options["market_weights"]])
    small, market = both @ cov @ both.T, np.eye(len(both))[-1]
    if fit.options["active"]:
        small = residual_covariance(small, market)
    gaps = gaps - fit.constants["risk_aversion"] * small[:, :-1, -1]
    spread = fit.constants["tau"] * small[:, :-1, :-1] + np.diag(variances)
    squares = np.vecdot(gaps, np.linalg.solve(spread, gaps[..., None])[..., 0])
    return -(squares + np.linalg.slogdet(spread)[1]) / 2


def _metropolis(log_weights: np.ndarray, rng: np.random.Generator, *draws: np.ndarray) -> None:
    """Take each draw as a proposal, and overwrite it with the last one where it is rejected."""
    for proposed, luck in enumerate(rng.exponential(size=len(log_weights) - 1), 1):
        if log_weights[proposed] + luck < log_weights[proposed - 1]:
            for values in (log_weights, *draws):
                values[proposed] = values[proposed - 1]


def _beta_premium(fit: Fitted, cov: np.ndarray, aversion: np.ndarray) -> np.ndarray:
    """Give (beta - 1) times the benchmark's premium."""
    shared = cov @ (benchmark := np.array(fit.options["market_weights"]))
    return aversion[..., None] * (shared - (shared @ benchmark)[..., None])


def simulate(fit: Fitted, ahead: Ahead) -> Simulation:
    """Simulate independent periods, each with a share of the annual mean and covariance."""
    mu, per_year = fit.draws["mu"], fit.convention.per_year("A forecast")
    if fit.options["normal_mean"] and not fit.edited and (len(mu) == 1 or np.ptp(mu, axis=0).any()):
        mu = _with_moments(mu, *mean_moments(fit))
    if fit.options.get("by_beta"):
        mu = mu + _beta_premium(fit, _once(fit.draws["cov"]), fit.draws["risk_aversion"])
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
