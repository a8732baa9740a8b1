"""Effects of variables: against R's marginaleffects, by their definitions, and by simulation."""

import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import gamformula as gf
from gamformula.models.additive import scenarios
from tests.simulated import table
from tests.written import quietly

CASES = json.loads((Path(__file__).parents[1] / "reference/effects.json").read_text())["cases"]
DATA = table().assign(k=np.arange(200) % 9)


@pytest.fixture(scope="module")
def fit():
    return gf.gam("hit ~ s(x, 3) + g * z + re(site)", DATA, "binomial")


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['family']} {case['call']}")
def test_the_numbers_are_those_of_marginaleffects(case, load):
    data = load("AER/SwissLabor").assign(mother=lambda rows: 1.0 * (rows["youngkids"] > 0))
    fit = gf.gam(case["formula"], data, case["family"], tolerance=1e-8)
    ours = eval(f"fit.{case['call']}", {"fit": fit, "data": data})
    assert_allclose(ours["fit"], case["fit"], rtol=0, atol=2e-3 * min(case["se"]))
    assert_allclose(ours["se"], case["se"], rtol=2e-3)


def test_intervals_hold_their_level():
    rng, hits, runs = np.random.default_rng(0), [], 300
    x, z, g = rng.random(400), rng.random(400), rng.choice(["a", "b"], 400)

    def mean(x, g):
        return special.expit(np.sin(3 * x) + z + 0.6 * (g == "b") - 1.8)

    truths = [
        np.mean(mean(x + 1e-6, g) - mean(x - 1e-6, g)) / 2e-6,
        mean(x, "b").mean() / mean(x, "a").mean(),
        mean(0.3, g).mean(),
    ]
    for _ in range(runs):
        data = {"x": x, "z": z, "g": g, "y": rng.random(400) < mean(x, g)}
        fit = gf.gam("y ~ s(x) + z + g", data, "binomial")
        found = (
            fit.avg_slopes("x"),
            fit.avg_comparisons("g", "ratio"),
            fit.avg_predictions(at={"x": 0.3}),
        )
        hits.append(
            [e["lower"][0] < true < e["upper"][0] for e, true in zip(found, truths, strict=True)]
        )
    assert_allclose(np.mean(hits, axis=0), 0.95, atol=3 * np.sqrt(0.95 * 0.05 / runs))


def test_a_slope_in_a_line_is_its_coefficient():
    fit = gf.gam("y ~ x + g", DATA)
    effects = fit.avg_slopes(["x", "g"])
    expected = np.column_stack((fit.params, fit.bse, fit.conf_int(), fit.pvalues))[1:]
    assert_allclose(effects.iloc[:, 2:], expected, rtol=1e-6)
    assert effects["contrast"].tolist() == ["dY/dX", "b - a", "c - a"]


@pytest.mark.parametrize(
    "steps",
    [
        "cut(k, c(-1, 3, 5, 8))",
        "I(k > 0)",
        "I(2 * (k > 0))",
        "floor(k / 4)",
        "I(1 * (k >= 8))",
        "re(k)",
    ],
)
def test_a_jump_is_no_part_of_a_slope(steps):
    fit = gf.gam(f"I(y + (k > 3)) ~ k + {steps}", DATA)
    assert_allclose(fit.slopes("k")["fit"], fit.params["k"], rtol=1e-5)
    assert_allclose(fit.slopes("k")["se"], fit.bse["k"], rtol=1e-5)


def test_a_slope_stays_where_the_formula_has_a_value():
    data = DATA.assign(x=np.geomspace(1e-3, 1e6, 200))
    fit = gf.gam("y ~ log(x) + sqrt(k)", data)
    assert_allclose(fit.slopes("x")["fit"], fit.params["log(x)"] / data["x"], rtol=1e-4)
    assert np.isfinite(fit.slopes("k")["fit"]).all()


def test_statistics_stay_frozen_and_lags_move_together():
    fit = gf.gam("y ~ scale(x) + lag(x, 2, by=g) + lag(z)", DATA)
    total = fit.params.iloc[1] / DATA["x"][fit.fittedvalues.index].std() + fit.params.iloc[2]
    assert_allclose(fit.slopes("x")["fit"], total, rtol=1e-6)
    assert fit.avg_comparisons("x")["fit"][0] == pytest.approx(total)
    assert fit.avg_slopes("z")["fit"][0] == pytest.approx(fit.params["lag(z)"])
    assert np.isfinite(fit.plot_predictions("x").axes[0].lines[0].get_ydata()).all()


def test_a_distributed_lag_has_its_long_run_effect():
    fit, step = gf.gam("count ~ s(lag(x, 0:4)) + g", DATA, "poisson"), 1e-6
    above, below = (quietly(fit.predict, DATA.assign(x=DATA["x"] + by)) for by in (step, -step))
    slope = (above - below).mean() / (2 * step)
    assert fit.avg_slopes("x")["fit"][0] == pytest.approx(slope, rel=1e-4)
    means = [fit.predict(DATA.assign(x=x)).mean() for x in (0.2, 0.7)]
    assert fit.avg_comparisons({"x": (0.2, 0.7)})["fit"][0] == pytest.approx(means[1] - means[0])
    assert "lag(x, 4)" in str(fit.equation())


def test_dates_have_slopes_per_day():
    data = DATA.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(200), "D"))
    fit = gf.gam("y ~ day", data)
    found = [
        fit.avg_slopes("day"),
        fit.avg_comparisons({"day": "2 days"}),
        fit.avg_comparisons({"day": ("2020-02-01", pd.Timestamp("2020-02-04"))}),
    ]
    assert_allclose(
        [each["fit"][0] for each in found], fit.params["day"] * np.arange(1, 4), rtol=1e-5
    )


def test_levels_of_any_type_and_any_reference():
    data = DATA.assign(flag=DATA["v"] > 0.5, code=pd.Categorical(DATA["k"] % 3))
    fit = gf.gam('y ~ flag + code + C(g, ref="b") + factor(site)', data)
    effects = fit.avg_comparisons()
    assert_allclose(effects["fit"], fit.params[1:])
    assert effects["contrast"][:5].tolist() == ["TRUE - FALSE", "1 - 0", "2 - 0", "a - b", "c - b"]
    assert len(fit.avg_comparisons({"g": "pairwise"})) == 3


def test_rows_are_those_that_were_used_and_groups_keep_their_order():
    data = DATA.assign(
        x=DATA["x"].mask(DATA["k"] == 0),
        size=pd.Categorical(DATA["g"].mask(DATA["g"] == "a"), ["c", "b"]),
    ).set_axis(np.arange(200)[::-1])
    before, fit = data.copy(), gf.gam("y ~ s(x)", data, subset="z < 0.9")
    means = fit.predict().groupby(data["size"], dropna=False, observed=True).mean()
    assert_allclose(fit.avg_predictions("size")["fit"], means)
    assert fit.slopes("x").index.equals(fit.predict().index)
    new = quietly(fit.slopes, "x", newdata=data)
    assert new["fit"].isna().equals(data["x"].isna())
    pd.testing.assert_frame_equal(data, before)


def test_blocks_change_nothing(fit, monkeypatch):
    def results():
        return fit.avg_slopes(by="g"), fit.comparisons("g", "ratio"), fit.avg_predictions("site")

    whole = results()
    monkeypatch.setattr(scenarios, "_BLOCK_ENTRIES", 3_000)
    for first, second in zip(whole, results(), strict=True):
        pd.testing.assert_frame_equal(first, second, rtol=1e-6)


def test_memory_is_that_of_a_block():
    data = table(300_000)
    fit = gf.gam("hit ~ s(x) + ns(z, 30)", data.head(2_000), "binomial")
    tracemalloc.start()
    quietly(fit.avg_slopes, "x", newdata=data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300_000 * 30 * 8


def test_an_empty_cell_gives_no_number():
    fit = quietly(gf.gam, "y ~ g * factor(k > 4)", DATA[(DATA["g"] != "c") | (DATA["k"] <= 4)])
    with pytest.warns(gf.RankWarning, match="aliased"):
        assert fit.avg_comparisons("g")["fit"].isna().tolist() == [False, True]


def test_a_value_beyond_the_data_is_announced(fit):
    with pytest.warns(gf.ExtrapolationWarning, match="x is outside"):
        fit.avg_comparisons({"x": (0.5, 2)})
    assert "beyond its data in 100% of the rows" in str(fit.avg_comparisons("x"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("avg_slopes('v')", "'v', which is not a column that the model reads"),
        ("avg_slopes('s(x, 3)')", "Did you mean 'x'"),
        ("avg_slopes('x', by='gg')", "no column 'gg'"),
        ("avg_slopes('x', at={'g': 'd'})", "g has no level 'd'"),
        ("avg_slopes('x', at={'site': 99})", "site has no level 99"),
        ("avg_slopes('x', at={'z': 'high'})", "z must be given in numbers"),
        ("avg_slopes('x', at={'z': float('nan')})", "missing or infinite"),
        ("avg_slopes('x', at=[1])", "at must be a dict"),
        ("avg_slopes('x', type='terms')", "type must be one of"),
        ("avg_slopes('x', level=95)", "level must be between"),
        ("avg_slopes('x', weights='y')", "none negative"),
        ("avg_slopes('g', slope='eyex')", "no elasticity"),
        ("avg_slopes({'x': 1})", "names of columns"),
        ("avg_comparisons({'x': (1, 2, 3)})", "two values of x"),
        ("avg_comparisons({'x': 'pairwise'})", "x is numeric"),
        ("avg_comparisons({'g': 2})", "g has levels"),
        ("avg_comparisons('g', 'ratio', type='link')", "needs predictions that are positive"),
        ("plot_predictions('x', by='x')", "runs along the axis"),
        ("plot(type='ratio', reference=0.5)", "Name one term"),
        ("plot(type='ratio', reference={'v': 0.5})", "reference names 'v'"),
    ],
)
def test_a_wrong_request_is_explained(fit, call, message):
    with pytest.raises(ValueError, match=message):
        eval(f"fit.{call}")


def test_steps_alone_have_no_slope():
    with pytest.raises(ValueError, match=r"breaks of x.*avg_comparisons"):
        gf.gam("y ~ cut(x, 3)", DATA).avg_slopes("x")


def test_a_loaded_model_needs_rows(fit, tmp_path):
    fit.save(tmp_path / "model")
    loaded = gf.load(tmp_path / "model")
    with pytest.raises(gf.DataError, match=r"avg_slopes\(\) without newdata"):
        loaded.avg_slopes("x")
    one = loaded.slopes(["x", "g"], newdata=DATA.head(1))
    assert_allclose(one["fit"], fit.slopes(["x", "g"]).loc[0, "fit"], rtol=1e-5)
    assert loaded.plot_predictions("x", newdata=DATA).axes[0].collections


def test_a_result_is_a_dataframe_that_prints_exports_and_draws(fit):
    effects = fit.avg_slopes("x", by="g")
    assert str(effects).startswith("Average slope of P(hit), with 95% intervals\nterm  contrast  g")
    assert str(pickle.loads(pickle.dumps(effects))) == str(effects)
    assert type(effects.round(2)) is pd.DataFrame
    assert r"p\_value" in effects.to_latex()
    assert 'class="dataframe"' in effects.to_html(index=False)
    assert "first and last 5 of 200 rows" in str(fit.slopes("x"))
    assert [each.get_text() for each in effects.plot().axes[0].get_xticklabels()] == list("abc")
    curve = fit.partial_effect("s(x, 3)", type="ratio", reference=0.5)
    assert curve.plot().axes[0].get_yscale() == "log"
    assert curve.plot(x="x", y="fit").get_xlabel() == "x"
    for other in (fit.slopes(), fit.avg_predictions(), fit.partial_effect("g:z")):
        assert other.plot().axes[0].has_data()


def test_the_error_of_an_expected_class_allows_for_the_thresholds():
    data = gf.datasets.wages(300)
    fit = gf.gam("I(floor(wage / 50)) ~ s(age) + hours", data.query("wage < 200"), "ordinal")
    alone = [fit.avg_predictions(newdata=data[row : row + 1])["se"].item() for row in range(3)]
    assert_allclose(fit.predict(data.head(3), se_fit=True)["se"], alone)
