"""The shapes that a curve can be held to, as linear inequalities in its coefficients."""

import math

import numpy as np

from gamformula.errors import FormulaError
from gamformula.numerics.arrays import Floats
from gamformula.numerics.splines.space import SplineSpace

_SLOPES, _BENDS = {"increasing": 1, "decreasing": -1}, {"convex": 1, "concave": -1}
SHAPES = (*_SLOPES, *_BENDS)
# Cells are cut until there are this many pieces, on each of which the slope is bounded.
_PIECES = 100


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
    slope, bend = (sum(kind.get(name, 0) for name in shape) for kind in (_SLOPES, _BENDS))
    slopes = slope * _slopes(space) if slope else np.zeros((0, space.size))
    bends = np.zeros((len(space.knots) * abs(bend), space.size))
    if bend:
        at = np.arange(len(bends))
        bends[at, at + np.arange(3)[:, None]] = bend * space.curvatures
        # The slope is then nearest to zero at one end.
        slopes = slopes[:1] if slope == bend else slopes[-1:]
    return np.append(np.full(len(slopes), slope), np.zeros(len(bends))), np.vstack((slopes, bends))


def _slopes(space: SplineSpace) -> Floats:
    """Return the slope at both ends, and between them its middle coefficient on each piece."""
    count = len(space.widths)
    cuts = math.ceil(_PIECES / count)
    cells, piece = np.divmod(np.arange(count * cuts), cuts)
    cells = np.r_[0, cells, count - 1]
    left, right = np.r_[0, piece / cuts, 1], np.r_[0, (piece + 1) / cuts, 1]
    weights = np.column_stack((0 * left, np.ones(len(left)), left + right, 3 * left * right))
    rows = np.zeros((len(cells), space.size))
    values = np.einsum("ip,ips->is", weights, space.pieces[cells]) / space.widths[cells, None]
    np.put_along_axis(rows, cells[:, None] + np.arange(4), values, axis=1)
    return rows
