"""Cross-products when the information is W - N rather than a diagonal."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gamformula.engine.additive.gram import (
    Columns,
    DenseBlock,
    Gram,
    ReducedBasis,
    widest_sparse,
    width,
)
from gamformula.numerics.arrays import Floats, consecutive, row_blocks
from gamformula.numerics.basis import as_dense
from gamformula.numerics.nuisance import Nuisance

_ENTRIES = 100_000
_LEAST_COLUMNS = 6
_MOST_EXACT = 200


class Stack:
    """Blocks of columns side by side, as a matrix X that is never whole."""

    def __init__(self, blocks: Sequence[Columns], rows: int) -> None:
        self.rows, self.slices = rows, consecutive([width(each) for each in blocks])
        self.width = sum(map(width, blocks))
        # Each block is some rows, which may be sparse, times a small matrix.
        self._factors = [
            (each.basis.rows, each.local)
            if isinstance(each, ReducedBasis)
            else (each.rows(slice(0, rows)) if isinstance(each, DenseBlock) else each, None)
            for each in blocks
        ]
        self._transposes = [left.T for left, _ in self._factors]

    def dot(self, coefficients: Floats) -> Floats:
        """Return X C."""
        total = np.zeros((self.rows, *coefficients.shape[1:]))
        for (left, right), span in zip(self._factors, self.slices, strict=True):
            if (own := coefficients[span]).any():
                total += left @ (own if right is None else right @ own)
        return total

    def transpose_dot(self, values: Floats) -> Floats:
        """Return X' V."""
        sums = [np.zeros((0, *values.shape[1:]))]
        for left, (_, right) in zip(self._transposes, self._factors, strict=True):
            sums.append(left @ values if right is None else right.T @ (left @ values))
        return np.concatenate(sums)

    @cached_property
    def _by_rows(self) -> list[tuple[Any, Floats | None]]:
        """The factors, laid out so that a sparse product need not copy them."""
        return [
            (left if sparse.issparse(left) else np.ascontiguousarray(left), right)
            for left, right in self._factors
        ]

    def gathered(self, sums: sparse.csr_array) -> Floats:
        """Return S X."""
        product = np.empty((sums.shape[0], self.width))
        for (left, right), span in zip(self._by_rows, self.slices, strict=True):
            product[:, span] = as_dense(sums @ left if right is None else sums @ left @ right)
        return product

    def strips(self) -> Iterator[tuple[slice, Floats]]:
        """Yield a few columns at a time."""
        for span in row_blocks(self.width, min(self.rows, _ENTRIES // _LEAST_COLUMNS), _ENTRIES):
            yield span, self.dot(np.eye(self.width, span.stop - span.start, -span.start))

    def across(self, operator: Callable[[Floats], Floats], other: "Stack") -> Floats:
        """Return X' A Y, where the ``operator`` multiplies by A and Y is the ``other``."""
        product = np.empty((self.width, other.width))
        for span, columns in other.strips():
            product[:, span] = self.transpose_dot(operator(columns))
        return product


def to_absorb(blocks: Sequence[Columns], first: int, nuisance: Nuisance | None) -> int | None:
    """Return the block to absorb. Under a nuisance that is inexact, and so only for many levels."""
    widest = widest_sparse(blocks, first)
    return None if widest and nuisance and width(blocks[widest]) <= _MOST_EXACT else widest


def profiled(gram: Gram, blocks: Sequence[Columns], nuisance: Nuisance | None) -> Gram:
    """Return the cross-products of ``blocks`` under W - N, given those under W.

    The last block is a working response, whose residuals stand for the score and lose nothing.
    Absorbed random effects keep their own information, which then stays diagonal.
    """
    if nuisance is None:
        return gram
    rows = len(nuisance.residuals)
    response = Stack(blocks[-1:], rows).dot(np.ones(1)) - nuisance.residuals
    kept = [each for at, each in enumerate(blocks[:-1]) if at != gram.absorbed]
    kept.append(DenseBlock.of(response[:, None]))
    columns, cross = Stack(kept, rows), np.zeros(gram.cross.shape)
    own = nuisance.form(columns)
    if gram.absorbed is not None:
        cross = Stack([blocks[gram.absorbed]], rows).across(nuisance.times, columns)
    return replace(gram, matrix=gram.matrix - (own + own.T) / 2, cross=gram.cross - cross)
