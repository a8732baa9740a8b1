"""Find the kernel windows among rows of any number of predictors, in any norm.

The targets are halved again and again. Each half keeps only the rows that can matter to it: no
distance, and so no k-th distance, changes by more than the target moves.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gamformula.numerics.arrays import Floats, Ints, row_blocks
from gamformula.numerics.local.windows import IN_CACHE, Neighbours, Width
from gamformula.numerics.ties import arrange

_Norm = Literal["euclidean", "cityblock", "chebyshev"]
NORMS: dict[str, _Norm] = {
    "euclidean": "euclidean",
    "manhattan": "cityblock",
    "maximum": "chebyshev",
}
# Bounds on distances are widened by this factor, which covers rounding and ties.
_MARGIN = 1 + 1e-6


@dataclass(frozen=True, eq=False)
class Distance:
    """The distance |root (x - v)|, in the ``norm`` that scipy knows by this name."""

    root: Floats
    norm: _Norm

    @property
    def scales(self) -> Floats:
        """The Euclidean length of a step of 1 along each predictor."""
        return np.asarray(np.linalg.norm(self.root, axis=0))

    @property
    def extents(self) -> Floats:
        """How far a Euclidean ball of radius 1 reaches along each predictor; vast if unbounded."""
        scales = self.scales.clip(1e-200)
        _, lengths, axes = np.linalg.svd(self.root / scales)
        return np.asarray(np.linalg.norm(axes.T / lengths.clip(1e-12), axis=1) / scales)

    def place(self, points: Floats, origin: Floats) -> Floats:
        """Map d x n to n x d, where distance is the norm. The origin keeps timestamps' digits."""
        return np.ascontiguousarray((self.root @ (points - origin)).T)

    def between(self, targets: Floats, points: Floats) -> Floats:
        """Return targets x points, both as ``place`` gives them."""
        from scipy.spatial.distance import cdist

        return np.asarray(cdist(targets, points, self.norm))

    def kth(self, targets: Floats, points: Floats, rank: int) -> Floats:
        """Return each target's distance to the point that has ``rank`` nearer ones."""
        from scipy.spatial.distance import cdist

        found, squared = np.empty(len(targets)), self.norm == "euclidean"
        for part in row_blocks(len(targets), len(points), IN_CACHE):
            keys = cdist(targets[part], points, "sqeuclidean" if squared else self.norm)
            keys.view(np.int64).partition(rank)  # the same order, and quicker
            found[part] = keys[:, rank]
        return np.sqrt(found) if squared else found


class ScatteredRows:
    """The rows, with near ties made exact."""

    def __init__(self, points: Floats, values: Floats, distance: Distance) -> None:
        arranged, positions = arrange(points, merge=False)
        self.points, self.values = arranged.take(positions, axis=1), values
        self.distance, self._origin = distance, np.median(points, axis=1, keepdims=True)
        self.places = self.place(self.points)

    def place(self, targets: Floats) -> Floats:
        """Do as ``Distance.place``, with the origin that the rows' own ``places`` have."""
        return self.distance.place(targets, self._origin)

    def _around(self, targets: Floats, points: Floats) -> tuple[Floats, float]:
        """Return each point's distance from the middle of the targets, and the farthest one's."""
        middle = targets.mean(axis=0, keepdims=True)
        between = self.distance.between
        return between(middle, points)[0], float(between(middle, targets).max())

    def radii(self, targets: Floats, width: Width) -> Floats:
        """Return the bandwidth at each target."""
        radii = np.full(targets.shape[1], width.bandwidth)
        if not (width.neighbors and len(radii)):
            return radii
        places = self.place(targets)
        pending = [(np.arange(len(places)), self.places, width.neighbors - 1)]
        while pending:
            which, points, rank = pending.pop()
            group = places.take(which, axis=0)
            distances, spread = self._around(group, points)
            typical = np.partition(distances, rank)[rank]
            # Only a ring of rows can be the k-th; those inside it need only be counted.
            nearer = distances < typical / _MARGIN - 2 * spread * _MARGIN
            ring = ~nearer & (distances <= (typical + 2 * spread) * _MARGIN)
            points, rank = points.compress(ring, axis=0), rank - int(np.count_nonzero(nearer))
            if len(which) > 32 and len(which) * len(points) > 4 * IN_CACHE:
                pending += [(which[half], points, rank) for half in _halves(group)]
            else:
                radii[which] = self.distance.kth(group, points, rank)
        return radii

    def typical_length(self, targets: Floats, radii: Floats, width: Width) -> float:
        """Return about how many rows a window holds, judging by some targets and some rows."""
        some, rows = slice(None, None, len(radii) // 16 + 1), self.places
        places = self.place(targets[:, some])
        distances = self.distance.between(places, rows[:: len(rows) // 1_000 + 1])
        reach = width.reach(radii[some], distances.min(axis=1))
        return float(len(rows) * (distances <= reach[:, None]).mean())

    def _groups(
        self, places: Floats, radii: Floats, width: Width, size: int
    ) -> Iterator[tuple[Ints, Ints]]:
        """Yield groups of nearby targets, each with rows that include all its windows."""
        pending = [(np.arange(len(places)), np.arange(len(self.places)))][: len(places)]
        while pending:
            which, rows = pending.pop()
            group = places.take(which, axis=0)
            distances, spread = self._around(group, self.places.take(rows, axis=0))
            nearest = distances.min(keepdims=True) + spread
            reach = np.maximum(width.reach(radii[which].max(keepdims=True), nearest), nearest)
            rows = rows.compress(distances <= (reach + spread) * _MARGIN)
            pairs = len(which) * len(rows)
            # In a plane, halving targets that lie far apart leaves out many rows; in space, few.
            apart = places.shape[1] == 2 and spread > reach[0] / 4
            many = len(which) > (min(size, 12) if apart else size)
            if len(which) > 1 and pairs > (2 if many else 32) * IN_CACHE:
                pending += [(which[half], rows) for half in _halves(group)]
            else:
                yield which, rows

    def windows(
        self, targets: Floats, radii: Floats, width: Width, size: int = 96
    ) -> Iterator[Neighbours]:
        """Yield the windows of all targets, in blocks that share their rows.

        Up to ``size`` windows stay together, to repay their design, though they overflow the cache.
        """
        places = self.place(targets)
        for which, rows in self._groups(places, radii, width, size):
            group, points, h = places[which], self.places.take(rows, axis=0), radii[which]
            kernel, nearest = np.empty((len(which), len(rows))), np.empty(len(which))
            for part in row_blocks(len(which), len(rows), IN_CACHE):
                distances = self.distance.between(group[part], points)
                nearest[part] = distances.min(axis=1)
                kernel[part] = width.weights(distances, h[part], nearest[part])
            x, values = (each.take(rows[None], axis=1) for each in (self.points, self.values))
            empty = width.empty(h, nearest)
            yield Neighbours(which, targets[:, which], x, values, kernel, empty, rows=rows[None])


def _halves(places: Floats) -> tuple[Ints, Ints]:
    """Split targets at the median of their longest side."""
    columns, middle = np.ascontiguousarray(places.T), len(places) // 2
    order = np.argpartition(columns[np.ptp(columns, axis=1).argmax()], middle)
    return order[:middle], order[middle:]
