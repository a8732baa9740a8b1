import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gamformula.numerics.binning import Grid, convolve


@pytest.mark.parametrize("degree", [1, 3, 5])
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


def test_rough_bins_give_the_same_sums_of_any_cubic():
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(2, 30_000)), rng.random(30_000)
    grid = Grid(points.min(axis=1), points.max(axis=1), np.array([0.3, 0.05]), 3)
    x, z = grid.nodes(0)[:, None], grid.nodes(1)
    cubic = (1 + x - 2 * z) ** 3 + x * z**2
    exact, rough = grid.bin(points, weights), grid.bin_roughly(points, weights)
    assert (rough * cubic).sum() == pytest.approx((exact * cubic).sum(), rel=1e-10)


def test_linear_reading_is_linear_interpolation():
    x = np.linspace(2, 5, 101)
    grid = Grid(x[:1], x[-1:], 0.25)
    values = np.sin(grid.nodes())
    np.testing.assert_allclose(grid.read(values, x[None]), np.interp(x, grid.nodes(), values))


def test_sorted_rows_give_the_same_bins():
    rng = np.random.default_rng(0)
    x, weights = np.sort(rng.normal(size=(1, 50_000))), rng.random(50_000)
    grid, mixed = Grid(x[:, 0], x[:, -1], 0.05, 3), rng.permutation(50_000)
    np.testing.assert_allclose(grid.bin(x, weights), grid.bin(x[:, mixed], weights[mixed]))


@given(st.lists(st.integers(1, 80), min_size=1, max_size=3), st.integers(0, 60))
def test_convolution_equals_the_dense_sum(shape, half):
    rng = np.random.default_rng(0)
    values, taps = rng.random(shape), rng.random(2 * half + 1)
    dense = values
    for length in shape:
        lag = np.arange(length)[:, None] - np.arange(length)
        matrix = np.where(abs(lag) <= half, taps[np.clip(half + lag, 0, 2 * half)], 0)
        dense = np.tensordot(dense, matrix, (0, 0))
    np.testing.assert_allclose(convolve(values, taps), dense)
