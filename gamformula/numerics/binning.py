"""Spread rows over an even grid, convolve the grid, and read it back at any points.

Together these give sum_i w_i K(q - x_i) at many points q in time linear in the rows. Points are
arrays of shape (dimensions, rows).
"""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gamformula.numerics.arrays import Floats, Ints, row_blocks

_Complexes: TypeAlias = NDArray[np.complex128]

_BLOCK_WIDTH = 10  # keeps the arrays of a block in the processor's cache
_RUN = 32


def _spline_pieces(degree: int) -> Floats:
    """Return the shares of the nearest nodes (rows) in powers of the position t within a cell."""
    pieces = np.ones((1, 1))
    for order in range(1, degree + 1):
        # Cox and de Boor: order B[j] = (t + order - j) B'[j - 1] + (j + 1 - t) B'[j].
        lower, nodes = pieces / order, np.arange(order)[:, None]
        pieces = np.zeros((order + 1, order + 1))
        pieces[1:, :-1] += (order - 1 - nodes) * lower
        pieces[1:, 1:] += lower
        pieces[:-1, :-1] += (nodes + 1) * lower
        pieces[:-1, 1:] -= lower
    return pieces


_SHARES = {degree: _spline_pieces(degree) for degree in (1, 3, 5)}


class Grid:
    """Even nodes over the box from ``low`` to ``high``, with one spacing or one for each axis.

    A point is shared among its nearest nodes by a B-spline of the given degree, 1, 3 or 5. Degree
    1 is linear binning and linear interpolation, each with an error up to spacing^2 |K''| / 8. A
    higher degree blurs every point alike, in ``bin`` and again in ``read``; a kernel that is
    narrowed to allow for that has an error of order spacing^(degree + 1).

    Attributes
    ----------
    shape, size
        The number of nodes along each axis, and in all. Check it: skewed data can ask for too many.
    """

    def __init__(self, low: Floats, high: Floats, spacing: float | Floats, degree: int = 1) -> None:
        self.low, self.degree = low, degree
        self._steps = spacing if isinstance(spacing, np.ndarray) else np.full(len(low), spacing)
        spans = zip(low.tolist(), high.tolist(), self._steps.tolist(), strict=True)
        cells = [min((stop - start) / step, 1e18) for start, stop, step in spans]
        self.shape = tuple(int(count) + degree + 2 for count in cells)
        self.size = math.prod(self.shape)

    def nodes(self, axis: int = 0) -> Floats:
        """Return the positions of the nodes along one axis."""
        steps = np.arange(self.shape[axis]) - self.degree // 2
        return np.asarray(self.low[axis] + self._steps[axis] * steps)

    def bin(self, points: Floats, weights: Floats) -> Floats:
        """Return the weight at each node. The points must lie in the box."""
        if len(points) == 1:
            return self._bin_line(points[0], weights)
        totals = np.zeros(self.size)
        for rows in row_blocks(points.shape[1], _BLOCK_WIDTH):
            corner, shares = self._locate(points[:, rows], totals.dtype)
            for offset, share in self._spread(shares, weights[rows]):
                np.add.at(totals[offset:], corner, share)
        return totals.reshape(self.shape)

    def bin_roughly(self, points: Floats, weights: Floats) -> Floats:
        """Do nearly as ``bin`` at degree 3 in a plane, and quicker if a cell holds many points.

        The 16 shares of a point are products of two cubics in its place in the cell. Here they are
        replaced by the nearest cubics in both together, which have 10 terms. Those are summed in
        each cell, two to a complex number, and only the sums are shared. The error is still of
        order spacing^4, but a share can be slightly negative. The weights must be positive.
        """
        moments, columns = np.zeros(5 * self.size, dtype=complex), self.shape[1]
        for rows in row_blocks(points.shape[1], _BLOCK_WIDTH):
            z = np.empty(rows.stop - rows.start, dtype=complex)
            (cell, z.real), (column, z.imag) = (self._cells(points[k, rows], k) for k in (0, 1))
            cell *= columns
            cell += column
            cell *= 5
            first = cell.astype(np.intp)
            for step, term in enumerate(_cubic_terms(z, weights[rows])):
                np.add.at(moments[step:], first, term)
        sums, totals = moments.view(float).reshape(-1, 10), np.zeros(self.size)
        used = np.flatnonzero(sums[:, -1] > 0)
        for part in row_blocks(len(used), 26):
            for node, shares in enumerate(_MOMENT_SHARES @ sums.take(used[part], axis=0).T):
                np.add.at(totals[node // 4 * columns + node % 4 :], used[part], shares)
        return totals.reshape(self.shape)

    def read(self, values: Floats, points: Floats) -> Floats:
        """Interpolate values at the nodes to points, which must lie in the box.

        In several dimensions, values in single precision are interpolated in that precision.
        """
        if len(points) == 1:
            return self._read_line(values, points[0])
        flat, found = values.ravel(), np.empty(points.shape[1])
        for rows in row_blocks(points.shape[1], _BLOCK_WIDTH):
            found[rows] = self._gather(flat, *self._locate(points[:, rows], flat.dtype))
        return found

    def _bin_line(self, x: Floats, weights: Floats) -> Floats:
        """Sum the powers of t in each cell, and share those. On a line this takes half the time."""
        moments = np.zeros((self.degree + 1, self.shape[0] - self.degree))
        for rows in row_blocks(len(x), _BLOCK_WIDTH):
            floors, t = self._cells(x[rows], 0)
            cell = floors.astype(np.intp)
            term, starts = weights[rows], _run_starts(cell)
            cell = cell if starts is None else cell.take(starts)
            for power, sums in enumerate(moments):
                term = term * t if power else term
                np.add.at(sums, cell, term if starts is None else np.add.reduceat(term, starts))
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
            floors, t = self._cells(x[rows], 0)
            cell = floors.astype(np.intp)
            value = highest.take(cell, out=found[rows], mode="clip")
            for coefficients in reversed(lower):
                value *= t
                value += coefficients.take(cell, mode="clip")
        return found

    def _cells(self, x: Floats, axis: int) -> tuple[Floats, Floats]:
        """Return the cell of each value along an axis, and its position t from 0 to 1 there."""
        t = x - self.low[axis]
        t *= 1 / self._steps[axis]
        cell = np.floor(t)
        t -= cell
        return cell, t

    def _locate(
        self, points: Floats, dtype: np.dtype[Any]
    ) -> tuple[Ints, list[tuple[int, Floats]]]:
        """Return each point's first node, and for each axis its stride and the nodes' shares."""
        corner, shares, pieces = np.zeros(points.shape[1]), [], _SHARES[self.degree].astype(dtype)
        powers = np.empty((self.degree + 1, points.shape[1]), dtype)
        powers[0] = 1.0
        for axis, x in enumerate(points):
            cell, powers[1] = self._cells(x, axis)
            corner *= self.shape[axis]
            corner += cell
            for power in range(1, self.degree):
                np.multiply(powers[power], powers[1], out=powers[power + 1])
            shares.append((math.prod(self.shape[axis + 1 :]), pieces @ powers))
        return corner.astype(np.intp), shares

    def _spread(
        self, shares: list[tuple[int, Floats]], weights: Floats, offset: int = 0
    ) -> Iterator[tuple[int, Floats]]:
        """Yield each node's offset and its share of the weights, which the next one overwrites."""
        (stride, first), *rest = shares
        share = np.empty(len(weights))
        for step, own in enumerate(first):
            np.multiply(own, weights, out=share)
            if rest:
                yield from self._spread(rest, share, offset + step * stride)
            else:
                yield offset + step * stride, share

    def _gather(
        self,
        flat: Floats,
        corner: Ints,
        shares: list[tuple[int, Floats]],
        out: Floats | None = None,
    ) -> Floats:
        (stride, first), *rest = shares
        found = np.empty_like(first)
        for step, row in enumerate(found):
            if rest:
                self._gather(flat[step * stride :], corner, rest, row)
            else:
                flat[step * stride :].take(corner, out=row, mode="wrap")
        return np.asarray(np.einsum("sn,sn->n", first, found, out=out))


def _cubic_terms(z: _Complexes, weights: Floats) -> Iterator[_Complexes]:
    """Yield w times z, z^2, z^3, z |z|^2 and |z|^2 + i. Each overwrites the one before."""
    yield (term := z * weights)
    square = term * z.conj()
    for _ in range(2):
        term *= z
        yield term
    yield np.multiply(square, z, out=term)
    square.imag = weights
    yield square


def _moment_shares() -> Floats:
    """Return the shares of 4 x 4 nodes (rows) in the parts of the ``_cubic_terms``.

    Least squares at Chebyshev points nearly minimises the largest error.
    """
    t = (1 + np.cos(np.pi * (np.arange(4) + 0.5) / 4)) / 2
    line = _SHARES[3] @ np.vander(t, increasing=True).T
    terms = _cubic_terms(np.add.outer(t, 1j * t).ravel(), np.ones(16))
    design = np.hstack([np.c_[term.real, term.imag] for term in terms])
    return np.asarray(np.linalg.lstsq(design, np.kron(line, line).T)[0].T)


_MOMENT_SHARES = _moment_shares()


def _run_starts(cell: Ints) -> Ints | None:
    """Return where each run of one cell starts, if the runs are long, as they are for sorted rows.

    Adding to one cell many times over is slow, since each addition waits for the last.
    """
    if len(cell) < 2000 or np.count_nonzero(cell[:-1:50] != cell[1::50]) > len(cell) / 500:
        return None
    return np.concatenate(([0], np.flatnonzero(cell[1:] != cell[:-1]) + 1))


def convolve(values: Floats, taps: Floats) -> Floats:
    """Return sum_j taps[half + j] values[i + j] along each axis, taking zeros beyond its ends.

    ``taps`` has odd length 2 half + 1. The sums are products with a banded matrix and not Fourier
    transforms, so that a sum over empty nodes is exactly zero and a small one keeps its digits.
    """
    half = len(taps) // 2
    if values.ndim == 1:
        return np.convolve(values, taps[::-1])[half : half + len(values)]
    # Each row of the band is one entry longer here than below, which shifts the taps along.
    band = np.zeros((_RUN, _RUN + 2 * half + 1), values.dtype)
    band[:, : len(taps)] = taps
    band = band.ravel()[:-_RUN].reshape(_RUN, -1)
    shape = values.shape
    for length in shape:
        lines = values.reshape(length, -1).T
        values = np.empty(lines.shape, lines.dtype)  # the axis just done goes last
        for start in range(0, length, _RUN):
            low, high = max(start - half, 0), min(start + _RUN + half, length)
            part = band[: length - start, low - start + half : high - start + half]
            np.matmul(lines[:, low:high], part.T, out=values[:, start : start + _RUN])
    return values.reshape(shape)
