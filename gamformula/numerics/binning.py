"""Spread rows over an even grid, convolve the grid, and read it back at any points.

Together these give sum_i w_i K(q - x_i) at many points q in time linear in the rows. Points are
arrays of shape (dimensions, rows).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gamformula.numerics.arrays import Floats, Ints, row_blocks

# The shares of the four nearest nodes under a cubic B-spline, as polynomials in (1, t, t^2, t^3).
_CUBIC = np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6
_BLOCK_WIDTH = 16  # keeps the few arrays of one block of rows in the processor's cache


@dataclass(frozen=True, eq=False)
class Grid:
    """Even nodes over the box from ``low`` to ``high``, with a margin.

    A point is shared among its nearest nodes by a B-spline of the given degree. Degree 1 is linear
    binning and linear interpolation, each with an error up to spacing^2 |K''| / 8. Degree 3 blurs
    every point alike, by a variance of spacing^2 / 3, in ``bin`` and again in ``read``; a kernel
    that is narrowed to allow for that has an error of order spacing^4.
    """

    low: Floats
    high: Floats
    spacing: float
    degree: Literal[1, 3] = 1

    @property
    def size(self) -> float:
        """About the number of nodes. Check it first: skewed data can ask for too many."""
        return math.prod(side / self.spacing + 4 for side in (self.high - self.low).tolist())

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of nodes along each axis."""
        return tuple(int(side / self.spacing) + self.degree + 2 for side in self.high - self.low)

    def nodes(self, axis: int = 0) -> Floats:
        """Return the positions of the nodes along one axis."""
        steps = np.arange(self.shape[axis]) - self.degree // 2
        return np.asarray(self.low[axis] + self.spacing * steps)

    def bin(self, points: Floats, weights: Floats) -> Floats:
        """Return the weight at each node. The points must lie in the box."""
        totals = np.zeros(math.prod(self.shape))
        for rows in row_blocks(points.shape[1], _BLOCK_WIDTH):
            corner, shares = self._locate(points[:, rows])
            for offset, share in self._spread(shares, weights[rows]):
                np.add.at(totals[offset:], corner, share)
        return totals.reshape(self.shape)

    def read(self, values: Floats, points: Floats) -> Floats:
        """Interpolate values at the nodes to points, which must lie in the box."""
        flat, found = values.ravel(), np.empty(points.shape[1])
        for rows in row_blocks(points.shape[1], _BLOCK_WIDTH):
            found[rows] = self._gather(flat, *self._locate(points[:, rows]))
        return found

    def _locate(self, points: Floats) -> tuple[Ints, list[tuple[int, Floats]]]:
        """Return each point's first node, and for each axis its stride and the nodes' shares."""
        shape, shares = self.shape, []
        for axis, values in enumerate(points):
            powers = np.empty((self.degree + 1, len(values)))
            t = np.subtract(values, self.low[axis], out=powers[1])
            t *= 1 / self.spacing
            cell = np.floor(t)
            t -= cell
            if axis == 0:
                corner = cell
            else:
                corner *= shape[axis]
                corner += cell
            if self.degree == 1:
                np.subtract(1.0, t, out=powers[0])
            else:
                powers[0] = 1.0
                np.multiply(np.multiply(t, t, out=powers[2]), t, out=powers[3])
                powers = _CUBIC @ powers
            shares.append((math.prod(shape[axis + 1 :]), powers))
        return corner.astype(np.intp), shares

    def _spread(
        self, shares: list[tuple[int, Floats]], weights: Floats, offset: int = 0
    ) -> Iterator[tuple[int, Floats]]:
        (stride, first), *rest = shares
        for step, share in enumerate(first * weights):
            if rest:
                yield from self._spread(rest, share, offset + step * stride)
            else:
                yield offset + step * stride, share

    def _gather(self, flat: Floats, corner: Ints, shares: list[tuple[int, Floats]]) -> Floats:
        (stride, first), *rest = shares
        found = np.empty_like(first)
        for step, row in enumerate(found):
            if rest:
                row[:] = self._gather(flat[step * stride :], corner, rest)
            else:
                flat[step * stride :].take(corner, out=row, mode="clip")
        return np.asarray(np.einsum("sn,sn->n", first, found))


def convolve(values: Floats, taps: Floats, axis: int = -1) -> Floats:
    """Return sum_j taps[half + j] values[i + j] along one axis, taking zeros beyond its ends.

    ``taps`` has odd length 2 half + 1. The sums are products with a banded matrix and not Fourier
    transforms, so that a sum over empty nodes is exactly zero and a small one keeps its digits.
    """
    values = np.moveaxis(values, axis, -1)
    length, half, run = values.shape[-1], len(taps) // 2, 32
    band = sliding_window_view(np.pad(taps, run - 1), 2 * half + run)[::-1].T.copy()
    padded = np.zeros((values.size // length, -(-length // run) * run + 2 * half))
    padded[:, half : half + length] = values.reshape(-1, length)
    windows = sliding_window_view(padded, len(band), axis=-1)[:, ::run]
    sums = np.empty((*windows.shape[:2], run))
    for runs in row_blocks(windows.shape[1], len(band)):
        for lines in row_blocks(len(windows), windows[0, runs].size):
            block = windows[lines, runs]
            product = block.reshape(-1, len(band)).copy() @ band
            sums[lines, runs] = product.reshape(len(block), -1, run)
    return np.moveaxis(sums.reshape(len(sums), -1)[:, :length].reshape(values.shape), -1, axis)
