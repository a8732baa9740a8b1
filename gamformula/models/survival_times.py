"""From ``Surv()`` and ``strata()`` to the likelihood of Cox's model."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from gamformula.errors import DataError
from gamformula.families.base import Family
from gamformula.families.cox import Survival
from gamformula.formula.data.columns import Column, Factor, Numeric, level_name
from gamformula.formula.data.frame import Frame
from gamformula.formula.data.source import Source
from gamformula.formula.expressions.variable import Variable
from gamformula.formula.reader import Reader, missing_rows
from gamformula.formula.syntax.blame import listing
from gamformula.numerics.arrays import Floats, Ints

# The names of censoring and of an event.
_CODINGS = (("false", "true"), ("0", "1"), ("1", "2"))


def read_survival(reader: Reader, frame: Frame, family: Family) -> Survival:
    """Check the times and the status of some rows."""
    columns = [frame.aside[f"Surv({each.label})"] for each in reader.times]
    for label, column in zip((each.label for each in reader.times), columns, strict=True):
        if isinstance(column, Factor) or column.unit.kind == "date":
            raise DataError(f"{label} must be a length of time, such as I(end - begin) for dates.")
        if (negative := column.values < 0).any():
            raise DataError(
                f"The time {label} is negative {frame.where(negative)}. Correct or leave out "
                "those rows."
            )
    *starts, end = (rounded(cast(Numeric, column).values) for column in columns)
    start = starts[0] if starts else None
    if start is not None and (empty := end <= start).any():
        raise DataError(
            f"The stop time {reader.times[1].label} is not after the start time "
            f"{reader.times[0].label} {frame.where(empty)}. Correct or leave out those rows."
        )
    assert reader.response is not None
    assert frame.response is not None
    status = _status(reader.response, frame.response)
    strata = _codes([frame.aside[f"strata({each.label})"] for each in reader.strata], frame.size)
    return Survival(family, status, frame.weights, frame.weights, start, end, strata)


def rounded(times: Floats) -> Floats:
    """Keep 11 digits, so that times which differ only by the rounding of arithmetic are tied."""
    scale = 10.0 ** (10 - np.floor(np.log10(np.clip(times, 1e-290, 1e290))))
    return np.asarray(np.round(times * scale) / scale)


def with_strata(reader: Reader, source: Source, frame: Frame) -> Frame:
    """Return those of some new rows whose strata are not missing."""
    missing = missing_rows(source, (each for v in reader.strata for each in v.inputs(source)))
    return frame if missing is None else frame.take(~missing[frame.kept])


def strata_of(reader: Reader, source: Source, rows: Ints | None = None) -> Ints:
    """Return the stratum of some complete rows, numbered as in training."""
    size = source.size if rows is None else len(rows)
    return _codes([each.evaluate(source, rows) for each in reader.strata], size)


def _codes(columns: Sequence[Column], rows: int) -> Ints:
    """Number each combination of the levels of some factors."""
    factors = cast(Sequence[Factor], columns)
    if not factors:
        return np.zeros(rows, dtype=np.intp)
    shape = [len(each.levels) for each in factors]
    return np.asarray(np.ravel_multi_index([each.codes for each in factors], shape))


def _status(variable: Variable, column: Column) -> Floats:
    label = variable.label
    if isinstance(column, Factor):
        names = [level_name(level).lower() for level in column.levels]
        coding = next((each for each in _CODINGS if set(names) <= set(each)), None)
        if coding is None:
            raise DataError(
                f"The status {label} has the levels {listing(column.levels)}. Say which is the "
                f"event, as in {label} == {column.levels[-1]!r}."
            )
        return np.array([float(name == coding[1]) for name in names])[column.codes]
    status = column.values - (variable.range[1] == 2)
    if not np.isin(status, (0, 1)).all():
        found = listing([f"{value:g}" for value in np.unique(column.values)], 6)
        raise DataError(
            f"The status {label} must be logical, 0/1 or 1/2, but has the values {found}. Say "
            f"which is the event, as in {label} == {column.values.max():g}."
        )
    return np.asarray(status, dtype=float)
