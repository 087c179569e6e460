"""Engle's DCC as a plain loop over dates, with SciPy's densities."""

import numpy as np
from scipy import stats


def plain_loop(returns, p, initial_variance):
    """Each date's log density, and the covariance of each date and of the next."""
    a, b, target = p.get("corr_alpha", 0), p.get("corr_beta", 0), np.array(p["corr"])
    omega, alpha, beta = (np.array(p[name]) for name in ("omega", "alpha", "beta"))
    gamma, nu = np.array(p.get("gamma", 0)), p.get("nu", np.inf)
    persistence = alpha + gamma / 2 + beta
    h, q, started = omega + persistence * initial_variance, target, False
    densities, covariances = [], []
    for e in [*(np.asarray(returns) - p.get("mu", 0)), None]:
        scale = np.sqrt(h / np.diag(q))
        covariances.append(q * np.outer(scale, scale))
        if e is None:
            break
        seen = np.isfinite(e)
        cov = covariances[-1][np.ix_(seen, seen)]
        if not seen.any():
            densities.append(0.0)
        elif nu == np.inf:
            densities.append(stats.multivariate_normal(cov=cov).logpdf(e[seen]))
        else:
            densities.append(stats.multivariate_t(shape=cov * (nu - 2) / nu, df=nu).logpdf(e[seen]))
        slopes = target[:, seen] @ np.linalg.inv(target[np.ix_(seen, seen)])
        z = slopes @ (e / np.sqrt(h))[seen]
        q = (1 - a - b) * target + a * (np.outer(z, z) + target - slopes @ target[seen]) + b * q
        started = started | seen
        unobserved = np.where(started, omega + persistence * h, h)
        h = np.where(seen, omega + (alpha + gamma * (e < 0)) * e**2 + beta * h, unobserved)
    return np.array(densities), np.array(covariances)


def simulated(p, dates, rng, initial_variance):
    """Returns with t errors."""
    a, b, target, nu = p["corr_alpha"], p["corr_beta"], np.array(p["corr"]), p["nu"]
    omega, alpha, beta = (np.array(p[name]) for name in ("omega", "alpha", "beta"))
    gamma, shocks = np.array(p.get("gamma", 0)), []
    h, q = omega + (alpha + gamma / 2 + beta) * initial_variance, target
    for _ in range(dates):
        z = np.linalg.cholesky(q) @ rng.standard_normal(len(q)) / np.sqrt(np.diag(q))
        z *= np.sqrt((nu - 2) / rng.chisquare(nu))
        shocks.append(e := np.sqrt(h) * z)
        h = omega + (alpha + gamma * (e < 0)) * e**2 + beta * h
        q = (1 - a - b) * target + a * np.outer(z, z) + b * q
    return np.array(shocks) + p["mu"]
