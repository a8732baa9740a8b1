import numpy as np
import pytest

from gamformula.numerics.kernels import KERNELS
from gamformula.numerics.local.polynomials import Windows
from tests.naive_loess import local_operator, polynomial


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
@pytest.mark.parametrize(("dimensions", "degree"), [(1, 0), (1, 3), (2, 1), (2, 3), (3, 2)])
def test_equals_weighted_least_squares(kernel, dimensions, degree):
    rng = np.random.default_rng(0)
    points, targets = rng.random((dimensions, 5000)), rng.random((dimensions, 4))
    points[0].sort()
    y, weights, radii = rng.normal(size=5000), rng.uniform(0.1, 2, 5000), rng.uniform(0.2, 0.4, 4)
    fit = Windows(points, targets, radii, degree, kernel).weighted(weights)
    for target, radius, found in zip(targets.T, radii, fit.coefficients(weights * y), strict=True):
        offsets = points.T - target
        root = np.sqrt(weights * kernel.profile(np.linalg.norm(offsets, axis=1) / radius))
        expected = np.linalg.lstsq(root[:, None] * polynomial(offsets, degree), root * y)[0]
        np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(fit.operator(points) @ (weights * y), fit.coefficients(weights * y))


def test_singular_window_gets_the_solution_of_least_norm_and_an_empty_one_zero():
    x, y, weights = np.array([[0.0, 0.0, 1.0, 1.0, 3.0]]), np.arange(5.0), np.ones(5)
    targets, radii = np.array([[0.25, 9.0]]), np.array([2.75, 1.0])
    fit = Windows(x, targets, radii, 2, KERNELS["tricube"]).weighted(weights)
    expected = local_operator(x.T, weights, 0.25, 5, 2) @ y
    np.testing.assert_allclose(fit.coefficients(y), [expected, np.zeros(3)])
    assert fit.ranks.tolist() == [2, 0]
