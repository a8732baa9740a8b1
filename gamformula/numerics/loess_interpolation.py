"""The matrix H that interpolates values and gradients from the vertices of a tree.

Vertex v owns the d + 1 columns from v (d + 1) on: its value, then its slope along each predictor.
Beyond the box every cubic continues as a straight line.
"""

import itertools

import numpy as np
from scipy import sparse

from gamformula.numerics.arrays import Floats, Ints, row_blocks
from gamformula.numerics.basis import sparse_rows
from gamformula.numerics.loess_tree import Tree


def interpolation_matrix(tree: Tree, points: Floats) -> sparse.csr_array:
    """Return H at ``points``, which are d x n."""
    dimensions, count = points.shape
    if dimensions == 1:
        return _curve(tree.vertices[0], points[0])
    width = 2**dimensions * (dimensions + 1)
    blocks = list(row_blocks(count, width))
    if len(blocks) <= 1:
        return _surface(tree, points)
    parts = [_surface(tree, points[:, rows]) for rows in blocks]
    return sparse.csr_array(sparse.vstack(parts, format="csr"))


def _hermite(x: Floats, low: Floats, high: Floats) -> tuple[list[Floats], list[Floats]]:
    """Return the Hermite weights of the values, and of the slopes, at ``low`` and ``high``."""
    past_low, past_high = x - low, x - high
    u = np.minimum(np.maximum(past_low / (high - low), 0.0), 1.0)
    square, rest = u * u, 1.0 - u
    upper = square * (3.0 - 2.0 * u)
    return [1.0 - upper, upper], [past_low * rest * rest, past_high * square]


def _curve(vertices: Floats, x: Floats) -> sparse.csr_array:
    columns, weights = np.empty((len(x), 4), dtype=np.int32), np.empty((len(x), 4))
    for rows in row_blocks(len(x), 16):
        cells = vertices[1:-1].searchsorted(x[rows])
        values, slopes = _hermite(x[rows], vertices.take(cells), vertices[1:].take(cells))
        for entry, weight in enumerate((values[0], slopes[0], values[1], slopes[1])):
            weights[rows, entry] = weight
            columns[rows, entry] = 2 * cells + entry
    return sparse_rows(columns, weights, 2 * len(vertices))


def _surface(tree: Tree, points: Floats) -> sparse.csr_array:
    """Return the tensor surface T; for two predictors, N + E - T, which has no steps at edges."""
    corners = tree.corners[tree.locate(points)].T
    low, high = tree.vertices[:, corners[0]], tree.vertices[:, corners[-1]]
    values, slopes = zip(*map(_hermite, points, low, high), strict=True)
    axes = range(len(points))
    weights = [
        np.prod([(slopes if axis == sloped else values)[axis][side[axis]] for axis in axes], axis=0)
        for side in itertools.product((0, 1), repeat=len(points))
        for sloped in (None, *axes)
    ]
    tensor = _assemble(tree, list(corners), weights)
    if len(points) > 2:
        return tensor
    north = _between_edges(tree, points, corners, 0, values[1], slopes[1])
    east = _between_edges(tree, points, corners, 1, values[0], slopes[0])
    return sparse.csr_array(north + east - tensor)


def _between_edges(
    tree: Tree,
    points: Floats,
    corners: Ints,
    along: int,
    across_values: list[Floats],
    across_slopes: list[Floats],
) -> sparse.csr_array:
    """Interpolate along the two edges of each cell that run ``along`` a predictor, then across."""
    positions = tree.vertices[along]
    levels, steps = np.unique(positions, return_inverse=True)
    lines = np.unique(tree.vertices[1 - along], return_inverse=True)[1] * len(levels)
    order = np.argsort(lines + steps)
    keys = (lines + steps)[order]
    step = levels.searchsorted(points[along]).clip(steps[corners[0]] + 1, steps[corners[-1]])
    vertices: list[Ints] = []
    weights = []
    for edge, value, slope in zip(corners[[0, -1]], across_values, across_slopes, strict=True):
        # The nearest vertices on each side of the point, which may be a neighbouring cell's.
        after = keys.searchsorted(lines[edge] + step)
        ends = order[after - 1], order[after]
        values, slopes = _hermite(points[along], positions[ends[0]], positions[ends[1]])
        vertices += ends
        for end in (0, 1):
            gradient = [slopes[end] * value, values[end] * slope]
            weights += [values[end] * value, gradient[along], gradient[1 - along]]
    return _assemble(tree, vertices, weights)


def _assemble(tree: Tree, vertices: list[Ints], weights: list[Floats]) -> sparse.csr_array:
    """Make the matrix whose rows weigh the value and gradient of each of their ``vertices``."""
    dimensions, count = tree.vertices.shape
    size = dimensions + 1
    columns = [vertex * size + entry for vertex in vertices for entry in range(size)]
    return sparse_rows(np.array(columns, dtype=np.int32).T, np.array(weights).T, count * size)
