"""What goes into a paper: the summary's order, tidy frames, fits side by side, and figures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gamformula as gf
from tests.simulated import table

DATA = table()


@pytest.mark.parametrize(
    ("formula", "family", "in_r_gam"),
    [
        ("y ~ s(x) + lo(z) + g", "gaussian", True),
        ('y ~ s(x, df="auto") + g', "gaussian", False),
        ("y ~ s(x) + re(site)", "gaussian", False),
        ("count ~ s(x) + g", "nb", False),
    ],
)
def test_the_summary_leads_with_whole_terms(formula, family, in_r_gam):
    summary = gf.gam(formula, DATA, family).summary()
    text = str(summary)
    assert text.index("Whole Terms") < text.index("Coefficients")
    assert ("Anova for Parametric" in text) == ("Anova for Nonparametric" in text) == in_r_gam
    assert ("Non-linear Parts" in text) != in_r_gam
    row = next(line for line in text.splitlines() if "[linear part]" in line)
    assert len(row.partition("]")[2].split()) == 2
    assert summary.coefficients.notna().all(axis=None)


def test_check_names_what_it_could_not_check():
    data = DATA.assign(k=np.arange(200) % 3)
    text = str(gf.gam("y ~ s(x, 8) + g + k + z:v + re(site)", data).check())
    assert all(f"Not checked: {label} (" in text for label in ("g", "k", "z:v", "re(site)"))
    assert str(gf.gam("y ~ g", DATA).check()).startswith("Not checked: g")


def test_tidy_and_glance_hold_the_fit():
    fit = gf.gam("hit ~ s(x) + g", DATA, "binomial")
    expected = np.column_stack((fit.params, fit.bse, fit.params / fit.bse, fit.pvalues))
    assert_allclose(fit.tidy().iloc[:, 1:5], expected)
    ratios = fit.tidy(exponentiate=True, level=0.9)
    assert_allclose(ratios[["conf.low", "conf.high"]], np.exp(fit.conf_int(0.9)))
    assert_allclose(fit.tidy(False)["p.value"], fit.summary().terms["Pr(calibrated)"])
    assert_allclose(fit.glance()[["logLik", "AIC", "BIC"]], [[fit.llf, fit.aic, fit.bic]])


@pytest.mark.parametrize(
    ("formula", "first", "second", "cause"),
    [
        ("y ~ x", {}, {"family": "t"}, "how weights enter"),
        ("y ~ x", {}, {"weights": None}, "how weights enter"),
        ("exp(y) ~ x", {"family": "Gamma(link=log)"}, {"dispersion": "~ 1"}, "how weights enter"),
        ("Surv(exp(y), x > 0.2) ~ x", {}, {"formula": ". ~ . + strata(g)"}, "their strata"),
        ("y ~ x", {}, {"dispersion": "~ 1"}, ""),
    ],
)
def test_likelihoods_on_different_scales_are_said_to_be(formula, first, second, cause):
    fit = gf.gam(formula, DATA, weights="1 + x", **first)
    last = gf.compare(fit, fit.update(**second)).notes[-1]
    assert last.startswith(f"The fits differ in {cause}" if cause else "Signif. codes")


def test_a_weighted_t_is_not_tested_against_a_gaussian_in_silence():
    normal, student = (gf.gam("y ~ x", DATA, name, weights="x") for name in ("gaussian", "t"))
    assert gf.anova(normal, student).body.unreliable == (2,)
    assert not gf.anova(normal.update(weights=None), student.update(weights=None)).body.unreliable


def test_fits_stand_side_by_side():
    data = DATA.assign(g=DATA["g"].replace({"b": "<b> & 5%"}))
    line, curve = gf.gam("y ~ x + g", data), gf.gam("y ~ s(x) + g", data)
    result = gf.compare(line, curve, names=["Line", "Curve"], stars=False)
    assert result.table.loc["x"].tolist() == [f"{line.params['x']:.2f}", ""]
    assert result.table.loc["s(x)"].tolist() == ["", "edf 4.0"]
    assert result.table.loc["AIC", "Curve"] == f"{curve.aic:.1f}"
    assert "&lt;b&gt;" in gf.compare(gf.gam('y ~ C(g, ref="a")', data)).to_html()
    assert "do not compare" not in result.to_markdown()
    assert "do not compare" in gf.compare(line, line.update(subset="x > 0.2")).to_latex()
    for statistic in ("interval", "p"):
        assert str(gf.compare(gf.gam("y ~ 1", data), line, statistic=statistic, exponentiate=True))
    with pytest.raises(ValueError, match="2 different names"):
        gf.compare(line, curve, names=["a", "a"])
    with pytest.raises(TypeError, match=r"compare\(\*fits\)"):
        gf.compare([line, curve])


def test_a_ratio_is_drawn_against_its_reference_on_a_log_axis():
    fit = gf.gam("count ~ s(x) + g + s(z, 2, by=v) + re(site) + cut(w, 3)", DATA, "poisson")
    ax = fit.plot("s(x)", type="ratio", reference=0.4).axes[0]
    x, y = ax.lines[0].get_data()
    assert_allclose(y, fit.partial_effect("s(x)", x, type="ratio", reference=0.4)["fit"])
    assert (ax.get_yscale(), ax.get_ylabel(), ax.get_title()) == (
        "log",
        "Rate ratio",
        "Against x=0.4",
    )
    assert all(each.get_yscale() == "log" for each in fit.plot(type="ratio").axes)
    with pytest.raises(ValueError, match="Ratios need a log"):
        gf.gam("y ~ x", DATA).plot(type="ratio")


@pytest.mark.parametrize("interval", ["confidence", "prediction"])
def test_predictions_are_drawn_over_the_data(interval):
    fit = gf.gam("amount ~ s(x) + g + z", DATA, "Gamma", link="log")
    ax = fit.plot_predictions("x", by="g", at={"z": 0.5}, interval=interval).axes[0]
    assert (len(ax.lines), ax.get_title()) == (3, "z = 0.5")
    x, y = ax.lines[1].get_data()
    expected = fit.predict({"x": x, "g": "b", "z": 0.5}, interval=interval)
    assert_allclose(y, expected["fit"])
    points, band = ax.collections[2:4]
    assert len(points.get_offsets()) == (DATA["g"] == "b").sum()
    assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(expected["upper"].max())


def test_long_labels_stay_within_the_figure():
    name = "age_of_the_respondent_at_the_time_of_the_first_interview_in_years"
    data = DATA.assign(g=DATA["g"] + ", or any equivalent qualification that was obtained abroad")
    fit = gf.gam(f"y ~ g + s({name}, by=g)", data.rename(columns={"x": name}))
    for figure in (fit.plot(), fit.plot_predictions(name, "g"), fit.avg_slopes().plot()):
        figure.draw_without_rendering()
        drawn, whole = figure.get_tightbbox(), figure.bbox_inches.padded(0.02)
        assert whole.contains(*drawn.p0)
        assert whole.contains(*drawn.p1)
        assert all(ax.bbox.width > 2 * figure.dpi for ax in figure.axes)
