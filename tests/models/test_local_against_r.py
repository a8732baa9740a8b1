"""Local fits equal locfit at given points, a direct loess, and glm with kernel weights."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gamformula as gf
from gamformula.models.local.coplot import intervals

R = json.loads((Path(__file__).parents[1] / "reference" / "local.json").read_text())


def named(case):
    return "-".join(map(str, case["options"].values()))


@pytest.mark.parametrize("case", R["locfit"], ids=named)
def test_fits_errors_and_slopes_equal_locfit(load, case):
    fit = gf.local_regression("accel ~ times", load("MASS/mcycle"), **case["options"])
    new = {"times": R["times"]}
    found = fit.predict(new, se_fit=True)
    assert_allclose(found["fit"], case["fit"], atol=1e-6)
    assert_allclose(found["se"] / np.sqrt(fit.scale), case["unit_se"], rtol=1e-6)
    if fit.degree:
        assert_allclose(fit.derivative(new), case["slope"], atol=1e-6)


@pytest.mark.parametrize("case", R["loess"])
def test_two_predictors_equal_a_direct_loess(load, case):
    options = {"degree": case["degree"], "normalize": case["normalize"] and "trimmed"}
    fit = gf.local_regression(
        "Ozone ~ Wind + Temp", load("datasets/airquality"), span=0.5, **options
    )
    assert_allclose(fit.predict(R["air"], se_fit=True).T, [case["fit"], case["se"]], rtol=1e-6)
    assert_allclose([fit.df, fit.df_resid], [case["df"], case["df_resid"]], rtol=1e-6)


# Some windows in the tails of the data, away from the points compared, are singular or separated.
@pytest.mark.filterwarnings(
    "ignore::gamformula.RankWarning", "ignore::gamformula.SeparationWarning"
)
@pytest.mark.parametrize("case", R["glm"], ids=named)
def test_coefficients_equal_glm_with_kernel_weights(load, case):
    fit = gf.local_regression(case["formula"], load(case["data"]), **case["options"])
    found = fit.coefficients({case["z"]: case["at"]})
    assert_allclose(found, np.array(case["coefficients"])[:, : found.shape[1]], rtol=1e-6)


def test_logistic_errors_equal_locfit(load):
    case = R["logistic"]
    fit = gf.local_regression("type ~ glu", load("MASS/Pima.tr"), bandwidth=60.5, family="binomial")
    found = fit.predict({"glu": case["glu"]}, "link", se_fit=True)
    assert_allclose(found.T, [case["fit"], case["se"]], rtol=1e-6)


def test_intervals_hold_the_rows_of_co_intervals(load):
    x = load("MASS/mcycle")["times"].to_numpy()
    for (low, high), (r_low, r_high) in zip(intervals(x, 5, 0.3), R["intervals"], strict=True):
        assert np.array_equal((x >= low) & (x <= high), (x >= r_low) & (x <= r_high))
