import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import gamformula as gf
from tests.naive_density import LOG_PROFILES, R, log_density

SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "skewed": lambda rng, size: rng.lognormal(0, 3, size),
    "zeros": lambda rng, size: rng.exponential(size=size) * (rng.random(size) > 0.8),
}


def simulated(shape, n, d, seed=0):
    return pd.DataFrame(
        SHAPES[shape](np.random.default_rng(seed), (n, d)), columns=list("xyzw"[:d])
    )


@pytest.mark.parametrize("sample", R["bandwidths"])
def test_bandwidths_equal_those_of_r(load, sample):
    name, column = sample.split(":")
    expected = R["bandwidths"][sample]
    assert gf.kde(f"~ {column}", load(name), "normal").bandwidth == pytest.approx(
        expected["normal"]
    )
    # R's million bins leave it an error of a few in a million.
    assert gf.kde(f"~ {column}", load(name)).bandwidth == pytest.approx(expected["sj"], rel=1e-5)


@pytest.mark.parametrize("d", [1, 2, 3, 4])
def test_densities_equal_those_of_ks(load, d):
    iris = load("datasets/iris").iloc[:, :d]
    found = gf.kde("~ .", iris, R["widths"][:d]).pdf(iris.iloc[np.array(R["rows"]) - 1] + 0.05)
    np.testing.assert_allclose(found, R["densities"][d - 1], rtol=1e-9)


@pytest.mark.parametrize("kernel", LOG_PROFILES)
@pytest.mark.parametrize(("n", "d"), [(40, 1), (700, 1), (400, 2), (300, 4)])
def test_small_data_equals_the_definition(kernel, n, d):
    data, new = simulated("normal", n, d), 1.5 * simulated("normal", n, d, seed=1)
    weights = np.random.default_rng(0).random(n)
    fit = gf.kde("~ .", data, [0.5 * d] * d, kernel, weights=weights)
    expected = log_density(data, new[:60], 0.5 * d, kernel, weights)
    np.testing.assert_allclose(fit.pdf(new)[:60], np.exp(expected), rtol=1e-6)
    np.testing.assert_allclose(fit.logpdf(new)[:60], expected, atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("kernel", "d"), [*((k, 1) for k in LOG_PROFILES), ("gaussian", 2), ("gaussian", 3)]
)
def test_large_data_holds_its_accuracy(shape, kernel, d):
    data = simulated(shape, 20_000 if d < 3 else 6000, d)
    width = [0.02, 0.1, 0.7][d - 1]
    new = (
        data
        + width * simulated("normal", len(data), d, seed=1) * np.linspace(0, 1, len(data))[:, None]
    )
    some = slice(None, None, len(data) // 60)
    found = gf.kde("~ .", data, [width] * d, kernel).pdf(new)
    expected = np.exp(log_density(data, new[some], width, kernel))
    assert np.abs(found[some] - expected).max() < 1e-4 * expected.max()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [1, 2])
def test_logs_stay_right_in_the_tails(shape, d):
    data = simulated(shape, 10_000, d)
    new = simulated("normal", 1200, d, seed=1) * np.geomspace(0.1, 1e4, 1200)[:, None]
    found = gf.kde("~ .", data, [0.1] * d).logpdf(new)
    np.testing.assert_allclose(
        found[::15], log_density(data, new[::15], 0.1), rtol=1e-12, atol=1e-3
    )


def test_logs_stay_right_at_a_few_points_all_around_many_rows():
    data, new = simulated("normal", 40_000, 2), 30 * simulated("normal", 40, 2, seed=1)
    found = gf.kde("~ .", data, [0.1, 0.1]).logpdf(new)
    np.testing.assert_allclose(found, log_density(data, new, 0.1), rtol=1e-12, atol=1e-3)


def test_new_data_is_neither_changed_nor_shared():
    new = pd.DataFrame({"x": np.linspace(0, 3, 5)})
    found = gf.kde("~ x", {"x": [0, 1, 3]}, 1.0).pdf(new)
    assert not np.shares_memory(found, new["x"])
    new.loc[0, "x"] = 7.0
    assert new["x"].tolist() == [7, 0.75, 1.5, 2.25, 3]


@pytest.mark.parametrize("n", [10, 2000])
def test_the_box_counts_rows_on_its_edge_in_any_units(n):
    data = {"x": 0.1 * np.arange(n)}
    inner = gf.kde("~ x", data, 0.3, "uniform").pdf()[3:-3]
    np.testing.assert_allclose(inner, 7 / n / 0.6)


@pytest.mark.parametrize("d", [1, 2])
def test_cross_validation_minimises_its_criterion(d):
    data = simulated("normal", 120, d)
    widths = np.atleast_1d(gf.kde("~ .", data, "cv").bandwidth)

    def criterion(h):
        gaps = data.to_numpy()[:, None] - data.to_numpy()
        left_out = stats.norm.pdf(gaps, scale=h).prod(axis=2)[~np.eye(120, dtype=bool)]
        return stats.norm.pdf(gaps, scale=h * 2**0.5).prod(axis=2).mean() - 2 * left_out.mean()

    assert all(criterion(widths) < criterion(widths * k) for k in (0.2, 0.5, 0.999, 1.001, 2))


@given(st.sampled_from([1e-9, -3.0, 1e9]), st.sampled_from(["sj", "normal", "cv"]))
def test_units_row_order_and_the_scale_of_weights_do_not_matter(scale, rule):
    data = simulated("skewed", 200, 1).assign(w=np.arange(200) % 3)
    moved = data.assign(x=(data.x + 1000) * scale, w=data.w / 7).sample(frac=1, random_state=0)
    first, second = (gf.kde("~ x", each, rule, weights="w") for each in (data, moved))
    assert second.bandwidth == pytest.approx(first.bandwidth * abs(scale), rel=1e-4)
    np.testing.assert_allclose(second.pdf().sort_index() * abs(scale), first.pdf(), rtol=1e-4)


def test_one_bandwidth_for_several_variables_counts_standard_deviations(load):
    data = load("datasets/faithful")
    fit = gf.kde("~ .", data, 0.3)
    np.testing.assert_allclose(fit.bandwidth, 0.3 * data.std())
    assert gf.kde("~ .", data, fit.bandwidth[::-1]).bandwidth.equals(fit.bandwidth)
    assert gf.kde("~ .", data, 0.3, normalize=False).bandwidth.tolist() == [0.3, 0.3]


@pytest.mark.parametrize("kernel", LOG_PROFILES)
@pytest.mark.parametrize(("bounds", "width"), [((0, None), 0.2), ((0, 1), 0.2), ((0, 1), 1.7)])
def test_a_bounded_density_integrates_to_one_and_samples_follow_it(kernel, bounds, width):
    fit = gf.kde("~ x", {"x": [0, 0.05, 0.3, 0.9]}, width, kernel, bounds=bounds)
    edges = np.linspace(-1, 3, 40_001)
    cumulative = np.cumsum(fit.pdf({"x": edges[1:] - 5e-5})) * 1e-4
    assert cumulative[9999] == 0
    assert cumulative.iloc[-1] == pytest.approx(1, abs=1e-6)
    draws = fit.sample(5000)["x"]
    assert stats.kstest(draws, lambda x: np.interp(x, edges[1:], cumulative)).pvalue > 0.001


@pytest.mark.parametrize("kernel", LOG_PROFILES)
def test_a_rule_gives_every_kernel_the_same_spread(kernel):
    data = simulated("normal", 3, 2)
    draws = gf.kde("~ .", data, kernel=kernel).sample(100_000)
    expected = data.var(ddof=0) + gf.kde("~ .", data).bandwidth ** 2
    np.testing.assert_allclose(draws.var(), expected, rtol=0.02)


def test_new_data_keeps_its_rows():
    fit = gf.kde("~ log(x)", {"x": [1, 2, None, 4, 8]})
    new = pd.DataFrame({"x": [3, None, 1e9]}, ["a", "a", "b"])
    assert fit.pdf(new).index.equals(new.index)
    assert fit.logpdf(new).isna().tolist() == [False, True, False]
    assert fit.pdf(new[:0]).empty
    assert fit.pdf().index.tolist() == [0, 1, 3, 4]
    assert "Rows used: 4; dropped: 1 (missing)" in str(fit.summary())
    assert pickle.loads(pickle.dumps(fit)).pdf(new).equals(fit.pdf(new))


def test_dates():
    days = pd.Timestamp("2024-01-01", tz="Europe/Paris") + pd.to_timedelta([0, 3, 4, 20], "D")
    fit = gf.kde("~ t", {"t": days}, "36 hours", bounds=("2024-01-01", None))
    assert fit.bandwidth == gf.kde("~ t", {"t": days}, pd.Timedelta(hours=36)).bandwidth == 1.5
    assert fit.sample(200)["t"].min() >= days[0]
    assert "2024-01-21" in str(fit.summary())


def test_a_bandwidth_that_resolves_ties_is_reported():
    with pytest.warns(gf.DataWarning, match="x has many tied values"):
        gf.kde("~ x", {"x": np.arange(3000) % 4})


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("~ c", {}, "c is 2 in every row"),
        ("~ x", {"bandwidth": 0}, "positive"),
        ("~ x", {"bandwidth": "scott"}, "'sj', 'normal', 'cv'"),
        ("~ x", {"bandwidth": {"y": 1}}, "names 'y'"),
        ("~ x + z", {"bandwidth": [1]}, "one for each of x, z"),
        ("~ x + z", {"bandwidth": "sj"}, "one variable"),
        ("~ x + z", {"bounds": (0, 1)}, "several variables"),
        ("~ x", {"bounds": (2, None)}, "x runs from 1 to 4"),
        ("~ x", {"bounds": (0, 5), "bandwidth": 1e9}, "copies"),
        ("~ x", {"weights": [1, 1e-9, 1e-9]}, "nearly all the weight"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(ValueError, match=message):
        gf.kde(formula, {"x": [1, 2, 4], "z": [3, 1, 2], "c": [2, 2, 2]}, **options)


@pytest.mark.parametrize(("d", "labels"), [(1, ["x"]), (2, ["x", ""]), (3, ["x", "y", "z"])])
def test_plot(d, labels):
    figure = gf.kde("~ .", simulated("normal", 50, d)).plot()
    assert [ax.get_xlabel() for ax in figure.axes] == labels
    plt.close(figure)


@pytest.mark.parametrize("rule", ["sj", "normal", "cv"])
def test_it_does_not_matter_how_far_an_outlier_is(rule):
    x = simulated("normal", 500, 1).x
    near, far = (gf.kde("~ x", {"x": np.append(x, last)}, rule) for last in (1e3, 1e90))
    np.testing.assert_allclose(far.pdf(), near.pdf(), rtol=1e-5)


@pytest.mark.parametrize("zeros", [0.5, 0.9])
def test_a_bandwidth_that_is_set_by_many_zeros_warns(zeros):
    x = np.random.default_rng(0).exponential(size=2000) * (np.arange(2000) >= 2000 * zeros)
    with pytest.warns(gf.DataWarning, match="many tied values"):
        gf.kde("~ x", {"x": x})
