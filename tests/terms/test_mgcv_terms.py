"""mgcv's terms: against its recorded fits, and by the properties of surfaces and of selection."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate

import gamformula as gf
from gamformula.numerics.splines.modes import modes
from gamformula.numerics.splines.space import SplineSpace
from gamformula.sklearn import GAMRegressor
from tests.simulated import table
from tests.written import assert_written_alike

RECORDED = json.loads((Path(__file__).parents[1] / "reference/terms.json").read_text())
MGCV = pd.DataFrame(RECORDED["data"]).assign(fac=lambda rows: pd.Categorical(rows["fac"].map(int)))
DATA = table()


@pytest.mark.parametrize("case", RECORDED["cases"], ids=lambda case: case["formula"])
def test_a_pasted_formula_gives_mgcv_s_fit(case):
    options = {"link": "log"} if case["family"] == "Gamma" else {}
    options |= {"default_df": "auto", "select": case["select"], "variables": {"bs": "cr", "k": 12}}
    fit = gf.gam(case["formula"], MGCV, case["family"], **options)
    link = fit.predict(MGCV.head(40), type="link", se_fit=True)
    distance = np.sqrt(np.mean(((link["fit"] - case["fit"]) / case["se"]) ** 2))
    assert distance < (0.005 if case["exact"] else 0.3)
    if case["exact"]:
        assert_allclose(link["se"], case["se"], rtol=5e-3)
        assert fit.nobs - fit.df_resid == pytest.approx(case["df"], abs=0.02)


@pytest.mark.parametrize("cyclic", [False, True])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_modes_are_orthonormal_and_their_roughnesses_add(order, cyclic):
    space = SplineSpace(np.linspace(0, 1, 9) ** (1 if cyclic else 2), cyclic)
    x, fine = np.linspace(0, 1, 300) ** 2, np.linspace(0, 1, 25_601)
    functions, roughness = modes(space, x, order, natural=False)
    values = space.basis(x).dot(functions)
    assert_allclose(values.T @ values / len(x), np.eye(space.size), atol=1e-8)
    slopes = np.diff(space.basis(fine).dot(functions), order, axis=0) * (len(fine) - 1) ** order
    scale = np.sqrt(np.maximum(roughness, 1))
    found = slopes.T @ slopes / (len(fine) - 1) / scale / scale[:, None]
    assert_allclose(found, np.diag(roughness / scale**2), atol=0.01)


def test_a_full_thin_plate_is_scipy_s():
    rows = DATA.head(25)
    fit = gf.gam("y ~ s(x, z, k=25, fx=TRUE)", rows)
    new = DATA.tail(20)
    new = new[new["x"].between(0.2, 0.8) & new["z"].between(0.2, 0.8)]
    expected = interpolate.RBFInterpolator(rows[["x", "z"]], rows["y"])(new[["x", "z"]])
    assert_allclose(fit.predict(new), expected, atol=1e-3)


def test_a_thin_plate_ignores_turning_shifting_and_the_order_of_rows():
    data = table(900)
    fit = gf.gam("y ~ s(x, z, k=30)", data)
    moved = data.assign(x=1e4 + 30 * data["x"] + 40 * data["z"], z=40 * data["x"] - 30 * data["z"])
    assert_allclose(fit.update(data=moved[::-1]).fittedvalues[::-1], fit.fittedvalues, atol=1e-5)


def test_ti_has_no_main_effects_and_a_cyclic_margin_repeats():
    fit = gf.gam("y ~ s(x) + s(z) + ti(x, z)", DATA)
    crossed = DATA.assign(x=0.3)
    other = DATA.assign(x=0.8)
    first, second = (fit.predict(each, type="terms")["ti(x, z)"] for each in (crossed, other))
    assert first.mean() == pytest.approx(second.mean(), abs=1e-10)
    assert (first - second).abs().max() > 1e-3
    cyclic = gf.gam('y ~ te(x, z, bs=c("cc", "cr"), period=1)', DATA)
    assert_allclose(cyclic.predict(DATA.assign(x=DATA["x"] - 3)), cyclic.fittedvalues)


@pytest.mark.parametrize("term", ["te(x, z)", "s(x, z)", "s(x, bs='ts')"])
def test_a_basis_grows_to_a_pattern_that_it_could_not_see(term):
    data = table(1000, correlation=0)
    truth = np.sin((120 if "ts" in term else 28) * data["x"])
    fit = gf.gam(f"y ~ {term}", data.assign(y=truth + data["v"]))
    assert np.std(fit.fittedvalues - truth) < 0.2


@pytest.mark.parametrize("term", ["s(v)", "s(v, by=g)", "s(v, by=w)", "te(v, w)", "s(v, w)"])
def test_a_term_without_effect_can_vanish(term):
    twice = pd.concat([DATA, DATA.assign(y=2 * np.sin(5 * DATA["x"]) - DATA["y"])])
    fit = gf.gam(f"y ~ s(x) + g + {term}", twice, select=True)
    assert fit.edf[term] < 0.01
    assert fit.edf["s(x)"] > 3
    assert fit.summary().terms["Pr(calibrated)"][term] > 0.9
    assert np.isfinite(fit.concurvity()["worst"]).all()
    assert_written_alike(fit, DATA.head(5))


def test_default_df_and_select_reach_refits():
    fit = gf.gam("y ~ s(x) + s(z, 2)", DATA, default_df="auto")
    assert_allclose(fit.edf, gf.gam('y ~ s(x, df="auto") + s(z, 2)', DATA).edf)
    assert_allclose(fit.update(". ~ . - s(z, 2)", default_df=7).edf, 7, atol=1e-4)
    chosen = gf.gam("y ~ s(x) + s(v)", DATA, select=True)
    assert_allclose(
        GAMRegressor("s(x) + s(v)", select=True).fit(DATA, DATA["y"]).gam_.edf, chosen.edf
    )
    assert gf.cross_validate("y ~ s(x) + s(v)", DATA, folds=3, select=True).error < 1
    assert "s(x, z)" in gf.step(gf.gam("y ~ g", DATA), [["1", "s(x, z)"]]).fit.terms
    with pytest.warns(gf.GAMWarning, match="has a shape"):
        gf.gam('y ~ s(x, shape="concave")', DATA, select=True)


def test_a_second_name_is_a_column_unless_it_is_a_number_of_the_caller_s():
    z = [1.0, 2.0]
    assert gf.gam("y ~ s(x, z)", DATA).terms["s(x, z)"].k == 30
    z = 3
    with pytest.warns(gf.GAMWarning, match="taken as your variable"):
        assert gf.gam("y ~ s(x, z)", DATA).edf.item() == pytest.approx(z, abs=1e-4)
    assert gf.gam("y ~ s(x, z, k=20)", DATA).terms["s(x, z, k=20)"].k == 20


def test_surfaces_by_level_have_a_panel_each_and_thin_levels_are_named():
    data = DATA.assign(g=DATA["g"].mask(DATA.index < 2, "d"))
    with pytest.warns(gf.DataWarning, match="too few distinct values.*d"):
        gf.gam("y ~ te(x, z, by=g)", data)
    figure = gf.gam("y ~ te(x, z, by=g)", DATA).plot()
    assert [each.get_title() for each in figure.axes if each.get_title()] == [
        f"g = {level}" for level in "abc"
    ]


def test_unlike_units_are_remarked_on():
    with pytest.warns(gf.DataWarning, match="different units"):
        gf.gam("y ~ s(x, I(1000 * z))", DATA)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("te(x, z, k=60)", "3,600 functions, and the limit is 2,000"),
        ("te(x, z, v, bs='tp', k=9)", "limit is 6,000"),
        ("s(x, z, k=5000)", "from 4 to 500"),
        ("s(x, z, bs='cr')", r"Write te\(\)"),
        ("s(x, I(2 * x))", "on a line"),
        ("s(x, id=1)", "would need one smoothing parameter"),
        ("te(x, z, v, d=c(2, 1))", "would need margins"),
        ("s(x, bs='ps', m=3)", "not cubic"),
        ("s(x, bs='zz')", "bs must be one of"),
        ("s(x, bs='cr', period=1)", "period goes with"),
        ("s(x, k=4, df=6)", "from 1 to 3"),
        ("s(x, k=4, fx=TRUE, df=2)", "fixes the df"),
        ("te(x, z, k=c(4, 5, 6))", "each of the 2"),
        ("te(x, z, fx=c(TRUE, FALSE))", "same for every margin"),
        ("te(x, z, mc=c(0, 1))", "belongs to ti"),
        ("te(x, z, df=9)", "the data choose"),
    ],
)
def test_no_argument_is_ignored(term, message):
    with pytest.raises((gf.FormulaError, gf.DataError), match=message):
        gf.gam(f"y ~ {term}", DATA)
