import numpy as np
import pytensor.tensor as pt
import pytest
from scipy.optimize import approx_fprime

from bayesfin.kernels.graphs import evaluate
from bayesfin.kernels.spectral import spectral_radius


@pytest.mark.parametrize("matrix", [[[0.9, 0.2], [0.1, -0.5]], [[0.5, -0.8], [0.6, 0.4]]])
def test_value_and_gradient_for_real_and_complex_roots(matrix):
    def radius(flat):
        return np.abs(np.linalg.eigvals(np.reshape(flat, (2, 2)))).max()

    x = pt.as_tensor(np.array(matrix))
    value, gradient = evaluate([spectral_radius(x), pt.grad(spectral_radius(x), x)])
    assert value == pytest.approx(radius(matrix))
    np.testing.assert_allclose(gradient.ravel(), approx_fprime(np.ravel(matrix), radius), atol=1e-6)


def test_overflow_gives_infinity():
    assert evaluate([spectral_radius(np.full((2, 2), np.nan))])[0] == np.inf
