"""What parametric terms do beyond R's model matrix."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.interpolate import BSpline

import gamformula as gf
from gamformula.formula.data.columns import Numeric
from gamformula.formula.data.frame import Frame
from gamformula.numerics.splines.bsplines import bspline_basis, padded_knots
from gamformula.terms.design import learn_design
from tests.designs import dense, model_matrix, projection, table

DATA = table()


@given(st.integers(1, 5), st.lists(st.integers(1, 9), max_size=5, unique=True))
def test_bsplines_equal_scipys(degree, interior):
    knots = padded_knots(np.sort(interior), np.array([0.0, 10.0]), degree)
    x = np.linspace(-2, 12, 57)
    expected = BSpline.design_matrix(x, knots, degree, extrapolate=True).toarray()
    np.testing.assert_allclose(bspline_basis(x, knots, degree), expected, atol=1e-9)


@pytest.mark.parametrize(
    "term", ["poly(z, 6)", "bs(z, 7)", "ns(z, 5)", "cut(z, 4)", "piecewise(z, quantile(z, 0.4))"]
)
@given(scale=st.sampled_from([1e-9, 1, 3600]), shift=st.sampled_from([0, -40, 5e5]))
def test_units_do_not_change_the_span(term, scale, shift):
    moved = model_matrix(f"y ~ {term}", DATA.assign(z=scale * (DATA.z + shift)))
    expected = projection(model_matrix(f"y ~ {term}", DATA))
    np.testing.assert_allclose(projection(moved), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "spline"),
    [
        ("c(3, 6)", "c(3, 6)"),
        ("c(3, 6), degree=1", "c(3, 6), degree=1"),
        ("4, continuity=0", "c(4, 4, 4)"),
        ("4, degree=2, continuity=-1", "c(4, 4, 4), degree=2"),
    ],
)
def test_piecewise_spans_the_bsplines_with_repeated_knots(options, spline):
    ours = model_matrix(f"y ~ piecewise(x, {options})", DATA)
    theirs = model_matrix(f"y ~ bs(x, knots={spline})", DATA)
    np.testing.assert_allclose(projection(ours), projection(theirs), atol=1e-9)


def test_piecewise_columns_are_truncated_powers():
    x = DATA.x.to_numpy()
    expected = np.column_stack([x**0, x, x >= 4, np.maximum(x - 4, 0)])
    np.testing.assert_allclose(model_matrix("y ~ piecewise(x, 4, 1, -1)", DATA), expected)


@pytest.mark.parametrize("term", ["ns(x, 4)", "bs(x, 6)"])
@pytest.mark.parametrize("jitter", [0, 1e-13])
def test_knots_avoid_ties(term, jitter):
    tied = DATA.x.where(DATA.k > 8, 0)
    design, _ = learn_design(f"y ~ {term}", DATA.assign(x=tied + jitter * DATA.z))
    expected = np.quantile(tied.unique(), [0.25, 0.5, 0.75])
    np.testing.assert_allclose(design.terms[term].knots, expected)


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("ns(k, 11)", "largest df possible is 10"),
        ("poly(k, 11)", "largest degree possible is 10"),
        ("piecewise(k, 1:9)", "largest df possible is 10"),
        ("bs(0 * k)", "constant"),
        ("cut(0 * k, 3)", "constant"),
        ("bs(x, df=2)", "from 3"),
        ("ns(x, knots=c(5, 50))", "knot 50"),
        ("ns(x, df=5, knots=5)", "df=2"),
        ("ns(x, Boundary.knots=1)", "two distinct"),
        ("piecewise(x)", "knots must"),
        ("piecewise(x, 5, continuity=3)", "from -1 to 2"),
        ("poly(x * 1e30, 5, raw=TRUE)", "Rescale"),
        ("cut(k, c(0, 5, 10))", "include.lowest"),
        ("cut(x, 3, labels=c('a', 'b'))", "3 distinct names"),
        ("C(a, ref='z')", "no level 'z'"),
        ("C(a, base=4)", "position"),
        ("C(a, sum, ref='q')", "treatment contrasts only"),
        ("C(a, 'other')", "one of treatment"),
    ],
)
def test_refusals(term, words):
    with pytest.raises((gf.DataError, gf.FormulaError), match=words) as caught:
        learn_design(f"y ~ {term}", DATA)
    assert str(caught.value).startswith(f"In {term}")


@pytest.mark.parametrize(
    ("term", "kept"),
    [("C(a, ref='q')", "pr"), ("factor(a, ref='r')", "pq"), ("C(a, contr.SAS)", "pq")],
)
def test_reference_levels(term, kept):
    design, frame = learn_design(f"y ~ {term}", DATA)
    assert design.names[1:] == tuple(term + level for level in kept)
    np.testing.assert_array_equal(dense(design, frame)[:, 1:], pd.get_dummies(DATA.a)[list(kept)])


def test_cut_at_new_values():
    data = DATA[(DATA.x < 3) | (DATA.x > 7)]
    design, _ = learn_design("y ~ cut(x, 3)", data)
    term = design.terms["cut(x, 3)"]
    with pytest.warns(gf.ExtrapolationWarning):
        assert term.design_matrix({"x": [-50, 50]}).to_numpy().tolist() == [[0], [1]]
    assert term.covers(Frame.of({"x": Numeric(np.array([1.0, 5.0]))})).tolist() == [True, False]
    with pytest.raises(gf.DataError, match="had training rows"):
        term.design_matrix({"x": [5]})
    design, _ = learn_design("y ~ cut(x, c(0, 5, 11))", DATA)
    with pytest.raises(gf.DataError, match="12 is in none of the intervals"):
        design.columns(design.reader.read({"x": [12]}, warn=False))


def test_dates_as_knots_and_in_labels():
    data = DATA.assign(t=pd.date_range("2024-01-01", periods=72))
    design, _ = learn_design("y ~ ns(t, knots='2024-02-01') + cut(t, 2)", data)
    spline, steps = design.terms.values()
    assert "knots=[2024-02-01], boundary_knots=[2024-01-01, 2024-03-12]" in repr(spline)
    assert steps.levels == ("(2023-12-31,2024-02-05]", "(2024-02-05,2024-03-12]")


def test_wide_indicators_are_sparse():
    design, frame = learn_design("y ~ a + factor(k) + b:c + factor(k):x + factor(k):bs(z, 7)", DATA)
    columns = design.columns(frame)
    assert [sparse.issparse(block) for block in columns.values()] == [0, 1, 0, 0, 1]


def test_margins_and_look_up():
    design, _ = learn_design("y ~ a * b * ns(x, df=2)", DATA)
    assert design.contains["a"] == ()
    assert design.contains["a:b"] == ("a", "b")
    assert len(design.contains["a:b:ns(x, df=2)"]) == 6
    assert design.term("ns(x,df = 2)") is design.terms["ns(x, df=2)"]
    with pytest.raises(KeyError, match="Did you mean"):
        design.term("ns(x, 2)")


def test_one_column_as_a_number_and_as_a_factor():
    matrix = model_matrix("y ~ k + C(k)", DATA)
    np.testing.assert_array_equal(matrix, model_matrix("y ~ k + factor(k)", DATA))
