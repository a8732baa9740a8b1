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
from gamformula.numerics.local_fit import monomials

NODES, BRANCHES = 8, 4
_CHEBYSHEV = -np.cos(np.pi * (np.arange(NODES) + 0.5) / NODES)
_WEIGHTS_FROM_MOMENTS = np.linalg.inv(np.vander(_CHEBYSHEV, increasing=True))


class CondensedRows:
    """All cells over distinct sorted ``x`` with additive ``values``, channels x rows.

    Attributes
    ----------
    x, values
        Cells x NODES, and channels x cells x NODES. The cells of the first level hold the rows.
    nothing
        A cell of no weight.
    """

    def __init__(self, x: Floats, values: Floats) -> None:
        levels: list[tuple[Floats, Floats]] = []
        self._ends: list[Floats] = []
        rows, top = x, x[-1]
        while not levels or len(levels[-1][0]) > BRANCHES**2:
            if levels:
                below = self._ends[-1]
                x, values = _condense(
                    *levels[-1], below[0, ::BRANCHES], below[1, BRANCHES - 1 :: BRANCHES]
                )
            # Each level ends in padding, which no window reaches.
            cells = BRANCHES * (len(x) // (NODES * BRANCHES) + 1)
            filled_x, filled = np.full(cells * NODES, top), np.zeros((len(values), cells * NODES))
            filled_x[: len(x)], filled[:, : len(x)] = x, values
            levels.append((filled_x.reshape(-1, NODES), filled.reshape(len(values), -1, NODES)))
            self._ends.append(_cell_ends(rows, NODES * BRANCHES ** (len(levels) - 1), cells))
        self._starts = np.cumsum([0] + [len(each) for each, _ in levels])
        self.x = np.concatenate([each for each, _ in levels])
        self.values = np.concatenate([each for _, each in levels], axis=1)
        self.nothing = len(self.x)
        self.x = np.append(self.x, self.x[-1:], axis=0)
        self.values = np.append(self.values, 0 * self.values[:, -1:], axis=1)

    def cover(
        self, targets: Floats, reach: Floats, widest: Floats, kernel: Kernel
    ) -> tuple[Ints, Ints]:
        """List the cells of one window after another; also return how many each has."""
        count = self._ends[-1].shape[1]
        owners, cells = np.divmod(np.arange(len(targets) * count), count)
        found = []
        for level in reversed(range(len(self._ends))):
            low, high = self._ends[level].take(cells, axis=1, mode="clip") - targets.take(owners)
            limit, wide = reach.take(owners), widest.take(owners)
            touches = (low <= limit) & (high >= -limit)
            taken = touches
            if level:
                taken = touches & (high - low <= wide)
                if kernel.support < math.inf:
                    taken &= (low > -limit) & (high < limit)
                if kernel.name == "tricube":  # whose third derivative jumps at the centre
                    taken &= (low >= 0) | (high <= 0) | (high - low <= wide / 32)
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


def _condense(x: Floats, values: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Return the nodes and their values, end to end, of the full cells one level up."""
    count = int(np.isfinite(high).sum())
    centre, half = (high + low)[:count, None] / 2, (high - low)[:count, None] / 2
    x = x.reshape(-1, NODES * BRANCHES)
    values = values.reshape(len(values), -1, NODES * BRANCHES)
    moments = np.empty((len(low), len(values), NODES))
    for part in row_blocks(count, NODES * BRANCHES, 10_000):
        powers = monomials(((x[part] - centre[part]) / half[part])[None], NODES - 1)
        moments[part] = values[:, part].swapaxes(0, 1) @ powers.transpose(1, 2, 0)
    moments[count:] = 0.0
    nodes = np.full((len(low), NODES), x[-1, -1])
    nodes[:count] = centre + half * _CHEBYSHEV
    weights = moments.swapaxes(0, 1) @ _WEIGHTS_FROM_MOMENTS
    return nodes.ravel(), weights.reshape(len(values), -1)
