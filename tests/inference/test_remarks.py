"""Overdispersion, serial noise and too few df: what allows for them, and what names them."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, special

import gamformula as gf


def counts(seed, rows=400):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.random(rows), rng.random(rows), rng.gamma(1, size=rows)
    hits = rng.binomial(20, special.expit(2 * z - 1 + rng.normal(size=rows)))
    mean = np.exp(3 * z)
    return {
        "x": x,
        "z": z,
        "y": rng.poisson(mean * noise),
        "hits": hits,
        "clean": rng.poisson(mean),
    }


@pytest.mark.parametrize(
    ("response", "family"),
    [("y", "poisson"), ("y", "quasipoisson"), ("cbind(hits, 20 - hits)", "binomial")],
)
def test_overdispersion_buys_neither_df_nor_significance(response, family):
    fits = [gf.gam(f"{response} ~ s(x, auto) + z", counts(seed), family) for seed in range(100)]
    summaries = [fit.summary() for fit in fits]
    assert np.median([fit.edf.iloc[0] for fit in fits]) < 1.5
    assert np.mean([each.terms["Pr(calibrated)"].iloc[0] < 0.05 for each in summaries]) <= 0.1
    assert all("overdispersed" in str(each) for each in summaries) == (family != "quasipoisson")


def test_the_columns_of_r_ignore_overdispersion():
    fit = gf.gam("y ~ s(x) + z", counts(0), "poisson")
    assert fit.scale == 1
    assert fit.bse["z"] == pytest.approx(
        fit.update(family="quasipoisson").bse["z"] / fit.update(family="quasipoisson").scale ** 0.5
    )


def test_frequency_weights_are_not_overdispersion():
    fit = gf.gam("clean ~ s(x) + z", counts(0), "poisson", weights=np.full(400, 10))
    assert fit.summary().remarks == ()


@pytest.mark.parametrize("family", ["poisson", "gaussian"])
def test_clean_data_draw_no_remark(family):
    response = "clean" if family == "poisson" else "I(hits / 20)"
    fits = (gf.gam(f"{response} ~ s(x) + lo(z)", counts(seed), family) for seed in range(50))
    assert [remark for fit in fits for remark in fit.summary().remarks] == []


def test_serial_noise_is_named_in_the_order_of_time_but_sorting_is_not():
    t, noise = np.arange(400), np.random.default_rng(0).normal(0, 0.3, 400)
    data = pd.DataFrame({"t": t, "y": np.sin(t / 60) + signal.lfilter([1], [1, -0.6], noise)})
    (remark,) = gf.gam("y ~ s(t, auto)", data.sample(frac=1, random_state=0)).summary().remarks
    assert "autocorrelated in the order of t" in remark
    assert gf.gam("y ~ s(t, auto)", data.assign(y=noise).sort_values("y")).summary().remarks == ()


@pytest.mark.parametrize("term", ["s(x, 3)", "lo(x)", "ns(x, 2)"])
def test_too_few_df_are_named_and_not_taken_for_anything_else(term):
    x = np.linspace(0, 1, 500)
    y = np.random.default_rng(0).poisson(np.exp(2 + 0.4 * np.sin(25 * x)))
    (remark,) = gf.gam(f"y ~ {term}", {"x": x, "y": y}, "poisson").summary().remarks
    assert remark == f'{term} has too few df for its pattern: try s(x, df="auto").'


def test_no_sequential_table_ignores_random_effects(load):
    summary = gf.gam("Reaction ~ Days + re(Subject)", load("lme4/sleepstudy")).summary()
    assert summary.parametric is None
    assert "Parametric Effects" not in str(summary)
