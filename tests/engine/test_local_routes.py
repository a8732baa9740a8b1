"""Each quick route takes the plain windows, and agrees there with fits from the windows' rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import gamformula as gf
from gamformula.engine.local.newton import WindowFits
from gamformula.engine.local.quick.routes import LineRoutes, SpaceRoutes
from gamformula.numerics.local.quick.radii import rough_radii
from gamformula.numerics.local.space import Distance, ScatteredRows
from tests.naive_local import multinomial, smoother_matrix, window

pytestmark = pytest.mark.filterwarnings("ignore::gamformula.RankWarning")
MODELS = {
    "constant": ("y ~ {}", {"degree": 0}),
    "quadratic": ("y ~ {}", {"degree": 2}),
    "varying": ("y ~ u + offset(v) | {}", {}),
    "logistic": ("event ~ {}", {"family": "binomial"}),
    "probit": ("event ~ {}", {"family": "binomial", "link": "probit"}),
    "rates": ("count ~ {} + offset(v)", {"family": "poisson"}),
    "classes": ("grade ~ {}", {"family": "multinomial"}),
}


def problem(model, predictors, rows, kernel="tricube", **options):
    rng = np.random.default_rng(2)
    x, z, u, v, w = rng.random((5, rows))
    curve = np.sin(4 * x) * z
    table = {"x": 1e6 + 50 * x, "z": z, "u": u, "v": v}
    table["y"] = 1e4 + curve * u + rng.normal(size=rows)
    table["event"] = rng.logistic(size=rows) < curve
    table["count"] = rng.poisson(np.exp(curve + v))
    table["grade"] = (rng.gumbel(size=(rows, 3)) + np.outer(curve, range(3))).argmax(axis=1)
    formula, settings = MODELS[model]
    formula = formula.format(predictors)
    return gf.local_regression(
        formula, table, kernel, weights=w + 0.5, **settings, **options
    )._local


def assert_agree(found, exact, tolerance, matrix_tolerance):
    """Compare the values by their range, and the matrices by their diagonals."""
    done = ~np.isnan(found.values[:, 0])
    assert done.mean() > 0.5
    errors = np.abs(found.values - exact.values)[done]
    assert (errors <= tolerance * np.ptp(exact.values, axis=0)).all()
    diagonals = (np.einsum("mkii->mki", each.matrices[done]) for each in (found, exact))
    assert_allclose(*diagonals, rtol=matrix_tolerance)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("kernel", "width"),
    [
        ("tricube", {"span": 0.4}),
        ("epanechnikov", {"bandwidth": 12}),
        ("uniform", {"span": 0.3}),
        ("gaussian", {"bandwidth": 4}),
    ],
)
def test_running_sums(model, kernel, width):
    local = problem(model, "x", 600, kernel, **width)
    rows, terms = local.smoother._sorted, 1 + local.smoother.model.degree
    routes = LineRoutes(local.smoother.model, local.width, terms, 2, 0.0, rows)
    targets = rows.x[None], rows.radii(rows.x, local.width)
    assert_agree(routes._by_series(*targets), routes._by_window(*targets), 1e-7, 1e-5)


def compare_in_plane(local, matrices):
    rows, some = local.smoother._scattered, np.arange(60)
    routes = SpaceRoutes(local.smoother.model, local.width, 1, matrices, 1.0, rows)
    radii = rows.radii(rows.points, local.width)
    found = routes._by_lattice(rows.points, radii).take(some)
    exact = routes._by_window(rows.points[:, some], radii[some])
    assert_agree(found, exact, 1e-4, 1e-3)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("constant", {"span": 0.7}),
        ("quadratic", {"kernel": "gaussian", "span": 0.3}),
        ("varying", {"bandwidth": 2}),
        ("constant", {"bandwidth": 0.7, "metric": [[4e-4, 0.01], [0.01, 1]]}),
        ("constant", {"bandwidth": 0.4, "metric": [0, 1]}),
        ("rates", {"bandwidth": 2.5}),
    ],
)
def test_a_lattice(model, options):
    compare_in_plane(problem(model, "x + z", 8_000, **options), 2)


def test_a_lattice_of_exact_fits_serves_what_cannot_be_binned():
    rng = np.random.default_rng(3)
    table = dict(zip("xzv", rng.random((3, 2_500)), strict=True))
    table["y"] = rng.logistic(size=2_500) < table["x"] + table["v"]
    options = {"family": "binomial", "bandwidth": 2, "degree": 0}
    fit = gf.local_regression("y ~ x + z + offset(v)", table, "gaussian", **options)
    compare_in_plane(fit._local, 0)


SHAPES = {
    "skewed": np.exp,
    "tied": np.round,
    "vast": lambda x: 1e90 * x,
    "tiny": lambda x: 1e-90 * x,
    "long tails": lambda x: 1 / x,
    "clustered": lambda x: x + 50 * np.sign(x[::-1]),
    "outlier": lambda x: np.c_[x[:, 1:], [1e25, 0]],
    "a line": lambda x: x * [[1], [0]],
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("neighbors", [400, 2_000, 3_000])
@pytest.mark.parametrize("count", [1, 130, 3_000])
def test_rough_bandwidths_have_six_digits(shape, neighbors, count):
    points = shape(np.random.default_rng(4).normal(size=(2, 3_000)))
    rows = ScatteredRows(points, points, Distance(np.eye(2), "euclidean"))
    rough = rough_radii(rows.places[:count], rows.places, neighbors - 1)
    exact = np.sort(cdist(rows.places[:count], rows.places))[:, neighbors - 1]
    done = ~np.isnan(rough)
    assert done.mean() > 0.5
    assert_allclose(rough[done], exact[done], rtol=1e-6)


def test_bandwidths_whose_guess_fails_are_found_exactly(monkeypatch):
    local = problem("constant", "x + z", 3_000, span=0.3)
    rows = local.smoother._scattered
    monkeypatch.setattr("gamformula.numerics.local.quick.radii._JITTER", 0.0)
    monkeypatch.setattr("gamformula.numerics.local.quick.radii._BEND", 0.1)
    assert 0.1 < np.isnan(rough_radii(rows.places, rows.places, 899)).mean() < 1
    routes = SpaceRoutes(local.smoother.model, local.width, 1, 0, 1.0, rows)
    exact = rows.radii(rows.points, local.width)
    assert_allclose(routes._rough_radii(rows.points), exact, rtol=1e-6)


def test_running_sums_leave_awkward_windows_to_their_rules():
    rng = np.random.default_rng(5)
    x = np.r_[rng.random(800), 3, 3, 5]
    y = np.r_[(rng.random(800) < 0.5) & (x[:800] > 0.5), 0, 1, 1]
    with pytest.warns(gf.RankWarning, match="3 of 803"):
        fit = gf.local_regression("y ~ x", {"x": x, "y": y}, bandwidth=0.2, family="binomial")
    assert_allclose(fit.fittedvalues[x < 0.29], 0, atol=1e-12)
    assert_allclose(fit.fittedvalues[800:], [0.5, 0.5, 1])


@pytest.mark.parametrize("kernel", ["tricube", "epanechnikov"])
def test_running_sums_end_where_the_windows_do(kernel):
    local = problem("quadratic", "x", 600, kernel, span=0.8)
    rows = local.smoother._sorted
    routes = LineRoutes(local.smoother.model, local.width, 1, 2, 0.0, rows)
    targets = rows.x[None], rows.radii(rows.x, local.width)
    found, exact = (route(*targets).matrices for route in (routes._by_series, routes._by_window))
    assert np.median(np.abs(found / exact - 1)) < 1e-11


@pytest.mark.parametrize("rows", [1_000, 3_000])
@pytest.mark.parametrize("kernel", ["tricube", "uniform"])
def test_a_vast_response_spoils_only_its_own_windows(rows, kernel):
    rng = np.random.default_rng(6)
    x, y = np.sort(rng.random(rows)), rng.normal(size=rows)
    y[0] = 1e12
    fit = gf.local_regression("y ~ x", {"x": x, "y": y}, kernel, neighbors=101)
    some = np.arange(150, rows, 47)
    expected = smoother_matrix(x, x[some], kernel=kernel, neighbors=101)[:, 1:] @ y[1:]
    assert_allclose(fit.fittedvalues[some], expected, atol=1e-8)


@pytest.mark.parametrize("rare", ["a", "c"])
def test_a_class_that_is_nearly_absent_has_its_own_estimates(rare):
    rng = np.random.default_rng(7)
    x, codes = rng.random(300), rng.integers(3, size=300)
    names = np.array([*(name for name in "abc" if name != rare), rare])
    weights = np.where(codes == 2, 1e-13 * np.exp(3 * x), 1.0)
    table, options = {"x": x, "g": names[codes]}, {"bandwidth": 0.7}
    fit = gf.local_regression("g ~ x", table, family="multinomial", weights=weights, **options)
    kernel, design = window(x, 0.4, **options)
    # Newton's steps lower a vanishing share by a factor of e each, so they are given a start.
    indicators = np.eye(3)[codes]
    start = np.array([0, 0, np.log(1e-12), 0])
    beta, covariance = multinomial(kernel, design, indicators, weights, start)
    # The slopes of a, b and c against the naive fit's first class, and then against a.
    against = np.array([[0, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]])[names.argsort()]
    change = against[1:] - against[0]
    found = fit.coefficients({"x": [0.4]}, se_fit=True)
    assert_allclose(found["fit"].iloc[0, 1::2], change @ beta, rtol=1e-7)
    variances = np.diag(change @ covariance @ change.T)
    assert_allclose(found["se"].iloc[0, 1::2] ** 2, variances, rtol=1e-5)


@pytest.mark.parametrize("model", ["logistic", "probit", "rates", "classes"])
def test_a_start_from_another_block_changes_nothing(model):
    local = problem(model, "x + z", 900, span=0.4)
    model, rows = local.smoother.model, local.smoother._scattered
    blocks = rows.windows(rows.points, rows.radii(rows.points, local.width), local.width, 12)
    first, second = next(blocks), next(blocks)
    before = WindowFits(model, first)
    warm, cold = WindowFits(model, second, before), WindowFits(model, second)
    assert warm._start(before).any()
    assert_agree(warm.estimates(3, 2), cold.estimates(3, 2), 1e-6, 1e-5)


def test_a_plane_that_is_not_interpolated_is_exact():
    local = problem("classes", "x + z", 2_100, "epanechnikov", span=0.3)
    smoother = local.smoother
    for row in range(0, 2_100, 15):
        kernel, design = window(
            smoother.points.T,
            smoother.points[:, row],
            "epanechnikov",
            neighbors=630,
            distance=lambda offsets: np.linalg.norm(offsets @ smoother.distance.root.T, axis=1),
        )
        beta = multinomial(kernel, design, smoother.y.T, smoother.weights)[0]
        eta = local.fitted.values[row]
        assert_allclose(eta[1:] - eta[0], beta[::3], atol=2e-8)


def test_a_vastly_far_target_does_not_loosen_other_far_ones():
    x, z, y = np.random.default_rng(8).random((3, 2_600))
    fit = gf.local_regression("y ~ x + z", {"x": x, "z": z, "y": y}, bandwidth=1e150)
    far = np.r_[np.linspace(10, 20, 300), -1e20]
    with pytest.warns(gf.GAMWarning):
        found = fit.predict({"x": far, "z": far[::-1]})
    plane = np.linalg.lstsq(np.c_[np.ones(2_600), x, z], y)[0]
    assert_allclose(found, plane[0] + plane[1] * far + plane[2] * far[::-1], rtol=1e-4)
