"""Products of two spline bases, without making either dense.

Each row of a cubic B-spline basis is four adjacent values, so a row touches 16 entries of a product
of two bases. Indexing those directly beats reducing both to dense columns once there are many rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from gamformula.numerics.arrays import Bools, Floats, Ints
from gamformula.numerics.basis import Basis, sparse_columns, sparse_rows

# Each product costs a pass over a table of all pairs of cells, which this many rows repay.
MANY_ROWS = 1_500
# The ten products of four B-splines: their factors, and their place and number of times in a band.
_FIRST, _SECOND = np.triu_indices(4)
_PICK_FIRST, _PICK_SECOND = np.eye(4)[:, _FIRST], np.eye(4)[:, _SECOND]
_ENTRIES, _TIMES = (4 * _FIRST + _SECOND - _FIRST).astype(np.int32), 1.0 + (_FIRST < _SECOND)


@dataclass(frozen=True)
class BandedBasis(Basis):
    """A basis whose ``rows`` are empty or one pattern, shifted: B-splines or their products."""

    def banded(self) -> "Banded":
        """Return the values of the B-splines."""
        return Banded(*self._filled_rows())

    def to_banded(self, coefficients: Floats) -> Floats:
        """Translate coefficients of this basis into those of ``banded``."""
        return self.local(coefficients)

    def quadratic(self, matrix: Floats) -> Floats:
        banded, total = self.banded(), np.zeros(self.rows.shape[0])
        banded.add_bilinear(self.to_banded(self.to_banded(matrix).T), banded, total)
        return total

    def band_quadratic(self, band: Floats) -> Floats:
        """Return ``quadratic`` for cubic B-splines, from the matrix's entries [i + d, i]."""
        banded, total = self.banded(), np.zeros(self.rows.shape[0])
        entries, products = banded.products()
        own = np.multiply(products, band.T.take(entries), out=products).dot(_TIMES)
        total[slice(None) if banded.used is None else banded.used] = own
        return total

    def _filled_rows(self) -> tuple[sparse.csr_array, Bools | None]:
        """Return the rows that are not empty, and which they are unless that is all."""
        rows = self.rows
        used = rows.indptr[1:] > rows.indptr[:-1]
        if used.all():
            return rows, None
        shape = (-1, rows.nnz // np.count_nonzero(used) if rows.nnz else 4)
        columns, values = rows.indices.reshape(shape), rows.data.reshape(shape)
        return sparse_rows(columns, values, rows.shape[1]), used


@dataclass(frozen=True)
class FactoredSplines(BandedBasis):
    """Cubic B-splines, where each of the ``rows`` combines rows of ``mapping`` for one cell."""

    def banded(self) -> "Banded":
        rows, used = self._filled_rows()
        firsts = rows.indices[:: rows.nnz // rows.shape[0] if rows.nnz else 1]
        columns = self.mapping.indices.reshape(-1, 4).take(firsts, axis=0)
        values = rows @ self.mapping.data.reshape(-1, 4)
        return Banded(sparse_rows(columns, values, self.size), used)

    def to_banded(self, coefficients: Floats) -> Floats:
        return coefficients


class Banded:
    """A matrix A whose entries lie at the same ``offsets`` from the first column of their row.

    If some of its rows are zero, ``rows`` has only those that are ``used``.
    """

    def __init__(self, rows: sparse.csr_array, used: Bools | None = None) -> None:
        self.rows, self.used = rows, used
        count = rows.indptr[1] if rows.nnz else 4
        self.values, self.columns = rows.data.reshape(-1, count), rows.indices.reshape(-1, count)
        self.offsets = rows.indices[:count] - rows.indices[:1]

    def on(self, used: Bools | None) -> "Banded":
        """Return the matrix with no rows but these, all of which it must use."""
        if used is None or np.count_nonzero(used) == len(self.values):
            return self
        kept = np.flatnonzero(used if self.used is None else used[self.used])
        columns, values = self.columns.take(kept, axis=0), self.values.take(kept, axis=0)
        return Banded(sparse_rows(columns, values, self.rows.shape[1]), used)

    def _shared(self, other: "Banded") -> Bools | None:
        if self.used is None or other.used is None:
            return other.used if self.used is None else self.used
        return self.used & other.used

    @cached_property
    def _firsts(self) -> Ints:
        """Each row's first column, four times: every row has a multiple of four entries."""
        return self.columns[:, 0].repeat(4)

    def _pairs(self, other: "Banded") -> Ints:
        """Return where, in a flat table, each entry's column meets the first of ``other``'s row."""
        indices = self.rows.indices * other.rows.shape[1]
        indices += other._firsts if len(self.offsets) == 4 else other._firsts.repeat(4)
        return indices.reshape(self.columns.shape)

    def products(self) -> tuple[Ints, Floats]:
        """For cubic B-splines, return where each row's products fall in a flat band, and them."""
        starts = np.arange(0, 4 * self.rows.shape[1], 4, dtype=np.int32)
        entries = np.add.outer(starts, _ENTRIES).take(self.columns[:, 0], axis=0)
        return entries, self.values.dot(_PICK_FIRST) * self.values.dot(_PICK_SECOND)

    def cross(self, other: "Banded", weights: Floats) -> Floats:
        """Return A'WB."""
        shared, shape = self._shared(other), (self.rows.shape[1], other.rows.shape[1])
        product = np.zeros(shape[0] * shape[1])
        if shared is None or shared.any():
            left, right = self.on(shared), other.on(shared)
            weights = weights if shared is None else weights[shared]
            width = len(product) - right.offsets[-1]
            paired = sparse_columns(left._pairs(right), left.values, width)
            for column, shift in zip(right.values.T, right.offsets, strict=True):
                product[shift : shift + width] += paired @ (column * weights)
        return product.reshape(shape)

    def gram(self, weights: Floats) -> Floats:
        """Return A'WA, as a sum of one dense product for the rows of each cell."""
        size, weights = self.rows.shape[1], weights if self.used is None else weights[self.used]
        firsts = self.columns[:, 0].astype(np.uint16)  # which makes the sort a radix sort
        order, counts = firsts.argsort(kind="stable"), np.bincount(firsts)
        cells, ends = np.flatnonzero(counts), counts[counts > 0].cumsum()
        roots = np.sqrt(weights.take(order))[:, None]
        blocks = np.empty((len(cells), len(self.offsets), len(self.offsets)))
        for block, start, end in zip(blocks, (0, *ends[:-1]), ends, strict=True):
            rows = self.values.take(order[start:end], axis=0) * roots[start:end]
            np.dot(rows.T, rows, out=block)
        entries = np.add.outer(cells * (size + 1), np.add.outer(self.offsets * size, self.offsets))
        return np.bincount(entries.ravel(), blocks.ravel(), size**2).astype(float).reshape(size, -1)

    def add_bilinear(self, matrix: Floats, other: "Banded", total: Floats) -> None:
        """Add the diagonal of A ``matrix`` B' to ``total``."""
        shared = self._shared(other)
        if not len(self.values) or not (shared is None or shared.any()):
            return
        left, right = self.on(shared), other.on(shared)
        flat, width = matrix.ravel(), matrix.size - right.offsets[-1]
        paired = sparse_rows(left._pairs(right), left.values, width)
        total[slice(None) if shared is None else shared] += sum(
            column * (paired @ flat[shift : shift + width])
            for column, shift in zip(right.values.T, right.offsets, strict=True)
        )
