"""Cox's model against R's survival package and a naive partial likelihood, on simulated data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gamformula as gf
from gamformula.engine.additive import profiling
from gamformula.numerics import risk_sets
from gamformula.numerics.risk_sets import RiskSets

R = json.loads((Path(__file__).parents[1] / "reference" / "survival.json").read_text())
DATA = pd.DataFrame(R["data"])


@pytest.mark.parametrize("case", R["fits"], ids=lambda case: case["formula"])
def test_every_figure_is_that_of_coxph(case):
    fit = gf.gam(case["formula"], DATA, weights="w" if case["weighted"] else None)
    curves = fit.survival(DATA.head(2), R["times"], interval="confidence")
    ours = {name: getattr(fit, name) for name in ("params", "bse", "llf", "bic", "concordance")} | {
        "martingale": fit.residuals("martingale"),
        "clustered": fit.update(errors="cluster(id)").bse * np.sqrt(29 / 30),
        "zph": fit.check_hazards().frame["Chisq"],
        "survival": curves["fit"],
        "lower": curves["lower"],
    }
    for name, value in ours.items():
        assert_allclose(value, case[name], atol=1e-5, err_msg=name)


@pytest.mark.parametrize("transform", R["clocks"])
def test_proportional_hazards_are_tested_and_drawn_as_by_cox_zph(transform):
    fit, case = gf.gam("Surv(stop, event) ~ x + z", DATA), R["clocks"][transform]
    assert_allclose(fit.check_hazards(transform).frame["Chisq"], case["zph"], atol=1e-5)
    points = fit.plot_hazards(transform).axes[0].collections[0].get_offsets()
    assert_allclose(np.sort(points, axis=0).T, [case["time"], case["x"]], atol=1e-5)


def test_the_errors_of_a_smooth_fit_are_those_of_the_naive_sums():
    rows = DATA.assign(stop=DATA["stop"] + np.linspace(0, 0.01, len(DATA)))
    fit = gf.gam("Surv(stop, event) ~ s(x) + g", rows)
    design, risks = fit.design_matrix(rows).to_numpy(), fit.predict().to_numpy()

    def variances(gaps):
        return ((gaps @ fit.full_cov().to_numpy()) * gaps).sum(axis=1)

    link = fit.predict(type="link", se_fit=True)
    # A smoother's errors are computed to 0.1%.
    assert_allclose(link["se"], np.sqrt(variances(design - design.mean(axis=0))), rtol=1e-3)
    times = rows["stop"][(rows["event"] == 1) & (rows["stop"] <= 8)].to_numpy()
    at_risk = (rows["stop"].to_numpy() >= times[:, None]) * risks
    jumps = 1 / at_risk.sum(axis=1)
    mean, hazards = jumps**2 @ at_risk @ design / jumps.sum(), risks * jumps.sum()
    logs = np.sqrt(jumps @ jumps / jumps.sum() ** 2 + variances(design - mean))
    curves = fit.survival(times=8, interval="confidence")
    assert_allclose(curves["se"][8], np.exp(-hazards) * hazards * logs, rtol=1e-3)
    assert fit.survival(times=rows["stop"].max()).notna().all(axis=None)


def test_many_strata_and_a_frailty_are_those_of_coxph():
    sets = gf.gam("Surv(stop, event) ~ x + z + strata(id)", DATA)
    frail = gf.gam("Surv(stop, event) ~ x + g + (1 | id)", DATA)
    for fit, case in ((sets, R["sets"]), (frail, R["frailty"])):
        assert_allclose([fit.params, fit.bse], [case["params"], case["bse"]], atol=1e-4)
    assert frail.random_effects["sd"].item() == pytest.approx(R["frailty"]["sd"], abs=1e-3)


def test_the_route_for_many_levels_is_close(monkeypatch):
    monkeypatch.setattr(profiling, "_MOST_EXACT", 0)
    fit, case = gf.gam("Surv(stop, event) ~ x + g + (1 | id)", DATA), R["frailty"]
    assert (np.abs(fit.params - case["params"]) < 0.25 * fit.bse).all()
    assert_allclose(fit.bse, case["bse"], rtol=0.05)


def test_a_smooth_fit_has_the_naive_partial_likelihood():
    fit = gf.gam("Surv(start, stop, event) ~ s(x) + lo(z) + offset(w) + strata(s)", DATA)
    rows, total = DATA.assign(risk=fit.predict()), 0.0
    for (stratum, time), tied in rows[rows["event"] == 1].groupby(["s", "stop"]):
        at_risk = rows["risk"][
            (rows["s"] == stratum) & (rows["start"] < time) & (rows["stop"] >= time)
        ]
        gone = tied["risk"].sum() * np.arange(len(tied)) / len(tied)
        total += np.log(tied["risk"]).sum() - np.log(at_risk.sum() - gone).sum()
    assert fit.llf == pytest.approx(total)
    assert fit.predict(type="link").mean() == pytest.approx(0, abs=1e-9)


def test_a_constant_in_the_offset_changes_nothing():
    plain, far = (gf.gam(f"Surv(stop, event) ~ x + offset(z + {c})", DATA) for c in (0, 1000))
    assert_allclose(far.predict(DATA), plain.predict(DATA))
    assert_allclose(far.survival(DATA, 8), plain.survival(DATA, 8))


def test_every_coding_of_the_status_gives_one_fit():
    forms = ["stop, event", "stop, event + 1", "stop, event == 1", "event=event, time=stop / 7"]
    forms += ["stop, factor(event)", 'stop, factor(event + 1), type="right"']
    forms += ["(stop / 10 + x) - x, event"]  # whose ties differ by rounding
    assert np.ptp([gf.gam(f"Surv({form}) ~ x", DATA).llf for form in forms]) < 1e-9


def test_curves_quantiles_and_draws_agree_and_are_saved(tmp_path):
    fit, new = gf.gam("Surv(stop, event) ~ s(x) + strata(s)", DATA), DATA.head(3)
    curves = fit.survival(new, [0, 3, 8, 1e4])
    assert (curves[0] == 1).all()
    assert fit.survival(new, [pd.Timedelta(days=3)])[3].equals(curves[3])
    assert curves[1e4].isna().all()
    assert_allclose((fit.simulate(8000, newdata=new) > 3).mean(axis=1), curves[3], atol=0.02)
    median = fit.predict_quantiles(new[1:2], 0.5).to_numpy().item()
    before, after = fit.survival(new[1:2], [median - 0.1, median]).iloc[0]
    assert before > 0.5 >= after
    assert fit.survival(new.assign(s=[1, np.nan, 2]), 3)[3].isna().tolist() == [False, True, False]
    fit.save(tmp_path / "model")
    pd.testing.assert_frame_equal(gf.load(tmp_path / "model").survival(new), fit.survival(new))
    assert len(fit.plot_survival(new).axes[0].get_legend().texts) == 3
    assert fit.plot_hazards().axes[0].has_data()
    assert fit.plot(type="ratio").axes[0].get_ylabel().startswith("Hazard ratio")


def test_sums_in_blocks_of_times_change_nothing(monkeypatch):
    formula = "Surv(start, stop, event) ~ s(x, auto) + g + strata(s)"
    whole = gf.gam(formula, DATA).bse
    monkeypatch.setattr(risk_sets, "_ENTRIES", 20)
    assert_allclose(gf.gam(formula, DATA).bse, whole, rtol=1e-7)


def test_a_stiff_curve_is_named_and_serial_noise_is_not():
    rng = np.random.default_rng(0)
    x = np.sort(rng.random(1500))
    data = {"x": x, "time": rng.exponential(np.exp(-np.sin(25 * x))), "event": np.ones(1500)}
    (remark,) = gf.gam("Surv(time, event) ~ s(x)", data).summary().remarks
    assert "s(x) has too few df" in remark
    assert gf.gam("Surv(time, event) ~ x", data).summary().remarks == ()


def test_whole_terms_hold_their_level_with_few_events_for_each_df():
    def p_values(rng):
        data = dict(zip("abcd", rng.random((4, 90)), strict=True), t=rng.exponential(size=90))
        fit = gf.gam("Surv(t, t > 0) ~ s(a) + s(b) + s(c) + s(d)", data)
        return fit.summary().terms["Pr(calibrated)"]

    rejected = np.less([p_values(np.random.default_rng(seed)) for seed in range(60)], 0.05)
    assert 0.01 < rejected.mean() < 0.08


def test_average_survival_is_that_of_its_rows():
    fit = gf.gam("Surv(stop, event) ~ s(x) + z + strata(s)", DATA)
    curves = fit.survival(DATA, [0, 3, 8], interval="confidence")
    assert_allclose(fit.avg_predictions(times=[0, 3, 8])["fit"], curves["fit"].mean())
    alone = fit.avg_predictions(times=[0, 3, 8], newdata=DATA.head(1))
    assert_allclose(alone["se"], curves["se"].iloc[0], atol=1e-12)
    low, high = (fit.survival(DATA.assign(z=z), 8)[8].groupby(DATA["s"]).mean() for z in (0.2, 0.7))
    gaps = fit.avg_comparisons({"z": (0.2, 0.7)}, by="s", times=8)
    assert_allclose(gaps["fit"], high - low)
    assert list(gaps)[:4] == ["term", "contrast", "s", "time"]
    with pytest.raises(ValueError, match="is for Cox models"):
        gf.gam("stop ~ x", DATA).avg_slopes(times=3)


def test_strata_are_compared_by_their_survival():
    fit = gf.gam("Surv(stop, event) ~ x + strata(s)", DATA)
    means = [fit.survival(DATA.assign(s=s), 8)[8].mean() for s in (1, 2)]
    assert_allclose(fit.avg_predictions(at={"s": [1, 2]}, times=8)["fit"], means)
    gaps = fit.avg_comparisons("s", times=8, newdata=DATA)
    assert gaps["fit"].iloc[0] == pytest.approx(means[1] - means[0])
    holed = DATA.assign(s=DATA["s"].mask(DATA.index < 9))
    average = fit.avg_predictions(times=8, newdata=holed)["fit"].item()
    assert average == pytest.approx(fit.survival(DATA[9:], 8)[8].mean())
    with pytest.raises(ValueError, match="strata have no relative hazard"):
        fit.avg_comparisons("s")
    with pytest.raises(ValueError, match="no time in it"):
        fit.avg_predictions(times=[])


def test_a_slope_of_survival_leaves_out_the_jump_between_strata():
    rows = DATA.assign(age=(4 * DATA["z"]).round())
    made, given = (
        gf.gam(f"Surv(stop, event) ~ age + strata({strata})", rows.assign(old=rows["age"] > 2))
        for strata in ("age > 2", "old")
    )
    assert_allclose(*(fit.avg_slopes("age", times=8)["fit"] for fit in (made, given)))


def test_copies_of_a_row_within_its_cluster_add_nothing_to_survival():
    rows = DATA.assign(stop=DATA["stop"] + np.linspace(0, 0.01, len(DATA)), row=DATA.index)
    once, thrice = (
        gf.gam("Surv(stop, event) ~ x", pd.concat([rows] * copies), errors="cluster(row)")
        for copies in (1, 3)
    )
    errors = [
        fit.avg_predictions(times=8)["se"].item()
        for fit in (thrice, once, once.update(errors=None))
    ]
    assert_allclose(errors, errors[0], rtol=0.1)


def test_robust_errors_of_survival_ignore_the_scale_of_sampling_weights():
    def error(weights, errors):
        fit = gf.gam("Surv(stop, event) ~ x", rows, weights=weights, errors=errors)
        return fit.survival(DATA.head(1), 8, interval="confidence")["se"].to_numpy().item()

    rows = DATA.assign(row=DATA.index)
    alone = error("w", "cluster(row)") * np.sqrt(119 / 120)
    assert_allclose([error("w / 100", "robust"), error("100 * w", "robust")], alone)


def test_cross_validation_prefers_the_true_predictor():
    errors = [gf.cross_validate(f"Surv(stop, event) ~ {x}", DATA, folds=4).error for x in "xz"]
    assert errors[0] < errors[1] - 0.1


@pytest.mark.parametrize("term", ["I(stop > 20 & event == 0)", "I(-stop)"])
def test_an_infinite_hazard_ratio_is_named(term):
    with pytest.warns(gf.SeparationWarning, match="hazard ratios are infinite"):
        fit = gf.gam(f"Surv(stop, event) ~ x + {term}", DATA, max_iterations=40)
    assert fit.summary().spoiled == (term,)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Surv(stop - 3, event) ~ x", {}, "time stop - 3 is negative in"),
        ("Surv(stop, start, event) ~ x", {}, "not after the start time"),
        ("Surv(stop, 0 * event) ~ x", {}, "no events"),
        ("Surv(stop, event + s - 1) ~ x", {}, "must be logical, 0/1 or 1/2"),
        ("Surv(stop, g) ~ x", {}, "Say which is the event"),
        ("Surv(stop) ~ x", {}, "Only right censoring"),
        ("Surv(stop, event) ~ s + strata(s)", {}, "s has no hazard ratio"),
        ("Surv(stop, event) ~ x * strata(s)", {}, "cannot be in an interaction"),
        ("Surv(stop, event) ~ x + cluster(id)", {}, "Pass errors="),
        ("Surv(stop, event) ~ x - 1", {}, "baseline for an intercept"),
        ("Surv(stop, event) ~ x", {"family": "poisson"}, "not by the poisson family"),
        ("stop ~ x", {"family": "cox"}, "needs a response such as Surv"),
        ("Surv(stop, event) ~ x", {"errors": "ar1(1)"}, "cannot be used in this cox model"),
        ("Surv(stop, event) ~ x", {"errors": "robust(type=HC3)"}, "only the types"),
        ("Surv(stop, event) ~ x + (1 | id)", {"errors": "robust"}, "with random effects"),
    ],
)
def test_bad_input_is_refused(formula, options, message):
    with pytest.raises(ValueError, match=message):
        gf.gam(formula, DATA, **options)


@pytest.mark.parametrize("cached", [5, 10_000])
def test_concordance_is_the_share_of_pairs_however_the_rows_are_split(cached, monkeypatch):
    monkeypatch.setattr("gamformula.numerics.risk_sets.CACHED_ROWS", cached)
    rng = np.random.default_rng(0)
    start, length, scores, strata = rng.integers([[5], [20], [70], [3]], size=(4, 300))
    stop, is_event, weights = start + 1.0 + length, rng.random(300) < 0.7, rng.random(300)
    outlasts = (stop > stop[:, None]) | ((stop == stop[:, None]) & ~is_event)
    comparable = outlasts & (start < stop[:, None]) & (strata == strata[:, None])
    pairs = comparable * np.outer(weights * is_event, weights)
    expected = (pairs * (1 + np.sign(scores[:, None] - scores)) / 2).sum() / pairs.sum()
    sets = RiskSets.of(start.astype(float), stop, is_event, strata)
    assert sets.concordance(scores, weights) == pytest.approx(expected)
