import numpy as np
import pytest
from scipy import integrate, special, stats

from bayesfin.kernels.stable import StableLogDensity

Z = np.array([-40, -12.01, -11.99, -5.3, -2, -0.7, 0.1, 0.6, 1.5, 3.3, 6.1, 11.99, 25])


def run(z, index, skew):
    return StableLogDensity.function(
        np.array(z, float), np.array(index, float), np.array(skew, float)
    )


def scipys(z, index, skew):
    law = stats.levy_stable(index, skew)
    law.parameterization = "S0"
    return law.logpdf(z)


@pytest.mark.parametrize("skew", [0, 0.5, -0.95])
@pytest.mark.parametrize("index", [0.5, 0.7, 0.98, 1.02, 1.3, 1.7, 1.95])
def test_density_is_scipys(index, skew):
    z = np.r_[Z, -300, 200]
    np.testing.assert_allclose(run(z, index, skew)[0], scipys(z, index, skew), rtol=0, atol=1e-5)


@pytest.mark.parametrize("index", [1, 1.999])
def test_density_is_scipys_at_the_hard_indices(index):
    # SciPy's own quadrature fails further out, where the next test takes over.
    z = Z[1:-1]
    np.testing.assert_allclose(run(z, index, 0.5)[0], scipys(z, index, 0.5), rtol=0, atol=1e-5)


@pytest.mark.parametrize("index", [0.5, 1, 1 + 1e-9, 1.5, 1.999999])
def test_far_tails_follow_their_power_law(index):
    z, skew = np.array([-1e20, 1e20]), 0.6
    size = special.gamma(index + 1) * np.sin(np.pi * index / 2) / np.pi * (1 + np.sign(z) * skew)
    expected = np.log(size) - (1 + index) * np.log(np.abs(z))
    np.testing.assert_allclose(run(z, index, skew)[0], expected, rtol=0, atol=1e-7)


def test_density_meets_the_cauchy_levy_and_normal_laws():
    z = np.r_[Z, 1e3, -1e6]
    np.testing.assert_allclose(run(z, 1, 0)[0], stats.cauchy.logpdf(z), atol=1e-6)
    z = Z[Z > -0.5]
    np.testing.assert_allclose(run(z, 0.5, 1 - 1e-12)[0], stats.levy.logpdf(z, -1), atol=1e-6)
    z = Z[np.abs(Z) < 6]
    normal = stats.norm.logpdf(z, scale=2**0.5)
    np.testing.assert_allclose(run(z, 2 - 1e-10, 0.5)[0], normal, atol=1e-6)


def test_density_is_smooth_through_index_one_and_has_mass_one():
    z = np.r_[Z, 200, -300]
    for gap in (1e-12, 1e-7, 6e-4):
        either_side = (run(z, 1 - gap, 0.9)[0] + run(z, 1 + gap, 0.9)[0]) / 2
        np.testing.assert_allclose(either_side, run(z, 1, 0.9)[0], rtol=0, atol=1e-6 + 100 * gap**2)
    u = np.linspace(-25, 25, 5001)
    mass = integrate.trapezoid(np.exp(run(np.sinh(u), 1, 0.9)[0]) * np.cosh(u), u)
    assert mass == pytest.approx(1, abs=1e-7)


@pytest.mark.parametrize("point", [(0.7, 0.3), (1, -0.8), (1.0005, 0.5), (1.6, 0), (1.99, -0.5)])
def test_derivatives_match_finite_differences(point):
    for slope, (dz, *nudge) in zip(run(Z, *point)[1:], 1e-6 * np.eye(3), strict=True):
        up, down = (run(Z + s * dz, *(point + s * np.array(nudge)))[0] for s in (1, -1))
        np.testing.assert_allclose(slope, (up - down) / 2e-6, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("point", [(0.49, 0), (2, 0), (1.5, 1), (np.nan, 0)])
def test_there_is_no_density_outside_the_range(point):
    assert np.isneginf(run(Z, *point)[0]).all()
