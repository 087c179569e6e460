"""Filtering and simulating a fitted DCC."""

from collections.abc import Iterator

import numpy as np
import pytensor.tensor as pt

from bayesfin.kernels.dcc import density, paths
from bayesfin.kernels.dcc.variances import MEAN, standardise
from bayesfin.kernels.graphs import evaluate
from bayesfin.models.dcc_garch.packing import pack
from bayesfin.models.fitted import Ahead, Fitted, Simulation
from bayesfin.models.parts.errors import ELLIPTICAL, Terms, sample

_NO_PAIRS = np.empty((0, 2), np.int64)


def _each_draw(fit: Fitted) -> Iterator[tuple[np.ndarray, ...]]:
    """Give the kernels' margins, target, shape and values."""
    values = np.array(fit.returns, order="C")
    for draw in zip(*(np.array(x, order="C") for x in pack(fit.draws, np)), strict=True):
        yield *draw, values


def _waiting(fit: Fitted) -> np.ndarray:
    """Mark the dates before each asset's first return."""
    return ~fit.returns.notna().cummax().to_numpy()


def simulate(fit: Fitted, ahead: Ahead) -> Simulation:
    """Simulate returns after the last date."""
    law, assets = ELLIPTICAL[fit.options["errors"]], len(fit.assets)
    size = fit.size, ahead.repeats, ahead.horizon, assets
    returns = sample(law.random_vectors(size, *law.shape_draws(fit.draws, axes=3)), ahead.rng)
    cov, (mean, h) = np.empty((fit.size, assets, assets)), np.empty((2, fit.size, assets))
    for k, draw in enumerate(_each_draw(fit)):
        variances, _, q = paths.run(*draw, _NO_PAIRS)
        mean[k], h[k] = draw[0][MEAN], variances[-1]
        returns[k], cov[k] = paths.simulate(*draw[:3], h[k], q, returns[k])
    # Variances have a closed form. Covariances past one step have none, so the paths give those.
    p, total = fit.draws, np.zeros_like(h)
    for _ in range(ahead.horizon):
        total += h
        h = p["omega"] + (p["alpha"] + p.get("gamma", 0) / 2 + p["beta"]) * h
    scale = np.sqrt(total / np.diagonal(cov, axis1=1, axis2=2))
    cov *= scale[:, :, None] * scale[:, None, :]
    return Simulation(returns.swapaxes(0, 1), ahead.horizon * mean, cov, missing=law.missing(p))


def volatility(fit: Fitted, kind: str, rng: np.random.Generator) -> np.ndarray:
    """Give each date's standard deviations, which the dates before it settle."""
    variances = np.array([standardise(draw[3], draw[0])[0][:-1] for draw in _each_draw(fit)])
    variances[:, _waiting(fit)] = np.nan
    return np.sqrt(variances)


def correlations(fit: Fitted, pairs: np.ndarray) -> np.ndarray:
    """Give draws by dates by pairs, which are rows of two positions."""
    found = np.array([paths.run(*draw, pairs)[1] for draw in _each_draw(fit)])
    found[:, _waiting(fit)[:, pairs].any(axis=-1)] = np.nan
    return found


def one_step(fit: Fitted, rng: np.random.Generator) -> np.ndarray:
    """Give a draw of each observed date's returns, given the dates before it."""
    law, seen = ELLIPTICAL[fit.options["errors"]], fit.returns.notna().any(axis=1).to_numpy()
    size = fit.size, int(seen.sum()), len(fit.assets)
    drawn = sample(law.random_vectors(size, *law.shape_draws(fit.draws, axes=2)), rng)
    for k, draw in enumerate(_each_draw(fit)):
        factors = np.linalg.cholesky(paths.Covariances.function(*draw)[seen])
        drawn[k] = draw[0][MEAN] + np.einsum("tij,tj->ti", factors, drawn[k])
    return drawn


def log_likelihood(fit: Fitted, rng: np.random.Generator) -> np.ndarray:
    """Give the log density of each date on which something was observed."""
    law, counts = ELLIPTICAL[fit.options["errors"]], fit.returns.count(axis=1).to_numpy()
    possible = pt.as_tensor(np.arange(len(fit.assets) + 1.0)[None])
    constants = law.joint_log_density(Terms(), 0, possible, *law.shape_draws(fit.draws, 1))
    weights, seen = np.ones(len(counts)), counts > 0
    found = np.array([density.with_gradient(*d, weights)[0][seen] for d in _each_draw(fit)])
    return found + evaluate([constants])[0][:, counts[seen]]
