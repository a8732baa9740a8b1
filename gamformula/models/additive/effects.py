"""The effect of one term along a grid: its curve, contrasts of it, and its slope."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import GAMWarning, warn
from gamformula.formula.data.columns import Column, Factor, Numeric
from gamformula.formula.data.frame import Frame
from gamformula.formula.data.source import Source
from gamformula.formula.expressions.variable import Variable
from gamformula.formula.reader import warn_beyond
from gamformula.formula.syntax.blame import listing
from gamformula.inference.effects import Quantity, difference_of_rows
from gamformula.models.additive.contrasts import small_steps
from gamformula.models.additive.estimates import Estimates, Interval, as_ratios, possible
from gamformula.models.additive.model import Centres
from gamformula.models.additive.relatives import Relatives, shown_column
from gamformula.models.options import check_choice
from gamformula.models.response import mean_label
from gamformula.numerics.arrays import Bools, Floats
from gamformula.numerics.quadratic import Rows
from gamformula.report.effects import VALUES, Effects, Meaning
from gamformula.report.tables import P_VALUE
from gamformula.terms.base import Term

MAX_GRID = 2_000_000
# Points along each numeric variable, by how many such variables there are.
_POINTS = {1: 100, 2: 40, 3: 12}


@dataclass(frozen=True, eq=False)
class Effect:
    """One term with its ``Relatives``, as a function of their variables.

    With a numeric ``by``, the effect is the coefficient of that variable.
    """

    estimates: Estimates
    term: Term
    whole: bool = False

    @cached_property
    def _relatives(self) -> Relatives:
        relatives = Relatives.of(self.estimates.model.design, self.term, self.whole)
        if self.whole and relatives.left_out:
            warn(
                f"The effect of {self.term.label} leaves out {listing(relatives.left_out)}, which "
                "reads the same column in another form. Compare predictions instead.",
                GAMWarning,
            )
        return relatives

    @property
    def setting(self) -> str:
        """The values at which other variables are held, in words."""
        held = self._relatives.held.items()
        return ", ".join(f"{each.label} = {each.unit.format(mean, 4)}" for each, mean in held)

    @cached_property
    def multiplier(self) -> Variable | None:
        """The numeric ``by``, if there is one."""
        by = self.term.by
        return by if by is not None and not by.is_factor else None

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        """The variables along which the effect varies."""
        multiplier = self.multiplier and self.multiplier.label
        return tuple(each for each in self._relatives.free if each.label != multiplier)

    @cached_property
    def labels(self) -> list[str]:
        """The terms that add up to the effect."""
        return [term.label for term in self._relatives.terms]

    def covers(self, frame: Frame) -> Bools:
        """Mark the rows at which the effect has a value."""
        if self.multiplier is not None:
            frame = with_columns(frame, {self.multiplier.label: Numeric(np.ones(1))})
        frame = self._relatives.complete(frame)
        return np.asarray(np.all([term.covers(frame) for term in self._relatives.terms], axis=0))

    def grid(self, at: Any = None, fixed: dict[str, Column] | None = None) -> Frame:
        """Return every combination of the values ``at``, or of even steps and all levels."""
        given = (self.read(at) if at is not None else {}) | (fixed or {})
        free = [v for v in self.variables if not v.is_factor and v.label not in given]
        count = _POINTS.get(len(free), 5)
        axes: dict[str, Column] = {
            variable.label: given.get(variable.label) or _steps(variable, count)
            for variable in self.variables
        } | given
        shape = [len(axis) for axis in axes.values()][::-1]
        if np.prod(shape, dtype=float) > MAX_GRID:
            raise ValueError(
                f"The grid would have more than {MAX_GRID:,} points. Give fewer in at."
            )
        positions = np.indices(shape).reshape(len(shape), -1)[::-1]
        pairs = zip(axes.items(), positions, strict=True)
        frame = Frame.of({label: axis.take(rows) for (label, axis), rows in pairs})
        return frame if at is not None else frame.take(self.covers(frame))

    def read(self, values: Any) -> dict[str, Column]:
        """Read values of the first variable, or a mapping from variables or columns to values."""
        own = {each.label: each for each in (*self.variables, *self._relatives.held)}
        by_column = {each.sources[0][0]: each for each in own.values() if len(each.sources) == 1}
        if not isinstance(values, Mapping | pd.DataFrame):
            values = {self.variables[0].label: values}
        columns = {}
        for key, given in values.items():
            check_choice(f"A variable of {self.term.label}", key, list(own | by_column))
            if (variable := own.get(str(key))) is not None:
                column = variable.given(given)
            else:
                variable = by_column[str(key)]
                listed = list(given) if pd.api.types.is_list_like(given) else [given]
                column = variable.evaluate(Source({key: listed}), None)
            if variable.label in self.estimates.model.design.reader.bounded:
                warn_beyond([variable], Frame.of({variable.label: column}))
            columns[variable.label] = column
        return columns

    def rows(self, frame: Frame) -> Rows:
        """Return the rows whose values are the effect, not centred."""
        model = self.estimates.model
        if self.multiplier is None:
            return model.rows(self._relatives.complete(frame), self.labels)
        one, zero = (
            with_columns(frame, {self.multiplier.label: Numeric(np.full(1, value))})
            for value in (1.0, 0.0)
        )
        first, second = (
            model.rows(self._relatives.complete(at), self.labels) for at in (one, zero)
        )
        return difference_of_rows(first, second)

    @property
    def centre(self) -> Centres:
        """The row whose value is the effect's mean over the training data."""
        return {} if self.multiplier else self.estimates.centre(self.labels)

    def contrast(self, frame: Frame, first: dict[str, Column], second: dict[str, Column]) -> Rows:
        """Return rows for the effect with the ``first`` values set, less with the ``second``."""
        if any(len(column) != 1 for column in (*first.values(), *second.values())):
            raise ValueError("Give one value of each variable to compare with.")
        return difference_of_rows(
            self.rows(with_columns(frame, first)), self.rows(with_columns(frame, second))
        )

    def slope(self, frame: Frame, along: str | None) -> Rows:
        """Return the rows for the derivative, by a central difference that is tiny for a cubic."""
        numeric = {each.label: each for each in self.variables if not each.is_factor}
        stepped = {v.label for v in self.term.variables} - {v.label for v in self.term.sloped}
        numeric = {label: each for label, each in numeric.items() if label not in stepped}
        if not numeric or not self.term.sloped:
            raise ValueError(f"{self.term.label} is constant between its levels: it has no slope.")
        if along is not None or (len(numeric) > 1 and len(self.term.variables) > 1):
            check_choice("along", along, list(numeric))
        variable = numeric[along or next(iter(numeric))]
        x = frame.numbers(variable.label)
        step = small_steps(x, *variable.range)
        above, below = (
            self.rows(with_columns(frame, {variable.label: Numeric(x + side, variable.unit)}))
            for side in (step, -step)
        )
        return difference_of_rows(above, below, 1 / ((x + step) - (x - step)))

    def values(
        self, rows: Rows, centre: Centres, interval: Interval, tested: bool = False
    ) -> dict[str, Floats]:
        """Return fit, se, lower and upper, and if the rows are ``tested`` their p-values."""
        quantity = Quantity.linear(self.estimates.values(rows, centre), rows)
        return self.estimates.limits(quantity, interval, centre, tested)

    def curve(
        self, frame: Frame, type: str, reference: Any, interval: Interval
    ) -> dict[str, Floats]:
        """Return the effect on the link scale, as a mean response, or as a ratio."""
        check_choice("type", type, ("link", "response", "ratio"))
        if type == "response":
            if reference is not None:
                raise ValueError('A reference goes with type="link" or type="ratio".')
            return self._response(frame, interval)
        if reference is None and type == "ratio":
            reference = self.term.baseline
        if reference is not None:
            rows, centre = self.contrast(frame, {}, self.read(reference)), {}
        elif type == "ratio" and self.multiplier is None and not self.term.is_random:
            raise ValueError('type="ratio" needs a reference value to compare with.')
        else:
            rows, centre = self.rows(frame), self.centre
        tested = reference is not None or self.multiplier is not None
        return self.scaled(self.values(rows, centre, interval, tested), type)

    def scaled(self, values: dict[str, Floats], type: str) -> dict[str, Floats]:
        """Return differences on the link scale as they are, or as odds or rate ratios."""
        return values if type == "link" else as_ratios(values)

    def label(self, type: str) -> str:
        """Say what the values of a ``type`` are, and refuse ratios that the link does not give."""
        model, label = self.estimates.model, self.term.label
        if type == "ratio":
            if not (name := model.family.ratio_name):
                raise ValueError(
                    f"Ratios need a log, logit or cloglog link, and this fit has {model.link_name}."
                    ' avg_comparisons(comparison="ratio") compares means under any link.'
                )
            return name + (f" per unit of {self.multiplier.label}" if self.multiplier else "")
        if self.multiplier:
            return f"Coefficient of {self.multiplier.label}"
        if type == "response":
            reader = model.design.reader
            return mean_label(reader, model.family) + " at offset 0" * bool(reader.offsets)
        return f"Effect of {label}" if label == self.variables[0].label else label

    def _response(self, frame: Frame, interval: Interval) -> dict[str, Floats]:
        """The mean response, with every other term at its average and no offset."""
        if self.multiplier is not None:
            raise ValueError(f'{self.term.label} is a coefficient: use type="link" or "ratio".')
        model = self.estimates.model
        others = self.estimates.centre([label for label in model.parts if label not in self.labels])
        rows = dict(self.rows(frame))
        rows |= {at: np.zeros((frame.size, len(row))) for at, row in others.items()}
        link = self.values(rows, {at: -row for at, row in others.items()}, interval)
        eta = possible(model.family, link["fit"])
        mean = model.family.mean(eta)
        lower, upper = model.family.mean_limits(eta, link["upper"] - eta)
        se = link["se"] * np.abs(model.family.mean_slope(eta, mean))
        return {"fit": mean, "se": se, "lower": lower, "upper": upper}

    def table(
        self, frame: Frame | None, values: dict[str, Floats], meaning: Meaning, without: str = ""
    ) -> Effects:
        """Return a tidy frame: the variables, unless they were averaged over, then the values."""
        shown = {
            each.label + "_" * (each.label in (*VALUES, P_VALUE)): shown_column(frame[each.label])
            for each in (*self.variables, *self._relatives.held)
            if frame and each.label != without and each.label in frame.columns
        }
        return Effects._of(pd.DataFrame(shown | values), replace(meaning, keys=tuple(shown)))


def _steps(variable: Variable, count: int) -> Column:
    if variable.is_factor:
        return Factor(np.arange(len(variable.levels)), variable.levels)
    return Numeric(np.linspace(*variable.range, count), variable.unit)


def with_columns(frame: Frame, columns: Mapping[str, Column]) -> Frame:
    """Return the frame with some columns set; a single value stands for every row."""
    everywhere = np.zeros(frame.size, dtype=np.intp)
    full = {k: v if len(v) == frame.size else v.take(everywhere) for k, v in columns.items()}
    return replace(frame, columns={**frame.columns, **full})
