"""Smoothness chosen from the data, and the terms that go with it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gamformula as gf
from tests.simulated import table


def curve(function, n=1000, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.random((2, n))
    truth = function(x, z)
    return pd.DataFrame({"x": x, "z": z, "truth": truth, "y": truth + rng.normal(0, noise, n)})


def error(fit, data):
    return np.sqrt(np.mean((fit.fittedvalues - data["truth"]) ** 2))


@pytest.mark.parametrize(
    ("response", "family"),
    [("y", "gaussian"), ("hit", "binomial"), ("count", "quasipoisson"), ("amount", "Gamma")],
)
@pytest.mark.parametrize("method", ["reml", "gcv", "loocv"])
def test_refitting_with_the_chosen_df_gives_the_same_model(response, family, method):
    options = {"family": family, "link": "log" if family == "Gamma" else None}
    fit = gf.gam(
        f'{response} ~ s(x, df="auto") + lo(z) + s(v, 2)', table(400), method=method, **options
    )
    chosen = fit.summary().smoothness
    again = gf.gam(
        f"{response} ~ s(x, {chosen['df'].iloc[0]}) + lo(z) + s(v, 2)", table(400), **options
    )
    assert chosen["method"].tolist() == [method.upper()]
    assert_allclose(again.predict(se_fit=True), fit.predict(se_fit=True), atol=1e-4)


@pytest.mark.parametrize("method", ["gcv", "loocv"])
def test_the_choice_minimises_the_criterion(method):
    def criterion(fit):
        leverage = fit.hatvalues if method == "loocv" else fit.hatvalues.mean()
        return np.mean((fit.residuals() / (1 - leverage)) ** 2)

    data = table(300, correlation=0.8)
    best = gf.gam('y ~ s(x, df="auto") + s(z, 3) + g', data, method=method)
    for factor in (0.9, 1.1):
        other = gf.gam(f"y ~ s(x, {factor * best.edf.iloc[0]}) + s(z, 3) + g", data)
        assert criterion(best) < criterion(other)


def test_a_straight_truth_usually_gets_one_df():
    fits = [gf.gam('y ~ s(x, df="auto")', curve(lambda x, z: x, 200, seed=s)) for s in range(15)]
    assert np.median([fit.edf.iloc[0] for fit in fits]) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(("cycles", "rows"), [(8, 1000), (30, 2000), (80, 6000)])
def test_a_wiggly_truth_gets_the_df_it_needs(cycles, rows):
    data = curve(lambda x, z: np.sin(2 * np.pi * cycles * x) + z, rows)
    assert error(gf.gam('y ~ s(x, df="auto") + s(z, df="auto")', data), data) < 0.1


def test_a_cyclic_curve_repeats_smoothly():
    data = curve(lambda x, z: np.sin(2 * np.pi * x) + np.cos(6 * np.pi * x))
    fit = gf.gam('y ~ s(x, df="auto", period=1)', data)
    assert error(fit, data) < 0.06
    assert_allclose(fit.predict(data.assign(x=data.x - 3)), fit.fittedvalues, atol=1e-9)
    slopes = fit.derivative(fit.edf.index[0], at=[1e-7, 1 - 1e-7])["fit"]
    assert slopes[0] == pytest.approx(slopes[1], rel=1e-3)


def test_a_cyclic_curve_has_the_df_asked_for():
    assert gf.gam("y ~ s(x, 5, period=1)", table()).hatvalues.sum() == pytest.approx(6, abs=1e-4)


@pytest.mark.parametrize("formula", ["y ~ s(x, by=g)", "y ~ g + s(x, by=g)", "y ~ s(x, by=g) + g"])
def test_curves_by_level_are_those_of_separate_fits(formula):
    data = table()
    separate = pd.concat([gf.gam("y ~ s(x)", part).fittedvalues for _, part in data.groupby("g")])
    fit = gf.gam(formula, data)
    assert_allclose(fit.fittedvalues, separate.sort_index(), atol=1e-6)
    assert fit.df_resid == pytest.approx(200 - 15, abs=1e-4)


@pytest.mark.parametrize("beside", ["", "+ z"])
def test_a_varying_coefficient_is_recovered(beside):
    data = curve(lambda x, z: (2 + np.sin(5 * x)) * (4 * z - 2), 2000).eval("z = 4 * z - 2")
    effect = gf.gam(f"y ~ s(x, 8, by=z) {beside}", data).partial_effect("s(x,8,by=z)")
    assert np.abs(effect["fit"] - 2 - np.sin(5 * effect["x"])).mean() < 0.03


def test_a_surface_beside_curves_holds_only_the_interaction():
    data = curve(lambda x, z: np.sin(6 * x) + z * z + np.cos(6 * x) * np.cos(np.pi * z), 3000)
    fit = gf.gam("y ~ s(x, 8) + s(z, 4) + te(x, z)", data)
    terms = fit.predict(type="terms")
    assert error(fit, data) < 0.05
    assert np.std(terms["s(x, 8)"] - np.sin(6 * data.x)) < 0.06
    assert np.std(terms["te(x, z)"] - np.cos(6 * data.x) * np.cos(np.pi * data.z)) < 0.07


def test_a_rough_surface_gets_more_knots():
    data = curve(lambda x, z: np.sin(22 * x) * np.sin(18 * z), 2000, noise=0.1)
    assert error(gf.gam("y ~ te(x, z)", data), data) < 0.07


def test_balanced_random_intercepts_equal_the_analysis_of_variance():
    rng = np.random.default_rng(0)
    group = np.arange(5000).repeat(4)
    data = pd.DataFrame(
        {"id": group, "y": rng.normal(0, 0.7, 5000)[group] + rng.normal(size=20_000)}
    )
    means = data.groupby("id")["y"].mean()
    within, between = data.groupby("id")["y"].var().mean(), 4 * means.var()
    fit = gf.gam("y ~ re(id)", data)
    summary = fit.summary()
    assert fit.scale == pytest.approx(within, rel=1e-4)
    assert summary.smoothness["Std. Dev."].iloc[0] ** 2 == pytest.approx(
        (between - within) / 4, 1e-3
    )
    assert summary.terms["F"].iloc[0] == pytest.approx(between / within)
    assert fit.bse.iloc[0] == pytest.approx(np.sqrt(between / 20_000), rel=1e-3)
    assert fit.predict({"id": [-1]}).iloc[0] == pytest.approx(data.y.mean())


def test_nested_random_intercepts_equal_those_of_nlme(load):
    # lme(strength ~ 1, random = ~ 1 | batch / sample), as in tests/reference/random.R.
    fit = gf.gam("strength ~ re(batch) + re(sample)", load("lme4/Pastes"))
    expected = json.loads((Path(__file__).parents[1] / "reference/random.json").read_text())
    assert_allclose(fit.summary().smoothness["Std. Dev."], expected["spreads"], rtol=1e-3)
    assert_allclose([fit.scale, fit.bse.iloc[0]], [expected["scale"], expected["se"]], rtol=1e-3)
    assert fit.df_resid == pytest.approx(fit.nobs - fit.hatvalues.sum())


def test_a_covariate_of_the_groups_is_tested_on_the_groups():
    rng = np.random.default_rng(1)
    group = np.arange(6).repeat(25)
    y = rng.normal(size=6)[group] + rng.normal(size=150)
    data = pd.DataFrame({"id": group, "c": rng.normal(size=6)[group], "y": y})
    fit = gf.gam("y ~ c + re(id)", data)
    expected = gf.gam("y ~ c", data.groupby("id").mean()).pvalues["c"]
    assert fit.summary().terms["Pr(calibrated)"]["c"] == pytest.approx(expected, rel=2e-3)
    compared = gf.anova(gf.gam("y ~ re(id)", data), fit).table
    assert compared["Pr(calibrated)"].iloc[1] == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("term", ["s(x, by=g)", "s(x, df=auto, by=g)"])
def test_curves_by_level_need_no_intercept(term):
    assert gf.gam(f"y ~ 0 + {term}", table()).deviance == pytest.approx(
        gf.gam(f"y ~ {term}", table()).deviance
    )


@pytest.mark.parametrize("term", ["re(site)", "s(x, period=1)"])
def test_a_smoother_alone_is_a_model(term):
    fit = gf.gam(f"y ~ 0 + {term}", table())
    assert fit.params.empty
    assert fit.summary().terms["edf"].iloc[0] == pytest.approx(fit.hatvalues.sum(), rel=1e-3)


@pytest.mark.parametrize("df", ["1", "auto"])
def test_a_spline_of_two_values_is_their_line(df):
    data = table().assign(x=lambda frame: frame.x.round())
    fit, line = gf.gam(f"y ~ s(x, {df}) + s(z, auto)", data), gf.gam("y ~ x + s(z, auto)", data)
    assert_allclose(fit.predict(se_fit=True), line.predict(se_fit=True), atol=1e-5)
    assert fit.summary().terms["edf"].iloc[0] == pytest.approx(1)
