"""Saving, loading and pickling additive models, and opening the files of every version."""

import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gamformula as gf
from tests.saved.record import FUNCTIONS, GAMS, answers, data, fit_gam
from tests.simulated import table

RECORDED = [
    pytest.param(path, member.stem, id=f"{path.stem}-{member.stem}")
    for path in sorted((Path(__file__).parents[1] / "saved").glob("*.zip"))
    for member in zipfile.Path(path).iterdir()
    if member.suffix == ".model" and member.stem in GAMS
]


def reloaded(fit, folder, functions=FUNCTIONS):
    fit.save(folder / "model.json")
    return gf.load(folder / "model.json", functions)


def assert_answers(found, expected):
    for name, values in expected.items():
        close = [
            each if isinstance(each, str) else pytest.approx(each, rel=1e-9, abs=0, nan_ok=True)
            for each in values
        ]
        assert found[name] == close, name


@pytest.mark.filterwarnings("ignore::gamformula.GAMWarning")
@pytest.mark.parametrize(("path", "name"), RECORDED)
def test_recorded_files_open_whole(path, name, tmp_path):
    with zipfile.ZipFile(path) as archive:
        fit = gf.load(archive.extract(f"{name}.model", tmp_path), FUNCTIONS)
        expected = json.loads(archive.read(f"{name}.answers"))
    assert_answers(answers(fit), expected)
    assert_answers(answers(reloaded(fit, tmp_path)), expected)


@pytest.mark.filterwarnings("ignore::gamformula.GAMWarning")
@pytest.mark.parametrize("name", GAMS)
def test_a_copy_says_all_that_the_fit_does(name, tmp_path):
    fit = fit_gam(name)
    for copy in (reloaded(fit, tmp_path), pickle.loads(pickle.dumps(fit))):
        for kind in ("response", "terms"):
            assert_allclose(*(f.predict(data(), kind, True) for f in (copy, fit)), 1e-9, 1e-12)
        assert str(copy.summary()) == str(fit.summary())
        assert_allclose(*([f.aic, f.bic, f.null_deviance] for f in (copy, fit)), rtol=0)
        pd.testing.assert_frame_equal(copy.conf_int(), fit.conf_int())
        pd.testing.assert_frame_equal(copy.summary().pointwise, fit.summary().pointwise)


@pytest.mark.parametrize(
    ("formula", "most_bytes"),
    [
        ("y ~ s(x, 4, by=curve)", 1_000_000),  # the dense covariance alone has 3,200,000
        ("y ~ s(x, 4, by=curve) + s(z)", 1_500_000),
        ("y ~ factor(floor(250 * v)) + lo(x)", 1_000_000),
    ],
)
def test_large_covariances_are_stored_in_little_room(formula, most_bytes, tmp_path):
    rows = table(3000).assign(curve=pd.Categorical(np.arange(3000) % 30))
    fit = gf.gam(formula, rows)
    copy = reloaded(fit, tmp_path)
    assert (tmp_path / "model.json").stat().st_size < most_bytes
    assert_allclose(*(f.predict(rows, se_fit=True) for f in (copy, fit)), rtol=1e-10)


def test_the_file_does_not_grow_with_the_rows(tmp_path):
    sizes = []
    for rows in (4000, 40_000):
        copy = reloaded(gf.gam("y ~ s(x) + lo(z) + g", table(rows)), tmp_path)
        sizes.append((tmp_path / "model.json").stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]
    with pytest.raises(gf.DataError, match="no training rows"):
        copy.residuals()


def test_functions_are_given_back_at_load(tmp_path):
    fit = gf.gam("y ~ s(bend(x))", data(), functions=FUNCTIONS)
    assert_allclose(reloaded(fit, tmp_path).predict(data()), fit.fittedvalues)
    with pytest.raises(gf.FormulaError, match="functions="):
        reloaded(fit, tmp_path, None).predict(data())


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("1880-01-01", periods=60, tz="UTC").tz_convert("America/New_York"),
        (np.arange(60) * 3000 * 86400).astype("timedelta64[s]"),
        (np.arange(60) * 30 - 1500).astype("datetime64[Y]").astype("datetime64[s]"),
    ],
    ids=["local mean time", "500 years", "from the year 470"],
)
def test_far_dates_and_long_durations_load(times, tmp_path):
    fit = gf.gam("y ~ s(t)", data().assign(t=times))
    copy = reloaded(fit, tmp_path)
    assert str(copy.summary()) == str(fit.summary())
    assert_allclose(copy.predict({"t": times}), fit.fittedvalues)
