"""Read new data the way that the training data was read."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, cast

import numpy as np

from gamformula.errors import DataError, ExtrapolationWarning, FormulaError, warn
from gamformula.formula.data.columns import Column, Numeric
from gamformula.formula.data.frame import Frame
from gamformula.formula.data.lags import Lag
from gamformula.formula.data.source import Source
from gamformula.formula.expressions.caller import Functions
from gamformula.formula.expressions.operations import Value
from gamformula.formula.expressions.variable import Variable
from gamformula.formula.syntax.blame import Blame, count_rows
from gamformula.formula.syntax.parser import parse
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
    times, strata
        The start and stop of Surv(), whose status is the response, and what is inside strata().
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
    times: tuple[Variable, ...] = ()
    strata: tuple[Variable, ...] = ()

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The variables that are in a Frame's ``columns``."""
        return self.predictors + self.conditions

    @property
    def _left(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in (self.response, self.failures) if variable)

    def survival_columns(self, source: Source, rows: Ints | None) -> dict[str, Column]:
        """Return the times and strata of some complete rows, as a Frame keeps them ``aside``."""
        kept = np.arange(source.size) if rows is None else rows
        times = {f"Surv({v.label})": v.evaluate(source, rows).owned() for v in self.times}
        return times | {f"strata({v.label})": v.labels(source, kept) for v in self.strata}

    def bind(self, functions: Functions) -> None:
        """Give a reader that was loaded from a file the caller's functions back."""
        for variable in self.variables + self.offsets + self._left + self.times + self.strata:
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
    source = Source(data)
    needed = [*variables, *offsets, *left]
    missing = missing_rows(
        source, (each for variable in needed for each in variable.inputs(source))
    )
    rows = None if missing is None else np.flatnonzero(~missing)
    incomplete = 0 if rows is None else source.size - len(rows)
    columns = [_evaluate(text, variable, source, rows) for variable in needed]
    labels = [variable.label for variable in variables]
    limited = [variable for variable in variables if variable.label in bounded]
    warn_beyond(limited, dict(zip(labels, columns, strict=False)))
    if copy:
        columns = [column.owned() for column in columns]
    named = dict(zip(labels, columns, strict=False))
    others = columns[len(variables) :]
    ones = constant(1.0, source.size - incomplete)
    dropped = {"missing": incomplete} if incomplete else {}
    shifts, responses = others[: len(offsets)], others[len(offsets) :]
    return assemble(source, rows, named, shifts, responses, ones, dropped)


def _evaluate(text: str, variable: Variable, source: Source, rows: Ints | None) -> Column:
    try:
        return variable.evaluate(source, rows)
    except (DataError, FormulaError):
        # Only an error is worth the search for the variable's place in the formula.
        places = (node for node in parse(text).walk() if node.label == variable.label)
        node = next(places, parse(text))
        with Blame(text, node.start, node.end, variable.label):
            raise


def missing_rows(source: Source, columns: Iterable[tuple[str, Lag]]) -> Bools | None:
    """Mark the rows in which any of some columns, each at its lag, is missing; None if none is."""
    read = (source.column(name, lag) for name, lag in dict.fromkeys(columns))
    marks = [column.missing() for column in read if not column.is_complete]
    return reduce(np.logical_or, marks) if marks else None


def assemble(
    source: Source,
    rows: Ints | None,
    columns: Mapping[str, Column],
    offsets: Sequence[Column],
    left: Sequence[Column],
    weights: Floats,
    dropped: dict[str, int] | None = None,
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
        dropped or {},
    )


def warn_beyond(variables: Sequence[Variable], columns: Frame | Mapping[str, Column]) -> None:
    """Give one warning for all the variables that leave their training range."""
    reports = []
    for variable in variables:
        column = columns[variable.label]
        slack = TIE_SHARE * (variable.range[1] - variable.range[0])
        low, high = variable.range[0] - slack, variable.range[1] + slack
        if isinstance(column, Numeric) and (column.extent[0] < low or column.extent[1] > high):
            count = np.count_nonzero((column.values < low) | (column.values > high))
            ends = " to ".join(map(variable.unit.format, variable.range))
            reports.append(f"{variable.label} is outside {ends} in {count_rows(int(count))}")
    if reports:
        warn(f"Extrapolating beyond the training data: {'; '.join(reports)}.", ExtrapolationWarning)
