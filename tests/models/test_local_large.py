"""On large data, binned, condensed and interpolated fits stay within 1e-4 of the curve's range."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gamformula as gf
from tests import naive_local as naive

ROWS = 5_000
DESIGNS = {
    "uniform": lambda rng: rng.random(ROWS),
    "skewed": lambda rng: rng.lognormal(-1, 1.2, ROWS),
    "tied": lambda rng: rng.integers(0, 80, ROWS) / 64,  # exact, or the naive edge would round
}
# The tail of the skewed design has isolated rows, whose windows are singular.
pytestmark = pytest.mark.filterwarnings("ignore::gamformula.RankWarning")


def simulate(design):
    rng = np.random.default_rng(4)
    x = DESIGNS[design](rng)
    return rng, x, np.sin(6 * x / (1 + x)), np.argsort(x)[np.linspace(0, ROWS - 30, 40).astype(int)]


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("kernel", naive.PROFILES)
@pytest.mark.parametrize(
    "options",
    [{"bandwidth": 0.3, "degree": 0}, {"bandwidth": 0.2}, {"neighbors": 1500, "degree": 2}],
    ids=["constant", "linear", "neighbors"],
)
def test_least_squares(design, kernel, options):
    rng, x, curve, rows = simulate(design)
    y, w = curve + rng.normal(0, 0.3, ROWS), rng.uniform(0.5, 2, ROWS)
    fit = gf.local_regression("y ~ x", {"x": x, "y": y}, kernel, weights=w, **options)
    matrix = naive.smoother_matrix(x, x[rows], w, kernel=kernel, **options)
    exact, found = matrix @ y, fit.predict(se_fit=True).iloc[rows]
    assert_allclose(found["fit"], exact, rtol=0, atol=1e-4 * np.ptp(exact))
    assert_allclose(found["se"] ** 2, fit.scale * matrix**2 @ (1 / w), rtol=1e-3)
    assert_allclose(fit.hatvalues.iloc[rows], matrix[:, rows].diagonal(), rtol=1e-3)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("classes", [2, 3])
def test_local_likelihood(design, classes):
    rng, x, curve, rows = simulate(design)
    y = (rng.gumbel(size=(ROWS, classes)) + np.outer(curve, range(classes))).argmax(axis=1)
    family = "binomial" if classes == 2 else "multinomial"
    fit = gf.local_regression("y ~ x", {"x": x, "y": y}, neighbors=1500, family=family)
    windows = (naive.window(x, x[row], neighbors=1500) for row in rows[::3])
    odds = np.exp([[0, *naive.multinomial(*each, np.eye(classes)[y])[0][::2]] for each in windows])
    exact = odds[:, -1] / odds.sum(axis=1)
    found = fit.fittedvalues.to_numpy().reshape(ROWS, -1)[rows[::3], -1]
    assert_allclose(found, exact, rtol=0, atol=1e-4 * np.ptp(exact))


def test_classes_that_hardly_overlap():
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=3000)
    data = {"x": rng.normal(size=3000) + np.array([0, 0, 4, 1])[y], "y": y}
    fit = gf.local_regression("y ~ x", data, span=0.6, family="multinomial")
    rows = np.argsort(data["x"])[100:2600:250]
    windows = (naive.window(data["x"], data["x"][row], neighbors=1800) for row in rows)
    logits = np.array([naive.multinomial(*each, np.eye(4)[y])[0][::2] for each in windows])
    odds = np.exp(np.column_stack([np.zeros(len(rows)), logits]))
    assert_allclose(
        fit.fittedvalues.iloc[rows], odds / odds.sum(axis=1)[:, None], rtol=0, atol=1e-4
    )
    levels = fit.coefficients().iloc[rows, ::2]
    assert_allclose(levels, logits, rtol=0, atol=1e-4 * np.ptp(logits))


def test_a_steep_logistic_curve_is_condensed_more_finely():
    rng, x, _, _ = simulate("uniform")
    y = (rng.logistic(size=ROWS) < 150 * (x - 0.5)).astype(int)
    fit = gf.local_regression("y ~ x", {"x": x, "y": y}, "gaussian", bandwidth=1, family="binomial")
    exact, _ = naive.multinomial(*naive.window(x, 0.5, "gaussian", bandwidth=1), np.eye(2)[y])
    assert_allclose(fit.coefficients({"x": 0.5}).iloc[0], exact, rtol=1e-5, atol=1e-5)


def test_varying_coefficients():
    rng, z, curve, rows = simulate("skewed")
    x = rng.normal(size=ROWS)
    y = curve * x + rng.normal(0, 0.3, ROWS)
    found = gf.local_regression("y ~ x | z", {"x": x, "y": y, "z": z}, span=0.2).coefficients()
    windows = (naive.window(z, z[row], neighbors=1000) for row in rows)
    exact = [naive.operator(k, np.hstack([u, u * x[:, None]]))[2] @ y for k, u in windows]
    assert_allclose(found["x"].iloc[rows], exact, rtol=0, atol=1e-4 * np.ptp(exact))


def test_a_fine_feature_is_not_missed_by_the_search():
    rng, x, _, _ = simulate("uniform")
    fit = gf.local_regression("y ~ x", {"x": x, "y": np.sin(200 * x) + rng.normal(0, 0.5, ROWS)})
    assert np.std(fit.fittedvalues - np.sin(200 * x)) < 0.15


def test_a_few_events_near_the_edge_of_a_window_are_not_smoothed_over():
    rng = np.random.default_rng(236)  # which makes the last two terms of one piece vanish
    x, y = rng.beta(0.3, 0.3, 3_000), rng.poisson(0.06, 3_000)
    options = {"kernel": "epanechnikov", "bandwidth": 0.3, "degree": 0}
    fit = gf.local_regression("y ~ x", {"x": x, "y": y}, family="poisson", **options)
    weights = naive.PROFILES["epanechnikov"](np.abs(x - x[::10, None]) / 0.3)
    exact = weights @ y / weights.sum(axis=1)
    assert_allclose(fit.fittedvalues[::10], exact, rtol=0, atol=1e-4 * np.ptp(exact))


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_a_fit_in_a_long_tail_sees_the_detail_of_the_bulk(degree):
    x = np.random.default_rng(1).standard_t(2, 30_000)
    y, tails = 1.0 * (x > 0.3), np.sort(x)[np.r_[:10, -10:0]]
    options = {"kernel": "gaussian", "neighbors": 1500, "degree": degree}
    fit = gf.local_regression("y ~ x", {"x": x, "y": y}, **options)
    exact = naive.smoother_matrix(x, tails, **options) @ y
    assert_allclose(fit.predict({"x": tails}), exact, rtol=0, atol=1e-4)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + z"])
def test_a_far_target_does_not_loosen_the_rest(formula):
    rng, x, curve, _ = simulate("uniform")
    table = {"x": x, "z": rng.random(ROWS), "y": curve}
    fit = gf.local_regression(formula, table, "gaussian", bandwidth=1e40)
    with pytest.warns(gf.ExtrapolationWarning):
        found = fit.predict({name: np.append(table[name], 1e20) for name in "xz"})
    assert_allclose(found[:-1], fit.fittedvalues, rtol=0, atol=1e-4 * np.ptp(fit.fittedvalues))


def surface(design, predictors=2):
    rng = np.random.default_rng(6)
    x = np.column_stack([DESIGNS[design](rng) for _ in range(predictors)])
    table = dict(zip("abc", x.T, strict=False))
    return rng, x, np.sin(6 * x[:, 0] / (1 + x[:, 1])), table, "y ~ " + " + ".join(table)


@pytest.mark.parametrize(
    ("design", "predictors", "order", "options"),
    [
        ("uniform", 2, 2, {"bandwidth": 0.6}),
        ("uniform", 2, 2, {"neighbors": 4000, "degree": 2}),
        ("uniform", 2, 1, {"bandwidth": 0.1, "kernel": "epanechnikov"}),
        ("uniform", 3, np.inf, {"neighbors": 60, "kernel": "uniform"}),
        ("skewed", 2, 2, {"bandwidth": 0.5, "kernel": "gaussian", "degree": 0}),
        ("skewed", 2, 2, {"neighbors": 200, "degree": 3}),
        ("tied", 2, 2, {"neighbors": 500}),
    ],
)
def test_several_predictors(design, predictors, order, options):
    rng, x, curve, table, formula = surface(design, predictors)
    y, w, rows = curve + rng.normal(0, 0.3, ROWS), rng.uniform(0.5, 2, ROWS), np.arange(40)
    norm = {1: "manhattan", 2: "euclidean", np.inf: "maximum"}[order]
    fit = gf.local_regression(
        formula, {**table, "y": y}, weights=w, norm=norm, normalize=False, **options
    )
    distance = partial(np.linalg.norm, ord=order, axis=1)
    matrix = naive.smoother_matrix(x, x[rows], w, distance=distance, **options)
    exact, found = matrix @ y, fit.predict(se_fit=True).iloc[rows]
    assert_allclose(found["fit"], exact, rtol=0, atol=1e-4 * np.ptp(exact))
    assert_allclose(found["se"] ** 2, fit.scale * matrix**2 @ (1 / w), rtol=1e-3)
    assert_allclose(fit.hatvalues.iloc[rows], matrix[:, rows].diagonal(), rtol=1e-3)


def test_a_window_far_from_a_surface_keeps_its_thin_slice_of_rows():
    _, x, curve, table, formula = surface("uniform")
    options, far = {"neighbors": 2000, "degree": 0}, np.array([[1e5, 0.3], [0.2, -1e6]])
    fit = gf.local_regression(formula, {**table, "y": curve}, normalize=False, **options)
    exact = (
        naive.smoother_matrix(x, far, distance=partial(np.linalg.norm, axis=1), **options) @ curve
    )
    with pytest.warns(gf.ExtrapolationWarning):
        assert_allclose(fit.predict({"a": far[:, 0], "b": far[:, 1]}), exact, atol=1e-3)


def test_a_logistic_surface():
    rng, x, curve, table, formula = surface("uniform")
    y, options = (rng.logistic(size=ROWS) < curve).astype(int), {"family": "binomial"}
    fit = gf.local_regression(formula, {**table, "y": y}, bandwidth=0.7, normalize=False, **options)
    distance = partial(np.linalg.norm, axis=1)
    windows = (naive.window(x, point, bandwidth=0.7, distance=distance) for point in x[:15])
    exact = 1 / (1 + np.exp([-naive.multinomial(*each, np.eye(2)[y])[0][0] for each in windows]))
    assert_allclose(fit.fittedvalues[:15], exact, rtol=0, atol=1e-4 * np.ptp(exact))


def test_too_many_pairs_are_refused_but_a_few_points_are_not():
    x, z = np.random.default_rng(5).random((2, 100_000))
    fit = gf.local_regression("y ~ x + z", {"x": x, "z": z, "y": x - z}, "uniform", span=0.8)
    assert fit.predict({"x": 0.7, "z": 0.2}).item() == pytest.approx(0.5)
    with pytest.raises(gf.DataError, match="limit"):
        fit.predict()
