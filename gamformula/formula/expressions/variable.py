"""One evaluated expression of a formula, and what training showed of it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from gamformula.errors import DataError, FormulaError
from gamformula.formula.data.columns import NUMBER, Column, Factor, Level, Numeric, Unit
from gamformula.formula.data.dtypes import clean_column
from gamformula.formula.data.factors import as_factor, with_levels
from gamformula.formula.data.lags import NO_LAG, Lag
from gamformula.formula.data.source import Source
from gamformula.formula.data.text import (
    MAX_NUMBER_LIKE_LEVELS,
    check_spelling,
    check_undeclared,
    not_numbers,
)
from gamformula.formula.expressions.caller import Functions
from gamformula.formula.expressions.evaluate import Scope
from gamformula.formula.expressions.operations import Value, is_column
from gamformula.formula.syntax.blame import count_rows
from gamformula.formula.syntax.parser import Node, parse
from gamformula.numerics.arrays import Bools, Ints

# What a variable must be. "either" takes text, categories and logical values as factors.
# "group" is a factor that may meet unseen levels in new data.
Role: TypeAlias = Literal["numeric", "factor", "either", "group"]

# Sums of squares of larger values would overflow.
MAX_MAGNITUDE = 1e100


@dataclass(frozen=True, eq=False)
class Variable:
    """An expression such as ``age`` or ``log(x)``, with all it needs to be evaluated again.

    Attributes
    ----------
    sources
        The columns that it reads, each with its lag.
    unit, range
        Of a numeric variable, on the training rows.
    levels
        Of a factor, on the training rows; empty for a numeric variable.
    allows_unseen
        Whether another level gets the code -1 rather than a refusal.
    constants, learned
        The caller's variables, and results such as mean(x), as they were in training.
    function_names
        The caller's functions that it uses. The functions themselves are not plain data: a
        variable that was loaded from a file gets them back through ``bind``.
    """

    label: str
    sources: tuple[tuple[str, int], ...] = ()
    unit: Unit = NUMBER
    range: tuple[float, float] = (0.0, 0.0)
    levels: tuple[Level, ...] = ()
    allows_unseen: bool = False
    constants: dict[str, Value] = field(default_factory=dict)
    learned: dict[str, Any] = field(default_factory=dict)
    function_names: tuple[str, ...] = ()
    functions: dict[str, Callable[..., Any]] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        low, high = map(self.unit.format, self.range)
        seen = f"{len(self.levels)} levels" if self.is_factor else f"{low} to {high}"
        return f"<Variable {self.label}: {seen}>"

    @property
    def is_factor(self) -> bool:
        """Whether the variable has levels rather than a range."""
        return bool(self.levels)

    @property
    def is_column(self) -> bool:
        """Whether the variable is a column of the data as it stands."""
        return parse(self.label).kind == "name"

    def bind(self, functions: Functions) -> None:
        """Take the functions that this variable needs, if they are among ``functions``."""
        self.functions.update({n: functions[n] for n in self.function_names if n in functions})

    def inputs(self, source: Source) -> list[tuple[str, Lag]]:
        """Return the columns of a table that a row needs, each with its lag."""
        if not any(steps for _, steps in self.sources):
            return [(name, NO_LAG) for name, _ in self.sources]
        return list(self._scope(source, None).inputs(parse(self.label)))

    def _scope(self, source: Source, rows: Ints | None) -> Scope:
        return Scope(source, rows, None, self.constants, self.learned, self.functions)

    def evaluate(self, source: Source, rows: Ints | None) -> Column:
        """Evaluate on complete rows of any table, with the training unit or levels."""
        if len(self.functions) < len(self.function_names):
            needed = ", ".join(f'"{name}": ...' for name in self.function_names)
            raise FormulaError(f"A saved model holds no code. Load it with functions={{{needed}}}.")
        if (source.size if rows is None else len(rows)) == 0:
            empty = Factor(np.empty(0, dtype=np.intp), self.levels)
            return empty if self.is_factor else Numeric(np.empty(0), self.unit)
        scope, node = self._scope(source, rows), parse(self.label)
        column = scope.evaluate(node)
        _check_values(node, column, scope)
        return self._as_in_training(column)

    def labels(self, source: Source, rows: Ints) -> Factor:
        """Evaluate a factor with the levels that these rows have, seen in training or not."""
        return as_factor(self._scope(source, rows).evaluate(parse(self.label)))

    def given(self, values: Any) -> Column:
        """Read one or more values of the variable itself, such as those of a grid."""
        series = pd.Series(values if pd.api.types.is_list_like(values) else [values])
        if self.unit.is_time and pd.api.types.is_string_dtype(series):
            return Numeric(np.array([self.unit.read(text) for text in series]), self.unit)
        column = clean_column(series, "values").owned()
        numbers = column.values if isinstance(column, Numeric) else np.zeros(1)
        if not len(column) or column.missing().any() or np.isinf(numbers).any():
            raise DataError(f"The values given for {self.label} are empty, missing or infinite.")
        if isinstance(column, Numeric) and column.unit.description != self.unit.description:
            raise DataError(f"The values given for {self.label} are not {self.unit.description}.")
        return self._as_in_training(column)

    def _as_in_training(self, column: Column) -> Column:
        if self.is_factor:
            factor = column if isinstance(column, Factor) else as_factor(column)
            if self.allows_unseen:
                return factor.recode(self.levels)
            return with_levels(factor, self.levels, f"of {self.label} in training")
        if isinstance(column, Factor):
            raise not_numbers(self.label, column)
        return column if column.unit == self.unit else Numeric(column.values, self.unit)


def learn_variable(node: Node, role: Role, scope: Scope) -> tuple[Variable, Column]:
    """Evaluate an expression on the training rows, and record what it is."""
    label = node.label
    sources = tuple(dict.fromkeys((name, lag.steps) for name, lag in scope.inputs(node)))
    if role == "either":
        _check_crossed_labels(node, scope)
    column = scope.evaluate(node)
    if not is_column(column) or not sources:
        raise _not_a_column(node, scope)
    _check_values(node, column, scope)
    if scope.functions:
        _check_row_by_row(node, column, scope)
    seen: dict[str, Any]
    if isinstance(column, Numeric) and (
        role == "numeric" or (role == "either" and column.unit.kind != "logical")
    ):
        seen = {"unit": column.unit, "range": column.extent}
    else:
        column = _training_factor(label, column, role)
        seen = {"levels": column.levels, "allows_unseen": role == "group"}
    variable = Variable(
        label,
        sources,
        constants=scope.constants,
        learned=scope.learned,
        function_names=tuple(scope.functions),
        **seen,
    )
    variable.functions.update(scope.functions)
    return variable, column


def _training_factor(label: str, column: Column, role: Role) -> Factor:
    if isinstance(column, Factor) and role == "numeric":
        raise not_numbers(label, column)
    factor = as_factor(column)
    if isinstance(column, Factor):
        if column.from_text and role == "either":
            check_undeclared(label, column)
        check_spelling(label, factor)
    return factor


def _check_crossed_labels(node: Node, scope: Scope) -> None:
    """Refuse by=a:b for a measurement, where a product is more likely meant than cells."""
    for arg in (arg for part in node.walk() if part.has_operator(":") for arg in part.args):
        value = scope.evaluate(arg)
        if not isinstance(value, Numeric) or value.unit.is_time:
            continue
        count = len(np.unique(value.values))
        if count > MAX_NUMBER_LIKE_LEVELS and (value.values > np.floor(value.values)).any():
            raise DataError(
                f"Here : crosses labels, but {arg.label} is a number with {count:,} values. "
                f"For a product write * in place of :, and for labels factor({arg.label})."
            )


def _not_a_column(node: Node, scope: Scope) -> FormulaError:
    names = [part.value for part in node.walk() if part.kind == "name"]
    if unknown := [name for name in names if name not in scope.source.names]:
        advice = "Your own variables can only be constants: put values for rows in the data."
        return FormulaError(f"{scope.source.unknown(unknown[0])} {advice}")
    return FormulaError(f"{node.label} is a constant, but a column is needed here.")


def _check_values(node: Node, column: Column, scope: Scope) -> None:
    """Refuse values that are not finite."""
    if isinstance(column, Factor):
        if not column.is_complete:
            raise _not_finite(node, column.missing(), scope)
        return
    low, high = column.extent
    if not -MAX_MAGNITUDE <= low <= high <= MAX_MAGNITUDE:
        if not np.isfinite(column.values).all():
            raise _not_finite(node, ~np.isfinite(column.values), scope)
        raise DataError(
            f"{node.label} reaches {max(-low, high):.3g}; the limit is {MAX_MAGNITUDE:g}. "
            "Rescale it."
        )


def _not_finite(node: Node, bad: Bools, scope: Scope) -> DataError:
    first = int(np.argmax(bad))
    position = first if scope.rows is None else int(scope.rows[first])
    inputs = [
        f"{name} is {column.unit.format(column.values[position])}"
        for name, lag in dict.fromkeys(scope.inputs(node))
        if isinstance(column := scope.source.column(name, lag), Numeric)
    ]
    where = f", where {' and '.join(inputs)}" if inputs else ""
    return DataError(
        f"{node.label} is infinite or undefined in {count_rows(int(bad.sum()))}, first at index "
        f"{scope.source.index[position]}{where}. Correct such rows, or leave them out."
    )


def _check_row_by_row(node: Node, column: Column, scope: Scope) -> None:
    """Refuse a caller's function, such as x - x.mean(), that would predict wrongly."""
    rows = np.arange(scope.source.size) if scope.rows is None else scope.rows
    some = slice(len(rows) // 2, len(rows) // 2 + max(1, len(rows) // 4))
    alone, together = replace(scope, rows=rows[some]).evaluate(node), column.take(some)
    if isinstance(together, Factor):
        same = np.array_equal(as_factor(alone).recode(together.levels).codes, together.codes)
    else:
        tolerance = 1e-6 * np.abs(together.values).max()
        same = np.allclose(alone.values, together.values, rtol=0, atol=tolerance)
    if not same:
        raise FormulaError(
            f"{node.label} gives a row another value among other rows, so it could not predict. "
            "Compute it as a column of the data, or use mean(), sd() or scale(), which are frozen."
        )
