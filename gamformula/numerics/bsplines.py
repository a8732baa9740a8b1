"""B-spline and natural cubic spline bases as dense matrices, for regression splines."""

import numpy as np

from gamformula.numerics.arrays import Floats, row_blocks


def padded_knots(interior: Floats, boundary: Floats, degree: int) -> Floats:
    """Return the whole knot sequence, in which each boundary knot is repeated degree + 1 times."""
    return np.concatenate([[boundary[0]] * (degree + 1), interior, [boundary[1]] * (degree + 1)])


def bspline_basis(x: Floats, knots: Floats, degree: int) -> Floats:
    """Evaluate all B-splines on padded ``knots``. The outer polynomials continue beyond them.

    This is the recurrence of Cox and de Boor, for the degree + 1 splines that are not zero:
    B[i, d] = w[i, d] B[i, d-1] + (1 - w[i+1, d]) B[i+1, d-1],
    where w[i, d] = (x - t[i]) / (t[i+d] - t[i]).
    """
    size = len(knots) - degree - 1
    basis = np.zeros((len(x), size))
    steps = np.arange(degree + 1)[:, None]
    for block in row_blocks(len(x), 4 * (degree + 1)):
        first = np.searchsorted(knots[degree + 1 : size], x[block], side="right")
        left = x[block] - knots[first + degree - steps[:-1]]
        right = knots[first + degree + 1 + steps[:-1]] - x[block]
        values = np.zeros((degree + 1, len(first)))
        values[0] = 1
        for d in range(1, degree + 1):
            below = left[d - 1 :: -1]
            share = values[:d] / (right[:d] + below)
            values[:d] = right[:d] * share
            values[1 : d + 1] += below * share
        basis[block].ravel()[np.arange(len(first)) * size + first + steps] = values
    return basis


def _end_derivatives(knots: Floats) -> tuple[Floats, Floats]:
    """Return the first and the second derivatives of the cubic B-splines at both boundaries.

    The derivative of a spline of degree d has the coefficients d (c[i] - c[i-1]) / (t[i+d] - t[i]),
    and at a boundary a spline equals its outer coefficient.
    """
    size = len(knots) - 4
    slopes, curvatures = np.zeros((2, 2, size))
    for end, order in ((0, slice(None)), (1, slice(None, None, -1))):
        near, far = knots[order][4:6] - knots[order][0]
        slopes[end, order][:2] = -3 / near, 3 / near
        curvatures[end, order][:3] = 1, -1 - near / far, near / far
    return slopes, curvatures


def natural_mapping(knots: Floats, intercept: bool) -> Floats:
    """Return the combinations of cubic B-splines that have no curvature at the boundaries.

    They are the trailing columns of Q in the QR decomposition of the two constraints.
    """
    skipped = 0 if intercept else 1
    constraints = _end_derivatives(knots)[1][:, skipped:]
    mapping = np.zeros((len(knots) - 4, constraints.shape[1] - 2))
    mapping[skipped:] = np.linalg.qr(constraints.T, mode="complete")[0][:, 2:]
    return mapping


def natural_basis(x: Floats, knots: Floats, mapping: Floats) -> Floats:
    """Evaluate the natural splines of ``mapping``, which are straight beyond the boundaries."""
    inside = np.minimum(np.maximum(x, knots[0]), knots[-1])
    basis = bspline_basis(inside, knots, 3) @ mapping
    beyond = np.flatnonzero(x != inside)
    if len(beyond):
        distance = (x - inside)[beyond]
        slopes = _end_derivatives(knots)[0] @ mapping
        basis[beyond] += distance[:, None] * slopes[(distance > 0).astype(int)]
    return basis
