"""Sums of kernels, S(q) = sum_i w_i D(|(q - x_i) / h|) / D(0), for any spread of the data.

Rows x and targets q have shape (dimensions, count), and h holds the ``widths``. The targets are
halved until each box of them is cheap to sum directly or, for the Gaussian, on a grid. So a grid is
as fine on skewed data as on any other, and empty space costs nothing.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gamformula.numerics.arrays import Bools, Floats, row_blocks
from gamformula.numerics.binning import Grid, convolve
from gamformula.numerics.density.windows import EDGE, polynomial_sums
from gamformula.numerics.kernels import Kernel

GAUSSIAN_REACH = 8.0  # the kernel is 1e-14 of its peak here
_SMALL_PAIRS, _BLOCK_PAIRS = 30_000, 15_000
EXACT_PAIRS = 4_000_000
_MOST_NODES = 6_000_000
# Grid spacing by dimension. The error is at most dimensions * spacing^4 / 120 of the peak.
_SPACING = {1: 1 / 32, 2: 1 / 4, 3: 1 / 5}


def standardised(points: Floats, centre: Floats, scale: Floats) -> Floats:
    """Return (points - centre) / scale, held within a size whose square is finite."""
    with np.errstate(over="ignore"):
        scaled = points - centre[:, None]
        scaled /= scale[:, None]
    return np.asarray(scaled.clip(-1e100, 1e100, out=scaled))


def middle_row(rows: Floats) -> Floats:
    """Return a point amid the rows, about which positions keep their digits."""
    sample = np.sort(rows[:, :: 1 + rows.shape[1] // 100])
    return sample[:, sample.shape[1] // 2]


def kernel_sums(
    rows: Floats, weights: Floats, targets: Floats, widths: Floats, kernel: Kernel
) -> Floats:
    """Return S at each target, to within 1e-4 of its largest value, and exactly for small jobs."""
    dimensions, pairs = len(rows), rows.shape[1] * targets.shape[1]
    if math.isinf(kernel.support):
        # In one dimension the grid is itself exact to 1e-8.
        binned = dimensions == 1 or (dimensions in _SPACING and pairs > EXACT_PAIRS)
        return _Boxes(widths, kernel, binned).sums(rows, weights, targets)
    boxes = _Boxes(widths, kernel, binned=False)
    if dimensions > 1 or pairs <= 10 * _SMALL_PAIRS:
        return boxes.sums(rows, weights, targets)
    x, at = _in_bandwidths(rows, targets, widths)
    sums = polynomial_sums(x[0], weights, at[0], kernel)
    faint = _is_faint(sums, weights)
    sums[faint] = boxes.sums(rows, weights, targets[:, faint])
    return sums


def log_kernel_sums(
    rows: Floats, weights: Floats, targets: Floats, widths: Floats, kernel: Kernel
) -> Floats:
    """Return log S at each target. For the Gaussian it stays accurate however far the target is."""
    sums = kernel_sums(rows, weights, targets, widths, kernel)
    with np.errstate(divide="ignore"):
        logs = np.log(sums)
    if math.isinf(kernel.support) and (faint := _is_faint(sums, weights)).any():
        rows, targets = _in_bandwidths(rows, targets[:, faint], widths)
        logs[faint] = _log_tails(rows, np.ascontiguousarray(weights), targets)
    return logs


def _in_bandwidths(rows: Floats, targets: Floats, widths: Floats) -> tuple[Floats, Floats]:
    middle = middle_row(rows)
    return standardised(rows, middle, widths), standardised(targets, middle, widths)


def _is_faint(sums: Floats, weights: Floats) -> Bools:
    """Mark the sums so far below one row's weight that their leading digits may be wrong."""
    return np.asarray(sums < 0.01 * weights.mean())


def _box(points: Floats) -> tuple[Floats, Floats]:
    return points.min(axis=1), points.max(axis=1)


def _within(points: Floats, low: Floats, high: Floats) -> Bools:
    return np.asarray(((points >= low[:, None]) & (points <= high[:, None])).all(axis=0))


def _by_halves(targets: Floats, axis: int, summed: Callable[[Floats], Floats]) -> Floats:
    """Split the targets at the median of one coordinate, and sum for each half."""
    along = targets[axis]
    sample = np.sort(along[:: 1 + len(along) // 500])
    middle = sample[len(sample) // 2]
    lower = along < middle if middle > along.min() else along <= middle
    sums = np.empty(len(along))
    for half in (lower, ~lower):
        sums[half] = summed(targets.compress(half, axis=1))
    return sums


def _squared_distances(rows: Floats, targets: Floats) -> Floats:
    squares = np.square(targets[0, :, None] - rows[0])
    for target, row in zip(targets[1:], rows[1:], strict=True):
        difference = target[:, None] - row
        squares += np.square(difference, out=difference)
    return np.asarray(squares)


class _Boxes(NamedTuple):
    """Sums over boxes of targets, each directly or, if ``binned``, on a grid where that pays."""

    widths: Floats
    kernel: Kernel
    binned: bool

    def sums(self, rows: Floats, weights: Floats, targets: Floats) -> Floats:
        pairs = rows.shape[1] * targets.shape[1]
        if pairs <= _SMALL_PAIRS:
            return self._directly(rows, weights, targets)
        reach = min(self.kernel.support * EDGE, GAUSSIAN_REACH) * self.widths
        first, last = _box(rows)
        low, high = (first, last) if targets is rows else _box(targets)
        if (low == high).all():
            return self._directly(rows, weights, targets[:, :1]).repeat(targets.shape[1])
        if (first < low - 2 * reach).any() or (last > high + 2 * reach).any():
            near = _within(rows, low - reach, high + reach)
            return self.sums(rows.compress(near, axis=1), weights[near], targets)
        if self.binned:
            spacing = _SPACING[len(rows)] * self.widths
            grid = Grid(np.minimum(low, first), np.maximum(high, last), spacing, degree=3)
            # A node costs about ten pairs. On a line, halving is cheap and soon leaves out gaps.
            most = _MOST_NODES if len(rows) > 1 else 20_000 + len(weights) / 2
            if grid.size <= min(pairs / 10, most):
                return _on_grid(rows, weights, targets, grid)
        if targets.shape[1] <= 16 or (high - low <= reach / 4).all():
            return self._directly(rows, weights, targets)
        axis = int(((high - low) / reach).argmax())
        return _by_halves(targets, axis, lambda half: self.sums(rows, weights, half))

    def _directly(self, rows: Floats, weights: Floats, targets: Floats) -> Floats:
        sums = np.zeros(targets.shape[1])
        if len(weights) == 0:
            return sums
        rows, targets = _in_bandwidths(rows, targets, self.widths)
        weights = np.ascontiguousarray(weights)
        for block in row_blocks(len(sums), len(weights), _BLOCK_PAIRS):
            sums[block] = self._heights(_squared_distances(rows, targets[:, block])) @ weights
        return sums

    def _heights(self, squares: Floats) -> Floats:
        """Return D / D(0) at some squared distances, which it overwrites."""
        if math.isinf(self.kernel.support):
            return _gaussian(squares)
        distances = np.sqrt(squares, out=squares)
        distances[(distances > 1) & (distances <= EDGE)] = 1.0
        return np.asarray(self.kernel.profile(distances) / self.kernel.profile(np.zeros(1)))


def _gaussian(squares: Floats) -> Floats:
    """Overwrite squared distances with exp(-squares / 2), or with zero below exp(-600)."""
    squares *= -0.5
    if squares.min() >= -600:
        return np.exp(squares, out=squares)
    # Subnormal numbers are slow.
    return np.asarray(np.exp(np.maximum(squares, -600.0)) * (squares >= -600))


def _on_grid(rows: Floats, weights: Floats, targets: Floats, grid: Grid) -> Floats:
    """Convolve with the Gaussian less the cumulants that binning and reading add.

    Each of the two adds a variance of spacing^2 / 3 and a fourth cumulant of -spacing^4 / 30.
    """
    spacing = _SPACING[len(rows)]
    variance, half = 1 - 2 * spacing**2 / 3, round(GAUSSIAN_REACH / spacing)
    squares = (spacing * np.arange(-half, half + 1)) ** 2 / variance
    hermite = squares**2 - 6 * squares + 3
    taps = np.exp(-squares / 2) / math.sqrt(variance)
    taps *= 1 + spacing**4 / 360 * hermite / variance**2
    values = grid.bin(rows, weights)
    for axis in range(len(rows)):
        values = convolve(values, taps, axis)
    return grid.read(values, targets)


def _log_tails(rows: Floats, weights: Floats, targets: Floats) -> Floats:
    """Sum the Gaussian in logs, over only the rows that can matter to some target in the box."""
    if rows.shape[1] * targets.shape[1] > _SMALL_PAIRS:
        low, high = _box(targets)
        radius = math.dist(low, high) / 2
        near, farthest = _rivals(rows, weights, low, high)
        if not near.all():
            rows, weights = rows.compress(near, axis=1), weights[near]
        if min(len(weights), targets.shape[1]) > 250:
            # Merging rows this close moves a log by 1e-4. It pays for ties and at a sharp edge.
            rows, weights = _merged(rows, weights, 0.03 / (farthest + radius))
        if radius > 0 and targets.shape[1] > 4 and len(weights) * targets.shape[1] > _SMALL_PAIRS:
            axis = int((high - low).argmax())
            return _by_halves(targets, axis, lambda half: _log_tails(rows, weights, half))
    logs = np.empty(targets.shape[1])
    for block in row_blocks(len(logs), len(weights), _BLOCK_PAIRS):
        squares = _squared_distances(rows, targets[:, block])
        least = squares.min(axis=1)
        squares -= least[:, None]
        logs[block] = np.log(_gaussian(squares) @ weights) - least / 2
    return logs


def _rivals(rows: Floats, weights: Floats, low: Floats, high: Floats) -> tuple[Bools, float]:
    """Mark the rows that can matter somewhere in a box; also give their reach from its centre.

    With x* the row nearest to the centre, |q - x|^2 - |q - x*|^2 is linear in q, and so is least at
    a corner. All the rows left out add less than 1e-5 of what x* alone does.
    """
    squares = _squared_distances(rows, (low + high)[:, None] / 2)[0]
    nearest = squares.argmin()
    allowance = 2 * (math.log(weights.sum()) - math.log(weights[nearest]) - math.log(1e-5))
    offsets = rows - rows[:, [nearest]]
    gains = (high - low) @ np.abs(offsets, out=offsets)
    near = squares <= (gains + squares[nearest] + allowance) * EDGE
    return near, math.sqrt((squares * near).max())


def _merged(rows: Floats, weights: Floats, spacing: float) -> tuple[Floats, Floats]:
    """Replace the rows in each cell of a grid by their centre of mass."""
    grid = Grid(*_box(rows), spacing)
    if grid.size > 1e15:
        return rows, weights
    cells = ((rows - grid.low[:, None]) / spacing).astype(np.int64)
    cell = np.unique(np.ravel_multi_index(tuple(cells), grid.shape), return_inverse=True)[1]
    totals = np.asarray(np.bincount(cell, weights), dtype=float)
    return np.array([np.bincount(cell, weights * values) / totals for values in rows]), totals
