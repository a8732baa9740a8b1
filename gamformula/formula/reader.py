"""Read new data the way that the training data was read."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from gamformula.errors import DataError, ExtrapolationWarning, FormulaError, warn
from gamformula.formula.blame import Blame, count_rows
from gamformula.formula.caller import Functions
from gamformula.formula.columns import Column, Numeric
from gamformula.formula.frame import Frame
from gamformula.formula.operations import Value
from gamformula.formula.source import Source
from gamformula.formula.syntax import parse
from gamformula.formula.variable import Variable
from gamformula.numerics.arrays import Bools, Floats, Ints, constant
from gamformula.numerics.ties import TIE_SHARE


@dataclass(frozen=True, eq=False)
class Reader:
    """The variables of a formula, as learned from the training rows.

    Attributes
    ----------
    formula, expanded
        As typed, and with every term written out.
    predictors, conditions, offsets
        The variables before a ``|``, after it, and inside offset().
    response, failures
        The left side; both are set for cbind(successes, failures).
    bounded
        The labels of the variables that warn beyond their training range.
    constants
        The caller's variables that were used. Pass them as ``variables`` to refit.
    """

    formula: str
    expanded: str
    predictors: tuple[Variable, ...]
    conditions: tuple[Variable, ...] = ()
    offsets: tuple[Variable, ...] = ()
    response: Variable | None = None
    failures: Variable | None = None
    bounded: tuple[str, ...] = ()
    constants: dict[str, Value] = field(default_factory=dict)

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The variables that are in a Frame's ``columns``."""
        return self.predictors + self.conditions

    @property
    def _left(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in (self.response, self.failures) if variable)

    def bind(self, functions: Functions) -> None:
        """Give a reader that was loaded from a file the caller's functions back."""
        for variable in self.variables + self.offsets + self._left:
            variable.bind(functions)

    def read(
        self, newdata: Any, response: bool = False, warn: bool = True, copy: bool = True
    ) -> Frame:
        """Return the complete rows of ``newdata``, with their response if asked.

        With ``warn``, values beyond the training range give one ExtrapolationWarning. Without
        ``copy``, columns may be read-only views of ``newdata``, which must not be kept or returned.
        """
        bounded = self.bounded if warn else ()
        left = self._left if response else ()
        return read_rows(self.formula, newdata, self.variables, bounded, self.offsets, left, copy)


def read_rows(
    text: str,
    data: Any,
    variables: Sequence[Variable],
    bounded: Collection[str],
    offsets: Sequence[Variable] = (),
    left: Sequence[Variable] = (),
    copy: bool = True,
) -> Frame:
    """Evaluate learned variables on the rows of a table that have all their inputs."""
    source = Source(data, copy)
    needed = [*variables, *offsets, *left]
    missing = missing_rows(source, (each for variable in needed for each in variable.sources))
    incomplete = int(np.count_nonzero(missing))
    rows = np.flatnonzero(~missing) if incomplete else None
    columns = [_evaluate(text, variable, source, rows) for variable in needed]
    named = {variable.label: column for variable, column in zip(variables, columns, strict=False)}
    others = columns[len(variables) :]
    ones = constant(1.0, source.size - incomplete)
    frame = assemble(source, rows, named, others[: len(offsets)], others[len(offsets) :], ones)
    warn_beyond([variable for variable in variables if variable.label in bounded], frame)
    return replace(frame, dropped={"missing": incomplete}) if incomplete else frame


def _evaluate(text: str, variable: Variable, source: Source, rows: Ints | None) -> Column:
    try:
        return variable.evaluate(source, rows)
    except (DataError, FormulaError):
        # Only an error is worth the search for the variable's place in the formula.
        places = (node for node in parse(text).walk() if node.label == variable.label)
        node = next(places, parse(text))
        with Blame(text, node.start, node.end, variable.label):
            raise


def missing_rows(source: Source, columns: Iterable[tuple[str, int]]) -> Bools:
    """Mark the rows in which any of some columns, each at its lag, is missing."""
    missing = np.zeros(source.size, dtype=bool)
    for name, lag in dict.fromkeys(columns):
        missing |= source.column(name, lag).missing()
    return missing


def assemble(
    source: Source,
    rows: Ints | None,
    columns: Mapping[str, Column],
    offsets: Sequence[Column],
    left: Sequence[Column],
    weights: Floats,
) -> Frame:
    """Make a Frame from evaluated columns; ``left`` is the response, and perhaps the failures."""
    return Frame(
        columns,
        source.index,
        rows,
        weights,
        sum((cast(Numeric, column).values for column in offsets), constant(0.0, len(weights))),
        left[0] if left else None,
        cast(Numeric, left[1]).values if len(left) == 2 else None,
    )


def warn_beyond(variables: Sequence[Variable], frame: Frame) -> None:
    """Give one warning for all the variables that leave their training range."""
    reports = []
    for variable in variables:
        if variable.is_factor:
            continue
        x, (low, high) = frame.numbers(variable.label), variable.range
        slack = TIE_SHARE * (high - low)
        if count := np.count_nonzero((x < low - slack) | (x > high + slack)):
            ends = " to ".join(map(variable.unit.format, variable.range))
            reports.append(f"{variable.label} is outside {ends} in {count_rows(int(count))}")
    if reports:
        warn(f"Extrapolating beyond the training data: {'; '.join(reports)}.", ExtrapolationWarning)
