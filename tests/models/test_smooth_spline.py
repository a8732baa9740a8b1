"""smooth_spline against R, against dense algebra, and on awkward data."""

import json
import pickle
import tracemalloc
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import gamformula as gf
from tests.naive_spline import dense_fit, precise_fit

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/smooth_spline.json").read_text())
both_forms = pytest.mark.parametrize("all_knots", [False, True])


def simulate(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(rows)
    truth = np.sin(6 * x)
    return pd.DataFrame({"x": x, "truth": truth, "y": truth + rng.normal(0, 0.3, rows)})


def tied_and_weighted(rows):
    data = simulate(rows)
    return data.assign(x=(7 * data.x).round(2 if rows > 100 else 1), w=1.5 + np.arange(rows) % 3)


@pytest.mark.parametrize("r", REFERENCE["fits"], ids=lambda r: f"{r['case']['data']} {r['df']:.0f}")
def test_against_r(load, r):
    # R's own fit is slightly off the exact minimiser, and more so in each derivative.
    # test_against_dense_algebra is the sharp check.
    case = r["case"]
    options = {name: case[name] for name in ("weights", "all_knots") if name in case}
    model = f"{case['y']} ~ {case['x']}", load(case["data"])
    fit = gf.smooth_spline(*model, df=r["df"], **options)
    assert len(fit.knots) == r["knots"]
    assert fit.lam == pytest.approx(r["lam"], rel=2e-3)
    assert (fit.gcv, fit.loocv) == pytest.approx((r["gcv"], r["loocv"]), rel=1e-4)
    assert_allclose(fit.hatvalues[:8], r["hat"], rtol=1e-3)
    for order, expected in enumerate(r["derivatives"]):
        with pytest.warns(gf.ExtrapolationWarning):
            values = fit.derivative({case["x"]: r["at"]}, order)
        assert_allclose(values, expected, atol=[3e-4, 1e-3, 1e-2, 3e-2][order] * np.ptp(expected))
    for method in ("gcv", "loocv"):
        chosen = gf.smooth_spline(*model, method=method, **options)
        assert chosen.df == pytest.approx(r[f"{method}_df"], rel=2e-3)


def test_the_book_chooses_6_8_df_for_wages(load):
    assert round(gf.smooth_spline("wage ~ age", load("ISLR/Wage")).df, 1) == 6.8


@pytest.mark.parametrize("rows", [40, 300])
def test_against_dense_algebra(rows):
    data = tied_and_weighted(rows)
    x, y, w = data[["x", "y", "w"]].to_numpy().T
    fit = gf.smooth_spline("y ~ x", data, lam=0.7, weights="w")
    basis, coefficients, covariance = dense_fit(x, y, w, 0.7, fit.knots)
    hat = w * (basis(x) @ covariance * basis(x)).sum(axis=1)
    rss = w @ (y - basis(x) @ coefficients) ** 2
    assert_allclose(fit.hatvalues, hat, rtol=1e-8)
    assert (fit.df, fit.scale) == pytest.approx((hat.sum(), rss / (rows - hat.sum())))
    assert fit.gcv == pytest.approx(rss / w.sum() / (1 - hat.mean()) ** 2)
    at = np.linspace(x.min(), x.max(), 53)[1:-1] + 1e-4
    for order in range(4):
        result, design = fit.derivative({"x": at}, order, se_fit=True), basis(at, order)
        assert_allclose(result["fit"], design @ coefficients, atol=1e-7)
        variance = fit.scale * (design @ covariance * design).sum(axis=1)
        assert_allclose(result["se"], np.sqrt(variance), rtol=1e-7)
    ends, beyond = np.array([x.min(), x.max()]), np.array([-2, 3])
    design = basis(ends) + beyond[:, None] * basis(ends, 1)
    with pytest.warns(gf.ExtrapolationWarning):
        result = fit.predict({"x": ends + beyond}, se_fit=True)
    assert_allclose(result["fit"], design @ coefficients, rtol=1e-7)
    variance = fit.scale * (design @ covariance * design).sum(axis=1)
    assert_allclose(result["se"], np.sqrt(variance), rtol=1e-7)


def test_loocv_is_the_error_of_refitting_without_each_row():
    data = tied_and_weighted(40)
    fit = gf.smooth_spline("y ~ x", data, weights="w")
    errors = []
    for row in data.index:
        nearly_without = data.w.where(data.index != row, 1e-12)
        refit = gf.smooth_spline("y ~ x", data, lam=fit.lam, weights=nearly_without)
        errors.append(refit.residuals()[row])
    assert fit.loocv == pytest.approx(np.average(np.square(errors), weights=data.w))


def test_it_is_the_same_curve_as_s_in_a_gam():
    data = simulate()
    own = gf.smooth_spline("y ~ x", data, df=7).predict(se_fit=True)
    assert_allclose(own, gf.gam("y ~ s(x, 6)", data).predict(se_fit=True), rtol=1e-3, atol=1e-5)


@both_forms
def test_df_lam_and_the_search_give_one_model(all_knots):
    data = simulate()
    chosen = gf.smooth_spline("y ~ x", data, all_knots=all_knots)
    for option in ({"df": chosen.df}, {"lam": chosen.lam}):
        again = gf.smooth_spline("y ~ x", data, all_knots=all_knots, **option)
        assert_allclose(again.fittedvalues, chosen.fittedvalues, atol=1e-6)
    curve = chosen.criterion_curve()
    assert curve["df"].is_monotonic_increasing
    assert curve["df"].iloc[0] < 2.05
    assert curve["df"].iloc[-1] > 0.9 * len(chosen.knots)
    assert_allclose(
        curve.loc[curve["loocv"].idxmin()], [chosen.df, chosen.lam, chosen.loocv, chosen.gcv]
    )


@pytest.mark.parametrize("method", ["loocv", "gcv"])
@pytest.mark.parametrize(("ripple", "low", "high"), [(0.1, 5, 15), (0.2, 40, 90)])
def test_the_deeper_of_two_minima_wins(method, ripple, low, high):
    data = simulate(1000)
    data["y"] += ripple * np.sin(130 * data.x)
    fit = gf.smooth_spline("y ~ x", data, method=method)
    score = fit.criterion_curve()[method]
    assert ((score < score.shift(1)) & (score < score.shift(-1))).sum() == 2
    assert low < fit.df < high
    assert getattr(fit, method) == pytest.approx(score.min(), rel=1e-9)


def test_a_very_wiggly_truth_gets_more_knots():
    data = simulate(2000)
    truth = np.sin(500 * data.x)
    fit = gf.smooth_spline("y ~ x", data.assign(y=data.y - data.truth + truth))
    assert len(fit.knots) == 2000
    assert np.std(fit.fittedvalues - truth) < 0.15


@both_forms
def test_the_two_ends_are_interpolation_and_the_line(all_knots):
    data = simulate().sort_values("x")
    at = np.linspace(0.01, 0.99, 99)
    for option in ({"lam": 0}, {"df": 300}):
        fit = gf.smooth_spline("y ~ x", data, all_knots=all_knots, **option)
        expected = CubicSpline(data.x, data.y, bc_type="natural")
        for order in range(4):
            assert_allclose(fit.derivative({"x": at}, order), expected(at, order), rtol=1e-7)
        assert (fit.df, fit.lam, fit.df_resid) == (300, 0, 0)
        assert np.isnan(fit.scale)
    for option in ({"lam": np.inf}, {"df": 2}):
        fit = gf.smooth_spline("y ~ x", data, all_knots=all_knots, **option)
        assert_allclose(
            fit.fittedvalues, np.polyval(np.polyfit(data.x, data.y, 1), data.x), 0, 1e-7
        )


def test_interpolating_ties_gives_their_means_and_standard_errors():
    data = simulate().assign(x=lambda d: d.x.round(1))
    fit = gf.smooth_spline("y ~ x", data, lam=0)
    groups = data.groupby("x").y
    expected = groups.transform("mean"), np.sqrt(fit.scale / groups.transform("size"))
    assert_allclose(fit.predict(data, se_fit=True).T, expected, rtol=1e-6)


@both_forms
@pytest.mark.parametrize("slope", [0, 2])
def test_an_exact_line_gets_two_df(all_knots, slope):
    data = simulate().assign(y=lambda d: 1 + slope * d.x)
    assert gf.smooth_spline("y ~ x", data, all_knots=all_knots).df == pytest.approx(2)


@given(st.integers(-30, 30), st.integers(-30, 30), st.booleans(), st.integers(0, 99))
def test_units_and_row_order_do_not_matter(x_power, y_power, all_knots, seed):
    data, x_unit, y_unit = simulate(100, seed), 10.0**x_power, 10.0**y_power
    other = data.assign(x=(data.x + 1000) * x_unit, y=(data.y - 50) * y_unit, w=y_unit)[::-1]
    fit = gf.smooth_spline("y ~ x", data, all_knots=all_knots)
    again = gf.smooth_spline("y ~ x", other, all_knots=all_knots, weights="w")
    assert again.df == pytest.approx(fit.df, rel=1e-5)
    assert again.lam / x_unit**3 / y_unit == pytest.approx(fit.lam, rel=1e-4)
    slopes = again.derivative(se_fit=True)[::-1] * x_unit / y_unit
    assert_allclose(slopes, fit.derivative(se_fit=True), atol=1e-4)


def test_dates_count_in_days():
    data = simulate().assign(x=lambda d: (1000 * d.x).round())
    dated = data.assign(x=pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(data.x, "D"))
    fit, plain = gf.smooth_spline("y ~ x", dated), gf.smooth_spline("y ~ x", data)
    assert fit.lam == pytest.approx(plain.lam)
    assert_allclose(fit.derivative(dated), plain.derivative(), atol=1e-9)
    assert fit.knots[0] == dated.x.min()


@both_forms
@pytest.mark.parametrize("shape", ["near ties", "zeros", "outlier", "left outlier", "lognormal"])
def test_awkward_predictors(all_knots, shape):
    data, rng = simulate(1000), np.random.default_rng(1)
    x = {
        "near ties": data.x.round(2) + 1e-7 * rng.random(1000),
        "zeros": data.x.where(rng.random(1000) > 0.8, 0),
        "outlier": data.x.where(data.index > 0, 1e9),
        "left outlier": data.x.where(data.index > 0, -1e6),
        "lognormal": rng.lognormal(0, 3, 1000),
    }[shape]
    truth = np.tanh(x / 30) if shape == "lognormal" else np.sin(6 * x)
    data = data.assign(x=x, y=data.y - data.truth + truth)
    fit = gf.smooth_spline("y ~ x", data, df=6, all_knots=all_knots)
    assert fit.hatvalues.sum() == pytest.approx(6, abs=1e-4)
    for method in ("loocv", "gcv"):
        fit = gf.smooth_spline("y ~ x", data, method=method, all_knots=all_knots)
        assert np.sqrt(np.mean((fit.fittedvalues - truth) ** 2)) < 0.08
    assert ("Isolated rows" in str(fit.summary())) == (shape not in ("near ties", "zeros"))


def test_dropped_rows_and_new_data():
    data = simulate().set_axis(np.arange(300) % 7)
    holed = data.assign(w=np.r_[0, np.ones(299)], y=np.r_[data.y.iloc[:-1], np.nan])
    fit = gf.smooth_spline("y ~ x", holed, weights="w")
    pd.testing.assert_series_equal(fit.hatvalues, gf.smooth_spline("y ~ x", data[1:-1]).hatvalues)
    new = pd.DataFrame({"x": [0.5, np.nan]}, index=["a", "b"])
    assert fit.derivative(new, interval="confidence").isna().sum(axis=1).tolist() == [0, 4]
    for all_knots in (False, True):
        fit = pickle.loads(pickle.dumps(gf.smooth_spline("y ~ x", data, all_knots=all_knots)))
        assert fit.predict(new[:0], se_fit=True).shape == (0, 2)


def test_all_knots_takes_linear_memory():
    data = simulate(50_000)
    tracemalloc.start()
    fit = gf.smooth_spline("y ~ x", data, df=10, all_knots=True)
    assert fit.loocv == pytest.approx(0.09, rel=0.03)
    assert fit.derivative(se_fit=True).notna().all(axis=None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1500 * len(data)


@pytest.mark.parametrize(
    ("formula", "options", "error", "message"),
    [
        ("y ~ x", {"df": 1}, ValueError, "straight line has df=2"),
        ("y ~ x", {"df": "best"}, ValueError, "df must be a number"),
        ("y ~ x", {"lam": np.nan}, ValueError, "lam must be a number"),
        ("y ~ x", {"df": 4, "lam": 1}, ValueError, "not both"),
        ("y ~ x", {"method": "reml"}, ValueError, "'loocv', 'gcv'"),
        ("y ~ x + truth", {}, gf.FormulaError, "one predictor"),
        ("y ~ x", {"df": 301}, gf.DataError, "x has too few .* largest df possible is 300"),
        ("y ~ three", {}, gf.DataError, "three has only 3 distinct values"),
        ("y ~ one", {}, gf.DataError, "one is constant"),
        ("y ~ wild", {}, gf.DataError, "wild runs from"),
        ("y ~ x", {"weights": np.r_[1e-40, np.ones(299)]}, gf.DataError, "weights run from"),
    ],
)
def test_refusals(formula, options, error, message):
    data = simulate().assign(three=np.arange(300) % 3, one=1.0)
    with pytest.raises(error, match=message):
        gf.smooth_spline(formula, data.assign(wild=data.x.where(data.index > 0, 1e30)), **options)


def test_plots_show_the_curve_and_the_choice():
    fit = gf.smooth_spline("y ~ x", simulate(), method="gcv")
    figure, (left, right) = plt.subplots(1, 2)
    assert fit.plot(ax=left) is fit.plot_criterion(ax=right) is figure
    df, score = right.lines[0].get_data()
    assert df[np.argmin(score)] == pytest.approx(fit.df)
    assert right.get_ylabel().startswith("Generalized")
    plt.close(figure)


def test_df_auto_is_the_default():
    data = gf.datasets.wages(200)
    assert (
        gf.smooth_spline("wage ~ age", data, "auto").df == gf.smooth_spline("wage ~ age", data).df
    )


@pytest.mark.parametrize("options", [{"df": 8}, {"method": "gcv"}])
@pytest.mark.parametrize(("far", "heavy"), [(1e6, 1), (1e9, 1), (2, 1e16)])
def test_rows_that_swamp_their_cell_cost_no_digits(far, heavy, options):
    data = simulate(400).sort_values("x").assign(w=1.0)
    data.loc[data.index[-2:], "x"] = far, 2 * far
    data.loc[data.index[150], "w"] = heavy
    fit = gf.smooth_spline("y ~ x", data, weights="w", **options)
    expected, slack = precise_fit(data.x, data.y, data.w, fit.lam)
    assert_allclose(fit.fittedvalues, expected, atol=1e-6)
    assert_allclose(fit.hatvalues, 1 - slack, rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_leverage_of_a_heavy_row_keeps_its_digits_on_the_usual_knots(seed):
    weights = np.where(np.arange(400) == 3, 1e12, 1.0)
    fit = gf.smooth_spline("y ~ x", simulate(400, seed), df=25, weights=weights)
    assert len(fit.knots) < 400
    assert fit.hatvalues[3] == pytest.approx(1, abs=1e-5)
    assert fit.hatvalues.sum() == pytest.approx(25, abs=1e-4)
