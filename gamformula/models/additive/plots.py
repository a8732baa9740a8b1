"""Plots of a fit's terms and of its residuals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from gamformula.errors import collect_warnings
from gamformula.formula.data.columns import Column, Factor, Numeric, level_name
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.models.additive.diagnostics import row_residuals
from gamformula.models.additive.effects import Effect, Interval, with_columns
from gamformula.models.additive.estimates import Estimates
from gamformula.models.additive.state import FitState
from gamformula.models.grids import CURVE_POINTS, contours
from gamformula.models.options import check_choice
from gamformula.models.response import mean_label
from gamformula.numerics.arrays import Floats
from gamformula.numerics.splines.smoother import SplineSmoother
from gamformula.report.panels import Curves, Levels, Line, Panel, Points
from gamformula.report.plots import Where, draw
from gamformula.terms.smooth.curve import Curve

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# More curves than this in one panel go without bands.
_MOST_BANDS = 6


def plot(
    estimates: Estimates,
    terms: str | Sequence[str] | None,
    type: str,
    residuals: bool,
    rug: bool,
    interval: str | None,
    level: float,
    ax: Where,
) -> Figure:
    """Draw the effect of each term, and return the figure."""
    check_choice("type", type, ("link", "response"))
    if residuals and type != "link":
        raise ValueError('Partial residuals are on the link scale: use type="link".')
    design, evidence = estimates.model.design, estimates.evidence
    labels = list(design.terms) if terms is None else [terms] if isinstance(terms, str) else terms
    working = row_residuals(estimates, "working") if residuals else None
    frame = evidence.frame if isinstance(evidence, FitState) else None
    band = Interval(interval, level) if interval else None
    effects = [Effect(estimates, design.term(label), type == "response") for label in labels]
    sketches = [_Sketch(effect, type, band, frame, working, rug) for effect in effects]
    return draw([sketch.panel() for sketch in sketches], ax)


def plot_diagnostics(estimates: Estimates, seed: int, ax: Where) -> Figure:
    """Draw four views of the residuals, and return the figure."""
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
    normal = special.ndtri((np.arange(estimates.model.nobs) + 0.5) / estimates.model.nobs)
    diagonal = Line(normal[[0, -1]], normal[[0, -1]], style="reference")
    panels = [
        Curves(
            across,
            name,
            _trend(eta, residuals),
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
            _trend(eta, spread),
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
    return draw(panels, ax)


def _trend(x: Floats, y: Floats) -> tuple[Line, ...]:
    """Return a smoothing spline of 5 df through a scatter, if x has the values for it."""
    curve = Curve.learn(x, 0, None)
    if curve.distinct < 10 or not np.isfinite(y).all():
        return ()
    spline, grid = SplineSmoother.of(curve.space, x, curve.distinct, 4.0), curve.space.knots
    bend = curve.basis(grid).dot(spline.weighted(np.ones(len(x))).coefficients(y))
    return (Line(grid, np.polynomial.Polynomial.fit(x, y, 1)(grid) + bend),)


@dataclass(frozen=True, eq=False)
class _Sketch:
    """One term's effect on its way to a panel. ``frame`` holds the training rows, if any."""

    effect: Effect
    type: str
    band: Interval | None
    frame: Frame | None
    residuals: Floats | None
    rug: bool

    def panel(self) -> Panel:
        panel = self._untitled()
        return replace(panel, title=", ".join(filter(None, (panel.title, self.effect.setting))))

    def _untitled(self) -> Panel:
        numeric = [variable for variable in self.effect.variables if not variable.is_factor]
        factors = [variable for variable in self.effect.variables if variable.is_factor]
        if self.effect.term.steps is not None and len(self.effect.variables) == 1:
            return self._steps(self.effect.term.steps)
        if len(numeric) > 1:
            return self._surface(numeric, factors)
        return self._curves(numeric[0], factors) if numeric else self._levels(factors)

    @property
    def _type(self) -> str:
        return "link" if self.effect.multiplier else self.type

    @property
    def _ylabel(self) -> str:
        if self.effect.multiplier:
            return f"Coefficient of {self.effect.multiplier.label}"
        if self.type == "response":
            reader = self.effect.estimates.model.design.reader
            return mean_label(reader) + " at offset 0" * bool(reader.offsets)
        label = self.effect.term.label
        return f"Effect of {label}" if label == self.effect.variables[0].label else label

    @property
    def _zero(self) -> tuple[float, ...]:
        return (0.0,) if self._type == "link" else ()

    def _values(self, grid: Frame, banded: bool = True) -> list[Any]:
        """Return the fit and its limits, with NaN where the term has no value."""
        covered, values = self.effect.covers(grid), np.full((3, grid.size), np.nan)
        with collect_warnings():  # a gap in the drawing says it
            curve = self.effect.curve(grid.take(covered), self._type, None, self.band or Interval())
        values[:, covered] = curve["fit"], curve["lower"], curve["upper"]
        return list(values) if self.band and banded else [values[0], None, None]

    def _data(self, variable: Variable) -> dict[str, Any]:
        """Return the rug and the partial residuals."""
        if self.frame is None:
            return {}
        x, effect = self.frame.numbers(variable.label), self.effect
        if effect.term.cycle:
            x = variable.range[0] + (x - variable.range[0]) % effect.term.cycle
        x = variable.unit.show(x)
        points = None
        if self.residuals is not None and not effect.multiplier:
            own = Frame.of({each.label: self.frame[each.label] for each in effect.variables})
            fit = effect.estimates.model.evaluate(effect.rows(own), effect.centre)
            points = Points(x, fit + self.residuals)
        return {"points": points, "rug": x if self.rug else None}

    def _steps(self, breaks: Floats) -> Panel:
        variable = self.effect.variables[0]
        breaks = np.where(np.isinf(breaks), np.clip(breaks, *variable.range), breaks)
        middles = Numeric((breaks[1:] + breaks[:-1]) / 2, variable.unit)
        fit, lower, upper = self._values(Frame.of({variable.label: middles}))
        line = Line(variable.unit.show(breaks), fit, lower, upper, style="steps")
        return Curves(
            variable.label, self._ylabel, (line,), horizontal=self._zero, **self._data(variable)
        )

    def _curves(self, variable: Variable, factors: list[Variable]) -> Panel:
        lines, cells = [], _cells(factors)
        for name, fixed in cells:
            x = self._positions(variable, fixed)
            grid = self.effect.grid(fixed=fixed | {variable.label: Numeric(x, variable.unit)})
            fit, lower, upper = self._values(grid, len(cells) <= _MOST_BANDS)
            shown = variable.unit.show(grid.numbers(variable.label))
            lines.append(Line(shown, fit, lower, upper, name))
        return Curves(
            variable.label,
            self._ylabel,
            tuple(lines),
            horizontal=self._zero,
            legend_title=":".join(factor.label for factor in factors),
            **self._data(variable),
        )

    def _positions(self, variable: Variable, fixed: dict[str, Column]) -> Floats:
        """Return even steps over a level's own range, with a spline's knots for skewed data."""
        term, (low, high) = self.effect.term, variable.range
        level = fixed.get(term.by.label) if term.by else None
        if (
            knots := term.landmarks(int(level.codes[0]) if isinstance(level, Factor) else 0)
        ) is not None:
            return np.union1d(np.linspace(knots[0], knots[-1], CURVE_POINTS), knots)
        if self.frame is not None and fixed:
            rows = [
                self.frame.codes(k) == v.codes for k, v in fixed.items() if isinstance(v, Factor)
            ]
            x = self.frame.numbers(variable.label)[np.all(rows, axis=0)]
            low, high = (x.min(), x.max()) if len(x) else (low, high)
        cycles = (high - low) / term.cycle if term.cycle else 0
        return np.linspace(low, low + (high - low) / max(cycles, 1), CURVE_POINTS)

    def _levels(self, factors: list[Variable]) -> Panel:
        first, groups = factors[0], _cells(factors[1:])
        values = [self._values(self.effect.grid(fixed=fixed)) for _, fixed in groups]
        fit, lower, upper = (
            None if column[0] is None else np.array(column) if factors[1:] else column[0]
            for column in zip(*values, strict=True)
        )
        return Levels(
            first.label,
            self._ylabel,
            tuple(map(level_name, first.levels)),
            np.asarray(fit),
            lower,
            upper,
            tuple(name for name, _ in groups) if factors[1:] else (),
            self._zero,
            legend_title=":".join(factor.label for factor in factors[1:]),
        )

    def _surface(self, numeric: list[Variable], factors: list[Variable]) -> Panel:
        """Draw the first two variables, with any others at a central value or first level."""
        name, fixed = _cells(factors)[0]

        def evaluate(grid: Frame) -> dict[str, Floats]:
            return {self._ylabel: self._values(with_columns(grid, fixed))[0]}

        (panel,) = contours(numeric, self.frame, evaluate, most_pairs=1)
        return replace(panel, title=", ".join(filter(None, (name, panel.title))))


def _cells(factors: list[Variable]) -> list[tuple[str, dict[str, Column]]]:
    """Return the name and the values of every combination of levels."""
    return [
        (
            ":".join(level_name(f.levels[code]) for f, code in zip(factors, codes, strict=True)),
            {
                f.label: Factor(np.array([code]), f.levels)
                for f, code in zip(factors, codes, strict=True)
            },
        )
        for codes in np.ndindex(*(len(factor.levels) for factor in factors))
    ]
