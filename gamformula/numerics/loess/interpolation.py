"""The matrix H that interpolates values and gradients from the vertices of a tree.

Vertex v owns the d + 1 columns from v (d + 1) on: its value, then its slope along each predictor.
Beyond the box every cubic continues as a straight line.
"""

import operator
from functools import reduce

import numpy as np
from scipy import sparse

from gamformula.numerics.arrays import Floats, Ints, row_blocks
from gamformula.numerics.basis import sparse_rows
from gamformula.numerics.loess.tree import Tree

# Columns of H and their weights, both entries x points. H is the sum of one or three such parts.
_Part = tuple[Ints, Floats]


def interpolate(tree: Tree, hermite: Floats, points: Floats) -> Floats:
    """Return H times the values and gradients, at ``points``, which are d x n."""
    found = np.zeros(points.shape[1])
    for rows in row_blocks(len(found), _entries(points), 60_000):
        for columns, weights in _parts(tree, points[:, rows]):
            found[rows] += np.einsum("en,en->n", hermite.take(columns), weights)
    return found


def interpolation_matrix(tree: Tree, points: Floats) -> sparse.csr_array:
    """Return H at ``points``."""
    (dimensions, count), width = points.shape, tree.vertices.shape[1] * (len(points) + 1)
    blocks = list(row_blocks(count, _entries(points), 60_000 * dimensions**2))
    if dimensions == 2 and count:
        sums = [
            reduce(
                operator.add,
                (sparse_rows(c.T, w.T, width) for c, w in _parts(tree, points[:, rows])),
            )
            for rows in blocks
        ]
        return sums[0] if len(sums) == 1 else sparse.csr_array(sparse.vstack(sums, format="csr"))
    shape = (count, _entries(points))
    columns, weights = np.empty(shape, dtype=np.int32), np.empty(shape)
    for rows in blocks:
        ((columns.T[:, rows], weights.T[:, rows]),) = _parts(tree, points[:, rows])
    return sparse_rows(columns, weights, width)


def _entries(points: Floats) -> int:
    return int(2 ** len(points) * (len(points) + 1))


def _hermite(x: Floats, low: Floats, high: Floats) -> Floats:
    """Return the Hermite weights, as (low, high) x (value, slope) x the shape of x."""
    past_low, past_high = x - low, x - high
    u = (past_low / (high - low)).clip(0.0, 1.0)
    square, rest = u * u, 1.0 - u
    upper = square * (3.0 - 2.0 * u)
    return np.array([[1.0 - upper, past_low * rest * rest], [upper, past_high * square]])


def _parts(tree: Tree, points: Floats) -> list[_Part]:
    """Return the tensor surface T; for two predictors, N + E - T, which has no steps at edges."""
    if len(points) == 1:
        cells = tree.vertices[0, 1:-1].searchsorted(points[0])
        ends = cells + np.arange(2)[:, None]
        return [_part(ends, _hermite(points[0], *tree.vertices[0].take(ends)))]
    corners = tree.corners.T.take(tree.locate(points), axis=1)
    low, high = (tree.vertices.take(corners[end], axis=1) for end in (0, -1))
    first, *others = np.moveaxis(_hermite(points, low, high), 2, 0)
    columns, weights = _part(corners, reduce(_cross, others, first))
    if len(points) > 2:
        return [(columns, weights)]
    north = _between_edges(tree, points, corners, 0, others[0])
    return [north, _between_edges(tree, points, corners, 1, first), (columns, -weights)]


def _cross(earlier: Floats, last: Floats) -> Floats:
    """Extend weights, corners x (value, slopes) x points, to one more predictor."""
    corners, size, count = earlier.shape
    weights = np.empty((corners, 2, size + 1, count))
    np.multiply(earlier[:, None], last[:, :1], out=weights[:, :, :-1])
    np.multiply(earlier[:, :1], last[:, 1], out=weights[:, :, -1])
    return weights.reshape(2 * corners, size + 1, count)


def _between_edges(tree: Tree, points: Floats, corners: Ints, along: int, across: Floats) -> _Part:
    """Interpolate along the two edges of each cell that run ``along`` a predictor, then across."""
    positions = tree.vertices[along]
    levels, others = np.sort(positions), tree.vertices[1 - along]
    steps, lines = (
        levels.searchsorted(positions),
        np.sort(others).searchsorted(others) * len(levels),
    )
    order = np.argsort(lines + steps)
    step = levels.searchsorted(points[along]).clip(steps[corners[0]] + 1, steps[corners[-1]])
    # The nearest vertices on each side of the point, which may be a neighbouring cell's.
    after = (lines + steps)[order].searchsorted(lines[corners[[0, -1]]] + step)
    ends = order.take([after - 1, after])
    lengthwise = _hermite(points[along], *positions.take(ends))
    values, slopes = lengthwise[:, 0], lengthwise[:, 1]
    gradient = [slopes * across[:, 0], values * across[:, 1]]
    weights = np.stack([values * across[:, 0], gradient[along], gradient[1 - along]], axis=2)
    return _part(ends.reshape(4, -1), weights.reshape(4, 3, -1))


def _part(vertices: Ints, weights: Floats) -> _Part:
    """Flatten the weights of the value and gradient of some vertices, vertices x d + 1 x points."""
    _, size, count = weights.shape
    columns = vertices[:, None] * size + np.arange(size)[:, None]
    return columns.reshape(-1, count), weights.reshape(-1, count)
