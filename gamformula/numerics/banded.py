"""Products of two spline bases, without making either dense.

Each row of a cubic B-spline basis is four adjacent values, so a row touches 16 entries of a product
of two bases. Indexing those directly beats reducing both to dense columns once there are many rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis, sparse_rows

# Each product costs a pass over a table of all pairs of cells, which this many rows repay.
MANY_ROWS = 3_000


@dataclass(frozen=True)
class BandedBasis(Basis):
    """A basis whose ``rows`` all have one pattern, shifted: B-splines, or their tensor products."""

    def banded(self) -> "Banded":
        """Return the values of the B-splines."""
        return Banded(self.rows)

    def to_banded(self, coefficients: Floats) -> Floats:
        """Translate coefficients of this basis into those of ``banded``."""
        return self.local(coefficients)


@dataclass(frozen=True)
class PowerBasis(BandedBasis):
    """Cubic B-splines, as the powers of x in its cell and the ``mapping`` that combines them."""

    def banded(self) -> "Banded":
        columns = self.mapping.indices.reshape(-1, 4).take(self.rows.indices[::4], axis=0)
        values = self.rows @ self.mapping.data.reshape(-1, 4)
        return Banded(sparse_rows(columns, values, self.size))

    def to_banded(self, coefficients: Floats) -> Floats:
        return coefficients


class Banded:
    """A matrix A whose entries lie at the same ``offsets`` from each row's ``first`` column."""

    def __init__(self, rows: sparse.csr_array) -> None:
        self.rows, count = rows, rows.indptr[1]
        self.values = rows.data.reshape(-1, count)
        # Every row has a multiple of four entries.
        self.first = rows.indices[::count].repeat(4)
        self.offsets = rows.indices[:count] - rows.indices[0]

    def weighted(self, weights: Floats) -> Floats:
        """Return the entries of WA."""
        return np.asarray(self.rows.data * weights.repeat(len(self.offsets)))

    def _paired(self, other: "Banded", data: Floats) -> sparse.csr_array:
        """Return A's pattern with a column for each pair of its own and ``other``'s first."""
        count, size = self.rows.shape
        indices = self.rows.indices * other.rows.shape[1]
        indices += (
            other.first if len(self.offsets) == 4 else other.first.repeat(len(self.offsets) // 4)
        )
        shape = count, size * other.rows.shape[1]
        return sparse.csr_array((data, indices, self.rows.indptr), shape=shape)

    def cross(self, other: "Banded", weighted: Floats) -> Floats:
        """Return A'WB, given the entries of WA."""
        table = self._paired(other, weighted).T @ other.values
        product = np.zeros(len(table))
        for column, shift in zip(table.T, other.offsets, strict=True):
            product[shift:] += column[: len(column) - shift]
        return product.reshape(self.rows.shape[1], -1)

    def bilinear(self, matrix: Floats, other: "Banded") -> Floats:
        """Return the diagonal of A ``matrix`` B'."""
        padded = np.append(matrix, np.zeros(other.offsets[-1]))
        table = np.stack([padded[shift : shift + matrix.size] for shift in other.offsets], axis=1)
        products = self._paired(other, self.rows.data) @ table
        products *= other.values
        return np.asarray(products @ np.ones(len(other.offsets)))
