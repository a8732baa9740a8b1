"""Ties, tails, collinearity, separation and fits that cannot be made."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gamformula as gf
from tests.simulated import EVERY_TERM, table

SHAPES = {
    "lognormal": lambda rng, n: np.exp(3 * rng.normal(size=n)),
    "far outlier": lambda rng, n: np.r_[rng.random(n - 1), 1e9],
    "mostly zero": lambda rng, n: rng.random(n) * (np.arange(n) % 5 == 0),
    "near ties": lambda rng, n: np.arange(n) % 15 + 1e-7 * rng.random(n),
}


@pytest.mark.parametrize("shape", SHAPES)
@given(st.floats(1, 10), st.sampled_from([60, 500]), st.integers(0, 100))
def test_the_df_achieved_is_the_df_asked_for(shape, df, n, seed):
    rng = np.random.default_rng(seed)
    fit = gf.gam("y ~ s(x, df)", {"x": SHAPES[shape](rng, n), "y": rng.normal(size=n)})
    assert fit.converged
    assert fit.hatvalues.sum() == pytest.approx(df + 1, abs=1e-3)


@pytest.mark.parametrize("term", ["s(x, 8)", 's(x, df="auto")', "te(x, z)"])
@pytest.mark.parametrize("far", [1e3, 1e7, 1e11])
def test_a_far_outlier_leaves_the_rest_of_the_curve_alone(term, far):
    data = table(300)
    clean = gf.gam(f"y ~ {term}", data[1:]).predict(se_fit=True)
    data.loc[0, "x"] = far
    change = gf.gam(f"y ~ {term}", data).fittedvalues[1:] - clean["fit"]
    assert np.std(change / clean["se"]) < 0.5


def test_a_far_outlier_that_agrees_with_a_logistic_slope_changes_nothing():
    data = table()
    clean = gf.gam("hit ~ x", data[1:], "binomial")
    data.loc[0, ["x", "hit"]] = 1e9, bool(clean.params["x"] > 0)
    assert_allclose(gf.gam("hit ~ x", data, "binomial").bse, clean.bse, rtol=1e-4)


def test_more_df_than_the_usual_knots_allow():
    assert gf.gam("y ~ s(x, 150)", table(300)).edf.iloc[0] == pytest.approx(150, abs=1e-3)


def test_the_largest_df_interpolates_the_means():
    data = table().assign(x=lambda frame: (4 * frame.x).round())
    fit = gf.gam("y ~ s(x, 4)", data)
    assert_allclose(fit.fittedvalues, data.groupby("x")["y"].transform("mean"), atol=1e-5)


@pytest.mark.parametrize("correlation", [0.99, 0.9999])
@pytest.mark.parametrize("terms", [("s(x, 5)", "s(z, 5)"), ("lo(x)", "s(z)")])
def test_near_collinear_smooths_converge_in_any_order(correlation, terms):
    data = table(400, correlation=correlation)
    one, other = (gf.gam("y ~ " + " + ".join(order), data) for order in (terms, terms[::-1]))
    assert_allclose(*(fit.predict(type="terms")[terms[0]] for fit in (one, other)), atol=1e-3)


@pytest.mark.parametrize(
    ("formula", "aliased"),
    [
        ("y ~ x + z + I(x + z) + s(v)", ["I(x + z)"]),
        ("y ~ x + s(x)", ["s(x)"]),
        ("y ~ I(1.7e9 + 3600 * x) + z + x", ["x"]),
        ("y ~ factor(site) + I(site > 5) + x", ["I(site > 5)TRUE"]),
        ("y ~ I(site == 3) + x + factor(site)", ["factor(site)3"]),
    ],
)
def test_the_later_of_dependent_columns_is_aliased(formula, aliased):
    with pytest.warns(gf.RankWarning):
        fit = gf.gam(formula, table())
    assert fit.params.index[fit.params.isna()].tolist() == aliased
    assert fit.bse.isna().equals(fit.params.isna())
    assert "1 not defined because of singularities" in str(fit.summary())
    assert_allclose(fit.predict(table(), se_fit=True)["fit"], fit.fittedvalues, atol=1e-7)


@pytest.mark.parametrize(
    ("formula", "family", "link", "words", "spoiled"),
    [
        ("I(hit & g != 'c') ~ s(x) + g", "binomial", None, "g is 'c'", ["g"]),
        ("I(hit | g == 'a') ~ s(x) + g", "binomial", "probit", "g is 'a'", ["g"]),
        ("I(count * (site != 4)) ~ x + factor(site)", "poisson", None, "is '4'", ["factor(site)"]),
        ("I(x > 0.5) ~ x + v", "quasibinomial", None, ": x fits 200 rows", ["x", "v"]),
        ("I(abs(x - 0.5) < 0.2) ~ s(x)", "binomial", None, r"s\(x\) fits", ["s(x)"]),
        ("I(count * (g != 'b')) ~ s(x, 2, by=g)", "poisson", None, "g is 'b'", ["s(x, 2, by=g)"]),
        ("I(abs(x - 0.5) < 0.2) ~ s(x, auto)", "binomial", None, "fits 200", ["s(x, auto)"]),
        ("I(x > 2) ~ x", "binomial", None, "same in every row", ["x"]),
    ],
)
def test_separation_is_named_and_its_tests_are_marked(formula, family, link, words, spoiled):
    with pytest.warns(gf.SeparationWarning, match=words):
        summary = gf.gam(formula, table(), family, link=link).summary()
    assert list(summary.spoiled) == spoiled
    assert "'!' marks a row" in str(summary)


@pytest.mark.parametrize(("link", "seed"), [("logit", 0), ("logit", 2), ("probit", 1)])
def test_no_smoothness_is_chosen_from_the_rounding_on_many_separated_rows(link, seed):
    x = np.random.default_rng(seed).random(8_000)
    with pytest.warns(gf.SeparationWarning):
        fit = gf.gam('y ~ s(x, df="auto")', {"x": x, "y": x > 0.5}, "binomial", link=link)
    assert fit.edf.iloc[0] < 1.5


def test_rare_events_are_not_separation():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    fit = gf.gam("y ~ s(x, 3)", {"x": x, "y": rng.random(20_000) < np.exp(x - 7)}, "binomial")
    assert fit.converged
    assert fit.summary().terms["Pr(calibrated)"].iloc[0] < 0.01


@pytest.mark.parametrize("term", [term for term in EVERY_TERM if "cut" not in term])
@pytest.mark.parametrize("response", ["I(2 * x + 1)", "I(0 * x)"])
def test_an_exact_fit_is_quiet(term, response):
    fit = gf.gam(f"{response} ~ {term}" + " + x" * ("period" in term or "by=z" in term), table())
    assert fit.converged
    assert fit.deviance < 1e-15
    assert "The fit is exact" in str(fit.summary())
    assert "*" not in str(fit.summary()).partition("Coefficients")[2].replace(" * ", "")
    assert fit.predict(se_fit=True)["se"].max() < 1e-7


def test_as_many_coefficients_as_rows():
    fit = gf.gam("y ~ x + z", table(3))
    assert fit.df_resid == 0
    assert fit.summary().coefficients["Std. Error"].isna().all()


def test_steps_are_halved_to_keep_the_means_valid():
    fit = gf.gam("amount ~ s(x) + z", table(), "Gamma", link="identity")
    assert fit.converged
    assert fit.fittedvalues.min() > 0


def test_a_log_link_takes_responses_below_zero():
    data = table()
    fit = gf.gam("I(amount - 0.5) ~ x + z", data, link="log")
    score = data[["x", "z"]].T @ (fit.residuals("response") * fit.fittedvalues)
    assert_allclose(score, 0, atol=1e-2)


@pytest.mark.parametrize("limit", [{"max_iterations": 1}, {"max_sweeps": 1, "max_iterations": 3}])
def test_a_fit_that_stops_early_says_so(limit):
    with pytest.warns(gf.ConvergenceWarning):
        fit = gf.gam("hit ~ s(x) + s(z)", table(), "binomial", **limit)
    assert not fit.converged
    assert "NOT converge" in str(fit.summary())


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ s(site, 12)", "largest df possible is 11"),
        ("y ~ s(site, 9, by=factor(site > 3))", "every level.*largest df possible is 7"),
        ("y ~ s(I(0 * x))", "constant"),
        ("y ~ s(x, 0.5)", "from 1 to 500"),
        ("y ~ s(x, 1e6)", "from 1 to 500"),
        ('y ~ s(x, df="best")', '"auto"'),
        ("y ~ s(x, period=0)", "positive"),
        ("y ~ s(x, by=factor(z))", "at most 100"),
        ("y ~ te(x, x)", "the same"),
        ("y ~ te(x, I(1 * (z > 0.5)))", "only 2 distinct"),
        ("y ~ re(x > 2)", "one level"),
        ("y ~ s(x, 90) + s(z, 90) + s(v, 90)", "only 200 rows"),
    ],
)
def test_refusals_say_why(formula, words):
    with pytest.raises((gf.DataError, gf.FormulaError), match=words):
        gf.gam(formula, table())


@pytest.mark.parametrize(
    "options",
    [
        {"family": "normal"},
        {"link": "logit"},
        {"method": "ml"},
        {"tolerance": 0},
        {"max_sweeps": 0},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        gf.gam("y ~ x", table(), **options)


@pytest.mark.parametrize("terms", ["re(Mare)", "s(Time, period=1) + re(Mare)"])
def test_counts_with_large_random_intercepts_converge(load, terms):
    """The mean of the intercepts is a slow direction that the first sweeps do not show."""
    fit = gf.gam(f"follicles ~ {terms}", load("nlme/Ovary"), "poisson")
    assert fit.converged
    assert fit.summary().iterations <= 12


def test_a_surface_leaves_the_main_effect_to_curves_by_level():
    data = gf.datasets.additive(600)
    label = "s(x3, 5, by=g)"
    alone = gf.gam(f"y ~ {label} + s(x1)", data)
    beside = alone.update(". ~ . + te(x3, x1)")
    effects = [fit.partial_effect(label)["fit"] for fit in (alone, beside)]
    assert beside.edf["te(x3, x1)"] < 5
    assert effects[0].corr(effects[1]) > 0.99


def test_the_advice_for_a_cyclic_term_keeps_its_period():
    x = np.linspace(0, 1, 200, endpoint=False)
    fit = gf.gam("y ~ s(x, 2, period=1)", {"x": x, "y": np.sin(12 * np.pi * x)})
    assert fit.check().notes[0].endswith('try df="auto".')


@pytest.mark.parametrize("df", ["8", '"auto"'])
@pytest.mark.parametrize("code", [99_999, 1e12])
def test_an_outlier_below_many_rows_is_fitted_like_one_above(df, code):
    data = table(8000)
    data.loc[0, "x"] = code
    above, below = (gf.gam(f"y ~ s(x, df={df})", data.assign(x=s * data["x"])) for s in (1, -1))
    assert_allclose(below.fittedvalues, above.fittedvalues, atol=1e-3)
    assert below.hatvalues.sum() == pytest.approx(below.nobs - below.df_resid, abs=1e-3)


@pytest.mark.parametrize("df", ["4", "12", '"auto"'])
def test_outliers_that_rounding_cannot_bear_are_refused(df):
    data = table(1500)
    data.loc[:1, "x"] = 1e5, 2e5
    fit = gf.gam(f"y ~ s(x, df={df})", data)
    assert fit.hatvalues.sum() == pytest.approx(fit.nobs - fit.df_resid, abs=1e-3)
    data.loc[:1, "x"] = 1e10, 2e10
    with pytest.raises(gf.DataError, match=r"s\(x, df=.*\) cannot be computed"):
        gf.gam(f"y ~ s(x, df={df})", data)
