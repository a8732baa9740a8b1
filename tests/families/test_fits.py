"""Fits of the families with parameters, and all that follows a fit."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gamformula as gf
from gamformula.sklearn import GAMRegressor
from tests.simulated import EVERY_TERM, table

RECORDED = json.loads((Path(__file__).parents[1] / "reference/families.json").read_text())
TRUTH = {"nb": [3], "tweedie": [1.5, 1], "beta": [10], "t": [3, 0.3], "ordinal": None}


def data(family, rows=300, seed=0):
    frame, rng = table(rows, seed), np.random.default_rng([seed, 1])
    eta = np.sin(5 * frame.x.to_numpy()) + frame.z.to_numpy()
    mu, share = np.exp(eta), special.expit(eta)
    draws = {
        "nb": rng.poisson(rng.gamma(3, mu)),
        "tweedie": rng.gamma(rng.poisson(2 * mu**0.5), mu**0.5 / 2),
        "beta": rng.beta(10 * share, 10 - 10 * share),
        "t": eta + 0.3 * rng.standard_t(3, rows),
        "ordinal": np.searchsorted([-1, 0.5, 2], eta + rng.logistic(size=rows)),
    }
    return frame.assign(y=draws[family])


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: f"{case['family']}-{case['data']}")
def test_the_numbers_of_mass_and_glmmtmb(case, load):
    frame = load(case["data"])
    fit = gf.gam(case["formula"], frame, case["family"])
    assert [n.replace(" ", "") for n in fit.params.index] == [
        n.replace(" ", "") for n in case["params"]
    ]
    assert_allclose((fit.params - list(case["params"].values())) / case["bse"], 0, atol=2e-3)
    assert_allclose(fit.bse, case["bse"], rtol=2e-3)
    assert fit.llf == pytest.approx(case["llf"], abs=1e-4)
    assert fit.aic == pytest.approx(
        2 * (len(case["bse"]) + np.size(case["own"]) - case["llf"]), abs=1e-3
    )
    assert_allclose(list(fit.family_params.values()), case["own"], rtol=1e-3, atol=1e-4)
    if "proba" in case:
        limits = fit.summary().family_params
        assert_allclose((limits.upper - limits.lower) / 2 / 1.959964, case["own_bse"], rtol=2e-3)
        assert_allclose(fit.predict_proba(frame.head(3)), case["proba"], atol=1e-4)


@pytest.mark.parametrize("family", TRUTH)
@pytest.mark.parametrize("term", EVERY_TERM)
def test_every_term_fits(family, term):
    fit = gf.gam(f"y ~ {term}", data(family), family)
    assert fit.converged
    assert fit.deviance < fit.null_deviance
    assert fit.summary().terms["Pr(calibrated)"].min() < 0.01


@pytest.mark.parametrize("family", TRUTH)
def test_all_that_follows_a_fit(family, tmp_path):
    frame = data(family, 1500)
    fit = gf.gam("y ~ s(x, auto) + z", frame, family)
    limits = fit.summary().family_params
    if TRUTH[family]:
        assert (np.abs(limits.Estimate - TRUTH[family]) < limits.upper - limits.lower).all()
    band, fresh = (
        fit.predict(frame.head(400), interval="prediction", level=0.8),
        fit.simulate(20)[:400],
    )
    inside = fresh.ge(band.lower, axis=0) & fresh.le(band.upper, axis=0)
    strictly = fresh.gt(band.lower, axis=0) & fresh.lt(band.upper, axis=0)
    assert strictly.mean(axis=None) - 0.02 < 0.8 < inside.mean(axis=None) + 0.02
    assert stats.kstest(fit.residuals("quantile"), "norm").pvalue > 0.01
    assert_allclose(fit.residuals("response"), frame.y - fit.predict(frame), atol=1e-8)
    fit.save(tmp_path / "fit")
    loaded = gf.load(tmp_path / "fit")
    assert (str(loaded.summary()), loaded.family_params) == (str(fit.summary()), fit.family_params)
    assert_allclose(loaded.simulate(newdata=frame), fit.simulate())
    model = GAMRegressor("s(x, auto) + z", family=family).fit(frame[["x", "z"]], frame.y)
    assert_allclose(model.predict(frame[["x", "z"]]), fit.fittedvalues, atol=1e-8)
    error = gf.cross_validate(fit.formula, frame, family, folds=3).error
    assert 0 < error + 2 * fit.llf / 1500 < 0.06


def test_anova_compares_likelihoods_across_theta_and_with_the_limit():
    fits = [gf.gam("y ~ ns(x, 3) + z", data("nb"), each) for each in ("poisson", "nb", "nb(5)")]
    table = gf.anova(*fits).table
    gains = 2 * np.abs(np.diff([fit.llf for fit in fits]))
    assert table["Df"].tolist()[1:] == [1, -1]
    assert_allclose(table["Pr(>Chi)"][1:], stats.chi2.sf(gains, 1) * [0.5, 1])


@pytest.mark.parametrize(("family", "limit"), [("nb", "poisson"), ("t", "gaussian")])
@pytest.mark.parametrize("terms", ["x + z", "s(x) + z"])
def test_a_parameter_at_its_limit_gives_the_limiting_model(family, limit, terms):
    frame = table().assign(y=lambda d: (5 + 3 * d.x + 2 * d.v).round())
    fit, narrow = (gf.gam(f"y ~ {terms}", frame, each) for each in (family, limit))
    assert np.inf in fit.family_params.values()
    assert "is infinite" in str(fit.summary())
    assert_allclose(
        fit.predict(interval="confidence")[["fit", "se"]], narrow.predict(se_fit=True), rtol=1e-4
    )


def test_tweedie_ignores_units_and_t_ignores_wild_rows():
    frame = data("tweedie")
    small, large = (gf.gam(f"I(y * {unit}) ~ s(x)", frame, "tw") for unit in (1e-5, 1e10))
    assert_allclose(large.fittedvalues, 1e15 * small.fittedvalues, rtol=1e-3)
    frame = data("t")
    clean, wild = (
        gf.gam("y ~ s(x) + z", d, "t")
        for d in (frame, frame.assign(y=frame.y.mask(frame.index < 3, 1e9)))
    )
    assert np.abs(wild.fittedvalues - clean.fittedvalues).max() < 0.15


def test_classes_go_by_label():
    frame = data("ordinal")
    names = np.array(["low", "mid", "high", "top"])
    grades = pd.Categorical(names[frame.y], ["none", "low", "mid", "rare", "high", "top"], True)
    coded, named = (gf.gam("y ~ s(x)", frame.assign(y=y), "ordinal") for y in (frame.y, grades))
    assert list(named.family_params) == ["low|mid", "mid|high", "high|top"]
    assert_allclose(named.predict_proba()[names], coded.predict_proba())
    assert (named.simulate()["sim_1"] == names[coded.simulate()["sim_1"].astype(int)]).all()
    lines = named.plot_proba("x").axes[0].lines
    assert_allclose(sum(line.get_ydata() for line in lines), 1)


def test_a_rootogram_shows_what_poisson_misses():
    poisson, nb = (gf.gam("y ~ s(x) + z", data("nb", 3000), each) for each in ("poisson", "nb"))
    misfits = [
        ((t.observed - t.expected) ** 2 / t.expected).mean()
        for t in (poisson.rootogram(15), nb.rootogram(15))
    ]
    assert misfits[1] < 2 < 5 < misfits[0]
    assert 'family="nb"' in poisson.summary().remarks[0]
    assert nb.plot_rootogram().axes[0].get_xlabel() == "y"


@pytest.mark.parametrize(
    ("response", "family", "words"),
    [
        ("I(1 * hit)", "beta", "in 200 rows.*quasibinomial"),
        ("I(100 * x)", "beta", "Divide percentages"),
        ("y", "tweedie", r"0 or more.*in \d+ rows.*gaussian"),
        ("count", "Gamma", "tweedie"),
        ("g", "ordinal", "no order"),
        ("x", "ordinal", "whole number"),
        ("I(0 * x + 2)", "nb", "2 in every row"),
    ],
)
def test_responses_outside_the_family_are_refused(response, family, words):
    with pytest.raises(gf.DataError, match=words):
        gf.gam(f"{response} ~ z", table(), family)


def test_small_skewed_samples_hold_their_level():
    p_values = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        x, z = np.exp(rng.normal(0, 0.8, 80)), rng.random(80)
        frame = {"x": x, "z": z, "y": rng.exponential(np.exp(0.2 * x + z))}
        line, curve = (gf.gam(f"y ~ {term} + z", frame, "Gamma(log)") for term in ("x", "s(x)"))
        p_values.append(curve.summary().nonparametric["Pr(calibrated)"].item())
    assert gf.anova(line, curve).table["Pr(calibrated)"][2] == pytest.approx(p_values[-1], abs=1e-3)
    assert np.mean(np.less(p_values, 0.05)) < 0.08


def test_a_t_fit_that_collapses_on_tied_responses_is_refused():
    x = np.arange(100.0)
    with pytest.raises(gf.DataError, match="sigma falls to zero"):
        gf.gam("y ~ x", {"x": x, "y": np.where(x % 5, 0, np.sin(x))}, "t")
