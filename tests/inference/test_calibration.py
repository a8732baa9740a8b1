"""A small seeded version of benchmarks/calibration.py."""

import numpy as np
import pytest
from scipy import special, stats

import gamformula as gf


def simulate(seed, family, correlation, curve=0.0):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, 200))
    x, z = 2 * special.ndtr([a, correlation * a + np.sqrt(1 - correlation**2) * b]) - 1
    eta = 0.5 * x + curve * x * x + 0.8 * np.sin(2.5 * z)
    y = {
        "gaussian": rng.normal(eta),
        "binomial": rng.random(200) < special.expit(eta),
        "poisson": rng.poisson(np.exp(eta)),
    }[family]
    return {"x": x, "z": z, "y": y, "eta": eta}


@pytest.mark.parametrize(
    ("family", "terms", "correlation"),
    [
        ("gaussian", "s(x) + s(z)", 0.999),
        ("gaussian", 's(x, df="auto") + s(z, df="auto")', 0.9),
        ("binomial", "s(x) + s(z)", 0.9),
        ("poisson", "lo(x) + lo(z)", 0.5),
    ],
)
def test_p_values_of_a_straight_truth_are_uniform(family, terms, correlation):
    fits = (
        gf.gam(f"y ~ {terms}", simulate(seed, family, correlation), family) for seed in range(200)
    )
    p_values = np.array([fit.summary().nonparametric["Pr(calibrated)"].iloc[0] for fit in fits])
    assert np.mean(p_values < 0.05) < 0.09
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_intervals_cover_the_truth():
    pointwise, whole, new = [], [], []
    for seed in range(60):
        data = simulate(seed, "gaussian", 0.5, curve=0.6)
        fit = gf.gam("y ~ s(x, 5) + s(z, 5)", data)
        point, band, wide = (
            fit.predict(interval=kind) for kind in ("confidence", "simultaneous", "prediction")
        )
        fresh = np.random.default_rng([seed, 1]).normal(data["eta"])
        pointwise.append(np.mean((point.lower < data["eta"]) & (data["eta"] < point.upper)))
        whole.append(np.all((band.lower < data["eta"]) & (data["eta"] < band.upper)))
        new.append(np.mean((wide.lower < fresh) & (fresh < wide.upper)))
    assert 0.93 < np.mean(pointwise) < 0.98
    assert np.mean(whole) > 0.9
    assert 0.94 < np.mean(new) < 0.96


@pytest.mark.parametrize("term", ['s(x, df="auto")', 's(x, df="auto", period=9)', "te(x, z)"])
def test_a_term_chosen_to_be_flat_keeps_room_for_a_curve(term):
    x, z = np.linspace(0, 9, 200, endpoint=False).repeat(2), np.arange(200.0).repeat(2) % 7
    data = {"x": x, "z": z, "y": np.tile([-1.0, 1.0], 200)}
    fit = gf.gam(f"y ~ {term}", data)
    size = fit.nobs - fit.df_resid
    assert fit.summary().nonparametric["Npar Df"].iloc[0] < 0.01
    assert fit.hatvalues.sum() == pytest.approx(size, abs=0.01)
    variances = fit.predict(se_fit=True)["se"] ** 2 / fit.scale
    assert variances.sum() == pytest.approx(size + 1.5, abs=0.01)
