"""The clean rows of one table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from gamformula.formula.data.columns import Column, Factor, Numeric, level_name
from gamformula.formula.syntax.blame import count_rows
from gamformula.numerics.arrays import Bools, Floats, Ints
from gamformula.numerics.marginal import Marginal


class Whole(NamedTuple):
    """What is known of all the training rows, where only some of them are at hand.

    Attributes
    ----------
    marginals
        Of each numeric expression, by its label. The second and third parts of a key are empty, or
        name a ``by`` and its level; a numeric ``by`` has one level, where it is not zero.
    most_knots
        How many knots a curve may start with.
    rows
        All of them, if they are in memory after all. They then give every marginal.
    """

    size: int
    marginals: Mapping[tuple[str, str, str], Marginal]
    most_knots: int | None = None
    rows: "Frame | None" = None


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
    whole
        Set if these rows stand for a larger table, from which terms are then to learn.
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
    whole: Whole | None = field(default=None, init=False)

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

    def standing_for(self, whole: Whole | None) -> "Frame":
        """Return the same rows as part of a larger table."""
        frame = replace(self)
        object.__setattr__(frame, "whole", whole)
        return frame

    @property
    def whole_size(self) -> int:
        """The number of rows that these stand for."""
        return self.whole.size if self.whole else self.size

    def marginal(self, label: str, by: str = "", code: int = 0) -> Marginal:
        """Return a variable's distribution: in all rows, in a level of ``by``, or where that is on.

        A numeric ``by`` is on wherever it is not zero. If it never is, one row stands in.
        """
        if self.whole and self.whole.rows:
            return self.whole.rows.marginal(label, by, code)
        column, x = self.columns.get(by), self.numbers(label)
        level = level_name(column.levels[code]) if isinstance(column, Factor) else ""
        if self.whole and (label, by, level) in self.whole.marginals:
            return self.whole.marginals[label, by, level]
        if column is None:
            return Marginal(x)
        own = x[column.codes == code if isinstance(column, Factor) else column.values != 0]
        return Marginal(own if len(own) else x[:1])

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

    def points(self, labels: Sequence[str]) -> Floats:
        """Return numeric variables to place knots by, d x n, at the quantiles of any ``whole``."""
        points = np.array([self.numbers(label) for label in labels])
        for row, label in zip(points, labels if self.whole else (), strict=False):
            values = np.sort(self.marginal(label).values)
            ranks = np.linspace(0, len(values) - 1, self.size).round().astype(np.intp)
            row[row.argsort(kind="stable")] = values[ranks]
        return points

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
