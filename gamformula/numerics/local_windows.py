"""Find the rows in each target's kernel window, and their weights.

Points are stored one predictor to a row, d x n. The ``values`` of the rows, channels x n, are
whatever the fit needs of them; the first channel is the prior weight.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamformula.numerics.arrays import Bools, Floats, Ints, row_blocks
from gamformula.numerics.kernels import Kernel
from gamformula.numerics.local_tree import NODES, CondensedRows
from gamformula.numerics.loess import arrange, neighbour_distance
from gamformula.numerics.ties import TIE_SHARE

NORMS = {"euclidean": 2.0, "manhattan": 1.0, "maximum": math.inf}
# A Gaussian window ends where the weight is exp(-REACH^2 / 2) = 1e-14 of its nearest row's.
REACH = 8.0
# Condensing the rows of a window pays above this many.
CONDENSE_ABOVE = 300
_BLOCK_ENTRIES = 30_000


@dataclass(frozen=True)
class Width:
    """A kernel, with a fixed ``bandwidth`` or else the number of ``neighbors`` that set it."""

    kernel: Kernel
    bandwidth: float = 0.0
    neighbors: int = 0

    def empty(self, radii: Floats, nearest: Floats) -> Bools:
        """Mark the windows in which no row would get weight."""
        if self.kernel.support == math.inf:
            return radii <= 1e-9 * nearest
        edge = self._edge(radii)
        return nearest > edge if self.kernel.name == "uniform" else nearest >= edge

    def reach(self, radii: Floats, nearest: Floats) -> Floats:
        """Return the distance beyond which rows have no weight."""
        edge = self._edge(radii)
        if self.kernel.support == math.inf:
            edge = np.hypot(nearest, REACH * radii)
        return np.where(self.empty(radii, nearest), nearest * (1 + TIE_SHARE), edge)

    def _edge(self, radii: Floats) -> Floats:
        """Rows at the distance h, however that is rounded, count in the uniform kernel only."""
        return radii * (1 + TIE_SHARE if self.kernel.name == "uniform" else 1 - TIE_SHARE)

    def weights(self, distances: Floats, radii: Floats, nearest: Floats) -> Floats:
        """Return D(distance / h) / D(0), targets x rows. An empty window takes its nearest rows."""
        empty = self.empty(radii, nearest)
        radii_or_any = np.where(empty | (radii == 0), 1.0, radii)[:, None]
        if self.kernel.support == math.inf:
            # Relative to the nearest row's weight, which would underflow far from the data.
            inside = np.minimum(distances, self.reach(radii, nearest)[:, None]) / radii_or_any
            first = (nearest * ~empty)[:, None] / radii_or_any
            u = np.sqrt(np.maximum((inside - first) * (inside + first), 0.0))
        else:
            u = distances / self._edge(radii_or_any)
        weights = self.kernel.profile(u)
        weights *= 1 / self.kernel.profile(np.zeros(1))
        weights[empty] = 1.0
        weights *= distances <= self.reach(radii, nearest)[:, None]
        return weights


@dataclass(frozen=True)
class Neighbours:
    """The windows of some targets, padded to one length with rows of no weight.

    Attributes
    ----------
    targets
        Which of the targets these are.
    offsets, values
        Predictors x targets x rows, and channels x targets x rows.
    kernel
        The kernel weights, targets x rows.
    empty
        Marks the windows that were empty, and hold the nearest rows instead.
    condensed
        Whether the rows are the nodes of condensed cells.
    rows
        The positions of scattered rows; one past the last for padding.
    """

    targets: Ints
    offsets: Floats
    values: Floats
    kernel: Floats
    empty: Bools
    condensed: bool = False
    rows: Ints | None = None


def _similar(lengths: Ints) -> Iterator[tuple[Ints, int]]:
    """Group windows into blocks that need little padding; yield each with its greatest length."""
    order, start = np.argsort(-lengths, kind="stable"), 0
    while start < len(order):
        longest = int(lengths[order[start]])
        stop = start + max(1, _BLOCK_ENTRIES // longest)
        yield order[start:stop], longest
        start = stop


def _padded(lists: Ints, lengths: Ints, filler: int) -> Iterator[tuple[Ints, Ints]]:
    """Turn lists that lie end to end into blocks; yield which lists each holds, and the block."""
    starts = np.cumsum(lengths) - lengths
    for block, longest in _similar(lengths):
        steps = np.arange(longest)
        found = lists.take(starts[block, None] + steps, mode="clip")
        yield block, np.where(steps < lengths[block, None], found, filler)


class SortedRows:
    """The rows of one predictor, in order.

    With ``additive`` values, which may be summed over rows, ties are merged and long windows can
    be condensed. ``positions`` finds each of the caller's rows among ``x``.
    """

    def __init__(self, x: Floats, values: Floats, additive: bool) -> None:
        points, self.positions = arrange(x[None], additive)
        self.x: Floats = points[0]
        self.additive = additive
        self.values = np.empty((len(values), len(self.x)))
        for totals, each in zip(self.values, values, strict=True):
            totals[:] = np.bincount(self.positions, each)

    @cached_property
    def _every_row(self) -> Floats:
        tied = len(self.x) < len(self.positions)
        return self.x.repeat(np.bincount(self.positions)) if tied else self.x

    @cached_property
    def _condensed(self) -> CondensedRows:
        return CondensedRows(self.x, self.values)

    @cached_property
    def _running_totals(self) -> Floats:
        return np.pad(self.values.cumsum(axis=1), ((0, 0), (1, 0)))

    def radii(self, targets: Floats, width: Width) -> Floats:
        """Return the bandwidth at each target."""
        if width.neighbors:
            return neighbour_distance(self._every_row, targets, width.neighbors)
        return np.full(len(targets), width.bandwidth)

    def windows(
        self, targets: Floats, radii: Floats, width: Width, cell: float, totals: bool
    ) -> Iterator[Neighbours]:
        """Yield the windows of all targets.

        Long ones are condensed, in cells of up to ``cell`` bandwidths, unless that is zero. With
        ``totals``, which suits a flat kernel and a constant, each of those becomes one row.
        """
        after = self.x.searchsorted(targets)
        nearest = np.abs(self.x.take([after - 1, after], mode="clip") - targets).min(axis=0)
        reach, empty = width.reach(radii, nearest), width.empty(radii, nearest)
        first = self.x.searchsorted(targets - reach)
        lengths = self.x.searchsorted(targets + reach, "right") - first
        long = (lengths > CONDENSE_ABOVE) & ~empty & (self.additive and cell > 0)

        def neighbours(
            which: Ints, x: Floats, values: Floats, condensed: bool = False
        ) -> Neighbours:
            offsets = x - targets[which, None]
            kernel = width.weights(np.abs(offsets), radii[which], nearest[which])
            return Neighbours(which, offsets[None], values, kernel, empty[which], condensed)

        short = np.flatnonzero(~long)
        # One more row on each side, in case target +- reach was rounded inwards.
        for block, longest in _similar(lengths[short] + 2):
            which = short[block]
            count = min(longest, len(self.x))
            rows = np.clip(first[which] - 1, 0, len(self.x) - count)[:, None] + np.arange(count)
            yield neighbours(which, self.x.take(rows), self.values.take(rows, axis=1))
        for part in row_blocks(len(rest := np.flatnonzero(long)), 1 if totals else 100):
            which = rest[part]
            if totals:
                ends = self._running_totals[:, [first[which], first[which] + lengths[which]]]
                yield neighbours(which, targets[which, None], (ends[:, 1] - ends[:, 0])[..., None])
                continue
            tree = self._condensed
            # Far from the data the Gaussian falls faster, so the cells must be narrower.
            widest = cell * radii[which] / np.maximum(1.0, 2 * nearest[which] / radii[which])
            cover = tree.cover(targets[which], reach[which], widest, width.kernel)
            for block, cells in _padded(*cover, tree.nothing):
                shape = (len(block), cells.shape[1] * NODES)
                x, values = tree.x.take(cells, axis=0), tree.values.take(cells, axis=1)
                yield neighbours(which[block], x.reshape(shape), values.reshape(-1, *shape), True)


@dataclass(frozen=True, eq=False)
class Distance:
    """The distance |root (x - v)|, in the p-norm of the given ``order``."""

    root: Floats
    order: float

    def between(self, points: Floats, targets: Floats) -> Floats:
        """Return targets x points."""
        origin = points[:, :1]  # which keeps the digits of timestamps
        points, targets = self.root @ (points - origin), self.root @ (targets - origin)
        total = np.zeros((targets.shape[1], points.shape[1]))
        for x, v in zip(points, targets, strict=True):
            part = x - v[:, None]
            if self.order == 2:
                total += np.square(part, out=part)
            else:
                (np.add if self.order == 1 else np.maximum)(total, np.abs(part), out=total)
        return np.sqrt(total, out=total) if self.order == 2 else total


class ScatteredRows:
    """The rows of any number of predictors, each of which is compared with every target."""

    def __init__(self, points: Floats, values: Floats, distance: Distance) -> None:
        arranged, positions = arrange(points, merge=False)
        self.points, self.distance = arranged.take(positions, axis=1), distance
        self._points = np.pad(self.points, ((0, 0), (0, 1)), "edge")
        self._values = np.pad(values, ((0, 0), (0, 1)))

    def windows(self, targets: Floats, width: Width) -> Iterator[Neighbours]:
        """Yield the windows of all targets."""
        count = self.points.shape[1]
        for part in row_blocks(targets.shape[1], count):
            distances = self.distance.between(self.points, targets[:, part])
            nearest, radii = distances.min(axis=1), np.full(len(distances), width.bandwidth)
            if width.neighbors:
                radii = np.partition(distances, width.neighbors - 1)[:, width.neighbors - 1]
            inside = distances <= width.reach(radii, nearest)[:, None]
            lists = np.broadcast_to(np.arange(count), inside.shape)[inside]
            for block, rows in _padded(lists, np.count_nonzero(inside, axis=1), count):
                which = part.start + block
                found = distances.take(rows + count * block[:, None], mode="clip")
                yield Neighbours(
                    which,
                    self._points.take(rows, axis=1) - targets[:, which, None],
                    self._values.take(rows, axis=1),
                    width.weights(found, radii[block], nearest[block]) * (rows < count),
                    width.empty(radii[block], nearest[block]),
                    rows=rows,
                )
