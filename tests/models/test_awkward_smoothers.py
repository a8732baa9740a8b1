"""Fits other than the GAM on few rows, in other units, and far from zero."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gamformula as gf
from gamformula.numerics.loess import smoother
from tests.simulated import table


@pytest.mark.filterwarnings("ignore::gamformula.RankWarning")
@pytest.mark.parametrize(
    ("call", "options", "left"),
    [
        (gf.loess, {}, "0"),
        (gf.loess, {"family": "symmetric", "surface": "direct"}, "0"),
        (gf.smooth_spline, {"lam": 0}, "0"),
        (gf.smooth_spline, {"df": 5.5}, "0.5"),
        (gf.local_regression, {"neighbors": 4, "degree": 2}, "0"),
        (gf.kernel_smooth, {"bandwidth": 1e-6, "family": "Gamma"}, "0"),
    ],
)
def test_too_few_residual_df_are_named_and_give_no_errors(call, options, left):
    fit = call("amount ~ x", rows := table(6), **options)
    for interval in ("confidence", "prediction"):
        with pytest.warns(gf.DataWarning, match=f"on 6 rows, which leaves {left} to estimate"):
            found = fit.predict(rows, interval=interval)
        assert_allclose(found.pop("fit"), fit.fittedvalues)
        assert found.isna().all(axis=None)


def test_derivatives_and_forecasts_need_residual_df_too():
    rows = table(6)
    series = gf.kernel_smooth("y ~ lag(y, 1)", rows, "gaussian", bandwidth=1e-3)
    for ask in (
        lambda: gf.smooth_spline("y ~ x", rows, df=5.5).derivative(se_fit=True)["se"],
        lambda: series.forecast(2, interval="prediction")["upper"],
        lambda: gf.local_regression("y ~ x", rows, neighbors=3).coefficients(se_fit=True)["se"],
    ):
        with pytest.warns(gf.GAMWarning) as caught:
            assert ask().isna().all(axis=None)
        assert any("to estimate the noise" in str(each.message) for each in caught)


@pytest.mark.filterwarnings("ignore::gamformula.RankWarning")
def test_a_loess_through_every_row_cannot_be_tested():
    wide, narrow = (gf.loess("y ~ x", table(6), span) for span in (2, 0.75))
    with pytest.warns(gf.DataWarning, match="to estimate the noise"):
        assert np.isnan(gf.anova(wide, narrow).table["F"].iloc[1])


def test_one_residual_df_is_enough():
    rows = table(6)
    found = gf.smooth_spline("y ~ x", rows, df=5).predict(interval="confidence")
    assert_allclose((found.upper - found.fit) / found.se, 12.7062, rtol=1e-4)


@pytest.mark.filterwarnings("ignore::gamformula.RankWarning")
@pytest.mark.parametrize(
    ("rows", "span", "shape"),
    [(6, 0.75, "wave"), (30, 0.3, "line"), (30, 0.3, "spike"), (200, 0.3, "step")],
)
def test_robust_loess_ignores_the_units_of_the_response(rows, span, shape):
    x, spike = np.sort(np.random.default_rng(1).random(rows)), np.arange(rows) == rows // 2
    y = {"wave": np.sin(9 * x), "line": x + spike, "spike": 1.0 * spike, "step": 1.0 * (x > 0.8)}
    expected = gf.loess("y ~ x", {"x": x, "y": y[shape]}, span, family="symmetric")
    for unit, zero in ((3, 0), (7e9, 0), (1e-90, 0), (1.8, 32)):
        fit = gf.loess("y ~ x", {"x": x, "y": unit * y[shape] + zero}, span, family="symmetric")
        assert_allclose((fit.fittedvalues - zero) / unit, expected.fittedvalues, atol=1e-7)
        assert_allclose(fit.robustness_weights, expected.robustness_weights, atol=1e-5)


def test_a_vast_outlier_does_not_hide_the_noise():
    rows = table()
    rows.loc[3, "y"] = 1e11
    weights = gf.loess("y ~ x", rows, 0.2, family="symmetric").robustness_weights
    assert weights[3] == 0
    assert weights.median() < 0.97


@pytest.mark.parametrize(
    ("call", "formula", "options", "method"),
    [
        (gf.loess, "y ~ x + z", {}, "predict"),
        (gf.smooth_spline, "y ~ x", {}, "predict"),
        (gf.local_regression, "y ~ x", {"bandwidth": 400.3}, "predict"),
        (gf.local_regression, "y ~ x + z", {"bandwidth": 1}, "predict"),
        (gf.local_regression, "y ~ x | z", {"span": 0.5}, "predict"),
        (gf.kde, "~ x + z", {}, "pdf"),
        (gf.gaussian_mixture, "~ x", {"components": 1}, "pdf"),
        (gf.naive_bayes, "hit ~ x", {"density": "gaussian"}, "predict_proba"),
        (gf.kde_classifier, "hit ~ x", {}, "predict_proba"),
    ],
)
def test_whole_numbers_shifted_by_2_to_the_48_give_the_same_fit(call, formula, options, method):
    near = table(2500).assign(x=lambda rows: (3000 * rows.x).round())
    found = [
        getattr(call(formula, rows, **options), method)(rows)
        for rows in (near, near.assign(x=near.x + 2**48))
    ]
    assert_allclose(*found, rtol=1e-9, atol=1e-11)


def test_far_off_predictors_are_shown_where_they_are():
    rows = {"x": [1001, 1002, 1003, 1007, 1009], "y": [1, 1, 1, 2, 2]}
    classes = gf.naive_bayes("y ~ x", rows, density="gaussian").summary().tables["Classes"]
    assert classes.loc["x: mean"].tolist() == pytest.approx([1002, 1008])
    figure = gf.kernel_smooth("y ~ x", rows, bandwidth=5).plot_equivalent_kernel({"x": [1004]})
    assert figure.axes[0].get_title() == "x = 1004"


@pytest.mark.filterwarnings("ignore::gamformula.ExtrapolationWarning")
@pytest.mark.parametrize(
    ("family", "link"), [("Gamma", "identity"), ("poisson", "sqrt"), ("gaussian", "sqrt")]
)
def test_an_impossible_mean_is_announced_and_has_no_limits(family, link):
    rows = {"x": np.arange(20), "y": 4 * np.arange(3, 23) + np.arange(20) % 3}
    fit = gf.local_regression("y ~ x", rows, "uniform", bandwidth=99, family=family, link=link)
    with pytest.warns(gf.DataWarning, match=f"At 1 of 2 points.* under the {link} link"):
        found = fit.predict({"x": [-60, 9]}, interval="confidence")
    assert found.isna().sum(axis=1).tolist() == [4, 0]


def test_a_bare_number_as_text_is_a_bandwidth_in_days():
    rows = table().assign(t=pd.date_range("2020", periods=200))
    assert gf.local_regression("y ~ t", rows, bandwidth="7").bandwidth == 7
    assert gf.kde("~ t", rows, bandwidth="7").bandwidth == 7


def test_edf_and_the_default_residuals():
    rows = table()
    local = gf.local_regression("count ~ x", rows, span=0.5, family="poisson")
    assert (local.residuals() ** 2).sum() == pytest.approx(local.deviance)
    classes = gf.local_regression("g ~ x", rows, span=0.9, family="multinomial")
    for fit in (gf.loess("y ~ x", rows), gf.smooth_spline("y ~ x", rows), local, classes):
        assert fit.edf == pytest.approx(fit.hatvalues.sum())


@pytest.mark.filterwarnings("ignore::gamformula.ExtrapolationWarning")
def test_one_window_has_the_prediction_limits_and_the_forecast_noise_of_a_glm():
    rows, one_window = table(12), {"kernel": "uniform", "bandwidth": 99}
    for family in ("gaussian", "Gamma"):
        local = gf.kernel_smooth("w ~ lag(w, 1)", rows, family=family, **one_window)
        glm = gf.gam("w ~ 1", rows[1:], family)
        limits = (fit.predict(interval="prediction") for fit in (local, glm))
        assert_allclose(*limits, rtol=1e-5)
        spread = np.sqrt(glm.scale) * (glm.fittedvalues.iloc[0] if family == "Gamma" else 1)
        noise = local.forecast(20, interval="prediction")["se"].mean()
        assert noise == pytest.approx(spread, rel=0.02)


def test_responses_are_drawn_at_offset_zero():
    rows = table()
    fit = gf.local_regression("count ~ x + offset(log(w))", rows, span=0.5, family="poisson")
    drawn = max((each.get_offsets() for each in fit.plot().axes[0].collections), key=len)
    assert_allclose(np.sort(drawn[:, 1]), np.sort(rows["count"] / rows.w), atol=1e-9)


def test_lo_in_five_predictors_keeps_only_the_directions_that_count(monkeypatch):
    rows = pd.DataFrame(np.random.default_rng(0).random((400, 6)), columns=list("abcdey"))
    exact, quick = (gf.gam("y ~ lo(a, b, c, d, e)", rows) for _ in range(2))
    found = quick.predict(rows, se_fit=True)
    monkeypatch.setattr(smoother, "MANY", 10**6)
    assert_allclose(found, exact.predict(rows, se_fit=True), rtol=3e-4)
    ranks = [len(fit._evidence.covariance.core) for fit in (quick, exact)]
    assert ranks[0] < 0.9 * ranks[1]
