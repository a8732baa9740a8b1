"""Loess written slowly and densely from its definition, and the data of R's recorded fits."""

import itertools
import json
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicHermiteSpline

RECORDED = json.loads((Path(__file__).parent / "reference" / "loess.json").read_text())


def recorded_data(load, case):
    """Load a recorded case's data, and break its ties as the R script does."""
    data = load(case["data"])
    steps = np.arange(1, len(data) + 1)
    return data.assign(
        **{name: data[name] + 0.4 * np.sin(j * steps) for j, name in enumerate(case["untie"], 1)}
    )


def polynomial(x, degree):
    """The monomials of the n x d matrix x, the constant and the linear ones first."""
    return np.column_stack(
        [
            x[:, list(factors)].prod(axis=1)
            for power in range(degree + 1)
            for factors in itertools.combinations_with_replacement(range(x.shape[1]), power)
        ]
    )


def local_operator(x, weights, target, count, degree):
    """The map from y to the local polynomial's coefficients, over the ``count`` nearest rows."""
    distances = np.linalg.norm(x - target, axis=1)
    kernel = np.clip(1 - (distances / np.sort(distances)[count - 1]) ** 3, 0, None) ** 3
    root = np.sqrt(weights * kernel)
    design = root[:, None] * polynomial(x - target, degree)
    lengths = np.linalg.norm(design, axis=0)
    lengths[lengths == 0] = 1
    return np.linalg.pinv(design / lengths, rcond=1e-10) / lengths[:, None] * root


def projection(columns, weights):
    """The weighted least-squares projection on some columns."""
    root = np.sqrt(weights)
    return columns @ np.linalg.pinv(root[:, None] * columns) * root


def hermite(x, nodes):
    """The weights of the values and the slopes at sorted nodes; beyond them, of a line."""
    count, inside = len(nodes), np.clip(x, nodes[0], nodes[-1])
    unit, zero = np.eye(count), np.zeros((count, count))
    splines = CubicHermiteSpline(nodes, unit, zero), CubicHermiteSpline(nodes, zero, unit)
    return [spline(inside) + (x - inside) * spline(inside, 1) for spline in splines]


def cells(vertices):
    """The rectangles whose corners are all vertices, the smallest first, as (low, high)."""
    known = set(map(tuple, vertices))
    pairs = itertools.product(known, repeat=2)
    boxes = [(a, b) for a, b in pairs if a[0] < b[0] and a[1] < b[1]]
    boxes = [(a, b) for a, b in boxes if {(a[0], b[1]), (b[0], a[1])} <= known]
    return np.array(sorted(boxes, key=lambda box: np.prod(np.subtract(*box))))


def blend(point, vertices, low, high):
    """The weights of each vertex's value and gradient at a point of the cell from low to high.

    The surface is the interpolant between the cell's lower and upper edges, plus that between its
    left and right edges, less that of its corners. An edge follows every vertex on its line.
    """
    weights = np.zeros((len(vertices), 3))
    across = [hermite(point[axis], np.array([low[axis], high[axis]])) for axis in (0, 1)]
    for along, other in ((0, 1), (1, 0)):
        for side, edge in enumerate((low, high)):
            on = np.flatnonzero(vertices[:, other] == edge[other])
            on = on[np.argsort(vertices[on, along])]
            value, slope = hermite(point[along], vertices[on, along])
            weights[on, 0] += value * across[other][0][side]
            weights[on, 1 + along] += slope * across[other][0][side]
            weights[on, 1 + other] += value * across[other][1][side]
    (value_x, slope_x), (value_z, slope_z) = across
    for i, j in itertools.product((0, 1), repeat=2):
        corner = (vertices == ((low, high)[i][0], (low, high)[j][1])).all(axis=1)
        weights[corner] -= value_x[i] * value_z[j], slope_x[i] * value_z[j], value_x[i] * slope_z[j]
    return weights


def lo_matrix(x, weights, span, degree, vertices, at):
    """The rows of (I - P) S for a lo() term of one or two predictors, at the points ``at``.

    ``x``, ``vertices`` and ``at`` have a column for each predictor.
    """
    trim = -(-len(x) // 10)
    unit = np.sort(x, axis=0)[trim:-trim].std(axis=0)
    x, vertices, at = x / unit, vertices / unit, at / unit
    counted = np.unique(x, axis=0) if x.shape[1] == 1 else x
    operators = []
    for vertex in vertices:
        radius = np.sort(np.linalg.norm(counted - vertex, axis=1))[int(span * len(counted)) - 1]
        count = np.count_nonzero(np.linalg.norm(x - vertex, axis=1) <= radius)
        operators.append(local_operator(x, weights, vertex, count, degree)[: 1 + x.shape[1]])
    boxes = cells(vertices) if x.shape[1] == 2 else None

    def interpolation(point):
        if boxes is None:
            return np.column_stack(hermite(point[0], vertices[:, 0]))
        inside = point.clip(vertices.min(axis=0), vertices.max(axis=0))
        holds = ((boxes[:, 0] <= inside) & (inside <= boxes[:, 1])).all(axis=1)
        return blend(point, vertices, *boxes[holds.argmax()])

    def smoother(points):
        return np.array([interpolation(point).ravel() for point in points]) @ np.vstack(operators)

    root = np.sqrt(weights)
    regression = np.linalg.pinv(root[:, None] * polynomial(x, degree)) * root
    return smoother(at) - polynomial(at, degree) @ regression @ smoother(x)
