"""The distance h to the k-th nearest row in a plane, to six digits, at many targets at once.

Over a small group of targets v with centre c, h(v)^2 is near h(c)^2 - 2 g'(v - c) + |v - c|^2,
where c + g is the mean of the rows at about the distance h(c). If this guess holds to within a
margin, only a thin ring of rows can be the k-th, and those inside it need only be counted. So the
k-th distance among the ring is right wherever it is itself within the margin.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gamformula.numerics.arrays import Bools, Floats, Ints, row_blocks
from gamformula.numerics.local.space import Distance

_Singles: TypeAlias = NDArray[np.float32]

# Groups are cut into 2^_HALVINGS at a time, until they have at most _GROUP targets.
_GROUP, _HALVINGS = 48, 4
# The margin is this share of the ring's own width, and so many of the group's squared radius.
_JITTER, _BEND = 0.1, 1.5
# A bound on the error of a squared distance, as a share of the squares that make it up.
_ROUNDING = 4e-6
# Below this, a square in single precision may have lost digits to underflow.
_TINY = 1e-30
_ENTRIES = 1_000_000
_EUCLIDEAN = Distance(np.eye(2), "euclidean")


def rough_radii(targets: Floats, points: Floats, rank: int) -> Floats:
    """Return the distance to the point that has ``rank`` nearer ones, or NaN where a guess failed.

    Both arrays are count x 2, as ``Distance.place`` gives them.
    """
    radii, columns = np.empty(len(targets)), targets.T.copy()
    depth = ((len(targets) - 1) // _GROUP).bit_length()
    order = _in_halves(columns, depth)
    radii[order] = _search(columns.take(order, axis=1), points.T.copy(), rank, depth)
    return radii


def _in_halves(targets: Floats, depth: int) -> Ints:
    """Order targets by cuts at the median of the longest side; repeat some to make equal groups."""
    count = targets.shape[1]
    size = math.ceil(count / 2**depth) * 2**depth
    order: Ints = np.arange(size) * count // size
    for level in range(depth):
        order = order.reshape(2**level, -1)
        groups = targets.take(order, axis=1)
        along = groups[np.ptp(groups, axis=2).argmax(axis=0), np.arange(len(order))]
        order = np.take_along_axis(order, along.argpartition(order.shape[1] // 2), axis=1)
    return order.ravel()


def _search(targets: Floats, points: Floats, rank: int, depth: int) -> Floats:
    """Find the distances of targets, 2 x count, that are ordered by ``depth`` halvings."""
    halvings = depth % _HALVINGS or min(depth, _HALVINGS)
    groups, middle = targets.reshape(2, 2**halvings, -1), targets.mean(axis=1, keepdims=True)
    v, p = groups - middle[..., None], points - middle
    scale = max(np.abs(v).max(), p.max(), -p.min()) or 1.0
    v /= scale
    # The squared distances are the products of (-2 v, v'v, 1) and (p, 1, p'p).
    right = np.ones((4, p.shape[1]), dtype=np.float32)
    np.divide(p, scale, out=right[:2])
    np.add(right[0] ** 2, right[1] ** 2, out=right[3])
    left, rows, found = _left(v), right.T.copy(), np.empty(v.shape[1:])
    for part in row_blocks(len(found), len(rows), _ENTRIES):
        rings, ranks, guesses, margins = _rings(v[:, part], right, rank)
        own, h = groups[:, part], found[part]
        if depth > halvings:
            for k, ring in enumerate(rings):
                h[k] = _search(own[:, k], points.compress(ring, axis=1), ranks[k], depth - halvings)
        else:
            for squares, lines, ring, place in zip(h, left[part], rings, ranks, strict=True):
                near = rows.compress(ring, axis=0).T
                for some in row_blocks(len(lines), near.shape[1], _ENTRIES):
                    squares[some] = _kth(lines[some] @ near, place)
            cancelled = h < left[part, :, 2] / 2 + _TINY
            h[:] = np.sqrt(np.abs(h)) * scale
            for k in np.flatnonzero(cancelled.any(axis=1)).tolist():
                h[k] = _EUCLIDEAN.kth(own[:, k].T, points.compress(rings[k], axis=1).T, ranks[k])
        h[np.abs((h / scale) ** 2 - guesses) > margins] = np.nan
    return found.ravel()


def _left(v: Floats) -> _Singles:
    """Return (-2 v, v'v, 1) along a last axis."""
    left = np.ones((*v.shape[1:], 4), dtype=np.float32)
    left[..., 0], left[..., 1], left[..., 2] = -2 * v[0], -2 * v[1], v[0] ** 2 + v[1] ** 2
    return left


def _kth(squares: _Singles, rank: int) -> _Singles:
    """Return the entry of each line that has ``rank`` smaller ones, and reorder the lines."""
    squares.view(np.int32).partition(rank)  # the same order, and quicker
    return squares[:, rank].copy()


class _Rings(NamedTuple):
    """For each group: the rows of its ring, the rank among them, the guesses and their margin."""

    rows: Bools
    ranks: list[int]
    guesses: Floats
    margins: Floats


def _rings(v: Floats, right: _Singles, rank: int) -> _Rings:
    """Guess h^2 at targets, 2 x groups x count, and find the rows that can come near the guess.

    A row's squared distance less the guess is its ``excess`` at c, less 2 (p - c - g)'(v - c).
    """
    low, high = v.min(axis=2), v.max(axis=2)
    centres, halves = (low + high) / 2, (high - low) / 2
    radii, left = np.hypot(*halves), _left(centres)
    excess = left @ right
    squares = _kth(edge := excess.copy(), rank)
    excess -= squares[:, None]
    gaps, h = np.abs(excess), np.sqrt(np.abs(squares))
    near = 0.7 * h * radii.astype(np.float32)
    sums = right @ np.less_equal(gaps, near[:, None], out=edge).T
    means = sums[:2] / sums[2]
    # Over the group's box, the second term moves by up to the sum of its moves along the axes.
    slopes = np.zeros((2, len(left), 3), dtype=np.float32)
    slopes[0, :, 0], slopes[1, :, 1] = 2 * halves
    slopes[..., 2] = -2 * halves * means
    both = slopes.reshape(-1, 3) @ right[:3]
    moves, across = np.abs(both, out=both).reshape(2, *excess.shape)
    moves += across
    rounding = _ROUNDING * (squares + left[:, 2] + radii**2) + _TINY
    margins = _JITTER * np.vecdot(moves, edge) / sums[2] + _BEND * radii**2 + rounding
    # A wide group may span the gap between clusters. No guess is out by more than this.
    margins += 4 * h * radii * (radii > 0.7 * h)
    moves += (margins + rounding).astype(np.float32)[:, None]
    rows = gaps <= moves
    inside = np.bitwise_count(np.packbits((excess < 0) & ~rows, axis=1)).sum(axis=1, dtype=np.intp)
    steps = v - centres[..., None]
    guesses = squares[:, None] + (steps * (steps - 2 * (means - centres)[..., None])).sum(axis=0)
    return _Rings(rows, (rank - inside).tolist(), guesses, margins[:, None])
