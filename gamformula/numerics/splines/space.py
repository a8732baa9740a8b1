"""Cubic splines on given knots: their basis at any x, and their roughness."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from gamformula.numerics.arrays import CACHED_ROWS, Floats, Ints, row_blocks
from gamformula.numerics.banded import BandedBasis
from gamformula.numerics.basis import Basis, sparse_rows
from gamformula.numerics.splines.placed import Cells, PlacedSplines

# A fit whose df is more than this share of its knots needs more knots.
CROWDED = 0.8
# Up to this many rows, it pays to store the values of the B-splines, and their ten products.
FEW_ROWS = 6_000
_DISTINCT, _LOG_KNOTS = np.array([50.0, 200, 800, 3200]), np.log2([50, 100, 140, 200])
_BEZIER_TO_POWERS = np.array([[1.0, 0, 0, 0], [-3, 3, 0, 0], [3, -6, 3, 0], [-1, 3, -3, 1]])
_LINE_BEYOND = np.array([[[0.0, 0, 0, 1], [0, 0, -3, 3], [0, 0, 0, 0], [0, 0, 0, 0]]])
_LINE_BEFORE = np.array([[1.0], [1], [0], [0]])
_NO_WIDTH = np.zeros(2)
_FOUR = np.arange(4, dtype=np.int32)


def knot_count(distinct: int) -> int:
    """Return the number of knots that R's smoothing splines use for this many distinct x."""
    if distinct < 50:
        return distinct
    if distinct >= 3200:
        return int(200 + (distinct - 3200) ** 0.2)
    return int(2 ** np.interp(distinct, _DISTINCT, _LOG_KNOTS) + 1e-9)


def spread_knots(distinct: Floats, count: int) -> Floats:
    """Pick ``count`` of the sorted distinct values, evenly by rank."""
    return distinct[np.arange(count) * (len(distinct) - 1) // (count - 1)]


@dataclass(frozen=True, eq=False)
class SplineSpace:
    """The cubic B-splines on increasing ``knots``, continued linearly beyond the outer two.

    A ``cyclic`` space instead repeats, with the distance between the outer knots as its period.
    """

    knots: Floats
    cyclic: bool = False

    @property
    def size(self) -> int:
        """The number of B-splines."""
        return len(self.knots) + (-1 if self.cyclic else 2)

    @cached_property
    def widths(self) -> Floats:
        """The width of each cell between two knots."""
        return self.knots[1:] - self.knots[:-1]

    @cached_property
    def _padded(self) -> Floats:
        """The widths, with two more at each end."""
        h = self.widths
        return np.concatenate((h[-2:], h, h[:2]) if self.cyclic else (_NO_WIDTH, h, _NO_WIDTH))

    @cached_property
    def _bezier(self) -> Floats:
        """The Bezier points of each cell's four B-splines, from inserting its knots.

        They are point x spline x cell.
        """
        h, padded = self.widths, self._padded
        before, after = padded[1:-3] / h, padded[3:-1] / h
        left, right, span = 1 + before, 1 + after, 1 + before + after
        far_before, far_after = before + padded[:-4] / h, after + padded[4:] / h
        bezier = np.zeros((4, 4, len(h)))
        bezier[1:3, 1:3] = np.array([[right, before], [after, left]]) / span
        bezier[0] = before * bezier[1]
        bezier[0, 0] = 1 / (1 + far_before)
        bezier[0, 1] += far_before * bezier[0, 0]
        bezier[0] /= left
        bezier[3] = after * bezier[2]
        bezier[3, 3] = 1 / (1 + far_after)
        bezier[3, 2] += far_after * bezier[3, 3]
        bezier[3] /= right
        return bezier

    @cached_property
    def pieces(self) -> Floats:
        """The four B-splines of each cell as polynomials: cell x power x spline.

        They are in u, which runs from 0 to 1 across the cell. A last cell starts at the last knot
        and holds the line beyond it. A far outlier thus has u = 0, and its basis has no rounding
        error.
        """
        pieces = (
            _BEZIER_TO_POWERS.dot(self._bezier.reshape(4, -1)).reshape(16, -1).T.reshape(-1, 4, 4)
        )
        return np.concatenate((pieces, pieces[:1] if self.cyclic else _LINE_BEYOND))

    @cached_property
    def inner_knots(self) -> Floats:
        """The three inner knots of each B-spline, 3 x size."""
        return self.knots.take(np.arange(-2, 1)[:, None] + np.arange(self.size), mode="clip")

    @cached_property
    def linear(self) -> Floats:
        """The coefficients of x less the middle knot, which is no outlier."""
        return np.asarray((self.inner_knots - self.knots[len(self.knots) // 2]).sum(axis=0) / 3)

    @cached_property
    def curvatures(self) -> Floats:
        """g'' at the knots: entry [a, j] is the weight of coefficient j + a at knot j."""
        h = self._padded
        pairs = h[1:-2] + h[2:-1]
        slopes = 3 / (h[:-2] + h[1:-1] + h[2:])
        left, right = 2 * slopes[:-1] / pairs, 2 * slopes[1:] / pairs
        return np.array([left, -left - right, right])

    @cached_property
    def penalty_root(self) -> Floats:
        """E, such that the integral of g''^2 is |E t|^2: entry [a, j] is E[j, j + a].

        g'' is piecewise linear. Its values at the knots are second divided differences of t, and
        the integral is a tridiagonal form in them.
        """
        differences = self.curvatures
        pairs = self._padded[1:-2] + self._padded[2:-1]
        diagonal, upper, _ = lapack.dpttrf(pairs / 3, self.widths / 6)
        root = np.zeros((4, len(pairs)))
        root[:3] = differences
        root[1:, :-1] += upper * differences[:, 1:]
        return np.asarray(root * np.sqrt(diagonal))

    @cached_property
    def penalty(self) -> Floats:
        """P = E'E: entry [d, i] is P[i + d, i]."""
        root, band = self.penalty_root, np.zeros((4, self.size + 1), order="F")
        for first in range(4):
            band[: 4 - first, first : first + len(self.knots)] += root[first] * root[first:]
        return band[:, :-1]

    def cells(self, x: Floats) -> Ints:
        """Return the cell of each x; the outer cells are open-ended."""
        inner = self.knots[1:]
        if len(x) < 2000:
            return inner.searchsorted(x, side="right")
        # A binary search mispredicts its branches. Most slots of a fine, even grid hold no knot.
        grid, scale = self._cell_of_slot
        cells = grid.take(self._slots(x, scale, len(grid)))
        unsure = np.flatnonzero(cells < 0)
        cells[unsure] = inner.searchsorted(x[unsure], side="right")
        return cells

    def _slots(self, x: Floats, scale: float, count: int) -> Ints:
        position = (x - self.knots[1]) * scale + 1
        return np.asarray(np.clip(position, 0, count - 1, out=position), dtype=np.intp)

    @cached_property
    def _cell_of_slot(self) -> tuple[Ints, float]:
        count = 32 * len(self.knots)
        scale = (count - 3) / (abs(self.knots[-2] - self.knots[1]) or self.widths[0])
        knots_in_slot = np.bincount(self._slots(self.knots[1:], scale, count), minlength=count)
        return np.where(knots_in_slot, -1, knots_in_slot.cumsum()), scale

    @cached_property
    def table(self) -> Cells:
        """The ``pieces``, and after them the line before the first knot.

        In the first cell u runs backwards. If that cell reaches out to an outlier, its other rows
        then have u near 0, where powers keep their digits.
        """
        cells = np.append(np.arange(len(self.knots), dtype=np.int32), np.int32(0))
        firsts = cells if self.cyclic else np.minimum(cells, self.size - 4)
        backwards = _BEZIER_TO_POWERS @ self._bezier[None, ::-1, :, 0]
        pieces = np.concatenate((backwards, self.pieces[1:], self.pieces[:1] * _LINE_BEFORE))
        return Cells((firsts[:, None] + _FOUR) % self.size, pieces, self.size)

    @cached_property
    def extents(self) -> tuple[Floats, Floats]:
        """Where each cell of the ``table`` has u = 0, and the step from there to u = 1."""
        knots, widths = self.knots, self.widths
        beyond = widths[[0 if self.cyclic else -1, 0]]
        starts = np.concatenate((knots[1:2], knots[1:], knots[:1]))
        return starts, np.concatenate((-widths[:1], widths[1:], beyond))

    def _places(self, x: Floats) -> tuple[Ints, Floats]:
        """Return each row's cell in the ``table``, and its place u in the cell."""
        starts, widths = self.extents
        cells, places = np.empty(len(x), dtype=np.intp), np.empty(len(x))
        for block in row_blocks(len(x), 1, CACHED_ROWS):
            at, u = x[block], places[block]
            if self.cyclic:
                at = self.knots[0] + (at - self.knots[0]) % (self.knots[-1] - self.knots[0])
            cells[block] = self.cells(at)
            cells[block][at <= self.knots[0]] = len(self.knots)
            np.subtract(at, starts.take(cells[block], mode="clip"), out=u)
            u /= widths.take(cells[block], mode="clip")
        return cells, places

    def values(self, x: Floats) -> tuple[Ints, Floats]:
        """Return which four B-splines are non-zero at each x, and their values."""
        return self.table.values(*self._places(x))

    def placed(self, x: Floats) -> PlacedSplines:
        """Return the B-splines at x, in the form that suits many rows."""
        return PlacedSplines(self.table, *self._places(x))

    def basis(self, x: Floats) -> Basis:
        """Return the B-splines at x."""
        if len(x) > FEW_ROWS and not self.cyclic:
            return self.placed(x)
        rows = sparse_rows(*self.values(x), self.size)
        return Basis(rows) if self.cyclic else BandedBasis(rows)
