"""Each way to sum kernels, against the definition."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gamformula.numerics.binning import Grid
from gamformula.numerics.density.bandwidth import row_order
from gamformula.numerics.density.pairs import direct_sums
from gamformula.numerics.density.quick.grids import SCHEMES, Plan
from gamformula.numerics.kernels import KERNELS


@pytest.mark.parametrize(
    ("d", "scheme"), [(d, scheme) for d, schemes in SCHEMES.items() for scheme in schemes]
)
def test_every_grid_holds_its_accuracy_when_all_rows_tie(d, scheme):
    rng = np.random.default_rng(0)
    grid = Grid(np.full(d, -6.0), np.full(d, 7.0), scheme.spacing, scheme.degree)
    offsets = rng.normal(size=(d, 10_000))
    offsets *= 6 * rng.random(10_000) ** 2 / np.linalg.norm(offsets, axis=0)
    expected = np.exp(-(offsets**2).sum(axis=0) / 2)
    for place in np.linspace(0, scheme.spacing, 7):
        row = np.full((d, 1), place)
        found = Plan(grid, scheme.taps, 0, 0).sums(row, np.ones(1), row + offsets)
        assert np.abs(found - expected).max() < (1e-8 if d == 1 else 1e-4)
        assert np.abs(np.log(found / expected)).max() < (1e-4 if d == 1 else 0.01)


@pytest.mark.parametrize("weight", [1e-290, 1.0, 1e290])
def test_a_crowded_grid_holds_its_accuracy_when_all_rows_tie(weight):
    rng, scheme = np.random.default_rng(0), SCHEMES[2][0]
    grid = Grid(np.full(2, -9.0), np.full(2, 10.0), scheme.spacing, scheme.degree)
    offsets, weights = rng.uniform(-9, 9, (2, 10_000)), np.full(4 * grid.size, weight)
    offsets[:, :5_000] /= 8
    expected = np.exp(-(offsets**2).sum(axis=0) / 2)
    for place in itertools.product(np.linspace(0, scheme.spacing, 5), repeat=2):
        rows = np.repeat(np.array(place)[:, None], len(weights), axis=1)
        rough, close = (
            Plan(grid, scheme.taps, 0, 0).sums(rows, weights, rows[:, :1] + offsets, tails)
            / weights.sum()
            for tails in (False, True)
        )
        assert rough.min() >= 0
        assert np.abs(rough - expected).max() < 1e-4
        assert 0 < np.abs(rough - close).max() < 2e-5


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
@pytest.mark.parametrize("apart", [0, 30, 1e6])
def test_direct_sums_keep_their_digits_however_far_apart_the_rows_are(kernel, apart):
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(2, 500)) + apart * (np.arange(500) % 2), rng.random(500)
    distances = np.linalg.norm(rows[:, None] - rows[..., None], axis=0)
    expected = kernel.profile(distances) @ weights / kernel.profile(np.zeros(1))
    for targets in (rows, rows.copy()):
        found = direct_sums(rows, weights, targets, np.ones(2), kernel)
        np.testing.assert_allclose(found, expected, rtol=1e-11 + 1e-15 * apart)


@given(st.lists(st.sampled_from([1, 3, 20, 10**9]), min_size=1, max_size=4))
def test_rows_are_ordered_by_each_key_in_turn(distinct):
    keys = np.random.default_rng(0).integers(distinct, size=(100, len(distinct))).T / 7
    np.testing.assert_array_equal(keys[:, row_order(*keys)], keys[:, np.lexsort(keys[::-1])])
