"""The k-d tree at whose vertices loess fits its local polynomials."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamformula.numerics.arrays import Floats, Ints
from gamformula.numerics.ties import TIE_SHARE

MARGIN = 0.005

Corner = tuple[float, ...]


@dataclass(frozen=True)
class Tree:
    """A box cut into cells. Node 0 is the whole box.

    Attributes
    ----------
    vertices
        d x vertices, in lexicographic order: the corners of all cells.
    corners
        nodes x 2^d vertex numbers, from the lowest corner to the highest; the last predictor
        changes fastest.
    axes
        The predictor that each node is cut across.
    children
        The node at or below each node's cut; the one above follows it. Zero marks a leaf.
    """

    vertices: Floats
    corners: Ints
    axes: Ints
    children: Ints

    @property
    def box(self) -> tuple[Floats, Floats]:
        """The lowest and the highest corner, each d x 1."""
        return self.vertices[:, :1], self.vertices[:, -1:]

    def stretch(self, radii: Floats) -> float:
        """Return the largest ratio of a leaf's side to the bandwidth at one of its corners."""
        corners = self.corners[self.children == 0]
        sides = self.vertices[:, corners[:, -1]] - self.vertices[:, corners[:, 0]]
        return float((sides.max(axis=0) / radii[corners].min(axis=1)).max())

    @cached_property
    def _descent(self) -> tuple[Floats, Ints]:
        """Each node's cut and lower child, where a leaf leads to itself."""
        leaf = self.children == 0
        cuts = self.vertices[self.axes, self.corners[self.children, -1]]
        return np.where(leaf, np.inf, cuts), np.where(leaf, np.arange(len(leaf)), self.children)

    def locate(self, points: Floats) -> Ints:
        """Return the leaf that holds each point, or the nearest for one outside the box."""
        cuts, lower = self._descent
        count = points.shape[1]
        nodes, columns = np.zeros(count, dtype=np.intp), np.arange(count)
        while self.children.take(nodes).any():
            values = points.take(self.axes.take(nodes) * count + columns)
            nodes = lower.take(nodes) + (values > cuts.take(nodes))
        return nodes


def grow_tree(
    points: Floats,
    leaf_size: int,
    cap: int,
    too_wide: Callable[[list[Corner], Floats], bool] = lambda corners, inside: False,
) -> Tree:
    """Halve cells, breadth first, until none holds more than ``leaf_size`` points.

    A cell with fewer is still halved if ``too_wide`` says so, given its corners and its points.
    The tree has at most ``cap`` nodes and vertices. With one predictor the points must be sorted.
    """
    dimensions = len(points)
    low, high = points.min(axis=1), points.max(axis=1)
    margin = MARGIN * (high - low)
    cells = [(tuple((low - margin).tolist()), tuple((high + margin).tolist()), points)]
    vertices = set(_corners(*cells[0][:2]))
    axes, children = [], []
    for lowest, highest, inside in cells:  # the list grows as it is read
        axes.append(0)
        children.append(0)
        full = len(cells) + 2 > cap or len(vertices) + 2 ** (dimensions - 1) > cap
        crowded = inside.shape[1] > leaf_size
        if full or not (crowded or (inside.size and too_wide(_corners(lowest, highest), inside))):
            continue
        axis = 0
        if dimensions > 1:
            ranges = np.ptp(inside, axis=1) if crowded else np.subtract(highest, lowest)
            axis = int(np.argmax(ranges >= ranges.max() * (1 - TIE_SHARE)))
            inside = inside.take(np.argsort(inside[axis]), axis=1)
        below = _count_below(inside[axis])
        cut = float(inside[axis, below - 1])
        if lowest[axis] < cut < highest[axis]:
            axes[-1], children[-1] = axis, len(cells)
            top = (*highest[:axis], cut, *highest[axis + 1 :])
            bottom = (*lowest[:axis], cut, *lowest[axis + 1 :])
            cells += [(lowest, top, inside[:, :below]), (bottom, highest, inside[:, below:])]
            vertices.update(_corners(bottom, top))
    numbers = {vertex: number for number, vertex in enumerate(sorted(vertices))}
    corners = [[numbers[corner] for corner in _corners(*cell[:2])] for cell in cells]
    return Tree(
        np.array(list(numbers)).T.copy(), np.array(corners), np.array(axes), np.array(children)
    )


def _corners(lowest: Corner, highest: Corner) -> list[Corner]:
    return list(itertools.product(*zip(lowest, highest, strict=True)))


def _count_below(ordered: Floats) -> int:
    """Return the split of sorted values nearest to their middle that parts no ties."""
    count = len(ordered)
    middle = (count + 1) // 2
    if middle == count or ordered[middle - 1] < ordered[middle]:
        return middle
    down = int(ordered.searchsorted(ordered[middle], "left"))
    up = int(ordered.searchsorted(ordered[middle], "right"))
    if down > 0 and (up == count or middle - down < up - middle):
        return down
    return up
