"""Hold curves to their shapes, by moving a free fit the least distance in its own covariance.

For penalised least squares that distance is the rise in the criterion, so the result is the
constrained minimum. With cov(t) = R R' and the shapes A t >= 0, the move is R z for the shortest z.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gamformula.engine.additive.backfitting import Backfit, Estimate, Precision, backfit
from gamformula.engine.additive.parametric import Parametric
from gamformula.engine.additive.system import System
from gamformula.engine.additive.working import WorkingModel
from gamformula.inference.covariance import Independent, covariance
from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Bools, Floats, Ints, consecutive, row_blocks
from gamformula.numerics.basis import Basis
from gamformula.numerics.cones import Step, shortest_step

# Shapes are solved together up to this many inequalities, and beyond that in turns.
_BATCH, _MOST_TURNS = 700, 500
# A share of the free curve's own slope or curvature that is rounding error.
_ROUNDING, _NOTHING = 1e-11, 1e-8


@dataclass(frozen=True, eq=False)
class Shape:
    """The inequalities ``plain`` @ b + ``rows`` @ t >= 0, for a curve's line and its smoother.

    The coefficients come in parts: the parametric blocks, and then the smoothers. b is the part at
    ``block`` and t the one at ``part``, which is the smoother at ``smoother``. If the curve must
    rise or fall, the first inequality is about its slope.
    """

    plain: Floats
    rows: Floats
    block: int
    part: int
    smoother: int

    @property
    def is_monotone(self) -> bool:
        """Whether the curve must rise or fall."""
        return bool(self.plain.any())

    def after(self, blocks: int, smoothers: int, all_blocks: int) -> "Shape":
        """Return it in a larger model, in which some blocks and smoothers come before its own."""
        at = self.smoother + smoothers
        return replace(self, block=self.block + blocks, part=all_blocks + at, smoother=at)

    def trend(self, parts: Sequence[Floats]) -> float | None:
        """Return the slope of a monotone curve's line, times the sign that it should have."""
        return float(self.plain[0] @ parts[self.block]) if self.is_monotone else None

    def values(self, parts: Sequence[Floats]) -> Floats:
        """Return the left sides."""
        return self.plain @ parts[self.block] + self.rows @ parts[self.part]

    def sizes(self, parts: Sequence[Floats]) -> Floats:
        """Return the size of the numbers that are added up in each left side."""
        line = np.abs(self.plain) @ np.abs(parts[self.block])
        return np.asarray(line + np.abs(self.rows) @ np.abs(parts[self.part]))

    def holds(self, parts: Sequence[Floats]) -> bool:
        """Tell whether coefficients have the shape, but for rounding."""
        return bool((self.values(parts) >= -1e-14 * self.sizes(parts)).all())


def parts_of(parametric: Parametric, u: Floats, coefficients: Sequence[Floats]) -> list[Floats]:
    """Return the coefficients of each part."""
    return [*parametric.coefficients(u), *coefficients]


class _Batch(NamedTuple):
    """Which of z some shapes involve, their rows of A R at unit length, and whose each row is."""

    used: Bools
    owners: Ints
    rows: Floats
    bounds: Floats


class Projection:
    """The nearest estimate to a ``free`` one that has the shapes, and what binds it there."""

    def __init__(self, shapes: Sequence[Shape], system: System, free: Estimate) -> None:
        self.shapes, self.system = shapes, system
        self.free = parts_of(system.parametric, free.u, free.coefficients)
        self._form, self._first = covariance(system, Independent()), len(system.parametric.parts)
        self._shared = cholesky.root(self._form.padded)
        self._own = [
            cholesky.root(remainder.covariance)
            if (remainder := self._form.parts[shape.part].remainder)
            else np.zeros((len(self.free[shape.part]), 0))
            for shape in shapes
        ]
        widths = [self._shared.shape[1], *(each.shape[1] for each in self._own)]
        self._spans = consecutive(widths)
        self._step, self._binding = self._solve()
        moves = self._moves(self._step)
        pairs = zip(free.coefficients, moves.coefficients, strict=True)
        self.estimate = Estimate(free.u + moves.u, [own + move for own, move in pairs])

    def _moves(self, z: Floats) -> Estimate:
        """Return R z, for a vector or a matrix."""
        shared = self._shared @ z[self._spans[0]]
        coefficients = [part.coefficients(shared) for part in self._form.parts[self._first :]]
        for shape, own, span in zip(self.shapes, self._own, self._spans[1:], strict=True):
            coefficients[shape.smoother] += own @ z[span]
        return Estimate(shared[: self.system.parametric.rank], coefficients)

    def _batch(self, members: Ints) -> _Batch:
        used = np.zeros(self._spans[-1].stop, dtype=bool)
        blocks, bounds = [], []
        for at in members.tolist():
            shape, span = self.shapes[at], self._spans[at + 1]
            bounds.append(-shape.values(self.free) - 1e-15 * shape.sizes(self.free))
            blocks.append(np.zeros((len(bounds[-1]), len(used))))
            for part, rows in ((shape.block, shape.plain), (shape.part, shape.rows)):
                blocks[-1][:, self._spans[0]] += rows @ self._form.parts[part].spread(self._shared)
            blocks[-1][:, span] = shape.rows @ self._own[at]
            used[self._spans[0]] = used[span] = True
        rows, owners = np.vstack(blocks)[:, used], members.repeat([len(each) for each in bounds])
        largest = np.abs(rows).max(axis=1)
        live = largest > 0
        lengths = largest[live] * np.linalg.norm(rows[live] / largest[live, None], axis=1)
        scaled = rows[live] / lengths[:, None], np.concatenate(bounds)[live] / lengths
        return _Batch(used, owners[live], *scaled)

    def _solve(self) -> tuple[Floats, list[tuple[_Batch, Step]]]:
        """Return z, and each batch's share of it. Taking them in turns is Dykstra's method."""
        groups = np.cumsum([len(each.rows) for each in self.shapes]) // _BATCH
        batches = [self._batch(np.flatnonzero(groups == each)) for each in np.unique(groups)]
        z = np.zeros(self._spans[-1].stop)
        steps: dict[int, Step] = {}
        seen = [np.full(len(batch.bounds), np.inf) for batch in batches]
        for _ in range(_MOST_TURNS):
            is_settled = True
            for at, (used, _owners, rows, bounds) in enumerate(batches):
                others = z[used] - (steps[at].z if at in steps else 0.0)
                left = bounds - rows @ others
                if np.abs(left - seen[at]).max(initial=0) > _ROUNDING * np.abs(left).max(initial=0):
                    steps[at], seen[at], is_settled = shortest_step(rows, left), left, False
                    z[used] = others + steps[at].z
            if is_settled:
                break
        return z, [(batches[at], step) for at, step in steps.items()]

    @cached_property
    def _parts(self) -> list[Floats]:
        return parts_of(self.system.parametric, self.estimate.u, self.estimate.coefficients)

    def binds(self, shape: Shape) -> bool:
        """Tell whether the free curve lacked its shape."""
        return not shape.holds(self.free)

    def is_spent(self, shape: Shape) -> bool:
        """Tell whether every inequality binds: the curve is flat, or straight if it may slope."""
        most = np.abs(shape.values(self.free)).max() * _NOTHING + 1e-13 * shape.sizes(self.free)
        return self.binds(shape) and bool((np.abs(shape.values(self._parts)) <= most).all())

    def lost_leverage(self) -> tuple[Floats, Floats]:
        """Return what the binding inequalities take from each row's hat value, and from each df."""
        system = self.system
        lost, dfs = np.zeros(len(system.weights)), np.zeros(len(self.shapes))
        matrices, parts = system.parametric.own_rows()
        for batch, step in self._binding:
            directions = np.zeros((len(batch.used), len(step.binding)))
            directions[batch.used] = step.basis
            moves = self._moves(directions)
            pairs = [(m, moves.u[part.where]) for m, part in zip(matrices, parts, strict=True)]
            pairs += zip(system.bases, moves.coefficients, strict=True)
            for block in row_blocks(len(lost), len(step.binding)):
                values: Any = sum(
                    (each.take(block) if isinstance(each, Basis) else each[block]).dot(own)
                    for each, own in pairs
                )
                np.square(values, out=values)
                lost[block] += system.weights[block] * values.sum(axis=1)
                np.add.at(dfs, batch.owners[step.binding], system.weights[block] @ values)
        return lost, dfs


@dataclass(eq=False)
class ShapedBackfit:
    """Backfitting, and then the projection on the ``shapes``: the ``latest``, if one was needed."""

    shapes: Sequence[Shape]
    latest: Projection | None = None

    def __call__(
        self,
        working: WorkingModel,
        bases: Sequence[Basis],
        start: Estimate,
        curves: list[Floats | float],
        residuals: Floats,
        precision: Precision,
    ) -> Backfit:
        # The way from a shaped start to the free fit never shortens, so no share of it is small.
        free = backfit(working, bases, start, curves, residuals, replace(precision, slack=0.0))
        parametric, estimate = working.parametric, free.estimate
        parts = parts_of(parametric, estimate.u, estimate.coefficients)
        self.latest = None
        if not bases or all(shape.holds(parts) for shape in self.shapes):
            return free
        system = System(parametric, bases, working.smoothers, working.weights, free.residuals)
        self.latest = held = Projection(self.shapes, system, estimate)
        residuals = free.residuals - parametric.dot(held.estimate.u - estimate.u) + sum(curves)
        curves[:] = held.estimate.curves(bases)
        return replace(free, estimate=held.estimate, residuals=residuals - sum(curves))
