"""From ``Surv()`` and ``strata()`` to the likelihood of Cox's model."""

from collections.abc import Mapping
from typing import cast

import numpy as np

from gamformula.errors import DataError
from gamformula.families.base import Family
from gamformula.families.cox import Survival
from gamformula.formula.data.columns import Column, Factor, Numeric
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.formula.reader import Reader
from gamformula.formula.syntax.blame import listing
from gamformula.numerics.arrays import Floats, Ints


def read_survival(reader: Reader, frame: Frame, family: Family) -> Survival:
    """Check the times and the status of some rows."""
    times = {each.label: frame.aside[f"Surv({each.label})"] for each in reader.times}
    for label, column in times.items():
        if isinstance(column, Factor) or column.unit.kind == "date":
            raise DataError(f"{label} must be a length of time, such as I(end - begin) for dates.")
        if (negative := column.values < 0).any():
            raise DataError(
                f"The time {label} is negative {frame.where(negative)}. Correct or leave out "
                "those rows."
            )
    *starts, stop = (frame.aside[f"Surv({each.label})"] for each in reader.times)
    start, end = cast(Numeric, starts[0]).values if starts else None, cast(Numeric, stop).values
    if start is not None and (empty := end <= start).any():
        raise DataError(
            f"The stop time {reader.times[1].label} is not after the start time "
            f"{reader.times[0].label} {frame.where(empty)}. Correct or leave out those rows."
        )
    assert reader.response is not None
    assert frame.response is not None
    status = _status(reader.response, frame.response)
    columns = {each.label: frame.aside[f"strata({each.label})"] for each in reader.strata}
    strata = stratum_codes(columns, frame.size)
    return Survival(family, status, frame.weights, frame.weights, start, end, strata)


def stratum_codes(columns: Mapping[str, Column], rows: int) -> Ints:
    """Number each combination of the levels of some factors."""
    factors = [cast(Factor, column) for column in columns.values()]
    if not factors:
        return np.zeros(rows, dtype=np.intp)
    if any((each.codes < 0).any() for each in factors):
        raise DataError("A stratum is missing in some of the rows.")
    shape = [len(each.levels) for each in factors]
    return np.asarray(np.ravel_multi_index([each.codes for each in factors], shape))


def _status(variable: Variable, column: Column) -> Floats:
    label = variable.label
    if isinstance(column, Factor):
        if not all(isinstance(level, bool) for level in column.levels):
            raise DataError(
                f"The status {label} has the levels {listing(column.levels)}. Say which is the "
                f"event, as in {label} == {column.levels[-1]!r}."
            )
        return np.array(column.levels, dtype=float)[column.codes]
    status = column.values - (variable.range[1] == 2)
    if not np.isin(status, (0, 1)).all():
        found = listing([f"{value:g}" for value in np.unique(column.values)], 6)
        raise DataError(
            f"The status {label} must be logical, 0/1 or 1/2, but has the values {found}. Say "
            f"which is the event, as in {label} == {column.values.max():g}."
        )
    return np.asarray(status, dtype=float)
