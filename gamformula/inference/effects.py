"""Functions of a model's coefficients with their gradients, from which every effect is built.

An effect is some design rows times the coefficients, passed through a mean, averaged, and compared.
Each of those steps keeps the analytic gradient g, and the effect's variance is then g' V g.
"""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.basis import Basis
from gamformula.numerics.quadratic import Rows


class _Share(NamedTuple):
    """A summand of a gradient: the rows of one part of the coefficients, each times a factor."""

    position: int
    matrix: Floats | Basis
    factors: Floats


@dataclass(frozen=True, eq=False)
class Quantity:
    """Some values, and the gradient of each in the coefficients.

    The gradient is multiplied out only when asked for. Two predictions that share most of their
    rows therefore cost little more than one, and their common rows cancel exactly.

    Examples
    --------
    >>> line = Quantity.linear(np.array([1.0, 2.0]), {0: np.array([[1.0], [2.0]])})
    >>> squares = line.through(line.value**2, 2 * line.value)
    >>> squares.sums(np.array([0, 0]), 1).gradient[0]
    array([[10.]])
    """

    value: Floats
    shares: tuple[_Share, ...]

    @classmethod
    def linear(cls, value: Floats, rows: Rows) -> "Quantity":
        """Return values that are the ``rows`` times the coefficients, plus any constants."""
        ones = np.ones(len(value))
        return cls(value, tuple(_Share(at, matrix, ones) for at, matrix in rows.items()))

    def through(self, value: Floats, slope: Floats | float) -> "Quantity":
        """Return a function of each value, given its result and its derivative."""
        shares = (share._replace(factors=share.factors * slope) for share in self.shares)
        return Quantity(value, tuple(shares))

    def after(self, count: int) -> "Quantity":
        """Return it among coefficients in which ``count`` parts come before its own."""
        shares = (share._replace(position=share.position + count) for share in self.shares)
        return Quantity(self.value, tuple(shares))

    def __mul__(self, factors: Floats | float) -> "Quantity":
        return self.through(self.value * factors, factors)

    def __add__(self, other: "Quantity") -> "Quantity":
        merged: dict[tuple[int, int], _Share] = {}
        for share in self.shares + other.shares:
            key = share.position, id(share.matrix)
            before = merged[key].factors if key in merged else 0.0
            merged[key] = share._replace(factors=before + share.factors)
        return Quantity(self.value + other.value, tuple(merged.values()))

    def __sub__(self, other: "Quantity") -> "Quantity":
        return self + other * -1.0

    def sums(self, groups: Ints, count: int) -> "Quantity":
        """Return the sum within each of ``count`` groups, given the group of each value."""
        shape, starts = (count, len(groups)), np.arange(len(groups) + 1)
        parts: list[tuple[int, Any]] = []
        for position, matrix, factors in self.shares:
            adder = sparse.csc_array((factors, groups, starts), shape).tocsr()
            if isinstance(matrix, Basis):
                parts.append(
                    (position, Basis(sparse.csr_array(adder @ matrix.rows), matrix.mapping))
                )
            else:
                parts.append((position, adder @ matrix))
        return Quantity.linear(np.bincount(groups, self.value, count).astype(float), _added(parts))

    @property
    def gradient(self) -> Rows:
        """The gradient of each value, as a row."""
        return _added([(at, _scaled(matrix, factors)) for at, matrix, factors in self.shares])

    def collected(self) -> "Quantity":
        """Return the same with its gradient multiplied out, which frees the rows it came from."""
        return Quantity.linear(self.value, self.gradient)


def difference_of_rows(first: Rows, second: Rows, factors: Floats | float = 1.0) -> Rows:
    """Return ``first`` less ``second``, with each row times a factor."""
    sides = ((first, factors), (second, -factors))
    return _added([(at, _scaled(rows[at], by)) for rows, by in sides for at in rows])


def _scaled(matrix: Floats | Basis, factors: Floats | float) -> Floats | Basis:
    if not isinstance(matrix, Basis):
        return np.asarray(matrix * np.reshape(factors, (-1, 1)))
    rows = matrix.rows
    spread = np.broadcast_to(factors, rows.shape[:1]).repeat(np.diff(rows.indptr))
    scaled = sparse.csr_array((rows.data * spread, rows.indices, rows.indptr), rows.shape)
    return matrix.with_rows(scaled)


def _added(parts: list[tuple[int, Any]]) -> Rows:
    """Add up the matrices of each position. Bases of one position have the same mapping."""
    by_position: dict[int, list[Any]] = {}
    for position, matrix in parts:
        by_position.setdefault(position, []).append(matrix)
    return {
        position: Basis(reduce(add, (each.rows for each in own)), own[0].mapping)
        if len(own) > 1 and isinstance(own[0], Basis)
        else reduce(add, own)
        for position, own in by_position.items()
    }
