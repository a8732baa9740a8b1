"""Types, text, rows and new data: the right columns or a clear refusal."""

import io
import pickle
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gamformula as gf
from gamformula.formula.training import read_variables
from gamformula.terms.design import learn_design
from tests.designs import dense, model_matrix, table

DATA = table()
FORMULA = "y ~ ns(x, 3) + k + a + l"
DATES = pd.Series(pd.date_range("2024-03-01", periods=72, tz="Europe/Paris"))
masks = st.lists(st.sampled_from([False, False, False, True]), min_size=72, max_size=72).map(
    np.array
)


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d.convert_dtypes(),
        lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
        lambda d: d.astype(object),
        lambda d: d.astype({"k": "uint8", "a": "category", "y": "Sparse[float]"}),
        lambda d: d.assign(a=pd.Categorical(d.a, ["o", "p", "q", "r", "s"])),
        lambda d: d.assign(x=[Decimal(str(value)) for value in d.x]),
        lambda d: d.astype({"a": pd.ArrowDtype(pa.string())}),
        lambda d: d.to_dict("list"),
        lambda d: {name: d[name].to_numpy() for name in d},
        pa.Table.from_pandas,
        lambda d: pl.from_pandas(d).with_columns(pl.col("a").cast(pl.Categorical)),
    ],
)
def test_storage_does_not_matter(convert):
    holes = DATA.assign(x=DATA.x.mask(DATA.k == 3), a=DATA.a.mask(DATA.k == 5))
    design, frame = learn_design(FORMULA, convert(holes))
    expected = model_matrix(FORMULA, holes.dropna())
    np.testing.assert_array_equal(dense(design, frame), expected)
    np.testing.assert_array_equal(dense(design, design.reader.read(holes)), expected)


@pytest.mark.parametrize("index", [range(5, 5 + len(DATA)), DATA.x.to_numpy()])
def test_an_arrow_table_keeps_the_index_of_pandas(index):
    indexed = DATA.set_axis(pd.Index(index), axis=0)
    reader, frame = read_variables("y ~ .", pa.Table.from_pandas(indexed[["x", "y"]]))
    assert [variable.label for variable in reader.predictors] == ["x"]
    pd.testing.assert_index_equal(frame.index, indexed.index)


@pytest.mark.parametrize(
    "convert", [dict, lambda d: pd.DataFrame(d, copy=False), pa.table, pl.DataFrame]
)
def test_rows_share_no_memory_with_the_table(convert):
    arrays = {name: np.arange(1.0, 9) for name in "xyw"}
    table = convert(arrays)
    reader, frame = read_variables("y ~ x + I(x)", table, weights=arrays["w"])
    new = reader.read(table)
    kept = [frame.weights, frame.response.values, frame.numbers("I(x)"), new.numbers("x")]
    assert not any(np.shares_memory(ours, theirs) for ours in kept for theirs in arrays.values())


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: t.dt.as_unit("s"),
        lambda t: t.dt.as_unit("ns"),
        lambda t: t.dt.date,
        lambda t: t.astype(object),
        lambda t: t.dt.to_period("D"),
        lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
        lambda t: t - pd.Timestamp(0),
    ],
)
def test_times_count_days(convert):
    dates = DATES.dt.tz_localize(None).mask(DATA.index == 1)
    _, frame = read_variables("y ~ t", DATA.assign(t=convert(dates)))
    assert frame.numbers("t")[:2].tolist() == [19783, 19785]


def test_dates_keep_their_zone_and_compute():
    start = DATES[10]  # noqa: F841
    formula = "y ~ t + I(t - start) + I(t - min(t)) + I(t >= '2024-03-03')"
    reader, frame = read_variables(formula, DATA.assign(t=DATES))
    assert frame["t"].unit.show(frame.numbers("t")).tolist() == DATES.tolist()
    assert frame["I(t - start)"].unit.format(frame.numbers("I(t - start)")[12]) == "2 days"
    labels = [variable.label for variable in reader.predictors]
    np.testing.assert_allclose(frame.matrix(labels)[:3, 2:], [[0, 0], [1, 0], [2, 1]])
    elsewhere = reader.read({"t": DATES.dt.tz_convert("America/Denver")})
    np.testing.assert_array_equal(elsewhere.matrix(labels), frame.matrix(labels))
    for other in (DATES.dt.tz_localize(None), DATA.x, DATES.astype(str)):
        with pytest.raises(gf.DataError, match=r"t (holds|is text)"):
            reader.read({"t": other})


@pytest.mark.parametrize(
    ("formula", "column", "words"),
    [
        ("v", DATA.x.astype(str), r"pd.to_numeric.*factor\(v\)"),
        ("v", DATA.x.astype(str).str.replace(".", ","), "decimal="),
        ("v", DATA.x.astype(object).mask(DATA.k == 1, "?"), r"apart from '\?'"),
        ("v", DATA.x.map("${:,.2f}".format), "reads as numbers"),
        ("v", DATES.astype(str), "pd.to_datetime"),
        ("log(v)", DATA.k.astype(str), "v is text.*pd.to_numeric"),
        ("I(v > 3)", DATA.k.astype(str), "v is text"),
        ("I(v == 3)", DATA.k.astype(str), "v is text"),
        ("ns(v, 2)", DATA.k.astype("category"), "v is a factor"),
        ("v", DATA.x.mask(DATA.index == 7, np.inf), "infinite.*index 7"),
        ("sqrt(v)", DATA.x - 5, r"sqrt\(v\) is .* undefined"),
        ("I(log(v) > 0)", DATA.x - 5, "undefined"),
        ("v", DATA.x * 1e200, "Rescale"),
        ("v", DATA.x + 1j, "complex"),
        ("v", [[1]] * 72, "list"),
        ("v", None, r"No rows.*v \(72 rows\)"),
        ("v", "same", "only the level 'same'"),
        ("factor(v)", DATA.k + 2**60, "astype"),
        ("factor(v, levels=c('p', 'q'))", DATA.a, "Found 'r'"),
    ],
)
def test_refusals_say_what_was_found(formula, column, words):
    with pytest.raises(gf.DataError, match=words):
        learn_design(f"y ~ {formula}", DATA.assign(v=column))


def test_number_like_text_is_a_factor_if_declared_or_few():
    data = DATA.assign(many=DATA.x.astype(str), few=DATA.k.astype(str))
    design, _ = learn_design("y ~ factor(many) + few", data)
    assert [len(term.levels) for term in design.terms.values()] == [72, 11]


@pytest.mark.parametrize(
    ("formula", "spelling", "words"),
    [
        ("a", "Q", "differ only"),
        ("a", "q ", "differ only"),
        ("a", "q.", "differ only"),
        ("a", "\uff51\u200b", "differ only"),
        ("a", " ", "not taken as missing"),
        ("I(a == 'q')", " q", "does not equal"),
    ],
)
def test_stray_spelling_warns(formula, spelling, words):
    with pytest.warns(gf.DataWarning, match=words):
        learn_design(f"y ~ {formula}", DATA.assign(a=DATA.a.mask(DATA.index == 4, spelling)))


def test_padding_does_not_change_the_order_of_levels():
    _, frame = read_variables("~ v", {"v": ["no", " yes"]}, response=None, predictors="either")
    assert frame["v"].levels == ("no", " yes")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (pd.read_csv(io.StringIO(DATA.to_csv(sep=";"))), "sep="),
        (DATA.set_index("y"), "reset_index"),
        (DATA.rename(columns={"x": " x"}), "Did you mean ' x'"),
        (DATA.rename(columns={"x": "x (cm)"}), r"`x \(cm\)`"),
        (DATA.rename(columns={"z": "x"}), "several columns"),
        (DATA[:0], "no rows"),
        (DATA.to_numpy(), "named columns"),
        ({"y": [1, 2], "x": [1]}, "not a table"),
    ],
)
def test_awkward_tables_are_explained(data, words):
    with pytest.raises((gf.DataError, gf.FormulaError), match=words):
        learn_design("y ~ x", data)


@given(masks, masks, masks)
def test_rows_go_before_anything_is_learned(unselected, missing, weightless):
    formula = "y ~ ns(x, 2) + cut(z, 2) + scale(k) + factor(x)"
    kept = ~(unselected | missing | weightless) | (DATA.index < 5)
    unselected, missing, weightless = unselected & ~kept, missing & ~kept, weightless & ~kept
    data = DATA.assign(y=DATA.y.mask(missing)).set_axis(DATA.index // 2)
    design, frame = learn_design(formula, data, subset=~unselected, weights=1.0 - weightless)
    np.testing.assert_array_equal(dense(design, frame), model_matrix(formula, DATA[kept]))
    assert frame.index.equals(data.index[kept])
    assert sum(frame.dropped.values()) == 72 - frame.size
    assert frame.dropped.get("subset", 0) == unselected.sum()


@given(st.permutations(range(72)))
def test_row_order_does_not_matter(order):
    formula = "y ~ bs(x, 5) + poly(z, 3) + a * factor(k)"
    shuffled = model_matrix(formula, DATA.iloc[list(order)])
    np.testing.assert_allclose(shuffled, model_matrix(formula, DATA)[order], atol=1e-12)


def test_subset_has_rs_logic_for_missing_values():
    data = {"y": range(4), "u": [np.nan, np.nan, 1, 9], "v": [1, 9, 9, 1]}
    for subset, kept in [("u > 5 | v > 5", [1, 2, 3]), ("u < 5", [2]), ("is.na(u)", [0, 1])]:
        assert learn_design("y ~ v", data, subset=subset)[1].kept.tolist() == kept


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weights": "y"}, r"weights \(y\) must be finite and not negative"),
        ({"weights": np.full(72, np.inf)}, "finite"),
        ({"weights": "a"}, "a is text"),
        ({"weights": "W"}, "no column 'W'"),
        ({"weights": [1, 2]}, "72 rows"),
        ({"weights": DATA.z[::-1]}, "index of weights"),
        ({"subset": DATA.k}, "True or False"),
        ({"subset": "x > 99"}, "No rows"),
        ({"weights": DATA.z.mask(DATA.l), "missing": "raise"}, "missing in the weights"),
        ({"missing": "omit"}, '"drop" or "raise"'),
        ({"functions": {"f": 1}}, "functions must"),
    ],
)
def test_bad_row_options(options, words):
    with pytest.raises(ValueError, match=words):
        learn_design("y ~ x", DATA, **options)


def test_nothing_is_shared_with_the_caller():
    data, knots, shift, weights = DATA.copy(), [3.0, 6.0], 2, np.ones(72)
    design, frame = learn_design("y ~ bs(x, knots=knots) + log(z + shift)", data, weights=weights)
    pd.testing.assert_frame_equal(data, DATA)
    before = dense(design, frame)
    data.loc[:, ["x", "y"]], knots[0], shift, weights[:] = 0.0, 1.0, shift + 1, 5
    np.testing.assert_array_equal(dense(design, frame), before)
    np.testing.assert_array_equal(dense(design, design.reader.read(DATA)), before)
    assert frame.response.values.any()
    assert frame.weights.max() == 1
    assert design.reader.constants == {"knots": (3.0, 6.0), "shift": 2}


def test_where_names_are_found():
    x, k = 100, 3  # noqa: F841
    assert model_matrix("y ~ poly(x, k)", DATA, variables={"k": 2}).shape[1] == 3
    designs = [learn_design("y ~ poly(x, d) + ns(z, k)", DATA)[0] for d in (1, 2)]
    assert [len(design.names) for design in designs] == [5, 6]
    outside = np.arange(72)  # noqa: F841
    with pytest.raises(gf.FormulaError, match="put values for rows in the data"):
        learn_design("y ~ outside", DATA)


def test_callers_functions():
    functions = {"cube": lambda x, Plus=0: x**3 + Plus, "center": lambda x: x - x.mean()}
    design, frame = learn_design("y ~ cube(x, Plus=1)", DATA, functions=functions)
    np.testing.assert_allclose(dense(design, frame)[:, 1], DATA.x**3 + 1)
    loaded = replace(design.reader, predictors=(replace(design.reader.predictors[0]),))
    with pytest.raises(gf.FormulaError, match=r'functions=\{"cube"'):
        loaded.read(DATA)
    loaded.bind(functions)
    np.testing.assert_array_equal(dense(design, loaded.read(DATA)), dense(design, frame))
    with pytest.raises(gf.FormulaError, match="could not predict"):
        learn_design("y ~ center(x)", DATA, functions=functions)


def test_new_data():
    design, _ = learn_design("y ~ x + z + a + offset(log(k + 1))", DATA)
    reader = pickle.loads(pickle.dumps(design)).reader
    frame = reader.read(pd.DataFrame({"k": 0, "a": ["r", None], "z": 1, "x": 2}, index=["u", "u"]))
    np.testing.assert_array_equal(frame.spread(dense(design, frame))[:, 4], [1, np.nan])
    assert dense(design, reader.read(pd.DataFrame(columns=DATA.columns))).shape == (0, 5)
    assert reader.read({"k": np.e - 1, "a": "p", "z": 1, "x": 2}).offset.tolist() == [1]
    np.testing.assert_array_equal(reader.read(DATA, response=True).response.values, DATA.y)
    with pytest.warns(gf.ExtrapolationWarning, match=r"x is outside 0.1 to 10.*z is") as caught:
        reader.read(DATA.assign(x=DATA.x + 1, z=9, k=99))
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(gf.DataError, match=r"'Q'.*Did you mean 'q'"):
        reader.read(DATA.assign(a="Q"))
    with pytest.raises(gf.DataError, match="no column 'z'"):
        reader.read(DATA.drop(columns="z"))


def test_levels_match_by_name_whatever_their_type():
    reader, frame = read_variables("y ~ k", DATA, predictors="factor")
    for column in (DATA.k.astype(float), DATA.k.astype(str), DATA.k.astype("category")):
        np.testing.assert_array_equal(reader.read({"k": column}).codes("k"), frame.codes("k"))


def test_only_groups_may_meet_unseen_levels():
    reader, _ = read_variables("y ~ k", DATA, predictors="group")
    assert reader.read({"k": [2, 77]}).codes("k").tolist() == [2, -1]


def test_lags_shift_before_rows_are_dropped():
    data = {"y": [1, 2, np.nan, 4, 5, 6, 7]}
    reader, frame = read_variables("y ~ lag(y) + log(lag(y, 2))", data, subset="y != 6")
    assert frame.kept.tolist() == [6]
    assert frame.matrix(["lag(y)", "log(lag(y, 2))"]).tolist() == [[6, np.log(5)]]
    assert reader.read(data, warn=False).kept.tolist() == [2, 5, 6]


def test_conditions_and_factor_responses():
    options = {"response": "factor", "conditions": "either"}
    reader, frame = read_variables("k ~ . - c - l | a * b", DATA, **options)
    assert [variable.label for variable in reader.predictors] == ["y", "x", "z"]
    assert [variable.label for variable in reader.conditions] == ["a", "b"]
    assert frame.response.levels == tuple(range(11))
