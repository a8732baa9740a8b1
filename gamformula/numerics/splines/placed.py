"""Cubic B-splines at many rows, of which only each row's cell and its place there are kept."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gamformula.numerics.arrays import CACHED_ROWS, Floats, Ints, row_blocks
from gamformula.numerics.banded import BandedBasis
from gamformula.numerics.basis import sparse_rows

_POWER_OF_PRODUCT = np.add.outer(np.arange(4), np.arange(4))
_COLLECTED = np.eye(7)[_POWER_OF_PRODUCT.ravel()]


@dataclass(frozen=True, eq=False)
class Cells:
    """The four B-splines of each cell, among ``size`` in all, as polynomials in a place u.

    ``splines`` is cell x spline, and ``pieces`` is cell x power x spline.
    """

    splines: Ints
    pieces: Floats
    size: int

    @cached_property
    def _by_power(self) -> Floats:
        return np.ascontiguousarray(self.pieces.transpose(1, 0, 2))

    def combined(self, cells: Ints, weights: Floats) -> Floats:
        """Return rows that give weighted sums of the coefficients of some cells' polynomials."""
        rows = np.zeros((len(cells), self.size))
        values = weights[:, None] @ self.pieces[cells]
        rows[np.arange(len(cells))[:, None], self.splines[cells]] = values[:, 0]
        return rows

    def values(self, cells: Ints, places: Floats) -> tuple[Ints, Floats]:
        """Return which four B-splines are non-zero at each row, and their values."""
        values = np.empty((len(cells), 4))
        for block in row_blocks(len(cells), 4, 2 * CACHED_ROWS):
            spread = places[block].repeat(4).reshape(-1, 4)
            _horner(self._by_power, cells[block], spread, values[block])
        return self.splines.take(cells, axis=0), values


def _horner(coefficients: Floats, cells: Ints, places: Floats, out: Floats) -> None:
    """Evaluate each row's polynomial, whose ``coefficients`` are by power and then by cell."""
    # Clipping changes no cell, and spares numpy a buffer and a check.
    coefficients[-1].take(cells, axis=0, out=out, mode="clip")
    for lower in coefficients[-2::-1]:
        out *= places
        out += lower.take(cells, axis=0, mode="clip")


class PlacedSplines(BandedBasis):
    """A basis that takes a third of the memory of its ``rows``, and forms them only on demand."""

    table: Cells
    cells: Ints
    places: Floats

    def __init__(self, table: Cells, cells: Ints, places: Floats, mapping: Any = None) -> None:
        vars(self).update(table=table, cells=cells, places=places, mapping=mapping)

    @cached_property
    def rows(self) -> sparse.csr_array:
        return sparse_rows(*self.table.values(self.cells, self.places), self.table.size)

    @property
    def count(self) -> int:
        return len(self.cells)

    @property
    def size(self) -> int:
        return self.table.size if self.mapping is None else super().size

    @property
    def filled(self) -> float:
        return 1.0

    def with_rows(self, rows: sparse.csr_array) -> Any:
        return BandedBasis(rows, self.mapping)

    def with_mapping(self, mapping: Any) -> Any:
        return PlacedSplines(self.table, self.cells, self.places, mapping)

    def take(self, block: slice) -> Any:
        if "rows" in vars(self):
            return super().take(block)
        return PlacedSplines(self.table, self.cells[block], self.places[block], self.mapping)

    def _evaluated(self, polynomials: Floats, out: Floats | None = None) -> Floats:
        """Return the values of one polynomial for each cell, given as cell x power."""
        by_power = np.ascontiguousarray(polynomials.T)
        out = np.empty(self.count) if out is None else out
        for block in row_blocks(self.count, 1, CACHED_ROWS):
            _horner(by_power, self.cells[block], self.places[block], out[block])
        return out

    def _moments(self, values: Floats, count: int) -> Floats:
        """Return the sums of v u^0, v u^1 and so on, as cell x power."""
        sums = np.zeros((count, len(self.table.splines)))
        for block in row_blocks(self.count, 1, CACHED_ROWS):
            cells, places, terms = self.cells[block], self.places[block], values[block]
            for power, own in enumerate(sums):
                terms = terms * places if power else terms
                np.add.at(own, cells, terms)
        return sums.T

    def times(self, local: Floats, out: Floats | None = None) -> Floats:
        if local.ndim > 1:
            return super().times(local)
        table = self.table
        return self._evaluated(np.vecdot(table.pieces, local[table.splines][:, None]), out)

    def sums(self, values: Floats) -> Floats:
        if values.ndim > 1:
            return super().sums(values)
        table = self.table
        by_cell = np.vecdot(table.pieces.mT, self._moments(values, 4)[:, None])
        return np.bincount(table.splines.ravel(), by_cell.ravel(), table.size).astype(float)

    def cell_grams(self, weights: Floats) -> Floats:
        """Return each cell's 4 x 4 block of B'WB, from its sums of w u^0 to w u^6."""
        pieces = self.table.pieces
        return np.asarray(pieces.mT @ self._moments(weights, 7)[:, _POWER_OF_PRODUCT] @ pieces)

    def gram(self, weights: Floats) -> Floats:
        splines, whole = self.table.splines, np.zeros([self.table.size] * 2)
        np.add.at(whole, (splines[:, :, None], splines[:, None]), self.cell_grams(weights))
        return whole

    def banded_quadratic(self, matrix: Floats) -> Floats:
        pieces, splines = self.table.pieces, self.table.splines
        products = pieces @ matrix[splines[:, :, None], splines[:, None]] @ pieces.mT
        return self._evaluated(products.reshape(-1, 16) @ _COLLECTED)
