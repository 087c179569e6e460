"""Simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman 2018).

If parameters come from the prior and data from the model, the rank of each true value among its
posterior draws is uniform. No replication is dropped, however poor its fit.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import stats

import bayesfin as bf

CHAINS, DRAWS, THINNING = 2, 500, 10
FALSE_ALARM = 0.001


@dataclass(frozen=True)
class Calibration:
    """`p_value` allows for the number of tests. `learnt` guards against ignoring the data."""

    replications: int
    entries: int
    p_value: float
    worst: str
    learnt: float
    failed_fits: int

    @property
    def passes(self):
        return self.p_value > FALSE_ALARM and self.learnt > 0.2


def calibrate(case, method, replications):
    names, shares, truths, variances, failed = [], [], [], [], 0
    for rng in np.random.default_rng(2018).spawn(replications):
        truth = case.prior(rng)
        with warnings.catch_warnings(action="ignore"):
            options = {"draws": DRAWS, "chains": CHAINS, "retry": False, "progress": False}
            idata = bf.fit(case.model(truth, rng), method=method, random_seed=rng, **options)
        failed += bf.verdict(idata).status == "failed"
        ranked = {key: np.ravel(value) for key, value in truth.items() if key[0] != "_"}
        names = [f"{key}[{i}]" for key, value in ranked.items() for i in range(value.size)]
        draws = np.hstack([idata.posterior[k].values.reshape(CHAINS * DRAWS, -1) for k in ranked])
        truths.append(np.concatenate(list(ranked.values())))
        shares.append(share_below(draws[::THINNING], truths[-1], rng))
        variances.append(draws.var(axis=0))
    spread = np.var(truths, axis=0)
    varies = spread > 0
    p_values = uniformity(np.array(shares)[:, varies])
    return Calibration(
        replications,
        int(varies.sum()),
        min(1.0, p_values.min() * p_values.size),
        np.array(names)[varies][p_values.min(axis=0).argmin()],
        np.max(1 - np.median(variances, axis=0)[varies] / spread[varies]),
        failed,
    )


def share_below(draws, truth, rng):
    """The rank of the truth as a number that is uniform on (0, 1), with ties broken at random."""
    ties = 1 + (draws == truth).sum(axis=0)
    return ((draws < truth).sum(axis=0) + ties * rng.random(len(truth))) / (len(draws) + 1)


def uniformity(shares):
    """For each column, p-values against a bias, a wrong width and any other shape."""
    z, count = stats.norm.ppf(shares), len(shares)
    width = stats.chi2.cdf(np.sum(z**2, axis=0), count)
    return np.array(
        [
            2 * stats.norm.sf(np.abs(z.sum(axis=0)) / count**0.5),
            2 * np.minimum(width, 1 - width),
            stats.kstest(shares, "uniform").pvalue,
        ]
    )
