"""Interpolate a local fit of two predictors from a lattice, wherever that is seen to be accurate.

A nearest-neighbour bandwidth is jagged, but the fit is smooth in the target and in log h, which
is then a third axis. The fit is made at the nodes around the targets, and compared there with the
cubics through a lattice twice as coarse, whose error is about ten times as large. Targets near a
node where the two disagree go on to a finer lattice.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamformula.numerics.arrays import Floats, Ints, row_blocks
from gamformula.numerics.local.polynomials import monomials
from gamformula.numerics.local.quick.pieces import Accuracy, Estimates

# Cells on the coarsest lattice: to a step of 1 in log h, and to a bandwidth. A kernel with a kink
# gains too little.
CELLS = {"tricube": (10.0, 8.0), "gaussian": (5.0, 2.5)}
# Two lattices may differ by this share of the spread of an estimate.
AGREEMENT = 2.5e-4
# One lattice serves up to this ratio of bandwidths, and is up to so many coarse cells wide.
_RATIO, _WIDEST = 2.5, 80
# The fit is seen to be smooth over at least this range of log h, which dwarfs any error in h.
_THINNEST = 0.05
_HALVINGS, _FEWEST_TARGETS, _LARGEST = 3, 100, 4_000_000
_LAGRANGE = np.linalg.inv(np.vander(np.arange(4.0), increasing=True)).T


@dataclass(frozen=True)
class Lattice:
    """Even nodes, numbered in C order. The axes are log h, perhaps of one node, and x."""

    low: Floats
    steps: Floats
    shape: tuple[int, ...]

    def finer(self) -> "Lattice":
        """Halve every cell."""
        return Lattice(self.low, self.steps / 2, tuple(2 * nodes - 1 for nodes in self.shape))

    def points(self, nodes: Ints) -> Floats:
        """Return where some nodes are, axes x nodes."""
        return self.low + self.steps * np.array(np.unravel_index(nodes, self.shape))

    @cached_property
    def _stencil(self) -> Ints:
        steps = np.indices([min(count, 4) for count in self.shape])
        return np.ravel(np.ravel_multi_index(tuple(steps), self.shape))

    def _locate(self, points: Floats) -> tuple[Ints, Floats]:
        """Return the first node of each point's cubic, and its distance from there in cells."""
        cells = (points - self.low) / self.steps
        last = np.maximum(self.shape, 4)[:, None] - 4
        first = (cells.astype(np.intp) - 1).clip(0, last)
        return np.asarray(np.ravel_multi_index(tuple(first), self.shape)), cells - first

    def around(self, points: Floats) -> Ints:
        """Return the nodes that ``read`` needs for these points, in order."""
        firsts, marks = np.zeros((2, math.prod(self.shape)), dtype=bool)
        firsts[self._locate(points)[0]] = True
        marks[np.flatnonzero(firsts)[:, None] + self._stencil] = True
        return np.flatnonzero(marks)

    def read(self, nodes: Ints, table: Floats, points: Floats) -> Floats:
        """Interpolate a table of nodes x columns."""
        rows = np.empty(math.prod(self.shape), dtype=np.intp)
        rows[nodes] = np.arange(len(nodes))
        found = np.empty((points.shape[1], table.shape[1]))
        for part in row_blocks(len(found), len(self._stencil) * table.shape[1]):
            first, cells = self._locate(points[:, part])
            values = table.T.take(rows.take(self._stencil[:, None] + first), axis=1)
            for along, count in zip(cells, self.shape, strict=True):
                if count > 1:
                    shares = _LAGRANGE @ monomials(along[None], 3)
                    values = values.reshape(len(values), 4, -1, len(along))
                    values = np.einsum("cksm,km->csm", values, shares)
            found[part] = values[:, 0].T
        return found


def interpolate_plane(
    fit: Callable[[Lattice, Ints, int], Estimates | None],
    x: Floats,
    radii: Floats,
    densities: Floats,
    into: Estimates,
    accuracy: Accuracy,
) -> None:
    """Fill what can be of ``into``.

    ``fit`` takes some nodes and the number of targets that they serve, and may decline if that is
    not worth it. At h = 1, a step of 1 along each axis has ``densities`` cells at the coarsest.
    """
    usable = np.flatnonzero(radii)
    points, spread = np.concatenate([np.log(radii[None, usable]), x[:, usable]]), None
    for pending, coarse in _regions(points, densities, accuracy.tolerance):
        for _ in range(_HALVINGS):
            fine, targets = coarse.finer(), points.take(pending, axis=1)
            if len(pending) < _FEWEST_TARGETS or math.prod(fine.shape) > _LARGEST:
                break
            nodes = fine.around(targets)
            if not (exact := fit(fine, nodes, len(pending))):
                break
            fewer = coarse.around(places := fine.points(nodes))
            if not (rough := fit(coarse, fewer, len(pending))):
                break
            spread = exact.spread() if spread is None else spread
            table = exact.columns()
            errors = np.abs(table - coarse.read(fewer, rough.columns(), places))
            table[~(errors <= accuracy.allowed(exact, spread)).all(axis=1)] = np.nan
            found = fine.read(nodes, table, targets)
            into.put_columns(usable[pending], found)
            pending, coarse = pending[np.isnan(found[:, 0])], fine


def _regions(points: Floats, densities: Floats, tolerance: float) -> Iterator[tuple[Ints, Lattice]]:
    """Split targets (log h, then the predictors) into groups that suit one lattice."""
    pending, fineness = [np.arange(points.shape[1])], (AGREEMENT / tolerance) ** 0.25
    while pending:
        if len(rows := pending.pop()) < _FEWEST_TARGETS:
            continue
        inside = points.take(rows, axis=1)
        low = inside.min(axis=1)
        sides = inside.max(axis=1) - low
        sides[0] = sides[0] and max(sides[0], _THINNEST)
        cells = fineness * sides * densities / np.exp([0.0, low[0], low[0]])
        if sides[0] > math.log(_RATIO) or cells.max() > _WIDEST:
            axis = 0 if sides[0] > math.log(_RATIO) else cells.argmax()
            lower = inside[axis] - low[axis] <= sides[axis] / 2
            pending += [rows[lower], rows[~lower]]
        elif sides[1:].all():
            counts = np.maximum(np.ceil(cells), [3, 6, 6]).astype(np.intp) * (sides > 0)
            steps = np.where(counts, sides / np.maximum(counts, 1), 1.0)
            yield rows, Lattice(low[:, None], steps[:, None], tuple((counts + 1).tolist()))
