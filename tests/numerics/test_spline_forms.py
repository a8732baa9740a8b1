"""The two forms of the stand-alone spline, against slow and precise versions."""

import numpy as np
import pytest

from gamformula.numerics.splines.alone.all_knots import AllKnots
from gamformula.numerics.splines.alone.few_knots import FewKnots
from gamformula.numerics.splines.alone.pool import CRITERIA, Pool, Ties
from gamformula.numerics.splines.factors import SaddlePoint
from tests.naive_spline import precise_fit


def untied_pool(x, y, weights):
    """Pool sorted rows without merging any, however close."""
    rows = np.arange(len(x))
    return Pool.of(Ties(rows, rows, x), y, weights)


def assert_precise(pool, lams):
    [(_, errors, slack)] = AllKnots(pool).errors(np.array(lams))
    for lam, own_errors, own_slack in zip(lams, errors, slack, strict=True):
        fit, expected_slack = precise_fit(pool.x, pool.y, pool.weights, lam)
        np.testing.assert_allclose(pool.y - own_errors, fit, rtol=0, atol=1e-9)
        np.testing.assert_allclose(own_slack, expected_slack, rtol=1e-11)


def test_all_knots_keeps_its_digits_on_100_000_random_x():
    rng = np.random.default_rng(0)
    x = np.sort(rng.random(100_000))
    assert np.diff(x).min() < 1e-10
    pool = untied_pool(x, np.sin(8 * x) + rng.normal(size=len(x)), np.ones(len(x)))
    assert_precise(pool, [1.0])
    spline = AllKnots(pool)
    np.testing.assert_allclose(spline.polynomials(spline.factor(0.0))[0], pool.y, atol=1e-14)


@pytest.mark.parametrize("shape", ["lognormal", "outliers", "near ties"])
def test_all_knots_keeps_its_digits_from_a_line_to_interpolation(shape):
    rng = np.random.default_rng(1)
    u = np.sort(rng.random(600))
    x = {
        "lognormal": np.sort(rng.lognormal(0, 3, 600)),
        "outliers": np.r_[-1e5, u[1:-1], 1e6],
        "near ties": np.sort(u.round(1) + 1e-7 * rng.random(600)),
    }[shape]
    pool = untied_pool(x, rng.normal(size=600), rng.lognormal(0, 2, 600))
    assert_precise(pool, 10.0 ** np.arange(-25, 16, 10))


@pytest.mark.parametrize(("rows", "knots"), [(1000, 140), (1000, 142), (51, 50)])
@pytest.mark.parametrize("shape", ["lognormal", "outlier", "near ties"])
def test_many_lam_at_once_equal_the_stable_solution(shape, rows, knots):
    rng = np.random.default_rng(2)
    z = rng.normal(size=rows)
    x = {
        "lognormal": np.exp(3 * z),
        "outlier": np.append(z[1:], 1e7),
        "near ties": z.round(1) + 1e-6 * rng.random(rows),
    }[shape]
    spline = FewKnots(untied_pool(np.sort(x), z, np.ones(rows)), knots)
    system, lams = spline.equations, np.geomspace(spline.least_lam, 1e16, 25)
    sums = spline._sums  # at the largest lam, the solution is only their rounding error
    np.testing.assert_allclose(sums, system.space.basis(spline.pool.x).rows.T @ spline.pool.y, 1e-7)
    for lam, coefficients, band in zip(lams, *spline.solutions(lams), strict=True):
        stable = SaddlePoint.of(system.gram, system.space.penalty_root, lam)
        expected = stable.solve(sums)
        np.testing.assert_allclose(coefficients, expected, atol=1e-4 * np.abs(expected).max())
        np.testing.assert_allclose(band[:, 0], stable.band()[0], rtol=1e-4)


@pytest.mark.parametrize("method", ["loocv", "gcv"])
@pytest.mark.parametrize("rows", [5, 8, 25, 150])
def test_no_lam_on_a_fine_grid_beats_the_search(method, rows):
    rng, row = np.random.default_rng(rows), 2 + CRITERIA.index(method)
    for _ in range(10):
        x = np.sort(rng.lognormal(0, rng.uniform(0.1, 2), rows))
        waves = np.sin(np.outer(np.linspace(0, 1, rows), [5, rng.uniform(10, 150)]))
        y = waves @ rng.uniform(0, [1, 0.5]) + rng.normal(0, 0.3, rows)
        spline = AllKnots(untied_pool(x, y, np.ones(rows)))
        found = spline.measure(np.log([spline.best_lam(method)]))[row, 0]
        assert found <= spline.measure(np.arange(-40, 20, 0.2))[row].min() * (1 + 1e-6)
