"""Curves with a shape: against a naive quadratic program, by properties, and by simulation."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate, optimize, special

import gamformula as gf
from gamformula.inference import shapes
from tests.simulated import table
from tests.written import quietly

DATA = table(240).assign(
    grade=lambda rows: np.digitize(rows["y"], [-0.5, 0.3, 0.8]),
    share=lambda rows: special.expit(rows["y"]),
    dose=lambda rows: 2.0 ** np.floor(6 * rows["x"]),
)
SIGNS = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}


def assert_shaped(fit, column="x", **others):
    """The first term has the shapes in its label, between the data and beyond."""
    low, high = DATA[column].min(), DATA[column].max()
    grid = np.linspace(2 * low - high, 2 * high - low, 3001)
    new = DATA.iloc[[0] * len(grid)].assign(**{column: grid}, **others)
    label = next(label for label in fit.terms if "shape" in label)
    curve = quietly(fit.predict, new, type="terms")[label]
    for name, (order, sign) in SIGNS.items():
        assert name not in label or (sign * np.diff(curve, order)).min() > -1e-11


@pytest.mark.parametrize("shape", SIGNS)
def test_the_fit_is_the_constrained_minimum(shape):
    rows = DATA.head(14).sort_values("x")
    x, y, z = rows[["x", "y", "z"]].to_numpy().T
    splines = interpolate.BSpline(np.r_[[x[0]] * 3, x, [x[-1]] * 3], np.eye(16), 3)
    fine = np.linspace(x[0], x[-1], 20_001)
    penalty = splines(fine, 2).T @ splines(fine, 2) / len(fine)
    gram = splines(x).T @ splines(x)
    lam = np.exp(
        optimize.brentq(
            lambda rho: np.linalg.solve(gram + np.exp(rho) * penalty, gram).trace() - 6, -20, 0
        )
    )
    design = np.column_stack((splines(x), z))
    root = np.linalg.inv(np.linalg.cholesky(design.T @ design + np.pad(lam * penalty, (0, 1)))).T
    order, sign = SIGNS[shape]
    limits = sign * splines(x if order == 2 else fine[::40], order) @ root[:-1]
    free = root.T @ design.T @ y
    best = optimize.minimize(
        lambda v: (np.sum((v - free) ** 2), 2 * (v - free)),
        0 * free,
        jac=True,
        constraints=optimize.LinearConstraint(limits / np.abs(limits).max(axis=1)[:, None], 0),
        tol=1e-12,
    )
    fit = gf.gam(f'y ~ s(x, 5, shape="{shape}") + z', rows)
    assert_allclose(fit.fittedvalues, design @ root @ best.x, atol=2e-3)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ('y ~ s(x, 9, shape="increasing") + lo(z) + g', "gaussian"),
        ('y ~ s(x, df="auto", shape=c("decreasing", "concave")) + re(site)', "gaussian"),
        ('hit ~ s(x, df="auto", shape="decreasing") + s(z, shape="convex")', "binomial"),
        ("count ~ s(x, shape=concave, k=8) + te(x, z)", "poisson"),
        ('count ~ s(x, df="auto", shape="convex")', "nb"),
        ('hit ~ s(x, df="auto", shape="decreasing") + (1 | site)', "binomial"),
        ('amount ~ s(x, 6, shape="increasing")', "Gamma"),
        ('amount ~ s(x, 6, shape="decreasing")', "tweedie"),
        ('share ~ s(x, df="auto", shape=["convex", "decreasing"])', "beta"),
        ('y ~ s(x, df="auto", shape="decreasing")', "t"),
        ('grade ~ s(x, df="auto", shape="decreasing")', "ordinal"),
        ('y ~ s(x, df="auto", by=w, shape="decreasing")', "gaussian"),
    ],
)
def test_a_shape_holds_everywhere(formula, family):
    fit = gf.gam(formula, DATA, family)
    assert fit.converged
    assert_shaped(fit)


@pytest.mark.parametrize("df", ["3", '"auto"'])
def test_it_holds_between_few_values_and_in_every_level(df):
    fit = gf.gam(f'y ~ s(dose, {df}, by=g, shape="decreasing")', DATA)
    for level in "abc":
        assert_shaped(fit, "dose", g=level)


def test_taking_shapes_in_turns_changes_nothing(monkeypatch):
    formula = 'y ~ s(x, shape="decreasing") + s(z, 8, shape="increasing")'
    together = gf.gam(formula, DATA)
    monkeypatch.setattr(shapes, "_BATCH", 1)
    assert_allclose(gf.gam(formula, DATA).fittedvalues, together.fittedvalues, atol=1e-7)


@pytest.mark.parametrize("df", ["2", '"auto"'])
def test_a_free_fit_that_has_the_shape_is_unchanged(df):
    data = DATA.assign(y=np.random.default_rng(0).poisson(np.exp(3 * DATA["x"])))
    free, held = (
        gf.gam(f"y ~ s(x, {df}{more}) + s(z)", data, "poisson").predict(se_fit=True)
        for more in ("", ', shape="increasing"')
    )
    assert held.equals(free)


def test_a_flattened_curve_is_reported_as_flat(tmp_path):
    data = DATA.assign(y=DATA["v"] - 5 * DATA["x"])
    fit = gf.gam('y ~ s(x, shape="increasing") + g', data)
    assert_allclose(fit.fittedvalues, gf.gam("y ~ g", data).fittedvalues, atol=1e-5)
    assert fit.summary().terms.iloc[0][["edf", "Pr(calibrated)"]].tolist() == [0, 1]
    assert fit.df_resid == len(data) - 3
    assert fit.partial_effect("x")["se"].min() > 0.05
    fit.save(tmp_path / "model")
    assert '"increasing") is flat' in str(gf.load(tmp_path / "model").summary())
    straight = gf.gam('I(v / 9 - x^2) ~ s(x, 2, shape="convex")', data)
    assert straight.edf.item() == 1
    assert "is a straight line" in str(straight.summary())


@pytest.mark.parametrize("df", ["7", '"auto"'])
def test_hat_values_are_the_derivatives_and_sum_to_the_df(df):
    fit = gf.gam(f'y ~ s(x, {df}, shape="decreasing")', DATA)
    assert fit.hatvalues.sum() == pytest.approx(fit.nobs - fit.df_resid, abs=0.01)
    assert pickle.loads(pickle.dumps(fit)).predict().equals(fit.predict())
    if df == "7":
        moved = fit.update(data=DATA.assign(y=DATA["y"] + 1e-4 * (DATA.index == 5)))
        slope = (moved.fittedvalues[5] - fit.fittedvalues[5]) / 1e-4
        assert fit.hatvalues[5] == pytest.approx(slope, rel=0.01)


def test_units_do_not_matter_and_scam_names_are_shapes():
    fit = gf.gam('y ~ s(x, df="auto", shape="decreasing")', DATA)
    moved = gf.gam('I(1e6 * y) ~ s(I(1e9 - 1e5 * x), bs="mpi")', DATA)
    assert_allclose(moved.fittedvalues / 1e6, fit.fittedvalues, atol=5e-3)


def test_the_test_holds_its_level_and_intervals_cover():
    rng, runs, rejected, covered = np.random.default_rng(0), 200, [], []
    x, z = rng.random((2, 100))
    truth = 4 * np.maximum(z - 0.5, 0)
    for _ in range(runs):
        data = pd.DataFrame({"x": x, "z": z, "y": rng.normal(truth, 0.5)})
        fit = gf.gam('y ~ s(x, shape="increasing") + s(z, df="auto", shape="increasing")', data)
        band = fit.predict(interval="confidence")
        rejected.append(fit.summary().terms["Pr(calibrated)"].iloc[0] < 0.1)
        covered.append(np.mean((band["lower"] < truth) & (truth < band["upper"])))
    assert np.mean(rejected) == pytest.approx(0.1, abs=3 * np.sqrt(0.09 / runs))
    assert np.mean(covered) > 0.94


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ('s(x, shape="up")', "shape must be"),
        ('s(x, shape=c("convex", "concave"))', "cannot be both"),
        ('s(x, period=1, shape="convex")', "repeats"),
        ('s(x, k=5, fx=TRUE, shape="convex")', "usual penalty"),
        ('te(x, z, shape="convex")', "Only a curve of one variable"),
        ('s(x) + s(x, by=g, shape="increasing")', "could undo it"),
    ],
)
def test_refusals(terms, message):
    with pytest.raises((gf.FormulaError, gf.DataError), match=message):
        gf.gam(f"y ~ {terms}", DATA)
