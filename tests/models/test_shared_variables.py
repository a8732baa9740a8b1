"""Tests and effects of terms that share a variable."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gamformula as gf
from tests.simulated import table

DATA = table(500).assign(z=lambda d: 10 + d.z, y=lambda d: d.y + 2 * d.x * d.z)
P = "Pr(calibrated)"


def test_main_effects_show_beside_curves_by_level(load):
    data = load("mlmRev/Contraception")
    summary = gf.gam("use ~ urban + s(age) + s(age, by=urban)", data, "binomial").summary()
    alone = gf.gam("use ~ urban + s(age)", data, "binomial").summary().terms
    assert_allclose(summary.terms["Chisq"][:2], alone["Chisq"], rtol=0.05)
    assert summary.terms["Test Df"].tolist() == [1, 4, 4]
    assert summary.nonparametric[P].iloc[0] < 1e-10


@pytest.mark.parametrize("shared", ["", " + s(x)", " + x", " + lo(x)"])
def test_a_factor_gets_no_credit_for_where_its_rows_lie(shared):
    rng = np.random.default_rng(0)
    g = np.arange(600) % 2
    x = rng.beta(2 + 2 * g, 4 - 2 * g)
    data = {"x": x, "g": g == 1, "y": 3 * x * x + rng.normal(0, 0.2, 600)}
    assert gf.gam(f"y ~ g + s(x, by=g){shared}", data).summary().terms.loc["g", P] > 0.05


@pytest.mark.parametrize("other", ["x:z", "s(x, by=z)"])
def test_a_main_effect_is_tested_wherever_its_partner_has_its_zero(other):
    fits = (gf.gam(f"y ~ s(x) + z + {other}", DATA.assign(z=DATA.z - by)) for by in (10, 10.5))
    assert_allclose(*(fit.summary().terms["F"][:2] for fit in fits), rtol=0.03)


def test_the_shared_curve_is_that_of_the_first_ordered_level(tmp_path):
    data = DATA.assign(g=pd.Categorical(DATA.g, ["c", "a", "b"], ordered=True))
    fit = gf.gam("y ~ g + s(x) + s(x, by=g)", data)
    assert fit.edf["s(x, by=g)"] == pytest.approx(8, abs=1e-3)
    own = fit.predict({"x": [0.1, 0.5, 0.9], "g": "c"}, type="terms")["s(x, by=g)"]
    assert np.ptp(own) == 0
    assert gf.gam("y ~ g + s(x, by=g)", data).edf.iloc[1] == pytest.approx(12, abs=1e-3)


@pytest.mark.filterwarnings("ignore::gamformula.ExtrapolationWarning")
@pytest.mark.parametrize(
    "others",
    ["z + x:z", "z + I(x * z)", "I(x^2):z", "te(x, z)", "s(z, by=x)", "g + s(x, by=g)", "I(x^2):g"],
)
def test_slopes_are_those_of_the_predictions(others, tmp_path):
    fit = gf.gam(f"y ~ s(x, 3) + {others}", DATA)
    up, down = (fit.predict(DATA.assign(x=DATA.x + step)) for step in (1e-5, -1e-5))
    slope = fit.derivative("s(x, 3)", along="x", average=True)["fit"].item()
    assert slope == pytest.approx((up - down).mean() / 2e-5, rel=1e-4)
    fit.save(tmp_path / "fit")
    assert_allclose(*(f.partial_effect("s(x, 3)")["fit"] for f in (fit, gf.load(tmp_path / "fit"))))


def test_other_variables_are_held_at_their_means_unless_given():
    fit = gf.gam("y ~ g * z + s(x, by=g)", DATA)
    for at, z in (({"x": 0.5}, DATA.z.mean()), ({"x": 0.5, "z": 10.1}, 10.1)):
        a, b = fit.predict({"x": 0.5, "z": z, "g": ["a", "b"]})
        assert fit.difference("s(x, by=g)", "b", "a", at)["fit"].item() == pytest.approx(b - a)


def test_a_plotted_main_effect_is_at_the_mean_of_its_partner():
    fit = gf.gam("y ~ s(x) + z + x:z", DATA)
    ax = fit.plot("s(x)").axes[0]
    x, y = ax.lines[0].get_xydata().T
    assert np.ptp(y - fit.predict({"x": x, "z": DATA.z.mean()})) < 1e-8
    assert ax.get_title() == f"z = {DATA.z.mean():.4g}"


def test_a_term_that_cannot_move_with_the_effect_is_named():
    with pytest.warns(gf.GAMWarning, match="leaves out 'x:z'"):
        gf.gam("y ~ s(log(x)) + x:z", DATA).partial_effect("s(log(x))")


def test_a_term_is_found_by_its_variable():
    fit = gf.gam("y ~ s(log(x)) + ns(z, 2) + s(v, by=g) + g + v:w", DATA)
    found = [fit.terms[name].label for name in ("x", "log(x)", "z", "g")]
    assert found == ["s(log(x))", "s(log(x))", "ns(z, 2)", "g"]
    with pytest.raises(KeyError, match="several terms"):
        fit.partial_effect("v")
