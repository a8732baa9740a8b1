"""Products of two spline bases, without making either dense.

Each row of a cubic B-spline basis is four adjacent values, so a row touches 16 entries of a product
of two bases. Indexing those directly beats reducing both to dense columns once there are many rows.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from gamformula.numerics.arrays import Bools, Floats, Ints, row_blocks
from gamformula.numerics.basis import Basis, sparse_columns, sparse_rows

# The ten products of four B-splines: their factors, and their place and number of times in a band.
FIRST, SECOND = np.triu_indices(4)
_PICK_FIRST, _PICK_SECOND = np.eye(4)[:, FIRST], np.eye(4)[:, SECOND]
ENTRIES, TIMES = (4 * FIRST + SECOND - FIRST).astype(np.int32), 1.0 + (FIRST < SECOND)
PAIRED_FROM = 1_500
# The limits on the length of a block of rows, and on that of all the bases together.
_SHORTEST, _LONGEST, _IN_ALL = 25_000, 120_000, 3_000_000


@dataclass(frozen=True, eq=False)
class Banded:
    """A matrix A, ``width`` wide, whose rows have ``values`` in ``columns`` of one pattern.

    If some of its rows are zero, it holds only those that are ``used``.
    """

    columns: Ints
    values: Floats
    width: int
    used: Bools | None = None

    @cached_property
    def offsets(self) -> Ints:
        """The pattern: how far each entry of a row lies from the first."""
        return np.ravel(self.columns[:1] - self.columns[:1, :1])

    def spread(self, values: Floats) -> Floats:
        """Put a value for each row that is held among zeros for the others."""
        if self.used is None:
            return values
        spread = np.zeros(len(self.used))
        spread[self.used] = values
        return spread

    def weighted(self, weights: Floats) -> "Banded":
        """Return WA."""
        weights = weights if self.used is None else weights[self.used]
        return replace(
            self, values=self.values * weights.repeat(len(self.offsets)).reshape(self.values.shape)
        )

    def meets(self, other: "Banded") -> bool:
        """Tell whether any row can be non-zero in both, as none is for two levels of a factor."""
        if self.used is None or other.used is None:
            return bool(len(self.values) and len(other.values))
        return bool((self.used & other.used).any())

    def _on(self, used: Bools | None) -> "Banded":
        if used is None or np.count_nonzero(used) == len(self.values):
            return self
        kept = np.flatnonzero(used if self.used is None else used[self.used])
        return Banded(self.columns.take(kept, 0), self.values.take(kept, 0), self.width, used)

    def _on_shared_rows(self, other: "Banded") -> tuple["Banded", "Banded"]:
        masks = [each.used for each in (self, other) if each.used is not None]
        shared = masks[0] & masks[-1] if masks else None
        return self._on(shared), other._on(shared)

    @cached_property
    def _firsts(self) -> Ints:
        """Each row's first column, four times: every row has a multiple of four entries."""
        return self.columns[:, 0].repeat(4)

    def _pairs(self, other: "Banded") -> tuple[Ints, Floats, int]:
        """Return A with a column for each pair of its own and the first of a row of ``other``."""
        pairs, repeats = self.columns.ravel() * other.width, len(self.offsets) // 4
        pairs += other._firsts if repeats == 1 else other._firsts.repeat(repeats)
        width = self.width * other.width - int(other.offsets[-1])
        return pairs.reshape(self.columns.shape), self.values, width

    def cross(self, other: "Banded") -> Floats:
        """Return A'B, for a B that it ``meets``."""
        (left, right), product = self._on_shared_rows(other), np.zeros(self.width * other.width)
        sums = sparse_columns(*left._pairs(right)) @ right.values
        for column, shift in zip(sums.T, right.offsets, strict=True):
            product[shift : shift + len(sums)] += column
        return product.reshape(self.width, other.width)

    def bilinear(self, matrix: Floats, other: "Banded") -> Floats:
        """Return the diagonal of A ``matrix`` B'."""
        left, right = self._on_shared_rows(other)
        flat, total = matrix.ravel(), np.zeros(len(left.values))
        if len(total):
            paired = sparse_rows(*left._pairs(right))
            for shifts in np.split(np.arange(len(right.offsets)), len(right.offsets) // 4):
                shifted = [flat[at : at + paired.shape[1]] for at in right.offsets[shifts]]
                products = paired @ np.stack(shifted, axis=1)
                products *= right.values[:, shifts[0] : shifts[0] + 4]
                total += products @ np.ones(4)
        return left.spread(total)

    def gram(self, weights: Floats) -> Floats:
        """Return A'WA, as a sum of one dense product for the rows of each cell."""
        size, weights = self.width, weights if self.used is None else weights[self.used]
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

    def products(self) -> tuple[Ints, Floats]:
        """For cubic B-splines, return where each row's products fall in a flat band, and them."""
        starts = np.arange(0, 4 * self.width, 4, dtype=np.int32)
        entries = np.add.outer(starts, ENTRIES).take(self.columns[:, 0], axis=0)
        return entries, self.values.dot(_PICK_FIRST) * self.values.dot(_PICK_SECOND)

    def band_quadratic(self, band: Floats) -> Floats:
        """For cubic B-splines, return the diagonal of A M A', given M[i + d, i] as band[d, i]."""
        entries, products = self.products()
        return self.spread(np.multiply(products, band.T.take(entries), out=products).dot(TIMES))


@dataclass(frozen=True)
class BandSum(Basis, ABC):
    """A basis that is a sum of banded matrices, and so can be multiplied pair by pair."""

    @property
    def filled(self) -> float:
        """About what share of the rows is not empty."""
        return float(np.mean(np.diff(self.rows.indptr[:PAIRED_FROM]) > 0))

    @abstractmethod
    def bands(self) -> list[Banded]:
        """Return the matrices that add up to it."""

    def to_banded(self, coefficients: Floats) -> Floats:
        """Translate coefficients of this basis into those of its ``bands``."""
        return self.local(coefficients)


@dataclass(frozen=True)
class BandedBasis(BandSum):
    """A basis whose ``rows`` are empty or one pattern, shifted: B-splines or their products."""

    def bands(self) -> list[Banded]:
        return [self.banded()]

    def banded(self) -> Banded:
        """Return the values of the B-splines."""
        rows = self.rows
        used = rows.indptr[1:] > rows.indptr[:-1]
        count = np.count_nonzero(used)
        shape = count, rows.nnz // count if count else 4
        columns, values = rows.indices.reshape(shape), rows.data.reshape(shape)
        return Banded(columns, values, rows.shape[1], None if count == len(used) else used)

    def gram(self, weights: Floats) -> Floats:
        return BandedBasis.banded(self).gram(weights)

    def quadratic(self, matrix: Floats) -> Floats:
        return self.banded_quadratic(self.to_banded(self.to_banded(matrix).T))

    def banded_quadratic(self, matrix: Floats) -> Floats:
        """Return the diagonal of A ``matrix`` A', where A is ``banded``."""
        banded = self.banded()
        return banded.bilinear(matrix, banded)


@dataclass(frozen=True)
class FactoredSplines(BandedBasis):
    """Cubic B-splines, where each of the ``rows`` combines rows of ``mapping`` for one cell."""

    def banded(self) -> Banded:
        own = super().banded()
        rows = self.rows if own.used is None else sparse_rows(own.columns, own.values, own.width)
        columns = self.mapping.indices.reshape(-1, 4).take(own.columns[:, 0], axis=0)
        return Banded(columns, rows @ self.mapping.data.reshape(-1, 4), self.size, own.used)

    def to_banded(self, coefficients: Floats) -> Floats:
        return coefficients


@dataclass(frozen=True)
class MixedRows(BandSum):
    """A banded basis after a map that mixes a few of its rows; ``rows`` has those side by side."""

    mixed: int = 1

    @classmethod
    def of(cls, mixer: sparse.csr_array, banded: Banded, mapping: Floats | None) -> "MixedRows":
        """Return ``mixer`` @ ``banded`` @ ``mapping``, for a mixer whose rows are equally long."""
        columns, values = (
            banded.columns.take(mixer.indices, 0),
            banded.values.take(mixer.indices, 0),
        )
        values *= mixer.data.repeat(values.shape[1]).reshape(values.shape)
        rows = sparse_rows(columns, values.reshape(mixer.shape[0], -1), banded.width)
        return cls(rows, mapping, mixer.nnz // mixer.shape[0])

    def bands(self) -> list[Banded]:
        rows, firsts = self.rows, self.mixed * np.arange(self.count)
        shape = self.mixed * self.count, -1
        columns, values = rows.indices.reshape(shape), rows.data.reshape(shape)
        return [
            Banded(columns.take(firsts + at, 0), values.take(firsts + at, 0), rows.shape[1])
            for at in range(self.mixed)
        ]

    def gram(self, weights: Floats) -> Floats:
        half = np.zeros([self.rows.shape[1]] * 2)
        for block in paired_blocks(self.count, [self]):
            bands = self.take(block).bands()
            for at, weighted in enumerate(each.weighted(weights[block]) for each in bands):
                half += bands[at].cross(weighted) / 2 + sum(e.cross(weighted) for e in bands[:at])
        return half + half.T


def pairs_repay(bases: Collection[BandSum]) -> bool:
    """Tell whether these bases have rows enough to be multiplied pair by pair.

    Each pair costs a pass over a table of all pairs of cells. Dense columns share one efficient
    product instead, which counts for more the more splines a row has.
    """
    count = max((basis.count for basis in bases), default=0)
    if count < PAIRED_FROM:
        return False
    return bool(count >= sum(basis.filled for basis in bases) * PAIRED_FROM / 4)


def paired_blocks(count: int, bases: Collection[Basis]) -> Iterator[slice]:
    """Split the rows evenly, into blocks just long enough to repay a table for each pair of bases.

    Shorter ones stay in the cache.
    """
    cells = math.prod(sorted(basis.size for basis in bases)[-2:]) if bases else _LONGEST
    length = min(2 * cells, _LONGEST, _IN_ALL // max(len(bases), 1))
    blocks = max(round(count / max(length, _SHORTEST)), 1)
    return row_blocks(count, 1, -(-count // blocks))
