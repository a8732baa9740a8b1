"""gam() against the recorded output of R's gam and glm."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gamformula as gf

CASES = json.loads((Path(__file__).parents[1] / "reference/gam.json").read_text())["cases"]


def cases(having):
    chosen = [case for case in CASES if having in case]
    ids = [f"{case['formula']} {case['family']} {case.get('link', '')}" for case in chosen]
    return pytest.mark.parametrize("case", chosen, ids=ids)


@pytest.fixture
def fit(case, load):
    options = {name: case.get(name) for name in ("family", "link", "weights")}
    return gf.gam(case["formula"], load(case["data"]), **options)


@cases("deviance")
def test_the_fit_is_that_of_r(case, fit):
    assert fit.converged
    assert fit.deviance == pytest.approx(case["deviance"], rel=1e-4)
    assert fit.df_resid == pytest.approx(case["df_resid"], abs=0.01)
    assert fit.scale == pytest.approx(case["scale"], rel=1e-3)
    assert fit.aic == pytest.approx(case["aic"] or np.nan, abs=0.05, nan_ok=True)
    link = fit.predict(type="link", se_fit=True).iloc[case["rows"]]
    assert_allclose((link["fit"] - case["link_values"]) / link["se"], 0, atol=0.01)
    assert list(fit.params.index.str.replace(" ", "")) == [
        name.replace(" ", "") for name in case["params"]
    ]
    assert_allclose((fit.params - list(case["params"].values())) / fit.bse, 0, atol=0.01)


@cases("bse")
def test_parametric_inference_is_that_of_glm(case, fit):
    rows = case["rows"]
    assert fit.null_deviance == pytest.approx(case["null_deviance"], rel=1e-8)
    assert fit.bic == pytest.approx(case["bic"], rel=1e-7)
    assert_allclose(fit.bse, case["bse"], rtol=1e-4)
    assert_allclose(fit.pvalues, case["pvalues"], rtol=1e-3, atol=1e-12)
    assert_allclose(fit.hatvalues.iloc[rows], case["hat"], rtol=1e-4)
    assert_allclose(fit.cooks_distance().iloc[rows], case["cook"], rtol=1e-3)
    for kind, residuals in case["residuals"].items():
        assert_allclose(fit.residuals(kind).iloc[rows], residuals, rtol=1e-4, atol=1e-6)


@cases("npar_df")
def test_both_anova_tables_are_those_of_r(case, fit):
    summary = fit.summary()
    table = summary.nonparametric
    chi_square = table.get("Npar Chisq", table.iloc[:, 1] * table["Npar Df"])
    assert_allclose(table["Npar Df"], case["npar_df"], atol=0.005)
    assert_allclose(chi_square * fit.scale, case["npar_squares"], rtol=2e-3)
    assert_allclose(summary.parametric["Sum Sq"], case["sum_sq"], rtol=2e-3)
