import subprocess
import sys
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import bayesfin as bf

RETURNS, MARKET = bf.datasets.industries().iloc[-60:, :5], bf.datasets.factors()["Mkt-RF"][-60:]


def test_sample_moments_in_any_unit_and_kind():
    found = bf.baselines.sample_moments(100 * np.log1p(RETURNS), kind="log", unit="percent")
    pd.testing.assert_frame_equal(found.cov, RETURNS.cov(), atol=0)
    excess = bf.baselines.sample_moments(RETURNS, risk_free=0.012)
    np.testing.assert_allclose(excess.mean, RETURNS.mean() - 0.001)
    assert (excess.excess, excess.as_of) == (True, RETURNS.index[-1])


def test_james_stein_is_that_of_the_contrasts():
    returns = RETURNS + np.linspace(0, 0.04, 5)
    contrasts = returns.diff(axis=1).iloc[:, 1:]
    means, (T, p) = contrasts.mean(), contrasts.shape
    kept = 1 - (p - 2) / (T - 1 - p + 3) / (
        T * means @ np.linalg.solve((T - 1) * contrasts.cov(), means)
    )
    assert 0 < kept < 1
    np.testing.assert_allclose(np.diff(bf.baselines.james_stein(returns).mean), kept * means)


@pytest.mark.parametrize("market", [None, MARKET])
def test_ledoit_wolf_term_by_term(market):
    x, f = (RETURNS - RETURNS.mean()).to_numpy(), RETURNS.mean(axis=1) if market is None else market
    f = (f - f.mean()).to_numpy()
    s, s0, s00 = x.T @ x / 60, f @ x / 60, f @ f / 60
    target, noise, shared = s.copy(), 0, 0
    for i, j in permutations(range(5), 2):
        target[i, j] = s0[i] * s0[j] / s00
        noise += np.mean((x[:, i] * x[:, j] - s[i, j]) ** 2)
        lever = (s0[j] * s00 * x[:, i] + s0[i] * s00 * x[:, j] - s0[i] * s0[j] * f) / s00**2
        shared += np.mean(lever * f * x[:, i] * x[:, j]) - target[i, j] * s[i, j]
    weight = (noise - shared) / np.sum((target - s) ** 2) / 60
    assert 0 < weight < 1
    found = bf.baselines.ledoit_wolf(RETURNS, market).cov
    np.testing.assert_allclose(found, weight * target + (1 - weight) * s, rtol=1e-10)


def test_more_assets_than_dates():
    wide = bf.datasets.industries()[-10:]
    assert np.linalg.eigvalsh(bf.baselines.ledoit_wolf(wide).cov)[0] > 1e-6
    for baseline in (bf.baselines.sample_moments, bf.baselines.james_stein):
        with pytest.raises(bf.InputError, match=r"12 assets needs at least 13 dates.*got 10"):
            baseline(wide)


def test_baselines_do_not_import_pymc():
    code = "import sys, bayesfin.baselines; sys.exit('pymc' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
