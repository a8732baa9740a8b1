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
from gamformula.numerics.local.tree import NODES, CondensedRows
from gamformula.numerics.ties import TIE_SHARE, arrange

# A Gaussian window ends where the weight is exp(-REACH^2 / 2) = 1e-14 of its nearest row's.
REACH = 8.0
# Condensing pays when the rows of a window, times the bandwidths in a cell, are more than this;
# and when all the windows do not fit in one block.
CONDENSE_ABOVE = 100
# Windows of more rows than this share them with their neighbours.
_SHARE_ABOVE = 100
# Pairs of a target and a row are worked on about this many at a time.
IN_CACHE = 60_000


def neighbour_distance(x: Floats, targets: Floats, count: int) -> Floats:
    """Return the distance from each target to its count-th nearest among the sorted ``x``."""
    starts = (x[:-count] + x[count:]).searchsorted(2 * targets)
    return np.maximum(targets - x[starts], x[starts + count - 1] - targets)


@dataclass(frozen=True)
class Width:
    """A kernel, with a fixed ``bandwidth`` or else the number of ``neighbors`` that set it."""

    kernel: Kernel
    bandwidth: float = 0.0
    neighbors: int = 0
    gaussian_reach: float = REACH

    def empty(self, radii: Floats, nearest: Floats) -> Bools:
        """Mark the windows in which no row would get weight."""
        if self.kernel.support == math.inf:
            return radii <= 1e-9 * nearest
        edge = self.edge(radii)
        return nearest > edge if self.kernel.name == "uniform" else nearest >= edge

    def reach(self, radii: Floats, nearest: Floats) -> Floats:
        """Return the distance beyond which rows have no weight."""
        edge = self.edge(radii)
        if self.kernel.support == math.inf:
            edge = np.hypot(nearest, self.gaussian_reach * radii)
        return np.where(self.empty(radii, nearest), nearest * (1 + TIE_SHARE), edge)

    def edge(self, radii: Floats) -> Floats:
        """Rows at the distance h, however that is rounded, count in the uniform kernel only."""
        return radii * (1 + TIE_SHARE if self.kernel.name == "uniform" else 1 - TIE_SHARE)

    def weights(self, distances: Floats, radii: Floats, nearest: Floats) -> Floats:
        """Return D(distance / h) / D(0), targets x rows. An empty window takes its nearest rows."""
        flat = self.empty(radii, nearest) | (radii == 0)
        h = np.where(flat, 1.0, radii)[:, None]
        if self.kernel.support == math.inf:
            # Relative to the nearest row's weight, which would underflow far from the data.
            reach, first = self.reach(radii, nearest)[:, None], (nearest * ~flat)[:, None] / h
            u = np.minimum(distances, reach)
            u /= h
            weights = first - u
            u += first
            weights *= u
            weights *= 0.5
            np.exp(weights.clip(-np.inf, 0.0, out=weights), out=weights)
            weights *= distances <= reach
        else:
            weights = self.kernel.profile(distances / self.edge(h))
            weights *= 1 / self.kernel.profile(np.zeros(1))
        if flat.any():
            weights[flat] = distances[flat] <= self.reach(radii, nearest)[flat, None]
        return np.asarray(weights)


@dataclass(frozen=True)
class Neighbours:
    """The windows of some targets, padded to one length with rows of no weight.

    Attributes
    ----------
    targets, at
        Which of the targets these are, and where: predictors x targets.
    points, values
        Predictors x targets x rows, and channels x targets x rows. If the windows are ``shared``,
        one set of rows stands for all targets.
    kernel
        The kernel weights, targets x rows.
    empty
        Marks the windows that were empty, and hold the nearest rows instead.
    condensed
        If the rows come in cells, targets x cells: which hold nodes in place of rows.
    rows
        The positions of scattered rows.
    """

    targets: Ints
    at: Floats
    points: Floats
    values: Floats
    kernel: Floats
    empty: Bools
    condensed: Bools | None = None
    rows: Ints | None = None

    @property
    def shared(self) -> bool:
        """Whether several windows have one set of rows."""
        return len(self.points[0]) < len(self.targets)

    def apart(self, chosen: Ints) -> Iterator["Neighbours"]:
        """Yield some of the shared windows, each with its own rows."""
        inside = self.kernel[chosen] > 0
        lengths = np.count_nonzero(inside, axis=1)
        for block, places in _padded(np.nonzero(inside)[1], lengths, -1):
            which = chosen[block]
            yield Neighbours(
                self.targets[which],
                self.at[:, which],
                self.points[:, 0].take(places, axis=1),
                self.values[:, 0].take(places, axis=1),
                self.kernel[which[:, None], places] * (places >= 0),
                self.empty[which],
                rows=None if self.rows is None else self.rows[0].take(places),
            )


def _similar(lengths: Ints, width: int = 1) -> Iterator[tuple[Ints, int]]:
    """Group windows into blocks that need little padding; yield each with its greatest length."""
    order, start = np.argsort(-lengths, kind="stable"), 0
    while start < len(order):
        longest = int(lengths[order[start]])
        stop = start + max(1, IN_CACHE // (2 * width * longest))
        yield order[start:stop], longest
        start = stop


def _padded(lists: Ints, lengths: Ints, filler: int, width: int = 1) -> Iterator[tuple[Ints, Ints]]:
    """Turn lists that lie end to end into blocks; yield which lists each holds, and the block.

    Each item stands for ``width`` rows.
    """
    starts = np.cumsum(lengths) - lengths
    for block, longest in _similar(lengths, width):
        steps = np.arange(longest)
        found = lists.take(starts[block, None] + steps, mode="clip")
        yield block, np.where(steps < lengths[block, None], found, filler)


def _runs(windows: Ints, first: Ints, lengths: Ints) -> Iterator[Ints]:
    """Yield runs of windows that start so close together that they can share their rows."""
    windows = windows[np.argsort(first[windows], kind="stable")]
    starts, start = first[windows], 0
    while start < len(windows):
        length = int(lengths[windows[start]])
        close = int(starts.searchsorted(starts[start] + length // 2))
        stop = min(close, start + max(1, IN_CACHE // length))
        if (stop - start) * length > IN_CACHE // 12:
            yield windows[start:stop]
        start = stop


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

    def radii(self, targets: Floats, width: Width) -> Floats:
        """Return the bandwidth at each target."""
        if width.neighbors:
            return neighbour_distance(self._every_row, targets, width.neighbors)
        return np.full(len(targets), width.bandwidth)

    def windows(
        self, targets: Floats, radii: Floats, width: Width, cell: float
    ) -> Iterator[Neighbours]:
        """Yield the windows of all targets.

        Long ones are condensed, in cells of up to ``cell`` bandwidths, unless that is zero.
        """
        after = self.x.searchsorted(targets)
        nearest = np.abs(self.x.take([after - 1, after], mode="clip") - targets).min(axis=0)
        reach, empty = width.reach(radii, nearest), width.empty(radii, nearest)
        first = self.x.searchsorted(targets - reach)
        lengths = self.x.searchsorted(targets + reach, "right") - first
        condenses = self.additive and lengths.sum() > IN_CACHE
        long = (lengths * cell > CONDENSE_ABOVE) & ~empty & condenses

        def neighbours(
            which: Ints, x: Floats, values: Floats, condensed: Bools | None = None
        ) -> Neighbours:
            at = targets[None, which]
            kernel = width.weights(np.abs(x - at.T), radii[which], nearest[which])
            return Neighbours(which, at, x[None], values, kernel, empty[which], condensed)

        short = ~long
        for which in _runs(np.flatnonzero(short & (lengths > _SHARE_ABOVE)), first, lengths):
            span = slice(max(first[which].min() - 1, 0), (first[which] + lengths[which]).max() + 1)
            short[which] = False
            yield neighbours(which, self.x[None, span], self.values[:, None, span])
        # One more row on each side, in case target +- reach was rounded inwards.
        for block, longest in _similar(lengths[alone := np.flatnonzero(short)] + 2):
            which = alone[block]
            count = min(longest, len(self.x))
            rows = np.clip(first[which] - 1, 0, len(self.x) - count)[:, None] + np.arange(count)
            yield neighbours(which, self.x.take(rows), self.values.take(rows, axis=1))
        for part in row_blocks(len(rest := np.flatnonzero(long)), 100):
            which = rest[part]
            tree = self._condensed
            # Far from the data the Gaussian falls faster, so the cells must be narrower.
            widest = cell * radii[which] / np.maximum(1.0, 2 * nearest[which] / radii[which])
            cover = tree.cover(targets[which], reach[which], widest, width.kernel)
            for block, cells in _padded(*cover, tree.nothing, NODES):
                shape = (len(block), cells.shape[1] * NODES)
                x, values = tree.x.take(cells, axis=0), tree.values.take(cells, axis=1)
                x, values = x.reshape(shape), values.reshape(-1, *shape)
                yield neighbours(which[block], x, values, cells >= tree.first_condensed)
