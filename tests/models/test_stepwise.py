"""step() against R's step.Gam, and against fitting each of its models with gam()."""

import json
from pathlib import Path

import numpy as np
import pytest

import gamformula as gf

R = json.loads((Path(__file__).parents[1] / "reference" / "selection.json").read_text())


@pytest.fixture
def wages():
    return gf.datasets.wages(500)


@pytest.mark.parametrize("case", R["searches"], ids=lambda case: case["formula"])
def test_the_path_is_that_of_r(load, case):
    data = load(case["data"].replace("gam/", "rpart/")).dropna()
    fit = gf.gam(case["formula"], data, case["family"])
    result, path = gf.step(fit, case["scope"], direction=case["direction"]), case["path"]
    assert list(result.table) == list(path)
    assert result.table[["From", "To"]].to_dict("list") == {k: path[k] for k in ("From", "To")}
    # R finds the df of a spline to about three decimals.
    np.testing.assert_allclose(result.table["Resid. Df"], path["Resid. Df"], atol=2e-3)
    for column in ("Resid. Dev", "AIC"):
        np.testing.assert_allclose(result.table[column], path[column], rtol=1e-4)


@pytest.mark.parametrize(
    ("formula", "family", "criterion"),
    [
        ("wage ~ age + lo(hours) + education + offset(year / 100)", "gaussian", "aic"),
        ("wage ~ 0 + sector + education + ns(age, 3)", "gaussian", "bic"),
        ("wage ~ s(age, df='auto') + hours * sector + re(year)", "gaussian", "aic"),
        ("insured ~ s(age, 3) + log(wage) + sector", "binomial", "bic"),
        ("wage ~ age + s(I(hours - 1), 3)", "Gamma", "aic"),
    ],
)
def test_every_trial_has_the_criterion_of_its_own_fit(wages, formula, family, criterion):
    options = {"weights": 1 + np.arange(500) % 3, "subset": "age > 22"}
    result = gf.step(gf.gam(formula, wages, family, **options), criterion=criterion)
    values = result.trials[criterion.upper()]
    fits = [gf.gam(each, wages, family, **options) for each in result.trials["formula"]]
    np.testing.assert_allclose(values, [getattr(fit, criterion) for fit in fits], rtol=1e-9)
    assert result.trials["formula"].is_unique
    assert getattr(result.fit, criterion) == pytest.approx(values.min())


def test_all_models_use_the_rows_that_have_every_variable(load):
    air = load("datasets/airquality")
    scope = ["Wind", "Temp", "Solar.R"]
    with pytest.warns(gf.DataWarning, match="missing in 5 rows"):
        result = gf.step(gf.gam("Ozone ~ Wind", air), scope)
    assert result.table.equals(gf.step(gf.gam("Ozone ~ Wind", air.dropna()), scope).table)
    with pytest.raises(gf.DataError, match=r"Solar\.R"):
        gf.step(gf.gam("Ozone ~ Wind", air.dropna(subset="Ozone"), missing="raise"), scope)


def test_dropping_a_variable_does_not_bring_its_rows_back(wages):
    wages["noise"] = np.where(np.arange(500) < 40, np.nan, np.arange(500) % 2)
    result = gf.step(gf.gam("wage ~ education + noise", wages), criterion="bic")
    assert (result.fit.formula, result.fit.nobs) == ("wage ~ education", 460)


def test_the_default_scope_keeps_the_margins_of_an_interaction(wages):
    tried = gf.step(gf.gam("wage ~ age * sector + year", wages)).trials["formula"]
    crossed = tried[tried.str.contains(":")]
    assert crossed.str.contains(r"~ age \+ sector").all()
    assert tried.str.contains(r"s\(age, 4\)").any()
    assert not tried.str.contains(r"s\(year, 8\)").any()


def test_a_scope_may_be_spelled_in_several_ways(wages):
    df = 4  # noqa: F841 (a formula reads it)
    fit = gf.gam("wage ~ s(hours) + age", wages)
    scopes = [
        {"a": "~ age + 1 + s(age, 4)", "h": "~ hours + s(hours, df=4)"},
        [[1, "age", "s(age, df)"], ["hours", "s(hours, 4)"]],
    ]
    first, second = (gf.step(fit, scope).trials["AIC"] for scope in scopes)
    assert first.equals(second)
    assert len(gf.step(fit, "education", steps=0).table) == 1


def test_a_model_that_cannot_be_fitted_is_reported(wages):
    result = gf.step(gf.gam("wage ~ year", wages), [["year", "s(year, 12)"], "age"])
    assert "s(age, 4)" in result.fit.terms
    assert "Not fitted: wage ~ s(year, 12). " in str(result)


def test_a_model_without_an_intercept_keeps_its_last_term(wages):
    result = gf.step(gf.gam("wage ~ 0 + sector", wages))
    assert "nothing is left to fit" in result.trials["reason"][1]


def test_warnings_of_trials_are_given_once(wages):
    fit = gf.gam("wage ~ age", wages)
    with pytest.warns(gf.RankWarning, match="In 2 of 4 models tried") as caught:
        result = gf.step(fit, ["~ 1 + I(2 * age)", "education"])
    assert len(caught) == 1
    assert result.fit.formula == "wage ~ age + education"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scope": ["~ year + s(year)"]}, "exactly one of 'year', 's.year.', but has none"),
        ({"scope": ["~ 1 + age + s(age, 4)"]}, r"not the fit's own s\(age, 5\)"),
        ({"scope": ["year", "~ 1 + year"]}, "more than one entry"),
        ({"scope": ["yaer"]}, "Did you mean 'year'"),
        ({"scope": ["~ 1 + offset(year)"]}, "only terms"),
        ({"scope": [3]}, "Each entry of scope"),
        ({"direction": "up"}, "direction must be one of"),
        ({"criterion": "cp"}, "criterion must be one of"),
        ({"steps": -1}, "steps must be"),
    ],
)
def test_bad_requests_are_refused(wages, options, message):
    with pytest.raises(ValueError, match=message):
        gf.step(gf.gam("wage ~ s(age, 5)", wages), **options)


def test_a_quasi_family_has_no_criterion(wages):
    with pytest.raises(gf.DataError, match="no likelihood"):
        gf.step(gf.gam("wage ~ age", wages, "quasipoisson"))
