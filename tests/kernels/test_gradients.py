"""Each hand-written adjoint, against finite differences."""

import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.compile import Mode
from pytensor.gradient import verify_grad

from bayesfin.kernels import switching, variance
from bayesfin.kernels.gaussian_path import gaussian_path
from bayesfin.kernels.graphs import evaluate
from bayesfin.kernels.markov import stationary_distribution
from bayesfin.kernels.recurrence import linear_recurrence
from bayesfin.kernels.sum_log import sum_log
from bayesfin.kernels.triangular import bartlett_factor, log_det, lower_inverse, quadratic_trace

DATES = 9
PRESENT = np.array([1.0, 1, 1, 1, 0, 1, 1, 0, 1])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def check(function, *point):
    options = {"mode": Mode("py", None), "abs_tol": 1e-5, "rel_tol": 1e-5}
    verify_grad(function, point, rng=np.random.default_rng(1), **options)


@pytest.mark.parametrize("shape", [(), (DATES,)])
def test_linear_recurrence(rng, shape):
    check(linear_recurrence, rng.normal(size=DATES), rng.uniform(-1, 1, shape), np.array(0.7))


def test_sum_log(rng):
    check(sum_log, rng.uniform(0.5, 3, DATES))


def test_bartlett_factor(rng):
    check(lambda free: bartlett_factor(free, np.arange(3.0), np.full(3, 0.3)), rng.normal(size=6))


def test_lower_inverse(rng):
    matrix = rng.normal(size=(4, 4)) + 3 * np.eye(4)
    np.testing.assert_allclose(
        evaluate([lower_inverse(matrix)])[0] @ np.tril(matrix), np.eye(4), atol=1e-12
    )
    check(lower_inverse, matrix)


def test_log_det(rng):
    lower = np.tril(rng.uniform(0.5, 2, (4, 4)))
    assert evaluate([log_det(lower)])[0] == pytest.approx(np.linalg.slogdet(lower)[1])
    check(log_det, lower)


def test_quadratic_trace(rng):
    factor, root = rng.normal(size=(3, 4)), rng.normal(size=(4, 4))
    trace = evaluate([quadratic_trace(factor, root @ root.T)])[0]
    assert trace == pytest.approx(np.sum((factor @ root) ** 2))
    check(lambda factor, root: quadratic_trace(factor, root @ root.T), factor, root)


def test_stationary_distribution(rng):
    check(stationary_distribution, rng.dirichlet(np.ones(3), 3))


@pytest.mark.parametrize("form", [variance.SQUARED, variance.ABSOLUTE, variance.LOG])
def test_variance_recursion(rng, form):
    check(
        lambda *inputs: pt.concatenate(variance.variance_recursion(*inputs, PRESENT, form)[:2]),
        rng.normal(size=DATES),
        rng.uniform(0.1, 0.3, DATES),
        rng.uniform(0.05, 0.3, (2, 5)),
        rng.uniform(0.2, 1, 6),
    )


@pytest.mark.parametrize(("count", "depth"), [(2, 0), (3, 0), (2, 1), (3, 2), (2, 3)])
@pytest.mark.parametrize("fat_tails", [False, True])
def test_switching_filter(rng, count, depth, fat_tails):
    mask = np.ones(9)
    mask[switching.POWER] = 5 * fat_tails
    check(
        lambda e, table, P: switching.switching_filter(e, table * mask, P, PRESENT, depth)[0],
        rng.normal(size=DATES),
        rng.uniform(0.2, 0.6, (count, 9)),
        rng.dirichlet(np.ones(count), count),
    )


def test_gaussian_path(rng):
    sites = rng.uniform(0.1, 1, (4, DATES))
    check(
        lambda z, law: pt.concatenate(gaussian_path(z, law, sites)[:2]),
        rng.normal(size=DATES),
        np.array([0.9, 0.1, -0.2, 0.3, 0.5, 1.2]),
    )
