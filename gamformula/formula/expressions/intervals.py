"""The breaks and labels of cut(), as R chooses them."""

import math
from dataclasses import dataclass

import numpy as np

from gamformula.errors import DataError, FormulaError
from gamformula.formula.data.columns import Factor, Numeric, Unit, level_name
from gamformula.formula.syntax.blame import count_rows
from gamformula.numerics.arrays import Floats
from gamformula.numerics.splines.bsplines import count_below

MAX_INTERVALS = 1_000


@dataclass(frozen=True, eq=False)
class Intervals:
    """Adjacent intervals, which hold their right end if ``right`` and else their left.

    ``closed`` says that the outermost holds both its ends, and ``open_ended`` that the outer two
    take all values beyond them.
    """

    breaks: Floats
    labels: tuple[str, ...]
    right: bool
    closed: bool
    open_ended: bool

    def assign(self, column: Numeric, label: str = "cut()") -> Factor:
        """Return the interval of each value."""
        x, breaks = column.values, self.breaks
        codes = count_below(breaks[1:-1], x, inclusive=not self.right)
        if not self.open_ended:
            outside = (x < breaks[0]) | (x > breaks[-1])
            if not self.closed:
                outside |= x == breaks[0 if self.right else -1]
            if outside.any():
                raise DataError(
                    f"In {count_rows(int(outside.sum()))}, a value such as "
                    f"{column.unit.format(x[outside][0])} is in none of the intervals of {label}, "
                    f"{self.labels[0]} to {self.labels[-1]}. Widen the breaks (-Inf and Inf are "
                    "allowed), or add include.lowest=TRUE for a value on the outer break."
                )
        codes = codes if column.is_complete else np.where(np.isnan(x), -1, codes)
        return Factor(codes, self.labels, ordered=True)


def choose_intervals(
    column: Numeric,
    breaks: object = None,
    labels: object = None,
    include_lowest: object = False,
    right: object = True,
    dig_lab: object = 3,
) -> Intervals:
    """Read the arguments of cut(); ``breaks`` is a count of equal intervals, or their ends."""
    if right not in (True, False) or include_lowest not in (True, False):
        raise FormulaError("right and include.lowest must be TRUE or FALSE.")
    if not isinstance(dig_lab, int) or not 1 <= dig_lab <= 17:
        raise FormulaError(f"dig.lab must be a whole number from 1 to 17, not {dig_lab!r}.")
    if isinstance(breaks, tuple):
        ends = np.sort([column.unit.read(value) for value in breaks])
        if not 2 < len(ends) <= MAX_INTERVALS + 1 or not (ends[1:] > ends[:-1]).all():
            raise FormulaError(f"breaks must be 3 to {MAX_INTERVALS + 1:,} distinct values.")
    else:
        ends = _equal_breaks(column.values, breaks)
    if labels is None:
        names = _labels(ends, column.unit, bool(right), bool(include_lowest), dig_lab)
    else:
        names = tuple(map(level_name, labels)) if isinstance(labels, tuple) else ()
        if not len(set(names)) == len(names) == len(ends) - 1:
            raise FormulaError(f"labels must be {len(ends) - 1} distinct names, one per interval.")
    return Intervals(ends, names, bool(right), bool(include_lowest), not isinstance(breaks, tuple))


def _equal_breaks(x: Floats, count: object) -> Floats:
    if not isinstance(count, int | float) or count not in range(2, MAX_INTERVALS + 1):
        raise FormulaError(
            f"breaks must be a number of intervals from 2 to {MAX_INTERVALS:,}, or their ends, "
            f"such as c(0, 10, 20); not {count!r}."
        )
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)
    if not 0 < high - low < math.inf:
        raise DataError("The variable is constant or infinite, so it has no range to cut.")
    breaks = low + np.arange(int(count) + 1) * ((high - low) / count)
    breaks[0], breaks[-1] = low - (high - low) / 1000, high + (high - low) / 1000
    return np.asarray(breaks)


def _labels(breaks: Floats, unit: Unit, right: bool, closed: bool, digits: int) -> tuple[str, ...]:
    """Write the intervals with the fewest digits, from ``digits`` up, that tell the ends apart."""
    for precision in range(digits, 18):
        ends = [_end(value, unit, precision) for value in breaks.tolist()]
        if len(set(ends)) == len(ends):
            break
    else:
        raise DataError("The breaks are too close together to tell apart. Use fewer.")
    opening = ["(" if right else "["] * (len(ends) - 1)
    closing = ["]" if right else ")"] * (len(ends) - 1)
    if closed:
        opening[0], closing[-1] = "[", "]"
    return tuple(f"{opening[i]}{ends[i]},{ends[i + 1]}{closing[i]}" for i in range(len(opening)))


def _end(value: float, unit: Unit, digits: int) -> str:
    if math.isinf(value):
        return " Inf" if value > 0 else "-Inf"
    if unit.kind == "date":
        # Three digits stand for the day, four for the minute, five for the second.
        return unit.format(value)[: {3: 10, 4: 16, 5: 19}.get(digits)]
    return f"{value + 0.0:.{digits}g}" + " days" * unit.is_time
