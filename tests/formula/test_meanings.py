"""Removed terms, cells, nesting, lags within subjects, ordered comparisons and mgcv's s()."""

import operator

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gamformula as gf
from gamformula.formula.data.columns import Factor
from gamformula.formula.data.factors import cells
from gamformula.formula.syntax.algebra import expand

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.random((240, 3)), columns=["x", "z", "y"]).assign(
    a=RNG.integers(1, 4, 240),
    b=RNG.integers(1, 4, 240),
    y=lambda d: d.y + np.sin(5 * d.x) + np.sin(d.a * d.b + d.b),
    cell=lambda d: 10 * d.a + d.b,
    grade=lambda d: pd.cut(d.z, 3, labels=["low", "mid", "high"]),
)


def test_subtracting_an_offset_is_refused():
    with pytest.raises(gf.FormulaError, match=r"write \+ offset\(-z\)"):
        gf.gam("y ~ x - offset(z)", DATA)
    assert gf.gam("y ~ x + offset(z)", DATA).update(". ~ . - offset(z)").formula == "y ~ x"


@pytest.mark.parametrize(
    ("model", "right", "absent"),
    [
        (gf.gam, "s(x, 4) + z - s(x)", r"s\(x\)"),
        (gf.gam, "x + z - x:z", "x:z"),
        (gf.gam, "-z + x", "z"),
        (gf.loess, "x - z", "z"),
    ],
)
def test_removing_what_is_not_there_is_announced(model, right, absent):
    with pytest.warns(gf.GAMWarning, match=f"Nothing is removed by - {absent}:"):
        model(f"y ~ {right}", DATA)


def test_update_announces_a_variable_that_is_not_a_term():
    with pytest.warns(gf.GAMWarning, match="Nothing is removed by - x:"):
        assert gf.gam("y ~ s(x)", DATA).update(". ~ . - x").formula == "y ~ s(x)"
    assert list(gf.gam("y ~ . - y - z", DATA[["x", "y", "z"]]).terms) == ["x"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("re(a/b)", "re(a) + re(a:b)"),
        ("re(a/b/c)", "re(a) + re(a:b) + re(a:b:c)"),
        ("re((a / b) / c) - re(a)", "re(a:b) + re(a:b:c)"),
        ("re(a) + re(a/factor(b):c)", "re(a) + re(a:factor(b):c)"),
        ("re(a %/% 10) + re(I(a * b))", "re(a%/%10) + re(I(a * b))"),
    ],
)
def test_nesting_is_written_out(typed, meant):
    assert expand(f"y ~ {typed}").expanded.replace(" %/% ", "%/%") == f"y ~ {meant}"


@pytest.mark.parametrize("group", ["a * b", "a + b", "a - b", "(a + b)", "a/(b + x)", "a^b", "a/2"])
def test_nothing_is_computed_from_group_labels(group):
    with pytest.raises(gf.FormulaError, match=r"Groups are labels"):
        gf.gam(f"y ~ re({group})", DATA)


@pytest.mark.parametrize(
    "convert",
    [
        lambda k: k,
        lambda k: k / 4,
        lambda k: "k" + k.astype(str),
        lambda k: k.astype("category"),
        lambda k: pd.to_datetime(k, unit="D"),
    ],
)
@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("re(a:b)", "re(cell)"),
        ("re(a/b)", "re(a) + re(cell)"),
        ("s(x, by=a:b)", "s(x, by=factor(cell))"),
    ],
)
def test_a_colon_crosses_labels_of_any_type(typed, meant, convert):
    data = DATA.assign(a=convert(DATA.a), b=convert(DATA.b))
    fit, expected = gf.gam(f"y ~ {typed}", data), gf.gam(f"y ~ {meant}", data).fittedvalues
    assert_allclose(fit.fittedvalues, expected)
    assert_allclose(fit.predict(data[5:9]), expected[5:9])


def test_a_new_cell_gets_no_random_intercept(tmp_path):
    gf.gam("y ~ re(a/b)", DATA, subset="cell != 12").save(tmp_path / "fit")
    terms = gf.load(tmp_path / "fit").predict({"a": 1, "b": [1, 2]}, type="terms")
    assert terms["re(a)"].nunique() == 1
    assert terms["re(a:b)"][0] != 0
    assert terms["re(a:b)"][1] == pytest.approx(0, abs=1e-6)


def test_cells_whose_names_hold_colons_stay_apart():
    rows = np.arange(2)
    crossed = cells([Factor(rows, ("a", "a:b")), Factor(rows, ("b:c", "c"))])
    assert crossed.levels == ("a:'b:c'", "'a:b':c")


def test_measurements_are_not_crossed_as_labels():
    with pytest.raises(
        gf.DataError, match=r"z is a number with 240 values. For a product write \*"
    ):
        gf.gam("y ~ s(x, by=z:a)", DATA)


def test_mgcv_s_has_its_df_chosen_also_in_refits():
    fit, auto = (gf.gam(f"y ~ {term}", DATA) for term in ("mgcv::s(x)", 's(x, df="auto")'))
    assert fit.edf["mgcv::s(x)"] == auto.edf.iloc[0]
    assert fit.update(". ~ . + z").deviance == auto.update(". ~ . + z").deviance
    assert fit.update(". ~ . + z - mgcv::s(x)").formula == "y ~ z"
    errors = [gf.cross_validate(each.formula, DATA, folds=3).error for each in (fit, auto)]
    assert errors[0] == errors[1]
    assert gf.gam("y ~ gam::s(x)", DATA).edf["s(x)"] == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize(
    ("term", "by", "steps"),
    [
        ("lag(x, by=a)", ["a"], 1),
        ("lag(x, 2, by=grade)", ["grade"], 2),
        ("lag(x, by=a:b, k=3)", ["a", "b"], 3),
        ("lag(lag(x, by=a), by=a)", ["a"], 2),
    ],
)
@pytest.mark.filterwarnings("ignore::gamformula.ExtrapolationWarning")
def test_a_lag_stays_within_interleaved_subjects(term, by, steps, tmp_path):
    data = DATA.assign(a=DATA.a.mask(DATA.index == 17), x=DATA.x.mask(DATA.index == 40))
    data["before"] = data.groupby(by, observed=True).x.shift(steps)
    fit, expected = (gf.gam(f"y ~ {each}", data, subset="z > 0.2") for each in (term, "before"))
    assert fit.nobs == expected.nobs
    assert_allclose(fit.params, expected.params)
    fit.save(tmp_path / "fit")
    assert_allclose(gf.load(tmp_path / "fit").predict(data), expected.predict(data))
    errors = [gf.cross_validate(f"y ~ {each}", data, folds=3).error for each in (term, "before")]
    assert errors[0] == pytest.approx(errors[1])
    assert gf.gam("y ~ z", data, subset=f"{term} > 0.5").nobs == (data.before > 0.5).sum()


@pytest.mark.parametrize(
    "term", ["lag(x, default=0)", "lag(x, 1, a)", 'lag(x, by="a")', "lag(lag(x, by=a))"]
)
def test_unclear_lags_are_refused(term):
    with pytest.raises(gf.FormulaError, match="by="):
        gf.gam(f"y ~ {term}", DATA)


@pytest.mark.parametrize(
    ("symbol", "compare"),
    [("<", operator.lt), ("<=", operator.le), (">", operator.gt), (">=", operator.ge)],
)
def test_an_ordered_factor_compares_by_its_order(symbol, compare, tmp_path):
    marked, text = compare(DATA.grade, "mid"), DATA.astype({"grade": str})
    expected = gf.gam("y ~ marked", DATA.assign(marked=marked)).fittedvalues
    declared = 'ordered(grade, levels=c("low", "mid", "high"))'
    for left, data in (("grade", DATA), (declared, text)):
        gf.gam(f'y ~ I({left} {symbol} "mid")', data).save(tmp_path / "fit")
        assert_allclose(gf.load(tmp_path / "fit").predict(text), expected)
        assert gf.gam("y ~ x", data, subset=f'{left} {symbol} "mid"').nobs == marked.sum()
    assert (
        gf.gam("y ~ x", DATA, subset=f'"mid" {symbol} grade').nobs
        == compare("mid", DATA.grade).sum()
    )
    both = DATA.assign(other=DATA.grade.array[::-1])
    assert (
        gf.gam("y ~ x", both, subset=f"grade {symbol} other").nobs
        == compare(both.grade, both.other).sum()
    )


def test_a_comparison_needs_an_order_and_a_level():
    with pytest.raises(gf.DataError, match="no order to compare by"):
        gf.gam('y ~ I(grade > "low")', DATA.astype({"grade": str}))
    with pytest.raises(gf.DataError, match="no level 'top'"):
        gf.gam('y ~ I(grade > "top")', DATA)
