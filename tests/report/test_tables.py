import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gamformula.report.formats import format_number, format_numbers, format_p_values
from gamformula.report.tables import Report, Table

AWKWARD = ["<b>", "a_b", "$5", "a|b", "007", "1e3", "a\\b", "[x]", "*y*", "&amp;", "a--b"]


def words(table, first=1):
    return [line.split() for line in str(table).splitlines()[first:]]


def test_coefficients_print_as_in_r():
    """The expected text is what R 4 prints for summary(glm(mpg ~ wt + w2 + hp + ..., mtcars))."""
    frame = pd.DataFrame(
        [
            [35.845996, 2.041019, 17.562793, 2.670e-16],
            [-3.181404, 0.719601, -4.421067, 1.442e-4],
            [np.nan] * 4,
            [-0.023120, 0.011952, -1.934357, 0.0636127],
        ],
        ["(Intercept)", "wt", "w2", "hp"],
        ["Estimate", "Std. Error", "t value", "Pr(>|t|)"],
    )
    assert str(Table(frame, "Coefficients:", stars="Pr(>|t|)")).splitlines() == [
        "Coefficients:",
        "             Estimate  Std. Error  t value  Pr(>|t|)",
        "(Intercept)  35.84600     2.04102   17.563  2.67e-16  ***",
        "wt           -3.18140     0.71960   -4.421  0.000144  ***",
        "w2                 NA          NA       NA        NA",
        "hp           -0.02312     0.01195   -1.934  0.063613  .",
        "---",
        "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1",
    ]


def test_anova_prints_as_in_r():
    frame = pd.DataFrame(
        {
            "Df": [1.0, 1.0, 2.0, 22.0],
            "Sum Sq": [776.9871, 97.9713, 4.5561, 105.4906],
            "F value": [162.04012, 20.43191, 0.475123, np.nan],
            "Pr(>F)": [1.26912e-11, 0.00016931, 0.62802849, np.nan],
        },
        ["wt", "hp", "cyl", "Residuals"],
    )
    assert words(Table(frame)) == [
        ["wt", "1", "776.99", "162.0401", "1.269e-11"],
        ["hp", "1", "97.97", "20.4319", "0.0001693"],
        ["cyl", "2", "4.56", "0.4751", "0.6280285"],
        ["Residuals", "22", "105.49"],
    ]


def test_extreme_numbers():
    assert format_p_values([0.0, 0.5, np.nan], 3) == ["< 2e-16", "0.5", ""]
    assert format_numbers([np.inf, -np.inf, -0.0]) == ["Inf", "-Inf", "0"]
    assert format_number(np.nan) == "NA"


@given(st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=5))
def test_every_number_keeps_its_digits(values):
    texts = format_numbers(values)
    np.testing.assert_allclose([float(text) for text in texts], values, rtol=5.1e-4)
    assert max(map(len, texts)) <= 11


def test_unreliable_rows_lose_their_stars():
    frame = pd.DataFrame({"Pr(F)": [0.002, 0.002]}, ["a", "b"])
    rows = words(Table(frame, stars="Pr(F)", unreliable=("b",), notes=("Why.",)))
    assert rows[:2] == [["a", "0.002", "**"], ["b", "0.002", "!"]]
    assert "unreliable." in rows[-2]
    assert rows[-1] == ["Why."]


def test_dates_and_numbers_share_a_column():
    values = [pd.Timestamp("2021-03-04"), pd.Timestamp("2021-03-04 05:06:07.4", tz="UTC"), 0.25]
    index = pd.MultiIndex.from_tuples([("t", "Min"), ("t", "Max"), ("x", "Min")])
    assert words(Table(pd.DataFrame({"value": values}, index))) == [
        ["t", "Min", "2021-03-04"],
        ["Max", "2021-03-04", "05:06:07", "UTC"],
        ["x", "Min", "0.25"],
    ]
    waits = pd.DataFrame({"wait": pd.to_timedelta([3, None], "D")})
    assert words(Table(waits)) == [["0", "3", "days"], ["1"]]


@given(st.integers(1, 300), st.integers(1, 25))
def test_text_stays_within_100_columns_and_loses_nothing(length, columns):
    frame = pd.DataFrame([[1234.5] * columns], ["x" * length]).assign(why="word " * length)
    text = str(Table(frame, "title " * length, notes=("note " * length,)))
    assert max(map(len, text.splitlines())) <= 100
    assert text.count("1234") == columns
    assert text.count("word") == text.count("note") == length


@pytest.mark.parametrize("label", AWKWARD)
def test_labels_come_out_as_typed(label):
    table = Table(pd.DataFrame({label: [label]}, [label]), title=label, notes=(label,))
    assert str(table).split().count(label) == 5
    assert [unescape(t) for t in re.findall(">([^<>]+)<", table._repr_html_())].count(label) == 5
    row = table.to_markdown().splitlines()[4]
    cells = re.split(r"(?<!\\)\|", row)[1:-1]
    assert [re.sub(r"\\(.)", r"\1", cell.strip()) for cell in cells] == [label, label]


def test_latex_escapes_its_special_characters():
    latex = Table(pd.DataFrame({"x": [-1.5] * len(AWKWARD)}, AWKWARD)).to_latex()
    for expected in [r"\textless{}b", r"a\_b", r"\$5", r"a\textbar{}b", "007", "{[}x", "$-$1.5"]:
        assert expected in latex


def test_a_report_supplies_only_its_blocks():
    class Summary(Report):
        def blocks(self):
            return ["1. a < b", "", Table(pd.DataFrame()), Table(pd.DataFrame({"n": [1]}, ["a"]))]

    assert str(Summary()) == repr(Summary()) == "1. a < b\n\n   n\na  1"
    assert Summary().to_markdown().startswith("1\\. a \\< b")
    assert "a &lt; b" in Summary().to_html()


def test_latex_spells_out_greek_letters_and_signs():
    latex = Table(pd.DataFrame({"Δλ": [1.0]}, index=["≥ 65"])).to_latex()
    assert latex.isascii()
    assert r"$\Delta$$\lambda$" in latex
    assert r"$\geq$ 65" in latex


def test_wide_signs_and_accents_keep_the_columns_straight():
    table = Table(pd.DataFrame({"n": [1, 2, 3]}, ["東京", "e\N{COMBINING ACUTE ACCENT}", "abc"]))
    assert repr(table).splitlines()[1:] == [
        "東京  1",
        "e\N{COMBINING ACUTE ACCENT}     2",
        "abc   3",
    ]
