"""Quantile regression, and the quantiles of fitted distributions, on simulated data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import gamformula as gf
from tests.models.test_after_the_fit import DATA

RNG = np.random.default_rng(4)
X = RNG.random(1500)
FAN = pd.DataFrame({"x": X, "y": 2 * X + (0.2 + 2 * X) * RNG.normal(size=1500)})


@pytest.mark.parametrize("q", [0.1, 0.5, 0.9])
def test_a_line_is_near_the_exact_minimum_and_has_its_large_sample_errors(q):
    fit, design = gf.gam("y ~ x", FAN, f"quantile({q})"), np.column_stack((X**0, X))
    dual = optimize.linprog(-FAN["y"], A_eq=design.T, b_eq=[0, 0], bounds=(q - 1, q))
    assert (np.abs(fit.params + dual.eqlin.marginals) < 0.8 * fit.bse).all()
    assert (fit.residuals("response") < 0).mean() == pytest.approx(q, abs=0.015)
    bread = np.linalg.inv(design.T * stats.norm.pdf(stats.norm.ppf(q)) / (0.2 + 2 * X) @ design)
    errors = np.sqrt(np.diag(q * (1 - q) * bread @ design.T @ design @ bread))
    assert_allclose(fit.bse, errors, rtol=0.25)


def test_weights_tilt_a_line_as_they_do_the_exact_minimum():
    rows = FAN.assign(y=FAN["y"] + 8 * X**2, w=np.where(X > 0.5, 8, 1))
    fit, design = gf.gam("y ~ x", rows, "quantile(0.7)", weights="w"), np.vander(X, 2, True)
    bounds = np.outer(rows["w"], (-0.3, 0.7))
    dual = optimize.linprog(-rows["y"], A_eq=design.T, b_eq=[0, 0], bounds=bounds)
    assert (np.abs(fit.params + dual.eqlin.marginals) < 0.8 * fit.bse).all()
    scaled = fit.update(weights="w / 50")
    assert_allclose([scaled.params, scaled.bse], [fit.params, fit.bse], rtol=1e-4)


def test_pearson_residuals_of_an_even_spread_have_unit_variance():
    fit = gf.gam("I(30 * (y - 2 * x) / (0.2 + 2 * x)) ~ x", FAN, "quantile(0.7)")
    assert (fit.residuals("pearson") ** 2).mean() == pytest.approx(1, abs=0.05)


def test_an_offset_is_taken_from_the_response():
    beside, within = (
        gf.gam(formula, FAN, "quantile(0.7)")
        for formula in ("y ~ x + offset(5 * x^2)", "I(y - 5 * x^2) ~ x")
    )
    assert_allclose(beside.params, within.params, rtol=1e-6)
    gaps = FAN["y"] - 5 * X**2
    gaps -= gaps.quantile(0.7)
    assert beside.null_deviance == pytest.approx(2 * gaps @ (0.7 - (gaps < 0)))


def test_a_quantile_follows_the_units_and_the_sign_of_the_response():
    fit = gf.gam('y ~ s(x, df="auto")', FAN, "quantile(0.8)")
    turned = gf.gam('I(5 - 1e6 * y) ~ s(x, df="auto")', FAN, "quantile(0.2)")
    assert_allclose((5 - turned.predict()) / 1e6, fit.predict(), atol=0.01)


def test_a_quantile_among_tied_responses_is_warned_of():
    censored = "I(y * (y > 0.5)) ~ x"
    with pytest.warns(gf.DataWarning, match="have the same response, 0. "):
        gf.gam(censored, FAN, "quantile(0.1)")
    assert gf.gam(censored, FAN, "quantile(0.9)").converged


def test_results_say_that_they_are_of_a_quantile():
    fit = gf.gam("y ~ x", DATA, "quantile(0.6)")
    assert "Average slope of 0.6 quantile of y" in str(fit.avg_slopes())
    assert str(fit.equation()).startswith("# 0.6 quantile of y")
    assert fit.plot_predictions("x").axes[0].get_ylabel() == "0.6 quantile of y"
    assert "Without a likelihood" in str(gf.anova(fit, fit.update("y ~ x + z + (1 | site)")))


def test_cross_validation_scores_the_check_loss():
    found = gf.cross_validate("y ~ x", FAN, "quantile(0.9)", folds=3)
    assert found.error == pytest.approx(2 * 1.2 * stats.norm.pdf(stats.norm.ppf(0.9)), rel=0.08)


@pytest.mark.parametrize(
    ("response", "family"),
    [
        *[("y", "gaussian"), ("y", "t"), ("amount", "Gamma"), ("amount", "inverse.gaussian")],
        *[("count", "poisson"), ("spread", "nb"), ("hit", "binomial"), ("share", "beta")],
        *[("cost", "tweedie(p=1.4)"), ("grade", "ordinal")],
    ],
)
def test_quantiles_divide_the_simulated_responses(response, family):
    fit, shares = gf.gam(f"{response} ~ x", DATA, family), [0.03, 0.5, 0.97]
    quantiles, draws = fit.predict_quantiles(DATA[:4], shares), fit.simulate(8000, newdata=DATA[:4])
    assert (np.diff(quantiles) >= 0).all()
    for share in shares:
        assert (draws.lt(quantiles[share], axis=0).mean(axis=1) < share + 0.02).all()
        assert (draws.le(quantiles[share], axis=0).mean(axis=1) > share - 0.02).all()


def test_what_has_no_meaning_is_refused():
    for q in ("0", "1", "90"):
        with pytest.raises(ValueError, match="q must be a number above 0 and below 1"):
            gf.gam("y ~ x", FAN, f"quantile({q})")
    fit = gf.gam("y ~ x", FAN, "quantile(0.9)")
    for call in (fit.simulate, fit.predict_quantiles, lambda: fit.predict(interval="prediction")):
        with pytest.raises(ValueError, match="one quantile and no distribution"):
            call()
    with pytest.raises(ValueError, match="above 0 and below 1"):
        gf.gam("y ~ x", FAN).predict_quantiles(q=[3, 97])
    with pytest.raises(gf.DataError, match="differ in family"):
        gf.anova(fit, fit.update(family="quantile(0.5)"))
    with pytest.warns(gf.DataWarning, match="rows lie beyond the 0.99 quantile"):
        gf.gam("y ~ s(x)", FAN[:200], "quantile(0.99)")


@pytest.mark.parametrize("shape", ["skewed", "bowl"])
def test_intervals_cover_when_the_spread_is_not_as_modelled(shape):
    def is_covered(rng):
        x, noise, high = rng.random(2000), rng.normal(size=2000), stats.norm.ppf(0.9)
        y, slope = (0.05 + x) * np.exp(1.5 * noise), np.exp(1.5 * high)
        if shape == "bowl":
            y, slope = x + (0.2 + 8 * (x - 0.6) ** 2) * (noise - high), 1
        lower, upper = gf.gam("y ~ x", {"x": x, "y": y}, "quantile(0.9)").conf_int().loc["x"]
        return lower < slope < upper

    assert np.mean([is_covered(np.random.default_rng(seed)) for seed in range(50)]) >= 0.86


def test_the_check_of_a_line_finds_a_curve_and_seldom_noise():
    def p_value(seed, bend):
        x, noise = np.random.default_rng(seed).random((2, 2000))
        data = {"x": x, "y": bend * np.sin(9 * x) + stats.norm.ppf(noise)}
        return gf.gam("y ~ x", data, "quantile(0.8)").check().frame.iloc[0, -1]

    assert p_value(0, 0.5) < 1e-4
    assert sum(p_value(seed, 0) < 0.05 for seed in range(20)) <= 3
