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
_BLOCK_WIDTH = 20  # keeps the arrays of a block in the processor's cache
_RUN = 32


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
        for rows in row_blocks(points.shape[1], _BLOCK_WIDTH):
            corner, shares = self._locate(points[:, rows])
            for offset, share in self._spread(shares, weights[rows]):
                np.add.at(totals[offset:], corner, share)
        return totals.reshape(self.shape)

    def read(self, values: Floats, points: Floats) -> Floats:
        """Interpolate values at the nodes to points, which must lie in the box."""
        if len(points) == 1:
            return self._read_line(values, points[0])
        flat, found = values.ravel(), np.empty(points.shape[1])
        for rows in row_blocks(points.shape[1], _BLOCK_WIDTH):
            self._gather(flat, *self._locate(points[:, rows]), found[rows])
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
        powers = np.empty((self.degree + 1, points.shape[1]))
        powers[0] = 1.0
        for axis, x in enumerate(points):
            stride = math.prod(self.shape[axis + 1 :])
            cell, t = self._cells(x, axis)
            corner += cell * stride
            powers[1] = t
            for power in range(1, self.degree):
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

    def _gather(
        self, flat: Floats, corner: Ints, shares: list[tuple[int, Floats]], out: Floats
    ) -> None:
        (stride, first), *rest = shares
        found = np.empty_like(first)
        for step, row in enumerate(found):
            if rest:
                self._gather(flat[step * stride :], corner, rest, row)
            else:
                flat[step * stride :].take(corner, out=row, mode="clip")
        np.einsum("sn,sn->n", first, found, out=out)


def convolve(values: Floats, taps: Floats, axis: int = -1) -> Floats:
    """Return sum_j taps[half + j] values[i + j] along one axis, taking zeros beyond its ends.

    ``taps`` has odd length 2 half + 1. The sums are products with a banded matrix and not Fourier
    transforms, so that a sum over empty nodes is exactly zero and a small one keeps its digits.
    """
    values = values.swapaxes(axis, -1)
    length, half = values.shape[-1], len(taps) // 2
    # The lines lie end to end in runs, and each run of sums draws on the next few runs of values.
    spanned = 1 - (-2 * half // _RUN)
    band = np.zeros((spanned + 1) * _RUN - 1)
    band[_RUN - 1 : _RUN + 2 * half] = taps
    squares = sliding_window_view(band, _RUN)[:, ::-1].copy().reshape(spanned, _RUN, _RUN)
    padded = np.zeros((*values.shape[:-1], (spanned - 1 - (-length // _RUN)) * _RUN))
    padded[..., half : half + length] = values
    runs = padded.reshape(-1, _RUN)
    for block in row_blocks(len(runs) - spanned + 1, _RUN, 8_000):
        sums = runs[block] @ squares[0]
        for step in range(1, spanned):
            sums += runs[step:][block] @ squares[step]
        runs[block] = sums  # no later block reads these
    return padded[..., :length].swapaxes(axis, -1)
