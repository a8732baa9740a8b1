"""How a column is stored changes nothing, and a fit keeps no view of it."""

import datetime
import zoneinfo

import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import gamformula as gf
from gamformula.formula.data.columns import DURATION
from gamformula.formula.data.zones import zone_name

RNG = np.random.default_rng(0)
X, Z, NOISE = RNG.random((3, 120))
Y = np.sin(4 * X) + Z + NOISE
ANSWERS = ["yes", *np.where(X + NOISE > 1, "yes", "no")[1:].tolist()]
CODED = pa.array(ANSWERS).dictionary_encode()
CHUNKED = pa.chunked_array([pa.array(p).dictionary_encode() for p in (ANSWERS[:1], ANSWERS[1:])])
RANKED = pa.DictionaryArray.from_arrays(CODED.indices, CODED.dictionary, ordered=True)
ENUM = pl.Series(ANSWERS, dtype=pl.Enum(["yes", "no"]))
DECLARED = pd.DataFrame({"x": X, "r": pd.Categorical(ANSWERS, ["yes", "no"])})


def in_pandas(columns):
    return pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype)


@pytest.mark.parametrize(
    ("make", "answers", "sign"),
    [
        *[(make, each, 1) for make in (dict, pa.table, in_pandas) for each in (CODED, CHUNKED)],
        *[(make, RANKED, -1) for make in (dict, pa.table, in_pandas)],
        *[(make, ENUM, -1) for make in (dict, pl.DataFrame)],
        *[(make, pl.Series(ANSWERS, dtype=pl.Categorical), 1) for make in (dict, pl.DataFrame)],
        (pa.table, pa.array([int(each == "yes") for each in ANSWERS]).dictionary_encode(), 1),
        (lambda _: pa.Table.from_pandas(DECLARED), None, -1),
    ],
)
def test_only_a_declared_order_chooses_the_event(make, answers, sign):
    data, text = make({"x": X, "r": answers}), {"x": X, "r": ANSWERS}
    expected = gf.gam("r ~ x", text, "binomial").params
    fit = gf.gam("r ~ x", data, "binomial")
    assert_allclose(fit.params, sign * expected)
    assert_allclose(fit.update(". ~ .").params, sign * expected)
    tuned = gf.tune("r ~ poly(x, k)", data, {"k": [1]}, "binomial")
    assert np.sign(tuned.fit.params.iloc[1]) == sign


def chunked(values):
    return pa.chunked_array([values[:50], values[50:]])


def arrow_series(values):
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values)))


def plain_series(values):
    return pd.Series(values, copy=False)


COLUMNS = [np.asarray, plain_series, arrow_series, pa.array, chunked, pl.Series]


@pytest.mark.parametrize("column", COLUMNS)
def test_any_array_serves_row_by_row(column):
    data, groups = {"x": X, "y": Y}, np.arange(120) % 7
    fit = gf.gam("y ~ x", data, weights=column(Z), subset=column(X > 0.2))
    assert_allclose(fit.params, np.polyfit(X[X > 0.2], Y[X > 0.2], 1, w=Z[X > 0.2] ** 0.5)[::-1])
    found, expected = (
        gf.cross_validate("y ~ x", data, folds=3, groups=g) for g in (column(groups), groups)
    )
    assert found.error == expected.error


@pytest.mark.parametrize("column", [pa.array, pl.Series])
def test_a_null_in_the_subset_leaves_the_row_out(column):
    assert gf.gam("y ~ x", {"x": X, "y": Y}, subset=column([None] + [True] * 119)).nobs == 119


@pytest.mark.parametrize(
    ("make", "column"),
    [
        *[(dict, column) for column in COLUMNS],
        (lambda columns: pd.DataFrame(columns, copy=False), plain_series),
        (lambda columns: pd.DataFrame(columns, copy=False), arrow_series),
        (pa.table, pa.array),
        (pa.table, chunked),
        (pl.DataFrame, pl.Series),
    ],
)
def test_later_edits_of_the_arrays_do_not_reach_a_fit(make, column):
    arrays, weights, subset = {"x": X.copy(), "z": Z.copy(), "y": Y.copy()}, Z + 1, X > 0.1
    expected = gf.gam("y ~ s(x) + z", arrays, weights=weights, subset=subset)
    data = make({name: column(values) for name, values in arrays.items()})
    fit = gf.gam("y ~ s(x)", data, weights=column(weights), subset=column(subset))
    smooth = gf.loess("y ~ x", data, weights=column(weights))
    residuals = gf.loess("y ~ x", arrays, weights=weights).residuals().to_numpy()
    for values in (*arrays.values(), weights, subset):
        values[:60] = 0
    assert fit.update(". ~ . + z").deviance == expected.deviance
    assert_allclose(smooth.residuals(), residuals)


def test_a_fit_keeps_no_view_of_the_index():
    labels = np.arange(120)
    fit = gf.gam("y ~ x", pd.DataFrame({"x": X, "y": Y}, pd.Index(labels, copy=False)))
    labels[:] = 0
    assert fit.fittedvalues.index[-1] == fit.update(". ~ 1").fittedvalues.index[-1] == 119


NINE = datetime.timedelta(hours=9)


@pytest.mark.parametrize("as_objects", [False, True])
@pytest.mark.parametrize(
    ("zone", "name"),
    [
        (zoneinfo.ZoneInfo("Europe/Paris"), "Europe/Paris"),
        (dateutil.tz.gettz("America/New_York"), "America/New_York"),
        (dateutil.tz.tzoffset("JST", 9 * 3600), "UTC+09:00"),
        (dateutil.tz.tzutc(), "UTC"),
        (datetime.timezone(NINE, "EST"), "UTC+09:00"),
        (datetime.timezone(-NINE / 2), "UTC-04:30"),
    ],
)
def test_text_dates_are_read_in_the_zone_of_the_column(zone, name, as_objects, tmp_path):
    dates = pd.Series(pd.date_range("2024-03-01", periods=120, freq="12h", tz=zone))
    data = pd.DataFrame({"t": dates.astype(object) if as_objects else dates, "y": Y})
    fit = gf.gam('y ~ I(t - "2024-04-10")', data, subset='t >= "2024-03-05"')
    days = (dates - pd.Timestamp("2024-04-10", tz=zone)) / pd.Timedelta(days=1)
    assert fit.nobs == 112
    assert_allclose(fit.params, np.polyfit(days[8:], Y[8:], 1)[::-1])
    assert zone_name(zone) == name
    fit.save(tmp_path / "fit")
    assert_allclose(gf.load(tmp_path / "fit").predict(data[8:]), fit.fittedvalues)


def test_a_zone_without_a_name_is_announced():
    class Summer(datetime.tzinfo):
        def utcoffset(self, moment):
            return moment and datetime.timedelta(hours=moment.month > 6)

    assert zone_name(Summer()) is None


@pytest.mark.parametrize(
    ("text", "days"), [("365", 365), (" 7.5 ", 7.5), ("1e2", 100), ("36h", 1.5), ("06:00:00", 0.25)]
)
def test_a_number_typed_as_text_counts_days(text, days):
    assert DURATION.read(text) == days


@pytest.mark.parametrize("text", ["1,000", "1 000", "nan", "NaT", ""])
def test_unclear_durations_are_refused(text):
    with pytest.raises(gf.DataError, match="cannot be read as a duration"):
        DURATION.read(text)


def test_a_period_typed_as_text_counts_days():
    data = {"t": pd.date_range("2022-01-01", periods=120, freq="7D"), "y": Y}
    assert gf.gam('y ~ s(t, period="365")', data).terms['s(t, period="365")'].period == 365


@pytest.mark.parametrize(
    "spelling",
    [
        *("%d %b %Y", "%b %d, %Y", "%B %Y", "%d%b%Y", "%b-%y", "%d-%B-%Y", "%Y-%b-%d", "%Y %B %d"),
        *("%a, %d %b %Y %H:%M", "%A %B %d, %Y", "%c", "%Y-%m", "%m/%Y", "%d. %m. %Y", "%d %m %Y"),
        *("%Y-%m-%dT%H:%M:%SZ", "%Y%m%dT%H%M", "%Y-W%W", "%Y年%m月%d日", "%dth of %B %Y", "%YM%m"),
        *("%m/%d/%y", "%d. März %Y", "%YQ1", "%d%b%Y:%H:%M:%S", "%d/%m/%Y, %H:%M"),
    ],
)
def test_dates_typed_as_text_are_never_a_factor_in_silence(spelling):
    dates = pd.date_range("1990-01-05", periods=40, freq="400D").strftime(spelling)
    with pytest.raises(gf.DataError, match=r"visit is text.*dates"):
        gf.gam("y ~ visit", {"visit": dates.repeat(3), "y": Y})
    few = {"visit": dates[:4].repeat(30), "y": Y}
    with pytest.warns(gf.DataWarning, match=r"visit is text.*dates"):
        gf.gam("y ~ visit", few)
    assert len(gf.gam("y ~ factor(visit)", few).params) == 4


@pytest.mark.parametrize(
    "labels", [("Jan", "May"), ("18-24", "25-34"), ("09:00", "14:00"), ("site 1", "site 2")]
)
def test_ordinary_labels_are_not_taken_for_dates(labels):
    assert len(gf.gam("y ~ g", {"g": labels * 60, "y": Y}).params) == 2


@pytest.mark.parametrize("odd", ["<0.5", ">= 10", "≤1", "1,200", "n.d."])
@pytest.mark.parametrize("term", ["s(lead)", "lead", "log(lead)"])
@pytest.mark.parametrize("subset", [None, np.arange(120) < 119])
def test_text_among_numbers_is_shown(odd, term, subset):
    with pytest.raises(gf.DataError, match=f"apart from '{odd}'"):
        gf.gam(f"y ~ {term}", {"lead": [*X[1:].round(3).tolist(), odd], "y": Y}, subset=subset)


def test_a_stray_entry_among_few_numbers_is_shown():
    with pytest.warns(gf.DataWarning, match="apart from '<1'"):
        gf.gam("y ~ visits", {"visits": ["<1", *"12345"] * 20, "y": Y})
    assert len(gf.gam("y ~ children", {"children": [*"012", "3+"] * 30, "y": Y}).params) == 4


def test_huge_weights_are_told_to_be_rescaled():
    with pytest.raises(gf.DataError, match=r"must be rescaled to at most 1e\+100"):
        gf.gam("y ~ x", {"x": X, "y": Y}, weights=np.full(120, 1e101))
