import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gamformula as gf
from gamformula.models.smoothers.loess import compare_loess
from gamformula.numerics.loess import surface as loess_surface
from tests.naive_loess import RECORDED, local_operator, recorded_data

SURFACES = ["interpolate", "direct"]


def simulate(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    x, z, u = rng.random((3, rows))
    y = np.sin(5 * x) + z + rng.normal(0, 0.3, rows)
    return pd.DataFrame({"x": x, "z": z, "u": u, "y": y, "w": rng.uniform(0.3, 3, rows)})


def fit_recorded(load, case):
    return gf.loess(case["formula"], recorded_data(load, case), **case["options"])


@pytest.mark.parametrize("case", RECORDED["loess"], ids=lambda case: case["formula"])
def test_equals_r(load, case):
    fit = fit_recorded(load, case)
    np.testing.assert_allclose(fit.fittedvalues.iloc[case["rows"]], case["fitted"], rtol=1e-9)
    ours = [fit.df, fit.enp, fit.scale**0.5, fit.df_resid]
    np.testing.assert_allclose(ours, [case[k] for k in ("trace", "enp", "s", "df")], rtol=1e-9)
    new = fit.predict(case["new"], se_fit=True)
    np.testing.assert_allclose(new["fit"], case["new_fit"], rtol=1e-9)
    # For this one combination, R's standard errors do not come from the prior weights alone.
    if (fit.family, case["options"].get("surface")) != ("symmetric", "direct"):
        np.testing.assert_allclose(new["se"], case["new_se"], rtol=1e-9)


def test_comparison_equals_r(load):
    recorded = RECORDED["anova"]
    table = compare_loess([fit_recorded(load, case) for case in recorded["cases"]])
    np.testing.assert_allclose(table["F"], [np.nan, *recorded["F"]], rtol=1e-8)
    assert table["Pr(>F)"].iloc[-1] == pytest.approx(recorded["p"], rel=1e-8)


def test_a_fit_has_no_test_against_itself():
    fit = gf.loess("y ~ x", simulate())
    assert compare_loess([fit, fit])["Pr(>F)"].isna().all()


@pytest.mark.parametrize("degree", [0, 1, 2])
def test_direct_surface_is_the_definition(degree):
    data = simulate()
    x, w = data[["x", "z"]].to_numpy(), data["w"].to_numpy()
    dense = np.array([local_operator(x, w, row, 60, degree)[0] for row in x])
    fit = gf.loess("y ~ x + z", data, 0.5, degree, surface="direct", normalize=False, weights="w")
    np.testing.assert_allclose(fit.fittedvalues, dense @ data["y"], atol=1e-10)


@pytest.mark.parametrize("surface", SURFACES)
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + z", "y ~ x + z + u", "y ~ x + z + u + w"])
def test_statistics_equal_those_of_the_dense_matrix(formula, surface):
    data = simulate(40)
    fits = [gf.loess(formula, data.assign(y=y), surface=surface, weights="w") for y in np.eye(40)]
    dense = np.column_stack([fit.fittedvalues for fit in fits])
    square = (np.eye(40) - dense) @ (np.eye(40) - dense).T
    fit = gf.loess(formula, data, surface=surface, weights="w")
    np.testing.assert_allclose(fit.hatvalues, np.diag(dense), atol=1e-9)
    assert fit.enp == pytest.approx(np.sum(dense**2))
    assert fit.scale == pytest.approx((fit.residuals("pearson") ** 2).sum() / np.trace(square))
    assert fit.df_resid == pytest.approx(np.trace(square) ** 2 / np.sum(square**2))
    variances = fit.scale * dense**2 @ (1 / data["w"])
    np.testing.assert_allclose(fit.predict(se_fit=True)["se"] ** 2, variances)


@pytest.mark.parametrize("span", [0.04, 0.75])
def test_standard_errors_over_several_blocks_equal_those_of_the_dense_operator(span):
    data = simulate(1500)
    surface = gf.loess("y ~ x", data, span, weights="w")._surface
    operator = surface._interpolation @ surface._operator.columns(slice(None))
    np.testing.assert_allclose(surface.variance(surface.rows.in_order), operator**2 @ data["w"])


def test_large_direct_fit_has_its_residual_df_to_three_digits(monkeypatch):
    exact = gf.loess("y ~ x", simulate(600), surface="direct").df_resid
    monkeypatch.setattr(loess_surface, "MAX_DENSE", 100)
    fit = gf.loess("y ~ x", simulate(600), surface="direct")
    assert fit.df_resid == pytest.approx(exact, rel=1e-3)


@given(
    st.integers(0, 1000),
    st.sampled_from(["y ~ x", "y ~ x + z"]),
    st.sampled_from(SURFACES),
    st.sampled_from(["gaussian", "symmetric"]),
)
def test_units_and_row_order_do_not_matter(seed, formula, surface, family):
    data = simulate(seed=seed).round(2)
    moved = data.assign(x=1.7e9 + 3600 * data["x"], z=1e-9 * data["z"], y=1e-9 * (data["y"] + 50))
    moved = moved.sample(frac=1, random_state=seed)
    one, other = (gf.loess(formula, d, surface=surface, family=family) for d in (data, moved))
    expected, found = one.predict(se_fit=True), 1e9 * other.predict(se_fit=True).sort_index()
    np.testing.assert_allclose(found - [50, 0], expected, atol=1e-7)


def test_dates_missing_rows_and_zero_weights():
    data = simulate()
    dated = data.assign(x=pd.Timestamp("2024-01-01") + pd.to_timedelta(300 * data["x"], unit="D"))
    dated.loc[:9, "x"], dated.loc[10:19, "w"] = pd.NaT, 0
    fit = gf.loess("y ~ x", dated, weights="w")
    pd.testing.assert_series_equal(
        fit.fittedvalues, gf.loess("y ~ x", data[20:], weights="w").fittedvalues, atol=1e-8
    )
    assert fit.predict(dated.loc[[0, 50]]).isna().tolist() == [True, False]
    assert fit.summary().dropped == {"missing": 10, "zero weight": 10}


@pytest.mark.parametrize("surface", SURFACES)
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + z", "y ~ x + z + u"])
def test_new_rows_predict_as_the_training_rows(formula, surface):
    data = simulate()
    fit = pickle.loads(pickle.dumps(gf.loess(formula, data, surface=surface)))
    expected = fit.predict(interval="confidence")
    for rows in ([], [7], [30, 2, 2]):
        found = fit.predict(data.loc[rows], interval="confidence")
        pd.testing.assert_frame_equal(found, expected.loc[rows])


def test_beyond_the_data_the_curve_is_straight_and_less_sure():
    with pytest.warns(gf.ExtrapolationWarning):
        far = gf.loess("y ~ x", simulate()).predict({"x": [1.5, 2, 2.5]}, se_fit=True)
    assert np.diff(far["fit"], 2) == pytest.approx(0, abs=1e-10)
    assert far["se"].is_monotonic_increasing


def test_prediction_interval_covers_new_rows():
    fit, new = gf.loess("y ~ x + z", simulate(2000), 0.3), simulate(4000, seed=1)
    new = new[new["x"].between(0.01, 0.99) & new["z"].between(0.01, 0.99)]
    limits = fit.predict(new, interval="prediction", level=0.9)
    assert new["y"].between(limits["lower"], limits["upper"]).mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("outlier", [1e3, 1e6, 1e9, None])
def test_interpolation_follows_the_direct_fit_into_a_long_tail(outlier):
    data = simulate(1000)
    if outlier:
        data.loc[0, "x"] = outlier
    else:
        data["x"] = np.exp(3 * np.random.default_rng(1).normal(size=1000))
        data["y"] += np.log(data["x"])
    direct, interpolated = (gf.loess("y ~ x", data, 0.3, 0, surface=s) for s in SURFACES[::-1])
    assert np.std(direct.fittedvalues - interpolated.fittedvalues) < 0.05 * data["y"].std()


def test_symmetric_family_ignores_wild_responses():
    data = simulate().assign(y=lambda d: 2 * d["x"])
    data.loc[[3, 40], "y"] = 1000.0
    fit = gf.loess("y ~ x", data, family="symmetric")
    np.testing.assert_allclose(fit.fittedvalues, 2 * data["x"], atol=1e-8)
    assert fit.robustness_weights[[3, 40]].tolist() == [0, 0]


@pytest.mark.parametrize("family", ["gaussian", "symmetric"])
def test_constant_response_is_an_exact_fit(family):
    fit = gf.loess("y ~ x", simulate().assign(y=4.0), family=family)
    assert (fit.predict(interval="confidence") == [4, 0, 4, 4]).all(axis=None)


def test_singular_windows_warn_and_an_interpolating_fit_has_no_scale():
    with pytest.warns(gf.RankWarning, match="degree 2 in x"):
        fit = gf.loess("y ~ x", simulate(12), span=0.25, surface="direct")
    with pytest.warns(gf.DataWarning, match="12 rows, which leaves 0"):
        assert fit.predict(interval="confidence")["se"].isna().all()


@pytest.mark.parametrize(
    ("formula", "options", "error", "words"),
    [
        ("y ~ x", {"span": 0}, ValueError, "span must be a positive"),
        ("y ~ x", {"span": "wide"}, ValueError, "span must be a positive"),
        ("y ~ x", {"degree": 3}, ValueError, "0, 1, 2"),
        ("y ~ x", {"family": "binomial"}, ValueError, "symmetric"),
        ("y ~ x", {"surface": "exact"}, ValueError, "direct"),
        ("y ~ x", {"span": 0.01}, gf.DataError, "span of at least 0.025"),
        ("y ~ x + I(0 * z)", {}, gf.DataError, "constant"),
        ("y ~ I(x * (z > 0.9))", {}, gf.DataError, "tied; use a span above"),
        ("y ~ x + z + u + w + exp(x) + exp(z) + exp(u)", {}, gf.FormulaError, "at most 6"),
    ],
)
def test_refusals(formula, options, error, words):
    with pytest.raises(error, match=words):
        gf.loess(formula, simulate(), **options)


def test_limits(monkeypatch):
    with pytest.raises(gf.DataError, match="50,000 rows"):
        gf.loess("y ~ x", simulate(50_001), surface="direct")
    monkeypatch.setattr(loess_surface, "MAX_DENSE", 10)
    with pytest.raises(gf.DataError, match="larger span"):
        gf.loess("y ~ x", simulate()).summary()


def test_summary_prints_r_figures(load):
    text = str(gf.loess("dist ~ speed", load("datasets/cars")).summary())
    assert "Equivalent number of parameters: 4.8268" in text
    assert "span=0.75, degree=2" in text


@pytest.mark.parametrize(
    ("formula", "labels"),
    [("y ~ x", ["xy"]), ("y ~ x + z", ["xz"]), ("y ~ x + z + u", ["xz", "xu", "zu"])],
)
def test_plot_has_a_panel_for_each_pair(formula, labels):
    figure = gf.loess(formula, simulate()).plot()
    assert [ax.get_xlabel() + ax.get_ylabel() for ax in figure.axes if ax.get_xlabel()] == labels
    plt.close(figure)


def test_anova_compares_loess_fits_of_the_same_rows_only():
    data = simulate()
    fits = [gf.loess("y ~ x", data, span) for span in (1, 0.4)]
    pd.testing.assert_frame_equal(gf.anova(*fits).table, compare_loess(fits))
    with pytest.raises(gf.DataError):
        gf.anova(gf.loess("y ~ x", data[:60]), gf.loess("y ~ x", data[60:]))
