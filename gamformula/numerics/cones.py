"""The shortest step that satisfies linear inequalities."""

from typing import NamedTuple

import numpy as np

from gamformula.numerics.arrays import Floats, Ints


class Step(NamedTuple):
    """A step z, the rows that bind there, and an orthonormal column for each of them in turn."""

    z: Floats
    binding: Ints
    basis: Floats


def shortest_step(rows: Floats, bounds: Floats) -> Step:
    """Return the shortest z with ``rows`` @ z >= ``bounds``.

    The rows have unit length. This is Lawson and Hanson's least distance problem, whose multipliers
    solve a non-negative least squares problem.
    """
    from scipy import optimize

    size = rows.shape[1]
    if bounds.max(initial=0) <= 0:
        return Step(np.zeros(size), np.arange(0), np.zeros((size, 0)))
    factor = np.linalg.qr(rows.T, mode="r") if size > 1.5 * len(rows) else rows.T
    target = np.append(np.zeros(len(factor)), 1.0)
    scale = bounds.max()
    for _ in range(2):
        matrix = np.vstack((factor, bounds / scale))
        multipliers, distance = optimize.nnls(matrix, target, maxiter=50 * len(rows))
        # The distance is 1 / sqrt(1 + |z / scale|^2), and digits are lost when it is small.
        if distance > 0.02:
            break
        scale /= max(distance, 1e-8)
    binding = np.flatnonzero(multipliers > 0)
    # Solving for the rows that bind makes them hold to rounding.
    basis, triangle = np.linalg.qr(rows[binding].T)
    own = np.linalg.solve(triangle.T, bounds[binding])
    return Step(basis @ own, binding, basis)
