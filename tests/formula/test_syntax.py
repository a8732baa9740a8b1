"""The parser, the limits on a formula, and the promise that any text ends well."""

import contextlib
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gamformula as gf
from gamformula.formula.expressions.functions import FUNCTIONS, LEARNING_FUNCTIONS
from gamformula.formula.syntax.algebra import expand
from gamformula.formula.syntax.parser import parse, quote_name
from gamformula.formula.syntax.update import update_formula
from gamformula.terms.design import learn_design
from gamformula.terms.registry import KINDS
from tests.designs import model_matrix, table

DATA = table()


def underlined(error):
    *_, line, carets = str(error).split("\n")
    return "".join(letter for letter, mark in zip(line, carets, strict=False) if mark == "^")


@pytest.mark.parametrize(
    ("typed", "label"),
    [
        ("s( age ,df = 5 )", "s(age, df=5)"),
        ("I(x ^ 2+z**3)", "I(x^2 + z**3)"),
        ("bs(x,Boundary.knots=[1 ,2])", "bs(x, Boundary.knots=[1, 2])"),
        ("log(`x`+`a b`)", "log(x + `a b`)"),
        ("splines::ns(x,\n 3L)", "ns(x, 3L)"),
    ],
)
def test_labels_have_pythons_spacing_and_parse_back(typed, label):
    assert parse(typed).label == parse(label).label == label


@pytest.mark.parametrize(
    ("python", "r"),
    [
        ("I(x**2) + np.log(z)", "I(x^2) + log(z)"),
        ("poly(x, 2, raw=True)", "poly(x, 2, raw=T)"),
        ("bs(x, knots=[3, 6]) + ns(z, knots=(1, 2))", "bs(x, knots=c(3, 6)) + ns(z, knots=1:2)"),
        ("I(2 < x < 5 or not l)", "I(x > 2 & x < 5 | !l)"),
        ("I(a in ['p', 'r']) + I(k % 3 + k // 4)", "I(a %in% c('p', 'r')) + I(k %% 3 + k %/% 4)"),
        ("np.where(l, x, 0) + np.clip(x, 2, 5)", "ifelse(l, x, 0) + pmin(pmax(x, 2), 5)"),
        ("C(a, Treatment(reference='q')) + C(c, Sum)", "C(a, base=2) + C(c, contr.sum)"),
        ("poly(x, degree=2)", "poly(x, deg=2)"),
    ],
)
def test_both_spellings_agree(python, r):
    np.testing.assert_allclose(model_matrix(f"y ~ {python}", DATA), model_matrix(f"y ~ {r}", DATA))


@given(st.text())
@settings(max_examples=150)
def test_any_name_works_in_backticks(name):
    data = {f"{name}y": DATA.y, name: DATA.x}
    matrix = model_matrix(f"{quote_name(name + 'y')} ~ I(2 * {quote_name(name)})", data)
    np.testing.assert_array_equal(matrix[:, 1], 2 * DATA.x)


@pytest.mark.parametrize(
    ("formula", "words", "place"),
    [
        ("y ~ x + Z", "Did you mean 'z'", "Z"),
        ("y ~ . - zz", "no column 'zz'", "zz"),
        ("y ~ x z", "backticks", "z"),
        ("y ~ d$x", "column alone", "$"),
        ("y ~ log(x", "the end", ""),
        ("y + x", "exactly one ~", "y + x"),
        ("~ x", "response", "x"),
        ("y ~ x + y", "is the response", "y"),
        ("y ~ 0", "nothing", "0"),
        ("y ~ 2 * x", r"I\(\)", "2"),
        ("y ~ x^0.5", r"I\(x\^0.5\)", "0.5"),
        ("y ~ x | a", "in parentheses", "a"),
        ("y ~ x:offset(z)", "interaction", "offset(z)"),
        ("y ~ lo(x) * a", "by=", "lo(x)"),
        ("y ~ log(lo(x))", "whole term", "log(lo(x))"),
        ("y ~ s(x, sp=10)", "mgcv.*df=", "sp=10"),
        ("y ~ s(x, bs='ad')", "would need a penalty", "s(x, bs='ad')"),
        ("y ~ te(x, z, np=FALSE)", "mgcv", "np=FALSE"),
        ("y ~ t2(x, z)", r"te\(\)", "t2(x, z)"),
        ("y ~ ns(x, k=3)", "no argument k", "k=3"),
        ("y ~ ns(x, df=3, df=4)", "twice", "df=4"),
        ("y ~ x + poly(z, 2.5)", "whole number", "poly(z, 2.5)"),
        ("y ~ max(x, 0)", "pmax", "max(x, 0)"),
        ("y ~ I(x * c(1, 2))", "list", "I(x * c(1, 2))"),
        ("y ~ is.na(x)", "subset", "is.na(x)"),
        ("y ~ mean(x)", "constant", "mean(x)"),
        ("y ~ I(eval('1') * x)", "no function eval", "I(eval('1') * x)"),
        ("y ~ np.load('file')", "no function", "np.load('file')"),
        ("y ~ np.exp(x, z)", "too many", "np.exp(x, z)"),
    ],
)
def test_errors_point_at_the_cause(formula, words, place):
    with pytest.raises(gf.FormulaError, match=words) as caught:
        learn_design(formula, DATA)
    assert underlined(caught.value) == place


def test_a_power_outside_a_call_is_rs_crossing_and_warns():
    with pytest.warns(gf.GAMWarning, match=r"I\(x\^2\)"):
        design, _ = learn_design("y ~ x^2", DATA)
    assert design.names == ("(Intercept)", "x")


MANY = [f"I(x + {i})" for i in range(2100)]


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ("x + " * 20_000 + "x", "characters"),
        ("(" * 5000 + "x" + ")" * 5000, "nested"),
        ("-" * 5000 + "x", "nested"),
        ("I(" + "x^" * 5000 + "x)", "nested"),
        ("+".join(MANY), "too many terms"),
        ("*".join(MANY[:40]), "too many terms"),
        (f"({'+'.join(MANY[:40])})^40", "too many terms"),
        ("poly(x, 1e9)", "to 30"),
        ("bs(x, df=1e9)", "to 500"),
        ("cut(x, 1e9)", "to 1,000"),
        ("ns(x, knots=1:1e9)", "2,000"),
        ("factor(x):factor(z)", "5,000"),
    ],
    ids=lambda value: value[:20],
)
def test_limits(right, words):
    with pytest.raises((gf.FormulaError, gf.DataError), match=words):
        learn_design(f"y ~ {right}", DATA)


def ends_in_a_model_or_our_error(formula):
    with warnings.catch_warnings(), contextlib.suppress(gf.DataError):
        warnings.simplefilter("ignore", gf.GAMWarning)
        try:
            return np.isfinite(model_matrix(formula, DATA)).all()
        except gf.FormulaError as error:
            return str(error).endswith("^")
    return True


ATOMS = st.sampled_from(
    [*DATA.columns, "x", "z", "0", "1", "3", "-0.5", "1e300", "Inf", "NULL", "'p'", "c(2, 5)", "."]
)
NAMES = st.sampled_from([*FUNCTIONS, *LEARNING_FUNCTIONS, *KINDS, *KINDS, "lag", "offset", "exp"])
OPERATORS = st.sampled_from(["+", "-", "*", "/", "^", ":", "%in%", ">", "==", "|", ", df="])
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: (
        st.builds("{} {} {}".format, inner, OPERATORS, inner)
        | st.builds("{}({})".format, NAMES, st.lists(inner, max_size=3).map(", ".join))
    ),
    max_leaves=6,
)


@given(EXPRESSIONS)
@settings(max_examples=300)
def test_any_expression_ends_well(right):
    assert ends_in_a_model_or_our_error(f"y ~ {right}")


@given(st.text() | st.text("xyza~+-*:^()[]`'\",=.01 |%\\\n").map("y ~ {}".format))
@settings(max_examples=200)
def test_any_text_ends_well(formula):
    assert ends_in_a_model_or_our_error(formula)


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("y ~ x + g", ". ~ . + s(z) - x", "y ~ g + s(z)"),
        ("y ~ x + s(z, df=3)", "~ . - s(z,df = 3)", "y ~ x"),
        ("y ~ a + b - 1", ". ~ .^2", "y ~ a + b + a:b - 1"),
        ("y ~ x - 1", ". ~ . + 1", "y ~ x"),
        ("y ~ 1", ". ~ . + x", "y ~ x"),
        ("y + 1 ~ x + offset(t)", ".^2 ~ . - x", "(y + 1)^2 ~ offset(t)"),
        ("y ~ `a.b c`", "z ~ . + I(1. * x)", "z ~ `a.b c` + I(1. * x)"),
    ],
)
def test_update(old, change, new):
    assert update_formula(expand(old).expanded, change) == new


def test_update_refuses_to_remove_what_is_not_there():
    with pytest.raises(gf.FormulaError, match=r"no s\(x\) to remove.*s\(x, 4\)"):
        update_formula("y ~ s(x, 4)", ". ~ . - s(x)")
