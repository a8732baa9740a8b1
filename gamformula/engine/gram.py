"""Weighted cross-products of blocks of columns: the one dense pass over the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gamformula.numerics.arrays import Floats, row_blocks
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


Columns = Lazy | sparse.csr_array


def directed(basis: Basis, directions: Floats | None) -> Columns:
    """Return the columns B U. Without directions, B stays sparse."""
    if directions is None:
        return basis.tocsr()
    local = np.ascontiguousarray(basis.local(directions))
    return Lazy(directions.shape[1], lambda block: take_rows(basis.rows, block) @ local)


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


def cross_products(blocks: Sequence[Columns], weights: Floats, apart: int | None = None) -> Gram:
    """Return the weighted cross-products of ``blocks``, keeping block ``apart`` apart."""
    widths = [0 if position == apart else width(block) for position, block in enumerate(blocks)]
    ends = np.cumsum(widths).tolist()
    slices = tuple(slice(end - size, end) for end, size in zip(ends, widths, strict=True))
    lazy = [block for block in blocks if isinstance(block, Lazy)]
    wide: dict[int, Any] = {
        position: block for position, block in enumerate(blocks) if not isinstance(block, Lazy)
    }
    count = sum(block.width for block in lazy)
    products = np.zeros((count, count))
    mixed = {position: np.zeros((block.shape[1], count)) for position, block in wide.items()}
    for rows in row_blocks(len(weights), min(count, 200), 400_000) if lazy else ():
        root = np.sqrt(weights[rows])[:, None]
        dense = np.concatenate([block.rows(rows) for block in lazy], axis=1)
        dense *= root
        products += dense.T @ dense
        for position, block in wide.items():
            mixed[position] += take_rows(block, rows).T @ (dense * root)
    if not wide:
        return Gram(products, slices, np.zeros((0, count)), np.zeros(0))

    is_dense = np.repeat([isinstance(block, Lazy) for block in blocks], widths)
    matrix = np.zeros((ends[-1], ends[-1]))
    matrix[np.ix_(is_dense, is_dense)] = products
    cross, totals = np.zeros((0, ends[-1])), np.zeros(0)
    for position, block in wide.items():
        weighted = block.T @ sparse.diags_array(weights)
        strip = np.empty((block.shape[1], ends[-1]))
        strip[:, is_dense] = mixed[position]
        for other in wide.keys() - {apart}:
            strip[:, slices[other]] = (weighted @ wide[other]).toarray()
        if position == apart:
            cross, totals = strip, block.T @ weights
        else:
            matrix[slices[position]], matrix[:, slices[position]] = strip, strip.T
    return Gram(matrix, slices, cross, totals)


def widest_sparse(blocks: Sequence[Columns], first: int) -> int | None:
    """Return the position of the widest sparse block from ``first`` on: the one to keep apart."""
    wide = [at for at in range(first, len(blocks)) if not isinstance(blocks[at], Lazy)]
    return max(wide, key=lambda at: width(blocks[at]), default=None)
