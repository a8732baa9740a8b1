"""Weighted cross-products of blocks of columns: the one dense pass over the rows."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gamformula.numerics.arrays import Floats, row_blocks
from gamformula.numerics.banded import MANY_ROWS, BandedBasis
from gamformula.numerics.basis import Basis
from gamformula.numerics.quadratic import take_rows


@dataclass(frozen=True)
class Lazy:
    """Dense columns that are made one slice of rows at a time."""

    width: int
    rows: Callable[[slice], Floats]

    @classmethod
    def of(cls, matrix: Floats) -> "Lazy":
        """Wrap columns that exist already."""
        return cls(matrix.shape[1], matrix.__getitem__)


@dataclass(frozen=True)
class Directed(Lazy):
    """The columns B U of a spline basis, whose products with each other have a shortcut."""

    basis: BandedBasis
    directions: Floats


Columns = Lazy | sparse.csr_array


def directed(basis: Basis, directions: Floats | None) -> Columns:
    """Return the columns B U. Without directions, B stays sparse."""
    if directions is None:
        return basis.tocsr()
    local = np.ascontiguousarray(basis.local(directions))
    lazy = Lazy(directions.shape[1], lambda block: take_rows(basis.rows, block) @ local)
    if isinstance(basis, BandedBasis) and basis.rows.shape[0] >= MANY_ROWS:
        return Directed(lazy.width, lazy.rows, basis, basis.to_banded(directions))
    return lazy


def width(columns: Columns) -> int:
    """Return the number of columns in a block."""
    return columns.width if isinstance(columns, Lazy) else int(columns.shape[1])


@dataclass(frozen=True, eq=False)
class Gram:
    """X'WX, with the level indicators of one factor kept apart, since theirs is diagonal.

    Attributes
    ----------
    matrix
        The cross-products of all the other columns.
    slices
        Where each block is in ``matrix``; empty for the one kept apart.
    cross, totals
        The indicators' products with the other columns, and with themselves.
    """

    matrix: Floats
    slices: tuple[slice, ...]
    cross: Floats
    totals: Floats

    def absorbed(self, penalty: Floats | float) -> Floats:
        """Return ``matrix`` once the indicators, with a ridge ``penalty``, are fitted and gone."""
        if not len(self.totals):
            return self.matrix.copy()
        scaled = self.cross / np.sqrt(self.totals + penalty)[:, None]
        return np.asarray(self.matrix - scaled.T @ scaled)


class _Sparse:
    """A block whose products are formed from sparse rows, and only then reduced."""

    def __init__(self, block: Directed | sparse.csr_array, weights: Floats) -> None:
        self.weights = weights
        self.banded = block.basis.banded() if isinstance(block, Directed) else None
        self.directions = block.directions if isinstance(block, Directed) else None
        self.rows: Any = self.banded.rows if self.banded else block

    def reduce(self, product: Floats) -> Floats:
        return product if self.directions is None else self.directions.T @ product

    def products(self, others: list["_Sparse"]) -> Iterator[Floats]:
        rows = self.rows
        if self.banded:
            data = self.banded.weighted(self.weights)
        else:
            data = rows.data * self.weights.repeat(np.diff(rows.indptr))
        for other in others:
            if self.banded and other.banded:
                product = self.banded.cross(other.banded, data)
            else:
                weighted = sparse.csr_array((data, rows.indices, rows.indptr), shape=rows.shape)
                product = (weighted.T @ other.rows).toarray()
            yield other.reduce(self.reduce(product).T).T


def cross_products(blocks: Sequence[Columns], weights: Floats, apart: int | None = None) -> Gram:
    """Return the weighted cross-products of ``blocks``, keeping block ``apart`` apart."""
    widths = [0 if position == apart else width(block) for position, block in enumerate(blocks)]
    ends = list(itertools.accumulate(widths))
    slices = tuple(slice(end - size, end) for end, size in zip(ends, widths, strict=True))
    wide = {
        position: _Sparse(block, weights)
        for position, block in enumerate(blocks)
        if isinstance(block, Directed | sparse.csr_array)
    }
    lazy = [block for block in blocks if type(block) is Lazy]
    count = sum(block.width for block in lazy)
    products = np.zeros((count, count))
    mixed = {position: np.zeros((block.rows.shape[1], count)) for position, block in wide.items()}
    for rows in row_blocks(len(weights), min(count, 100), 100_000) if lazy else ():
        # One column to a row of memory, so that the weights run along it.
        dense, root = np.empty((count, rows.stop - rows.start)), np.sqrt(weights[rows])
        np.concatenate([block.rows(rows).T for block in lazy], out=dense)
        dense *= root
        products += dense @ dense.T
        weighted = np.ascontiguousarray((dense * root).T) if wide else dense
        for position, block in wide.items():
            mixed[position] += take_rows(block.rows, rows).T @ weighted
    if not wide:
        return Gram(products, slices, np.zeros((0, count)), np.zeros(0))

    is_dense = np.repeat([position not in wide for position in range(len(blocks))], widths)
    matrix = np.zeros((ends[-1], ends[-1]))
    matrix[np.ix_(is_dense, is_dense)] = products
    cross, totals = np.zeros((0, ends[-1])), np.zeros(0)
    for position, block in wide.items():
        others = [at for at in wide if at != apart and (at <= position or position == apart)]
        strip = np.zeros((width(blocks[position]), ends[-1]))
        strip[:, is_dense] = block.reduce(mixed[position])
        for other, product in zip(others, block.products([wide[at] for at in others]), strict=True):
            strip[:, slices[other]] = product
        if position == apart:
            cross, totals = strip, weights @ block.rows
        else:
            matrix[slices[position]], matrix[:, slices[position]] = strip, strip.T
    return Gram(matrix, slices, cross, totals)


def widest_sparse(blocks: Sequence[Columns], first: int) -> int | None:
    """Return the position of the widest sparse block from ``first`` on: the one to keep apart."""
    wide = [at for at in range(first, len(blocks)) if not isinstance(blocks[at], Lazy)]
    return max(wide, key=lambda at: width(blocks[at]), default=None)
