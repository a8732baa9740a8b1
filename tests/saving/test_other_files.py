"""Every fit but a GAM loads whole: each method gives what it gave before."""

import json
import zipfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gamformula as gf
from tests.saved.record import FUNCTIONS, OTHERS, data, fit_other, other_answers

pytestmark = pytest.mark.filterwarnings("ignore::gamformula.GAMWarning")


def outcome(fit, name):
    """Return an attribute, or what a method gives or refuses without arguments."""
    member = getattr(fit, name)
    try:
        found = member() if callable(member) else member
    except ValueError as error:
        return str(error)
    if isinstance(found, plt.Figure):
        plt.close(found)
        return [line.get_xydata().tolist() for axes in found.axes for line in axes.lines]
    return str(found) if name == "summary" else found


@pytest.mark.parametrize("name", OTHERS)
def test_a_loaded_fit_answers_as_the_fit_did(name, tmp_path, monkeypatch):
    fit = fit_other(name)
    fit.save(tmp_path / "model")
    for search in (
        "engine.local.width._search",
        "numerics.splines.alone.search.PooledSpline.best_lam",
        "numerics.density.mixture.MixtureSearch.run",
        "models.densities.kde._choose",
    ):
        monkeypatch.setattr(f"gamformula.{search}", None)
    copy = gf.load(tmp_path / "model", FUNCTIONS)
    assert (type(copy), repr(copy)) == (type(fit), repr(fit))
    for member in (each for each in dir(fit) if not each.startswith(("_", "save"))):
        found, expected = outcome(copy, member), outcome(fit, member)
        if isinstance(expected, pd.Series | pd.DataFrame):
            found, expected = pd.DataFrame(found), pd.DataFrame(expected)
            pd.testing.assert_frame_equal(found, expected, check_exact=True)
        else:
            np.testing.assert_equal(np.asarray(found, object), np.asarray(expected, object), member)
    np.testing.assert_equal(other_answers(copy), other_answers(fit))


@pytest.mark.parametrize("name", OTHERS)
def test_recorded_files_open_whole(name, tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "saved/version2.zip") as archive:
        fit = gf.load(archive.extract(f"{name}.model", tmp_path), FUNCTIONS)
        expected = json.loads(archive.read(f"{name}.answers"))
    assert_allclose(other_answers(fit), expected, rtol=1e-8)


@pytest.mark.parametrize("column", ["nullable", "decimal", "zoned", "wait", "maybe", "month"])
def test_a_forecast_continues_from_columns_of_any_type(column, tmp_path):
    fit = gf.local_regression(f"y ~ lag(y, 1) + lag({column}, 2)", data(), bandwidth=3)
    fit.save(tmp_path / "model")
    pd.testing.assert_series_equal(gf.load(tmp_path / "model").forecast(2), fit.forecast(2))


def test_functions_are_asked_for_only_on_new_rows(tmp_path):
    (fit := fit_other("loess")).save(tmp_path / "model")
    assert gf.load(tmp_path / "model").fittedvalues.equals(fit.fittedvalues)
    with pytest.raises(gf.FormulaError, match="functions="):
        gf.load(tmp_path / "model").predict(data())
