"""B-splines on many rows, where blocks and comparisons take the place of one binary search."""

import numpy as np
import pytest
from scipy.interpolate import BSpline

from gamformula.numerics.splines import bsplines

X = np.random.default_rng(0).integers(-20, 220, 30_000) / 200


@pytest.mark.parametrize("count", [0, 1, 5, 64, 65])
@pytest.mark.parametrize("side", ["left", "right"])
def test_counting_breaks_is_a_binary_search(count, side):
    breaks = np.sort(X[:count])
    counts = bsplines.count_below(breaks, X, inclusive=side == "right")
    np.testing.assert_array_equal(counts, np.searchsorted(breaks, X, side))


@pytest.mark.parametrize("degree", [1, 3, 5])
def test_the_basis_is_scipys(degree):
    knots = bsplines.padded_knots(np.array([0.1, 0.5, 0.5, 0.8]), np.array([0.0, 1.0]), degree)
    expected = BSpline.design_matrix(X, knots, degree, extrapolate=True).toarray()
    np.testing.assert_allclose(bsplines.bspline_basis(X, knots, degree), expected, atol=1e-12)
