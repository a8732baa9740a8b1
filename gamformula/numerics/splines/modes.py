"""Splines that are orthonormal over some rows and whose roughnesses add, smoothest first."""

import numpy as np
from scipy import linalg

from gamformula.numerics import cholesky
from gamformula.numerics.arrays import Floats
from gamformula.numerics.splines.bsplines import bspline_basis, padded_knots
from gamformula.numerics.splines.space import SplineSpace

# A function this much smaller on the rows than the smoothest one is rounding error.
_UNSEEN = 1e-11


def modes(
    space: SplineSpace, x: Floats, order: int, natural: bool, stiffness: Floats | float = 1.0
) -> tuple[Floats, Floats]:
    """Return B-spline coefficients by column, and the integral of each one's squared derivative.

    The derivative is of the given ``order``. The polynomials that it ignores come first, by
    degree. ``natural`` splines have no curvature at the outer knots. ``stiffness`` weighs
    each cell in the integral.
    """
    root = cholesky.root(space.basis(x).gram(np.full(len(x), 1 / len(x)))).T
    free, rough = _cyclic(space, order) if space.cyclic else _integrated(space, order, stiffness)
    if natural:
        ends = np.zeros((2, space.size))
        ends[0, :3], ends[1, -3:] = space.curvatures[:, 0], space.curvatures[:, -1]
        ends = ends / np.abs(ends).max(axis=1, keepdims=True) @ rough
        rough = rough @ linalg.null_space(ends / np.linalg.norm(ends, axis=1)[:, None])
    orthonormal, triangle = np.linalg.qr(root @ free)
    free = np.linalg.solve(triangle.T, free.T).T
    for _ in range(2):  # the second pass removes what rounding left of a large polynomial
        rough = rough - free @ (orthonormal.T @ (root @ rough))
    _, sizes, turn = np.linalg.svd(root @ rough, full_matrices=False)
    count = min(np.count_nonzero(sizes > _UNSEEN * sizes[0]), len(root) - free.shape[1])
    functions = np.hstack((free, rough @ turn[:count].T / sizes[:count]))
    return functions, np.append(np.zeros(free.shape[1]), sizes[:count] ** -2.0)


def _integrated(space: SplineSpace, order: int, stiffness: Floats | float) -> tuple[Floats, Floats]:
    """Return the polynomials, and splines whose derivatives of this order are orthonormal.

    Integrating those derivatives keeps its digits however uneven the knots are. The unit of x is
    the distance between the outer knots.
    """
    knots = (space.knots - space.knots[0]) / (space.knots[-1] - space.knots[0])
    inner, ends, widths = knots[1:-1], knots[[0, -1]], np.diff(knots)[:, None]
    places, shares = np.polynomial.legendre.leggauss(3)
    points = knots[:-1, None] + widths * (places + 1) / 2
    values = np.eye(len(points)).repeat(3, axis=0)
    if order < 3:
        values = bspline_basis(points.ravel(), padded_knots(inner, ends, 3 - order), 3 - order)
    gram = values.T * np.outer(np.diff(knots) * stiffness, shares / 2).ravel() @ values
    functions = cholesky.inverse_factor(cholesky.cholesky(gram)).T
    for degree in range(4 - order, 4):
        padded = padded_knots(inner, ends, degree - 1)
        steps = functions * (padded[degree:] - padded[:-degree])[:, None] / degree
        sums = np.vstack((np.zeros(steps.shape[1]), steps.cumsum(axis=0)))
        # Starting from the middle keeps a far outlier's large values away from the other rows.
        functions = np.column_stack((np.ones(len(sums)), sums - sums[len(sums) // 2]))
    return functions[:, :order], functions[:, order:]


def waves(size: int, order: int = 2) -> tuple[Floats, Floats]:
    """Return the sines and cosines on evenly spaced cyclic knots, slowest first, at unit spacing.

    With them comes the integral of each one's squared derivative of the given ``order``.
    """
    rank = np.arange(size)
    angles = 2 * np.pi / size * ((rank + 1) // 2)
    phases = np.outer(rank, angles)
    functions = np.where((rank % 2 == 1) | (rank == 0), np.cos(phases), np.sin(phases))
    # The overlaps of the B-splines of the derivative's degree, as a function of the frequency.
    overlaps = {
        1: (33 + 26 * np.cos(angles) + np.cos(2 * angles)) / 60,
        2: (2 + np.cos(angles)) / 3,
        3: 1.0,
    }
    roughness = (2 - 2 * np.cos(angles)) ** order * overlaps[order]
    return functions / np.linalg.norm(functions, axis=0), roughness


def _cyclic(space: SplineSpace, order: int) -> tuple[Floats, Floats]:
    functions, roughness = waves(space.size, order)
    roughness = roughness * float(space.size) ** (2 * order - 1)
    return functions[:, :1], functions[:, 1:] / np.sqrt(roughness[1:])
