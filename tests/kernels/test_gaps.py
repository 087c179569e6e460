import numpy as np
import pytensor
from pytensor.compile import Mode

from bayesfin.kernels.gaps import complete


def test_the_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    missing = np.array([[0, 0, 0], [1, 0, 1], [1, 0, 1], [0, 1, 0]], dtype=float)

    def both(root, residuals):
        squares, log_dets, _ = complete(root.T @ root, residuals, missing)
        return squares + 3 * log_dets

    point = [np.eye(3) + 0.3 * rng.random((3, 3)), rng.standard_normal((4, 3))]
    pytensor.gradient.verify_grad(both, point, rng=rng, mode=Mode("py", None))
