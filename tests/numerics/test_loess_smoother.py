import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gamformula import DataError
from gamformula.numerics.loess import vertices as loess
from gamformula.numerics.loess.smoother import LoessBasis, LoessSmoother
from tests.naive_loess import local_operator, polynomial, projection

SHAPES = [(1, 1), (1, 2), (2, 1), (2, 2), (3, 1), (3, 2)]


def learn(x, span=0.5, degree=1):
    return LoessBasis.learn(x, "abcdef"[: len(x)], span, degree, normalize=True)


def smooth(x, residuals, weights, span=0.5, degree=1):
    smoother = LoessSmoother(learn(x, span, degree), x)
    weighted = smoother.weighted(weights)
    return smoother.basis.dot(weighted.coefficients(weights * residuals)), weighted.df


def sample(dimensions, rows=150, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(dimensions, rows)), rng.normal(size=rows), rng.uniform(0.1, 3, rows)


@pytest.mark.parametrize(("dimensions", "degree"), SHAPES)
def test_equals_the_dense_definition(dimensions, degree):
    x, residuals, weights = sample(dimensions)
    learned = learn(x, degree=degree)
    points = learned.scaling(x).T
    operator = np.vstack(
        [
            local_operator(points, weights, vertex, 75, degree)[: dimensions + 1]
            for vertex in learned.vertices.tree.vertices.T
        ]
    )
    dense = learned.interpolation(x) @ operator
    columns = polynomial(points, degree)
    expected = dense @ residuals - projection(columns, weights) @ dense @ residuals
    fitted, df = smooth(x, residuals, weights, degree=degree)
    np.testing.assert_allclose(fitted, expected, atol=1e-9)
    assert df == pytest.approx(np.trace(dense) - columns.shape[1], abs=1e-9)


@pytest.mark.parametrize(("dimensions", "degree"), SHAPES)
@pytest.mark.parametrize("decimals", [1, 15])
def test_reduced_form_is_the_same_smoother(dimensions, degree, decimals):
    x, residuals, weights = sample(dimensions, rows=400)
    x = x.round(decimals)
    smoother = LoessSmoother(learn(x, degree=degree), x)
    weighted = smoother.weighted(weights)
    reduced = pickle.loads(pickle.dumps(weighted.reduced()))
    left = smoother.basis.dot(reduced.directions)
    right = np.vstack([reduced.loadings(slice(0, 90)), reduced.loadings(slice(90, 400))])
    expected = smoother.basis.dot(weighted.coefficients(weights * residuals))
    np.testing.assert_allclose(left @ (right.T @ (weights * residuals)), expected, atol=1e-6)
    np.testing.assert_allclose((left.T * weights) @ left, np.eye(left.shape[1]), atol=1e-5)
    np.testing.assert_allclose(np.sqrt(weights @ right**2), reduced.shrinkage, atol=1e-7)
    np.testing.assert_allclose(weighted.norms**2, weights @ smoother.basis.tocsr().toarray() ** 2)


@pytest.mark.parametrize(("dimensions", "degree"), SHAPES)
def test_basis_expresses_the_polynomials(dimensions, degree):
    x = sample(dimensions)[0]
    learned = learn(x, degree=degree)
    expected = polynomial(learned.scaling(x).T, degree)
    np.testing.assert_allclose(learned.basis(x).dot(learned.polynomials()), expected, atol=1e-12)


@pytest.mark.parametrize(("dimensions", "degree"), SHAPES)
def test_basis_is_straight_beyond_the_box(dimensions, degree):
    x = sample(dimensions)[0]
    new = np.full((dimensions, 3), 0.3)
    new[0] = [5, 7, 9]
    rows = learn(x, degree=degree).basis(new).tocsr().toarray()
    np.testing.assert_allclose(np.diff(rows, 2, axis=0), 0, atol=1e-12)


@given(st.integers(0, 1000), st.sampled_from(SHAPES), st.sampled_from([1e-9, 3600.0, 1e150]))
def test_units_and_row_order_do_not_matter(seed, shape, scale):
    x, residuals, weights = sample(shape[0], seed=seed)
    x = x.round(1)
    order = np.random.default_rng(seed).permutation(len(weights))
    moved = x[:, order]
    moved[0] = (moved[0] + 1e4) * scale
    fitted, df = smooth(x, residuals, weights, degree=shape[1])
    other, other_df = smooth(moved, residuals[order], 1e-16 * weights[order], degree=shape[1])
    np.testing.assert_allclose(other, fitted[order], atol=1e-6)
    assert other_df == pytest.approx(df, abs=1e-6)


@pytest.mark.parametrize("dimensions", [1, 2, 3])
@pytest.mark.parametrize("span", [0.3, 0.5])
def test_near_ties_act_as_ties(dimensions, span):
    x, residuals, weights = sample(dimensions, rows=600)
    x = (2 * x).round()
    noise = 1e-12 * np.random.default_rng(1).integers(-1, 2, x.shape)
    tied, nearly = (smooth(each, residuals, weights, span)[0] for each in (x, x + noise))
    np.testing.assert_allclose(nearly, tied, atol=1e-8)


@pytest.mark.parametrize("memory", [0, 40_000])
def test_memory_limit_changes_nothing(monkeypatch, memory):
    x, residuals, weights = sample(1, rows=6000)
    expected = smooth(x, residuals, weights)[0]
    monkeypatch.setattr(loess, "MEMORY", memory)
    np.testing.assert_allclose(smooth(x, residuals, weights)[0], expected, atol=1e-13)


@pytest.mark.parametrize(
    ("x", "span", "words"),
    [
        ([[1.0] * 20], 0.5, "4 distinct values of a, but found 1"),
        ([list(range(20)), [1.0] * 20], 0.5, "b is constant"),
        ([list(range(100))], 0.01, "at least 0.02"),
        ([[0] * 80 + list(range(20))] * 2, 0.5, "above 0.81"),
    ],
)
def test_refusals_say_what_to_do(x, span, words):
    with pytest.raises(DataError, match=words):
        learn(np.array(x, dtype=float), span)
