"""The parametric block: aliased columns found, the rest conditioned, and weighted least squares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from gamformula.engine.additive.gram import Columns, DenseBlock, cross_products
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Bools, Floats, Ints, consecutive, row_blocks
from gamformula.numerics.basis import Basis
from gamformula.numerics.quadratic import Part

# A dense column is aliased if changing the columns by this share of their size makes it dependent.
_ALIASED = 1e-12
# A column that was brought nearer to zero keeps the rounding of the size at which it was stored.
_STORED = 1e-15
_FAR = 1e-6
# Sparse columns are judged on cross-products, which hold half the digits.
_ALIASED_SPARSE = 1e-11
_ONE_BLOCK = 10_000


@dataclass(frozen=True, eq=False)
class Parametric:
    """The columns X that are not aliased, in coordinates u = (dense, then sparse).

    The dense columns are made orthonormal under the prior weights, each using only those before
    it. Cross-products then keep their digits even for raw powers or epoch seconds.

    Attributes
    ----------
    parts
        How each block's own coefficients follow from u.
    kept
        Which of the original columns are not aliased.
    owners
        The block that each coordinate of u comes from.
    stands_for
        The number of observations, if the rows are only a condensed form of them.
    """

    dense: Floats
    wide: Any
    parts: tuple[Part, ...]
    kept: Bools
    owners: Ints
    stands_for: int | None = None

    @classmethod
    def of(cls, blocks: Sequence[Floats | sparse.csr_array], weights: Floats) -> "Parametric":
        """Assemble blocks of columns; of columns that depend on each other, the later go."""
        narrow = {at: block for at, block in enumerate(blocks) if isinstance(block, np.ndarray)}
        columns, widths = list(narrow.values()), [block.shape[1] for block in narrow.values()]
        owners = np.repeat(np.array(list(narrow), int), widths)
        triangle = _triangle(columns, weights)
        # Squares could leave the range of floats.
        floors = _STORED * np.hypot.reduce(triangle, axis=0, initial=0.0)
        columns, shifts = _nearer_zero(columns, triangle)
        triangle = triangle if shifts is None else _triangle(columns, weights)
        kept, transform = _orthonormalise(triangle, floors, np.ones(len(owners), dtype=bool))
        dense = _transformed(columns, transform, len(weights))
        wide, parts, all_kept, wide_owners = None, {}, kept, owners[:0]
        if len(narrow) < len(blocks):
            all_owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
            is_dense = np.isin(all_owners, owners)
            wide = sparse.hstack([block for block in blocks if sparse.issparse(block)], "csr")
            all_kept = _independent(dense, wide, kept, is_dense, weights)
            if np.count_nonzero(all_kept[is_dense]) < dense.shape[1]:
                kept, transform = _orthonormalise(triangle, floors, all_kept[is_dense])
                dense = _transformed(columns, transform, len(weights))
            wide, wide_owners = wide[:, all_kept[~is_dense]], all_owners[all_kept & ~is_dense]
            where = np.where(all_kept, dense.shape[1] + np.cumsum(all_kept & ~is_dense) - 1, -1)
            parts = {at: Part(where[all_owners == at]) for at in range(len(blocks))}
        shared, transform = (
            np.arange(dense.shape[1]),
            transform if shifts is None else shifts @ transform,
        )
        for at, span in zip(narrow, consecutive(widths), strict=True):
            parts[at] = Part(shared, transform[span])
        owners = np.concatenate((owners[kept], wide_owners))
        return cls(dense, wide, tuple(parts.values()), all_kept, owners)

    @property
    def observations(self) -> int:
        """The number of observations."""
        return self.stands_for or len(self.dense)

    @property
    def rank(self) -> int:
        """The number of columns that are not aliased."""
        return len(self.owners)

    @property
    def blocks(self) -> list[Columns]:
        """X, for cross-products."""
        return [DenseBlock.of(self.dense)] + ([] if self.wide is None else [self.wide])

    def own_rows(self) -> tuple[list[Floats | Basis], list[Part]]:
        """Return X as rows for a quadratic form in u, with the parts that they multiply."""
        count = self.dense.shape[1]
        rows: list[Floats | Basis] = [self.dense]
        parts = [Part(np.arange(count), np.eye(count))]
        if self.wide is not None:
            rows.append(Basis(self.wide))
            parts.append(Part(np.arange(count, self.rank)))
        return rows, parts

    def dot(self, u: Floats, out: Floats | None = None) -> Floats:
        """Return X u."""
        count = self.dense.shape[1]
        product: Floats = self.dense.dot(u[:count], out)
        if self.wide is not None:
            product += self.wide @ u[count:]
        return product

    def transpose_dot(self, values: Floats) -> Floats:
        """Return X' v."""
        sums: Floats = values.dot(self.dense)
        return sums if self.wide is None else np.concatenate((sums, values @ self.wide))

    def factor(self, weights: Floats) -> Floats:
        """Return the Cholesky factor of X'WX."""
        if self.wide is None and self.dense.size <= _ONE_BLOCK:
            return cholesky.cholesky((self.dense.T * weights).dot(self.dense))
        return cholesky.cholesky(cross_products(self.blocks, weights).matrix)

    def loses_digits(self, weights: Floats) -> bool:
        """Tell whether these weights make the columns so alike that X'WX keeps few digits."""
        if weights.min() > 1e-8 * weights.max():
            return False
        factor = self.factor(weights)
        return bool((np.diag(factor) ** 2 < 1e-8 * np.square(factor).sum(axis=1)).any())

    def fit(self, weights: Floats, response: Floats, factor: Floats | None = None) -> Floats:
        """Return u for the weighted least squares fit of ``response``; pass any known factor."""
        factor = self.factor(weights) if factor is None else factor
        return cholesky.solve(factor, self.transpose_dot(weights * response))

    def coefficients(self, u: Floats) -> list[Floats]:
        """Return each block's own coefficients, with zero for those that are aliased."""
        padded = np.concatenate((u, [0.0]))
        return [
            padded[part.where] if part.directions is None else part.directions @ u[part.where]
            for part in self.parts
        ]


def _independent(dense: Floats, wide: Any, kept: Bools, is_dense: Bools, weights: Floats) -> Bools:
    """Mark the original columns that no earlier ones explain, given the ``kept`` dense ones."""
    origin = np.concatenate((np.flatnonzero(is_dense)[kept], np.flatnonzero(~is_dense)))
    order, independent = np.argsort(origin), np.zeros(len(is_dense), dtype=bool)
    gram = cross_products([DenseBlock.of(dense), wide], weights).matrix[np.ix_(order, order)]
    floors = _ALIASED_SPARSE * np.diag(gram)
    independent[origin[order]] = cholesky.sequential_cholesky(gram, floors)[0]
    return independent


def _side_by_side(blocks: list[Floats], rows: slice) -> Floats:
    """Return a slice of rows of all the blocks, stored by column."""
    columns = np.empty((sum(block.shape[1] for block in blocks), rows.stop - rows.start))
    return np.concatenate([block[rows].T for block in blocks], out=columns).T


def _triangle(blocks: list[Floats], weights: Floats) -> Floats:
    """Return R of the QR decomposition of sqrt(W) X, from one block of rows at a time."""
    count = sum(block.shape[1] for block in blocks)
    triangle = np.zeros((count, count), order="F")
    for rows in row_blocks(len(weights), min(count, 50), 30_000) if count else ():
        weighted = _side_by_side(blocks, rows)
        weighted *= np.sqrt(weights[rows])[:, None]
        triangle = lapack.dtpqrt(0, min(count, 16), triangle, weighted, True, True)[0]
    return triangle


def _nearer_zero(blocks: list[Floats], triangle: Floats) -> tuple[list[Floats], Floats | None]:
    """Take from each column the multiple of an earlier one that it nearly is, and return X S and S.

    That is exact for a timestamp beside the intercept, where orthogonalising would round.
    """
    lengths = np.hypot.reduce(triangle, axis=0, initial=0.0)
    far = np.flatnonzero(np.abs(np.diag(triangle)) < _FAR * lengths)
    if not len(far):
        return blocks, None
    columns, shifts = [column for block in blocks for column in block.T], np.eye(len(triangle))
    units, sources = triangle / np.where(lengths, lengths, 1), list(columns)
    for at in far:
        alike = np.flatnonzero(np.abs(units[:, at] @ units[:, :at]) > 1 - _FAR**2)
        if len(alike):
            row = np.abs(sources[alike[0]]).argmax()
            shifts[alike[0], at] = -sources[at][row] / sources[alike[0]][row]
            columns[at] = sources[at] + shifts[alike[0], at] * sources[alike[0]]
    return [column[:, None] for column in columns], shifts


def _orthonormalise(triangle: Floats, floors: Floats, candidates: Bools) -> tuple[Bools, Floats]:
    """Return which candidate columns are independent, and T such that X T is orthonormal."""
    lengths = np.maximum(np.hypot.reduce(triangle, axis=0, initial=0.0), floors / _ALIASED)
    kept = candidates & (lengths > 0)
    while len(columns := np.flatnonzero(kept)):
        scaled = triangle[:, columns] / lengths[columns]
        upper = scaled if len(columns) == len(kept) else np.linalg.qr(scaled, mode="r")
        dependent = np.abs(np.diag(upper)) < _ALIASED
        if not dependent.any():
            inverse = lapack.dtrtri(upper)[0]
            dependent = ~(np.abs(inverse).sum(axis=0) < 1 / _ALIASED)
        if not dependent.any():
            transform = np.zeros((len(kept), len(columns)))
            transform[columns] = inverse / lengths[columns, None]
            return kept, transform
        kept[columns[dependent.argmax()]] = False
    return kept, np.zeros((len(kept), 0))


def _transformed(blocks: list[Floats], transform: Floats, count: int) -> Floats:
    dense = np.empty((count, transform.shape[1]), order="F")
    for rows in row_blocks(count, min(len(transform), 50), 60_000) if transform.size else ():
        np.matmul(transform.T, _side_by_side(blocks, rows).T, out=dense[rows].T)
    return dense
