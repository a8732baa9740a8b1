"""Fits, standard errors and hat values against a dense n x n computation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gamformula as gf
from tests.naive_gam import DenseFit
from tests.simulated import table

pytestmark = pytest.mark.filterwarnings("ignore::gamformula.ExtrapolationWarning")

MODELS = [
    ("y ~ s(x, 5) + lo(z, span=0.4) + ns(v, 3) + g", "gaussian"),
    ("y ~ s(x, 4) + s(z, 8) + cut(v, 3) + factor(site)", "gaussian"),
    ("y ~ lo(x, z) + s(v, 2) + re(site)", "gaussian"),
    ("y ~ te(x, z) + s(v, 3, period=1) + re(site) + re(g)", "gaussian"),
    ("y ~ s(x, 3, by=g) + s(z, 3, by=v)", "gaussian"),
    ("y ~ s(x, 3, by=g) + te(z, v) + factor(site)", "gaussian"),
    ("hit ~ s(x, 3) + lo(z) + g", "binomial"),
    ("count ~ s(x, 5) + s(z, 3) + poly(v, 2)", "poisson"),
]


@pytest.fixture(scope="module", params=MODELS, ids=[formula for formula, _ in MODELS])
def pair(request):
    formula, family = request.param
    fit = gf.gam(formula, table(correlation=0.8), family, weights="w")
    return fit, DenseFit(fit)


def test_backfitting_solves_the_equations(pair):
    fit, dense = pair
    assert_allclose(fit.linear_predictor, dense.linear_predictor, atol=1e-5)


def test_hat_values(pair):
    fit, dense = pair
    assert_allclose(fit.hatvalues, np.diag(dense.hat), rtol=1e-3)


@pytest.mark.parametrize("rows", [60, 2000])
def test_standard_errors_inside_and_beyond_the_data(pair, rows):
    fit, dense = pair
    new = table(rows, seed=1).assign(x=lambda frame: 1.4 * frame.x - 0.2)
    se = fit.predict(new, type="link", se_fit=True)["se"]
    assert_allclose(se, dense.errors(dense.rows(new)), rtol=1e-3)


@pytest.mark.parametrize(
    "terms", ["s(x, 3, by=g) + s(z, 5) + factor(site)", "s(x) + te(z, v) + re(site)"]
)
def test_rows_enough_for_pairs_of_splines_and_pooled_ties(terms):
    data = table(1600).assign(x=lambda frame: frame.x.round(2), z=lambda frame: frame.z.round(2))
    fit = gf.gam(f"y ~ {terms}", data.sort_values("g"), weights="w")
    dense = DenseFit(fit)
    assert_allclose(fit.linear_predictor, dense.linear_predictor, atol=1e-5)
    assert_allclose(fit.hatvalues, np.diag(dense.hat), rtol=1e-3)
    errors = fit.predict(se_fit=True)["se"].sort_index()
    assert_allclose(errors, dense.errors(dense.rows(data)), rtol=1e-3)
    label, errors = next(iter(fit.terms)), fit.predict(data, "terms", se_fit=True)["se"]
    rows = dense.rows(data, label)
    assert_allclose(errors[label], dense.errors(rows - rows.mean(axis=0)), rtol=2e-3)


def test_standard_errors_of_centred_terms(pair):
    fit, dense = pair
    se = fit.predict(type="terms", se_fit=True)["se"]
    for label, term in fit.terms.items():
        rows = dense.rows(table(correlation=0.8), label)
        rows -= 0 if term.is_random else rows.mean(axis=0)
        assert_allclose(se[label], dense.errors(rows), rtol=2e-3)


def test_covariance_of_parametric_coefficients(pair):
    fit, dense = pair
    count, scale = len(fit.params), np.outer(fit.bse, fit.bse)
    assert_allclose(fit.cov_params() / scale, dense.covariance[:count, :count] / scale, atol=1e-3)
