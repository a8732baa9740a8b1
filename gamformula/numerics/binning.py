"""Spread rows over an even grid, convolve the grid, and read it back at any points.

Together these give sum_i w_i K(q - x_i) at many points q in time linear in the rows. Points are
arrays of shape (dimensions, rows).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gamformula.numerics.arrays import Floats, Ints, row_blocks

# By degree, the shares of the nearest nodes as polynomials in the position t within a cell.
_SHARES = {
    1: np.array([[1.0, -1.0], [0.0, 1.0]]),
    3: np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6,
}
_BLOCK_WIDTH = 8  # for each dimension; keeps the arrays of a block in the processor's cache


@dataclass(frozen=True, eq=False)
class Grid:
    """Even nodes over the box from ``low`` to ``high``, with one spacing or one for each axis.

    A point is shared among its nearest nodes by a B-spline of the given degree. Degree 1 is linear
    binning and linear interpolation, each with an error up to spacing^2 |K''| / 8. Degree 3 blurs
    every point alike, by a variance of spacing^2 / 3, in ``bin`` and again in ``read``; a kernel
    that is narrowed to allow for that has an error of order spacing^4.
    """

    low: Floats
    high: Floats
    spacing: float | Floats
    degree: Literal[1, 3] = 1

    @cached_property
    def _steps(self) -> Floats:
        return np.ones(len(self.low)) * self.spacing

    @property
    def size(self) -> float:
        """About the number of nodes. Check it first: skewed data can ask for too many."""
        return float(math.prod(((self.high - self.low) / self._steps + 4).tolist()))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The number of nodes along each axis."""
        return tuple(int(cells) + self.degree + 2 for cells in (self.high - self.low) / self._steps)

    def nodes(self, axis: int = 0) -> Floats:
        """Return the positions of the nodes along one axis."""
        steps = np.arange(self.shape[axis]) - self.degree // 2
        return np.asarray(self.low[axis] + self._steps[axis] * steps)

    def bin(self, points: Floats, weights: Floats) -> Floats:
        """Return the weight at each node. The points must lie in the box."""
        if len(points) == 1:
            return self._bin_line(points[0], weights)
        totals = np.zeros(math.prod(self.shape))
        for rows in row_blocks(points.shape[1], _BLOCK_WIDTH * len(points)):
            corner, shares = self._locate(points[:, rows])
            for offset, share in self._spread(shares, weights[rows]):
                np.add.at(totals[offset:], corner, share)
        return totals.reshape(self.shape)

    def read(self, values: Floats, points: Floats) -> Floats:
        """Interpolate values at the nodes to points, which must lie in the box."""
        if len(points) == 1:
            return self._read_line(values, points[0])
        flat, found = values.ravel(), np.empty(points.shape[1])
        for rows in row_blocks(points.shape[1], _BLOCK_WIDTH * len(points)):
            found[rows] = self._gather(flat, *self._locate(points[:, rows]))
        return found

    def _bin_line(self, x: Floats, weights: Floats) -> Floats:
        """Sum the powers of t in each cell, and share those. On a line this takes half the time."""
        moments = np.zeros((self.degree + 1, self.shape[0] - self.degree))
        for rows in row_blocks(len(x), _BLOCK_WIDTH):
            cell, t = self._cells(x[rows], 0)
            term = weights[rows]
            for power, sums in enumerate(moments):
                term = term * t if power else term
                np.add.at(sums, cell, term)
        totals = np.zeros(self.shape)
        for step, shares in enumerate(_SHARES[self.degree] @ moments):
            totals[step : step + len(shares)] += shares
        return totals

    def _read_line(self, values: Floats, x: Floats) -> Floats:
        """Evaluate each cell's polynomial in t by Horner's rule."""
        cells = len(values) - self.degree
        nearest = np.array([values[step : step + cells] for step in range(self.degree + 1)])
        *lower, highest = _SHARES[self.degree].T @ nearest
        found = np.empty(len(x))
        for rows in row_blocks(len(x), _BLOCK_WIDTH):
            cell, t = self._cells(x[rows], 0)
            value = highest.take(cell, out=found[rows], mode="clip")
            for coefficients in reversed(lower):
                value *= t
                value += coefficients.take(cell, mode="clip")
        return found

    def _cells(self, x: Floats, axis: int) -> tuple[Ints, Floats]:
        """Return the cell of each value along an axis, and its position t from 0 to 1 there."""
        t = x - self.low[axis]
        t *= 1 / self._steps[axis]
        cell = np.floor(t)
        t -= cell
        return cell.astype(np.intp), t

    def _locate(self, points: Floats) -> tuple[Ints, list[tuple[int, Floats]]]:
        """Return each point's first node, and for each axis its stride and the nodes' shares."""
        corner, shares = np.zeros(points.shape[1], dtype=np.intp), []
        powers = np.ones((self.degree + 1, points.shape[1]))
        for axis, x in enumerate(points):
            stride = math.prod(self.shape[axis + 1 :])
            cell, t = self._cells(x, axis)
            corner += cell * stride
            for power in range(self.degree):
                np.multiply(powers[power], t, out=powers[power + 1])
            shares.append((stride, _SHARES[self.degree] @ powers))
        return corner, shares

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
    margin = np.zeros(run - 1)
    band = sliding_window_view(np.concatenate([margin, taps, margin]), run)[:, ::-1].copy()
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
