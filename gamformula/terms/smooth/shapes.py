"""The shapes that a curve can be held to, as linear inequalities in its coefficients."""

import math
from dataclasses import replace

import numpy as np

from gamformula.errors import FormulaError
from gamformula.numerics.arrays import Floats
from gamformula.numerics.basis import Basis
from gamformula.numerics.splines.modes import modes
from gamformula.numerics.splines.nested import Nested
from gamformula.numerics.splines.space import SplineSpace, spread_knots

_SLOPES, _BENDS = {"increasing": 1, "decreasing": -1}, {"convex": 1, "concave": -1}
SHAPES = (*_SLOPES, *_BENDS)
# Cells are cut until there are this many pieces, on each of which the slope is bounded.
_PIECES = 100
_SUITED_KNOTS = 30


def read_shape(value: object) -> tuple[str, ...]:
    """Return the shapes that an option names, the direction first."""
    names = () if value is None else value if isinstance(value, tuple) else (value,)
    if any(name not in SHAPES for name in names):
        raise FormulaError(
            'shape must be "increasing", "decreasing", "convex" or "concave", or a list of two '
            f"of them, not {value!r}."
        )
    for pair in (_SLOPES, _BENDS):
        if set(pair) <= set(names):
            raise FormulaError(f"A curve cannot be both {' and '.join(pair)}. Choose one.")
    return tuple(name for name in SHAPES if name in names)


def inequalities(space: SplineSpace, shape: tuple[str, ...]) -> tuple[Floats, Floats]:
    """Return a and A such that b x + B t has the shape for every x if a b + A t >= 0.

    The curvature is linear between knots, so its signs at the knots decide. The slope is quadratic,
    and lies between its Bernstein coefficients. Beyond the knots the curve is straight.
    """
    slope, bend = _signs(shape)
    slopes = slope * _slopes(space) if slope else np.zeros((0, space.size))
    bends = bend * _bends(space) if bend else np.zeros((0, space.size))
    if bend:
        # The slope is then nearest to zero at one end.
        slopes = slopes[:1] if slope == bend else slopes[-1:]
    return np.append(np.full(len(slopes), slope), np.zeros(len(bends))), np.vstack((slopes, bends))


def suited_penalty(
    space: SplineSpace, x: Floats, shape: tuple[str, ...], curve: Floats
) -> tuple[Basis, Floats, Floats] | None:
    """Return a basis at x that suits a free ``curve`` with a shape, its penalty, and its B-splines.

    The penalty is on the change in the derivative that keeps its sign: the third for a convex or
    concave curve, whose parabola has a penalty of its own, and otherwise the second. In a monotone
    curve it is divided by (|g'| + mean |g'|)^2, so that steep stretches may bend more than flat
    ones. None says that the free curve has nothing of the shape.
    """
    slope, bend = _signs(shape)
    # More knots are kept for a curve that turns often.
    turns = int(np.count_nonzero(np.diff(np.sign(_bends(space) @ curve))))
    coarse = SplineSpace(
        spread_knots(space.knots, min(_SUITED_KNOTS + 3 * turns, len(space.knots)))
    )
    rises = np.maximum(slope * np.diff(space.basis(coarse.knots).dot(curve)), 0) / coarse.widths
    if slope and not rises.any():
        return None
    stiffness = (rises / rises.mean() + 1) ** -2.0 if slope else 1.0
    functions, roughness = modes(coarse, x, 3 if bend else 2, False, stiffness)
    penalties = np.array([roughness, np.arange(len(roughness)) == 2][: 1 + abs(bend)])
    return (
        coarse.basis(x).with_mapping(functions),
        penalties,
        Nested(coarse, space).refinement @ functions,
    )


def _signs(shape: tuple[str, ...]) -> list[int]:
    """Return the sign that the slope must have, and the curvature; 0 if it is free."""
    return [sum(kind.get(name, 0) for name in shape) for kind in (_SLOPES, _BENDS)]


def _bends(space: SplineSpace) -> Floats:
    """Return the curvature at each knot."""
    at, rows = np.arange(len(space.knots)), np.zeros((len(space.knots), space.size))
    rows[at, at + np.arange(3)[:, None]] = space.curvatures
    return rows


def _slopes(space: SplineSpace) -> Floats:
    """Return the slope at both ends, and between them its middle coefficient on each piece."""
    count = len(space.widths)
    cuts = math.ceil(_PIECES / count)
    cells, piece = np.divmod(np.arange(count * cuts), cuts)
    cells = np.r_[0, cells, count - 1]
    left, right = np.r_[0, piece / cuts, 1], np.r_[0, (piece + 1) / cuts, 1]
    weights = np.column_stack((0 * left, np.ones(len(left)), left + right, 3 * left * right))
    return replace(space.table, pieces=space.pieces).combined(
        cells, weights / space.widths[cells, None]
    )
