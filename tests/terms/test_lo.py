import pickle
import re

import numpy as np
import pandas as pd
import pytest

import gamformula as gf
from tests.naive_loess import RECORDED, local_operator, polynomial, projection, recorded_data


@pytest.fixture
def data():
    rng = np.random.default_rng(1)
    x, z, u = rng.random((3, 300))
    y = np.sin(5 * x) + z + rng.normal(0, 0.3, 300)
    return pd.DataFrame({"x": x, "z": z, "u": u, "y": y, "high": y + rng.logistic(size=300) > 0.5})


def as_in_r(formula):
    """Switch off the rescaling that R's lo() does not have."""
    return re.sub(r"(lo\(lat, long[^)]*)", r"\1, normalize=FALSE", formula)


@pytest.mark.parametrize("case", RECORDED["lo"], ids=lambda case: case["formula"])
def test_equals_r_gam(load, case):
    fit = gf.gam(as_in_r(case["formula"]), recorded_data(load, case), case["family"])
    # R finds the df of s() only to about three digits.
    tolerance = 1e-3 if "+ s(" in case["formula"] else 1e-5
    link = fit.linear_predictor.iloc[case["rows"]]
    np.testing.assert_allclose(link, case["link"], atol=tolerance)
    assert fit.deviance == pytest.approx(case["deviance"], rel=tolerance)
    # With three predictors, gam's trace is 2e-4 below the exact one of R's own loess.
    slack = 3e-4 if "long, depth" in case["formula"] else 0
    npar_df = fit.nobs - fit.df_resid - len(fit.params)
    assert npar_df == pytest.approx(sum(case["npar_df"]), rel=tolerance, abs=slack)
    names = [name.replace(", normalize=FALSE", "") for name in fit.params.index]
    assert names == [name.replace(" = ", "=") for name in case["names"]]


@pytest.mark.parametrize("term", ["lo(x, degree=2)", "lo(x, z, degree=2)", "lo(x, z, u, degree=2)"])
def test_logistic_fit_is_the_dense_fixed_point(data, term):
    fit = gf.gam(f"high ~ {term}", data, "binomial")
    learned = fit.terms[term].learned
    x = data[[variable.label for variable in fit.terms[term].variables]].to_numpy().T
    mean, link = fit.fittedvalues.to_numpy(), fit.linear_predictor.to_numpy()
    weights = mean * (1 - mean)
    working = link + (data["high"].to_numpy() - mean) / weights
    points = learned.scaling(x).T
    operator = [
        local_operator(points, weights, vertex, 150, 2)[: len(x) + 1]
        for vertex in learned.vertices.tree.vertices.T
    ]
    smoother = learned.interpolation(x) @ np.vstack(operator)
    linear = projection(polynomial(points, 2), weights)
    rest = np.eye(len(link)) - linear
    np.testing.assert_allclose(link, (linear + rest @ smoother @ rest) @ working, atol=1e-4)


@pytest.mark.parametrize("term", ["lo(x)", "lo(x, degree=2)", "lo(x, z)", "lo(x, z, degree=2)"])
def test_standard_errors_and_hat_values_equal_the_dense_ones(data, term):
    small, new = data[:40], data[40:60].clip(0.3, 0.7)
    units = [gf.gam(f"y ~ {term}", small.assign(y=y)) for y in np.eye(40)]
    fit = gf.gam(f"y ~ {term}", small)
    hat = [unit.fittedvalues[row] for row, unit in enumerate(units)]
    np.testing.assert_allclose(fit.hatvalues, hat, atol=1e-6)
    variances = fit.scale * sum(unit.predict(new) ** 2 for unit in units)
    np.testing.assert_allclose(fit.predict(new, se_fit=True)["se"] ** 2, variances, rtol=1e-5)


@pytest.mark.parametrize("term", ["lo(x)", "lo(x, degree=2)", "lo(x, z)", "lo(x, z, u, degree=2)"])
def test_epoch_seconds_change_nothing(data, term):
    one = gf.gam(f"y ~ {term}", data).predict(se_fit=True)
    other = gf.gam(f"y ~ {term}", data.assign(x=1.7e9 + 3600 * data["x"])).predict(se_fit=True)
    np.testing.assert_allclose(other, one, atol=1e-6)


@pytest.mark.parametrize("term", ["lo(x, degree=2)", "lo(x, z)", "lo(x, z, degree=2)"])
def test_whole_term_is_straight_beyond_the_data(data, term):
    with pytest.warns(gf.ExtrapolationWarning):
        far = gf.gam(f"y ~ {term}", data).predict({"x": [1.5, 2, 2.5], "z": [0.4] * 3})
    assert np.diff(far, 2) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("outlier", [1e3, 1e6, 1e9])
def test_far_outlier_leaves_the_other_rows_alone(data, degree, outlier):
    formula = f"y ~ lo(x, span=0.3, degree={degree}) + z"
    fit = gf.gam(formula, data.assign(x=data["x"].mask(data.index == 0, outlier)))
    assert np.std(fit.fittedvalues[1:] - gf.gam(formula, data[1:]).fittedvalues) < 0.02
    assert fit.hatvalues.sum() == pytest.approx(fit.nobs - fit.df_resid, abs=0.2)


def test_heavy_tail_does_not_overshoot():
    rng = np.random.default_rng(2)
    log = 3 * rng.normal(size=2000)
    fit = gf.gam("y ~ lo(x, span=0.1)", {"x": np.exp(log), "y": log + rng.normal(size=2000)})
    assert np.std(fit.fittedvalues - log) < 0.4


def test_pickled_and_saved_fits_predict_the_same(data, tmp_path):
    fit = gf.gam("y ~ lo(x, z, degree=2) + lo(u)", data)
    fit.save(tmp_path / "fit.json")
    for copy in (pickle.loads(pickle.dumps(fit)), gf.load(tmp_path / "fit.json")):
        np.testing.assert_allclose(copy.predict(data, se_fit=True), fit.predict(data, se_fit=True))


def test_term_shows_what_it_learned(data):
    term = gf.gam("y ~ lo(x)", data.round(1)).terms["lo(x)"]
    assert repr(term) == "<LoessTerm lo(x): span=0.5, degree=1, neighbors=5>"
    np.testing.assert_allclose(term.vertices[[0, -1], 0], [-0.005, 1.005])


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("lo(x, span=0.001)", "span of at least"),
        ("lo(x, degree=3)", "degree must be"),
        ("lo(I(0 * x))", "4 distinct values"),
        ("lo(x, I(0 * z))", "constant"),
        ("lo(x, I(z + 1e9 * (z > 0.99)), degree=2)", "too far for a quadratic surface"),
    ],
)
def test_refusals(data, term, words):
    with pytest.raises((gf.DataError, gf.FormulaError), match=words):
        gf.gam(f"y ~ {term}", data)
