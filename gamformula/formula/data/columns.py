"""The two kinds of clean column: numbers with a unit, and codes with levels."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from gamformula.errors import DataError
from gamformula.numerics.arrays import Bools, Floats, Ints

Level: TypeAlias = str | bool | int | float

SECONDS_PER_DAY = 86_400
# The years 1 and 9999, between which a date can be written.
_FIRST_DAY, _LAST_DAY = -719_160, 2_932_896.1


@dataclass(frozen=True)
class Unit:
    """What the numbers of a column stand for.

    Dates count days since 1970 (in UTC if they have a time zone), durations count days, and
    logical values are 0 and 1. ``timezone`` is a name that pandas knows, or "UTC+09:00".
    """

    kind: Literal["number", "logical", "date", "duration"] = "number"
    timezone: str | None = None

    @property
    def is_time(self) -> bool:
        """Whether the numbers stand for dates or durations."""
        return self.kind in ("date", "duration")

    @property
    def description(self) -> str:
        """The kind of values, for messages."""
        if self.kind == "date":
            return f"dates {'with' if self.timezone else 'without'} a time zone"
        return "durations" if self.kind == "duration" else "numbers"

    def show(self, values: Floats) -> Any:
        """Map numbers back to a DatetimeIndex or TimedeltaIndex; plain numbers stay as they are."""
        if not self.is_time:
            return values
        # A count of days since 1970 resolves a little better than a microsecond.
        microseconds = np.rint(np.asarray(values, dtype=float) * (SECONDS_PER_DAY * 1e6))
        microseconds = np.where(np.abs(microseconds) < 2.0**62, microseconds, np.nan)
        if self.kind == "duration":
            return pd.TimedeltaIndex(microseconds.astype("timedelta64[us]"))
        dates = pd.DatetimeIndex(microseconds.astype("datetime64[us]"))
        return dates.tz_localize("UTC").tz_convert(self.timezone) if self.timezone else dates

    def format(self, value: float, digits: int = 6) -> str:
        """Write one value for a message or a label."""
        if self.is_time and _FIRST_DAY < value < _LAST_DAY:
            return str(self.show(np.array([value]))[0]).removesuffix(" 00:00:00")
        return f"{value + 0.0:.{digits}g}" + " days" * self.is_time

    def read(self, value: object) -> float:
        """Return a constant as a number; text such as "2024-03-01" or "7 days" is in this unit."""
        if isinstance(value, int | float):
            return float(value)
        if not (self.is_time and isinstance(value, str)):
            found = "a column" if isinstance(value, Numeric | Factor) else repr(value)
            raise DataError(f"Expected a number, but found {found}.")
        try:
            if self.kind == "duration":
                return _days(value)
            time = pd.Timestamp(value)
            seconds = (time if time.tz else time.tz_localize(self.timezone)).timestamp()
        except (ValueError, OverflowError, NotImplementedError):
            example = '"7 days"' if self.kind == "duration" else '"2024-03-01"'
            raise DataError(
                f"{value!r} cannot be read as a {self.kind}. Write it like {example}."
            ) from None
        return seconds / SECONDS_PER_DAY


def _days(text: str) -> float:
    """Read a duration. A bare number counts days, where pandas would take nanoseconds."""
    if re.search(r"[a-df-zµ:]", text, re.IGNORECASE):
        days = pd.Timedelta(text) / pd.Timedelta(days=1)
    else:
        days = float(text)
    if not math.isfinite(days):
        raise ValueError(text)
    return days


NUMBER, LOGICAL, DURATION = Unit(), Unit("logical"), Unit("duration")


def level_name(level: Level) -> str:
    """Write a level as R does. Levels with the same name are the same level."""
    if isinstance(level, bool):
        return "TRUE" if level else "FALSE"
    if isinstance(level, float):
        return str(int(level)) if level.is_integer() and abs(level) <= 2**53 else f"{level:.15g}"
    return str(level)


@dataclass(frozen=True, eq=False)
class Numeric:
    """A column of float64 values. NaN marks a missing value; a Frame has none.

    Values that are read-only may be a view of the caller's table.
    """

    values: Floats
    unit: Unit = NUMBER

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def extent(self) -> tuple[float, float]:
        """The least and the greatest value; both are NaN if any is missing."""
        least = np.minimum.reduce(self.values, initial=math.inf)
        return float(least), float(np.maximum.reduce(self.values, initial=-math.inf))

    @property
    def is_complete(self) -> bool:
        """Whether no value is missing."""
        return not math.isnan(self.extent[0])

    def missing(self) -> Bools:
        """Mark the missing values."""
        return np.isnan(self.values)

    def take(self, rows: Ints | Bools | slice) -> "Numeric":
        """Return some rows."""
        return Numeric(self.values[rows], self.unit)

    def pick(self, rows: Ints) -> "Numeric":
        """Return some rows, with a missing value for the position -1."""
        return Numeric(np.append(self.values, np.nan)[rows], self.unit)

    def owned(self) -> "Numeric":
        """Return the column in memory that later edits by the caller cannot reach."""
        return self if self.values.flags.writeable else Numeric(self.values.copy(), self.unit)


@dataclass(frozen=True, eq=False)
class Factor:
    """A column of positions in ``levels``.

    The code -1 marks a missing value. In a Frame, which has none, it marks a level that training
    did not show, and only where the variable allows that. ``from_text`` says that nobody has
    declared the column a factor: it was found as text. ``ordered`` says that the levels were
    declared to rise, so that they can be compared.
    """

    codes: Ints
    levels: tuple[Level, ...]
    from_text: bool = False
    ordered: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def names(self) -> list[str]:
        """The levels as text."""
        return [level_name(level) for level in self.levels]

    @cached_property
    def is_complete(self) -> bool:
        """Whether no value is missing."""
        return bool(np.minimum.reduce(self.codes, initial=0) == 0)

    def missing(self) -> Bools:
        """Mark the missing values."""
        return self.codes < 0

    def take(self, rows: Ints | Bools | slice) -> "Factor":
        """Return some rows."""
        return Factor(self.codes[rows], self.levels, self.from_text, self.ordered)

    def pick(self, rows: Ints) -> "Factor":
        """Return some rows, with a missing value for the position -1."""
        return replace(self, codes=np.append(self.codes, -1)[rows])

    def owned(self) -> "Factor":
        """Return the column itself, since codes are never a view of the caller's table."""
        return self

    def recode(self, levels: tuple[Level, ...]) -> "Factor":
        """Code the same values by other levels; a value that is not among them gets -1."""
        if levels == self.levels and list(map(type, levels)) == list(map(type, self.levels)):
            return self
        position = {level_name(level): code for code, level in enumerate(levels)}
        codes = np.array([*(position.get(name, -1) for name in self.names), -1])
        return Factor(codes[self.codes], levels, self.from_text, self.ordered)

    def without_unused(self) -> "Factor":
        """Drop the levels that no row has."""
        used = np.zeros(len(self.levels) + 1, dtype=bool)  # the last is for the code -1
        used[self.codes] = True
        if used[:-1].all():
            return self
        return self.recode(tuple(self.levels[code] for code in np.flatnonzero(used[:-1])))


Column: TypeAlias = Numeric | Factor
