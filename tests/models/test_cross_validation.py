"""Cross-validation against R, against refitting by hand, and on awkward rows."""

import io
import json
import multiprocessing
import pickle
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gamformula as gf
from gamformula.families.registry import get_family
from gamformula.models import progress
from gamformula.models.selection.folds import deal

R = json.loads((Path(__file__).parents[1] / "reference" / "selection.json").read_text())


@pytest.fixture
def data():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.random((60, 3)), columns=["x", "z", "w"])
    table["g"] = np.tile(["a", "b", "c"], 20)
    table["y"] = np.sin(5 * table.x) + table.z + rng.normal(0, 0.3, 60)
    table["count"] = rng.poisson(np.exp(1 + table.y / 2))
    return table


def by_hand(formula, data, folds, family="gaussian", **options):
    mean = pd.Series(np.nan, folds.index)
    with warnings.catch_warnings(action="ignore", category=gf.GAMWarning):
        for fold in folds.unique():
            fit = gf.gam(formula, data[folds != fold], family, **options)
            mean[folds == fold] = fit.predict(data[folds == fold])
    return mean


@pytest.mark.parametrize("case", R["folds"], ids=lambda case: case["formula"])
def test_errors_equal_those_of_glm_refitted_in_r(load, case):
    air = load("datasets/airquality").dropna()
    groups = np.arange(len(air)) % case["count"]
    result = gf.cross_validate(case["formula"], air, case["family"], folds="loo", groups=groups)
    assert result.error == pytest.approx(case["error"], rel=1e-6)


@pytest.mark.parametrize(
    ("right", "refits"),
    [
        ("1", 0),
        ("poly(x, 3) * g + offset(z)", 0),
        ("0 + g + x:z", 0),
        ("cut(x, 3)", 2),
        ("ns(x, knots=c(0.3, 0.6)) + z", 2),
        ("bs(x, knots=0.5) + piecewise(z, 0.5, 1)", 4),
        ("0 + poly(x, 2)", 30),
        ("poly(x, 2):z", 30),
        ("ns(x, 3)", 30),
        ("bs(x, knots=median(x))", 30),
        ("I(x > mean(x))", 30),
        ("s(x)", 30),
        ("lo(x)", 30),
    ],
)
def test_leave_one_out_takes_the_shortcut_only_where_it_is_exact(data, right, refits):
    data = data[:30]
    result = gf.cross_validate(f"y ~ {right}", data, folds="loo", weights="w")
    mean = by_hand(f"y ~ {right}", data, result.folds, weights="w")
    assert result.refits == refits
    np.testing.assert_allclose(result.predictions, mean, atol=1e-8)
    deviances = data.w * (data.y - mean) ** 2
    assert (result.error, result.se) == pytest.approx((deviances.mean(), deviances.sem()))


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("y ~ s(x, df='auto') + re(g)", "gaussian", {"method": "gcv"}),
        ("y ~ cut(x, 4) + z", "gaussian", {}),
        ("y ~ f(x) + g", "gaussian", {"functions": {"f": np.cos}}),
        ("count ~ poly(x, 2) + offset(z)", "poisson", {}),
        ("count ~ s(x) + g", "quasipoisson", {"link": "sqrt"}),
        ("cbind(count, 3 + 0 * z) ~ x + g", "binomial", {"link": "probit"}),
        ("I(y > 0.5) ~ ns(z, 2)", "binomial", {}),
        ("exp(y) ~ x + z", "Gamma", {"link": "log", "weights": "w"}),
    ],
)
def test_each_fold_is_predicted_by_the_fit_without_it(data, formula, family, options):
    result = gf.cross_validate(formula, data, family, folds=4, **options)
    mean = by_hand(formula, data, result.folds, family, **options)
    np.testing.assert_allclose(result.predictions, mean, rtol=1e-6)
    whole = gf.gam(formula, data, family, **options)._evidence.state("the test").problem.likelihood
    deviance = get_family(family).deviance(whole.y, mean.to_numpy(), whole.weights)
    assert result.error == pytest.approx(deviance / 60, rel=1e-6)
    assert result.se == pytest.approx(result.table["error"].sem())


@given(st.integers(12, 80), st.integers(2, 11), st.integers(0, 99))
def test_folds_are_balanced_in_size_and_in_a_binary_response(rows, count, seed):
    y = (np.random.default_rng(seed).random(rows) < 0.3).astype(float)
    labels = deal(count, y, None, seed).labels
    assert np.ptp(np.bincount(labels, minlength=count)) <= 1
    assert np.ptp(np.bincount(labels, y)) <= 1


def test_the_seed_sets_the_folds_whatever_the_formula(data):
    first, second = (gf.cross_validate(f, data, seed=3).folds for f in ("y ~ x", "y ~ z + g"))
    assert first.equals(second)
    assert not first.equals(gf.cross_validate("y ~ x", data).folds)


def test_groups_stay_together(data):
    data["site"] = np.repeat(np.arange(10), [15, 9, 6, 6, 6, 6, 3, 3, 3, 3])
    result = gf.cross_validate("y ~ x + re(site)", data, folds=4, groups="site")
    assert (result.folds.groupby(data.site).nunique() == 1).all()
    assert result.table["rows"].tolist() == [15] * 4
    assert len(gf.cross_validate("y ~ x", data, groups="g").table) == 3


def test_arrays_and_repeated_labels_are_matched_by_position(data):
    data.loc[3, "x"], data.loc[5, "w"] = np.nan, 0
    plain = gf.cross_validate("y ~ s(x)", data.query("z > 0.1 and w > 0").dropna(), weights="w")
    data.index = [7] * 60
    before = data.copy()
    result = gf.cross_validate("y ~ s(x)", data, weights=data.w.tolist(), subset=data.z > 0.1)
    assert result.error == pytest.approx(plain.error, rel=1e-12)
    assert result.predictions.index.tolist() == [7] * plain.nobs
    pd.testing.assert_frame_equal(data, before)


def test_lag_sees_the_whole_table(data):
    lagged = gf.cross_validate("y ~ s(lag(y, 2))", data)
    shifted = gf.cross_validate("y ~ s(old)", data.assign(old=data.y.shift(2)))
    pd.testing.assert_series_equal(lagged.predictions, shifted.predictions)


def test_rows_beyond_breaks_that_were_learned_go_in_the_outer_intervals(data):
    result = gf.cross_validate("y ~ cut(x, quantile(x), include.lowest=TRUE)", data, folds="loo")
    others = data.drop(data.x.idxmax())
    expected = others.y[others.x > others.x.quantile(0.75)].mean()
    assert result.predictions[data.x.idxmax()] == pytest.approx(expected)


@pytest.mark.parametrize("folds", [5, "loo"])
@pytest.mark.parametrize("common", [["a", "b", "c"], ["a"]])
def test_an_unseen_level_takes_the_mean_of_its_term_with_one_warning(data, folds, common):
    data["g"] = ["rare", *np.resize(common, 59)]
    with pytest.warns(gf.DataWarning, match="In 1 of .* level of 'g'") as caught:
        result = gf.cross_validate("y ~ g", data, folds=folds)
    assert len(caught) == 1
    assert result.predictions[0] == pytest.approx(data.y[result.folds != result.folds[0]].mean())


def test_an_interval_that_a_fold_leaves_empty_is_an_unseen_level(data):
    data["x"] = [5.0, *np.resize([0.0, 10.0], 59)]
    with pytest.warns(gf.DataWarning, match=r"cut\(x, 3\)"):
        result = gf.cross_validate("y ~ cut(x, 3)", data, folds="loo")
    assert result.predictions[0] == pytest.approx(data.y[1:].mean())


@pytest.mark.parametrize("threads", [0, 3])
def test_each_kind_of_warning_is_given_once_at_the_callers_line(data, threads):
    data["g"] = np.tile(["a", "A", "c"], 20)
    with ThreadPoolExecutor(3) as pool, pytest.warns(gf.GAMWarning) as caught:
        gf.cross_validate("y ~ x + I(2 * x) + g", data, executor=pool if threads else None)
    assert [each.category for each in caught] == [gf.DataWarning, gf.RankWarning]
    assert str(caught[1].message).startswith("In 10 of 10 fits")
    assert {each.filename for each in caught} == {__file__}


def check_executor(executor, data):
    knot = 0.5  # noqa: F841 (the formula reads it, and a worker cannot see this frame)
    formula, grid = "y ~ bs(z, knots=knot) + s(x, d) + w + I(-w)", {"d": [2, 4, 52]}
    results = []
    for each in (None, executor):
        with pytest.warns(gf.RankWarning):
            results.append(gf.tune(formula, data, grid, folds=3, executor=each).table)
    pd.testing.assert_frame_equal(*results)
    assert results[1]["reason"][2].startswith("With a fold held out")
    shared = (gf.cross_validate("count ~ x", data, "poisson", executor=e) for e in (None, executor))
    assert len({each.error for each in shared}) == 1


def test_a_thread_pool_gives_the_same_results(data):
    with ThreadPoolExecutor(2) as pool:
        check_executor(pool, data)


def test_a_process_pool_gives_the_same_results(data):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        check_executor(pool, data)


def test_a_dask_cluster_gives_the_same_results(data, tmp_path):
    import dask
    from distributed import Client, LocalCluster

    where = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"temporary-directory": str(tmp_path)}),
        LocalCluster(
            n_workers=1, threads_per_worker=2, processes=False, scheduler_kwargs=loopback, **where
        ) as cluster,
        Client(cluster) as client,
    ):
        check_executor(client.get_executor(), data)


@pytest.mark.parametrize(
    ("terminal", "patience", "asked", "shown"),
    [
        (True, 0, None, True),
        (True, np.inf, None, False),
        (False, 0, None, False),
        (True, 0, False, False),
        (False, np.inf, True, True),
    ],
)
def test_a_bar_shows_for_long_runs_on_a_terminal(
    data, monkeypatch, terminal, patience, asked, shown
):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "PATIENCE", patience)
    gf.cross_validate("y ~ x", data, progress=asked)
    assert ("/10 " in stream.getvalue()) == shown


def test_tqdm_is_needed_only_if_a_bar_is_asked_for(data, monkeypatch):
    for name, module in {"tqdm": None, "tqdm.auto": None, "ipykernel": sys}.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(progress, "PATIENCE", 0)
    assert gf.cross_validate("y ~ x", data).nobs == 60
    with pytest.raises(ImportError, match=r"\[progress\]"):
        gf.cross_validate("y ~ x", data, progress=True)


def test_the_error_follows_the_units_of_the_response(data):
    plain = gf.cross_validate("y ~ s(x)", data)
    scaled = gf.cross_validate("I(y * 1e90) ~ s(I(x / 1e9))", data)
    assert (scaled.error, scaled.se) == pytest.approx((plain.error * 1e180, plain.se * 1e180))


def test_the_result_prints_and_pickles(data):
    result = gf.cross_validate("I(y > 0.5) ~ z", data, "binomial", folds=5)
    assert "Cross-validation: 5 folds, stratified by the response" in str(result)
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


@pytest.mark.parametrize(
    ("formula", "options", "error", "message"),
    [
        ("y ~ x", {"folds": 1}, ValueError, "folds must be"),
        ("y ~ x", {"folds": np.arange(60)}, ValueError, "groups="),
        ("y ~ x", {"folds": 61}, gf.DataError, "only 60"),
        ("y ~ x", {"groups": [1] * 60}, gf.DataError, "one group"),
        ("y ~ x", {"groups": [None, 1, 2] * 20}, gf.DataError, "missing in 20 rows"),
        ("y ~ x", {"groups": [1, 2]}, gf.DataError, "groups must have one value"),
        ("y ~ x", {"method": "aic"}, ValueError, "method must be"),
        ("y ~ x", {"wieghts": "w"}, TypeError, "wieghts"),
        ("y ~ xx", {}, gf.FormulaError, "no column 'xx'"),
        ("y ~ s(x, 57)", {}, gf.DataError, "With a fold held out"),
    ],
)
def test_bad_requests_are_refused(data, formula, options, error, message):
    with pytest.raises(error, match=message):
        gf.cross_validate(formula, data, **options)


def test_leave_one_out_on_many_rows_needs_the_shortcut():
    large = gf.datasets.additive(20_001)
    assert gf.cross_validate("y ~ poly(x1, 3)", large, folds="loo").refits == 0
    with pytest.raises(gf.DataError, match="the limit is 20,000"):
        gf.cross_validate("y ~ s(x1)", large, folds="loo")


@pytest.mark.parametrize("kind", [bool, int])
def test_a_single_event_is_too_few(data, kind):
    rare = data.assign(b=(np.arange(len(data)) == 5).astype(kind))
    with pytest.raises(gf.DataError, match="too few events"):
        gf.cross_validate("b ~ x", rare, "binomial")
