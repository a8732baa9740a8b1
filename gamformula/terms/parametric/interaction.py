"""The product of parametric terms."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamformula.formula.data.columns import Factor
from gamformula.formula.data.frame import Frame
from gamformula.formula.expressions.variable import Variable
from gamformula.numerics.arrays import Bools, Floats, Ints
from gamformula.numerics.basis import sparse_rows
from gamformula.numerics.symbols import Expression, total
from gamformula.terms.base import Matrix, Term
from gamformula.terms.parametric.categorical import MAX_DENSE_INDICATORS, Categorical

# An interaction that has a factor and more columns than this is sparse.
MAX_DENSE_COLUMNS = 64


@dataclass(frozen=True, eq=False, repr=False)
class Interaction(Term):
    """Every product of one column from each of ``parts``. The first part varies fastest."""

    parts: tuple[Term, ...]

    shown = ("parts",)

    @classmethod
    def of(cls, parts: Sequence[Term]) -> "Interaction":
        """Cross terms that have been learned and coded."""
        variables: dict[Variable, None] = {each: None for part in parts for each in part.variables}
        return cls(":".join(part.label for part in parts), tuple(variables), tuple(parts))

    @property
    def width(self) -> int:
        return math.prod(part.width for part in self.parts)

    @cached_property
    def names(self) -> tuple[str, ...]:
        choices = itertools.product(*(part.names for part in reversed(self.parts)))
        return tuple(":".join(reversed(choice)) for choice in choices)

    @property
    def is_sparse(self) -> bool:
        marks = [isinstance(part, Categorical) and part.is_indicators for part in self.parts]
        most = MAX_DENSE_INDICATORS if all(marks) else MAX_DENSE_COLUMNS
        return any(marks) and self.width > most

    def columns(self, frame: Frame) -> Matrix:
        return self._sparse_columns(frame) if self.is_sparse else self._dense_columns(frame)

    def _dense_columns(self, frame: Frame) -> Floats:
        rows = [
            (part.dense_columns(frame) if isinstance(part, Categorical) else part.columns(frame)).T
            for part in self.parts
        ]
        product = np.asarray(rows[0])
        for slow in rows[1:]:
            pairs = np.asarray(slow)[:, None] * product
            product = pairs.reshape(len(pairs) * len(product), frame.size)
        return product.T

    def _sparse_columns(self, frame: Frame) -> Matrix:
        # Only the entries that can be non-zero are multiplied: one per row for a factor.
        positions: Ints = np.zeros((1, 1), dtype=np.intp)
        values, stride = np.ones((frame.size, 1)), 1
        for part in self.parts:
            if isinstance(part, Categorical) and part.is_indicators:
                own_positions, own_values = part.indicators(frame)
            else:
                own_positions = np.arange(part.width)[None]
                own_values = np.asarray(part.columns(frame))
            positions = _pairs(np.add, stride * own_positions, positions)
            values = _pairs(np.multiply, own_values, values)
            stride *= part.width
        matrix = sparse_rows(positions, values, self.width)
        matrix.eliminate_zeros()
        return matrix

    def open_ended(self) -> "Interaction":
        return replace(self, parts=tuple(part.open_ended() for part in self.parts))

    @property
    def crossed(self) -> tuple[Term, ...]:
        return self.parts

    @property
    def sloped(self) -> tuple[Variable, ...]:
        stepped = {each for part in self.parts if not part.sloped for each in part.variables}
        return tuple(each for each in self.variables if each not in stepped and not each.is_factor)

    def factors(self, frame: Frame) -> list[Factor]:
        factors = [factor for part in self.parts for factor in part.factors(frame)]
        return factors if len(factors) == len(self.parts) else []

    def covers(self, frame: Frame) -> Bools:
        return np.asarray(np.all([part.covers(frame) for part in self.parts], axis=0))

    def written(self, coefficients: Sequence[Floats]) -> Expression:
        table = coefficients[0].reshape([part.width for part in self.parts], order="F")
        # With the factors outermost, each of their cells reads as one plain function.
        order = sorted(
            range(table.ndim), key=lambda at: not isinstance(self.parts[at], Categorical)
        )
        return _written_product([self.parts[at] for at in order], table.transpose(order))


def _written_product(parts: Sequence[Term], table: Floats) -> Expression:
    """Return the sum of all products of columns, given coefficients with an axis for each part."""
    first, *others = parts
    if not others:
        return first.written([table])
    if isinstance(first, Categorical):
        return first.by_level([_written_product(others, each) for each in first.per_level(table)])
    pairs = zip(table, np.eye(first.width), strict=True)
    return total(_written_product(others, each) * first.written([unit]) for each, unit in pairs)


def _pairs(operation: np.ufunc, slow: np.ndarray, fast: np.ndarray) -> np.ndarray:
    """Combine each column of ``slow`` with each of ``fast``."""
    pairs = operation(slow[:, :, None], fast[:, None, :])
    return np.asarray(pairs.reshape(len(pairs), slow.shape[1] * fast.shape[1]))
