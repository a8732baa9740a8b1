"""Every model has the same way in and the same way out."""

import inspect
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest

import gamformula as gf

# The call, its formula and options, and the method that evaluates the fit.
REGRESSIONS = {
    "gam": (gf.gam, "y ~ s({x}) + g", {}, "predict"),
    "loess": (gf.loess, "y ~ {x}", {}, "predict"),
    "spline": (gf.smooth_spline, "y ~ {x}", {"df": 5}, "predict"),
    "local": (gf.local_regression, "y ~ g | {x}", {"span": 0.7}, "predict"),
    "average": (gf.kernel_smooth, "y ~ {x}", {"span": 0.3}, "predict"),
}
MODELS = REGRESSIONS | {
    "multinomial": (
        gf.local_regression,
        "g ~ {x}",
        {"span": 0.9, "family": "multinomial"},
        "predict_proba",
    ),
    "kde": (gf.kde, "~ {x} + y", {}, "pdf"),
    "mixture": (gf.gaussian_mixture, "~ {x}", {"components": 2}, "pdf"),
    "kde_classifier": (gf.kde_classifier, "g ~ {x}", {}, "predict_proba"),
    "naive_bayes": (gf.naive_bayes, "g ~ {x} + y", {}, "predict_proba"),
    "mixture_classifier": (gf.mixture_classifier, "g ~ {x}", {"components": 1}, "predict_proba"),
}
TABLES = {"dict": dict, "polars": polars.DataFrame, "pyarrow": pyarrow.table}


def stretch(x):
    return 2 * x


@pytest.fixture
def columns():
    rng = np.random.default_rng(0)
    x, g = rng.random(120), rng.choice(["a", "b"], 120).tolist()
    y, w = np.sin(4 * x) + rng.normal(0, 0.3, 120), 1 + rng.random(120)
    x[3] = np.nan
    yield {"x": x, "y": y, "g": g, "w": w}
    plt.close("all")


def fit_model(name, data, x="x", **more):
    call, formula, options, _ = MODELS[name]
    return call(formula.format(x=x), data, weights="w", subset="w < 1.9", **options, **more)


def evaluate(name, fit, newdata=None):
    return pd.DataFrame(getattr(fit, MODELS[name][3])(newdata))


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("name", MODELS)
def test_other_tables_go_wherever_a_dataframe_does(name, table, columns):
    frame, other = pd.DataFrame(columns), TABLES[table](columns)
    expected, fit = fit_model(name, frame), fit_model(name, other)
    new = frame.query("0.2 < x < 0.8").reset_index(drop=True)
    assert str(fit.summary()) == str(expected.summary())
    found = evaluate(name, fit, TABLES[table](new.to_dict("list")))
    pd.testing.assert_frame_equal(found, evaluate(name, expected, new))


@pytest.mark.parametrize("table", TABLES)
def test_other_tables_serve_selection_and_coplots(table, columns):
    def results(data):
        return (
            gf.cross_validate("y ~ s(x)", data, folds=3).error,
            gf.tune("y ~ poly(x, d)", data, {"d": [1, 3]}, folds=3).best,
            gf.step(gf.gam("y ~ x + g", data)).fit.formula,
            [axes.get_xlim() for axes in gf.coplot("y ~ x | g", data).axes],
        )

    assert results(TABLES[table](columns)) == results(pd.DataFrame(columns))


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_with_functions_and_variables_pickles_before_and_after_use(name, columns):
    outside = {"functions": {"f": stretch}, "variables": {"shift": 3}}
    fit, new = fit_model(name, columns, "f(x + shift)", **outside), pd.DataFrame(columns)[4:9]
    fresh = pickle.dumps(fit)
    expected = evaluate(name, fit_model(name, columns, "I(2 * (x + 3))"), new)
    summary = str(fit.summary())
    fit.plot()
    for copy in map(pickle.loads, (fresh, pickle.dumps(fit))):
        pd.testing.assert_frame_equal(evaluate(name, copy, new), expected)
        assert str(copy.summary()) == summary


@pytest.mark.parametrize("name", MODELS)
def test_results_keep_the_index_and_the_summary_counts_the_rows(name, columns):
    data = pd.DataFrame(columns, range(500, 380, -1))
    fit, used = fit_model(name, data), data.query("w < 1.9").dropna()
    assert evaluate(name, fit).index.equals(used.index)
    assert f"Rows used: {len(used)}; dropped: " in str(fit.summary())
    new = evaluate(name, fit, data[2:6])
    assert new.index[new.isna().any(axis=1)].tolist() == [497]


@pytest.mark.parametrize("name", MODELS)
def test_public_methods_run_on_one_thread(name, columns):
    kind = type(fit_model(name, columns))
    members = [getattr(kind, each) for each in dir(kind) if not each.startswith("_")]
    calls = [getattr(each, "fget", None) or getattr(each, "func", each) for each in members]
    assert [each for each in calls if inspect.isfunction(each)]
    assert all(hasattr(each, "__wrapped__") for each in calls if inspect.isfunction(each))


@pytest.mark.parametrize("name", REGRESSIONS)
def test_least_squares_fits_agree_on_residuals_and_the_link(name, columns):
    fit, data = fit_model(name, columns), pd.DataFrame(columns)
    raw = (data.y - fit.fittedvalues).dropna()
    weighted = raw * np.sqrt(data.w[raw.index])
    kinds = {"response": raw, "working": raw, "pearson": weighted, "deviance": weighted}
    for kind, expected in kinds.items():
        np.testing.assert_allclose(fit.residuals(kind), expected, atol=1e-12)
    link, mean = (fit.predict(None, kind, interval="confidence") for kind in ("link", "response"))
    pd.testing.assert_frame_equal(link, mean)


@pytest.mark.parametrize("kind", ["response", "working", "pearson", "deviance"])
def test_a_local_likelihood_of_one_window_has_the_residuals_of_a_glm(kind, columns):
    formula = "I(y > 0.5) ~ x"
    local = gf.local_regression(formula, columns, "uniform", bandwidth=9, family="binomial")
    glm = gf.gam(formula, columns, "binomial")
    pd.testing.assert_series_equal(local.residuals(kind), glm.residuals(kind), atol=1e-6)
