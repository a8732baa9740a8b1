"""A smoothing spline's basis B on the training rows, in the form that is quickest to fit with."""

from abc import ABC, abstractmethod

import numpy as np
import pandas as pd
from scipy import sparse

from gamformula.numerics.arrays import Bools, Floats
from gamformula.numerics.banded import Banded, BandedBasis, FactoredSplines
from gamformula.numerics.basis import Basis, sparse_columns, sparse_rows
from gamformula.numerics.splines.space import FEW_ROWS, SplineSpace
from gamformula.numerics.splines.system import SplineSystem

# Ties are pooled if they leave at most this share of the rows, and few enough to hash quickly.
_POOLED_SHARE, _MOST_POOLED = 0.1, 30_000


class SplineRows(ABC):
    """B, and the way to B'WB."""

    space: SplineSpace
    basis: Basis

    @abstractmethod
    def system(self, weights: Floats) -> SplineSystem:
        """Return the spline's equations under these weights."""


def spline_rows(space: SplineSpace, x: Floats, distinct: int) -> SplineRows:
    """Return the basis at x, which has about ``distinct`` values."""
    if distinct <= min(_POOLED_SHARE * len(x), _MOST_POOLED) and len(x) > FEW_ROWS / 4:
        return Pooled(space, x)
    return Direct(space, x) if len(x) <= FEW_ROWS else Placed(space, x)


class Direct(SplineRows):
    """The values of the B-splines at each row."""

    def __init__(self, space: SplineSpace, x: Floats) -> None:
        entries = *space.values(x), space.size
        self.space, self.basis = space, BandedBasis(sparse_rows(*entries))
        self._to_band = sparse_columns(*Banded(*entries).products(), 4 * space.size)

    def system(self, weights: Floats) -> SplineSystem:
        return SplineSystem(self.space, (self._to_band @ weights).reshape(-1, 4).T)


class Pooled(SplineRows):
    """Each row's distinct value, and the B-splines at those."""

    def __init__(self, space: SplineSpace, x: Floats) -> None:
        codes, values = pd.factorize(x)
        self.space, self._distinct = space, Direct(space, values)
        indicators = sparse_rows(codes[:, None], np.ones((len(x), 1)), len(values))
        self.basis = FactoredSplines(indicators, self._distinct.basis.rows)

    def system(self, weights: Floats) -> SplineSystem:
        return self._distinct.system(self.basis.sums(weights))


class Placed(SplineRows):
    """Each row's cell, and its place there."""

    def __init__(self, space: SplineSpace, x: Floats) -> None:
        self.space, self._placed = space, space.placed(x)
        self.basis = self._placed

    def system(self, weights: Floats) -> SplineSystem:
        blocks = self._placed.cell_grams(weights)
        blocks[0] += blocks[-1]  # the line before the first knot
        return SplineSystem.of(self.space, blocks[:-1])


class Scaled(SplineRows):
    """A basis times a number for each row; ``inner`` has only the rows where that is not zero."""

    def __init__(self, inner: SplineRows, scale: Floats | Bools) -> None:
        self.space, self.basis, self._inner = inner.space, scaled(inner.basis, scale), inner
        self._used = np.flatnonzero(scale)
        self._squares = np.square(scale[self._used], dtype=float)

    def system(self, weights: Floats) -> SplineSystem:
        return self._inner.system(weights.take(self._used) * self._squares)


def scaled(basis: Basis, scale: Floats | Bools) -> Basis:
    """Multiply the rows by the non-zero entries of ``scale``, and add empty rows for its zeros."""
    rows, used = basis.rows, scale != 0
    starts = rows.indptr.take(np.concatenate(([0], used.cumsum())))
    data = rows.data * scale[used].repeat(np.diff(rows.indptr))
    shape = len(scale), rows.shape[1]
    return basis.with_rows(sparse.csr_array((data, rows.indices, starts), shape=shape))
