"""Arithmetic, comparisons and logic on columns and constants, in float64.

A missing value is NaN, also among logical values, and stays missing as it does in R.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from gamformula.errors import DataError, FormulaError
from gamformula.formula.data.columns import (
    DURATION,
    LOGICAL,
    NUMBER,
    Factor,
    Numeric,
    Unit,
    level_name,
)
from gamformula.formula.data.factors import level_position
from gamformula.formula.data.text import check_matches, not_numbers

MAX_LIST = 2_000

# A Column; None, a bool, a number, a str or a tuple of these; or a single date or duration, which
# is a Numeric without dimensions.
Value: TypeAlias = Any

COMPARISONS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
RANKINGS = frozenset(("<", "<=", ">", ">="))
_ARITHMETIC = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}


class NotNumbersError(DataError):
    """A factor is where numbers are needed. Whoever knows its label can say more."""

    def __init__(self, factor: Factor) -> None:
        super().__init__(str(not_numbers("The variable", factor)))
        self.factor = factor


def is_column(value: Value) -> bool:
    """Whether a value has one entry per row."""
    return isinstance(value, Factor) or (isinstance(value, Numeric) and value.values.ndim == 1)


def as_list(value: Value) -> tuple[Any, ...]:
    """Return a constant as a tuple of plain values."""
    if is_column(value):
        raise FormulaError("Expected constants, such as c(1, 2), but found a column.")
    if isinstance(value, Numeric):
        return (float(value.values),)
    return value if isinstance(value, tuple) else (value,)


def as_numeric(value: Value) -> Numeric:
    """Return a value that must be a column of numbers."""
    if isinstance(value, Factor):
        raise NotNumbersError(value)
    if not is_column(value):
        raise FormulaError("Expected a column, but found a constant.")
    return Numeric(value.values, value.unit)


def time_unit(values: Sequence[Value]) -> Unit:
    """Return the unit of the first date or duration among ``values``, else that of numbers."""
    return next((v.unit for v in values if isinstance(v, Numeric) and v.unit.is_time), NUMBER)


def elementwise(
    function: Callable[..., Any], operands: Sequence[Value], unit: Unit = NUMBER
) -> Value:
    """Apply a numpy function row by row. A result of bools is logical, whatever ``unit`` is."""
    text_unit = time_unit(operands)
    arrays = [_numbers(operand, text_unit) for operand in operands]
    lists = {len(operand) for operand in operands if isinstance(operand, tuple)}
    has_rows = any(map(is_column, operands))
    if len(lists) + has_rows > 1:
        raise FormulaError(
            "A list cannot be combined with a column, or with a list of another length. "
            "Put values that belong to rows in the data; to test membership, use %in%."
        )
    result = np.asarray(function(*arrays))
    if result.dtype == bool and has_rows:
        result, unit = result.astype(np.float64), LOGICAL
        for array in arrays:
            if (missing := np.isnan(array)).any():
                np.copyto(result, np.nan, where=missing)
    if has_rows or (unit.is_time and not lists and result.dtype != bool):
        return Numeric(result.astype(np.float64, copy=False), unit)
    return tuple(result.tolist()) if lists else result.item()


def _numbers(value: Value, unit: Unit) -> Any:
    if isinstance(value, Factor):
        raise NotNumbersError(value)
    if isinstance(value, Numeric):
        return value.values
    if isinstance(value, tuple):
        return np.array([unit.read(item) for item in value], dtype=np.float64)
    return np.float64(unit.read(value))


def unary(symbol: str, value: Value) -> Value:
    """Apply a prefix operator."""
    if symbol == "!":
        return elementwise(np.logical_not, [value])
    if symbol == "~":
        raise FormulaError("For 'not', write !.")
    return binary(symbol, 0, value)


def binary(symbol: str, left: Value, right: Value) -> Value:
    """Apply an infix operator."""
    if symbol in _ARITHMETIC:
        return elementwise(_ARITHMETIC[symbol], [left, right], _result_unit(symbol, left, right))
    if symbol in COMPARISONS:
        return _compare(symbol, left, right)
    if symbol == "%in%":
        return _among(left, as_list(right))
    if symbol == ":":
        return sequence(left, right)
    if symbol == "~":
        raise FormulaError("A formula has exactly one ~.")
    return _logic(symbol, left, right)


def sequence(start: Value, stop: Value, by: Value = None, length_out: Value = None) -> Value:
    """Return R's seq(): from ``start`` to ``stop``, by a step or in a number of values."""
    if is_column(start) or is_column(stop):
        raise FormulaError("A sequence runs between two constants, and a:b crosses two columns.")
    first, last = NUMBER.read(start), NUMBER.read(stop)
    if length_out is not None:
        count = NUMBER.read(length_out)
        step = (last - first) / max(count - 1, 1)
    else:
        step = (1.0 if last >= first else -1.0) if by is None else NUMBER.read(by)
        count = (last - first) / step + 1 + 1e-10 if step else 0
    if not 1 <= count <= MAX_LIST + 0.5:
        raise FormulaError(f"A sequence must have 1 to {MAX_LIST:,} values.")
    return tuple(first + step * i for i in range(int(count)))


def _result_unit(symbol: str, left: Value, right: Value) -> Unit:
    """A date less a date is a duration; adding to either keeps it; all else is a number."""
    unit = time_unit([left, right])
    if symbol not in "+-" or not unit.is_time:
        return NUMBER
    units = [unit if isinstance(side, str) else time_unit([side]) for side in (left, right)]
    dates = [each for each in units if each.kind == "date"]
    if len(dates) == 2:
        return DURATION if symbol == "-" else NUMBER
    return dates[0] if dates else DURATION


def _compare(symbol: str, left: Value, right: Value) -> Value:
    factor = left if isinstance(left, Factor) else right
    if not isinstance(factor, Factor):
        return elementwise(COMPARISONS[symbol], [left, right])
    if symbol in RANKINGS:
        return elementwise(COMPARISONS[symbol], [_rank(left, factor), _rank(right, factor)])
    if factor is not left:
        left, right = right, left
    if isinstance(right, Factor):
        same = left.codes == right.recode(left.levels).codes
        equal = Numeric(np.where(left.missing() | right.missing(), np.nan, same), LOGICAL)
    elif is_column(right):
        raise NotNumbersError(left)
    elif isinstance(right, tuple):
        raise FormulaError("To compare with several values, use %in%.")
    else:
        equal = _among(left, as_list(right))
    return equal if symbol == "==" else unary("!", equal)


def _rank(value: Value, scale: Factor) -> Value:
    """Return the position of a level, or of each row's, among those of an ordered factor."""
    if not is_column(value):
        return level_position(scale.levels, value)
    if not (isinstance(value, Factor) and value.ordered and value.names == scale.names):
        raise DataError(
            "An ordered factor can be compared only with one of its levels, or with a factor that "
            "has the same levels in the same order."
        )
    return Numeric(np.where(value.missing(), np.nan, value.codes))


def _among(column: Value, choices: tuple[Any, ...]) -> Value:
    if isinstance(column, Factor):
        if column.from_text and not all(isinstance(choice, str) for choice in choices):
            raise NotNumbersError(column)
        names = set(map(level_name, choices))
        check_matches(column, names)
        found = np.array([*(name in names for name in column.names), np.nan], dtype=np.float64)
        return Numeric(found[column.codes], LOGICAL)
    numbers = _numbers(choices, time_unit([column]))
    return elementwise(lambda x: np.isin(x, numbers), [column])


def _logic(symbol: str, left: Value, right: Value) -> Value:
    """One TRUE settles an "or", and one FALSE an "and", even if the other side is missing."""
    settling = symbol == "|"

    def combine(a: Any, b: Any) -> Any:
        settled = (np.abs(np.sign(a)) == settling) | (np.abs(np.sign(b)) == settling)
        return np.where(
            settled, settling, np.where(np.isnan(a) | np.isnan(b), np.nan, not settling)
        )

    return elementwise(combine, [left, right], LOGICAL)
