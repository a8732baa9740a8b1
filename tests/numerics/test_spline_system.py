"""The cubic spline space and its equations against dense versions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gamformula.numerics.spline_smoother import SplineSmoother
from gamformula.numerics.spline_space import SplineSpace, knot_count
from gamformula.numerics.ties import distinct_values
from tests.naive_gam import cubic_splines, roughness


def test_knot_counts_are_those_of_r():
    # From .nknots.smspl() in R 4.2.
    counts = [knot_count(m) for m in (10, 49, 100, 500, 2000, 3200, 10**6)]
    assert counts == [10, 49, 62, 118, 167, 200, 215]


@given(st.integers(0, 1000), st.integers(2, 30), st.sampled_from([10, 3000]))
def test_basis_and_penalty_are_those_of_b_splines(seed, count, rows):
    rng = np.random.default_rng(seed)
    knots = np.cumsum(np.exp(rng.normal(size=count)))
    x = np.r_[knots, rng.uniform(knots[0] - 3, knots[-1] + 3, rows)]
    inside, splines, space = np.clip(x, *knots[[0, -1]]), cubic_splines(knots), SplineSpace(knots)
    expected = splines(inside) + (x - inside)[:, None] * splines(inside, 1)
    assert_allclose(space.basis(x).tocsr().toarray(), expected, atol=1e-10)
    assert_allclose(space.power_basis(x).tocsr().toarray(), expected, atol=1e-10)
    for distance, band in enumerate(space.penalty):
        diagonal = np.diag(roughness(knots), distance)
        assert_allclose(band[: len(diagonal)], diagonal, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("sigma", [0.1, 1, 3])
def test_both_solvers_agree_whatever_the_spacing(sigma):
    rng = np.random.default_rng(0)
    x = np.exp(sigma * rng.normal(size=400))
    smoother = SplineSmoother.of(SplineSpace(np.sort(x)[::3]), x, 400, 4.0)
    weighted = smoother.weighted(np.ones(400))
    sums = smoother.basis.transpose_dot(rng.normal(size=(400, 3)))
    many = weighted.system.solve_many(weighted.lam[0], sums)
    assert_allclose(smoother.basis.dot(many), smoother.basis.dot(weighted.solve(sums)), atol=1e-7)


@pytest.mark.parametrize("rows", [6, 30, 500])
def test_an_outlier_does_not_make_the_rest_one_tie(rows):
    assert len(distinct_values(np.r_[np.linspace(0, 1, rows - 1), 1e12])) == rows
