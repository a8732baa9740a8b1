"""Sums of kernels, S(q) = sum_i w_i D(|(q - x_i) / h|) / D(0), for any spread of the data.

Rows x and targets q have shape (dimensions, count), and h holds the ``widths``. The targets are
split until each box of them is cheap to sum directly or, for the Gaussian, on a grid. So a grid is
as fine on skewed data as on any other, and empty space costs nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from gamformula.numerics.arrays import Bools, Floats, Ints, row_blocks
from gamformula.numerics.binning import Grid
from gamformula.numerics.density.pairs import (
    BLOCK_PAIRS,
    direct_sums,
    exponentials,
    in_bandwidths,
    squared_distances,
)
from gamformula.numerics.density.quick.grids import GAUSSIAN_REACH, SCHEMES, cheapest_plan
from gamformula.numerics.density.quick.windows import EDGE, polynomial_sums
from gamformula.numerics.kernels import Kernel

EXACT_PAIRS = 4_000_000
_SMALL_PAIRS, _SMALL_TAILS = 60_000, 25_000
_MOST_NODES = 6_000_000


def kernel_sums(
    rows: Floats,
    weights: Floats,
    targets: Floats,
    widths: Floats,
    kernel: Kernel,
    tails: bool = False,
) -> Floats:
    """Return S at each target, to within 1e-4 of its largest value, and exactly for small jobs.

    With ``tails``, any sum that is not faint is also within 1% of itself.
    """
    dimensions, pairs = len(rows), rows.shape[1] * targets.shape[1]
    if math.isinf(kernel.support):
        # In one dimension the grid is itself exact to 1e-8.
        binned = dimensions == 1 or (dimensions in SCHEMES and pairs > EXACT_PAIRS)
        return _Boxes(widths, kernel, binned, tails).sums(rows, weights, targets)
    boxes = _Boxes(widths, kernel, binned=False)
    if dimensions > 1 or pairs <= _SMALL_PAIRS:
        return boxes.sums(rows, weights, targets)
    x, at = in_bandwidths(rows, targets, widths)
    sums = polynomial_sums(x, weights, at, kernel)
    faint = _faint(sums, weights)
    sums[faint] = boxes.sums(rows, weights, targets.take(faint, axis=1))
    return sums


def log_kernel_sums(
    rows: Floats, weights: Floats, targets: Floats, widths: Floats, kernel: Kernel
) -> Floats:
    """Return log S at each target. For the Gaussian it stays accurate however far the target is."""
    sums = kernel_sums(rows, weights, targets, widths, kernel, tails=True)
    with np.errstate(divide="ignore"):
        logs = np.log(sums)
    if math.isinf(kernel.support) and len(faint := _faint(sums, weights)):
        rows, targets = in_bandwidths(rows, targets.take(faint, axis=1), widths)
        logs[faint] = _log_tails(rows, np.ascontiguousarray(weights), targets)
    return logs


def _faint(sums: Floats, weights: Floats) -> Ints:
    """Find the sums so far below one row's weight that their leading digits may be wrong."""
    return np.flatnonzero(sums < 0.01 * weights.sum() / len(weights))


def _box(points: Floats) -> tuple[Floats, Floats]:
    return points.min(axis=1), points.max(axis=1)


def _within(points: Floats, low: Floats, high: Floats) -> Ints:
    return np.flatnonzero(((points >= low[:, None]) & (points <= high[:, None])).all(axis=0))


def _sides(points: Floats, axis: int, low: float, high: float) -> tuple[Ints, Ints]:
    """Find the points on each side of the cut that makes their mean extent on an axis least.

    That is the median of even values, the gap between two clusters, or the start of a long tail.
    """
    along = points[axis]
    sample = np.sort(along[:: 1 + len(along) // 500])
    below = np.arange(1, len(sample))
    extents = below * (sample[:-1] - low) + below[::-1] * (high - sample[1:])
    # A margin bounds the depth of the cuts. Many axes have too many tails to cut them off in turn.
    margin = (len(sample) - 2) // (32 if len(points) <= 3 else 2)
    cut = sample[margin + extents[margin : len(extents) - margin].argmin()]
    lower = along <= cut if cut < high else along < high
    return lower.nonzero()[0], (~lower).nonzero()[0]


class _Boxes(NamedTuple):
    """Sums over boxes of targets, each directly or, if ``binned``, on a grid where that pays."""

    widths: Floats
    kernel: Kernel
    binned: bool
    tails: bool = True

    def sums(self, rows: Floats, weights: Floats, targets: Floats) -> Floats:
        if len(weights) * targets.shape[1] <= _SMALL_PAIRS:
            return self._directly(rows, weights, targets)
        reach = min(self.kernel.support * EDGE, GAUSSIAN_REACH) * self.widths
        low, high = first, last = _box(targets)
        if targets is not rows:
            first, last = _box(rows)
            if (np.maximum(low - first, last - high) > 2 * reach).any():
                near = _within(rows, low - reach, high + reach)
                rows, weights = rows.take(near, axis=1), weights[near]
                first, last = np.maximum(first, low - reach), np.minimum(last, high + reach)
            first, last = np.minimum(first, low), np.maximum(last, high)
        count, extents = targets.shape[1], (high - low) / reach
        axis, pairs = int(extents.argmax()), len(weights) * count
        if extents[axis] == 0:
            return self._directly(rows, weights, targets[:, :1]).repeat(count)
        if pairs <= _SMALL_PAIRS:
            return self._directly(rows, weights, targets)
        if self.binned:
            plan = cheapest_plan(first, last, self.widths, len(weights) + count)
            # A wide grid whose nodes cost far more than its points is mostly empty.
            sparse = extents[axis] > 8 and plan.node_cost > 2 * plan.point_cost + 300_000
            if plan.cost < pairs and plan.grid.size <= _MOST_NODES and not sparse:
                return plan.sums(rows, weights, targets, self.tails)
        elif _mostly_in_reach(rows, targets, reach):
            return self._directly(rows, weights, targets)
        if count <= 16 or extents[axis] <= 1 / 4:
            return self._directly(rows, weights, targets)
        sums = np.empty(count)
        for side in _sides(targets, axis, low[axis], high[axis]):
            sums[side] = self.sums(rows, weights, targets.take(side, axis=1))
        return sums

    def _directly(self, rows: Floats, weights: Floats, targets: Floats) -> Floats:
        return direct_sums(rows, weights, targets, self.widths, self.kernel)


def _mostly_in_reach(rows: Floats, targets: Floats, reach: Floats) -> bool:
    """Tell from a sample whether cuts would leave out too few pairs to pay."""
    share = 0.35 if targets is rows else 0.7  # uncut, each pair of rows serves twice
    rows, targets = (each[:, :: 1 + each.shape[1] // 16] for each in (rows, targets))
    near = (np.abs(rows[:, None] - targets[..., None]) < 1.25 * reach[:, None, None]).all(axis=0)
    return bool(np.count_nonzero(near) > share * near.size)


def _log_tails(rows: Floats, weights: Floats, targets: Floats) -> Floats:
    """Sum the Gaussian in logs, over only the rows that can matter to some target in the box."""
    logs = np.empty(targets.shape[1])
    if rows.shape[1] * targets.shape[1] > _SMALL_TAILS:
        low, high = _box(targets)
        radius = math.dist(low, high) / 2
        near, farthest = _rivals(rows, weights, low, high)
        if not near.all():
            rows, weights = rows.compress(near, axis=1), weights[near]
        if min(len(weights), targets.shape[1]) > 250:
            # Merging rows this close moves a log by 1e-4. It pays for ties and at a sharp edge.
            rows, weights = _merged(rows, weights, 0.03 / (farthest + radius))
        if radius > 0 and targets.shape[1] > 4 and len(weights) * targets.shape[1] > _SMALL_TAILS:
            axis = int((high - low).argmax())
            for side in _sides(targets, axis, low[axis], high[axis]):
                logs[side] = _log_tails(rows, weights, targets.take(side, axis=1))
            return logs
    for block in row_blocks(len(logs), len(weights), BLOCK_PAIRS):
        if len(weights) < 200:  # numpy is slow along a short last axis
            squares = squared_distances(targets[:, block], rows).T
        else:
            squares = squared_distances(rows, targets[:, block])
        least = squares.min(axis=1)
        squares -= least[:, None]
        squares *= -0.5
        logs[block] = np.log(exponentials(squares) @ weights) - least / 2
    return logs


def _rivals(rows: Floats, weights: Floats, low: Floats, high: Floats) -> tuple[Bools, float]:
    """Mark the rows that can matter somewhere in a box; also give their reach from its centre.

    With x* the row nearest to the centre, |q - x|^2 - |q - x*|^2 is linear in q, and so is least at
    a corner. All the rows left out add less than 1e-5 of what x* alone does.
    """
    squares = squared_distances(rows, (low + high)[:, None] / 2)[0]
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
