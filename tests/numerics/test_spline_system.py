"""The cubic spline space and its equations against dense versions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg

from gamformula.numerics.splines.factors import SaddlePoint
from gamformula.numerics.splines.rows import Direct, Placed, Pooled, Scaled
from gamformula.numerics.splines.smoother import SplineSmoother
from gamformula.numerics.splines.space import SplineSpace, knot_count
from gamformula.numerics.ties import distinct_values
from tests.naive_gam import cubic_splines, roughness


def test_knot_counts_are_those_of_r():
    # From .nknots.smspl() in R 4.2.
    counts = [knot_count(m) for m in (10, 49, 100, 500, 2000, 3200, 10**6)]
    assert counts == [10, 49, 62, 118, 167, 200, 215]


@given(st.integers(0, 1000), st.integers(2, 30), st.sampled_from([10, 3000, 7000]))
def test_basis_and_penalty_are_those_of_b_splines(seed, count, rows):
    rng = np.random.default_rng(seed)
    knots = np.cumsum(np.exp(rng.normal(size=count)))
    x = np.r_[knots, rng.uniform(knots[0] - 3, knots[-1] + 3, rows)]
    inside, splines, space = np.clip(x, *knots[[0, -1]]), cubic_splines(knots), SplineSpace(knots)
    expected = splines(inside) + (x - inside)[:, None] * splines(inside, 1)
    basis, t, v = space.basis(x), rng.normal(size=space.size), rng.normal(size=len(x))
    assert_allclose(basis.dot(t), expected @ t, atol=1e-9)
    assert_allclose(basis.transpose_dot(v), v @ expected, atol=1e-8)
    assert_allclose(basis.quadratic(np.outer(t, t)), (expected @ t) ** 2, atol=1e-8)
    assert_allclose(basis.tocsr().toarray(), expected, atol=1e-10)
    for distance, band in enumerate(space.penalty):
        diagonal = np.diag(roughness(knots), distance)
        assert_allclose(band[: len(diagonal)], diagonal, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("form", [Direct, Pooled, Placed])
@pytest.mark.parametrize("scaled", [False, True])
def test_every_form_of_the_rows_is_the_same_basis(form, scaled):
    rng = np.random.default_rng(0)
    space, x = SplineSpace(np.linspace(0, 1, 9) ** 2), rng.random(200).round(1)
    scale = rng.integers(-2, 3, 200) / 2 if scaled else np.ones(200)
    rows = Scaled(form(space, x[scale != 0]), scale) if scaled else form(space, x)
    dense, weights = cubic_splines(space.knots)(x) * scale[:, None], rng.random(200)
    assert_allclose(rows.basis.tocsr().toarray(), dense, atol=1e-12)
    gram = dense.T * weights @ dense
    for distance, band in enumerate(rows.system(weights).gram):
        assert_allclose(band[: len(gram) - distance], np.diag(gram, distance), atol=1e-12)
    assert_allclose(rows.basis.banded().gram(weights), gram, atol=1e-12)
    assert_allclose(rows.basis.quadratic(gram), np.diag(dense @ gram @ dense.T), atol=1e-10)


@pytest.mark.parametrize(("sigma", "is_quick"), [(0.1, True), (1, True), (2, None), (3, False)])
def test_both_factorisations_agree_whatever_the_spacing(sigma, is_quick):
    rng = np.random.default_rng(0)
    x = np.exp(sigma * rng.normal(size=400))
    space = SplineSpace(np.sort(x)[::3])
    spline = SplineSmoother.of(space, x, 400, 9.0).weighted(np.ones(400))
    system, chosen = spline.system, spline.factored
    stable = SaddlePoint.of(system.gram, space.penalty_root, chosen.lam)
    assert is_quick in (None, not isinstance(chosen, SaddlePoint))
    assert chosen.df == pytest.approx(stable.df, abs=1e-7)
    sums = spline.basis.transpose_dot(rng.normal(size=(400, 3)))
    curves = [spline.basis.dot(system.solve(each, sums)) for each in (chosen, stable)]
    assert_allclose(*curves, atol=1e-7)
    remainder = spline.reduced().remainder
    if remainder.band is not None:
        whole = spline.basis.quadratic(remainder.covariance)
        assert_allclose(spline.basis.banded().band_quadratic(remainder.band), whole, atol=1e-8)


@pytest.mark.parametrize("rows", [6, 30, 500])
def test_an_outlier_does_not_make_the_rest_one_tie(rows):
    assert len(distinct_values(np.r_[np.linspace(0, 1, rows - 1), 1e12])) == rows


@pytest.mark.parametrize("sigma", [0.1, 1.0])
def test_the_leading_modes_are_those_of_the_whole_smoother(sigma):
    rng = np.random.default_rng(0)
    x, weights = np.exp(sigma * rng.normal(size=7000)), rng.random(7000)
    space = SplineSpace(np.sort(x)[np.linspace(0, 6999, 200).astype(int)])
    spline = SplineSmoother.of(space, x, 7000, 6.0).weighted(weights)
    dense = cubic_splines(space.knots)(x)
    gram = dense.T * weights @ dense
    whole = gram + spline.factored.lam * roughness(space.knots)
    expected = linalg.eigvalsh(gram, whole)[::-1][2:]
    reduced = spline.reduced()
    assert_allclose(reduced.shrinkage, expected[: len(reduced.shrinkage)], atol=2e-4)
    columns = dense @ reduced.directions
    assert_allclose(columns.T * weights @ columns, np.eye(columns.shape[1]), atol=1e-7)

    beyond = np.r_[x, -1.0, 2 * x.max()]
    narrow, directions = reduced.shortcut.narrowed(space.basis(beyond), reduced.directions)
    assert narrow.size < space.size / 4
    assert_allclose(narrow.dot(directions), space.basis(beyond).dot(reduced.directions), atol=1e-9)
