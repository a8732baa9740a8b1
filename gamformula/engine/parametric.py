"""The parametric block: aliased columns found, the rest conditioned, and weighted least squares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from gamformula.engine.gram import Columns, Lazy, cross_products
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Bools, Floats, Ints, row_blocks
from gamformula.numerics.basis import Basis
from gamformula.numerics.quadratic import Part

# A dense column is aliased if changing the columns by this share of their size makes it dependent.
_ALIASED = 1e-12
# Sparse columns are judged on cross-products, which hold half the digits.
_ALIASED_SPARSE = 1e-11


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
    """

    dense: Floats
    wide: Any
    parts: tuple[Part, ...]
    kept: Bools
    owners: Ints

    @classmethod
    def of(cls, blocks: Sequence[Floats | sparse.csr_array], weights: Floats) -> "Parametric":
        """Assemble blocks of columns; of columns that depend on each other, the later go."""
        widths = [block.shape[1] for block in blocks]
        owners = np.repeat(np.arange(len(blocks)), widths)
        is_dense = np.array([isinstance(block, np.ndarray) for block in blocks], bool)[owners]
        narrow = [block for block in blocks if isinstance(block, np.ndarray)]
        kept = np.ones(len(owners), dtype=bool)
        triangle = _triangle(narrow, weights)
        kept[is_dense], transform = _orthonormalise(triangle, kept[is_dense])
        dense, wide = _transformed(narrow, transform, len(weights)), None
        if not is_dense.all():
            wide = sparse.hstack([block for block in blocks if sparse.issparse(block)], "csr")
            origin = np.concatenate((np.flatnonzero(kept & is_dense), np.flatnonzero(~is_dense)))
            order = np.argsort(origin)
            gram = cross_products([Lazy.of(dense), wide], weights).matrix[np.ix_(order, order)]
            kept[origin[order]], _ = cholesky.sequential_cholesky(
                gram, _ALIASED_SPARSE * np.diag(gram)
            )
            if np.count_nonzero(kept[is_dense]) < dense.shape[1]:
                _, transform = _orthonormalise(triangle, kept[is_dense])
                dense = _transformed(narrow, transform, len(weights))
            wide = wide[:, kept[~is_dense]]
        where = np.where(kept, dense.shape[1] + np.cumsum(kept & ~is_dense) - 1, -1)
        parts = tuple(
            Part(np.arange(dense.shape[1]), transform[owners[is_dense] == position])
            if isinstance(block, np.ndarray)
            else Part(where[owners == position])
            for position, block in enumerate(blocks)
        )
        owners = np.concatenate((owners[kept & is_dense], owners[kept & ~is_dense]))
        return cls(dense, wide, parts, kept, owners)

    @property
    def rank(self) -> int:
        """The number of columns that are not aliased."""
        return len(self.owners)

    @property
    def blocks(self) -> list[Columns]:
        """X, for cross-products."""
        return [Lazy.of(self.dense)] + ([] if self.wide is None else [self.wide])

    def own_rows(self) -> tuple[list[Floats | Basis], list[Part]]:
        """Return X as rows for a quadratic form in u, with the parts that they multiply."""
        count = self.dense.shape[1]
        rows: list[Floats | Basis] = [self.dense]
        parts = [Part(np.arange(count), np.eye(count))]
        if self.wide is not None:
            rows.append(Basis(self.wide))
            parts.append(Part(np.arange(count, self.rank)))
        return rows, parts

    def dot(self, u: Floats) -> Floats:
        """Return X u."""
        count = self.dense.shape[1]
        product = self.dense @ u[:count]
        return product if self.wide is None else product + self.wide @ u[count:]

    def transpose_dot(self, values: Floats) -> Floats:
        """Return X' v."""
        sums = values @ self.dense
        return sums if self.wide is None else np.concatenate((sums, values @ self.wide))

    def factor(self, weights: Floats) -> Floats:
        """Return the Cholesky factor of X'WX."""
        return cholesky.cholesky(cross_products(self.blocks, weights).matrix)

    def loses_digits(self, weights: Floats) -> bool:
        """Tell whether these weights make the columns so alike that X'WX keeps few digits."""
        if weights.min() > 1e-8 * weights.max():
            return False
        factor = self.factor(weights)
        return bool((np.diag(factor) ** 2 < 1e-8 * np.square(factor).sum(axis=1)).any())

    def fit(self, weights: Floats, response: Floats) -> Floats:
        """Return u for the weighted least squares fit of ``response``."""
        return cholesky.solve(self.factor(weights), self.transpose_dot(weights * response))

    def coefficients(self, u: Floats) -> list[Floats]:
        """Return each block's own coefficients, with zero for those that are aliased."""
        padded = np.append(u, 0.0)
        return [
            padded[part.where] if part.directions is None else part.directions @ u[part.where]
            for part in self.parts
        ]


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


def _orthonormalise(triangle: Floats, candidates: Bools) -> tuple[Bools, Floats]:
    """Return which candidate columns are independent, and T such that X T is orthonormal."""
    lengths = np.sqrt(np.einsum("ij,ij->j", triangle, triangle))
    kept = candidates & (lengths > 0)
    transform = np.zeros((len(kept), len(kept)))
    while kept.any():
        scaled = triangle[:, kept] / lengths[kept]
        upper = scaled if kept.all() else np.linalg.qr(scaled, mode="r")
        dependent = np.abs(np.diag(upper)) < _ALIASED
        if not dependent.any():
            inverse = lapack.dtrtri(upper)[0]
            dependent = ~(np.abs(inverse).sum(axis=0) < 1 / _ALIASED)
        if not dependent.any():
            transform[np.ix_(kept, kept)] = inverse / lengths[kept][:, None]
            break
        kept[np.flatnonzero(kept)[dependent.argmax()]] = False
    return kept, transform[:, kept]


def _transformed(blocks: list[Floats], transform: Floats, count: int) -> Floats:
    dense = np.empty((count, transform.shape[1]), order="F")
    for rows in row_blocks(count, min(len(transform), 50), 60_000) if transform.size else ():
        np.matmul(transform.T, _side_by_side(blocks, rows).T, out=dense[rows].T)
    return dense
