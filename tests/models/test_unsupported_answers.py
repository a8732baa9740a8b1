"""Where the data cannot give an answer, the fit says so; where they can, it is given."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gamformula as gf
from gamformula.models.additive.fitting import check_noise
from gamformula.models.response import family_of, read_likelihood
from gamformula.terms.design import learn_design
from tests.simulated import table

DATA = table(300).assign(h=lambda d: np.where(d.v > 0.5, "u", "v"))


@pytest.mark.parametrize("cell", [("a", "u"), ("a", "v"), ("c", "u"), ("c", "v")])
@pytest.mark.parametrize("terms", ["g * h", "C(g, sum) * h", "g:h"])
def test_an_empty_cell_has_no_prediction(cell, terms, tmp_path):
    data = DATA[(DATA.g != cell[0]) | (DATA.h != cell[1])]
    with pytest.warns(gf.RankWarning):
        gf.gam(f"y ~ s(x) + {terms}", data).save(tmp_path / "fit")
    fit, grid = gf.load(tmp_path / "fit"), DATA[["g", "h"]].drop_duplicates().assign(x=0.5)
    assert fit.predict(data).notna().all()
    with pytest.warns(gf.RankWarning, match="NaN in 1 row"):
        result = fit.predict(grid, interval="confidence")
    assert result.isna().all(axis=1).equals((grid.g == cell[0]) & (grid.h == cell[1]))
    with pytest.warns(gf.RankWarning, match="NaN in 1 row"):
        assert fit.partial_effect(list(fit.terms)[-1])["fit"].isna().sum() == 1


def test_collinear_columns_predict_only_where_they_agree():
    with pytest.warns(gf.RankWarning):
        fit = gf.gam("y ~ s(x) + twice", DATA.assign(twice=2 * DATA.x))
    with pytest.warns(gf.RankWarning):
        assert fit.predict({"x": 0.4, "twice": [0.8, 0.9]}).isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("family", "link"), [("Gamma", None), ("Gamma", "identity"), ("poisson", "sqrt")]
)
def test_a_mean_outside_the_family_is_nan(family, link):
    data = DATA.assign(z=DATA.x + 0.05 * DATA.v, y=5 + (20 * DATA.v).round())
    fit = gf.gam("y ~ x + z", data, family, link=link)
    with pytest.warns(gf.ExtrapolationWarning, match="does not allow"):
        result = fit.predict({"x": [0.1, 0.9, 0.5], "z": [0.9, 0.1, 0.52]}, interval="prediction")
    assert result.isna().all(axis=1).sum() == 1
    assert (result.iloc[2] > 0).all()


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("hit", "binomial")])
def test_an_effect_for_every_row_is_refused(response, family):
    with pytest.raises(gf.DataError, match=r"re\(row\) has one row for each level"):
        gf.gam(f"{response} ~ x + re(row)", DATA.assign(row=range(300)), family)


GROUPED = DATA.assign(id=np.arange(300) // 10, y=0.5 + np.sin(np.arange(300) // 10) / 3)


@pytest.mark.parametrize(
    ("family", "dispersion", "is_lazy"),
    [
        ("gaussian", None, False),
        ("beta", None, False),
        ("quantile(0.5)", None, False),
        ("Gamma(log)", "~ x", False),
        ("gaussian", None, True),
    ],
)
def test_a_response_that_belongs_to_the_groups_is_refused(family, dispersion, is_lazy):
    data = dd.from_pandas(GROUPED, 3) if is_lazy else GROUPED
    with pytest.raises(gf.DataError, match=r"same in all the rows of each level of \(1 \| id\)"):
        gf.gam("y ~ s(x) + (1 | id)", data, family, dispersion=dispersion)


def test_noise_outside_the_rows_at_hand_is_found_by_a_pass():
    design, frame = learn_design("y ~ x + (1 | id)", GROUPED)
    data = read_likelihood(design.reader, frame, family_of("y ~ x", "gaussian", None))
    noisy = learn_design("y ~ x + (1 | id)", GROUPED.assign(y=GROUPED.y + (np.arange(300) == 7)))[1]
    check_noise(design, frame, data, lambda count: count(noisy))
    with pytest.raises(gf.DataError, match="no noise within"):
        check_noise(design, frame, data, lambda count: count(frame))


def test_an_exact_fit_with_robust_errors_tests_nothing():
    fit = gf.gam("I(2 * x) ~ s(x)", DATA, errors="robust")
    assert fit.summary().terms["Pr(calibrated)"].isna().all()


@pytest.mark.parametrize("seed", range(8))
def test_chosen_df_leave_rows_for_the_residuals(seed):
    fit = gf.gam('y ~ s(x, df="auto") + s(z, df="auto")', table(8, seed))
    assert fit.df_resid >= 1
    assert np.isfinite(fit.bse).all()


@pytest.mark.parametrize("df", ["4", '"auto"', "3, period=1"])
def test_thin_levels_get_what_their_data_allow(df):
    extra = DATA.head(5).assign(g=["one", "one", "two", "two", "two"], x=[0.3, 0.3, 0.2, 0.6, 0.6])
    with pytest.warns(gf.DataWarning, match="one gets no curve.*two gets"):
        fit = gf.gam(f"y ~ s(x, {df}, by=g)", pd.concat([DATA, extra], ignore_index=True))
    means = extra.groupby(["g", "x"])["y"].transform("mean")
    assert_allclose(fit.fittedvalues[300:302], means[:2], atol=1e-5)
    assert_allclose(fit.fittedvalues[:300], fit.update(data=DATA).fittedvalues, atol=0.02)
    assert np.isfinite(fit.summary().terms["Pr(calibrated)"]).all()
    assert len(fit.plot().axes[0].get_legend().get_texts()) == 5


def test_many_levels_have_sparse_columns_with_the_same_fit(monkeypatch):
    data = table(1500).assign(g=np.arange(1500) % 20)
    fits = [gf.gam("y ~ s(x, 2, by=factor(g)) + z", data)]
    results = [(fits[0].predict(data, se_fit=True), fits[0].summary().terms)]
    monkeypatch.setattr("gamformula.terms.smooth.by.MOST_DENSE_LEVELS", 100)
    dense = fits[0].update()
    assert_allclose(results[0][0], dense.predict(data, se_fit=True), atol=1e-5)
    assert_allclose(results[0][1], dense.summary().terms, rtol=1e-4)


@pytest.mark.parametrize("unit", [1e-90, 1e90])
@pytest.mark.parametrize("terms", ["s(x, by=z)", "s(x, auto, by=z)", "te(x, z)", "x * z"])
def test_extreme_units_change_nothing(terms, unit):
    plain, scaled = (
        gf.gam(f"y ~ {terms}", DATA.assign(x=DATA.x * u, z=DATA.z * u)) for u in (1, unit)
    )
    assert_allclose(scaled.predict(se_fit=True), plain.predict(se_fit=True), atol=1e-4)
    assert_allclose(scaled.pvalues, plain.pvalues, atol=1e-3)
    assert_allclose(scaled.summary().terms, plain.summary().terms, rtol=1e-2, atol=1e-4)


@pytest.mark.parametrize(("options", "borne"), [("4", 1e7), ("auto", 1e7), ("period=1", 1e5)])
def test_a_far_value_of_by_is_borne_or_refused(options, borne):
    def errors(far):
        data = DATA.assign(z=DATA.z.mask(DATA.index == 0, far))
        return gf.gam(f"y ~ s(x, {options}, by=z)", data).predict(se_fit=True)["se"][1:]

    assert_allclose(errors(borne), errors(1e3), rtol=0.01)
    with pytest.raises(gf.DataError, match="1 of the values of z"):
        errors(100 * borne)


@pytest.mark.parametrize(
    ("source", "formula", "family", "link"),
    [
        (
            "HistData/DrinksWages",
            "drinks ~ factor(class) + s(sober, auto) + s(wage)",
            "poisson",
            None,
        ),
        ("boot/downs.bc", "m ~ poly(r, 3) + s(age, auto)", "gaussian", None),
        ("wooldridge/gpa2", "hsize ~ s(hsizesq, auto)", "gaussian", None),
        ("datasets/Theoph", "Wt ~ ns(Dose, 4) + s(Subject, auto) + ns(Time, 4)", "gaussian", None),
        ("openintro/teacher", "total ~ s(retirement) + lo(id) + s(fica, auto)", "Gamma", "log"),
    ],
)
def test_real_data_with_concurvity_or_no_noise_converge(source, formula, family, link, load):
    fit = gf.gam(formula, load(source), family, link=link)
    assert fit.converged
    assert fit.deviance < fit.null_deviance / 3
    assert fit.summary().sweeps < 1000


def test_the_safeguarded_search_finds_what_the_quick_one_does(monkeypatch):
    quick = gf.gam("count ~ s(x, auto) + s(z, auto) + g", DATA, "poisson")
    monkeypatch.setattr("gamformula.engine.additive.smoothness._MOST_CHOICES", 1)
    careful = quick.update()
    assert careful.converged
    assert careful.summary().iterations > quick.summary().iterations
    assert_allclose(careful.edf, quick.edf, atol=0.2)


@pytest.mark.parametrize("terms", ["s(x) + s(z, 6) + re(site)", "lo(x) + s(z) + g"])
def test_the_direct_solve_reaches_the_solution_of_the_sweeps(terms, monkeypatch):
    swept = gf.gam(f"y ~ {terms}", table(400, correlation=0.999))
    monkeypatch.setattr("gamformula.engine.additive.backfitting._PATIENCE", 0)
    solved = swept.update()
    assert solved.summary().sweeps < swept.summary().sweeps / 2
    assert_allclose(solved.predict(type="terms"), swept.predict(type="terms"), atol=1e-4)


def test_a_summary_follows_separation_that_leaves_no_weight(load):
    with pytest.warns(gf.SeparationWarning):
        fit = gf.gam("nodeg ~ s(educ, auto) + s(age)", load("DAAG/cps3"), "binomial")
    assert "Separation" in str(fit.summary())


def test_a_fit_on_the_edge_of_its_link_is_not_called_separation():
    hit = DATA.v < np.exp(-1.5 + 1.8 * DATA.x)
    with pytest.warns(gf.ConvergenceWarning, match="log link .* on the edge"):
        gf.gam("hit ~ x", DATA.assign(hit=hit), "binomial", link="log")


def test_a_failure_of_the_link_blames_the_link():
    rng = np.random.default_rng(0)
    data = {"dose": rng.random(200), "y": np.exp(rng.normal(0, 5, 200)), "z": rng.random(200)}
    with pytest.raises(gf.DataError, match="under the identity link"):
        gf.gam("y ~ s(dose, 10) + s(z)", data, "Gamma", link="identity")


@pytest.mark.parametrize(("family", "link"), [("Gamma", None), ("poisson", None)])
def test_the_null_model_bears_a_wide_offset(family, link):
    data = DATA.assign(count=DATA["count"] + 1)
    null = gf.gam("count ~ offset(-30 * z)", data, family, link=link)
    assert null.update(". ~ . + z").summary().null_deviance == pytest.approx(null.deviance)


def test_models_past_the_limits_are_refused_before_they_are_built():
    rng = np.random.default_rng(0)
    data = {f"x{at}": rng.random(4000) for at in range(3)} | {"g": np.arange(4000) % 100}
    terms = " + ".join(f"s(x{at}, DF, by=factor(g))" for at in range(3))
    data["y"] = rng.normal(size=4000)
    with pytest.raises(gf.DataError, match=r"Choosing the smoothness .* limit is 2,500"):
        gf.gam("y ~ " + terms.replace("DF", "auto"), data)
    with pytest.raises(gf.DataError, match=r"summaries .* limit is 6,000"):
        gf.gam("y ~ " + terms.replace("DF", "4"), data).summary()
    with pytest.raises(gf.DataError, match="needs 6 rows"):
        gf.gam("y ~ te(x, z)", table(3))


@pytest.mark.parametrize("terms", ["x", "s(x)", "s(x, auto) + z", "x * g", "lo(x)", "s(x, by=g)"])
def test_a_vast_shift_of_a_predictor_changes_no_fit(terms):
    data = DATA.assign(x=(100 * DATA.x).round())
    near, far = (gf.gam(f"y ~ {terms}", data.assign(x=data.x + by)) for by in (0, 2**48))
    assert_allclose(far.fittedvalues, near.fittedvalues, atol=1e-6)
    assert_allclose(far.summary().terms, near.summary().terms, rtol=1e-2, atol=1e-6)
    # A product with x is as coarse as x itself, which here resolves a sixteenth.
    assert_allclose(far.predict(data.assign(x=data.x + 2**48)), near.fittedvalues, atol=2e-3)


@pytest.mark.parametrize(
    "terms", ["t + z + I(2 * z)", "s(t) + g + I(g == 'b')", "t * g + I(g == 'b')"]
)
def test_a_timestamp_beside_an_aliased_column_leaves_every_row_predicted(terms):
    t, z, y = np.random.default_rng(0).random((3, 500))
    data = pd.DataFrame({"t": 1.7e9 + 10 * t, "z": z * (z > 0.5), "g": ["a", "b"] * 250, "y": y})
    with pytest.warns(gf.RankWarning):
        fit = gf.gam(f"y ~ {terms}", data)
    np.testing.assert_allclose(fit.predict(data), fit.fittedvalues, atol=1e-5)
