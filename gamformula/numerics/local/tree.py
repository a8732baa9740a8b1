"""Condense sorted rows, so that a window of any length is a few hundred weighted points.

A cell of consecutive rows is replaced by ``NODES`` Chebyshev points, with the weights for which
sum_j W_j g(t_j) = sum_i w_i g(x_i) for every polynomial g of degree below ``NODES``. Cells are
condensed again, ``BRANCHES`` at a time. A window takes the largest cells on which its kernel is
smooth, and the rows themselves at its edges.
"""

import math

import numpy as np

from gamformula.numerics.arrays import Floats, Ints, row_blocks
from gamformula.numerics.kernels import Kernel
from gamformula.numerics.local.polynomials import monomials

NODES, BRANCHES = 8, 4
_CHEBYSHEV = -np.cos(np.pi * (np.arange(NODES) + 0.5) / NODES)
_WEIGHTS_FROM_MOMENTS = np.linalg.inv(np.vander(_CHEBYSHEV, increasing=True))


class CondensedRows:
    """All cells over distinct sorted ``x`` with additive ``values``, channels x rows.

    Attributes
    ----------
    x, values
        Cells x NODES, and channels x cells x NODES. The cells of the first level hold the rows.
    first_condensed, nothing
        The first cell of the second level, and a cell of no weight.
    """

    def __init__(self, x: Floats, values: Floats) -> None:
        # Each level ends in padding: at least one cell, and enough to fill its last parent.
        counts = [BRANCHES * (len(x) // (NODES * BRANCHES) + 1)]
        while counts[-1] > BRANCHES**2:
            counts.append(BRANCHES * (counts[-1] // BRANCHES**2 + 1))
        self._rows, self._starts = x, np.cumsum([0, *counts])
        self._ends = [_cell_ends(x, NODES * BRANCHES**k, count) for k, count in enumerate(counts)]
        self.first_condensed, self.nothing = counts[0], int(self._starts[-1])
        self.x = np.full((self.nothing + 1, NODES), x[-1])
        self.values = np.zeros((len(values), *self.x.shape))
        self.x.ravel()[: len(x)] = x
        self.values.reshape(len(values), -1)[:, : len(x)] = values
        for level in range(1, len(counts)):
            self._condense(level)

    def _condense(self, level: int) -> None:
        """Fill the full cells of a level from those below."""
        count = len(self._rows) // (NODES * BRANCHES**level)
        low, high = self._ends[level][:, :count, None]
        centre, half = (high + low) / 2, (high - low) / 2
        below = slice(self._starts[level - 1], self._starts[level - 1] + count * BRANCHES)
        x = self.x[below].reshape(count, NODES * BRANCHES)
        values = self.values[:, below].reshape(len(self.values), *x.shape).swapaxes(0, 1)
        moments = np.empty((count, len(self.values), NODES))
        for part in row_blocks(count, NODES * BRANCHES, 8_000):
            powers = monomials(((x[part] - centre[part]) / half[part])[None], NODES - 1)
            np.matmul(values[part], powers.transpose(1, 2, 0), out=moments[part])
        cells = slice(self._starts[level], self._starts[level] + count)
        self.x[cells] = centre + half * _CHEBYSHEV
        self.values[:, cells] = moments.swapaxes(0, 1) @ _WEIGHTS_FROM_MOMENTS

    def cover(
        self, targets: Floats, reach: Floats, widest: Floats, kernel: Kernel
    ) -> tuple[Ints, Ints]:
        """List the cells of one window after another; also return how many each has."""
        count = self._ends[-1].shape[1]
        owners, cells = np.divmod(np.arange(len(targets) * count), count)
        inner = self._rows.searchsorted(targets + reach / 2)
        inner -= self._rows.searchsorted(targets - reach / 2)
        found = []
        for level in reversed(range(len(self._ends))):
            low, high = self._ends[level].take(cells, axis=1, mode="clip") - targets.take(owners)
            limit, wide = reach.take(owners), widest.take(owners)
            taken = touches = (low <= limit) & (high >= -limit)
            if level:
                smooth = high - low <= wide
                if kernel.support < math.inf:
                    smooth &= (low > -limit) & (high < limit)
                if kernel.name == "tricube":
                    # Only its third derivative jumps, at the centre as at the edges. A narrow cell
                    # with few of the rows may lie across that.
                    few = 8 * NODES * BRANCHES**level <= inner.take(owners)
                    smooth = smooth & ((low >= 0) | (high <= 0)) | few & (high - low <= wide / 4)
                taken = touches & smooth
            found.append((owners[taken], cells[taken] + self._starts[level]))
            split = touches & ~taken
            owners = owners[split].repeat(BRANCHES)
            cells = (cells[split, None] * BRANCHES + np.arange(BRANCHES)).ravel()
        owners, cells = np.concatenate(found, axis=1)
        return cells[np.argsort(owners, kind="stable")], np.bincount(owners)


def _cell_ends(x: Floats, size: int, cells: int) -> Floats:
    """Return the first and last x of each cell. One that is not full reaches to infinity."""
    ends = np.full((2, cells), np.inf)
    firsts, lasts = x[::size], x[size - 1 :: size]
    ends[0, : len(firsts)], ends[1, : len(lasts)] = firsts, lasts
    ends[0, len(firsts) :] = np.finfo(float).max / 2
    return ends
