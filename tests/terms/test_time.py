"""Distributed lags, against mgcv and their definition, and the parts of dates."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gamformula as gf
from tests.written import quietly

RECORDED = json.loads((Path(__file__).parents[1] / "reference/terms.json").read_text())["series"]
SERIES = pd.DataFrame({name: RECORDED[name] for name in ("x", "deaths")})
TERMS = {"surface": "te(lag(x, 0:12), k=c(6, 5))", "line": 's(lag(x, 0:12), bs="cr", k=6)'}


@pytest.mark.parametrize("kind", TERMS)
def test_the_cumulative_effect_is_that_of_mgcv_s_matrix_arguments(kind):
    fit = gf.gam(f"deaths ~ {TERMS[kind]}", SERIES, "poisson")
    total = fit.partial_effect(TERMS[kind], [-2, 2], reference=0)
    assert_allclose(total["fit"], RECORDED[kind]["fit"], rtol=2e-3)
    assert_allclose(total["se"], RECORDED[kind]["se"], rtol=2e-3)
    summed = fit.lag_effect(at=[-2, 2], reference=0, cumulative=True).query("lag == 12")
    assert_allclose(summed[["fit", "se"]], total[["fit", "se"]])


def test_without_a_penalty_it_is_the_regression_on_every_lag():
    fit = gf.gam("deaths ~ s(lag(x, 1:4), k=4, fx=TRUE)", SERIES)
    plain = gf.gam("deaths ~ lag(x, 1) + lag(x, 2) + lag(x, 3) + lag(x, 4)", SERIES)
    assert_allclose(fit.lag_effect()[["fit", "se"]].T, [plain.params[1:], plain.bse[1:]], rtol=1e-4)


@pytest.mark.parametrize("select", [False, True])
@pytest.mark.parametrize("name", ["s", "te"])
def test_an_effect_is_what_follows_one_day_s_exposure(name, select, tmp_path):
    last = 6
    fit = gf.gam(f"deaths ~ {name}(lag(x, 0:last))", SERIES, "nb", select=select)
    fit.save(tmp_path / "model")
    pulse = pd.DataFrame({"x": 2.0 * (np.arange(14) == last + 1)})
    link = fit.predict(pulse, type="link").dropna().to_numpy()
    for model in (fit, gf.load(tmp_path / "model")):
        ratios = model.lag_effect(at=2, reference=0, type="ratio")
        assert_allclose(np.log(ratios["fit"]), link[1:] - link[0])
        assert len(model.plot().axes) == (3 if name == "te" else 1)
    assert "lag(x, 6)" in str(fit.equation())
    assert fit.summary().terms["Pr(calibrated)"].item() < 1e-6
    assert all(label in str(fit.check()) for label in fit.terms)


def test_lags_stay_within_each_subject():
    data = SERIES.assign(site=np.arange(800) // 400)
    woven = data.iloc[np.arange(800).reshape(2, -1).T.ravel()]
    fits = [gf.gam("deaths ~ s(lag(x, 0:9, by=site))", each, "poisson") for each in (data, woven)]
    assert fits[0].nobs == 800 - 2 * 9
    assert_allclose(fits[0].lag_effect(), fits[1].lag_effect(), atol=1e-7)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("lag(x, 0:5)", r"write s\(lag"),
        ("s(lag(x, 0:1))", "3 to 400 lags"),
        ("s(lag(x, c(3, 1, 2)))", "whole numbers that rise"),
        ("te(lag(x, 0:5), deaths)", "no other variable"),
        ("s(lag(x, 0:5), bs='cc')", "cannot be cyclic"),
        ("s(lag(x, 0:5), by=x)", "no argument by"),
        ("month(x)", "Dates are needed here, not numbers"),
    ],
)
def test_refusals(term, message):
    with pytest.raises((gf.FormulaError, gf.DataError), match=message):
        gf.gam(f"deaths ~ {term}", SERIES)


@pytest.mark.parametrize("zone", [None, "Pacific/Auckland"])
def test_the_parts_of_a_date_are_those_of_its_own_clock(zone):
    days = pd.Series(pd.date_range("1969-06-01", periods=800, freq="19h", tz=zone))
    data = SERIES.assign(day=days.mask(days.index == 3))
    parts = {
        "wday(day)": (days.dt.day_of_week + 1) % 7 + 1,
        "wday(day, week_start=1)": days.dt.day_of_week + 1,
        "month(day)": days.dt.month,
        "yday(day)": days.dt.day_of_year,
        "mday(day)": days.dt.day,
        "year(day)": days.dt.year,
        "hour(day)": days.dt.hour,
    }
    for label, expected in parts.items():
        columns = gf.gam(f"deaths ~ {label}", data).terms[label].design_matrix(data)
        assert_allclose(columns[label], expected.mask(days.index == 3))
    fit = gf.gam("deaths ~ weekday(day) + month(day, label=TRUE)", data)
    assert fit.terms["weekday(day)"].levels[::6] == ("Mon", "Sun")
    assert fit.params.index[-1].endswith("Dec")
    assert_allclose(quietly(fit.predict, data.tail(1)), fit.fittedvalues.iloc[-1])
