"""tune(): its table, its two rules, the formulas that it writes, and its plot."""

import itertools
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import gamformula as gf
from gamformula.models.selection.grid import fill_in

R = json.loads((Path(__file__).parents[1] / "reference" / "selection.json").read_text())


@pytest.fixture
def data():
    yield gf.datasets.wages(400)
    plt.close("all")


def test_leave_one_out_errors_of_polynomials_on_the_auto_data(load):
    auto = load("ISLR/Auto")
    tuned = gf.tune("mpg ~ poly(horsepower, d)", auto, {"d": range(1, 6)}, folds="loo")
    np.testing.assert_allclose(tuned.table["error"], R["degrees"], rtol=1e-9)
    assert (tuned.best, tuned.one_se) == ({"d": 5}, {"d": 2})
    assert list(tuned.fit.terms) == ["poly(horsepower, 5)"]


def test_every_combination_scores_as_it_would_alone(data):
    grid = {"k": np.array([2, 3]), "h": [0.4, 0.8]}
    tuned = gf.tune("wage ~ cut(age, k) + lo(hours, span=h)", data, grid, folds=3, seed=4)
    for row in tuned.table.itertuples():
        formula = f"wage ~ cut(age, {row.k}) + lo(hours, span={row.h})"
        alone = gf.cross_validate(formula, data, folds=3, seed=4)
        assert (row.error, row.se) == (alone.error, alone.se)
    assert tuned.best == tuned.table.loc[tuned.table["error"].idxmin(), ["k", "h"]].to_dict()
    assert type(tuned.best["k"]) is int


def test_the_simplest_candidate_is_judged_by_df_and_not_by_the_order_of_the_grid(data):
    tuned = gf.tune("wage ~ lo(age, span=h)", data, {"h": [0.2, 0.9, 0.4]}, rule="one_se")
    assert tuned.best == {"h": 0.9}
    assert tuned.fit.formula == "wage ~ lo(age, span=0.9)"


def test_candidates_share_the_rows_that_all_can_use(data):
    data.loc[:49, "hours"] = np.nan
    tuned = gf.tune("wage ~ f", data, {"f": ["cut(age, 4)", "hours"]}, weights="year")
    alone = gf.cross_validate("wage ~ cut(age, 4)", data[50:], weights="year")
    assert tuned.table["error"][0] == pytest.approx(alone.error)
    assert tuned.fit.nobs == 350
    assert "Rows used: 350; dropped: 50 (missing)" in str(tuned)
    assert gf.tune("wage ~ lag(wage, k)", data, {"k": [1, 7]}).fit.nobs == 393


def test_a_candidate_that_cannot_be_fitted_keeps_its_reason(data):
    tuned = gf.tune("wage ~ poly(year, d)", data, {"d": [11, 1, 2.5]})
    assert tuned.best == {"d": 1}
    assert tuned.table["error"].isna().tolist() == [True, False, True]
    assert "largest degree possible is 10" in tuned.table["reason"][0]
    assert "d=2.5: In poly(year, 2.5): degree must be a whole number" in str(tuned)
    assert "not fitted" in tuned.to_html()


@pytest.mark.parametrize(
    ("formula", "value", "expected"),
    [
        ("y ~ s(x, df=df)", "auto", 'y ~ s(x, df="auto")'),
        ("y ~ I(df^2 * x) + log(x, df)", -1, "y ~ I((-1)^2 * x) + log(x, -1)"),
        ("y ~ lo(x, span=df)", 0.1 + 0.2, "y ~ lo(x, span=0.3)"),
        ("y ~ cut(x, df)", (-np.inf, 2, np.inf), "y ~ cut(x, c(-Inf, 2, Inf))"),
        ("y ~ poly(`df 2`, 2, raw=df)", True, "y ~ poly(`df 2`, 2, raw=TRUE)"),
        ("y ~ df:g + df", "a + b", "y ~ (a + b):g + a + b"),
    ],
)
def test_values_are_written_as_a_person_would(formula, value, expected):
    assert fill_in(formula, {"df": value}) == expected


@pytest.mark.parametrize(
    ("formula", "grid", "message"),
    [
        ("wage ~ poly(age, 2)", {"d": [1]}, "does not use 'd'"),
        ("wage^p ~ age", {"p": [1, 2]}, "changes the response"),
        ("wage ~ age + d", {"d": [0, 1]}, "must be text"),
        ("wage ~ poly(age, d)", {"d": []}, "no values"),
        ("wage ~ poly(age, d)", {"d": [len]}, "a number, text or a short list"),
        ("wage ~ poly(age, d)", {"d": itertools.count()}, "limit of 10,000"),
        ("wage ~ poly(age, d)", [1, 2], "must map names"),
        ("wage ~ poly(age, se)", {"se": [1]}, "another name"),
        ("wage ~ poly(agee, d)", {"d": [1, 2]}, "No candidate can be fitted.*Did you mean 'age'"),
    ],
)
def test_bad_grids_are_refused(data, formula, grid, message):
    with pytest.raises(ValueError, match=message):
        gf.tune(formula, data, grid)


def test_the_plot_has_a_line_for_each_other_parameter(data):
    grid = {"e": [1, 2], "d": [3, 1, 2]}
    tuned = gf.tune("wage ~ poly(age, d) + poly(hours, e)", data, grid, folds=3)
    (ax,) = tuned.plot().axes
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["e=1", "e=2"]
    expected = tuned.table.query("e == 1").sort_values("d")[["d", "error"]]
    np.testing.assert_allclose(ax.lines[0].get_xydata(), expected)
    ring = [[tuned.best["d"], tuned.table["error"].min()]]
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), ring)


def test_the_plot_names_values_that_are_not_numbers(data):
    (ax,) = gf.tune("wage ~ s(age, d)", data, {"d": [2, "auto"]}, folds=2).plot().axes
    assert [label.get_text() for label in ax.get_xticklabels()] == ["2", "auto"]


def test_the_plot_of_a_large_grid_keeps_the_best_lines(data):
    grid = {"d": range(1, 5), "e": range(1, 5), "f": range(1, 4)}
    formula = "wage ~ poly(age, d) + poly(hours, e) + poly(year, f)"
    (ax,) = gf.tune(formula, data, grid, folds=2, rule="one_se").plot().axes
    assert "The best 10 of 12 lines" in (ax.get_title(), ax.get_title("left"))
