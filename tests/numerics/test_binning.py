import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gamformula.numerics.binning import Grid, convolve


@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_binning_keeps_the_mass_and_the_mean_and_reading_is_its_transpose(degree, dimensions):
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(dimensions, 30_000)), rng.random(30_000)
    grid = Grid(points.min(axis=1), points.max(axis=1), 0.3, degree)
    totals = grid.bin(points, weights)
    assert totals.sum() == pytest.approx(weights.sum())
    assert (totals @ grid.nodes(dimensions - 1)).sum() == pytest.approx(weights @ points[-1])
    values = rng.random(grid.shape)
    assert weights @ grid.read(values, points) == pytest.approx((totals * values).sum())


def test_linear_reading_is_linear_interpolation():
    x = np.linspace(2, 5, 101)
    grid = Grid(x[:1], x[-1:], 0.25)
    values = np.sin(grid.nodes())
    np.testing.assert_allclose(grid.read(values, x[None]), np.interp(x, grid.nodes(), values))


@given(st.integers(1, 200), st.integers(0, 150), st.sampled_from([0, 1]))
def test_convolution_equals_the_dense_sum(length, half, axis):
    rng = np.random.default_rng(0)
    values, taps = rng.random((length, 100)), rng.random(2 * half + 1)
    lag = np.arange(length) - np.arange(length)[:, None]
    dense = np.where(abs(lag) <= half, taps[np.clip(half + lag, 0, 2 * half)], 0) @ values
    found = convolve(values.T, taps).T if axis else convolve(values, taps, axis=0)
    np.testing.assert_allclose(found, dense)
