"""The scikit-learn estimators: the library's own checks, and use in its tools."""

import importlib
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import gamformula as gf
from gamformula.sklearn import GAMClassifier, GAMRegressor


@pytest.fixture
def wages():
    return gf.datasets.wages(400)


def cannot_apply(estimator):
    reason = "With 30 columns and 15 rows the classes separate, and no finite estimate exists."
    checks = {"check_sample_weight_equivalence_on_dense_data": reason}
    return checks if isinstance(estimator, GAMClassifier) else {}


# The checks use tiny tables, whose classes separate and whose columns outnumber the rows.
@pytest.mark.filterwarnings(
    "ignore::gamformula.SeparationWarning", "ignore::gamformula.RankWarning"
)
@parametrize_with_checks([GAMRegressor(), GAMClassifier()], expected_failed_checks=cannot_apply)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [GAMRegressor("."), GAMClassifier(".")], ids=repr)
def test_feature_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_the_regressor_is_gam(wages):
    weights, options = np.arange(400) % 3, {"family": "Gamma", "link": "log"}
    right, X = "s(age) + education + sector + offset(log(hours))", wages.drop(columns="wage")
    model = clone(GAMRegressor("~ " + right, **options)).fit(X, wages.wage, sample_weight=weights)
    fit = gf.gam(f"wage ~ {right}", wages, weights=weights, **options)
    np.testing.assert_allclose(model.predict(X)[weights > 0], fit.fittedvalues)
    assert model.feature_names_in_.tolist() == list(X)


def test_the_classifier_is_a_logistic_gam_whose_weights_are_repeats(wages):
    X, y = wages[["wage", "age"]], np.where(wages.insured, "yes", "no")
    model = GAMClassifier("s(age) + log(wage)").fit(X, y)
    fit = gf.gam("insured ~ s(age) + log(wage)", wages, "binomial")
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], fit.fittedvalues)
    assert (model.predict(X) == np.where(fit.fittedvalues > 0.5, "yes", "no")).all()
    counts = np.arange(400) % 3
    rows = np.arange(400).repeat(counts)
    weighted = clone(model).fit(X, y, sample_weight=counts).predict_proba(X)
    repeated = clone(model).fit(X.iloc[rows], y[rows]).predict_proba(X)
    np.testing.assert_allclose(weighted, repeated, rtol=1e-6)


def test_several_classes_are_each_fitted_against_the_rest(wages):
    X, y = wages[["wage", "age"]].to_numpy(), wages.education.astype(str)
    model = GAMClassifier("log(x0) + s(x1, 3)")
    expected = OneVsRestClassifier(model).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.fit(X, y).predict_proba(X), expected)
    assert len(model.gams_) == 5
    assert not hasattr(model, "gam_")


def test_searches_agree_with_tune(wages):
    X, y, folds = wages[["age", "sector"]], wages.wage, np.arange(400) % 4
    tuned = gf.tune("wage ~ s(age, d) + sector", wages, {"d": [1, 4]}, groups=folds)
    options = {"cv": PredefinedSplit(folds), "scoring": "neg_mean_squared_error"}
    grid = {"variables": [{"d": 1}, {"d": 4}]}
    search = GridSearchCV(GAMRegressor("s(age, d) + sector"), grid, **options).fit(X, y)
    np.testing.assert_allclose(-search.cv_results_["mean_test_score"], tuned.table["error"])
    scores = cross_val_score(GAMRegressor("age + sector"), X, y, **options)
    assert -scores.mean() == pytest.approx(tuned.table["error"][0])


@pytest.mark.parametrize(("output", "formula"), [("default", "s(x0)"), ("pandas", "s(age)")])
def test_pipelines_pass_arrays_tables_and_weights(wages, output, formula):
    X, weights = wages[["age"]].mask(wages.hours > 55), wages.hours
    pipeline = make_pipeline(SimpleImputer().set_output(transform=output), GAMRegressor(formula))
    pipeline.fit(X, wages.wage, gamregressor__sample_weight=weights)
    fit = gf.gam("wage ~ s(age)", wages.assign(age=X.fillna(X.mean())), weights=weights)
    np.testing.assert_allclose(pipeline.predict(X), fit.fittedvalues)


def test_the_default_formula_suits_each_column(wages):
    X = pd.DataFrame({"y": wages.age, "a b": wages.year % 3, "g": wages.sector, "same": 1})
    model = GAMRegressor().fit(X, wages.wage)
    assert model.formula_ == 's(y, df="auto") + `a b` + g'
    assert GAMRegressor().fit(X[:40], wages.wage[:40]).formula_ == "y + `a b` + g"
    for table in (pl.from_pandas(X), X.to_dict("list"), X.set_axis([0] * 400)):
        other = GAMRegressor().fit(table, wages.wage)
        np.testing.assert_allclose(other.predict(table), model.predict(X))


def test_new_rows_may_be_beyond_the_range_or_have_a_new_level(wages):
    model = GAMRegressor("age + sector").fit(wages[["age", "sector"]], wages.wage)
    new = pd.DataFrame({"age": 150, "sector": wages.sector})
    with pytest.warns(gf.DataWarning, match="sector"):
        (unseen,) = model.predict(new[:1].assign(sector="farming"))
    assert unseen == pytest.approx(model.predict(new).mean())


def test_missing_values_and_whole_formulas_are_refused(wages):
    X, holed = wages[["age"]], wages[["age"]].mask(wages.age > 70)
    with pytest.raises(gf.DataError, match="missing in age"):
        GAMRegressor().fit(holed, wages.wage)
    with pytest.raises(gf.DataError, match=r"missing values .* 'age'"):
        GAMRegressor().fit(X, wages.wage).predict(holed)
    with pytest.raises(gf.FormulaError, match="right-hand side alone"):
        GAMRegressor("wage ~ age").fit(X, wages.wage)


def test_the_package_imports_neither_scikit_learn_nor_tqdm():
    code = "import gamformula, sys; print(sorted({'sklearn', 'tqdm'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_a_missing_scikit_learn_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "gamformula.sklearn")
    with pytest.raises(ImportError, match=r'pip install "\.\[sklearn\]"'):
        importlib.import_module("gamformula.sklearn")


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_callers_variable_is_seen_through_pipelines_and_searches(n_jobs):
    data = gf.datasets.additive(200)
    X, y = data[["x1"]], data.y
    pipeline = make_pipeline(GAMRegressor("s(x1, df=k)"))
    for k in (3, 7):
        expected = cross_val_score(GAMRegressor(f"s(x1, df={k})"), X, y, cv=8)
        with joblib.parallel_config("threading"):
            scores = cross_val_score(pipeline, X, y, cv=8, n_jobs=n_jobs)
            search = GridSearchCV(pipeline, {}, cv=8, n_jobs=n_jobs).fit(X, y)
        assert scores == pytest.approx(expected)
        assert search.best_score_ == pytest.approx(expected.mean())
        assert pipeline.fit(X, y)[-1].gam_.edf.iloc[0] == pytest.approx(k, abs=0.01)


@pytest.mark.parametrize(
    ("family", "positive"),
    [("gaussian", False), ("poisson", True), ("Gamma", True), ("binomial", True), ("typo", False)],
)
def test_the_tags_say_when_the_target_cannot_be_negative(family, positive):
    assert get_tags(GAMRegressor(family=family)).target_tags.positive_only is positive
