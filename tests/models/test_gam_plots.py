"""The plots of a fit show its numbers."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gamformula as gf
from tests.simulated import EVERY_TERM, table


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("term", [*EVERY_TERM, "g * factor(v > 0.5)", "lo(x, z, v)", "x:z:g"])
def test_every_term_gets_its_axes(term):
    fit, style = gf.gam(f"y ~ {term}", table()), dict(plt.rcParams)
    figure, axes = plt.subplots(1, len(fit.terms), squeeze=False)
    assert fit.plot(residuals=True, ax=axes) is figure
    assert all(ax.has_data() for ax in axes.ravel())
    assert dict(plt.rcParams) == style


@pytest.mark.parametrize("kind", ["link", "response"])
def test_the_curve_is_the_partial_effect(kind):
    fit = gf.gam("hit ~ s(x) + g", table(), "binomial")
    ax = fit.plot("s( x )", type=kind, interval="simultaneous").axes[0]
    x, y = next(
        line for line in ax.lines if len(line.get_xdata()) > 100 and np.ptp(line.get_ydata())
    ).get_data()
    assert_allclose(y, fit.partial_effect("s(x)", at=x, type=kind)["fit"])
    assert -5 < ax.get_ylim()[0] < ax.get_ylim()[1] < 5


@pytest.mark.parametrize("family", ["poisson", "quasipoisson"])
def test_diagnostics_have_four_panels(family):
    figure = gf.gam("count ~ s(x)", table(), family).plot_diagnostics()
    assert [ax.has_data() for ax in figure.axes] == [True] * 4


def test_the_vertical_axis_says_what_is_drawn():
    data = table().assign(state=lambda rows: np.where(rows["hit"], "well", "ill"))
    fit = gf.gam("state ~ x + s(z)", data, "binomial")
    assert [ax.get_ylabel() for ax in fit.plot().axes] == ["Effect of x", "s(z)"]
    local = gf.local_regression("state ~ x", data, span=0.8, family="binomial")
    for figure in (fit.plot("x", type="response"), local.plot()):
        assert figure.axes[0].get_ylabel() == "P(state = well)"
    logical = gf.gam("I(y > 0) ~ x", data, "binomial")
    assert logical.plot(type="response").axes[0].get_ylabel() == "P(I(y > 0))"
