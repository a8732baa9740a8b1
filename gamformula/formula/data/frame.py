"""The clean rows of one table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from gamformula.formula.data.columns import Column, Factor, Numeric
from gamformula.formula.syntax.blame import count_rows
from gamformula.numerics.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Frame:
    """The rows that a model can use: complete and finite.

    They share no memory with the table, unless they were read with ``copy=False``.

    Attributes
    ----------
    columns
        The predictors, by the label of their Variable; ``frame[label]`` is short for this.
    full_index
        The index of the caller's table.
    rows
        The positions in the caller's table of the rows that are here, in order; None for all.
    weights, offset
        Positive prior weights (ones if none were given), and the sum of the offsets (or zeros).
        Neither is to be written to.
    response
        None for new data and one-sided formulas. The successes, for cbind(successes, failures).
    failures
        The second column of cbind(successes, failures).
    dropped
        The number of rows left out for each cause that occurred: "subset", "missing" and
        "zero weight". A row counts under the first that applies.
    aside
        The clusters and times of the training rows, which new data need not have.
    others
        The same rows as each further linear predictor reads them.
    """

    columns: Mapping[str, Column]
    full_index: "pd.Index[Any]"
    rows: Ints | None
    weights: Floats
    offset: Floats
    response: Column | None = None
    failures: Floats | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    aside: Mapping[str, Column] = field(default_factory=dict)
    others: tuple["Frame", ...] = ()

    @classmethod
    def of(cls, columns: Mapping[str, Column]) -> "Frame":
        """Make a frame from columns of one length, such as a grid for a plot."""
        size = len(next(iter(columns.values())))
        return cls(columns, pd.RangeIndex(size), None, np.ones(size), np.zeros(size))

    def __getitem__(self, label: str) -> Column:
        return self.columns[label]

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.weights)

    @cached_property
    def kept(self) -> Ints:
        """The positions in the caller's table of the rows that are here, in order."""
        return np.arange(self.size) if self.rows is None else self.rows

    @cached_property
    def index(self) -> "pd.Index[Any]":
        """The caller's labels of these rows."""
        if self.size == len(self.full_index):
            return self.full_index
        return self.full_index.take(self.kept)

    def where(self, marked: Bools) -> str:
        """Say how many rows are marked, and which is the first."""
        first = self.index[int(np.argmax(marked))]
        return f"in {count_rows(int(marked.sum()))}, first at index {first}"

    def numbers(self, label: str) -> Floats:
        """Return the values of a numeric variable."""
        return cast(Numeric, self.columns[label]).values

    def codes(self, label: str) -> Ints:
        """Return the codes of a factor."""
        return cast(Factor, self.columns[label]).codes

    def matrix(self, labels: Iterable[str]) -> Floats:
        """Return numeric variables side by side, n x d."""
        return np.column_stack([self.numbers(label) for label in labels])

    def take(self, rows: Ints | Bools | slice) -> "Frame":
        """Return some of the rows."""
        return Frame(
            {label: column.take(rows) for label, column in self.columns.items()},
            self.full_index,
            self.kept[rows],
            self.weights[rows],
            self.offset[rows],
            None if self.response is None else self.response.take(rows),
            None if self.failures is None else self.failures[rows],
            aside={label: column.take(rows) for label, column in self.aside.items()},
            others=tuple(each.take(rows) for each in self.others),
        )

    def spread(self, values: Floats) -> Floats:
        """Put one result per row back in the rows of the caller's table, with NaN in the others."""
        if self.size == len(self.full_index):
            return values
        spread = np.full((len(self.full_index), *values.shape[1:]), np.nan)
        spread[self.kept] = values
        return spread
