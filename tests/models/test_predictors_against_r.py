"""Several linear predictors against glmmTMB, pscl and nnet, and against a dense penalised fit."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special

import gamformula as gf
from gamformula.engine.several import scoring

R = json.loads((Path(__file__).parents[1] / "reference" / "predictors.json").read_text())
DATA = pd.DataFrame(R["data"])


def cases(name):
    return pytest.mark.parametrize("case", R[name], ids=lambda case: str(case["options"]))


@cases("fixed")
def test_every_figure_is_that_of_glmmtmb(case):
    fit = gf.gam(case["formula"], DATA, **case["options"])
    table, means = fit.tidy(), fit.predict(DATA.head(4), se_fit=True)
    assert_allclose(table["estimate"], case["estimates"], atol=2e-4)
    assert_allclose(table["std.error"], case["errors"], rtol=1e-3)
    assert_allclose([fit.llf, fit.aic], [case["llf"], case["aic"]], atol=1e-4)
    assert_allclose(means.T, [case["means"], case["mean_errors"]], rtol=1e-3)


@cases("mixed")
def test_random_effects_are_close_to_glmmtmb(case):
    fit = gf.gam(case["formula"], DATA, **case["options"])
    table = fit.tidy()
    assert (np.abs(table["estimate"] - case["estimates"]) < 0.1 * table["std.error"]).all()
    assert_allclose(table["std.error"], case["errors"], rtol=0.07)
    assert fit.random_effects["sd"].item() == pytest.approx(case["sd"], rel=0.02)
    if fit.family != "gaussian":  # whose figure in R is the restricted likelihood
        assert gf.anova(fit, fit).table["logLik"][1] == pytest.approx(case["llf"], abs=0.3)


@cases("inflated")
def test_extra_zeros_are_those_of_pscl(case):
    fit = gf.gam(case["formula"], DATA, **case["options"])
    ours = {
        "estimates": fit.tidy()["estimate"],
        "errors": fit.tidy()["std.error"],
        "llf": fit.llf,
        "pearson": fit.residuals("pearson")[:20],
        "weighted": fit.update(weights="w").tidy()["estimate"],
        "expected": fit.rootogram(5)["expected"],
    }
    if fit.family == "nb":
        ours["theta"] = fit.family_params["theta"]
    else:  # R's sandwich takes theta as known
        ours["clustered"] = fit.update(errors="cluster(id, type=HC0)").tidy()["std.error"]
    for name, value in ours.items():
        assert_allclose(value, case[name], rtol=1e-4, atol=1e-4, err_msg=name)


def test_classes_are_those_of_nnet():
    fit = gf.gam("`class` ~ x + z + g", DATA, "multinomial", weights="w")
    ours = {
        "estimates": fit.tidy()["estimate"],
        "errors": fit.tidy()["std.error"],
        "llf": fit.llf,
        "aic": fit.aic,
        "shares": fit.predict_proba(DATA.head(4)),
        "null": fit.null_deviance,
    }
    for name, value in ours.items():
        assert_allclose(value, R["classes"][name], atol=1e-4, err_msg=name)


def test_two_classes_are_the_binomial_model():
    formula = 'I(`class` == "q") ~ s(x, df="auto") + lo(z) + g'
    fits = [gf.gam(formula, DATA, family) for family in ("binomial", "multinomial")]
    first, second = (fit.predict(type="link", se_fit=True) for fit in fits)
    assert_allclose(second, first, atol=0.02 * first["se"].min())
    assert_allclose(*(fit.summary().terms["Pr(calibrated)"] for fit in fits), rtol=0.02)
    plain, classes = (fit.predict(interval="confidence") for fit in fits)
    assert_allclose(classes.xs(True, axis=1, level=1), plain, atol=0.005)


def test_a_constant_dispersion_is_the_plain_model():
    plain = gf.gam('y ~ s(x, df="auto") + s(z, 3) + g', DATA, weights="w")
    fit = plain.update(dispersion="~ 1")
    ours, theirs = fit.predict(se_fit=True), plain.predict(se_fit=True)
    assert_allclose(ours["fit"], theirs["fit"], atol=3e-3)
    # Its errors allow for the estimated scale, which the plain model leaves to the t distribution.
    assert_allclose(ours["se"], theirs["se"] * np.sqrt(1 + 4 / plain.df_resid), rtol=3e-3)
    assert fit.components["dispersion"].predict().iloc[0] == pytest.approx(plain.scale**0.5, 1e-3)


def test_random_effects_of_classes_have_the_dense_joint_covariance(monkeypatch):
    monkeypatch.setattr(scoring, "nudges", lambda *_: None)  # the variances are taken as known
    rng, groups = np.random.default_rng(0), np.arange(240) % 13
    utilities = rng.gumbel(size=(240, 3)) + rng.normal(size=(13, 3))[groups]
    data = DATA.assign(id=groups, choice=utilities.argmax(axis=1))
    fit = gf.gam("choice ~ x + g + (1 | id)", data, "multinomial")
    state, parts = fit._evidence, list(fit.components.values())
    columns = linalg.block_diag(*(each.design_matrix() for each in parts))
    information = state.joint.fit.surface.derivatives(state.joint.fit.etas).information
    weights = np.block([[np.diag(each) for each in row] for row in information])
    precisions = [[0] * 4 + [each.random_effects["sd"].item() ** -2] * 13 for each in parts]
    covariance = np.linalg.inv(columns.T @ weights @ columns + np.diag(np.ravel(precisions)))
    coefficients = np.concatenate([each.full_params for each in parts])

    def shares(values):
        etas = (columns @ values).reshape(2, -1)[:, :5]
        return special.softmax(np.vstack((np.zeros(5), etas)), axis=0).ravel()

    slopes = [shares(coefficients + e) - shares(coefficients - e) for e in 1e-6 * np.eye(34)]
    slopes = np.transpose(slopes) / 2e-6
    found = fit.predict(se_fit=True).head(5)
    assert_allclose(found["fit"].T.to_numpy().ravel(), shares(coefficients))
    errors = np.sqrt(np.vecdot(slopes @ covariance, slopes))
    assert_allclose(found["se"].T.to_numpy().ravel(), errors, rtol=2e-3)
