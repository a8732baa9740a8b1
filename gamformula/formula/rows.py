"""Choose the training rows: one positional mask for subset, missing values and zero weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import DataError
from gamformula.formula.data.columns import Column, Factor, Numeric
from gamformula.formula.data.dtypes import clean_column, is_foreign, to_series
from gamformula.formula.data.lags import Lag
from gamformula.formula.data.source import Source
from gamformula.formula.data.text import not_numbers
from gamformula.formula.expressions.caller import Caller
from gamformula.formula.expressions.evaluate import Scope
from gamformula.formula.expressions.operations import is_column
from gamformula.formula.expressions.variable import MAX_MAGNITUDE
from gamformula.formula.reader import missing_rows
from gamformula.formula.syntax.blame import count_rows
from gamformula.formula.syntax.parser import parse
from gamformula.numerics.arrays import Bools, Floats, Ints, constant


@dataclass
class Selection:
    """The rows that are still in, how many went for each cause, and the weights of all rows.

    ``mask`` marks the ``size`` rows that are in, and is None until one goes. Only ``is_part`` of a
    larger table may lose them all.
    """

    size: int
    dropped: dict[str, int]
    mask: Bools | None = None
    weights: Numeric | None = None
    is_part: bool = False

    def among(self, marks: Bools) -> Bools:
        """Keep the marks of only those rows that are still in."""
        return marks if self.mask is None else marks & self.mask

    def drop(self, rows: Bools, cause: str, detail: Callable[[], str] = str) -> None:
        """Leave out some rows, and refuse to leave out the last."""
        if count := int(np.count_nonzero(self.among(rows))):
            self.mask = self.among(~rows)
            self.size -= count
            self.dropped[cause] = self.dropped.get(cause, 0) + count
            if not (self.size or self.is_part):
                raise no_rows(self.dropped, detail())

    @property
    def rows(self) -> Ints | None:
        """The positions of the rows that are in, or None for all."""
        return None if self.mask is None else np.flatnonzero(self.mask)

    def kept_weights(self, fill: bool) -> Floats:
        """Return the weights of the rows that are in, or ones: a ``constant`` unless ``fill``."""
        if self.weights is None:
            return np.ones(self.size) if fill else constant(1.0, self.size)
        return self.weights.owned().values if self.mask is None else self.weights.values[self.mask]


def no_rows(dropped: dict[str, int], detail: str = "") -> DataError:
    """Return the error for a table with no row to fit, given how many went for each cause."""
    causes = ", ".join(f"{name}: {n:,}" for name, n in dropped.items())
    message = f"No rows are left to fit ({causes}). {detail}" if causes else "The data has no rows."
    return DataError(message.strip())


def select_rows(
    source: Source,
    caller: Caller,
    columns: Sequence[tuple[str, Lag]],
    weights: Any,
    subset: Any,
    missing: str,
    is_part: bool = False,
) -> Selection:
    """Keep the rows that ``subset`` selects, that have all ``columns``, and that have weight."""
    if missing not in ("drop", "raise"):
        raise ValueError(f'missing must be "drop" or "raise", not {missing!r}.')
    if source.size == 0:
        raise no_rows({})
    selection = Selection(source.size, {}, is_part=is_part)
    if subset is not None:
        selection.drop(~_subset(subset, source, caller), "subset")
    incomplete = missing_rows(source, columns)
    if weights is not None:
        selection.weights = _weights(weights, source, caller)
        if not selection.weights.is_complete:
            unknown = selection.weights.missing()
            incomplete = unknown if incomplete is None else incomplete | unknown
    if incomplete is not None:
        # The message is costly and rarely needed. It counts among the rows that are in now.
        describe = partial(_describe_missing, source, columns, replace(selection))
        if missing == "raise" and (detail := describe()):
            raise DataError(f'{detail} Fill them in, or pass missing="drop".')
        selection.drop(incomplete, "missing", describe)
    if selection.weights is not None:
        least, most = selection.weights.extent
        if not 0 < least <= most <= MAX_MAGNITUDE:
            _check_weights(weights, selection.weights.values, selection, source)
            selection.drop(selection.weights.values == 0, "zero weight")
    return selection


def _describe_missing(
    source: Source, columns: Sequence[tuple[str, Lag]], selection: Selection
) -> str:
    """Count the missing values by column. Rows that merely lack history for a lag are not."""
    marks = {name: source.column(name).missing() for name, _ in columns}
    if selection.weights is not None:
        marks["the weights"] = selection.weights.missing()
    counts = {name: int(selection.among(mark).sum()) for name, mark in marks.items()}
    found = ", ".join(f"{name} ({count_rows(count)})" for name, count in counts.items() if count)
    return f"Values are missing in {found}." if found else ""


def read_per_row(argument: str, value: Any, source: Source, caller: Caller) -> Column:
    """Read an argument that is a column's name, an expression, or one value per row."""
    if isinstance(value, str):
        if value in source.names:
            return source.column(value)
        node = parse(value)
        with node.blame(value, named=False):
            result = Scope(source, None, caller, sees_missing=True).evaluate(node)
        if not is_column(result):
            raise DataError(f"{argument}={value!r} must name or use a column of the data.")
        return result if isinstance(result, Factor) else Numeric(result.values, result.unit)
    if is_foreign(value):
        value = to_series(value).to_numpy()
    if np.shape(value) != (source.size,):
        raise DataError(
            f"{argument} must have one value for each of the {source.size:,} rows of the data, "
            f"not the shape {np.shape(value)}."
        )
    if isinstance(value, pd.Series) and not value.index.equals(source.index):
        raise DataError(
            f"The index of {argument} differs from that of the data. Align it with "
            ".reindex(data.index), or match by position with .to_numpy()."
        )
    series = pd.Series(
        value if isinstance(value, pd.Series | np.ndarray) else list(value), copy=False
    )
    return clean_column(series, argument)


def _subset(subset: Any, source: Source, caller: Caller) -> Bools:
    column = read_per_row("subset", subset, source, caller)
    if isinstance(column, Factor) or column.unit.kind != "logical":
        raise DataError('subset must be True or False for each row, as in subset="age > 30".')
    return np.asarray(column.values == 1)


def _weights(weights: Any, source: Source, caller: Caller) -> Numeric:
    column = read_per_row("weights", weights, source, caller)
    if isinstance(column, Factor):
        raise not_numbers(weights if isinstance(weights, str) else "weights", column)
    if column.unit.kind == "date":
        raise DataError("weights must be numbers, not dates.")
    return column


def _check_weights(argument: Any, weights: Floats, selection: Selection, source: Source) -> None:
    name = f" ({argument})" if isinstance(argument, str) else ""
    rules = {
        "finite and not negative": (weights < 0) | np.isinf(weights),
        f"rescaled to at most {MAX_MAGNITUDE:g}": weights > MAX_MAGNITUDE,
    }
    for rule, broken in rules.items():
        if (bad := selection.among(broken)).any():
            first = int(np.argmax(bad))
            raise DataError(
                f"The weights{name} must be {rule}, but are not in {count_rows(int(bad.sum()))}, "
                f"such as {weights[first]:g} at index {source.index[first]}."
            )
