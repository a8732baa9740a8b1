"""Plots of a fit's terms and of its residuals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from gamformula.formula.data.columns import Column, Factor, Numeric, level_name
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.models.additive.diagnostics import Diagnostics
from gamformula.models.additive.effects import Effect, Interval, with_columns
from gamformula.models.additive.state import FitState
from gamformula.models.grids import CURVE_POINTS, contours
from gamformula.models.options import check_choice
from gamformula.models.response import mean_label
from gamformula.numerics.arrays import Floats
from gamformula.numerics.splines.smoother import SplineSmoother
from gamformula.report.panels import Curves, Levels, Line, Panel, Points
from gamformula.report.plots import Where, draw
from gamformula.terms.parametric.cut import Cut
from gamformula.terms.smooth.spline import Curve, Smooth

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# More curves than this in one panel go without bands.
_MOST_BANDS = 6


class Plots(Diagnostics):
    """The methods of a fit that draw."""

    def plot(
        self,
        terms: str | Sequence[str] | None = None,
        *,
        type: str = "link",
        residuals: bool = False,
        rug: bool = True,
        interval: str | None = "confidence",
        level: float = 0.95,
        ax: Where = None,
    ) -> Figure:
        """Draw the effect of each term, and return the figure.

        Parameters
        ----------
        terms : str or sequence of str, optional
            The labels of the terms to draw; by default all.
        type : {"link", "response"}
        residuals : bool
            Whether to add partial residuals to curves on the link scale.
        rug : bool
            Whether to mark the training values along the axis.
        interval : {"confidence", "simultaneous", None}
        level : float
            The coverage of the interval.
        ax : Axes or sequence of Axes, optional
            One for each term.

        Examples
        --------
        >>> import gamformula as gf
        >>> fit = gf.gam("wage ~ s(age) + education", gf.datasets.wages())
        >>> len(fit.plot(residuals=True).axes)
        2
        """
        check_choice("type", type, ("link", "response"))
        if residuals and type != "link":
            raise ValueError('Partial residuals are on the link scale: use type="link".')
        design, evidence = self._model.design, self._evidence
        labels = (
            list(design.terms) if terms is None else [terms] if isinstance(terms, str) else terms
        )
        working = self._residuals("working") if residuals else None
        frame = evidence.frame if isinstance(evidence, FitState) else None
        band = Interval(interval, level) if interval else None
        effects = [
            Effect(self._estimates, design.term(label), type == "response") for label in labels
        ]
        sketches = [_Sketch(effect, type, band, frame, working, rug) for effect in effects]
        return draw([sketch.panel() for sketch in sketches], ax)

    def plot_diagnostics(self, *, seed: int = 0, ax: Where = None) -> Figure:
        """Draw four views of the residuals, and return the figure.

        They are quantile residuals, which are standard normal if the model is right, or scaled
        deviance residuals for a quasi-family.

        Parameters
        ----------
        seed : int
            Seeds the quantile residuals of counts.
        ax : sequence of four Axes, optional

        Examples
        --------
        >>> import gamformula as gf
        >>> len(gf.gam("wage ~ s(age)", gf.datasets.wages()).plot_diagnostics().axes)
        4
        """
        training = self._training("plot_diagnostics()")
        if self._model.family.is_quasi:
            name, residuals = "Deviance residual", self._residuals("deviance") / self.scale**0.5
        else:
            name, residuals = "Quantile residual", self._residuals("quantile", seed)
        eta, spread = training.solution.point.eta, np.sqrt(np.abs(residuals))
        across = "Fitted value" if self.link == "identity" else "Linear predictor"
        normal = special.ndtri((np.arange(self.nobs) + 0.5) / self.nobs)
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
                Points(training.hat_values, residuals),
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
        numeric = [variable for variable in self.effect.variables if not variable.is_factor]
        factors = [variable for variable in self.effect.variables if variable.is_factor]
        if isinstance(self.effect.term, Cut) and len(self.effect.variables) == 1:
            return self._steps(self.effect.term)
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
        curve = self.effect.curve(grid.take(covered), self._type, None, self.band or Interval())
        values[:, covered] = curve["fit"], curve["lower"], curve["upper"]
        return list(values) if self.band and banded else [values[0], None, None]

    def _data(self, variable: Variable) -> dict[str, Any]:
        """Return the rug and the partial residuals."""
        if self.frame is None:
            return {}
        x, effect = self.frame.numbers(variable.label), self.effect
        if isinstance(effect.term, Smooth) and effect.term.period:
            x = variable.range[0] + (x - variable.range[0]) % effect.term.period
        x = variable.unit.show(x)
        points = None
        if self.residuals is not None and not effect.multiplier:
            fit = effect.estimates.model.evaluate(effect.rows(self.frame), effect.centre)
            points = Points(x, fit + self.residuals)
        return {"points": points, "rug": x if self.rug else None}

    def _steps(self, term: Cut) -> Panel:
        variable = term.variables[0]
        breaks = np.where(np.isinf(term.breaks), np.clip(term.breaks, *variable.range), term.breaks)
        middles = Numeric((breaks[1:] + breaks[:-1]) / 2, variable.unit)
        fit, lower, upper = self._values(Frame.of({variable.label: middles}))
        line = Line(variable.unit.show(breaks), fit, lower, upper, style="steps")
        return Curves(
            variable.label, self._ylabel, (line,), horizontal=self._zero, **self._data(variable)
        )

    def _curves(self, variable: Variable, factors: list[Variable]) -> Panel:
        lines, cells = [], _cells(factors)
        for position, (name, fixed) in enumerate(cells):
            x = self._positions(variable, fixed, position)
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

    def _positions(self, variable: Variable, fixed: dict[str, Column], curve: int) -> Floats:
        """Return even steps over a level's own range, with a spline's knots for skewed data."""
        term, (low, high) = self.effect.term, variable.range
        if isinstance(term, Smooth) and term.period is None:
            knots = term.curves[curve].space.knots
            return np.union1d(np.linspace(knots[0], knots[-1], CURVE_POINTS), knots)
        if self.frame is not None and fixed:
            rows = [
                self.frame.codes(k) == v.codes for k, v in fixed.items() if isinstance(v, Factor)
            ]
            x = self.frame.numbers(variable.label)[np.all(rows, axis=0)]
            low, high = (x.min(), x.max()) if len(x) else (low, high)
        cycles = (high - low) / term.period if isinstance(term, Smooth) and term.period else 0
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
