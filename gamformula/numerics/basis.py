"""A sparse basis evaluated at many rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from gamformula.numerics.arrays import Floats, Ints, row_blocks


def sparse_rows(columns: Ints, values: Floats, width: int) -> sparse.csr_array:
    """Return the matrix whose row i holds ``values[i]`` in ``columns[i]``; both are n x q."""
    return sparse.csr_array(_compressed(columns, values), shape=(len(values), width))


def sparse_columns(columns: Ints, values: Floats, width: int) -> sparse.csc_array:
    """Return the transpose of ``sparse_rows``."""
    return sparse.csc_array(_compressed(columns, values), shape=(width, len(values)))


def block_diagonal(blocks: Floats) -> sparse.csr_array:
    """Return the matrix that has these count x q x q blocks along its diagonal."""
    count, width = blocks.shape[:2]
    columns = (np.arange(count * width) // width * width)[:, None] + np.arange(width)
    return sparse_rows(columns, blocks.reshape(-1, width), count * width)


def as_dense(matrix: Any) -> Floats:
    """Return an array as it is, and a sparse matrix as an array."""
    return matrix if isinstance(matrix, np.ndarray) else np.asarray(matrix.toarray())


def _compressed(columns: Ints, values: Floats) -> tuple[Floats, Ints, Ints]:
    starts = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
    return values.ravel(), columns.astype(np.int32, copy=False).ravel(), starts


def take_rows(matrix: Any, block: slice | Ints) -> Any:
    """Return a block of the rows of an array or a sparse matrix; a slice without a copy."""
    if not isinstance(block, slice):
        return matrix[block]
    if block.stop - block.start == matrix.shape[0]:
        return matrix
    if isinstance(matrix, np.ndarray):
        return matrix[block]
    # Indexing would search the columns of every row.
    starts = matrix.indptr[block.start : block.stop + 1]
    entries = slice(starts[0], starts[-1])
    # scipy would copy a slice that it can see to be a small part of a larger array.
    data, indices = (np.asarray(each[entries].data) for each in (matrix.data, matrix.indices))
    starts, first = starts - starts[0], matrix.indptr[: len(starts)]
    starts = first if np.array_equal(starts, first) else starts  # even rows share theirs
    return sparse.csr_array((data, indices, starts), shape=(len(starts) - 1, matrix.shape[1]))


@dataclass(frozen=True)
class Basis:
    """The n x k matrix B = ``rows`` @ ``mapping``, which is never multiplied out.

    ``rows`` has a few entries per row that are cheap to compute, such as the four B-splines of
    its cell. ``mapping`` (sparse or dense; None is the identity) is small and does the rest.
    """

    rows: sparse.csr_array
    mapping: Any = None

    @property
    def count(self) -> int:
        """The number of rows, n."""
        return int(self.rows.shape[0])

    @property
    def size(self) -> int:
        """The number of basis functions, k."""
        return int((self.rows if self.mapping is None else self.mapping).shape[1])

    @cached_property
    def _rows_transposed(self) -> Any:
        return self.rows.T

    @cached_property
    def _mapping_transposed(self) -> Any:
        return None if self.mapping is None else self.mapping.T

    def local(self, coefficients: Floats) -> Floats:
        """Translate coefficients of B into coefficients of ``rows``."""
        return coefficients if self.mapping is None else np.asarray(self.mapping @ coefficients)

    def dot(self, coefficients: Floats, out: Floats | None = None) -> Floats:
        """Return B t, for a vector or a matrix t. An array ``out`` may be used for it."""
        return self.times(self.local(coefficients), out)

    def times(self, local: Floats, out: Floats | None = None) -> Floats:
        """Return ``rows`` @ ``local``. An array ``out`` may be used for it."""
        return np.asarray(self.rows @ local)

    def gram(self, weights: Floats) -> Floats:
        """Return ``rows``' W ``rows``."""
        return np.asarray((self.rows.T @ (sparse.diags_array(weights) @ self.rows)).toarray())

    def sums(self, values: Floats) -> Floats:
        """Return ``rows``' v."""
        return np.asarray(self._rows_transposed @ values)

    def transpose_dot(self, values: Floats) -> Floats:
        """Return B' v, for a vector or a matrix v."""
        sums, mapping = self.sums(values), self._mapping_transposed
        return np.asarray(sums if mapping is None else mapping @ sums)

    def take(self, block: slice) -> Self:
        """Return the basis at a block of its rows."""
        rows = take_rows(self.rows, block)
        return self if rows is self.rows else self.with_rows(rows)

    def with_rows(self, rows: sparse.csr_array) -> Self:
        """Return the same functions at other ``rows``."""
        return replace(self, rows=rows)

    def with_mapping(self, mapping: Any) -> Self:
        """Return other functions of the same ``rows``."""
        return replace(self, mapping=mapping)

    def tocsr(self) -> sparse.csr_array:
        """Multiply B out."""
        return self.rows if self.mapping is None else sparse.csr_array(self.rows @ self.mapping)

    def quadratic(self, matrix: Floats) -> Floats:
        """Return the diagonal of B A B' for a symmetric A."""
        local = np.ascontiguousarray(self.local(self.local(matrix).T))
        count = self.count
        lengths = np.diff(self.rows.indptr)
        width = int(lengths.max(initial=0))
        result = np.empty(count)
        if width > 32 and len(local) < 10 * width:
            # Gathering an entry costs as much as a hundred steps of a dense product.
            for block in row_blocks(count, len(local), 1_000_000):
                dense = self.rows[block].toarray()
                result[block] = np.einsum("na,na->n", dense @ local, dense)
            return result
        for block in row_blocks(count, width * width):
            # Pad short rows with zeros, so that every row gathers the same number of entries.
            used = np.arange(width)[:, None] < lengths[block]
            entries = (self.rows.indptr[block] + np.arange(width)[:, None]) * used
            columns, values = self.rows.indices[entries], self.rows.data[entries] * used
            gathered = local.ravel().take(columns[:, None] * np.int64(len(local)) + columns)
            result[block] = np.einsum("an,an->n", np.einsum("abn,bn->an", gathered, values), values)
        return result


def as_basis(matrix: Floats | sparse.csr_array | Basis) -> Basis:
    """Return a basis as it is, and a matrix as a basis."""
    return matrix if isinstance(matrix, Basis) else Basis(sparse.csr_array(matrix))
