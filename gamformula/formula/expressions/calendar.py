"""The parts of a date, on the clock of its own time zone."""

from collections.abc import Callable

import numpy as np

from gamformula.errors import DataError, FormulaError
from gamformula.formula.data.columns import Factor, Numeric
from gamformula.formula.expressions.operations import Value, is_column
from gamformula.numerics.arrays import Floats

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def _part(x: Value, name: str) -> Floats:
    """Return one of pandas' fields of a column of dates, with NaN where it is missing."""
    if not is_column(x):
        raise FormulaError(f"A column of dates is needed here, not the constant {x!r}.")
    if not isinstance(x, Numeric) or x.unit.kind != "date":
        found = x.unit.description if isinstance(x, Numeric) else "text or categories"
        raise DataError(f"Dates are needed here, not {found}. Convert them with pd.to_datetime.")
    return np.asarray(getattr(x.unit.show(x.values), name), dtype=float)


def _named(positions: Floats, names: tuple[str, ...]) -> Factor:
    return Factor(np.nan_to_num(positions, nan=-1).astype(np.intp), names, ordered=True)


def _weekday(x: Value) -> Value:
    return _named(_part(x, "day_of_week"), WEEKDAYS)


def _wday(x: Value, label: Value = False, week_start: Value = 7) -> Value:
    if week_start not in range(1, 8):
        raise FormulaError("week_start must be from 1, for Monday, to 7, for Sunday.")
    first = int(week_start) - 1
    days = (_part(x, "day_of_week") - first) % 7
    return _named(days, WEEKDAYS[first:] + WEEKDAYS[:first]) if label else Numeric(days + 1)


def _month(x: Value, label: Value = False) -> Value:
    months = _part(x, "month")
    return _named(months - 1, MONTHS) if label else Numeric(months)


def _number(name: str) -> Callable[[Value], Value]:
    return lambda x: Numeric(_part(x, name))


CALENDAR: dict[str, Callable[..., Value]] = {
    "weekday": _weekday,
    "wday": _wday,
    "month": _month,
    "yday": _number("day_of_year"),
    "mday": _number("day"),
    "year": _number("year"),
    "hour": _number("hour"),
}
