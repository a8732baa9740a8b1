"""Random effects and dependent errors: against R, against dense algebra, and on awkward rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import signal

import gamformula as gf

R = json.loads((Path(__file__).parents[1] / "reference/dependence.json").read_text())
SLOPES = "Reaction ~ Days + (Days | Subject)"


def panel(groups=15, size=8, seed=0):
    rng, g = np.random.default_rng(seed), np.arange(groups).repeat(size)
    x, own = rng.random(len(g)), rng.normal(size=(2, groups))[:, g]
    y = np.sin(4 * x) + own[0] + own[1] * x + 0.5 * rng.normal(size=len(g))
    return pd.DataFrame({"y": y, "x": x, "g": g, "t": np.tile(np.arange(size), groups)})


DATA = panel()


@pytest.fixture(scope="module")
def sleep(load):
    return gf.gam(SLOPES, load("lme4/sleepstudy"))


@pytest.mark.parametrize("case", R["cases"], ids=lambda c: f"{c['formula']} {c['options']}")
def test_the_numbers_are_those_of_r(case, load):
    fit = gf.gam(case["formula"], load(case["data"]), **case["options"])
    assert_allclose((fit.params - case["params"]) / case["bse"], 0, atol=0.005)
    # lme4 inverts the observed information of binary rows, and this package the expected.
    is_binary = case["options"].get("family") == "binomial"
    assert_allclose(fit.bse, case["bse"], rtol=0.05 if is_binary else 0.003)
    if "sd" in case:
        assert_allclose(np.sort(fit.random_effects["sd"]), case["sd"], rtol=0.003)
    assert fit.rho == (pytest.approx(case["rho"], abs=0.001) if "rho" in case else None)


def test_effects_by_level_and_the_test_of_a_slope_are_those_of_lme4(sleep):
    assert_allclose(sleep.level_effects()["fit"], np.ravel(R["effects"]), atol=0.01)
    assert sleep.random_effects.iloc[1, -1] == pytest.approx(R["correlation"], abs=0.001)
    table = gf.anova(sleep.update("Reaction ~ Days + (1 | Subject)"), sleep).table
    assert table["Chisq"].iloc[1] == pytest.approx(R["chi_square"], abs=0.01)


def test_a_mixed_fit_is_dense_generalised_least_squares():
    fit = gf.gam("y ~ x + (x | g)", DATA)
    sd, correlation = fit.random_effects["sd"].to_numpy(), fit.random_effects.iloc[1, -1]
    sigma = np.outer(sd, sd) * [[1, correlation], [correlation, 1]]
    x, g = np.column_stack((np.ones(len(DATA)), DATA.x)), DATA.g.to_numpy()
    precision = np.linalg.inv(x @ sigma @ x.T * (g[:, None] == g) + fit.scale * np.eye(len(g)))
    covariance = np.linalg.inv(x.T @ precision @ x)
    assert_allclose(fit.cov_params(), covariance, rtol=1e-4)
    assert_allclose(fit.params, covariance @ x.T @ precision @ DATA.y, rtol=1e-4)


def test_an_ar1_with_gaps_is_dense_generalised_least_squares():
    data = DATA.drop(index=[2, 3, 20, 45])
    fit, t, g = gf.gam("y ~ x", data, errors="ar1(t | g)"), data.t.to_numpy(), data.g.to_numpy()
    precision = np.linalg.inv(fit.rho ** np.abs(t[:, None] - t) * (g[:, None] == g))
    x = np.column_stack((np.ones(len(t)), data.x))
    covariance = np.linalg.inv(x.T @ precision @ x)
    assert_allclose(fit.cov_params(), fit.scale * covariance, rtol=1e-6)
    assert_allclose(fit.params, covariance @ x.T @ precision @ data.y, rtol=1e-6)


def test_cluster_errors_are_the_spread_of_fits_without_each_cluster():
    params = [
        gf.gam("y ~ ns(x, df=1)", DATA, subset=DATA.g != g).predict(DATA[:2]) for g in range(15)
    ]
    fit = gf.gam("y ~ x", DATA, errors="cluster(g)")
    assert_allclose(fit.predict(DATA[:2], se_fit=True)["se"], np.sqrt(14 * np.var(params, axis=0)))


@given(st.floats(-1e4, 1e4), st.sampled_from([1e-4, 3.0, 1e5]))
def test_correlated_slopes_ignore_origin_and_units(origin, unit):
    moved = gf.gam("y ~ x + (x | g)", DATA.assign(x=(DATA.x + origin) * unit))
    assert_allclose(moved.fittedvalues, gf.gam("y ~ x + (x | g)", DATA).fittedvalues, atol=1e-4)


@pytest.mark.parametrize("errors", ["robust", "cluster(g)", "hac(2, t)", "ar1(t | g)"])
def test_shuffling_rows_and_spelling_labels_change_nothing(errors):
    fit = gf.gam('y ~ s(x, df="auto")', DATA, errors=errors)
    other = fit.update(data=DATA.sample(frac=1, random_state=0).astype({"g": str}))
    assert_allclose(other.predict(DATA, se_fit=True), fit.predict(DATA, se_fit=True), rtol=1e-3)


def test_one_mask_drops_the_rows_of_a_missing_cluster():
    holed = DATA.assign(g=DATA.g.where(DATA.index != 5))
    fits = [gf.gam("y ~ s(x)", rows, errors="cluster(g)") for rows in (holed, holed.dropna())]
    assert fits[0].nobs == len(DATA) - 1
    assert_allclose(fits[0].bse, fits[1].bse)


def test_a_new_level_has_no_effect_and_all_its_variance(sleep):
    new = pd.DataFrame({"Days": [0.0, 0.0, 0.0], "Subject": [1, 1, 2]})
    found, typical = (
        sleep.predict(new, se_fit=True, exclude=t) for t in (None, "(Days | Subject)")
    )
    variance = sleep.random_effects["sd"].iloc[0] ** 2
    assert_allclose(found["fit"], sleep.params.iloc[0])
    assert_allclose(found["se"] ** 2, typical["se"] ** 2 + variance)
    draws = np.cov(sleep.simulate(20_000, newdata=new))
    expected = variance * np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]]) + sleep.scale * np.eye(3)
    assert_allclose(draws, expected, atol=0.06 * variance)


def test_a_new_inner_level_keeps_its_outer_effect(load):
    fit = gf.gam("strength ~ (1 | batch/cask)", load("lme4/Pastes"))
    outer = fit.level_effects("batch").set_index("level")["fit"]["A"]
    found = fit.predict(pd.DataFrame({"batch": ["A"], "cask": ["new"]}))
    assert found.iloc[0] == pytest.approx(fit.params.iloc[0] + outer)


def test_a_covariate_of_the_groups_has_their_df():
    data = panel(6).assign(w=lambda rows: rows.g**2)
    means = gf.gam("y ~ w", data.groupby("g", as_index=False).mean())
    assert gf.gam("y ~ w + (1 | g)", data).pvalues["w"] == pytest.approx(
        means.pvalues["w"], rel=0.01
    )


def test_serial_noise_is_not_fitted_as_signal():
    noise = signal.lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=500))
    data = pd.DataFrame({"y": noise, "t": np.arange(500)})
    fits = [gf.gam('y ~ s(t, df="auto")', data, errors=e) for e in (None, "ar1(t)", "hac(10)")]
    assert [fit.edf.iloc[0] < 3 for fit in fits] == [False, True, True]
    assert abs(fits[1].residuals("whitened").autocorr()) < 0.05
    assert fits[1].plot_diagnostics().axes[-1].get_ylabel() == "Autocorrelation"


def test_a_variance_at_zero_is_said():
    data = DATA.assign(y=DATA.y - DATA.groupby("g").y.transform("mean"))
    fit = gf.gam("y ~ (1 | g)", data)
    assert fit.random_effects["sd"].iloc[0] == 0
    assert "estimated as zero" in str(fit.summary())


def test_the_summary_and_the_plots_show_the_groups(sleep):
    text = str(sleep.update(errors="cluster(Subject)").summary())
    assert "18 clusters" in text
    assert "Random Effects" in text
    assert [len(each.axes) for each in (sleep.plot(), sleep.plot_diagnostics())] == [3, 6]


def test_cross_validation_keeps_clusters_whole():
    data = DATA.assign(x=DATA.g + DATA.x / 100)
    scores = [gf.cross_validate("y ~ s(x, 12)", data, errors=e).error for e in (None, "cluster(g)")]
    assert scores[1] > 2 * scores[0]


def test_cross_validation_cuts_a_lone_series_into_blocks():
    data = DATA.assign(when=np.random.default_rng(0).permutation(len(DATA)))
    folds = gf.cross_validate("y ~ x", data, errors="hac(2, when)", folds=4).folds
    assert (folds == 1 + 4 * data["when"] // len(data)).all()


def test_few_clusters_are_warned_of_and_limit_the_tests():
    with pytest.warns(gf.DataWarning, match="only 4 clusters"):
        fit = gf.gam("y ~ s(x, 6)", panel(4, 30), errors="cluster(g)")
    assert np.isnan(fit.summary().terms["Pr(calibrated)"].iloc[0])


@pytest.mark.parametrize(
    ("formula", "errors", "message"),
    [
        ("y ~ x + (1 | g:t)", None, "one row for each level"),
        ("y ~ x + (x + I(2 * x) | g)", None, "linear combinations"),
        ("y ~ (s(x) | g)", None, "random curve"),
        ("y ~ x", "ar1(t)", "occurs twice"),
        ("y ~ x + (1 | t)", "ar1(t | g)", "within one level"),
        ("y ~ x", "hac(9, t)", "more times than lags"),
        ("y ~ x", "cluster(clinic)", "clinic"),
        ("y ~ x", "clustered", "cannot be read"),
        ("y ~ x", "robust(type=HC9)", "HC3"),
    ],
)
def test_what_cannot_be_fitted_is_refused(formula, errors, message):
    with pytest.raises((gf.FormulaError, gf.DataError), match=message):
        gf.gam(formula, DATA, errors=errors)


def test_crossed_groupings_too_large_to_factor_are_refused():
    rows = np.arange(40_000)
    data = pd.DataFrame({"y": np.sin(rows), "a": rows % 9001, "b": rows % 8000})
    with pytest.raises(gf.DataError, match="5,000"):
        gf.gam("y ~ (1 | a) + (1 | b)", data)


@pytest.mark.parametrize(
    "formula", ["y ~ s(x, auto) + s(t, 3) + factor(g)", "y ~ te(x, t)", "y ~ s(x, 3, by=half) + t"]
)
def test_condensed_rows_give_the_rho_of_the_whitened_ones(formula, monkeypatch):
    data, rng = panel(groups=60, size=50), np.random.default_rng(1)
    data["y"] = np.sin(4 * data["x"]) + signal.lfilter([1], [1, -0.7], rng.normal(size=3000))
    data = data.assign(w=rng.uniform(1, 2, 3000), half=data["g"] < 30).sample(2700, random_state=0)
    fits = []
    for rows in (1, 10**6):
        monkeypatch.setattr("gamformula.engine.additive.whitening._ROWS_PER_COLUMN", rows)
        fits.append(gf.gam(formula, data, weights="w", errors="ar1(t | g)"))
    assert fits[0].rho == pytest.approx(fits[1].rho, abs=1e-5)
    assert fits[0].rho == pytest.approx(0.7, abs=0.05)


def test_a_mean_that_wanders_without_a_level_is_not_called_converged():
    rng = np.random.default_rng(0)
    data = {"y": 1.0 + np.arange(2000), "x": rng.random(2000)}
    with pytest.warns(gf.ConvergenceWarning, match="random walk"):
        assert not gf.gam("y ~ x", data, "Gamma(log)", errors="ar1(1)").converged
