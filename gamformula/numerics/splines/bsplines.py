"""B-spline and natural cubic spline bases as dense matrices, for regression splines."""

import numpy as np
from scipy.linalg import lapack

from gamformula.numerics.arrays import Floats, Ints, row_blocks

# A binary search mispredicts its branches, so up to this many breaks it is quicker to try them all.
_MOST_COMPARED = 64


def count_below(breaks: Floats, x: Floats, inclusive: bool) -> Ints:
    """Count the sorted ``breaks`` that lie below each x, and if ``inclusive`` those at it."""
    if len(breaks) > _MOST_COMPARED or len(x) < 1000:
        return breaks.searchsorted(x, "right" if inclusive else "left")
    counts = np.zeros(len(x), dtype=np.uint8)
    for block in row_blocks(len(x), 8):
        for value in breaks:
            counts[block] += (x[block] >= value if inclusive else x[block] > value).view(np.uint8)
    return counts.astype(np.intp)


def padded_knots(interior: Floats, boundary: Floats, degree: int) -> Floats:
    """Return the whole knot sequence, in which each boundary knot is repeated degree + 1 times."""
    low, high = boundary.tolist()
    return np.array([low] * (degree + 1) + interior.tolist() + [high] * (degree + 1))


def bspline_basis(x: Floats, knots: Floats, degree: int) -> Floats:
    """Evaluate all B-splines on padded ``knots``. The outer polynomials continue beyond them.

    This is the recurrence of Cox and de Boor, for the degree + 1 splines that are not zero:
    B[i, d] = w[i, d] B[i, d-1] + (1 - w[i+1, d]) B[i+1, d-1],
    where w[i, d] = (x - t[i]) / (t[i+d] - t[i]).
    """
    size = len(knots) - degree - 1
    basis = np.zeros((size, len(x)))
    steps = np.arange(2 * degree)[:, None]
    windows = knots[1:][steps + np.arange(size - degree)]
    for block in row_blocks(len(x), 2 * degree, 30_000):
        first = count_below(knots[degree + 1 : size], x[block], inclusive=True)
        # t - x, for as many knots on each side of x as the degree.
        gaps = windows.take(first, axis=1)
        gaps -= x[block]
        values = np.zeros((degree + 1, len(first)))
        values[0] = 1
        for d in range(1, degree + 1):
            left, right = gaps[degree - d : degree], gaps[degree : degree + d]
            share = values[:d] / (right - left)
            np.multiply(right, share, out=values[:d])
            share *= left
            values[1 : d + 1] -= share
        places = first * len(x) + np.arange(block.start, block.stop)
        basis.ravel()[places + len(x) * steps[: degree + 1]] = values
    return basis.T


def _end_derivatives(knots: Floats) -> tuple[Floats, Floats]:
    """Return the first and the second derivatives of the cubic B-splines at both boundaries.

    The derivative of a spline of degree d has the coefficients d (c[i] - c[i-1]) / (t[i+d] - t[i]),
    and at a boundary a spline equals its outer coefficient.
    """
    ordered = knots.tolist()
    slopes, curvatures = np.zeros((2, 2, len(knots) - 4))
    for end, (t, places) in enumerate([(ordered, slice(3)), (ordered[::-1], slice(-1, -4, -1))]):
        near, far = t[4] - t[0], t[5] - t[0]
        slopes[end, places] = -3 / near, 3 / near, 0
        curvatures[end, places] = 1, -1 - near / far, near / far
    return slopes, curvatures


def natural_mapping(knots: Floats, intercept: bool) -> Floats:
    """Return the combinations of cubic B-splines that have no curvature at the boundaries.

    They are the trailing columns of Q in the QR decomposition of the two constraints.
    """
    skipped = 0 if intercept else 1
    reflectors, scales, _, _ = lapack.dgeqrf(_end_derivatives(knots)[1][:, skipped:].T)
    mapping = np.eye(len(knots) - 4, len(reflectors) - 2, -2 - skipped)
    mapping[skipped:] = lapack.dormqr("L", "N", reflectors, scales, mapping[skipped:], len(knots))[
        0
    ]
    return mapping


def natural_basis(x: Floats, knots: Floats, mapping: Floats) -> Floats:
    """Evaluate the natural splines of ``mapping``, which are straight beyond the boundaries."""
    inside = np.minimum(np.maximum(x, knots[0]), knots[-1])
    basis = np.empty((len(x), mapping.shape[1]), order="F")
    for block in row_blocks(len(x), min(len(mapping), 50), 70_000):
        basis[block] = (mapping.T @ bspline_basis(inside[block], knots, 3).T).T
    beyond = (x != inside).nonzero()[0]
    if len(beyond):
        distance = x[beyond] - inside[beyond]
        slopes = _end_derivatives(knots)[0] @ mapping
        basis[beyond] += distance[:, None] * slopes[(distance > 0).astype(int)]
    return basis
