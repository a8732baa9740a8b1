"""Predictions, effects, comparisons and diagnostics of a fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gamformula as gf
from tests.simulated import EVERY_TERM, table

DATA = table(300)
FAMILIES = [
    ("y", "gaussian", None),
    ("hit", "binomial", None),
    ("count", "poisson", None),
    ("amount", "Gamma", "log"),
    ("amount", "inverse.gaussian", "log"),
]


@pytest.mark.parametrize("term", EVERY_TERM)
def test_new_data_comes_back_row_for_row(term):
    fit = gf.gam(f"count ~ {term} + offset(v)", DATA, "poisson")
    new = DATA.head(6).set_axis(list("aabbcd")).assign(x=lambda f: f.x.mask(f.index == "c"))
    out = fit.predict(new, interval="confidence")
    assert out.index.equals(new.index)
    assert out.isna().all(axis=1).tolist() == [False] * 4 + [True, False]
    assert_allclose(out.dropna(), fit.predict(interval="confidence").iloc[[0, 1, 2, 3, 5]])
    for kind in ("response", "terms"):
        assert len(fit.predict(new.head(0), kind, interval="simultaneous")) == 0


@pytest.mark.parametrize("term", EVERY_TERM)
def test_terms_are_centred_and_add_up(term):
    fit = gf.gam(f"hit ~ {term} + v", DATA, "binomial")
    terms = fit.predict(type="terms")
    assert np.ptp(fit.linear_predictor - terms.sum(axis=1)) < 1e-9
    assert_allclose(terms.drop(columns="re(site)", errors="ignore").mean(), 0, atol=1e-10)


def test_many_rows_at_once_equal_a_few_at_a_time():
    data = table(4000)
    fit = gf.gam("y ~ s(x) + te(x, z) + lo(v) + re(site)", data, weights="w")
    few = fit.predict(data.head(50), se_fit=True)
    assert_allclose(fit.predict(se_fit=True).head(50), few, rtol=1e-9)


def test_intervals_are_made_on_the_link_scale():
    fit = gf.gam("amount ~ s(x)", DATA, "Gamma")
    link, mean = (fit.predict(type=kind, interval="confidence") for kind in ("link", "response"))
    assert_allclose(link.upper - link.fit, stats.t.ppf(0.975, fit.df_resid) * link.se)
    assert_allclose(mean[["lower", "upper"]], 1 / link[["upper", "lower"]])
    assert_allclose(mean.se, link.se * mean.fit**2)


def test_a_simultaneous_band_for_a_line_nears_that_of_scheffe():
    fit = gf.gam("y ~ x", DATA)
    with pytest.warns(gf.ExtrapolationWarning):
        band = fit.predict(
            {"x": 0.5 + np.tan(np.linspace(-1.5, 1.5, 300))}, interval="simultaneous"
        )
    expected = np.sqrt(2 * stats.f.ppf(0.95, 2, fit.df_resid))
    assert_allclose((band.upper - band.fit) / band.se, expected, rtol=0.02)


@pytest.mark.parametrize(("response", "family", "link"), FAMILIES)
def test_simulated_responses_have_normal_quantile_residuals(response, family, link):
    data = table(2000)
    fit = gf.gam(f"{response} ~ s(x) + z", data, family, link=link)
    draws = fit.simulate(2, seed=1)
    assert draws.equals(fit.simulate(2, seed=1))
    refit = gf.gam("sim_1 ~ s(x) + z", data.join(draws), family, link=link)
    assert stats.kstest(refit.residuals("quantile"), "norm").pvalue > 0.01


@pytest.mark.parametrize(("response", "family", "link"), [f for f in FAMILIES if f[0] != "hit"])
def test_prediction_intervals_cover_simulated_responses(response, family, link):
    fit = gf.gam(f"{response} ~ s(x) + z", DATA, family, link=link)
    limits, draws = fit.predict(interval="prediction", level=0.9), fit.simulate(100)
    covered = (draws.ge(limits.lower, axis=0) & draws.le(limits.upper, axis=0)).mean(axis=None)
    assert 0.895 < covered < (0.97 if family == "poisson" else 0.915)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("hit ~ x", DATA, "binomial"), "no useful prediction interval"),
        (("count ~ x", DATA, "quasipoisson"), "only a mean and a variance"),
    ],
)
def test_undefined_prediction_intervals_are_refused(arguments, words):
    with pytest.raises(ValueError, match=words):
        gf.gam(*arguments).predict(interval="prediction")


def test_new_rows_of_a_weighted_fit_need_their_weights():
    fit = gf.gam("y ~ s(x)", DATA, weights="w")
    with pytest.raises(ValueError, match="weights="):
        fit.predict(DATA, interval="prediction")
    given = fit.predict(DATA, interval="prediction", weights=DATA.w)
    assert_allclose(given, fit.predict(interval="prediction"))


def test_effects_agree_with_predictions():
    fit = gf.gam("hit ~ s(x) + z + g", DATA, "binomial")
    terms = fit.predict(type="terms", se_fit=True).xs("s(x)", axis=1, level=1)
    assert_allclose(fit.partial_effect("s(x)", at=DATA.x)[["fit", "se"]], terms)
    mean = fit.partial_effect("s(x)", at=DATA.x, type="response")["fit"]
    assert_allclose(np.log(mean / (1 - mean)), terms["fit"] + fit.linear_predictor.mean())


def test_odds_ratios_of_a_factor_are_its_coefficients():
    fit = gf.gam("hit ~ s(x) + g", DATA, "binomial")
    ratios = fit.partial_effect("g", type="ratio", reference="a")
    assert ratios["g"].tolist() == ["a", "b", "c"]
    assert_allclose(ratios[["lower", "upper"]][1:], np.exp(fit.conf_int().loc[["gb", "gc"]]))


@pytest.mark.parametrize("term", ["s(x, by=g)", "g:ns(x, 3)"])
def test_the_difference_of_two_levels_is_that_of_independent_predictions(term):
    fit = gf.gam(f"y ~ g + {term}", DATA)
    gap = fit.difference(term, "b", "c")
    b, c = (fit.predict(gap.assign(g=level), se_fit=True) for level in "bc")
    assert_allclose(gap["fit"], b["fit"] - c["fit"], atol=1e-9)
    assert_allclose(gap["se"], np.hypot(b["se"], c["se"]), rtol=1e-6)


def test_the_derivative_of_a_quadratic_and_its_average():
    fit = gf.gam("y ~ poly(x, 2, raw=TRUE)", DATA)
    rows = np.array([[0, 1, 2 * x] for x in (0.3, DATA.x.mean())])
    slopes = pd.concat(
        [fit.derivative(fit.edf.index[0], **how) for how in ({"at": 0.3}, {"average": True})]
    )
    assert_allclose(slopes["fit"], rows @ fit.params, rtol=1e-7)
    assert_allclose(slopes["se"] ** 2, np.diag(rows @ fit.cov_params() @ rows.T), rtol=1e-6)


@pytest.mark.parametrize("term", ["s(x, 6)", "lo(x)"])
def test_the_derivative_integrates_to_the_effect(term):
    fit = gf.gam(f"y ~ {term} + z", DATA)
    slope, effect = fit.derivative(term), fit.partial_effect(term)["fit"]
    assert np.trapezoid(slope["fit"], slope["x"]) == pytest.approx(
        effect.iloc[-1] - effect[0], 2e-3
    )


@pytest.mark.parametrize("term", ["s(x, 4)", "lo(x)", 's(x, df="auto")'])
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("hit", "binomial")])
def test_anova_and_summary_make_the_same_calibrated_test(term, response, family):
    data = DATA.assign(x=DATA.v)
    absent, line, bent = (
        gf.gam(f"{response} ~ s(z) + {x}", data, family) for x in ("1", "x", term)
    )
    summary = bent.summary()
    for smaller, expected in ((line, summary.nonparametric), (absent, summary.terms)):
        for order in ((smaller, bent), (bent, smaller)):
            p_value = gf.anova(*order).table["Pr(calibrated)"].iloc[1]
            assert p_value == pytest.approx(expected.loc[term, "Pr(calibrated)"], rel=1e-5)


def test_anova_tests_random_intercepts_as_summary_does():
    data = DATA.assign(y=DATA.v)
    small, large = gf.gam("y ~ s(x)", data), gf.gam("y ~ s(x) + re(site)", data)
    expected = large.summary().terms["Pr(calibrated)"].iloc[1]
    assert gf.anova(small, large).table["Pr(calibrated)"].iloc[1] == pytest.approx(expected)


def test_anova_has_no_calibrated_column_when_the_smoothers_agree():
    fits = gf.gam("y ~ s(x, 4)", DATA), gf.gam("y ~ s(x, df=4) + g", DATA)
    assert list(gf.anova(*fits).table)[-2:] == ["F", "Pr(>F)"]
    assert list(gf.anova(*fits, test="Chisq").table)[-1] == "Pr(>Chi)"
    assert gf.anova(fits[1]).table.equals(fits[1].summary().nonparametric)


def test_whole_terms_without_smoothers_are_type_two_f_tests():
    full = gf.gam("y ~ x * g + z", DATA)
    without_x, additive = gf.gam("y ~ g + z", DATA), gf.gam("y ~ x + g + z", DATA)
    expected = [without_x.deviance - additive.deviance, (additive.deviance - full.deviance) / 2]
    assert_allclose(full.summary().terms.loc[["x", "x:g"], "F"] * full.scale, expected)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"data": DATA[1:]}, "rows"),
        ({"data": DATA.set_axis(DATA.index + 1)}, "rows"),
        ({"formula": "amount ~ ."}, "response"),
        ({"weights": "w"}, "weights"),
        ({"family": "quasipoisson"}, "family"),
        ({"link": "sqrt"}, "link"),
    ],
)
def test_anova_refuses_fits_that_cannot_be_compared(changes, words):
    fit = gf.gam("count ~ x", DATA.assign(amount=DATA.amount.round()), "poisson")
    with pytest.raises(gf.DataError, match=words):
        gf.anova(fit, fit.update(**changes))


def test_concurvity_of_lines_is_their_r_squared():
    fit = gf.gam("y ~ x + z", DATA)
    assert_allclose(fit.concurvity(), DATA.x.corr(DATA.z) ** 2)
    assert_allclose(np.diag(fit.concurvity(pairwise=True)), 1)


def test_concurvity_sees_a_curved_dependence():
    data = DATA.assign(z=(DATA.x - 0.5) ** 2 + 0.01 * DATA.v)
    assert gf.gam("y ~ s(x) + s(z)", data).concurvity()["worst"].min() > 0.99


@pytest.mark.parametrize("term", ["s(x, 2)", "x", "lo(x, span=0.9)", "poly(x, 2)"])
def test_the_check_finds_a_term_that_is_too_stiff(term):
    data = DATA.assign(y=DATA.y + np.sin(15 * DATA.x))
    (note,) = gf.gam(f"y ~ {term} + s(z)", data).check().notes
    assert note == f'{term} leaves pattern in the residuals: try s(x, df="auto").'
    assert gf.gam('y ~ s(x, df="auto") + s(z)', data).check().frame["Pr(>z)"].min() > 0.05


@pytest.mark.parametrize("term", EVERY_TERM)
def test_the_summary_fits_a_page_and_covers_every_term(term):
    fit = gf.gam(f"y ~ {term} + v", DATA)
    summary = fit.summary()
    assert max(map(len, str(summary).splitlines())) <= 100
    assert summary.terms["edf"].equals(fit.edf.rename(None))
    assert summary.terms["Pr(calibrated)"].between(0, 1).all()
    assert fit.df_resid == pytest.approx(fit.nobs - 1 - fit.edf.sum())


def test_a_line_and_its_square_are_one_effect():
    apart, together = gf.gam("y ~ x + I(x^2) + s(z)", DATA), gf.gam("y ~ poly(x, 2) + s(z)", DATA)
    for method in ("partial_effect", "derivative"):
        results = getattr(apart, method)("x"), getattr(together, method)("poly(x, 2)")
        assert_allclose(*results, atol=1e-5)


def test_a_main_effect_comes_with_its_interactions():
    fit = gf.gam("hit ~ x * g", DATA, "binomial")
    effect = fit.partial_effect("x", type="response")
    assert_allclose(effect["fit"], fit.predict(effect))
    slopes = fit.derivative("x", at=0.5).set_index("g")["fit"]
    average = fit.derivative("x", average=True)["fit"][0]
    assert average == pytest.approx(slopes[DATA.g].mean())
    assert fit.partial_effect("g", type="ratio").query("g == 'a'")["fit"].eq(1).all()


def test_a_transformed_variable_takes_values_of_its_column():
    fit = gf.gam("count ~ log(w)", DATA, "poisson")
    ratio = fit.partial_effect("log(w)", {"w": 1.6}, type="ratio", reference={"w": 0.8})["fit"][0]
    assert ratio == pytest.approx(2 ** fit.params["log(w)"])


@pytest.mark.parametrize(
    ("other", "nested"),
    [("s(z)", False), ("s(x) + z + offset(v)", False), ("s(x) + z", True), ("log(x)", True)],
)
def test_anova_marks_fits_that_may_not_be_nested(other, nested):
    fits = (gf.gam(f"count ~ {terms}", DATA, "poisson") for terms in ("s(x)", other))
    assert ("may not be nested" not in str(gf.anova(*fits))) == nested


def test_a_factor_has_no_concurvity_with_its_own_curves():
    assert gf.gam("y ~ g + s(x, by=g)", DATA).concurvity()["worst"].max() < 0.01


def test_update_does_not_pair_old_weights_with_new_rows():
    fit = gf.gam("y ~ x", DATA, weights=DATA.w.to_numpy())
    with pytest.raises(ValueError, match="weights="):
        fit.update(data=DATA[::-1])
