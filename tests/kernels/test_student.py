import numpy as np
import pytest
from scipy import stats

from bayesfin.kernels.student import NORMAL_DF, StudentLogCdf

X = np.r_[np.linspace(-35, 35, 1001), 0]


@pytest.mark.parametrize("df", [3.0, 8.5, 40.0, 299.99, 500.0])
def test_values_and_derivatives_are_scipys(df):
    value, by_x, by_df = StudentLogCdf.function(X, np.array([df]))
    expected = stats.t.logcdf(X, df)
    np.testing.assert_allclose(value, expected, rtol=0, atol=1e-6)
    np.testing.assert_allclose(by_x, np.exp(stats.t.logpdf(X, df) - expected), rtol=0, atol=1e-4)
    slope = (stats.t.logcdf(X, df + 1e-4) - stats.t.logcdf(X, df - 1e-4)) / 2e-4
    np.testing.assert_allclose(by_df, slope, rtol=0, atol=1e-6)


def test_the_limit_is_the_normal_law():
    value = StudentLogCdf.function(X, np.array([NORMAL_DF]))[0]
    np.testing.assert_allclose(value, stats.norm.logcdf(X), rtol=0, atol=1e-6)


def test_each_point_may_have_its_own_degrees_of_freedom():
    df = 4.5 + np.arange(len(X)) % 3
    np.testing.assert_allclose(StudentLogCdf.function(X, df)[0], stats.t.logcdf(X, df), atol=1e-6)
