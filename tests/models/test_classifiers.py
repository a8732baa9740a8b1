import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal

import gamformula as gf
from tests.naive_density import R, log_density

CLASSIFIERS = {
    "kde": gf.kde_classifier,
    "box": lambda *args, **options: gf.kde_classifier(*args, kernel="uniform", **options),
    "naive": gf.naive_bayes,
    "gaussian": lambda *args, **options: gf.naive_bayes(*args, "gaussian", **options),
    "mixture": lambda *args, **options: gf.mixture_classifier(*args, 1, **options),
}
every_classifier = pytest.mark.parametrize("classifier", CLASSIFIERS.values(), ids=CLASSIFIERS)
SEPALS = ["Sepal.Length", "Sepal.Width"]
FORMULA = "Species ~ Sepal.Length + Sepal.Width"


@pytest.fixture
def iris(load):
    return load("datasets/iris")


def test_gaussian_naive_bayes_equals_e1071(load, iris):
    found = gf.naive_bayes("Species ~ .", iris, "gaussian").predict_proba()
    np.testing.assert_allclose(found.iloc[np.array(R["rows"]) - 1], R["iris"], rtol=1e-8)
    for laplace, name in [(0, "cars"), (2, "cars_laplace")]:
        formula = "am ~ wt + factor(cyl) + factor(vs)"
        fit = gf.naive_bayes(formula, load("datasets/mtcars"), "gaussian", laplace=laplace)
        np.testing.assert_allclose(fit.predict_proba()[:8], R[name], rtol=1e-8)


def test_the_confusion_table_of_the_default_data(load):
    data = load("ISLR/Default")
    fit = gf.naive_bayes("default ~ balance + student", data, density="gaussian")
    assert fit.confusion().to_numpy().tolist() == [[9621, 244], [46, 89]]
    assert np.array_equal(
        fit.confusion(data[::3]), pd.crosstab(fit.predict()[::3], data.default[::3])
    )


def test_kde_classifier_is_bayes_rule(iris):
    priors = {"virginica": 0.5, "setosa": 0.2, "versicolor": 0.3}
    fit = gf.kde_classifier(FORMULA, iris, 0.4, priors=priors)
    widths = 0.4 * iris[SEPALS].std().to_numpy()
    logs = [
        np.log(priors[name]) + log_density(rows[SEPALS], iris[SEPALS], widths)
        for name, rows in iris.groupby("Species")
    ]
    np.testing.assert_allclose(fit.predict_proba(), softmax(logs, axis=0).T, rtol=1e-6)


def test_kernel_naive_bayes_multiplies_the_margins(iris):
    iris = iris[:120]
    logs = [
        np.log(len(rows)) + sum(gf.kde(f"~ {x}", rows).logpdf(iris) for x in SEPALS)
        for _, rows in iris.groupby("Species")
    ]
    np.testing.assert_allclose(
        gf.naive_bayes(FORMULA, iris).predict_proba(), softmax(logs, axis=0).T
    )


def test_one_component_per_class_is_quadratic_discriminant_analysis(iris):
    logs = [
        multivariate_normal(rows.mean(), rows.cov(ddof=0)).logpdf(iris[SEPALS])
        for _, rows in iris.groupby("Species")[SEPALS]
    ]
    found = gf.mixture_classifier(FORMULA, iris, 1).predict_proba()
    np.testing.assert_allclose(found, softmax(logs, axis=0).T, atol=1e-10)


@every_classifier
def test_far_and_missing_rows(iris, classifier):
    fit = classifier(FORMULA, iris)
    new = pd.DataFrame([[5, 3.5], [None, 3], [1e4, 3], [-1e99, 1e99]], list("aabc"), SEPALS)
    with pytest.warns(gf.ExtrapolationWarning):
        found, labels = fit.predict_proba(new), fit.predict(new)
    np.testing.assert_allclose(found.sum(axis=1, skipna=False), [1, np.nan, 1, 1])
    assert labels.index.equals(new.index)
    assert labels.isna().tolist() == [False, True, False, False]
    assert labels.iloc[0] == "setosa"
    assert fit.predict(new[:0]).empty


@every_classifier
def test_units_row_order_and_zero_weights_do_not_matter(iris, classifier):
    moved = iris.assign(**{"Sepal.Length": iris["Sepal.Length"] * 1e-9, "w": iris.index % 7 > 0})
    first = classifier(FORMULA, iris[moved.w])
    second = pickle.loads(pickle.dumps(classifier(FORMULA, moved[::-1], weights="w")))
    np.testing.assert_allclose(second.predict_proba()[::-1], first.predict_proba(), atol=1e-6)


@every_classifier
def test_summary_and_plot(iris, classifier):
    fit = classifier("Species ~ Sepal.Length", iris, priors=[0, 0.5, 0.5])
    assert "setosa" not in set(fit.predict())
    assert f"Misclassified: {(fit.predict() != iris.Species).sum()} " in str(fit.summary())
    assert [ax.get_ylabel() for ax in fit.plot().axes] == ["density", "probability"]
    plt.close("all")


def test_a_row_that_every_class_rules_out_is_judged_by_what_is_left():
    data = {"y": list("aaabb"), "g": list("uuuvv"), "h": list("ssstt")}
    found = gf.naive_bayes("y ~ g + h", data).predict_proba({"g": ["u", "u"], "h": ["s", "t"]})
    np.testing.assert_allclose(found, [[1, 0], [0.6, 0.4]])


@pytest.mark.parametrize("labels", [[False, True], [3, 10], ["no", "yes"]])
def test_predictions_are_the_callers_own_values(labels):
    data = pd.DataFrame({"x": [1, 2, 8, 9], "y": np.repeat(labels, 2)})
    fit = gf.naive_bayes("y ~ x", data, "gaussian", priors=dict.fromkeys(labels, 0.5))
    pd.testing.assert_series_equal(fit.predict(), data["y"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": [0.5, 0.6]}, "sum to 1"),
        ({"priors": {"a": 1}}, "lacks 'b'"),
        ({"density": "normal"}, "'kernel', 'gaussian'"),
        ({"density": "gaussian", "bandwidth": 1}, "apply only"),
        ({"laplace": -1}, "laplace must be"),
        ({"subset": "x < 3"}, "y has 1 in the rows used"),
        ({"subset": "x < 9"}, "x is 8 in every row in class 'b'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        gf.naive_bayes("y ~ x", {"x": [1, 2, 8, 9], "y": list("aabb")}, **options)


def test_the_default_bandwidth_puts_no_spikes_on_heavy_ties():
    data = {"x": np.arange(3000) % 5, "y": np.arange(3000) % 2}
    fits = [gf.kde_classifier("y ~ x", data, rule) for rule in (None, "normal")]
    assert fits[0].summary().tables["Classes"].equals(fits[1].summary().tables["Classes"])


def striped(outlier):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.uniform(0, 10, 300), "z": rng.normal(size=300)})
    data["b"] = rng.random(300) < 1 / (1 + np.exp(-3 * np.sin(data.x)))
    return data, data.assign(x=data.x.mask(data.index == 7, outlier))


@pytest.mark.parametrize("bandwidth", [None, 0.3])
def test_a_far_outlier_leaves_the_kernel_classifier_as_it_was(bandwidth):
    clean, spoiled = (gf.kde_classifier("b ~ x + z", each, bandwidth) for each in striped(999))
    assert (clean.predict() == spoiled.predict()).mean() > 0.9


@pytest.mark.parametrize("outlier", [999, 99999])
def test_a_far_outlier_gets_a_component_of_its_own_and_a_warning(outlier):
    clean, spoiled = striped(outlier)
    with pytest.warns(gf.DataWarning, match="lone outlier"):
        mixture = gf.gaussian_mixture("~ x", spoiled)
    assert mixture.means["x"][list(mixture.collapsed)].tolist() == pytest.approx([outlier])
    with pytest.warns(gf.DataWarning, match="lone outlier"):
        fit = gf.mixture_classifier("b ~ x + z", spoiled)
    assert (fit.predict() == gf.mixture_classifier("b ~ x + z", clean).predict()).mean() > 0.9


@pytest.mark.parametrize("model", [gf.naive_bayes, gf.kde_classifier, gf.mixture_classifier])
def test_a_continuous_response_is_named_as_the_fault(model):
    data = striped(0)[0]
    with pytest.raises(gf.DataError, match="The response z has 300 distinct numbers"):
        model("z ~ x", data)
    assert len(gf.naive_bayes("cut(z, 3) ~ x", data).classes) == 3
