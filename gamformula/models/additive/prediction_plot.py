"""Predictions on the response scale along one column, over the data, with the others held."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gamformula.errors import collect_warnings
from gamformula.formula.data.columns import Column, Level, Numeric, level_name
from gamformula.formula.data.factors import as_factor
from gamformula.models.additive import predictions
from gamformula.models.additive.estimates import Estimates
from gamformula.models.additive.scenarios import Population, reads, shown, written
from gamformula.models.grids import curve_grid
from gamformula.models.options import check_choice
from gamformula.models.response import mean_label, read_response
from gamformula.numerics.arrays import Bools, Floats
from gamformula.report.effects import MOST_BANDS
from gamformula.report.panels import Curves, Levels, Line, Panel, Points
from gamformula.report.plots import Where, draw

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CURVES = 100


def plot_predictions(
    estimates: Estimates,
    x: str,
    by: str | None,
    at: Mapping[str, Any] | None,
    interval: str | None,
    level: float,
    points: bool,
    weights: float | None,
    newdata: Any,
    ax: Where,
) -> Figure:
    """Draw the predicted response along a column, and return the figure."""
    check_choice("interval", interval, ("confidence", "prediction", "simultaneous", None))
    population = Population.of(estimates, newdata, "plot_predictions()")
    x, given = population.name(x, "x"), population.values_at(at)
    by = None if by is None else population.name(by, "by")
    if x == by or x in given:
        raise ValueError(f"{x} runs along the axis, so it cannot be in by or at.")
    outcomes = estimates.model.family.outcomes or [None]
    settings = population, x, by, given, interval, level, weights, points
    return draw([Chart(*settings, outcome).panel() for outcome in outcomes], ax)


@dataclass(frozen=True, eq=False)
class Chart:
    population: Population
    x: str
    by: str | None
    given: dict[str, list[Column]]
    interval: str | None
    level: float
    weights: float | None
    points: bool
    outcome: Level | None = None

    def panel(self) -> Panel:
        population, series = self.population, self._series
        if (count := int(np.prod([len(values) for values in series.values()]))) > _MOST_CURVES:
            raise ValueError(f"There would be {count:,} curves. Name a few values in at.")
        cells = [
            dict(zip(series, each, strict=True)) for each in itertools.product(*series.values())
        ]
        names = [", ".join(map(written, cell.values())) for cell in cells]
        held = [f"{name} = {written(value)}" for name, value in self.held.items()]
        model = population.estimates.model
        label = mean_label(model.design.reader, model.family)
        label = label if self.outcome is None else f"P({level_name(self.outcome)})"
        look: dict[str, Any] = {"legend_title": ", ".join(series), "title": ", ".join(held)}
        if levels := population.levels(self.x):
            axis = [population.value(self.x, each) for each in levels]
            values = np.array([[self._predict(x, cell)[:, 0] for x in axis] for cell in cells]).T
            fit, *band = values.transpose(0, 2, 1)
            lower, upper = band or (None, None)
            groups = tuple(names) if series else ()
            return Levels(
                self.x, label, tuple(map(written, axis)), fit, lower, upper, groups, **look
            )
        is_split = bool(series) and all(population.levels(name) for name in series)
        lines = []
        column = population.column(self.x)
        assert isinstance(column, Numeric)
        for name, cell in zip(names, cells, strict=True):
            own = self.rows_in(cell)
            seen = column.values[own] if len(np.unique(column.values[own])) > 1 else column.values
            grid = Numeric(curve_grid(seen), column.unit)
            fit, *band = self._predict(grid, cell)
            lower, upper = band if band and len(cells) <= MOST_BANDS else (None, None)
            points = self.scatter(column, own) if is_split else None
            lines.append(Line(shown(grid), fit, lower, upper, name, points=points))
        points = None if is_split else self.scatter(column, self.rows_in({}))
        return Curves(self.x, label, tuple(lines), points, **look)

    @cached_property
    def _series(self) -> dict[str, list[Column]]:
        """The values that each get a curve: the levels of ``by`` or its quartiles, and ``at``."""
        series = {name: values for name, values in self.given.items() if len(values) > 1}
        if self.by is None or self.by in self.given:
            return series
        values = self.population.levels(self.by) or self._quantiles(self.by, (0.25, 0.5, 0.75))
        return {self.by: [self.population.value(self.by, each) for each in values]} | series

    @cached_property
    def held(self) -> dict[str, Column]:
        """The other columns: as given, or at their median or commonest level."""
        population, held = self.population, {}
        for name in population.readers:
            if name == self.x or name in self._series:
                continue
            if name in self.given:
                held[name] = self.given[name][0]
            elif population.is_grouping(name):
                continue
            elif population.levels(name):
                factor = as_factor(population.typical(name))
                held[name] = population.value(
                    name, factor.levels[np.bincount(factor.codes).argmax()]
                )
            else:
                held[name] = population.value(name, self._quantiles(name, (0.5,))[0])
        return held

    def _quantiles(self, name: str, shares: tuple[float, ...]) -> Any:
        column = self.population.typical(name)
        assert isinstance(column, Numeric)
        return column.unit.show(np.unique(np.quantile(column.values, shares, method="lower")))

    def table(self, x: Column, cell: dict[str, Column]) -> tuple[dict[str, Any], slice]:
        """Return new data and which of its rows to use: each follows copies, for lags to read."""
        readers = self.population.readers
        copies = 1 + max(lag for own in readers.values() for v in own for _, lag in v.sources)
        rows = np.arange(len(x)).repeat(copies)
        # A group that is named nowhere is a new one, which has no random effect.
        table = dict.fromkeys(readers, "(a new group)") | {self.x: shown(x.take(rows))}
        table |= {name: shown(each.take(0 * rows)) for name, each in (self.held | cell).items()}
        return table, slice(copies - 1, None, copies)

    def _predict(self, x: Column, cell: dict[str, Column]) -> Floats:
        """Return the fit and any limits."""
        estimates, (table, used) = self.population.estimates, self.table(x, cell)
        # Only a prediction interval is for one such group; a band is for the typical one.
        unnamed = [
            label
            for model in estimates.model.predictors
            for label, term in model.design.groupings.items()
            if self.interval != "prediction"
            and any(isinstance(table[name], str) for name, _ in term.group.sources)
        ]
        with collect_warnings():  # a gap in the drawing says it
            found = predictions.predict(
                estimates,
                table,
                "response",
                True,
                self.interval,
                self.level,
                self.weights,
                0,
                unnamed,
            )
        wanted = ["fit", "lower", "upper"] if self.interval else ["fit"]
        columns = wanted if self.outcome is None else [(each, self.outcome) for each in wanted]
        return np.asarray(pd.DataFrame(found)[columns])[used].T

    def rows_in(self, cell: dict[str, Column]) -> Bools:
        """Mark the rows that have the levels of a curve."""
        marks = np.ones(self.population.frame.size, dtype=bool)
        for name, value in cell.items():
            if self.population.levels(name):
                marks &= (
                    as_factor(self.population.column(name)).recode(as_factor(value).levels).codes
                    == 0
                )
        return marks

    def scatter(self, x: Numeric, rows: Bools) -> Points | None:
        y = self._response if self.points else None
        return None if y is None or not rows.any() else Points(shown(x.take(rows)), y[rows])

    @cached_property
    def _response(self) -> Floats | None:
        """The response of each row, or NaN; None if new data lacks its columns."""
        population, model = self.population, self.population.estimates.model
        if model.baseline or self.outcome is not None or not model.design.reader.response:
            return None
        if population.is_training:
            return population.estimates.evidence.state("the points").problem.likelihood.y
        reader = model.design.reader
        needed = {
            name for each in (reader.response, reader.failures) if each for name in reads(each)
        }
        if not needed <= population.source.names.keys():
            return None
        frame = reader.read(population.source.table, response=True, warn=False)
        return frame.spread(read_response(reader, frame, model.family).y)[population.frame.kept]
