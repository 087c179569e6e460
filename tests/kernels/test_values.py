import arviz as az
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import signal

from bayesfin.kernels.gaussian_path import run_path
from bayesfin.kernels.graphs import evaluate, fingerprint
from bayesfin.kernels.mixing import mixing
from bayesfin.kernels.recurrence import linear_recurrence
from bayesfin.kernels.sum_log import sum_log


def test_linear_recurrence_equals_scipy():
    x = np.random.default_rng(0).normal(size=50)
    expected, _ = signal.lfilter([1], [1, -0.9], x, zi=[0.9 * 2.0])
    np.testing.assert_allclose(evaluate([linear_recurrence(x, 0.9, 2.0)])[0], expected)


@pytest.mark.parametrize("extra", [1.0, 1e-310, 0.0, -1.0, np.inf, np.nan])
def test_sum_log_equals_numpy(extra):
    x = np.r_[
        np.exp(np.random.default_rng(0).uniform(-700, 700, 3500)), np.full(2000, 1.999), extra
    ]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(evaluate([sum_log(x)])[0], np.log(x).sum(), rtol=1e-12)


def test_gaussian_path_has_the_moments_of_the_dense_posterior():
    sites = np.random.default_rng(0).uniform(0.1, 1, (4, 6))
    phi, drift, lean, noise, first_mean, first_noise = law = np.array(
        [0.9, 0.1, -0.2, 0.3, 0.5, 1.2]
    )
    steps = np.eye(6) - np.diag(phi + lean * sites[2, 1:], -1)
    weights, means = (
        1 / np.r_[first_noise, [noise] * 5],
        np.r_[first_mean, drift + lean * sites[3, 1:]],
    )
    cov = np.linalg.inv(steps.T * weights @ steps + np.diag(sites[0]))
    mean = run_path(np.zeros(6), law, sites)[0]
    root = np.column_stack([run_path(z, law, sites)[0] - mean for z in np.eye(6)])
    np.testing.assert_allclose(mean, cov @ (steps.T @ (weights * means) + sites[1]))
    np.testing.assert_allclose(root @ root.T, cov)


@pytest.mark.parametrize("memory", [-0.5, 0.0, 0.6, 0.97])
@pytest.mark.parametrize("ties", [False, True])
def test_mixing_equals_arviz(memory, ties):
    draws = signal.lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=(4, 500)))
    draws = (draws + np.arange(4)[:, None] / 10).round(1 if ties else 14)
    expected = az.rhat(draws), az.ess(draws), az.ess(draws, method="tail", prob=(0.05, 0.95))
    np.testing.assert_allclose(mixing(draws[..., None])[0], expected, rtol=1e-6)


def test_fingerprint_sees_every_difference_and_nothing_else():
    x, y = pt.vector(), pt.vector()
    graphs = [
        x + 1,
        x + 2,
        x - 1,
        pt.exp(x),
        x[1:],
        x[:1],
        x.sum(),
        x.max(),
        x.astype("int64"),
        x.astype("bool"),
        x[None],
        x[:, None],
    ]
    assert len({fingerprint([graph], {x: "x"}).digest for graph in graphs}) == len(graphs)
    assert fingerprint([x + 1], {x: "x"}) == fingerprint([y + 1], {y: "x"})


def test_fingerprint_does_not_vouch_for_an_inner_graph():
    x = pt.vector()
    path = pytensor.scan(lambda a, b: a + b, x, pt.zeros(()), return_updates=False)
    assert fingerprint([path], {x: "x"}).opaque
    assert not fingerprint([sum_log(x)], {x: "x"}).opaque
