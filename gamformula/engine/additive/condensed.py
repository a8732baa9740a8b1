"""A few rows that have the cross-products of many, and the smoothers on those rows.

If R'R = X'WX for the columns X of every term and the working response, then least squares on the
rows of R, at unit weights, is least squares on the data. Backfitting, the search for smoothness and
inference therefore run on R as they do on any rows.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from gamformula.engine.additive.gram import Gram
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.basis import Basis, block_diagonal
from gamformula.numerics.groups import Groups, WeightedGroups
from gamformula.numerics.loess.operator import VertexOperator, value_and_gradient
from gamformula.numerics.loess.smoother import LoessSmoother, WeightedLoess
from gamformula.numerics.smoother import Smoother
from gamformula.numerics.splines.ridge import RidgeSmoother
from gamformula.numerics.splines.rows import SplineRows
from gamformula.numerics.splines.smoother import SplineSmoother
from gamformula.numerics.splines.space import SplineSpace
from gamformula.numerics.splines.system import SplineSystem

# A column of which the others leave less than this share of the squares is their combination.
_DEPENDENT = 1e-13
# The same, for the effects of one level.
_DEPENDENT_EFFECT = 1e-11


class Root:
    """R: first a row for each absorbed effect, and then one for each other independent column.

    ``totals`` holds the absorbed effects' own products, as a block for each level.
    """

    def __init__(self, gram: Gram, totals: Floats | None) -> None:
        self.slices, self.absorbed = gram.slices, gram.absorbed
        self._levels = self._whitener = sparse.csr_array((0, 0))
        if totals is not None:
            values, vectors = np.linalg.eigh(totals)
            seen = values > _DEPENDENT_EFFECT * values[:, -1:]
            roots = np.sqrt(np.where(seen, values, 1.0))
            self._levels = block_diagonal((seen * roots)[:, :, None] * vectors.mT)
            self._whitener = block_diagonal((seen / roots)[:, :, None] * vectors.mT)
        upper = np.asarray(self._whitener @ gram.cross)
        lengths = np.sqrt(np.where(np.diag(gram.matrix) > 0, np.diag(gram.matrix), 1.0))[:, None]
        rest = (gram.matrix - upper.T @ upper) / lengths / lengths.T
        order, factor = cholesky.pivoted_cholesky(rest, _DEPENDENT)
        self._pivots = order[: factor.shape[1]]
        self._matrix = np.vstack((upper, (factor[order.argsort()] * lengths).T))

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self._matrix)

    def block(self, position: int) -> Any:
        """Return the columns of one block: dense, unless they are the absorbed effects."""
        if position != self.absorbed:
            return self._matrix[:, self.slices[position]]
        below = sparse.csr_array((len(self._pivots), self._levels.shape[1]))
        return sparse.csr_array(sparse.vstack((self._levels, below)))

    def lifted(self, columns: Floats) -> Floats:
        """Return A such that R A is ``columns``. Then X A is those columns on the data."""
        count = self._levels.shape[0]
        upper, triangle = np.split(self._matrix[:, self._pivots], [count])
        own = linalg.solve_triangular(triangle, columns[count:])
        lifted = np.zeros((self._matrix.shape[1], *columns.shape[1:]))
        lifted[self._pivots] = own
        start = 0 if self.absorbed is None else self.slices[self.absorbed].start
        levels = self._whitener.T @ (columns[:count] - upper @ own)
        return np.concatenate((lifted[:start], levels, lifted[start:]))

    def lifted_levels(self, columns: sparse.csr_array) -> sparse.csr_array:
        """Do as ``lifted`` for columns of the absorbed effects, and return only their rows of A."""
        return sparse.csr_array(self._whitener.T @ columns[: self._levels.shape[0]])


def condensed(smoother: Smoother, basis: Basis, sums: Any, kernels: Floats | None) -> Smoother:
    """Return a smoother like one on other rows, but on the ``basis`` of condensed rows.

    The ``sums`` over the data are the totals of each level, or the moments in the windows of a
    local regression, which also has its ``kernels`` as further columns.
    """
    if isinstance(smoother, SplineSmoother):
        return replace(smoother, rows=_Splines(smoother.rows.space, basis))
    if isinstance(smoother, RidgeSmoother):
        return replace(smoother, basis=basis)
    if isinstance(smoother, Groups):
        own = smoother.codes, smoother.values, smoother.levels, smoother.patterns
        return _Groups(*own, basis, *sums)
    assert isinstance(smoother, LoessSmoother)
    assert kernels is not None
    fit = value_and_gradient(smoother.windows.solved(sums))
    matrix = fit.inverse @ kernels.reshape(len(kernels), len(fit.inverse), -1).transpose(1, 2, 0)
    operator = _Operator(fit, np.arange(len(kernels)), matrix.reshape(-1, len(kernels)))
    return _Loess(basis, smoother.polynomials, operator)


class _Splines(SplineRows):
    def __init__(self, space: SplineSpace, basis: Basis) -> None:
        self.space, self.basis = space, basis

    def system(self, weights: Floats) -> SplineSystem:
        return SplineSystem.of_whole(self.space, self.basis.gram(weights))


@dataclass(frozen=True, eq=False)
class _Groups(Groups):
    """Its ``codes`` and ``values`` stay those of the other rows, which show what it nests in."""

    columns: Basis
    totals: Floats
    mean_weight: float

    @property
    def basis(self) -> Basis:
        return self.columns

    def weighted(self, weights: Floats, previous: WeightedGroups | None = None) -> WeightedGroups:
        return self.with_totals(self.totals, self.mean_weight, previous)


@dataclass(frozen=True)
class _Operator(VertexOperator):
    """K as a ``matrix``."""

    matrix: Floats

    def dot(self, values: Floats) -> Floats:
        return self.matrix @ values

    def columns(self, rows: Ints | slice) -> Floats:
        return self.matrix[:, rows]

    def gram(self, diagonal: Floats) -> Floats:
        return np.asarray(self.matrix * diagonal @ self.matrix.T)

    def diagonal(self, interpolation: sparse.csr_array) -> Floats:
        return np.asarray(np.vecdot(interpolation.toarray(), self.matrix.T))


@dataclass(frozen=True, eq=False)
class _Loess:
    basis: Basis
    polynomials: Floats
    operator: _Operator

    def weighted(self, weights: Floats, previous: Any = None) -> WeightedLoess:
        return WeightedLoess(self.basis, self.polynomials, self.operator, weights)
