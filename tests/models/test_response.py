"""The forms that a response can take."""

import numpy as np
import pandas as pd
import pytest

import gamformula as gf
from gamformula.families.registry import get_family
from gamformula.models.response import read_response
from gamformula.terms.design import learn_design

DATA = pd.DataFrame({"hits": [0, 1, 3, 0], "n": [2, 4, 3, 0], "sick": ["no", "yes", "yes", "no"]})


def response(left, family="binomial", data=DATA, **options):
    design, frame = learn_design(f"{left} ~ 1", data, **options)
    return read_response(design.reader, frame, get_family(family, None))


@pytest.mark.parametrize("left", ["sick", "hits > 0", "sign(hits)", "factor(sign(hits) + 1)"])
def test_two_values_model_the_second(left):
    assert response(left).y.tolist() == [0, 1, 1, 0]


def test_a_categorical_keeps_its_order():
    found = response("sick", data=DATA.assign(sick=pd.Categorical(DATA.sick, ["yes", "no"])))
    assert (found.y.tolist(), found.levels) == ([1, 0, 0, 1], ("yes", "no"))


def test_logical_values_are_numbers_even_if_all_are_true():
    assert response("n >= 0", "gaussian").y.tolist() == [1, 1, 1, 1]


def test_counts_equal_weighted_proportions_and_empty_rows_go():
    for found in (response("cbind(hits, n - hits)"), response("hits / n", weights="n")):
        np.testing.assert_array_equal(found.y, [0, 0.25, 1])
        np.testing.assert_array_equal([found.weights, found.trials], [[2, 4, 3]] * 2)


@pytest.mark.parametrize(
    ("left", "family", "words"),
    [
        ("hits", "binomial", "between 0 and 1.*index 2, where it is 3"),
        ("hits - 1", "poisson", "hits - 1 is not in 2 rows"),
        ("hits", "Gamma", "hits is not"),
        ("sick", "gaussian", 'family="binomial"'),
        ("factor(n)", "binomial", "two levels"),
        ("factor(n)", "gaussian", "numbers are needed"),
        ("cbind(n, hits - n)", "binomial", "negative count"),
        ("cbind(hits, n)", "poisson", "binomial response"),
        ("day", "gaussian", "holds dates"),
    ],
)
def test_refusals(left, family, words):
    with pytest.raises((gf.DataError, gf.FormulaError), match=words):
        response(left, family, DATA.assign(day=pd.Timestamp(0)))


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_fractional_counts_warn_unless_the_family_is_quasi(family):
    with pytest.warns(gf.DataWarning, match=f"quasi{family}"):
        response("hits / 4", family)
    assert response("hits / 4", f"quasi{family}").y.max() == 0.75
