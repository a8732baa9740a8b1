"""Make factors from other columns, and give them the levels that were asked for or learned."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gamformula.errors import DataError, FormulaError
from gamformula.formula.data.columns import Column, Factor, Level, level_name
from gamformula.formula.syntax.blame import listing, suggestion


def as_factor(column: Column) -> Factor:
    """Return a column as a declared factor without unused levels; numbers are sorted."""
    if isinstance(column, Factor):
        return Factor(column.codes, column.levels, ordered=column.ordered).without_unused()
    if column.unit.kind == "logical":
        return Factor(np.fmax(column.values, -1).astype(np.intp), (False, True)).without_unused()
    codes, values = pd.factorize(column.values, sort=True)
    if np.abs(values).max(initial=0) >= 2**53:
        raise DataError(
            "Numbers this large are infinite or cannot be told apart exactly, so they cannot be "
            "levels. If they are identifiers, convert the column with .astype(str)."
        )
    if column.unit.is_time:
        found: list[Level] = [
            str(time).removesuffix(" 00:00:00") for time in column.unit.show(values)
        ]
    else:
        # Like R, take numbers that agree in 15 digits, such as 0.1 + 0.2 and 0.3, as one level.
        found = [int(v) if v.is_integer() else float(level_name(v)) for v in values.tolist()]
    distinct = tuple(dict.fromkeys(found))
    factor = Factor(codes, tuple(found))
    return factor if len(distinct) == len(found) else factor.recode(distinct)


def cells(columns: Sequence[Column]) -> Factor:
    """Return a factor with a level such as "a:1" for each combination of labels that occurs."""
    factors = [as_factor(column) for column in columns]
    present = ~np.logical_or.reduce([factor.missing() for factor in factors])
    found = np.zeros(np.count_nonzero(present), dtype=np.intp)
    for factor in factors:
        pairs = found * len(factor.levels) + factor.codes[present]
        _, first, found = np.unique(pairs, return_index=True, return_inverse=True)
    parts = []
    for factor in factors:
        # Quotes keep the cell of "a:b" and "c" apart from that of "a" and "b:c".
        names = [repr(name) if ":" in name else name for name in factor.names]
        parts.append([names[code] for code in factor.codes[present][first].tolist()])
    codes = np.full(len(present), -1)
    codes[present] = found
    return Factor(codes, tuple(map(":".join, zip(*parts, strict=True))))


def with_levels(factor: Factor, levels: tuple[Level, ...], origin: str) -> Factor:
    """Code a factor by ``levels``, and refuse any other; ``origin`` says where they are from."""
    recoded = factor.recode(levels)
    if not recoded.is_complete and (unseen := recoded.missing() & ~factor.missing()).any():
        names = factor.take(unseen).without_unused().names
        known = [level_name(level) for level in levels]
        raise DataError(
            f"Found {listing(names, 5)}, but the levels {origin} are {listing(known)}."
            + suggestion(names[0], known[:1000])
        )
    return recoded


def level_position(levels: tuple[Level, ...], level: object, by_position: bool = False) -> int:
    """Find a level by name, or, if ``by_position``, by a number that counts from 1 as in R."""
    names = [level_name(each) for each in levels]
    if by_position and not isinstance(level, str | bool):
        if isinstance(level, int | float) and level in range(1, len(names) + 1):
            return int(level) - 1
        raise FormulaError(
            f"A number here is a position, from 1 to {len(names)}, not {level!r}. "
            f"To name a level, quote it: {listing(names)}."
        )
    if isinstance(level, str | int | float) and level_name(level) in names:
        return names.index(level_name(level))
    raise DataError(f"There is no level {level!r} in the rows used, only {listing(names)}.")
