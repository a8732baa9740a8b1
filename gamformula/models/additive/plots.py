"""Plots of a fit's terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gamformula.errors import collect_warnings
from gamformula.formula.data.columns import Column, Factor, Numeric, level_name
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.models.additive.diagnostics import row_residuals
from gamformula.models.additive.effects import Effect, with_columns
from gamformula.models.additive.estimates import Estimates, Interval
from gamformula.models.additive.groups import level_panels
from gamformula.models.additive.lag_effects import LagEffect
from gamformula.models.additive.state import FitState
from gamformula.models.grids import CURVE_POINTS, contours
from gamformula.models.options import by_label, check_choice
from gamformula.numerics.arrays import Floats
from gamformula.report.effects import MOST_BANDS
from gamformula.report.formats import write_settings
from gamformula.report.panels import Curves, Levels, Line, Panel, Points
from gamformula.report.plots import Where, draw
from gamformula.terms.smooth.random import Grouped

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_RANDOM_CURVES = 100


def plot(
    estimates: Estimates,
    terms: str | Sequence[str] | None,
    type: str,
    residuals: bool,
    rug: bool,
    interval: str | None,
    level: float,
    ax: Where,
    reference: Any,
) -> Figure:
    """Draw the effect of each term, and return the figure."""
    check_choice("type", type, ("link", "response", "ratio"))
    if residuals and (type != "link" or reference is not None):
        raise ValueError('Partial residuals go with type="link", and with no reference.')
    if reference is not None and type == "response":
        raise ValueError('A reference goes with type="link" or type="ratio".')
    model, band = estimates.model, Interval(interval, level) if interval else None
    labels = (
        [list(e.design.terms) for e in model.predictors]
        if terms is None
        else model.labels_of(terms)
    )
    drawn = [
        (name, Effect(each, each.model.design.terms[label], type != "link"))
        for name, each, own in zip(
            model.components or [""], estimates.components or [estimates], labels, strict=True
        )
        for label in own
    ]
    effects = [effect for _, effect in drawn]
    given = None if reference is None and type != "ratio" else _references(effects, reference)
    panels = []
    for name, effect in drawn:
        evidence = effect.estimates.evidence
        working = row_residuals(effect.estimates, "working") if residuals else None
        frame = evidence.frame if isinstance(evidence, FitState) else None
        for panel in _Sketch(effect, type, band, frame, working, rug, given).panels():
            panels.append(replace(panel, title=": ".join(filter(None, (name, panel.title)))))
    return draw(panels, ax)


def _references(effects: list[Effect], reference: Any) -> dict[str, Any]:
    """Key the reference values by variable or column. A bare value is for the one term drawn."""
    if not isinstance(reference, Mapping | None):
        if len({effect.term.label for effect in effects}) != 1:
            raise ValueError('Name one term, or give references by variable, as in {"age": 40}.')
        return {effects[0].variables[0].label: reference}
    names = [name for effect in effects for each in effect.variables for name in _names(each)]
    return by_label("reference", reference or {}, list(dict.fromkeys(names)))


def _names(variable: Variable) -> list[str]:
    """Return what a value of a variable can be given by: its label, or its one column."""
    return [variable.label, *(name for name, _ in variable.sources if len(variable.sources) == 1)]


@dataclass(frozen=True, eq=False)
class _Sketch:
    """One term's effect on its way to a panel. ``frame`` holds the training rows, if any.

    With ``references``, it is drawn against a value of the term's own variables.
    """

    effect: Effect
    type: str
    band: Interval | None
    frame: Frame | None
    residuals: Floats | None
    rug: bool
    references: dict[str, Any] | None
    cell: int = 0

    def panels(self) -> list[Panel]:
        """Return one panel, one for each level's surface, or those of a distributed lag."""
        effect, by = self.effect, self.effect.term.by
        if (
            isinstance(effect.term, Grouped)
            and effect.term.has_plain_effects
            and len(effect.variables) > 1
        ):
            level = self.band.level if self.band else None
            return level_panels(effect.estimates, effect.term, level, self.type == "ratio")
        if effect.term.lags and self.type != "response":
            along = LagEffect.of(effect, None, self._reference).panel(self.type, self.band)
            return [self._lag_total()] * effect.term.is_curved + [along]
        is_alone = len([each for each in effect.variables if each.is_factor]) == 1
        count = len(by.levels) if by and effect.term.is_surface and is_alone else 0
        return [replace(self, cell=at).panel() for at in range(max(count, 1))]

    def _lag_total(self) -> Panel:
        name = "ratio" if self.type == "ratio" else "effect"
        panel, series = self.panel(), self.effect.term.series
        title = panel.title.replace(self.effect.variables[0].label, series)
        return replace(panel, xlabel=series, ylabel=f"Cumulative {name}", title=title)

    def panel(self) -> Panel:
        if self._reference:
            self.effect.read(self._reference)  # warns of a reference beyond the data
        panel = self._untitled()
        if self.type == "ratio" and isinstance(panel, Curves | Levels):
            panel = replace(panel, log_y=True)
        titles = self._against, panel.title, self.effect.setting
        return replace(panel, title=", ".join(filter(None, titles)))

    @cached_property
    def _reference(self) -> dict[str, Any] | None:
        """The values to compare with: those given, or else a median or a reference level.

        The curve of each level of a factor is compared with its own value.
        """
        effect = self.effect
        if self.references is None or effect.multiplier or effect.term.is_random:
            return None
        own = [each for each in effect.variables if each in effect.term.variables]
        values = {}
        for variable in [each for each in own if not each.is_factor] or own:
            if name := next((name for name in _names(variable) if name in self.references), ""):
                values[name] = self.references[name]
            elif variable.is_factor:
                baseline = effect.term.baseline
                values[variable.label] = variable.levels[0] if baseline is None else baseline
            else:
                x = self.frame.numbers(variable.label) if self.frame else variable.range
                middle = np.quantile(x, [0.5], method="lower" if self.frame else "linear")
                values[variable.label] = variable.unit.show(middle)[0]
        return values

    @property
    def _against(self) -> str:
        return "Against " + write_settings(self._reference) if self._reference else ""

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
        return "link" if self.effect.multiplier and self.type == "response" else self.type

    @property
    def _ylabel(self) -> str:
        return self.effect.label(self._type)

    @property
    def _zero(self) -> tuple[float, ...]:
        return {"link": (0.0,), "ratio": (1.0,)}.get(self._type, ())

    def _values(self, grid: Frame, banded: bool = True) -> list[Any]:
        """Return the fit and its limits, with NaN where the term has no value."""
        covered, values = self.effect.covers(grid), np.full((3, grid.size), np.nan)
        with collect_warnings():  # a gap in the drawing says it
            band = self.band or Interval()
            curve = self.effect.curve(grid.take(covered), self._type, self._reference, band)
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
        if self.effect.term.is_random:
            cells = cells[:: -(len(cells) // -_MOST_RANDOM_CURVES)]
        for name, fixed in cells:
            x = self._positions(variable, fixed)
            grid = self.effect.grid(fixed=fixed | {variable.label: Numeric(x, variable.unit)})
            fit, lower, upper = self._values(grid, len(cells) <= MOST_BANDS)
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
        """Draw the first two variables, with any others at a central value or one level."""
        name, fixed = _cells(factors)[self.cell]

        def evaluate(grid: Frame) -> dict[str, Floats]:
            return {self._ylabel: self._values(with_columns(grid, fixed))[0]}

        rows, by = self.frame, self.effect.term.by
        if rows and by and factors == [by]:
            rows, name = rows.take(rows.codes(by.label) == self.cell), f"{by.label} = {name}"
        (panel,) = contours(numeric, rows, evaluate, most_pairs=1)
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
