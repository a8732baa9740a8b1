"""Weighted cross-products of blocks of columns: the one dense pass over the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from gamformula.errors import DataError
from gamformula.numerics.arrays import Floats, Ints, blocks_within, consecutive
from gamformula.numerics.banded import PAIRED_FROM, Banded, BandSum, paired_blocks, pairs_repay
from gamformula.numerics.basis import Basis, as_dense, take_rows
from gamformula.numerics.smoother import Shortcut, Weighted

_AT_A_TIME = 6
MOST_COLUMNS = 6_000
MOST_LEVEL_PRODUCTS = 30_000_000


def check_width(columns: int, purpose: str, most: int = MOST_COLUMNS) -> None:
    """Refuse a dense system that would take minutes and gigabytes, before any of it is built."""
    if columns > most:
        raise DataError(
            f"{purpose} would need a dense system of {columns:,} columns for this model, and the "
            f"limit is {most:,}. Use fewer smoothers, fewer levels in by=, or lower df."
        )


@dataclass(frozen=True)
class DenseBlock:
    """Dense columns that are made some rows at a time."""

    width: int
    rows: Callable[[Any], Floats]

    @classmethod
    def of(cls, matrix: Floats) -> "DenseBlock":
        """Wrap columns that exist already."""
        return cls(matrix.shape[1], matrix.__getitem__)


@dataclass(frozen=True)
class ReducedBasis(DenseBlock):
    """The columns B U of a spline basis, whose products with each other have a shortcut.

    ``local`` is U for the basis's ``rows``. ``information`` is the product of the columns with
    themselves, if that is known without a pass over the rows.
    """

    basis: BandSum
    directions: Floats
    local: Floats
    information: Floats | None

    @cached_property
    def banded(self) -> Floats:
        """U for the ``bands`` of the basis."""
        return self.basis.to_banded(self.directions)


Columns = DenseBlock | sparse.csr_array


def reduced_basis(
    basis: Basis,
    directions: Floats | None,
    smoother: Weighted | None = None,
    shortcut: Shortcut | None = None,
) -> Columns:
    """Return the columns B U. Without directions, or with sparse ones, they stay sparse.

    Pass B's ``smoother`` if it has the weights that the columns will be multiplied under.
    """
    if directions is None or sparse.issparse(directions):
        return basis.tocsr() if directions is None else sparse.csr_array(basis.tocsr() @ directions)
    is_known = isinstance(basis, BandSum) and basis.count >= PAIRED_FROM
    own = smoother.information(directions) if smoother and is_known else None
    if shortcut:
        basis, directions = shortcut.narrowed(basis, directions)
    local = np.ascontiguousarray(basis.local(directions))
    lazy = DenseBlock(directions.shape[1], partial(_rows_times, basis, local))
    if isinstance(basis, BandSum):
        return ReducedBasis(lazy.width, lazy.rows, basis, directions, local, own)
    return lazy


def _rows_times(basis: Basis, local: Floats, rows: Any) -> Floats:
    return basis.take(rows).times(local)


def multiplied_out(blocks: Sequence[Columns], rows: slice | Ints) -> Floats:
    """Return some rows of the blocks, dense and side by side."""
    return np.hstack(
        [
            each.rows(rows) if isinstance(each, DenseBlock) else take_rows(each, rows).toarray()
            for each in blocks
        ]
    )


def width(columns: Columns) -> int:
    """Return the number of columns in a block."""
    return columns.width if isinstance(columns, DenseBlock) else int(columns.shape[1])


@dataclass(frozen=True, eq=False)
class Gram:
    """X'WX, with the largest random effects ``absorbed``, since theirs is diagonal or in blocks.

    Attributes
    ----------
    matrix
        The cross-products of all the other columns.
    slices
        Where each block is in ``matrix``; empty for the absorbed one.
    cross, totals
        Their products with the other columns, and the diagonal of those with themselves.
    """

    matrix: Floats
    slices: tuple[slice, ...]
    cross: Floats
    totals: Floats
    absorbed: int | None = None

    @cached_property
    def lean_cross(self) -> Any:
        """``cross``, as a sparse matrix if crossed groupings leave most of it empty."""
        is_empty = (
            self.cross.size > 200_000 and np.count_nonzero(self.cross) < 0.05 * self.cross.size
        )
        return sparse.csr_array(self.cross) if is_empty else self.cross

    def absorb(self, penalty: Floats | float) -> Floats:
        """Return ``matrix`` once the absorbed, with a ridge ``penalty``, are fitted and gone."""
        if not len(self.totals):
            return self.matrix.copy()
        precisions = self.totals + penalty
        scaled = (
            sparse.diags_array(np.where(precisions, precisions, np.inf) ** -0.5) @ self.lean_cross
        )
        return np.asarray(self.matrix - as_dense(scaled.T @ scaled))


class _Sparse:
    """Some rows of a block whose products are formed from sparse rows, and only then reduced."""

    def __init__(
        self, block: ReducedBasis | sparse.csr_array, rows: slice, weights: Floats | None
    ) -> None:
        self.block, self.weights = block, None if weights is None else weights[rows]
        self.basis = _as_basis(block).take(rows)

    @cached_property
    def _bands(self) -> list[Banded]:
        assert isinstance(self.basis, BandSum)
        return self.basis.bands()

    @cached_property
    def _weighted(self) -> list[Banded]:
        weights = self.weights
        return self._bands if weights is None else [each.weighted(weights) for each in self._bands]

    def product(self, other: "_Sparse") -> Floats | float:
        left, right, rows = self.block, other.block, self.basis.rows
        if isinstance(left, ReducedBasis) and isinstance(right, ReducedBasis):
            if not self._bands[0].meets(other._bands[0]):
                return 0.0
            products = (a.cross(b) for a in self._bands for b in other._weighted)
            return np.asarray(left.banded.T @ reduce(np.add, products) @ right.banded)
        data = rows.data
        if self.weights is not None:
            data = data * self.weights.repeat(np.diff(rows.indptr))
        weighted = sparse.csc_array((data, rows.indices, rows.indptr), shape=rows.shape[::-1])
        return _reduce(right, _reduce(left, (weighted @ other.basis.rows).toarray()).T).T


def _as_basis(block: ReducedBasis | sparse.csr_array) -> Basis:
    return block.basis if isinstance(block, ReducedBasis) else Basis(block)


def _reduce(block: ReducedBasis | sparse.csr_array, product: Floats) -> Floats:
    """Turn a product with a block's sparse rows into one with the block."""
    return block.local.T @ product if isinstance(block, ReducedBasis) else product


def cross_products(blocks: Sequence[Columns], weights: Floats, absorbed: int | None = None) -> Gram:
    """Return the weighted cross-products of ``blocks``, with block ``absorbed`` on its own."""
    widths = [0 if position == absorbed else width(block) for position, block in enumerate(blocks)]
    slices = consecutive(widths)
    if (
        absorbed is not None
        and (levels := width(blocks[absorbed])) * sum(widths) > MOST_LEVEL_PRODUCTS
    ):
        raise DataError(
            f"The model has random effects for {levels:,} levels beside {sum(widths):,} other "
            f"columns, and their product can be at most {MOST_LEVEL_PRODUCTS:,}. Use fewer levels "
            "or fewer terms."
        )
    paired = pairs_repay([block.basis for block in blocks if isinstance(block, ReducedBasis)])
    wide = {
        position: block
        for position, block in enumerate(blocks)
        if isinstance(block, sparse.csr_array) or (paired and isinstance(block, ReducedBasis))
    }
    lazy = [
        each for at, each in enumerate(blocks) if isinstance(each, DenseBlock) and at not in wide
    ]
    unequal = None if (weights == 1).all() else weights
    if not wide:
        products = _dense_products(lazy, {}, slice(0, len(weights)), unequal)[0]
        return Gram(products, slices, np.zeros((0, len(products))), np.zeros(0))

    is_dense = np.repeat([position not in wide for position in range(len(blocks))], widths)
    strips = {position: np.zeros((width(wide[position]), len(is_dense))) for position in wide}
    pairs = [(a, b) for a in wide for b in wide if b != absorbed and (b <= a or a == absorbed)]
    # A few blocks at a time meet all the others, and stay in the cache meanwhile.
    pairs.sort(key=lambda pair: (pair[0] // _AT_A_TIME, pair[1]))
    for position, block in wide.items():
        if isinstance(block, ReducedBasis) and block.information is not None:
            strips[position][:, slices[position]] = block.information
            pairs.remove((position, position))
    products = np.zeros([np.count_nonzero(is_dense)] * 2)
    for rows in paired_blocks(len(weights), list(map(_as_basis, wide.values()))):
        pieces = {position: _Sparse(block, rows, unequal) for position, block in wide.items()}
        plain, mixed = _dense_products(lazy, pieces, rows, unequal)
        products += plain
        for position, product in mixed.items():
            strips[position][:, is_dense] += _reduce(wide[position], product)
        for a, b in pairs:
            strips[a][:, slices[b]] += pieces[a].product(pieces[b])
    matrix = np.zeros((len(is_dense), len(is_dense)))
    matrix[np.ix_(is_dense, is_dense)] = products
    for position, strip in strips.items():
        if position != absorbed:
            matrix[slices[position]], matrix[:, slices[position]] = strip, strip.T
    if absorbed is None:
        return Gram(matrix, slices, np.zeros((0, len(matrix))), np.zeros(0))
    totals = weights @ _as_basis(wide[absorbed]).rows.power(2)
    return Gram(matrix, slices, strips[absorbed], totals, absorbed)


def _dense_products(
    lazy: list[DenseBlock], pieces: dict[int, _Sparse], span: slice, weights: Floats | None
) -> tuple[Floats, dict[int, Floats]]:
    """Return the products of the dense columns with themselves, and with each piece's rows."""
    slices, count = consecutive([block.width for block in lazy]), sum(map(width, lazy))
    products = np.zeros((count, count))
    mixed = {at: np.zeros((each.basis.rows.shape[1], count)) for at, each in pieces.items()}
    entries = 400_000 if pieces else 60_000
    for own, rows in blocks_within(span, min(count, 100), entries) if lazy else ():
        # One column to a row of memory, so that the weights run along it.
        dense = np.empty((count, own.stop - own.start))
        root = 1.0 if weights is None else np.sqrt(weights[rows])
        for block, columns in zip(lazy, slices, strict=True):
            np.multiply(block.rows(rows).T, root, out=dense[columns])
        # BLAS's matrix product is slow on a few long rows.
        is_thin = count <= 10 and dense.shape[1] > 1000
        products += np.vecdot(dense[:, None], dense) if is_thin else dense @ dense.T
        if pieces:
            weighted = np.multiply(dense, root, out=dense).T.copy()
            for position, piece in pieces.items():
                mixed[position] += take_rows(piece.basis.rows, own).T @ weighted
    return products, mixed


def widest_sparse(blocks: Sequence[Columns], first: int) -> int | None:
    """Return the position of the widest sparse block from ``first`` on: the one to absorb."""
    wide = [at for at in range(first, len(blocks)) if not isinstance(blocks[at], DenseBlock)]
    return max(wide, key=lambda at: width(blocks[at]), default=None)
