"""The diagnostic plots of a fit."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from gamformula.inference.distributions import critical_value
from gamformula.models.additive.diagnostics import row_residuals
from gamformula.models.additive.estimates import Estimates
from gamformula.models.additive.groups import level_panels
from gamformula.models.additive.state import FitState
from gamformula.numerics.arrays import Floats
from gamformula.numerics.marginal import Marginal
from gamformula.numerics.series import Series
from gamformula.numerics.splines.smoother import SplineSmoother
from gamformula.report.panels import Curves, Line, Panel, Points
from gamformula.report.plots import Where, draw
from gamformula.terms.smooth.curve import Curve

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_diagnostics(estimates: Estimates, seed: int, ax: Where) -> Figure:
    """Draw views of the residuals and of any random effects, and return the figure."""
    state = estimates.evidence.state("plot_diagnostics()")
    if estimates.model.family.is_quasi:
        name, residuals = (
            "Deviance residual",
            row_residuals(estimates, "deviance") / estimates.model.scale**0.5,
        )
    else:
        name, residuals = "Quantile residual", row_residuals(estimates, "quantile", seed)
    eta, spread = state.solution.point.eta, np.sqrt(np.abs(residuals))
    across = "Fitted value" if estimates.model.link_name == "identity" else "Linear predictor"
    normal = special.ndtri((np.arange(len(eta)) + 0.5) / len(eta))
    diagonal = Line(normal[[0, -1]], normal[[0, -1]], style="reference")
    panels: list[Panel] = [
        Curves(
            across,
            name,
            trend(eta, residuals),
            Points(eta, residuals),
            horizontal=(0,),
            title="Residuals vs fitted",
        ),
        Curves(
            "Normal quantile",
            name,
            (diagonal,),
            Points(normal, np.sort(residuals)),
            title="Normal Q-Q",
        ),
        Curves(
            across,
            f"√|{name}|",
            trend(eta, spread),
            Points(eta, spread),
            title="Scale-location",
        ),
        Curves(
            "Hat value",
            name,
            (),
            Points(state.hat_values, residuals),
            horizontal=(0,),
            title="Residuals vs leverage",
        ),
    ]
    if series := state.assumed.order:
        panels.append(_autocorrelation(state, series))
    for term in estimates.model.design.groupings.values():
        panels += level_panels(estimates, term, 0.95)[: None if term.has_plain_effects else 1]
    return draw(panels, ax)


def _autocorrelation(state: FitState, series: Series) -> Panel:
    """Draw it between the limits that 95% of the values of independent residuals keep to."""
    most = int(10 * np.log10(state.frame.size))
    values, pairs = series.autocorrelations(state.residuals("whitened"), most)
    lags, limit = np.arange(1, len(values) + 1), critical_value(0.95, np.inf) / np.sqrt(pairs)
    limits = (Line(lags, side * limit, style="reference") for side in (-1, 1))
    lines = (Line(lags, values, style="points"), *limits)
    title = "Whitened residuals" if state.solution.whitened else "Residuals"
    return Curves("Lag", "Autocorrelation", lines, horizontal=(0,), title=title)


def trend(x: Floats, y: Floats) -> tuple[Line, ...]:
    """Return a smoothing spline of 5 df through a scatter, if x has the values for it."""
    curve = Curve.learn(Marginal(x), 0, None)
    if curve.distinct < 10 or not np.isfinite(y).all():
        return ()
    spline, grid = SplineSmoother.of(curve.space, x, curve.distinct, 4.0), curve.space.knots
    bend = curve.basis(grid).dot(spline.weighted(np.ones(len(x))).coefficients(y))
    return (Line(grid, np.polynomial.Polynomial.fit(x, y, 1)(grid) + bend),)
