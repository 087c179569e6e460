import numpy as np
import pandas as pd
import pytest

from bayesfin.predictive import Predictive


def market(assets, seed):
    """Annual moments of a market with three factors."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal([0.14, 0, 0], 0.05, (assets, 3))
    cov = loadings @ loadings.T + np.diag(rng.uniform(0.08, 0.25, assets) ** 2)
    names = [f"a{i}" for i in range(assets)]
    mean = pd.Series(0.03 + 0.4 * loadings[:, 0] + rng.normal(0, 0.015, assets), names)
    return mean, pd.DataFrame(cov, names, names)


@pytest.fixture
def normal():
    def make(assets=8, per_year=12, seed=0, **options):
        mean, cov = market(assets, seed)
        return Predictive.from_moments(mean / per_year, cov / per_year, per_year, **options)

    return make


@pytest.fixture
def skewed():
    def make(assets=6, draws=400, seed=0, **options):
        mean, cov = market(assets, seed)
        rng = np.random.default_rng(seed)
        shocks = (2 - rng.gamma(2, size=(draws, assets))) / np.sqrt(2)
        moves = (shocks - shocks.mean(axis=0)) @ np.linalg.cholesky(cov / 12).T
        frame = pd.DataFrame(mean.to_numpy() / 12 + moves, columns=mean.index)
        return Predictive.from_draws(frame, 12, **options)

    return make
