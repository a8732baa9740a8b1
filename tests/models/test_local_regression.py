"""Local regression against its definitions, and its rules for awkward windows and options."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gamformula as gf
from tests import naive_local as naive


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(rng.random((120, 3)), columns=["x", "z", "w"], index=np.arange(120) * 2)
    rows["z"] *= 50
    rows["w"] += 0.5
    rows["y"] = np.sin(6 * rows.x) + rows.x * rows.z / 50 + rng.normal(0, 0.3, 120)
    rows["g"] = np.array(list("abc"))[
        (rng.gumbel(size=(120, 3)) + np.outer(rows.x, [0, 1, 2])).argmax(1)
    ]
    return rows


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("kernel", naive.PROFILES)
@pytest.mark.parametrize("degree", range(4))
@pytest.mark.parametrize("width", [{"bandwidth": 0.2}, {"neighbors": 25}])
def test_everything_follows_from_the_smoother_matrix(data, kernel, degree, width):
    x, y, w = data[["x", "y", "w"]].to_numpy().T
    fit = gf.local_regression("y ~ x", data, kernel, degree=degree, weights="w", **width)
    matrix = naive.smoother_matrix(x, x, w, kernel=kernel, degree=degree, **width)
    variances = matrix**2 @ (1 / w)
    df_resid = len(x) - 2 * matrix.trace() + w @ variances
    scale = w @ (y - matrix @ y) ** 2 / df_resid
    assert_allclose(fit.equivalent_kernel(), matrix, atol=1e-7)
    assert_allclose(fit.hatvalues, matrix.diagonal(), atol=1e-7)
    assert_allclose(fit.predict(se_fit=True).T, [matrix @ y, np.sqrt(scale * variances)], atol=1e-7)
    assert_allclose([fit.df, fit.df_resid], [matrix.trace(), df_resid], rtol=1e-7)


def test_the_nearest_neighbour_average_includes_ties_with_the_kth():
    rows = {"x": [0.1, 0.2, 0.3, 0.4, 0.4, 0.9], "y": [1, 2, 4, 8, 16, 32]}
    fit = gf.kernel_smooth("y ~ x", rows, "uniform", neighbors=2)
    assert_allclose(fit.fittedvalues, [1.5, 7 / 3, 7.5, 12, 12, 56 / 3])


def test_derivatives_of_a_cubic_are_exact(data):
    fit = gf.local_regression("I(x^3 + z^2 * x) ~ x + z", data, span=0.6, degree=3)
    assert_allclose(fit.derivative(along="x"), 3 * data.x**2 + data.z**2, rtol=1e-6, atol=1e-6)
    assert_allclose(fit.derivative(along="z", order=2), 2 * data.x, atol=1e-7)
    assert_allclose(fit.coefficients()["x:z^2"], 1, rtol=1e-6)


@pytest.mark.parametrize(
    ("norm", "order"), [("euclidean", 2), ("manhattan", 1), ("maximum", np.inf)]
)
def test_several_predictors_are_standardised(data, norm, order):
    x = data[["x", "z"]].to_numpy()
    fit = gf.local_regression("y ~ x + z", data, neighbors=40, degree=2, norm=norm)

    def distance(offsets):
        return np.linalg.norm(offsets / x.std(axis=0, ddof=1), order, axis=1)

    matrix = naive.smoother_matrix(x, x, degree=2, neighbors=40, distance=distance)
    assert_allclose(fit.fittedvalues, matrix @ data.y, atol=1e-7)


@pytest.mark.parametrize("metric", [[[9, 0.05], [0.05, 0.002]], [[1, 0], [0, 0]]])
def test_a_metric_is_a_quadratic_form_in_the_predictors_own_units(data, metric):
    x = data[["x", "z"]].to_numpy()

    def distance(offsets):
        return np.sqrt(np.einsum("na,ab,nb->n", offsets, metric, offsets))

    matrix = naive.smoother_matrix(x, x, kernel="gaussian", bandwidth=0.4, distance=distance)
    for given_metric in (metric, pd.DataFrame(metric, ["x", "z"], ["x", "z"]).iloc[::-1, ::-1]):
        fit = gf.local_regression("y ~ x + z", data, "gaussian", bandwidth=0.4, metric=given_metric)
        assert_allclose(fit.fittedvalues, matrix @ data.y, atol=1e-7)


def test_varying_coefficients_and_their_errors(data):
    fit = gf.local_regression("y ~ x + w | z", data, bandwidth=20)
    kernel, design = naive.window(data.z.to_numpy(), 12.0, bandwidth=20)
    covariates = np.column_stack([np.ones(120), data.x, data.w])
    operator = naive.operator(kernel, np.hstack([covariates, covariates * design[:, 1:]]))[:3]
    found = fit.coefficients({"z": [12.0, np.nan]}, se_fit=True)
    assert list(found["fit"]) == ["(Intercept)", "x", "w"]
    assert_allclose(found["fit"].iloc[0], operator @ data.y)
    assert_allclose(found["se"].iloc[0], np.sqrt(fit.scale * (operator**2).sum(axis=1)))
    assert found.iloc[1].isna().all()
    new, row = {"x": 0.3, "w": 1.2, "z": 12.0}, np.array([1, 0.3, 1.2]) @ operator
    assert_allclose(fit.equivalent_kernel(new).iloc[0], row, atol=1e-9)
    assert_allclose(
        fit.predict(new, se_fit=True).iloc[0], [row @ data.y, np.sqrt(fit.scale * row @ row)]
    )


def test_several_classes_maximise_the_weighted_likelihood(data):
    fit = gf.local_regression("g ~ x", data, bandwidth=0.6, family="multinomial")
    indicators = pd.get_dummies(data.g).to_numpy(float)
    beta, covariance = naive.multinomial(
        *naive.window(data.x.to_numpy(), 0.4, bandwidth=0.6), indicators
    )
    found = fit.coefficients({"x": 0.4}, se_fit=True).iloc[0]
    assert_allclose(found, [*beta, *np.sqrt(covariance.diagonal())], rtol=1e-6)
    odds = np.exp([0, beta[0], beta[2]])
    assert_allclose(fit.predict_proba({"x": 0.4}).iloc[0], odds / odds.sum(), rtol=1e-6)
    assert fit.confusion().to_numpy().sum() == 120


def test_two_classes_are_the_binomial_family(data):
    both = [
        gf.local_regression("I(g == 'c') ~ x | z", data, span=0.9, family=family)
        for family in ("binomial", "multinomial")
    ]
    assert_allclose(both[0].fittedvalues, both[1].fittedvalues[True], atol=1e-7)
    assert_allclose([both[0].df, both[0].loocv], [both[1].df, both[1].loocv], rtol=1e-6)


def test_a_class_that_is_absent_from_a_window_gets_no_probability():
    rows = {"x": range(12), "g": list("aaaabcbcbccb")}
    fit = gf.kernel_smooth("g ~ x", rows, "uniform", bandwidth=1, family="multinomial")
    expected = [[1, 0, 0], [0, 2 / 3, 1 / 3]]
    assert_allclose(fit.predict_proba({"x": [1, 5]}), expected, atol=1e-12)


def test_loocv_equals_refitting_without_each_row(data):
    x, y, w = data[["x", "y", "w"]].to_numpy().T
    others = [w * (np.arange(120) != i) for i in range(120)]
    left_out = [
        naive.smoother_matrix(x, x[[i]], others[i], bandwidth=0.2)[0] @ y for i in range(120)
    ]
    fit = gf.local_regression("y ~ x", data, bandwidth=0.2, weights="w")
    assert fit.loocv == pytest.approx(np.mean(w * (y - left_out) ** 2))


@pytest.mark.parametrize("method", ["loocv", "gcv"])
@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ x", "gaussian"), ("y ~ x + z", "gaussian"), ("I(y > 0) ~ x", "binomial")],
)
@pytest.mark.filterwarnings(
    "ignore::gamformula.SeparationWarning", "ignore::gamformula.RankWarning"
)
def test_the_chosen_width_is_as_good_as_any(data, method, formula, family):
    fit = gf.local_regression(formula, data, family=family, method=method, bandwidth="auto")
    rivals = [
        getattr(gf.local_regression(formula, data, family=family, bandwidth=h), method)
        for h in fit.bandwidth * np.geomspace(0.7, 4, 9)
    ]
    assert getattr(fit, method) <= min(rivals) * 1.005
    assert fit.search.idxmin() == fit.bandwidth


def test_neighbours_are_chosen_where_sparse_rows_hold_the_bandwidth_up():
    rng = np.random.default_rng(2)
    x = rng.lognormal(0, 2, 400)
    fit = gf.local_regression("y ~ x", {"x": x, "y": np.log(x) + rng.normal(0, 0.2, 400)})
    assert fit.bandwidth is None
    assert np.sqrt(np.mean((fit.fittedvalues - np.log(x)) ** 2)) < 0.15


def test_empty_and_singular_windows_follow_the_rule():
    rows = {"x": [0, 1, 2, 3, 10, 10, 20, 21], "y": [0, 1, 4, 9, 5, 7, 1, 3]}
    with pytest.warns(gf.RankWarning, match="4 of 8 windows"):
        fit = gf.local_regression("y ~ x", rows, bandwidth=2.5, degree=2)
    with pytest.warns(gf.RankWarning):
        assert_allclose(fit.predict({"x": [1.5, 11, 19]}), [2.25, 6, -1])
    with pytest.warns(gf.RankWarning), pytest.warns(gf.DataWarning, match="nearest rows"):
        assert_allclose(fit.predict({"x": [6, 14]}), [9, 6])
    with pytest.warns(gf.RankWarning, match="NaN"):
        assert fit.derivative({"x": [11, 20]}).isna().tolist() == [True, False]


def test_a_far_point_gets_its_nearest_row_from_the_gaussian(data):
    fit = gf.kernel_smooth("y ~ x", data, "gaussian", bandwidth=0.01)
    with pytest.warns(gf.ExtrapolationWarning):
        assert_allclose(fit.predict({"x": [1e3]}), data.y[data.x.idxmax()])


def test_separation_is_reported_and_pure_windows_are_at_the_limit():
    rows = {"x": range(20), "y": [0] * 10 + [1] * 10}
    with pytest.warns(gf.SeparationWarning):
        fit = gf.local_regression("y ~ x", rows, bandwidth=4, family="binomial")
    assert_allclose(fit.fittedvalues, rows["y"], atol=1e-6)


@given(
    st.integers(-60, 60), st.floats(-1e3, 1e3), st.sampled_from(["y ~ x", "y ~ x + z", "y ~ z | x"])
)
def test_units_and_row_order_do_not_matter(data, power, shift, formula):
    moved = data.assign(x=(data.x + shift) * 10.0**power).sample(frac=1, random_state=0)
    first, second = (
        gf.local_regression(formula, rows, span=0.5, degree=2).predict(se_fit=True).sort_index()
        for rows in (data, moved)
    )
    assert_allclose(first, second, atol=1e-7)


def test_a_bandwidth_can_be_a_duration(data):
    dated = data.assign(t=pd.Timestamp("2020-01-01") + pd.to_timedelta(data.z, "D"))
    fit = pickle.loads(pickle.dumps(gf.local_regression("y ~ t", dated, bandwidth="10 days")))
    assert_allclose(
        fit.derivative(), gf.local_regression("y ~ z", data, bandwidth=10).derivative(), atol=1e-7
    )


def test_forecasts_feed_back_and_use_the_coming_inputs():
    rng = np.random.default_rng(3)
    u, y = rng.normal(size=304), np.zeros(304)
    for t in range(2, 304):
        y[t] = 0.6 * y[t - 1] - 0.3 * y[t - 2] + u[t]
    fit = gf.local_regression(
        "y ~ lag(y, 1) + lag(y, 2) + u", {"y": y[:300], "u": u[:300]}, span=0.5
    )
    assert fit.nobs == 298
    assert_allclose(fit.forecast(4, {"u": u[300:]}), y[300:], atol=1e-8)
    with pytest.raises(gf.DataError, match="next 4 values of u"):
        fit.forecast(4)
    limits = gf.local_regression("y ~ lag(y, 1) + lag(y, 2)", {"y": y}, span=1).forecast(
        2, interval="prediction"
    )
    assert_allclose(limits["se"], [1, np.hypot(1, 0.6)], rtol=0.12)
    assert_allclose(limits["upper"] - limits["lower"], 3.92 * limits["se"], rtol=0.12)


def test_intervals_of_a_count_are_made_on_the_link_scale(data):
    fit = gf.local_regression(
        "floor(exp(y + 1)) ~ x + offset(log(w))", data, span=0.5, family="poisson"
    )
    link, mean = (fit.predict(type=kind, interval="confidence") for kind in ("link", "response"))
    assert_allclose(np.exp(link[["fit", "lower", "upper"]]), mean[["fit", "lower", "upper"]])
    assert (fit.predict(interval="prediction")["upper"] >= mean["fit"]).all()
    assert "offset 0" in fit.plot().axes[0].get_ylabel()


@pytest.mark.parametrize(
    ("formula", "family", "panels"),
    [
        ("y ~ x", "gaussian", 1),
        ("y ~ x + z", "gaussian", 1),
        ("y ~ x | z", "gaussian", 2),
        ("g ~ x", "multinomial", 1),
        ("g ~ w | z", "multinomial", 4),
    ],
)
def test_summaries_plots_and_incomplete_rows(data, formula, family, panels):
    fit = gf.local_regression(formula, data, span=0.9, family=family)
    assert "Effective degrees of freedom" in str(fit.summary())
    assert sum(axes.get_label() != "<colorbar>" for axes in fit.plot().axes) == panels
    assert fit.predict(data.assign(x=np.nan, z=np.nan)).isna().all()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"span": 0.5, "bandwidth": 1}, "Give one of"),
        ("y ~ x", {"bandwidth": 0}, "positive number"),
        ("y ~ x", {"span": 2}, "share of the rows"),
        ("y ~ x", {"span": 0.001}, "takes none"),
        ("y ~ x", {"neighbors": 121}, "from 1 to 120"),
        ("y ~ x", {"degree": 4}, "degree must be"),
        ("y ~ x", {"family": "normal"}, "multinomial"),
        ("g ~ x", {"family": "binomial"}, "multinomial"),
        ("y ~ x + z", {"metric": [[1, 2], [2, 1]]}, "semi-definite"),
        ("y ~ x + z", {"metric": [1, 2, 3]}, "2 x 2"),
        ("y ~ x * w | z", {}, r"Write I\(x \* w\)"),
        ("y ~ 0 + x | z", {}, "intercept"),
        ("y ~ I(0 * x)", {}, "constant"),
    ],
)
def test_bad_requests_are_refused(data, formula, options, message):
    with pytest.raises(ValueError, match=message):
        gf.local_regression(formula, data, **options)


def test_a_coplot_fits_each_slice(data):
    figure = gf.coplot("y ~ x | z * g", data, number=2, span=0.8)
    assert len(figure.axes) == 6
    inside = data[(data.z <= np.sort(data.z)[79]) & (data.g == "a")]
    x, y = figure.axes[0].lines[-1].get_data()
    assert_allclose(y, gf.local_regression("y ~ x", inside, span=0.8).predict({"x": x}))
    with pytest.raises(gf.FormulaError, match="one or two conditions"):
        gf.coplot("y ~ x", data)


def test_the_summary_of_a_likelihood_says_which_residuals_it_shows():
    fit = gf.local_regression("insured ~ age", gf.datasets.wages(300), span=1, family="binomial")
    assert "Pearson residuals:" in str(fit.summary())


def test_paths_that_run_away_do_not_set_the_error_of_a_forecast(load):
    data = {"y": np.log10(load("datasets/lynx")["value"][:100])}
    fit = gf.local_regression("y ~ lag(y, 1) + lag(y, 2)", data, span=0.5, degree=2)
    forecast = fit.forecast(14, interval="prediction")
    assert (forecast["se"] < (forecast["upper"] - forecast["lower"]) / 2).all()


def test_the_curve_of_a_coplot_is_continuous_on_tied_x():
    x = np.repeat([0.0, 1, 2, 5, 6], [40, 5, 5, 5, 40])
    figure = gf.coplot("y ~ x | g", {"x": x, "y": x, "g": ["a"] * len(x)}, span=0.4)
    curve = max(figure.axes[0].lines, key=lambda line: len(line.get_xdata()))
    assert_allclose(curve.get_ydata(), curve.get_xdata(), atol=1e-8)
    plt.close(figure)
