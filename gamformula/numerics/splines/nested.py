"""Splines on some of the knots of a finer space, which hold its smoothest curves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.smoother import Shortcut
from gamformula.numerics.splines.placed import Cells, PlacedSplines
from gamformula.numerics.splines.space import SplineSpace

_POWERS = np.arange(4)
_BINOMIALS = np.array([[1.0, 1, 1, 1], [0, 1, 2, 3], [0, 0, 1, 3], [0, 0, 0, 1]])
_EXCESS = np.maximum(_POWERS - _POWERS[:, None], 0)


@dataclass(frozen=True, eq=False)
class Nested(Shortcut):
    """A ``coarse`` space whose knots, with both ends, are among those of a ``fine`` one.

    The product of two bases passes through a table of all pairs of their cells, which for coarse
    ones stays in the cache.
    """

    coarse: SplineSpace
    fine: SplineSpace

    @cached_property
    def refinement(self) -> Floats:
        """Each coarse B-spline in the fine ones, by column.

        A fine coefficient is the coarse polynomial's blossom at its B-spline's three inner knots.
        """
        coarse, inner = self.coarse, self.fine.inner_knots
        cells = np.minimum(coarse.cells((inner[0] + inner[2]) / 2), len(coarse.widths) - 1)
        starts, widths = coarse.extents
        a, b, c = (inner - starts[cells]) / widths[cells]
        powers = (np.ones(len(a)), (a + b + c) / 3, (a * b + b * c + a * c) / 3, a * b * c)
        return coarse.table.combined(cells, np.column_stack(powers))

    @cached_property
    def _projection(self) -> Floats:
        factor = cholesky.cholesky(self.refinement.T @ self.refinement)
        return cholesky.inverse(factor) @ self.refinement.T

    @cached_property
    def _table(self) -> Cells:
        """The coarse B-splines in the fine cells, where the coarse place is a + b u."""
        coarse, fine = self.coarse, self.fine
        cells = np.append(coarse.cells(fine.knots), len(coarse.knots))
        (starts, widths), (fine_starts, fine_widths) = coarse.extents, fine.extents
        a = np.vander((fine_starts - starts[cells]) / widths[cells], 4, increasing=True)
        b = np.vander(fine_widths / widths[cells], 4, increasing=True)
        shifts = _BINOMIALS * a[:, _EXCESS] * b[:, :, None]
        return Cells(coarse.table.splines[cells], shifts @ coarse.table.pieces[cells], coarse.size)

    def narrowed(self, basis: Basis, directions: Floats) -> tuple[Basis, Floats]:
        if not isinstance(basis, PlacedSplines):
            return basis, directions
        return PlacedSplines(self._table, basis.cells, basis.places), self._projection @ directions
