"""What must not matter to a fit: units, row order, term order, weights of zero, later edits."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gamformula as gf
from tests.simulated import EVERY_TERM, table

every_term = pytest.mark.parametrize("term", EVERY_TERM)
not_cyclic = pytest.mark.parametrize("term", [term for term in EVERY_TERM if "period" not in term])
few = settings(max_examples=4)


def assert_same(first, second, unit=1.0):
    assert_allclose(first.fittedvalues.sort_index() / unit, second.fittedvalues, atol=1e-4)
    assert_allclose(first.edf.sort_index(), second.edf.sort_index(), atol=2e-3)
    one, other = (fit.summary().nonparametric["Pr(calibrated)"] for fit in (first, second))
    assert_allclose(one.sort_index(), other.sort_index(), rtol=1e-2, atol=1e-8)


@not_cyclic
@few
@given(
    st.sampled_from([(0, 1e-9), (1.7e9, 3600), (-5e3, 1), (0, 1e12)]), st.sampled_from([1e-9, 1e9])
)
def test_units_do_not_matter(term, x_unit, y_unit):
    data = table()
    moved = data.assign(x=x_unit[0] + x_unit[1] * data.x, y=y_unit * data.y)
    assert_same(gf.gam(f"y ~ {term}", moved), gf.gam(f"y ~ {term}", data), y_unit)


@every_term
def test_a_large_mean_does_not_matter(term):
    data = table()
    shifted = gf.gam(f"I(y + 1e8) ~ {term}", data).fittedvalues - 1e8
    assert_allclose(shifted, gf.gam(f"y ~ {term}", data).fittedvalues, atol=1e-4)


@every_term
@few
@given(st.integers(0, 100))
def test_row_and_term_order_do_not_matter(term, seed):
    data = table(seed=seed)
    shuffled = gf.gam(f"count ~ s(v, 3) + {term}", data.sample(frac=1, random_state=1), "poisson")
    fit = gf.gam(f"count ~ {term} + s(v, 3)", data, "poisson")
    if fit.summary().smoothness.empty:
        assert_same(shuffled, fit)
    # A choice of smoothness stops moving at 0.3% of the df, wherever the path then is.
    assert_allclose(shuffled.edf[fit.edf.index], fit.edf, rtol=3e-3)
    assert_allclose(shuffled.fittedvalues.sort_index(), fit.fittedvalues, rtol=1e-3)


@every_term
def test_a_zero_weight_or_a_missing_value_drops_the_row(term):
    data = table()
    data.loc[::7, "w"], data.loc[::11, "x"] = 0, np.nan
    kept = data.dropna().query("w > 0")
    assert_same(gf.gam(f"y ~ {term}", data, weights="w"), gf.gam(f"y ~ {term}", kept, weights="w"))


@every_term
def test_the_scale_of_the_weights_does_not_matter(term):
    data = table()
    heavy = gf.gam(f"amount ~ {term}", data, "Gamma", link="log", weights=1e6 * data.w)
    assert_same(heavy, gf.gam(f"amount ~ {term}", data, "Gamma", link="log", weights="w"))


def test_counts_of_successes_equal_their_single_trials():
    data = table(600).assign(x=lambda frame: frame.x.round(1))
    counts = data.groupby("x", as_index=False)["hit"].agg(hits="sum", trials="size")
    grouped = gf.gam("cbind(hits, trials - hits) ~ s(x, 4)", counts, "binomial")
    single = gf.gam("hit ~ s(x, 4)", data, "binomial")
    assert_allclose(*(fit.predict(counts, se_fit=True) for fit in (grouped, single)), atol=1e-5)


def test_dates_are_days():
    data = table()
    dated = data.assign(
        x=pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + data.x * pd.Timedelta(days=70)
    )
    fit = gf.gam('y ~ s(x) + s(x, 2, period="7 days")', dated)
    assert_allclose(
        fit.deviance, gf.gam("y ~ s(x) + s(x, 2, period=0.1)", data).deviance, rtol=1e-4
    )
    assert fit.summary().pointwise["value"].iloc[0] == dated.x.min().round("us")


def test_later_edits_reach_neither_the_fit_nor_the_data():
    data, weights, constants = table(), np.ones(200), {"df": 5}
    fit = gf.gam("y ~ s(x, df) + g", data, weights=weights, variables=constants)
    pd.testing.assert_frame_equal(data, table())
    expected = gf.gam("y ~ s(x, 5) + g + z", table()).fittedvalues
    data.loc[:, ["x", "y", "z"]], weights[:100], constants["df"] = 0.0, 9, 2
    for result in (fit.fittedvalues, fit.params, fit.hatvalues, fit.predict(), fit.summary().terms):
        result.iloc[:] = 0
    assert_allclose(fit.update(". ~ . + z").fittedvalues, expected)
    assert_allclose(fit.predict(table()), fit.fittedvalues)
    assert fit.params.all()
    assert fit.hatvalues.all()
    assert fit.summary().terms["edf"].iloc[0] == pytest.approx(5)


def test_the_forms_for_many_rows_give_the_same_fit(monkeypatch):
    data, formula = table(30_000), "hit ~ s(x, 5) + s(z, 3, by=g) + lo(v)"
    blocked = gf.gam(formula, data, "binomial", weights="w")
    errors = blocked.predict(data, se_fit=True)["se"]
    for module in ("rows", "space"):
        monkeypatch.setattr(f"gamformula.numerics.splines.{module}.FEW_ROWS", len(data))
    direct = gf.gam(formula, data, "binomial", weights="w")
    assert_allclose(direct.linear_predictor, blocked.linear_predictor, atol=1e-6)
    assert_allclose(direct.hatvalues, blocked.hatvalues, rtol=1e-5)
    assert_allclose(direct.predict(data, se_fit=True)["se"], errors, rtol=1e-5)


@pytest.mark.parametrize(("response", "family"), [("hit", "binomial"), ("amount", "Gamma")])
def test_keeping_weights_that_hardly_change_does_not_move_the_fit(response, family):
    formula, data = f"{response} ~ s(x, 5) + lo(z) + g", table(1000)
    fit, strict = (gf.gam(formula, data, family, tolerance=each) for each in (1e-5, 1e-9))
    ours, exact = (each.predict(type="link", se_fit=True) for each in (fit, strict))
    assert ((ours["fit"] - exact["fit"]).abs() / exact["se"]).max() < 1e-4
    assert_allclose(ours["se"], exact["se"], rtol=1e-4)
    assert_allclose(fit.edf, strict.edf, atol=1e-4)
