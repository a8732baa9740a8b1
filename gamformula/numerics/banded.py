"""Products of two spline bases, without making either dense.

Each row of a cubic B-spline basis is four adjacent values, so a row touches 16 entries of a product
of two bases. Indexing those directly beats reducing both to dense columns once there are many rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.basis import Basis, sparse_rows

# Each product costs a pass over a table of all pairs of cells, which this many rows repay.
MANY_ROWS = 3_000


@dataclass(frozen=True)
class SplineBasis(Basis):
    """Cubic B-splines: ``rows`` are their values, or powers that ``mapping`` makes into them."""

    def banded(self) -> "Banded":
        """Return the values of the B-splines."""
        if self.mapping is None:
            return Banded(self.rows)
        columns = self.mapping.indices.reshape(-1, 4).take(self.rows.indices[::4], axis=0)
        values = self.rows @ self.mapping.data.reshape(-1, 4)
        return Banded(sparse_rows(columns, values, self.size))


@dataclass(frozen=True, eq=False)
class Banded:
    """A matrix A with four adjacent entries in every row."""

    rows: sparse.csr_array

    @cached_property
    def _first(self) -> Ints:
        """The first column of each row, once for each entry."""
        return self.rows.indices[::4].repeat(4)

    def _paired(self, other: "Banded", data: Floats) -> sparse.csr_array:
        """Return A's pattern with a column for each pair of its own and ``other``'s first."""
        count, size = self.rows.shape
        indices = self.rows.indices * other.rows.shape[1]
        indices += other._first
        shape = count, size * other.rows.shape[1]
        return sparse.csr_array((data, indices, self.rows.indptr), shape=shape)

    def cross(self, other: "Banded", weighted: Floats) -> Floats:
        """Return A'WB, given the entries of WA."""
        table = self._paired(other, weighted).T @ other.rows.data.reshape(-1, 4)
        product = table[:, 0].copy()
        for shift in (1, 2, 3):
            product[shift:] += table[:-shift, shift]
        return np.asarray(product.reshape(self.rows.shape[1], -1))

    def bilinear(self, matrix: Floats, other: "Banded") -> Floats:
        """Return the diagonal of A ``matrix`` B'."""
        table = np.lib.stride_tricks.sliding_window_view(np.append(matrix, (0, 0, 0)), 4)
        products = self._paired(other, self.rows.data) @ np.ascontiguousarray(table)
        products *= other.rows.data.reshape(-1, 4)
        return np.asarray(products @ np.ones(4))
